"""Whether a maximum-likelihood estimate exists, decided exactly, and if not then why.

It fails to exist when some direction d has x'd = 0 on every positive count and x'd <= 0 on the
zero counts, not all 0: along d the likelihood rises for ever.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import nnls

from simcount.arrays import Bools, Floats
from simcount.coded import Coded
from simcount.errors import FitError, listing
from simcount.kernels.fitting.batch import RANK_DEFICIENT, SEPARATED, STATUSES
from simcount.models.algebra import column_lengths, dependencies

_ROUNDING = 1e-11
_VALUES_AT_ONCE = 2**21


class Separation(NamedTuple):
    direction: Floats
    rows: Bools  # whose fitted means it drives to 0


def _without_events(x: Coded, y: Floats, used: Bools) -> Separation | None:
    """The usual kind, which needs no search: columns of one sign, whose rows have no events."""
    sums, (sizes, events) = x.sums(used), abs(x).sums(np.stack([used, used & (y > 0)]))
    direction = -np.sign(sums) * ((events == 0) & (np.abs(sums) == sizes))
    return Separation(direction, used & (direction @ x < 0)) if direction.any() else None


def find_separation(x: Floats, y: Floats, used: Bools) -> Separation | None:
    """For one design, (terms, rows), that has full rank over the rows in use."""
    if isinstance(x, Coded) and (found := _without_events(x, y, used)):
        return found
    _, free = dependencies(x, used & (y > 0))
    if not (moved := unidentified(free, x, _ROUNDING) & used & (y == 0)).any():
        return None
    moves = _moves(free, x[:, moved], _ROUNDING)
    # The answer does not depend on the scale of a row or of a direction, but rounding would.
    scale = np.maximum(np.abs(moves).max(axis=1, keepdims=True), 1e-300)
    moves /= scale
    moves /= np.linalg.norm(moves, axis=0)
    # Either positive weights balance the zero rows' moves, or their least imbalance separates.
    imbalance = moves.sum(axis=1)
    if (imbalance @ moves).min(initial=0) < 0:
        imbalance += moves @ nnls(moves, -imbalance, maxiter=100 * max(moves.shape))[0]
    falls = imbalance @ moves
    if np.linalg.norm(imbalance) <= 1e-8 or falls.max() <= 0:
        return None
    moved[moved] = falls > 1e-7 * falls.max()
    return Separation(-(imbalance / scale[:, 0]) @ free, moved)


def _moves(directions: Floats, x: Floats, rounding: float) -> Floats:
    """Of each row's log mean along each direction, and 0 where that could be rounding."""
    moves = directions @ x
    return np.where(np.abs(moves) > rounding * (np.abs(directions) @ abs(x)), moves, 0)


def unidentified(null_vectors: Floats, x: Floats, rounding: float = 1e-9) -> Bools:
    """Rows whose log mean changes along a direction that the training rows cannot see."""
    found, step = np.zeros(x.shape[1], bool), _VALUES_AT_ONCE // max(len(null_vectors), 1)
    for start in range(0, len(found), step):
        rows = slice(start, start + step)
        found[rows] = _moves(null_vectors, x[:, rows], rounding).any(axis=0)
    return found


def involved(direction: Floats, x: Floats, names: Sequence[str]) -> list[str]:
    effect = np.abs(direction) * np.maximum(column_lengths(x), 1e-300)
    return [name for name, size in zip(names, effect, strict=True) if size > 1e-9 * effect.max()]


def _collinearity(x: Floats, used: Bools, names: Sequence[str]) -> str:
    if used.sum() < len(x):
        return f"There are {len(x)} terms but only {used.sum()} usable rows: {listing(names)}."
    dependent, null_vectors = dependencies(x, used)
    causes, lengths = [], column_lengths(x[:, used])
    for position in np.flatnonzero(dependent)[:5].tolist():
        name, null_vector = (
            names[position],
            null_vectors[np.abs(null_vectors[:, position]).argmax()],
        )
        others = [other for other in involved(null_vector, x[:, used], names) if other != name]
        cause = f"a combination of {listing(others)}" if lengths[position] else "0 in every row"
        causes.append(f"{name!r} is {cause}")
    fix = "Drop a term, or merge levels."
    if isinstance(x, Coded) and len(x.values):
        fix += " Slopes within so many levels also need a covariate that is centred near 0."
    return f"The terms are collinear: {'; '.join(causes)}. {fix}"


def _separation(x: Floats, y: Floats, used: Bools, names: Sequence[str]) -> str:
    fix = "or fit family = 'poisson' with firth = true, whose estimates stay finite."
    found = find_separation(x, y, used) if y.any() else None
    if found is None:
        return (
            f"Every count is zero, which is separation: {listing(names[:1])} runs to minus "
            f"infinity. Check the outcome, {fix}"
        )
    terms = involved(found.direction, x[:, used], names)
    who = f"the term {terms[0]!r}" if len(terms) == 1 else f"a combination of {listing(terms)}"
    return (
        f"Separation: {who} singles out {found.rows.sum():,} rows whose counts are all zero, so no "
        f"finite estimate exists. Drop those rows, merge levels, {fix}"
    )


def why_no_estimate(
    status: int, x: Floats, y: Floats, used: Bools, names: Sequence[str]
) -> FitError:
    """The error for one data set whose fit is not valid."""
    if status == RANK_DEFICIENT:
        message = _collinearity(x, used, names)
    elif status == SEPARATED:
        message = _separation(x, y, used, names)
    else:
        message = (
            f"The fit of {listing(names)} failed: either its covariance needs more rows or "
            "clusters than there are, or the estimate is beyond float64 arithmetic."
        )
    return FitError(message, STATUSES[status])
