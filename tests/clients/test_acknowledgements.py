"""basic.get, the ways to settle a delivery, and what comes back when none is used."""

import pytest
from pika.spec import Basic

from steps import (
    Inbox,
    await_ready,
    bodies,
    declare_queue,
    drain,
    get,
    get_all,
    marks,
    numbered,
    publish,
)
from wire import message


@pytest.fixture
def held(channel, queue):
    """Five unacked messages, with tags 1 to 5 and bodies 0 to 4."""
    publish(channel, queue, *numbered(5))
    return get_all(channel, queue)


def left_after_closing(channel, queue):
    channel.close()
    return drain(channel.connection.channel(), queue)


def test_get_counts_what_remains_and_reports_empty(held):
    described = [(d.tag, d.method.message_count, d.method.redelivered) for d in held]
    assert described == [(tag, 5 - tag, False) for tag in range(1, 6)]


def test_tags_count_per_channel_across_get_and_deliver(connection, channel, queue):
    publish(channel, queue, *numbered(5))
    assert [get(channel, queue, auto_ack).tag for auto_ack in (True, False)] == [1, 2]
    assert get(connection.channel(), queue).tag == 1
    assert [delivery.tag for delivery in Inbox(channel, queue).take(2)] == [3, 4]


@pytest.mark.parametrize(
    "settle, left",
    [
        pytest.param(lambda c: c.basic_ack(3), b"0134", id="ack"),
        pytest.param(lambda c: c.basic_ack(3, multiple=True), b"34", id="ack-multiple"),
        pytest.param(lambda c: c.basic_ack(0, multiple=True), b"", id="ack-all"),
        pytest.param(lambda c: c.basic_reject(2, requeue=False), b"0234", id="reject"),
        pytest.param(lambda c: c.basic_nack(5, requeue=False), b"0123", id="nack"),
        pytest.param(lambda c: c.basic_nack(2, True, requeue=False), b"234", id="nack-multiple"),
        pytest.param(lambda c: c.basic_nack(0, True, requeue=False), b"", id="nack-all"),
    ],
)
def test_settled_messages_do_not_come_back(channel, queue, held, settle, left):
    settle(channel)
    assert b"".join(left_after_closing(channel, queue)) == left


def test_multiple_skips_what_is_settled_and_spans_queues(connection, channel):
    queues = [declare_queue(channel) for _ in range(2)]
    for number, body in enumerate(numbered(6)):
        publish(channel, queues[number % 2], body)
        get(channel, queues[number % 2])
    channel.basic_reject(2)
    channel.basic_ack(3)
    channel.basic_ack(5, multiple=True)
    assert left_after_closing(channel, queues[0]) == []
    assert drain(connection.channel(), queues[1]) == [b"1", b"5"]


def test_requeue_restores_the_place_and_marks_redelivered(channel, queue, held):
    publish(channel, queue, b"new")
    channel.basic_reject(5)
    channel.basic_nack(3)
    channel.basic_ack(4)
    channel.basic_nack(2, multiple=True)
    again = get_all(channel, queue)
    assert marks(again) == [(b"0", True), (b"1", True), (b"2", True), (b"4", True), (b"new", False)]
    assert [delivery.tag for delivery in again] == [6, 7, 8, 9, 10]


def test_requeued_message_goes_to_a_waiting_consumer(broker, channel, queue, held):
    inbox = Inbox(broker.channel(), queue)
    channel.basic_nack(2)
    assert marks(inbox.take(1)) == [(b"1", True)]


def test_recover_requeues_everything(channel, queue, held):
    channel.basic_ack(1)
    channel.basic_recover(requeue=True)
    assert marks(get_all(channel, queue)) == [(body, True) for body in bodies(held[1:])]


def test_recover_async_redelivers_within_the_prefetch(wire, queue):
    wire.call(Basic.Qos(prefetch_count=1))
    wire.call(Basic.Consume(queue=queue))
    wire.send(message(queue, b"first"), message(queue, b"second"))
    wire.expect(Basic.Deliver)
    wire.send(Basic.RecoverAsync(requeue=True))
    again = wire.expect_command(Basic.Deliver)
    assert (again.body, again.method.redelivered, again.method.delivery_tag) == (b"first", True, 2)
    wire.round_trip()


def test_recover_without_requeue_is_not_implemented(wire):
    wire.refuses(Basic.Recover(requeue=False), 540, "requeue=false")


@pytest.mark.parametrize("kind", [Basic.Ack, Basic.Nack, Basic.Reject])
def test_unknown_tag(wire, kind):
    wire.refuses(kind(delivery_tag=7), 406, "unknown delivery tag 7")


@pytest.mark.parametrize(
    "ack",
    [Basic.Ack(1), Basic.Ack(2), Basic.Ack(2, multiple=True), Basic.Ack(9, True), Basic.Ack(0)],
    ids=["auto-acked", "twice", "twice-multiple", "future-multiple", "zero"],
)
def test_bad_ack_settles_nothing(wire, channel, queue, ack):
    wire.send(*(message(queue, body) for body in numbered(3)))
    for no_ack in (True, False, False):
        wire.get(queue, no_ack)
    wire.send(Basic.Ack(2))
    wire.refuses(ack, 406, f"unknown delivery tag {ack.delivery_tag}")
    await_ready(channel, queue, 1)
    assert marks(get_all(channel, queue)) == [(b"2", True)]


def test_lost_connection_requeues_in_order(wire, channel, queue):
    publish(channel, queue, *numbered(6))
    wire.call(Basic.Qos(prefetch_count=3))
    wire.call(Basic.Consume(queue=queue))
    for _ in range(3):
        wire.expect(Basic.Deliver)
    wire.close()
    await_ready(channel, queue, 6)
    assert marks(get_all(channel, queue)) == [(b"%d" % n, n < 3) for n in range(6)]


def test_auto_acked_messages_do_not_come_back(channel, queue):
    publish(channel, queue, *numbered(3))
    get(channel, queue, auto_ack=True)
    Inbox(channel, queue, auto_ack=True).take(2)
    assert left_after_closing(channel, queue) == []
