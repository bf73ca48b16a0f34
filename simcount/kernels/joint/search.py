"""The highest of the likelihood's peaks, by climbing from each way of explaining the data.

Zeros and spread can come from the zero part or from the dispersion, and each explanation can have
its own peak. A zero part with covariates can also single out the zeros at an edge of its design.
"""

import math

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.jit import routine
from simcount.kernels.joint.climb import Climber, Problem, climb
from simcount.kernels.joint.starts import (
    best_combination,
    combination,
    scatter,
    start_at_corner,
    start_at_edge,
    start_plainly,
    start_zeros,
)
from simcount.kernels.joint.terms import HURDLE, INFLATED, NO_ZERO_PART, Terms
from simcount.kernels.linalg import copy, dot, extremes, set_identity, total, whiten

# Enough to tell peaks apart. Only the highest is climbed to its very top.
_ROUGH = 2e-5
# A 1/size above this leaves the zero part and the dispersion hard to tell apart.
_WILD = 4.0
_SCATTERED, _MOST_RUGGED_ROWS = 16, 400
# Directions in which to look for an edge, with few rows and with many.
_DIRECTIONS, _FEWER_DIRECTIONS = 128, 32
_MOST_CORNERS = 24


@routine
def _is_decisive(problem: Problem, terms: Terms, state: Climber, axes: Floats) -> bool:
    """Whether the peak just climbed rests on so many rows, and is so sharp, that the other way of
    explaining the zeros and the spread would only lead back to it."""
    data, model, p = problem.data, problem.model, len(problem.data.x)
    effective_rows = dot(data.y, data.used) ** 2 / dot(data.y, data.y)
    if total(data.tally.rows) < 8 * p or effective_rows < 3 * p:
        return False
    set_identity(axes)
    whiten(state.factor, axes)
    # The variances of a typical row's log mean and log odds.
    log_mean = log_odds = 0.0
    for axis in axes[: len(axes) - (problem.held or state.point[-1] == 0.0)]:
        log_mean, log_odds = log_mean + dot(axis[:p], axis), log_odds + dot(axis[p:-1], axis[p:])
    if log_mean > 0.25 or (log_odds > 1.0 and model.zero_precision == 0.0):
        return False
    s = state.point[-1]
    if problem.held or s == 0.0:
        return True
    # Large counts and small ones can each favour a size of their own. So can an NB1's zeros and
    # its positive counts. The dispersion must then lie some standard errors from 0.
    errors = -math.expm1(-s) / axes[-1, -1]
    if model.power != 2.0:
        return errors > (1.25 if model.zero_part == NO_ZERO_PART else 5.0)
    least, most = extremes(terms.mean[: len(data.y)])
    size = 1.0 / (problem.unit * math.expm1(s))
    if size + most > 10.0 * (size + least):
        return errors > 5.0
    return errors > 1.25 or (most < 20.0 * least and model.zero_part != INFLATED)


@routine
def _chance_starts(problem: Problem, positives: float, s: float) -> int:
    """Few rows for each parameter, or wild counts, leave peaks that only a chance start finds."""
    data, model, terms = problem.data, problem.model, len(problem.data.x)
    if data.rows > _MOST_RUGGED_ROWS or model.zero_part == NO_ZERO_PART:
        return 0
    if model.power < 2.0 if model.zero_part == HURDLE else len(data.z) > 2:
        return _SCATTERED
    few = positives < 4 * terms
    if model.zero_part == HURDLE:
        return _SCATTERED // 2 if few and not problem.held else 0
    wild = model.power == 2.0 and problem.unit * math.expm1(s) > _WILD
    return _SCATTERED // 2 if few or wild or data.rows < 10 * terms else 0


@routine
def _try(
    problem: Problem, terms: Terms, state: Climber, best: Floats, highest: float, dispersion: float
) -> float:
    """Climb from `state.point`, and keep the peak if it is the highest yet. Returns that height."""
    if problem.model.zero_part == HURDLE and highest > -np.inf:
        # A hurdle's zero part has one peak, whatever the count part does.
        copy(state.point[len(problem.data.x) : -1], best[len(problem.data.x) :])
    if problem.held:
        state.point[-1] = math.log1p(dispersion / problem.unit)
    height = climb(problem, terms, state, _ROUGH, best, highest)
    if not height > highest:
        return highest
    for j in range(len(best)):
        best[j] = state.point[j] + state.step[j]
    return height


