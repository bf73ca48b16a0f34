"""What is measured. Each module declares one group of statistics."""

from simcount.statistics import (
    coefficients,
    coverage,
    frequencies,
    groups,
    hypotheses,
    pit,
    scores,
    tests,
    totals,
)
from simcount.statistics.declare import STATISTICS, chosen

__all__ = [
    "STATISTICS",
    "chosen",
    "coefficients",
    "coverage",
    "frequencies",
    "groups",
    "hypotheses",
    "pit",
    "scores",
    "tests",
    "totals",
]
