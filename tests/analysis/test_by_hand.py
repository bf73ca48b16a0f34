"""A check's gaps, errors and totals by level, worked out again from `fit` and pandas."""

import numpy as np
import pytest
import statsmodels.api as sm

import simcount
from tests.support import claims

DATA = claims(600).assign(part=lambda rows: np.where(rows.policy % 3 == 0, "test", "train"))
PLACE = {"model": "negbin", "procedure": "plugin"}


def check(data, **options):
    given = {"exposure": "years", "split": "part", "models": ["negbin"]}
    return simcount.check("n ~ age", data, **given, **options).sel(PLACE)


def log_scores(data):
    fit = simcount.fit("n ~ age", data[data.part == "train"], exposure="years")
    return data.assign(score=-fit.predict(data, "plugin").logpmf(data.n))


def test_a_gap_is_held_out_minus_in_sample():
    data = DATA.assign(n=np.where(DATA.part == "test", 2 * DATA.n, DATA.n))
    by_part = log_scores(data).groupby("part").score.mean()
    assert by_part["test"] > by_part["train"] + 0.3
    assert check(data).log_score_gap == pytest.approx(by_part["test"] - by_part["train"])


def test_errors_are_those_of_whole_clusters():
    effects = np.random.default_rng(0).choice([0, 1, 4], 120)
    data = DATA.assign(n=DATA.n * effects[DATA.policy])
    test = log_scores(data).query("part == 'test'")
    clustered, independent = test.groupby("policy").score.mean().sem(), test.score.sem()
    assert clustered > 1.4 * independent
    found = check(data, cluster="policy").log_score_mcse.sel(sample="test")
    assert found == pytest.approx(clustered, rel=0.02)
    assert check(data).log_score_mcse.sel(sample="test") == pytest.approx(independent, rel=0.02)


def test_the_slopes_error_is_that_of_whole_clusters():
    data = DATA.assign(n=DATA.n * np.random.default_rng(0).choice([0, 1, 4], 120)[DATA.policy])
    train, test = data[data.part == "train"], data[data.part == "test"]
    mean = simcount.fit("n ~ age", train, exposure="years").predict(test).mean
    x = sm.add_constant(np.log(mean / test.years))
    theirs = sm.GLM(test.n, x, sm.families.Poisson(), exposure=test.years).fit(
        cov_type="cluster", cov_kwds={"groups": test.policy, "use_correction": False}
    )
    found = check(data, cluster="policy").calibration_slope_mcse.sel(sample="test")
    assert found == pytest.approx(theirs.bse.iloc[1] * np.sqrt(40 / 39), rel=1e-4)


def test_only_the_level_whose_total_is_off_is_not_covered():
    train, test = DATA[DATA.part == "train"], DATA[DATA.part == "test"]
    forecast = simcount.fit("n ~ age + region", train, exposure="years").predict(test)
    counts = np.round(forecast.mean * np.where(test.region == "north", 3, 1))
    found = simcount.assess(forecast, counts, by=test.region).stratum_total_coverage.squeeze()
    assert found.to_series().to_dict() == {"east": 1, "north": 0, "south": 1}
