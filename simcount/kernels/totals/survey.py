"""Quantiles and probabilities of the total of all rows, with each node shared by every row."""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, aligned, aligned_rows, dense
from simcount.kernels.forecasting.bracket import (
    MOST_TRIALS,
    is_closed,
    next_trial,
    with_tie_allowance,
)
from simcount.kernels.forecasting.expand import offsets_to_means
from simcount.kernels.forecasting.parts import LARGEST_MEAN, Components, Mixtures, new_components
from simcount.kernels.forecasting.questions import Survey, record
from simcount.kernels.forecasting.rough import rough_quantile
from simcount.kernels.forecasting.walk import Steps, new_steps
from simcount.kernels.jit import kernel, routine
from simcount.kernels.linalg import combine, total
from simcount.kernels.totals.condense import MOST_GAMMAS, Gammas, condense
from simcount.kernels.totals.invert import TERMS, total_cdf
from simcount.kernels.totals.shortcut import (
    FEWEST_NODES,
    STRIDE,
    cumulants,
    is_like_a_gamma,
    power_sums,
    quick_cdf,
)


class Clusters(NamedTuple):
    """Runs of consecutive rows whose counts have covariance dependence * m_i * m_j."""

    ends: Ints  # empty for independent rows
    dependence: Floats  # (replicates, nodes)


class _Factors(NamedTuple):
    """What each node multiplies all rows by. Where nodes do no more than that, those with one
    dispersion are taken together, and share their pass over the rows."""

    factor: Floats  # (replicates, nodes)
    order: Ints


class _Totals(NamedTuple):
    """One replicate's total under each node: its moments, and its condensed form."""

    moments: Components
    sd: Floats
    skewness: Floats
    exact_weight: Floats  # a node's weight is split between its exact cdf and its quick one
    poisson: Floats
    starts: Ints  # of each node's run of gammas
    ends: Ints
    gammas: Gammas
    spare: Steps


@routine
def _merge_clusters(mean: Floats, dispersion: Floats, ends: Ints, dependence: float) -> None:
    """Make each cluster one row, with the mean and the variance of its total."""
    start = 0
    for cluster in range(len(ends)):
        whole = own = 0.0
        for i in range(start, ends[cluster]):
            whole += mean[i]
            own += max(dispersion[i] - dependence, 0.0) * mean[i] * mean[i]
        mean[cluster] = whole
        dispersion[cluster] = dependence + own / max(whole * whole, 1e-300)
        start = ends[cluster]


@routine
def _rows_under(
    rows: Floats, mixtures: Mixtures, replicate: int, node: int, clusters: Clusters, point: Floats
) -> None:
    """Write the means of the rows or clusters, and the shapes and scales of their gammas."""
    central, extra = mixtures.mean[replicate], mixtures.row_dispersion[replicate]
    mean, shape, scale = rows[0][: len(central)], rows[1], rows[2]
    for term in range(len(point)):
        point[term] = mixtures.shift[replicate, term, node]
    combine(mean, point, mixtures.basis[replicate])
    offsets_to_means(rows[0], 1.0)
    dispersion, shared = rows[3], mixtures.dispersion[replicate, node]
    for i in range(len(mean)):
        mean[i] *= central[i]
        dispersion[i] = shared + extra[i]
    _merge_clusters(mean, dispersion, clusters.ends, clusters.dependence[replicate, node])
    for i in range(len(clusters.ends) or len(mean)):
        shape[i], scale[i] = 1.0 / dispersion[i], dispersion[i] * mean[i]