@routine
def _try_edges(
    problem: Problem,
    raw_z: Floats,
    terms: Terms,
    state: Climber,
    best: Floats,
    highest: float,
    dispersion: float,
) -> float:
    """A step and a slope at each end of each term, and of the two most promising combinations."""
    rows, log_odds = len(problem.data.y), terms.spare.mm
    directions = _DIRECTIONS if problem.data.rows <= _MOST_RUGGED_ROWS else _FEWER_DIRECTIONS
    for term in range(len(raw_z) + (2 if len(raw_z) > 2 else 0)):
        scan, number = term - len(raw_z), 0
        if scan >= 0:
            first = scan * directions
            number = best_combination(problem, terms, state, best, first, directions, scan == 0)
        for kind in range(0, 4 if number >= 0 else 0, 1 if scan < 0 else 2):
            values = raw_z[term] if scan < 0 else terms.spare.a[:rows]
            if scan >= 0:
                combination(problem, state, number, values, terms.spare.ma)
            if start_at_edge(problem, values, kind, log_odds):
                copy(state.point, best)
                start_zeros(problem, state, log_odds)
                highest = _try(problem, terms, state, best, highest, dispersion)
    return highest


@routine
def _try_corners(
    problem: Problem, terms: Terms, state: Climber, best: Floats, highest: float, dispersion: float
) -> float:
    """As an NB1 mean falls to 0, its truncated count becomes a logarithmic series. So the best fit
    may leave most rows to that series, and give means only to a few at a corner of the design."""
    data, tried = problem.data, 0
    for row in range(len(data.y)):
        if data.y[row] > 1.0 and tried < _MOST_CORNERS:
            tried += 1
            copy(state.point, best)
            start_at_corner(problem, state, row, 6.0, terms.spare.a)
            state.point[-1] = max(best[-1], math.log1p(1.0 / problem.unit))
            highest = _try(problem, terms, state, best, highest, dispersion)
    return highest


@routine
def search(
    problem: Problem,
    raw_z: Floats,
    terms: Terms,
    state: Climber,
    best: Floats,
    axes: Floats,
    dispersion: float,
) -> bool:
    """Leave the highest peak in `state.point`. `raw_z` is the zero part's design as given."""
    data, model = problem.data, problem.model
    positives = total(data.tally.rows)
    share = (data.rows - positives + 0.3) / (data.rows + 0.6)
    highest, plain = -np.inf, 2 if model.zero_part == INFLATED or not problem.held else 1
    decisive = False
    for start in range(plain):
        if not decisive:
            start_plainly(problem, terms, state, share, (start == 1) == problem.held)
            highest = _try(problem, terms, state, best, highest, dispersion)
            decisive = (
                start == 0 and highest > -np.inf and _is_decisive(problem, terms, state, axes)
            )
    # A prior smooths away all but the plain peaks.
    if model.zero_precision == 0.0 and not (decisive and model.zero_part != INFLATED):
        if highest > -np.inf and best[-1] == 0.0 and not (problem.held or decisive):
            # A long step may have passed over a peak on its way to the Poisson.
            copy(state.point, best)
            state.point[-1] = math.log1p(dot(data.y, data.y) / dot(data.y, data.used))
            highest = _try(problem, terms, state, best, highest, dispersion)
        if model.zero_part == INFLATED and len(data.z) > 1 and highest > -np.inf:
            highest = _try_edges(problem, raw_z, terms, state, best, highest, dispersion)
        lost = highest == -np.inf
        first = plain + (4 * len(data.z) if model.zero_part == INFLATED else 0)
        for start in range(_SCATTERED if lost else _chance_starts(problem, positives, best[-1])):
            start_plainly(problem, terms, state, share, start % 2 == 1)
            scatter(problem, state, first + start)
            highest = _try(problem, terms, state, best, highest, dispersion)
        flat = model.zero_part == HURDLE and model.power < 2.0 and len(data.x) > 1
        if flat and data.rows <= _MOST_RUGGED_ROWS and highest > -np.inf:
            highest = _try_corners(problem, terms, state, best, highest, dispersion)
    copy(state.point, best)
    return highest > -np.inf
