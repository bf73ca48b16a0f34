"""Answer many questions about every row of a batch, in one pass over its support.

Rows are walked from 0 where that is quick. Whatever the walk does not reach is searched for.
"""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.kernels.forecasting.bracket import with_tie_allowance
from simcount.kernels.forecasting.compress import Grid, compress, new_grid
from simcount.kernels.forecasting.expand import capacity, expand, node_offsets, offsets_to_means
from simcount.kernels.forecasting.parts import Components, Mixtures, between, new_components
from simcount.kernels.forecasting.rps import wide_rps
from simcount.kernels.forecasting.search import mixture_tails, search
from simcount.kernels.forecasting.walk import (
    Steps,
    begin,
    new_steps,
    safe_horizon,
    walk_mixture,
    walk_rows,
)
from simcount.kernels.jit import formula, kernel, routine
from simcount.kernels.linalg import dot, fill, total

_LANES = 32
# The counts past which a search costs less than a walk, for rows side by side and for a mixture.
_ROWS_HORIZON = 1536
_MIXTURE_HORIZON = 8192
# A mixture that is walked no further than this is not worth compressing, and stays exact.
_EXACT_REACH = 64.0
_HEAD = 16


class Survey(NamedTuple):
    """Questions and their answers, each (questions, replicates, rows).

    The first len(probability) questions ask for a quantile, which is written to `count`. The rest
    give a count. All get the cdf below their count and at it. `rps` scores the last question's
    count, and has no entry on its first axis when it is not wanted.
    """

    probability: Floats
    count: Floats
    below: Floats
    at: Floats
    rps: Floats


class _Room(NamedTuple):
    table: Floats  # (counts, lanes)
    level: Floats  # the cdf value that each lane must reach
    position: Ints
    point: Floats
    offsets: Floats


@formula
def _plausible(mean: float, dispersion: float, deviations: float) -> float:
    return mean + deviations * math.sqrt(mean * (1.0 + dispersion * mean))


@routine
def _set_levels(level: Floats, first_cdf: Floats, out: Survey, replicate: int, first: int) -> None:
    # The score sums squared tails, so it is settled long before the tail itself is.
    rps_tail = 1e-4 if len(first_cdf) == 1 else 1e-5
    for i in range(len(level)):
        level[i] = 1.0 - max(rps_tail * (1.0 - first_cdf[i]), 1e-13) if len(out.rps) else 0.0
    for question in range(len(out.probability)):
        probability = out.probability[question, replicate][first:]
        for i in range(len(level)):
            level[i] = max(level[i], with_tie_allowance(probability[i]))


@routine
def _read_table(
    table: Floats, level: Floats, position: Ints, out: Survey, replicate: int, first: int
) -> int:
    """Answer what the table can, and mark the rest NaN. Returns how many those are."""
    length, lanes = np.uint64(len(table) - 1), len(level)
    unanswered = 0
    for question in range(len(out.count)):
        count = out.count[question, replicate][first:]
        below, at = out.below[question, replicate][first:], out.at[question, replicate][first:]
        if question < len(out.probability):
            probability = out.probability[question, replicate][first:]
            for i in range(lanes):
                below[i], position[i] = with_tie_allowance(probability[i]), 0
            span = len(table)
            while span > 1:
                half = span // 2
                for i in range(lanes):
                    position[i] += half * (table[np.uint64(position[i] + half), i] < below[i])
                span -= half
            for i in range(lanes):
                count[i] = position[i]
        for i in range(lanes):
            known = count[i] < length and level[i] >= 0.0
            k = np.uint64(count[i] if known else 0.0)
            below[i] = table[k, i]
            at[i] = min(table[k + np.uint64(1), i], 1.0) if known else np.nan
            unanswered += not known
    if len(out.rps):
        rps, count = out.rps[0, replicate][first:], out.count[-1, replicate][first:]
        fill(rps[:lanes], 0.0)
        for k in range(len(table) - 1):
            cdf = table[k + 1]
            for i in range(lanes):
                rps[i] += (cdf[i] - (count[i] <= k)) ** 2
        for i in range(lanes):
            known = count[i] < length and 0.0 <= level[i] <= table[length, i]
            rps[i] = rps[i] if known else np.nan
            unanswered += not known
    return unanswered


