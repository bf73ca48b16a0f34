"""Products with a design whose factors are held as codes.

Each row of `codes` stands for a block of columns, of which a data row has one at most. It holds
that column's position, or -1. `values` has the entries there, and no rows if they are all 1.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from simcount.arrays import Floats, Ints
from simcount.kernels.jit import formula, inlined, kernel
from simcount.kernels.linalg import combine, normal_equations

Codes = NDArray[np.int32]
# An index of this type is not checked for being negative.
_unsigned = cast(Callable[[Any], int], np.uint64)


@formula
def _entry(codes: Codes, values: Floats, block: int, row: int) -> float:
    """0 for the code -1, which can then be used as an index, with no branch to mispredict."""
    value = values[block, row] if len(values) else 1.0
    return value if codes[block, row] >= 0 else 0.0


@kernel
def combine_columns(
    out: Floats, coef: Floats, tile: Floats, plain: Floats, codes: Codes, values: Floats, start: int
) -> None:
    """out = coef @ x, for the rows after `start`. `plain` are the coefficients of their `tile`."""
    rows = tile.shape[1]
    for vector in range(len(coef)):
        target, own = out[vector], coef[vector]
        combine(target, plain[vector], tile)
        for block in range(len(codes)):
            for i in range(rows):
                row = _unsigned(start + i)
                target[i] += own[codes[block, row]] * _entry(codes, values, block, row)


@kernel
def add_sums(out: Floats, vectors: Floats, codes: Codes, values: Floats, start: int) -> None:
    """out += vectors @ x', for the coded columns and the rows after `start`."""
    for vector in range(len(vectors)):
        target, source = out[vector], vectors[vector]
        for block in range(len(codes)):
            for i in range(len(source)):
                row = _unsigned(start + i)
                target[codes[block, row]] += source[i] * _entry(codes, values, block, row)


@inlined
def _add_by_code(arrow: Floats, codes: Codes, weighted: Floats, tile: Floats) -> None:
    """Four columns to a pass."""
    count = len(tile)
    for j in range(0, count - 3, 4):
        p, q, r, s = tile[j], tile[j + 1], tile[j + 2], tile[j + 3]
        for i in range(len(weighted)):
            target, weight = arrow[codes[i]][j:], weighted[i]
            a, b, c, d = weight * p[i], weight * q[i], weight * r[i], weight * s[i]
            target[0] += a
            target[1] += b
            target[2] += c
            target[3] += d
    for j in range(count - count % 4, count):
        for i in range(len(weighted)):
            arrow[codes[i], j] += weighted[i] * tile[j, i]


@kernel
def add_gram(
    arrow: Floats,
    weight: Floats,
    tile: Floats,
    edge: Ints,
    codes: Codes,
    values: Floats,
    start: int,
    room: Floats,
) -> None:
    """Add weight * x x' to the coded columns' rows of an arrow, whose column for j is edge[j]."""
    weighted = room[: tile.shape[1]]
    for block in range(len(codes)):
        own = codes[block][start:]
        for i in range(len(weighted)):
            row = _unsigned(start + i)
            weighted[i] = weight[i] * _entry(codes, values, block, row)
        _add_by_code(arrow, own, weighted, tile)
        for other in range(min(block, 1), len(codes)):
            for i in range(len(weighted)):
                row = _unsigned(start + i)
                column = _unsigned(edge[codes[other, row]])
                arrow[own[i], column] += weighted[i] * _entry(codes, values, other, row)


@kernel
def small_products(
    matrix: Floats, vector: Floats, tile: Floats, weight: Floats, score: Floats
) -> None:
    """The lower triangle of tile W tile', and tile @ score. With few columns BLAS is far slower."""
    normal_equations(matrix, vector, tile, weight, score)


@kernel
def add_quadratic(
    out: Floats, arrow: Floats, tile: Floats, edge: Ints, codes: Codes, values: Floats, start: int
) -> None:
    """Add to each row's x' arrow x all the products that involve a coded column."""
    for block in range(len(codes)):
        for i in range(tile.shape[1]):
            row = _unsigned(start + i)
            code, entry, across = codes[block, row], _entry(codes, values, block, row), 0.0
            source = arrow[code]
            for column in range(len(tile)):
                across += source[column] * tile[column, i]
            for other in range(block + 1, len(codes)):
                across += source[edge[codes[other, row]]] * _entry(codes, values, other, row)
            out[row] += entry * (2.0 * across + entry * source[edge[code]])
