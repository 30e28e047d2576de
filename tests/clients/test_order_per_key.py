"""x-ordering-key: one message per key is in flight, over any number of consumers."""

import collections
import random

import pytest
from pika.spec import Basic

from steps import (
    HOUR_MS,
    Inbox,
    await_all,
    await_get,
    bodies,
    counts,
    dead_letters_to,
    get,
    get_all,
    marks,
    numbered,
    only_on,
    publish,
    run_until,
)
from wire import encode_properties, message

pytestmark = pytest.mark.holdfast_only("RabbitMQ has no order per key")


@pytest.fixture
def queue(declare):
    return declare(ordering_key="customer")


def send(channel, queue, names, **properties):
    """Publishes each word, with its first letter as the key."""
    for name in names.split():
        publish(channel, queue, name.encode(), headers={"customer": name[0]}, **properties)


def keyed(queue, key, body):
    return message(queue, body, encode_properties(headers={"customer": key}))


def names(deliveries):
    return b" ".join(bodies(deliveries)).decode()


def test_each_ack_releases_the_next_of_its_key(channel, queue):
    send(channel, queue, "a1 a2 b1 a3 b2 c1")
    inbox = Inbox(channel, queue)
    a1, b1, _ = taken = inbox.take(3)
    assert names(taken) == "a1 b1 c1"
    channel.basic_ack(b1.tag)
    assert names(inbox.take(1)) == "b2"
    channel.basic_ack(a1.tag)
    assert names(inbox.take(1)) == "a2"


def test_key_is_held_against_other_consumers_and_get(broker, channel, queue):
    send(channel, queue, "a1 a2 b1")
    held = get(channel, queue)
    other = Inbox(broker.channel(), queue)
    assert names(other.take(1)) == "b1"
    assert get(channel, queue) is None
    channel.basic_ack(held.tag)
    assert names(other.take(1)) == "a2"


def test_messages_without_the_header_are_unordered(channel, queue):
    send(channel, queue, "a1 a2")
    publish(channel, queue, b"x", b"y")
    publish(channel, queue, b"z", headers={"other": "a"})
    assert names(get_all(channel, queue)) == "a1 x y z"


def test_keys_may_be_numbers_or_long(channel, queue):
    for key in (1, 2, "k" * 1000 + "a", "k" * 1000 + "b"):
        publish(channel, queue, b"first", b"second", headers={"customer": key})
    assert bodies(get_all(channel, queue)) == [b"first"] * 4


def test_auto_ack_consumer_gets_each_key_in_order(channel, queue):
    send(channel, queue, "a1 a2 b1 a3 b2")
    taken = Inbox(channel, queue, auto_ack=True).take(5)
    assert names(sorted(taken, key=lambda delivery: delivery.body[0])) == "a1 a2 a3 b1 b2"


def test_nacked_message_comes_before_its_successor(channel, queue):
    send(channel, queue, "a1 a2")
    inbox = Inbox(channel, queue)
    channel.basic_nack(inbox.next().tag)
    assert marks(inbox.take(1)) == [(b"a1", True)]


def test_back_off_holds_its_own_key_alone(channel, declare):
    queue = declare(ordering_key="customer", delayed_retry_min=20, delayed_retry_multiplier=100_000)
    send(channel, queue, "a1 a2")
    inbox = Inbox(channel, queue)
    for _ in range(2):
        (delivery,) = inbox.take(1)
        assert delivery.body == b"a1"
        channel.basic_nack(delivery.tag)
    send(channel, queue, "a3 b1")
    assert names(inbox.take(1)) == "b1"


def test_crashed_consumer_hands_over_in_order(wire, channel, queue):
    send(channel, queue, "a1 a2 b1 b2")
    assert names(wire.deliveries(queue, 2)) == "a1 b1"
    inbox = Inbox(channel, queue)
    inbox.take(0)
    wire.close()
    assert marks(inbox.take(2)) == [(b"a1", True), (b"b1", True)]


@pytest.mark.parametrize("requeue", [False, True], ids=["rejected", "parked"])
def test_key_moves_on_when_its_message_dies(channel, declare, requeue):
    queue = declare(ordering_key="customer", delivery_limit=0)
    send(channel, queue, "a1 a2")
    inbox = Inbox(channel, queue)
    channel.basic_nack(inbox.next().tag, requeue=requeue)
    assert names(inbox.take(1)) == "a2"


