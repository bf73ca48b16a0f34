"""The root of an arrow's inverse, which is no larger than the arrow."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy.linalg.lapack import dpotrf, dtrtri

from simcount import limits
from simcount.arrays import Floats
from simcount.coded.arrow import Arrow, Layout
from simcount.coded.matrix import Coded
from simcount.coded.standing_in import StandsIn


def _inverse_factor(matrix: Floats, lengths: Floats, least: float) -> Floats:
    """Lower triangular F with F matrix F' = I, but for a row of zeros at each dependent term."""
    if len(matrix) == 0:
        return matrix
    lower, failed = dpotrf(matrix, lower=True)
    if not failed:
        factor = dtrtri(lower, lower=True)[0]
        if (np.abs(factor) @ lengths).max() ** 2 * least < 1:
            return factor
    factor = np.zeros(matrix.shape)
    for j in range(len(matrix)):
        overlaps = factor[:j, :j] @ matrix[j, :j]
        row, left = np.r_[-overlaps @ factor[:j, :j], 1], matrix[j, j] - overlaps @ overlaps
        if left > least * (np.abs(row) @ lengths[: j + 1]) ** 2:
            factor[j, : j + 1] = row / np.sqrt(left)
    return factor


def _unchanged(layout: Layout) -> Floats:
    """The recipe that leaves each dense column as it is."""
    return 1.0 * (layout.numbers[:, None] == np.arange(layout.terms))


