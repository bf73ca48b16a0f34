"""The likelihood away from its peak: by row, and along lines."""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, dense
from simcount.kernels.jit import kernel, routine
from simcount.kernels.joint.likelihood import evaluate
from simcount.kernels.joint.terms import Data, Likelihood, Samples, Terms, load, new_data, new_terms
from simcount.kernels.linalg import add_multiple, combine, dot, largest_magnitude

_MOST_TRIALS = 20
_LONGEST = 1.5
# Where the error in a typical row's log mean and log odds is less, the likelihood is a parabola.
_SLIGHT_ERROR = 0.15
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
        for i in range(len(data.y) if len(out) > 3 else 0):
            out[3, fit, i], out[4, fit, i], out[5, fit, i] = count.mm[i], zero.zm[i], count.ma[i]
            out[6, fit, i], out[7, fit, i] = zero.zz[i], zero.za[i]
            out[8, fit, i] = count.aa[i] * data.counted[i]


def _by_row(samples: Samples, model: Likelihood, points: Floats, derivatives: int) -> Floats:
    samples, rows = Samples(*map(dense, samples)), samples.y.shape[1]
    out, model = np.empty((derivatives, len(points), rows)), model._replace(pooled=False)
    _row_derivatives(samples, model, dense(points), out, new_data(samples), new_terms(rows))
    return out


def row_scores(samples: Samples, model: Likelihood, points: Floats) -> Floats:
    """Derivatives in each row's log mean, its log odds and the dispersion: (3, fits, rows).

    A point is the coefficients and then the dispersion.
    """
    return _by_row(samples, model, points, 3)


def row_derivatives(samples: Samples, model: Likelihood, points: Floats) -> tuple[Floats, Floats]:
    """The scores, and the second derivatives as (3, 3, fits, rows)."""
    out = _by_row(samples, model, points, 9)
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


class Normals(NamedTuple):
    """Normal distributions of each data set's parameters, and the nodes to draw from them."""

    center: Floats  # (fits, normals, parameters), the dispersion last
    root: Floats  # (fits, normals, parameters, parameters), triangular
    which: Ints  # (fits, nodes): each node's normal, if it has one
    deviates: Floats  # (fits, or 1 for all, nodes, parameters)


@routine
def _is_curved(root: Floats, gram: Floats) -> bool:
    """Whether these axes move a typical row's log mean and log odds by more than a little."""
    variance = 0.0
    for axis in range(len(root)):
        for j in range(len(gram)):
            variance += root[axis, j] * dot(gram[j], root[axis])
    return variance > _SLIGHT_ERROR**2


@kernel
def _move(
    samples: Samples,
    model: Likelihood,
    normals: Normals,
    grams: Floats,
    out: Floats,
    room: Data,
    terms: Terms,
    vectors: Floats,
) -> None:
    fits, p, size = len(out), samples.x.shape[1], out.shape[2]
    move, point, moving = vectors[0], vectors[1], vectors[2]
    for fit in range(fits):
        data, which = load(samples, fit, fits, model, room), normals.which[fit]
        deviates = normals.deviates[fit * len(normals.deviates) // fits]
        for normal in range(normals.center.shape[1]):
            center, root, top = normals.center[fit, normal], normals.root[fit, normal], np.nan
            for axis in range(size):
                moving[axis] = largest_magnitude(root[axis]) > 0.0
            for first, last in ((0, p), (p, size)):
                curved = _is_curved(root[first:last], grams[fit])
                for node in range(len(which)):
                    if which[node] != normal:
                        continue
                    combine(move, deviates[node][first:last], root[first:last])
                    length, drop = 1.0, 0.0
                    for axis in range(first, last):
                        drop += 0.5 * moving[axis] * deviates[node, axis] ** 2
                    if curved and drop > 1e-4:
                        if math.isnan(top):
                            top = evaluate(data, model, center, center[-1], terms)[0]
                        length = _reach(data, model, terms, center, move, top, drop, point)
                    add_multiple(out[fit, node], length, move)


def moved_by_likelihood(samples: Samples, model: Likelihood, normals: Normals) -> Floats:
    """Normal deviates as parameter vectors: (fits, nodes, parameters).

    Near a boundary the likelihood is flat on one side and a wall on the other, and a plain draw
    would go through the wall. So each move is rescaled until the likelihood falls as far as its
    deviates say. The count part's coefficients move apart from the rest, whose wall would otherwise
    hold them in too.
    """
    samples, (fits, count, size) = Samples(*map(dense, samples)), normals.center.shape
    p, rows = samples.x.shape[1:]
    grams = np.zeros((fits, size - 1, size - 1))
    grams[:, :p, :p], grams[:, p:, p:] = (x @ x.mT / rows for x in (samples.x, samples.z))
    center, root, which, deviates = normals
    out = center[np.arange(fits)[:, None], which.clip(0, count - 1)]
    normals = Normals(dense(center), dense(root), np.ascontiguousarray(which), dense(deviates))
    workspace = new_data(samples), new_terms(rows), np.empty((3, size))
    _move(samples, model, normals, grams, out, *workspace)
    out[..., -1] = out[..., -1].clip(0)
    return out
