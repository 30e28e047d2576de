"""x-single-active-consumer: one consumer is served, and the others stand by."""

import pytest
from pika.spec import Basic

from steps import Inbox, bodies, counts, marks, numbered, publish, rules, unlike_rabbitmq_on


@pytest.fixture
def queue(declare):
    return declare(single_active_consumer=True)


def consumer(broker, queue, priority=None, **options):
    arguments = None if priority is None else rules(priority=priority)
    return Inbox(broker.channel(), queue, arguments=arguments, **options)


def test_only_the_first_is_served_even_when_it_is_busy(broker, channel, queue):
    first, second = consumer(broker, queue, prefetch=2), consumer(broker, queue)
    publish(channel, queue, *numbered(4))
    assert bodies(first.take(2)) == [b"0", b"1"]
    second.take(0)
    assert counts(channel, queue)[0] == 2
    first.channel.basic_ack(2, multiple=True)
    assert bodies(first.take(2)) == [b"2", b"3"]


def test_successors_take_over_in_order_of_arrival(broker, channel, queue):
    inboxes = [consumer(broker, queue, auto_ack=True) for _ in range(3)]
    for body, inbox in zip(numbered(3), inboxes, strict=True):
        publish(channel, queue, body)
        assert bodies(inbox.take(1)) == [body]
        inbox.channel.basic_cancel(inbox.tag)


def test_successor_starts_with_what_a_crashed_consumer_held(broker, wire, channel, queue):
    publish(channel, queue, *numbered(4))
    assert bodies(wire.deliveries(queue, 2, prefetch=2)) == numbered(2)
    successor = consumer(broker, queue)
    wire.close()
    assert marks(successor.take(4)) == [(b"0", True), (b"1", True), (b"2", False), (b"3", False)]


def test_standby_may_leave_unnoticed(broker, channel, queue):
    active, standby = consumer(broker, queue), consumer(broker, queue)
    standby.channel.close()
    publish(channel, queue, b"m")
    assert marks(active.take(1)) == [(b"m", False)]


@unlike_rabbitmq_on("classic", "RabbitMQ's classic queues keep their active consumer")
def test_higher_priority_takes_over_once_nothing_is_out(broker, channel, queue):
    low = consumer(broker, queue, prefetch=1)
    publish(channel, queue, b"0")
    (held,) = low.take(1)
    high = consumer(broker, queue, priority=5)
    publish(channel, queue, b"1", b"2")
    high.take(0)
    low.channel.basic_ack(held.tag)
    assert bodies(high.take(2)) == [b"1", b"2"]
    low.take(0)


def test_successor_is_the_highest_and_then_the_earliest(broker, channel, queue):
    active, _, expected, _ = (consumer(broker, queue, priority) for priority in (9, 1, 5, 5))
    active.channel.close()
    publish(channel, queue, b"m")
    assert bodies(expected.take(1)) == [b"m"]


def test_false_means_round_robin(broker, channel, declare):
    queue = declare(single_active_consumer=False)
    inboxes = [consumer(broker, queue) for _ in range(2)]
    publish(channel, queue, *numbered(2))
    assert [bodies(inbox.take(1)) for inbox in inboxes] == [[b"0"], [b"1"]]


def test_standby_is_told_when_the_queue_goes(broker, wire, channel, queue):
    consumer(broker, queue)
    tag = wire.call(Basic.Consume(queue=queue)).consumer_tag
    channel.queue_delete(queue)
    assert wire.expect(Basic.Cancel).consumer_tag == tag


def test_one_is_active_after_a_crash(broker, channel, queue, crash):
    publish(channel, queue, *numbered(2))
    consumer(broker, queue).take(2)
    channel = crash(channel)
    first, second = consumer(broker, queue), consumer(broker, queue)
    publish(channel, queue, b"2", b"3")
    assert bodies(first.take(4)) == numbered(4)
    second.take(0)
