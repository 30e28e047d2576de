"""Starting, watching and stopping a node, and what it does when its machine lets it down."""

import contextlib
import errno
import http.client
import json
import signal
import socket
import stat
from pathlib import Path

import pika
import pytest

from harness import BINARY, HOST, PATIENCE_S, eventually
from load import Publisher, consume_in_order, ready_count
from machine import OUTSIDE_ADDRESS, mounted, needs_root, private_network, tampering
from steps import MIB

pytestmark = pytest.mark.holdfast_only

GUEST = {"Authorization": "Basic Z3Vlc3Q6Z3Vlc3Q="}


def request(host, port, method, path, headers=GUEST):
    with contextlib.closing(http.client.HTTPConnection(host, port, PATIENCE_S)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def is_listening(host, port):
    try:
        socket.create_connection((host, port), PATIENCE_S).close()
    except ConnectionRefusedError:
        return False
    return True


# ---- The data folder ----


def test_a_second_broker_cannot_take_the_folder(own_broker, make_broker):
    second = make_broker(data_dir=own_broker.data_dir)
    assert second.launch().wait() == 1
    assert f"{own_broker.data_dir} is locked" in second.stderr()
    own_broker.kill()
    second.start()


def test_data_is_private_whatever_the_umask(make_broker, tmp_path):
    no_umask = ["sh", "-c", 'umask 0; exec "$@"', "sh"]
    broker = make_broker(data_dir=tmp_path / "a" / "b", prefix=no_umask).start()
    broker.channel().queue_declare("orders", durable=True)
    broker.stop()
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_a_file_in_place_of_the_folder_is_named(make_broker, tmp_path):
    (tmp_path / "file").touch()
    broker = make_broker(data_dir=tmp_path / "file")
    assert broker.launch().wait() == 1
    assert f"{tmp_path}/file: Not a directory" in broker.stderr()


# ---- HTTP ----


def test_ready_needs_no_login(broker):
    assert broker.http_get("/ready", login=None) == (200, '{"status":"ok"}')
    assert request(HOST, broker.http_port, "HEAD", "/ready", {})[0] == 200


@pytest.mark.parametrize(
    ("method", "path", "login", "status", "error", "header"),
    [
        ("GET", "/absent", GUEST, 404, "Object Not Found", "Content-Type"),
        ("POST", "/ready", GUEST, 405, "method_not_allowed", "Allow"),
        ("GET", "/metrics", {}, 401, "not_authorized", "WWW-Authenticate"),
    ],
)
def test_http_refusals_are_json(broker, method, path, login, status, error, header):
    got_status, headers, body = request(HOST, broker.http_port, method, path, login)
    assert (got_status, json.loads(body)["error"]) == (status, error)
    assert json.loads(body)["reason"]
    assert header in headers


def test_metrics_need_the_right_password(broker):
    assert broker.http_get("/metrics", login="guest:wrong")[0] == 401


def test_metrics_count_each_drop_with_its_reason(own_broker):
    channel = own_broker.channel(confirm=True)
    channel.queue_declare("orders", durable=True)

    def publish(count, key="orders"):
        for _ in range(count):
            channel.basic_publish("", key, b"body")

    publish(1, key="nowhere")
    publish(6)
    channel.basic_ack(channel.basic_get("orders")[0].delivery_tag)
    for _ in range(2):
        channel.basic_reject(channel.basic_get("orders")[0].delivery_tag, requeue=False)
    channel.queue_purge("orders")
    publish(4)
    channel.queue_delete("orders")

    metrics = own_broker.metrics()
    expected = {"unroutable": 1, "rejected": 2, "purged": 3, "queue_deleted": 4}
    for reason, count in expected.items():
        assert metrics[f'holdfast_messages_dropped_total{{reason="{reason}"}}'] == count
    assert metrics["holdfast_messages_delivered_total"] == 3
    assert metrics["holdfast_messages_acknowledged_total"] == 1
    assert metrics["holdfast_connections"] == 1


# ---- Stopping ----


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_restart_under_load_keeps_what_was_confirmed(own_broker, stop):
    own_broker.channel().queue_declare("orders", durable=True)
    with Publisher(own_broker, "orders") as publisher:
        eventually(lambda: publisher.confirmed >= 1000, "confirms")
        own_broker.process.send_signal(stop)
        assert own_broker.wait() == (-stop if stop == signal.SIGKILL else 0)
        publisher.await_end()
    kept = ready_count(own_broker.start(), "orders")
    assert publisher.confirmed <= kept <= publisher.sent
    consume_in_order(own_broker, "orders", 0, kept)


def test_a_stopping_node_tells_its_clients(own_broker):
    connection = own_broker.connect()
    own_broker.stop()
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker) as closed:
        connection.process_data_events(PATIENCE_S)
    assert closed.value.reply_code == 320


