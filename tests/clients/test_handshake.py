"""From the protocol header to connection.open, and the other methods of the connection class."""

import re
import signal
import time

import pika
import pytest
from pika.spec import Access, Channel, Connection

from steps import drain, publish
from wire import (
    FRAME_MAX,
    HEARTBEAT,
    PROTOCOL_HEADER,
    close_method,
    frame,
    long_string,
    message,
    table,
)

LOGIN_REFUSED = (
    "ACCESS_REFUSED - Login was refused using authentication mechanism {}. "
    "For details see the broker logfile."
)


def amqplain(user, password):
    return table(LOGIN=b"S" + long_string(user), PASSWORD=b"S" + long_string(password))[4:]


@pytest.mark.parametrize(
    "header",
    [
        b"AMQP\x00\x00\x09\x02",
        # RabbitMQ answers with its AMQP 1.0 header here.
        pytest.param(b"GET / HT", marks=pytest.mark.holdfast_only),
    ],
)
def test_unknown_protocol_gets_a_header_back(broker, header):
    client = broker.dial()
    client.send(header)
    assert client.read_to_end() == PROTOCOL_HEADER


def test_start_names_the_version_mechanisms_and_locale(broker):
    start = broker.dial().greet()
    assert (start.version_major, start.version_minor) == (0, 9)
    assert set(start.mechanisms.split()) == {b"PLAIN", b"AMQPLAIN", b"ANONYMOUS"}
    assert start.locales == b"en_US"


def test_server_properties(broker):
    properties = broker.dial().greet().server_properties
    assert re.fullmatch(r"4\.2\.\d+", properties["version"])
    assert {"product", "platform", "cluster_name", "copyright", "information"} <= set(properties)
    assert properties["capabilities"] == {
        "authentication_failure_close": True,
        "basic.nack": True,
        "connection.blocked": True,
        "consumer_cancel_notify": True,
        "consumer_priorities": True,
        "direct_reply_to": True,
        "exchange_exchange_bindings": True,
        "per_consumer_qos": True,
        "publisher_confirms": True,
    }


@pytest.mark.holdfast_only
def test_product_is_holdfast(broker):
    assert broker.dial().greet().server_properties["product"] == "holdfast"


@pytest.mark.parametrize(
    "mechanism, response",
    [
        ("PLAIN", b"\0guest\0guest"),
        ("AMQPLAIN", amqplain(b"guest", b"guest")),
        ("ANONYMOUS", b""),
    ],
    ids=["plain", "amqplain", "anonymous"],
)
def test_login_leads_to_the_tune_offer(broker, mechanism, response):
    tune = broker.dial().log_in(mechanism, response).expect(Connection.Tune, channel=0)
    assert (tune.channel_max, tune.frame_max, tune.heartbeat) == (2047, FRAME_MAX, 60)


@pytest.mark.parametrize(
    "mechanism, response",
    [
        ("PLAIN", b"\0guest\0wrong"),
        ("PLAIN", b"\0guest\0gues"),
        ("PLAIN", b"\0guest\0"),
        ("PLAIN", b"\0nobody\0guest"),
        ("AMQPLAIN", amqplain(b"guest", b"wrong")),
    ],
    ids=["password", "prefix", "empty", "user", "amqplain"],
)
def test_bad_login_is_refused(broker, mechanism, response):
    close = broker.dial().log_in(mechanism, response).expect(Connection.Close, channel=0)
    assert (close.reply_code, close.reply_text) == (403, LOGIN_REFUSED.format(mechanism))
    assert (close.class_id, close.method_id) == (0, 0)


def test_pika_reports_a_bad_login(broker):
    with pytest.raises(pika.exceptions.ProbableAuthenticationError, match="403"):
        broker.connect(credentials=pika.PlainCredentials("guest", "wrong"))


def test_bad_login_is_not_explained_without_the_capability(broker):
    assert broker.dial().log_in(response=b"\0guest\0wrong", capabilities={}).read_to_end() == b""


def test_unknown_mechanism_ends_the_connection(broker):
    assert b"\x00\x0a\x00\x1e" not in broker.dial().log_in("NO-SUCH").read_to_end()  # No tune.


def test_unknown_vhost(broker):
    client = broker.dial().log_in().tune()
    client.send(Connection.Open("nowhere"), channel=0)
    client.expect_refusal(530, "vhost nowhere not found", Connection.Open)


def test_handshake_may_arrive_byte_by_byte(broker):
    client = broker.dial()
    for byte in PROTOCOL_HEADER:
        client.send(bytes([byte]))
    assert client.expect(Connection.Start, channel=0).version_minor == 9


@pytest.mark.holdfast_only
@pytest.mark.parametrize("tuning", [{"frame_max": 4096}, {"frame_max": 0}, {"channel_max": 0}])
def test_every_legal_tuning_is_accepted(broker, queue, tuning):
    client = broker.wire(**tuning)
    body = bytes(range(256)) * 40
    client.send(message(queue, body, piece=4088))
    received = client.get(queue)
    assert received.body == body
    assert max(received.piece_sizes) + 8 <= (tuning.get("frame_max") or FRAME_MAX)


def test_close_is_answered_and_earlier_publishes_count(wire, channel, queue):
    wire.send(message(queue, b"last words"))
    wire.call(close_method(Connection), channel=0)
    wire.close()
    assert next(channel.consume(queue, inactivity_timeout=30))[2] == b"last words"


def test_update_secret_is_answered(connection, channel, queue):
    connection.update_secret("guest", "renewal")
    publish(channel, queue, b"after")
    assert drain(channel, queue) == [b"after"]


def test_access_request_gets_ticket_one(wire):
    assert wire.call(Access.Request()).ticket == 1


def test_idle_broker_sends_heartbeats_and_any_byte_counts_as_life(broker):
    client = broker.wire(heartbeat=1)
    started = time.monotonic()
    # Not one whole frame for longer than a silent peer is tolerated.
    slow_frame = message("nowhere", bytes(100))
    slow_bytes = iter(slow_frame[-100:])
    client.send(slow_frame[:-100])
    while time.monotonic() - started < 4:
        client.send(bytes([next(slow_bytes)]))
        assert client.read_frame() == (HEARTBEAT, 0, b"")
    client.send(bytes(slow_bytes), frame(HEARTBEAT, b"", channel=0))
    client.round_trip()


def test_silent_peer_is_dropped_unless_heartbeats_are_off(broker):
    without = broker.wire(heartbeat=0)
    started = time.monotonic()
    last_bytes = broker.wire(heartbeat=1).read_to_end()
    assert time.monotonic() - started >= 1.9
    assert last_bytes.replace(frame(HEARTBEAT, b"", channel=0), b"") == b""
    without.send(Channel.Open(), channel=2)
    assert without.read_frame()[:2] == (1, 2)  # The answer, and no heartbeat before it.


def test_time_in_which_the_broker_stood_still_is_not_silence(own_broker):
    client = own_broker.wire(heartbeat=1)
    own_broker.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(7):
            time.sleep(0.5)
            client.send(frame(HEARTBEAT, b"", channel=0))
    finally:
        own_broker.process.send_signal(signal.SIGCONT)
    assert client.read_frame() == (HEARTBEAT, 0, b"")
    client.round_trip()
