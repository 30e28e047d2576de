"""A client that works frame by frame, for what pika cannot send or does not show."""

import contextlib
import socket
import struct
import threading
from dataclasses import dataclass, field

import pika
from pika.spec import Basic, Channel, Confirm, Connection, Queue

HOST = "127.0.0.1"
# Only a failing test waits this long, so it can be generous towards a busy machine.
PATIENCE_S = 30

PROTOCOL_HEADER = b"AMQP\x00\x00\x09\x01"
METHOD, HEADER, BODY, HEARTBEAT = 1, 2, 3, 8
FRAME_OVERHEAD = 8
FRAME_MAX = 131072
NO_PROPERTIES = b"\x00\x00"
CAPABILITIES = dict.fromkeys(
    ["authentication_failure_close", "connection.blocked", "consumer_cancel_notify"], True
)
REPLY_NAMES = {
    320: "CONNECTION_FORCED",
    403: "ACCESS_REFUSED",
    404: "NOT_FOUND",
    405: "RESOURCE_LOCKED",
    406: "PRECONDITION_FAILED",
    501: "FRAME_ERROR",
    502: "SYNTAX_ERROR",
    503: "COMMAND_INVALID",
    504: "CHANNEL_ERROR",
    505: "UNEXPECTED_FRAME",
    530: "NOT_ALLOWED",
    540: "NOT_IMPLEMENTED",
}


def long_string(data):
    return struct.pack(">I", len(data)) + data


def table(**fields):
    """Each value is a type tag followed by its encoding."""
    entries = (bytes([len(name)]) + name.encode() + value for name, value in fields.items())
    return long_string(b"".join(entries))


def headers_property(encoded_table):
    return b"\x20\x00" + encoded_table


def encode_properties(**properties):
    return b"".join(pika.BasicProperties(**properties).encode())


def frame(kind, payload, channel=1):
    return struct.pack(">BH", kind, channel) + long_string(payload) + b"\xce"


def method_payload(method):
    return struct.pack(">I", method.INDEX) + b"".join(method.encode())


def method_frame(method, channel=1):
    return frame(METHOD, method_payload(method), channel)


def with_arguments(method, encoded_table):
    """The frame of a method whose last field, an empty table, is replaced."""
    return frame(METHOD, method_payload(method)[:-4] + encoded_table)


def header_frame(body_size, properties=NO_PROPERTIES, channel=1):
    return frame(HEADER, struct.pack(">HHQ", 60, 0, body_size) + properties, channel)


def message(key, body=b"", properties=NO_PROPERTIES, channel=1, piece=None, **publish_fields):
    """The frames of one publish, with the body in pieces of `piece` bytes."""
    piece = piece or FRAME_MAX - FRAME_OVERHEAD
    frames = [
        method_frame(Basic.Publish(routing_key=key, **publish_fields), channel),
        header_frame(len(body), properties, channel),
    ]
    frames += [frame(BODY, body[at : at + piece], channel) for at in range(0, len(body), piece)]
    return b"".join(frames)


def close_method(kind):
    return kind.Close(200, "", 0, 0)


@dataclass
class Command:
    channel: int
    method: object
    properties: bytes = b""
    body: bytes = b""
    piece_sizes: list = field(default_factory=list)


