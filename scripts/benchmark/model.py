"""The types that the other modules share."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"
KIB = 1024
MIB = 1024 * KIB

HOLDFAST = "holdfast"
PEERS = ("classic", "quorum")
# Stands among a case's brokers, for its targets: holdfast in the case with no feature switched on.
PLAIN = "plain"

Figures = dict[str, float]
# Most cases have the one step "". A backlog, for one, has "fill" and "drain".
Steps = dict[str, Figures]
# One case's results, by broker.
Results = dict[str, Steps]


class BenchError(Exception):
    """A measurement could not be made, or the broker failed a check."""


@dataclass(frozen=True)
class Settings:
    binary: Path
    scratch: Path
    seconds: float
    warmup: float
    scale: float
    generator_options: tuple[str, ...]

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))
