"""A user's model gets what a built-in model that does the same thing gets."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from scipy import stats

import simcount
from simcount import InputError
from tests.support import NORMAL, POISSON_TRUTH, assert_near, claims, study


class Flat:
    """The Poisson with one mean, written as a user would. Its fit returns itself."""

    def __init__(self, refuses_odd_totals=False):
        self.refuses = refuses_odd_totals

    def fit(self, train):
        if self.refuses and train.y.sum() % 2:
            raise ValueError("odd")
        self.mean = train.y.mean()
        return self

    def forecast(self, rows):
        return simcount.Forecast(np.full(len(rows), self.mean))


class Regression:
    """statsmodels' Poisson regression, with all that the protocol can use."""

    def __init__(self, formula):
        self.formula = formula

    def fit(self, train):
        self.found = smf.poisson(f"y ~ {self.formula}", train, exposure=train.exposure).fit(disp=0)
        self.coef, self.cov = self.found.params, self.found.cov_params()
        return self

    def forecast(self, rows):
        return simcount.Forecast(self.found.predict(rows, exposure=rows.exposure))


def assert_alike(result, names, **place):
    own, ours = (result[names].sel(model=model, drop=True).sel(place) for model in ("own", "ours"))
    assert all(own[name].notnull().any() for name in names)
    xr.testing.assert_allclose(own, ours, rtol=1e-6)


def config(model, kind, **changes):
    return {
        "replications": 6,
        "samples": ["test"],
        "statistics": ["coverage", "totals"],
        "truth": {"coefficients": {"Intercept": 6}},
        "train": {"rows": 2},
        "test": {"rows": 8},
        "models": {"own": model, "ours": {"family": "poisson", "formula": "1"}},
        "keep_replicates": True,
        "procedures": {"plugin": "plugin", "refitted": {"kind": kind, "refits": 100}},
    } | changes


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bootstrap", "calibrated"])
def test_refits_add_the_error_of_a_users_estimate(kind):
    """A mean of 2 rows adds half a row's variance to a row, and 4 times their own to 8 rows."""
    result = simcount.run(config(Flat(), kind)).sel(procedure="refitted")
    width = 2 * stats.norm.ppf(0.975) * np.exp(3)
    assert_near(result, "width", width * np.sqrt(1.5), sample="test", model="own")
    assert_near(
        simcount.compare(result, "width", model=("own", "ours")), "difference", 0, sample="test"
    )
    if kind == "bootstrap":
        assert_near(result, "total_width", width * np.sqrt(8 * 5), model="own")
        assert_near(simcount.compare(result, "total_width", model=("own", "ours")), "difference", 0)


def test_a_refit_that_raises_is_counted():
    procedures = {"plugin": "plugin", "refitted": {"kind": "bootstrap", "refits": 20}}
    result = simcount.run(config(Flat(True), "", procedures=procedures, statistics=["scores"]))
    result = result.sel(model="own")
    refits = 20 * result.fits.sel(status="ok").item()
    assert 0.25 * refits < result.refits_dropped.sel(procedure="refitted").item() < 0.75 * refits


def regressions(formula, **changes):
    covariates = {"x": NORMAL, "g": {"dist": "balanced", "levels": ["a", "b", "c"]}}
    truth = {"covariates": covariates, "coefficients": {"Intercept": 1, "x": 0.2, "g[b]": 0.2}}
    models = {"own": Regression(formula), "ours": {"family": "poisson", "formula": formula}}
    return study(POISSON_TRUTH | truth, models=models, replications=8, **changes)


def test_totals_and_joint_tests_in_a_study():
    hypotheses = {"groups": "g", "slopes": "x:g", "several": ["x", "g[T.b]"]}
    levels, statistics = [0.2, 0.5, 0.8, 0.95], ["totals", "coefficients"]
    result = simcount.run(
        regressions("x * g", hypotheses=hypotheses, levels=levels, statistics=statistics)
    )
    assert 0 < result.hypothesis_power.sel(model="own").mean() < 1
    names = "total_coverage total_width hypothesis_power hypothesis_true model_se coef_coverage"
    assert_alike(result, names.split())


def test_a_joint_test_needs_the_covariance():
    class Bare:
        def fit(self, train):
            self.coef = {"x": 0.0}
            return self

    with pytest.raises(InputError, match=r"no model can test it.*needs `cov`"):
        simcount.run(study(models={"own": Bare()}, hypotheses={"h": "x"}))


def test_calibration_tests_agree_once_the_fit_has_little_error():
    """A user's forecast is tested as it stands, with nothing allowed for its estimates."""
    data = claims(20_000, size=np.inf).assign(part=np.repeat(["train", "test"], [19_800, 200]))
    models = {"own": Regression("age + region"), "ours": {"family": "poisson"}}
    result = simcount.check("n ~ age + region", data, exposure="years", split="part", models=models)
    own, ours = result.z_score.sel(sample="test").values
    np.testing.assert_allclose(own, ours, atol=0.05)


@pytest.mark.slow
def test_procedures_and_coefficients_in_a_check():
    data = claims(300, size=np.inf).assign(part=np.repeat(["train", "test"], [60, 240]))
    models = {"own": Flat(), "ours": {"family": "poisson"}}
    procedures = ["conformal", {"kind": "bootstrap", "refits": 100}]
    result = simcount.check("n ~ 1", data, split="part", models=models, procedures=procedures)
    names = ["coverage", "width", "interval_score"]
    assert_alike(result, names, procedure="conformal")
    assert_alike(result, [*names, "log_score", "fold_lower", "fold_upper"], procedure="plugin")
    # The mean of 60 rows adds 4 times their own variance to the total of 240.
    widening = result.total_width.sel(procedure="bootstrap") / result.total_width.sel(
        procedure="plugin"
    )
    np.testing.assert_allclose(widening, np.sqrt(5), rtol=0.2)

    models["own"] = Regression("age + region")
    result = simcount.check("n ~ age + region", data, exposure="years", models=models)
    assert_alike(result, ["coefficient", "coefficient_se"])


def test_a_procedure_that_fails_in_a_check_costs_only_itself():
    class Choosy(Flat):
        def fit(self, train):
            assert len(train) > 150
            return super().fit(train)

    models = {"own": Choosy()}
    result = simcount.check("n ~ 1", claims(300), models=models, procedures=["conformal"]).squeeze()
    assert result.forecasts_failed.sel(procedure="conformal") == 5
    assert result.coverage.sel(sample="test").notnull().values.tolist() == [True, False, False]


def test_a_study_may_measure_only_a_refitted_forecast():
    procedures = {"refitted": {"kind": "bootstrap", "refits": 3}}
    result = simcount.run(config(Flat(), "", procedures=procedures, replications=2))
    assert result.coverage.sel(sample="test").notnull().all()


@pytest.mark.slow
def test_a_check_of_users_models_alone_has_a_report(tmp_path):
    models = {"own": Regression("age")}
    simcount.check("n ~ age", claims(100), exposure="years", models=models, out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Hanging rootogram: plugin" in page
    assert "Coefficients" in page
