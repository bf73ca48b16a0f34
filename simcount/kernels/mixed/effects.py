"""What a cluster's counts say about its effect b, at given parameters."""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, dense
from simcount.kernels.jit import kernel, routine
from simcount.kernels.linalg import copy, dot, rescale
from simcount.kernels.mixed.quadrature import (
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
)

# Past these, moments would overflow, and describe nothing that could be forecast.
_FURTHEST, _HIGHEST_RATIO = 30.0, 1e30


class Effects(NamedTuple):
    """Each is (samples, points, clusters + 1), and the last cluster is one with no counts."""

    mean: Floats  # of b
    variance: Floats
    log_factor: Floats  # the log of the mean of exp(b)
    factor_variance: Floats  # of exp(b) over its mean
    factor_third: Floats  # and its third cumulant
    low: Floats  # the ends of its range
    high: Floats
    slope: Floats  # its derivatives in the coefficients, along one more axis
    weights: Floats  # its distribution over even steps from low to high, likewise


@routine
def _describe(
    out: Effects, at: tuple[int, int, int], cluster: Cluster, x: Floats, room: Nodes
) -> None:
    sd = cluster.sd
    peak, curvature = find_peak(cluster)
    low, high = find_ends(cluster, peak, curvature)
    # The powers of exp(b) have their mass further up.
    high += min(3.0 * sd / curvature, _FURTHEST / sd)
    nodes = first_nodes(room, out.weights.shape[3] or nodes_needed(high - low, sd, curvature))
    integrate(cluster, low, high, nodes)
    mean, factor = dot(nodes.weight, nodes.u), dot(nodes.weight, nodes.factor)
    variance = factor_variance = factor_third = 0.0
    for k in range(len(nodes.u)):
        off, ratio = sd * (nodes.u[k] - mean), min(nodes.factor[k] / factor, _HIGHEST_RATIO) - 1.0
        variance += nodes.weight[k] * off * off
        factor_variance += nodes.weight[k] * ratio * ratio
        factor_third += nodes.weight[k] * ratio * ratio * ratio
    out.mean[at], out.variance[at] = sd * mean, variance
    out.log_factor[at] = math.log(factor)
    out.factor_variance[at], out.factor_third[at] = factor_variance, factor_third
    out.low[at], out.high[at] = sd * low, sd * high
    pull_of_coefficients(out.slope[at], cluster, x, peak)
    rescale(out.slope[at], -sd * sd)
    copy(out.weights[at], nodes.weight)


@kernel
def _describe_batch(
    samples: Samples, points: Floats, out: Effects, means: Floats, room: Nodes
) -> None:
    for sample in range(len(points)):
        x, y = samples.x[sample], samples.y[sample]
        for place in range(points.shape[1]):
            point, start = points[sample, place], 0
            fill_means(means, x, samples.exposure[sample], point)
            for code, end in enumerate(samples.ends[sample]):
                if end > start:
                    cluster = Cluster(y[start:end], means[start:end], point[-2], point[-1])
                    _describe(out, (sample, place, code), cluster, x[start:end], room)
                start = end


def effects(samples: Samples, points: Floats, steps: int = 0) -> Effects:
    """At points shaped (samples, points, parameters). `steps` is at most `MOST_NODES`."""
    (rows, terms), sd = samples.x.shape[1:], points[..., -2, None]
    shape = (*points.shape[:2], samples.ends.shape[1] + 1)
    growth = np.expm1(np.minimum(sd**2, 100))
    unseen = 0, sd**2, sd**2 / 2, growth, growth**2 * (growth + 3), 0, 0
    figures = [np.full(shape, values, np.float64) for values in unseen]
    out = Effects._make([*figures, np.zeros((*shape, terms)), np.zeros((*shape, steps))])
    _describe_batch(samples, dense(points), out, np.empty(rows), new_nodes())
    return out
