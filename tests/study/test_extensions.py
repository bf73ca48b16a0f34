import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import simcount
from simcount import Forecast, InputError
from tests.support import POISSON_MODEL, ROOT, assert_near, assert_same_numbers, study


class OwnPoisson:
    def fit(self, train):
        self.fitted = simcount.fit("y ~ x", train, "poisson", exposure="exposure")
        return self

    def forecast(self, rows):
        assert "y" not in rows
        return stats.poisson(self.fitted.predict(rows, "plugin").mean)


class OwnPlugin:
    def forecast(self, fit, rows, rng):
        return Forecast(fit.predict(rows).mean, fit.size)


class Unreliable:
    """Goes wrong whenever the first training count is odd."""

    def __init__(self, answer):
        self.answer = answer

    def fit(self, train):
        self.wrong = train.y[0] % 2
        return self

    def forecast(self, rows):
        return self.answer(len(rows)) if self.wrong else Forecast(np.full(len(rows), 3.0))


class Geometric:
    def __init__(self, fails=False):
        self.fails = fails

    def draw(self, rng, rows, sample):
        if self.fails and rng.random() < 0.2:
            raise RuntimeError("no data today")
        x = rng.normal(size=rows)
        return pd.DataFrame({"x": x, "y": rng.geometric(1 / (1 + np.exp(x))) - 1})

    def distribution(self, rows):
        return Forecast(np.exp(rows.x), size=1)


@pytest.mark.slow
def test_an_own_model_is_measured_like_a_built_in_one():
    config = study(
        models=POISSON_MODEL | {"own": OwnPoisson()},
        replications=12,
        statistics=["coverage", "groups", "scores"],
        procedures={"p": "plugin", "c": "conformal"},
    )
    result = simcount.run(config)
    xr.testing.assert_allclose(
        result.sel(model="own", drop=True), result.sel(model="poisson", drop=True), rtol=1e-6
    )
    assert_same_numbers(simcount.run(config, workers=1), result)


def test_an_own_procedure_is_measured_like_a_built_in_one():
    result = simcount.run(
        study(procedures={"plugin": "plugin", "own": OwnPlugin()}, replications=12, statistics=None)
    )
    xr.testing.assert_allclose(
        result.sel(procedure="own", drop=True), result.sel(procedure="plugin", drop=True)
    )


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda rows: 1 / 0, "ZeroDivisionError"),
        (lambda rows: None, "Expected a Forecast"),
        (lambda rows: Forecast(np.ones(rows + 1)), "rows, not one of shape"),
        (lambda rows: stats.poisson(np.full(rows, np.nan)), "must be finite"),
    ],
)
def test_nonsense_costs_only_its_replicate(answer, words):
    config = study(models={"own": Unreliable(answer)} | POISSON_MODEL, replications=30)
    wrong = sum(simcount.simulate(config, replicate).y[0] % 2 for replicate in range(30))
    result = simcount.run(config)
    assert 0 < wrong == result.fits.sel(model="own", status="failed")
    assert result.coverage_n.sel(sample="test").values.ravel().tolist() == [30 - wrong, 30]
    assert words in result.attrs["failures"]


def test_an_own_truth():
    config = study(train={"rows": 400}) | {
        "truth": {"custom": Geometric, "options": {"fails": True}}
    }
    result = simcount.run(config)
    assert result.fits.sel(status="failed").item() / 200 == pytest.approx(0.36, abs=0.14)
    assert "no data today" in result.attrs["failures"]
    assert_near(result, "coverage", result.coverage_exact, sample="test")
    assert_near(result, "coverage_randomized", 0.95, sample="test")


@pytest.mark.long
@pytest.mark.slow
def test_the_shipped_examples():
    result = (
        simcount.run(ROOT / "examples" / "own_models.toml", allow_code=True, replications=20)
        .sel(sample="test")
        .squeeze()
    )
    assert (result.fits.sel(status="ok") == 20).all()
    assert_near(result, "coverage_randomized", 0.9, model="zip", procedure="plugin")
    assert result.log_score.sel(procedure="plugin").idxmin() == "zip"
    assert (
        result.coverage.sel(model="boosting", procedure="plugin")
        < 0.8
        < 0.86
        < result.coverage.sel(model="boosting", procedure="conformal")
    )


def constant_model(enclosed, attribute):
    class Constant:
        scale, law = attribute, stats.poisson

        def fit(self, train):
            return self

        def forecast(self, rows):
            return self.law(np.full(len(rows), enclosed * self.scale))

    return Constant()


@pytest.mark.parametrize("settings", [(20, 1), (2, 10)])
def test_models_that_differ_only_in_their_class_share_no_work(settings, tmp_path):
    def total(*settings, **options):
        config = study(
            models={"m": constant_model(*settings)}, statistics=["totals"], replications=5
        )
        result = simcount.run(config, out=tmp_path, report=False, **options)
        return result.total_predicted.sel(sample="test").item()

    before = total(2, 1)
    stats.poisson.rvs(3)
    assert total(2, 1) == before
    with pytest.raises(InputError, match="different study"):
        total(*settings)
    assert total(*settings, overwrite=True) == 10 * before


@pytest.mark.parametrize("formula", [".", "0 + . + offset(log(exposure))"])
def test_an_own_procedure_gets_the_model_that_a_dot_stands_for(formula):
    result = simcount.run(
        study(
            {
                "clusters": {"rows": 5, "sd": 0.3},
                "exposure": {"dist": "uniform", "low": 1, "high": 2},
            },
            models={"m": {"family": "poisson", "formula": formula, "exposure": False}},
            procedures={"plugin": "plugin", "own": OwnPlugin()},
            statistics=["scores"],
            replications=5,
        )
    )
    np.testing.assert_allclose(*result.log_score.transpose("procedure", ...).values, rtol=1e-7)


def test_a_model_that_exits_costs_only_its_replicate():
    config = study(models={"m": Unreliable(lambda rows: sys.exit("gave up"))}, replications=40)
    result = simcount.run(config)
    assert 0 < result.fits.sel(status="failed") < 40
    assert "SystemExit: gave up" in result.failures


def test_results_by_a_boolean_of_an_own_truth():
    class Treated:
        def draw(self, rng, rows, sample):
            treated = rng.random(rows) < 0.5
            return pd.DataFrame({"treated": treated, "y": np.where(treated, 5, 2)})

    models = {"m": {"family": "poisson", "formula": "1"}}
    config = study(models=models, by="treated", replications=3) | {"truth": {"custom": Treated()}}
    assert simcount.run(config).stratum_observed.sel(sample="test").values.tolist() == [[2, 5]]
