"""Newton's method on all the parameters, for a likelihood that is not concave.

The designs are orthonormal, so every coefficient is in units of a typical row's log mean or log
odds. The last parameter is s = log(1 + a / unit), which is regular at a = 0 and like log a far
from it. A boundary other than s = 0 lies at infinity, and is approached until nothing more is
gained.
"""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.jit import routine
from simcount.kernels.joint.likelihood import evaluate
from simcount.kernels.joint.terms import INFLATED, Data, Likelihood, Terms
from simcount.kernels.linalg import (
    add_dots,
    add_products,
    copy,
    fill,
    largest_magnitude,
    normal_equations,
)

_MOST_STEPS = 400
_FIRST_RADIUS = 2.0
_TILE = 1024
# A pivot below this share of its diagonal entry is rounding. Its direction counts as flat.
_ROUNDING, FLAT = 1e-13, 1e-14


class Problem(NamedTuple):
    data: Data
    model: Likelihood
    unit: float
    held: bool  # whether s stays where it is


class Climber(NamedTuple):
    point: Floats
    last: Floats
    step: Floats
    gradient: Floats
    factor: Floats  # the information, then its Cholesky factor with the diagonal held inverted
    count_block: Floats
    zero_block: Floats
    cross_block: Floats


def new_climber(count_terms: int, zero_terms: int) -> Climber:
    size = count_terms + zero_terms + 1
    shapes = (size, size), (count_terms,) * 2, (zero_terms,) * 2, (zero_terms, count_terms)
    return Climber(*np.empty((4, size)), *map(np.empty, shapes))


@routine
def _assemble(
    problem: Problem, terms: Terms, state: Climber, dispersion: float, slope: float, bend: float
) -> None:
    """The gradient, and the lower triangle of the observed information."""
    data, count, zero, matrix = problem.data, terms.counts, terms.zero, state.factor
    p, q, rows = len(data.x), len(data.z), len(data.y)
    inflated, stretch = problem.model.zero_part == INFLATED, problem.unit + dispersion
    normal_equations(state.count_block, state.gradient[:p], data.x, count.mm[:rows], count.m)
    normal_equations(state.zero_block, state.gradient[p:-1], data.z, zero.zz[:rows], zero.z)
    for j in range(q):
        fill(state.cross_block[j], 0.0)
    last = matrix[p + q]
    fill(last, 0.0)
    add_dots(last[:p], count.ma[:rows], data.x)
    if inflated:
        add_dots(last[p:-1], zero.za[:rows], data.z)
        for start in range(0, rows, _TILE):
            weight = zero.zm[start : min(start + _TILE, rows)]
            add_products(state.cross_block, weight, data.z, start, data.x, start, False)
    for j in range(p + q):
        last[j] *= -stretch
        for k in range(j + 1):
            if j < p:
                matrix[j, k] = -state.count_block[j, k]
            elif k < p:
                matrix[j, k] = -state.cross_block[j - p, k]
            else:
                matrix[j, k] = -state.zero_block[j - p, k - p]
    state.gradient[p + q] = stretch * slope
    last[p + q] = -stretch * (slope + stretch * bend)


@routine
def _newton_step(state: Climber, radius: float, held: bool) -> tuple[float, bool, bool, float]:
    """Factor the information, and leave a step uphill in `state.step` that keeps s >= 0.

    A pivot that is negative, or so small that its step would pass the radius, is replaced. Returns
    the slope along the step, whether the surface is concave, whether the radius was felt, and how
    far any pivot of the zero part fell below 0.
    """
    matrix, step, size = state.factor, state.step, len(state.step)
    concave, cramped, deficit = True, False, 0.0
    for j in range(size):
        pivot, slope, scale = matrix[j, j], state.gradient[j], abs(matrix[j, j])
        for k in range(j):
            entry = matrix[j, k]
            for i in range(k):
                entry -= matrix[j, i] * matrix[k, i]
            # Beside a flat direction, whatever is left is rounding too.
            matrix[j, k] = entry = entry * matrix[k, k] if matrix[k, k] ** 2 * FLAT < 0.5 else 0.0
            pivot, slope = pivot - entry * entry, slope - entry * step[k]
        pinned = j == size - 1 and (held or (state.point[j] == 0.0 and slope <= 0.0))
        if abs(pivot) < max(_ROUNDING * scale, 4.0 * FLAT) and abs(slope) < 1e-9:
            matrix[j, j], step[j] = FLAT**-0.5, 0.0
        elif pinned:
            matrix[j, j], step[j] = max(abs(pivot), 4.0 * FLAT) ** -0.5, 0.0
        else:
            concave &= pivot > 0.0
            deficit = max(deficit, -pivot if len(state.count_block) <= j < size - 1 else 0.0)
            cramped |= abs(slope) > radius * abs(pivot)
            pivot = max(abs(pivot), abs(slope) / radius, _ROUNDING * scale, 4.0 * FLAT)
            matrix[j, j] = 1.0 / math.sqrt(pivot)
            step[j] = slope * matrix[j, j]
    gain = 0.0
    for j in range(size - 1, -1, -1):
        step[j] *= matrix[j, j]
        if j == size - 1:
            step[j] = max(step[j], -state.point[j])
        for k in range(j):
            step[k] -= matrix[j, k] * step[j]
        gain += step[j] * state.gradient[j]
    return gain, concave, cramped, deficit


