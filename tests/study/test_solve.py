import math

import numpy as np
import pytest
from scipy.stats import norm

import simcount
from simcount import InputError
from simcount.study.crossing import Estimate, Search
from tests.support import POISSON_MODEL, POISSON_TRUTH, study

Z = norm.ppf(0.975) + norm.ppf(0.9)


def trial(**changes):
    return {
        "truth": {
            "family": "negbin",
            "size": 2,
            "covariates": {"arm": {"dist": "balanced"}},
            "coefficients": {"Intercept": "log(5)", "arm": "log(0.7)"},
        },
        "train": {"rows": "$n"},
        "models": {"negbin": {"family": "negbin", "formula": "arm"}},
    } | changes


def test_the_size_of_a_trial_is_the_closed_form():
    found = simcount.solve(trial(), "n", "power", 0.9, between=(20, 5000), term="arm")
    closed_form = 2 * (1 / 5 + 1 / 3.5 + 2 / 2) * (Z / math.log(0.7)) ** 2
    assert found.value == pytest.approx(closed_form, rel=0.03)
    assert 0.98 * found.value <= found.lower < found.value < found.upper <= 1.02 * found.value
    assert found.replications < 40_000


def test_any_number_in_one_cell_whatever_the_workers():
    config = trial(vary={"n": [400, 100], "rate": [1, 2]}, levels=[0.9, 0.95])
    config["truth"] |= POISSON_TRUTH | {"coefficients": {"Intercept": "log($rate)"}}
    config["models"] |= {"poisson": {"family": "poisson", "formula": "1"}}
    place = {"between": (1, 200), "n": 100, "model": "poisson"}
    one, three = (
        simcount.solve(config, "rate", "model_se", 0.035, workers=workers, **place)
        for workers in (1, 3)
    )
    assert one == three
    assert one.value == pytest.approx(1 / (100 * 0.035**2), rel=0.005)


@pytest.mark.slow
def test_the_rows_at_which_plug_in_coverage_is_enough():
    config = study(POISSON_TRUTH, train={"rows": "$n"}, models=POISSON_MODEL)
    found = simcount.solve(
        config, "n", "coverage_randomized", 0.93, between=(8, 500), tolerance=0.05
    )
    at_ends = config | {"vary": {"n": [int(found.lower), math.ceil(found.upper)]}}
    low, high = simcount.run(at_ends, replications=40_000).coverage_randomized.sel(sample="test")
    assert low < 0.93 < high


def power(rng, effect):
    def measure(value, replicates):
        share = rng.binomial(replicates, norm.cdf(effect(value) - 1.959964)) / replicates
        return Estimate(share, math.sqrt(share * (1 - share) / (replicates - 1)), replicates)

    return measure


def coverage(rng, deficit):
    def measure(value, replicates):
        error = 0.03 / math.sqrt(replicates)
        return Estimate(0.95 - deficit(value) + error * rng.normal(), error)

    return measure


@pytest.mark.parametrize(
    ("kind", "curve", "target", "bounds", "whole", "answer"),
    [
        (power, lambda n: Z * math.sqrt(n / 300), 0.9, (20, 5000), True, 300),
        (power, lambda n: Z * math.sqrt(n / 300), 0.9, (20, 315), True, 300),
        (power, lambda n: Z * math.sqrt(n / 7.4), 0.9, (2, 100), True, 7.4),
        (power, lambda b: Z * b / -0.3, 0.9, (-20, 0), False, -0.3),
        (power, lambda ratio: Z * math.log(ratio, 0.97), 0.9, (0.1, 1), False, 0.97),
        (coverage, lambda n: 0.7 / n, 0.94, (10, 2000), True, 70),
    ],
)
def test_the_interval_covers_a_known_crossing(kind, curve, target, bounds, whole, answer):
    measure = kind(np.random.default_rng(0), curve)
    found = [
        Search(measure, target, bounds, whole, 0.02, 10**7, ("", "")).run() for _ in range(100)
    ]
    assert sum(one.lower <= answer <= one.upper for one in found) >= 89
    assert all(one.upper - one.lower <= 0.04 * abs(one.value) for one in found)


@pytest.mark.parametrize("bounds", [(20, 100), (20, 285), (315, 900)])
def test_a_target_that_is_not_between_the_bounds(bounds):
    measure = power(np.random.default_rng(0), lambda n: Z * math.sqrt(n / 300))
    with pytest.raises(InputError, match=r"0\.9 is not between the bounds .*: power is 0"):
        Search(measure, 0.9, bounds, True, 0.02, 10**7, ("n", "power")).run()


@pytest.mark.parametrize(
    ("arguments", "keywords", "words"),
    [
        (("n", "power", 0.9), {"term": "arm", "between": (20, 40)}, "not between the bounds"),
        (("n", "power", 0.9), {}, "Say which value of 'term' to use: 'Intercept', 'arm'"),
        (("n", "power", 0.9), {"term": "x"}, "term is never 'x'"),
        (("n", "power", 0.9), {"terms": "arm"}, "Did you mean 'term'"),
        (("n", "powr", 0.9), {"term": "arm"}, "Did you mean 'power'"),
        (("n", "power", "high"), {"term": "arm"}, "finite number"),
        (("n", "power", 0.9), {"term": "arm", "between": (500, 20)}, "the lower first"),
        (("n", "power", 0.9), {"term": "arm", "between": (0, 20)}, "train.rows"),
        (("n", "power", 0.9), {"term": "arm", "between": (1, 20)}, "a value in 0 of 128"),
        (("k", "power", 0.9), {"term": "arm"}, r"Nothing in the study depends on \$k"),
    ],
)
def test_mistakes(arguments, keywords, words):
    with pytest.raises(InputError, match=words):
        simcount.solve(trial(vary={"n": [30]}), *arguments, **{"between": (20, 500)} | keywords)
