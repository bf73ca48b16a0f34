"""E min(Y, Y') for two independent counts from a mixture, as the sum of P(Y > k)^2.

This is slower than `mean_difference`, but holds for stray components and narrow ones far apart.
"""

import math

from simcount.arrays import Floats
from simcount.kernels.forecasting.parts import Components
from simcount.kernels.forecasting.rough import location
from simcount.kernels.forecasting.search import mixture_tails
from simcount.kernels.forecasting.walk import Steps
from simcount.kernels.jit import any_boolean, routine
from simcount.kernels.linalg import largest_magnitude

_TOLERANCE = 2e-5
# The first step of the quadrature, in standard deviations of the log count.
_RESOLUTION = 0.8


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
    area, x, rough = 0.0, middle, any_boolean(True)
    for _ in range(2000):
        x *= growth
        sf = mixture_tails(components, origin + x, steps, rough)[1]
        area += x * sf * sf
        # A stray component can hold the tail level for a long way.
        if max(x, (furthest - x) / step) * sf * sf <= _TOLERANCE * min(area, middle):
            break
    x, rest = middle, 0.0
    for _ in range(2000):
        cdf, sf, mass = mixture_tails(components, origin + x, steps, rough)
        area += x * sf * sf
        # The rest are geometric series, if the cdf goes on falling as the same power of x.
        fall = math.exp(min(step * x * abs(mass) / max(cdf, 1e-300), 100.0))
        rest = x * cdf * (2.0 / (growth * fall - 1.0) - cdf / (growth * fall * fall - 1.0))
        if x * cdf < 2 * _TOLERANCE * min(area, middle):
            break
        x /= growth
    return area + x / (growth - 1.0) - rest


@routine
def plus_squared_tails(components: Components, head: Floats, known: float, steps: Steps) -> float:
    """`known` plus the sum, accurate relative to both. `head` tabulates the first cdf values."""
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
