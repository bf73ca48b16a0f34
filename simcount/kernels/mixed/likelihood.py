"""The marginal log-likelihood, its gradient and its observed information.

The parameters are the coefficients, the sd of the effects, and the dispersion. By Louis's identity,
the information is the mean of that given the effect, less the variance of the score. Large counts
would make both huge beside their difference. So the effect is measured from its own peak, which
moves with the parameters: the identity holds for any such shift, and this one leaves both small.
"""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, aligned
from simcount.kernels.jit import formula, routine
from simcount.kernels.linalg import dot, fill
from simcount.kernels.mixed.quadrature import (
    MOST_NODES,
    Cluster,
    Nodes,
    Samples,
    fill_means,
    find_ends,
    find_peak,
    first_nodes,
    integrate,
    new_nodes,
    nodes_needed,
    pull_of_coefficients,
    row_information,
    shifted,
)
from simcount.kernels.negbin import half_deviance, saturated, saturated_slope


class Derivatives(NamedTuple):
    gradient: Floats
    information: Floats  # its lower triangle


class Room(NamedTuple):
    nodes: Nodes
    means: Floats
    scores: Floats  # (parameters, nodes)
    row_scores: Floats  # by node
    pull: Floats  # by term
    centred: Floats


def new_room(rows: int, terms: int) -> Room:
    by_node = aligned(terms + 2, MOST_NODES), aligned(MOST_NODES)
    return Room(new_nodes(), np.empty(rows), *by_node, np.empty(terms), np.empty(terms))


@formula
def _dispersion_information(count: float, mean: float, dispersion: float) -> float:
    """The second derivative of half the deviance in the dispersion."""
    share = 1.0 / (1.0 + dispersion * mean)
    score = (count - mean) * share
    z, ratio = dispersion * score, (1.0 + dispersion * count) * share
    if abs(z) < 1e-4:
        return score * score * share * (mean * (1.0 - z / 1.5) + score * (1 / 3 - 0.5 * z))
    return (
        2.0 * half_deviance(count, mean, dispersion)[1] - score * score * share / ratio
    ) / dispersion


@routine
def _add_dispersion_terms(
    out: Derivatives,
    count: float,
    mean: float,
    dispersion: float,
    nodes: Nodes,
    centred: Floats,
    center: float,
) -> None:
    """One row's share of the information's last row, given the effect."""
    with_mean = with_sd = own = 0.0
    for k in range(len(nodes.u)):
        at = shifted(mean, nodes.factor[k])
        cross = nodes.weight[k] * (count - at) * at / (1.0 + dispersion * at) ** 2
        with_mean += cross
        with_sd += cross * (nodes.u[k] - center)
        own += nodes.weight[k] * _dispersion_information(count, at, dispersion)
    terms, last = len(centred), out.information[-1]
    for j in range(terms):
        last[j] += with_mean * centred[j]
    last[terms] += with_sd
    last[terms + 1] += own


@routine
def _add_cluster(
    out: Derivatives, cluster: Cluster, x: Floats, free_size: bool, room: Room
) -> float:
    y, means, sd, dispersion = cluster
    peak, curvature = find_peak(cluster)
    low, high = find_ends(cluster, peak, curvature)
    nodes = first_nodes(room.nodes, nodes_needed(high - low, sd, curvature))
    height = integrate(cluster, low, high, nodes)
    u, factor, weight, dispersion_score = nodes
    terms, information, scores = x.shape[1], out.information, room.scores
    pull, centred, row_scores = room.pull, room.centred, room.row_scores

    # The peak falls by sd * pull with the coefficients, and by sd * sd_pull with the sd.
    pull_of_coefficients(pull, cluster, x, peak)
    center = peak * (curvature - 1.0) / curvature
    sd_pull = center / (sd * sd) if center else 0.0
    mean_u = dot(weight, u)
    for j in range(terms):
        for k in range(len(u)):
            scores[j, k] = sd * pull[j] * u[k]
        for other in range(j + 1):
            information[j, other] += sd * sd * pull[j] * pull[other]
        information[terms, j] += pull[j] * (center + mean_u)
    information[terms, terms] += sd_pull * (center + 2.0 * mean_u)
    for k in range(len(u)):
        scores[terms, k], scores[terms + 1, k] = sd * sd_pull * u[k], dispersion_score[k]

    for i in range(len(y)):
        count, mean = y[i], means[i]
        own = with_sd = of_sd = 0.0
        for k in range(len(u)):
            at, moved = shifted(mean, factor[k]), u[k] - center
            row_scores[k] = (count - at) / (1.0 + dispersion * at)
            part = weight[k] * row_information(count, at, dispersion)
            own, with_sd, of_sd = own + part, with_sd + part * moved, of_sd + part * moved * moved
        for k in range(len(u)):
            scores[terms, k] += row_scores[k] * (u[k] - center)
        for j in range(terms):
            centred[j] = value = x[i, j] - sd * sd * pull[j]
            for k in range(len(u)):
                scores[j, k] += value * row_scores[k]
            for other in range(j + 1):
                information[j, other] += own * value * centred[other]
            information[terms, j] += with_sd * value
        information[terms, terms] += of_sd
        if free_size:
            _add_dispersion_terms(out, count, mean, dispersion, nodes, centred, center)

    for j in range(terms + 1 + free_size):
        average = dot(weight, scores[j])
        out.gradient[j] += average
        for k in range(len(u)):
            scores[j, k] -= average
            row_scores[k] = weight[k] * scores[j, k]
        for other in range(j + 1):
            information[j, other] -= dot(row_scores[: len(u)], scores[other])
    return height


@routine
def _add_saturated(out: Derivatives, y: Floats, dispersion: float, free_size: bool) -> float:
    height = slope = bend = 0.0
    for i in range(len(y)):
        height += saturated(y[i], dispersion)
    for i in range(len(y) if free_size else 0):
        nudge = 1e-6 * (dispersion + 1.0 / (y[i] + 1.0))
        here, there = saturated_slope(y[i], dispersion), saturated_slope(y[i], dispersion + nudge)
        slope, bend = slope + here, bend + (there - here) / nudge
    out.gradient[-1] += slope
    out.information[-1, -1] -= bend
    return height


@routine
def evaluate(
    out: Derivatives, samples: Samples, sample: int, point: Floats, free_size: bool, room: Room
) -> float:
    """The log-likelihood. The derivatives in the dispersion are 0 unless `free_size`."""
    x, y, means = samples.x[sample], samples.y[sample], room.means
    fill_means(means, x, samples.exposure[sample], point)
    fill(out.gradient, 0.0)
    for j in range(len(point)):
        fill(out.information[j], 0.0)
    height, start = _add_saturated(out, y, point[-1], free_size), 0
    for end in samples.ends[sample]:
        if end > start:
            cluster = Cluster(y[start:end], means[start:end], point[-2], point[-1])
            height += _add_cluster(out, cluster, x[start:end], free_size, room)
        start = end
    return height