class Wire:
    def __init__(self, port):
        self.socket = socket.create_connection((HOST, port), PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self.socket.makefile("rb")

    def close(self):
        """Drops the connection without a goodbye."""
        self._input.close()
        self.socket.close()

    def greet(self):
        self.send(PROTOCOL_HEADER)
        return self.expect(Connection.Start, channel=0)

    def log_in(self, mechanism="PLAIN", response=b"\0guest\0guest", **properties):
        self.greet()
        properties.setdefault("capabilities", CAPABILITIES)
        self.send(Connection.StartOk(properties, mechanism, response), channel=0)
        return self

    def tune(self, channel_max=2047, frame_max=FRAME_MAX, heartbeat=0):
        self.expect(Connection.Tune, channel=0)
        self.send(Connection.TuneOk(channel_max, frame_max, heartbeat), channel=0)
        return self

    def open(self):
        """Ends the handshake, and opens channel 1."""
        self.call(Connection.Open("/"), channel=0)
        self.call(Channel.Open())
        return self

    def send(self, *items, channel=1):
        """Sends methods and ready-made bytes in one write."""
        frames = (i if isinstance(i, bytes) else method_frame(i, channel) for i in items)
        self.socket.sendall(b"".join(frames))

    def flood(self, pieces):
        """Sends from a new thread, which it returns, for as long as the connection lasts."""

        def send_all():
            with contextlib.suppress(OSError):
                for piece in pieces:
                    self.send(piece)

        sender = threading.Thread(target=send_all, daemon=True)
        sender.start()
        return sender

    def read_frame(self):
        head = self._input.read(7)
        assert len(head) == 7, "the broker closed the connection"
        kind, channel, size = struct.unpack(">BHI", head)
        payload = self._input.read(size)
        assert self._input.read(1) == b"\xce"
        return kind, channel, payload

    def has_more(self):
        """Waits for a byte, or for the broker to close the socket."""
        return bool(self._input.peek(1))

    def read_to_end(self):
        """Waits for the broker to close the socket, and returns what came before."""
        received = b""
        try:
            while piece := self._input.read1():
                received += piece
        except ConnectionResetError:
            pass
        return received

    def _read_payload(self, expected_kind):
        kind = HEARTBEAT
        while kind == HEARTBEAT:
            kind, channel, payload = self.read_frame()
        assert kind == expected_kind
        return channel, payload

    def receive(self):
        """The next method, with its content."""
        channel, payload = self._read_payload(METHOD)
        method = pika.spec.methods[int.from_bytes(payload[:4], "big")]()
        method.decode(payload, 4)
        if not pika.spec.has_content(method.INDEX):
            return Command(channel, method)
        _, header = self._read_payload(HEADER)
        left, pieces = int.from_bytes(header[4:12], "big"), []
        while left > 0:
            pieces.append(self._read_payload(BODY)[1])
            left -= len(pieces[-1])
        return Command(channel, method, header[12:], b"".join(pieces), [len(p) for p in pieces])

    def expect_command(self, kind, channel=1):
        command = self.receive()
        assert (command.channel, type(command.method)) == (channel, kind), command.method
        return command

    def expect(self, kind, channel=1):
        return self.expect_command(kind, channel).method

    def call(self, method, channel=1):
        """Sends a method, and returns its -Ok, which must be the very next thing to come."""
        self.send(method, channel=channel)
        class_name, method_name = method.NAME.split(".")
        return self.expect(getattr(getattr(pika.spec, class_name), method_name + "Ok"), channel)

    def round_trip(self, channel=1):
        """Shows that the channel is open, and that nothing else was on its way to us."""
        self.call(Basic.Cancel("no-such-consumer"), channel)

    def get(self, queue, no_ack=True):
        self.send(Basic.Get(queue=queue, no_ack=no_ack))
        return self.expect_command(Basic.GetOk)

    def expect_refusal(self, code, detail, culprit=None):
        """Codes from 500 and 320 close the connection. Others close channel 1, which we reopen.

        `detail` follows the code's name in the text, and None accepts any. `culprit` is the
        method that the broker must blame, or ... for any.
        """
        kind, channel = (Channel, 1) if 400 <= code < 500 else (Connection, 0)
        close = self.expect(kind.Close, channel)
        name, _, actual_detail = close.reply_text.partition(" - ")
        expected = (code, REPLY_NAMES[code], actual_detail if detail is None else detail)
        assert (close.reply_code, name, actual_detail) == expected
        if culprit is not ...:
            assert (close.class_id, close.method_id) == divmod(
                culprit.INDEX if culprit else 0, 65536
            )
        if kind is Channel:
            self.send(Channel.CloseOk())
            self.call(Channel.Open())
        return actual_detail

    def refuses(self, method, code, detail):
        self.send(method)
        return self.expect_refusal(code, detail, method)

    def refuses_publish(self, frames, code, detail):
        self.send(frames)
        return self.expect_refusal(code, detail, Basic.Publish)

    def await_confirms(self, tags, channel=1):
        """Each tag must be acked, and no ack may name a tag that was settled before."""
        pending = set(tags)
        while pending:
            ack = self.expect(Basic.Ack, channel)
            assert ack.delivery_tag in pending
            pending.remove(ack.delivery_tag)
            if ack.multiple:
                pending = {tag for tag in pending if tag > ack.delivery_tag}

    def publish_confirmed(self, messages, window=256):
        """Sends the frames of many publishes on a channel that has not been in confirm mode."""
        self.call(Confirm.Select())
        sent = confirmed = 0
        for sent, frames in enumerate(messages, 1):
            self.send(frames)
            if sent - confirmed == window:
                self.await_confirms(range(confirmed + 1, sent + 1))
                confirmed = sent
        self.await_confirms(range(confirmed + 1, sent + 1))

    def deliveries(self, queue, count, prefetch=512, no_ack=False):
        """Consumes `count` messages, which the caller must settle to get beyond `prefetch`."""
        self.call(Basic.Qos(prefetch_count=prefetch))
        self.call(Basic.Consume(queue=queue, no_ack=no_ack))
        for _ in range(count):
            yield self.expect_command(Basic.Deliver)

    def ready_count(self, queue):
        return self.call(Queue.Declare(queue=queue, passive=True)).message_count
