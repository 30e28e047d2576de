"""The command line of scripts/bench."""

import argparse
import contextlib
import dataclasses
import os
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from . import brokers, clusters, machine, report
from .cases import ALONE, CASES, EVERY_BROKER, HALF_OF_PLAIN, PLAIN_CASE, Case
from .model import HOLDFAST, ROOT, BenchError, Settings

QUICK_SCALE = 0.01
LOG_LINES_SHOWN = 15


def say(text: str) -> None:
    print(f"==> {text}", file=sys.stderr, flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measures holdfast and RabbitMQ 4.2, one at a time, on loopback.",
        epilog="cases:\n" + "\n".join(f"  {case.name:18}{case.title}" for case in CASES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="default: all but cluster-steady")
    add("--brokers", default=",".join(EVERY_BROKER), metavar="LIST", help="default: %(default)s")
    add("--seconds", type=float, metavar="S", help="length of a timed run; default: 4")
    add("--scale", type=float, metavar="X", help="multiplies backlogs, connections and queues")
    add("--quick", action="store_true", help=f"--seconds 1 --scale {QUICK_SCALE}")
    add("--binary", type=Path, metavar="FILE", help="measure this holdfast, and do not build")
    add("--dir", type=Path, default=ROOT / "build/bench", help="for the data and the JSON")
    add("--options", default="", metavar="TEXT", help="more options for each `holdfast bench`")
    arguments = parser.parse_intermixed_args()
    arguments.brokers = arguments.brokers.split(",")
    if unknown := set(arguments.cases) - {case.name for case in CASES}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}; --help lists them")
    if unknown := set(arguments.brokers) - set(EVERY_BROKER):
        parser.error(f"no such broker: {', '.join(sorted(unknown))}")
    if arguments.seconds is None:
        arguments.seconds = 1 if arguments.quick else 4
    if arguments.scale is None:
        arguments.scale = QUICK_SCALE if arguments.quick else 1
    if not (arguments.seconds > 0 and arguments.scale > 0):
        parser.error("--seconds and --scale must be above 0")
    return arguments


def missing_prerequisites(settings: Settings, cases: list[Case], with_peer: bool) -> list[str]:
    missing = []
    if with_peer and not brokers.rabbitmq_version() and not shutil.which("micromamba"):
        missing.append(
            "micromamba, to install RabbitMQ 4.2 from conda-forge (or use --brokers holdfast)"
        )
    disk = max(case.procedure.disk_needed(settings) for case in cases)
    if shutil.disk_usage(settings.scratch).free < disk:
        missing.append(f"{disk / 1e9:.0f} GB free in {settings.scratch} (or use --dir or --scale)")
    files = max(case.procedure.files_needed(settings) for case in cases)
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < files:
        missing.append(f"a hard limit of {files} open files (ulimit -Hn, or use --scale)")
    return missing


def prepare(settings: Settings, cases: list[Case], with_peer: bool, build: bool) -> None:
    settings.scratch.mkdir(parents=True, exist_ok=True)
    missing = missing_prerequisites(settings, cases, with_peer)
    if not build and not os.access(settings.binary, os.X_OK):
        missing.append(f"the program {settings.binary}")
    if missing:
        raise BenchError("missing: " + "; ".join(missing))
    if build:
        subprocess.run([ROOT / "scripts/build"], check=True)
    if with_peer and not brokers.rabbitmq_version():
        say(f"Installing RabbitMQ in {brokers.RABBITMQ_PREFIX}")
        brokers.install_rabbitmq()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


def measure(settings: Settings, outcome: report.Outcome, broker: brokers.Broker) -> None:
    began, name = time.monotonic(), broker.name
    try:
        outcome.results[name] = outcome.case.procedure.measure(settings, broker)
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        outcome.errors[name] = str(error)
        say(f"FAILED: {error}\n{broker.output(LOG_LINES_SHOWN)}")
    rates = [f"{f['rate']:,.0f}/s, " for f in outcome.results.get(name, {}).values() if "rate" in f]
    say(f"{outcome.case.name} on {name}: {''.join(rates)}took {time.monotonic() - began:.0f} s")


