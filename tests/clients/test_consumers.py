"""Starting and ending consumers, and how deliveries are shared among them."""

import pytest
from pika.spec import Basic, Channel, Queue

from steps import (
    QUORUM,
    Inbox,
    await_ready,
    bodies,
    counts,
    declare_queue,
    drain,
    get_all,
    numbered,
    publish,
    run_until,
)
from wire import message

on_both_types_unlike_rabbitmq = pytest.mark.parametrize(
    "arguments",
    [None, pytest.param(QUORUM, marks=pytest.mark.holdfast_only)],
    ids=["classic", "quorum"],
)


def test_consume_ok_comes_first_and_deliveries_name_their_consumer(wire, queue):
    wire.send(message(queue, b"m"))
    tag = wire.call(Basic.Consume(queue=queue)).consumer_tag
    assert tag.startswith("amq.ctag-")
    assert wire.expect(Basic.Deliver) == Basic.Deliver(tag, 1, False, "", queue)
    assert wire.call(Basic.Consume(queue=queue)).consumer_tag != tag


def test_consume_and_cancel_without_waiting(wire, queue):
    wire.send(Basic.Consume(queue=queue, consumer_tag="c", nowait=True), message(queue))
    assert wire.expect(Basic.Deliver).consumer_tag == "c"
    wire.send(Basic.Cancel("c", nowait=True))
    assert wire.call(Queue.Declare(queue=queue, passive=True)).consumer_count == 0


def test_tag_is_unique_within_a_channel(wire, queue):
    consume = Basic.Consume(queue=queue, consumer_tag="c")
    wire.call(Channel.Open(), channel=2)
    wire.call(consume, channel=2)
    wire.call(consume)
    assert wire.call(Basic.Cancel("c")).consumer_tag == "c"
    wire.call(consume)
    wire.refuses(consume, 530, "attempt to reuse consumer tag 'c'")


def test_no_local_is_ignored(wire, queue):
    wire.call(Basic.Consume(queue=queue, no_local=True))
    wire.send(message(queue, b"mine"))
    assert wire.expect_command(Basic.Deliver).body == b"mine"


def test_nothing_follows_cancel_ok_and_nothing_is_lost(wire, channel, queue):
    wire.call(Basic.Consume(queue=queue, consumer_tag="c", no_ack=True))
    frames = [message(queue, body) for body in numbered(400)]
    wire.send(*frames[:200], Basic.Cancel("c"), *frames[200:])
    delivered = []
    while isinstance((command := wire.receive()).method, Basic.Deliver):
        delivered.append(command.body)
    assert command.method == Basic.CancelOk("c")
    await_ready(channel, queue, 400 - len(delivered))
    wire.round_trip()
    assert delivered + drain(channel, queue) == numbered(400)


def test_cancel_leaves_deliveries_unacked(wire, queue):
    wire.send(message(queue, b"acked"), message(queue, b"requeued"))
    wire.call(Basic.Consume(queue=queue, consumer_tag="c"))
    tags = [wire.expect(Basic.Deliver).delivery_tag for _ in range(2)]
    wire.call(Basic.Cancel("c"))
    assert wire.ready_count(queue) == 0
    wire.send(Basic.Ack(tags[0]), Basic.Reject(tags[1]))
    assert wire.get(queue).body == b"requeued"


def test_round_robin(broker, channel, queue):
    inboxes = [Inbox(broker.channel(), queue) for _ in range(3)]
    publish(channel, queue, *numbered(30))
    shares = sorted(bodies(inbox.take(10)) for inbox in inboxes)
    assert shares == [numbered(30)[first::3] for first in range(3)]


@pytest.mark.parametrize("arguments", [None, QUORUM], ids=["classic", "quorum"])
def test_prefetch_is_per_consumer_and_settling_gives_credit(channel, arguments):
    queue = declare_queue(channel, arguments=arguments)
    publish(channel, queue, *numbered(12))
    channel.basic_qos(prefetch_count=3)
    first = Inbox(channel, queue)
    held = first.take(3)
    assert bodies(Inbox(channel, queue).take(3)) == [b"3", b"4", b"5"]
    channel.basic_ack(held[1].tag, multiple=True)
    assert bodies(first.take(2)) == [b"6", b"7"]
    channel.basic_reject(held[2].tag, requeue=False)
    assert bodies(first.take(1)) == [b"8"]
    await_ready(channel, queue, 3)


def test_prefetch_is_fixed_when_a_consumer_starts(channel, queue):
    channel.basic_qos(prefetch_count=1)
    early = Inbox(channel, queue)
    channel.basic_qos(prefetch_count=4)
    publish(channel, queue, *numbered(9))
    assert bodies(early.take(1)) == [b"0"]
    Inbox(channel, queue).take(4)
    assert counts(channel, queue) == (4, 2)


