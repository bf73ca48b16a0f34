"""Walk as far as the questions need, but no further than it pays."""

import math

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.forecasting.parts import Components
from simcount.kernels.forecasting.questions import Survey, set_levels
from simcount.kernels.forecasting.walk import Steps, begin, safe_horizon, walk_mixture, walk_rows
from simcount.kernels.jit import formula, inlined, routine
from simcount.kernels.linalg import largest_magnitude, total

# The longest tables, for rows side by side and for a mixture.
ROWS_HORIZON, MIXTURE_HORIZON = 1024, 4096
# Past this, a search of a mixture costs less than a walk.
_FURTHEST_EXTENT = 1000.0
# A heavy tail must be walked many times further than its extent before a score is settled.
_SCORED_BY_WALKING = 300.0
_HEAD = 16
_ALWAYS_WALKED = 128.0
_STEPS_PER_SEARCH = 250


@formula
def plausible(mean: float, dispersion: float, deviations: float) -> float:
    return mean + deviations * math.sqrt(mean * (1.0 + dispersion * mean))


@routine
def _best_horizon(extent: Floats, questions: int) -> float:
    """How far it pays to walk: every lane takes each step, but only some are spared a search."""
    best, most_saved, horizon = 0.0, 0.0, _ALWAYS_WALKED
    if largest_magnitude(extent) <= horizon:
        return horizon
    while horizon <= ROWS_HORIZON:
        reached = 0
        for i in range(len(extent)):
            reached += extent[i] <= horizon
        saved = reached * questions * _STEPS_PER_SEARCH - horizon * len(extent)
        if saved > most_saved:
            best, most_saved = horizon, saved
        horizon *= 2.0
    return best


@routine
def walk_tile(
    tile: Components,
    steps: Steps,
    table: Floats,
    level: Floats,
    out: Survey,
    replicate: int,
    first: int,
) -> int:
    """Walk consecutive rows of one component each. A row left to the search gets level -1."""
    mean, dispersion, _ = tile
    begin(steps, tile)
    extent, first_cdf = steps.cdf[: len(mean)], table[1]
    deviations = 8.0 if len(out.rps) else 3.0
    for i in range(len(mean)):
        first_cdf[i] = steps.mass[i]
        extent[i] = plausible(mean[i], dispersion[i], deviations) if steps.mass[i] else np.inf
    set_levels(level, table, len(out.rps) > 0, out, replicate, first)
    horizon = _best_horizon(extent, len(out.counts) + len(out.rps))
    for i in range(len(mean)):
        level[i] = -1.0 if extent[i] > horizon else level[i]
    reach = 0
    for question in range(len(out.probability), len(out.counts)):
        count = out.counts[question, replicate][first:]
        for i in range(len(mean)):
            # One stray count should not keep every other lane walking.
            near = level[i] >= 0.0 and count[i] < plausible(mean[i], dispersion[i], 8.0) + _HEAD
            reach = max(reach, int(count[i] if near else 0.0))
    return walk_rows(table, steps, level, float(reach))


@inlined
def walk_row(
    components: Components,
    extent: float,
    typical: float,
    steps: Steps,
    table: Floats,
    level: Floats,
    out: Survey,
    replicate: int,
    row: int,
) -> int:
    """Walk one row's mixture. One that extends too far still gets the head of its table."""
    used = len(components.mean)
    horizon = float(MIXTURE_HORIZON)
    if not begin(steps, components):
        horizon = min(horizon, safe_horizon(steps, components))
    horizon = _HEAD if extent > min(horizon, _FURTHEST_EXTENT) else horizon
    table[1, 0] = total(steps.mass[:used])
    scored = len(out.rps) > 0 and extent * (1.0 + typical) < _SCORED_BY_WALKING
    set_levels(level, table, scored, out, replicate, row)
    # A score that is left to quadrature still needs the first terms of its sum.
    reach = float(_HEAD) if len(out.rps) and not scored else 0.0
    for question in range(len(out.probability), len(out.counts)):
        count = out.counts[question, replicate, row]
        reach = max(reach, count if count < horizon else 0.0)
    return walk_mixture(table[: int(horizon) + 1], steps, used, level[0], reach)
