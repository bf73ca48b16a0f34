"""Walk rows of one component each, side by side. Rows of like extent are put together."""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.kernels.elementary import to_bits
from simcount.kernels.forecasting.parts import (
    Components,
    between,
    extent_of,
    in_whole_vectors,
    new_components,
)
from simcount.kernels.forecasting.questions import Survey
from simcount.kernels.forecasting.table import Table, ask, new_table, read_table
from simcount.kernels.forecasting.walk import Steps, begin, following, level_for_score, new_steps
from simcount.kernels.jit import any_integer, inlined, kernel
from simcount.kernels.vectors import WIDTH, any_lane, load, repeated, store, where

_HORIZON = 2048
# A walk this long costs about as much as searching for one answer.
_STEPS_PER_SEARCH = 300.0
_SORTED_AT_ONCE = 256
# Extents from 1 to 2^16 are told apart by their exponent and two more bits.
_CLASSES = 64


class _Sorting(NamedTuple):
    key: Ints
    order: Ints
    ends: Ints
    rows: Components  # in order


@inlined
def _sort(room: _Sorting, mean: Floats, dispersion: Floats) -> Components:
    """By counting. The last row is repeated, to fill the last vector."""
    key, order, ends, rows = room
    for i in range(len(mean)):
        bits = to_bits(1.0 + extent_of(mean[i], dispersion[i])) - to_bits(1.0)
        key[i] = min(max(bits >> 50, 0), _CLASSES - 1)
    for k in range(_CLASSES + 1):
        ends[k] = 0
    for i in range(len(mean)):
        ends[np.uint64(key[i] + 1)] += 1
    for k in range(_CLASSES):
        ends[k + 1] += ends[k]
    for i in range(len(mean)):
        slot = np.uint64(key[i])
        order[np.uint64(ends[slot])] = i
        ends[slot] += 1
    padded = in_whole_vectors(len(mean))
    for i in range(len(mean), padded):
        order[i] = order[i - 1]
    for i in range(padded):
        row = np.uint64(order[i])
        rows.mean[i], rows.dispersion[i] = mean[row], dispersion[row]
    return between(rows, any_integer(0), padded)


@inlined
def _walk(table: Table, steps: Steps, start: int) -> int:
    """Returns the length of the longest lane."""
    mass, rate, ratio = load(steps.mass, start), load(steps.rate, start), load(steps.ratio, start)
    level, reach, length = load(table.level, 0), load(table.reach, 0), load(table.length, 0)
    reached, longest = mass, 1
    store(table.cdf, WIDTH, reached)
    while longest < _HORIZON:
        going = (reached < level) | (reach >= longest)
        if not any_lane(going):
            break
        mass = following(mass, rate, ratio, longest - 1.0)
        reached += mass
        longest += 1
        store(table.cdf, longest * WIDTH, where(going, reached, repeated(1.0)))
        length = where(going, longest, length)
    store(table.length, 0, length)
    return longest


@kernel
def _walk_rows(
    mean: Floats, dispersion: Floats, out: Survey, sorting: _Sorting, steps: Steps, table: Table
) -> int:
    scored, unanswered = len(out.rps) > 0, 0
    furthest = min(_STEPS_PER_SEARCH * len(out.counts), _HORIZON / 2)
    for first in range(0, len(mean), _SORTED_AT_ONCE):
        rows = _sort(sorting, mean[first : first + _SORTED_AT_ONCE], dispersion[first:])
        begin(steps, rows)
        for start in range(0, len(rows.mean), WIDTH):
            for i in range(WIDTH):
                table.place[i] = first + sorting.order[start + i]
            ask(table, out, furthest)
            for i in range(WIDTH):
                row = np.uint64(start + i)
                extent = extent_of(rows.mean[row], rows.dispersion[row])
                table.length[i], table.settled[i] = 1.0, np.inf
                if steps.mass[row] == 0.0 or extent > furthest:
                    table.length[i], table.level[i], table.reach[i] = 0.0, -1.0, -1.0
                elif scored and extent * (1.0 + rows.dispersion[row]) < furthest:
                    table.settled[i] = level_for_score(steps.mass[row], 1e-6)
                    table.level[i] = max(table.level[i], table.settled[i])
            unanswered += read_table(table, _walk(table, steps, start), out)
    return unanswered


def walk_rows(mean: Floats, dispersion: Floats, out: Survey) -> int:
    """Answer what is within a walk, and mark the rest NaN. Returns how many counts it left."""
    key, order, ends = np.empty((3, _SORTED_AT_ONCE), np.int64)
    rows = new_components(_SORTED_AT_ONCE)
    rows.weight[:] = 1
    room = new_steps(_SORTED_AT_ONCE), new_table(len(out.counts), _HORIZON)
    return _walk_rows(mean, dispersion, out, _Sorting(key, order, ends, rows), *room)
