"""Step through a distribution from 0 upwards, by the ratio of successive probabilities.

P(k + 1) = P(k) (rate + ratio k) / (k + 1), with rate = m / (1 + a m) and ratio = a rate.
"""

from typing import NamedTuple

from simcount.arrays import AnyArray, Floats, aligned_rows
from simcount.kernels.elementary import exp, log1p
from simcount.kernels.forecasting.parts import Components
from simcount.kernels.jit import formula, inlined, routine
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
    for i in range(len(mean)):
        odds = dispersion[i] * mean[i]
        log_zero = -log1p(odds) / dispersion[i] if odds > 1e-17 else -mean[i]
        kept = log_zero > _UNDERFLOW
        steps.mass[i] = weight[i] * exp(log_zero) if kept else 0.0
        set_rates(steps, i, mean[i] if kept else 0.0, dispersion[i])


@formula
def following(mass: Vector, rate: Vector, ratio: Vector, count: float) -> Vector:
    """From P(count) to P(count + 1), for vectors or plain numbers."""
    return mass * ((ratio * count + rate) * (1.0 / (count + 1.0))) + _FLOOR


@formula
def level_for_score(at_zero: float, tail: float) -> float:
    """The score sums squared tails, so it is settled long before the tail itself is."""
    return 1.0 - max(tail * (1.0 - at_zero), 1e-13)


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
    masses, rate, ratio = steps.mass, steps.rate, steps.ratio
    cdf[1, lane] = reached = mass_between(steps, start, stop)
    for length in range(1, len(cdf) - 1):
        if length > reach and reached >= level:
            return length
        added = repeated(0.0)
        for i in range(start, stop, WIDTH):
            mass = following(load(masses, i), load(rate, i), load(ratio, i), length - 1.0)
            store(masses, i, mass)
            added += mass
        cdf[length + 1, lane] = reached = reached + sum_of_lanes(added)
    return len(cdf) - 1
