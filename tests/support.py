"""What several test files need."""

import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

ROOT = Path(__file__).parents[1]
REFERENCE = Path(__file__).parent / "reference"
NORMAL = {"dist": "normal"}
COMMAND = [sys.executable, "-m", "simcount"]

_STUDY = {
    "seed": 11,
    "replications": 200,
    "statistics": ["coverage"],
    "truth": {
        "family": "negbin",
        "size": 3,
        "covariates": {"x": NORMAL},
        "coefficients": {"Intercept": 1.0, "x": 0.4},
    },
    "train": {"rows": 60},
    "test": {"rows": 40},
    "models": {"negbin": {"family": "negbin", "formula": "x"}},
    "procedures": {"plugin": "plugin"},
}
POISSON_TRUTH = {"family": "poisson", "size": None}
POISSON_MODEL = {"poisson": {"family": "poisson", "formula": "x"}}


def study(truth=(), **changes):
    """A small study. `truth` is merged into its truth, and other keywords replace theirs."""
    config = copy.deepcopy(_STUDY) | changes
    config["truth"] |= dict(truth)
    return config


def claims(rows=300, seed=0, size=2.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(45, 12, rows).round(1),
            "region": rng.choice(["east", "north", "south"], rows),
            "years": rng.uniform(0.5, 3, rows).round(2),
            "policy": np.arange(rows) // 5,
        }
    )
    mean = frame.years * np.exp(-0.5 + 0.02 * frame.age + 0.4 * (frame.region == "north"))
    return frame.assign(
        n=rng.poisson(mean * (rng.gamma(size, 1 / size, rows) if size < np.inf else 1))
    )


def scipy_counts(mean, size):
    return stats.poisson(mean) if np.isinf(size).all() else stats.nbinom(size, size / (size + mean))


def assert_near(result, name, target, errors=4, **place):
    """Within this many of its own Monte Carlo errors, everywhere."""
    value, error = result[name].sel(place), result[f"{name}_mcse"].sel(place)
    assert (abs(value - target) <= errors * error + 1e-9).all(), f"{value.values} ± {error.values}"


def assert_same_numbers(first, second):
    xr.testing.assert_equal(first, second)


def simcount_command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
