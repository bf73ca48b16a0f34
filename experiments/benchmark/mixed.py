"""A whole replicate of a study of random intercepts, beside a fit alone in lme4 and glmmTMB.

They fit the first few of the very data sets that simcount draws, by Laplace's method.
"""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from timing import COMPARISON, HERE, clock, compared, process, race

import simcount

FAMILIES = {"Poisson": {"family": "poisson"}, "negative binomial": {"family": "negbin", "size": 2}}
# Its name, clusters, rows in each and numeric covariates; then our replicates, and the peers'.
SHAPES = [
    ("12 clusters of 5 rows, 3 terms", 12, 5, 1, 4096, 20),
    ("40 clusters of 25 rows, 6 terms (not tuned on)", 40, 25, 4, 128, 3),
]


def study(truth, clusters, each, numeric):
    names = [f"x{k}" for k in range(numeric)]
    covariates = {name: {"dist": "normal"} for name in names} | {"g": {"dist": "bernoulli"}}
    coefficients = dict.fromkeys(names, 0.4 / numeric**0.5) | {"Intercept": 1.2, "g": -0.3}
    design = {"covariates": covariates, "coefficients": coefficients}
    formula = " + ".join([*covariates, "(1 | cluster)"])
    return {
        "statistics": ["coefficients"],
        "truth": truth | design | {"clusters": {"rows": each, "sd": 0.5}},
        "train": {"rows": clusters * each},
        "models": {"m": {"family": truth["family"], "formula": formula}},
    }


def in_r(config, sets):
    """The seconds for one fit by each library."""
    drawn = pd.concat(simcount.simulate(config, replicate=k).assign(set=k) for k in range(sets))
    model = config["models"]["m"]
    with tempfile.TemporaryDirectory() as folder:
        drawn[drawn["sample"] == "train"].to_csv(file := Path(folder, "sets.csv"), index=False)
        command = ["Rscript", HERE / "mixed.R", file, model["family"], model["formula"]]
        words = process(command)[2].split()
    return {f"R {name}": float(time) for name, time in zip(words[::2], words[1::2], strict=True)}


def rows():
    if not shutil.which("Rscript"):
        raise SystemExit("This section needs Rscript on PATH, with lme4 and glmmTMB.")
    yield COMPARISON
    for shape, *design, replicates, few in SHAPES:
        for name, truth in FAMILIES.items():
            config = study(truth, *design)
            ours = partial(simcount.run, config, workers=1, replications=replicates)
            seconds = race({"simcount": clock(ours, replicates)}, rounds=2)["simcount"]
            yield compared(f"{name}, {shape}", seconds, in_r(config, few))
