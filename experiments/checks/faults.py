"""Data with one planted fault, of a size that its textbook test finds 95% of the time."""

import numpy as np
import pandas as pd
from scipy.special import chdtri, chndtrinc, ndtri

# A textbook test at 5% has 95% power when its z has this mean.
TWO_SIDED, ONE_SIDED = ndtri(0.975) + ndtri(0.95), 2 * ndtri(0.95)
# The same for the test of a factor of five levels.
FOUR_DEGREES = np.sqrt(chndtrinc(chdtri(4, 0.05), 4, 0.05))
IN_THE_MEAN = ("curvature", "interaction", "exposure", "level", "drift")
KINDS = ("none", *IN_THE_MEAN, "serial", "overdispersion", "underdispersion", "zeros")
FORMULA = "y ~ x + z + g"


def rows_and_means(rng, rows, typical):
    data = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "z": rng.uniform(-1, 1, rows),
            "g": rng.choice(["a", "b", "c"], rows),
            "region": rng.choice(list("pqrst"), rows),
            "years": rng.lognormal(0, 0.5, rows),
            "day": np.arange(rows),
        }
    )
    mean = data.years * np.exp(0.3 * data.x - 0.3 * data.z + 0.3 * (data.g == "b"))
    return data, (typical * mean / mean.mean()).to_numpy()


def missing_term(data, kind):
    terms = {
        "curvature": data.x**2,
        "interaction": data.x * data.z,
        "exposure": np.log(data.years),
        "level": data.region == "q",
        "drift": data.day / len(data),
    }
    return terms[kind].to_numpy(float)


def draw(rng, mean, size):
    return rng.poisson(mean * rng.gamma(size, 1 / size, len(mean)) if size < np.inf else mean)


def with_term(rng, data, mean, size, kind):
    x = np.c_[np.ones(len(data)), data.x, data.z, data.g == "b", data.g == "c"]
    term, root = missing_term(data, kind), np.sqrt(mean / (1 + mean / size))
    term = term - x @ np.linalg.lstsq(x * root[:, None], term * root)[0]
    needed = FOUR_DEGREES if kind == "level" else TWO_SIDED
    effect = rng.choice([-1, 1]) * needed / np.linalg.norm(term * root)
    return draw(rng, mean * np.exp(effect * term), size)


def with_serial(rng, mean, size, memory=0.7):
    """Lognormal AR(1) effects, as large as the lag-1 correlation of Pearson residuals needs."""
    shared = np.sqrt(mean / (1 + mean / size))
    wanted = ONE_SIDED / np.sqrt(len(mean))
    variance = wanted / (memory * shared.mean() ** 2 - wanted * (shared**2).mean() * (1 + 1 / size))
    effects = rng.normal(size=len(mean))
    for row in range(1, len(mean)):
        effects[row] = memory * effects[row - 1] + np.sqrt(1 - memory**2) * effects[row]
    sd = np.sqrt(np.log1p(variance))
    return draw(rng, mean * np.exp(sd * effects - sd**2 / 2), size)


def with_zeros(rng, mean):
    """Van den Broek's score test, with the coefficients' part of its variance taken out."""
    chances = np.linspace(0.001, 0.6, 600)[:, None]
    fitted = np.exp(-(1 - chances) * mean)
    zero = chances + (1 - chances) * np.exp(-mean)
    shift = (zero / fitted - 1).sum(axis=1)
    null = np.sqrt((1 / fitted - 1 - (1 - chances) * mean).sum(axis=1))
    spread = np.sqrt((zero * (1 - zero) / fitted**2 - (1 - chances) * mean).sum(axis=1))
    chance = chances[np.argmax(shift > ndtri(0.95) * (null + spread)), 0]
    return rng.poisson(mean) * (rng.random(len(mean)) > chance)


def planted(rng, kind):
    """The data, and the options of a check whose model lacks only this."""
    rows = int(np.exp(rng.uniform(np.log(200), np.log(1500))))
    typical, size = np.exp(rng.uniform(0, np.log(10))), rng.choice([1.0, 4.0, np.inf])
    if kind == "zeros":
        typical = rng.uniform(0.7, 2)
    data, mean = rows_and_means(rng, rows, typical)
    family = "poisson" if size == np.inf else "negbin"
    if kind == "none":
        y = draw(rng, mean, size)
    elif kind in IN_THE_MEAN:
        y = with_term(rng, data, mean, size, kind)
    elif kind == "serial":
        y = with_serial(rng, mean, size)
    elif kind == "zeros":
        family, y = "poisson", with_zeros(rng, mean)
    elif kind == "overdispersion":
        # The score's own spread grows with the fault, so its mean must grow by as much again.
        excess = ONE_SIDED / np.sqrt((mean**2).sum() / 2)
        excess *= 1 + excess * (mean**3).sum() / (mean**2).sum() / 2
        family, y = "poisson", draw(rng, mean, 1 / excess)
    else:
        trials = np.ceil(mean / (ONE_SIDED * np.sqrt(2 / rows))).astype(int)
        family, y = "poisson", rng.binomial(trials, mean / trials)
    options = {"exposure": "years", "models": [family]}
    if kind == "level":
        options["by"] = "region"
    if kind in ("drift", "serial"):
        options["time"] = "day"
    return data.assign(y=y), options
