import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from scipy import stats

import simcount
from simcount import Forecast, assess
from simcount.config.settings import DEFAULT_STATISTICS
from simcount.statistics import STATISTICS
from tests.support import (
    NORMAL,
    POISSON_MODEL,
    POISSON_TRUTH,
    REFERENCE,
    assert_near,
    scipy_counts,
    study,
)

EVERYTHING = [*DEFAULT_STATISTICS, "limits", "tests"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dispersion", "shift"])
def test_studies_agree_with_r(name):
    result = simcount.run(REFERENCE / "studies" / f"{name}.toml")
    for row in pd.read_csv(REFERENCE / "studies" / f"{name}.csv").to_dict("records"):
        place = {dim: at for dim, at in row.items() if dim in result[row["variable"]].dims}
        value, error = (result[row["variable"] + twin].sel(place).item() for twin in ("", "_mcse"))
        assert abs(value - row["value"]) <= 4 * np.hypot(error, row["mcse"]) + 1e-6, row


def test_the_worked_example():
    found = assess(Forecast([0.5, 1, 1.5, 2, 2.5, 3]), [0, 0, 1, 2, 4, 3])
    assert (found.total_observed, found.total_predicted) == (10, 10.5)
    assert found.total_ratio == pytest.approx(0.9524, abs=5e-5)
    assert found.frequency_observed.values.tolist() == [2, 1, 1, 2]
    np.testing.assert_allclose(
        found.frequency_expected, [1.4647, 1.6311, 1.2620, 1.6422], atol=5e-5
    )


def test_the_worked_mixture_example():
    covariates = {name: {"dist": "normal", "mean": 500, "sd": 250} for name in "abc"}
    truth = POISSON_TRUTH | {
        "covariates": covariates,
        "coefficients": {"a": 0.003, "b": 0.001, "c": 0.0006},
    }
    models = {"m": {"family": "poisson", "formula": "0 + a + b + c"}}
    rows = simcount.simulate(study(truth, train={"rows": 100_000}, test={"rows": 1}, models=models))
    assert rows.y.mean() == pytest.approx(13.8, abs=0.2)
    assert rows.y.var() == pytest.approx(187, rel=0.06)


def test_each_replicate_against_scipy_and_statsmodels():
    truth = {
        "exposure": {"dist": "uniform", "low": 1, "high": 3},
        "covariates": {"x": NORMAL, "d": {"dist": "bernoulli"}},
    }
    config = study(
        truth,
        statistics=EVERYTHING,
        keep_replicates=True,
        replications=8,
        levels=[0.8],
        categories=[0, 2, 9],
        by="d",
    )
    kept = simcount.run(config).sel(replicate=5, sample="test").squeeze()
    train, test = (rows for _, rows in simcount.simulate(config, 5).groupby("sample", sort=False))
    fit = simcount.fit("y ~ x", train, exposure="exposure")
    m, y = fit.predict(test).mean, test.y.to_numpy()
    law, true_law = scipy_counts(m, fit.size), scipy_counts(test.true_mean.to_numpy(), 3)
    lower, upper, below, at = law.ppf(0.1), law.ppf(0.9), law.cdf(y - 1), law.cdf(y)
    inside, group = (lower <= y) & (y <= upper), m.argsort().argsort() // 8

    def pit(u):
        return ((u - below) / (at - below)).clip(0, 1).mean()

    slope = (
        sm.GLM(
            y,
            sm.add_constant(np.log(m / test.exposure)),
            sm.families.Poisson(),
            exposure=test.exposure,
        )
        .fit()
        .params.iloc[1]
    )
    mean_ends = fit.predict(test).mean_interval(0.8)
    expected = {
        "coverage": inside.mean(),
        "miss_below": (y < lower).mean(),
        "miss_above": (y > upper).mean(),
        "coverage_exact": (true_law.cdf(upper) - true_law.cdf(lower - 1)).mean(),
        "coverage_claimed": (law.cdf(upper) - law.cdf(lower - 1)).mean(),
        "coverage_randomized": pit(0.9) - pit(0.1),
        "coverage_oracle": (
            true_law.cdf(true_law.ppf(0.9)) - true_law.cdf(true_law.ppf(0.1) - 1)
        ).mean(),
        "width": (upper - lower).mean(),
        "interval_score": (upper - lower + 10 * ((lower - y).clip(0) + (y - upper).clip(0))).mean(),
        "limit_coverage": (y <= law.ppf(0.8)).mean(),
        "limit_coverage_randomized": pit(0.8),
        "upper_limit": law.ppf(0.8).mean(),
        "total_observed": y.sum(),
        "total_predicted": m.sum(),
        "total_ratio": y.sum() / m.sum(),
        "total_width": np.diff(Forecast(m, fit.size).total().interval(0.8)),
        "group_observed": np.bincount(group, y) / 8,
        "group_predicted": np.bincount(group, m) / 8,
        "group_coverage": np.bincount(group, inside) / 8,
        "stratum_observed": test.groupby("d").y.mean(),
        "stratum_coverage": pd.Series(inside).groupby(test.d.to_numpy()).mean(),
        "calibration_slope": slope,
        "frequency_observed": np.histogram(y, [0, 2, 9, np.inf])[0],
        "frequency_expected": np.diff(law.cdf([[-1], [1], [8], [np.inf]]).sum(axis=1)),
        "pit": np.diff([pit(u) for u in np.linspace(0, 1, 11)]),
        "log_score": -law.logpmf(y).mean(),
        "rps": ((law.cdf(np.arange(900)[:, None]) - (y <= np.arange(900)[:, None])) ** 2).sum()
        / 40,
        "dss": ((y - m) ** 2 / law.var() + np.log(law.var())).mean(),
        "bias": fit.coef - [1, 0.4],
        "model_se": fit.se,
        "coef_coverage": abs(fit.coef - [1, 0.4]) <= 1.281552 * fit.se,
        "power": abs(fit.coef) > 1.281552 * fit.se,
        "mean_coverage": (
            (mean_ends[0] <= test.true_mean) & (test.true_mean <= mean_ends[1])
        ).mean(),
        "dispersion_bias": 1 / fit.size - 1 / 3,
    }
    for name, value in expected.items():
        np.testing.assert_allclose(
            kept[f"{name}_replicates"], np.squeeze(value), rtol=1e-6, err_msg=name
        )


def test_summaries_follow_from_the_replicates():
    result = simcount.run(
        study(
            statistics=EVERYTHING,
            keep_replicates=True,
            replications=5000,
            train={"rows": 12},
            models=POISSON_MODEL,
        )
    )
    for name in ("coverage", "log_score_gap", "width", "group_observed"):
        values = result[f"{name}_replicates"]
        xr.testing.assert_allclose(result[name], values.mean("replicate"))
        xr.testing.assert_allclose(
            result[f"{name}_mcse"], values.std("replicate", ddof=1) / np.sqrt(result[f"{name}_n"])
        )
    for name in ("width", "total_ratio", "calibration_slope"):
        xr.testing.assert_allclose(
            result[f"{name}_median"], result[f"{name}_replicates"].median("replicate"), rtol=0.002
        )
    scores = result.log_score_replicates
    xr.testing.assert_allclose(
        result.log_score_gap_replicates,
        scores.sel(sample="test", drop=True) - scores.sel(sample="train", drop=True),
    )
    errors, squares, used = result.bias_replicates, result.model_se_replicates**2, result.bias_n
    spread = errors.std("replicate", ddof=1)
    xr.testing.assert_allclose(result.rmse, np.sqrt((errors**2).mean("replicate")))
    xr.testing.assert_allclose(result.empirical_se, spread)
    xr.testing.assert_allclose(result.empirical_se_mcse, spread / np.sqrt(2 * (used - 1)))
    xr.testing.assert_allclose(
        result.model_se_mcse,
        np.sqrt(squares.var("replicate", ddof=1) / (4 * used * result.model_se**2)),
    )


@pytest.mark.long
@pytest.mark.slow
def test_monte_carlo_errors_match_the_spread_over_seeds():
    rows = {"rows": 200}
    result = simcount.run(
        study(
            vary={"copy": list(range(150))},
            statistics=EVERYTHING,
            replications=100,
            train=rows,
            test=rows,
        )
    )
    for name in (str(name).removesuffix("_mcse") for name in result if str(name).endswith("_mcse")):
        spread = result[name].std("copy", ddof=1)
        claimed = np.sqrt((result[f"{name}_mcse"] ** 2).mean("copy"))
        # The spread of 150 values is itself known to 6%. A median also has the sketch's rounding.
        slack = 0.002 * abs(result[name]).mean("copy") if name.endswith("_median") else 1e-12
        assert (abs(spread - claimed) <= 0.25 * claimed + slack).all(), name


def test_optimism_of_the_log_score_is_the_number_of_coefficients():
    names, rows = list("abcde"), {"rows": 300}
    truth = POISSON_TRUTH | {
        "covariates": dict.fromkeys(names, NORMAL),
        "coefficients": {"Intercept": 1, "a": 0.3},
    }
    models = {"m": {"family": "poisson", "formula": " + ".join(names)}}
    result = simcount.run(
        study(
            truth, models=models, train=rows, test=rows, statistics=["scores"], replications=10_000
        )
    )
    assert_near(result, "log_score_gap", 6 / 300)
    assert 300 * result.log_score_gap_mcse < 0.2


def size_at_the_boundary():
    """The dispersion test's large-sample size, where no dispersion can be estimated below 0."""
    train, test = np.meshgrid(*[stats.norm.ppf((np.arange(2000) + 0.5) / 2000)] * 2)
    ratio = train.clip(0) ** 2 + test.clip(0) ** 2 - (train + test).clip(0) ** 2 / 2
    return ((ratio > 1.96**2) | ((train < 0) & (test < -1.96))).mean()


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "family"), [(np.inf, "poisson"), (2, "negbin"), (np.inf, "negbin")]
)
def test_held_out_tests_have_their_size(size, family):
    rows, models = {"rows": 500}, {"m": {"family": family, "formula": "x"}}
    result = simcount.run(
        study(
            {"size": size},
            models=models,
            train=rows,
            test=rows,
            statistics=["tests"],
            replications=12_000,
        )
    )
    rates = result.rejection_rate.sel(sample="test").squeeze().to_series()
    expected = dict.fromkeys(rates.index, 0.05)
    if (size, family) == (np.inf, "negbin"):
        expected["dispersion"] = size_at_the_boundary()
    assert rates.to_dict() == pytest.approx(expected, abs=0.01)


