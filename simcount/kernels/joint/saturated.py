"""The part of the log probability that holds the gamma functions, with two derivatives."""

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.elementary import log, log1p, polynomial
from simcount.kernels.jit import formula, routine
from simcount.kernels.negbin import LIFT, RISING, RISING_SLOPE, STIRLING, STIRLING_SLOPE

_STIRLING_BEND = tuple(-2 * k * term for k, term in enumerate(STIRLING_SLOPE))[1:]
_RISING_BEND = tuple(np.polynomial.Polynomial(RISING).deriv(2).coef.tolist())


@formula
def _stirling_error(x: float) -> tuple[float, float, float]:
    """The error of Stirling's log(x!), and its first two derivatives in 1/x."""
    small = x < LIFT
    inverse = 1.0 / (x + LIFT if small else x)
    square = inverse * inverse
    error = inverse * polynomial(square, STIRLING)
    slope = polynomial(square, STIRLING_SLOPE)
    bend = inverse * polynomial(square, _STIRLING_BEND)
    if small:
        own, rising = 1.0 / x, 1.0 / polynomial(x, RISING)
        growth, harmonic = log((x + LIFT) * own), polynomial(x, RISING_SLOPE) * rising
        error += (x + 0.5) * growth + log((x + LIFT) ** 10 * rising) - LIFT
        first = slope * square + growth + 0.5 * (inverse - own) - harmonic
        second = (bend * inverse - 2.0 * slope) * square * inverse + harmonic * harmonic
        second += (inverse - own) * (1.0 - 0.5 * (inverse + own))
        second -= polynomial(x, _RISING_BEND) * rising
        slope, bend = x * x * first, x * x * x * (x * second + 2.0 * first)
    return error, -slope, bend


@routine
def saturated_terms(
    count: Floats, dispersion: Floats, value: Floats, slope: Floats, bend: Floats
) -> None:
    """`negbin.saturated_change` for each count, with its derivatives in 1/size."""
    for i in range(len(count)):
        value[i], slope[i], bend[i] = _stirling_error(1.0 / dispersion[i])
    for i in range(len(count)):
        y, a = count[i], dispersion[i]
        share = 1.0 / (1.0 + a * y)
        error, first, second = _stirling_error(y + 1.0 / a)
        value[i] = error - value[i] - 0.5 * log1p(a * y)
        slope[i] = share * (share * first - 0.5 * y) - slope[i]
        bend[i] = (
            share * share * (share * (share * second - 2.0 * y * first) + 0.5 * y * y) - bend[i]
        )
