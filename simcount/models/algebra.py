"""What is done with a design, beyond multiplying by it, for dense designs and coded ones alike.

A design x is (replicates, terms, rows), and a root R, of a covariance R'R, is (replicates, terms,
terms). Whatever is whitened has been multiplied by R. No function here copies a large design.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from simcount import limits
from simcount.arrays import Bools, Floats, Ints
from simcount.coded import Arrow, Coded, Root, Whitened, rank
from simcount.kernels import design
from simcount.kernels.fitting import basis
from simcount.models.rows import sum_by

_TILE = 4096


def means(x: Floats, coef: Floats, exposure: Floats) -> Floats:
    """exposure * exp(x'coef), as (fits, rows). Equal rows get exactly equal means."""
    if isinstance(x, Coded):
        return design.means((coef @ x)[:, None], np.ones((len(coef), 1)), exposure)
    return design.means(x, coef, exposure)


def whitened(root: Floats, x: Floats) -> Floats:
    """root @ x. For a coded design it is not formed, and only stands in for that array."""
    return Whitened(root, x).as_array if isinstance(x, Coded) else root @ x


def _tiles(root: Floats, x: Floats) -> Iterator[tuple[slice, Floats]]:
    for start in range(0, x.shape[2], _TILE):
        rows = slice(start, start + _TILE)
        yield rows, root @ x[..., rows]


def quadratic(matrix: Floats, vectors: Floats) -> Floats:
    """v' M v for each column."""
    if isinstance(vectors, Whitened):
        return vectors.quadratic(matrix)
    return np.einsum("...ti,...ti->...i", matrix @ vectors, vectors)


def squared_lengths(vectors: Floats) -> Floats:
    """v'v for each column."""
    if isinstance(vectors, Whitened):
        return vectors.quadratic()
    return np.einsum("rti,rti->ri", vectors, vectors)


def log_mean_variance(root: Floats, x: Floats) -> Floats:
    """x'R'Rx for each row."""
    if isinstance(x, Coded):
        return Whitened(root, x).quadratic()
    variance = np.empty((len(root), x.shape[2]))
    for rows, tile in _tiles(root, x):
        variance[:, rows] = squared_lengths(tile)
    return variance


def variances_under(matrix: Floats, root: Floats, x: Floats) -> Floats:
    """x'R' M Rx for each row."""
    if isinstance(x, Coded):
        return Whitened(root, x).quadratic(matrix)
    return np.concatenate([quadratic(matrix, tile) for _, tile in _tiles(root, x)], axis=-1)


def cross_product(x: Floats, weights: Floats) -> Floats:
    """The sum over rows of weight * x x', for whitened x and weights (..., replicates, rows)."""
    if isinstance(x, Whitened):
        return x.gram(weights).as_array
    return (x * weights[..., None, :]) @ x.swapaxes(1, 2)


def gram(root: Floats, x: Floats, weights: Floats) -> Floats:
    """The same for root @ x."""
    if isinstance(x, Coded):
        return cross_product(whitened(root, x), weights)
    total = np.zeros(weights.shape[:-2] + root.shape)
    for rows, tile in _tiles(root, x):
        total += cross_product(tile, weights[..., rows])
    return total


def cubes(contrasts: Floats, x: Floats, weights: Floats) -> Floats:
    """The sum over rows of weight * (contrast' x)^3. Both are whitened, and the weights are
    (replicates, rows, kinds)."""
    if isinstance(contrasts, Whitened) and isinstance(x, Whitened):
        return x.cubes(contrasts, weights)
    influence = contrasts.swapaxes(1, 2) @ x
    influence *= np.square(influence)
    return influence @ weights


def sums_within(codes: Ints, x: Floats, weights: Floats) -> Floats:
    """Each group's sum of weight * x, as (replicates, terms, groups)."""
    groups = int(codes.max()) + 1
    if isinstance(x, Whitened):
        return x.root @ sums_within(codes, x.x.as_array, weights)
    if isinstance(x, Coded):
        limits.BORDER.check(x.shape[1] * groups, "The terms times the clusters")
        return x.sums_within(codes[0], weights[0], groups)[None]
    if x.shape[2] <= _TILE:
        return sum_by(codes, x.swapaxes(0, 1) * weights, groups).swapaxes(0, 1)
    return np.stack([sum_by(codes, term * weights, groups) for term in x.swapaxes(0, 1)], axis=1)


def stacked(matrices: Sequence[Floats]) -> Floats:
    """On a new first axis."""
    arrows: list[Any] = [one for one in matrices if isinstance(one, Arrow)]
    if len(arrows) == len(matrices):
        return Arrow(arrows[0].layout, np.stack([one.values for one in arrows])).as_array
    return np.stack([np.asarray(one) for one in matrices])


def sum_of_squares(matrix: Floats) -> Floats:
    """Of all the entries, for each replicate."""
    if isinstance(matrix, Arrow):
        diagonal, border, corner = matrix.parts
        return (diagonal**2).sum(1) + 2 * (border**2).sum((1, 2)) + (corner**2).sum((1, 2))
    return (matrix**2).sum(axis=(1, 2))


def unit_contrasts(root: Floats, terms: int) -> Floats:
    """Those that pick out each of a fit's first parameters, as (replicates, parameters, terms)."""
    if isinstance(root, Root):
        return Coded.identity(root.layout).as_array
    return np.broadcast_to(np.eye(root.shape[2], terms), (len(root), root.shape[2], terms))


def standard_errors(root: Floats) -> Floats:
    """The length of each column."""
    if isinstance(root, Root):
        return np.sqrt(root.variances())
    return np.linalg.norm(root, axis=1)


def covariance_matrix(root: Floats, terms: int) -> Floats:
    """Of the first fit's first parameters."""
    if isinstance(root, Root):
        return root.covariance()
    return root[0, :, :terms].T @ root[0, :, :terms]


def log_volume(root: Floats) -> Floats:
    """The log determinant of a fit's own root, which is triangular."""
    pivots = root.pivots() if isinstance(root, Root) else np.einsum("rii->ri", root)
    return np.log(pivots).sum(axis=1)


def with_columns(x: Floats, columns: Floats) -> Floats:
    """One design, followed by more terms, which are (so many, rows)."""
    if isinstance(x, Coded):
        return x.with_columns(columns).as_array
    return np.concatenate([x, columns.reshape(*x.shape[:-2], *columns.shape)], axis=-2)


def with_rows(x: Floats, more: Floats) -> Floats:
    if isinstance(x, Coded) and isinstance(more, Coded):
        return x.followed_by(more).as_array
    return np.concatenate([x, more], axis=2)


def without_terms(x: Floats, terms: Any) -> Floats:
    return x.take(np.delete(np.arange(x.shape[-2]), terms), axis=-2)


def column_lengths(x: Floats) -> Floats:
    """For one design, of (terms, rows)."""
    return x.lengths() if isinstance(x, Coded) else np.linalg.norm(x, axis=1)


def rows_at(x: Floats, rows: Ints) -> Floats:
    """Each replicate's own choice of rows."""
    return x[..., rows[0]] if isinstance(x, Coded) else np.take_along_axis(x, rows[:, None], axis=2)


def dependencies(x: Floats, rows: Bools) -> tuple[Bools, Floats]:
    """For one design: which terms depend on earlier ones over these rows, and null vectors."""
    return rank.dependencies(x, rows) if isinstance(x, Coded) else basis.dependencies(x, rows)
