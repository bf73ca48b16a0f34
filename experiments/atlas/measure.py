"""Run one design, and set each default's rate against the range that it must lie in."""

import numpy as np
import pandas as pd

import simcount

LEAST_ESTIMATED = 0.8
# Two runs on the same data, since only the tests are wanted in-sample too.
INTERVALS = {"statistics": ["coverage", "totals", "coefficients"], "samples": ["test"]}
TESTS = {"statistics": ["tests"], "levels": [0.95, 0.99], "by": None}
# In percent. Tests may reject as seldom as they like.
RANGES = {
    "rows": (93, 97),
    "total": (92.5, 98),
    "totals by group": (92.5, 98),
    "coefficients": (92.5, 98),
    "means": (92, 98),
    "tests at 5%": (0, 7.5),
    "tests at 1%": (0, 2),
}
# Among the many thousand rates of an atlas, chance takes a few three errors out.
ERRORS = 3.5


def rates(result, model):
    """Yields what was measured, and its variable with all else selected."""
    result = result.sel(model=model)
    if "rejection_rate" in result:
        yield "tests at 5%", result.sel(level=0.95), "rejection_rate"
        yield "tests at 1%", result.sel(level=0.99), "rejection_rate"
        return
    result = result.sel(level=0.95, sample="test", procedure="integrated")
    yield "rows", result, "coverage_randomized"
    yield "total", result, "total_coverage"
    if "stratum_total_coverage" in result:
        yield "totals by group", result, "stratum_total_coverage"
    yield "coefficients", result, "coef_coverage"
    yield "means", result, "mean_coverage"


def measured(result, model):
    for what, chosen, name in rates(result, model):
        (low, high), variable = RANGES[what], chosen[name]
        for place in np.ndindex(variable.shape):
            value, error, used = (chosen[name + twin].values[place] for twin in ("", "_mcse", "_n"))
            # A test that seldom has a result is not judged on the few times that it does.
            if used < result.attrs["replications"] / 4:
                continue
            nearest = np.clip(100 * value, low, high)
            if what not in ("rows", "means"):
                error = np.sqrt(nearest / 100 * (1 - nearest / 100) / used)
            labels = (
                variable[dim].values[at] for dim, at in zip(variable.dims, place, strict=True)
            )
            yield {
                "model": model,
                "what": what,
                "which": " ".join(map(str, labels)),
                "rate": 100 * value,
                "error": 100 * error,
                "errors out": (100 * value - nearest) / max(100 * error, 1e-9),
            }


def measure(study, replications, workers=None):
    """A row for each rate. It is empty where too few samples have an estimate."""
    intervals, tests = (
        simcount.run(study | changes, replications=replications, workers=workers)
        for changes in (INTERVALS, TESTS)
    )
    valid = intervals.fits.sel(status=["ok", "boundary"]).sum("status") / replications
    models = intervals.model.values[valid.values >= LEAST_ESTIMATED].tolist()
    table = pd.DataFrame(
        row for result in (intervals, tests) for model in models for row in measured(result, model)
    )
    if "clusters" in study["truth"] and len(table):
        # Cluster effects do overdisperse Poisson counts, so the test is right to say so.
        table = table[~((table.model == "poisson") & table.which.str.endswith("dispersion"))]
    return table
