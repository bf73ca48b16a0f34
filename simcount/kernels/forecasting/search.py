"""A mixture's cdf and quantiles far from 0, where walking would take too long."""

import math
from typing import NamedTuple

import numpy as np

from simcount.kernels.elementary import reciprocal
from simcount.kernels.forecasting.bracket import (
    MOST_TRIALS,
    is_closed,
    next_trial,
    with_tie_allowance,
)
from simcount.kernels.forecasting.parts import Components, RowComponents, between
from simcount.kernels.forecasting.questions import Survey, record
from simcount.kernels.forecasting.rough import rough_quantile
from simcount.kernels.forecasting.walk import Steps, following, set_rates
from simcount.kernels.jit import any_boolean, inlined, kernel, routine
from simcount.kernels.linalg import fill
from simcount.kernels.tails import many_tails, tails

# This many steps of the recurrence cost less than another trial, or an eighth for one component.
_SHORT_WALK = 96


class Trial(NamedTuple):
    """A count with its cdf and pmf, and the range (low, high] that holds the quantile."""

    at: float
    cdf: float
    mass: float
    low: float
    high: float


@routine
def mixture_tails(
    components: Components, count: float, steps: Steps, rough: bool
) -> tuple[float, float, float]:
    """P(Y <= count), P(Y > count) and P(Y = count).

    Leaves `steps` standing at the count, with each component's weighted share of all three.
    """
    mean, dispersion, weight = components
    if len(mean) == 1:
        steps.cdf[0], steps.sf[0], steps.mass[0] = tails(count, mean[0], dispersion[0])
    else:
        fill(steps.rate[: len(mean)], count)
        many_tails(
            steps.rate, mean, dispersion, steps.cdf, steps.sf, steps.mass, steps.lanes, rough
        )
    cdf = sf = probability = 0.0
    for i in range(len(mean)):
        steps.cdf[i] *= weight[i]
        steps.sf[i] *= weight[i]
        steps.mass[i] *= weight[i]
        cdf, sf, probability = cdf + steps.cdf[i], sf + steps.sf[i], probability + steps.mass[i]
        set_rates(steps, i, mean[i], dispersion[i])
    return cdf, sf, probability


@inlined
def _advance(steps: Steps, used: int, count: float) -> float:
    """Step from `count` to the next. Returns the probability of that."""
    probability, inverse = 0.0, reciprocal(count + 1.0)
    for i in range(used):
        steps.mass[i] = following(steps.mass[i], steps.rate[i], steps.ratio[i], inverse)
        probability += steps.mass[i]
    return probability


@routine
def _retreat(steps: Steps, used: int, count: float) -> float:
    """Step from `count` to the one before. Returns the probability of that."""
    probability = 0.0
    for i in range(used):
        steps.mass[i] *= count / (steps.rate[i] + steps.ratio[i] * (count - 1.0) + 1e-300)
        probability += steps.mass[i]
    return probability


@inlined
def refine(trial: Trial, target: float, number: int, steps: Steps, used: int) -> tuple[Trial, bool]:
    """The next trial, or the last and True. `steps` stands at this one."""
    count, cdf, mass, low, high = trial
    reach = _SHORT_WALK if used > 1 else _SHORT_WALK // 8
    if abs(cdf - target) < reach * mass and cdf < 100.0 * target and count < 1e15:
        for _ in range(2 * reach):
            if cdf < target:
                mass = _advance(steps, used, count)
                count, cdf = count + 1.0, cdf + mass
            elif cdf - mass >= target and count > 0.0:
                count, cdf, mass = count - 1.0, cdf - mass, _retreat(steps, used, count)
            else:
                break
    found = cdf - mass < target <= cdf or is_closed(count, low, high)
    low, high = (count, high) if cdf < target else (low, count - 1.0)
    if found or high <= low or number + 1 == MOST_TRIALS:
        return Trial(count, cdf, mass, low, high), True
    return Trial(
        next_trial(target, count, cdf, mass, low, high, number), cdf, mass, low, high
    ), False


@routine
def _quantile(components: Components, target: float, steps: Steps) -> tuple[float, float, float]:
    """The smallest count whose cdf reaches the target, with the cdf and pmf there."""
    trial = Trial(rough_quantile(components, target, steps), 0.0, 0.0, -1.0, np.inf)
    rough = min(target, 1.0 - target) > 1e-5
    for number in range(MOST_TRIALS):
        cdf, _, mass = mixture_tails(components, trial.at, steps, rough)
        trial = Trial(trial.at, cdf, mass, trial.low, trial.high)
        trial, done = refine(trial, target, number, steps, len(components.mean))
        if done:
            break
    return trial.at, trial.cdf, trial.mass


@routine
def _bulk(components: Components) -> tuple[float, float]:
    """Beyond these counts no component has a chance of 1e-9, by Bernstein's inequality."""
    low, high = np.inf, 0.0
    for i in range(len(components.mean)):
        mean = components.mean[i]
        ratio = 1.0 + components.dispersion[i] * mean
        spread = 6.5 * math.sqrt(mean * ratio)
        low, high = min(low, mean - spread), max(high, mean + spread + 21.0 * ratio)
    return low, high


@kernel
def search_mixtures(run: RowComponents, first: int, rows: int, out: Survey, steps: Steps) -> None:
    """Answer the questions that a walk left open, but for the score."""
    for i in range(rows):
        components = between(run.components, run.start[i], run.stop[i])
        low, high = _bulk(components)
        for question in range(len(out.counts)):
            where = question, first + i
            if not math.isnan(out.at[where]):
                continue
            if question < len(out.probability):
                target = with_tie_allowance(out.probability[where])
                count, cdf, mass = _quantile(components, target, steps)
            else:
                count = out.counts[where]
                cdf, mass = (0.0 if count < low else 1.0), 0.0
                if low <= count <= high:
                    cdf, _, mass = mixture_tails(components, count, steps, any_boolean(True))
            record(out, where, count, cdf, mass)
