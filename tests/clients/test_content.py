"""Bodies, properties and header fields reach the consumer as they were sent."""

import random
import struct

import pika
import pytest
from pika.spec import Basic, Confirm

from steps import MIB, Inbox, bodies, drain, get, publish
from wire import (
    FRAME_MAX,
    FRAME_OVERHEAD,
    NO_PROPERTIES,
    encode_properties,
    headers_property,
    long_string,
    message,
    table,
)

PIECE = FRAME_MAX - FRAME_OVERHEAD
PROPERTIES = {
    "content_type": "text/plain",
    "content_encoding": "utf-8",
    "headers": {"name": "välue", "nested": {"list": [1, "two", None]}},
    "delivery_mode": 2,
    "priority": 200,
    "correlation_id": "c" * 255,
    "reply_to": "replies",
    "message_id": "",
    "timestamp": 1_700_000_000,
    "type": "kind",
    "user_id": "guest",
    "app_id": "app",
    "cluster_id": "cluster",
}
FIELDS = {
    "bool": b"t\x01",
    "i8": b"b\x80",
    "u8": b"B\xff",
    "i16": b"s\x80\x00",
    "u16": b"u\xff\xff",
    "i32": b"I\x80\x00\x00\x00",
    "u32": b"i\xff\xff\xff\xff",
    "i64": b"l\x80" + bytes(7),
    "float": b"f" + struct.pack(">f", 1.5),
    "double": b"d" + struct.pack(">d", -2.25),
    "decimal": b"D\x02\x00\x00\x30\x39",
    "text": b"S" + long_string(b"\xff\x00 not UTF-8"),
    "empty_text": b"S" + long_string(b""),
    "bytes": b"x" + long_string(bytes(range(256))),
    "time": b"T" + struct.pack(">Q", 1_700_000_000),
    "void": b"V",
    "empty_array": b"A" + long_string(b""),
    "empty_table": b"F" + table(),
}


@pytest.mark.parametrize("size", [0, 1, 4096, PIECE - 1, PIECE, PIECE + 1, MIB, 16 * MIB])
def test_body_of_any_size(channel, queue, size):
    body = random.Random(size).randbytes(size)
    channel.confirm_delivery()
    publish(channel, queue, body, b"between", body)
    assert get(channel, queue).body == body
    assert bodies(Inbox(channel, queue).take(2)) == [b"between", body]


def test_body_above_16_mib_closes_the_channel(wire, channel, queue):
    detail = "message size 16777217 is larger than configured max size 16777216"
    wire.refuses_publish(message(queue, bytes(16 * MIB + 1)), 406, detail)
    assert drain(channel, queue) == []


@pytest.mark.holdfast_only
def test_many_large_messages_at_once_all_arrive(broker, channel, queue):
    frames = message(queue, bytes(16 * MIB))
    # Together more than the broker sets aside for partial messages, so they must take turns.
    publishers = [broker.wire() for _ in range(20)]
    for publisher in publishers:
        publisher.call(Confirm.Select())
    for publisher in publishers:
        publisher.flood([frames])
    for publisher in publishers:
        publisher.await_confirms([1])
    assert channel.queue_delete(queue).method.message_count == 20


def test_empty_body_has_no_body_frame(wire, queue):
    wire.send(message(queue))
    assert wire.get(queue).piece_sizes == []
    wire.round_trip()


@pytest.mark.parametrize("piece, frame_max", [(PIECE, 8192), (1000, FRAME_MAX), (8184, 10_001)])
def test_body_is_cut_for_the_receiver(broker, wire, queue, piece, frame_max):
    body, receiver = random.Random(piece).randbytes(300_000), broker.wire(frame_max=frame_max)
    receiver.call(Basic.Consume(queue=queue))
    wire.send(message(queue, body, piece=piece))
    received = receiver.expect_command(Basic.Deliver)
    assert received.body == body
    assert max(received.piece_sizes) <= frame_max - FRAME_OVERHEAD


def test_frames_may_arrive_in_any_fragments(wire, queue):
    properties = encode_properties(**PROPERTIES)
    for byte in message(queue, b"fragments", properties, piece=1):
        wire.send(bytes([byte]))
    received = wire.get(queue)
    assert (received.properties, received.body) == (properties, b"fragments")


def test_all_properties_together_and_each_alone(channel, queue):
    for properties in [PROPERTIES, *({name: value} for name, value in PROPERTIES.items())]:
        publish(channel, queue, b"m", **properties)
        assert get(channel, queue).properties == pika.BasicProperties(**properties)


@pytest.mark.parametrize(
    "properties",
    [
        NO_PROPERTIES,
        headers_property(table()),
        # RabbitMQ sorts the outermost table.
        headers_property(table(**dict(sorted(FIELDS.items())))),
        headers_property(table(a=b"A" + long_string(b"".join(FIELDS.values())))),
        headers_property(table(f=b"F" + table(**FIELDS))),
        headers_property(table(large=b"S" + long_string(bytes(100_000)))),
    ],
    ids=["no-table", "empty-table", "every-tag", "in-an-array", "in-a-table", "large"],
)
def test_header_fields_keep_their_bytes(wire, queue, properties):
    wire.send(message(queue, b"m", properties))
    assert wire.get(queue).properties == properties


def test_tag_capital_l_is_a_signed_64_bit_integer(wire, channel, queue):
    wire.send(message(queue, b"m", headers_property(table(n=b"L" + b"\xff" * 8))))
    assert Inbox(channel, queue).take(1)[0].properties.headers == {"n": -1}


def test_user_id_must_be_the_publishers(wire, channel, queue):
    detail = "user_id property set to 'other' but authenticated user was 'guest'"
    wire.refuses_publish(message(queue, properties=encode_properties(user_id="other")), 406, detail)
    assert drain(channel, queue) == []


@pytest.mark.parametrize("expiration", ["soon", "-1", ""])
def test_bad_expiration(wire, queue, expiration):
    frames = message(queue, properties=encode_properties(expiration=expiration))
    assert "expiration" in wire.refuses_publish(frames, 406, None)
