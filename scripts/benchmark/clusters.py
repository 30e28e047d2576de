"""Three nodes on loopback, which stand in for one broker."""

import json
import secrets
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import machine
from .brokers import Broker, Holdfast, RabbitMQ, RabbitMQSite
from .model import HOLDFAST, HOST, BenchError, Settings

NODE_IDS = (1, 2, 3)
# The generator's only queue.
QUEUE = "bench.0"


def _subfolder(folder: Path, node_id: int) -> Path:
    path = folder / f"node-{node_id}"
    path.mkdir()
    return path


class Cluster(Broker):
    """Clients reach the node that was last given to `enter`. CPU and memory are those of all."""

    def __init__(self, name: str, folder: Path, nodes: Sequence[Broker]) -> None:
        super().__init__(name, folder, nodes[0].amqp_port, nodes[0].queue_type)
        self.nodes = nodes

    @abstractmethod
    def leader(self) -> Broker:
        """The node that leads QUEUE, once every node is a voter that has caught up."""

    def follower(self, leader: Broker) -> Broker:
        return next(node for node in self.nodes if node is not leader)

    def enter(self, node: Broker) -> None:
        self.amqp_port = node.amqp_port

    def pids(self) -> list[int]:
        return [node.pid for node in self.nodes if node.pid]

    def peak_mib(self) -> float:
        return sum(node.peak_mib() for node in self.nodes)

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()
        super().kill()

    def output(self, lines: int = 0) -> str:
        return "\n".join(f"{node.folder.name}:\n{node.output(lines)}" for node in self.nodes)

    def check_alive(self) -> None:
        for node in self.nodes:
            node.check_alive()
        super().check_alive()

    def _launch(self) -> int:
        for node in self.nodes:
            node.start()
        return self.nodes[0].pid


class HoldfastNode(Holdfast):
    def status(self) -> dict[str, Any]:
        """Empty while the node gives none."""
        body = self.try_get("/api/cluster")
        return dict(json.loads(body)) if body else {}

    def term(self) -> int:
        for line in (self.try_get("/metrics") or b"").decode().splitlines():
            if line.startswith("holdfast_cluster_term "):
                return int(line.split()[1])
        raise BenchError(f"{self.folder.name} does not report holdfast_cluster_term")

    def _ready(self) -> bool:
        # It cannot serve before the others are up.
        return bool(self.status())


class HoldfastCluster(Cluster):
    def __init__(self, folder: Path, binary: Path) -> None:
        secret = folder / "secret"
        secret.touch(0o600)
        secret.write_text(secrets.token_hex(24))
        self._members = {n: HoldfastNode(_subfolder(folder, n), binary) for n in NODE_IDS}
        ports = zip(NODE_IDS, machine.free_ports(len(NODE_IDS)), strict=True)
        peers = ",".join(f"{node_id}={HOST}:{port}" for node_id, port in ports)
        for node_id, node in self._members.items():
            node.arguments += ["--node-id", str(node_id), "--peers", peers]
            node.arguments += ["--cluster-secret-file", str(secret)]
        super().__init__(HOLDFAST, folder, list(self._members.values()))

    def leader(self) -> Broker:
        self._await(self._whole)
        return self._members[self._members[NODE_IDS[0]].status()["leader_id"]]

    def term(self) -> int:
        return max(node.term() for node in self._members.values())

    def _whole(self) -> bool:
        views = [node.status() for node in self._members.values()]
        return (
            all(view.get("ready") for view in views)
            and len({(view["leader_id"], view["applied_index"]) for view in views}) == 1
            and all(
                member["role"] == "voter" and member["connected"] and not member["copying"]
                for view in views
                for member in view["members"]
            )
        )

    def _launch(self) -> int:
        pid = super()._launch()
        self._await(self._whole)
        return pid


class RabbitMQCluster(Cluster):
    def __init__(self, folder: Path) -> None:
        self._site = RabbitMQSite(folder)
        self._members: dict[str, RabbitMQ] = {}
        for node_id in NODE_IDS:
            name = f"bench{node_id}@localhost"
            node = RabbitMQ(_subfolder(folder, node_id), "quorum", name, self._site)
            self._members[name] = node
            # Each joins those before it.
            node.settings.append("cluster_formation.peer_discovery_backend = classic_config")
            node.settings += [
                f"cluster_formation.classic_config.nodes.{number} = {peer}"
                for number, peer in enumerate(self._members, 1)
            ]
        super().__init__("quorum", folder, list(self._members.values()))

    def leader(self) -> Broker:
        asked = next(iter(self._members.values()))
        rows = json.loads(asked.ask("rabbitmq-queues", "quorum_status", QUEUE))
        members = [dict(row) for row in rows]
        states = {m["Node Name"]: m["Raft State"] for m in members if m["Membership"] == "voter"}
        if sorted(states.values()) != ["follower"] * (len(NODE_IDS) - 1) + ["leader"]:
            raise BenchError(f"{QUEUE} does not have a voter on each node: {states}")
        return next(self._members[name] for name, state in states.items() if state == "leader")

    def _launch(self) -> int:
        self._start_port_mapper(self._site)
        return super()._launch()


def make_cluster(name: str, folder: Path, settings: Settings) -> Cluster:
    return HoldfastCluster(folder, settings.binary) if name == HOLDFAST else RabbitMQCluster(folder)
