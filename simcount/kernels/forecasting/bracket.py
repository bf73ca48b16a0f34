"""The steps of a search for a quantile on the counts, whatever supplies the cdf."""

import math

import numpy as np

from simcount.kernels.elementary import exp, log
from simcount.kernels.jit import formula, routine
from simcount.kernels.vectors import Vector, where

MOST_TRIALS = 300


@formula
def with_tie_allowance(probability: Vector) -> Vector:
    """The cdf value that counts as reaching a probability. A tiny one keeps its meaning."""
    return probability - where(probability >= 1e-6, 1e-12, probability * 1e-6)


@routine
def next_trial(
    target: float, count: float, cdf: float, mass: float, low: float, high: float, trial: int
) -> float:
    """A count in (low, high], given F(low) < target <= F(high) and the latest cdf and pmf.

    It is a Newton step on the log odds against the log count, or bisection where that strays.
    """
    if 0.0 < cdf < 1.0 and mass > 0.0 and (trial < 8 or trial % 2 == 0):
        shortfall = log(target * (1.0 - cdf) / (cdf * (1.0 - target)))
        step = shortfall * cdf * (1.0 - cdf) / (mass * (count + 1.0))
        # Subtracting last, here and below, keeps a count of 0 from being -0.0.
        guess = np.ceil((count + 1.0) * exp(min(max(step, -8.0), 8.0))) - 1.0
        guess = max(guess, count + 1.0) if cdf < target else min(guess, count - 1.0)
        if low < guess <= high:
            return guess
    if high == np.inf:
        return 4.0 * low + 4.0
    return min(max(np.ceil(math.sqrt((low + 2.0) * (high + 1.0)) - 0.5) - 1.0, low + 1.0), high)


@formula
def is_closed(count: float, low: float, high: float) -> bool:
    """Whether `count` is all that is left. Past 2^53, counts are no longer one apart."""
    return (count == high and low == high - 1.0) or high - low <= 1e-15 * low
