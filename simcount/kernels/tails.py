"""Both tails of one negative binomial, at a cost that does not grow with the mean.

P(Y <= k) is the incomplete beta function I_p(size, k + 1) with p = size / (size + mean). The
smaller tail is computed directly, so it is accurate in relative terms.
"""

import math

import numpy as np

from simcount.kernels.elementary import exp, log_and_gap
from simcount.kernels.jit import routine
from simcount.kernels.negbin import log_pmf

# Indistinguishable from the Poisson, and keeps the size finite.
_LEAST_DISPERSION = 1e-40
# From this shape on, the beta density is close enough to normal for a fixed quadrature rule.
_LARGE_SHAPE = 100.0
_legendre = np.polynomial.legendre.leggauss(32)
_NODES = 0.5 * (_legendre[0] + 1)
_WEIGHTS = 0.5 * _legendre[1]


@routine
def _continued_fraction(a: float, b: float, x: float, y: float, deficit: float) -> float:
    """I_x(a, b) over x^a y^b / B(a, b), where y = 1 - x and deficit = a y - b x.

    This is the even part of the usual fraction, which takes the deficit as given and so does not
    cancel when x is near 1.
    """
    value = (a + 1.0) / (a * (deficit + 1.0))
    older_top, older_bottom, top, bottom = 0.0, value, value, 1.0
    inverse_behind = 1.0 / (a + 1.0)
    for step in range(1, 2000):
        m = float(step)
        inverse_ahead = 1.0 / (a + 2.0 * m + 1.0)
        pull = m * (b - m) * x * inverse_behind
        numerator = (a + m - 1.0) * inverse_behind * (a + b + m - 1.0) * x * pull
        denominator = m + pull + (a + m) * inverse_ahead * (deficit + 1.0 + m * (1.0 + y))
        older_top, top = top, denominator * top + numerator * older_top
        older_bottom, bottom = bottom, denominator * bottom + numerator * older_bottom
        previous, value = value, top / bottom
        if abs(value - previous) <= 1e-14 * abs(value):
            break
        if abs(bottom) > 1e100:
            older_top = older_top / bottom
            older_bottom = older_bottom / bottom
            top = value
            bottom = 1.0
        inverse_behind = inverse_ahead
    return value


@routine
def _quadrature(a: float, b: float, x: float, y: float, deficit: float) -> float:
    """The same ratio, by integrating the beta density from x away from its mode."""
    slope = deficit + x - y
    curvature = (a - 1.0) * y * y + (b - 1.0) * x * x
    # Where a parabola through the log density has fallen by 42.
    reach = 84.0 / (slope + math.sqrt(slope * slope + 84.0 * curvature))
    total = 0.0
    for node in range(len(_NODES)):
        t = reach * _NODES[node]
        bend = (a - 1.0) * log_and_gap(-y * t, 1.0 - y * t)[1]
        bend += (b - 1.0) * log_and_gap(x * t, 1.0 + x * t)[1]
        total += _WEIGHTS[node] * exp(-slope * t - bend)
    return reach * total


@routine
def tails(count: float, mean: float, dispersion: float) -> tuple[float, float, float]:
    """P(Y <= count), P(Y > count) and P(Y = count), for count >= 0 and mean > 0."""
    log_mass = log_pmf(count, mean, dispersion)
    if log_mass < -760.0:
        return (0.0, 1.0, 0.0) if count < mean else (1.0, 0.0, 0.0)
    mass = math.exp(log_mass)
    dispersion = max(dispersion, _LEAST_DISPERSION)
    size, following = 1.0 / dispersion, count + 1.0
    p = 1.0 / (1.0 + dispersion * mean)
    q = dispersion * mean * p
    deficit = (mean - following) * p
    # Just above the mean of a very skewed distribution, the lower fraction is still the faster.
    lower = deficit >= 0.0 or (following * p < 2.5 and p < 0.5)
    a, b, x, y = (size, following, p, q) if lower else (following, size, q, p)
    deficit = deficit if lower else -deficit
    if min(a, b) < _LARGE_SHAPE:
        ratio = _continued_fraction(a, b, x, y, deficit)
    else:
        ratio = _quadrature(a, b, x, y, deficit)
    tail = mass * (q * (count + size) * ratio)
    return (tail, 1.0 - tail, mass) if lower else (1.0 - tail, tail, mass)
