"""holdfast check and --salvage on the folders of a cluster's nodes."""

import contextlib
import shutil
import struct

import pytest

from checking import (
    CLEAN,
    DAMAGED,
    UNFINISHED,
    check,
    flip,
    head,
)
from harness import eventually
from orders import BODY_SIZE, Orders
from steps import (
    MIB,
    publish,
)

pytestmark = pytest.mark.holdfast_only
pytest_plugins = ["checking"]


BASE_AT = 36
# More than the journal that a small cluster retains.
BACKLOG = 8 * MIB // BODY_SIZE


def assert_sound(node, message_count):
    member, verdict = check(node.data_dir, status=CLEAN).splitlines()
    assert member.startswith(f"member: node {node.id} of cluster ")
    assert verdict == f"sound: faults 0, queues 1, messages intact {message_count}, lost 0"


def segment_bases(node):
    """By the segments' numbers, from their headers."""
    bases = {}
    for path in sorted(node.data_dir.glob("*.seg")):
        # A running node removes files while we look.
        with contextlib.suppress(FileNotFoundError):
            bases[path] = struct.unpack_from(">Q", head(path), BASE_AT)[0]
    return bases


def synced_address(node):
    return int.from_bytes(head(node.data_dir / "synced")[4:])


def void_segments(node):
    """Those that start beyond a later one."""
    bases = segment_bases(node)
    return [
        path for path in bases if any(bases[path] > bases[later] for later in bases if later > path)
    ]