def test_successors_may_expire_or_be_purged_while_they_wait(channel, declare):
    grave = declare()
    queue = declare(ordering_key="customer", **dead_letters_to(grave))
    send(channel, queue, "a1 a2")
    held = get(channel, queue)
    assert get(channel, queue) is None
    assert channel.queue_purge(queue).method.message_count == 1
    send(channel, queue, "a3", expiration="50")
    send(channel, queue, "a4")
    assert get(channel, queue) is None
    assert names(await_all(channel, grave, 1)) == "a3"
    channel.basic_ack(held.tag)
    assert names([await_get(channel, queue)]) == "a4"


def test_ack_in_a_transaction_releases_the_key_at_the_commit(broker, channel, queue):
    send(channel, queue, "a1 a2")
    worker = broker.channel()
    worker.tx_select()
    worker.basic_ack(get(worker, queue).tag)
    assert get(worker, queue) is None
    worker.tx_commit()
    assert names(get_all(channel, queue)) == "a2"


@only_on("classic")
def test_stuck_key_with_many_messages_ahead_holds_up_no_other(broker, wire, channel, queue):
    hot = numbered(20_000)
    broker.wire().publish_confirmed(keyed(queue, "hot", body) for body in hot)
    send(channel, queue, "a1 b1 a2")
    stuck, a1, b1 = Inbox(channel, queue).take(3)
    assert names([stuck, a1, b1]) == "0 a1 b1"
    channel.basic_ack(a1.tag)
    wire.call(Basic.Consume(queue=queue, no_ack=True))
    channel.close()
    rest = [wire.expect_command(Basic.Deliver).body for _ in range(len(hot) + 2)]
    assert [body for body in rest if body.isdigit()] == hot


class Workers:
    """Competing consumers that ack, nack and crash by chance, checking the order as they go."""

    def __init__(self, broker, queue, seed):
        self.done = collections.Counter()
        self._chance = random.Random(seed)
        self._connection = broker.connect()
        self._queue = queue
        self._held = {}
        for _ in range(4):
            self._hire()

    def _hire(self):
        channel = self._connection.channel()
        channel.basic_qos(prefetch_count=self._chance.randint(1, 4))
        channel.basic_consume(self._queue, self._receive)

    def _receive(self, channel, method, properties, body):
        key = properties.headers["customer"]
        assert key not in self._held, f"two messages of key {key} are in flight"
        assert int(body) == self.done[key]
        self._held[key] = (channel, method.delivery_tag)

    def step(self):
        run_until(self._connection, lambda: self._held, "a delivery")
        key = self._chance.choice(sorted(self._held))
        channel, tag = self._held.pop(key)
        (action,) = self._chance.choices(["ack", "nack", "crash"], [16, 3, 1])
        if action == "ack":
            self.done[key] += 1
            channel.basic_ack(tag)
        elif action == "nack":
            channel.basic_nack(tag)
        else:
            self._held = {k: held for k, held in self._held.items() if held[0] is not channel}
            channel.close()
            self._hire()


@pytest.mark.parametrize("seed, back_off_ms", [(1, 0), (2, 1)])
def test_random_competing_consumers(broker, wire, channel, declare, seed, back_off_ms):
    back_off = {"delayed_retry_min": back_off_ms, "delayed_retry_max": back_off_ms}
    queue = declare(ordering_key="customer", delivery_limit=-1, **back_off)
    sent, frames = collections.Counter(), []
    for key in random.Random(seed).choices(range(12), weights=range(1, 13), k=400):
        frames.append(keyed(queue, key, b"%d" % sent[key]))
        sent[key] += 1
    workers = Workers(broker, queue, seed)
    wire.flood(frames)
    while workers.done != sent:
        workers.step()
    assert counts(channel, queue) == (0, 4)


def test_order_holds_through_a_crash(channel, declare, crash):
    queue = declare(ordering_key="customer", delayed_retry_min=HOUR_MS)
    send(channel, queue, "a1 b1 c1 a2 b2 c2 a3 b3")
    a1, _, c1 = get_all(channel, queue)
    channel.basic_ack(a1.tag)
    channel.basic_nack(c1.tag)
    channel = crash(channel)
    inbox = Inbox(channel, queue)
    assert names(inbox.take(2)) == "b1 a2"
    channel.basic_ack(0, multiple=True)
    assert names(inbox.take(2)) == "b2 a3"
