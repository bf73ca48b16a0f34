"""Answer many questions about every row of a batch, in one pass over its support.

Rows are walked from 0 where that is quick. Whatever the walk does not reach is searched for.
"""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, aligned
from simcount.kernels.forecasting.compress import Grid, compress, grid_dispersions, new_grid
from simcount.kernels.forecasting.expand import capacity, expand, node_offsets, offsets_to_means
from simcount.kernels.forecasting.horizon import (
    MIXTURE_HORIZON,
    ROWS_HORIZON,
    plausible,
    walk_row,
    walk_tile,
)
from simcount.kernels.forecasting.leftovers import search_rest
from simcount.kernels.forecasting.parts import (
    Components,
    Mixtures,
    between,
    is_single,
    new_components,
)
from simcount.kernels.forecasting.questions import Survey, read_table
from simcount.kernels.forecasting.search_rows import Queue, new_queue
from simcount.kernels.forecasting.walk import Steps, new_steps
from simcount.kernels.jit import any_integer, kernel
from simcount.kernels.linalg import dot, largest_magnitude

_MOST_LANES = 224
# Unless speed matters most, a mixture that is walked no further than this stays exact.
_EXACT_REACH = 64.0
_FEW = 32


class _Room(NamedTuple):
    table: Floats  # (counts, lanes)
    level: Floats  # the cdf value that each lane must reach
    position: Ints
    point: Floats
    offsets: Floats
    queue: Queue


@kernel
def _survey(
    mixtures: Mixtures,
    out: Survey,
    exact_reach: float,
    spare: Components,
    steps: Steps,
    grid: Grid,
    room: _Room,
) -> None:
    replicates, rows = mixtures.mean.shape
    lanes = len(room.level)
    compressible = mixtures.spread.shape[1] == 0 and len(room.offsets) >= _FEW
    for replicate in range(replicates):
        weight, dispersion = mixtures.weight[replicate], mixtures.dispersion[replicate]
        typical, ratios = dot(weight, dispersion), 0
        if compressible:
            largest = max(largest_magnitude(mixtures.mean[replicate]), 1e-100)
            ratios = grid_dispersions(grid, dispersion, weight, largest, steps.mass)
        for first in range(0, rows, lanes):
            means = mixtures.mean[replicate][first : first + lanes]
            extra = mixtures.row_dispersion[replicate][first:]
            level = room.level[: len(means)]
            if lanes > 1:
                for i in range(len(means)):
                    spare.mean[i], spare.dispersion[i] = means[i], typical + extra[i]
                    spare.weight[i] = 1.0
                components = between(spare, any_integer(0), len(means))
                length = walk_tile(components, steps, room.table, level, out, replicate, first)
            else:
                node_offsets(room.offsets, mixtures, replicate, first, room.point)
                extent, used = plausible(means[0], typical + extra[0], 3.0), 0
                if compressible and extent > exact_reach and extra[0] == 0.0:
                    # A short walk over all the nodes is cheap, so a grid must save more to pay.
                    most = len(weight) // (3 if extent > _EXACT_REACH else 8)
                    used = compress(spare, room.offsets, means[0], ratios, most, grid)
                used = used or expand(spare, mixtures, replicate, first, room.offsets)
                components = between(spare, any_integer(0), used)
                offsets_to_means(components.mean, means[0])
                length = walk_row(
                    components, extent, typical, steps, room.table, level, out, replicate, first
                )
            table = room.table[: length + 1]
            if read_table(table, level, room.position, out, replicate, first):
                search_rest(components, table, steps, room.queue, out, replicate, first)


def survey(mixtures: Mixtures, out: Survey, quick: bool) -> None:
    """Fill in the answers. Probabilities must lie in (0, 1), and counts be whole and >= 0."""
    _, terms, nodes = mixtures.shift.shape
    lanes, horizon = 1, MIXTURE_HORIZON
    if is_single(mixtures):
        lanes, horizon = min(mixtures.mean.shape[1] // 8 * 8 + 8, _MOST_LANES), ROWS_HORIZON
    size = max(capacity(mixtures), lanes)
    table = aligned(horizon + 1, lanes)
    table[0] = 0
    room = _Room(
        table,
        aligned(lanes),
        np.empty(lanes, np.int64),
        np.empty(terms),
        aligned(nodes),
        new_queue(lanes),
    )
    workspace = new_components(size), new_steps(size), new_grid(nodes), room
    _survey(mixtures, out, 0.0 if quick else _EXACT_REACH, *workspace)
