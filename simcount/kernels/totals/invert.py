"""The cdf of a Poisson count plus a few negative binomials, from its generating function.

Cauchy's integral for one coefficient is taken by the trapezoid rule on a circle just inside the
unit circle. Its terms alternate, so Euler summation needs only the first few dozen, however
large the count.
"""

import math

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.elementary import exp, log1p, phase, sin_cos
from simcount.kernels.jit import routine
from simcount.kernels.tails import tails
from simcount.kernels.totals.condense import Gammas

TERMS = 32
# Mass from beyond the circle's period comes back multiplied by e^-14.
_DAMPING = 7.0
_AVERAGED = 16
_WHOLE_CIRCLE = np.r_[0.5, np.ones(TERMS - 2), 0.5]
_binomial = np.array([math.comb(_AVERAGED, j) for j in range(1, _AVERAGED + 1)]) / 2**_AVERAGED
_EULER = np.r_[0.5, np.ones(TERMS - _AVERAGED - 1), np.cumsum(_binomial[::-1])[::-1]]


@routine
def _support(poisson: float, gammas: Gammas) -> tuple[float, float, float]:
    """An origin with no mass below it, the first count with any, and the last."""
    mean = variance = poisson
    origin = first = 0.0
    # The total is at least any part of it, and a sum of counts has a light left tail.
    for j in range(len(gammas.scale), -1, -1):
        if j < len(gammas.scale):
            part = gammas.shape[j] * gammas.scale[j]
            mean, variance = mean + part, variance + part * (1.0 + gammas.scale[j])
        sd = math.sqrt(variance)
        if mean - 7.0 * sd > origin:
            origin, first = mean - 7.0 * sd, mean - 6.0 * sd
    return np.floor(origin), first, mean + 6.0 * math.sqrt(variance) + 20.0 * (gammas.scale[0] + 1)


@routine
def total_cdf(count: float, poisson: float, gammas: Gammas, room: Floats) -> tuple[float, float]:
    """P(T <= count) and P(T = count). `room` is (4, TERMS)."""
    if len(gammas.scale) == 0 or (len(gammas.scale) == 1 and poisson == 0.0):
        mixed = len(gammas.scale) == 1
        mean = gammas.shape[0] * gammas.scale[0] if mixed else max(poisson, 1e-300)
        cdf, _, mass = tails(count, mean, 1.0 / gammas.shape[0] if mixed else 0.0)
        return cdf, mass
    origin, first, last = _support(poisson, gammas)
    if not first <= count <= last:
        return (0.0 if count < first else 1.0), 0.0

    half_period = max(count - origin, TERMS - 1.0)
    decay, angle = _DAMPING / half_period, math.pi / half_period
    inset = -math.expm1(-decay)
    # 1 - z at each point z, and the log of G(z) / z^count.
    real, imaginary, log_size, turn = room[0], room[1], room[2], room[3]
    for j in range(len(real)):
        sine, cosine = sin_cos(0.5 * angle * j)
        real[j] = inset + 2.0 * (1.0 - inset) * sine * sine
        imaginary[j] = -2.0 * (1.0 - inset) * sine * cosine
        log_size[j] = count * decay - poisson * real[j]
        turn[j] = -count * angle * j - poisson * imaginary[j]
    for g in range(len(gammas.scale)):
        _multiply_in(room, gammas.shape[g], gammas.scale[g])
    weights = _WHOLE_CIRCLE if half_period == TERMS - 1.0 else _EULER
    cdf = mass = 0.0
    for j in range(len(real)):
        sine, cosine = sin_cos(turn[j])
        size = weights[j] * exp(log_size[j])
        mass += size * cosine
        cdf += size * (cosine * real[j] + sine * imaginary[j]) / (real[j] ** 2 + imaginary[j] ** 2)
    return cdf / half_period, mass / half_period


@routine
def _multiply_in(room: Floats, shape: float, scale: float) -> None:
    """A negative binomial's generating function is (1 + scale (1 - z))^-shape."""
    real, imaginary, log_size, turn = room[0], room[1], room[2], room[3]
    for j in range(len(real)):
        across, up = scale * real[j], scale * imaginary[j]
        log_size[j] -= 0.5 * shape * log1p(across * (2.0 + across) + up * up)
        turn[j] -= shape * phase(1.0 + across, up)
