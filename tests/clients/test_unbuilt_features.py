"""A feature that holdfast knows of but lacks is refused by name, never silently ignored."""

import pytest
from pika.spec import Basic, Exchange, Queue

from steps import counts, exchange_exists, queue_exists, unique
from wire import encode_properties, message, method_frame

pytestmark = pytest.mark.holdfast_only

QUEUE_ARGUMENTS = {
    "x-message-ttl": 1000,
    "x-expires": 1000,
    "x-max-length": 10,
    "x-max-length-bytes": 1000,
    "x-overflow": "reject-publish",
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": "k",
    "x-dead-letter-strategy": "at-least-once",
    "x-max-priority": 5,
    "x-single-active-consumer": True,
    "x-delivery-limit": 3,
    "x-consumer-timeout": 60_000,
    "x-queue-type": "stream",
    "x-max-age": "1h",
    "x-stream-max-segment-size-bytes": 1_000_000,
    "x-delayed-retry-min": 100,
    "x-delayed-retry-max": 1000,
    "x-delayed-retry-multiplier": 2,
    "x-message-deduplication": True,
    "x-cache-ttl": 1000,
    "x-ordering-key": "customer",
    "x-replay-window": 1000,
}
EXCHANGE_TYPES = ["x-delayed-message", "x-consistent-hash", "x-message-deduplication"]


def using(feature, name, queue):
    """The frames that use the feature, and the method that they start with."""
    if feature == "expiration":
        return message(queue, b"m", encode_properties(expiration="60000")), Basic.Publish
    if feature == "x-stream-offset":
        method = Basic.Consume(queue=queue, arguments={feature: "first"})
    elif feature.startswith("type "):
        method = Exchange.Declare(exchange=name, type=feature.removeprefix("type "))
    else:
        method = Queue.Declare(
            queue=name, durable=True, arguments={feature: QUEUE_ARGUMENTS[feature]}
        )
    return method_frame(method), method


@pytest.mark.parametrize(
    "feature",
    [*QUEUE_ARGUMENTS, *(f"type {t}" for t in EXCHANGE_TYPES), "expiration", "x-stream-offset"],
)
def test_refused_by_name_and_nothing_is_created(wire, connection, channel, queue, feature):
    name = unique("n")
    frames, method = using(feature, name, queue)
    wire.send(frames)
    assert feature.removeprefix("type ") in wire.expect_refusal(406, None, method)
    assert not queue_exists(connection, name)
    assert not exchange_exists(connection, name)
    assert counts(channel, queue) == (0, 0)
