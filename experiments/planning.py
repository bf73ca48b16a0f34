"""Check `solve` and `precision` on real studies, in about three minutes of one core.

python experiments/planning.py
"""

import math
import tomllib
from pathlib import Path

import numpy as np
from scipy.special import ndtri

import simcount

SMALL_SAMPLES = Path(__file__).parents[1] / "configs" / "small_samples.toml"
RATE, SIZE = 5, 2


def rows_for_power(ratio, seed, **options):
    trial = {
        "seed": seed,
        "truth": {
            "family": "negbin",
            "size": SIZE,
            "covariates": {"arm": {"dist": "balanced"}},
            "coefficients": {"Intercept": math.log(RATE), "arm": math.log(ratio)},
        },
        "train": {"rows": "$n"},
        "models": {"negbin": {"family": "negbin", "formula": "arm"}},
    }
    return simcount.solve(trial, "n", "power", 0.9, between=(20, 1000), term="arm", **options)


def closed_form(ratio):
    variance = 1 / RATE + 1 / (RATE * ratio) + 2 / SIZE
    return 2 * variance * ((ndtri(0.975) + ndtri(0.9)) / math.log(ratio)) ** 2


def check_solve():
    print(f"Closed form {closed_form(0.7):.1f}:", rows_for_power(0.7, 0, tolerance=0.01))
    # In a small trial the closed form is only near the answer, so a long search stands for it.
    long = rows_for_power(0.5, 100, tolerance=0.004)
    print(f"Closed form {closed_form(0.5):.1f}:", long)
    found = [rows_for_power(0.5, seed) for seed in range(100)]
    print(f"{sum(one.lower <= long.value <= one.upper for one in found)} of 100 intervals hold it.")


def check_precision(name="coverage_randomized", target=0.002):
    config = tomllib.loads(SMALL_SAMPLES.read_text(encoding="utf-8"))
    stopped = simcount.run(config | {"precision": {name: target}}, replications=100_000)
    # The one number for all cells that just meets the target in the noisiest.
    needed = (stopped[f"{name}_n"] * (stopped[f"{name}_mcse"] / target) ** 2).max()
    fixed = simcount.run(config, replications=math.ceil(needed))
    spent, otherwise = int(stopped.replicates_run.sum()), int(fixed.fits.sum())
    print(f"precision took {spent:,} replicates, against {otherwise:,}.")
    moves = ((stopped[name] - fixed[name]) / stopped[f"{name}_mcse"]).values.ravel()
    print(
        f"In their own errors, {len(moves)} estimates moved by {moves.mean():.2f} on average, "
        f"{np.sqrt((moves**2).mean()):.2f} in root mean square, and {abs(moves).max():.2f} at "
        f"most. {(abs(moves) > 1).sum()} moved by more than 1."
    )


if __name__ == "__main__":
    check_solve()
    check_precision()
