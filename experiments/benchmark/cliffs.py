"""Time for each row of a study, across means and sizes: coverage alone, and then all statistics."""

from functools import partial

import numpy as np
from timing import clock, race, speed_study

import simcount
from simcount.statistics import STATISTICS

MEANS = (0.01, 3, 100, 1e4, 1e7)
EVERYTHING = sorted({entry.group for entry in STATISTICS.values()} - {"strata", "hypotheses"})


def microseconds(procedure, mean, size):
    # Rare counts need more rows, or most fits would have nothing to fit.
    rows = 2000 if mean < 1 else 200
    replicates = {"plugin": 100_000, "integrated": 12_000, "draws": 4000}[procedure] // rows
    config = speed_study(rows, np.log(mean), size, procedure=procedure, replications=replicates)
    clocks = {
        name: clock(
            partial(simcount.run, config | {"statistics": groups}, workers=1), replicates * 4 * rows
        )
        for name, groups in (("coverage", ["coverage"]), ("all", EVERYTHING))
    }
    return " / ".join(f"{1e6 * seconds:.3g}" for seconds in race(clocks, 2).values())


def rows():
    yield ["procedure", "size", *(f"mean {mean:g}" for mean in MEANS)]
    for procedure in ("plugin", "integrated", "draws"):
        for size in (0.05, 2, np.inf):
            yield [procedure, f"{size:g}", *(microseconds(procedure, mean, size) for mean in MEANS)]
