"""False alarms for right forecasts that came with no fit, on random designs.

python experiments/atlas/given.py [DESIGNS REPLICATES] writes results/atlas_given.md.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from page import written
from scipy import stats

from simcount import Forecast, assess, findings

DESIGNS, REPLICATES = 20, 25
HUB = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99]


def law_of(mean, size):
    return stats.nbinom(size, size / (size + mean))


def shared_draws(rng, mean, size, count):
    """The rows of each share an error of level, with sd 0.2."""
    level = rng.lognormal(0, 0.2, (count, 1))
    return rng.negative_binomial(size, size / (size + mean * level))


def cases(rng, mean, size):
    """Right forecasts of each form, with counts that follow them."""
    law = law_of(mean, size)
    yield "mean and size", Forecast(mean, size), law.rvs(random_state=rng)
    yield "cdf", Forecast.from_distribution(law), law.rvs(random_state=rng)
    for count in (5, 200):
        draws = law.rvs((count + 1, len(mean)), random_state=rng)
        yield f"{count} draws", Forecast.from_samples(draws[1:]), draws[0]
    draws = shared_draws(rng, mean, size, 51)
    yield "50 joint draws", Forecast.from_samples(draws[1:]), draws[0]
    for given in (HUB, np.array([0.1, 0.5, 0.9])):
        forecast = Forecast.from_quantiles(given, law.ppf(given[:, None]))
        yield f"{len(given)} quantiles", forecast, law.rvs(random_state=rng)


def rejections(design, replicates):
    rng = np.random.default_rng(design)
    rows, typical, size = np.exp(rng.uniform(np.log([10, 0.05, 0.5]), np.log([2000, 50, 100])))
    mean = typical * rng.lognormal(0, 0.6, round(rows))
    time = np.arange(len(mean))
    for _ in range(replicates):
        for form, forecast, counts in cases(rng, mean, size):
            found = assess(forecast, counts, by=time % 4, time=time)
            rejected, faulted = found.p_value.to_series() < 0.05, findings(found).kind != "note"
            yield {"form": form, **rejected, "any finding": faulted.any()}


def main(designs=DESIGNS, replicates=REPLICATES):
    found = pd.DataFrame(row for design in range(designs) for row in rejections(design, replicates))
    blocks = [
        "# False alarms for forecasts that come with no fit",
        f"""Right forecasts of [each form](../docs/given.md), on {designs} designs drawn at random,
        with 10 to 2,000 rows, means from 0.05 to 50 and sizes from 0.5 to 100. Each has
        {replicates} samples, so a rate of 5% has a Monte Carlo error of
        {22 / np.sqrt(designs * replicates):.1f} points. The table gives the percentage of samples
        in which each test rejects at 5%, and in which `findings` names any fault. A test that has
        no result does not reject.""",
        (100 * found.groupby("form", sort=False).mean()).reset_index(),
        f"By `python experiments/atlas/given.py {designs} {replicates}`.",
    ]
    page = Path(__file__).parents[2] / "results" / "atlas_given.md"
    page.write_text("\n\n".join(map(written, blocks)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
