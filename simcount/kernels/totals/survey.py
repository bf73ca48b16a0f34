"""Quantiles and probabilities of the total of all rows, with each node shared by every row."""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, aligned, dense
from simcount.kernels.forecasting.bracket import (
    MOST_TRIALS,
    is_closed,
    next_trial,
    with_tie_allowance,
)
from simcount.kernels.forecasting.expand import offsets_to_means
from simcount.kernels.forecasting.parts import Components, Mixtures, new_components
from simcount.kernels.forecasting.questions import Survey
from simcount.kernels.forecasting.rough import rough_quantile
from simcount.kernels.forecasting.walk import Steps, new_steps
from simcount.kernels.jit import kernel, routine
from simcount.kernels.linalg import combine, dot, total
from simcount.kernels.totals.condense import MOST_GAMMAS, Gammas, condense
from simcount.kernels.totals.invert import TERMS, total_cdf


class Clusters(NamedTuple):
    """Runs of consecutive rows whose counts have covariance dependence * m_i * m_j."""

    ends: Ints  # empty for independent rows
    dependence: Floats  # by replicate


class _Totals(NamedTuple):
    """One replicate's total under each node: its moments, and its condensed form."""

    moments: Components
    poisson: Floats
    ends: Ints  # of each node's run of gammas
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
def _condense_nodes(
    totals: _Totals,
    mixtures: Mixtures,
    replicate: int,
    clusters: Clusters,
    rows: Floats,
    point: Floats,
) -> None:
    mean, dispersion = rows[0], rows[1]
    central, extra = mixtures.mean[replicate], mixtures.row_dispersion[replicate]
    units = len(clusters.ends) or len(mean)
    as_gammas = Gammas(rows[2][:units], rows[3][:units])
    end = 0
    for node in range(len(totals.poisson)):
        for term in range(len(point)):
            point[term] = mixtures.shift[replicate, term, node]
        combine(mean, point, mixtures.basis[replicate])
        offsets_to_means(mean, 1.0)
        shared = mixtures.dispersion[replicate, node]
        for i in range(len(mean)):
            mean[i] *= central[i]
            dispersion[i] = shared + extra[i]
        _merge_clusters(mean, dispersion, clusters.ends, clusters.dependence[replicate])
        for i in range(units):
            as_gammas.shape[i], as_gammas.scale[i] = 1.0 / dispersion[i], dispersion[i] * mean[i]
        whole = max(total(mean[:units]), 1e-150)
        totals.moments.mean[node] = whole
        totals.moments.dispersion[node] = dot(as_gammas.scale, mean) / whole**2
        totals.moments.weight[node] = mixtures.weight[replicate, node]
        room = Gammas(totals.gammas.shape[end:], totals.gammas.scale[end:])
        totals.poisson[node], used = condense(room, mean[:units], as_gammas)
        end += used
        totals.ends[node] = end


@routine
def _cdf(totals: _Totals, count: float, room: Floats) -> tuple[float, float]:
    cdf = mass = 0.0
    start = 0
    for node in range(len(totals.poisson)):
        end, weight = totals.ends[node], totals.moments.weight[node]
        gammas = Gammas(totals.gammas.shape[start:end], totals.gammas.scale[start:end])
        node_cdf, node_mass = total_cdf(count, totals.poisson[node], gammas, room)
        cdf, mass, start = cdf + weight * node_cdf, mass + weight * node_mass, end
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
    out: Survey,
    slack: float,
    variance: Floats,
    totals: _Totals,
    rows: Floats,
    point: Floats,
    room: Floats,
) -> None:
    for replicate in range(len(variance)):
        _condense_nodes(totals, mixtures, replicate, clusters, rows, point)
        center = total(mixtures.mean[replicate])
        mean, dispersion, weight = totals.moments
        variance[replicate] = 0.0
        for node in range(len(mean)):
            own = mean[node] * (1.0 + dispersion[node] * mean[node])
            variance[replicate] += weight[node] * (own + (mean[node] - center) ** 2)
        for question in range(len(out.counts)):
            where = question, replicate, 0
            if question < len(out.probability):
                target = with_tie_allowance(out.probability[where])
                out.counts[where], cdf, mass = _quantile(totals, target, slack, room)
            else:
                cdf, mass = _cdf(totals, out.counts[where], room)
            out.at[where] = cdf
            out.below[where] = max(cdf - mass, 0.0) if out.counts[where] > 0.0 else 0.0


def survey_totals(mixtures: Mixtures, clusters: Clusters, out: Survey, quick: bool) -> Floats:
    """Fill in the answers, for one "row" a replicate. Returns the totals' variances.

    The mixtures must have no spread: a total needs nodes that all rows share. If `quick`,
    a last short Newton step to a quantile goes unchecked, which costs about 1e-4 in its cdf.
    """
    (replicates, rows), (_, terms, nodes) = mixtures.mean.shape, mixtures.shift.shape
    gammas = Gammas(*np.empty((2, nodes * MOST_GAMMAS)))
    totals = _Totals(
        new_components(nodes), np.empty(nodes), np.empty(nodes, np.int64), gammas, new_steps(nodes)
    )
    variance, slack = np.empty(replicates), 0.15 if quick and nodes > 1 else 0.0
    clusters = Clusters(np.array(clusters.ends, np.int64), dense(clusters.dependence))
    workspace = totals, np.empty((4, rows)), np.empty(terms), aligned(4, TERMS)
    _survey_totals(mixtures, clusters, out, slack, variance, *workspace)
    return variance
