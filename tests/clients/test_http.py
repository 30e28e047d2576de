"""The HTTP port: bodies, names, guards, requests that wait, queues and delayed messages."""

import contextlib
import json
import socket
import struct

import pytest
from pika.spec import Queue

from api import (
    GUEST,
    JSON,
    call,
    cancel_delayed,
    connect,
    delayed,
    path,
    queue_info,
    request,
    restore_expired,
    rewind,
    skip,
)
from harness import eventually
from machine import needs_root, tampering
from steps import (
    HOUR_MS,
    KIB,
    MIB,
    Inbox,
    await_ready,
    declare_exchange,
    declare_queue,
    drain,
    dropped,
    get,
    now_ms,
    numbered,
    publish,
    rules,
    unique,
)

pytestmark = pytest.mark.holdfast_only("holdfast's own HTTP port")

POLICY = '{"pattern": "^nothing$", "definition": {"max-length": 1}}'
NOT_FOUND = (404, {"error": "Object Not Found", "reason": "Not Found"})
CHANGES = [
    ("PUT", "/api/policies/%2F/p"),
    ("DELETE", "/api/policies/%2F/p"),
    ("POST", "/api/queues/%2F/q/rewind"),
    ("POST", "/api/queues/%2F/q/skip"),
    ("POST", "/api/queues/%2F/q/restore-expired"),
    ("DELETE", "/api/exchanges/%2F/x/delayed/1"),
]
READS = [
    ("GET", "/api/policies"),
    ("GET", "/api/policies/%2F"),
    ("GET", "/api/policies/%2F/p"),
    ("GET", "/api/queues/%2F/q"),
    ("GET", "/api/exchanges/%2F/x/delayed"),
]


@pytest.fixture
def policy(broker):
    """The path of a policy that does not exist yet."""
    target = path("policies", "/", unique("p"))
    yield target
    call(broker, "DELETE", target)


def refusal(broker, *sent):
    status, headers, body = request(broker, *sent)
    assert headers["Content-Type"] == "application/json"
    return status, json.loads(body)["reason"]


def connections(broker):
    return broker.metrics()["holdfast_connections"]


# ---- Routes ----


@pytest.mark.parametrize(("method", "target"), CHANGES + READS)
def test_the_api_needs_a_login(broker, method, target):
    assert refusal(broker, method, target, None, {}) == (401, "Not_Authorized")


@pytest.mark.parametrize(
    "target", ["/", "/api", "/api/queues/%2F/q/more", "/api%2Fpolicies", "/ready%00", "/a" * 2000]
)
def test_other_paths_are_not_found(broker, target):
    assert call(broker, "GET", target) == NOT_FOUND


def test_a_wrong_method_is_told_the_right_ones(broker):
    status, headers, _ = request(broker, "POST", "/api/policies/%2F/p")
    assert (status, headers["Allow"]) == (405, "GET, PUT, DELETE")


@pytest.mark.parametrize("ending", ["%", "%2", "%zz", "q?from=%"])
def test_a_broken_escape_is_refused(broker, ending):
    status, reason = refusal(broker, "GET", "/api/queues/%2F/" + ending)
    assert (status, "hexadecimal" in reason) == (400, True)


def test_one_connection_serves_many_requests_and_holds_no_session(own_broker):
    with connect(own_broker) as connection:
        for method, body, status in [
            ("PUT", POLICY, 201),
            ("PUT", "{", 400),
            ("PUT", " " * MIB, 413),
            ("HEAD", None, 200),
            ("DELETE", None, 204),
        ]:
            connection.request(method, "/api/policies/%2F/p", body, GUEST | JSON)
            response = connection.getresponse()
            response.read()
            assert (response.status, response.will_close) == (status, False)
            assert connections(own_broker) == 0


# ---- Bodies ----


