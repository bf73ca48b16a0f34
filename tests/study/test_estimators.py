"""Users' own estimators, joint tests, and how estimators are compared."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xarray as xr
from scipy import stats

import simcount
from simcount import InputError
from tests.support import NORMAL, POISSON_TRUTH, assert_near, study

FACTOR = {"dist": "balanced", "levels": ["a", "b", "c"]}
TRUTH = POISSON_TRUTH | {
    "covariates": {"x": NORMAL, "g": FACTOR},
    "coefficients": {"Intercept": 1, "x": 0.1, "g[b]": 0.2},
}
FIGURES = "true_coefficient bias rmse empirical_se model_se coef_coverage power power_below"


def estimators(truth=TRUTH, **changes):
    return study(truth, **{"statistics": ["coefficients"], "replications": 12} | changes)


class Statsmodels:
    """It does not forecast."""

    def __init__(self, formula):
        self.formula = formula

    def fit(self, train):
        found = smf.glm(f"y ~ {self.formula}", train, family=sm.families.Poisson()).fit(tol=1e-12)
        self.coef, self.se = found.params, found.bse
        return self


@pytest.mark.parametrize("formula", ["x + g", "center(x) * C(g)", "I(x - 3)"])
def test_an_own_estimator_gets_what_the_same_built_in_one_does(formula):
    models = {"own": Statsmodels(formula), "ours": {"family": "poisson", "formula": formula}}
    result = simcount.run(estimators(models=models, replications=6))
    assert (result.fits.sel(status="ok") == 6).all()
    for name in FIGURES.split():
        assert result[name].notnull().all()
        np.testing.assert_allclose(*result[name].values, atol=1e-6)


class Binomial:
    coefficients = {"chance": 0.25, "Intercept": np.log(3)}

    def draw(self, rng, rows, sample):
        return pd.DataFrame({"y": rng.binomial(12, 0.25, rows), "z": rng.normal(size=rows)})


class Share:
    def fit(self, train):
        share = train.y.mean() / 12
        self.coef = {"chance": share, "const": np.log(12 * share), "other": 1}
        self.se = {"chance": np.sqrt(share * (1 - share) / 12 / len(train))}
        return self


@pytest.mark.slow
def test_an_own_truth_states_its_coefficients():
    models = {"share": Share(), "poisson": {"family": "poisson", "formula": "z"}}
    config = estimators(models=models, replications=300) | {"truth": {"custom": Binomial()}}
    result = simcount.run(config)
    assert result.term.values.tolist() == ["Intercept", "z", "chance", "other"]
    assert_near(result, "bias", 0, term="Intercept")
    assert_near(result, "coef_coverage", 0.95, model="share", term="chance")
    assert result.bias.sel(term=["z", "other"]).isnull().all()
    assert result.coef_coverage.sel(model="share", term="Intercept").isnull().all()
    config["truth"]["coefficients"] = {"z": 0}
    assert simcount.run(config, replications=2).true_coefficient.sel(model="poisson", term="z") == 0


def test_a_term_that_the_first_fit_lacked_is_named():
    class Selecting:
        def fit(self, train):
            self.coef = {"x": 0} | ({"late": 1} if train.x[0] != first else {})
            return self

    first = simcount.simulate(estimators()).x[0]
    assert "lacked 'late'" in simcount.run(estimators(models={"m": Selecting()})).failures


def test_joint_tests_are_likelihood_ratios_under_profile():
    models = {
        "full": {"family": "poisson", "formula": "x * g", "inference": "profile"},
        "short": {"family": "poisson", "formula": "x"},
    }
    hypotheses = {"groups": "g + g:x", "slopes": "x:g"}
    config = estimators(models=models, hypotheses=hypotheses, levels=[0.5, 0.9])
    result = simcount.run(config)
    ratios = []
    for replicate in range(12):
        rows = simcount.simulate(config, replicate).query("sample == 'train'")
        full, short = (smf.poisson(f, rows).fit(disp=0).llf for f in ("y ~ x * g", "y ~ x"))
        ratios.append(2 * (full - short))
    expected = (stats.chi2.cdf(ratios, 4)[:, None] > [0.5, 0.9]).mean(axis=0)
    np.testing.assert_allclose(
        result.hypothesis_power.sel(model="full", hypothesis="groups"), expected
    )
    assert result.hypothesis_true.sel(model="full").values.tolist() == [0, 1]
    assert result.hypothesis_power.sel(model="short").isnull().all()
    with pytest.raises(InputError, match=r"hypotheses\.h: no model can test it.*no term 'w'"):
        simcount.run(config | {"hypotheses": {"h": "w"}})


def test_a_varied_setting_may_be_called_hypothesis(tmp_path):
    simcount.run(estimators(vary={"hypothesis": ["null", "other"]}), out=tmp_path, report=False)
    assert list(pd.read_csv(tmp_path / "summary.csv"))[:2] == ["hypothesis", "variable"]


@pytest.mark.parametrize(
    ("statistic", "ratio", "name", "true"),
    [
        ("empirical_se", False, "relative_precision", 1.25),
        ("empirical_se", False, "difference", 1 - np.sqrt(1.25)),
        ("rmse", True, "ratio", np.sqrt(2 / 2.25)),
    ],
)
def test_spreads_are_compared_with_the_right_error(statistic, ratio, name, true):
    shared, extra = np.random.default_rng(0).laplace(0, np.sqrt(0.5), (2, 1000, 1000))
    values = 1 + np.stack([shared, shared + extra / 2])
    values[0, :, :100] = np.nan
    kept = xr.DataArray(values, {"model": ["a", "b"]}, ("model", "study", "replicate"))
    result = kept.to_dataset(name=f"{statistic}_replicates")
    found = simcount.compare(result, statistic, model=("a", "b"), ratio=ratio)
    assert (found[f"{name}_n"] == 900).all()
    assert found[name].mean() == pytest.approx(
        true, abs=4 * found[name].std().item() / np.sqrt(1000)
    )
    assert found[f"{name}_mcse"].mean() == pytest.approx(found[name].std().item(), rel=0.08)
