"""The results, as Markdown tables and as JSON."""

import dataclasses
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from .cases import Case
from .model import HOLDFAST, PLAIN, Results
from .targets import Verdict, number

COLUMNS = {
    "rate": "Per second",
    "seconds": "Seconds",
    "confirm_p50_ms": "Confirm p50, ms",
    "confirm_p99_ms": "p99",
    "delivery_p50_ms": "Delivery p50, ms",
    "delivery_p99_ms": "p99",
    "broker_cpu_us": "Broker CPU, µs each",
    "own_cpu_us": "Generator CPU",
    "peak_mib": "Peak MiB",
}
OUTCOMES = {True: "met", False: "MISSED", None: "not measured"}


@dataclasses.dataclass
class Outcome:
    case: Case
    results: Results = dataclasses.field(default_factory=dict)
    errors: dict[str, str] = dataclasses.field(default_factory=dict)
    plain: Results = dataclasses.field(default_factory=dict)

    def verdicts(self) -> list[Verdict]:
        results = self.results | {PLAIN: self.plain.get(HOLDFAST, {})}
        return [target.judge(results) for target in self.case.targets]

    def label(self, step: str) -> str:
        return f"{self.case.name} {step}".strip()


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = [heading, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*body, strict=True)]
    body.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in body)


def _figures(outcomes: list[Outcome]) -> str:
    rows = [
        [
            outcome.label(step),
            broker,
            *(number(figures[c]) if c in figures else "" for c in COLUMNS),
        ]
        for outcome in outcomes
        for broker, steps in outcome.results.items()
        for step, figures in steps.items()
        if figures.keys() & COLUMNS.keys()
    ]
    return _table(["Case", "Broker", *COLUMNS.values()], rows)


def _verdicts(outcomes: list[Outcome]) -> str:
    rows = [
        [
            outcome.label(verdict.step),
            verdict.ours,
            verdict.reference,
            "" if verdict.ratio is None else f"{verdict.ratio:.2f}x",
            verdict.target,
            OUTCOMES[verdict.met],
        ]
        for outcome in outcomes
        for verdict in outcome.verdicts()
    ]
    return _table(["Case", "holdfast", "Against", "Ratio", "Target", "Result"], rows)


def markdown(context: dict[str, str], outcomes: list[Outcome]) -> str:
    notes = [f"- {name}: {value}" for name, value in context.items()]
    notes += [
        f"- FAILED: {outcome.case.name} on {broker}: {error}"
        for outcome in outcomes
        for broker, error in outcome.errors.items()
    ]
    return "\n\n".join([_figures(outcomes), _verdicts(outcomes), "\n".join(notes)])


def save(path: Path, context: dict[str, str], outcomes: list[Outcome]) -> None:
    cases = {
        outcome.case.name: {
            "title": outcome.case.title,
            "results": outcome.results,
            "errors": outcome.errors,
            "verdicts": [dataclasses.asdict(verdict) for verdict in outcome.verdicts()],
        }
        for outcome in outcomes
    }
    path.write_text(json.dumps({"context": context, "cases": cases}, indent=1) + "\n")
