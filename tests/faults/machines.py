"""A cluster whose nodes each have a network and a disk of their own.

Nothing here is taken down again: scripts/faults runs it in namespaces that end with it.
"""

import contextlib
import ctypes
import fcntl
import os
import struct
from pathlib import Path

from cluster import Cluster, Node
from harness import eventually
from machine import CLONE_NEWNET, run

# Small, so that segments roll often and a node soon falls behind the journal that others retain.
DISK_SIZE = "256M"
IN_MEMORY = Path("/run")
EXT4_IOC_SHUTDOWN, WITHOUT_FLUSHING = 0x8004587D, 2
NOBODYS_MAC = "02:00:00:00:00:ff"

_libc = ctypes.CDLL(None, use_errno=True)


def _set_network(namespace):
    if _libc.setns(namespace.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), f"cannot enter {namespace.name}")


class Disk:
    """ext4 on a loop device."""

    def __init__(self, name):
        self._image, self.folder = IN_MEMORY / f"{name}.img", IN_MEMORY / name
        self._image.touch()
        run("mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_itable_init=0", self._image, DISK_SIZE)
        self.folder.mkdir()
        self._mount()

    def _mount(self):
        # The long interval keeps ext4 from making durable what the node did not sync.
        run("mount", "-o", "loop,commit=600", self._image, self.folder)

    def cut_power(self):
        """Drops all that ext4 has not yet sent to its device."""
        assert self.folder.is_mount()
        witness = self.folder / "not synced"
        witness.touch()
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, struct.pack("I", WITHOUT_FLUSHING))
        finally:
            os.close(descriptor)
        run("umount", self.folder)
        self._mount()
        assert not witness.exists(), "the staged power cut kept what was not synced"


class Machine(Node):
    """Its clients run inside its network, so they reach it even when its peers do not."""

    def __init__(self, directory, node_id):
        self._name = f"node-{node_id}"
        self._namespace = Path("/run/netns", self._name)
        self.disk = Disk(self._name)
        enter = ["nsenter", f"--net={self._namespace}"]
        super().__init__(directory, node_id, data_dir=self.disk.folder / "data", prefix=enter)
        # From the range kept for documentation.
        self.host, self.mac = f"192.0.2.{node_id}", f"02:00:00:00:00:{node_id:02x}"
        self.address = f"{self.host}:{self.cluster_port}"

        run("ip", "netns", "add", self._name)
        inner_end = ["name", "eth0", "address", self.mac, "netns", self._name]
        run("ip", "link", "add", self._name, "type", "veth", "peer", *inner_end)
        run("ip", "link", "set", self._name, "master", "switch", "up")
        self._ip("address", "add", f"{self.host}/24", "dev", "eth0")
        self._ip("link", "set", "eth0", "up")
        self._ip("link", "set", "lo", "up")

    def _ip(self, *words):
        with self.inside():
            run("ip", *words)

    @contextlib.contextmanager
    def inside(self):
        """The sockets that this thread makes meanwhile are on this machine."""
        with open("/proc/thread-self/ns/net") as home, self._namespace.open() as namespace:
            _set_network(namespace)
            try:
                yield
            finally:
                _set_network(home)

    def reach(self, other, reachable):
        """Packets for a wrong hardware address vanish, and their sender is not told."""
        mac = other.mac if reachable else NOBODYS_MAC
        self._ip("neighbour", "replace", other.host, "lladdr", mac, "dev", "eth0")

    def http_get(self, *arguments, **options):
        with self.inside():
            return super().http_get(*arguments, **options)

    def status(self):
        with self.inside():
            return super().status()


class Site(Cluster):
    node_class = Machine

    def __init__(self, directory):
        run("ip", "link", "set", "lo", "up")
        run("ip", "link", "add", "switch", "up", "type", "bridge")
        super().__init__(directory)

    def leader_by_its_own_word(self):
        """Unlike `leader`, it does not wait for the others to agree."""

        def claimant():
            claims = ((node, node.status() or {}) for node in self.nodes)
            return next((node for node, said in claims if said.get("leader_id") == node.id), None)

        return eventually(claimant, "a leader")
