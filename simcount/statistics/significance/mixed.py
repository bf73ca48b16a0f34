"""The tests under a random intercept, which set the counts against draws from their own forecast.

The draws share effects and parameters as the rows do. Held-out rows are judged by `integrated`.
Rows that were fitted, or cross-validated, are judged by the whole fit given their clusters' counts.
That has seen them, so those tests err towards no finding, and the total has none.
"""

import numpy as np
from scipy.special import ndtr

from simcount.arrays import Floats, Ints
from simcount.distributions.clustered import Clustered
from simcount.inference.mixed_posterior import mixed_posterior
from simcount.models.mixed import MixedFits
from simcount.models.rows import sum_by
from simcount.statistics.evidence import Estimation, PredictedSample
from simcount.statistics.significance.discrepancy import Outcome, pooled, two_sided
from simcount.statistics.significance.given import among_draws
from simcount.statistics.significance.total import mid_deviate
from simcount.streams import generator

_DRAWS = 249
_VALUES_AT_ONCE = 2**20


def _runs(sample: PredictedSample) -> list[tuple[Estimation, Clustered, slice]]:
    runs = []
    for run, place in sample.runs:
        fits = run.fits
        assert isinstance(fits, MixedFits)
        belief = fits.once(mixed_posterior).belief if run.kind == "held out" else fits.at_estimates
        forecast = Clustered(fits.under(belief, run.rows), fits.mean(run.rows))
        runs.append((run, forecast, place))
    return runs


def _summaries(y: Floats, forecast: Clustered, edges: list[int]) -> Floats:
    """From (sets, replicates, rows) to (sums, replicates, sets): the spread of the counts around
    their clusters' own levels, then how many are 0, and how many are below each edge."""
    cluster, mean = forecast.rows.cluster, forecast.mean
    slots = cluster.max() + 1
    ratios = sum_by(cluster, y, slots) / sum_by(cluster, mean, slots).clip(1e-300)
    own = mean * np.take_along_axis(ratios, cluster[None], axis=2)
    variance = own * (1 + forecast.typical_dispersion * own)
    spread = ((y - own) ** 2 / variance.clip(0.1)).sum(axis=2)
    return np.stack([spread, *((y < edge).sum(axis=2) for edge in (1, *edges))]).mT


def _distances(counts: Floats) -> Floats:
    """Of each set's numbers in the categories from the average set's, as (replicates, sets)."""
    apart = counts - counts.mean(axis=2, keepdims=True)
    return (apart**2 / (counts.var(axis=2, keepdims=True) + 1)).sum(axis=0)


def _total_z(sample: PredictedSample, codes: Ints, groups: int) -> Floats:
    """As (replicates, groups)."""
    z, weights = [], []
    for _, forecast, rows in sample.once(_runs):
        total = forecast.total([codes[:, rows] == group for group in range(groups)])
        found = mid_deviate(total.approximate(), sum_by(codes[:, rows], sample.y[:, rows], groups))
        z.append(np.where(total.mean > 0, found, np.nan))
        weights.append(np.sqrt(total.mean))
    return pooled(z, weights)


def mixed_tests(sample: PredictedSample) -> list[Outcome]:
    """In the order of `TESTS`."""
    edges, rng = [edge for edge in sample.measures.categories if edge], generator("drawn counts")
    held_out, nothing = sample.estimation[0].kind == "held out", np.full(len(sample.y), np.nan)
    sums = np.zeros((len(edges) + 2, len(sample.y), 1 + _DRAWS))
    for run, forecast, rows in sample.once(_runs):
        sums[..., :1] += _summaries(sample.y[None, :, rows], forecast, edges)
        step = max(1, _VALUES_AT_ONCE // forecast.mean.size)
        for drawn in np.split(sums[..., 1:], range(step, _DRAWS, step), axis=2):
            drawn += _summaries(forecast.sample(rng, drawn.shape[2]), forecast, edges)
        if not held_out:
            # Fitting the coefficients took its share of the spread within clusters.
            spare = sums[0, :, 1:].mean(axis=1)
            left = np.maximum(spare - run.fits.terms + 1, spare / 2).clip(1e-300)
            sums[0, :, 0] = spare + (sums[0, :, 0] - left) * np.sqrt(spare / left)
    categories = np.diff(sums[2:], axis=0, prepend=0, append=sample.y.shape[1])
    # A sum of squares is nearly normal once its cube root is taken.
    statistics = np.stack([30 * np.cbrt(sums[0]), sums[1], 3 * np.cbrt(_distances(categories))])
    dispersion, zeros, frequencies = among_draws(statistics[..., 0], statistics[..., 1:])
    total = _total_z(sample, np.zeros(sample.y.shape, np.int64), 1)[:, 0] if held_out else nothing
    return [
        two_sided(total),
        two_sided(zeros),
        (nothing, ndtr(-frequencies)),
        two_sided(dispersion),
    ]


def mixed_group_z(sample: PredictedSample, codes: Ints, groups: int) -> Floats:
    """z for each group's total, as (groups, replicates)."""
    if sample.estimation[0].kind == "held out":
        return _total_z(sample, codes, groups).T
    ((run, forecast, _),) = sample.once(_runs)
    law = run.fits.law(run.rows)
    residuals = sample.y - law.mean
    claimed = forecast.total([codes == group for group in range(groups)]).variance()
    variance = np.maximum(claimed, sum_by(codes, residuals**2, groups))
    return (sum_by(codes, residuals, groups) / np.sqrt(np.where(variance > 0, variance, np.nan))).T
