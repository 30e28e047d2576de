"""x-message-deduplication: a resend is confirmed, and stored once."""

import pytest
from pika.exceptions import NackError, UnroutableError

from harness import eventually
from steps import (
    HOUR_MS,
    Stopwatch,
    await_get,
    bodies,
    bound_queue,
    counts,
    declare_exchange,
    drain,
    dropped,
    get,
    numbered,
    only_on,
    pause,
    publish,
    rules,
)
from wire import encode_properties, message

pytestmark = pytest.mark.holdfast_only("RabbitMQ needs a community plugin to deduplicate")


def declare_gate(channel, **named):
    kind = "x-message-deduplication"
    return declare_exchange(channel, kind, durable=True, arguments=rules(**named))


@pytest.fixture
def queue(declare):
    return declare(message_deduplication=True)


def test_first_copy_is_kept_and_the_rest_are_confirmed_not_returned(channel, queue):
    publish(channel, queue, b"first", b"second", message_id="a", mandatory=True)
    publish(channel, queue, b"other", message_id="A")
    assert drain(channel, queue) == [b"first", b"other"]


FATES = {
    "unacked": get,
    "acked": drain,
    "rejected": lambda channel, queue: channel.basic_reject(get(channel, queue).tag, requeue=False),
    "purged": lambda channel, queue: channel.queue_purge(queue),
}


@pytest.mark.parametrize("fate", FATES)
def test_id_is_remembered_whatever_became_of_the_message(channel, queue, fate):
    publish(channel, queue, b"first", message_id="a")
    FATES[fate](channel, queue)
    publish(channel, queue, b"second", message_id="a")
    assert drain(channel, queue) == []


@pytest.mark.parametrize("name", ["text", 7, "long" * 1000], ids=["text", "number", "long"])
def test_header_comes_before_the_message_id(channel, queue, name):
    for body, header, message_id in [
        (b"0", name, "a"),
        (b"copy", name, "b"),
        (b"1", name * 2, "a"),
    ]:
        publish(
            channel, queue, body, headers=rules(deduplication_header=header), message_id=message_id
        )
    assert drain(channel, queue) == numbered(2)


def test_nothing_is_deduplicated_unasked(channel, declare, queue):
    publish(channel, queue, b"no id", b"no id")
    assert drain(channel, queue) == [b"no id"] * 2
    for plain in (declare(), declare(message_deduplication=False), declare(cache_ttl=HOUR_MS)):
        publish(channel, plain, b"m", b"m", message_id="a")
        assert drain(channel, plain) == [b"m"] * 2


def test_each_queue_has_its_own_ids(channel, declare, queue):
    exchange = declare_exchange(channel, "fanout")
    queues = [queue, declare(message_deduplication=True), declare()]
    for name in queues:
        channel.queue_bind(name, exchange)
    publish(channel, queue, b"0", message_id="a")
    publish(channel, "", b"1", b"2", exchange=exchange, message_id="a")
    assert [drain(channel, name) for name in queues] == [[b"0"], [b"1"], [b"1", b"2"]]


def test_new_queue_of_the_same_name_starts_afresh(channel, queue):
    publish(channel, queue, b"first", message_id="a")
    channel.queue_delete(queue)
    channel.queue_declare(queue, durable=True, arguments=rules(message_deduplication=True))
    publish(channel, queue, b"second", message_id="a")
    assert drain(channel, queue) == [b"second"]


def test_copies_in_flight_together(broker, channel, queue):
    frames = [message(queue, n, encode_properties(message_id=n)) for n in numbered(200)]
    broker.wire().send(*frames)
    broker.wire().publish_confirmed(twice for once in frames for twice in (once, once))
    assert drain(channel, queue) == numbered(200)


@pytest.mark.parametrize("on", ["queue", "exchange"])
def test_window_ends_and_duplicates_do_not_prolong_it(channel, declare, on):
    if on == "queue":
        queue, exchange = declare(message_deduplication=True, cache_ttl=200), ""
    else:
        queue, exchange = declare(), declare_gate(channel, cache_ttl=200)
        channel.queue_bind(queue, exchange)

    def resend_is_stored():
        publish(channel, queue, b"m", exchange=exchange, message_id="a")
        return drain(channel, queue)

    watch = Stopwatch()
    for windows in range(3):
        assert eventually(resend_is_stored, "the window to end") == [b"m"]
        assert watch.ms() >= 200 * windows


