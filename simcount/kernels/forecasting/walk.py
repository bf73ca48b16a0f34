"""Tabulate a cdf from 0 upwards, by the ratio of successive probabilities.

P(k + 1) = P(k) (rate + ratio k) / (k + 1), with rate = m / (1 + a m) and ratio = a rate.
In a table, entry k holds P(Y < k).
"""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import AnyArray, Floats, aligned_rows
from simcount.kernels.elementary import exp, log1p
from simcount.kernels.forecasting.parts import Components
from simcount.kernels.jit import formula, inlined, routine
from simcount.kernels.linalg import copy
from simcount.kernels.tails import LANES, new_lanes

# Added at every step, because arithmetic on subnormal numbers is slow.
_FLOOR = 1e-300
# Below this log P(0), the floor would be felt.
_UNDERFLOW = -620.0


class Steps(NamedTuple):
    """The state of the recurrence, for each component."""

    mass: Floats
    rate: Floats
    ratio: Floats
    cdf: Floats
    sf: Floats
    lanes: AnyArray  # room to find the tails of several components at once


def new_steps(capacity: int) -> Steps:
    mass, rate, ratio, cdf, sf = aligned_rows(5, max(capacity, LANES))
    return Steps(mass, rate, ratio, cdf, sf, new_lanes())


@formula
def set_rates(steps: Steps, i: int, mean: float, dispersion: float) -> None:
    steps.rate[i] = rate = mean / (1.0 + dispersion * mean)
    steps.ratio[i] = dispersion * rate


@routine
def begin(steps: Steps, components: Components) -> bool:
    """Stand at count 0. A component whose P(0) underflows gets no mass; False if there is one."""
    mean, dispersion, weight = components
    lost = 0
    for i in range(len(mean)):
        odds = dispersion[i] * mean[i]
        log_zero = -log1p(odds) / dispersion[i] if odds > 1e-17 else -mean[i]
        kept = log_zero > _UNDERFLOW
        steps.mass[i] = weight[i] * exp(log_zero) if kept else 0.0
        set_rates(steps, i, mean[i] if kept else 0.0, dispersion[i])
        lost += not kept
    return lost == 0


@routine
def safe_horizon(steps: Steps, components: Components) -> float:
    """The count up to which the components that `begin` left out have no mass to speak of."""
    horizon = np.inf
    for i in range(len(components.mean)):
        if steps.mass[i] == 0.0:
            mean = components.mean[i]
            relative_sd = math.sqrt(components.dispersion[i] + 1.0 / mean)
            horizon = min(horizon, max(mean * exp(-11.0 * relative_sd), 64.0))
    return horizon


@inlined
def advance(mass: Floats, rate: Floats, ratio: Floats, count: float) -> float:
    """Step a mixture from `count` to the next. Returns the probability of that."""
    inverse = 1.0 / (count + 1.0)
    probability = 0.0
    for i in range(len(mass)):
        mass[i] = mass[i] * ((rate[i] + ratio[i] * count) * inverse) + _FLOOR
        probability += mass[i]
    return probability


@routine
def walk_mixture(table: Floats, steps: Steps, used: int, level: float, reach: float) -> int:
    """One row of many components. Walk to the count `reach` and the probability `level`, or to
    the end of the table. Returns the number of counts tabulated."""
    mass, rate, ratio = steps.mass[:used], steps.rate, steps.ratio
    length = 1
    while length + 1 < len(table) and (length <= reach or table[length, 0] < level):
        table[length + 1, 0] = table[length, 0] + advance(mass, rate, ratio, length - 1.0)
        length += 1
    return length


@routine
def walk_rows(table: Floats, steps: Steps, level: Floats, reach: float) -> int:
    """The same for many rows of one component each, side by side."""
    mass, rate, ratio, cdf = steps.mass, steps.rate, steps.ratio, steps.cdf
    copy(cdf[: len(level)], mass)
    for length in range(1, len(table) - 1):
        count, inverse = length - 1.0, 1.0 / length
        at = table[length + 1]
        short = 0
        for i in range(len(level)):
            mass[i] = mass[i] * ((rate[i] + ratio[i] * count) * inverse) + _FLOOR
            # Reading the table's previous row instead would defeat the vectorizer's alias check.
            at[i] = cdf[i] = reached = cdf[i] + mass[i]
            short += reached < level[i]
        if short == 0 and length >= reach:
            return length + 1
    return len(table) - 1
