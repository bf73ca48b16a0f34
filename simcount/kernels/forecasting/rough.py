"""Where to start a search. A component is taken for a gamma, whose cube root is nearly normal."""

import math

import numpy as np

from simcount.kernels.elementary import exp, log
from simcount.kernels.forecasting.bracket import next_trial
from simcount.kernels.forecasting.parts import Components
from simcount.kernels.forecasting.walk import Steps
from simcount.kernels.jit import formula, routine

# The log odds of the normal cdf are close to this cubic.
_LINEAR, _CUBIC = math.sqrt(8 / math.pi), 0.07


@formula
def normal_cdf(z: float) -> float:
    """Within 5e-4."""
    return 1.0 / (1.0 + exp(-z * (_LINEAR + _CUBIC * z * z)))


@routine
def location(components: Components) -> tuple[float, float]:
    """A typical mean and the relative variance around it, neither swayed by a heavy tail."""
    mean, dispersion, weight = components
    if len(mean) == 1:
        return mean[0], dispersion[0] + 1.0 / mean[0]
    first = second = mixing = 0.0
    for i in range(len(mean)):
        log_mean = log(mean[i] + 1e-300)
        first += weight[i] * log_mean
        second += weight[i] * log_mean * log_mean
        mixing += weight[i] * dispersion[i]
    between = max(second - first * first, 0.0)
    center = math.exp(first + min(0.5 * between, 1.0))
    return center, abs(mixing) + between + 1.0 / center


@routine
def gamma_quantile(center: float, relative_variance: float, target: float) -> float:
    z = 4.91 * (exp(0.14 * log(target)) - exp(0.14 * log(1.0 - target)))
    ninth = min(relative_variance, 3.0) / 9.0
    return np.floor(center * max(1.0 - ninth + z * math.sqrt(ninth), 0.0) ** 3 + 0.5)


@routine
def rough_quantile(components: Components, target: float, room: Steps) -> float:
    center, relative_variance = location(components)
    count = gamma_quantile(center, relative_variance, target)
    mean, dispersion, weight = components
    if len(mean) == 1:
        return count

    slope, intercept = room.rate, room.ratio
    for i in range(len(mean)):
        ninth = min(dispersion[i] + 1.0 / mean[i], 3.0) / 9.0
        slope[i] = exp(-log(mean[i]) / 3.0) / math.sqrt(ninth)
        intercept[i] = (ninth - 1.0) / math.sqrt(ninth)
    low, high = -1.0, np.inf
    for trial in range(6):
        root, cdf, density = exp(log(count + 0.5) / 3.0), 0.0, 0.0
        for i in range(len(mean)):
            z = slope[i] * root + intercept[i]
            chance = normal_cdf(z)
            cdf += weight[i] * chance
            density += (
                weight[i] * chance * (1.0 - chance) * (_LINEAR + 3.0 * _CUBIC * z * z) * slope[i]
            )
        mass = density * root / (3.0 * count + 1.5)
        low, high = (count, high) if cdf < target else (low, count)
        count = next_trial(target, count, cdf, mass, low, high, trial)
        if abs(cdf - target) < mass + 0.05 * min(target, 1.0 - target):
            break
    return count
