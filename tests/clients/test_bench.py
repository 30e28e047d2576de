"""`holdfast bench`: its loads arrive, and each of its checks can fail."""

import contextlib
import json
import socket
import struct
import subprocess
import threading
import time

import pytest
from pika.spec import Basic, Connection

from harness import BINARY, free_ports
from steps import await_ready, counts, drain, publish, unique
from wire import BODY, HEARTBEAT, HOST, METHOD, PATIENCE_S, frame, method_frame

FAULTS = (
    "lost",
    "duplicated",
    "reordered",
    "damaged",
    "unexpected",
    "nacked",
    "early",
    "overlapped",
)
KEYED = "--queue-arg x-ordering-key=key"
DEDUPLICATED = "--ids --queue-arg x-message-deduplication=true"


class Bench:
    """Runs the generator on queues of its own."""

    def __init__(self, port):
        self.port = port
        self.name = unique("bench")
        self.queue = f"{self.name}.0"

    def command(self, options):
        fixed = f"bench --json --host {HOST} --port {self.port} --name {self.name}"
        return [BINARY, *fixed.split(), *options.split()]

    def run(self, options, status):
        done = subprocess.run(self.command(options), capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        report = json.loads(done.stdout)
        assert report["ok"] == (status == 0)
        # Nothing else, such as a sanitizer's finding, may hide behind the expected status.
        assert done.stderr == (report["error"] and f"holdfast bench: {report['error']}\n")
        return report

    def passes(self, options):
        return self.run(options, 0)

    def fails(self, options):
        return self.run(options, 1)


def faults(report):
    return {name: report[name] for name in FAULTS if report[name]}


class Relay:
    """Stands between the generator and the broker, and rewrites the broker's frames."""

    def __init__(self, broker_port, rewrite):
        self._broker_port = broker_port
        self._rewrite = rewrite
        self._server = socket.create_server((HOST, 0))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._server.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, socket.create_connection((HOST, self._broker_port)) as broker:
            threading.Thread(target=self._upstream, args=[client, broker], daemon=True).start()
            with contextlib.suppress(OSError), broker.makefile("rb") as frames:
                while head := frames.read(7):
                    kind, channel, size = struct.unpack(">BHI", head)
                    payload = frames.read(size + 1)[:-1]
                    changed = self._rewrite(kind, payload)
                    client.sendall(frame(kind, payload, channel) if changed is None else changed)
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    @staticmethod
    def _upstream(client, broker):
        with contextlib.suppress(OSError):
            while data := client.recv(65536):
                broker.sendall(data)
        with contextlib.suppress(OSError):
            broker.shutdown(socket.SHUT_RDWR)


def on_method(method, replace):
    """A rewrite that passes the payloads of one method to `replace`."""
    start = struct.pack(">I", method.INDEX)
    return lambda kind, payload: (
        replace(payload) if (kind, payload[:4]) == (METHOD, start) else None
    )


@pytest.fixture
def bench(broker):
    return Bench(broker.amqp_port)


@pytest.fixture
def relayed(broker):
    """Makes a generator that sees the broker through a rewrite."""
    with contextlib.ExitStack() as stack:
        yield lambda rewrite: Bench(
            stack.enter_context(contextlib.closing(Relay(broker.amqp_port, rewrite))).port
        )


@pytest.mark.parametrize(
    ("options", "copies"),
    [
        ("--size 16", 1),
        ("--size 300000 --window 20", 1),
        ("--window 1 --publishers 7", 1),
        ("--queues 7 --publishers 3 --consumers 2", 1),
        ("--consumers 3 --prefetch 5", 1),
        ("--ack-every 1", 1),
        ("--ack-every 50 --prefetch 10", 1),
        ("--routing fanout --queues 3", 3),
        ("--routing topic --queues 3 --bindings 210", 1),
        ("--queue-type quorum", 1),
        ("--expiration 60000", 1),
        (f"--publishers 2 --queues 2 {DEDUPLICATED}", 1),
        ("--priorities 4 --prefetch 10 --queue-arg x-max-priority=3", 1),
        (f"--keys 7 --publishers 2 --queues 2 --consumers 4 {KEYED}", 1),
        ("--via reject --queues 2", 1),
        ("--via expiry --delay 30 --queues 2", 1),
        ("--via delay --delay 1 --delay-max 50 --queues 2", 1),
    ],
)
def test_every_message_arrives_and_is_acked(bench, channel, options, copies):
    report = bench.passes(f"--count 500 {options}")
    assert (report["confirmed"], report["delivered"]) == (500, 500 * copies)
    assert report["rate"] == pytest.approx(500 / report["seconds"], rel=0.01)
    assert 0 < report["delivery_p50_ms"] <= report["delivery_p99_ms"] <= report["delivery_max_ms"]
    assert counts(channel, bench.queue) == (0, 0)


def test_the_rate_limit_holds_and_the_warm_up_is_not_counted(bench):
    report = bench.passes("--rate 1000 --publishers 2 --warmup 0.2 --seconds 0.5")
    assert report["completed"] == report["delivered"] == 500
    assert report["seconds"] >= 0.499


def test_latency_counts_from_when_a_message_was_due(relayed):
    # Each send waits 20 ms for the last confirm, so the tenth is over 170 ms late.
    bench = relayed(on_method(Basic.Ack, lambda _: time.sleep(0.02)))
    assert bench.passes("--rate 1000 --window 1 --count 10")["delivery_max_ms"] > 170


def test_the_rate_waits_for_slow_deliveries(relayed):
    bench = relayed(on_method(Basic.Deliver, lambda _: time.sleep(0.01)))
    assert bench.passes("--count 30")["rate"] < 100


def test_a_body_may_be_cut_anywhere(relayed):
    def cut(kind, payload):
        pieces = (frame(BODY, payload[at : at + 7]) for at in range(0, len(payload), 7))
        return b"".join(pieces) if kind == BODY else None

    relayed(cut).passes("--count 20 --size 100")


def test_a_drain_checks_a_fill_and_leaves_some_unacked(bench, channel):
    shape = "--count 101 --publishers 3"
    bench.passes(f"--mode fill {shape}")
    await_ready(channel, bench.queue, 101)
    assert bench.passes(f"--mode drain {shape} --leave-unacked 10")["delivered"] == 101
    await_ready(channel, bench.queue, 10)


def test_an_append_needs_the_queue_and_keeps_what_it_holds(bench, channel):
    assert "404 NOT_FOUND" in bench.fails("--mode append --count 2")["error"]
    bench.passes("--mode fill --count 3")
    assert bench.passes("--mode append --count 2")["confirmed"] == 2
    await_ready(channel, bench.queue, 5)


def test_the_cpu_of_several_processes_is_summed(bench, broker):
    with subprocess.Popen(["sleep", str(PATIENCE_S)]) as sleeper:
        try:
            idle, busy = f"--broker-pid {sleeper.pid}", f"--broker-pid {broker.process.pid}"
            bench.passes("--count 500")
            alone = bench.passes(f"--count 500 {idle}")["broker_cpu_us"]
            assert bench.passes(f"--count 500 {idle} {busy} {idle}")["broker_cpu_us"] > alone == 0
        finally:
            sleeper.kill()
    assert f"no process {sleeper.pid}" in bench.fails(f"--count 1 {busy} {idle}")["error"]


def test_messages_carry_what_was_asked_for(bench, channel):
    bench.passes("--mode fill --count 40 --ids --priorities 3 --expiration 60000")
    sent = [channel.basic_get(bench.queue, auto_ack=True)[1] for _ in range(40)]
    assert len({properties.message_id for properties in sent}) == 40
    assert {(p.priority, p.expiration) for p in sent} == {(n, "60000") for n in range(3)}


def test_order_is_checked_within_each_priority(bench, broker):
    shape = "--count 40 --priorities 2"
    bench.passes(f"--mode fill {shape}")
    channel = broker.channel(confirm=True)
    publish(channel, bench.queue, *reversed(drain(channel, bench.queue)))
    assert faults(bench.fails(f"--mode drain {shape}")) == {"reordered": 38}


def test_order_is_checked_within_each_key(bench, broker):
    bench.passes("--mode fill --count 4 --keys 2")
    channel = broker.channel(confirm=True)
    a1, b1, a2, b2 = drain(channel, bench.queue)
    publish(channel, bench.queue, b1, b2, a2, a1)
    assert faults(bench.fails("--mode drain --count 4 --keys 2 --prefetch 1")) == {"reordered": 1}


def test_two_messages_of_a_key_in_flight_are_found(bench):
    bench.passes("--mode fill --count 5 --keys 3")
    report = bench.fails("--mode drain --count 5 --keys 3 --leave-unacked 1")
    assert faults(report) == {"overlapped": 2}


def test_only_the_first_of_a_stuck_key_may_come(bench):
    shape = "--count 60 --stuck 50 --keys 5"
    bench.passes(f"--mode fill {shape} {KEYED}")
    assert bench.passes(f"--mode drain {shape} --consumers 2")["completed"] == 11
    bench.passes(f"--mode fill {shape} --fresh")
    assert faults(bench.fails(f"--mode drain {shape} --ack-every 1"))["duplicated"] == 49


@pytest.mark.parametrize(("options", "taken"), [(DEDUPLICATED, 0), ("--ids", 12)])
def test_a_resend_counts_what_the_queues_take(bench, options, taken):
    shape = f"--count 102 --publishers 2 --queues 2 {options}"
    bench.passes(shape)
    report = bench.run(f"{shape} --mode resend --sample 10", int(taken > 0))
    assert (report["confirmed"], report["duplicated"]) == (12, taken)


def test_rejected_messages_are_counted(bench):
    assert bench.passes("--via reject --count 50")["rejected"] == 50


def test_lateness_leaves_out_the_delay(bench):
    report = bench.passes("--via delay --delay 300 --count 5")
    assert report["lateness_max_ms"] == pytest.approx(report["delivery_max_ms"] - 300, abs=0.01)


def test_an_early_message_is_found(bench):
    # The message's own TTL is the lower one, so it wins.
    report = bench.fails("--via expiry --delay 20000 --expiration 1 --count 5")
    assert faults(report) == {"early": 5}


def flipped(body, at):
    return body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :]


