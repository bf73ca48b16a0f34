"""Formula functions that learn from the training rows and keep what they learnt.

Each takes x as (replicates, rows) and returns a function for any rows of the same replicates.
That gives (replicates, rows), or a list of such columns. None is a closure, so a fit can be
pickled.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from simcount.arrays import Floats
from simcount.data.splines import bs, cr, ns, whole

Transform = Callable[[Floats], Floats | list[Floats]]


def _mean(x: Floats) -> Floats:
    return x.mean(axis=1, keepdims=True)


def _or_one(scale: Floats) -> Floats:
    """A constant column stays finite, so that the fit can report it as rank deficient."""
    return np.where(scale > 0, scale, 1.0)


def _standardized(mean: Floats | float, sd: Floats | float, new: Floats) -> Floats:
    return (new - mean) / sd


def center(x: Floats) -> Transform:
    return partial(_standardized, _mean(x), 1.0)


def _spread(deviations: Floats, ddof: float) -> Floats:
    rows = deviations.shape[1]
    return _or_one(np.sqrt(_mean(deviations**2) * rows / max(rows - ddof, 1)))


def scale(
    x: Floats, center: bool | float = True, scale: bool | float = True, *, ddof: float = 1
) -> Transform:
    """As in R: each option is true, false, or the number to subtract or to divide by."""
    middle = _mean(x) if center is True else float(center)
    if scale is True:
        return partial(_standardized, middle, _spread(x - middle, ddof))
    return partial(_standardized, middle, 1.0 if scale is False else float(scale))


def standardize(x: Floats, center: bool = True, rescale: bool = True, ddof: float = 0) -> Transform:
    """As in patsy, where the spread is about the mean even if that is not subtracted."""
    mean = _mean(x)
    return partial(
        _standardized, mean if center else 0.0, _spread(x - mean, ddof) if rescale else 1
    )


def _raw_powers(powers: range, new: Floats) -> list[Floats]:
    return [new**power for power in powers]


def _orthogonal(first: float, recurrence: list[tuple[Floats, ...]], new: Floats) -> list[Floats]:
    basis = [np.zeros_like(new), np.full_like(new, first)]
    for shift, pull, norm, noise in recurrence:
        following = (new - shift) * basis[-1] - pull * basis[-2]
        basis.append(following * (np.abs(following) > noise) / norm)
    return basis[2:]


def poly(x: Floats, degree: float = 1, *, raw: bool = False) -> Transform:
    """Polynomials that are orthonormal over the training rows, as in R."""
    powers = range(1, whole(degree, "the degree") + 1)
    if raw:
        return partial(_raw_powers, powers)
    recurrence: list[tuple[Floats, ...]] = []
    first = 1 / np.sqrt(x.shape[1])
    before, last = np.zeros_like(x), np.full_like(x, first)
    for _ in powers:
        shift = (x * last * last).sum(axis=1, keepdims=True)
        pull = ((x - shift) * last * before).sum(axis=1, keepdims=True)
        following = (x - shift) * last - pull * before
        norm = np.linalg.norm(following, axis=1, keepdims=True)
        # With too few distinct values only rounding is left, which must not pass for a column.
        # At other values the column is not 0, which shows that they cannot be forecast.
        noise = 1e-10 * np.abs(x).max(axis=1, keepdims=True)
        spent = norm <= noise
        norm[spent] = 1
        recurrence.append((shift, pull, norm, noise * spent))
        before, last = last, following * ~spent / norm
    return partial(_orthogonal, first, recurrence)


TRANSFORMS: dict[str, Callable[..., Transform]] = {
    function.__name__: function for function in (center, scale, standardize, poly, bs, ns, cr)
}
