"""Input that breaks the protocol ends the connection that sent it, and no other."""

import socket
import struct

import pytest
from pika.spec import Basic, Channel, Connection, Queue

from steps import drain, publish, unique
from wire import (
    BODY,
    FRAME_MAX,
    HEADER,
    HEARTBEAT,
    METHOD,
    PROTOCOL_HEADER,
    frame,
    header_frame,
    headers_property,
    long_string,
    message,
    method_frame,
    method_payload,
    table,
    with_arguments,
)

PUBLISH = method_frame(Basic.Publish(routing_key="nowhere"))
QOS = method_frame(Basic.Qos())


@pytest.fixture(autouse=True)
def bystander(channel, queue):
    publish(channel, queue, b"before")
    yield
    publish(channel, queue, b"after")
    assert drain(channel, queue) == [b"before", b"after"]


def nested(tag, depth):
    value = b"V"
    for _ in range(depth):
        value = b"F" + table(n=value) if tag == "F" else b"A" + long_string(value)
    return table(n=value)


OUT_OF_SEQUENCE = {
    "header-alone": (header_frame(1), "expected method frame, got non method frame instead", None),
    "body-alone": (frame(BODY, b"x"), "expected method frame, got non method frame instead", None),
    "method-for-header": (
        PUBLISH + QOS,
        "expected content header for class 60, got non content header frame instead",
        Basic.Publish,
    ),
    "body-for-header": (
        PUBLISH + frame(BODY, b"x"),
        "expected content header for class 60, got non content header frame instead",
        Basic.Publish,
    ),
    "header-of-another-class": (
        PUBLISH + frame(HEADER, struct.pack(">HHQH", 50, 0, 0, 0)),
        "expected content header for class 60, got one for class 50 instead",
        Basic.Publish,
    ),
    "method-for-body": (
        PUBLISH + header_frame(2) + frame(BODY, b"x") + QOS,
        "expected content body, got non content body frame instead",
        Basic.Publish,
    ),
    "header-for-body": (
        PUBLISH + header_frame(2) + header_frame(2),
        "expected content body, got non content body frame instead",
        Basic.Publish,
    ),
}


@pytest.mark.parametrize("case", OUT_OF_SEQUENCE)
def test_content_out_of_sequence(wire, case):
    frames, detail, culprit = OUT_OF_SEQUENCE[case]
    wire.send(frames)
    wire.expect_refusal(505, detail, culprit)


# RabbitMQ's texts for these are dumps of Erlang terms, so only the code is compared.
BROKEN_FRAMES = {
    "bad-end": QOS[:-1] + b"\x00",
    "unknown-type": frame(9, b"x"),
    "too-large": PUBLISH + header_frame(FRAME_MAX + 1) + frame(BODY, bytes(FRAME_MAX + 1)),
    "claims-4-gib": struct.pack(">BHI", METHOD, 1, 2**32 - 1),
    "no-method-id": frame(METHOD, b"\x00\x3c"),
    "short-method": frame(METHOD, method_payload(Basic.Qos())[:-2]),
    "short-header": PUBLISH + frame(HEADER, b"\x00\x3c\x00\x00"),
    "string-past-the-end": frame(METHOD, struct.pack(">IHB", Basic.Get.INDEX, 0, 200) + b"q\x00"),
    "table-past-the-end": with_arguments(Queue.Declare(), struct.pack(">I", 2**32 - 1)),
}


@pytest.mark.parametrize("case", BROKEN_FRAMES)
def test_broken_frame(wire, case):
    wire.send(BROKEN_FRAMES[case])
    wire.expect_refusal(501, None, ...)


def test_heartbeat_on_a_channel(wire):
    wire.send(frame(HEARTBEAT, b""))
    wire.expect_refusal(505, None)


def test_frame_limit_is_the_negotiated_one(broker):
    client = broker.wire(frame_max=8192)
    client.send(message("nowhere", bytes(8184)))
    client.round_trip()
    client.send(message("nowhere", bytes(8200)))
    client.expect_refusal(501, None, ...)


def test_channel_method_on_channel_zero(wire):
    wire.send(Basic.Qos(), channel=0)
    wire.expect_refusal(504, "unexpected method in connection state running", Basic.Qos)


# RabbitMQ answers these with 541 INTERNAL_ERROR, with a bare disconnect, or not at all.
BROKEN_CONTENTS = {
    "unknown-method": frame(METHOD, struct.pack(">HH", 60, 999)),
    "unknown-class": frame(METHOD, struct.pack(">HH", 999, 10)),
    "servers-method": method_frame(Basic.QosOk()),
    "body-longer-than-announced": PUBLISH + header_frame(1) + frame(BODY, b"xx"),
    "property-missing": message("nowhere", properties=b"\x80\x00"),
    "tag-U-in-arguments": with_arguments(Queue.Declare(), table(a=b"U\x00\x01")),
    "tag-U-in-headers": message("nowhere", properties=headers_property(table(a=b"U\x00\x01"))),
    "value-past-its-table": message("nowhere", properties=headers_property(table(a=b"l\x00"))),
    "second-login": method_frame(Connection.StartOk({}, "PLAIN", b"\0guest\0guest"), channel=0),
    "unasked-secure-ok": method_frame(Connection.SecureOk(b""), channel=0),
    "33-levels": message("nowhere", properties=headers_property(nested("F", 32))),
    "deep-arguments": with_arguments(Queue.Declare(), nested("F", 10_000)),
    "deep-tables": message("nowhere", properties=headers_property(nested("F", 10_000))),
    "deep-arrays": message("nowhere", properties=headers_property(nested("A", 20_000))),
}


@pytest.mark.holdfast_only
@pytest.mark.parametrize("case", BROKEN_CONTENTS)
def test_broken_contents_are_blamed_on_the_client(wire, case):
    wire.send(BROKEN_CONTENTS[case])
    assert wire.expect(Connection.Close, channel=0).reply_code in (501, 503, 504, 505)
    wire.send(Connection.CloseOk(), channel=0)
    assert wire.read_to_end() == b""


@pytest.mark.holdfast_only
def test_client_that_never_sends_close_ok_is_dropped(wire):
    wire.refuses(Channel.Open(), 504, None)
    assert wire.read_to_end() == b""


@pytest.mark.parametrize("tag", "FA")
def test_nesting_of_32_levels_is_accepted(wire, tag):
    queue = wire.call(Queue.Declare(exclusive=True)).queue
    properties = headers_property(nested(tag, 31))
    wire.send(message(queue, properties=properties))
    assert wire.get(queue).properties == properties


def test_nothing_works_before_the_login(broker, wire):
    queue, client = unique("q"), broker.dial()
    client.greet()
    client.send(Channel.Open(), Queue.Declare(queue=queue, durable=True))
    assert method_payload(Channel.OpenOk())[:4] not in client.read_to_end()
    wire.refuses(Queue.Declare(queue=queue, passive=True), 404, None)


def test_half_a_message_is_not_published(wire, queue):
    wire.send(message(queue, b"never whole", piece=4)[:-5])
    wire.socket.shutdown(socket.SHUT_WR)
    assert wire.read_to_end() == b""


def test_stalled_handshakes_are_dropped(broker):
    stalled = [broker.dial() for _ in range(4)]
    stalled[1].send(PROTOCOL_HEADER[:4])
    stalled[2].greet()
    stalled[3].log_in().tune()
    broker.wire().round_trip()
    for client in stalled:
        assert method_payload(Connection.OpenOk())[:4] not in client.read_to_end()
