"""Answer many questions about every row of a batch, in one pass over its support.

Rows are walked from 0 where that is quick. Whatever the walk does not reach is searched for.
"""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, aligned
from simcount.kernels.forecasting.bracket import with_tie_allowance
from simcount.kernels.forecasting.compress import Grid, compress, grid_dispersions, new_grid
from simcount.kernels.forecasting.expand import capacity, expand, node_offsets, offsets_to_means
from simcount.kernels.forecasting.parts import (
    Components,
    Mixtures,
    between,
    is_single,
    new_components,
)
from simcount.kernels.forecasting.questions import Survey, read_table, record, set_levels
from simcount.kernels.forecasting.rps import wide_rps
from simcount.kernels.forecasting.search import mixture_tails, search
from simcount.kernels.forecasting.search_rows import Queue, new_queue, search_rows
from simcount.kernels.forecasting.walk import (
    Steps,
    begin,
    new_steps,
    safe_horizon,
    walk_mixture,
    walk_rows,
)
from simcount.kernels.jit import any_integer, formula, inlined, kernel, routine
from simcount.kernels.linalg import dot, largest_magnitude, total

_MOST_LANES = 224
# The counts past which a search costs less than a walk, for rows side by side and for a mixture.
_ROWS_HORIZON = 1024
_MIXTURE_HORIZON = 4096
_FURTHEST_EXTENT = 1000.0
# Unless speed matters most, a mixture that is walked no further than this stays exact.
_EXACT_REACH = 64.0
# A heavy tail must be walked many times further than its extent before a score is settled.
_SCORED_BY_WALKING = 300.0
_HEAD = 16
_FEW = 32
_ALWAYS_WALKED = 128.0
_STEPS_PER_SEARCH = 250


class _Room(NamedTuple):
    table: Floats  # (counts, lanes)
    level: Floats  # the cdf value that each lane must reach
    position: Ints
    point: Floats
    offsets: Floats
    queue: Queue


@formula
def _plausible(mean: float, dispersion: float, deviations: float) -> float:
    return mean + deviations * math.sqrt(mean * (1.0 + dispersion * mean))


@routine
def _search_rest(
    components: Components,
    head: Floats,
    steps: Steps,
    queue: Queue,
    out: Survey,
    replicate: int,
    first: int,
) -> None:
    """Answer what a walk left open. `head` is its table, with a lane for each row."""
    is_tile = head.shape[1] > 1
    for question in range(len(out.counts)):
        where = question, replicate, first
        if is_tile:
            search_rows(components, queue, steps, out, question, replicate, first)
        elif math.isnan(out.at[where]):
            count = out.counts[where]
            if question < len(out.probability):
                count, cdf, mass = search(
                    components, with_tie_allowance(out.probability[where]), steps
                )
            else:
                cdf, _, mass = mixture_tails(components, count, steps)
            record(out, where, count, cdf, mass)
    for i in range((len(components.mean) if is_tile else 1) * len(out.rps)):
        if math.isnan(out.rps[0, replicate, first + i]):
            own = between(components, i, i + 1) if is_tile else components
            count = out.counts[-1, replicate, first + i]
            out.rps[0, replicate, first + i] = wide_rps(own, count, head, steps)


@routine
def _best_horizon(extent: Floats, questions: int) -> float:
    """How far it pays to walk: every lane takes each step, but only some are spared a search."""
    best, most_saved, horizon = 0.0, 0.0, _ALWAYS_WALKED
    if largest_magnitude(extent) <= horizon:
        return horizon
    while horizon <= _ROWS_HORIZON:
        reached = 0
        for i in range(len(extent)):
            reached += extent[i] <= horizon
        saved = reached * questions * _STEPS_PER_SEARCH - horizon * len(extent)
        if saved > most_saved:
            best, most_saved = horizon, saved
        horizon *= 2.0
    return best


