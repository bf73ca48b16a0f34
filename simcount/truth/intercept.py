"""The intercept that gives a stated mean count."""

import math

import numpy as np
from scipy.special import logsumexp

from simcount.config.population import EXPOSURE, Population
from simcount.data.design import INTERCEPT
from simcount.errors import InputError
from simcount.truth.coefficients import parse_term
from simcount.truth.configured import Configured
from simcount.truth.table import OwnRows

_MOST_STEPS = 200


def has_intercept(population: Population) -> bool:
    return any(not parse_term(term) for term in population.coefficients)


def with_intercept(population: Population, intercept: float) -> Population:
    coefficients = {INTERCEPT: intercept} | population.coefficients
    return population.model_copy(update={"coefficients": coefficients, "mean_count": None})


def solve_intercept(population: Population, table: OwnRows | None, design_key: str) -> float:
    """The b0 at which the expected count, over covariates and exposures, is `mean_count`."""
    assert population.mean_count
    target = population.mean_count
    without = Configured(population, table, "", design_key)
    if has_intercept(population):
        raise InputError("mean_count: it sets the intercept. Remove one of the two.")
    rows = without.sampler.representative_rows()
    exposure = np.asarray(rows[EXPOSURE])
    predictor = without.coefficients.predictor(rows, (1, exposure.size))
    with np.errstate(all="ignore"):
        intercept = math.log(target) - float(logsumexp(predictor, b=exposure / exposure.size))
    if not math.isfinite(intercept):
        raise InputError("mean_count: a true term is undefined, or no row has any exposure.")
    # That is the answer unless the truth has a zero part. The log mean count is then convex in the
    # intercept, and secants find the rest.
    step, last_gap = 0.0, 0.0
    for _ in range(_MOST_STEPS):
        truth = Configured(with_intercept(population, intercept), table, "", design_key)
        gap = math.log(target / truth.expected_counts(rows).mean())
        slope = (last_gap - gap) / step if step else 1.0
        step, last_gap = min(gap / max(slope, 0.01), 5.0), gap
        intercept += step
        if abs(gap) < 1e-9:
            return intercept
        if intercept + predictor.max() < -200:
            break
    raise InputError(f"mean_count: no intercept gives a mean count of {target:g}.")
