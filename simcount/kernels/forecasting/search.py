"""A mixture's cdf and quantiles far from 0, where walking would take too long."""

import numpy as np

from simcount.kernels.forecasting.bracket import MOST_TRIALS, is_closed, next_trial
from simcount.kernels.forecasting.parts import Components
from simcount.kernels.forecasting.rough import rough_quantile
from simcount.kernels.forecasting.walk import Steps, advance
from simcount.kernels.jit import routine
from simcount.kernels.linalg import fill
from simcount.kernels.tails import many_tails, tails

# This many steps of the recurrence cost less than another incomplete beta function.
_SHORT_WALK = 48


@routine
def mixture_tails(components: Components, count: float, steps: Steps) -> tuple[float, float, float]:
    """P(Y <= count), P(Y > count) and P(Y = count). Leaves `steps` standing at the count."""
    mean, dispersion, weight = components
    if len(mean) == 1:
        steps.cdf[0], steps.sf[0], steps.mass[0] = tails(count, mean[0], dispersion[0])
    else:
        fill(steps.rate[: len(mean)], count)
        many_tails(steps.rate, mean, dispersion, steps.cdf, steps.sf, steps.mass, steps.lanes)
    cdf = sf = probability = 0.0
    for i in range(len(mean)):
        steps.cdf[i] *= weight[i]
        steps.sf[i] *= weight[i]
        steps.mass[i] *= weight[i]
        cdf, sf, probability = cdf + steps.cdf[i], sf + steps.sf[i], probability + steps.mass[i]
        steps.rate[i] = mean[i] / (1.0 + dispersion[i] * mean[i])
        steps.ratio[i] = dispersion[i] * steps.rate[i]
    return cdf, sf, probability


@routine
def _retreat(steps: Steps, used: int, count: float) -> float:
    """Step from `count` to the one before. Returns the probability of that."""
    probability = 0.0
    for i in range(used):
        steps.mass[i] *= count / (steps.rate[i] + steps.ratio[i] * (count - 1.0) + 1e-300)
        probability += steps.mass[i]
    return probability


@routine
def search(components: Components, target: float, steps: Steps) -> tuple[float, float, float]:
    """The smallest count whose cdf reaches the target, with the cdf below it and at it."""
    used = len(components.mean)
    low, high = -1.0, np.inf
    count = rough_quantile(components, target, steps)
    cdf = mass = 0.0
    for trial in range(MOST_TRIALS):
        cdf, _, mass = mixture_tails(components, count, steps)
        if abs(cdf - target) < _SHORT_WALK * mass and cdf < 100.0 * target and count < 1e15:
            for _ in range(2 * _SHORT_WALK):
                if cdf < target:
                    mass = advance(steps.mass[:used], steps.rate, steps.ratio, count)
                    count, cdf = count + 1.0, cdf + mass
                elif cdf - mass >= target and count > 0.0:
                    count, cdf, mass = count - 1.0, cdf - mass, _retreat(steps, used, count)
                else:
                    break
        if cdf - mass < target <= cdf or is_closed(count, low, high):
            break
        low, high = (count, high) if cdf < target else (low, count - 1.0)
        if high <= low:
            break
        count = next_trial(target, count, cdf, mass, low, high, trial)
    return count, cdf - mass if count > 0.0 else 0.0, cdf
