"""Quadrature over a normal log mean."""

import math

import numpy as np

from simcount.kernels.elementary import exp, log
from simcount.kernels.forecasting.parts import Components
from simcount.kernels.jit import formula, inlined, routine
from simcount.kernels.negbin import half_deviance, saturated

MOST_NODES = 801
_MOST_HERMITE = 14
_HERMITE_NODES, _HERMITE_WEIGHTS = np.zeros((2, _MOST_HERMITE + 1, _MOST_HERMITE))
for _order in range(1, _MOST_HERMITE + 1):
    _nodes, _weights = np.polynomial.hermite_e.hermegauss(_order)
    _HERMITE_NODES[_order, :_order] = _nodes
    _HERMITE_WEIGHTS[_order, :_order] = _weights / _weights.sum()

_REACH = 5.5
# Even steps, stretched towards the ends so that a skewed integrand is covered too.
_steps = np.linspace(-6, 6, 32)
_STRETCHED_NODES = 2 * np.sinh(_steps / 2)
_STRETCHED_WEIGHTS = np.cosh(_steps / 2) * (_steps[1] - _steps[0])


@formula
def _log_gamma_cumulants(a: float) -> tuple[float, float, float, float]:
    """Of the log of a gamma variable with mean 1 and small variance a."""
    square, cube = a * a, a * a * a
    return -a / 2 - square / 12, a + square / 2 + cube / 6, -square - cube, 2 * cube + 3 * a * cube


@routine
def _trapezoid(
    out: Components, spread: float, dispersion: float, sharpness: float, weight: float, coarse: bool
) -> int:
    # Narrow counts under a wide spread would need a node for every count. So a little of the
    # spread is handed to the counts' own gamma mixing, and the rest is reshaped to make up for it.
    handed = min(spread * spread / 9, spread / 100, 0.02)
    if coarse:
        handed = min(spread * spread / 5, spread / 15, 0.06)
    widened = max(dispersion, handed)
    ours, theirs = _log_gamma_cumulants(dispersion), _log_gamma_cumulants(widened)
    center = ours[0] - theirs[0]
    spread = math.sqrt(spread * spread + (ours[1] - theirs[1]))
    skew, kurtosis = (ours[2] - theirs[2]) / spread**3, (ours[3] - theirs[3]) / spread**4
    sharpness = min(sharpness, 1.0 / widened)
    step = (1.4 if coarse else 1.15) / math.sqrt(1.0 + spread * spread * (sharpness + 4.0))
    half = min(int(_REACH / step) + 1, MOST_NODES // 2)
    step = _REACH / half
    mass = 0.0
    for node in range(2 * half + 1):
        z = (node - half) * step
        square = z * z
        shape = 1.0 + skew / 6 * z * (square - 3) + kurtosis / 24 * (square * (square - 6) + 3)
        shape += skew * skew / 72 * (square * (square * (square - 15) + 45) - 15)
        out.mean[node] = center + spread * z
        out.dispersion[node] = widened
        out.weight[node] = shape * exp(-0.5 * square)
        mass += out.weight[node]
    for node in range(2 * half + 1):
        out.weight[node] *= weight / mass
    return 2 * half + 1


@inlined
def place_components(
    out: Components,
    high_mean: float,
    spread: float,
    dispersion: float,
    weight: float,
    allowed: float,
    coarse: bool,
) -> int:
    """Write components for one node, with offsets of the log mean in place of their means.

    Returns how many. There are enough to keep the node's error in any cdf value below `allowed`.
    `high_mean` is the mean two spreads above its middle. If `coarse`, a wide spread gets only
    enough for a ranked probability score, in which the cdf's ripples average out.
    """
    # How fast the cdf can change with the log mean: the inverse of its least relative variance.
    sharpness = high_mean / (1.0 + dispersion * high_mean)
    # The error of a Gauss-Hermite rule on a normal cdf, with a margin for the skewness of counts.
    order, error = 0, 0.3 * max(weight, 1e-4)
    while error > allowed and order <= _MOST_HERMITE:
        order += 1
        error *= 0.5 * spread * spread * (sharpness + 0.5 + 0.15 * order)
    if order > _MOST_HERMITE:
        return _trapezoid(out, spread, dispersion, sharpness, weight, coarse)
    for node in range(order):
        out.mean[node] = spread * _HERMITE_NODES[order, node]
        out.dispersion[node] = dispersion
        out.weight[node] = weight * _HERMITE_WEIGHTS[order, node]
    return order


@routine
def integrated_log_pmf(count: float, mean: float, spread: float, dispersion: float) -> float:
    """log P(Y = count), from nodes placed where the integrand peaks, so it holds in far tails."""
    prior = 1.0 / (spread * spread)
    precision = (count + 0.5) / (1.0 + dispersion * (count + 0.5))
    peak = log((count + 0.5) / mean) * precision / (precision + prior)
    curvature = prior
    for _ in range(200):
        at_peak = mean * exp(peak)
        share = 1.0 / (1.0 + dispersion * at_peak)
        curvature = prior + at_peak * share * (1.0 + dispersion * count) * share
        step = ((count - at_peak) * share - peak * prior) / curvature
        peak += min(max(step, -1.0), 1.0)
        if step * step * curvature < 1e-3 and abs(step) < 0.03:
            break
    width = 1.0 / math.sqrt(curvature)
    top = half_deviance(count, mean * exp(peak), dispersion)[0] + 0.5 * peak * peak * prior
    area = 0.0
    for node in range(len(_STRETCHED_NODES)):
        offset = peak + width * _STRETCHED_NODES[node]
        depth = half_deviance(count, mean * exp(min(offset, 300.0)), dispersion)[0]
        area += _STRETCHED_WEIGHTS[node] * exp(top - depth - 0.5 * offset * offset * prior)
    return (
        saturated(count, dispersion) - top + log(area * width / (spread * math.sqrt(2.0 * math.pi)))
    )
