"""The ways to measure. Each gets a broker that has no data and is not yet started."""

import subprocess
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from . import generator, machine
from .brokers import Broker
from .model import HOLDFAST, KIB, BenchError, Figures, Settings, Steps

BODY_SIZE = KIB
PREFETCH = 1000
PEER_QUEUE_AGE_S = 6


class Procedure(ABC):
    # If so, the broker may be a RabbitMQ that is running, and has just served its other queue type.
    shares_peer: bool = False
    clustered: bool = False

    @abstractmethod
    def measure(self, settings: Settings, broker: Broker) -> Steps: ...

    def disk_needed(self, settings: Settings) -> int:
        return 0

    def files_needed(self, settings: Settings) -> int:
        return 0


@dataclass(frozen=True)
class Flow(Procedure):
    """Publishing and consuming at once."""

    options: str
    classic_options: str = field(default="", kw_only=True)
    shares_peer: bool = field(default=True, kw_only=True)

    def measure(self, settings: Settings, broker: Broker) -> Steps:
        options = f"--warmup {settings.warmup} --seconds {settings.seconds} {self.options}"
        if broker.queue_type == "classic":
            options += f" {self.classic_options}"
        if not broker.pid:
            broker.start()
            return {"": generator.run(settings, broker, options)}
        figures = generator.run(settings, broker, f"{options} --fresh")
        del figures["peak_mib"]  # It would cover the earlier run too.
        return {"": figures}


@dataclass(frozen=True)
class SlowSyncFlow(Flow):
    delay_ms: int

    def measure(self, settings: Settings, broker: Broker) -> Steps:
        library = broker.folder / "slow_sync.so"
        source = Path(__file__).with_name("slow_sync.c")
        command = ["gcc", "-O2", "-shared", "-fPIC", "-o", str(library), str(source)]
        subprocess.run(command, check=True)
        broker.environment["SLOW_SYNC_MS"] = str(self.delay_ms)
        # Relative to the broker's folder, since the loader splits this variable at spaces.
        broker.environment["LD_PRELOAD"] = f"./{library.name}"
        steps = super().measure(settings, broker)
        if steps[""]["confirm_p50_ms"] < self.delay_ms:
            raise BenchError("confirms came sooner than a slowed sync could have ended")
        return steps


def _transfer(settings: Settings, broker: Broker, mode: str, count: int) -> Figures:
    figures = generator.run(settings, broker, f"--mode {mode} --count {count} --size {BODY_SIZE}")
    return figures | {"body_mb_s": figures["rate"] * BODY_SIZE / 1e6}


@dataclass(frozen=True)
class Backlog(Procedure):
    """Fill, kill -9, restart, and drain from a cold cache."""

    count: int
    peer_count: int

    def disk_needed(self, settings: Settings) -> int:
        return settings.scaled(self.count) * BODY_SIZE * 3 // 2

    def measure(self, settings: Settings, broker: Broker) -> Steps:
        ours = broker.name == HOLDFAST
        count = settings.scaled(self.count if ours else self.peer_count)
        disk = machine.probe_disk(broker.folder, count * BODY_SIZE // 4) if ours else {}
        broker.start()
        fill = _transfer(settings, broker, "fill", count)
        if not ours:
            # A quorum queue that is killed just after its declaration comes back unusable.
            time.sleep(max(0, PEER_QUEUE_AGE_S - fill["seconds"]))
        ready_s = broker.restart()
        machine.evict(broker.data)
        drain = _transfer(settings, broker, "drain", count) | {"ready_s": ready_s}
        if ours:
            fill["disk_mb_s"], drain["disk_mb_s"] = disk["write"], disk["read"]
        return {"fill": fill, "drain": drain}


@dataclass(frozen=True)
class Reclaim(Procedure):
    """Disk use after a drain that leaves some messages unacked, their consumer still connected."""

    count: int
    leave_every: int

    def disk_needed(self, settings: Settings) -> int:
        return Backlog(self.count, 0).disk_needed(settings)

    def measure(self, settings: Settings, broker: Broker) -> Steps:
        count = settings.scaled(self.count)
        broker.start()
        _transfer(settings, broker, "fill", count)
        full_mib = machine.disk_use_mib(broker.data)
        options = f"--mode drain --count {count} --size {BODY_SIZE}"
        # What stays unacked takes up prefetch.
        options += f" --leave-unacked {self.leave_every}"
        options += f" --prefetch {PREFETCH + count // self.leave_every}"
        with generator.held(settings, broker, options) as figures:
            figures |= _settled_disk_use(broker.data, quiet_s=2 * settings.seconds)
        figures["disk_full_mib"] = full_mib
        figures["disk_left_percent"] = 100 * figures["disk_left_mib"] / full_mib
        return {"": figures}


def _settled_disk_use(folder: Path, quiet_s: float) -> Figures:
    """Waits until the folder has not shrunk for `quiet_s`."""
    began = shrunk_at = time.monotonic()
    least = machine.disk_use_mib(folder)
    while time.monotonic() - shrunk_at < quiet_s:
        time.sleep(0.2)
        if (now := machine.disk_use_mib(folder)) < least:
            least, shrunk_at = now, time.monotonic()
    return {"disk_left_mib": machine.disk_use_mib(folder), "disk_settled_s": shrunk_at - began}


@dataclass(frozen=True)
class Idle(Procedure):
    def measure(self, settings: Settings, broker: Broker) -> Steps:
        ready_s = broker.start()
        time.sleep(settings.warmup)
        return {"": {"ready_s": ready_s, "peak_mib": broker.peak_mib()}}


@dataclass(frozen=True)
class Connections(Procedure):
    count: int

    def files_needed(self, settings: Settings) -> int:
        return settings.scaled(self.count) + 1000

    def measure(self, settings: Settings, broker: Broker) -> Steps:
        broker.start()
        options = f"--mode idle --connections {settings.scaled(self.count)}"
        with generator.held(settings, broker, options) as figures:
            time.sleep(settings.warmup)
        return {"": figures}


@dataclass(frozen=True)
class Queues(Procedure):
    count: int

    def measure(self, settings: Settings, broker: Broker) -> Steps:
        broker.start()
        options = f"--mode declare --queues {settings.scaled(self.count)}"
        return {"": generator.run(settings, broker, options)}
