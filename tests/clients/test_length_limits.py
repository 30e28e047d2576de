"""x-max-length and x-max-length-bytes, under each x-overflow."""

import pytest
from pika.exceptions import ChannelClosedByBroker, NackError
from pika.spec import Basic, Confirm

from steps import (
    Inbox,
    await_all,
    bodies,
    counts,
    dead_letters_to,
    declare_exchange,
    declare_queue,
    drain,
    dropped,
    get,
    marks,
    numbered,
    publish,
    rules,
    unlike_rabbitmq_on,
)
from wire import message

exact_limit = unlike_rabbitmq_on("quorum", "RabbitMQ's quorum queues overshoot the limit")
whole_commit = pytest.mark.holdfast_only("RabbitMQ applies the part of a commit that fits")
# Each is room for three messages of one byte.
each_limit = pytest.mark.parametrize(
    "limit", [{"max_length": 3}, {"max_length_bytes": 3}], ids=["length", "bytes"]
)


def assert_refused(channel, key, body, **options):
    with pytest.raises(NackError):
        publish(channel, key, body, **options)


@each_limit
def test_oldest_go_by_default(channel, declare, limit):
    queue = declare(**limit)
    publish(channel, queue, *numbered(6), headers={"not counted": "x" * 100})
    assert drain(channel, queue) == [b"3", b"4", b"5"]


@each_limit
def test_dropped_head_is_dead_lettered(channel, declare, queue, limit):
    source = declare(overflow="drop-head", **limit, **dead_letters_to(queue))
    publish(channel, source, *numbered(5))
    dead = await_all(channel, queue, 2)
    assert [(d.body, d.deaths) for d in dead] == [(n, [(source, "maxlen", 1)]) for n in numbered(2)]
    assert drain(channel, source) == [b"2", b"3", b"4"]


def test_large_message_pushes_out_as_many_as_it_takes(channel, declare):
    queue = declare(max_length=100, max_length_bytes=10)
    publish(channel, queue, b"aaa", b"bbb", b"ccc", b"ddddddd")
    assert drain(channel, queue) == [b"ccc", b"ddddddd"]
    publish(channel, queue, b"a", b"more than the limit")
    assert drain(channel, queue) == []


def test_unacked_messages_do_not_count(channel, declare):
    queue = declare(max_length=2)
    inbox = Inbox(channel, queue, prefetch=2)
    publish(channel, queue, *numbered(2))
    assert bodies(inbox.take(2)) == numbered(2)
    publish(channel, queue, b"a", b"b", b"c")
    channel.basic_ack(2, multiple=True)
    assert bodies(inbox.take(2)) == [b"b", b"c"]


def test_length_of_zero_needs_a_consumer_with_room(channel, declare):
    queue = declare(max_length=0)
    publish(channel, queue, b"no consumer")
    inbox = Inbox(channel, queue, prefetch=1)
    publish(channel, queue, b"taken", b"no room")
    assert bodies(inbox.take(1)) == [b"taken"]
    assert counts(channel, queue) == (0, 1)


def test_requeue_into_a_full_queue_drops_the_oldest(channel, declare, queue):
    source = declare(max_length=2, **dead_letters_to(queue))
    publish(channel, source, b"0")
    held = get(channel, source)
    publish(channel, source, b"1", b"2")
    channel.basic_nack(held.tag)
    assert bodies(await_all(channel, queue, 1)) == [b"0"]
    assert drain(channel, source) == [b"1", b"2"]


@exact_limit
@each_limit
def test_reject_publish_nacks_until_there_is_room(channel, declare, queue, limit):
    source = declare(overflow="reject-publish", **limit, **dead_letters_to(queue))
    publish(channel, source, *numbered(3))
    assert_refused(channel, source, b"x")
    held = get(channel, source)
    publish(channel, source, b"3")
    assert_refused(channel, source, b"x")
    channel.basic_nack(held.tag)
    assert drain(channel, source) == numbered(4)
    assert drain(channel, queue) == []


