"""Stream queues: where a consumer starts, and what retention keeps."""

import datetime

import pytest
from pika.spec import Basic, Queue

from harness import eventually
from steps import (
    Inbox,
    Stopwatch,
    bodies,
    dead_letters_to,
    declare_exchange,
    declare_queue,
    dropped,
    mark_time,
    marks,
    now_ms,
    numbered,
    only_on,
    pause,
    publish,
    queue_exists,
    rules,
    unique,
)

pytestmark = only_on("stream")
exact_retention = pytest.mark.holdfast_only("RabbitMQ drops only whole segments")


def reader(broker, stream, start=None, prefetch=100):
    arguments = None if start is None else rules(stream_offset=start)
    return Inbox(broker.channel(), stream, prefetch, arguments=arguments)


def offsets(deliveries):
    return [delivery.headers["x-stream-offset"] for delivery in deliveries]


def first_offset(broker, stream):
    inbox = reader(broker, stream, "first", prefetch=1)
    (offset,) = offsets([inbox.next()])
    inbox.channel.connection.close()
    return offset


@pytest.mark.parametrize(
    "start, first",
    [
        ("first", 0),
        ("last", 4),
        ("next", 5),
        (None, 5),
        (-1, 0),
        (0, 0),
        (3, 3),
        (5, 5),
        ("1h", 0),
    ],
)
def test_start(broker, channel, declare, start, first):
    stream = declare()
    publish(channel, stream, *numbered(5))
    inbox = reader(broker, stream, start)
    taken = inbox.take(5 - first)
    publish(channel, stream, b"5")
    taken += inbox.take(1)
    assert (bodies(taken), offsets(taken)) == (numbered(6)[first:], list(range(first, 6)))


@pytest.mark.parametrize("start", ["first", "last", "next", 0, "1s"])
def test_start_in_an_empty_stream(broker, channel, declare, start):
    stream = declare()
    inbox = reader(broker, stream, start)
    publish(channel, stream, b"m")
    assert offsets(inbox.take(1)) == [0]


def test_start_beyond_the_end_waits_for_that_offset(broker, channel, declare):
    stream = declare()
    publish(channel, stream, *numbered(2))
    inbox = reader(broker, stream, 5)
    publish(channel, stream, *numbered(5))
    assert offsets(inbox.take(2)) == [5, 6]


def test_start_at_a_time(broker, channel, declare):
    stream = declare()
    publish(channel, stream, b"old", b"old")
    second = mark_time() // 1000 + 1
    pause(second * 1000 - now_ms() + 5)
    publish(channel, stream, b"new", b"new")
    for start, expected in [(second, [2, 3]), (second - 3600, [0, 1, 2, 3]), (second + 3600, [])]:
        inbox = reader(broker, stream, datetime.datetime.fromtimestamp(start, datetime.UTC))
        assert offsets(inbox.take(len(expected))) == expected


def test_start_at_an_age(broker, channel, declare):
    stream = declare()
    publish(channel, stream, b"old")
    pause(2050)
    publish(channel, stream, b"new")
    assert bodies(reader(broker, stream, "2s").take(1)) == [b"new"]


def test_every_reader_gets_everything_and_nothing_leaves(broker, channel, declare):
    stream = declare()
    inboxes = [reader(broker, stream) for _ in range(2)]
    publish(channel, stream, *numbered(3))
    for inbox in inboxes:
        assert bodies(inbox.take(3)) == numbered(3)
        inbox.channel.basic_ack(3, multiple=True)
        inbox.channel.close()
    assert marks(reader(broker, stream, "first").take(3)) == [(n, False) for n in numbered(3)]


@pytest.mark.parametrize("answer", ["basic_ack", "basic_nack", "basic_reject"])
def test_any_answer_only_gives_credit(broker, channel, declare, answer):
    stream = declare()
    publish(channel, stream, *numbered(3))
    inbox = reader(broker, stream, "first", prefetch=1)
    for body in numbered(3):
        (delivery,) = inbox.take(1)
        assert delivery.body == body
        getattr(inbox.channel, answer)(delivery.tag)
    inbox.take(0)


def test_message_keeps_its_route_and_properties(broker, channel, declare):
    stream, exchange = declare(), declare_exchange(channel, "topic")
    channel.queue_bind(stream, exchange, "#")
    publish(channel, "a.b", b"m", exchange=exchange, message_id="id", headers={"mine": 1})
    (delivery,) = reader(broker, stream, "first").take(1)
    assert (delivery.method.exchange, delivery.method.routing_key) == (exchange, "a.b")
    assert (delivery.properties.message_id, delivery.headers["mine"]) == ("id", 1)


