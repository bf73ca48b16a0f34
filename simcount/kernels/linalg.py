"""Small dense linear algebra. A design is stored as (terms, rows), so loops run along rows."""

import math

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.elementary import from_bits, magnitude_bits
from simcount.kernels.jit import crowded, formula, inlined, routine
from simcount.kernels.vectors import WIDTH, least_lane, load, repeated, where

# Rows taken at a time, so that every term's share of them stays in cache.
_TILE = 1024
Four = tuple[float, float, float, float]


@routine
def fill(target: Floats, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@routine
def copy(target: Floats, source: Floats) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@routine
def add_multiple(target: Floats, multiple: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += multiple * source[i]


@routine
def rescale(target: Floats, factor: float) -> None:
    for i in range(len(target)):
        target[i] *= factor


@routine
def total(values: Floats) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@routine
def dot(left: Floats, right: Floats) -> float:
    result = 0.0
    for i in range(len(left)):
        result += left[i] * right[i]
    return result


@routine
def largest_magnitude(values: Floats) -> float:
    """max(abs(values)), or NaN if any is."""
    bits = 0
    for i in range(len(values)):
        bits = max(bits, magnitude_bits(values[i]))
    return from_bits(bits)


@routine
def extremes(values: Floats) -> tuple[float, float]:
    whole = len(values) - len(values) % WIDTH
    low = high = repeated(values[0])
    for i in range(0, whole, WIDTH):
        some = load(values, i)
        low, high = where(some < low, some, low), where(high < some, some, high)
    least, most = least_lane(low), -least_lane(high * -1.0)
    for i in range(whole, len(values)):
        least, most = min(least, values[i]), max(most, values[i])
    return least, most


@routine
def combine(target: Floats, multiples: Floats, vectors: Floats) -> None:
    """target = multiples @ vectors, four vectors to a pass."""
    terms = len(multiples)
    if terms < 4:
        fill(target, 0.0)
    for j in range(0, terms - 3, 4):
        a, b, c, d = multiples[j], multiples[j + 1], multiples[j + 2], multiples[j + 3]
        u, v, w, x = vectors[j], vectors[j + 1], vectors[j + 2], vectors[j + 3]
        for i in range(len(target)):
            target[i] = (target[i] if j else 0.0) + a * u[i] + b * v[i] + c * w[i] + d * x[i]
    for j in range(terms - terms % 4, terms):
        add_multiple(target, multiples[j], vectors[j])


@formula
def _four_from(first: int, count: int) -> tuple[int, int, int, int]:
    """Four consecutive indices. Past the end, the last one stands in."""
    return first, min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)


@inlined
def _plus(sums: Four, factor: float, values: Four) -> Four:
    a, b, c, d = sums
    return (
        a + factor * values[0],
        b + factor * values[1],
        c + factor * values[2],
        d + factor * values[3],
    )


@formula
def _add_four(target: Floats, first: int, sums: Four) -> None:
    for k in range(4):
        if first + k < len(target):
            target[np.uint64(first + k)] += sums[k]


@crowded
def add_products(
    out: Floats,
    weight: Floats,
    left: Floats,
    start: int,
    right: Floats,
    other_start: int,
    lower: bool,
) -> None:
    """out[j, k] += the sum of weight * left[j, start:] * right[k, other_start:].

    Sums are taken in blocks of 4 by 4, which stay in registers. With `lower`, only the blocks
    below the diagonal are taken.
    """
    for j in range(0, len(left), 4):
        a, b, c, d = _four_from(j, len(left))
        p, q, r, s = left[a][start:], left[b][start:], left[c][start:], left[d][start:]
        for k in range(0, j if lower else len(right), 4):
            a, b, c, d = _four_from(k, len(right))
            u, v = right[a][other_start:], right[b][other_start:]
            w, x = right[c][other_start:], right[d][other_start:]
            first = second = third = fourth = (0.0, 0.0, 0.0, 0.0)
            for i in range(len(weight)):
                values = weight[i] * u[i], weight[i] * v[i], weight[i] * w[i], weight[i] * x[i]
                first, second = _plus(first, p[i], values), _plus(second, q[i], values)
                third, fourth = _plus(third, r[i], values), _plus(fourth, s[i], values)
            block = first, second, third, fourth
            for row in range(min(4, len(left) - j)):
                _add_four(out[j + row], k, block[row])


@inlined
def add_dots(out: Floats, left: Floats, right: Floats) -> None:
    """out[k] += the sum of left * right[k]."""
    _add_dots_from(out, left, right, 0)


@inlined
def _add_dots_from(out: Floats, left: Floats, right: Floats, start: int) -> None:
    for k in range(0, len(right), 4):
        a, b, c, d = _four_from(k, len(right))
        u, v, w, x = right[a][start:], right[b][start:], right[c][start:], right[d][start:]
        sums = 0.0, 0.0, 0.0, 0.0
        for i in range(len(left)):
            sums = _plus(sums, left[i], (u[i], v[i], w[i], x[i]))
        _add_four(out, k, sums)


@crowded
def _add_diagonal_block(matrix: Floats, j: int, x: Floats, start: int, weight: Floats) -> None:
    """Four terms' products with each other, from the rows after `start`."""
    a, b, c, d = _four_from(j, len(x))
    p, q, r, s = x[a][start:], x[b][start:], x[c][start:], x[d][start:]
    first = second = third = fourth = (0.0, 0.0, 0.0, 0.0)
    for i in range(len(weight)):
        values = p[i], q[i], r[i], s[i]
        first = _plus(first, weight[i] * p[i], values)
        second = _plus(second, weight[i] * q[i], values)
        third = _plus(third, weight[i] * r[i], values)
        fourth = _plus(fourth, weight[i] * s[i], values)
    # Sums above the diagonal are not used, so the compiler leaves them out.
    block = (
        (first[0], 0.0, 0.0, 0.0),
        (second[0], second[1], 0.0, 0.0),
        (third[0], third[1], third[2], 0.0),
        fourth,
    )
    for row in range(min(4, len(x) - j)):
        _add_four(matrix[j + row], j, block[row])


@routine
def normal_equations(
    matrix: Floats, vector: Floats, x: Floats, weight: Floats, score: Floats
) -> None:
    """The lower triangle of X'WX, and X' score."""
    terms, rows = x.shape
    fill(vector, 0.0)
    for j in range(terms):
        fill(matrix[j], 0.0)
    for start in range(0, rows, _TILE):
        stop = min(start + _TILE, rows)
        for j in range(0, terms, 4):
            _add_diagonal_block(matrix, j, x, start, weight[start:stop])
        _add_dots_from(vector, score[start:stop], x, start)
        add_products(matrix, weight[start:stop], x, start, x, start, True)


@routine
def cholesky(matrix: Floats) -> float:
    """Overwrite the lower triangle with L, where L L' = matrix, its diagonal held inverted.

    Returns the least share of a diagonal entry that elimination left, which is near 0 for
    dependent columns. A lost pivot is replaced, so that a Newton step stays a way uphill.
    """
    least = 1.0
    for j in range(len(matrix)):
        for k in range(j):
            entry = matrix[j, k]
            for i in range(k):
                entry -= matrix[j, i] * matrix[k, i]
            matrix[j, k] = entry * matrix[k, k]
        diagonal = pivot = matrix[j, j]
        for k in range(j):
            pivot -= matrix[j, k] ** 2
        least = min(least, pivot / diagonal) if pivot > 0.0 else 0.0
        matrix[j, j] = 1.0 / math.sqrt(max(pivot, 1e-15 * diagonal, 1e-300))
    return least


@routine
def solve(factor: Floats, vector: Floats) -> float:
    """Overwrite b with the solution x of L L' x = b. Returns b'x."""
    terms = len(vector)
    energy = 0.0
    for j in range(terms):
        entry = vector[j]
        for k in range(j):
            entry -= factor[j, k] * vector[k]
        vector[j] = entry * factor[j, j]
        energy += vector[j] ** 2
    for j in range(terms - 1, -1, -1):
        vector[j] *= factor[j, j]
        for k in range(j):
            vector[k] -= factor[j, k] * vector[j]
    return energy


@routine
def whiten(factor: Floats, vectors: Floats) -> None:
    """Overwrite vectors with L^-1 vectors."""
    for j in range(len(factor)):
        for k in range(j):
            add_multiple(vectors[j], -factor[j, k], vectors[k])
        rescale(vectors[j], factor[j, j])


@routine
def set_identity(matrix: Floats) -> None:
    for j in range(len(matrix)):
        fill(matrix[j], 0.0)
        matrix[j, j] = 1.0