def test_tests_have_power_and_say_what_passes_by_construction():
    rows = {"rows": 300}
    result = simcount.run(
        study(
            POISSON_TRUTH | {"zero_inflation": 0.2},
            models=POISSON_MODEL,
            train=rows,
            test=rows,
            statistics=EVERYTHING,
        )
    )
    rates = result.rejection_rate.squeeze()
    assert (rates.sel(test=["zeros", "frequencies", "dispersion"]) > 0.9).all()
    assert rates.sel(test="total", sample="train") == 0
    for name in ("total_ratio", "calibration_slope"):
        assert result[name].sel(sample="train").item() == pytest.approx(1)
        assert json.loads(result[name].by_construction) == [{"model": "poisson", "sample": "train"}]


def test_tied_rows_stay_in_one_group():
    found = assess(Forecast([1.0] * 7 + [5.0] * 3), [1] * 7 + [4] * 3)
    np.testing.assert_array_equal(found.group_observed.dropna("group"), [1, 4])


@pytest.mark.slow
def test_standard_errors_on_real_data():
    rng = np.random.default_rng(0)
    mean = rng.uniform(1, 9, 400)
    found = xr.concat(
        [assess(Forecast(mean), rng.poisson(mean), by=mean > 4) for _ in range(200)],
        "copy",
        combine_attrs="drop",
    )
    for name in (
        "coverage",
        "total_ratio",
        "group_observed",
        "stratum_observed",
        "calibration_slope",
        "pit",
    ):
        np.testing.assert_allclose(
            found[f"{name}_mcse"].mean("copy"), found[name].std("copy"), rtol=0.2, err_msg=name
        )


