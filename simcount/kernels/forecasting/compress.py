"""Replace many components by a few on a grid, with the same cdf to within 1e-6.

A component's cdf is smooth in its log mean and in the log of its variance ratio, so it can be
interpolated on a Chebyshev grid in those two. Averaging the interpolant over the components
leaves one weight for each grid point. Small weights may be negative.
"""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.elementary import exp, log1p
from simcount.kernels.forecasting.parts import Components
from simcount.kernels.jit import routine
from simcount.kernels.linalg import add_products, fill, largest_magnitude

_MOST_ORDER = 24
_TILE = 256
_TOLERANCE = 1e-6
# _CHEBYSHEV[order, point, degree] is T_degree at a point of the grid of that order.
_CHEBYSHEV = np.zeros((_MOST_ORDER + 1, _MOST_ORDER, _MOST_ORDER))
for _order in range(1, _MOST_ORDER + 1):
    _angles = np.pi * (np.arange(_order) + 0.5) / _order
    _CHEBYSHEV[_order, :_order] = np.cos(np.outer(_angles, np.arange(_MOST_ORDER)))


class Grid(NamedTuple):
    log_ratio: Floats
    by_mean: Floats  # Chebyshev polynomials, for one tile of components
    by_ratio: Floats
    moments: Floats


def new_grid(capacity: int) -> Grid:
    tiles = np.empty((2, _MOST_ORDER, _TILE))
    return Grid(np.empty(capacity), tiles[0], tiles[1], np.empty((_MOST_ORDER, _MOST_ORDER)))


@routine
def _extent(values: Floats, scratch: Floats) -> tuple[float, float]:
    """The middle and the half-width of the range."""
    ceiling = largest_magnitude(values)
    for i in range(len(values)):
        scratch[i] = ceiling + values[i]
    high = largest_magnitude(scratch) - ceiling
    for i in range(len(values)):
        scratch[i] = ceiling - values[i]
    low = ceiling - largest_magnitude(scratch)
    return 0.5 * (high + low), 0.5 * (high - low)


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
    return 1 << 30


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
def compress(components: Components, mean: float, grid: Grid, scratch: Floats) -> int:
    """Rewrite the components in place, if that saves much. Returns how many there now are.

    On entry and exit their `mean` field holds offsets of the log mean from log(mean).
    """
    offset, dispersion, weight = components
    count = len(offset)
    log_ratio = grid.log_ratio[:count]
    for i in range(count):
        log_ratio[i] = log1p(dispersion[i] * mean)
    mid_offset, half_offset = _extent(offset, scratch[:count])
    mid_ratio, half_ratio = _extent(log_ratio, scratch[:count])
    least_variance = max(math.expm1(mid_ratio - half_ratio), 0.0) + exp(-mid_offset - half_offset)
    means = _order_needed(half_offset, mean / least_variance + 1.0)
    ratios = _order_needed(half_ratio, 1.0)
    if 3 * means * ratios > count:
        return count

    for i in range(ratios):
        fill(grid.moments[i], 0.0)
    for start in range(0, count, _TILE):
        stop = start + _TILE
        _tabulate(grid.by_mean[:means], offset[start:stop], mid_offset, half_offset)
        _tabulate(grid.by_ratio[:ratios], log_ratio[start:stop], mid_ratio, half_ratio)
        for i in range(ratios):
            sums = grid.moments[i][:means]
            add_products(sums, weight[start:stop], grid.by_ratio[i], grid.by_mean, np.int64(0))

    for i in range(ratios):
        point = _CHEBYSHEV[ratios, i]
        grid_dispersion = max(math.expm1(mid_ratio + half_ratio * point[1]), 0.0) / mean
        series = log_ratio[:means]
        for degree in range(means):
            series[degree] = -grid.moments[0, degree]
            for other in range(ratios):
                series[degree] += 2.0 * point[other] * grid.moments[other, degree]
        for j in range(means):
            value = -series[0]
            for degree in range(means):
                value += 2.0 * series[degree] * _CHEBYSHEV[means, j, degree]
            offset[i * means + j] = mid_offset + half_offset * _CHEBYSHEV[means, j, 1]
            dispersion[i * means + j] = grid_dispersion
            weight[i * means + j] = value / (means * ratios)
    return means * ratios
