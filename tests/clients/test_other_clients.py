"""Runs the amqplib, Java and Spring AMQP programs in node/ and java/."""

import shutil
import subprocess
from pathlib import Path

import pytest

from cluster import Node

# The first use of each client downloads its dependencies and builds it, which one process must do.
pytestmark = [pytest.mark.timeout(600), pytest.mark.xdist_group("other clients")]

NODE = Path(__file__).parent / "node"
JAVA = Path(__file__).parent / "java"
COMMON_SCENARIOS = [
    "confirm-each",
    "confirm-batches",
    "confirm-asynchronously",
    "manual-acks",
    "returns",
    "direct-reply",
    "large-bodies",
]


def run(command, timeout_s=60, **options):
    assert shutil.which(command[0]), f"this test needs `{command[0]}`, which is not installed"
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout_s, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(command, folder, sources):
    """Runs `command` beside `folder`, unless that was made after the last change to `sources`."""
    stamp = folder / ".built"
    if not stamp.exists() or stamp.stat().st_mtime < max(s.stat().st_mtime for s in sources):
        shutil.rmtree(folder, ignore_errors=True)
        run(command, timeout_s=500, cwd=folder.parent)
        stamp.touch()


@pytest.fixture(scope="session")
def node():
    build(["npm", "ci", "--no-audit"], NODE / "node_modules", [NODE / "package-lock.json"])
    return ["node", NODE / "scenarios.js"]


@pytest.fixture(scope="session")
def java():
    target = JAVA / "target"
    build(["mvn", "-B", "-q", "compile"], target, [JAVA / "pom.xml", *JAVA.rglob("*.java")])
    class_path = f"{target}/classes:{target}/dependency/*"
    return ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", class_path]


# amqplib has no transactions.
@pytest.mark.parametrize("scenario", [*COMMON_SCENARIOS, "headers", "channel-error"])
def test_amqplib(node, broker, scenario):
    assert run([*node, str(broker.amqp_port), scenario]) == "passed\n"


@pytest.mark.parametrize("scenario", [*COMMON_SCENARIOS, "transactions"])
def test_java(java, broker, scenario):
    assert run([*java, "holdfast.Scenarios", str(broker.amqp_port), scenario]) == "passed\n"


@pytest.mark.parametrize(
    "scenario",
    [
        "confirms-and-returns",
        "transactions",
        "manual-ack-listener",
        pytest.param("delay", marks=pytest.mark.holdfast_only("RabbitMQ needs a community plugin")),
    ],
)
def test_spring(java, broker, scenario):
    assert run([*java, "holdfast.SpringScenarios", str(broker.amqp_port), scenario]) == "passed\n"


def run_through(disturbance, command):
    """Calls `disturbance` once the program is ready for it."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
        try:
            assert program.stdout.readline() == "ready\n"
            disturbance()
            assert program.communicate(timeout=60)[0] == "passed\n"
        finally:
            program.kill()


@pytest.mark.holdfast_only
@pytest.mark.parametrize("kill", [False, True], ids=["sigterm", "kill"])
def test_java_recovers_by_itself_after_a_restart(java, own_broker, kill):
    command = [*java, "holdfast.Scenarios", str(own_broker.amqp_port), "recovery"]
    run_through(lambda: own_broker.restart(kill), command)


def ports_of(cluster):
    return ",".join(str(node.amqp_port) for node in cluster.nodes)


@pytest.mark.parametrize("end", [Node.stop, Node.kill], ids=["sigterm", "kill"])
def test_java_recovers_by_itself_in_a_cluster(java, cluster, end):
    command = [*java, "holdfast.Scenarios", ports_of(cluster), "recovery"]
    run_through(lambda: end(cluster.leader()), command)


def test_a_spring_listener_goes_on_in_a_cluster(java, cluster):
    command = [*java, "holdfast.SpringScenarios", ports_of(cluster), "fail-over"]
    run_through(lambda: cluster.leader().kill(), command)


def test_amqplib_reconnects_in_a_cluster(node, cluster):
    run_through(lambda: cluster.leader().kill(), [*node, ports_of(cluster), "fail-over"])
