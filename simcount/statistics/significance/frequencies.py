"""Whether zeros, and the categories of counts, are as frequent as expected."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri_exp, xlogy

from simcount.arrays import Floats, Ints
from simcount.distributions.mixture import Mixture
from simcount.inference.size import typical_mean
from simcount.inference.wald import joint_p_value
from simcount.kernels.information import dispersion_information
from simcount.statistics.significance.discrepancy import (
    LEAST_FREEDOM,
    Discrepancy,
    Outcome,
    Run,
    spread_of,
    standardized,
)

# Categories are merged until each expects this many rows, for the chi-square to hold.
_LEAST_EXPECTED = 5
# Nor does it hold where nearly every row is sure to fall on one side of an edge.
_LEAST_VARIANCE = 2


class Events(NamedTuple):
    """For the event Y = 0, and then Y < each edge of the categories."""

    observed: Ints | Floats  # (replicates, events)
    expected: Floats
    known: Floats  # (replicates, events, events)
    estimation: Floats
    inflation: Floats  # (2, replicates): the design effect for the zeros, and for the edges


def _cdf_and_slope(counts: Floats, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
    """The slope is in the log mean."""
    found = Mixture.of(mean, row_dispersion=dispersion).survey((), counts)
    slope = (found.below - found.at) * (mean / (1 + dispersion * mean))
    slope *= 1 + dispersion * counts
    # A view would keep the rest of the survey in memory.
    return found.at.copy(), slope


def _outer(sums: Floats) -> Floats:
    return sums[:, :, None] * sums[:, None]


def _expected(law: Mixture, counts: Floats) -> Floats:
    return law.cdf(counts).sum(axis=2).T


def _at_typical_dispersion(run: Run, counts: Floats, mean: Floats) -> Floats:
    """The expected rows once the size has lost its bias, and any cluster effects are lognormal."""
    posterior = run.error.components
    if run.fits.rows.cluster is None:
        return _expected(Mixture.of(mean, posterior.typical[1]), counts)
    variance = posterior.typical_log_variance
    law = Mixture.of(
        mean * np.exp(-variance / 2),
        posterior.typical[1] * np.exp(-variance),
        spread=np.sqrt(variance) + 0 * mean,
    )
    return _expected(law, counts)


def _from_the_size(run: Run, counts: Floats, mean: Floats, held_out: bool) -> Floats:
    """+-D'VD for the size. The derivative is a secant over one standard deviation."""
    fits, posterior, typical = run.fits, run.error.components, typical_mean(run.fits)[:, None]
    fitted = fits.estimates.dispersion[:, None]
    if held_out and fits.rows.cluster is None:
        center, variance = spread_of(np.log1p(typical * posterior.dispersion), posterior.weight)
        low, high = (np.expm1(s) / typical for s in (center, center + np.sqrt(variance)))
        sd = high - low
    else:
        # At the boundary the size is in effect fixed, which also keeps the tests' size there.
        information = dispersion_information(fits.fitted, fitted).sum(axis=1, keepdims=True)
        sd = (fitted > 0) / np.sqrt(information)
        low, high = fitted, fitted + 1e-5 * (fitted + 1 / (1 + typical))
    change = _expected(Mixture.of(mean, high), counts) - _expected(Mixture.of(mean, low), counts)
    return (1 if held_out else -1) * _outer(change * sd / (high - low).clip(1e-300))