@pytest.mark.parametrize(
    "body",
    [
        b"\xef\xbb\xbf" + POLICY.encode(),
        json.dumps(json.loads(POLICY), indent="\t").replace("\n", "\r\n") + "\r\n",
        POLICY.ljust(64 * KIB),
        [POLICY[:9].encode(), POLICY[9:].encode()],
    ],
    ids=["byte order mark", "tabs and CRLF", "largest", "chunked"],
)
def test_the_spelling_of_a_body_does_not_matter(broker, policy, body):
    assert request(broker, "PUT", policy, body)[0] == 201
    assert json.loads(POLICY).items() <= call(broker, "GET", policy)[1].items()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "pattern is missing"),
        (POLICY[:-1], "line 1, column 56"),
        (POLICY + POLICY, "end of file expected"),
        (POLICY.replace('"', "'"), "not JSON"),
        (POLICY.encode("utf-16"), "UTF-8"),
        (b'{"pattern": "\xe9"}', "UTF-8"),
        ('{"pattern": "a", "pattern": "b"}', "duplicate object key"),
        ('{"definition": {"expires": 1, "expires": 2}}', "duplicate object key"),
        ('{"priority": 9223372036854775808}', "too big integer"),
        ("[]", "must be a JSON object"),
        ("null", "must be a JSON object"),
        ('{"a":' + "[" * 16 + "]" * 16 + "}", "deeper than 16"),
        ("[" * 60_000, "depth"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_bad_body_is_refused_with_its_cause(broker, policy, body, cause):
    status, reason = refusal(broker, "PUT", policy, body)
    assert status == 400
    assert cause in reason
    assert call(broker, "GET", policy) == NOT_FOUND


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (POLICY.ljust(64 * KIB + 1), {}),
        (POLICY.ljust(8 * MIB), {}),
        ([b" " * KIB] * 65, {}),
        (None, {"Content-Length": str(1024 * MIB)}),
        (None, {"Content-Length": str(MIB), "Expect": "100-continue"}),
    ],
    ids=["by one byte", "by far", "chunked", "only announced", "asking first"],
)
def test_a_large_body_is_refused(broker, policy, body, headers):
    answer = refusal(broker, "PUT", policy, body, GUEST | JSON | headers)
    assert answer == (413, "the body is larger than 65536 bytes")


def test_half_a_request_changes_nothing(broker, policy):
    with connect(broker) as connection:
        connection.request("PUT", policy, POLICY, GUEST | JSON | {"Content-Length": "999"})
    with connect(broker) as connection:
        connection.send(f"PUT {policy} HTTP/1.1\r\nHost:".encode())
    assert call(broker, "GET", policy) == NOT_FOUND


# ---- Pages of other sites ----


@pytest.mark.parametrize(("method", "target"), CHANGES)
@pytest.mark.parametrize("origin", ["https://example.org", "null", "http://127.0.0.1:1"])
def test_a_foreign_page_cannot_change_anything(broker, method, target, origin):
    assert refusal(broker, method, target, POLICY, GUEST | JSON | {"Origin": origin})[0] == 403


@pytest.mark.parametrize(
    ("host", "status"),
    [("127.0.0.1", 201), ("localhost", 201), ("[::1]", 201), ("127.0.0.1.example.org", 403)],
)
def test_a_page_is_the_ports_own_only_by_address_or_as_localhost(broker, policy, host, status):
    page = {"Host": f"{host}:{broker.http_port}", "Origin": f"http://{host}:{broker.http_port}"}
    assert request(broker, "PUT", policy, POLICY, GUEST | JSON | page)[0] == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 415),
        ({"Content-Type": "text/plain; application/json"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content-Type": "Application/JSON;charset=UTF-8"}, 201),
    ],
)
def test_a_body_must_be_sent_as_json(broker, policy, headers, status):
    assert request(broker, "PUT", policy, POLICY, GUEST | headers)[0] == status


def test_an_empty_form_is_refused_and_an_empty_request_is_not(broker, queue):
    target = path("queues", "/", queue, "restore-expired")
    assert request(broker, "POST", target, None, GUEST | {"Content-Type": "text/plain"})[0] == 415
    assert request(broker, "POST", target, None, GUEST)[::2] == (200, b'{"messages":0}')


# ---- Requests that wait ----


@contextlib.contextmanager
def held_requests(broker, tmp_path, count):
    """Yields connections whose PUT waits for a sync that ends with the block."""
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(connect(broker)) for _ in range(count)]
        with tampering(broker.process, "fdatasync:delay_enter=600s", tmp_path / "trace"):
            for number, connection in enumerate(held):
                connection.request("PUT", path("policies", "/", number), POLICY, GUEST | JSON)
            eventually(lambda: connections(broker) == count, "the requests to wait")
            yield held


@needs_root
def test_no_answer_and_no_effect_come_before_the_sync(own_broker, tmp_path):
    with held_requests(own_broker, tmp_path, 1) as [connection]:
        assert call(own_broker, "GET", path("policies")) == (200, [])
        connection.sock.settimeout(0.2)
        with pytest.raises(TimeoutError):
            connection.sock.recv(1)
    eventually(lambda: call(own_broker, "GET", path("policies"))[1], "the policy")


