"""Calls to the HTTP API. Each takes a broker, or anything else that has an `http_port`.

status, answer = call(broker, "GET", path("queues", "/", "orders"))
"""

import base64
import contextlib
import http.client
import json
import urllib.parse

from wire import HOST, PATIENCE_S

GUEST = {"Authorization": "Basic " + base64.b64encode(b"guest:guest").decode()}
JSON = {"Content-Type": "application/json"}


def path(*segments, **query):
    """/api/ and the segments, each percent-encoded. A segment may be bytes or a number."""
    parts = [part if isinstance(part, bytes) else str(part) for part in segments]
    target = "/api/" + "/".join(urllib.parse.quote(part, safe="") for part in parts)
    return f"{target}?{urllib.parse.urlencode(query)}" if query else target


def connect(broker):
    return contextlib.closing(http.client.HTTPConnection(HOST, broker.http_port, PATIENCE_S))


def request(broker, method, target, body=None, headers=GUEST | JSON):
    """Returns the status, headers and bytes of the answer. `body` is sent as it is."""
    with connect(broker) as connection:
        connection.request(method, target, body, headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def call(broker, method, target, body=None):
    """Sends `body` as JSON. Returns the status, and the decoded answer or None."""
    status, _, answer = request(broker, method, target, None if body is None else json.dumps(body))
    return status, json.loads(answer) if answer else None


def expect(statuses, broker, method, target, body=None):
    """As `call`, but the status must be among `statuses`. Returns the answer."""
    status, answer = call(broker, method, target, body)
    assert status in statuses, (status, answer)
    return answer


def put_policy(broker, name, pattern, definition, priority=0, apply_to="all"):
    body = dict(pattern=pattern, definition=definition, priority=priority) | {"apply-to": apply_to}
    expect({201, 204}, broker, "PUT", path("policies", "/", name), body)


def delete_policy(broker, name):
    expect({204}, broker, "DELETE", path("policies", "/", name))


def queue_info(broker, queue):
    return expect({200}, broker, "GET", path("queues", "/", queue))


def _replay(broker, queue, action, **body):
    return expect({200}, broker, "POST", path("queues", "/", queue, action), body)["messages"]


def rewind(broker, queue, timestamp_ms):
    """Returns how many messages moved, as do `skip` and `restore_expired`."""
    return _replay(broker, queue, "rewind", timestamp_ms=timestamp_ms)


def skip(broker, queue, timestamp_ms):
    return _replay(broker, queue, "skip", timestamp_ms=timestamp_ms)


def restore_expired(broker, queue, timestamp_ms=None):
    since = {} if timestamp_ms is None else {"timestamp_ms": timestamp_ms}
    return _replay(broker, queue, "restore-expired", **since)


def delayed(broker, exchange, **query):
    """One page: `count`, `items` and `next`. The query may have from, limit and message_id."""
    return expect({200}, broker, "GET", path("exchanges", "/", exchange, "delayed", **query))


def cancel_delayed(broker, exchange, number):
    """True when the message was pending."""
    status, answer = call(broker, "DELETE", path("exchanges", "/", exchange, "delayed", number))
    assert status in (204, 404), answer
    return status == 204
