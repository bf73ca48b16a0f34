"""Whether the sum of the counts is what was expected."""

import numpy as np
from scipy.special import ndtri

from simcount.arrays import Floats
from simcount.distributions.base import Distribution
from simcount.distributions.mixture import Mixture
from simcount.models.rows import sum_by
from simcount.statistics.significance.discrepancy import (
    Discrepancy,
    Outcome,
    Run,
    pooled,
    standardized,
    two_sided,
)


def mid_deviate(law: Distribution, observed: Floats) -> Floats:
    """The normal deviate of the mid-p value: the tail beyond a count, and half the count's own."""
    cdf, sf = law.tails(observed[None])
    half = np.exp(law.logpmf(observed[None])) / 2
    lower, upper = (cdf - half)[0].clip(1e-300, 1), (sf + half)[0].clip(1e-300, 1)
    return np.where(lower < upper, ndtri(lower), -ndtri(upper))


def _law_of_new_rows(run: Run, mean: Floats) -> Mixture:
    """The total's forecast under `integrated`, with two moments kept of each of its parts."""
    posterior, total = run.error.components, mean.sum(axis=1, keepdims=True).clip(1e-300)
    shares = mean / total
    error, evenness = run.error.of_total(run.new.x, shares)
    dispersion = posterior.dispersion * (evenness * (shares**2).sum(axis=1))[:, None]
    if (cluster := run.new.cluster) is not None:
        by_cluster = sum_by(cluster, shares, cluster.max() + 1)
        dispersion += posterior.dependence * (by_cluster**2).sum(axis=1, keepdims=True)
    return Mixture.of(
        total,
        dispersion,
        weight=posterior.weight,
        basis=np.ones((len(total), 1, 1)),
        shift=(error.shift + 0 * dispersion)[:, None],
        spread=np.zeros(total.shape),
        node_spread=np.sqrt(error.variances[:, 0]),
    )


def total_test(found: Discrepancy) -> Outcome:
    y, mean = found.sample.y, found.sample.mean
    variances = mean * (1 + found.dispersion * mean)
    if found.kind == "cross-validated":
        # Across folds the total is all but fixed, and what is left is not first order.
        return two_sided(np.full(len(y), np.nan))
    if found.kind == "held out":
        by_run = [
            mid_deviate(_law_of_new_rows(run, mean[:, run.rows]), y[:, run.rows].sum(1)[:, None])
            for run in found.runs
        ]
        weights = [np.sqrt(variances[:, run.rows].sum(axis=1)) for run in found.runs]
        return two_sided(pooled([one[:, 0] for one in by_run], weights))
    known, residuals = variances.sum(axis=1), y - mean
    estimation = found.from_coefficients(mean[None])[:, 0, 0]
    for run in found.runs:
        # What fitting leaves of the total is small, so errors of second order are not.
        overdispersed = found.dispersion * mean / (1 + found.dispersion * mean)
        variance = run.error.components.variances(run.new.x)
        estimation += ((mean * overdispersed * variance).sum(axis=1) / 2) ** 2
    z = standardized(residuals.sum(axis=1), known, estimation)
    return found.tempered(z / np.sqrt(found.clustering(residuals[None], mean[None], known[None])))
