"""x-delayed-retry-*: a message that comes back waits longer each time."""

import decimal

import pytest

import api
from harness import eventually
from steps import (
    HOUR_MS,
    Inbox,
    Stopwatch,
    await_all,
    await_get,
    bodies,
    dead_letters_to,
    get,
    marks,
    numbered,
    publish,
)

pytestmark = pytest.mark.holdfast_only("RabbitMQ 4.2 redelivers at once")


def waits_ms(inbox, failures):
    """Fails the next message again and again, and returns how long it stayed away each time."""
    delivery, waits = inbox.next(), []
    for failure in range(1, failures + 1):
        watch = Stopwatch()
        inbox.channel.basic_nack(delivery.tag)
        delivery = inbox.next()
        assert (delivery.method.redelivered, delivery.headers["x-delivery-count"]) == (
            True,
            failure,
        )
        waits.append(watch.ms_until(delivery))
    return waits


def await_retrying(broker, queue, count):
    eventually(lambda: api.queue_info(broker, queue)["messages_retrying"] == count, "a back-off")


@pytest.mark.parametrize(
    "more, expected",
    [
        ({}, [40, 80, 160]),
        ({"delayed_retry_multiplier": 3}, [40, 120, 360]),
        ({"delayed_retry_multiplier": decimal.Decimal("2.5")}, [40, 100, 250]),
        # Without the cap, the second wait would outlast the test.
        ({"delayed_retry_multiplier": 10_000, "delayed_retry_max": 100}, [40, 100, 100, 100]),
        ({"delayed_retry_multiplier": 1}, [40] * 12),
    ],
    ids=["default", "integer", "decimal", "capped", "constant"],
)
def test_back_off_grows(channel, declare, more, expected):
    queue = declare(delayed_retry_min=40, **more)
    publish(channel, queue, b"m")
    waits = waits_ms(Inbox(channel, queue), len(expected))
    assert all(wait >= least for wait, least in zip(waits, expected, strict=True)), waits


@pytest.mark.parametrize("failure", ["reject", "recover", "close", "commit"])
def test_every_kind_of_return_backs_off(broker, channel, declare, failure):
    queue = declare(delayed_retry_min=100)
    publish(channel, queue, b"m")
    worker = broker.channel()
    if failure == "commit":
        worker.tx_select()
    tag = get(worker, queue).tag
    inbox = Inbox(channel, queue)
    watch = Stopwatch()
    {
        "reject": lambda: worker.basic_reject(tag),
        "recover": lambda: worker.basic_recover(requeue=True),
        "close": worker.close,
        "commit": lambda: (worker.basic_nack(tag), worker.tx_commit()),
    }[failure]()
    again = inbox.next()
    assert watch.ms_until(again) >= 100
    assert again.headers == {"x-delivery-count": 1}


def test_others_pass_a_message_that_waits(broker, channel, declare):
    queue = declare(delayed_retry_min=HOUR_MS)
    publish(channel, queue, *numbered(3))
    inbox = Inbox(channel, queue, prefetch=1)
    channel.basic_nack(inbox.next().tag)
    for body in (b"1", b"2"):
        (delivery,) = inbox.take(1)
        assert delivery.body == body
        channel.basic_ack(delivery.tag)
    assert get(channel, queue) is None
    info = api.queue_info(broker, queue)
    assert (info["messages"], info["messages_ready"], info["messages_retrying"]) == (1, 0, 1)


def test_message_regains_its_place_after_the_wait(channel, declare):
    queue = declare(delayed_retry_min=50)
    publish(channel, queue, *numbered(3))
    channel.basic_nack(get(channel, queue).tag)
    assert marks(await_all(channel, queue, 3)) == [(b"0", True), (b"1", False), (b"2", False)]


def test_short_wait_does_not_queue_behind_a_long_one(channel, declare):
    queue = declare(delayed_retry_min=20, delayed_retry_multiplier=100_000)
    inbox = Inbox(channel, queue)
    publish(channel, queue, b"fails twice")
    for _ in range(2):
        channel.basic_nack(inbox.next().tag)
    publish(channel, queue, b"fails once")
    channel.basic_nack(inbox.next().tag)
    assert marks(inbox.take(1)) == [(b"fails once", True)]


def test_single_active_queue_holds_successors(channel, declare):
    queue = declare(delayed_retry_min=100, single_active_consumer=True)
    publish(channel, queue, *numbered(2))
    inbox = Inbox(channel, queue, prefetch=1)
    channel.basic_nack(inbox.next().tag)
    again = inbox.next()
    channel.basic_ack(again.tag)
    assert bodies([again, inbox.next()]) == numbered(2)


def test_last_failure_and_outright_reject_do_not_wait(channel, declare, queue):
    back_off = {"delayed_retry_min": 20, "delayed_retry_multiplier": 100_000}
    source = declare(delivery_limit=1, **back_off, **dead_letters_to(queue))
    inbox = Inbox(channel, source)
    for reason in ("delivery_limit", "rejected"):
        publish(channel, source, b"m")
        channel.basic_nack(inbox.next().tag)
        channel.basic_nack(inbox.next().tag, requeue=reason == "delivery_limit")
        assert await_get(channel, queue).deaths == [(source, reason, 1)]


def test_ttl_ends_a_wait(channel, declare, queue):
    source = declare(delayed_retry_min=HOUR_MS, message_ttl=1000, **dead_letters_to(queue))
    inbox = Inbox(channel, source)
    publish(channel, source, b"m")
    channel.basic_nack(inbox.next().tag)
    assert await_get(channel, queue).deaths == [(source, "expired", 1)]


def test_purge_takes_waiting_messages(broker, channel, declare):
    queue = declare(delayed_retry_min=HOUR_MS)
    publish(channel, queue, b"m")
    channel.basic_nack(get(channel, queue).tag)
    await_retrying(broker, queue, 1)
    channel.queue_purge(queue)
    assert api.queue_info(broker, queue)["messages"] == 0


def test_wait_and_count_survive_a_crash(channel, declare, crash):
    queue = declare(delayed_retry_min=10, delayed_retry_multiplier=150)
    publish(channel, queue, b"m")
    channel.basic_nack(get(channel, queue).tag)
    second = await_get(channel, queue)
    watch = Stopwatch()
    channel.basic_nack(second.tag)
    (third,) = Inbox(crash(channel), queue).take(1)
    assert watch.ms_until(third) >= 1500
    assert (third.method.redelivered, third.headers) == (True, {"x-delivery-count": 2})
