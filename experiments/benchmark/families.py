"""A whole replicate of a study of NB1, zero-inflated or hurdle fits, beside a peer's fit alone.

Every peer fits the first few of the very data sets that simcount draws.
"""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.discrete.truncated_model import HurdleCountModel
from timing import COMPARISON, HERE, clock, process, raced

import simcount

# A model's options, and those of a truth that it suits.
MODELS = {
    "NB1": ({"family": "nb1"}, {"family": "nb1", "variance_ratio": 3}),
    "zero-inflated Poisson": (
        {"family": "poisson", "zero_inflation": "g"},
        {"zero_inflation": {"Intercept": -1.2, "g": 0.6}},
    ),
    "zero-inflated negative binomial": (
        {"family": "negbin", "zero_inflation": "g"},
        {"family": "negbin", "size": 2, "zero_inflation": {"Intercept": -1.2, "g": 0.6}},
    ),
    "hurdle negative binomial": (
        {"family": "negbin", "hurdle": "x0"},
        {"family": "negbin", "size": 2, "hurdle": {"Intercept": -0.8, "x0": -0.5}},
    ),
}
# Its name, rows, numeric covariates and intercept; then our replicates, and the peers'.
SHAPES = [
    ("60 rows, 3 terms", 60, 1, 1.2, 4096, 20),
    ("400 rows, 7 terms, means near 9 (not tuned on)", 400, 5, 2.2, 512, 6),
    ("8,000 rows, 10 terms (not tuned on)", 8000, 8, 1.5, 32, 1),
]


def study(model, truth, rows, numeric, intercept):
    names = [f"x{k}" for k in range(numeric)]
    covariates = {name: {"dist": "normal"} for name in names} | {"g": {"dist": "bernoulli"}}
    coefficients = dict.fromkeys(names, 0.4 / numeric**0.5) | {"Intercept": intercept, "g": -0.3}
    return {
        "statistics": ["coefficients"],
        "truth": truth | {"covariates": covariates, "coefficients": coefficients},
        "train": {"rows": rows},
        "models": {"m": model | {"formula": " + ".join(covariates)}},
    }


def statsmodels_fits(model, frames):
    for frame in frames:
        y, x = frame.y.values, sm.add_constant(frame.drop(columns=["y", "set"]).values)
        z = np.c_[np.ones(len(y)), frame.g]
        if "hurdle" in model:
            # Its zero part is a censored Poisson on the same terms, which is as near as it comes.
            theirs = HurdleCountModel(y, x, dist="negbin")
        elif "zero_inflation" not in model:
            theirs = sm.NegativeBinomialP(y, x, p=1)
        elif model["family"] == "poisson":
            theirs = sm.ZeroInflatedPoisson(y, x, z)
        else:
            theirs = sm.ZeroInflatedNegativeBinomialP(y, x, z)
        theirs.fit(disp=0, maxiter=200)


def in_r(file, model, formula):
    """The seconds for one fit by each library, from one process."""
    if not (rscript := shutil.which("Rscript")):
        return {}
    part = next((key for key in ("zero_inflation", "hurdle") if key in model), "none")
    arguments = file, model["family"], formula, part, model.get(part, "0")
    words = process([rscript, HERE / "families.R", *arguments])[2].split()
    return {
        f"R {name}": float(seconds) for name, seconds in zip(words[::2], words[1::2], strict=True)
    }


def rows():
    yield COMPARISON
    for shape, *design, replicates, few in SHAPES:
        for name, (model, truth) in MODELS.items():
            config = study(model, truth, *design)
            formula = config["models"]["m"]["formula"]
            drawn = (simcount.simulate(config, replicate=k).assign(set=k) for k in range(few))
            columns = [*formula.split(" + "), "y", "set"]
            frames = [frame.loc[frame["sample"] == "train", columns] for frame in drawn]
            with tempfile.TemporaryDirectory() as folder:
                pd.concat(frames).to_csv(file := Path(folder, "sets.csv"), index=False)
                seconds = in_r(file, model, formula)
            peers = {peer: partial(float, taken) for peer, taken in seconds.items()}
            peers["statsmodels"] = clock(partial(statsmodels_fits, model, frames), few)
            ours = partial(simcount.run, config, workers=1, replications=replicates)
            yield raced(f"{name}, {shape}", clock(ours, replicates), peers, rounds=2)