@pytest.mark.holdfast_only
def test_celerys_client_can_change_the_prefetch_of_a_running_consumer(broker, queue):
    channel = broker.connect(client_properties={"product": "py-amqp"}).channel()
    publish(channel, queue, *numbered(9))
    channel.basic_qos(prefetch_count=1)
    inbox = Inbox(channel, queue)
    inbox.take(1)
    channel.basic_qos(prefetch_count=3)
    assert bodies(inbox.take(2)) == [b"1", b"2"]


def test_consumers_that_fill_one_connection_all_get_their_messages(wire, channel):
    queues = [declare_queue(channel) for _ in range(4)]
    for queue in queues:
        wire.send(message(queue, bytes(100_000)) * 30)
    wire.send(*(Basic.Consume(queue=q, consumer_tag=q, nowait=True) for q in queues))
    tags = [wire.expect(Basic.Deliver).consumer_tag for _ in range(120)]
    assert sorted(tags) == sorted(queues * 30)


@on_both_types_unlike_rabbitmq
def test_global_prefetch_is_shared_and_applies_at_once(channel, arguments):
    queues = [declare_queue(channel, arguments=arguments) for _ in range(2)]
    channel.basic_qos(prefetch_count=3, global_qos=True)
    first, second = (Inbox(channel, queue) for queue in queues)
    publish(channel, queues[0], *numbered(2))
    held = first.take(2)
    publish(channel, queues[1], *numbered(9))
    second.take(1)
    channel.basic_ack(held[0].tag)
    second.take(1)
    channel.basic_qos(prefetch_count=5, global_qos=True)
    second.take(2)
    assert counts(channel, queues[1]) == (5, 1)
    channel.basic_qos(prefetch_count=0, global_qos=True)
    assert bodies(second.take(5)) == numbered(9)[4:]


@pytest.mark.parametrize("shared", [False, True])
def test_prefetch_ignores_get_and_auto_ack(channel, queue, shared):
    channel.basic_qos(prefetch_count=1, global_qos=shared)
    publish(channel, queue, *numbered(3))
    assert bodies(get_all(channel, queue)) == numbered(3)
    publish(channel, queue, *numbered(3))
    assert bodies(Inbox(channel, queue, auto_ack=True).take(3)) == numbered(3)


def test_prefetch_size_is_not_implemented(wire):
    wire.refuses(Basic.Qos(prefetch_size=1), 540, "prefetch_size!=0 (1)")


def test_higher_priority_is_served_while_it_has_credit(channel, queue):
    channel.basic_qos(prefetch_count=2)
    low, high, plain = (
        Inbox(channel, queue, arguments=arguments)
        for arguments in ({"x-priority": -1}, {"x-priority": 5}, None)
    )
    publish(channel, queue, *numbered(5))
    held = high.take(2)
    assert (bodies(held), bodies(plain.take(2))) == ([b"0", b"1"], [b"2", b"3"])
    assert bodies(low.take(1)) == [b"4"]
    channel.basic_ack(held[0].tag)
    publish(channel, queue, b"5")
    assert bodies(high.take(1)) == [b"5"]


def test_priority_must_be_an_integer(wire, queue):
    detail = wire.refuses(Basic.Consume(queue=queue, arguments={"x-priority": "high"}), 406, None)
    assert detail.startswith(f"invalid arg 'x-priority' for queue '{queue}' in vhost '/'")


@on_both_types_unlike_rabbitmq
@pytest.mark.parametrize("first, second", [(True, False), (False, True), (True, True)])
def test_exclusive_consumer_is_alone(wire, channel, arguments, first, second):
    queue = declare_queue(channel, arguments=arguments)
    inbox = Inbox(channel, queue, exclusive=first)
    consume = Basic.Consume(queue=queue, exclusive=second)
    wire.refuses(consume, 403, f"queue '{queue}' in vhost '/' in exclusive use")
    channel.basic_cancel(inbox.tag)
    wire.call(consume)


def test_deleting_the_queue_cancels_its_consumers(broker, connection, channel, queue):
    cancelled = []
    channel.add_on_cancel_callback(lambda frame: cancelled.append(frame.method.consumer_tag))
    tags = [Inbox(channel, queue).tag for _ in range(2)]
    broker.channel().queue_delete(queue)
    run_until(connection, lambda: len(cancelled) == 2, "both notifications")
    assert sorted(cancelled) == sorted(tags)


def test_cancelled_tag_is_free_again(wire, channel, queue):
    wire.call(Basic.Consume(queue=queue, consumer_tag="c"))
    channel.queue_delete(queue)
    assert wire.expect(Basic.Cancel) == Basic.Cancel("c", nowait=True)
    wire.call(Basic.Consume(queue=declare_queue(channel), consumer_tag="c"))


def test_no_cancel_notification_without_the_capability(broker, channel, queue):
    client = broker.dial().log_in(capabilities={}).tune().open()
    client.call(Basic.Consume(queue=queue))
    channel.queue_delete(queue)
    for _ in range(2):
        client.round_trip()
