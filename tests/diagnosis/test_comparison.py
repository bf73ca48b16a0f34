"""Which model a check recommends, and the rows and summaries behind that."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simcount
from simcount import InputError
from simcount.cli import main
from tests.support import claims

FORMULA = "n ~ age + region"
DATA = claims(900).assign(split=["train", "train", "test"] * 300)


def check(data=DATA, formula=FORMULA, **options):
    return simcount.check(formula, data, exposure="years", **options)


@pytest.mark.parametrize("truth", ["poisson", "negbin", "nb1", "zero_inflated"])
@pytest.mark.slow
def test_the_true_family_is_recommended(truth):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=1500)})
    mean = np.exp(1.5 + 0.7 * data.x)
    size = {"poisson": 1e9, "nb1": mean / 2}.get(truth, 3)
    data["y"] = rng.poisson(mean * rng.gamma(size, 1 / size, 1500))
    if truth == "zero_inflated":
        data["y"] *= rng.random(1500) > 0.25
    result = simcount.check("y ~ x", data)
    assert result.attrs["recommended"] == truth
    assert set(simcount.findings(result).model) == {"", *result.model.values}


class Average:
    def fit(self, train):
        self.rate = train.y.sum() / train.exposure.sum()
        return self

    def forecast(self, rows):
        return stats.nbinom(2, 2 / (2 + self.rate * rows.exposure.to_numpy()))


class Broken:
    def fit(self, train):
        raise RuntimeError("no luck")


def test_own_formulas_and_objects_compete_and_a_failure_ends_nothing():
    models = {
        "small": {"family": "negbin", "formula": "1"},
        "right": {"family": "negbin"},
        "unexposed": {"family": "negbin", "exposure": False},
        "collinear": {"family": "poisson", "formula": "age + I(2 * age)"},
        "average": Average(),
        "broken": Broken(),
    }
    result = check(models=models)
    found = simcount.findings(result)
    assert result.attrs["recommended"] == "right"
    assert "no luck" in found.query("model == 'broken'").text.item()
    assert "collinear" in found.query("model == 'collinear'").text.item()
    assert found.query("model == 'unexposed'").kind.iloc[0] == "exposure"
    scores = result.log_score.sel(sample="test", procedure="plugin").to_series()
    assert scores.isna().tolist() == [False, False, False, True, False, True]
    assert scores["average"] == pytest.approx(scores["small"], abs=0.01)


def held_out(family):
    train, test = DATA.query("split == 'train'"), DATA.query("split == 'test'")
    return simcount.fit(FORMULA, train, family, exposure="years").predict(test), test


def test_a_check_is_compared_row_by_row():
    result = check(split="split", models=["poisson", "negbin"])
    found = simcount.compare(result, "log_score", model=("poisson", "negbin"))
    (poisson, test), (negbin, _) = held_out("poisson"), held_out("negbin")
    gaps = negbin.logpmf(test.n) - poisson.logpmf(test.n)
    found = found.sel(procedure="integrated")
    assert (found.difference, found.difference_mcse) == pytest.approx(
        (gaps.mean(), stats.sem(gaps)), rel=1e-3
    )
    with pytest.raises(InputError, match="held-out score"):
        simcount.compare(result, "width", model=("poisson", "negbin"))


def test_residuals_are_of_each_held_out_row_and_are_not_stored(tmp_path):
    result = check(split="split", models=["negbin"], out=tmp_path, report=False)
    found, (forecast, test) = simcount.residuals(result), held_out("negbin")
    assert found.index.equals(test.index)
    np.testing.assert_allclose(
        found[["mean", "lower", "upper"]].T, [forecast.mean, *forecast.interval()]
    )
    pit = stats.norm.cdf(found.residual)
    assert ((forecast.cdf(test.n - 1) - 1e-6 < pit) & (pit < forecast.cdf(test.n) + 1e-6)).all()
    stored = simcount.load(tmp_path)
    assert len(test) not in stored.sizes.values()
    pd.testing.assert_frame_equal(simcount.findings(stored), simcount.findings(result))
    with pytest.raises(InputError, match="--residuals"):
        simcount.residuals(stored)


def test_every_by_column_gets_its_totals_and_a_constant_rate_has_no_lift():
    data = DATA.assign(old=DATA.age > 50)
    result = check(data, "n ~ 1", by=["region", "old"], models=["poisson"]).squeeze("model")
    assert result.by_observed.sel(by_level="old = True") == data.n[data.old].sum()
    north = result.by_exposure.sel(by_level="region = north")
    assert north == pytest.approx(data.years[data.region == "north"].sum())
    assert result.lift_predicted.count() == 1


def test_lift_is_in_bands_of_equal_exposure():
    result = check(split="split", models=["negbin"]).squeeze("model")
    forecast, test = held_out("negbin")
    assert (result.lift_predicted.diff("band") > 0).all()
    assert result.lift_predicted.mean() == pytest.approx(
        forecast.mean.sum() / test.years.sum(), rel=0.01
    )


def test_the_command_writes_residuals_only_where_no_file_is(tmp_path, capsys):
    DATA.to_csv(tmp_path / "d.csv", index=False)
    command = ["check", str(tmp_path / "d.csv"), "--formula", FORMULA, "--model", "poisson"]
    command += ["--by", "region", "split", "--out", str(tmp_path / "out"), "--no-report"]
    command += ["--residuals", str(tmp_path / "r.csv")]
    assert main(command) == 0
    assert pd.read_csv(tmp_path / "r.csv").observed.tolist() == DATA.n.tolist()
    assert main(command) == 2
    assert "already exists" in capsys.readouterr().err
