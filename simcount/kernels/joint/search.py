"""The highest of the likelihood's peaks, by climbing from each way of explaining the data.

Zeros and spread can come from the zero part or from the dispersion, and each explanation can have
its own peak. A zero part with covariates can also single out the zeros at either end of one.
"""

import math

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.elementary import log
from simcount.kernels.jit import routine
from simcount.kernels.joint.climb import Climber, Problem, climb
from simcount.kernels.joint.terms import HURDLE, INFLATED, NO_ZERO_PART, Terms
from simcount.kernels.linalg import (
    cholesky,
    copy,
    dot,
    fill,
    normal_equations,
    solve,
    total,
)

# Enough to tell peaks apart. Only the highest is climbed to its very top.
_ROUGH = 2e-5
# The log odds on either side of a step in the zero part.
_STEEP = 12.0
# A 1/size above this leaves the zero part and the dispersion hard to tell apart.
_WILD = 4.0
_SCATTERED, _MOST_RUGGED_ROWS = 16, 400


@routine
def _start_counts(
    problem: Problem, terms: Terms, state: Climber, spread: float, zeros: float
) -> None:
    """Least squares on the log rates, as if 1/size were `spread`. A zero has the weight `zeros`."""
    data, weight, target = problem.data, terms.spare.m, terms.spare.a
    for i in range(len(data.y)):
        guess = data.y[i] + 0.4
        weight[i] = data.counted[i] * guess / (1.0 + spread * guess)
        weight[i] *= 1.0 if data.y[i] > 0.0 else zeros
        target[i] = weight[i] * (log(guess) - data.offset[i])
    coef = state.point[: len(data.x)]
    normal_equations(state.count_block, coef, data.x, weight[: len(data.y)], target)
    cholesky(state.count_block)
    solve(state.count_block, coef)


@routine
def _start_zeros(problem: Problem, state: Climber, log_odds: Floats) -> None:
    """The coefficients that come closest to these log odds."""
    data = problem.data
    for i in range(len(data.y)):
        log_odds[i] = data.used[i] * (log_odds[i] - data.zero_offset[i])
    for j in range(len(data.z)):
        state.point[len(data.x) + j] = dot(data.z[j], log_odds) / data.rows


@routine
def _edge(values: Floats, y: Floats, used: Floats, sign: float) -> tuple[float, float]:
    """The last of sign * values with a positive count, and the next beyond it (inf if none)."""
    last, following = -np.inf, np.inf
    for i in range(len(y)):
        if y[i] > 0.0:
            last = max(last, sign * values[i])
    for i in range(len(y)):
        if used[i] > 0.0 and sign * values[i] > last:
            following = min(following, sign * values[i])
    return last, following


@routine
def _start_at_edge(problem: Problem, values: Floats, kind: int, log_odds: Floats) -> bool:
    """Log odds that rise past the last positive count at one end of a covariate.

    The kinds are the two ends, each as a step and as a slope. False if no zero lies out there.
    """
    data, sign = problem.data, 1.0 - 2.0 * (kind % 2)
    last, following = _edge(values, data.y, data.used, sign)
    if following == np.inf:
        return False
    middle, slope = 0.5 * (last + following), 2.0 * _STEEP / (following - last)
    if kind >= 2:
        center = sign * dot(values, data.used) / data.rows
        slope = 3.0 / max(middle - center, 0.1 * (following - last))
    for i in range(len(data.y)):
        log_odds[i] = slope * (sign * values[i] - middle)
    return True


@routine
def _scatter(problem: Problem, state: Climber, number: int) -> None:
    """Move every parameter by a fixed, evenly spread amount."""
    # Behind a hurdle, a size that follows the mean leaves the likelihood flat at low means.
    flat = problem.model.zero_part == HURDLE and problem.model.power < 2.0
    for j in range(len(state.point)):
        reach = 3.0 if flat or j >= len(problem.data.x) else 1.0
        state.point[j] += reach * (2.0 * ((number * math.sqrt(j * j + 2.0 + j)) % 1.0) - 1.0)
    state.point[-1] = max(state.point[-1], 0.0)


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
def _start_plainly(
    problem: Problem, terms: Terms, state: Climber, share: float, spread: bool
) -> None:
    """With the zeros put down to the zero part, or else to the dispersion."""
    data, inflated, log_odds = problem.data, problem.model.zero_part == INFLATED, terms.spare.mm
    _start_counts(problem, terms, state, 1.0 * spread, 1e-4 if inflated and not spread else 1.0)
    # At this s a typical row has size 1.
    state.point[-1] = math.log1p(dot(data.y, data.y) / dot(data.y, data.used)) if spread else 0.0
    chance = 0.1 * share if inflated and spread else share
    fill(log_odds, math.log(chance / (1.0 - chance)))
    _start_zeros(problem, state, log_odds)


@routine
def search(
    problem: Problem, raw_z: Floats, terms: Terms, state: Climber, best: Floats, dispersion: float
) -> bool:
    """Leave the highest peak in `state.point`. `raw_z` is the zero part's design as given."""
    data, model, log_odds = problem.data, problem.model, terms.spare.mm
    positives = total(data.tally.rows)
    share = (data.rows - positives + 0.3) / (data.rows + 0.6)
    # A prior smooths away all but the plain peaks.
    thorough = model.zero_precision == 0.0
    varied = thorough and model.zero_part == INFLATED and len(data.z) > 1
    plain = 2 if model.zero_part == INFLATED or not problem.held else 1
    edges = plain + (4 * len(data.z) if varied else 0)
    highest, scattered = -np.inf, 0
    for start in range(edges + _SCATTERED):
        if start == edges and thorough:
            lost = highest == -np.inf
            scattered = _SCATTERED if lost else _chance_starts(problem, positives, best[-1])
        if start < plain:
            _start_plainly(problem, terms, state, share, start == 1)
        elif start < edges:
            term, kind = divmod(start - plain, 4)
            if highest == -np.inf or not _start_at_edge(problem, raw_z[term], kind, log_odds):
                continue
            copy(state.point, best)
            _start_zeros(problem, state, log_odds)
        elif start < edges + scattered:
            _start_plainly(problem, terms, state, share, start % 2 == 1)
            _scatter(problem, state, start)
        else:
            break
        if model.zero_part == HURDLE and highest > -np.inf:
            # A hurdle's zero part has one peak, whatever the count part does.
            copy(state.point[len(data.x) : -1], best[len(data.x) :])
        if problem.held:
            state.point[-1] = math.log1p(dispersion / problem.unit)
        height = climb(problem, terms, state, _ROUGH, best, highest)
        if height > highest:
            highest = height
            for j in range(len(best)):
                best[j] = state.point[j] + state.step[j]
    copy(state.point, best)
    return highest > -np.inf
