"""A coded design in the coordinates where a fit's information is the identity."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simcount.arrays import Floats, Ints, consecutive
from simcount.coded.arrow import Arrow
from simcount.coded.matrix import Coded
from simcount.coded.root import Root
from simcount.coded.standing_in import StandsIn

_VALUES_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Whitened(StandsIn):
    """Stands in for root @ x, of (1, terms, rows), which is never formed."""

    root: Root | Floats  # a robust covariance has a dense one
    x: Coded

    @property
    def shape(self) -> tuple[int, ...]:
        return 1, *self.x.shape[-2:]

    def __getitem__(self, index: tuple[Any, Any]) -> Whitened:
        """[..., rows]."""
        return replace(self, x=self.x[index])

    def __matmul__(self, vectors: Floats) -> Floats:
        return self.root @ (self.x @ vectors)

    def __rmatmul__(self, vectors: Floats) -> Floats:
        return (vectors @ self.root) @ self.x

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self.root @ np.asarray(self.x)

    def gram(self, weights: Floats) -> Arrow:
        """The sum of weight * x x' over the rows, for weights of (..., 1, rows)."""
        assert isinstance(self.root, Root)
        return self.root.whiten(self.x.gram(weights, self.root.own_recipe))

    def quadratic(self, matrix: Floats | Arrow | None = None) -> Floats:
        """x' matrix x for each row, by default x'x."""
        root, layout = self.root, self.x.layout
        if not isinstance(root, Root):
            assert matrix is None
            return _lengths_under(root, self.x)
        arrow = Arrow.identity(layout) if matrix is None else Arrow.part_of(matrix, layout)
        # Whichever is smaller is brought to the other's coordinates.
        if self.x.rows < layout.terms:
            return root.applied_to(self.x).quadratic(arrow)
        return self.x.quadratic(root.unwhiten(arrow), root.own_recipe)

    def by_group(self, codes: Ints) -> Iterator[tuple[Ints, Ints, Coded]]:
        """Each group's rows, the terms that are not 0 in them, and that part of root @ x."""
        assert isinstance(self.root, Root)
        order, layout = codes.argsort(kind="stable"), self.x.layout
        groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
        step = max(1, len(groups) * _VALUES_AT_ONCE // (len(codes) * max(len(layout.rest), 1)))
        for first in range(0, len(groups), step):
            some = groups[first : first + step]
            x = self.root.applied_to(self.x[..., np.concatenate(some)])
            for rows, place in zip(some, consecutive(map(len, some)), strict=True):
                own = x[..., place]
                terms = np.r_[np.unique(own.codes[own.codes >= 0]), layout.rest]
                yield rows, terms, own.take(terms, axis=1)

    def cubes(self, contrasts: Whitened, weights: Floats) -> Floats:
        """The sum over rows of weight * (contrast' x)^3, as (1, contrasts, kinds of weight)."""
        assert isinstance(self.root, Root)
        rest, rows, count = len(self.root.layout.rest), self.x.rows, contrasts.x.rows
        if rest**3 * (rows + count) < 50 * rows * count:
            own, others = self.root.applied_to(self.x), self.root.applied_to(contrasts.x)
            return _cubes_by_arrows(own, others, weights[0].T).T[None]
        step = max(1, _VALUES_AT_ONCE // max(self.shape))
        parts = []
        for start in range(0, count, step):
            influence = np.asarray(contrasts[..., start : start + step]).mT @ self
            parts.append((influence * influence * influence) @ weights)
        return np.concatenate(parts, axis=1)


def _lengths_under(root: Floats, x: Coded) -> Floats:
    """Squared. The dense columns are made orthonormal under the root, to keep their digits."""
    layout = x.layout
    basis = np.linalg.qr(root[0][:, layout.numbers])[0]
    recipe = basis.T @ root[0]
    remainder = root[0] - basis @ recipe
    remainder[:, layout.numbers] = basis
    levels, columns = remainder[:, layout.levels], remainder[:, layout.rest]
    arrow = Arrow.of(layout, (levels**2).sum(axis=0), levels.T @ columns, columns.T @ columns)
    return x.quadratic(arrow, recipe).clip(0)[None]


def _cubes_by_arrows(x: Coded, contrasts: Coded, weights: Floats) -> Floats:
    """Each has one level a and a dense rest u. Then (c'x)^3 is the levels' part cubed, and u_j
    times a quadratic for each j, in which a^2 counts thrice and each a u_k one and a half times."""
    cubed = [replace(one, values=one.values**3) for one in (x, contrasts)]
    sums = cubed[0].sums(weights)
    sums[:, x.layout.numbers] = 0
    total = sums @ cubed[1]
    for own, other in zip(x.numbers, contrasts.numbers, strict=True):
        diagonal, border, corner = x.gram(weights * own).parts
        total += other * contrasts.quadratic(Arrow.of(x.layout, 3 * diagonal, 1.5 * border, corner))
    return total
