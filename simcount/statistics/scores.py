"""Proper scoring rules. Lower is better."""

import numpy as np

from simcount.arrays import Floats
from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import ScoredForecast
from simcount.statistics.rowvalues import RowValues


@statistic("scores", "procedure sample", Needs.RPS, gap=True)
def log_score(scored: ScoredForecast) -> RowValues | None:
    """-log P(Y = y). Lower is better."""
    return None if scored.read.logpmf is None else RowValues(-scored.read.logpmf)


@statistic("scores", "procedure sample", Needs.RPS, gap=True)
def rps(scored: ScoredForecast) -> RowValues | None:
    """Ranked probability score, the sum over k of (F(k) - [y <= k])². Lower is better."""
    return None if scored.read.rps is None else RowValues(scored.read.rps)


@statistic("scores", "procedure sample", Needs.RPS, gap=True)
def dss(scored: ScoredForecast) -> RowValues | None:
    """Dawid-Sebastiani score, (y - m)² / v + log v, with v the forecast's variance. Lower is
    better."""
    if (variance := scored.read.variance) is None:
        return None
    return RowValues(dawid_sebastiani(scored.sample.y, scored.sample.mean, variance))


def dawid_sebastiani(y: Floats, mean: Floats, variance: Floats) -> Floats:
    if not (mean.all() and variance.all()):
        # A row with no exposure is certain to be 0. It adds nothing if it is.
        certain = variance < 1e-50
        variance = np.where(certain, np.where(y != mean, np.inf, 1), variance)
    return (y - mean) ** 2 / variance + np.log(variance)
