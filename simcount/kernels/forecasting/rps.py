"""The ranked probability score, the sum over k of (F(k) - [count <= k])^2, for wide forecasts.

It equals count - 2 E min(Y, count) + E min(Y, Y'), with Y' an independent copy. The middle term
has a closed form, and the last is the sum of P(Y > k)^2.
"""

import math

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.elementary import exp, log1p
from simcount.kernels.forecasting.parts import Components
from simcount.kernels.forecasting.rough import location
from simcount.kernels.forecasting.search import mixture_tails
from simcount.kernels.forecasting.walk import Steps
from simcount.kernels.jit import routine
from simcount.kernels.linalg import largest_magnitude
from simcount.kernels.tails import tails

_TOLERANCE = 2e-5
# The first step of the quadrature, in standard deviations of the log count.
_RESOLUTION = 0.8
_STEP = 0.22
_GROWTH = np.exp(2 * _STEP * np.arange(304))


@routine
def _half_mean_difference(mean: float, dispersion: float) -> float:
    """E|Y - Y'| / 2 for one negative binomial.

    With v its variance, that is 4 v / pi times the integral over a quarter turn of
    cos^2 (1 + 4 a v sin^2)^-(1 + 1/a), taken here in even steps of the log tangent.
    """
    variance = mean * (1.0 + dispersion * mean)
    dispersion = max(dispersion, 1e-40)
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


@routine
def _least_of_two_normals(components: Components) -> float:
    """E min(Y, Y'), taking the difference between any two components for normal."""
    mean, dispersion, weight = components
    result = 0.0
    for i in range(len(mean)):
        own = mean[i] * (1.0 + dispersion[i] * mean[i])
        for j in range(i + 1):
            least, gap = min(mean[i], mean[j]), abs(mean[i] - mean[j])
            variance = own + mean[j] * (1.0 + dispersion[j] * mean[j])
            if gap * gap < 36.0 * variance:
                scale = math.sqrt(2.0 * variance)
                least += 0.5 * gap * math.erfc(gap / scale)
                least -= 0.5 * scale * math.exp(-((gap / scale) ** 2)) / math.sqrt(math.pi)
            result += (1 + (j < i)) * weight[i] * weight[j] * least
    return result


@routine
def _march(
    components: Components, origin: float, middle: float, step: float, steps: Steps
) -> float:
    """The sum of x P(Y > origin + x)^2 over x = middle e^(j step), outwards until it settles."""
    growth, furthest = math.exp(step), largest_magnitude(components.mean)
    area, x = 0.0, middle
    for _ in range(2000):
        x *= growth
        sf = mixture_tails(components, origin + x, steps)[1]
        area += x * sf * sf
        # A stray component can hold the tail level for a long way.
        if max(x, (furthest - x) / step) * sf * sf <= _TOLERANCE * min(area, middle):
            break
    x, rest = middle, 0.0
    for _ in range(2000):
        cdf, sf, mass = mixture_tails(components, origin + x, steps)
        area += x * sf * sf
        # The rest are geometric series, if the cdf goes on falling as the same power of x.
        fall = math.exp(min(step * x * abs(mass) / max(cdf, 1e-300), 100.0))
        rest = x * cdf * (2.0 / (growth * fall - 1.0) - cdf / (growth * fall * fall - 1.0))
        if x * cdf < 2 * _TOLERANCE * min(area, middle):
            break
        x /= growth
    return area + x / (growth - 1.0) - rest


@routine
def _sum_of_squared_tails(
    components: Components, head: Floats, known: float, steps: Steps
) -> float:
    """The score, given its other terms and the table `head` of the first cdf values."""
    mean, dispersion, weight = components
    center, relative_variance = location(components)
    sharpness, within = 0.0, 1.0 / center
    for i in range(len(mean)):
        sharpness += abs(weight[i]) / (dispersion[i] + 1 / mean[i])
        within += abs(weight[i]) * dispersion[i]
    step = _RESOLUTION / math.sqrt(1.0 / relative_variance + 1.0)
    # Narrow components far apart make a staircase, which quadrature would be slow to resolve.
    steepness = step * math.sqrt(sharpness)
    narrow = within * within < _TOLERANCE * min(relative_variance, 1.0)
    if narrow and steepness > 2.0 and len(mean) < 300 * min(steepness, 64.0):
        return known + _least_of_two_normals(components)

    for k in range(1, len(head)):
        known += (1.0 - head[k, 0]) ** 2
    origin = len(head) - 1.5
    middle = max(center - origin, 0.5 * origin)
    area = step * _march(components, origin, middle, step, steps)
    # Halve the step until it resolves the components, or the answer no longer moves.
    agreed = 0
    for _ in range(6):
        if step * math.sqrt(sharpness) < 0.85:
            break
        coarse = area
        midpoints = _march(components, origin, middle * math.exp(0.5 * step), step, steps)
        step *= 0.5
        area = 0.5 * coarse + step * midpoints
        # Two estimates can agree by chance, so wait for a third.
        agreed = agreed + 1 if abs(area - coarse) < 0.5 * _TOLERANCE * (known + area) else 0
        if agreed == 2:
            break
    return known + area


@routine
def wide_rps(components: Components, count: float, head: Floats, steps: Steps) -> float:
    known = count
    for i in range(len(components.mean)):
        mean, dispersion = components.mean[i], components.dispersion[i]
        cdf, sf, mass = tails(count, mean, dispersion)
        shortfall = mass * mean * (1.0 + dispersion * count)
        if len(components.mean) == 1:
            distance = (count - mean) * (cdf - sf) + 2.0 * shortfall
            return distance - _half_mean_difference(mean, dispersion)
        known -= 2.0 * components.weight[i] * (count * sf + mean * cdf - shortfall)
    return _sum_of_squared_tails(components, head, known, steps)
