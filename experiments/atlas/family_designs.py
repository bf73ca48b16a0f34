"""Designs drawn at random for NB1, zero-inflated and hurdle models."""

import math

import numpy as np
from designs import EVENTS_PER_TERM, MEANS, ROWS_PER_TERM, SIZES, grouping, log_uniform, predictors
from scipy.special import logit

ROWS, TERMS, RATIOS, ZEROS, CLUSTERS = (40, 5000), (1, 30), (1.2, 30), (0.03, 0.6), (5, 100)
KINDS = [("nb1", None)] + [
    (family, part)
    for family in ("negbin", "poisson", "negbin", "nb1")
    for part in ("zero_inflation", "hurdle")
]


def counts(rng, family):
    """The truth's family, the log of P(Y = 0) at a mean, and the dispersion in words."""
    if family == "poisson" or rng.random() < 0.25:
        return {"family": "poisson"}, lambda mean: -mean, "Poisson"
    if family == "negbin":
        size = log_uniform(rng, *SIZES)
        truth = {"family": family, "size": size}
        return truth, lambda mean: -size * math.log1p(mean / size), f"size {size:.2g}"
    ratio = log_uniform(rng, *RATIOS)
    truth = {"family": family, "variance_ratio": ratio}
    return truth, lambda mean: -mean * math.log(ratio) / (ratio - 1), f"ratio {ratio:.2g}"


def shape(rng, log_zero, part, zeros):
    """Rows, terms and the count part's mean, with enough rows and events for that part."""
    while True:
        rows, mean = round(log_uniform(rng, *ROWS)), log_uniform(rng, *MEANS)
        passing = -math.expm1(log_zero(mean))
        counted, events = rows * (1 - zeros), rows * (1 - zeros) * mean
        if part == "hurdle":
            # Only positive counts inform it, and only by what they have above 1.
            counted *= 1 if zeros else passing
            events = counted * (mean / passing - 1)
        most = min(TERMS[1], int(counted / ROWS_PER_TERM), int(events / EVENTS_PER_TERM))
        if most:
            return rows, most if rng.random() < 0.15 else round(log_uniform(rng, 1, most)), mean


def zero_terms(rng, covariates):
    """Up to two covariates, and the true coefficients of their log odds."""
    choices = [name for name, spec in covariates.items() if len(spec.get("levels", ())) <= 4]
    names = rng.permutation(choices)[: rng.choice([0, 1, 1, 2])].tolist()
    columns = [name for name in names if name != "g"]
    if "g" in names:
        columns += [f"g[{level}]" for level in covariates["g"]["levels"][1:]]
    return names, {column: rng.normal(0, 0.5) for column in columns}


def design(seed, number):
    """A study of one cell, and what sets it apart. A third have no zeros but the family's own."""
    rng = np.random.default_rng([seed, number, 1])
    family, part = KINDS[number % len(KINDS)]
    truth, log_zero, dispersion = counts(rng, family)
    zeros = log_uniform(rng, *ZEROS) if part and rng.random() < 2 / 3 else 0
    rows, terms, mean = shape(rng, log_zero, part, zeros)
    facts = {"rows": rows, "terms": terms, "mean": mean, "dispersion": dispersion, "clusters": 0}
    if clustered := family != "poisson" and rng.random() < 0.2:
        each = rows // round(log_uniform(rng, CLUSTERS[0], min(CLUSTERS[1], rows // 2)))
        truth["clusters"] = {"rows": each, "sd": rng.uniform(0.1, 0.7)}
        facts["clusters"] = rows // each
    if rng.random() < 0.5:
        truth["exposure"] = {"dist": "lognormal", "sdlog": rng.uniform(0.2, 1)}
    covariates, coefficients = predictors(rng, terms, clustered)
    truth |= {"covariates": covariates, "fixed_design": rng.random() < 0.5}
    truth["coefficients"] = coefficients | {"Intercept": math.log(mean)}

    model = {"family": family, "formula": " + ".join(covariates) or "1", "inference": "adjusted"}
    if clustered:
        model["cluster"] = "cluster"
    if part:
        names, log_odds = zero_terms(rng, covariates)
        model[part] = " + ".join(names) or "1"
        if zeros:
            truth[part] = log_odds | {"Intercept": float(logit(zeros))}
        elif part == "hurdle":
            # The family's own zeros follow all that its mean does.
            model[part] = model["formula"] + (" + log(exposure)" if "exposure" in truth else "")
    facts |= {"zeros": zeros, "zero part": f"{part} ~ {model[part]}"[:32] if part else ""}
    # Otherwise it is only close to the truth, and a test may rightly say so.
    facts["exact"] = not clustered and not (part == "hurdle" and not zeros)
    study = {
        "seed": 1000 * seed + number,
        "categories": sorted({0, 1, *(math.ceil(mean * share) for share in (0.3, 0.7, 1.2, 2))}),
        "by": grouping(covariates),
        "truth": truth,
        "train": {"rows": rows},
        "test": {"rows": int(np.clip(rows * log_uniform(rng, 0.25, 2), 10, 200))},
        "models": {family: model},
    }
    return study, facts
