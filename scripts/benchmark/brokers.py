"""Starts and ends private brokers, which listen on loopback only."""

import base64
import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path

from . import machine
from .model import HOLDFAST, HOST, BenchError, Settings

# A classic queue takes minutes to recover a large backlog.
START_PATIENCE_S = 900
EXIT_PATIENCE_S = 30
RABBITMQ_PREFIX = (
    Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "holdfast-peers" / "rabbitmq"
)
RABBITMQ_SERVER = RABBITMQ_PREFIX / "lib/rabbitmq/sbin/rabbitmq-server"


def rabbitmq_version() -> str | None:
    """The version that is installed, if it is a 4.2."""
    records = RABBITMQ_PREFIX.glob("conda-meta/rabbitmq-server-4.2.*.json")
    return next((record.name.split("-")[2] for record in records), None)


def install_rabbitmq() -> None:
    command = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(RABBITMQ_PREFIX)]
    command += ["--channel", "conda-forge", "rabbitmq-server=4.2.*"]
    subprocess.run(command, stdout=2, check=True)


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Broker(ABC):
    """One broker with a folder of its own. It keeps its ports and data over a restart."""

    def __init__(self, name: str, folder: Path, amqp_port: int, queue_type: str) -> None:
        self.name = name
        self.folder = folder
        self.data = folder / "data"
        self.amqp_port = amqp_port
        self.queue_type = queue_type
        self.environment: dict[str, str] = {}
        self.pid = 0
        self._log = folder / "output.log"
        self._processes: list[subprocess.Popen[bytes]] = []

    @abstractmethod
    def _launch(self) -> int:
        """Returns the id of the serving process, once that is ready."""

    def start(self) -> float:
        """Returns the seconds from launch to ready."""
        self._log.write_bytes(b"")
        began = time.monotonic()
        self.pid = self._launch()
        return time.monotonic() - began

    def kill(self) -> None:
        """kill -9, for all that `start` started."""
        while self._processes:
            process = self._processes.pop()
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        # The server may be a grandchild, and holds its ports and files until it is gone.
        deadline = time.monotonic() + EXIT_PATIENCE_S
        while self.pid and machine.is_running(self.pid) and time.monotonic() < deadline:
            time.sleep(0.01)
        self.pid = 0

    def restart(self) -> float:
        """kill -9, then as `start`."""
        self.kill()
        return self.start()

    def peak_mib(self) -> float:
        self._check_alive()
        return machine.proc_mib(f"/proc/{self.pid}/status", "VmHWM")

    def output(self) -> str:
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    def _spawn(self, command: list[str], environment: Mapping[str, str]) -> int:
        with self._log.open("ab") as log:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env={**environment, **self.environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._processes.append(process)
        return process.pid

    def _check_alive(self) -> None:
        for process in self._processes:
            if process.poll() is not None:
                raise BenchError(f"the broker exited with status {process.returncode}")

    def _await(self, ready: Callable[[], bool]) -> None:
        began = time.monotonic()
        while not ready():
            self._check_alive()
            waited = time.monotonic() - began
            if waited > START_PATIENCE_S:
                raise BenchError(f"the broker was not ready after {START_PATIENCE_S} s")
            # Fine enough for a start of milliseconds, and no burden on one of minutes.
            time.sleep(min(0.1, 0.001 + waited / 100))


class Holdfast(Broker):
    def __init__(self, folder: Path, binary: Path) -> None:
        amqp_port, self._http_port = machine.free_ports(2)
        super().__init__(HOLDFAST, folder, amqp_port, "classic")
        self._binary = binary

    def _launch(self) -> int:
        command = [str(self._binary), "serve", "--data-dir", str(self.data)]
        command += ["--amqp-port", str(self.amqp_port), "--http-port", str(self._http_port)]
        # The caller's HOLDFAST_* variables would be settings, and the defaults are under test.
        pid = self._spawn(command, {"PATH": os.defpath})
        self._await(self._ready)
        return pid

    def delayed_count(self, exchange: str) -> int:
        status, body = self._get(f"/api/exchanges/%2F/{exchange}/delayed?limit=1")
        if status != http.client.OK:
            raise BenchError(f"listing the delayed messages gave status {status}")
        return int(json.loads(body)["count"])

    def _get(self, path: str) -> tuple[int, bytes]:
        login = {"Authorization": f"Basic {base64.b64encode(b'guest:guest').decode()}"}
        with contextlib.closing(http.client.HTTPConnection(HOST, self._http_port, 5)) as connection:
            connection.request("GET", path, headers=login)
            response = connection.getresponse()
            return response.status, response.read()

    def _ready(self) -> bool:
        try:
            return self._get("/ready")[0] == http.client.OK
        except (OSError, http.client.HTTPException):
            return False


class RabbitMQ(Broker):
    """Default settings, with no plugins."""

    def __init__(self, folder: Path, queue_type: str) -> None:
        amqp_port, self._mapper_port, self._node_port = machine.free_ports(3)
        super().__init__(queue_type, folder, amqp_port, queue_type)

    def _launch(self) -> int:
        folder = self.folder
        (folder / "plugins").write_text("[].\n")
        (folder / "env.conf").write_text("")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.default = {HOST}:{self.amqp_port}\n"
            f"distribution.listener.interface = {HOST}\n"
        )
        environment = {
            "PATH": f"{RABBITMQ_PREFIX / 'bin'}:{os.defpath}",
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(self._mapper_port),
            "RABBITMQ_NODENAME": "bench@localhost",
            "RABBITMQ_DIST_PORT": str(self._node_port),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
            ),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "env.conf"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.data),
            "RABBITMQ_LOG_BASE": str(folder / "log"),
            "RABBITMQ_PID_FILE": str(folder / "pid"),
        }
        # Left to Erlang, the port mapper would become a daemon that outlives the run.
        self._spawn([str(RABBITMQ_PREFIX / "bin/epmd")], environment)
        self._await(lambda: _accepts(self._mapper_port))
        self._spawn([str(RABBITMQ_SERVER)], environment)
        self._await(lambda: "completed with" in self.output() and _accepts(self.amqp_port))
        return int((folder / "pid").read_text())


def make_broker(name: str, folder: Path, settings: Settings) -> Broker:
    return Holdfast(folder, settings.binary) if name == HOLDFAST else RabbitMQ(folder, name)
