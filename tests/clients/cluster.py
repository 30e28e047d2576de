"""Clusters of real processes on loopback.

def test_something(cluster):  # Three nodes that serve. See also `make_cluster`.
    cluster.leader().kill()
    channel = cluster.await_ready().follower().channel(confirm=True)
"""

import contextlib
import http.client
import os
import secrets
import shutil
import signal
import subprocess
import time
from pathlib import Path

import api
from harness import BINARY, HOST, PATIENCE_S, Broker, eventually, reserve_port


def peers_of(nodes):
    return ",".join(node.entry for node in nodes)


class Node(Broker):
    """A broker with an id and a port for its peers. It is a single node until it `belongs`.

    `disk_library` is the fixture of that name.
    """

    def __init__(self, directory, node_id, disk_library=None, **options):
        super().__init__(directory, **options)
        self._directory = Path(directory)
        if disk_library:
            self.environment |= {"LD_PRELOAD": str(disk_library), "DISK_FAULTS": str(directory)}
        self._reservations.append(reserve_port())
        self.id = node_id
        self.cluster_port = self._reservations[-1].getsockname()[1]
        self.address = f"{HOST}:{self.cluster_port}"
        self.paused = False
        self._own_arguments = list(self.arguments)

    def __repr__(self):
        return f"node {self.id}"

    @property
    def entry(self):
        return f"{self.id}={self.address}"

    def belongs(self, peers, secret_file):
        """Sets the cluster flags of later starts. `peers` is the text of --peers."""
        flags = ["--node-id", self.id, "--peers", peers, "--cluster-secret-file", secret_file]
        self.arguments = self._own_arguments + flags
        return self

    def stands_alone(self):
        """Later starts have no cluster flags."""
        self.arguments = list(self._own_arguments)
        return self

    @property
    def running(self):
        return self.process is not None and not self.paused

    def ready(self):
        """Whether /ready gives 200. It fails if the process has died."""
        return self._ready()

    def status(self):
        """This node's own /api/cluster, or None while it gives no such answer."""
        self.assert_alive()
        with contextlib.suppress(OSError, http.client.HTTPException):
            status, answer = api.call(self, "GET", "/api/cluster")
            return answer if status == 200 else None
        return None

    def members(self):
        """The members as this node sees them, by id."""
        status = eventually(self.status, f"the status of {self}")
        return {member["id"]: member for member in status["members"]}

    def command(self, *words):
        """Runs `holdfast cluster WORDS` against this node, and returns the finished process."""
        return holdfast("cluster", *words, "--url", f"http://{HOST}:{self.http_port}")

    def await_log(self, text):
        def logged():
            return text in self.stderr() or self.assert_alive()

        eventually(logged, f"{self} to log {text!r}")

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.paused = True

    def resume(self):
        self.process.send_signal(signal.SIGCONT)
        self.paused = False

    def kill(self):
        self.paused = False
        super().kill()

    def wipe(self):
        assert self.process is None, f"{self} is running"
        shutil.rmtree(self.data_dir)

    def damage(self, content):
        """Flips a bit in each stored copy of the bytes `content`. Returns those files."""
        damaged = []
        for path in sorted(self.data_dir.iterdir()):
            # A running node removes files while we look.
            with contextlib.suppress(FileNotFoundError), path.open("r+b", buffering=0) as file:
                position = file.readall().find(content)
                if position >= 0:
                    os.pwrite(file.fileno(), bytes([content[0] ^ 1]), position)
                    os.fsync(file.fileno())
                    damaged.append(path)
        assert damaged, f"{self} does not have {content[:40]!r}"
        return damaged

    @contextlib.contextmanager
    def disk_fault(self, name):
        """One of the faults in small_disk.c."""
        switch = self._directory / name
        switch.touch()
        try:
            yield
        finally:
            switch.unlink()

    def copied_bytes(self):
        return self.metrics()["holdfast_cluster_copied_bytes_total"]

    def close(self):
        if self.paused:
            self.resume()
        super().close()


def holdfast(*words):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("HOLDFAST_")}
    command = [str(word) for word in (BINARY, *words)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=2 * PATIENCE_S, env=inherited
    )