def strand_a_tail(cluster, orders):
    """Kills all nodes. Returns the leader, which alone has its last entries and segment."""
    leader, followers = cluster.await_whole().leader(), cluster.followers()
    channel = leader.channel()
    newest = max(segment_bases(leader))
    for node in followers:
        node.pause()
    # The first still fits the segment, and the second needs one of its own.
    publish(channel, orders.queue, b"stranded", b"stranded" * (MIB // 8))
    eventually(lambda: synced_address(leader) > segment_bases(leader)[newest] + MIB, "the write")
    for node in (leader, *followers):
        node.kill()
    return leader


def cut_a_tail(cluster, orders):
    """Returns a running node that has had a whole segment cut."""
    node = strand_a_tail(cluster, orders)
    for other in cluster.nodes:
        if other is not node:
            other.launch()
    orders.add(cluster.leader(), 3)
    cluster.start()
    return node


@pytest.fixture
def orders(small_cluster):
    return Orders(small_cluster[1]).add(small_cluster[1], 5)


def test_an_uncommitted_tail_is_sound(small_cluster, orders):
    leader = strand_a_tail(small_cluster, orders)
    for node in small_cluster.nodes:
        assert_sound(node, orders.confirmed + 2 * (node is leader))


@pytest.mark.parametrize("listed", [False, True])
def test_what_was_cut_is_neither_damage_nor_salvaged(small_cluster, orders, make_broker, listed):
    node = cut_a_tail(small_cluster, orders)
    orders.add(small_cluster.leader(), 2)
    small_cluster.await_whole()
    for each in (node, *(other for other in small_cluster.nodes if other is not node)):
        each.kill()
    void = void_segments(node)[0]
    if listed:
        # Alone, it keeps its journal for the others.
        eventually(node.launch().status, "its status")
        node.stop()
        cut = min(base for path, base in segment_bases(node).items() if path > void)
        assert struct.pack(">QQQ", int(void.stem), cut, cut) in head(node.data_dir / "checkpoint")
    assert_sound(node, orders.confirmed)
    copy = make_broker()
    check(node.data_dir, "--salvage", copy.data_dir, status=CLEAN)
    orders.check(copy.start())


@pytest.mark.parametrize("harm", ["header", "checkpoint"])
def test_a_cut_holds_in_a_damaged_folder(small_cluster, orders, make_broker, harm):
    node = cut_a_tail(small_cluster, orders)
    node.kill()
    if harm == "header":
        flip(min(path for path in segment_bases(node) if path > void_segments(node)[-1]), BASE_AT)
    else:
        (node.data_dir / "checkpoint").unlink()
    copy = make_broker()
    status = CLEAN if harm == "header" else DAMAGED
    report = check(node.data_dir, "--salvage", copy.data_dir, status=status)
    assert f"damaged: faults 1, queues 1, messages intact {orders.confirmed}, lost 0" in report
    orders.check(copy.start())


def wipe_a_follower(cluster, orders):
    orders.add(cluster[1], BACKLOG)
    node = cluster.await_whole().follower()
    node.kill()
    node.wipe()
    return node


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_copied_folder_is_sound(small_cluster, orders, end):
    node = wipe_a_follower(small_cluster, orders)
    orders.add(small_cluster.start().leader(), 2)
    small_cluster.await_whole()
    assert node.copied_bytes() > 0
    getattr(node, end)()
    assert_sound(node, orders.confirmed)


def test_half_a_copy_is_named_and_left_out(small_cluster, orders):
    node = wipe_a_follower(small_cluster, orders)
    with node.disk_fault("stall-copy"):
        node.launch()
        eventually(lambda: node.status() and node.copied_bytes() >= 5 * MIB, "half a copy")
        node.kill()
    copying, verdict = check(node.data_dir, status=CLEAN).splitlines()
    assert copying.startswith("copying: ")
    assert verdict == "sound: faults 0, queues 0, messages intact 0, lost 0"


@pytest.mark.parametrize("stage", ["in.commit", "in.cleared"])
def test_an_unfinished_change_over_is_no_damage(small_cluster, orders, tmp_path, stage):
    node = small_cluster.await_whole().follower()
    node.stop()
    for path in list(node.data_dir.iterdir()):
        path.rename(path.with_name(stage if path.name == "checkpoint" else f"in.{path.name}"))
    report = check(node.data_dir, "--salvage", tmp_path / "new", status=UNFINISHED)
    assert "no damage; start the node once" in report
    assert "fault:" not in report
    assert not (tmp_path / "new").exists()
    small_cluster.start()
    assert node.copied_bytes() == 0
    node.stop()
    assert_sound(node, orders.confirmed)


def test_an_identity_must_be_whole_and_fit_the_data(small_cluster, orders, stopped):
    node = small_cluster.await_whole().follower()
    node.stop()
    shutil.copy(node.data_dir / "member", stopped.data_dir)
    assert "fault: the data files are not those" in check(stopped.data_dir, status=DAMAGED)
    flip(node.data_dir / "member", 30)
    assert check(node.data_dir, status=DAMAGED).splitlines() == [
        "fault: member is damaged at byte 0: bad checksum",
        f"damaged: faults 1, queues 1, messages intact {orders.confirmed}, lost 0",
    ]


@pytest.mark.parametrize("with_checkpoint", [True, False])
def test_a_salvage_founds_a_new_cluster(
    small_cluster, orders, make_cluster, disk_library, with_checkpoint
):
    node = cut_a_tail(small_cluster, orders)
    for old in small_cluster.nodes:
        old.kill()
    if not with_checkpoint:
        (node.data_dir / "checkpoint").unlink()
    cluster = make_cluster(disk_library=disk_library)
    founder = cluster[2]
    status = CLEAN if with_checkpoint else DAMAGED
    check(node.data_dir, "--salvage", founder.data_dir, status=status)
    assert check(founder.data_dir, status=CLEAN).startswith("sound: ")
    orders.add(cluster.start().follower(), 3).check_own_copy(cluster, founder)
    cluster.await_whole()
    founder.kill()
    orders.add(cluster.leader(), 3).check_own_copy(cluster, cluster[1])
    orders.check_own_copy(cluster.start(), founder)
    founder.stop()
    assert_sound(founder, orders.confirmed)
