"""The moves of the log mean that a model has fitted, as an orthonormal basis of (so many, rows)."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import coo_array

from simcount.arrays import Floats, Ints
from simcount.coded import Coded, Whitened
from simcount.coded.rank import spanning_root
from simcount.coded.standing_in import StandsIn


@dataclass(frozen=True)
class _CodedBasis(StandsIn):
    vectors: Whitened  # of which the dependent ones are 0
    independent: Ints

    @classmethod
    def of(cls, columns: Coded, weight: Floats) -> _CodedBasis:
        root = spanning_root(columns, weight)
        return cls(Whitened(root, columns), np.flatnonzero(root.pivots()[0]))

    def __len__(self) -> int:
        return len(self.independent)

    def squared_sums(self, codes: Ints, weight: Floats) -> Floats:
        x, root, units = self.vectors.x, self.vectors.root, codes.max() + 1
        level, has = x.codes[0], x.codes[0] >= 0
        scale = (root @ np.ones((x.layout.terms, 1)))[0, level[has], 0]
        entries = (weight * x.entries[0])[has] * scale, (codes[has], level[has])
        total = (coo_array(entries, shape=(units, x.layout.terms)).tocsr() ** 2).sum(axis=1)
        for term in x.layout.rest:
            vector = (np.eye(1, x.layout.terms, term) @ self.vectors)[0, 0]
            total += np.bincount(codes, weight * vector) ** 2
        return total


def _along(basis: Floats, weighted: Floats) -> Floats:
    """The part of some columns that the basis spans, from those columns times the weight."""
    if isinstance(basis, _CodedBasis):
        return ((basis.vectors @ weighted.T).mT @ basis.vectors)[0]
    return (weighted @ basis.T) @ basis


def orthonormal(columns: Floats, weight: Floats, basis: Floats | None = None) -> Floats:
    """What each column adds to the basis and to those before it, with unit weighted length.

    Columns that add nothing are left out. A coded design gives a basis for this module alone.
    """
    if isinstance(columns, Coded):
        return _CodedBasis.of(columns, weight).as_array
    before = np.einsum("ci,ci,i->c", columns, columns, weight)
    if basis is not None:
        columns = columns - _along(basis, columns * weight)
    gram, recipe = (columns * weight) @ columns.T, np.empty((0, len(columns)))
    for step, length in zip(np.eye(len(columns)), before, strict=True):
        step = step - (recipe @ gram @ step) @ recipe
        if (left := step @ gram @ step) > 1e-9 * length > 0:
            recipe = np.vstack([recipe, step / np.sqrt(left)])
    return recipe @ columns


def independent(columns: Floats, weight: Floats) -> Floats:
    """A design of full rank with the same span."""
    basis = orthonormal(columns, weight)
    return columns.take(basis.independent, axis=-2) if isinstance(basis, _CodedBasis) else basis


def leverages(basis: Floats, weight: Floats) -> Floats:
    if isinstance(basis, _CodedBasis):
        return weight * basis.vectors.quadratic()[0].clip(0)
    return weight * (basis**2).sum(axis=0)


def squared_sums(basis: Floats, codes: Ints, weight: Floats) -> Floats:
    """Each unit's weighted sum of a basis vector, squared, and added over the basis."""
    if isinstance(basis, _CodedBasis):
        return basis.squared_sums(codes, weight)
    total = np.zeros(codes.max() + 1)
    for vector in basis:
        total += np.bincount(codes, weight * vector) ** 2
    return total
