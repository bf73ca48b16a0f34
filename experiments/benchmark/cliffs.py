"""Time for each row of a study, across means and sizes: coverage alone, and then all statistics."""

from functools import partial

import numpy as np
from timing import best, speed_study

import simcount
from simcount.statistics import STATISTICS

MEANS = (0.01, 3, 100, 1e4, 1e7)
EVERYTHING = sorted({entry.group for entry in STATISTICS.values()} - {"strata"})


def microseconds(procedure, mean, size, statistics):
    # Rare counts need more rows, or most fits would have nothing to fit.
    rows = 2000 if mean < 1 else 200
    replicates = {"plugin": 100_000, "integrated": 12_000, "draws": 4000}[procedure] // rows
    config = speed_study(rows, np.log(mean), size, procedure=procedure, statistics=statistics)
    return 1e6 * best(partial(simcount.run, config, workers=1, replications=replicates), replicates * 4 * rows, 1)


def rows():
    yield ["procedure", "size", *(f"mean {mean:g}" for mean in MEANS)]
    for procedure in ("plugin", "integrated", "draws"):
        for size in (0.05, 2, np.inf):
            pairs = ([microseconds(procedure, mean, size, groups) for groups in (["coverage"], EVERYTHING)] for mean in MEANS)
            yield [procedure, f"{size:g}", *(" / ".join(f"{t:.2g}" if t < 100 else f"{t:.0f}" for t in pair) for pair in pairs)]