# ---- Ports ----


def test_a_port_in_use_is_named(make_broker):
    broker = make_broker()
    with socket.create_server((HOST, broker.amqp_port)):
        assert broker.launch().wait() == 1
    assert f"AMQP on {HOST}:{broker.amqp_port}: Address already in use" in broker.stderr()


def test_off_closes_a_port(make_broker):
    broker = make_broker(arguments=["--amqp-port", "off"]).start()
    assert not is_listening(HOST, broker.amqp_port)
    broker.stop()
    broker.arguments = ["--http-port", "off"]
    broker.launch()
    eventually(lambda: is_listening(HOST, broker.amqp_port), "the AMQP port")
    assert broker.channel().is_open
    assert not is_listening(HOST, broker.http_port)


def test_clients_cannot_take_the_descriptors_that_the_store_needs(make_broker):
    broker = make_broker(prefix=["prlimit", "--nofile=64:128"]).start()
    channel = broker.channel(confirm=True)
    channel.queue_declare("orders", durable=True)
    with contextlib.ExitStack() as crowd:
        for _ in range(200):
            crowd.enter_context(socket.create_connection((HOST, broker.amqp_port)))
        eventually(lambda: "too many connections" in broker.stderr(), "a warning")
        for _ in range(100):  # Enough to need new files.
            channel.basic_publish("", "orders", bytes(MIB))
    descriptors = Path(f"/proc/{broker.process.pid}/fd")
    eventually(lambda: len(list(descriptors.iterdir())) < 50, "the crowd to be gone")
    assert ready_count(broker, "orders") == 100


@pytest.fixture
def network():
    with private_network():
        yield


@needs_root
def test_only_loopback_is_open_by_default(network, own_broker):
    for port in (own_broker.amqp_port, own_broker.http_port):
        assert is_listening(HOST, port)
        assert is_listening("::1", port)
        assert not is_listening(OUTSIDE_ADDRESS, port)


@needs_root
@pytest.mark.parametrize("bind", ["0.0.0.0", "::"])
def test_guest_is_refused_from_outside(network, make_broker, bind):
    broker = make_broker(arguments=["--bind", bind]).start()
    with pytest.raises(pika.exceptions.ProbableAuthenticationError, match="403"):
        pika.BlockingConnection(pika.ConnectionParameters(OUTSIDE_ADDRESS, broker.amqp_port))
    assert request(OUTSIDE_ADDRESS, broker.http_port, "GET", "/metrics")[0] == 401
    assert request(OUTSIDE_ADDRESS, broker.http_port, "GET", "/ready")[0] == 200
    assert broker.channel().is_open
    assert request(HOST, broker.http_port, "GET", "/metrics")[0] == 200


# ---- Memory ----


def test_an_idle_node_is_small(own_broker):
    if b"__asan_init" in BINARY.read_bytes():
        pytest.skip("the sanitizers' own memory hides the broker's")
    assert own_broker.memory_bytes() < 16 * MIB


# ---- A failing disk ----


@pytest.fixture
def small_disk(tmp_path):
    with mounted("tmpfs", tmp_path / "disk", "-t", "tmpfs", "-o", "size=128m") as folder:
        yield folder