@routine
def _walk_tile(
    tile: Components, steps: Steps, room: _Room, out: Survey, replicate: int, first: int
) -> int:
    """Walk consecutive rows of one component each. A row left to the search gets level -1."""
    mean, dispersion, _ = tile
    level = room.level[: len(mean)]
    begin(steps, tile)
    extent, first_cdf = steps.cdf[: len(mean)], room.table[1]
    deviations = 8.0 if len(out.rps) else 3.0
    for i in range(len(mean)):
        first_cdf[i] = steps.mass[i]
        extent[i] = _plausible(mean[i], dispersion[i], deviations) if steps.mass[i] else np.inf
    set_levels(level, room.table, len(out.rps) > 0, out, replicate, first)
    horizon = _best_horizon(extent, len(out.counts) + len(out.rps))
    for i in range(len(mean)):
        level[i] = -1.0 if extent[i] > horizon else level[i]
    reach = 0
    for question in range(len(out.probability), len(out.counts)):
        count = out.counts[question, replicate][first:]
        for i in range(len(mean)):
            # One stray count should not keep every other lane walking.
            near = level[i] >= 0.0 and count[i] < _plausible(mean[i], dispersion[i], 8.0) + _HEAD
            reach = max(reach, int(count[i] if near else 0.0))
    return walk_rows(room.table, steps, level, float(reach))


@inlined
def _walk_row(
    components: Components,
    extent: float,
    typical: float,
    steps: Steps,
    room: _Room,
    out: Survey,
    replicate: int,
    row: int,
) -> int:
    """Walk one row's mixture. One that extends too far still gets the head of its table."""
    used = len(components.mean)
    horizon = float(_MIXTURE_HORIZON)
    if not begin(steps, components):
        horizon = min(horizon, safe_horizon(steps, components))
    horizon = _HEAD if extent > min(horizon, _FURTHEST_EXTENT) else horizon
    room.table[1, 0] = total(steps.mass[:used])
    scored = len(out.rps) > 0 and extent * (1.0 + typical) < _SCORED_BY_WALKING
    set_levels(room.level, room.table, scored, out, replicate, row)
    reach = 0.0
    for question in range(len(out.probability), len(out.counts)):
        count = out.counts[question, replicate, row]
        reach = max(reach, count if count < horizon else 0.0)
    return walk_mixture(room.table[: int(horizon) + 1], steps, used, room.level[0], reach)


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
            if lanes > 1:
                for i in range(len(means)):
                    spare.mean[i], spare.dispersion[i] = means[i], typical + extra[i]
                    spare.weight[i] = 1.0
                components = between(spare, any_integer(0), len(means))
                length = _walk_tile(components, steps, room, out, replicate, first)
            else:
                node_offsets(room.offsets, mixtures, replicate, first, room.point)
                extent, used = _plausible(means[0], typical + extra[0], 3.0), 0
                if compressible and extent > exact_reach and extra[0] == 0.0:
                    # A short walk over all the nodes is cheap, so a grid must save more to pay.
                    most = len(weight) // (3 if extent > _EXACT_REACH else 8)
                    used = compress(spare, room.offsets, means[0], ratios, most, grid)
                used = used or expand(spare, mixtures, replicate, first, room.offsets)
                components = between(spare, any_integer(0), used)
                offsets_to_means(components.mean, means[0])
                length = _walk_row(components, extent, typical, steps, room, out, replicate, first)
            table = room.table[: length + 1]
            if read_table(table, room.level[: len(means)], room.position, out, replicate, first):
                _search_rest(components, table, steps, room.queue, out, replicate, first)


def survey(mixtures: Mixtures, out: Survey, quick: bool) -> None:
    """Fill in the answers. Probabilities must lie in (0, 1), and counts be whole and >= 0."""
    _, terms, nodes = mixtures.shift.shape
    lanes, horizon = 1, _MIXTURE_HORIZON
    if is_single(mixtures):
        lanes, horizon = min(mixtures.mean.shape[1] // 8 * 8 + 8, _MOST_LANES), _ROWS_HORIZON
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
