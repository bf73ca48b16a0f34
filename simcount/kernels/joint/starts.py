"""Points to climb from, each a way of explaining the data."""

import math

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.elementary import log
from simcount.kernels.jit import formula, routine
from simcount.kernels.joint.climb import Climber, Problem
from simcount.kernels.joint.likelihood import evaluate
from simcount.kernels.joint.terms import HURDLE, INFLATED, Terms
from simcount.kernels.linalg import (
    add_multiple,
    cholesky,
    combine,
    dot,
    fill,
    largest_magnitude,
    normal_equations,
    rescale,
    solve,
)

# The log odds on either side of a step in the zero part.
_STEEP = 12.0
_TIE = 1e-9
_MOST_TIES = 4


@formula
def _spread_evenly(number: int, dimension: int) -> float:
    """One coordinate of a point of a sequence that fills the cube from -1 to 1."""
    turns = number * math.sqrt(dimension * dimension + 2.0 + dimension)
    return 2.0 * (turns - np.floor(turns)) - 1.0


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
def start_zeros(problem: Problem, state: Climber, log_odds: Floats) -> None:
    """The coefficients that come closest to these log odds."""
    data = problem.data
    for i in range(len(data.y)):
        log_odds[i] = data.used[i] * (log_odds[i] - data.zero_offset[i])
    for j in range(len(data.z)):
        state.point[len(data.x) + j] = dot(data.z[j], log_odds) / data.rows


@routine
def _last_positive(values: Floats, y: Floats, sign: float) -> int:
    """The row with the highest sign * value among the positive counts."""
    row, last = 0, -np.inf
    for i in range(len(y)):
        if y[i] > 0.0 and sign * values[i] > last:
            row, last = i, sign * values[i]
    return row


@routine
def _edge(values: Floats, y: Floats, used: Floats, sign: float) -> tuple[float, float]:
    """The last of sign * values with a positive count, and the next beyond it (inf if none)."""
    last = sign * values[_last_positive(values, y, sign)]
    following, tied = np.inf, last + _TIE * largest_magnitude(values)
    for i in range(len(y)):
        if used[i] > 0.0 and sign * values[i] > tied:
            following = min(following, sign * values[i])
    return last, following


@routine
def start_at_edge(problem: Problem, values: Floats, kind: int, log_odds: Floats) -> bool:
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
def combination(problem: Problem, state: Climber, number: int, out: Floats, rise: Floats) -> None:
    """Of the zero part's terms, in one of many evenly spread directions.

    A zero just outside the positive counts' convex hull shows only from near the normal of a face.
    So some directions are tilted, until one or more further positive counts tie for the last place.
    """
    z, y, edges = problem.data.z, problem.data.y, state.zero_block
    q, tilt, rise = len(z), state.gradient[: len(z)], rise[: len(y)]
    for j in range(q):
        tilt[j] = _spread_evenly(number, j)
    combine(out, tilt, z)
    corner = _last_positive(out, y, 1.0)
    for edge in range(number % min(q - 1, _MOST_TIES)):
        for j in range(q):
            tilt[j] = _spread_evenly(number, (edge + 1) * q + j)
        for earlier in edges[:edge]:
            add_multiple(tilt, -dot(tilt, earlier), earlier)
        combine(rise, tilt, z)
        length, touched = np.inf, -1
        for i in range(len(y)):
            gap, closing = out[corner] - out[i], rise[i] - rise[corner]
            if y[i] > 0.0 and closing > _TIE and gap < length * closing:
                length, touched = gap / closing, i
        if touched < 0:
            return
        add_multiple(out, length, rise)
        new = edges[edge]
        for j in range(q):
            new[j] = z[j, touched] - z[j, corner]
        for earlier in edges[:edge]:
            add_multiple(new, -dot(new, earlier), earlier)
        rescale(new, dot(new, new) ** -0.5)


@routine
def best_combination(
    problem: Problem,
    terms: Terms,
    state: Climber,
    peak: Floats,
    first: int,
    count: int,
    weighted: bool,
) -> int:
    """The one with most zeros past its last positive count, or -1 if none has any.

    If they are `weighted`, each counts by how unlikely the peak's count part finds it.
    """
    data, worth, values = problem.data, terms.spare.m, terms.spare.a[: len(problem.data.y)]
    dispersion = problem.unit * math.expm1(min(peak[-1], 80.0))
    evaluate(data, problem.model, peak, dispersion, terms)
    for i in range(len(values)):
        odds = max(dispersion * terms.mean[i] ** (problem.model.power - 1.0), 1e-12)
        worth[i] = data.used[i] * (terms.mean[i] * math.log1p(odds) / odds if weighted else 1.0)
    best, most = -1, 0.0
    for number in range(first, first + count):
        combination(problem, state, number, values, terms.spare.ma)
        last = values[_last_positive(values, data.y, 1.0)] + _TIE * largest_magnitude(values)
        beyond = 0.0
        for i in range(len(values)):
            beyond += worth[i] if values[i] > last else 0.0
        if beyond > most:
            best, most = number, beyond
    return best


@routine
def start_at_corner(problem: Problem, state: Climber, row: int, fall: float, spare: Floats) -> None:
    """Log means that fit one row, and fall steeply from it towards the middle of the design."""
    data, closeness = problem.data, spare[: len(problem.data.y)]
    fill(closeness, 0.0)
    for j in range(len(data.x)):
        add_multiple(closeness, data.x[j, row], data.x[j])
    top, level = closeness[row], math.log(data.y[row]) - data.offset[row]
    # A typical row's closeness is 1.
    slope = fall / math.sqrt(max(top - 1.0, 0.1))
    for i in range(len(closeness)):
        closeness[i] = data.counted[i] * (level + slope * (closeness[i] - top))
    for j in range(len(data.x)):
        state.point[j] = dot(data.x[j], closeness) / data.counted_rows


@routine
def scatter(problem: Problem, state: Climber, number: int) -> None:
    """Move every parameter by a fixed, evenly spread amount."""
    # Behind a hurdle, a size that follows the mean leaves the likelihood flat at low means.
    flat = problem.model.zero_part == HURDLE and problem.model.power < 2.0
    for j in range(len(state.point)):
        reach = 3.0 if flat or j >= len(problem.data.x) else 1.0
        state.point[j] += reach * _spread_evenly(number, j)
    state.point[-1] = max(state.point[-1], 0.0)


@routine
def start_plainly(
    problem: Problem, terms: Terms, state: Climber, share: float, spread: bool
) -> None:
    """With the zeros put down to the zero part, or else to the dispersion."""
    data, inflated, log_odds = problem.data, problem.model.zero_part == INFLATED, terms.spare.mm
    _start_counts(problem, terms, state, 1.0 * spread, 1e-4 if inflated and not spread else 1.0)
    # At this s a typical row has size 1.
    state.point[-1] = math.log1p(dot(data.y, data.y) / dot(data.y, data.used)) if spread else 0.0
    chance = 0.1 * share if inflated and spread else share
    fill(log_odds, math.log(chance / (1.0 - chance)))
    start_zeros(problem, state, log_odds)
