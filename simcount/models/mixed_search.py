"""The best fit with a random intercept, found from the best fit without one.

That fit decides whether an estimate exists, is the candidate at sd = 0, and gives coordinates in
which the design is orthonormal.
"""

from typing import Any, NamedTuple

import numpy as np

from simcount.arrays import Bools, Floats, Ints, dense
from simcount.kernels.design import means
from simcount.kernels.fitting.batch import Estimates
from simcount.kernels.mixed.climb import Peaks, climb
from simcount.kernels.mixed.quadrature import Samples
from simcount.models.rows import sum_by

# A peak no higher than this above the fit without effects is that same fit.
_SAME_HEIGHT = 1e-7
# With fewer rows to a cluster, or a smaller gain from the effects, there may be several peaks.
_FEW_ROWS, _SLIGHT_GAIN = 3, 3.0


class Problem(NamedTuple):
    """Data as the kernels take them. Their coefficients c stand for origin + c @ basis."""

    samples: Samples
    cluster: Ints  # of their rows, so in order
    units: Floats  # an sd and a dispersion that the counts can barely tell from 0
    origin: Floats
    basis: Floats

    @classmethod
    def of(cls, x: Floats, y: Floats, exposure: Floats, cluster: Ints, plain: Estimates) -> Problem:
        """`plain` has valid fits without effects. The other arrays may be shared between them."""
        fitted, cluster = means(x, plain.coef, exposure), np.broadcast_to(cluster, y.shape)
        order, slots = cluster.argsort(axis=1, kind="stable"), int(cluster.max()) + 1
        at = np.arange(len(y))[:, None], order
        ends = sum_by(cluster, np.ones(y.shape), slots).cumsum(axis=1).astype(np.int64)
        samples = Samples(dense((x.mT @ plain.root.mT)[at]), dense(y[at]), dense(fitted[at]), ends)
        information = sum_by(cluster, fitted / (1 + plain.dispersion[:, None] * fitted), slots)
        noise = information.sum(axis=1) / (information**2).sum(axis=1)
        units = np.c_[np.sqrt(noise), y.sum(axis=1).clip(1) / (y**2).sum(axis=1).clip(1)]
        return cls(samples, cluster[at], units, plain.coef, plain.root)

    def take(self, index: Any) -> Problem:
        samples = Samples(*(np.ascontiguousarray(values[index]) for values in self.samples))
        return Problem(samples, *(values[index] for values in self[1:]))


def _starts(problem: Problem, dispersion: Floats, free_size: bool) -> Floats:
    """As (replicates, starts, parameters): by moments, with wide effects, and with slight ones."""
    (x, y, fitted, ends), cluster = problem.samples, problem.cluster
    observed, expected = sum_by(cluster, np.stack([y, fitted]), ends.shape[1])
    seen, ratios = expected > 0, (observed + 0.5) / (expected + 0.5)
    within = fitted * np.take_along_axis(ratios, cluster, axis=1)
    if free_size:
        excess = ((y - within) ** 2 - y).sum(axis=1) / (within**2).sum(axis=1)
        left = np.minimum(1.3 * excess.clip(0), dispersion)
    else:
        left = dispersion

    level = (np.log(ratios) * seen).sum(axis=1) / seen.sum(axis=1)
    spread = ((np.log(ratios) - level[:, None]) ** 2 * seen).sum(axis=1) / seen.sum(axis=1)
    slight = problem.units[:, 0] / 2
    starts = np.zeros((len(y), 3, x.shape[2] + 2))
    starts[:, 0, -2:] = np.c_[np.maximum(np.sqrt(spread), 2 * slight), left]
    starts[:, 1, -2:] = np.c_[4 * starts[:, 0, -2], dispersion]
    starts[:, 2, -2:] = np.c_[slight, dispersion]
    # The design is orthonormal under these weights, so this is the nearest move to a constant.
    weight = fitted / (1 + dispersion[:, None] * fitted)
    starts[:, :2, :-2] = level[:, None, None] * (weight[:, None] @ x)
    return starts


def best_peak(problem: Problem, plain: Estimates, free_size: bool) -> Peaks:
    """The highest peak, which may be the one at sd = 0.

    Differences between clusters can pass for overdispersion and the reverse, so the likelihood may
    peak both ways. One climb nearly always settles it, and the doubtful cases get two more.
    """
    samples, units = problem.samples, problem.units
    starts = _starts(problem, plain.dispersion, free_size)
    best = climb(samples, units, starts[:, 0], free_sd=True, free_size=free_size)
    clusters = np.count_nonzero(np.diff(samples.ends, prepend=0), axis=1)
    gain = best.loglik - plain.loglik - _SAME_HEIGHT * (1 + clusters / 100)

    at_zero = np.zeros(best.point.shape)
    at_zero[:, -1] = plain.dispersion
    none = climb(samples, units, at_zero, free_sd=False, free_size=free_size, wanted=~(gain > 0))
    doubtful = np.isnan(gain) | (none.information[:, -2, -2] < 0)
    if free_size:
        few_rows = np.count_nonzero(samples.exposure, axis=1) < _FEW_ROWS * clusters
        swapped = (best.point[:, -1] == 0) & (plain.dispersion > 0) & (gain < _SLIGHT_GAIN)
        doubtful |= few_rows | swapped
    found = ~np.isnan(gain)
    floor = np.where(gain > 0, best.loglik, plain.loglik) + _SAME_HEIGHT * (1 + clusters / 100)
    _replace(best, none, ~(gain > 0))
    for start in (1, 2) if doubtful.any() else ():
        other = climb(
            samples, units, starts[:, start], free_sd=True, free_size=free_size, wanted=doubtful
        )
        found |= ~np.isnan(other.loglik)
        _replace(best, other, other.loglik > floor)
        floor = np.fmax(floor, other.loglik)
    best.loglik[~found] = np.nan
    return best


def _replace(peaks: Peaks, others: Peaks, where: Bools) -> None:
    for values, better in zip(peaks, others, strict=True):
        values[where] = better[where]
