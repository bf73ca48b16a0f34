"""Walk each row's mixture as far as its questions need, but no further than it pays."""

import math

import numpy as np

from simcount.kernels.elementary import exp
from simcount.kernels.forecasting.parts import Components, RowComponents, between, in_whole_vectors
from simcount.kernels.forecasting.questions import Survey, any_open
from simcount.kernels.forecasting.table import CdfTable, ask, expect, read_table
from simcount.kernels.forecasting.walk import (
    Steps,
    begin,
    level_for_score,
    mass_between,
    walk_mixture,
)
from simcount.kernels.jit import inlined, kernel
from simcount.kernels.vectors import WIDTH, any_lane, load

HORIZON = 4096
# Past this, a search of a mixture costs less than a walk.
_FURTHEST_EXTENT = 1000.0
# A heavy tail must be walked many times further than its extent before a score is settled.
_SCORED_BY_WALKING = 300.0
# A row that extends too far is still walked this far, for questions about small counts.
_HEAD = 17


@inlined
def _safe_horizon(steps: Steps, tile: Components, start: int, stop: int) -> float:
    """The count up to which the components that `begin` left out have no mass to speak of."""
    horizon = float(HORIZON)
    for first in range(start, stop, WIDTH):
        if not any_lane(load(steps.rate, first) < 1e-300):
            continue
        for i in range(first, first + WIDTH):
            if steps.rate[i] == 0.0 and tile.mean[i] > 1.0:
                relative_sd = math.sqrt(tile.dispersion[i] + 1.0 / tile.mean[i])
                horizon = min(horizon, max(tile.mean[i] * exp(-11.0 * relative_sd), 64.0))
    return horizon


@kernel
def walk_mixtures(
    run: RowComponents, first: int, rows: int, out: Survey, steps: Steps, table: CdfTable
) -> tuple[bool, bool]:
    """Answer what is within a walk, and mark the rest NaN. Says if counts are left, and scores."""
    for top in range(0, rows, WIDTH):
        lanes = min(WIDTH, rows - top)
        # Lanes to spare come first, so that the row's own answers overwrite theirs.
        for i in range(WIDTH):
            table.place[i], table.length[i] = first + top + max(i - (WIDTH - lanes), 0), 0.0
        ask(table, out, float(HORIZON))
        expect(out, first + top + 2 * WIDTH)
        origin = run.start[top]
        tile = between(run.components, origin, in_whole_vectors(run.stop[top + lanes - 1]))
        begin(steps, tile)
        longest = 0
        for i in range(WIDTH - lanes, WIDTH):
            row = top + i - (WIDTH - lanes)
            start, stop = run.start[row] - origin, in_whole_vectors(run.stop[row] - origin)
            horizon, extent = _safe_horizon(steps, tile, start, stop), run.extent[row]
            if extent > min(horizon, _FURTHEST_EXTENT):
                horizon = _HEAD
            level, table.settled[i] = table.level[i], np.inf
            if len(out.rps) and extent * (1.0 + run.typical[row]) < _SCORED_BY_WALKING:
                table.settled[i] = level_for_score(mass_between(steps, start, stop), 1e-4)
                level = max(level, table.settled[i])
            cdf = table.cdf[: int(horizon) + 1]
            length = walk_mixture(cdf, i, steps, start, stop, level, table.reach[i])
            table.length[i], longest = length, max(longest, length)
        for i in range(WIDTH):
            for k in range(int(table.length[i]), longest):
                table.cdf[np.uint64(k + 1), i] = 1.0
        read_table(table, longest, out)
    return any_open(out.at, first, first + rows), any_open(out.rps, first, first + rows)
