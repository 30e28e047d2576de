"""x-max-priority, and the two levels of a quorum queue without it."""

import pytest

from steps import (
    Inbox,
    await_all,
    bodies,
    counts,
    dead_letters_to,
    drain,
    get,
    get_all,
    numbered,
    only_on,
    publish,
    unlike_rabbitmq_on,
)

with_levels = unlike_rabbitmq_on("quorum", "RabbitMQ's quorum queues refuse x-max-priority")


def publish_at(channel, queue, *priorities):
    """Each body is the message's place among these."""
    for body, priority in zip(numbered(len(priorities)), priorities, strict=True):
        publish(channel, queue, body, priority=priority)


def order(deliveries):
    return [int(delivery.body) for delivery in deliveries]


@with_levels
@pytest.mark.parametrize("by", ["get", "consume"])
def test_highest_first_and_then_oldest(channel, declare, by):
    queue = declare(max_priority=5)
    publish_at(channel, queue, 1, 5, None, 3, 5, 0, 1)
    assert counts(channel, queue) == (7, 0)
    taken = get_all(channel, queue) if by == "get" else Inbox(channel, queue).take(7)
    assert order(taken) == [1, 4, 3, 0, 6, 2, 5]


@with_levels
def test_priority_is_capped_for_ordering_only(channel, declare):
    queue = declare(max_priority=2)
    publish_at(channel, queue, 1, 2, 255, 2)
    taken = get_all(channel, queue)
    assert order(taken) == [1, 2, 3, 0]
    assert [delivery.properties.priority for delivery in taken] == [2, 255, 2, 1]


@only_on("classic")
def test_all_256_levels(channel, declare):
    queue = declare(max_priority=255)
    publish_at(channel, queue, 0, 254, 128, 255, 127)
    assert order(get_all(channel, queue)) == [3, 1, 2, 4, 0]


@only_on("classic")
def test_plain_classic_queue_ignores_priority(channel, declare):
    queue = declare()
    publish_at(channel, queue, 0, 9, 5)
    assert order(get_all(channel, queue)) == [0, 1, 2]


@with_levels
def test_urgent_message_overtakes_a_backlog(channel, declare):
    queue = declare(max_priority=5)
    publish(channel, queue, *numbered(5))
    inbox = Inbox(channel, queue, prefetch=1)
    (first,) = inbox.take(1)
    publish(channel, queue, b"urgent", priority=5)
    channel.basic_ack(first.tag)
    assert bodies(inbox.take(1)) == [b"urgent"]


@with_levels
def test_requeued_message_regains_its_place_in_its_level(channel, declare):
    queue = declare(max_priority=5)
    publish_at(channel, queue, 1, 3, 1, 3)
    get_all(channel, queue)
    publish(channel, queue, b"4", priority=2)
    channel.basic_nack(0, multiple=True)
    assert order(await_all(channel, queue, 5)) == [1, 3, 4, 0, 2]


@with_levels
def test_one_ack_and_one_purge_cover_all_levels(channel, declare):
    queue = declare(max_priority=5)
    publish_at(channel, queue, 1, 2, 3, 4, 5)
    tags = [get(channel, queue).tag for _ in range(2)]
    channel.basic_ack(tags[-1], multiple=True)
    assert channel.queue_purge(queue).method.message_count == 3
    channel.basic_recover(requeue=True)
    assert drain(channel, queue) == []


@pytest.mark.holdfast_only("RabbitMQ drops the highest priority first")
def test_overflow_drops_the_lowest_priority(channel, declare):
    queue = declare(max_priority=5, max_length=3)
    publish_at(channel, queue, 5, 1, 1, 3, 4)
    assert order(get_all(channel, queue)) == [0, 4, 3]


@pytest.mark.holdfast_only("RabbitMQ expires a message only at the head of its queue")
def test_low_priority_expires_behind_a_high_one(channel, declare, queue):
    source = declare(max_priority=5, **dead_letters_to(queue))
    publish(channel, source, b"high", priority=5)
    publish(channel, source, b"low", priority=1, expiration="50")
    (dead,) = await_all(channel, queue, 1)
    assert (dead.body, dead.properties.priority) == (b"low", 1)
    assert drain(channel, source) == [b"high"]


def assert_two_to_one(deliveries):
    """Six normal messages were published, and then six high ones."""
    taken = order(deliveries)
    assert sorted(taken, key=lambda n: n >= 6) == list(range(12))
    assert [sum(n >= 6 for n in taken[at : at + 3]) for at in (0, 3, 6, 9)] == [2, 2, 2, 0]


@only_on("quorum")
def test_quorum_queue_serves_two_high_for_each_normal(channel, declare):
    queue = declare()
    publish_at(channel, queue, 0, 4, None, 1, 4, 2, 5, 9, 255, 5, 6, 7)
    assert_two_to_one(Inbox(channel, queue).take(12))


def test_priorities_hold_through_a_crash(channel, declare, crash):
    queue = declare(max_priority=5)
    publish_at(channel, queue, 1, 5, 3, 5, 1)
    channel.basic_ack(get(channel, queue).tag)
    get(channel, queue)
    channel = crash(channel)
    publish(channel, queue, b"5", priority=3)
    taken = get_all(channel, queue)
    assert order(taken) == [3, 2, 5, 0, 4]
    assert taken[0].method.redelivered


@only_on("quorum")
def test_two_levels_hold_through_a_crash(channel, declare, crash):
    queue = declare()
    publish_at(channel, queue, *[0] * 6, *[9] * 6)
    assert_two_to_one(get_all(crash(channel), queue))
