"""An orthonormal basis for a design, and the project's one test of dependent columns."""

import math

import numpy as np

from simcount.arrays import Bools, Floats, dense
from simcount.kernels.jit import kernel, routine
from simcount.kernels.linalg import add_multiple, copy, rescale, set_identity

# A column is dependent when what is left of it could be rounding in the columns that explain it.
ROUNDING = 1e-13


@routine
def _masked_dot(left: Floats, right: Floats, mask: Floats) -> float:
    result = 0.0
    for i in range(len(left)):
        result += left[i] * right[i] if mask[i] > 0.0 else 0.0
    return result


@routine
def gram_schmidt(x: Floats, mask: Floats, basis: Floats, recipe: Floats, norms: Floats) -> bool:
    """Gram-Schmidt over the rows where mask > 0, with basis = recipe @ x. True at full rank.

    A dependent column is left as its residual, and its entry in `norms` is 0.
    """
    set_identity(recipe)
    full_rank = True
    for j in range(len(x)):
        copy(basis[j], x[j])
        norms[j] = length = math.sqrt(_masked_dot(x[j], x[j], mask))
        for _ in range(2):
            for k in range(j):
                if norms[k] > 0.0:
                    overlap = _masked_dot(basis[j], basis[k], mask)
                    add_multiple(basis[j], -overlap, basis[k])
                    add_multiple(recipe[j], -overlap, recipe[k])
            before, length = length, math.sqrt(_masked_dot(basis[j], basis[j], mask))
            # A second sweep is needed only after heavy cancellation.
            if length > 0.01 * before:
                break
        ingredients = 0.0
        for k in range(j + 1):
            ingredients += abs(recipe[j, k]) * norms[k]
        if length > ROUNDING * ingredients:
            rescale(basis[j], 1.0 / length)
            rescale(recipe[j], 1.0 / length)
        else:
            norms[j], full_rank = 0.0, False
    return full_rank


@kernel
def orthonormalize(x: Floats, mask: Floats, basis: Floats, recipe: Floats, norms: Floats) -> bool:
    """The same, called from Python."""
    return gram_schmidt(x, mask, basis, recipe, norms)


def dependencies(x: Floats, rows: Bools) -> tuple[Bools, Floats]:
    """Which terms depend on earlier ones over these rows, and for each a null vector."""
    terms = len(x)
    recipe, norms = np.empty((terms, terms)), np.empty(terms)
    orthonormalize(dense(x), dense(rows), np.empty(x.shape), recipe, norms)
    dependent = norms == 0
    null_vectors = recipe[dependent]
    ingredients = np.abs(null_vectors) * norms
    null_vectors[~dependent & (ingredients <= ROUNDING * ingredients.sum(1, keepdims=True))] = 0
    return dependent, null_vectors
