"""The faults. Each strikes as its `with` block starts, and is mended as it ends."""

import contextlib
import signal
from collections.abc import Callable
from typing import NamedTuple


@contextlib.contextmanager
def kill(victim, _others):
    victim.kill()
    yield
    victim.launch()


@contextlib.contextmanager
def terminate(victim, _others):
    victim.stop()
    yield
    victim.launch()


@contextlib.contextmanager
def pause(victim, _others):
    victim.pause()
    yield
    victim.resume()


@contextlib.contextmanager
def wipe(victim, _others):
    victim.kill()
    victim.wipe()
    yield
    victim.launch()


@contextlib.contextmanager
def _dropping(routes):
    for sender, receiver in routes:
        sender.reach(receiver, False)
    yield
    for sender, receiver in routes:
        sender.reach(receiver, True)


def _both_ways(node, others):
    return [route for other in others for route in ((node, other), (other, node))]


def isolate(victim, others):
    return _dropping(_both_ways(victim, others))


def mute(victim, others):
    return _dropping([(victim, other) for other in others])


def deafen(victim, others):
    return _dropping([(other, victim) for other in others])


def cut_link(victim, others):
    return _dropping(_both_ways(victim, others[:1]))


@contextlib.contextmanager
def cut_power(victim, others):
    nodes = [victim, *others]
    # No node may outlive another by long enough to sync what it has.
    for node in nodes:
        node.process.send_signal(signal.SIGSTOP)
    for node in nodes:
        node.kill()
    for node in nodes:
        node.disk.cut_power()
    for node in nodes:
        node.launch()
    yield


class Fault(NamedTuple):
    name: str
    strike: Callable
    on_leader: bool = True


# A run takes these first and in this order, so that a short one has each kind.
ESSENTIAL = [
    Fault("kill -9 the leader", kill),
    Fault("pause the leader", pause),
    Fault("isolate the leader", isolate),
    Fault("cut the power of all", cut_power),
    Fault("drop packets to the leader", deafen),
    Fault("SIGTERM the leader", terminate),
    Fault("wipe the leader", wipe),
    Fault("drop packets from a follower", mute, on_leader=False),
]
FAULTS = [
    *ESSENTIAL,
    Fault("drop packets from the leader", mute),
    Fault("cut one link of the leader", cut_link),
    Fault("kill -9 a follower", kill, on_leader=False),
    Fault("pause a follower", pause, on_leader=False),
    Fault("isolate a follower", isolate, on_leader=False),
    Fault("drop packets to a follower", deafen, on_leader=False),
    Fault("SIGTERM a follower", terminate, on_leader=False),
    Fault("wipe a follower", wipe, on_leader=False),
]


def schedule(chance):
    """Without end. After the first few, each round has every fault, and the worst ones twice."""
    yield from ESSENTIAL
    deck = FAULTS + ESSENTIAL[:4]
    while True:
        yield from chance.sample(deck, len(deck))
