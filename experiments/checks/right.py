"""Checks of models that are right, on the atlas's designs."""

import sys
from pathlib import Path

import numpy as np

import simcount

sys.path.append(str(Path(__file__).parents[1] / "atlas"))
from designs import design

FEWEST_ROWS, MOST_ROWS = 40, 50_000


def training_rows(study):
    """With the design's mean count, more quickly than by solving for it."""
    truth = study["truth"]
    wanted = truth.pop("mean_count")
    truth["coefficients"]["Intercept"] = np.log(wanted / simcount.simulate(study).true_mean.mean())
    return simcount.simulate(study).query("sample == 'train'")


def right(seed, number):
    """Data, a formula, the check's options and the design's facts, or None if it is too small."""
    study, facts = design(seed, number)
    rng = np.random.default_rng([seed, number, 1])
    if facts["rows"] < FEWEST_ROWS:
        return None
    if facts["rows"] == 5000 and facts["terms"] <= 20 and not facts["clusters"]:
        study["train"]["rows"] = facts["rows"] = int(rng.choice([5000, 15_000, MOST_ROWS]))
    data = training_rows(study)
    family = str(rng.choice(list(study["models"])))
    options = {"exposure": "exposure", "models": [family]}
    levels = min(int(rng.choice([3, 12, 40])), len(data) // 4)
    data = data.assign(day=np.arange(len(data)), region=rng.integers(levels, size=len(data)))
    data["region"] = "r" + data.region.astype(str)
    if rng.random() < 0.5:
        options["by"] = "region"
    if facts["clusters"]:
        options["cluster"] = "cluster"
    elif (way := rng.random()) < 0.35:
        options["time"] = "day"
    elif way < 0.5:
        data["part"], options["split"] = rng.choice(["train", "train", "test"], len(data)), "part"
    return data, f"y ~ {study['models'][family]['formula']}", options, facts