@unlike_rabbitmq_on("quorum", "RabbitMQ's quorum queues take reject-publish-dlx as drop-head")
@each_limit
def test_reject_publish_dlx_nacks_and_dead_letters(channel, declare, queue, limit):
    source = declare(overflow="reject-publish-dlx", **limit, **dead_letters_to(queue))
    publish(channel, source, *numbered(3))
    assert_refused(channel, source, b"x")
    (dead,) = await_all(channel, queue, 1)
    assert (dead.body, dead.deaths) == (b"x", [(source, "maxlen", 1)])
    assert drain(channel, source) == numbered(3)


@exact_limit
def test_one_full_queue_means_a_nack_but_the_others_keep_their_copy(channel, declare):
    exchange = declare_exchange(channel, "fanout")
    full, roomy = declare(max_length=1, overflow="reject-publish"), declare()
    for queue in (full, roomy):
        channel.queue_bind(queue, exchange)
    publish(channel, "", b"0", exchange=exchange)
    assert_refused(channel, "", b"1", exchange=exchange)
    assert bodies(await_all(channel, roomy, 2)) == numbered(2)
    assert drain(channel, full) == [b"0"]


@exact_limit
def test_limit_is_exact_in_a_burst_and_each_publish_has_one_outcome(wire, channel, declare):
    queue = declare(max_length=50, overflow="reject-publish")
    wire.call(Confirm.Select())
    wire.send(*(message(queue, body) for body in numbered(200)))
    outcomes = {}
    while len(outcomes) < 200:
        answer = wire.receive().method
        assert answer.delivery_tag not in outcomes
        for tag in range(1 if answer.multiple else answer.delivery_tag, answer.delivery_tag + 1):
            outcomes.setdefault(tag, type(answer))
    assert [outcomes[tag] for tag in range(1, 201)] == [Basic.Ack] * 50 + [Basic.Nack] * 150
    assert drain(channel, queue) == numbered(50)


@exact_limit
def test_publisher_without_confirms_is_not_told(wire, channel, declare):
    queue = declare(max_length=1, overflow="reject-publish")
    wire.send(message(queue, b"0", mandatory=True), message(queue, b"1", mandatory=True))
    assert wire.get(queue).body == b"0"
    assert drain(channel, queue) == []


def test_commit_that_fits_exactly(broker, channel, declare):
    queue = declare(max_length=3, overflow="reject-publish")
    sender = broker.channel()
    sender.tx_select()
    publish(sender, queue, *numbered(3))
    sender.tx_commit()
    assert bodies(await_all(channel, queue, 3)) == numbered(3)


@whole_commit
@each_limit
def test_commit_into_a_full_queue_does_nothing_at_all(broker, channel, declare, limit):
    full, other, source = declare(overflow="reject-publish", **limit), declare(), declare()
    publish(channel, full, b"0")
    publish(channel, source, b"request")
    worker = broker.channel()
    worker.tx_select()
    worker.basic_ack(get(worker, source).tag)
    publish(worker, other, b"result")
    publish(worker, full, b"a", b"b", b"c")
    with pytest.raises(ChannelClosedByBroker) as refusal:
        worker.tx_commit()
    assert refusal.value.reply_code == 406
    assert marks(await_all(channel, source, 1)) == [(b"request", True)]
    assert (drain(channel, full), drain(channel, other)) == ([b"0"], [])


def test_overflow_is_counted(own_broker):
    channel = own_broker.channel(confirm=True)
    dropping = declare_queue(channel, arguments=rules(max_length=1))
    refusing = declare_queue(channel, arguments=rules(max_length=0, overflow="reject-publish"))
    publish(channel, dropping, *numbered(3))
    assert_refused(channel, refusing, b"m")
    assert drain(channel, dropping) == [b"2"]
    assert (dropped(own_broker, "overflow"), dropped(own_broker, "refused")) == (2, 1)


@each_limit
def test_limits_hold_through_a_crash(channel, declare, queue, crash, limit):
    dropping = declare(**limit, **dead_letters_to(queue))
    refusing = declare(overflow="reject-publish", **limit)
    publish(channel, dropping, *numbered(5))
    publish(channel, refusing, *numbered(3))
    channel = crash(channel)
    publish(channel, dropping, b"5")
    assert_refused(channel, refusing, b"x")
    assert bodies(await_all(channel, queue, 3)) == drain(channel, refusing) == numbered(3)
    assert drain(channel, dropping) == [b"3", b"4", b"5"]
