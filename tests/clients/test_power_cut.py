"""A power cut, staged on the real binary.

`kill -9` leaves the page cache, so it shows nothing about syncs. Here the data is on an ext4 image
mounted through a loop device. The image file has only what ext4 sent to its disk, so a copy of it
is that disk after a power cut.
"""

import contextlib
import os

import pytest

from harness import eventually
from load import Publisher, consume_in_order, ready_count
from machine import mounted, needs_root, run

pytestmark = [needs_root, pytest.mark.holdfast_only]


class Disk:
    """`folder` is the mounted file system, and a different path after each cut."""

    def __init__(self, scratch, mounts):
        self._scratch, self._mounts, self._cuts = scratch, mounts, 0
        run("mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_itable_init=0", self._image(), "1G")
        self._mount()

    def _image(self):
        return self._scratch / f"disk-{self._cuts}.img"

    def _mount(self):
        # Without the long interval, ext4 would commit by itself, maybe in the middle of the copy.
        folder = self._scratch / f"mount-{self._cuts}"
        self.folder = self._mounts.enter_context(
            mounted(self._image(), folder, "-o", "loop,commit=600")
        )

    def cut_power(self):
        before = self._image()
        self._cuts += 1
        run("cp", "--sparse=always", before, self._image())
        self._mounts.close()
        before.unlink()
        self._mount()


@pytest.fixture
def disk(tmp_path):
    with contextlib.ExitStack() as mounts:
        yield Disk(tmp_path, mounts)


def cut_and_restart(disk, broker):
    disk.cut_power()
    broker.data_dir = disk.folder / "new" / "data"
    broker.start()


@pytest.fixture
def node(disk, make_broker):
    return make_broker(data_dir=disk.folder / "new" / "data").start()


def test_the_staging_loses_what_was_not_synced(disk):
    with open(disk.folder / "file", "wb", buffering=0) as file:
        file.write(b"synced")
        os.fsync(file.fileno())
        file.write(b", and not synced")
    (disk.folder / "other").write_bytes(b"not synced")

    disk.cut_power()

    assert (disk.folder / "file").read_bytes() == b"synced"
    assert not (disk.folder / "other").exists()


def test_nothing_confirmed_is_lost_over_several_cuts_under_load(disk, node):
    node.channel().queue_declare("orders", durable=True)
    kept = 0
    for more in (1, 8_000, 500):
        with Publisher(node, "orders", first=kept) as publisher:
            eventually(lambda goal=kept + more: publisher.confirmed >= goal, "confirms", 120)
            node.kill()
            publisher.await_end()
        cut_and_restart(disk, node)
        kept = ready_count(node, "orders")
        assert publisher.confirmed <= kept <= publisher.sent
    consume_in_order(node, "orders", 0, kept)


def test_answered_declarations_and_commits_are_kept(disk, node):
    channel = node.channel()
    channel.exchange_declare("events", "fanout", durable=True)
    for queue in ("left", "right"):
        channel.queue_declare(queue, durable=True)
        channel.queue_bind(queue, "events")
    channel.tx_select()
    channel.basic_publish("events", "", b"before")
    channel.tx_commit()

    node.kill()
    cut_and_restart(disk, node)

    channel = node.channel(confirm=True)
    channel.basic_publish("events", "", b"after")
    for queue in ("left", "right"):
        bodies = [channel.basic_get(queue, auto_ack=True)[2] for _ in range(3)]
        assert bodies == [b"before", b"after", None]