@needs_root
def test_clients_may_leave_while_they_wait(own_broker, tmp_path):
    with held_requests(own_broker, tmp_path, 2) as [polite, abrupt]:
        abrupt.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        abrupt.close()
        polite.close()
    eventually(lambda: connections(own_broker) == 0, "the sessions to close")
    assert len(call(own_broker, "GET", path("policies"))[1]) == 2


@needs_root
def test_waiting_requests_leave_room_for_monitoring(own_broker, tmp_path):
    with held_requests(own_broker, tmp_path, 96):
        assert call(own_broker, "GET", path("policies"))[0] == 503
        assert call(own_broker, "GET", "/ready")[0] == 200
    eventually(lambda: call(own_broker, "GET", path("policies"))[0] == 200, "room")


@needs_root
def test_a_stop_answers_those_that_wait(own_broker, tmp_path):
    with held_requests(own_broker, tmp_path, 3) as held:
        own_broker.process.terminate()
        assert [connection.getresponse().status for connection in held] == [503] * 3
    assert own_broker.wait() == 0


def test_a_queue_may_go_during_a_replay(broker, channel):
    channel.confirm_delivery()
    for _ in range(30):
        queue = declare_queue(channel)
        publish(channel, queue, *numbered(5))
        with connect(broker) as connection:
            body = json.dumps({"timestamp_ms": now_ms() + HOUR_MS})
            connection.request("POST", path("queues", "/", queue, "skip"), body, GUEST | JSON)
            deleted = channel.queue_delete(queue).method.message_count
            response = connection.getresponse()
            answer = response.status, json.load(response)
        assert (answer, deleted) in [((200, {"messages": 5}), 0), (NOT_FOUND, 5)]


# ---- Queues ----


def test_a_queue_is_described(broker, channel):
    channel.confirm_delivery()
    arguments = rules(queue_type="quorum", replay_window=HOUR_MS, delayed_retry_min=HOUR_MS)
    arguments |= {"note": {"list": [-1, True, None, "é"]}}
    queue = declare_queue(channel, arguments=arguments)
    publish(channel, queue, *numbered(10))
    channel.basic_ack(get(channel, queue).tag)
    channel.basic_nack(get(channel, queue).tag)
    Inbox(channel, queue, prefetch=3).take(3)
    declare_queue(channel)
    assert queue_info(broker, queue) == {
        "name": queue,
        "vhost": "/",
        "type": "quorum",
        "durable": True,
        "auto_delete": False,
        "exclusive": False,
        "arguments": arguments,
        "policy": None,
        "consumers": 1,
        "messages": 9,
        "messages_ready": 5,
        "messages_unacknowledged": 3,
        "messages_retrying": 1,
        "messages_dead": 0,
        "messages_kept": 1,
        "messages_expired": 0,
    }


@pytest.mark.parametrize(
    "name",
    [b"a/b", b"/", b"%2F", b"100%", b"a b+c?d#e", b"..", b'"\\\t\0', b"\xc3\xa9\xff", b"n" * 255],
    ids=lambda name: repr(name[:12]),
)
def test_a_queue_may_have_any_name(broker, wire, name):
    wire.call(Queue.Declare(queue=name, exclusive=True, arguments={b"\xfe": b"\xfd"}))
    info = queue_info(broker, name)
    assert info["name"] == name.decode(errors="replace")
    assert (info["exclusive"], info["arguments"]) == (True, {"\ufffd": "\ufffd"})
    assert skip(broker, name, 0) == 0


@pytest.mark.parametrize("name", ["absent", "n" * 256])
def test_a_missing_queue_is_not_found(broker, name):
    assert call(broker, "GET", path("queues", "/", name)) == NOT_FOUND
    assert call(broker, "POST", path("queues", "/", name, "restore-expired")) == NOT_FOUND


def test_each_kind_of_replay_reports_what_it_moved(broker, channel):
    channel.confirm_delivery()
    queue = declare_queue(channel, arguments=rules(replay_window=HOUR_MS))
    publish(channel, queue, b"kept")
    publish(channel, queue, b"expired", b"expired", expiration="1")
    await_ready(channel, queue, 1)
    assert skip(broker, queue, 2**63 - 1) == 1
    assert restore_expired(broker, queue, 2**63 - 1) == 0
    assert restore_expired(broker, queue) == 2
    assert rewind(broker, queue, 0) == 1
    assert drain(channel, queue) == [b"kept", b"expired", b"expired"]