@routine
def _condense_nodes(
    totals: _Totals,
    mixtures: Mixtures,
    replicate: int,
    clusters: Clusters,
    factors: _Factors,
    quick: bool,
    rows: Floats,
    point: Floats,
) -> None:
    units = len(clusters.ends) or mixtures.mean.shape[1]
    mean, shape, scale = rows[0][:units], rows[1][:units], rows[2][:units]
    lifted_mean, lifted_scale = rows[3][:units], rows[4][:units]
    end, sums, known = 0, (0.0, 0.0, 0.0, 0.0), (math.nan, math.nan)
    for node in factors.order[replicate]:
        variation = mixtures.dispersion[replicate, node], clusters.dependence[replicate, node]
        if len(point) or variation[0] != known[0] or variation[1] != known[1]:
            _rows_under(rows, mixtures, replicate, node, clusters, point)
            sums, known = power_sums(mean, scale), variation
        factor = factors.factor[replicate, node]
        whole, variance, third, fourth = cumulants(sums, factor)
        whole, variance = max(whole, 1e-150), max(variance, 1e-150)
        totals.moments.mean[node] = whole
        totals.moments.dispersion[node] = (variance - whole) / whole**2
        totals.moments.weight[node] = weight = mixtures.weight[replicate, node]
        totals.sd[node] = sd = math.sqrt(variance)
        totals.skewness[node] = skewness = max(third / (variance * sd), 1e-9)
        if quick and is_like_a_gamma(variance, skewness, fourth / variance**2):
            weight *= STRIDE * (node % STRIDE == STRIDE // 2)
        totals.exact_weight[node], totals.starts[node] = weight, end
        if weight:
            for i in range(units):
                lifted_mean[i], lifted_scale[i] = factor * mean[i], factor * scale[i]
            room = Gammas(totals.gammas.shape[end:], totals.gammas.scale[end:])
            totals.poisson[node], used = condense(room, lifted_mean, Gammas(shape, lifted_scale))
            end += used
        totals.ends[node] = end


@routine
def _cdf(totals: _Totals, count: float, room: Floats) -> tuple[float, float]:
    cdf = mass = 0.0
    for node in range(len(totals.poisson)):
        weight = totals.moments.weight[node] - totals.exact_weight[node]
        mean, sd, skewness = totals.moments.mean[node], totals.sd[node], totals.skewness[node]
        at = quick_cdf(count, mean, sd, skewness)
        cdf += weight * at
        mass += weight * (at - quick_cdf(count - 1.0, mean, sd, skewness))
    for node in range(len(totals.poisson)):
        start, end, weight = totals.starts[node], totals.ends[node], totals.exact_weight[node]
        if weight:
            gammas = Gammas(totals.gammas.shape[start:end], totals.gammas.scale[start:end])
            node_cdf, node_mass = total_cdf(count, totals.poisson[node], gammas, room)
            cdf, mass = cdf + weight * node_cdf, mass + weight * node_mass
    return min(max(cdf, 0.0), 1.0), max(mass, 0.0)


@routine
def _quantile(
    totals: _Totals, target: float, slack: float, room: Floats
) -> tuple[float, float, float]:
    low, high = -1.0, np.inf
    count = rough_quantile(totals.moments, target, totals.spare)
    cdf = mass = 0.0
    for trial in range(MOST_TRIALS):
        cdf, mass = _cdf(totals, count, room)
        low, high = (count, high) if cdf < target else (low, count - 1.0)
        if cdf - mass < target <= cdf or high <= low or is_closed(count, low, high):
            break
        count = next_trial(target, count, cdf, mass, low, high, trial)
        if abs(cdf - target) < slack * min(target, 1.0 - target, 0.05):
            break
    return count, cdf, mass


@kernel
def _survey_totals(
    mixtures: Mixtures,
    clusters: Clusters,
    factors: _Factors,
    out: Survey,
    quick: bool,
    variance: Floats,
    totals: _Totals,
    rows: Floats,
    point: Floats,
    room: Floats,
) -> None:
    nodes = len(totals.poisson)
    slack = 0.15 if quick and nodes > 1 else 0.0
    for replicate in range(len(variance)):
        sampled = quick and nodes >= FEWEST_NODES
        _condense_nodes(totals, mixtures, replicate, clusters, factors, sampled, rows, point)
        center = total(mixtures.mean[replicate])
        mean, _, weight = totals.moments
        variance[replicate] = 0.0
        for node in range(len(mean)):
            variance[replicate] += weight[node] * (
                totals.sd[node] ** 2 + (mean[node] - center) ** 2
            )
        for question in range(len(out.counts)):
            where = question, replicate, 0
            count = out.counts[where]
            if question < len(out.probability):
                target = with_tie_allowance(out.probability[where])
                count, cdf, mass = _quantile(totals, target, slack, room)
            else:
                cdf, mass = _cdf(totals, count, room)
            record(out, where, count, cdf, mass)


def _factored(mixtures: Mixtures, clusters: Clusters) -> tuple[Mixtures, _Factors]:
    """Take out of the mixtures a shift that all rows share, if that is the only one."""
    replicates, terms, nodes = mixtures.shift.shape
    if terms != 1 or (mixtures.basis != 1).any():
        order = np.tile(np.arange(nodes), (replicates, 1))
        return mixtures, _Factors(np.ones(order.shape), order)
    factor = np.exp(np.minimum(mixtures.shift[:, 0], math.log(LARGEST_MEAN)))
    order = np.argsort(mixtures.dispersion + math.pi * clusters.dependence, axis=1)
    unshifted = mixtures._replace(
        basis=dense(mixtures.basis[:, :0]), shift=dense(mixtures.shift[:, :0])
    )
    return unshifted, _Factors(factor, order)


def survey_totals(mixtures: Mixtures, clusters: Clusters, out: Survey, quick: bool) -> Floats:
    """Fill in the answers, for one "row" a replicate. Returns the totals' variances.

    The mixtures must have no spread: a total needs nodes that all rows share. If `quick`,
    most nodes take a shortcut and a last short Newton step to a quantile goes unchecked. Each
    costs about 1e-4 in the cdf.
    """
    clusters = Clusters(np.array(clusters.ends, np.int64), dense(clusters.dependence))
    mixtures, factors = _factored(mixtures, clusters)
    (replicates, rows), (_, terms, nodes) = mixtures.mean.shape, mixtures.shift.shape
    gammas = Gammas(*np.empty((2, nodes * MOST_GAMMAS)))
    sd, skewness, exact_weight, poisson = aligned_rows(4, nodes)
    (starts, ends), spare = np.empty((2, nodes), np.int64), new_steps(nodes)
    totals = _Totals(
        new_components(nodes), sd, skewness, exact_weight, poisson, starts, ends, gammas, spare
    )
    variance = np.empty(replicates)
    # Padded to whole vectors, which is cheaper than finishing a loop one row at a time.
    workspace = totals, np.zeros((5, -(-rows // 8) * 8)), np.empty(terms), aligned(4, TERMS)
    _survey_totals(mixtures, clusters, factors, out, quick, variance, *workspace)
    return variance
