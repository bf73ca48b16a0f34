"""Designs drawn at random for a random intercept, whose test rows are in seen or new clusters."""

import math

import numpy as np
from designs import EVENTS_PER_TERM, ROWS_PER_TERM, SIZES, grouping, log_uniform, predictors

CLUSTERS, ROWS_EACH, TERMS, MEANS, SDS = (6, 50), (2, 30), (1, 12), (0.2, 1000), (0.1, 1)


def shape(rng):
    """Clusters, the rows in each, terms and the mean count."""
    while True:
        clusters, each, terms = (round(log_uniform(rng, *r)) for r in (CLUSTERS, ROWS_EACH, TERMS))
        mean, rows = log_uniform(rng, *MEANS), clusters * each
        if rows >= ROWS_PER_TERM * terms and rows * mean >= EVENTS_PER_TERM * terms:
            return clusters, each, terms, mean


def design(seed, number):
    """A study of one cell whose model is right, and what sets it apart."""
    rng = np.random.default_rng([seed, number, 2])
    clusters, each, terms, mean = shape(rng)
    rows, sd, seen = clusters * each, rng.uniform(*SDS), bool(number % 2)
    size = math.inf if rng.random() < 0.5 else log_uniform(rng, *SIZES)
    sizes = [each - each // 2, each + each // 2] if rng.random() < 0.5 else [each]
    truth = {"family": "negbin", "size": size, "mean_count": mean}
    truth |= {"clusters": {"rows": sizes, "sd": sd}, "fixed_design": rng.random() < 0.5}
    if rng.random() < 0.5:
        truth["exposure"] = {"dist": "lognormal", "sdlog": rng.uniform(0.2, 1)}
    truth["covariates"], truth["coefficients"] = predictors(rng, terms, clustered=True)

    family = "poisson" if size == math.inf and rng.random() < 0.7 else "negbin"
    formula = " + ".join([*truth["covariates"], "(1 | cluster)"])
    new_rows = int(np.clip(rows * log_uniform(rng, 0.25, 2), 10, 60))
    new_sizes = round(log_uniform(rng, 1, min(each, new_rows // 2)))
    study = {
        "seed": 1000 * seed + number,
        "categories": sorted({0, 1, *(math.ceil(mean * share) for share in (0.3, 0.7, 1.2, 2))}),
        "by": grouping(truth["covariates"]),
        "truth": truth,
        "train": {"rows": rows},
        "test": {"rows": new_rows, "clusters": {"rows": new_sizes, "sd": sd, "same": seen}},
        "models": {family: {"family": family, "formula": formula, "inference": "adjusted"}},
    }
    facts = {"rows": rows, "terms": terms, "mean": mean, "size": size, "clusters": clusters}
    return study, facts | {"sd": sd, "test rows": "seen" if seen else "new"}
