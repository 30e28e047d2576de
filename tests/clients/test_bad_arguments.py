"""A bad argument is refused with a 406 that names it, and nothing is created."""

import pytest
from pika.spec import Basic, Exchange, Queue

from steps import (
    HOUR_MS,
    counts,
    declare_queue,
    exchange_exists,
    queue_exists,
    rules,
    unique,
)

TEN_YEARS_MS = 3652 * 24 * HOUR_MS
NOT_IN_RABBITMQ = pytest.mark.holdfast_only("RabbitMQ does not refuse this argument by name")


def case(named, marks=()):
    """The first of the arguments is the one to blame."""
    return pytest.param(named, marks=marks, id=" ".join(f"{k}={v!s:.20}" for k, v in named.items()))


def shared(**named):
    return case(named)


def ours(**named):
    return case(named, NOT_IN_RABBITMQ)


@pytest.mark.parametrize(
    "named",
    [
        shared(message_ttl=-1),
        shared(message_ttl="1000"),
        shared(message_ttl=2 * TEN_YEARS_MS),
        shared(expires=0),
        shared(expires=True),
        shared(expires=2 * TEN_YEARS_MS),
        shared(max_length=-1),
        shared(max_length="ten"),
        shared(max_length_bytes=-1),
        shared(overflow="drop-tail"),
        shared(overflow=1),
        shared(dead_letter_exchange=1),
        shared(dead_letter_routing_key=1, dead_letter_exchange=""),
        shared(dead_letter_routing_key="key"),
        shared(max_priority=256),
        shared(max_priority=-1),
        shared(single_active_consumer="yes"),
        shared(dead_letter_strategy="twice", queue_type="quorum"),
        shared(max_age="7 days", queue_type="stream"),
        shared(max_age=7, queue_type="stream"),
        shared(stream_max_segment_size_bytes="large", queue_type="stream"),
        shared(max_age="7D"),
        shared(message_ttl=1000, queue_type="stream"),
        shared(max_length=10, queue_type="stream"),
        shared(dead_letter_exchange="", queue_type="stream"),
        shared(max_priority=5, queue_type="stream"),
        ours(dead_letter_exchange="x" * 256),
        ours(delivery_limit="three", queue_type="quorum"),
        ours(consumer_timeout=0),
        ours(consumer_timeout="soon"),
        ours(delayed_retry_min=-1),
        ours(delayed_retry_max=10, delayed_retry_min=20),
        ours(delayed_retry_multiplier=0),
        ours(delayed_retry_multiplier="two"),
        ours(message_deduplication="yes"),
        ours(cache_ttl=0),
        ours(ordering_key=""),
        ours(ordering_key=1),
        ours(ordering_key="customer", max_priority=5),
        ours(ordering_key="customer", queue_type="stream"),
        ours(replay_window=-1),
        ours(replay_window="1h"),
    ],
)
def test_queue(wire, connection, named):
    name, arguments = unique("q"), rules(**named)
    detail = wire.refuses(Queue.Declare(queue=name, durable=True, arguments=arguments), 406, None)
    assert f"arg '{next(iter(arguments))}'" in detail
    assert f"queue '{name}'" in detail
    assert not queue_exists(connection, name)


@pytest.mark.parametrize(
    "named",
    [
        shared(message_ttl=HOUR_MS),
        shared(expires=HOUR_MS),
        shared(max_length=1),
        shared(max_length_bytes=1),
        shared(overflow="reject-publish"),
        shared(dead_letter_exchange="x"),
        shared(max_priority=1),
        shared(single_active_consumer=True),
        ours(delivery_limit=1),
        ours(delayed_retry_min=1),
        ours(message_deduplication=True),
        ours(ordering_key="customer"),
        ours(replay_window=1),
    ],
)
def test_redeclare_must_repeat_the_rule(wire, channel, queue, named):
    arguments = rules(**named)
    (argument,) = arguments
    ruled = declare_queue(channel, arguments=arguments)
    for name, different in [(ruled, {}), (queue, arguments)]:
        declare = Queue.Declare(queue=name, durable=True, arguments=different)
        assert wire.refuses(declare, 406, None).startswith(f"inequivalent arg '{argument}'")
    wire.call(Queue.Declare(queue=ruled, durable=True, arguments=arguments))


@pytest.mark.parametrize(
    "kind, arguments, culprit",
    [
        ("x-consistent-hash", {"hash-header": "a", "hash-property": "timestamp"}, "hash-header"),
        *(
            pytest.param(kind, arguments, culprit, marks=NOT_IN_RABBITMQ)
            for kind, arguments, culprit in [
                ("x-consistent-hash", {"hash-property": "colour"}, "hash-property"),
                ("x-delayed-message", {}, "x-delayed-type"),
                ("x-delayed-message", rules(delayed_type="no-such"), "x-delayed-type"),
                ("x-delayed-message", rules(delayed_type="x-delayed-message"), "x-delayed-type"),
                ("x-delayed-message", rules(delayed_type=1), "x-delayed-type"),
                ("x-message-deduplication", rules(cache_ttl=-1), "x-cache-ttl"),
            ]
        ),
    ],
)
def test_exchange(wire, connection, kind, arguments, culprit):
    name = unique("x")
    declare = Exchange.Declare(exchange=name, type=kind, arguments=arguments)
    assert culprit in wire.refuses(declare, 406, None)
    assert not exchange_exists(connection, name)


@pytest.mark.parametrize(
    "named",
    [
        ours(stream_offset="middle"),
        ours(stream_offset=True),
        ours(consumer_timeout=-1),
        case({"stream_filter": "red"}, pytest.mark.holdfast_only("stream filters are not built")),
    ],
)
def test_consumer(wire, channel, named):
    stream = declare_queue(channel, arguments=rules(queue_type="stream"))
    arguments = rules(**named)
    wire.call(Basic.Qos(prefetch_count=1))
    detail = wire.refuses(Basic.Consume(queue=stream, arguments=arguments), 406, None)
    assert next(iter(arguments)) in detail
    assert counts(channel, stream) == (0, 0)
