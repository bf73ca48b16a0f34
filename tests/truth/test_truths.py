import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simcount
from simcount import Forecast
from simcount.study.planner import plan_study
from simcount.study.sources import open_study
from tests.support import (
    NORMAL,
    POISSON_MODEL,
    POISSON_TRUTH,
    assert_near,
    assert_same_numbers,
    claims,
    study,
)

FLAT = {"coefficients": {"Intercept": np.log(6)}}
FAMILIES = {
    "poisson": (POISSON_TRUTH, 6),
    "negbin": ({"size": 2}, 6 + 18),
    "huge size": ({"size": 1e17}, 6),
    "nb1": ({"family": "nb1", "size": None, "variance_ratio": 2.5}, 15),
    "underdispersed": ({"family": "underdispersed", "size": None, "variance_ratio": 0.4}, 2.4),
    "zero-inflated": (POISSON_TRUTH | {"zero_inflation": 0.25}, 4.5 * (1 + 0.25 * 6)),
    "clustered": (POISSON_TRUTH | {"clusters": {"rows": 2, "sd": 0.5}}, 6 + 36 * np.expm1(0.25)),
    "everything": (
        {"size": 4, "zero_inflation": 0.25, "clusters": {"rows": 2, "sd": 0.3}},
        4.5 + 0.75 * 36 * 1.25 * np.exp(0.09) - 4.5**2,
    ),
}


