"""Products with a design whose factors are held as codes.

Each row of `codes` stands for a block of columns, of which a data row has one at most. It holds
that column's position, or -1. `values` has the entries there, and no rows if they are all 1.
"""

import numpy as np
from numpy.typing import NDArray

from simcount.arrays import Floats, Ints
from simcount.kernels.jit import formula, kernel

Codes = NDArray[np.int32]


@formula
def _entry(values: Floats, block: int, row: int) -> float:
    return values[block, row] if len(values) else 1.0


@kernel
def combine_columns(
    out: Floats, coef: Floats, tile: Floats, places: Ints, codes: Codes, values: Floats, start: int
) -> None:
    """out = coef @ x, for the rows after `start` whose dense columns, at `places`, are `tile`."""
    rows = tile.shape[1]
    for vector in range(len(coef)):
        target, own = out[vector][start : start + rows], coef[vector]
        for i in range(rows):
            target[i] = 0.0
        for block in range(len(codes)):
            for i in range(rows):
                code = codes[block, start + i]
                if code >= 0:
                    target[i] += own[code] * _entry(values, block, start + i)
        for column in range(len(tile)):
            multiple, source = own[places[column]], tile[column]
            for i in range(rows):
                target[i] += multiple * source[i]


@kernel
def add_sums(out: Floats, vectors: Floats, codes: Codes, values: Floats) -> None:
    """out += vectors @ x', for the coded columns."""
    for vector in range(len(vectors)):
        target, source = out[vector], vectors[vector]
        for block in range(len(codes)):
            for i in range(codes.shape[1]):
                code = codes[block, i]
                if code >= 0:
                    target[code] += source[i] * _entry(values, block, i)


@kernel
def add_gram(
    arrow: Floats,
    weight: Floats,
    tile: Floats,
    edge: Ints,
    codes: Codes,
    values: Floats,
    start: int,
) -> None:
    """Add weight * x x' to the coded columns' rows of an arrow, whose column for j is edge[j]."""
    for i in range(tile.shape[1]):
        row = start + i
        for block in range(len(codes)):
            code = codes[block, row]
            if code < 0:
                continue
            target, weighted = arrow[code], weight[row] * _entry(values, block, row)
            for column in range(len(tile)):
                target[column] += weighted * tile[column, i]
            for other in range(min(block, 1), len(codes)):
                partner = codes[other, row]
                if partner >= 0:
                    target[edge[partner]] += weighted * _entry(values, other, row)


@kernel
def add_quadratic(
    out: Floats, arrow: Floats, tile: Floats, edge: Ints, codes: Codes, values: Floats, start: int
) -> None:
    """Add to each row's x' arrow x all the products that involve a coded column."""
    for i in range(tile.shape[1]):
        row = start + i
        for block in range(len(codes)):
            code = codes[block, row]
            if code < 0:
                continue
            source, entry, across = arrow[code], _entry(values, block, row), 0.0
            for column in range(len(tile)):
                across += source[column] * tile[column, i]
            for other in range(block + 1, len(codes)):
                partner = codes[other, row]
                if partner >= 0:
                    across += source[edge[partner]] * _entry(values, other, row)
            out[row] += entry * (2.0 * across + entry * source[edge[code]])
