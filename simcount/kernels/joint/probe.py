"""The likelihood away from its peak: by row, and along lines."""

import math

import numpy as np

from simcount.arrays import Floats, dense
from simcount.kernels.jit import any_integer, kernel, routine
from simcount.kernels.joint.likelihood import evaluate
from simcount.kernels.joint.terms import Data, Likelihood, Samples, Terms, load, new_data, new_terms
from simcount.kernels.linalg import copy

_MOST_TRIALS = 20
_LONGEST = 1.5
_SECOND = np.array([[3, 4, 5], [4, 6, 7], [5, 7, 8]])


@kernel
def _row_derivatives(
    samples: Samples, model: Likelihood, points: Floats, out: Floats, room: Data, terms: Terms
) -> None:
    for fit in range(len(points)):
        data, point = load(samples, fit, len(points), model, room), points[fit]
        evaluate(data, model, point, point[-1], terms)
        count, zero = terms.counts, terms.zero
        for i in range(len(data.y)):
            out[0, fit, i], out[1, fit, i] = count.m[i], zero.z[i]
            out[2, fit, i] = count.a[i] * data.counted[i]
            out[3, fit, i], out[4, fit, i], out[5, fit, i] = count.mm[i], zero.zm[i], count.ma[i]
            out[6, fit, i], out[7, fit, i] = zero.zz[i], zero.za[i]
            out[8, fit, i] = count.aa[i] * data.counted[i]


def row_derivatives(samples: Samples, model: Likelihood, points: Floats) -> tuple[Floats, Floats]:
    """In each row's log mean, its log odds and the dispersion: (3, fits, rows), and (3, 3, ...).

    A point is the coefficients and then the dispersion.
    """
    samples, rows = Samples(*map(dense, samples)), samples.y.shape[1]
    out, model = np.empty((9, len(points), rows)), model._replace(pooled=False)
    _row_derivatives(samples, model, dense(points), out, new_data(samples), new_terms(rows))
    return out[:3], out[_SECOND]


@routine
def _reach(
    data: Data,
    model: Likelihood,
    terms: Terms,
    center: Floats,
    move: Floats,
    top: float,
    drop: float,
    point: Floats,
) -> float:
    """The multiple of `move` that lowers the likelihood by `drop`, to within a few percent.

    It is a secant search on the logs of both, which a parabola ends at the first try.
    """
    length, low, high = 1.0, 0.0, np.inf
    last_length, last_excess, slope = 0.0, 0.0, 1.0
    for trial in range(_MOST_TRIALS):
        for j in range(len(point)):
            point[j] = center[j] + length * move[j]
        fall = top - evaluate(data, model, point, max(point[-1], 0.0), terms)[0]
        excess = 0.5 * math.log(max(fall, 1e-12) / drop) if fall < np.inf else 20.0
        if trial:
            slope = max((excess - last_excess) / math.log(length / last_length), 0.3)
        last_length, last_excess = length, excess
        low, high = (low, length) if excess > 0.0 else (length, high)
        length = min(length * math.exp(-min(excess / slope, 3.0)), _LONGEST)
        if abs(excess) < 0.2 or low == _LONGEST:
            return length
        if not low < length < high:
            length = math.sqrt(low * high)
    return low


@kernel
def _reaches(
    samples: Samples,
    model: Likelihood,
    centers: Floats,
    moves: Floats,
    drops: Floats,
    room: Data,
    terms: Terms,
    point: Floats,
) -> None:
    data, top = load(samples, any_integer(0), any_integer(1), model, room), 0.0
    for node in range(len(moves)):
        center, moved = centers[node], node == 0
        for j in range(len(point)):
            moved |= center[j] != centers[max(node - 1, 0), j]
        if moved:
            copy(point, center)
            top = evaluate(data, model, point, center[-1], terms)[0]
        drop = drops[node]
        drops[node] = 1.0
        if drop > 1e-4:
            drops[node] = _reach(data, model, terms, center, moves[node], top, drop, point)


def reaches(
    sample: Samples, model: Likelihood, centers: Floats, moves: Floats, drops: Floats
) -> Floats:
    """For one data set, the multiple of each move that lowers the likelihood by its drop.

    It is at most 1.5. `centers` and `moves` are (nodes, parameters), the dispersion last.
    """
    sample, out = Samples(*map(dense, sample)), np.array(drops, np.float64)
    workspace = new_data(sample), new_terms(sample.y.shape[1]), np.empty(moves.shape[1])
    _reaches(sample, model, dense(centers), dense(moves), out, *workspace)
    return out
