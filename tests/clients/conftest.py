"""Fixtures for tests that drive the real binary, or RabbitMQ with --peer-port."""

import contextlib

import pytest

pytest.register_assert_rewrite("harness", "steps", "wire")

from harness import Broker, Endpoint  # noqa: E402
from steps import declare_queue  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--peer-port",
        type=int,
        help="test the RabbitMQ on this loopback port, to show that the tests expect what it does",
    )


def pytest_runtest_setup(item):
    own_process = item.get_closest_marker("holdfast_only") or "make_broker" in item.fixturenames
    if own_process and item.config.getoption("--peer-port"):
        pytest.skip("holdfast only")


@pytest.fixture(scope="session")
def shared_broker(tmp_path_factory):
    with contextlib.closing(Broker(tmp_path_factory.mktemp("shared"))) as broker:
        yield broker


@pytest.fixture
def broker(request):
    """The broker that tests share. Use names of your own on it, and leave it running."""
    if peer_port := request.config.getoption("--peer-port"):
        peer = Endpoint(peer_port)
        yield peer
        peer.disconnect()
        return
    shared = request.getfixturevalue("shared_broker")
    # Started here, so that a crash fails the test that caused it and not all that follow.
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
