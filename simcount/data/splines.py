"""Spline bases, with the knots and the columns that R's splines package and patsy give them.

They are transforms, as in `transforms`. Knots are (knots, replicates, 1), ends included. Where a
sample leaves no room for a knot, a column is 0, so that the fit reports it as rank deficient.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from simcount import limits
from simcount.arrays import Floats

Basis = Callable[[Floats], list[Floats]]
_Ends = tuple[float | None, float | None]


def whole(value: float, name: str, least: int = 1) -> int:
    if value != int(value) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value:g}")
    limits.TERMS.check(value, name)
    return int(value)


def _ends(boundary: Any, otherwise: _Ends = (None, None)) -> _Ends:
    if boundary is None:
        return otherwise
    if np.shape(boundary) != (2,) or boundary[0] == boundary[1]:
        raise ValueError("Boundary.knots must be two different numbers")
    return min(boundary), max(boundary)


def _moved_off_the_ends(knots: Floats) -> Floats:
    """As in R, a quantile that ties with an end moves an eighth of the way to the next knot."""
    inner, near = knots[1:-1], 1e-12 * (knots[-1] - knots[0])
    for end in (knots[0], knots[-1]):
        tied = np.abs(inner - end) <= near
        distance = np.where(tied, np.inf, np.abs(inner - end)).min(axis=0, initial=np.inf)
        step = np.where(np.isfinite(distance), distance / 8, 0)
        inner[:] = np.where(tied, end + np.where(end == knots[0], step, -step), inner)
    return knots


def _knots(x: Floats, given: Any, count: int, ends: _Ends = (None, None)) -> Floats:
    """Unless they are given, `count` inner knots at even quantiles of the x between the ends."""
    given = None if given is None else np.sort(np.asarray(given, float).ravel())
    knots = np.empty((2 + (count if given is None else len(given)), len(x), 1))
    knots[0] = x.min(axis=1, keepdims=True) if ends[0] is None else ends[0]
    knots[-1] = x.max(axis=1, keepdims=True) if ends[1] is None else ends[1]
    # Under a constant x, other values must still differ from it, or they would be forecast alike.
    knots[-1] = np.where(knots[-1] > knots[0], knots[-1], knots[0] + 1)
    shares = np.linspace(0, 1, count + 2)[1:-1]
    if given is not None:
        knots[1:-1] = np.clip(given[:, None, None], knots[0], knots[-1])
        return knots
    if count and ends == (None, None):
        knots[1:-1, :, 0] = np.quantile(x, shares, axis=1)
    elif count:
        inside = np.where((x >= knots[0]) & (x <= knots[-1]), x, np.nan)
        with warnings.catch_warnings(action="ignore"):  # about a sample with no x between them
            quantiles = np.nanquantile(inside, shares, axis=1)[..., None]
        knots[1:-1] = np.where(np.isnan(quantiles), knots[0], quantiles)
    return _moved_off_the_ends(knots)


def _repeated(knots: Floats, order: int) -> Floats:
    return np.pad(knots, ((order - 1, order - 1), (0, 0), (0, 0)), mode="edge")


def _ratio(top: Floats | float, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.inf)


def _b_splines(t: Floats, order: int, intercept: bool, new: Floats) -> list[Floats]:
    inside = np.clip(new, t[0], np.nextafter(t[-1], -np.inf))
    basis = [1.0 * ((t[i] <= inside) & (inside < t[i + 1])) for i in range(len(t) - 1)]
    for k in range(1, order):
        rising = [_ratio(new - t[i], t[i + k] - t[i]) for i in range(len(basis))]
        basis = [
            rising[i] * basis[i] + (1 - rising[i + 1]) * basis[i + 1] for i in range(len(basis) - 1)
        ]
    return basis if intercept else basis[1:]


def bs(
    x: Floats,
    df: float | None = None,
    knots: Any = None,
    degree: float = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
    *,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Basis:
    """B-splines. Past the end knots the end polynomials continue, as in R."""
    order, intercept = whole(degree, "the degree") + 1, bool(intercept or include_intercept)
    least = order - (not intercept)
    inner = 0 if df is None else whole(df, "df", least) - least
    breaks = _knots(x, knots, inner, _ends(Boundary_knots, (lower_bound, upper_bound)))
    return partial(_b_splines, _repeated(breaks, order), order, intercept)


def _at_first_knot(t: Floats) -> tuple[Floats, Floats]:
    """The slope and the curvature of each cubic B-spline there, as (replicates, splines)."""
    first, second = (_ratio(1.0, np.abs(t[i] - t[0])) for i in (4, 5))
    slope, curvature = np.zeros((2, t.shape[1], len(t) - 4))
    slope[:, :2] = 3 * first * [-1, 1]
    curvature[:, :3] = 6 * first * np.hstack([first, -first - second, second])
    return slope, curvature


def _natural_splines(t: Floats, mix: Floats, slopes: Floats, new: Floats) -> list[Floats]:
    inside = np.clip(new, t[0], t[-1])
    past = np.stack([np.maximum(t[0] - new, 0), np.maximum(new - t[-1], 0)], axis=1)
    columns = mix @ np.stack(_b_splines(t, 4, True, inside), axis=1) - slopes @ past
    return list(columns.swapaxes(0, 1))


def _natural(knots: Floats, intercept: bool) -> Basis:
    """The mixes of cubic B-splines with no curvature at the ends, continued as straight lines."""
    t, skipped = _repeated(knots, 4), int(not intercept)
    left, right = _at_first_knot(t), [own[:, ::-1] for own in _at_first_knot(t[::-1])]
    slopes, curvatures = (np.stack(pair, axis=2) for pair in zip(left, right, strict=True))
    free = np.linalg.qr(curvatures[:, skipped:], mode="complete").Q[:, :, 2:]
    mix = np.pad(free, ((0, 0), (skipped, 0), (0, 0))).swapaxes(1, 2).copy()
    mix[((knots[1] == knots[0]) | (knots[-2] == knots[-1]))[:, 0], -1] = 0
    return partial(_natural_splines, t, mix, mix @ slopes)


def ns(
    x: Floats,
    df: float | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> Basis:
    """Natural cubic splines, as in R."""
    least = 1 + bool(intercept)
    inner = 0 if df is None else whole(df, "df", least) - least
    return _natural(_knots(x, knots, inner, _ends(Boundary_knots)), bool(intercept))


def _centered(basis: Basis, means: list[Floats], new: Floats) -> list[Floats]:
    return [column - mean for column, mean in zip(basis(new), means, strict=True)]


def cr(x: Floats, df: float, *, constraints: str | None = None) -> Basis:
    """The natural splines with mean 0. With a constant, they span the same curves as patsy's."""
    if constraints not in (None, "center"):
        raise ValueError(f"constraints can only be 'center', not {constraints!r}")
    inner = whole(df, "df", 2) - (1 if constraints else 2)
    basis = _natural(np.hstack([_knots(np.unique(row)[None], None, inner) for row in x]), False)
    return partial(_centered, basis, [own.mean(axis=1, keepdims=True) for own in basis(x)])