def rows_of(truth, rows=100_000, **changes):
    return simcount.simulate(study(truth, train={"rows": rows}, test={"rows": 1}, **changes)).query(
        "sample == 'train'"
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_counts_have_the_stated_moments(family):
    truth, variance = FAMILIES[family]
    rows = rows_of(truth | FLAT, 400_000)
    assert rows.y.mean() == pytest.approx(rows.true_mean.mean(), rel=0.006)
    assert rows.y.var() == pytest.approx(variance, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_the_true_distribution_is_calibrated(family):
    plan = plan_study(open_study(study(FAMILIES[family][0], train={"rows": 100_000})))
    sample = plan.cells[0].truths({})["train"].sample(0, 1)
    found = simcount.assess(
        Forecast.wrap(sample.distribution),
        sample.y[0],
        levels=[0.5, 0.95],
        statistics=["coverage", "pit", "frequencies"],
    )
    errors = 4 * np.sqrt(2 if "clusters" in FAMILIES[family][0] else 1)
    assert_near(found, "coverage_randomized", found.level, errors)
    assert_near(found, "coverage", found.coverage_claimed, errors)
    assert_near(found, "pit", 0.1, errors)
    assert_near(found, "frequency_observed", found.frequency_expected, errors)


@pytest.mark.parametrize("family", FAMILIES)
def test_exact_coverage_is_what_coverage_estimates(family):
    result = simcount.run(
        study(FAMILIES[family][0], replications=1000, models=POISSON_MODEL, levels=[0.8])
    )
    assert_near(result, "coverage", result.coverage_exact, sample="test")
    assert (result.coverage_oracle >= 0.8).all()


def test_oracle_coverage_has_a_closed_form():
    result = simcount.run(
        study({"size": 2, "coefficients": {"Intercept": np.log(2)}}, replications=3)
    )
    assert result.coverage_oracle.item() == pytest.approx(stats.nbinom.cdf(7, 2, 0.5))


MARGINALS = [
    ({"dist": "normal", "mean": 2, "sd": 3}, stats.norm(2, 3)),
    ({"dist": "uniform", "low": -1, "high": 4}, stats.uniform(-1, 5)),
    ({"dist": "lognormal", "meanlog": 1, "sdlog": 0.5}, stats.lognorm(0.5, scale=np.e)),
    ({"dist": "gamma", "shape": 2, "scale": 3}, stats.gamma(2, scale=3)),
    ({"dist": "t", "df": 4, "location": 1, "scale": 2}, stats.t(4, 1, 2)),
    ({"dist": "poisson", "mean": 3}, stats.poisson(3)),
    ({"dist": "bernoulli", "p": 0.3}, stats.bernoulli(0.3)),
]


@pytest.mark.parametrize("correlation", [[], [{"covariates": ["x", "z"], "rho": 0.6}]])
@pytest.mark.parametrize(("spec", "law"), MARGINALS)
def test_covariates_have_their_marginals(spec, law, correlation):
    rows = rows_of(
        FLAT | {"covariates": {"x": spec, "z": NORMAL}, "correlation": correlation}, 40_000
    )
    points = law.ppf([0.1, 0.5, 0.9])
    np.testing.assert_allclose(
        (rows.x.to_numpy()[:, None] <= points).mean(axis=0), law.cdf(points), atol=0.01
    )
    assert (rows.x.corr(rows.z) > 0.4) == bool(correlation)


def test_a_copula_gives_its_rank_correlation():
    covariates = {"x": {"dist": "gamma", "shape": 1}, "z": {"dist": "uniform"}}
    rows = rows_of(
        FLAT
        | {
            "covariates": covariates,
            "correlation": {"covariates": ["x", "z"], "matrix": [[1, -0.5], [-0.5, 1]]},
        }
    )
    assert rows.x.corr(rows.z, "spearman") == pytest.approx(6 / np.pi * np.arcsin(-0.25), abs=0.01)


def test_the_true_mean_is_its_formula():
    covariates = {
        "x": {"dist": "grid", "low": 1, "high": 2},
        "g": {"dist": "categorical", "levels": ["a", "b", "c"], "p": [0.2, 0.3, 0.5]},
    }
    coefficients = {"Intercept": 0.5, "log(x)": 2, "g[b]": -1, "x : g[T.c]": 0.25}
    rows = rows_of(
        {"covariates": covariates, "coefficients": coefficients, "exposure": {"dist": "lognormal"}},
        20_000,
    )
    expected = (
        rows.exposure * np.exp(0.5 - (rows.g == "b") + 0.25 * rows.x * (rows.g == "c")) * rows.x**2
    )
    np.testing.assert_allclose(rows.true_mean, expected)
    np.testing.assert_allclose(rows.x, np.linspace(1, 2, 20_000))
    np.testing.assert_allclose(
        rows.g.value_counts(normalize=True, sort=False), [0.2, 0.3, 0.5], atol=0.015
    )


def test_a_selection_rule_gives_the_conditional_distribution():
    config = study(
        {"exposure": {"dist": "uniform"}},
        test={"rows": 20_000, "select": "x > 1 and exposure < 0.5"},
    )
    test = simcount.simulate(config).query("sample == 'test'")
    assert (len(test), test.x.min() > 1, test.exposure.max() < 0.5) == (20_000, True, True)
    assert test.x.mean() == pytest.approx(stats.norm.pdf(1) / stats.norm.sf(1), abs=0.015)


@pytest.mark.parametrize("fixed", [True, False])
def test_a_fixed_design(fixed):
    first, later = (
        simcount.simulate(study({"fixed_design": fixed}), replicate) for replicate in (0, 5000)
    )
    assert first.x.equals(later.x) == fixed
    assert not first.y.equals(later.y)


def test_rows_from_a_table_can_travel_with_the_result(tmp_path):
    data = claims(50)
    data.to_csv(tmp_path / "rows.csv", index=False)
    truth = {
        "table": {"path": tmp_path / "rows.csv", "exposure": "years"},
        "covariates": {},
        "coefficients": {"age": 0.02, "region[north]": 0.3},
    }
    config = study(
        truth, models={"m": {"family": "negbin", "formula": "age + region"}}, by="region"
    )
    drawn = simcount.simulate(config, 3)
    assert set(zip(drawn.age, drawn.region, drawn.exposure, strict=True)) <= set(
        zip(data.age, data.region, data.years, strict=True)
    )
    result = simcount.run(config | {"keep_table_rows": True}, out=tmp_path / "out", report=False)
    (tmp_path / "rows.csv").unlink()
    assert_same_numbers(simcount.run(tmp_path / "out" / "result.nc"), result)
    config["truth"]["table"] = {"data": data, "exposure": "years"}
    pd.testing.assert_frame_equal(simcount.simulate(config, 3), drawn)


def test_true_coefficients():
    truth = {
        "zero_inflation": 0.2,
        "covariates": {"x": NORMAL, "z": NORMAL, "w": NORMAL},
        "coefficients": {"Intercept": 1, "x:z": 0.2, "I(x ** 2)": -0.1},
    }
    models = {
        "whole": {"family": "negbin", "formula": "z:x + I(x^2) + w"},
        "partial": {"family": "negbin", "formula": "w + x:z"},
    }
    result = simcount.run(
        study(
            truth, models=models, train={"rows": 4000}, statistics=["coefficients"], replications=50
        )
    )
    assert result.term.values.tolist() == ["Intercept", "I(x^2)", "w", "z:x"]
    assert_near(result, "bias", 0, model="whole")
    assert result.bias.sel(model="partial").notnull().values.tolist() == [True, False, False, True]
    assert result.empirical_se.sel(model="partial", term="w").notnull()


def test_a_model_that_ignores_exposure_misses_its_change():
    models = {
        name: POISSON_MODEL["poisson"] | {"exposure": used}
        for name, used in (("aware", True), ("unaware", False))
    }
    result = simcount.run(
        study(models=models, test={"exposure": 2}, train={"rows": 2000}, statistics=["totals"])
    )
    np.testing.assert_allclose(result.total_ratio.sel(sample="test"), [1, 2], rtol=0.02)


def test_tables_can_be_varied_and_stood_for_by_a_dot():
    tables = {
        name: {"data": pd.DataFrame({"z": values})}
        for name, values in (("a", [1, 2]), ("b", [3, 4]))
    }
    config = study({"table": "$t", "coefficients": {"z": 0.1}}, vary={"t": tables})
    assert set(simcount.simulate(config, t="b").z) == {3, 4}
    config = study(
        {"table": tables["a"] | {"columns": ["z"]}},
        models={"m": {"family": "poisson", "formula": "."}},
        statistics=["coefficients"],
        replications=2,
    )
    assert simcount.run(config).term.values.tolist() == ["Intercept", "x", "z"]


@pytest.mark.parametrize(
    "truth",
    [
        {"covariates": {"x": {"dist": "grid"}}},
        {"covariates": {}, "table": {"data": {"x": np.arange(8)}, "resample": False}},
    ],
)
def test_selection_never_repeats_a_fixed_design(truth):
    with pytest.raises(simcount.InputError, match="would repeat"):
        simcount.simulate(study(truth | {"select": "x > 0.5"}, train={"rows": 8}))