@routine
def _search_rest(
    components: Components, head: Floats, steps: Steps, out: Survey, replicate: int, row: int
) -> None:
    for question in range(len(out.count)):
        where = question, replicate, row
        if not math.isnan(out.at[where]):
            continue
        if question < len(out.probability):
            target = with_tie_allowance(out.probability[where])
            out.count[where], below, at = search(components, target, steps)
        else:
            at, _, mass = mixture_tails(components, out.count[where], steps)
            below = at - mass if out.count[where] > 0.0 else 0.0
        out.below[where], out.at[where] = min(max(below, 0.0), 1.0), min(max(at, 0.0), 1.0)
    if len(out.rps) and math.isnan(out.rps[0, replicate, row]):
        out.rps[0, replicate, row] = wide_rps(
            components, out.count[-1, replicate, row], head, steps
        )


@routine
def _walk_tile(
    tile: Components, steps: Steps, room: _Room, out: Survey, replicate: int, first: int
) -> int:
    """Walk consecutive rows of one component each. A row left to the search gets level -1."""
    mean, dispersion, _ = tile
    level = room.level[: len(mean)]
    begin(steps, tile)
    _set_levels(level, steps.mass, out, replicate, first)
    deviations = 8.0 if len(out.rps) else 3.0
    for i in range(len(mean)):
        room.table[1, i] = steps.mass[i]
        too_wide = _plausible(mean[i], dispersion[i], deviations) > _ROWS_HORIZON
        level[i] = -1.0 if too_wide or steps.mass[i] == 0.0 else level[i]
    reach = 0
    for question in range(len(out.probability), len(out.count)):
        count = out.count[question, replicate][first:]
        for i in range(len(mean)):
            # One stray count should not keep every other lane walking.
            near = level[i] >= 0.0 and count[i] < _plausible(mean[i], dispersion[i], 8.0) + _HEAD
            reach = max(reach, np.int32(count[i] if near else 0.0))
    return walk_rows(room.table, steps, level, float(reach))


@routine
def _walk_row(
    components: Components,
    extent: float,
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
    horizon = _HEAD if extent > min(horizon, _ROWS_HORIZON + 8.0 * used) else horizon
    room.table[1, 0] = total(steps.mass[:used])
    _set_levels(room.level, room.table[1], out, replicate, row)
    reach = 0.0
    for question in range(len(out.probability), len(out.count)):
        count = out.count[question, replicate, row]
        reach = max(reach, count if count < horizon else 0.0)
    return walk_mixture(room.table[: int(horizon) + 1], steps, used, room.level[0], reach)


@kernel
def _survey(
    mixtures: Mixtures, out: Survey, spare: Components, steps: Steps, grid: Grid, room: _Room
) -> None:
    replicates, rows = mixtures.mean.shape
    lanes = len(room.level)
    for replicate in range(replicates):
        typical = dot(mixtures.weight[replicate], mixtures.dispersion[replicate])
        for first in range(0, rows, lanes):
            means = mixtures.mean[replicate][first : first + lanes]
            extra = mixtures.row_dispersion[replicate][first:]
            if lanes > 1:
                for i in range(len(means)):
                    spare.mean[i], spare.dispersion[i] = means[i], typical + extra[i]
                    spare.weight[i] = 1.0
                components = between(spare, np.int64(0), len(means))
                length = _walk_tile(components, steps, room, out, replicate, first)
            else:
                node_offsets(room.offsets, mixtures, replicate, first, room.point)
                used = expand(spare, mixtures, replicate, first, room.offsets)
                extent = _plausible(means[0], typical + extra[0], 3.0)
                if extent > _EXACT_REACH and mixtures.spread.shape[1] == 0:
                    used = compress(between(spare, np.int64(0), used), means[0], grid, steps.mass)
                components = between(spare, np.int64(0), used)
                offsets_to_means(components.mean, means[0])
                length = _walk_row(components, extent, steps, room, out, replicate, first)
            table = room.table[: length + 1]
            if _read_table(table, room.level[: len(means)], room.position, out, replicate, first):
                for i in range(len(means)):
                    own = between(components, i, i + 1) if lanes > 1 else components
                    _search_rest(own, table, steps, out, replicate, first + i)


def survey(mixtures: Mixtures, out: Survey) -> None:
    """Fill in the answers. Probabilities must lie in (0, 1), and counts be whole and >= 0."""
    _, terms, nodes = mixtures.shift.shape
    single = nodes == 1 and terms == 0 and mixtures.spread.shape[1] == 0
    lanes, horizon = (_LANES, _ROWS_HORIZON) if single else (1, _MIXTURE_HORIZON)
    size = max(capacity(mixtures), lanes)
    table = np.empty((horizon + 1, lanes))
    table[0] = 0
    room = _Room(
        table, np.empty(lanes), np.empty(lanes, np.int64), np.empty(terms), np.empty(nodes)
    )
    _survey(mixtures, out, new_components(size), new_steps(size), new_grid(size), room)
