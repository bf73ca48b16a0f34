"""Which columns of a coded design depend on others."""

import numpy as np

from simcount.arrays import Bools, Floats, dense
from simcount.coded.matrix import Coded
from simcount.coded.root import Root
from simcount.kernels.fitting.basis import orthonormalize

# A cross-product keeps half the digits that the columns have, so these are coarser than theirs.
_LEAST_PIVOT, _ROUNDING = 1e-12, 1e-9
# Where a term keeps less than this share of its squared length, the columns are conditioned first.
# An intercept beside L levels keeps 1 / L, so the dense fitter's threshold would be too eager.
WELL_CONDITIONED = 1e-8


def _constant(x: Coded, rows: Bools) -> Floats:
    """Coefficients of coded columns that give 1 in these rows, as under `0 + g`, or else all 0."""
    coef = np.zeros(x.layout.terms)
    for block, entries in zip(x.codes[:, rows], x.entries[:, rows], strict=True):
        if (block >= 0).all() and (entries == 1).all():
            coef[block] = 1
            break
    return coef


def _orthonormal_recipe(x: Coded, weight: Floats) -> Floats:
    """What makes the dense columns orthonormal where weight > 0, and dependent ones 0.

    Cross-products of raw years and their powers would otherwise lose all their digits. They
    nearly add up to a constant, so any that the codes hold is taken out of them first.
    """
    constant = _constant(x, weight > 0)
    columns = dense([constant @ x, *x.numbers])
    steps, norms = np.empty((len(columns), len(columns))), np.empty(len(columns))
    orthonormalize(columns, dense(weight), np.empty(columns.shape), steps, norms)
    recipe = steps[1:, :1] * constant
    recipe[:, x.layout.numbers] = steps[1:, 1:]
    return recipe * (norms[1:, None] > 0)


def spanning_root(x: Coded, weight: Floats, least: float = _LEAST_PIVOT) -> Root:
    """R for which the rows of R @ x are orthonormal under these weights, or else 0."""
    matrix = x.gram(weight)
    root = Root.of(matrix, least=WELL_CONDITIONED)
    if (root.pivots()[0] > 0)[matrix.diagonal() > 0].all():
        return root
    recipe = _orthonormal_recipe(x, weight)
    return Root.of(x.gram(weight, recipe), recipe, least)


def is_clearly_independent(x: Coded) -> bool:
    """Whether the columns that are not 0 are so, with a margin for other weights and fewer rows."""
    root = spanning_root(x, np.ones(x.rows), 100 * _LEAST_PIVOT)
    return bool((root.pivots()[0] > 0)[x.lengths() > 0].all())


def _cleaned(vectors: Floats) -> Floats:
    vectors = vectors / np.abs(vectors).max(axis=1, keepdims=True)
    return np.where(np.abs(vectors) > _ROUNDING, vectors, 0)


def _reduced(vectors: Floats) -> tuple[list[int], Floats]:
    """The same span, with each vector ending at a term that no other has. Returns those terms."""
    vectors, ends = _cleaned(vectors), [0] * len(vectors)
    waiting = np.ones(len(vectors), bool)
    for term in np.flatnonzero(vectors.any(axis=0))[::-1].tolist():
        if not (size := np.abs(vectors[:, term]) * waiting).any():
            continue
        chosen = int(size.argmax())
        ends[chosen], waiting[chosen] = term, False
        others = np.setdiff1d(np.flatnonzero(vectors[:, term]), chosen)
        shares = vectors[others, term] / vectors[chosen, term]
        vectors[others] = _cleaned(vectors[others] - shares[:, None] * vectors[chosen])
    return ends, vectors


def dependencies(x: Coded, rows: Bools) -> tuple[Bools, Floats]:
    """Which terms depend on earlier ones over these rows, and null vectors that show it.

    There is one for each such term, except that the empty levels of the largest block share
    theirs. There may be thousands, and since no row has two of them, nothing is lost by that.
    """
    x, terms = x.take(np.flatnonzero(rows), axis=-1), x.layout.terms
    root, lengths = spanning_root(x, np.ones(x.rows)), x.lengths()
    dependent, empty = lengths == 0, lengths == 0
    explained = np.flatnonzero((root.pivots()[0] == 0) & ~empty)
    vectors = 1.0 * (explained[:, None] == np.arange(terms))
    for vector in vectors:
        # The second sweep removes the rounding of the first.
        for _ in range(2):
            vector -= root.solve(x.sums(vector @ x)[:, None])[0, :, 0]
    ends, vectors = _reduced(vectors * lengths)
    dependent[ends] = True
    vectors = vectors[np.argsort(ends)] / np.where(empty, 1, lengths)
    blocks = [x.layout.levels, *x.layout.rest[empty[x.layout.rest], None]]
    units = [np.isin(np.arange(terms), block) & empty for block in blocks if empty[block].any()]
    return dependent, np.vstack([vectors, *units])
