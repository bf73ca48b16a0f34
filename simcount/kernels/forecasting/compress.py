"""Replace many components by a few on a grid, with the same cdf to within 1e-6.

A component's cdf is smooth in its log mean and in the log of its variance ratio, so it can be
interpolated on a Chebyshev grid in those two. Averaging the interpolant over the components
leaves one weight for each grid point. Small weights may be negative.
"""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, aligned
from simcount.kernels.elementary import exp, log1p
from simcount.kernels.forecasting.parts import Components
from simcount.kernels.jit import routine
from simcount.kernels.linalg import add_dots, add_multiple, add_products, extremes, fill

_MOST_ORDER = 24
_TILE = 224
_TOLERANCE = 1e-6
# _CHEBYSHEV[order, point, degree] is T_degree at a point of the grid of that order.
_CHEBYSHEV = np.zeros((_MOST_ORDER + 1, _MOST_ORDER, _MOST_ORDER))
for _order in range(1, _MOST_ORDER + 1):
    _angles = np.pi * (np.arange(_order) + 0.5) / _order
    _CHEBYSHEV[_order, :_order] = np.cos(np.outer(_angles, np.arange(_MOST_ORDER)))


class Grid(NamedTuple):
    by_ratio: Floats  # each node's weight times the Chebyshev polynomials of its log ratio
    dispersions: Floats  # at the grid's points
    by_mean: Floats  # the polynomials of the log mean, for one tile of nodes
    moments: Floats
    series: Floats


def new_grid(nodes: int) -> Grid:
    most = _MOST_ORDER
    return Grid(
        aligned(most, nodes),
        np.empty(most),
        aligned(most, _TILE),
        np.empty((most, most)),
        np.empty(most),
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
def _tabulate(table: Floats, values: Floats, middle: float, half_width: float) -> None:
    fill(table[0], 1.0)
    scale = 1.0 / half_width
    for degree in range(1, len(table)):
        row, x, last, before = table[degree], table[1], table[degree - 1], table[max(degree - 2, 0)]
        if degree == 1:
            for i in range(len(values)):
                row[i] = (values[i] - middle) * scale
        else:
            for i in range(len(values)):
                row[i] = 2.0 * x[i] * last[i] - before[i]


@routine
def grid_dispersions(
    grid: Grid, dispersion: Floats, weight: Floats, largest_mean: float, scratch: Floats
) -> int:
    """Lay out the axis that all of a replicate's rows share. Returns its number of points."""
    log_ratio = scratch[: len(dispersion)]
    for i in range(len(dispersion)):
        log_ratio[i] = log1p(dispersion[i] * largest_mean)
    least, most = extremes(log_ratio)
    middle, half_width = 0.5 * (most + least), 0.5 * (most - least)
    order = _order_needed(half_width, 1.0)
    if order <= _MOST_ORDER:
        _tabulate(grid.by_ratio[:order], log_ratio, middle, half_width)
        for degree in range(order):
            polynomial = grid.by_ratio[degree]
            for i in range(len(weight)):
                polynomial[i] *= weight[i]
            point = middle + half_width * _CHEBYSHEV[order, degree, 1]
            grid.dispersions[degree] = max(math.expm1(point), 0.0) / largest_mean
    return order


@routine
def _take_moments(
    grid: Grid, offsets: Floats, middle: float, half_width: float, ratios: int, means: int
) -> None:
    for i in range(ratios):
        fill(grid.moments[i], 0.0)
    by_mean = grid.by_mean[:means]
    for start in range(0, len(offsets), _TILE):
        tile = offsets[start : start + _TILE]
        _tabulate(by_mean, tile, middle, half_width)
        if ratios == 1:
            add_dots(grid.moments[0], grid.by_ratio[0][start : start + _TILE], by_mean)
        else:
            # T_0 = 1 serves as the weight, since the real ones are already in `by_ratio`.
            add_products(
                grid.moments,
                by_mean[0][: len(tile)],
                grid.by_ratio[:ratios],
                start,
                by_mean,
                0,
                False,
            )


@routine
def compress(
    out: Components, offsets: Floats, mean: float, ratios: int, most: int, grid: Grid
) -> int:
    """Write a row's grid, its means as offsets of the log mean, unless it needs over `most` points.

    Returns how many were written.
    """
    if ratios > _MOST_ORDER:
        return 0
    lowest, highest = extremes(offsets)
    middle, half_width = 0.5 * (highest + lowest), 0.5 * (highest - lowest)
    least_variance = grid.dispersions[ratios - 1] + exp(-highest) / mean
    means = _order_needed(half_width, 1.0 / least_variance + 1.0)
    if means > _MOST_ORDER or means * ratios > most:
        return 0
    _take_moments(grid, offsets, middle, half_width, ratios, means)
    series = grid.series[:means]
    for i in range(ratios):
        for degree in range(means):
            series[degree] = -grid.moments[0, degree]
        for other in range(ratios):
            add_multiple(series, 2.0 * _CHEBYSHEV[ratios, i, other], grid.moments[other])
        for j in range(means):
            value = -series[0]
            for degree in range(means):
                value += 2.0 * series[degree] * _CHEBYSHEV[means, j, degree]
            out.mean[i * means + j] = middle + half_width * _CHEBYSHEV[means, j, 1]
            out.dispersion[i * means + j] = grid.dispersions[i]
            out.weight[i * means + j] = value / (means * ratios)
    return means * ratios