@pytest.mark.holdfast_only("RabbitMQ's streams drop table and array headers")
def test_nested_headers_are_kept(broker, channel, declare):
    stream = declare()
    headers = {"table": {"a": 1}, "array": [1, "b"]}
    publish(channel, stream, b"m", headers=headers | {"x-stream-offset": 77})
    assert reader(broker, stream, "first").next().headers == headers | {"x-stream-offset": 0}


def test_expiration_means_nothing_in_a_stream(broker, channel, declare):
    stream = declare()
    publish(channel, stream, b"m", expiration="1")
    pause(50)
    assert bodies(reader(broker, stream, "first").take(1)) == [b"m"]


def test_stream_takes_dead_letters(broker, channel, declare):
    stream = declare()
    source = declare_queue(channel, arguments=rules(message_ttl=0, **dead_letters_to(stream)))
    publish(channel, source, b"m")
    dead = reader(broker, stream, "first").next()
    assert (dead.body, dead.headers["x-first-death-queue"]) == (b"m", source)


@pytest.mark.parametrize("use", ["get", "purge", "auto-ack", "no prefetch"])
def test_what_a_stream_cannot_do_is_refused_and_harmless(broker, wire, channel, declare, use):
    stream = declare()
    publish(channel, stream, b"m")
    if use != "no prefetch":
        wire.call(Basic.Qos(prefetch_count=1))
    method, code = {
        "get": (Basic.Get(queue=stream), 540),
        "purge": (Queue.Purge(queue=stream), 540),
        "auto-ack": (Basic.Consume(queue=stream, no_ack=True), 540),
        "no prefetch": (Basic.Consume(queue=stream), 406),
    }[use]
    wire.send(method)
    close = wire.receive().method
    assert close.reply_code == code
    assert stream in close.reply_text
    assert bodies(reader(broker, stream, "first").take(1)) == [b"m"]


@pytest.mark.parametrize("flag", [{"durable": False}, {"exclusive": True}, {"auto_delete": True}])
def test_stream_must_be_plainly_durable(wire, connection, queue_type, flag):
    name = unique("q")
    fields = {"durable": True, "arguments": rules(queue_type=queue_type)} | flag
    assert wire.refuses(Queue.Declare(queue=name, **fields), 406, None).startswith("invalid prop")
    assert not queue_exists(connection, name)


def test_reader_is_told_when_the_stream_goes(wire, channel, declare):
    stream = declare()
    wire.call(Basic.Qos(prefetch_count=1))
    tag = wire.call(Basic.Consume(queue=stream)).consumer_tag
    channel.queue_delete(stream)
    assert wire.expect(Basic.Cancel).consumer_tag == tag


@exact_retention
def test_retention_by_size_keeps_the_newest_under_their_offsets(broker, channel, declare):
    stream = declare(max_length_bytes=30)
    publish(channel, stream, *[b"ten bytes."] * 10)
    for start in ("first", 2):
        assert offsets(reader(broker, stream, start).take(3)) == [7, 8, 9]


@exact_retention
def test_slow_reader_skips_what_retention_took(broker, channel, declare):
    stream = declare(max_length_bytes=3)
    inbox = reader(broker, stream, "first", prefetch=1)
    publish(channel, stream, b"0")
    held = inbox.next()
    publish(channel, stream, *numbered(10)[1:])
    assert first_offset(broker, stream) == 7
    inbox.channel.basic_ack(held.tag)
    assert offsets(inbox.take(1)) == [7]


def test_retention_by_age(own_broker, queue_type):
    channel = own_broker.channel(confirm=True)
    stream = declare_queue(channel, arguments=rules(queue_type=queue_type, max_age="1s"))
    watch = Stopwatch()
    publish(channel, stream, *numbered(3))
    eventually(lambda: dropped(own_broker, "retention") == 3, "the messages to age")
    assert watch.ms() >= 1000
    inbox = reader(own_broker, stream, "first")
    publish(channel, stream, b"new")
    assert offsets(inbox.take(1)) == [3]


def test_offsets_and_retention_hold_through_a_crash(broker, channel, declare, crash):
    stream = declare(max_length_bytes=4)
    publish(channel, stream, *numbered(6))
    inbox = reader(broker, stream, "first")
    inbox.channel.basic_ack(inbox.take(4)[-1].tag, multiple=True)
    publish(crash(channel), stream, b"6")
    taken = reader(broker, stream, "first").take(4)
    assert (offsets(taken), bodies(taken)) == ([3, 4, 5, 6], numbered(7)[3:])
    assert offsets(reader(broker, stream, "1h").take(4)) == [3, 4, 5, 6]
