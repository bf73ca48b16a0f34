"""Formula functions that learn from the training rows and keep what they learnt.

Each takes x as (replicates, rows) and returns a function for any rows of the same replicates.
That gives (replicates, rows), or a list of such columns. None is a closure, so a fit can be
pickled.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from simcount import limits
from simcount.arrays import Floats

Transform = Callable[[Floats], Floats | list[Floats]]


def _count(value: float, name: str, least: int = 1) -> int:
    if value != int(value) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value:g}")
    limits.TERMS.check(value, name)
    return int(value)


def _mean(x: Floats) -> Floats:
    return x.mean(axis=1, keepdims=True)


def _or_one(scale: Floats) -> Floats:
    """A constant column stays finite, so that the fit can report it as rank deficient."""
    return np.where(scale > 0, scale, 1.0)


def _standardized(mean: Floats, sd: Floats | float, new: Floats) -> Floats:
    return (new - mean) / sd


def center(x: Floats) -> Transform:
    return partial(_standardized, _mean(x), 1.0)


def scale(x: Floats, ddof: float = 1) -> Transform:
    mean = _mean(x)
    sd = _or_one(np.sqrt(_mean((x - mean) ** 2) * x.shape[1] / max(x.shape[1] - ddof, 1)))
    return partial(_standardized, mean, sd)


def standardize(x: Floats) -> Transform:
    return scale(x, ddof=0)


def _raw_powers(powers: range, new: Floats) -> list[Floats]:
    return [new**power for power in powers]


def _orthogonal(first: float, recurrence: list[tuple[Floats, ...]], new: Floats) -> list[Floats]:
    basis = [np.zeros_like(new), np.full_like(new, first)]
    for shift, pull, norm, noise in recurrence:
        following = (new - shift) * basis[-1] - pull * basis[-2]
        basis.append(following * (np.abs(following) > noise) / norm)
    return basis[2:]


def poly(x: Floats, degree: float = 1, raw: bool = False) -> Transform:
    """Polynomials that are orthonormal over the training rows, as in R."""
    powers = range(1, _count(degree, "the degree") + 1)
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


def _knots(x: Floats, inner: Floats | None, count: int, *ends: float | None) -> Floats:
    """(knots, replicates, 1), ends included. Unless given, they are at even quantiles."""
    knots = np.quantile(x, np.linspace(0, 1, 2 + (count if inner is None else len(inner))), axis=1)
    if inner is not None:
        knots[1:-1] = np.sort(inner)[:, None]
    for position, end in zip((0, -1), ends, strict=False):
        knots[position] = knots[position] if end is None else end
    return np.sort(knots, axis=0)[:, :, None]


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.inf)


def _b_splines(t: Floats, order: int, include_intercept: bool, new: Floats) -> list[Floats]:
    inside = np.clip(new, t[0], np.nextafter(t[-1], -np.inf))
    basis = [1.0 * ((t[i] <= inside) & (inside < t[i + 1])) for i in range(len(t) - 1)]
    for k in range(1, order):
        rising = [_ratio(new - t[i], t[i + k] - t[i]) for i in range(len(basis))]
        basis = [
            rising[i] * basis[i] + (1 - rising[i + 1]) * basis[i + 1] for i in range(len(basis) - 1)
        ]
    return basis if include_intercept else basis[1:]


def bs(
    x: Floats,
    df: float | None = None,
    knots: Any = None,
    degree: float = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Transform:
    """B-splines. Past the end knots the end polynomials continue, as in R."""
    order = _count(degree, "the degree") + 1
    least = order - (not include_intercept)
    inner = 0 if df is None else _count(df, "df", least) - least
    breaks = _knots(
        x, None if knots is None else np.atleast_1d(knots), inner, lower_bound, upper_bound
    )
    # Under a constant x, other values must still differ from it, or they would be forecast alike.
    breaks[-1] += breaks[-1] == breaks[0]
    t = np.pad(breaks, ((order - 1, order - 1), (0, 0), (0, 0)), mode="edge")
    return partial(_b_splines, t, order, include_intercept)


def _natural_splines(knots: Floats, new: Floats) -> list[Floats]:
    """Cubic between the knots and linear outside them, in the truncated-power basis."""
    low, width = knots[0], _or_one(knots[-1] - knots[0])
    u, places = (new - low) / width, (knots[:-1] - low) / width
    past_end = np.maximum(u - 1, 0) ** 3
    bends = [_ratio(np.maximum(u - at, 0) ** 3 - past_end, 1 - at) for at in places]
    return [u] + [bend - bends[-1] for bend in bends[:-1]]


def ns(x: Floats, df: float = 1, knots: Any = None) -> Transform:
    """Natural cubic splines that span the same curves as R's."""
    inner = None if knots is None else np.atleast_1d(knots)
    return partial(_natural_splines, _knots(x, inner, _count(df, "df") - 1))


def cr(x: Floats, df: float, constraints: str | None = None) -> Transform:
    """Natural cubic splines that, with an intercept, span the same curves as patsy's."""
    if constraints not in (None, "center"):
        raise ValueError(f"constraints can only be 'center', not {constraints!r}")
    inner = _count(df, "df", 2) - (1 if constraints else 2)
    return partial(
        _natural_splines, np.hstack([_knots(np.unique(row)[None], None, inner) for row in x])
    )


TRANSFORMS: dict[str, Callable[..., Transform]] = {
    function.__name__: function for function in (center, scale, standardize, poly, bs, ns, cr)
}
