"""The integral over one cluster's effect, which is sd * u for a standard normal u.

Nodes are placed for each cluster anew, evenly over all that its counts leave plausible. For an
integrand this smooth the trapezoid rule converges geometrically. It also copes with a cluster of
zeros, whose integrand is a normal cut off by a wall, where a Gauss-Hermite rule does not.
"""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, aligned_rows
from simcount.kernels.elementary import exp, log
from simcount.kernels.jit import formula, routine
from simcount.kernels.negbin import half_deviance

MOST_NODES = 512
# The nodes reach to where the log of the integrand has fallen this far.
_DEPTH = 19.0
_REACH = math.sqrt(2 * _DEPTH)
_LANES = 4
# The cube of a mean must not overflow.
_HIGHEST_MEAN = 1e60


class Samples(NamedTuple):
    """Data sets with their rows in order of cluster."""

    x: Floats  # (samples, rows, terms)
    y: Floats  # (samples, rows)
    exposure: Floats
    ends: Ints  # (samples, clusters): where each cluster's rows end


class Cluster(NamedTuple):
    y: Floats
    mean: Floats  # where the effect is 0
    sd: float
    dispersion: float


class Nodes(NamedTuple):
    u: Floats
    factor: Floats  # exp(sd * u)
    weight: Floats
    dispersion_score: Floats


def new_nodes() -> Nodes:
    return Nodes(*aligned_rows(4, MOST_NODES))


@formula
def shifted(mean: float, factor: float) -> float:
    return min(mean * factor, _HIGHEST_MEAN)


@formula
def row_information(count: float, mean: float, dispersion: float) -> float:
    """Observed, about the row's log mean."""
    share = 1.0 / (1.0 + dispersion * mean)
    return mean * share * (1.0 + dispersion * count) * share


@routine
def fill_means(out: Floats, x: Floats, exposure: Floats, coef: Floats) -> None:
    for i in range(len(out)):
        out[i] = 0.0
        for j in range(x.shape[1]):
            out[i] += x[i, j] * coef[j]
    for i in range(len(out)):
        out[i] = exposure[i] * exp(min(max(out[i], -300.0), 300.0))


@routine
def _slope_and_curvature(cluster: Cluster, u: float) -> tuple[float, float]:
    y, means, sd, dispersion = cluster
    factor, score, information = exp(sd * u), 0.0, 0.0
    for i in range(len(y)):
        mean = shifted(means[i], factor)
        score += (y[i] - mean) / (1.0 + dispersion * mean)
        information += row_information(y[i], mean, dispersion)
    return sd * score - u, 1.0 + sd * sd * information


@routine
def _depth(cluster: Cluster, u: float) -> float:
    """Minus the log of the integrand, but for a constant."""
    y, means, sd, dispersion = cluster
    factor, depth = exp(sd * u), 0.5 * u * u
    for i in range(len(y)):
        depth += half_deviance(y[i], shifted(means[i], factor), dispersion)[0]
    return depth


@routine
def find_peak(cluster: Cluster) -> tuple[float, float]:
    """The likeliest u and the curvature there, by Newton's method within a bracket."""
    y, means, sd, dispersion = cluster
    observed = expected = 0.5
    for i in range(len(y)):
        observed += y[i]
        expected += means[i]
    precision = observed / (1.0 + dispersion * observed / len(y))
    u = log(observed / expected) * sd * precision / (1.0 + sd * sd * precision)
    low, high, curvature = -np.inf, np.inf, 1.0
    for _ in range(200):
        slope, curvature = _slope_and_curvature(cluster, u)
        step = slope / curvature
        if step * slope < 1e-2 and abs(step) * sd < 0.05:
            return u + step, curvature
        low, high = (u, high) if slope > 0.0 else (low, u)
        u += step / max(1.0, 0.5 * sd * abs(step))
        if not low < u < high:
            u = 0.5 * (low + high)
    return u, curvature


@routine
def find_ends(cluster: Cluster, peak: float, curvature: float) -> tuple[float, float]:
    """The log of the integrand is concave, so a tangent reaches any depth later than it does."""
    floor, reach = _depth(cluster, peak) + _DEPTH, _REACH / math.sqrt(curvature)
    low, high = peak - reach, peak + min(reach, 4.0 / cluster.sd)
    low += (floor - _depth(cluster, low)) / -_slope_and_curvature(cluster, low)[0]
    high += (floor - _depth(cluster, high)) / -_slope_and_curvature(cluster, high)[0]
    return max(low, peak - _REACH), min(high, peak + _REACH)


@routine
def nodes_needed(width: float, sd: float, curvature: float) -> int:
    """For a relative error near 1e-8: they resolve the peak, and the wall that exp(sd u) makes."""
    needed = width * math.sqrt(40.0 * curvature + 250.0 * sd * sd) / (2.0 * math.pi) + 1.0
    if not 0.0 < needed < MOST_NODES:
        return MOST_NODES
    return _LANES * math.ceil(needed / _LANES)


@routine
def first_nodes(room: Nodes, count: int) -> Nodes:
    u, factor, weight, dispersion_score = room
    return Nodes(u[:count], factor[:count], weight[:count], dispersion_score[:count])


@routine
def integrate(cluster: Cluster, low: float, high: float, nodes: Nodes) -> float:
    """Fill in the nodes, whose weights add to 1. Returns the log-likelihood less the saturated."""
    y, means, sd, dispersion = cluster
    u, factor, weight, dispersion_score = nodes
    step = (high - low) / (len(u) - 1)
    for k in range(len(u)):
        u[k] = low + step * k
        factor[k] = exp(sd * u[k])
        weight[k], dispersion_score[k] = 0.5 * u[k] * u[k], 0.0
    for i in range(len(y)):
        count, mean = y[i], means[i]
        for k in range(len(u)):
            half, fall = half_deviance(count, shifted(mean, factor[k]), dispersion)
            weight[k] += half
            dispersion_score[k] += fall
    least, area = np.inf, 0.0
    for k in range(len(u)):
        least = min(least, weight[k])
    for k in range(len(u)):
        weight[k] = exp(least - weight[k])
        area += weight[k]
    for k in range(len(u)):
        weight[k] /= area
    return log(area * step / math.sqrt(2.0 * math.pi)) - least


@routine
def pull_of_coefficients(out: Floats, cluster: Cluster, x: Floats, peak: float) -> None:
    """As the coefficients rise, the likeliest u falls by sd times this."""
    y, means, sd, dispersion = cluster
    factor = exp(sd * peak)
    for j in range(len(out)):
        out[j] = 0.0
    information = 0.0
    for i in range(len(y)):
        weight = row_information(y[i], shifted(means[i], factor), dispersion)
        information += weight
        for j in range(len(out)):
            out[j] += weight * x[i, j]
    for j in range(len(out)):
        out[j] /= 1.0 + sd * sd * information
