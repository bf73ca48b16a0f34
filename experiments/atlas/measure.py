"""Run one design, and set each default's rate against the range that it must lie in."""

import numpy as np
import pandas as pd

import simcount

LEAST_ESTIMATED = 0.8
# Runs on the same data. Only the tests are wanted in-sample too.
FORECASTS = {"statistics": ["coverage", "totals"], "samples": ["test"]}
COEFFICIENTS = {"statistics": ["coefficients"], "by": None}
INTERVALS = FORECASTS | {"statistics": ["coverage", "totals", "coefficients"]}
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
VARIABLES = {
    "rows": "coverage_randomized",
    "total": "total_coverage",
    "totals by group": "stratum_total_coverage",
    "coefficients": "coef_coverage",
    "means": "mean_coverage",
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
    chosen = {"level": 0.95, "sample": "test", "procedure": "integrated"}
    result = result.sel({dim: label for dim, label in chosen.items() if dim in result.dims})
    for what, name in VARIABLES.items():
        if name in result:
            yield what, result, name


def measured(result, model, ranges):
    for what, chosen, name in rates(result, model):
        variable = chosen[name]
        for place in np.ndindex(variable.shape):
            value, error, used = (chosen[name + twin].values[place] for twin in ("", "_mcse", "_n"))
            # A test that seldom has a result is not judged on the few times that it does.
            if used < result.attrs["replications"] / 4:
                continue
            # Where every replicate covers, their spread is no guide to the error.
            if what not in ("rows", "means") or value == 1:
                plausible = np.clip(100 * value, *RANGES[what]) / 100
                error = np.sqrt(plausible * (1 - plausible) / used)
            beyond = 100 * value - np.clip(100 * value, *ranges[what])
            labels = (
                variable[dim].values[at] for dim, at in zip(variable.dims, place, strict=True)
            )
            yield {
                "model": model,
                "what": what,
                "which": " ".join(map(str, labels)),
                "rate": 100 * value,
                "error": 100 * error,
                "errors out": beyond / max(100 * error, 1e-9),
            }


def measure_runs(study, runs, ranges):
    """A row for each rate, but none for a model that too few samples give an estimate.

    Each run is some changes to the study, and its replicates.
    """
    rows = []
    for changes, replications in runs:
        result = simcount.run(study | changes, replications=replications)
        if changes is runs[0][0]:
            valid = result.fits.sel(status=["ok", "boundary"]).sum("status") / replications
            models = result.model.values[valid.values >= LEAST_ESTIMATED].tolist()
        if not models:
            break
        rows += [row for model in models for row in measured(result, model, ranges)]
    return pd.DataFrame(rows)


def measure(study, replications):
    """Of the Poisson and the negative binomial."""
    table = measure_runs(study, [(INTERVALS, replications), (TESTS, replications)], RANGES)
    if "clusters" in study["truth"] and len(table):
        # Cluster effects do overdisperse Poisson counts, so the test is right to say so.
        table = table[~((table.model == "poisson") & table.which.str.endswith("dispersion"))]
    return table