@contextlib.contextmanager
def new_broker(settings: Settings, name: str, clustered: bool) -> Iterator[brokers.Broker]:
    make = clusters.make_cluster if clustered else brokers.make_broker
    with tempfile.TemporaryDirectory(prefix=f"{name}-", dir=settings.scratch) as folder:
        broker = make(name, Path(folder), settings)
        try:
            yield broker
        finally:
            broker.kill()
    os.sync()


def measure_on_new_broker(settings: Settings, outcome: report.Outcome, names: list[str]) -> None:
    """Takes the first of `names`, and the next too if one RabbitMQ can serve both."""
    name = names.pop(0)
    with new_broker(settings, name, outcome.case.procedure.clustered) as broker:
        measure(settings, outcome, broker)
        shared = outcome.case.procedure.shares_peer and name != HOLDFAST
        if shared and names and name not in outcome.errors:
            os.sync()
            broker.name = broker.queue_type = names.pop(0)
            measure(settings, outcome, broker)


def measure_on_peer_cluster(settings: Settings, waiting: list[report.Outcome]) -> None:
    """Takes cases from `waiting` until one fails, which may leave the cluster in any state."""
    with new_broker(settings, "quorum", clustered=True) as cluster:
        while waiting:
            outcome = waiting.pop(0)
            measure(settings, outcome, cluster)
            if cluster.name in outcome.errors:
                return
            os.sync()


def choose_cases(names: list[str]) -> list[Case]:
    """With the plain case, on holdfast alone, if only a target asks for it."""
    cases = [case for case in CASES if case.name in names or not (names or case.only_when_named)]
    plain = next(case for case in CASES if case.name == PLAIN_CASE)
    if plain not in cases and any(HALF_OF_PLAIN in case.targets for case in cases):
        cases.insert(0, dataclasses.replace(plain, targets=[], brokers=ALONE))
    return cases


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(
        binary=(arguments.binary or ROOT / "build/holdfast").resolve(),
        scratch=arguments.dir.resolve(),
        seconds=arguments.seconds,
        warmup=min(1, arguments.seconds / 4),
        scale=arguments.scale,
        generator_options=tuple(shlex.split(arguments.options)),
    )
    cases = choose_cases(arguments.cases)
    outcomes = [report.Outcome(case) for case in cases]
    for outcome in outcomes:
        outcome.plain = next((o.results for o in outcomes if o.case.name == PLAIN_CASE), {})
    plan = [(o, [name for name in o.case.brokers if name in arguments.brokers]) for o in outcomes]
    if not any(names for _, names in plan):
        raise BenchError("none of these cases runs on these brokers")
    with_peer = any(name != HOLDFAST for _, names in plan for name in names)
    prepare(settings, cases, with_peer, build=arguments.binary is None)

    path = settings.scratch / time.strftime("results-%Y%m%d-%H%M%S.json")
    context = {"Command": shlex.join(["scripts/bench", *sys.argv[1:]])}
    context["Machine"] = machine.describe()
    if with_peer:
        context["RabbitMQ"] = str(brokers.rabbitmq_version())
    if settings.scale != 1:
        context["Scale"] = f"{settings.scale:g} of the counts that the targets are set for"
    for outcome, names in plan:
        while names and (names[0] == HOLDFAST or not outcome.case.procedure.clustered):
            measure_on_new_broker(settings, outcome, names)
            report.save(path, context, outcomes)
    waiting = [outcome for outcome, names in plan if names]
    while waiting:
        measure_on_peer_cluster(settings, waiting)
        report.save(path, context, outcomes)
    print(report.markdown(context, outcomes))
    say(f"Every figure is in {path}")
    return int(any(outcome.errors for outcome in outcomes))


if __name__ == "__main__":
    # The brokers have sessions of their own, so only an orderly exit ends them.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(main())
    except (BenchError, OSError, subprocess.CalledProcessError) as failure:
        sys.exit(f"scripts/bench: {failure}")
