"""The negative-binomial log probability and its slope in the dispersion.

Kernels work with dispersion = 1/size, so that the Poisson is the ordinary value 0. The log
probability is split as saturated(count) - half_deviance(count, mean). Neither part subtracts
large numbers, so counts of 1e9 and sizes of 1e15 keep their digits.
"""

import math

import numpy as np

from simcount.kernels.elementary import log, log1p, log_and_gap, polynomial
from simcount.kernels.jit import formula

BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
STIRLING = tuple(b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1))
STIRLING_SLOPE = tuple(-b / (2 * k) for k, b in enumerate(BERNOULLI, 1))
# The series need x >= 10; a smaller x is lifted by (x + 1)(x + 2)...(x + 10).
LIFT = 10.0
_rising = np.polynomial.Polynomial.fromroots(-np.arange(1, LIFT + 1))
RISING = tuple(_rising.coef.tolist())
RISING_SLOPE = tuple(_rising.deriv().coef.tolist())


@formula
def stirling_error(x: float) -> float:
    """log(x!) less Stirling's approximation to it; 0 at x = inf."""
    small = x < LIFT
    inverse = 1.0 / (x + LIFT if small else x)
    error = inverse * polynomial(inverse * inverse, STIRLING)
    if small:
        lifted = (x + LIFT) ** 10 / polynomial(x, RISING)
        error += (x + 0.5) * log((x + LIFT) / x) + log(lifted) - LIFT
    return error


@formula
def _scaled_stirling_slope(x: float) -> float:
    """x^2 times the derivative of the Stirling error; -1/12 at x = inf."""
    small = x < LIFT
    inverse = 1.0 / (x + LIFT if small else x)
    scaled = polynomial(inverse * inverse, STIRLING_SLOPE)
    if small:
        harmonic = polynomial(x, RISING_SLOPE) / polynomial(x, RISING)
        slope = scaled * inverse * inverse + log((x + LIFT) / x) + 0.5 * (inverse - 1.0 / x)
        scaled = x * x * (slope - harmonic)
    return scaled


@formula
def poisson_saturated(count: float) -> float:
    return -stirling_error(count) - 0.5 * log(2.0 * math.pi * count)


@formula
def saturated_change(count: float, dispersion: float) -> float:
    """What dispersion adds to `poisson_saturated`."""
    size = 1.0 / dispersion
    return stirling_error(count + size) - stirling_error(size) - 0.5 * log1p(dispersion * count)


@formula
def saturated(count: float, dispersion: float) -> float:
    """log P(Y = count) when the mean equals the count."""
    # Were 0 left to a branch, the compiler would not vectorize a loop that calls this.
    positive = count if count > 0.0 else 1.0
    return (count > 0.0) * (poisson_saturated(positive) + saturated_change(positive, dispersion))


@formula
def saturated_slope(count: float, dispersion: float) -> float:
    """The derivative of `saturated` in the dispersion."""
    size = 1.0 / dispersion
    share = 1.0 / (1.0 + dispersion * count)
    errors = _scaled_stirling_slope(size) - share * share * _scaled_stirling_slope(count + size)
    return errors - 0.5 * count * share


@formula
def deviance_parts(
    count: float, mean: float, dispersion: float
) -> tuple[float, float, float, float, float]:
    """1 / (1 + a mean), the score, (1 + a count) / (1 + a mean), its log, and the rate at which
    half the deviance falls as the dispersion a grows."""
    share = 1.0 / (1.0 + dispersion * mean) if dispersion else 1.0
    score = (count - mean) * share
    ratio = (1.0 + dispersion * count) * share
    log_ratio, fall = 0.0, 0.5 * score * score
    if dispersion > 1e-100:
        log_ratio, gap = log_and_gap(dispersion * score, ratio)
        fall = gap * (1.0 / dispersion) ** 2
    return share, score, ratio, log_ratio, fall


@formula
def half_deviance(count: float, mean: float, dispersion: float) -> tuple[float, float]:
    """Half the unit deviance, and the rate at which it falls as the dispersion grows."""
    share, score, ratio, _, fall = deviance_parts(count, mean, dispersion)
    poisson_like = mean * share
    if count > 0.0:
        inverse = 1.0 / count
        poisson_like = count * log_and_gap(-score * inverse, mean * ratio * inverse)[1]
    return poisson_like + dispersion * fall, fall


@formula
def log_pmf(count: float, mean: float, dispersion: float) -> float:
    """log P(Y = count), for mean > 0. The count need not be whole."""
    return saturated(count, dispersion) - half_deviance(count, mean, dispersion)[0]
