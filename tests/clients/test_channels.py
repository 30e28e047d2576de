"""Opening and closing channels, and the order of what happens on them."""

import pytest
from pika.spec import Basic, Channel, Exchange, Queue

from steps import drain, numbered, unique
from wire import BODY, close_method, frame, header_frame, message, method_frame


def test_number_is_reusable_after_a_close(wire, queue):
    for _ in range(3):
        wire.send(message(queue, b"m"))
        assert wire.get(queue).method.delivery_tag == 1
        wire.call(close_method(Channel))
        wire.call(Channel.Open())


def test_highest_channel_number_works(wire, queue):
    wire.call(Channel.Open(), channel=2047)
    assert wire.call(Queue.Declare(queue=queue, passive=True), channel=2047).queue == queue


def test_channel_above_the_negotiated_limit(broker):
    client = broker.wire(channel_max=1)
    client.send(Channel.Open(), channel=2)
    client.expect_refusal(530, None, ...)


def test_opening_twice(wire):
    wire.refuses(Channel.Open(), 504, "second 'channel.open' seen")


def test_method_on_a_channel_that_is_not_open(wire):
    wire.send(Basic.Qos(), channel=2)
    wire.expect_refusal(504, "expected 'channel.open'", Basic.Qos)


def test_flow_can_only_be_on(wire):
    assert wire.call(Channel.Flow(active=True)).active
    wire.refuses(Channel.Flow(active=False), 540, "active=false")


def test_traffic_is_discarded_between_close_and_close_ok(wire, channel, queue):
    wire.send(Basic.Get(queue=unique("absent")), message(queue, b"lost"), Basic.Qos())
    assert wire.expect(Channel.Close).reply_code == 404
    wire.send(message(queue, b"lost too"), Queue.Delete(queue=queue), Channel.CloseOk())
    wire.call(Channel.Open())
    assert drain(channel, queue) == []


def test_crossing_close_is_answered(wire):
    wire.send(Basic.Get(queue=unique("absent")))
    assert wire.expect(Channel.Close).reply_code == 404
    wire.call(close_method(Channel))
    wire.send(Channel.CloseOk())
    wire.call(Channel.Open())


def test_error_leaves_other_channels_alone(wire, queue):
    wire.call(Channel.Open(), channel=2)
    wire.call(Basic.Consume(queue=queue, no_ack=True), channel=2)
    wire.refuses(Basic.Get(queue=unique("absent")), 404, None)
    wire.send(message(queue, b"m"))
    assert wire.expect_command(Basic.Deliver, channel=2).body == b"m"


def test_publishes_before_a_close_count(wire, channel, queue):
    wire.send(*(message(queue, body) for body in numbered(100)))
    wire.call(close_method(Channel))
    assert drain(channel, queue) == numbered(100)


def test_content_of_channels_may_interleave(wire, channel, queue):
    numbers = (1, 2, 3)
    for number in numbers[1:]:
        wire.call(Channel.Open(), channel=number)
    wire.send(*(method_frame(Basic.Publish(routing_key=queue), n) for n in numbers))
    wire.send(*(header_frame(4, channel=n) for n in reversed(numbers)))
    wire.send(*(frame(BODY, b"%d<" % n, n) for n in numbers))
    wire.call(Channel.Open(), channel=4)
    for number in (2, 3, 1):
        wire.send(frame(BODY, b">%d" % number, number))
        wire.round_trip(channel=number)
    assert sorted(drain(channel, queue)) == [b"1<>1", b"2<>2", b"3<>3"]


def test_channel_sees_its_earlier_commands(wire):
    queue, source, target = unique("q"), unique("x"), unique("x")
    link = {"source": source, "destination": target, "routing_key": "k", "nowait": True}
    wire.send(
        Exchange.Declare(exchange=source, durable=True, nowait=True),
        Exchange.Declare(exchange=target, durable=True, nowait=True),
        Queue.Declare(queue=queue, durable=True, nowait=True),
        Queue.Bind(queue=queue, exchange=target, routing_key="k", nowait=True),
        message("k", b"before the bind", exchange=source),
        Exchange.Bind(**link),
        message("k", b"before the purge", exchange=source),
        Queue.Purge(queue=queue, nowait=True),
        message("k", b"kept", exchange=source),
        Exchange.Unbind(**link),
        message("k", b"after the unbind", exchange=source),
        Exchange.Delete(exchange=target, nowait=True),
        Basic.Get(queue=queue, no_ack=True),
        Basic.Get(queue=queue, no_ack=True),
        Queue.Delete(queue=queue, nowait=True),
        Queue.Declare(queue=queue, passive=True),
    )
    assert wire.expect_command(Basic.GetOk).body == b"kept"
    wire.expect(Basic.GetEmpty)
    wire.expect_refusal(404, f"no queue '{queue}' in vhost '/'", Queue.Declare)


def test_queue_made_anew_in_one_burst_starts_empty(wire):
    queue = unique("q")
    declare = Queue.Declare(queue=queue, durable=True, nowait=True)
    wire.send(declare, message(queue, b"old"), Queue.Delete(queue=queue, nowait=True))
    wire.send(declare, message(queue, b"new"))
    received = wire.get(queue)
    assert (received.body, received.method.message_count) == (b"new", 0)


@pytest.mark.holdfast_only
def test_counts_include_the_channels_earlier_publishes(wire, queue):
    for total in range(50, 500, 50):
        wire.send(message(queue, b"m") * 50)
        assert wire.ready_count(queue) == total


def test_channels_that_declare_one_queue_at_once_all_succeed(broker):
    queue, clients = unique("q"), [broker.wire() for _ in range(8)]
    for client in clients:
        client.send(Queue.Declare(queue=queue, durable=True), message(queue, b"m"))
    for client in clients:
        assert client.expect(Queue.DeclareOk).queue == queue
        client.round_trip()
    assert [client.get(queue).body for client in clients] == [b"m"] * 8
