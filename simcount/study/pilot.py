"""What a study will cost, from timing a few of its blocks."""

import time
import tracemalloc
from typing import NamedTuple

import numpy as np
import psutil

from simcount.study.plan import Plan
from simcount.study.task import blocks

_MOST_CELLS = 12
_PILOT_SECONDS = 5


class Estimate(NamedTuple):
    seconds: float
    megabytes: float
    cells_timed: int


def pilot(plan: Plan, workers: int, threads: int) -> Estimate:
    replications = plan.recipe.settings.replications

    def one_block(cell: int, most: int) -> float:
        """Seconds for each replicate."""
        own = plan.cells[cell]
        size, began = min(own.block, most), time.perf_counter()
        list(blocks(plan.recipe, own, plan.tables, range(size)))
        return (time.perf_counter() - began) / size

    guesses = np.array([cell.seconds for cell in plan.cells])
    # The first run compiles or loads the kernels, so it is not timed.
    one_block(int(guesses.argmin()), 8)
    tracemalloc.start()
    one_block(int(guesses.argmax()), replications)
    working = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    timed, began = {}, time.perf_counter()
    for cell in np.random.default_rng(0).permutation(len(guesses))[:_MOST_CELLS].tolist():
        timed[cell] = one_block(cell, replications)
        if time.perf_counter() - began > _PILOT_SECONDS:
            break
    seconds = replications * guesses.sum() * sum(timed.values()) / guesses[list(timed)].sum()
    kept = replications * plan.recipe.settings.keep_replicates
    result = 8 * len(guesses) * plan.recipe.layout.size * (6 + 2 * kept)
    memory = psutil.Process().memory_info().rss + threads * working + result
    return Estimate(seconds / workers, memory / 1e6, len(timed))
