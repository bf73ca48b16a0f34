"""A design as dense columns and codes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simcount import limits
from simcount.arrays import Bools, Floats, Ints, aligned, dense
from simcount.coded.arrow import Arrow, Layout
from simcount.coded.standing_in import StandsIn
from simcount.kernels.coded import (
    Codes,
    add_gram,
    add_quadratic,
    add_sums,
    combine_columns,
    small_products,
)

_VALUES_AT_ONCE, _FEWEST_ROWS = 2**16, 1024
_FEWEST_FOR_BLAS = 64
MANY_LEVELS, MUCH_WORK = 50, 5e8
ALL_ONES = np.empty((0, 0))
# From some rows and their tile, to their weights and their scores.
Weigher = Callable[[slice, Floats], tuple[Floats, Floats]]


def given(weight: Floats, score: Floats) -> Weigher:
    return lambda rows, _: (weight[rows], score[rows])


def too_many_levels(levels: int, terms: int, rows: int) -> bool:
    """Whether they cost so much as dense columns that those are made only on request."""
    return levels >= MANY_LEVELS and rows * terms**2 >= MUCH_WORK


def _products(tile: Floats, weight: Floats, score: Floats) -> tuple[Floats, Floats]:
    """tile W tile', or at least its lower triangle, and tile @ score."""
    if len(tile) < _FEWEST_FOR_BLAS:
        matrix, vector = np.empty((len(tile), len(tile))), np.empty(len(tile))
        small_products(matrix, vector, tile, weight, score)
        return matrix, vector
    if weight.min() < 0:
        return (tile * weight) @ tile.T, tile @ score
    # BLAS does half the work for a matrix times its own transpose.
    scaled = tile * np.sqrt(weight)
    return scaled @ scaled.T, tile @ score


