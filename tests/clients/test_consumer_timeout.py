"""x-consumer-timeout: a consumer that sits on a delivery loses it to another."""

import pytest
from pika.spec import Basic

from steps import HOUR_MS, Inbox, Stopwatch, await_all, counts, drain, marks, pause, publish, rules

TIMEOUT_MS = 300
# RabbitMQ looks once a minute, unless its channel_tick_interval is lowered.
PEER_PATIENCE_S = 90


def hold_one(wire, queue, **consumer_rules):
    wire.socket.settimeout(PEER_PATIENCE_S)
    wire.call(Basic.Consume(queue=queue, arguments=rules(**consumer_rules)))
    return wire.expect_command(Basic.Deliver)


def expect_timeout(wire):
    detail = wire.expect_refusal(406, None, ...)
    assert detail.startswith("delivery acknowledgement on channel 1 timed out")


@pytest.mark.parametrize(
    "on",
    [
        "queue",
        pytest.param(
            "consumer", marks=pytest.mark.holdfast_only("RabbitMQ reads it only from queues")
        ),
    ],
)
def test_channel_is_closed_and_another_consumer_gets_the_message(wire, channel, declare, on):
    timeout = {"consumer_timeout": TIMEOUT_MS}
    queue = declare(**timeout if on == "queue" else {})
    publish(channel, queue, b"m")
    watch = Stopwatch()
    hold_one(wire, queue, **timeout if on == "consumer" else {})
    other = Inbox(channel, queue, auto_ack=True)
    expect_timeout(wire)
    assert watch.ms() >= TIMEOUT_MS
    assert marks(other.take(1)) == [(b"m", True)]
    assert counts(channel, queue) == (0, 1)


def test_get_times_out_too(wire, channel, declare):
    queue = declare(consumer_timeout=TIMEOUT_MS)
    publish(channel, queue, b"m")
    wire.socket.settimeout(PEER_PATIENCE_S)
    wire.get(queue, no_ack=False)
    expect_timeout(wire)
    assert marks(await_all(channel, queue, 1)) == [(b"m", True)]


def test_consumer_that_holds_nothing_may_idle(wire, channel, declare):
    queue = declare(consumer_timeout=1000)
    publish(channel, queue, b"0")
    wire.send(Basic.Ack(hold_one(wire, queue).method.delivery_tag))
    pause(1300)
    publish(channel, queue, b"1")
    assert wire.expect_command(Basic.Deliver).body == b"1"


@pytest.mark.holdfast_only("RabbitMQ looks only at a channel's oldest delivery")
def test_short_timeout_does_not_wait_behind_a_long_one(wire, channel, declare):
    queues = [declare(consumer_timeout=ms) for ms in (HOUR_MS, TIMEOUT_MS)]
    for queue in queues:
        publish(channel, queue, b"m")
        hold_one(wire, queue)
    expect_timeout(wire)
    assert [marks(await_all(channel, queue, 1)) for queue in queues] == [[(b"m", True)]] * 2


def test_timeout_is_not_compared_on_redeclare(channel, declare, queue_type):
    queue = declare(consumer_timeout=HOUR_MS)
    arguments = rules(queue_type=queue_type, consumer_timeout=2 * HOUR_MS)
    assert channel.queue_declare(queue, durable=True, arguments=arguments).method.queue == queue


def test_timeout_applies_after_a_crash(broker, channel, declare, crash):
    queue = declare(consumer_timeout=TIMEOUT_MS)
    publish(channel, queue, b"m")
    channel = crash(channel)
    wire = broker.wire()
    hold_one(wire, queue)
    expect_timeout(wire)
    assert drain(channel, queue) == [b"m"]