class Cluster:
    """`size` nodes with the ids 1 and on, not yet started. `options` are Broker's, for each.

    Where the methods look at nodes, they mean those in `nodes` that run and are not paused.
    """

    node_class = Node

    def __init__(self, directory, size=3, **options):
        self.directory = Path(directory)
        self.secret = secrets.token_hex(24)
        self.secret_file = self.directory / "secret"
        self.secret_file.touch(0o600)
        self.secret_file.write_text(self.secret + "\n")
        self._options = options
        self._made = []
        self.nodes = [self.make_node() for _ in range(size)]
        for node in self.nodes:
            node.belongs(peers_of(self.nodes), self.secret_file)

    def __getitem__(self, node_id):
        return next(node for node in self._made if node.id == node_id)

    def make_node(self, **options):
        """A node with the next id. It has no cluster flags, and is not among `nodes`."""
        node_id = len(self._made) + 1
        directory = self.directory / f"node-{node_id}"
        directory.mkdir()
        self._made.append(self.node_class(directory, node_id, **self._options | options))
        return self._made[-1]

    def new_node(self, **options):
        """A node with the flags to join, now among `nodes`. It is neither started nor added."""
        self.nodes.append(self.make_node(**options))
        return self.nodes[-1].belongs(peers_of(self.nodes), self.secret_file)

    def add_node(self, **options):
        """Starts a new node and has the cluster add it. `await_whole` waits for its vote."""
        asked = self.leader()
        node = self.new_node(**options).launch()
        target = api.path("cluster", "members", node.id)

        def added():
            return api.call(asked, "PUT", target, {"address": node.address})[0] < 300

        eventually(added, f"{node} to be added", pause_s=0.1)
        return node

    def start(self):
        """Starts the nodes that are down, and waits until the cluster is whole."""
        for node in self.nodes:
            if node.process is None:
                node.launch()
        return self.await_whole()

    def running(self):
        return [node for node in self.nodes if node.running]

    def _serving_leader(self):
        nodes = self.running()
        named = {(node.status() or {}).get("leader_id") for node in nodes}
        return next((node for node in nodes if named == {node.id} and node.ready()), None)

    def leader(self):
        """Waits for a leader that serves, and that all nodes name."""
        return eventually(self._serving_leader, "a leader", pause_s=0.02)

    def followers(self):
        leader = self.leader()
        return [node for node in self.running() if node is not leader]

    def follower(self):
        return self.followers()[0]

    def await_ready(self):
        """Waits until each node would serve its clients."""

        def ready():
            return self._serving_leader() and all(node.ready() for node in self.running())

        eventually(ready, "all nodes to be ready", pause_s=0.02)
        return self

    def await_whole(self):
        """Waits until each node is ready, votes, and has applied all that is committed now."""
        goal = eventually(self.leader().status, "the leader's status")["applied_index"]

        def sound(node):
            status = node.status()
            if not status or not status["ready"] or status["applied_index"] < goal:
                return False
            members = {member["id"]: member for member in status["members"]}
            return all(
                (seen := members.get(other.id))
                and seen["role"] == "voter"
                and seen["connected"]
                and not (seen["copying"] or seen["damaged"])
                for other in self.running()
            )

        eventually(lambda: all(map(sound, self.running())), "all nodes to catch up", pause_s=0.02)
        return self.await_ready()

    def assert_unready(self, duration_s=1.5):
        """No node gets ready or leads, for the time of some elections."""
        eventually(lambda: all(node.status() for node in self.running()), "the HTTP ports")
        deadline = time.monotonic() + duration_s
        while time.monotonic() < deadline:
            for node in self.running():
                assert not node.ready(), f"{node} is ready"
                assert node.status()["leader_id"] != node.id, f"{node} leads"
            time.sleep(0.05)

    def make_leader(self, node):
        """Transfers leadership to `node`, and returns it."""

        def leads():
            leader = self.leader()
            if leader is not node:
                api.call(leader, "POST", "/api/cluster/transfer-leader", {"id": node.id})
            return leader is node

        eventually(leads, f"{node} to lead", pause_s=0.1)
        self.await_ready()
        return node

    def logs(self):
        started = [node for node in self._made if node.has_run()]
        return "\n".join(f"---- {node} ----\n{node.stderr()}" for node in started)

    def close(self):
        """Stops all nodes. pytest shows their logs if the test failed."""
        with contextlib.ExitStack() as stack:
            stack.callback(lambda: print(self.logs()))
            for node in self._made:
                stack.callback(node.close)