@dataclass(frozen=True, eq=False)
class Root(StandsIn):
    """Stands in for R, of (fits, terms, terms), where R'R is the inverse of an arrow.

    It takes a vector's levels a and rest z to scale * a and factor @ z + mixing' a, once its dense
    entries have been replaced by recipe @ vector.
    """

    layout: Layout
    scale: Floats  # (fits, levels)
    mixing: Floats  # (fits, levels, rest)
    factor: Floats  # (fits, rest, rest)
    recipe: Floats  # (fits, numbers, terms)
    transposed: bool = False

    @classmethod
    def of(cls, matrix: Arrow, recipe: Floats | None = None, least: float = 1e-15) -> Root:
        """For one cross-product, taken after the recipe.

        A term is dependent, and gets a row of zeros, where what is left of its squared length is
        under `least` of that of the terms which explain it.
        """
        diagonal, border, corner = matrix.parts
        scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
        scaled = border * scale[:, None]
        factor = _inverse_factor(corner - scaled.T @ scaled, np.sqrt(corner.diagonal()), least)
        mixing = -(scaled * scale[:, None]) @ factor.T
        recipe = _unchanged(matrix.layout) if recipe is None else recipe
        return cls(matrix.layout, scale[None], mixing[None], factor[None], recipe[None])

    @classmethod
    def unknown(cls, layout: Layout, fits: int) -> Root:
        levels, rest, numbers = len(layout.levels), len(layout.rest), len(layout.numbers)
        shapes = (levels,), (levels, rest), (rest, rest), (numbers, layout.terms)
        scale, mixing, factor, recipe = (np.full((fits, *shape), np.nan) for shape in shapes)
        return cls(layout, scale, mixing, factor, recipe)

    @property
    def _arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.scale, self.mixing, self.factor, self.recipe

    @property
    def own_recipe(self) -> Floats | None:
        """Of its one fit, if it changes anything."""
        (recipe,) = self.recipe
        return None if np.array_equal(recipe, _unchanged(self.layout)) else recipe

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.layout.terms, self.layout.terms

    def __len__(self) -> int:
        return len(self.scale)

    def pivots(self) -> Floats:
        """The diagonals of R's triangular factors, multiplied. Their product is its determinant."""
        out = np.empty(self.shape[:2])
        out[:, self.layout.levels] = self.scale
        out[:, self.layout.rest] = np.einsum("rii->ri", self.factor)
        out[:, self.layout.numbers] *= np.einsum("rii->ri", self.recipe[..., self.layout.numbers])
        return out

    def _rows_of_the_rest(self) -> Floats:
        """R's dense rows, as (fits, rest, terms). Each of the others has just its scale."""
        layout, count = self.layout, len(self.layout.numbers)
        rows = np.empty((len(self), len(layout.rest), layout.terms))
        rows[..., layout.levels], rows[..., layout.rest] = self.mixing.mT, self.factor
        rows[..., layout.numbers] = 0
        rows += self.factor[..., :count] @ self.recipe
        return rows

    def variances(self) -> Floats:
        """The diagonal of R'R."""
        out = (self._rows_of_the_rest() ** 2).sum(axis=1)
        out[:, self.layout.levels] += self.scale**2
        return out

    def covariance(self) -> Floats:
        """R'R, for its one fit."""
        (rows,), levels = self._rows_of_the_rest(), self.layout.levels
        out = rows.T @ rows
        out[levels, levels] += self.scale[0] ** 2
        return out

    def __getitem__(self, index: Any) -> Any:
        """[..., terms] gives those columns as an array. Anything else takes fits."""
        if not isinstance(index, tuple):
            scale, mixing, factor, recipe = (values[index] for values in self._arrays)
            return Root(self.layout, scale, mixing, factor, recipe)
        terms = np.arange(self.layout.terms)
        wanted = terms[index[-1]]
        limits.DESIGN.check(wanted.size * len(terms), "formula")
        columns = self @ (1.0 * (terms[:, None] == wanted.ravel()))
        return columns.reshape(*self.shape[:2], *wanted.shape)

    def __setitem__(self, fits: Any, other: Root | float) -> None:
        new: Any = other._arrays if isinstance(other, Root) else [other] * 4
        for values, own in zip(self._arrays, new, strict=True):
            values[fits] = own

    def copy(self) -> Root:
        return self[np.arange(len(self))]

    def __mul__(self, factor: Floats) -> Root:
        """By one number for each fit, as (fits, 1, 1)."""
        scale, mixing = self.scale * factor[:, 0], self.mixing * factor
        return replace(self, scale=scale, mixing=mixing, factor=self.factor * factor)

    def swapaxes(self, first: int, second: int) -> Root:
        """The last two."""
        return replace(self, transposed=not self.transposed)

    def after_recipe(self, vectors: Floats) -> Floats:
        """R @ vectors, where those have had the recipe applied already."""
        layout = self.layout
        levels, rest = vectors[..., layout.levels, :], vectors[..., layout.rest, :]
        out = np.empty((len(self), *vectors.shape[-2:]))
        out[:, layout.levels] = self.scale[..., None] * levels
        out[:, layout.rest] = self.factor @ rest + self.mixing.mT @ levels
        return out

    def __matmul__(self, vectors: Floats) -> Floats:
        layout = self.layout
        out = np.broadcast_to(vectors, (len(self), *vectors.shape[-2:])).copy()
        if not self.transposed:
            out[:, layout.numbers] = self.recipe @ out
            return self.after_recipe(out)
        levels, rest = out[:, layout.levels], out[:, layout.rest]
        out[:, layout.levels] = self.scale[..., None] * levels + self.mixing @ rest
        out[:, layout.rest] = self.factor.mT @ rest
        through_recipe = self.recipe.mT @ out[:, layout.numbers]
        out[:, layout.numbers] = 0
        return out + through_recipe

    def __rmatmul__(self, vectors: Floats) -> Floats:
        return (self.swapaxes(1, 2) @ vectors.mT).mT

    def solve(self, vectors: Floats) -> Floats:
        """R'R @ vectors."""
        return self.swapaxes(1, 2) @ (self @ vectors)

    def whiten(self, matrix: Arrow) -> Arrow:
        """R matrix R', but for the recipe."""
        diagonal, border, corner = matrix.parts
        turned = border @ self.factor.mT
        moved = turned + diagonal[..., None] * self.mixing
        corner = self.factor @ corner @ self.factor.mT + self.mixing.mT @ moved
        corner += turned.mT @ self.mixing
        return Arrow.of(
            self.layout, diagonal * self.scale**2, moved * self.scale[..., None], corner
        )

    def unwhiten(self, matrix: Arrow) -> Arrow:
        """The arrow's part of R' matrix R, but for the recipe."""
        diagonal, border, corner = matrix.parts
        scaled = border * self.scale[..., None]
        moved = scaled + self.mixing @ corner
        diagonal = diagonal * self.scale**2 + ((scaled + moved) * self.mixing).sum(axis=-1)
        corner = self.factor.mT @ corner @ self.factor
        return Arrow.of(self.layout, diagonal, moved @ self.factor, corner)

    def applied_to(self, x: Coded) -> Coded:
        """R @ x for its one fit. A row still has one level, but the rest are all dense."""
        (multiples,), layout = self._rows_of_the_rest(), self.layout
        scale = np.zeros(layout.terms)
        scale[layout.levels] = self.scale[0]
        spread = Layout(layout.levels, layout.rest, layout.others[:0])
        return Coded(spread, list(multiples @ x), x.codes[:1], scale[x.codes[:1]] * x.entries[:1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self[..., :]
