"""Nodes that are new, wiped, damaged or far behind catch up while the others serve."""

import pytest

from harness import eventually
from orders import BODY_SIZE, Orders, persistently
from steps import MIB, declare_queue, publish, rules

# Three times the journal that a small cluster retains.
BACKLOG = 12 * MIB // BODY_SIZE


@pytest.fixture
def cluster(small_cluster):
    return small_cluster


@pytest.fixture
def orders(cluster):
    return Orders(cluster[1])


def wipe(node, _orders):
    node.wipe()


def damage_journal(node, orders):
    """In its tail, which recovery reads."""
    node.damage(orders.body(orders.confirmed - 2)[:64])


def damage_checkpoint(node, _orders):
    path = node.data_dir / "checkpoint"
    path.write_bytes(bytes(path.stat().st_size))


def remove_segments(node, _orders):
    for path in node.data_dir.glob("*.seg"):
        path.unlink()


def harms(*functions):
    return pytest.mark.parametrize("harm", functions, ids=lambda harm: harm.__name__)


def catch_up_under_load(cluster, orders, node):
    """Starts `node`, which must copy its peers' files and then hold all that they do."""
    with orders.flowing(cluster.running()):
        node.launch()
        cluster.await_whole()
        orders.await_more()
    assert node.copied_bytes() > 0
    orders.check_own_copy(cluster, node)


def test_new_nodes_copy_the_backlog_and_outlive_the_old(cluster, orders):
    orders.add(cluster[1], BACKLOG)
    with orders.flowing(cluster.running()):
        added = [cluster.add_node() for _ in range(2)]
        cluster.await_whole()
    assert all(node.copied_bytes() >= BACKLOG * BODY_SIZE for node in added)
    for node in cluster.nodes[:2]:
        node.kill()
    orders.add(added[0], 1).check_own_copy(cluster, added[1])


@harms(wipe, damage_journal, damage_checkpoint, remove_segments)
def test_a_harmed_node_is_repaired_at_its_start(cluster, orders, harm):
    orders.add(cluster[1], 8)
    node = cluster.await_whole().leader()
    node.kill()
    harm(node, orders)
    catch_up_under_load(cluster, orders, node)


def overflow(channel):
    """Journal files with no live messages go, once they are too old to be retained."""
    queue = declare_queue(channel, arguments=rules(max_length=1))
    publish(channel, queue, *[bytes(BODY_SIZE)] * BACKLOG)


def follower_left_behind(cluster, orders, count):
    node = cluster.follower()
    node.stop()
    orders.add(cluster.leader(), count)
    persistently([cluster.leader()], overflow)
    return node


def test_a_node_far_behind_copies(cluster, orders):
    catch_up_under_load(cluster, orders, follower_left_behind(cluster, orders, 8))


def test_a_voter_whose_copy_lacks_room_blocks_no_publisher(cluster, orders):
    node = follower_left_behind(cluster, orders, BACKLOG)
    leader = cluster.leader()
    with node.disk_fault("short"), node.disk_fault("stall-copy"):
        await_half_a_copy(node.launch())
        eventually(lambda: leader.members()[node.id]["disk_short"], "the leader to know")
        orders.add(leader, 8)
    orders.check_own_copy(cluster, node)


def test_a_node_a_little_behind_needs_only_the_journal(cluster, orders):
    node = cluster.follower()
    node.kill()
    orders.add(cluster.leader(), 20)
    orders.check_own_copy(cluster.start(), node)
    assert node.copied_bytes() == 0


def test_damage_that_a_leader_meets_is_repaired_and_never_served(cluster, orders):
    orders.add(cluster[1], BACKLOG)
    node = cluster.await_whole().follower()
    # So that it has nothing in memory.
    node.restart()
    cluster.await_whole().make_leader(node)
    (file, *_) = node.damage(orders.body(3)[:64])

    orders.check(node)
    node.await_log(f"{file.name} is damaged")
    eventually(node.copied_bytes, "a copy")
    orders.add(node, 1).check_own_copy(cluster, node)


def wiped_follower(cluster, orders):
    orders.add(cluster[1], BACKLOG)
    node = cluster.await_whole().follower()
    node.kill()
    node.wipe()
    return node


def await_half_a_copy(node):
    eventually(lambda: node.status() and node.copied_bytes() >= 5 * MIB, "half a copy")
    assert list(node.data_dir.glob("in.*"))


def test_a_copy_resumes_after_a_crash(cluster, orders):
    node = wiped_follower(cluster, orders)
    with node.disk_fault("stall-copy"):
        await_half_a_copy(node.launch())
        node.kill()
    cluster.start()
    assert 0 < node.copied_bytes() < BACKLOG * BODY_SIZE
    assert not list(node.data_dir.glob("in.*"))
    orders.check_own_copy(cluster, node)


def test_a_source_keeps_nothing_that_came_and_went_during_a_copy(cluster, orders):
    node = wiped_follower(cluster, orders)
    source = cluster.leader()
    with node.disk_fault("stall-copy"):
        await_half_a_copy(node.launch())
        for _ in range(3):
            persistently([source], overflow)
        # The backlog and the retained journal are 16 of them, and 36 more were written.
        eventually(lambda: len(list(source.data_dir.glob("*.seg"))) < 28, "segments to go")
    orders.check_own_copy(cluster, node)


def test_a_copy_ends_although_its_source_restarts(cluster, orders):
    node = wiped_follower(cluster, orders)
    others = cluster.running()
    with node.disk_fault("stall-copy"):
        await_half_a_copy(node.launch())
        for other in others:
            other.kill()
        for other in others:
            other.launch()
        orders.add(others[0], 20)
    orders.check_own_copy(cluster, node)


@harms(wipe, damage_journal)
@pytest.mark.parametrize("first_back", ["stale", "sound"])
def test_a_harmed_node_makes_no_majority(cluster, orders, harm, first_back):
    """Its vote would elect the node that lacks what only it and one other had confirmed."""
    sound, (harmed, stale) = cluster.leader(), cluster.followers()
    stale.kill()
    orders.add(sound, 8)
    for node in (sound, harmed):
        node.kill()
    harm(harmed, orders)

    harmed.launch()
    {"stale": stale, "sound": sound}[first_back].launch()
    cluster.assert_unready()

    cluster.start()
    for node in (stale, harmed):
        orders.check_own_copy(cluster, node)
