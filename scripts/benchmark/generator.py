"""Runs `holdfast bench` against a broker."""

import contextlib
import json
import select
import subprocess
from collections.abc import Callable, Iterator

from .brokers import Broker
from .model import HOST, BenchError, Figures, Settings

# A peer may be silent for long while it recovers or flushes a backlog.
STALL_S = 120
HOLD_S = 3600
WATCH_EVERY_S = 1
FAULTS = (
    "lost",
    "duplicated",
    "reordered",
    "damaged",
    "unexpected",
    "nacked",
    "early",
    "overlapped",
    "unconfirmed",
)


@contextlib.contextmanager
def _launch(settings: Settings, broker: Broker, options: str) -> Iterator[subprocess.Popen[str]]:
    command = [str(settings.binary), "bench", "--json", "--timeout", str(STALL_S)]
    command += ["--host", HOST, "--port", str(broker.amqp_port)]
    command += [f"--broker-pid={pid}" for pid in broker.pids()]
    command += ["--queue-type", broker.queue_type, *options.split(), *settings.generator_options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _read_report(process: subprocess.Popen[str]) -> Figures:
    assert process.stdout is not None and process.stderr is not None
    line = process.stdout.readline()
    if not line:
        complaint = process.stderr.read().strip()
        raise BenchError(f"holdfast bench exited with status {process.wait()}: {complaint}")
    report = json.loads(line)
    if not report.pop("ok"):
        counts = [f"{name} {value}" for name, value in report.items() if value and name in FAULTS]
        raise BenchError(", ".join(filter(None, [*counts, " ".join(report["error"].split())])))
    del report["error"]
    return {name: float(value) for name, value in report.items()}


def run(
    settings: Settings, broker: Broker, options: str, watch: Callable[[], None] | None = None
) -> Figures:
    """The generator's figures, and the broker's peak memory so far. `watch` may raise to stop."""
    with _launch(settings, broker, options) as process:
        assert process.stdout is not None
        while watch and not select.select([process.stdout], [], [], WATCH_EVERY_S)[0]:
            watch()
        figures = _read_report(process)
        _, complaint = process.communicate()
        if process.returncode != 0:
            raise BenchError(f"after its report, {complaint.strip()}")
    return figures | {"peak_mib": broker.peak_mib()}


def first_report(settings: Settings, broker: Broker, options: str) -> Figures:
    """Returns as soon as the generator has reported, and does not let it say goodbye."""
    with _launch(settings, broker, options) as process:
        return _read_report(process)


@contextlib.contextmanager
def interrupted(settings: Settings, broker: Broker) -> Iterator[None]:
    """Full load, until the block kills the node that takes it."""
    with _launch(settings, broker, f"--seconds {HOLD_S}") as process:
        yield
        report = json.loads(process.communicate()[0] or "{}")
    if not report.get("confirmed"):
        raise BenchError(f"there was no load to interrupt: {report.get('error', 'no report')}")
    if faults := [name for name in FAULTS if report[name] and name != "unconfirmed"]:
        raise BenchError(f"before the kill, messages were {', '.join(faults)}")


@contextlib.contextmanager
def held(settings: Settings, broker: Broker, options: str) -> Iterator[Figures]:
    """As `run`, but the connections stay open for the block, and until the broker is killed."""
    with _launch(settings, broker, f"{options} --hold {HOLD_S}") as process:
        figures = _read_report(process)
        yield figures
        if process.poll() is not None:
            raise BenchError("holdfast bench lost a connection that it was to hold")
        figures["peak_mib"] = broker.peak_mib()
        broker.kill()
