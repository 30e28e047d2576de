"""Nodes become a cluster, keep strangers out, and start from a single node or a survivor."""

import base64
import contextlib
import random
import socket

import pytest

from cluster import holdfast, peers_of
from harness import HOST, PATIENCE_S, eventually
from orders import Orders
from steps import KIB, MIB
from wire import PROTOCOL_HEADER


@pytest.mark.parametrize("size", [3, 5])
def test_every_node_serves_the_same_queues(make_cluster, size):
    cluster = make_cluster(size).start()
    assert len({node.status()["cluster_id"] for node in cluster.nodes}) == 1
    orders = Orders(cluster.follower())
    for node in cluster.nodes:
        assert sorted(node.members()) == list(range(1, size + 1))
        orders.add(node, 2)
    for node in cluster.nodes:
        orders.check(node)


def test_a_follower_carries_a_large_message(cluster):
    first, second = cluster.followers()
    Orders(first, body_size=12 * MIB).add(first, 2).check(second)


def test_the_first_start_waits_for_every_node(make_cluster):
    cluster = make_cluster()
    for node in cluster.nodes[:2]:
        node.launch()
    cluster.assert_unready()
    Orders(cluster.start()[3]).add(cluster[1], 1).check(cluster[2])


# ---- Strangers ----


def test_a_wrong_secret_is_refused_on_both_sides(cluster, tmp_path):
    wrong = tmp_path / "secret"
    wrong.touch(0o600)
    wrong.write_text(cluster.secret[::-1])
    stranger = cluster[3]
    stranger.stop()
    orders = Orders(cluster[1]).add(cluster[1], 3)

    stranger.belongs(peers_of(cluster.nodes), wrong).launch()
    for node in cluster.nodes:
        node.await_log("wrong cluster secret")
    assert not stranger.ready()
    assert not cluster[1].members()[3]["connected"]

    stranger.stop()
    stranger.belongs(peers_of(cluster.nodes), cluster.secret_file).launch()
    orders.check_own_copy(cluster, stranger)


def test_a_folder_of_another_cluster_is_refused_and_kept(make_cluster, cluster):
    other = make_cluster().start()
    theirs = Orders(other[1], "theirs").add(other[1], 3)
    other.await_whole()[3].stop()
    ours = Orders(cluster[1], "ours").add(cluster[1], 3)
    stranger = cluster[3]
    stranger.stop()

    stranger.data_dir = other[3].data_dir
    stranger.launch()
    for node in cluster.nodes:
        node.await_log("another cluster")
    assert not stranger.ready()
    stranger.stop()

    ours.add(cluster[2], 1).check(cluster[1])
    theirs.check_own_copy(other.start(), other[3])


GARBAGE = [
    b"GET / HTTP/1.1\r\n\r\n".ljust(KIB),
    PROTOCOL_HEADER.ljust(KIB),
    bytes(KIB),
    b"\xff" * KIB,
    *(random.Random(seed).randbytes(64 * KIB) for seed in range(4)),
]


def test_garbage_on_the_cluster_port_closes_only_its_connection(cluster):
    orders = Orders(cluster[1])
    for node in cluster.nodes:
        with socket.create_connection((HOST, node.cluster_port)) as unfinished:
            unfinished.sendall(b"\0")
            for garbage in GARBAGE:
                with (
                    socket.create_connection((HOST, node.cluster_port), PATIENCE_S) as stranger,
                    contextlib.suppress(ConnectionError),
                ):
                    stranger.sendall(garbage)
                    while stranger.recv(KIB):
                        pass
            orders.add(node, 1)
    orders.check(cluster.await_whole().follower())


