"""`simcount.solve`, for the rows at which a two-arm trial has 90% power."""

import os
import shutil
from functools import partial

from timing import HERE, clock, duration, process, times

import simcount

TRIAL = {
    "truth": {
        "family": "negbin",
        "size": 2,
        "covariates": {"arm": {"dist": "balanced"}},
        "coefficients": {"Intercept": "log(5)", "arm": "log(0.7)"},
    },
    "train": {"rows": "$n"},
    "models": {"negbin": {"family": "negbin", "formula": "arm"}},
}
PEER_SECONDS = 120
SEEDS = range(5)


def solve(seed, **options):
    study = TRIAL | {"seed": seed}
    return simcount.solve(study, "n", "power", 0.9, between=(20, 1000), term="arm", **options)


def timed(**options):
    """The mean over seeds, since a search's length is random, and the first answer."""
    found = solve(SEEDS[0], **options)
    seconds = [clock(partial(solve, seed, **options))() for seed in SEEDS]
    return sum(seconds) / len(SEEDS), found


def answer(value, lower, upper):
    return f"{value:.1f} ({lower:.1f} to {upper:.1f})"


def rows():
    yield ["search", "rows (95% interval)", "time", "ratio"]
    seconds, found = timed(workers=2)
    ours = answer(found.value, found.lower, found.upper)
    yield ["simcount, to 2% either way, on two cores", ours, duration(seconds), ""]
    if not (rscript := shutil.which("Rscript")):
        return
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    output = process([rscript, HERE / "solving.R", PEER_SECONDS])[2]
    theirs, value, lower, upper = map(float, output.split()[-4:])
    yield ["SimDesign's SimSolve, on one core", answer(value, lower, upper), duration(theirs), ""]
    tolerance = (upper - lower) / 2 / value
    seconds, found = timed(workers=1, tolerance=tolerance)
    ours = answer(found.value, found.lower, found.upper)
    search = f"simcount, to the same {tolerance:.1%}, on one core"
    yield [search, ours, duration(seconds), times(theirs / seconds)]