def _events(found: Discrepancy) -> Events:
    sample = found.sample
    mean, dispersion = sample.mean, found.dispersion + 0 * sample.mean
    counts = np.array([0.0, *(edge - 1 for edge in sample.measures.categories if edge)])
    counts = counts[:, None, None]
    at, slope = _cdf_and_slope(counts, mean, dispersion)
    cdf = at.swapaxes(0, 1)
    joint = np.triu(cdf @ (1 - cdf).swapaxes(1, 2))
    known = joint + np.triu(joint, 1).swapaxes(1, 2)
    estimation = found.from_coefficients(slope)

    # Estimated means and sizes bias the expected frequencies. With many terms that matters, and
    # the corrections are then rough, so each is also taken to be as uncertain as it is large.
    corrections = np.zeros((3, *cdf.shape[:2]))
    for run in found.runs:
        rows, own = run.rows, mean[:, run.rows]
        bend = slope[..., rows] * (counts + 1 - own) / (1 + dispersion[:, rows] * own)
        variance = run.error.components.variances(run.new.x)
        corrections[0] -= (slope[..., rows] * run.error.bias(run.new.x)).sum(axis=2).T
        corrections[1] -= (bend * variance / 2).sum(axis=2).T
        if run.fits.options.estimates_size or run.fits.rows.cluster is not None:
            corrections[2] += _at_typical_dispersion(run, counts, own) - cdf[..., rows].sum(axis=2)
        if run.fits.options.estimates_size:
            estimation += _from_the_size(run, counts, own, found.kind == "held out")
    estimation += _outer(corrections[0] + corrections[1]) + _outer(corrections[2])

    happened, variances = sample.y <= counts, np.einsum("rii->ir", known)
    inflation = [
        found.clustering((happened - at)[some], slope[some], variances[some])
        for some in (slice(1), slice(1, None))
    ]
    expected = cdf.sum(axis=2) + corrections.sum(axis=0)
    return Events(happened.sum(axis=2).T, expected, known, estimation, np.array(inflation))


def zeros_test(events: Events, rows: int) -> Floats:
    """By a binomial deviance, since the plain difference fails when few are expected."""
    observed, expected = events.observed[:, 0], events.expected[:, 0]
    known, estimation = events.known[:, 0, 0], events.estimation[:, 0, 0]
    share = (expected / rows).clip(1e-200, 1 - 1e-15)
    # A correction cannot make a count impossible.
    share = share.clip(known / rows / 2, 1 - known / rows / 2)
    deviance = xlogy(observed, observed / (rows * share))
    deviance += xlogy(rows - observed, (rows - observed) / (rows * (1 - share)))
    binomial = rows * share * (1 - share)
    # With no zeros or nothing else, the root overstates the surprise, and the mid-p is at hand.
    extreme, deviance = (observed == 0) | (observed == rows), deviance.clip(0)
    root = np.where(extreme, -ndtri_exp(-deviance - np.log(2)), np.sqrt(2 * deviance))
    excess = np.sign(observed - rows * share) * root * np.sqrt(binomial)
    z = standardized(excess, np.maximum(known, 1e-6 * binomial), estimation)
    return z / np.sqrt(events.inflation[0])


def categories_test(events: Events, rows: int, degrees: Floats) -> Floats:
    """The p-value of a chi-square."""
    excess, expected = (events.observed - events.expected)[:, 1:], events.expected[:, 1:]
    known, estimation = events.known[:, 1:, 1:], events.estimation[:, 1:, 1:]
    kept, so_far = np.zeros(expected.shape, bool), np.zeros(len(expected))
    for edge, under in enumerate(expected.T):
        fewest = np.minimum(under - so_far, rows - under)
        kept[:, edge] = (fewest >= _LEAST_EXPECTED) & (known[:, edge, edge] >= _LEAST_VARIANCE)
        so_far = np.where(kept[:, edge], under, so_far)
    if not kept.any():
        return np.full(len(kept), np.nan)

    pairs, identity = kept[:, :, None] & kept[:, None], np.eye(len(kept.T))
    whiten = np.linalg.inv(np.linalg.cholesky(pairs * known + identity * (~pairs + 1e-9)))
    total = whiten @ np.where(pairs, known + estimation, 0) @ whiten.swapaxes(1, 2)
    variances, axes = np.linalg.eigh(np.nan_to_num(total))
    along = (axes.swapaxes(1, 2) @ whiten @ np.where(kept, excess, 0)[:, :, None])[:, :, 0]
    free = variances > LEAST_FREEDOM
    chi_square = (along**2 / np.where(free, variances, np.inf)).sum(axis=1) / events.inflation[1]
    p_value = joint_p_value(chi_square, free.sum(axis=1).clip(1), degrees)
    return np.where(free.any(axis=1), p_value, np.nan)


def frequency_tests(found: Discrepancy) -> tuple[Outcome, Outcome]:
    """Of the zeros, and of all the categories. The second has no direction."""
    events, rows = _events(found), found.sample.y.shape[1]
    p_value = categories_test(events, rows, found.degrees)
    return found.tempered(zeros_test(events, rows)), (np.full(len(p_value), np.nan), p_value)
