"""Spell out one row of a batch of mixtures as components."""

import math

from simcount.arrays import Floats
from simcount.kernels.elementary import exp, log, reciprocal
from simcount.kernels.forecasting.parts import LARGEST_MEAN, Components, Mixtures, between
from simcount.kernels.forecasting.quadrature import MOST_NODES, place_components
from simcount.kernels.jit import formula, inlined, routine
from simcount.kernels.linalg import combine, extremes
from simcount.kernels.vectors import WIDTH

# In the cdf. Half is shared out among the nodes by weight, and half evenly.
_TOLERANCE = 6e-7
_WIDE_SPREAD = 4.0
_NEGLIGIBLE_MEAN = 1e-30


def capacity(mixtures: Mixtures) -> int:
    """The most components that a row can have."""
    return mixtures.weight.shape[1] * (MOST_NODES if mixtures.spread.shape[1] else 1)


@inlined
def node_offsets(out: Floats, mixtures: Mixtures, replicate: int, row: int, point: Floats) -> None:
    """How far each node moves the row's log mean."""
    shift = mixtures.shift[replicate]
    for term in range(len(point)):
        point[term] = mixtures.basis[replicate, term, row]
    if len(out) >= WIDTH:
        combine(out, point, shift)
        return
    for node in range(len(out)):
        offset = 0.0
        for term in range(len(point)):
            offset += point[term] * shift[term, node]
        out[node] = offset


@formula
def log_variance_at(mixtures: Mixtures, replicate: int, row: int, node: int) -> float:
    """The variance of the row's log mean under one node."""
    own, shared = mixtures.spread[replicate, row], mixtures.node_spread[replicate, node]
    return own * own + shared * shared


@routine
def _merge_ends(room: Components, count: int, mean: float) -> int:
    """Components with means that are negligible, or capped, are all alike: keep one of each.

    They come in order, with offsets for means. Returns how many are left.
    """
    lowest, highest = log(_NEGLIGIBLE_MEAN / mean), log(LARGEST_MEAN / mean)
    kept = 1
    for i in range(1, count):
        if room.mean[i] <= lowest or room.mean[kept - 1] >= highest:
            room.weight[kept - 1] += room.weight[i]
        else:
            room.mean[kept], room.weight[kept] = room.mean[i], room.weight[i]
            kept += 1
    return kept


@routine
def expand(
    out: Components, mixtures: Mixtures, replicate: int, row: int, offsets: Floats, coarse: bool
) -> int:
    """Write the row's components, their means as offsets of the log mean. Returns how many."""
    weight, dispersion = mixtures.weight[replicate], mixtures.dispersion[replicate]
    extra = mixtures.row_dispersion[replicate, row]
    if mixtures.spread.shape[1] == 0:
        for node in range(len(weight)):
            out.mean[node] = offsets[node]
            out.dispersion[node] = dispersion[node] + extra
            out.weight[node] = weight[node]
        return len(weight)
    used, highest = 0, extremes(offsets)[1]
    variance = spread = high_mean = math.nan
    even_share = reciprocal(len(weight))
    for node in range(len(weight)):
        if weight[node] > 0.0:
            own = log_variance_at(mixtures, replicate, row, node)
            if own != variance:
                variance, spread = own, math.sqrt(own)
                high_mean = mixtures.mean[replicate, row] * exp(min(highest + 2.0 * spread, 200.0))
            room = between(out, used, len(out.mean))
            allowed = 0.5 * _TOLERANCE * (weight[node] + even_share)
            added = place_components(
                room, high_mean, spread, dispersion[node] + extra, weight[node], allowed, coarse
            )
            for i in range(added):
                room.mean[i] += offsets[node]
            if spread > _WIDE_SPREAD and mixtures.mean[replicate, row] > _NEGLIGIBLE_MEAN:
                added = _merge_ends(room, added, mixtures.mean[replicate, row])
            used += added
    return used


@routine
def offsets_to_means(offsets: Floats, mean: float) -> None:
    for i in range(len(offsets)):
        offsets[i] = min(mean * exp(offsets[i]), LARGEST_MEAN)
