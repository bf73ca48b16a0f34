"""Proper scoring rules. Lower is better."""

import numpy as np

from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import Case
from simcount.statistics.rowvalues import RowValues


@statistic("scores", "procedure sample", Needs.RPS, gap=True)
def log_score(case: Case) -> RowValues | None:
    """-log P(Y = y). Lower is better."""
    return None if case.read.logpmf is None else RowValues(-case.read.logpmf)


@statistic("scores", "procedure sample", Needs.RPS, gap=True)
def rps(case: Case) -> RowValues | None:
    """Ranked probability score, the sum over k of (F(k) - [y <= k])². Lower is better."""
    return None if case.read.rps is None else RowValues(case.read.rps)


@statistic("scores", "procedure sample", Needs.RPS, gap=True)
def dss(case: Case) -> RowValues | None:
    """Dawid-Sebastiani score, (y - m)² / v + log v, with v the forecast's variance. Lower is
    better."""
    if (variance := case.read.variance) is None:
        return None
    y, mean = case.scene.y, case.scene.mean
    if not (mean.all() and variance.all()):
        # A row with no exposure is certain to be 0. It adds nothing if it is.
        certain = variance < 1e-50
        variance = np.where(certain, np.where(y != mean, np.inf, 1), variance)
    return RowValues((y - mean) ** 2 / variance + np.log(variance))