def test_transactions_are_deduplicated_when_they_commit(broker, channel, queue):
    one, other = broker.channel(), broker.channel()
    for sender in (one, other):
        sender.tx_select()
    publish(one, queue, b"rolled back", message_id="a")
    one.tx_rollback()
    publish(other, queue, b"committed later", message_id="a")
    publish(other, queue, b"b", b"same transaction", message_id="b")
    publish(one, queue, b"a", message_id="a")
    one.tx_commit()
    other.tx_commit()
    assert drain(channel, queue) == [b"a", b"b"]


def test_refused_message_may_be_sent_again_and_a_duplicate_needs_no_room(channel, declare):
    queue = declare(message_deduplication=True, max_length=1, overflow="reject-publish")
    publish(channel, queue, b"a", b"copy", message_id="a")
    with pytest.raises(NackError):
        publish(channel, queue, b"b", message_id="b")
    assert drain(channel, queue) == [b"a"]
    publish(channel, queue, b"b", message_id="b")
    assert drain(channel, queue) == [b"b"]


def test_requeues_and_dead_letters_are_not_duplicates(channel, declare):
    queue = declare(message_deduplication=True, dead_letter_exchange="")
    publish(channel, queue, b"m", message_id="a")
    channel.basic_nack(get(channel, queue).tag)
    channel.basic_reject(await_get(channel, queue).tag, requeue=False)
    assert await_get(channel, queue).deaths == [(queue, "rejected", 1)]


@only_on("classic")
def test_exchange_fans_out_once_per_id(channel, declare):
    gate, front = declare_gate(channel), declare_exchange(channel, "fanout")
    channel.exchange_bind(gate, front)
    behind = [bound_queue(channel, gate, key) for key in ("one", "other")]
    beside = declare()
    channel.queue_bind(beside, front)
    publish(channel, "", b"0", b"copy", exchange=gate, message_id="a", mandatory=True)
    publish(channel, "", b"copy", exchange=front, message_id="a")
    publish(channel, "", b"1", exchange=front, message_id="b")
    assert [drain(channel, queue) for queue in behind] == [numbered(2)] * 2
    assert drain(channel, beside) == [b"copy", b"1"]


@only_on("classic")
def test_message_that_the_exchange_could_not_deliver_may_be_sent_again(channel, declare):
    gate, queue = declare_gate(channel), declare(max_length=1, overflow="reject-publish")
    with pytest.raises(UnroutableError):
        publish(channel, "", b"m", exchange=gate, message_id="a", mandatory=True)
    channel.queue_bind(queue, gate)
    publish(channel, queue, b"filler")
    with pytest.raises(NackError):
        publish(channel, "", b"m", exchange=gate, message_id="a")
    channel.queue_purge(queue)
    publish(channel, "", b"m", exchange=gate, message_id="a")
    assert drain(channel, queue) == [b"m"]


def test_ids_and_their_windows_survive_crashes(broker, channel, declare, queue, crash):
    gate = declare_gate(channel)
    behind, brief = bound_queue(channel, gate), declare(message_deduplication=True, cache_ttl=100)

    def send_to_all(channel):
        for key, exchange in [(queue, ""), ("", gate), (brief, "")]:
            publish(channel, key, b"m", exchange=exchange, message_id="a")
        return [len(drain(channel, name)) for name in (queue, behind, brief)]

    assert send_to_all(channel) == [1, 1, 1]
    channel = crash(channel, down_ms=110)
    assert send_to_all(channel) == [0, 0, 1]
    assert dropped(broker, "duplicate") == 2
    pause(110)
    assert send_to_all(broker.restart().channel(confirm=True)) == [0, 0, 1]


@only_on("classic")
def test_resending_everything_after_a_crash_stores_each_once(broker, wire, channel, queue, crash):
    frames = [message(queue, n, encode_properties(message_id=n)) for n in numbered(2000)]
    wire.flood(frames)
    eventually(lambda: counts(channel, queue)[0], "the first messages")
    crash(channel)
    broker.wire().publish_confirmed(frames)
    reader = broker.wire()
    assert reader.ready_count(queue) == 2000
    assert bodies(reader.deliveries(queue, 2000, no_ack=True)) == numbered(2000)
