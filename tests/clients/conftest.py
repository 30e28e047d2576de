"""Fixtures for tests that drive the real binary, or RabbitMQ with --peer-port."""

import contextlib
from pathlib import Path

import pytest

pytest.register_assert_rewrite("checking", "cluster", "harness", "orders", "steps", "wire")

from cluster import Cluster  # noqa: E402
from harness import Broker, Endpoint  # noqa: E402
from machine import run  # noqa: E402
from steps import QUEUE_TYPES, declare_queue, pause, rules  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--peer-port",
        type=int,
        help="test the RabbitMQ on this loopback port, to show that the tests expect what it does",
    )
    parser.addoption(
        "--through-follower",
        action="store_true",
        help="make the broker that tests share a follower in a cluster of three",
    )


def pytest_runtest_setup(item):
    if not item.config.getoption("--peer-port"):
        return
    if mark := item.get_closest_marker("holdfast_only"):
        pytest.skip(": ".join(["holdfast only", *mark.args]))
    if {"make_broker", "make_cluster"} & set(item.fixturenames):
        pytest.skip("holdfast only: needs a process of its own")


@pytest.fixture(scope="session")
def shared_broker(tmp_path_factory):
    with contextlib.closing(Broker(tmp_path_factory.mktemp("shared"))) as broker:
        yield broker


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("shared"))) as cluster:
        yield cluster


@pytest.fixture
def broker(request):
    """The broker that tests share. Use names of your own on it, and leave it running.

    A test that asks for `crash` gets one to itself.
    """
    if "crash" in request.fixturenames:
        yield request.getfixturevalue("own_broker")
        return
    if peer_port := request.config.getoption("--peer-port"):
        peer = Endpoint(peer_port)
        yield peer
        peer.disconnect()
        return
    # Started here, so that a crash fails the test that caused it and not all that follow.
    if request.config.getoption("--through-follower"):
        cluster = request.getfixturevalue("shared_cluster").start()
        follower = cluster.follower()
        # What the broker counts, it counts on the leader.
        follower.metrics = lambda: Broker.metrics(cluster.leader())
        yield follower
        follower.disconnect()
        for node in cluster.nodes:
            node.assert_alive()
        return
    shared = request.getfixturevalue("shared_broker")
    if shared.process is None:
        shared.start()
    yield shared
    shared.disconnect()
    shared.assert_alive()


@pytest.fixture
def make_broker(tmp_path_factory):
    """Makes brokers, not yet started, from Broker's options. Stops those that the test leaves."""
    with contextlib.ExitStack() as stack:

        def make(**options):
            broker = Broker(tmp_path_factory.mktemp("broker"), **options)
            return stack.enter_context(contextlib.closing(broker))

        yield make


@pytest.fixture
def own_broker(make_broker):
    """A started broker that this test alone uses."""
    return make_broker().start()


@pytest.fixture
def make_cluster(tmp_path_factory):
    """Makes clusters, not yet started, from Cluster's options. Stops them after the test."""
    with contextlib.ExitStack() as stack:

        def make(size=3, **options):
            cluster = Cluster(tmp_path_factory.mktemp("cluster"), size, **options)
            return stack.enter_context(contextlib.closing(cluster))

        yield make


@pytest.fixture
def cluster(make_cluster):
    """Three started nodes that this test alone uses."""
    return make_cluster().start()


@pytest.fixture(scope="session")
def disk_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("library") / "small_disk.so"
    run("gcc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("small_disk.c"))
    return library


@pytest.fixture
def small_cluster(make_cluster, disk_library):
    """As `cluster`, with files of 1 MiB, 4 MiB of retained journal, and `Node.disk_fault`."""
    return make_cluster(disk_library=disk_library).start()


@pytest.fixture
def connection(broker):
    return broker.connect()


@pytest.fixture
def channel(connection):
    return connection.channel()


@pytest.fixture
def wire(broker):
    return broker.wire()


@pytest.fixture
def queue(channel):
    """The name of a new durable queue."""
    return declare_queue(channel)


@pytest.fixture(params=QUEUE_TYPES)
def queue_type(request):
    return request.param


@pytest.fixture
def declare(channel, queue_type):
    """Declares queues from `rules` keywords. The test runs once for each type of queue.

    It puts `channel` in confirm mode, so that a publish is in its queue when it returns.
    """
    channel.confirm_delivery()
    return lambda **named: declare_queue(channel, arguments=rules(queue_type=queue_type, **named))


@pytest.fixture
def crash(own_broker):
    """`crash(channel)` is kill -9 and a start. It returns a new channel, in confirm mode."""

    def kill_and_start(channel, down_ms=0):
        # Acks are not confirmed, but a later declare-ok on their channel covers them.
        declare_queue(channel)
        own_broker.kill()
        pause(down_ms)
        return own_broker.start().channel(confirm=True)

    return kill_and_start
