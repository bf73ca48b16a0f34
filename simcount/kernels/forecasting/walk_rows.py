"""Walk rows of one component each, side by side. Rows of like extent are put together."""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, aligned_rows
from simcount.kernels.elementary import to_bits
from simcount.kernels.forecasting.parts import (
    Components,
    between,
    extent_of,
    in_whole_vectors,
)
from simcount.kernels.forecasting.questions import Survey, any_open
from simcount.kernels.forecasting.table import CdfTable, ask, expect, new_table, read_table
from simcount.kernels.forecasting.walk import Steps, begin, following, level_for_score, new_steps
from simcount.kernels.jit import any_integer, first_kernel, inlined
from simcount.kernels.vectors import (
    WIDTH,
    Vector,
    any_lane,
    least_lane,
    load,
    repeated,
    store,
    where,
)

_HORIZON = 2048
# A walk this long costs about as much as searching for one answer.
_STEPS_PER_SEARCH = 500
_SORTED_AT_ONCE = 256
# Extents up to the horizon are told apart by their exponent and two more bits.
_CLASSES = 48


class _Sorting(NamedTuple):
    key: Ints
    order: Ints
    ends: Ints
    unsorted_extent: Floats
    extent: Floats
    rows: Components


@inlined
def _sort(room: _Sorting, mean: Floats, dispersion: Floats) -> Components:
    """By counting. The last row is repeated, to fill the last vector."""
    key, order, ends, unsorted_extent, extent, rows = room
    for i in range(len(mean)):
        unsorted_extent[i] = own = extent_of(mean[i], dispersion[i])
        key[i] = (to_bits(1.0 + (own if 0.0 <= own < _HORIZON else _HORIZON)) - to_bits(1.0)) >> 50
    for k in range(_CLASSES + 1):
        ends[k] = 0
    for i in range(len(mean)):
        ends[np.uint64(key[i] + 1)] += 1
    for k in range(_CLASSES):
        ends[k + 1] += ends[k]
    for i in range(len(mean)):
        slot = np.uint64(key[i])
        place = np.uint64(ends[slot])
        ends[slot] += 1
        order[place], extent[place] = i, unsorted_extent[i]
        rows.mean[place], rows.dispersion[place] = mean[i], dispersion[i]
    padded = in_whole_vectors(len(mean))
    for i in range(len(mean), padded):
        order[i], extent[i] = order[i - 1], extent[i - 1]
        rows.mean[i], rows.dispersion[i] = rows.mean[i - 1], rows.dispersion[i - 1]
    return between(rows, any_integer(0), padded)


@inlined
def _walk(cdf: Floats, steps: Steps, start: int, level: Vector, reach: float, horizon: int) -> int:
    """Returns the number of counts tabulated."""
    mass, rate, ratio = load(steps.mass, start), load(steps.rate, start), load(steps.ratio, start)
    reached, length = mass, 1
    store(cdf, WIDTH, reached)
    while length + 2 <= horizon and (any_lane(reached < level) or length <= reach):
        for _ in range(2):
            mass = following(mass, rate, ratio, 1.0 / length)
            reached += mass
            length += 1
            store(cdf, length * WIDTH, reached)
    return length


@first_kernel
def _walk_rows(
    mean: Floats, dispersion: Floats, out: Survey, sorting: _Sorting, steps: Steps, table: CdfTable
) -> tuple[bool, bool]:
    horizon = min(_STEPS_PER_SEARCH * len(out.counts), _HORIZON)
    for first in range(0, len(mean), _SORTED_AT_ONCE):
        rows = _sort(sorting, mean[first : first + _SORTED_AT_ONCE], dispersion[first:])
        begin(steps, rows)
        for start in range(0, len(rows.mean), WIDTH):
            for i in range(WIDTH):
                table.place[i] = first + sorting.order[np.uint64(start + i)]
            ask(table, out, float(horizon))
            expect(out, first + _SORTED_AT_ONCE + start)
            extent, at_zero = load(sorting.extent, start), load(steps.mass, start)
            level = load(table.level, 0)
            if len(out.rps):
                # A heavy tail must be walked many times further than its extent.
                too_long = extent * (load(rows.dispersion, start) + 1.0) >= horizon / 2
                settled = level_for_score(at_zero, 1e-6)
                level = where(too_long | (settled < level), level, settled)
                store(table.settled, 0, where(too_long, np.inf, settled))
            far = (extent >= horizon / 2) | (at_zero < 1e-300)
            reach = -least_lane(where(far, 1.0, load(table.reach, 0) * -1.0))
            length = _walk(table.cdf, steps, start, where(far, 0.0, level), reach, horizon)
            store(table.length, 0, where(far, 0.0, repeated(float(length))))
            read_table(table, length, out)
    start = any_integer(0)
    return any_open(out.at, start, len(mean)), any_open(out.rps, start, len(mean))


def walk_rows(mean: Floats, dispersion: Floats, out: Survey) -> tuple[bool, bool]:
    """Answer what is within a walk, and mark the rest NaN. Says if counts are left, and scores."""
    key, order, ends = np.empty((3, _SORTED_AT_ONCE), np.int64)
    unsorted_extent, extent, *components = aligned_rows(5, _SORTED_AT_ONCE)
    rows = Components(*components)
    rows.weight[:] = 1
    sorting = _Sorting(key, order, ends, unsorted_extent, extent, rows)
    table = new_table(len(out.counts), _HORIZON)
    return _walk_rows(mean, dispersion, out, sorting, new_steps(_SORTED_AT_ONCE), table)
