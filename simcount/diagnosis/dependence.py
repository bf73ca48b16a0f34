"""Dependence within clusters and over time, as the residuals show it.

Rows share a factor on their means. So two rows' scores have a covariance in proportion to the
product of their weights.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from simcount.arrays import Floats, Ints
from simcount.diagnosis.span import squared_sums

_LONGEST_MEMORY = 0.97
_FEWEST_TIMES, _FEWEST_ABOVE = 12, 3
_FADING = 0.5 ** np.arange(4)


class Inflation(NamedTuple):
    """What dependence adds to a sum's variance of 1, and the degrees of freedom behind that."""

    added: float
    degrees: float


def _sums(codes: Ints, values: Floats) -> Floats:
    return np.asarray(np.bincount(codes, values), np.float64)


def within_units(
    codes: Ints, weight: Floats, scores: Floats, bases: list[Floats], contrast: Floats
) -> Inflation:
    """For the sum of contrast * score. Together the bases are orthonormal, and were fitted."""
    information = _sums(codes, weight).clip(1e-300)
    leverage = sum(squared_sums(basis, codes, weight) for basis in bases) / information
    left = np.where(information > 1e-300, 1 - leverage, 0).clip(0)
    pairs = information - _sums(codes, weight**2) / information
    if left.sum() < 0.5 or left @ pairs < 1e-9 * weight.sum():
        return Inflation(0.0, np.inf)
    strength = ((_sums(codes, scores) ** 2 / information).sum() - left.sum()) / (left @ pairs)
    loads = weight * contrast
    added = max(strength, 0) * max(float((_sums(codes, loads) ** 2).sum() - loads @ loads), 0)
    evenness = (left @ (1 + max(strength, 0) * pairs)) ** 2 / (
        left @ (1 + max(strength, 0) * pairs) ** 2
    )
    return Inflation(added, max(evenness, 1))


class Serial(NamedTuple):
    correlation: float  # of the residuals at successive times
    p_value: float
    covariance: float  # of the shared factor at successive times
    memory: float  # the share of that left with each further step
    times: int


def serial(time: Ints, weight: Floats, scores: Floats) -> Serial:
    """Steps are between distinct times, however far apart."""
    present = np.bincount(time) > 0
    information, totals = _sums(time, weight)[present].clip(1e-300), _sums(time, scores)[present]
    if (times := len(totals)) < _FEWEST_TIMES:
        return Serial(0.0, 1.0, 0.0, 0.0, times)
    residuals = totals / np.sqrt(information)
    if len(above := residuals[residuals > 0]) < _FEWEST_ABOVE:
        return Serial(0.0, 1.0, 0.0, 0.0, times)
    # One wild count should neither make a correlation nor hide one. But rare events must stay:
    # without them the residuals only trace the mean, which is smooth.
    low, high = np.quantile(residuals, [0.01, 0.99])
    residuals = residuals.clip(low, max(high, np.quantile(above, 0.9)))
    residuals -= residuals.mean()
    if (squares := residuals @ residuals) < 1e-18:
        # All are alike, and only rounding is left.
        return Serial(0.0, 1.0, 0.0, 0.0, times)
    correlation = float(residuals[1:] @ residuals[:-1] / squares)
    # Each residual is set against a fading sum of those before it. Fitting leaves them a little
    # opposed, so this errs towards no finding.
    products = residuals[1:] * np.convolve(residuals, _FADING)[: times - 1]
    z = products.sum() / np.sqrt(max(products @ products, squares**2 / times * (_FADING @ _FADING)))
    lags = [totals[k:] @ totals[:-k] / (information[k:] @ information[:-k]) for k in range(1, 5)]
    memory = max(correlation, 0)
    if z > 2 and sum(lags[:3]) > 0:
        # Fitting hides some of a long memory, by about this much.
        memory = max(sum(lags[1:]) / sum(lags[:3]), memory) + 8 / times
    return Serial(correlation, ndtr(-z), max(lags[0], 0), min(memory, _LONGEST_MEMORY), times)


def over_time(time: Ints, weight: Floats, scores: Floats, contrast: Floats) -> Inflation:
    found = serial(time, weight, scores)
    loads = _sums(time, weight * contrast)[np.bincount(time) > 0]
    spectrum = np.fft.rfft(loads, 2 * len(loads))
    products = np.fft.irfft(spectrum * spectrum.conj())[1 : len(loads)]
    added = 2 * found.covariance * (products @ found.memory ** np.arange(len(products)))
    return Inflation(max(float(added), 0), max(found.times * (1 - found.memory) / 4, 2))
