"""Runs the broker under test, and connects to it."""

import base64
import contextlib
import os
import signal
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

import pika

from wire import HOST, PATIENCE_S, Wire

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("HOLDFAST_BINARY", REPOSITORY / "build" / "holdfast")).resolve()


def eventually(condition, what, timeout_s=PATIENCE_S, pause_s=0.01):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
        time.sleep(pause_s)
    return value


def free_ports(count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def reserve_port():
    """Keeps other processes' sockets off a port, while a broker may still listen on it."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind((HOST, 0))
    return reservation


def _close(connection):
    # The test may have closed it, or made the broker close it.
    with contextlib.suppress(pika.exceptions.AMQPError):
        connection.close()


class Endpoint:
    """An AMQP port on loopback: holdfast's or RabbitMQ's."""

    def __init__(self, amqp_port):
        self.amqp_port = amqp_port
        self._connections = []

    def connect(self, **parameters):
        """A pika connection, which `disconnect` closes if the test does not."""
        connection = pika.BlockingConnection(
            pika.ConnectionParameters(
                HOST,
                self.amqp_port,
                socket_timeout=PATIENCE_S,
                stack_timeout=PATIENCE_S,
                **parameters,
            )
        )
        self._connections.append(connection)
        return connection

    def channel(self, confirm=False):
        """A channel on a connection of its own."""
        channel = self.connect().channel()
        if confirm:
            channel.confirm_delivery()
        return channel

    def dial(self):
        """A frame-level client that has sent nothing yet."""
        self._connections.append(Wire(self.amqp_port))
        return self._connections[-1]

    def wire(self, **tuning):
        """A frame-level client with channel 1 open."""
        return self.dial().log_in().tune(**tuning).open()

    def disconnect(self):
        while self._connections:
            # pika would wait for ever for an answer that a failed test never got.
            closer = threading.Thread(target=_close, args=[self._connections.pop()], daemon=True)
            closer.start()
            closer.join(5)


class Broker(Endpoint):
    """A holdfast process. It keeps its ports and data folder over restarts.

    `directory` takes the log and, unless `data_dir` is given, the data. `prefix` is a command
    that must `exec` the broker, so that signals reach it.
    """

    def __init__(self, directory, *, arguments=(), environment=None, prefix=(), data_dir=None):
        self._reservations = [reserve_port(), reserve_port()]
        amqp_port, self.http_port = (held.getsockname()[1] for held in self._reservations)
        super().__init__(amqp_port)
        self.data_dir = Path(data_dir or Path(directory) / "data")
        self.arguments = list(arguments)
        self.environment = dict(environment or {})
        self.prefix = list(prefix)
        self.process = None
        self._log = Path(directory) / "stderr.log"

    def launch(self):
        """Starts the process without waiting for it to be ready."""
        assert self.process is None, "the broker is already running"
        command = [*self.prefix, BINARY, "serve", "--data-dir", self.data_dir]
        command += ["--amqp-port", self.amqp_port, "--http-port", self.http_port, *self.arguments]
        # HOLDFAST_* variables are settings, and the caller's must not leak into a test.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HOLDFAST_")}
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stderr=log,
                env={"UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"}
                | inherited
                | self.environment,
            )
        return self

    def start(self):
        self.launch()
        eventually(self._ready, "the broker to be ready")
        return self

    def _ready(self):
        self.assert_alive()
        try:
            return self.http_get("/ready", login=None)[0] == 200
        except OSError:
            return False

    def assert_alive(self):
        if self.process.poll() is not None:
            raise AssertionError(f"the broker died with status {self.wait()}:\n{self.stderr()}")

    def wait(self):
        """Waits for the process to end, and returns its exit status."""
        process, self.process = self.process, None
        try:
            return process.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise AssertionError(f"the broker did not exit:\n{self.stderr()}") from None

    def _end(self, signal_number, expected_status):
        self.assert_alive()
        self.process.send_signal(signal_number)
        status = self.wait()
        assert status == expected_status, f"the broker exited with {status}:\n{self.stderr()}"

    def stop(self):
        """SIGTERM, which must end in exit status 0. The sanitizers report leaks this way."""
        self._end(signal.SIGTERM, 0)

    def kill(self):
        self._end(signal.SIGKILL, -signal.SIGKILL)

    def restart(self, kill=False):
        if kill:
            self.kill()
        else:
            self.stop()
        return self.start()

    def close(self):
        """Stops it if it should be running. Clients go second: a stuck broker would hang them."""
        try:
            if self.process is not None:
                self.stop()
        finally:
            self.disconnect()
            for held in self._reservations:
                held.close()

    def has_run(self):
        return self._log.exists()

    def stderr(self):
        """What all runs so far have logged."""
        return self._log.read_text(errors="replace")

    def http_get(self, path, login="guest:guest"):
        """Returns the status and the text of the answer."""
        request = urllib.request.Request(f"http://{HOST}:{self.http_port}{path}")
        if login:
            request.add_header(
                "Authorization", "Basic " + base64.b64encode(login.encode()).decode()
            )
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = without_proxy.open(request, timeout=PATIENCE_S)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return response.status, response.read().decode()

    def metrics(self):
        """The samples of /metrics, by name with labels, as in `name{label="value"}`."""
        status, text = self.http_get("/metrics")
        assert status == 200, text
        lines = [line for line in text.splitlines() if line and not line.startswith("#")]
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    def memory_bytes(self, field="VmRSS"):
        """A size from /proc/PID/status. VmHWM is the peak of VmRSS."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024

    def disk_bytes(self):
        total = 0
        for path in self.data_dir.rglob("*"):
            # Compaction removes files while we look.
            with contextlib.suppress(FileNotFoundError):
                total += path.stat().st_blocks * 512
        return total
