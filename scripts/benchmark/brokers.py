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
RABBITMQ_TOOLS = RABBITMQ_PREFIX / "lib/rabbitmq/sbin"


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


class RabbitMQSite:
    """What the nodes of one RabbitMQ share: a port mapper, and a home folder for their cookie."""

    def __init__(self, home: Path) -> None:
        (self.mapper_port,) = machine.free_ports(1)
        self.environment = {
            "PATH": f"{RABBITMQ_PREFIX / 'bin'}:{os.defpath}",
            "HOME": str(home),
            "LC_ALL": "C.UTF-8",
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(self.mapper_port),
            # This reaches the tools too, and the short-lived nodes that look for peers.
            "ERL_FLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        }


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

    def send_kill(self) -> None:
        """kill -9, for all that `start` started."""
        for process in self._processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)

    def kill(self) -> None:
        """As `send_kill`, and waits for the end."""
        self.send_kill()
        while self._processes:
            self._processes.pop().wait()
        # The server may be a grandchild, and holds its ports and files until it is gone.
        deadline = time.monotonic() + EXIT_PATIENCE_S
        while self.pid and machine.is_running(self.pid) and time.monotonic() < deadline:
            time.sleep(0.01)
        self.pid = 0

    def restart(self) -> float:
        """kill -9, then as `start`."""
        self.kill()
        return self.start()

    def pids(self) -> list[int]:
        return [self.pid]

    def peak_mib(self) -> float:
        self.check_alive()
        return machine.proc_mib(f"/proc/{self.pid}/status", "VmHWM")

    def output(self, lines: int = 0) -> str:
        """The last `lines` of the log, or all of it."""
        text = self._log.read_text(errors="replace") if self._log.exists() else ""
        return "\n".join(text.splitlines()[-lines:])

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

    def _start_port_mapper(self, site: RabbitMQSite) -> None:
        # Left to Erlang, it would become a daemon that outlives the run.
        self._spawn([str(RABBITMQ_PREFIX / "bin/epmd")], site.environment)
        self._await(lambda: _accepts(site.mapper_port))

    def check_alive(self) -> None:
        for process in self._processes:
            if process.poll() is not None:
                raise BenchError(f"the broker exited with status {process.returncode}")

    def _await(self, ready: Callable[[], bool]) -> None:
        began = time.monotonic()
        while not ready():
            self.check_alive()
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
        self.arguments = ["--amqp-port", str(amqp_port), "--http-port", str(self._http_port)]

    def _launch(self) -> int:
        command = [str(self._binary), "serve", "--data-dir", str(self.data), *self.arguments]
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

    def try_get(self, path: str) -> bytes | None:
        try:
            status, body = self._get(path)
        except (OSError, http.client.HTTPException):
            return None
        return body if status == http.client.OK else None

    def _ready(self) -> bool:
        return self.try_get("/ready") is not None


class RabbitMQ(Broker):
    """Default settings, with no plugins. Whoever passes a `site` runs its port mapper."""

    def __init__(
        self,
        folder: Path,
        queue_type: str,
        node_name: str = "bench@localhost",
        site: RabbitMQSite | None = None,
    ) -> None:
        amqp_port, self._node_port = machine.free_ports(2)
        super().__init__(queue_type, folder, amqp_port, queue_type)
        self.settings = [
            f"listeners.tcp.default = {HOST}:{amqp_port}",
            f"distribution.listener.interface = {HOST}",
        ]
        self._node_name = node_name
        self._alone = site is None
        self._site = site or RabbitMQSite(folder)

    def ask(self, tool: str, *words: str) -> str:
        """What one of RabbitMQ's command-line tools prints, as JSON."""
        port = str(machine.free_ports(1)[0])
        ports = {"RABBITMQ_CTL_DIST_PORT_MIN": port, "RABBITMQ_CTL_DIST_PORT_MAX": port}
        command = [str(RABBITMQ_TOOLS / tool), *words, "--formatter", "json"]
        done = subprocess.run(
            command, cwd=self.folder, env=self._variables() | ports, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise BenchError(f"{tool} failed: {' '.join((done.stdout + done.stderr).split())}")
        return done.stdout

    def _variables(self) -> dict[str, str]:
        folder = self.folder
        return self._site.environment | {
            "RABBITMQ_NODENAME": self._node_name,
            "RABBITMQ_DIST_PORT": str(self._node_port),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "env.conf"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.data),
            "RABBITMQ_LOG_BASE": str(folder / "log"),
            "RABBITMQ_PID_FILE": str(folder / "pid"),
        }

    def _launch(self) -> int:
        folder = self.folder
        (folder / "plugins").write_text("[].\n")
        (folder / "env.conf").write_text("")
        (folder / "rabbitmq.conf").write_text("\n".join([*self.settings, ""]))
        if self._alone:
            self._start_port_mapper(self._site)
        self._spawn([str(RABBITMQ_TOOLS / "rabbitmq-server")], self._variables())
        self._await(lambda: "completed with" in self.output() and _accepts(self.amqp_port))
        return int((folder / "pid").read_text())


def make_broker(name: str, folder: Path, settings: Settings) -> Broker:
    return Holdfast(folder, settings.binary) if name == HOLDFAST else RabbitMQ(folder, name)
