"""Replace many components by a few on a grid, with the same cdf to within 1e-6.

A component's cdf is smooth in its log mean and in the log of its variance ratio, so it can be
interpolated on a Chebyshev grid in those two. Averaging the interpolant over the components
leaves one weight for each grid point. Small weights may be negative.
"""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import AnyArray, Floats, aligned
from simcount.kernels.elementary import exp, log1p, reciprocal
from simcount.kernels.forecasting.parts import Components, Mixtures
from simcount.kernels.jit import inlined, routine
from simcount.kernels.linalg import extremes, largest_magnitude
from simcount.kernels.vectors import WIDTH, Vector, load, repeated, store, sum_of_lanes

_MOST_ORDER = 24
_TILE = 1024
# The averages are taken in single precision, twice as many at a time. It costs about 1e-7.
_SINGLES = 2 * WIDTH
_TOLERANCE = 1e-6
# _CHEBYSHEV[order, point, degree] is T_degree at a point of the grid of that order.
_CHEBYSHEV = np.zeros((_MOST_ORDER + 1, _MOST_ORDER, _MOST_ORDER))
for _order in range(1, _MOST_ORDER + 1):
    _angles = np.pi * (np.arange(_order) + 0.5) / _order
    _CHEBYSHEV[_order, :_order] = np.cos(np.outer(_angles, np.arange(_MOST_ORDER)))
_BY_DEGREE = _CHEBYSHEV.swapaxes(1, 2).copy()


class ChebyshevGrid(NamedTuple):
    by_ratio: AnyArray  # each node's weight times the Chebyshev polynomials of its log ratio
    dispersions: Floats  # at the grid's points
    largest_mean: Floats  # one value: the mean at which the variance ratio is taken
    # For one tile of nodes: twice the log mean, scaled to [-1, 1], and two of its polynomials.
    doubled: AnyArray
    even: AnyArray
    odd: AnyArray
    moments: Floats
    series: Floats


def _singles(rows: int, length: int) -> AnyArray:
    """Zeros, padded to whole vectors."""
    block = aligned(rows, math.ceil(length / _SINGLES) * WIDTH).view(np.float32)
    block[:] = 0
    return block


def new_grid(nodes: int) -> ChebyshevGrid:
    most = _MOST_ORDER
    doubled, even, odd = _singles(3, _TILE)
    moments, series = np.zeros((most + 1, most)), np.empty(most)
    return ChebyshevGrid(
        _singles(most, nodes), np.empty(most), np.empty(1), doubled, even, odd, moments, series
    )


@routine
def _order_needed(half_width: float, sharpness: float) -> int:
    """The grid points needed for a cdf as steep as a normal one of this precision, or a Gumbel."""
    normal_error, gumbel_error = 0.3, 0.1
    gumbel_decay = half_width / (1.4 + math.sqrt(half_width * half_width + 2.0))
    for order in range(1, _MOST_ORDER + 1):
        normal_error *= 0.5 * half_width * math.sqrt(sharpness / order)
        gumbel_error *= gumbel_decay
        if max(normal_error, gumbel_error) < _TOLERANCE:
            return order
    return _MOST_ORDER + 1


@routine
def grid_dispersions(
    grid: ChebyshevGrid, mixtures: Mixtures, replicate: int, log_ratio: Floats
) -> int:
    """Lay out the axis that all of a replicate's rows share. Returns its number of points."""
    weight, dispersion = mixtures.weight[replicate], mixtures.dispersion[replicate]
    grid.largest_mean[0] = largest_mean = max(largest_magnitude(mixtures.mean[replicate]), 1.0)
    for i in range(len(dispersion)):
        log_ratio[i] = log1p(dispersion[i] * largest_mean)
    least, most = extremes(log_ratio)
    middle, half_width = 0.5 * (most + least), 0.5 * (most - least)
    order = _order_needed(half_width, 1.0)
    if order > _MOST_ORDER:
        return order
    for i in range(len(weight)):
        x = (log_ratio[i] - middle) / half_width
        last, before = weight[i], x * weight[i]
        for degree in range(order):
            grid.by_ratio[degree, i] = last
            last, before = 2.0 * x * last - before, last
    for j in range(order):
        point = middle + half_width * _CHEBYSHEV[order, j, 1]
        grid.dispersions[j] = max(math.expm1(point), 0.0) / largest_mean
    return order


