"""A correct model has true coefficients however it is spelt."""

import numpy as np
import pandas as pd
import pytest

import simcount
from tests.support import NORMAL, POISSON_TRUTH, study

AGE = {"dist": "normal", "mean": 50, "sd": 10}
TRUTH = {
    "covariates": {
        "treated": {"dist": "bernoulli"},
        "age": AGE,
        "z": NORMAL,
        "g": {"dist": "categorical", "levels": ["a", "b", "c"]},
    },
    "coefficients": {"Intercept": 0, "treated": -0.3, "age": 0.02, "treated:age": 0.01},
}
LEVELS = {"coefficients": {"Intercept": 1, "g[b]": 0.2, "g[c]": 0.5}}
TIME = {"exposure": {"dist": "uniform", "low": 1, "high": 3}}
SLOPE = {"coefficients": {"Intercept": 1, "z": 0.2}}
NONE = np.nan


def config_of(formula, truth=(), **model):
    return study(
        POISSON_TRUTH | TRUTH | dict(truth),
        models={"m": {"family": "poisson", "formula": formula, **model}},
        statistics=["coefficients"],
        train={"rows": 200},
        replications=3,
        keep_replicates=True,
    )


def true_values(config):
    """As (terms, replicates): each estimate less its error."""
    result = simcount.run(config).sel(model="m")
    estimates = result.empirical_se_replicates
    return (estimates - result.bias_replicates).values


@pytest.mark.parametrize(
    ("formula", "truth", "model", "expected"),
    [
        ("treated * age", {}, {}, [0, -0.3, 0.02, 0.01]),
        ("treated * I(age - 50)", {}, {}, [1, 0.2, 0.02, 0.01]),
        ("factor(treated) * age + z", {}, {}, [0, -0.3, 0.02, 0, 0.01]),
        ("I(1 - treated) * I(age / 10)", {}, {}, [-0.3, 0.3, 0.3, -0.1]),
        ("0 + g", LEVELS, {}, [1, 1.2, 1.5]),
        ("relevel(g, ref='c')", LEVELS, {}, [1.5, -0.5, -0.3]),
        ("I(g != 'a')", {"coefficients": {"g[b]": 0.4, "g[c]": 0.4}}, {}, [0, 0.4]),
        ("z + log(exposure)", TIME | SLOPE, {"exposure": False}, [1, 0.2, 1]),
        ("z + log2(exposure)", TIME | SLOPE, {"exposure": False}, [1, 0.2, np.log(2)]),
        (
            "z + offset(log(exposure / 12))",
            TIME | SLOPE,
            {"exposure": False},
            [1 + np.log(12), 0.2],
        ),
        ("z + offset(0.5 * z)", SLOPE, {}, [1, -0.3]),
        ("z", SLOPE | {"exposure": 2}, {"exposure": False}, [1 + np.log(2), 0.2]),
        ("z", {"coefficients": {"abs(z)": 0.2}, "select": "z < 0"}, {}, [0, -0.2]),
        # With something omitted, only the truth's own terms have values.
        ("treated + z", {}, {}, [0, -0.3, NONE]),
        ("I(age - 50) + z", {}, {}, [1, 0.02, NONE]),
        ("z + exposure", TIME | SLOPE, {"exposure": False}, [1, 0.2, NONE]),
        ("log(age)", {"coefficients": {"age": 0.02}}, {}, [0, NONE]),
    ],
)
def test_true_values_by_hand(formula, truth, model, expected):
    found = true_values(config_of(formula, truth, **model))
    np.testing.assert_allclose(found, np.tile(expected, (3, 1)).T, atol=1e-10)


def test_a_rare_level_does_not_pass_for_a_spanned_one():
    truth = {
        "covariates": {"rare": {"dist": "bernoulli", "p": 1e-4}, "z": NORMAL, "w": NORMAL},
        "coefficients": {"z": 0.2, "rare:z": 1},
    }
    np.testing.assert_allclose(true_values(config_of("z + w", truth))[:, 0], [0, 0.2, NONE])


def test_centring_and_scaling_follow_each_sample():
    config = config_of("treated * scale(age)")
    for replicate, found in enumerate(true_values(config).T):
        age = simcount.simulate(config, replicate).query("sample == 'train'").age
        mean, sd = age.mean(), age.std()
        np.testing.assert_allclose(found, [0.02 * mean, 0.01 * mean - 0.3, 0.02 * sd, 0.01 * sd])


@pytest.mark.parametrize("curve", ["poly(age, 3)", "bs(age, df=5)"])
def test_a_basis_has_the_values_that_fit_the_true_means(curve):
    config = config_of(curve, {"coefficients": {"Intercept": 22, "age": 0.02, "I(age^2)": -1e-4}})
    for replicate, found in enumerate(true_values(config).T):
        rows = simcount.simulate(config, replicate).query("sample == 'train'")
        exact = simcount.fit(
            f"y ~ {curve}", rows.assign(y=rows.true_mean.round()), family="poisson"
        )
        np.testing.assert_allclose(found, pd.Series(exact.coef), atol=1e-8)


def test_a_fixed_design_is_shared_by_cells_that_differ_in_the_outcome():
    config = study(
        {"fixed_design": True, "size": "$r", "coefficients": {"x": "$b"}},
        vary={"b": [0.5, 0.6], "r": [2, 3], "copy": [1, 2]},
    )
    first, second, copy = (
        simcount.simulate(config, b=b, r=r, copy=copy)
        for b, r, copy in [(0.5, 2, 1), (0.6, 3, 1), (0.5, 2, 2)]
    )
    assert first.x.equals(second.x)
    assert not first.x.equals(copy.x)
    assert not first.x.equals(simcount.simulate(config | {"seed": 1}, b=0.5, r=2, copy=1).x)
