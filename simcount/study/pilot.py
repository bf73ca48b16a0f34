"""What a study will cost, from timing a few of its blocks."""

import time
import tracemalloc
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import psutil

from simcount.study.plan import Plan
from simcount.study.recipe import CellPlan
from simcount.study.task import blocks

_MOST_CELLS = 12
_PILOT_SECONDS = 5
_MOST_ENTRIES = 2**22
_FEWEST_ROWS = 500


class Estimate(NamedTuple):
    seconds: float
    megabytes: float
    cells_timed: int


def _terms(cell: CellPlan) -> int:
    return max((len(model.design.names) for model in cell.models.values()), default=1)


def _share_to_try(plan: Plan, cell: CellPlan) -> float:
    """Of a cell's rows: all of them, unless that would take much memory."""
    settings, populations = plan.recipe.settings, cell.cell.populations.values()
    width = max(_terms(cell), settings.readings, *(len(own.covariates) for own in populations))
    rows = max(_MOST_ENTRIES / width, 4 * _terms(cell), 2 * _FEWEST_ROWS)
    share = rows / max(own.rows for own in populations)
    return share if share < 0.5 else 1


def _shrunk(cell: CellPlan, share: float) -> CellPlan:
    if share == 1:
        return cell
    populations = {}
    for sample, own in cell.cell.populations.items():
        rows = min(own.rows, max(round(share * own.rows), 2 * _terms(cell), _FEWEST_ROWS))
        table = own.table and own.table.model_copy(update={"resample": True})
        populations[sample] = own.model_copy(update={"rows": rows, "table": table})
    return replace(cell, cell=replace(cell.cell, populations=populations))


def _seconds_each(plan: Plan, cell: CellPlan, most: int) -> float:
    """For each replicate of one block, taken to be in proportion to its rows."""
    share = _share_to_try(plan, cell)
    size, began = min(cell.block, most), time.perf_counter()
    list(blocks(plan.recipe, _shrunk(cell, share), plan.tables, range(size)))
    return (time.perf_counter() - began) / size / share


def _working_bytes(plan: Plan, cell: CellPlan) -> float:
    """A block's peak memory. For a large cell, that of two small ones is extended in a line."""

    def peak(share: float) -> int:
        replicates = range(min(cell.block, plan.recipe.settings.replications))
        tracemalloc.start()
        try:
            list(blocks(plan.recipe, _shrunk(cell, share), plan.tables, replicates))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    if (share := _share_to_try(plan, cell)) == 1:
        return peak(1)
    smaller, larger = peak(share / 2), peak(share)
    return larger + max(larger - smaller, 0) * (1 - share) / (share / 2)


def pilot(plan: Plan, workers: int, threads: int) -> Estimate:
    replications = plan.recipe.settings.replications
    guesses = np.array([cell.seconds for cell in plan.cells])
    # The first run compiles or loads the kernels, so it is not timed.
    _seconds_each(plan, plan.cells[guesses.argmin()], 8)
    working = _working_bytes(plan, plan.cells[guesses.argmax()])

    timed, began = {}, time.perf_counter()
    for cell in np.random.default_rng(0).permutation(len(guesses))[:_MOST_CELLS].tolist():
        timed[cell] = _seconds_each(plan, plan.cells[cell], replications)
        if time.perf_counter() - began > _PILOT_SECONDS:
            break
    seconds = replications * guesses.sum() * sum(timed.values()) / guesses[list(timed)].sum()
    kept = replications * plan.recipe.settings.keep_replicates
    result = 8 * len(guesses) * plan.recipe.layout.size * (6 + 2 * kept)
    threads = min(threads, replications * len(guesses))
    memory = psutil.Process().memory_info().rss + threads * working + result
    return Estimate(seconds / workers, memory / 1e6, len(timed))