@inlined
def _polynomials(grid: ChebyshevGrid, i: int, degree: int) -> tuple[Vector, Vector]:
    """Bring a vector of nodes up to this degree and the next."""
    doubled = load(grid.doubled, i)
    even, odd = repeated(np.float32(1.0)), doubled * 0.5
    if degree:
        even = doubled * load(grid.odd, i) - load(grid.even, i)
        odd = doubled * even - load(grid.odd, i)
    store(grid.even, i, even)
    store(grid.odd, i, odd)
    return even, odd


@inlined
def _add_moments(grid: ChebyshevGrid, start: int, nodes: int, ratios: int, degree: int) -> None:
    """One tile's share of two degrees of the log mean. The log ratio's first degree goes with
    finding them, and the rest in pairs."""
    by_ratio, moments = grid.by_ratio, grid.moments
    a = b = repeated(np.float32(0.0))
    for i in range(0, nodes, _SINGLES):
        even, odd = _polynomials(grid, i, degree)
        weight = load(by_ratio, start + i)
        a, b = a + weight * even, b + weight * odd
    moments[0, degree] += sum_of_lanes(a)
    moments[0, degree + 1] += sum_of_lanes(b)
    for ratio in range(1, ratios, 2):
        lower = ratio * by_ratio.shape[1] + start
        upper = lower + by_ratio.shape[1]
        a = b = c = d = repeated(np.float32(0.0))
        for i in range(0, nodes, _SINGLES):
            even, odd = load(grid.even, i), load(grid.odd, i)
            weight = load(by_ratio, lower + i)
            a, b = a + weight * even, b + weight * odd
            if ratio + 1 < ratios:
                weight = load(by_ratio, upper + i)
                c, d = c + weight * even, d + weight * odd
        moments[ratio, degree] += sum_of_lanes(a)
        moments[ratio, degree + 1] += sum_of_lanes(b)
        moments[ratio + 1, degree] += sum_of_lanes(c)
        moments[ratio + 1, degree + 1] += sum_of_lanes(d)


@inlined
def _take_moments(
    grid: ChebyshevGrid, offsets: Floats, middle: float, half_width: float, ratios: int, means: int
) -> None:
    doubled = grid.doubled
    for ratio in range(ratios):
        for degree in range(0, _MOST_ORDER, WIDTH):
            store(grid.moments, ratio * _MOST_ORDER + degree, repeated(0.0))
    scale = reciprocal(max(0.5 * half_width, 1e-300))
    for start in range(0, len(offsets), _TILE):
        tile = offsets[start : start + _TILE]
        for i in range(len(tile)):
            doubled[i] = (tile[i] - middle) * scale
        for degree in range(0, means, 2):
            _add_moments(grid, start, len(tile), ratios, degree)


@routine
def compress(
    out: Components, offsets: Floats, mean: float, ratios: int, grid: ChebyshevGrid
) -> int:
    """Write a row's grid, its means as offsets of the log mean, if that halves its components.

    Returns how many were written.
    """
    if ratios > _MOST_ORDER:
        return 0
    lowest, highest = extremes(offsets)
    middle, half_width = 0.5 * (highest + lowest), 0.5 * (highest - lowest)
    highest_mean = mean * exp(highest)
    # Far above the mean that it was laid out for, the axis of dispersions is too coarse.
    if ratios > 1 and highest_mean > 2.0 * grid.largest_mean[0]:
        return 0
    least_variance = grid.dispersions[ratios - 1] + 1.0 / highest_mean
    means = _order_needed(half_width, 1.0 / least_variance + 1.0)
    if means > _MOST_ORDER or 2 * means * ratios > len(offsets):
        return 0
    _take_moments(grid, offsets, middle, half_width, ratios, means)
    moments, series = grid.moments, grid.series
    # Dividing by the weights' own sum takes the rounding out of it.
    scale = 1.0 / (means * ratios * moments[0, 0])
    for i in range(ratios):
        for degree in range(0, means, WIDTH):
            sums = load(moments, degree)
            for other in range(1, ratios):
                sums += load(moments, other * _MOST_ORDER + degree) * (
                    2.0 * _CHEBYSHEV[ratios, i, other]
                )
            store(series, degree, sums)
        # Whatever a vector writes past this ratio's last point is overwritten, or is padding.
        for j in range(0, means, WIDTH):
            polynomials, point = means * _MOST_ORDER**2 + j, i * means + j
            value = repeated(0.5 * series[0])
            for degree in range(1, means):
                value += load(_BY_DEGREE, polynomials + degree * _MOST_ORDER) * series[degree]
            store(
                out.mean, point, load(_BY_DEGREE, polynomials + _MOST_ORDER) * half_width + middle
            )
            store(out.dispersion, point, repeated(grid.dispersions[i]))
            store(out.weight, point, value * (2.0 * scale))
    return means * ratios