@pytest.mark.parametrize(
    ("action", "body", "reason"),
    [
        ("rewind", {}, "timestamp_ms is missing"),
        ("skip", None, "timestamp_ms is missing"),
        ("skip", {"timestamp_ms": "1"}, "timestamp_ms must be an integer"),
        ("skip", {"timestamp_ms": 1.5}, "timestamp_ms must be an integer"),
        ("skip", {"timestamp_ms": -1}, "timestamp_ms must not be negative"),
        ("restore-expired", {"timestamp_ms": None}, "timestamp_ms must be an integer"),
        ("restore-expired", {"time": 1}, "the only field is timestamp_ms (got 'time')"),
    ],
)
def test_a_bad_replay_is_refused(broker, queue, action, body, reason):
    answer = call(broker, "POST", path("queues", "/", queue, action), body)
    assert answer == (400, {"error": "bad_request", "reason": reason})


def test_a_stream_is_not_replayed(broker, channel):
    stream = declare_queue(channel, arguments=rules(queue_type="stream"))
    assert queue_info(broker, stream)["type"] == "stream"
    status, answer = call(broker, "POST", path("queues", "/", stream, "restore-expired"))
    assert (status, "x-stream-offset" in answer["reason"]) == (400, True)


# ---- Delayed messages ----


def delaying(channel):
    return declare_exchange(
        channel, "x-delayed-message", durable=True, arguments=rules(delayed_type="direct")
    )


def hold(channel, exchange, message_ids):
    channel.tx_select()
    for message_id in message_ids:
        held = {"headers": {"x-delay": HOUR_MS}, "message_id": message_id}
        publish(channel, "key", b"body", exchange=exchange, **held)
    channel.tx_commit()


def pages(broker, exchange, **query):
    """The message ids on each page."""
    found, start = [], 0
    while start is not None:
        page = delayed(broker, exchange, **query, **{"from": start})
        found.append([item["message_id"] for item in page["items"]])
        start = page["next"]
    return found


def test_a_delayed_message_is_listed_and_cancelled(broker, channel):
    exchange, before_ms = delaying(channel), now_ms()
    cancelled = dropped(broker, "cancelled")
    hold(channel, exchange, [None])
    page = delayed(broker, exchange)
    [item] = page.pop("items")
    number = item.pop("id")
    assert page == {"count": 1, "next": None}
    assert before_ms <= item.pop("due_ms") - HOUR_MS <= now_ms() + 1
    assert item == {"routing_key": "key", "message_id": None, "payload_bytes": 4}

    for other in [number + 1, f"{number}x", -1, 2**64 + number]:
        assert not cancel_delayed(broker, exchange, other)
    assert cancel_delayed(broker, exchange, number)
    assert not cancel_delayed(broker, exchange, number)
    assert delayed(broker, exchange) == {"count": 0, "items": [], "next": None}
    assert dropped(broker, "cancelled") == cancelled + 1


def test_delayed_messages_come_in_pages(broker, channel):
    exchange, odd = delaying(channel), "a b&c=é+%"
    hold(channel, exchange, ["1", odd, "3", odd])
    assert pages(broker, exchange, limit=2) == [["1", odd], ["3", odd]]
    assert pages(broker, exchange, limit=3) == [["1", odd, "3"], [odd]]
    assert pages(broker, exchange, message_id=odd) == [[odd, odd]]
    assert delayed(broker, exchange, **{"from": 2**64})["items"] == []


def test_a_search_reads_a_bounded_part_per_request_also_from_disk(own_broker):
    channel = own_broker.channel()
    exchange = delaying(channel)
    hold(channel, exchange, map(str, range(10_500)))
    own_broker.restart()
    assert pages(own_broker, exchange, message_id="10400") == [[], ["10400"]]
    assert len(delayed(own_broker, exchange)["items"]) == 100
    assert own_broker.metrics()["holdfast_messages_delayed"] == 10_500


@pytest.mark.parametrize("query", ["from=-1", "from=", "limit=0", "limit=1001", "limit=ten"])
def test_a_bad_query_is_refused(broker, channel, query):
    target = path("exchanges", "/", delaying(channel), "delayed")
    status, reason = refusal(broker, "GET", f"{target}?{query}")
    assert (status, reason.split()[0]) == (400, query.split("=")[0])


@pytest.mark.parametrize(("exchange", "status"), [("absent", 404), ("amq.direct", 400)])
def test_only_a_delayed_exchange_has_delayed_messages(broker, exchange, status):
    assert call(broker, "GET", path("exchanges", "/", exchange, "delayed"))[0] == status
    assert call(broker, "DELETE", path("exchanges", "/", exchange, "delayed", 0))[0] == status
