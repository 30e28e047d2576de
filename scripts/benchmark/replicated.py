"""The ways to measure a cluster. A RabbitMQ cluster may have served other cases before."""

import shutil
import statistics
import time
from abc import abstractmethod
from dataclasses import dataclass

from . import generator, machine
from .brokers import Broker
from .clusters import NODE_IDS, Cluster, HoldfastCluster
from .model import HOLDFAST, MIB, BenchError, Figures, Settings, Steps
from .procedures import PEER_QUEUE_AGE_S, Procedure

FAILOVER_PATIENCE_S = 60
RETRY_PAUSE_S = 0.005
# A node keeps up to 4 GiB of its journal for the others, beside what is in use.
NODE_DISK_MIB = 6 * 1024
SPARE_DISK_MIB = 1024


def _enter_leader(settings: Settings, cluster: Cluster) -> Broker:
    """Makes the queue anew, and returns its leader."""
    generator.run(settings, cluster, "--mode declare --fresh")
    leader = cluster.leader()
    cluster.enter(leader)
    return leader


class ClusterProcedure(Procedure):
    clustered = True

    @abstractmethod
    def measure_cluster(self, settings: Settings, cluster: Cluster) -> Figures: ...

    def measure(self, settings: Settings, broker: Broker) -> Steps:
        assert isinstance(broker, Cluster)
        if new := not broker.pid:
            broker.start()
        figures = self.measure_cluster(settings, broker)
        if not new:
            figures.pop("peak_mib", None)  # It would cover the earlier cases too.
        return {"": figures}


@dataclass(frozen=True)
class ClusterFlow(ClusterProcedure):
    options: str
    through_follower: bool = False

    def measure_cluster(self, settings: Settings, cluster: Cluster) -> Figures:
        leader = _enter_leader(settings, cluster)
        if self.through_follower:
            cluster.enter(cluster.follower(leader))
        options = f"--warmup {settings.warmup} --seconds {settings.seconds} {self.options}"
        figures = generator.run(settings, cluster, options)
        if cluster.leader() is not leader:
            raise BenchError("the leader changed during the run")
        return figures


def _await_confirm(settings: Settings, node: Broker) -> None:
    deadline = time.monotonic() + FAILOVER_PATIENCE_S
    while True:
        try:
            generator.first_report(settings, node, "--mode append --count 1")
            return
        except BenchError:
            if time.monotonic() > deadline:
                raise
        time.sleep(RETRY_PAUSE_S)


def _fail_over(settings: Settings, cluster: Cluster, load_s: float) -> float:
    leader = _enter_leader(settings, cluster)
    with generator.interrupted(settings, cluster):
        time.sleep(load_s)
        began = time.monotonic()
        leader.send_kill()
        _await_confirm(settings, cluster.follower(leader))
        outage_s = time.monotonic() - began
    leader.restart()
    cluster.leader()
    return outage_s


@dataclass(frozen=True)
class Failover(ClusterProcedure):
    """From kill -9 of the leader under load to a confirm on a new connection to another node."""

    rounds: int
    peer_rounds: int

    def measure_cluster(self, settings: Settings, cluster: Cluster) -> Figures:
        if cluster.name == HOLDFAST:
            rounds, load_s = self.rounds, settings.seconds / 2
        else:
            rounds, load_s = settings.scaled(self.peer_rounds), PEER_QUEUE_AGE_S
        outages = [_fail_over(settings, cluster, load_s) for _ in range(rounds)]
        return {
            "failover_s": statistics.median(outages),
            "failover_min_s": min(outages),
            "failover_max_s": max(outages),
            "failovers": rounds,
        }


@dataclass(frozen=True)
class Steady(ClusterProcedure):
    """Counts the elections under a long full load."""

    seconds: int

    def disk_needed(self, settings: Settings) -> int:
        return (len(NODE_IDS) * NODE_DISK_MIB + SPARE_DISK_MIB) * MIB

    def measure_cluster(self, settings: Settings, cluster: Cluster) -> Figures:
        assert isinstance(cluster, HoldfastCluster)
        _enter_leader(settings, cluster)
        first_term = cluster.term()
        disk_peak_mib = 0.0

        def watch_disk() -> None:
            nonlocal disk_peak_mib
            disk_peak_mib = max(disk_peak_mib, machine.disk_use_mib(cluster.folder))
            short = shutil.disk_usage(cluster.folder).free < SPARE_DISK_MIB * MIB
            if short or disk_peak_mib > len(NODE_IDS) * NODE_DISK_MIB:
                raise BenchError(f"stopped to spare the disk, with {disk_peak_mib:,.0f} MiB used")

        try:
            options = f"--seconds {settings.scaled(self.seconds)}"
            figures = generator.run(settings, cluster, options, watch_disk)
        except BenchError as error:
            # A new leader closes the generator's connections.
            cluster.check_alive()
            raise BenchError(f"{error}; elections: {cluster.term() - first_term}") from error
        return figures | {"elections": cluster.term() - first_term, "disk_peak_mib": disk_peak_mib}
