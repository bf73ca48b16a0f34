"""E|Y - Y'| / 2 for two independent counts, from their characteristic function phi.

It is the integral of (1 - |phi(t)|^2) / (2 pi x) over log x, where x = tan(t / 2). That is smooth
and falls at both ends, so even steps converge exponentially.
"""

import math

import numpy as np

from simcount.kernels.elementary import exp, log1p, phase, sin_cos
from simcount.kernels.forecasting.parts import Components
from simcount.kernels.forecasting.walk import Steps
from simcount.kernels.jit import inlined, routine
from simcount.kernels.linalg import extremes, total
from simcount.kernels.tails import LANES, LEAST_DISPERSION

_STEP = 0.22
_GROWTH = np.exp(2 * _STEP * np.arange(304))
# The relative error allowed in a mixture's score.
_TOLERANCE = 1e-5
# Components more standard deviations apart than this make phi oscillate too fast.
_FURTHEST = 40.0


@routine
def half_mean_difference(mean: float, dispersion: float) -> float:
    """For one negative binomial, where the integral can be taken by parts.

    With v its variance, that gives 4 v / pi times the integral over a quarter turn of
    cos^2 (1 + 4 a v sin^2)^-(1 + 1/a).
    """
    variance = mean * (1.0 + dispersion * mean)
    dispersion = max(dispersion, LEAST_DISPERSION)
    first = 1e-7 / (1.0 + 4.0 * variance * (1.0 + dispersion))
    # The integrand falls as a power 1 + 2/a of the tangent, and faster from 1 on.
    span = min(10.5 + 21.0 * dispersion, 7.0 - 0.5 * math.log(first))
    nodes = min(int((span + 2.0) / _STEP) // 8 * 8 + 8, len(_GROWTH))
    area = math.sqrt(first) / math.expm1(_STEP)
    for node in range(nodes):
        square = first * _GROWTH[node]
        cosine_squared = 1.0 / (1.0 + square)
        decay = log1p(4.0 * dispersion * variance * square * cosine_squared)
        area += math.sqrt(square) * cosine_squared**2 * exp(-(1.0 + 1.0 / dispersion) * decay)
    return 4.0 / math.pi * variance * _STEP * area


@inlined
def _characteristic(components: Components, first: float, growth: float, room: Steps) -> float:
    """Put phi in `room.mass` and `room.cdf`, at LANES tangents that grow from `first`.

    Returns a bound on |phi| from the last of them on.
    """
    real, across, up, imaginary = room.mass, room.rate, room.ratio, room.cdf
    x = first
    for j in range(LANES):
        # 1 - e^-it = across + i up
        up[j] = 2.0 * x / (1.0 + x * x)
        across[j], real[j], imaginary[j] = x * up[j], 0.0, 0.0
        x *= growth
    bound = 0.0
    for i in range(len(components.mean)):
        dispersion = max(components.dispersion[i], LEAST_DISPERSION)
        size, odds = 1.0 / dispersion, dispersion * components.mean[i]
        weight, term = components.weight[i], 0.0
        for j in range(LANES):
            term = weight * exp(-0.5 * size * log1p(2.0 * across[j] * odds * (1.0 + odds)))
            sine, cosine = sin_cos(size * phase(1.0 + odds * across[j], odds * up[j]))
            real[j] += term * cosine
            imaginary[j] += term * sine
        bound += abs(term)
    return bound


@routine
def less_half_mean_difference(distance: float, components: Components, room: Steps) -> float:
    """`distance` less the integral, for a mixture. NaN where that cannot be found accurately."""
    mean, dispersion, weight = components
    lowest, widest, apart = extremes(mean)[0], 1.0, 0.0
    for i in range(len(mean)):
        sd = math.sqrt(mean[i] * (1.0 + dispersion[i] * mean[i])) + 1e-300
        widest = max(widest, mean[i] - lowest + sd * math.sqrt(1.0 + dispersion[i]))
        apart = max(apart, (mean[i] - lowest) / sd)
    if apart > _FURTHEST:
        return np.nan
    # Overdispersion widens the strip in which the integrand is analytic, up to twice.
    frequency = 10.0 + 8.0 / (1.0 + 2.0 * extremes(dispersion)[0])
    step = 2.0 * math.pi / math.sqrt(frequency**2 + (4.0 * apart) ** 2)
    growth, scale, at_zero = math.exp(step), step / (2.0 * math.pi), total(weight) ** 2
    first = x = 0.005 / widest
    area = height = 0.0
    while True:
        bound = _characteristic(components, x, growth, room)
        for j in range(LANES):
            height = scale * (at_zero - room.mass[j] ** 2 - room.cdf[j] ** 2) / x
            # Beyond either end, the heights form a geometric series.
            area += height * growth / (growth - 1.0) if x == first else height
            x *= growth
        result = distance - area - height / (growth - 1.0)
        unsettled = bound * bound / (2.0 * math.pi * x * (1.0 + x * x))
        if not unsettled > _TOLERANCE * abs(result):
            error = 1e-7 * area + 1e-12 * widest
            return result if error < _TOLERANCE * result else np.nan
