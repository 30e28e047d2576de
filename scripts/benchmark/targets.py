"""What holdfast must reach, and whether it did."""

from dataclasses import dataclass
from typing import Protocol

from .model import HOLDFAST, PEERS, Results

UNITS = {
    "rate": "/s",
    "body_mb_s": " MB/s",
    "delivery_p99_ms": " ms p99",
    "lateness_p99_ms": " ms late at p99",
    "peak_mib": " MiB",
    "ready_s": " s to ready",
    "failover_s": " s, median",
    "elections": " elections",
    "disk_left_percent": "% of the full disk use",
}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _quantity(figure: str, value: float | None) -> str:
    return "" if value is None else number(value) + UNITS[figure]


def _look_up(results: Results, broker: str, step: str, figure: str) -> float | None:
    return results.get(broker, {}).get(step, {}).get(figure)


@dataclass(frozen=True)
class Verdict:
    step: str
    target: str
    ours: str
    reference: str = ""
    ratio: float | None = None
    met: bool | None = None  # None when a figure that it needs was not measured.


class Target(Protocol):
    def judge(self, results: Results) -> Verdict: ...


@dataclass(frozen=True)
class Times:
    """`factor` times better than the best of `peers`. A rate is better higher, a latency lower."""

    factor: float
    peers: tuple[str, ...] = PEERS
    figure: str = "rate"
    step: str = ""

    def judge(self, results: Results) -> Verdict:
        higher = self.figure == "rate"
        whom = self.peers[0] if len(self.peers) == 1 else "the faster"
        target = f"{self.factor:g}x {whom}" if higher else f"1/{self.factor:g} of {whom}"
        ours = _look_up(results, HOLDFAST, self.step, self.figure)
        shown = _quantity(self.figure, ours)
        theirs = [
            (value, peer)
            for peer in self.peers
            if (value := _look_up(results, peer, self.step, self.figure)) is not None
        ]
        if ours is None or len(theirs) < len(self.peers):
            return Verdict(self.step, target, shown)
        best, peer = max(theirs) if higher else min(theirs)
        ratio = ours / best if higher else best / ours
        reference = f"{peer} {_quantity(self.figure, best)}"
        return Verdict(self.step, target, shown, reference, ratio, ratio >= self.factor)


@dataclass(frozen=True)
class Under:
    limit: float
    figure: str
    step: str = ""

    def judge(self, results: Results) -> Verdict:
        ours = _look_up(results, HOLDFAST, self.step, self.figure)
        reference = ", ".join(
            f"{peer} {_quantity(self.figure, value)}"
            for peer in PEERS
            if (value := _look_up(results, peer, self.step, self.figure)) is not None
        )
        target = f"under {_quantity(self.figure, self.limit)}"
        met = None if ours is None else ours < self.limit
        return Verdict(self.step, target, _quantity(self.figure, ours), reference, met=met)


@dataclass(frozen=True)
class Batches:
    """A sync carries at least `share` of the messages that are in flight."""

    share: float
    in_flight: int
    sync_ms: int

    def judge(self, results: Results) -> Verdict:
        target = f"{self.share:.0%} of the window per sync"
        ours = _look_up(results, HOLDFAST, "", "rate")
        if ours is None:
            return Verdict("", target, "")
        bound = self.in_flight * 1000 / self.sync_ms
        reference = f"whole window {_quantity('rate', bound)}"
        ratio = ours / bound
        return Verdict("", target, _quantity("rate", ours), reference, ratio, ratio >= self.share)


@dataclass(frozen=True)
class TimesOrDisk:
    """Either `times`, or bodies move at `share` of the disk's own sequential rate."""

    times: Times
    share: float

    def judge(self, results: Results) -> Verdict:
        first = self.times.judge(results)
        target = f"{first.target}, or {self.share:.0%} of the disk"
        ours = _look_up(results, HOLDFAST, first.step, "body_mb_s")
        disk = _look_up(results, HOLDFAST, first.step, "disk_mb_s")
        if ours is None or disk is None:
            return Verdict(first.step, target, first.ours)
        shown = f"{first.ours}, {ours / disk:.0%} of the disk"
        reference = ", ".join(
            filter(None, [first.reference, f"disk {_quantity('body_mb_s', disk)}"])
        )
        met = ours >= self.share * disk or first.met
        return Verdict(first.step, target, shown, reference, first.ratio, met)
