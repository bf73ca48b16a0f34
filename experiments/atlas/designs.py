"""Designs drawn at random from the whole range on which the defaults claim to hold."""

import math

import numpy as np

ROWS, TERMS, MEANS, SIZES, CLUSTERS = (12, 5000), (1, 100), (0.05, 1e4), (0.3, 30), (5, 200)
ROWS_PER_TERM, EVENTS_PER_TERM = 4, 8
# Each distribution of a numeric covariate, with its standard deviation.
NUMERIC = [
    ({"dist": "normal"}, 1),
    ({"dist": "uniform", "low": -1, "high": 1}, 0.58),
    ({"dist": "bernoulli", "p": 0.3}, 0.46),
    ({"dist": "gamma", "shape": 4, "scale": 0.5}, 1),
]


def log_uniform(rng, low, high):
    """A tenth of the draws lie at each end, since that is where things break."""
    return float(low * (high / low) ** np.clip(rng.uniform(-0.125, 1.125), 0, 1))


def shape(rng):
    """Rows, terms and the mean count."""
    while True:
        rows = round(log_uniform(rng, *ROWS))
        most = min(TERMS[1], rows // ROWS_PER_TERM)
        terms = most if rng.random() < 0.2 else round(log_uniform(rng, 1, most))
        mean = log_uniform(rng, *MEANS)
        if rows * mean >= EVENTS_PER_TERM * terms:
            return rows, terms, mean


def factor(rng, levels):
    names = [f"g{level}" for level in range(levels)]
    if rng.random() < 0.5:
        return {"dist": "balanced", "levels": names}
    shares = rng.dirichlet(np.full(levels, 3.0))
    return {
        "dist": str(rng.choice(["balanced", "categorical"])),
        "levels": names,
        "p": shares.tolist(),
    }


def predictors(rng, terms, clustered):
    """Covariates and coefficients for all but the intercept."""
    covariates, coefficients, left = {}, {}, terms - 1
    if clustered and left:
        covariates["arm"] = {"dist": "balanced", "per": "cluster"}
        coefficients["arm"], left = 0.0, left - 1
    levels = int(rng.choice([0, rng.integers(left + 1), left]))
    # The standard deviation that the factor, and all the numbers, give to the log mean.
    spread = rng.uniform(0, 0.6)
    if levels:
        covariates["g"] = factor(rng, levels + 1)
        effects = rng.normal(0, spread, levels + 1)
        coefficients |= {f"g[g{k}]": effects[k] - effects[0] for k in range(1, levels + 1)}
    for k in range(left - levels):
        covariates[f"x{k}"], sd = NUMERIC[rng.integers(len(NUMERIC))]
        coefficients[f"x{k}"] = rng.choice([-1, 1]) * spread / sd / math.sqrt(left - levels)
    return covariates, coefficients


def grouping(covariates):
    """What to take totals by."""
    if len(covariates.get("g", {}).get("levels", range(99))) <= 12:
        return "g"
    if "arm" in covariates:
        return "arm"
    return "x0 > 0.5" if "x0" in covariates else None


def design(seed, number):
    """A study of one cell whose models are right, and what sets it apart."""
    rng = np.random.default_rng([seed, number])
    rows, terms, mean = shape(rng)
    size = math.inf if rng.random() < 0.3 else log_uniform(rng, *SIZES)
    truth = {"family": "negbin", "size": size, "mean_count": mean}
    facts = {"rows": rows, "terms": terms, "mean": mean, "size": size, "clusters": 0}
    if clustered := rng.random() < 0.3:
        each = rows // round(log_uniform(rng, CLUSTERS[0], min(CLUSTERS[1], rows // 2)))
        sizes = [each - each // 2, each + each // 2] if rng.random() < 0.5 else [each]
        truth["clusters"] = {"rows": sizes, "sd": rng.uniform(0.1, 0.7)}
        facts["clusters"] = rows // each
    if rng.random() < 0.5:
        truth["exposure"] = {"dist": "lognormal", "sdlog": rng.uniform(0.2, 1)}
    truth["covariates"], truth["coefficients"] = predictors(rng, terms, clustered)
    truth["fixed_design"] = rng.random() < 0.5
    facts["levels"] = len(truth["covariates"].get("g", {}).get("levels", []))

    model = {"formula": " + ".join(truth["covariates"]) or "1", "inference": "adjusted"}
    if clustered:
        model["cluster"] = "cluster"
    families = ["negbin", "poisson"] if size == math.inf else ["negbin"]
    study = {
        "seed": 1000 * seed + number,
        "categories": sorted({0, 1, *(math.ceil(mean * share) for share in (0.3, 0.7, 1.2, 2))}),
        "by": grouping(truth["covariates"]),
        "truth": truth,
        "train": {"rows": rows},
        "test": {"rows": int(np.clip(rows * log_uniform(rng, 0.25, 2), 10, 1000))},
        "models": {family: {"family": family, **model} for family in families},
    }
    return study, facts