@pytest.mark.parametrize(
    ("tamper", "expected"),
    [
        (lambda a, b, c: [a, b, c], {}),
        (lambda a, b, c: [a, c], {"lost": 1}),
        (lambda a, b, c: [a, b], {"lost": 1}),
        (lambda a, b, c: [a, a, b, c], {"duplicated": 1}),
        (lambda a, b, c: [a, b, c, c], {"duplicated": 1}),
        (lambda a, b, c: [c, c, a, b], {"duplicated": 1, "reordered": 2}),
        (lambda a, b, c: [b, a, c], {"reordered": 1}),
        (lambda a, b, c: [a, flipped(b, 1023), c], {"damaged": 1}),
        (lambda a, b, c: [a, flipped(b, 10), c], {"damaged": 1, "lost": 1}),
        (lambda a, b, c: [a, b[:-1], c], {"damaged": 1}),
        (lambda a, b, c: [a, b[:16] + b[:15:-1], c], {"damaged": 1}),
        (lambda a, b, c: [a, b"", b"short", b, c], {"damaged": 2}),
    ],
)
def test_a_drain_finds_what_was_done_to_the_queue(bench, broker, tamper, expected):
    bench.passes("--mode fill --count 3")
    channel = broker.channel(confirm=True)
    publish(channel, bench.queue, *tamper(*drain(channel, bench.queue)))
    patience = 2 if "lost" in expected else PATIENCE_S
    report = bench.run(f"--mode drain --count 3 --timeout {patience}", int(bool(expected)))
    assert faults(report) == expected


