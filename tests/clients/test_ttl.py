"""Messages that outlive their queue's x-message-ttl, or their own expiration."""

import pytest
from pika.spec import Basic

from harness import eventually
from steps import (
    HOUR_MS,
    Inbox,
    Stopwatch,
    await_all,
    await_get,
    await_ready,
    bodies,
    counts,
    dead_letters_to,
    declare_exchange,
    declare_queue,
    drain,
    dropped,
    get,
    numbered,
    pause,
    publish,
    rules,
)
from wire import encode_properties, message

TTL_MS = 150
# For a test that has to act before the time is up, also on a busy machine.
ROOMY_TTL_MS = 1000


@pytest.mark.parametrize(
    "queue_ttl, expiration",
    [(TTL_MS, None), (None, TTL_MS), (TTL_MS, HOUR_MS), (HOUR_MS, TTL_MS)],
)
def test_the_lower_ttl_fires_and_never_early(channel, declare, queue, queue_ttl, expiration):
    ttl = {"message_ttl": queue_ttl} if queue_ttl else {}
    source = declare(**ttl, **dead_letters_to(queue))
    inbox = Inbox(channel, queue)
    watch = Stopwatch()
    publish(channel, source, b"m", expiration=expiration and str(expiration))
    (dead,) = inbox.take(1)
    assert watch.ms_until(dead) >= TTL_MS
    assert dead.deaths == [(source, "expired", 1)]
    assert counts(channel, source) == (0, 0)


def test_expired_messages_are_never_delivered(channel, declare):
    queue = declare()
    publish(channel, queue, b"first", expiration=str(HOUR_MS))
    publish(channel, queue, b"expired", expiration="20")
    publish(channel, queue, b"last")
    pause(100)
    first, last = Inbox(channel, queue).take(2)
    assert bodies([first, last]) == [b"first", b"last"]
    assert first.properties.expiration == str(HOUR_MS)


def test_messages_expire_in_order_with_nobody_looking(channel, declare, queue):
    source = declare(message_ttl=TTL_MS, **dead_letters_to(queue))
    publish(channel, source, *numbered(20))
    assert bodies(await_all(channel, queue, 20)) == numbered(20)


@pytest.mark.holdfast_only("RabbitMQ expires a message only at the head of its queue")
def test_short_ttl_does_not_wait_behind_a_long_one(channel, declare, queue):
    source = declare(**dead_letters_to(queue))
    publish(channel, source, b"long", expiration=str(HOUR_MS))
    publish(channel, source, b"endless")
    publish(channel, source, b"short", expiration=str(TTL_MS))
    assert bodies(await_all(channel, queue, 1)) == [b"short"]
    assert bodies(await_all(channel, source, 2)) == [b"long", b"endless"]


@pytest.mark.parametrize("by", ["queue", "message"])
def test_zero_ttl_needs_a_consumer_with_room(channel, declare, queue, by):
    source = declare(**{"message_ttl": 0} if by == "queue" else {}, **dead_letters_to(queue))
    expiration = "0" if by == "message" else None
    publish(channel, source, b"no consumer", expiration=expiration)
    assert bodies(await_all(channel, queue, 1)) == [b"no consumer"]
    inbox = Inbox(channel, source, prefetch=1)
    publish(channel, source, b"taken", b"no room", expiration=expiration)
    assert bodies(await_all(channel, queue, 1)) == [b"no room"]
    assert bodies(inbox.take(1)) == [b"taken"]


@pytest.mark.parametrize("requeue", [False, True], ids=["ack", "requeue"])
def test_ttl_waits_for_the_consumer_and_does_not_start_over(channel, declare, queue, requeue):
    source = declare(message_ttl=ROOMY_TTL_MS, **dead_letters_to(queue))
    inbox = Inbox(channel, source, prefetch=1)
    publish(channel, source, b"held", b"witness")
    (held,) = inbox.take(1)
    assert bodies(await_all(channel, queue, 1)) == [b"witness"]
    channel.basic_cancel(inbox.tag)
    if requeue:
        channel.basic_nack(held.tag)
    else:
        channel.basic_ack(held.tag)
    assert get(channel, source) is None
    publish(channel, source, b"later", expiration="1")
    expected = [b"held", b"later"] if requeue else [b"later"]
    assert bodies(await_all(channel, queue, len(expected))) == expected


def test_requeued_message_still_expires(channel, declare, queue):
    source = declare(**dead_letters_to(queue))
    watch = Stopwatch()
    publish(channel, source, b"m", expiration=str(ROOMY_TTL_MS))
    channel.basic_nack(get(channel, source).tag)
    assert watch.ms_until(await_get(channel, queue)) >= ROOMY_TTL_MS


def test_each_queue_times_its_own_copy(channel, declare):
    exchange = declare_exchange(channel, "fanout")
    brief, lasting = declare(message_ttl=20), declare(message_ttl=HOUR_MS)
    for queue in (brief, lasting):
        channel.queue_bind(queue, exchange)
    publish(channel, "", b"m", exchange=exchange)
    await_ready(channel, brief, 0)
    assert (drain(channel, brief), drain(channel, lasting)) == ([], [b"m"])


def test_ttl_starts_over_in_the_next_queue(channel, declare, queue):
    second = declare(message_ttl=TTL_MS, **dead_letters_to(queue))
    first = declare(message_ttl=TTL_MS, **dead_letters_to(second))
    inbox = Inbox(channel, queue)
    watch = Stopwatch()
    publish(channel, first, b"m")
    assert watch.ms_until(inbox.next()) >= 2 * TTL_MS


def test_ttl_beyond_32_bits_does_not_wrap(channel, declare):
    queue = declare(message_ttl=2**32 + 1)
    publish(channel, queue, b"m", expiration=str(2**32 + 1))
    pause(50)
    assert drain(channel, queue) == [b"m"]


@pytest.mark.parametrize("expiration", ["", "soon", "-1", "1.5", "10 ", "9" * 30])
def test_bad_expiration_is_refused(wire, queue, expiration):
    wire.send(message(queue, b"m", encode_properties(expiration=expiration)))
    detail = wire.expect_refusal(406, None, Basic.Publish)
    assert detail.startswith(f"invalid expiration '{expiration}'")
    assert wire.ready_count(queue) == 0


def test_expiry_is_counted(own_broker):
    channel = own_broker.channel(confirm=True)
    publish(channel, declare_queue(channel, arguments=rules(message_ttl=1)), *numbered(3))
    eventually(lambda: dropped(own_broker, "expired") == 3, "the count")


def test_time_runs_on_through_a_crash(channel, declare, queue, crash):
    source = declare(message_ttl=HOUR_MS, **dead_letters_to(queue))
    watch = Stopwatch()
    for body, ttl_ms in [(b"stays", 2 * HOUR_MS), (b"while down", 200), (b"later", 1500)]:
        publish(channel, source, body, expiration=str(ttl_ms))
    channel = crash(channel, down_ms=200)
    dead = Inbox(channel, queue).take(2)
    assert bodies(dead) == [b"while down", b"later"]
    assert watch.ms_until(dead[1]) >= 1500
    assert drain(channel, source) == [b"stays"]


def test_what_expired_while_the_broker_was_down_is_not_delivered(channel, declare, crash):
    queue = declare(message_ttl=300)
    publish(channel, queue, *numbered(3))
    assert drain(crash(channel, down_ms=300), queue) == []
