"""Condense a sum of many negative binomials into a Poisson count plus a few.

A row is Poisson around a gamma variable with shape 1/a and scale a m. Rows with scales within a
factor of 3 are replaced by the two gammas that match their shape and first three cumulants: a
two-point Gauss rule. Once the rest cannot be told from such a pair, it is replaced as a whole.
"""

import math
from typing import NamedTuple

from simcount.arrays import Floats
from simcount.kernels.jit import any_integer, routine
from simcount.kernels.linalg import largest_magnitude, total

_MOST_BANDS = 24
MOST_GAMMAS = 2 * _MOST_BANDS
_BAND = 3.0
# A row with a smaller scale adds less than this share to its Poisson variance.
_POISSON_SCALE = 1e-7
# An error in the kurtosis moves the cdf by 1/43 of itself.
_KURTOSIS_TOLERANCE = 0.01


class Gammas(NamedTuple):
    shape: Floats
    scale: Floats


@routine
def _power_sums(rows: Gammas, low: float, high: float) -> tuple[float, float, float, float, float]:
    """The sums of shape * (scale / high)^k, for k = 0 to 4, over scales in (low, high]."""
    s0 = s1 = s2 = s3 = s4 = 0.0
    unit = 1.0 / high
    for i in range(len(rows.scale)):
        scale, shape = rows.scale[i], rows.shape[i]
        weight = shape if low < scale <= high else 0.0
        x = min(scale * unit, 1.0)
        s0 += weight
        s1 += weight * x
        s2 += weight * x * x
        s3 += weight * x * x * x
        s4 += weight * x * x * x * x
    return s0, s1, s2, s3, s4


@routine
def _write_pair(out: Gammas, at: int, sums: tuple[float, ...], unit: float) -> int:
    """Write the Gauss rule for these power sums. Returns how many gammas it has."""
    if sums[0] == 0.0:
        return 0
    mean = sums[1] / sums[0]
    variance = sums[2] / sums[0] - mean * mean
    if variance < 1e-7 * mean * mean:
        out.shape[at], out.scale[at] = sums[0], mean * unit
        return 1
    lean = 0.5 * (sums[3] / sums[0] - mean * (3.0 * variance + mean * mean)) / variance
    up = lean + math.sqrt(lean * lean + variance)
    down = min(variance / up, mean)
    out.shape[at], out.scale[at] = sums[0] * down / (up + down), (mean + up) * unit
    out.shape[at + 1], out.scale[at + 1] = sums[0] * up / (up + down), (mean - down) * unit
    return 2


@routine
def condense(out: Gammas, mean: Floats, rows: Gammas) -> tuple[float, int]:
    """Write the gammas, largest scale first. Returns the Poisson part's mean, and their number."""
    poisson = 0.0
    for i in range(len(mean)):
        poisson += mean[i] if rows.scale[i] <= _POISSON_SCALE else 0.0
    high, whole = largest_magnitude(rows.scale), total(mean)
    used, shape_so_far, mean_so_far = any_integer(0), 0.0, 0.0
    for band in range(_MOST_BANDS):
        if high <= _POISSON_SCALE:
            break
        rest = _power_sums(rows, _POISSON_SCALE, high)
        added = _write_pair(out, used, rest, high)
        missed = rest[4]
        for j in range(used, used + added):
            missed -= out.shape[j] * (out.scale[j] / high) ** 4
        # The variance that smooths the rest, in units of its largest scale.
        smoothing = shape_so_far + rest[2] + (whole - mean_so_far) / high**2
        hidden = smoothing > 3.0 and 6.0 * missed < _KURTOSIS_TOLERANCE * smoothing**2
        if added < 2 or hidden or band == _MOST_BANDS - 1:
            return poisson, used + added
        sums = _power_sums(rows, max(high / _BAND, _POISSON_SCALE), high)
        used += _write_pair(out, used, sums, high)
        shape_so_far, mean_so_far = shape_so_far + sums[0], mean_so_far + sums[1] * high
        high /= _BAND
    return poisson, used
