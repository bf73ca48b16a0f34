"""Newton's method for the coefficients at a fixed dispersion."""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, aligned_rows
from simcount.kernels.elementary import exp, log, polynomial
from simcount.kernels.jit import formula, inlined, routine
from simcount.kernels.linalg import (
    add_multiple,
    cholesky,
    combine,
    largest_magnitude,
    normal_equations,
    solve,
    total,
)

# Rates are held above e^-600, where they and their reciprocals are still ordinary numbers.
LOWEST_PREDICTOR = -600.0
# Steps are measured on the log mean. The one that meets this is taken, and leaves its square.
TOLERANCE = 1e-6
_SHORT_STEP = 0.03
_SHORT_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(8))


class Data(NamedTuple):
    x: Floats  # (terms, rows)
    y: Floats
    exposure: Floats


class Iterate(NamedTuple):
    """Where the search stands, with room to work."""

    coef: Floats
    step: Floats
    factor: Floats  # Cholesky factor of the latest information matrix
    predictor: Floats  # x'coef, by row
    mean: Floats
    weight: Floats
    scratch: Floats


def new_iterate(terms: int, rows: int) -> Iterate:
    coef, step = np.empty((2, terms))
    return Iterate(coef, step, np.empty((terms, terms)), *aligned_rows(4, rows))


@formula
def mean_at(predictor: float, exposure: float) -> float:
    return exposure * exp(min(max(predictor, LOWEST_PREDICTOR), -LOWEST_PREDICTOR))


@inlined
def update_means(data: Data, state: Iterate) -> None:
    combine(state.predictor, state.coef, data.x)
    for i in range(len(data.y)):
        state.mean[i] = mean_at(state.predictor[i], data.exposure[i])


@inlined
def log_rates(data: Data, state: Iterate, even_weights: bool) -> None:
    """Their weights into `weight`, and their products with those into `scratch`.

    Even weights give a worse start, but one that never extrapolates wildly.
    """
    rate = (total(data.y) + 0.5) / total(data.exposure)
    for i in range(len(data.y)):
        exposure = data.exposure[i]
        padding = min(0.5, rate * exposure)
        state.weight[i] = guess = data.y[i] + padding
        # Weighting by the counts favours the high ones, which twice the padding makes up for.
        state.scratch[i] = guess * log(guess / exposure) - 2.0 * padding if exposure > 0.0 else 0.0
    for i in range(len(data.y) if even_weights else 0):
        if data.exposure[i] > 0.0:
            state.scratch[i], state.weight[i] = state.scratch[i] / state.weight[i], 1.0


@routine
def start(data: Data, state: Iterate, even_weights: bool) -> float:
    """Least squares on the log rates. Returns the conditioning, as `cholesky` does."""
    log_rates(data, state, even_weights)
    normal_equations(state.factor, state.coef, data.x, state.weight, state.scratch)
    conditioning = cholesky(state.factor)
    solve(state.factor, state.coef)
    return conditioning


@routine
def step_length(data: Data, state: Iterate, dispersion: float, reach: float) -> float:
    """Halve the step until it is sure to raise the likelihood.

    The curvature changes by at most a factor e over a unit of log mean, so a Newton step that
    short always gains. So does a longer one that still points uphill at its end.
    """
    length = 1.0
    change = state.scratch
    while length * reach > 1.0:
        slope = 0.0
        for i in range(len(data.y)):
            mean = mean_at(state.predictor[i] + length * change[i], data.exposure[i])
            slope += change[i] * (data.y[i] - mean) / (1.0 + dispersion * mean)
        if slope >= 0.0:
            break
        length *= 0.5
    return length


@inlined
def _move(data: Data, state: Iterate, reach: float) -> None:
    """Bring the means up to date with a step. For a short one, a short series is exact."""
    change = state.scratch
    if reach < _SHORT_STEP:
        floored = 0
        for i in range(len(data.y)):
            state.predictor[i] += change[i]
            state.mean[i] *= polynomial(change[i], _SHORT_EXP_SERIES)
            floored += state.predictor[i] < LOWEST_PREDICTOR + _SHORT_STEP
        if floored == 0:
            return
    update_means(data, state)


@inlined
def weigh(data: Data, state: Iterate, dispersion: float) -> None:
    """Each row's observed information into `weight`, and its score into `scratch`."""
    for i in range(len(data.y)):
        y, mean = data.y[i], state.mean[i]
        share = 1.0 / (1.0 + dispersion * mean) if dispersion else 1.0
        state.weight[i] = mean * share * (1.0 + dispersion * y) * share
        state.scratch[i] = (y - mean) * share


@formula
def has_converged(reach: float, gain: float, last_gain: float, tolerance: float) -> bool:
    # With very uneven weights, rounding can keep the step above the tolerance for ever.
    stalled = last_gain <= gain < 1e-11 and reach < 0.01
    return reach * reach * max(gain, 1.0) < tolerance * tolerance or stalled


@routine
def newton(data: Data, state: Iterate, dispersion: float, tolerance: float, patience: int) -> bool:
    """Climb from the current means to the maximum. False if `patience` steps do not reach it."""
    last_gain = np.inf
    for _ in range(patience):
        weigh(data, state, dispersion)
        normal_equations(state.factor, state.step, data.x, state.weight, state.scratch)
        conditioning = cholesky(state.factor)
        gain = solve(state.factor, state.step)
        combine(state.scratch, state.step, data.x)
        reach = largest_magnitude(state.scratch)
        if not reach < np.inf:
            return False
        length = step_length(data, state, dispersion, reach) if reach > 1.0 else 1.0
        add_multiple(state.coef, length, state.step)
        _move(data, state, reach)
        if has_converged(reach, gain, last_gain, tolerance):
            return conditioning > 1e-15
        last_gain = gain
    return False


@routine
def looks_separated(data: Data, state: Iterate) -> bool:
    """Whether some zero count has a mean so small that rounding may have halted its descent."""
    floor = 1e-11 * total(data.y)
    vanished = 0
    for i in range(len(data.y)):
        vanished += (data.y[i] == 0.0) & (data.exposure[i] > 0.0) & (state.mean[i] < floor)
    return vanished > 0 or floor == 0.0


@routine
def factor_expected_information(data: Data, state: Iterate, dispersion: float) -> None:
    for i in range(len(data.y)):
        state.weight[i] = state.mean[i] / (1.0 + dispersion * state.mean[i])
    normal_equations(state.factor, state.step, data.x, state.weight, state.weight)
    cholesky(state.factor)