def test_a_message_in_the_wrong_queue_is_found(bench, broker):
    bench.passes("--mode fill --count 2 --queues 2")
    channel = broker.channel(confirm=True)
    publish(channel, bench.queue, *drain(channel, f"{bench.name}.1"))
    report = bench.fails("--mode drain --count 2 --queues 2 --timeout 2")
    assert faults(report) == {"damaged": 1, "lost": 1}


def test_a_message_beyond_the_fill_is_found(bench):
    bench.passes("--mode fill --count 4")
    assert faults(bench.fails("--mode drain --count 3")) == {"unexpected": 1}


def test_loss_is_found_while_publishing(relayed):
    def swallow_deliveries(kind, payload):
        return on_method(Basic.Deliver, lambda _: b"")(kind, payload) if kind == METHOD else b""

    assert faults(relayed(swallow_deliveries).fails("--count 5 --timeout 2")) == {"lost": 5}


def test_nacks_are_counted(relayed):
    nack = struct.pack(">I", Basic.Nack.INDEX)
    bench = relayed(on_method(Basic.Ack, lambda payload: frame(METHOD, nack + payload[4:])))
    assert faults(bench.fails("--count 50")) == {"nacked": 50}


@pytest.mark.parametrize(
    ("instead_of_confirm", "error"),
    [
        (lambda payload: 2 * frame(METHOD, payload), "confirmed tag 1, which was not due"),
        (lambda _: method_frame(Basic.Ack(9)), "confirmed tag 9, which was not due"),
        (lambda _: b"", "stalled: nothing came for 2 s"),
        (lambda _: method_frame(Connection.Blocked("low on disk"), 0), "publishers: low on disk"),
        (
            lambda _: method_frame(Connection.Close(320, 'a "forced" end', 0, 0), 0),
            'closed the connection: 320 a "forced" end',
        ),
        (lambda _: b"HTTP/1.1 400 Bad Request\r\n", "no AMQP 0-9-1 frame"),
    ],
)
def test_a_broker_that_misbehaves_is_named(relayed, instead_of_confirm, error):
    bench = relayed(on_method(Basic.Ack, instead_of_confirm))
    report = bench.fails("--count 2 --window 1 --timeout 2")
    assert error in report["error"]
    assert report["lost"] == 0


