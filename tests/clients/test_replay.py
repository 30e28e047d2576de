"""Rewinding a queue within its x-replay-window, skipping ahead, and restoring what expired."""

import pytest

import api
from harness import eventually
from steps import (
    HOUR_MS,
    Inbox,
    Stopwatch,
    await_all,
    await_get,
    await_ready,
    bodies,
    dead_letters_to,
    drain,
    get,
    get_all,
    mark_time,
    marks,
    numbered,
    pause,
    publish,
)

pytestmark = pytest.mark.holdfast_only("RabbitMQ cannot replay an ordinary queue")


@pytest.fixture
def queue(declare):
    return declare(replay_window=HOUR_MS)


def publish_apart(channel, queue, count, **properties):
    """Returns for each message a millisecond just before it."""
    times = []
    for body in numbered(count):
        times.append(mark_time())
        publish(channel, queue, body, **properties)
    return times


def await_count(broker, queue, which, count):
    name = f"messages_{which}"
    eventually(lambda: api.queue_info(broker, queue)[name] == count, f"{name} to be {count}")


def test_rewind_to_a_millisecond_again_and_again(broker, channel, queue):
    times = publish_apart(channel, queue, 5)
    assert drain(channel, queue) == numbered(5)
    await_count(broker, queue, "kept", 5)
    for first in (3, 0, 4):
        assert api.rewind(broker, queue, times[first]) == 5 - first
        again = get_all(channel, queue, auto_ack=True)
        assert marks(again) == [(body, True) for body in numbered(5)[first:]]
    assert api.rewind(broker, queue, mark_time()) == 0


def test_rewound_messages_regain_their_place_and_none_is_doubled(broker, channel, queue):
    publish(channel, queue, *numbered(5))
    acked, _, rejected = (get(channel, queue) for _ in range(3))
    channel.basic_ack(acked.tag)
    channel.basic_reject(rejected.tag, requeue=False)
    await_count(broker, queue, "kept", 2)
    assert (api.rewind(broker, queue, 0), api.rewind(broker, queue, 0)) == (2, 0)
    taken = get_all(channel, queue)
    assert marks(taken) == [(b"0", True), (b"2", True), (b"3", False), (b"4", False)]


def test_rewind_reaches_a_waiting_consumer(broker, channel, queue):
    inbox = Inbox(channel, queue, auto_ack=True)
    publish(channel, queue, b"m", headers={"mine": 1})
    inbox.take(1)
    api.rewind(broker, queue, 0)
    assert [(d.body, d.headers) for d in inbox.take(1)] == [(b"m", {"mine": 1})]


def test_purged_messages_and_plain_queues_keep_nothing(broker, channel, declare, queue):
    plain = declare()
    for name in (queue, plain):
        publish(channel, name, b"acked", b"purged")
        get(channel, name, auto_ack=True)
        channel.queue_purge(name)
    assert (api.rewind(broker, queue, 0), drain(channel, queue)) == (1, [b"acked"])
    assert (api.rewind(broker, plain, 0), drain(channel, plain)) == (0, [])


def test_overflowed_messages_are_kept(broker, channel, declare):
    queue = declare(replay_window=HOUR_MS, max_length=2)
    publish(channel, queue, *numbered(2))
    later = mark_time()
    publish(channel, queue, b"2", b"3", b"4", b"5")
    assert drain(channel, queue) == [b"4", b"5"]
    await_count(broker, queue, "kept", 6)
    inbox = Inbox(channel, queue, auto_ack=True)
    assert api.rewind(broker, queue, later) == 4
    assert bodies(inbox.take(4)) == numbered(6)[2:]


def test_window_ends(broker, channel, declare):
    queue = declare(replay_window=300)
    publish(channel, queue, b"old", b"unsettled")
    pause(300)
    watch = Stopwatch()
    get(channel, queue, auto_ack=True)
    # A declare-ok shows that what came before it has taken effect.
    declare()
    await_count(broker, queue, "kept", 0)
    assert watch.ms() >= 300
    assert api.rewind(broker, queue, 0) == 0
    assert drain(channel, queue) == [b"unsettled"]


def test_rewind_keeps_priorities(broker, channel, declare):
    queue = declare(replay_window=HOUR_MS, max_priority=5)
    publish(channel, queue, b"early", priority=3)
    later = mark_time()
    publish(channel, queue, b"low", priority=1)
    publish(channel, queue, b"high", priority=5)
    drain(channel, queue)
    assert api.rewind(broker, queue, later) == 2
    assert drain(channel, queue) == [b"high", b"low"]


def test_rewind_keeps_order_per_key(broker, channel, declare):
    queue = declare(replay_window=HOUR_MS, ordering_key="customer")
    publish(channel, queue, *numbered(3), headers={"customer": "a"})
    for _ in range(2):
        await_get(channel, queue, auto_ack=True)
    assert api.rewind(broker, queue, 0) == 2
    for body in numbered(3):
        (delivery,) = [await_get(channel, queue), *get_all(channel, queue)]
        assert delivery.body == body
        channel.basic_ack(delivery.tag)


def test_skip_passes_over_what_is_ready_and_can_be_undone(broker, channel, queue):
    times = publish_apart(channel, queue, 5)
    held = get(channel, queue)
    assert api.skip(broker, queue, times[3]) == 2
    channel.basic_nack(held.tag)
    assert bodies(await_all(channel, queue, 3)) == [b"0", b"3", b"4"]
    assert api.rewind(broker, queue, times[1]) == 4
    assert drain(channel, queue) == numbered(5)[1:]


def test_skip_needs_no_window_and_takes_retrying_messages(broker, channel, declare):
    queue = declare(delayed_retry_min=HOUR_MS)
    times = publish_apart(channel, queue, 3)
    channel.basic_nack(get(channel, queue).tag)
    await_count(broker, queue, "retrying", 1)
    assert api.skip(broker, queue, times[2]) == 2
    assert api.queue_info(broker, queue)["messages"] == 1
    assert drain(channel, queue) == [b"2"]


@pytest.mark.parametrize("window", [{}, {"replay_window": HOUR_MS}], ids=["no window", "window"])
def test_restore_brings_back_only_what_expired_and_for_good(broker, channel, declare, window):
    queue = declare(**window)
    publish(channel, queue, b"acked")
    drain(channel, queue)
    times = publish_apart(channel, queue, 3, expiration="10")
    publish(channel, queue, b"alive")
    await_count(broker, queue, "expired", 3)
    assert api.restore_expired(broker, queue, times[2]) == 1
    assert api.restore_expired(broker, queue) == 2
    pause(50)
    restored = [(body, True) for body in numbered(3)]
    assert marks(get_all(channel, queue, auto_ack=True)) == [*restored, (b"alive", False)]
    assert api.restore_expired(broker, queue) == 0


def test_dead_letters_are_not_restored_as_expired(broker, channel, declare, queue):
    source = declare(replay_window=HOUR_MS, message_ttl=0, **dead_letters_to(queue))
    publish(channel, source, b"m")
    await_ready(channel, queue, 1)
    assert api.restore_expired(broker, source) == 0


def test_kept_messages_and_each_operation_survive_a_crash(broker, channel, declare, queue, crash):
    expiring = declare(message_ttl=1)
    publish(channel, expiring, b"m")
    times = publish_apart(channel, queue, 5)
    drain(channel, queue)
    await_count(broker, expiring, "expired", 1)
    channel = crash(channel)
    assert (api.rewind(broker, queue, times[1]), api.restore_expired(broker, expiring)) == (4, 1)
    assert api.skip(broker, queue, times[3]) == 2
    channel = broker.restart(kill=True).channel()
    assert marks(get_all(channel, queue, auto_ack=True)) == [(b"3", True), (b"4", True)]
    assert drain(channel, expiring) == [b"m"]
    assert api.rewind(broker.restart(), queue, 0) == 5
