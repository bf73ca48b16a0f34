"""Spell out a run of rows as components: all that each row has, or a compressed few."""

import math
from collections.abc import Iterator

import numpy as np

from simcount.arrays import Floats, aligned
from simcount.kernels.forecasting.compress import (
    ChebyshevGrid,
    compress,
    grid_dispersions,
    new_grid,
)
from simcount.kernels.forecasting.expand import capacity, expand, node_offsets, offsets_to_means
from simcount.kernels.forecasting.parts import (
    Mixtures,
    RowComponents,
    between,
    extent_of,
    in_whole_vectors,
    new_components,
)
from simcount.kernels.jit import kernel
from simcount.kernels.linalg import dot
from simcount.kernels.vectors import WIDTH

# A run ends once it has this many components, so that they stay in cache.
_RUN = 2**15
# Unless speed matters most, a mixture that is walked no further than this stays exact.
_EXACT_REACH = 64.0
_FEW = 32


@kernel
def _spell_out(
    mixtures: Mixtures,
    first: int,
    exact_reach: float,
    coarse: bool,
    out: RowComponents,
    offsets: Floats,
    point: Floats,
    grid: ChebyshevGrid | None,
) -> int:
    replicate, row = divmod(first, mixtures.mean.shape[1])
    start = rows = ratios = 0
    typical = 0.0
    while start < _RUN and replicate < len(mixtures.mean):
        if row == 0 or rows == 0:
            typical = dot(mixtures.weight[replicate], mixtures.dispersion[replicate])
            if grid is not None:
                ratios = grid_dispersions(grid, mixtures, replicate, offsets)
        mean, extra = mixtures.mean[replicate, row], mixtures.row_dispersion[replicate, row]
        room = between(out.components, start, len(out.components.mean))
        extent = extent_of(mean, typical + extra)
        node_offsets(offsets, mixtures, replicate, row, point)
        used = 0
        if grid is not None:  # noqa: SIM102  numba leaves the branch out only for a bare test.
            if extent > exact_reach and extra == 0.0:
                used = compress(room, offsets, mean, ratios, grid)
        used = used or expand(room, mixtures, replicate, row, offsets, coarse)
        padded = in_whole_vectors(used)
        for i in range(used, padded):
            room.mean[i] = room.dispersion[i] = room.weight[i] = 0.0
        offsets_to_means(room.mean[:padded], mean)
        out.start[rows], out.stop[rows] = start, start + used
        out.extent[rows], out.typical[rows] = extent, typical + extra
        start, rows, row = start + padded, rows + 1, row + 1
        if row == mixtures.mean.shape[1]:
            replicate, row = replicate + 1, 0
    return rows


def new_row_components(mixtures: Mixtures) -> RowComponents:
    each = WIDTH * math.ceil(capacity(mixtures) / WIDTH)
    rows = min(mixtures.mean.size, _RUN // WIDTH)
    start, stop = np.empty((2, rows), np.int64)
    components = new_components(min(rows * each, _RUN + each))
    return RowComponents(components, start, stop, *np.empty((2, rows)))


def runs(
    mixtures: Mixtures, out: RowComponents, quick: bool, coarse: bool = False
) -> Iterator[tuple[int, int]]:
    """Fill `out` with each run in turn, and yield its first row and its number of rows. Rows are
    counted on through the replicates."""
    _, terms, nodes = mixtures.shift.shape
    compressible = mixtures.spread.shape[1] == 0 and nodes >= _FEW
    room = aligned(nodes), np.empty(terms), new_grid(nodes) if compressible else None
    first = 0
    while first < mixtures.mean.size:
        rows = _spell_out(mixtures, first, 0.0 if quick else _EXACT_REACH, coarse, out, *room)
        yield first, rows
        first += rows
