"""Symmetric matrices whose block for the levels of one factor is diagonal."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simcount import limits
from simcount.arrays import Floats, Ints
from simcount.coded.standing_in import StandsIn


@dataclass(frozen=True, eq=False)
class Layout:
    """The positions of a design's terms, by how they are held."""

    levels: Ints  # the largest block of coded columns
    numbers: Ints  # the dense columns
    others: Ints  # the other coded columns

    @cached_property
    def rest(self) -> Ints:
        return np.r_[self.numbers, self.others]

    @property
    def terms(self) -> int:
        return len(self.levels) + len(self.rest)

    @cached_property
    def edge(self) -> Ints:
        """Each term's column in an arrow's values. The levels share the last."""
        columns = np.full(self.terms, len(self.rest))
        columns[self.rest] = np.arange(len(self.rest))
        return columns


@dataclass(frozen=True, eq=False)
class Arrow(StandsIn):
    """Stands in for an array of (..., terms, terms)."""

    layout: Layout
    values: Floats  # (..., terms, rest + 1): the columns of the rest, then the levels' diagonal

    @classmethod
    def of(cls, layout: Layout, diagonal: Floats, border: Floats, corner: Floats) -> Arrow:
        values = np.zeros((*diagonal.shape[:-1], layout.terms, len(layout.rest) + 1))
        values[..., layout.levels, -1], values[..., layout.levels, :-1] = diagonal, border
        values[..., layout.rest, :-1] = corner
        return cls(layout, values)

    @classmethod
    def identity(cls, layout: Layout) -> Arrow:
        values = np.zeros((1, layout.terms, len(layout.rest) + 1))
        values[0, np.arange(layout.terms), layout.edge] = 1
        return cls(layout, values)

    @classmethod
    def part_of(cls, matrix: Floats | Arrow, layout: Layout) -> Arrow:
        """All that x' matrix x depends on, for any row x of such a design."""
        if isinstance(matrix, Arrow):
            return matrix
        columns = matrix[..., layout.rest]
        border, corner = columns[..., layout.levels, :], columns[..., layout.rest, :]
        return cls.of(layout, matrix[..., layout.levels, layout.levels], border, corner)

    @cached_property
    def parts(self) -> tuple[Floats, Floats, Floats]:
        """The levels' diagonal, the levels by the rest, and the rest by the rest."""
        levels = self.values[..., self.layout.levels, :]
        return levels[..., -1], levels[..., :-1], self.values[..., self.layout.rest, :-1]

    def diagonal(self) -> Floats:
        return self.values[..., np.arange(self.layout.terms), self.layout.edge]

    def __getitem__(self, batch: Any) -> Arrow:
        return Arrow(self.layout, self.values[batch])

    def sum(self, axis: int) -> Arrow:
        """Over one of the leading axes."""
        return Arrow(self.layout, self.values.sum(axis))

    def __mul__(self, factor: Floats | float) -> Arrow:
        return Arrow(self.layout, self.values * factor)

    __rmul__ = __mul__

    def __add__(self, other: Floats | Arrow) -> Floats | Arrow:
        if isinstance(other, Arrow):
            return Arrow(self.layout, self.values + other.values)
        return np.asarray(self) + other

    __radd__ = __add__

    def __matmul__(self, vectors: Floats) -> Floats:
        levels, rest = self.layout.levels, self.layout.rest
        diagonal, border, _ = self.parts
        out = self.values[..., :-1] @ vectors[..., rest, :]
        out[..., levels, :] += diagonal[..., None] * vectors[..., levels, :]
        out[..., rest, :] += border.mT @ vectors[..., levels, :]
        return out

    def __rmatmul__(self, vectors: Floats) -> Floats:
        return (self @ vectors.mT).mT

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        layout = self.layout
        limits.SQUARE.check(layout.terms)
        out = np.zeros((*self.values.shape[:-1], layout.terms))
        out[..., layout.rest] = self.values[..., :-1]
        out[..., layout.rest, :] = self.values[..., :-1].mT
        out[..., layout.levels, layout.levels] = self.values[..., layout.levels, -1]
        return out
