"""Step through a distribution from 0 upwards, by the ratio of successive probabilities.

P(k + 1) = P(k) (rate + ratio k) / (k + 1), with rate = m / (1 + a m) and ratio = a rate.
"""

from typing import NamedTuple

import numpy as np

from simcount.arrays import AnyArray, Floats, aligned_rows
from simcount.kernels.elementary import exp, log1p
from simcount.kernels.forecasting.parts import Components
from simcount.kernels.jit import formula, inlined, routine
from simcount.kernels.linalg import largest_magnitude
from simcount.kernels.tails import LANES, new_lanes
from simcount.kernels.vectors import WIDTH, Vector, load, repeated, store, sum_of_lanes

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
def begin(steps: Steps, components: Components) -> None:
    """Stand at count 0. A component whose P(0) underflows gets no mass, and a rate of 0."""
    mean, dispersion, weight = components
    # Short loops, since the processor cannot overlap the turns of a long one.
    for i in range(len(mean)):
        steps.mass[i] = -mean[i]
    if largest_magnitude(dispersion) > 0.0:
        for i in range(len(mean)):
            odds = dispersion[i] * mean[i]
            steps.mass[i] = -log1p(odds) / dispersion[i] if odds > 1e-17 else -mean[i]
    for i in range(len(mean)):
        set_rates(steps, i, mean[i] if steps.mass[i] > _UNDERFLOW else 0.0, dispersion[i])
    for i in range(len(mean)):
        steps.mass[i] = weight[i] * exp(steps.mass[i]) if steps.mass[i] > _UNDERFLOW else 0.0


@formula
def following(mass: Vector, rate: Vector, ratio: Vector, inverse: float) -> Vector:
    """From P(k - 1) to P(k), given 1 / k. For vectors or plain numbers."""
    return mass * ((rate - ratio) * inverse + ratio) + _FLOOR


@formula
def level_for_score(at_zero: Vector, tail: float) -> Vector:
    """The score sums squared tails, so it is settled long before the tail itself is."""
    return (at_zero - 1.0) * tail + (1.0 - 1e-13)


@inlined
def mass_between(steps: Steps, start: int, stop: int) -> float:
    mass = repeated(0.0)
    for i in range(start, stop, WIDTH):
        mass += load(steps.mass, i)
    return sum_of_lanes(mass)


@inlined
def walk_mixture(
    cdf: Floats, lane: int, steps: Steps, start: int, stop: int, level: float, reach: float
) -> int:
    """Tabulate the mixture of a padded run of components, down one lane of `cdf`.

    It stops at the count `reach` and the probability `level`, or at the end of the table. Returns
    the number of counts tabulated.
    """
    masses, rates, ratios = steps.mass, steps.rate, steps.ratio
    cdf[1, lane] = reached = mass_between(steps, start, stop)
    length = 1
    while (length <= reach or reached < level) and length + 4 < len(cdf):
        # Four steps at a time, between which the components stay in registers.
        first = second = third = fourth = repeated(0.0)
        inverse = 1.0 / length, 1.0 / (length + 1), 1.0 / (length + 2), 1.0 / (length + 3)
        for i in range(start, stop, WIDTH):
            rate, ratio = load(rates, i), load(ratios, i)
            mass = following(load(masses, i), rate, ratio, inverse[0])
            first += mass
            mass = following(mass, rate, ratio, inverse[1])
            second += mass
            mass = following(mass, rate, ratio, inverse[2])
            third += mass
            mass = following(mass, rate, ratio, inverse[3])
            fourth += mass
            store(masses, i, mass)
        for added in (first, second, third, fourth):
            length += 1
            cdf[np.uint64(length), lane] = reached = reached + sum_of_lanes(added)
    return length