@dataclass(frozen=True, eq=False)
class Coded(StandsIn):
    """Stands in for the design of one data set, as (1, terms, rows) or as (terms, rows).

    It can be multiplied from either side, and its rows or its terms can be taken.
    """

    layout: Layout
    numbers: Sequence[Floats]  # the dense columns
    codes: Codes  # (blocks, rows), as the kernels describe. The first block is the layout's levels.
    values: Floats = field(default_factory=lambda: ALL_ONES)
    batch: tuple[int, ...] = (1,)

    @classmethod
    def of_columns(cls, columns: Floats) -> Coded:
        """With no factors. They are (terms, rows), and are read where they lie."""
        none, (terms, rows) = np.arange(0), columns.shape
        return cls(
            Layout(none, np.arange(terms), none), list(columns), np.empty((0, rows), np.int32)
        )

    @classmethod
    def identity(cls, layout: Layout) -> Coded:
        """A row for each term, which picks it out."""
        codes = np.full((2, layout.terms), -1, np.int32)
        codes[0, layout.levels], codes[1, layout.others] = layout.levels, layout.others
        return cls(layout, [1.0 * (np.arange(layout.terms) == j) for j in layout.numbers], codes)

    @property
    def rows(self) -> int:
        return self.codes.shape[1]

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.batch, self.layout.terms, self.rows

    @property
    def has_too_many_levels(self) -> bool:
        return too_many_levels(len(self.layout.levels), self.layout.terms, self.rows)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Coded:
        """[..., rows] takes rows, [0] and [None] drop and add the batch, and all else is its one
        replicate, which any number of fits may share."""
        if isinstance(index, tuple):
            return self.take(index[-1], axis=-1)
        if index is not None and not self.batch:
            raise TypeError("The terms of a coded design are chosen by take().")
        return replace(self, batch=() if isinstance(index, int | np.integer) else (1,))

    def take(self, index: Any, axis: int) -> Coded:
        if axis != -1:
            return self._with_terms(index)
        return replace(
            self,
            numbers=[column[index] for column in self.numbers],
            codes=np.ascontiguousarray(self.codes[:, index]),
            values=dense(self.values[:, index]) if len(self.values) else ALL_ONES,
        )

    def _with_terms(self, terms: Ints) -> Coded:
        # The extra entry is for the code -1.
        moved = np.full(self.layout.terms + 1, -1, np.int32)
        moved[terms] = np.arange(len(terms))
        old = self.layout
        places = [moved[part].astype(np.int64) for part in (old.levels, old.numbers, old.others)]
        numbers = [column for column, new in zip(self.numbers, places[1], strict=True) if new >= 0]
        layout = Layout(*(part[part >= 0] for part in places))
        return replace(self, layout=layout, numbers=numbers, codes=moved[self.codes])

    def with_columns(self, columns: Floats) -> Coded:
        """Followed by these dense ones, which are (so many, rows)."""
        old = self.layout
        numbers = np.r_[old.numbers, old.terms + np.arange(len(columns))]
        return replace(
            self, layout=replace(old, numbers=numbers), numbers=[*self.numbers, *columns]
        )

    def followed_by(self, other: Coded) -> Coded:
        """More rows of the same design."""
        pairs = zip(self.numbers, other.numbers, strict=True)
        return replace(
            self,
            numbers=[np.concatenate(pair) for pair in pairs],
            codes=np.hstack([self.codes, other.codes]),
            values=np.hstack([self.values, other.values]),
        )

    def spread_over(self, positions: Ints, length: int) -> Coded:
        """At these positions among so many rows. The others are 0."""

        def spread(values: Any, filler: int) -> Any:
            out = np.full((*values.shape[:-1], length), filler, values.dtype)
            out[..., positions] = values
            return out

        numbers = [spread(column, 0) for column in self.numbers]
        values = spread(self.values, 0) if len(self.values) else ALL_ONES
        return replace(self, numbers=numbers, codes=spread(self.codes, -1), values=values)

    @property
    def entries(self) -> Floats:
        """The values, spelt out like the codes."""
        return self.values if len(self.values) else np.ones(self.codes.shape)

    def __mul__(self, by_row: Floats) -> Coded:
        by_row = by_row.reshape(-1)
        numbers = [column * by_row for column in self.numbers]
        return replace(self, numbers=numbers, values=self.entries * by_row)

    def __abs__(self) -> Coded:
        return replace(self, numbers=[*map(np.abs, self.numbers)], values=np.abs(self.values))

    def tiles(self) -> Iterator[tuple[slice, Floats]]:
        """The dense columns, for as many rows at a time as stay in cache."""
        step = max(_FEWEST_ROWS, _VALUES_AT_ONCE // (len(self.numbers) + 4))
        tile = aligned(0, 0)
        for start in range(0, self.rows, step):
            rows = slice(start, min(start + step, self.rows))
            if tile.shape[1] != rows.stop - start:
                tile = aligned(len(self.numbers), rows.stop - start)
            for target, column in zip(tile, self.numbers, strict=True):
                target[:] = column[rows]
            yield rows, tile

    def combinations(self, coef: Floats) -> Callable[[slice, Floats], Floats]:
        """What gives coef @ x for a tile, as (vectors, rows). Equal rows get equal results."""
        vectors = dense(coef).reshape(-1, self.layout.terms)
        plain = dense(vectors[:, self.layout.numbers])

        def of_tile(rows: slice, tile: Floats) -> Floats:
            out = np.empty((len(vectors), tile.shape[1]))
            combine_columns(out, vectors, tile, plain, self.codes, self.values, rows.start)
            return out

        return of_tile

    def __rmatmul__(self, coef: Floats) -> Floats:
        count = math.prod(coef.shape[:-1])
        limits.DESIGN.check(count * self.rows, "formula")
        out, combined = np.empty((count, self.rows)), self.combinations(coef)
        for rows, tile in self.tiles():
            out[:, rows] = combined(rows, tile)
        return out.reshape(*coef.shape[:-1], self.rows)

    def sums(self, values: Floats | Bools) -> Floats:
        """Of value * x over the rows: from (..., rows) to (..., terms)."""
        vectors = dense(values).reshape(math.prod(values.shape[:-1]), self.rows)
        out = np.zeros((len(vectors), self.layout.terms))
        add_sums(out, vectors, self.codes, self.values, 0)
        for place, column in zip(self.layout.numbers, self.numbers, strict=True):
            out[:, place] = vectors @ column
        return out.reshape(*values.shape[:-1], self.layout.terms)

    def __matmul__(self, vectors: Floats) -> Floats:
        return self.sums(vectors.mT).mT

    def sums_within(self, codes: Ints, weight: Floats, groups: int) -> Floats:
        """Each group's sum of weight * x, as (terms, groups)."""
        limits.DESIGN.check(self.layout.terms * groups, "formula")
        out = np.zeros((self.layout.terms, groups))
        for place, column in zip(self.layout.numbers, self.numbers, strict=True):
            out[place] = np.bincount(codes, weight * column, groups)
        for block, entries in zip(self.codes, self.entries, strict=True):
            has = block >= 0
            np.add.at(out, (block[has], codes[has]), (weight * entries)[has])
        return out

    def _following(self, recipe: Floats | None) -> Callable[[slice, Floats], Floats]:
        """What replaces a tile by recipe @ x, for a recipe of (dense columns, terms)."""
        if recipe is None:
            return lambda _, tile: tile
        plain = recipe[:, self.layout.numbers]
        if np.count_nonzero(plain) < np.count_nonzero(recipe):
            return self.combinations(recipe)
        # BLAS is faster, where no coded column takes part.
        return lambda _, tile: plain @ tile

    def normal_equations(self, weigh: Weigher, recipe: Floats | None) -> tuple[Arrow, Floats]:
        """The sums of weight * x x' and of score * x, in one pass.

        Both are taken after any recipe has replaced the dense columns.
        """
        layout, count = self.layout, len(self.numbers)
        arrow, sums = np.zeros((layout.terms, len(layout.rest) + 1)), np.zeros(layout.terms)
        corner, plain, room = np.zeros((count, count)), np.zeros(count), np.empty(_VALUES_AT_ONCE)
        replaced = self._following(recipe)
        for rows, tile in self.tiles():
            weight, score = weigh(rows, tile)
            tile = replaced(rows, tile)
            add_gram(arrow, weight, tile, layout.edge, self.codes, self.values, rows.start, room)
            add_sums(sums[None], score[None], self.codes, self.values, rows.start)
            matrix, vector = _products(tile, weight, score)
            corner += matrix
            plain += vector
        sums[layout.numbers] = plain
        arrow[layout.numbers, :count] = np.tril(corner) + np.tril(corner, -1).T
        arrow[layout.numbers, count:-1] = arrow[layout.others, :count].T
        return Arrow(layout, arrow), sums

    def gram(self, weights: Floats, recipe: Floats | None = None) -> Arrow:
        """The sum of weight * x x' over the rows, for weights of (..., rows)."""
        vectors = dense(weights).reshape(math.prod(weights.shape[:-1]), self.rows)
        values = np.stack([self.normal_equations(given(w, w), recipe)[0].values for w in vectors])
        return Arrow(self.layout, values.reshape(*weights.shape[:-1], *values.shape[1:]))

    def quadratic(self, matrix: Arrow, recipe: Floats | None = None) -> Floats:
        """x' matrix x for each row, as (..., rows)."""
        layout, batch = self.layout, matrix.values.shape[:-2]
        arrows = dense(matrix.values).reshape(-1, *matrix.values.shape[-2:])
        corners = arrows[:, layout.numbers, : len(self.numbers)]
        out, replaced = np.empty((len(arrows), self.rows)), self._following(recipe)
        for rows, tile in self.tiles():
            tile = replaced(rows, tile)
            for target, arrow, corner in zip(out, arrows, corners, strict=True):
                target[rows] = np.einsum("ti,ti->i", corner @ tile, tile)
                add_quadratic(target, arrow, tile, layout.edge, self.codes, self.values, rows.start)
        return out.reshape(*batch, self.rows)

    def lengths(self) -> Floats:
        """Of each column."""
        squared = replace(self, numbers=[one**2 for one in self.numbers], values=self.values**2)
        return np.sqrt(squared.sums(np.ones(self.rows)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        each = np.arange(self.rows)
        return self.sums_within(each, np.ones(self.rows), self.rows).reshape(self.shape)