@pytest.fixture
def cramped_broker(small_disk, make_broker):
    broker = make_broker(data_dir=small_disk / "data").start()
    broker.channel().queue_declare("orders", durable=True)
    return broker


def fill(path):
    with open(path, "ab", buffering=0) as file, pytest.raises(OSError) as full:
        while True:
            file.write(bytes(MIB))
    assert full.value.errno == errno.ENOSPC


@needs_root
def test_a_full_disk_blocks_publishers_until_consumers_have_drained(cramped_broker):
    broker = cramped_broker
    with Publisher(broker, "orders") as publisher:
        eventually(lambda: publisher.blocked, "connection.blocked", 120)
        assert broker.metrics()["holdfast_disk_short"] == 1
        stored = publisher.confirmed
        consume_in_order(broker, "orders", 0, stored)
        eventually(lambda: publisher.confirmed > stored + 1000, "publishing to resume")
    consume_in_order(broker, "orders", stored, 1000)


@needs_root
def test_a_disk_that_another_file_fills_is_survived(small_disk, cramped_broker):
    broker = cramped_broker
    with Publisher(broker, "orders") as publisher:
        eventually(lambda: publisher.confirmed >= 300, "confirms")
        fill(small_disk / "other")
        eventually(lambda: publisher.blocked, "connection.blocked")
        consume_in_order(broker, "orders", 0, 200)
        stored = publisher.confirmed
        (small_disk / "other").unlink()
        eventually(lambda: publisher.confirmed > stored + 500, "publishing to resume")
    consume_in_order(broker.restart(), "orders", 200, publisher.confirmed - 200)


@needs_root
@pytest.mark.parametrize("error", ["EIO", "ENOSPC"])
def test_a_failed_sync_stops_the_node_without_confirming(own_broker, tmp_path, error):
    channel = own_broker.channel(confirm=True)
    channel.queue_declare("orders", durable=True)
    channel.basic_publish("", "orders", b"confirmed")
    with tampering(own_broker.process, f"fdatasync:error={error}", tmp_path / "trace"):
        with pytest.raises(pika.exceptions.AMQPConnectionError):
            channel.basic_publish("", "orders", b"never confirmed")
        assert own_broker.wait() == 1
    assert f"cannot sync {own_broker.data_dir}/" in own_broker.stderr()
    assert own_broker.start().channel().basic_get("orders")[2] == b"confirmed"


@needs_root
def test_ready_says_503_while_the_node_stops(own_broker, tmp_path):
    channel = own_broker.channel(confirm=True)
    channel.queue_declare("orders", durable=True)
    # The sync is held until strace lets go, and the node cannot finish stopping without it.
    with tampering(own_broker.process, "fdatasync:delay_enter=600s", tmp_path / "trace"):
        own_broker.channel().basic_publish("", "orders", b"body")
        eventually(lambda: own_broker.metrics()["holdfast_messages_published_total"], "a publish")
        own_broker.process.terminate()
        eventually(lambda: own_broker.http_get("/ready")[0] == 503, "503")
    assert own_broker.wait() == 0


@needs_root
@pytest.mark.parametrize("stopped_meanwhile", [False, True])
def test_ready_says_503_while_the_node_recovers(make_broker, tmp_path, stopped_meanwhile):
    go = tmp_path / "go"
    broker = make_broker(prefix=["sh", "-c", 'until [ -e "$0" ]; do :; done; exec "$@"', go])
    # Recovery starts by listing the folder, and is held there until strace lets go.
    with tampering(broker.launch().process, "getdents64:delay_enter=600s", tmp_path / "trace"):
        go.touch()
        eventually(lambda: is_listening(HOST, broker.http_port), "the HTTP port")
        assert broker.http_get("/ready", login=None)[0] == 503
        if stopped_meanwhile:
            broker.process.terminate()
            eventually(lambda: "stopping on SIGTERM" in broker.stderr(), "the signal to be seen")
    if stopped_meanwhile:
        assert broker.wait() == 0
    else:
        eventually(lambda: broker.http_get("/ready", login=None)[0] == 200, "recovery to end")