@routine
def _stiffen_zero_part(state: Climber, deficit: float) -> None:
    """Far out, Newton's step lowers the log odds of every group of rows by 1, even of one that
    wants more zeros. Turning a pivot round does not change that, but this does."""
    first, last, largest = len(state.count_block), len(state.factor) - 1, 0.0
    for j in range(first, last):
        for k in range(first, j + 1):
            largest = max(largest, abs(state.factor[j, k]))
    for j in range(first, last):
        state.factor[j, j] += 2.0 * min(deficit, (last - first) * largest)


@routine
def _is_bound_for(peak: Floats, state: Climber) -> bool:
    """Whether a short step ends much nearer to a peak than it starts."""
    miss = 0.0
    for j in range(len(peak)):
        miss = max(miss, abs(state.point[j] + state.step[j] - peak[j]))
    return miss < min(0.1, 0.3 * largest_magnitude(state.step))


@routine
def climb(
    problem: Problem, terms: Terms, state: Climber, tolerance: float, known: Floats, top: float
) -> float:
    """From `state.point` to the peak above it. Returns its height, or -inf if it is not reached.

    The information at the last point is left factored, and the last step is left untaken. A climb
    is given up once it is bound for the `known` peak, whose height is `top` (-inf for none).
    """
    point, step = state.point, state.step
    height, radius, length, last_gain, stalls = -np.inf, _FIRST_RADIUS, 1.0, np.inf, 0
    for _ in range(_MOST_STEPS):
        dispersion = problem.unit * math.expm1(min(point[-1], 80.0))
        value, slope, bend = evaluate(problem.data, problem.model, point, dispersion, terms)
        if value >= height - 1e-12 * abs(height):
            stalls = stalls + 1 if value - height < 0.01 * tolerance else 0
            height, leapt = value, length > 1.0
            _assemble(problem, terms, state, dispersion, slope, bend)
            gain, concave, cramped, deficit = _newton_step(state, radius, problem.held)
            if deficit > 0.0 and len(problem.data.z) > 1:
                _assemble(problem, terms, state, dispersion, slope, bend)
                _stiffen_zero_part(state, deficit)
                gain, _, cramped, _ = _newton_step(state, radius, problem.held)
            if not gain < np.inf:
                break
            # Far out the surface is flat but convex, and there a small gain does not mean a peak.
            if gain < tolerance and (concave or stalls > 12):
                return height + 0.5 * gain
            if concave and height < top < height + 1.0 and _is_bound_for(known, state):
                break
            if stalls > 30:
                return height if gain < 1e-6 else -np.inf
            reach = largest_magnitude(step)
            length = min(1.0, 2.0 * radius / reach)
            if cramped or length < 1.0:
                radius *= 1.5
            elif concave and not leapt and 0.2 * last_gain < gain < min(0.6 * last_gain, 0.05):
                # Towards a boundary each step gains 1/e of the last, so many can be taken at once.
                length = min(math.log(gain / tolerance), max(1.0, 0.5 * gain**-0.5), 12.0)
                length = max(length, 1.0)
            last_gain = gain
            copy(state.last, point)
        elif height == -np.inf:
            break
        else:
            length = 1.0 if length > 1.0 else 0.3 * length
            if length < 1.0:
                radius = max(min(radius, 2.0 * length * largest_magnitude(step)), 1e-3)
        for j in range(len(point)):
            point[j] = state.last[j] + length * step[j]
        point[-1] = max(point[-1], 0.0)
    return -np.inf
