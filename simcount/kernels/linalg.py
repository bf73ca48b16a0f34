"""Small dense linear algebra. A design is stored as (terms, rows), so loops run along rows."""

import math

from simcount.arrays import Floats
from simcount.kernels.elementary import from_bits, magnitude_bits
from simcount.kernels.jit import routine

# Rows taken at a time, so that every term's share of them stays in cache.
_TILE = 1024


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
def combine(target: Floats, multiples: Floats, vectors: Floats) -> None:
    """target = multiples @ vectors, four vectors to a pass."""
    terms = len(multiples)
    fill(target, 0.0)
    for j in range(0, terms - 3, 4):
        a, b, c, d = multiples[j], multiples[j + 1], multiples[j + 2], multiples[j + 3]
        u, v, w, x = vectors[j], vectors[j + 1], vectors[j + 2], vectors[j + 3]
        for i in range(len(target)):
            target[i] += a * u[i] + b * v[i] + c * w[i] + d * x[i]
    for j in range(terms - terms % 4, terms):
        add_multiple(target, multiples[j], vectors[j])


@routine
def add_products(sums: Floats, weight: Floats, left: Floats, right: Floats, start: int) -> None:
    """sums[k] += sum of weight * left * right[k, start:], four values of k to a pass."""
    last = len(sums) - 1
    for k in range(0, last + 1, 4):
        u, v = right[k][start:], right[min(k + 1, last)][start:]
        w, x = right[min(k + 2, last)][start:], right[min(k + 3, last)][start:]
        a = b = c = d = 0.0
        for i in range(len(weight)):
            weighted = weight[i] * left[i]
            a += weighted * u[i]
            b += weighted * v[i]
            c += weighted * w[i]
            d += weighted * x[i]
        sums[k] += a
        if k + 1 <= last:
            sums[k + 1] += b
        if k + 2 <= last:
            sums[k + 2] += c
        if k + 3 <= last:
            sums[k + 3] += d


@routine
def normal_equations(matrix: Floats, vector: Floats, x: Floats, weight: Floats, z: Floats) -> None:
    """The lower triangle of X'WX, and X'Wz."""
    terms, rows = x.shape
    fill(vector, 0.0)
    for j in range(terms):
        fill(matrix[j], 0.0)
    for start in range(0, rows, _TILE):
        tile = weight[start : start + _TILE]
        add_products(vector, tile, z[start:], x, start)
        for j in range(terms):
            add_products(matrix[j][: j + 1], tile, x[j][start:], x, start)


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