def test_compare_pairs_replicates():
    config = study(
        keep_replicates=True, procedures={"plugin": "plugin", "integrated": "integrated"}
    )
    result = simcount.run(config)
    paired = simcount.compare(result, "coverage", procedure=("integrated", "plugin")).sel(
        sample="test"
    )
    values = result.coverage_replicates.sel(sample="test").squeeze().values
    assert paired.difference.item() == pytest.approx((values[1] - values[0]).mean())
    assert paired.difference_mcse.item() == pytest.approx(
        (values[1] - values[0]).std(ddof=1) / np.sqrt(200)
    )
    with pytest.raises(simcount.InputError, match="keep_replicates"):
        simcount.compare(simcount.run(study()), "coverage", procedure=("a", "b"))


def test_every_statistic_says_what_it_is():
    assert all(len(entry.description) > 15 for entry in STATISTICS.values())


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.parametrize(("size", "family"), [(np.inf, "poisson"), (2, "negbin")])
def test_the_dispersion_test_keeps_its_size_with_many_terms(size, family):
    names, rows = [f"x{i}" for i in range(10)], {"rows": 500}
    truth = {
        "size": size,
        "covariates": dict.fromkeys(names, NORMAL),
        "coefficients": {"Intercept": 2, "x0": 0.4},
    }
    models = {"m": {"family": family, "formula": "."}}
    result = simcount.run(
        study(truth, models=models, train=rows, test=rows, statistics=["tests"], replications=8000)
    )
    assert 0.04 <= result.rejection_rate.sel(sample="test", test="dispersion") <= 0.06


def test_an_infinite_difference_has_no_error():
    procedures = {"few": {"kind": "draws", "draws": 3, "counts": "sampled"}, "plugin": "plugin"}
    config = study(
        procedures=procedures, statistics=["scores"], keep_replicates=True, replications=5
    )
    found = simcount.compare(simcount.run(config), "log_score", procedure=("few", "plugin"))
    assert np.isinf(found.difference).all()
    assert found.difference_mcse.isnull().all()