def test_a_dropped_connection_is_named(relayed):
    def drop(_):
        raise ConnectionAbortedError

    assert "dropped the connection" in relayed(on_method(Basic.Ack, drop)).fails("")["error"]


def test_heartbeats_keep_idle_connections_open(bench):
    report = bench.passes("--mode idle --connections 50 --heartbeat 1 --hold 4")
    assert report["completed"] == 50


def test_missing_heartbeats_are_named(relayed):
    confirms = on_method(Basic.Ack, lambda _: b"")
    bench = relayed(lambda kind, payload: b"" if kind == HEARTBEAT else confirms(kind, payload))
    assert "missed three heartbeats" in bench.fails("--count 1 --heartbeat 1")["error"]


def test_old_messages_are_deleted_only_on_request(bench):
    bench.passes("--mode fill --count 5")
    assert "hold 5 messages" in bench.fails("--count 5")["error"]
    bench.passes("--count 5 --fresh")


def test_queues_are_declared_with_their_arguments(bench, channel):
    options = "--mode declare --queues 3 --queue-arg team=blue --queue-arg rank=3"
    assert bench.passes(options)["completed"] == 3
    assert counts(channel, f"{bench.name}.2") == (0, 0)
    assert "406 PRECONDITION_FAILED" in bench.fails(f"{options} --queue-arg x-expires=-1")["error"]


def test_refusals_are_quoted(bench):
    assert "403 ACCESS_REFUSED" in bench.fails("--password wrong")["error"]
    assert "404 NOT_FOUND" in bench.fails("--mode drain --count 1")["error"]
    assert "cannot connect" in Bench(free_ports(1)[0]).fails("")["error"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--size 15", "--size takes a number from 16"),
        ("--window=-1", "--window takes a number from 1"),
        ("--seconds nan", "--seconds takes 0 to"),
        ("--routing headers", "--routing takes direct|fanout|topic"),
        ("--queue-arg bare", "--queue-arg takes KEY=VALUE"),
        ("--mode drain", "needs --count"),
        ("--count 100 --leave-unacked 10 --prefetch 10", "--prefetch must be"),
        ("--via delay", "--delay goes with"),
        ("--via delay --delay 9 --delay-max 8", "--delay-max is below"),
        ("--via delay --delay 30000", "--timeout must be above the longest delay"),
        ("--via reject --routing fanout", "--via needs --routing direct"),
        ("--keys 2 --priorities 2", "exclude each other"),
        ("--keys 9000000 --publishers 2", "too many keys"),
        ("--mode resend --count 1", "--mode resend needs --ids"),
        ("--stuck 5 --keys 1 --count 9", "--stuck needs"),
        ("--broker-pid 0", "--broker-pid takes PID"),
        ("--broker-pid 1 " * 10, "9 times at most"),
        ("--speed 1", "unknown option '--speed'"),
        ("--size", "--size needs a value"),
    ],
)
def test_a_bad_command_line_is_refused(bench, options, complaint):
    done = subprocess.run(bench.command(options), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr
