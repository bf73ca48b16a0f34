"""The tests for any fitted model, from nothing but its cdf and its scores.

Each test but the total's counts the rows that fall at or below some thresholds. On new rows the
counts are set against the posterior. On the rows that were fitted, or cross-validated, they are set
against the whole fit, and vary only as far as the scores do not fix them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from simcount.arrays import Bools, Floats, Ints
from simcount.distributions.zeros import distribution_of, draw_from
from simcount.inference.posterior import joint_posterior
from simcount.models.joint import JointFits
from simcount.models.rows import Rows, sum_by
from simcount.statistics.evidence import PredictedSample
from simcount.statistics.significance.clustering import design_effect
from simcount.statistics.significance.discrepancy import Outcome, pooled, standardized, two_sided
from simcount.statistics.significance.frequencies import Events, categories_test, zeros_test
from simcount.statistics.significance.total import mid_deviate
from simcount.streams import generator

# Spread is measured by a staircase that follows a normal deviate's square. It has these steps, at
# these quantiles of the positive counts.
_SPREAD_QUANTILES = np.array([0.04, 0.2, 0.8, 0.96])
_SPREAD_STEPS = np.array([3.0, 1.5, -1.5, -3.0])
# Each coefficient takes one row's variance from the residuals, and so this much from the staircase.
_DEVIATES = ndtri(_SPREAD_QUANTILES)
_SPREAD_OF_A_TERM = -_SPREAD_STEPS @ (_DEVIATES * np.exp(-(_DEVIATES**2) / 2)) / np.sqrt(8 * np.pi)
_NODES = 64
_EACH = 10  # positive counts for each parameter
_SIMULATED_ROWS, _SIMULATED_PER_PARAMETER = 4000, 100
_VALUES_AT_ONCE = 2**16


class _Sums(NamedTuple):
    """Over rows, for each threshold and last for the counts themselves."""

    observed: Floats  # (replicates, sums)
    expected: Floats
    known: Floats  # (replicates, sums, sums)
    estimation: Floats
    residuals: Floats  # (sums, replicates, rows)
    slopes: Floats  # in the log mean, times the sd of the clusters' effects


def _values(y: Floats, thresholds: Floats) -> Floats:
    return np.concatenate([y <= thresholds, y[None]])


def _over_the_posterior(
    fits: JointFits, rows: Rows, thresholds: Floats
) -> tuple[Floats, Floats, Floats]:
    """The mean and the covariance of the expected sums, and each row's cdf at the thresholds."""
    laws, length = fits.row_laws(rows, fits.once(joint_posterior).nodes), rows.x.shape[2]
    sums, at = np.zeros((len(fits), len(thresholds) + 1, _NODES)), np.empty(thresholds.shape)
    for replicate in range(len(fits)):
        for start in range(0, length, step := _VALUES_AT_ONCE // _NODES):
            some = slice(start, start + step)
            law = laws.by_node(replicate, some, slice(_NODES))
            counts = thresholds[:, replicate, None, some] + 0 * law.count_mean
            cdf = distribution_of(law).cdf(counts)
            sums[replicate, :-1] += cdf.sum(axis=2)
            at[:, replicate, some] = cdf.mean(axis=1)
            sums[replicate, -1] += law.mean.sum(axis=1)
    apart = sums - sums.mean(axis=2, keepdims=True)
    return sums.mean(axis=2), apart @ apart.mT / _NODES, at


def _left_by_the_fit(fits: JointFits, rows: Rows, thresholds: Floats, means: Floats) -> Floats:
    """The sums' covariance, and the part that the scores explain, both from simulated counts."""
    length, size = rows.x.shape[2], len(means)
    samples = -(-max(_SIMULATED_ROWS, _SIMULATED_PER_PARAMETER * (fits.terms + 1)) // length)
    out = np.empty((2, len(fits), size, size))
    for replicate in range(len(fits)):
        one, new = fits.take([replicate] * samples), rows.take([replicate] * samples)
        y = draw_from(one.law(new), generator("simulated scores"))
        residuals = _values(y, thresholds[:, replicate, None]) - means[:, replicate, None]
        axes = one.estimates.root[0, one.bounded[0] & one.estimates.root[0].any(axis=1)]
        scores = (axes @ one.scores(new, y)).swapaxes(0, 1).reshape(len(axes), y.size)
        residuals = residuals.reshape(size, -1)
        shared = residuals @ scores.T
        out[0, replicate] = residuals @ residuals.T
        out[1, replicate] = shared @ np.linalg.pinv(scores @ scores.T, hermitian=True) @ shared.T
    return out / samples


def _sums(fits: JointFits, rows: Rows, y: Floats, edges: list[float], held_out: bool) -> _Sums:
    law = fits.law(rows)
    plugin = distribution_of(law)
    within = law.zero + (1 - law.zero) * _SPREAD_QUANTILES[:, None, None]
    found = plugin.survey(within.clip(1e-9, 1 - 1e-9), edges)
    # A tail leaves out its quantile.
    lower = np.arange(len(found.counts))[:, None, None] < 2
    order = np.roll(np.arange(len(found.counts)), -len(within))
    thresholds = np.where(lower, found.counts - 1, found.counts)[order].clip(0)
    at = np.maximum(np.where(lower, found.below, found.at)[order], law.zero)
    means = np.concatenate([at, law.mean[None]])
    values, slopes = _values(y, thresholds), np.zeros(means.shape)
    if rows.cluster is not None:
        nudged = fits.law(Rows(**(vars(rows) | {"exposure": rows.exposure * np.exp(0.01)})))
        slopes = (
            np.concatenate([distribution_of(nudged).cdf(thresholds), nudged.mean[None]]) - means
        )
        slopes *= np.sqrt(fits.dependence)[:, None] / 0.01
    expected = means.sum(axis=2).T
    if held_out:
        expected, estimation, at = _over_the_posterior(fits, rows, thresholds)
        known = np.zeros((len(fits), len(means), len(means)))
        for j, cdf in enumerate(at):
            known[:, j, :-1] = (np.minimum(cdf, at) - cdf * at).sum(axis=2).T
        known[:, -1, -1] = law.variance.sum(axis=1)
        if law.zero_part:
            # After no zeros the posterior all but rules them out, which a test may not. So at
            # least half a training zero is allowed for, as by Jeffreys's prior.
            ratio = (rows.exposure > 0).sum(axis=1) / (fits.rows.exposure > 0).sum(axis=1)
            expected[:, 0] = np.maximum(expected[:, 0], ratio / 2)
            known[:, 0, 0] = np.maximum(known[:, 0, 0], ratio / 2)
            estimation[:, 0, 0] = np.maximum(estimation[:, 0, 0], ratio**2 / 2)
    else:
        known, explained = _left_by_the_fit(fits, rows, thresholds, means)
        estimation = -explained
        # A rare event may never have been simulated, and would then seem unable to vary.
        exact = np.concatenate([at * (1 - at), law.variance[None]]).sum(axis=2).T
        known += np.eye(len(means)) * (exact - np.einsum("rii->ri", known)).clip(0)[:, None]
    return _Sums(values.sum(axis=2).T, expected, known, estimation, values - means, slopes)


def _runs(sample: PredictedSample) -> list[tuple[JointFits, Rows, slice]]:
    runs = []
    for (fits, rows, _), place in sample.runs:
        assert isinstance(fits, JointFits)
        runs.append((fits, rows, place))
    return runs


def _inflation(sample: PredictedSample, sums: _Sums, weights: Floats) -> Floats:
    """The design effect, for the combinations of the sums that the weights' rows give."""
    if sample.cluster is None:
        return np.ones(len(sample.y))
    residuals, slopes = (np.tensordot(weights, v, 1) for v in (sums.residuals, sums.slopes))
    known = np.einsum("ki,rij,kj->kr", weights, sums.known, weights)
    return design_effect(sample.cluster, residuals, slopes, known)


def _combined(sample: PredictedSample, sums: _Sums, weights: Floats, hidden: float = 0) -> Floats:
    """z for one combination of the sums. The fit may have lowered it by as much as `hidden`."""
    known, estimation = (weights @ part @ weights for part in (sums.known, sums.estimation))
    if sample.estimation[0].kind == "held out":
        # Rare events skew the sum. Where more came than expected, their own variance is safer.
        known = np.maximum(known, (np.tensordot(weights, sums.residuals, 1) ** 2).sum(axis=1))
    excess = (sums.observed - sums.expected) @ weights
    z = standardized(excess - excess.clip(-hidden, 0), known, estimation)
    return z / np.sqrt(_inflation(sample, sums, weights[None]))


def _new_total(sample: PredictedSample) -> Floats:
    z, weights = [], []
    for fits, rows, some in _runs(sample):
        forecast = fits.distribution(
            rows, fits.mean(rows), fits.once(joint_posterior).nodes
        ).total()
        assert forecast
        z.append(mid_deviate(forecast.approximate(), sample.y[:, some].sum(axis=1)[:, None])[:, 0])
        weights.append(np.sqrt(fits.law(rows).variance.sum(axis=1)))
    return pooled(z, weights)


def _size_is_vague(sample: PredictedSample) -> Bools:
    """With few positive counts, the posterior understates how far off the spread may be."""
    return np.any(
        [
            fits.options.estimates_size & ((fits.y > 0).sum(axis=1) < _EACH * (fits.terms + 1))
            for fits, _, _ in _runs(sample)
        ],
        axis=0,
    )


def general_tests(sample: PredictedSample) -> list[Outcome]:
    """In the order of `TESTS`."""
    kind, length = sample.estimation[0].kind, sample.y.shape[1]
    edges = [0.0, *(edge - 1.0 for edge in sample.measures.categories if edge)]
    parts = [
        _sums(fits, rows, sample.y[:, some], edges, kind == "held out")
        for fits, rows, some in _runs(sample)
    ]
    columns = list(zip(*parts, strict=True))
    joined = [np.concatenate(by_row, axis=2) for by_row in columns[4:]]
    sums = _Sums(*(np.sum(added, axis=0) for added in columns[:4]), *joined)
    each, nothing = np.eye(sums.known.shape[1]), np.full(len(sample.y), np.nan)

    some = slice(len(edges))
    inflation = [_inflation(sample, sums, weights) for weights in (each[:1], each[1 : len(edges)])]
    events = Events(
        sums.observed[:, some],
        sums.expected[:, some],
        sums.known[:, some, some],
        sums.estimation[:, some, some],
        np.array(inflation),
    )
    degrees = np.full(len(sample.y), float(_NODES * 4 if kind == "held out" else np.inf))

    total, spread = nothing, nothing
    if kind == "held out":
        total = _new_total(sample)
    elif kind == "in sample":
        total = _combined(sample, sums, each[-1])
    if kind == "held out" or not sample.estimation[0].fits.options.estimates_size:
        # A zero scores as an average positive count, or the zeros would pass for spread.
        weights = _SPREAD_STEPS @ (each[len(edges) : -1] + _SPREAD_QUANTILES[:, None] * each[0])
        terms = 0 if kind == "held out" else sample.estimation[0].rows.x.shape[1]
        spread = _combined(sample, sums, weights, terms * _SPREAD_OF_A_TERM)
        spread = np.where(_size_is_vague(sample), np.nan, spread)
    elif kind == "in sample":
        spread = np.zeros(len(sample.y))
    frequencies = nothing, categories_test(events, length, degrees)
    return [two_sided(total), two_sided(zeros_test(events, length)), frequencies, two_sided(spread)]


def general_group_z(sample: PredictedSample, codes: Ints, groups: int) -> Floats:
    """z for each group's total, as (groups, replicates). It errs towards no finding."""
    runs, residuals = _runs(sample), sample.y - sample.mean
    claimed = np.hstack([fits.law(rows).variance for fits, rows, _ in runs])
    known = np.maximum(sum_by(codes, claimed, groups), sum_by(codes, residuals**2, groups))
    variance, shared = known.copy(), np.zeros(sample.y.shape)
    for fits, rows, some in runs:
        if sample.estimation[0].kind == "held out":
            slopes = (fits.log_mean_gradient(rows) * sample.mean[:, None, some]).swapaxes(0, 1)
            moves = fits.estimates.root @ sum_by(codes[:, some], slopes, groups).swapaxes(0, 1)
            variance += (moves**2).sum(axis=1)
        if sample.cluster is not None:
            shared[:, some] = sample.mean[:, some] * np.sqrt(fits.dependence)[:, None]
    for group in range(groups):
        if sample.cluster is not None:
            inside = (codes == group)[None]
            within = residuals * inside, shared * inside, known[None, :, group]
            variance[:, group] *= design_effect(sample.cluster, *within, inside)
    return (sum_by(codes, residuals, groups) / np.sqrt(np.where(variance > 0, variance, np.nan))).T