def test_the_secret_is_never_sent_stored_or_logged(make_cluster, tmp_path):
    calls = "trace=write,writev,sendto,sendmsg,sendmmsg"
    tracer = ["strace", "-Dff", "--seccomp-bpf", "-xx", "-s", MIB, "-e", calls]
    # LeakSanitizer cannot work in a process that is traced.
    environment = {"ASAN_OPTIONS": "detect_leaks=0"}
    cluster = make_cluster(prefix=[*tracer, "-o", tmp_path / "trace"], environment=environment)
    orders = Orders(cluster.start().follower(), body_size=32).add(cluster[1], 1)
    for node in cluster.await_whole().nodes:
        node.metrics()
    for node in cluster.nodes:
        node.stop()

    def spelled(data):
        return "".join(f"\\x{byte:02x}" for byte in data)

    written = "".join(path.read_text() for path in tmp_path.glob("trace.*"))
    assert spelled(orders.body(0)) in written, "the trace missed what the nodes send each other"
    secret = cluster.secret.encode()
    for form in (secret, bytes.fromhex(cluster.secret), base64.b64encode(secret)):
        assert spelled(form[:16]) not in written
    for path in (path for node in cluster.nodes for path in node.data_dir.iterdir()):
        assert secret not in path.read_bytes()
    assert cluster.secret not in cluster.logs()


# ---- From a single node ----


def fill_alone(node, count):
    """Leaves `node` stopped, with the data of a single node and its flags as they were."""
    flags = node.arguments
    orders = Orders(node.stands_alone().start()).add(node, count)
    node.stop()
    node.arguments = flags
    return orders


def test_a_cluster_forms_around_the_node_that_has_data(make_cluster, disk_library):
    cluster = make_cluster(disk_library=disk_library)
    orders = fill_alone(cluster[2], 100)
    orders.add(cluster.start()[1], 5)
    cluster.await_whole()[2].kill()
    orders.check_own_copy(cluster, cluster[3])


def test_a_single_node_grows_while_it_serves(make_cluster, disk_library):
    cluster = make_cluster(1, disk_library=disk_library)
    orders = fill_alone(cluster[1], 100)
    with orders.flowing([cluster.start()[1]]):
        for _ in range(2):
            cluster.add_node()
            cluster.await_whole()
            orders.await_more()
    cluster.await_whole()[1].kill()
    orders.check_own_copy(cluster, cluster[3])


def test_two_nodes_with_data_form_no_cluster(make_cluster):
    cluster = make_cluster()
    kept = {node: fill_alone(node, node.id) for node in cluster.nodes[:2]}
    for node in cluster.nodes:
        node.launch()
    cluster.assert_unready()
    for node, orders in kept.items():
        node.stop()
        orders.check(node.stands_alone().start())


def test_a_cluster_does_not_overwrite_a_single_nodes_data(cluster):
    node = cluster[3]
    node.stop()
    node.wipe()
    orders = fill_alone(node, 3)
    node.launch().await_log("start it with an empty folder")
    assert not node.ready()
    node.stop()
    orders.check(node.stands_alone().start())


# ---- Back to a single node ----


def test_a_members_folder_is_refused_without_the_flags(cluster):
    orders = Orders(cluster[1]).add(cluster[1], 3)
    node = cluster[3]
    node.stop()
    flags, logged = node.arguments, len(node.stderr())
    assert node.stands_alone().launch().wait() == 1
    assert "--peers" in node.stderr()[logged:]
    node.arguments = flags
    orders.check_own_copy(cluster.start(), node)


def test_a_survivor_recovers_from_the_loss_of_the_majority(small_cluster):
    cluster = small_cluster
    orders = Orders(cluster[1]).add(cluster[1], 50)
    survivor = cluster.await_whole().follower()
    lost = [node for node in cluster.nodes if node is not survivor]
    for node in lost:
        node.kill()
    for node in lost:
        node.wipe()
        node.launch()
    eventually(lambda: not survivor.ready(), "the survivor to miss the others")
    cluster.assert_unready()

    for node in cluster.nodes:
        node.stop()
    done = holdfast("cluster", "recover", "--data-dir", survivor.data_dir, "--accept-data-loss")
    assert done.returncode == 0, done.stderr
    for node in lost:
        node.wipe()

    orders.add(cluster.start().follower(), 5)
    cluster.await_whole()
    survivor.kill()
    orders.check_own_copy(cluster, lost[1])
