"""The calibration tests of forecasts that came with no fit."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simcount
from simcount import Forecast, assess
from tests.distributions.test_given import HUB
from tests.support import assert_near, scipy_counts, study

MEAN = np.random.default_rng(0).lognormal(1.5, 0.6, 1000)
LAW = scipy_counts(MEAN, 3)
FORMS = {
    "cdf": lambda: Forecast.from_distribution(LAW),
    "draws": lambda: Forecast.from_samples(LAW.rvs((50, 1000), random_state=1)),
    "quantiles": lambda: Forecast.from_quantiles(HUB, LAW.ppf(HUB[:, None])),
}


def run_tests(forecast, counts, **options):
    return assess(forecast, counts, statistics=["tests"], **options)


def test_a_cdf_is_tested_as_the_same_negative_binomial_is():
    counts = LAW.rvs(random_state=2)
    ours, theirs = run_tests(Forecast(MEAN, 3), counts), run_tests(FORMS["cdf"](), counts)
    np.testing.assert_allclose(theirs.p_value[1:3], ours.p_value[1:3], rtol=1e-6)
    np.testing.assert_allclose(theirs.z_score[0], ours.z_score[0], atol=0.02)
    np.testing.assert_allclose(theirs.group_z, ours.group_z, rtol=1e-5)


def test_the_total_has_its_exact_mid_p_value():
    found = run_tests(Forecast.from_distribution(stats.binom([3, 5, 12], 0.1)), [1, 2, 3])
    law = stats.binom(20, 0.1)
    assert found.p_value.sel(test="total") == pytest.approx(2 * law.sf(6) + law.pmf(6), rel=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("test", "sign", "truth"),
    [
        ("total", 1, scipy_counts(1.3 * MEAN, 3)),
        ("dispersion", 1, scipy_counts(MEAN, 1)),
        ("dispersion", -1, stats.poisson(MEAN)),
        ("zeros", 1, scipy_counts(MEAN * (np.arange(1000) % 6 > 0), 3)),
    ],
)
def test_a_fault_is_found(form, test, sign, truth):
    found = run_tests(FORMS[form](), truth.rvs(random_state=3))
    assert sign * found.z_score.sel(test=test) > 3
    assert found.p_value.sel(test="frequencies") < 0.05


@pytest.mark.parametrize("mean", [0.008, 0.1, 0.7, pytest.param(30, marks=pytest.mark.slow)])
def test_quantiles_are_not_blamed_for_their_gaps(mean):
    law = stats.poisson(np.full(20_000, mean))
    forecast = Forecast.from_quantiles(HUB, np.tile(stats.poisson(mean).ppf(HUB), (20_000, 1)).T)
    assert not (run_tests(forecast, law.rvs(random_state=4)).p_value < 0.01).any()


def shared(rng, sets, cluster):
    return rng.poisson(5 * rng.gamma(10, 0.1, (sets, cluster.max() + 1))[:, cluster])


def test_what_ties_the_rows_of_draws_together_is_allowed_for():
    rng = np.random.default_rng(5)
    sets = (shared(rng, 40, np.zeros(100, int)) for _ in range(100))
    found = [run_tests(Forecast.from_samples(one[1:]), one[0]).p_value for one in sets]
    # 0.12 is over three standard errors above 0.05.
    assert ((np.array(found) < 0.05).mean(axis=0) < 0.12).all()


def test_clusters_are_allowed_for():
    rng, cluster = np.random.default_rng(6), np.arange(240) // 30
    forecast, sets = Forecast(np.full(240, 5.0), 10), shared(rng, 100, cluster)
    rejected = [
        np.mean([run_tests(forecast, y, cluster=given).p_value < 0.05 for y in sets], axis=0)
        for given in (None, cluster)
    ]
    assert rejected[0][0] > 0.3
    assert (rejected[1] < 0.12).all()


class Binomial:
    def draw(self, rng, rows, sample):
        return pd.DataFrame({"y": rng.binomial(12, 0.4, rows)})

    def fit(self, train):
        return self

    def forecast(self, rows):
        return stats.binom(np.full(len(rows), 12), 0.4)


class Broken(Binomial):
    def forecast(self, rows):
        law = super().forecast(rows)
        law.cdf = lambda counts: 2 + 0 * counts
        return law


@pytest.mark.slow
def test_a_users_model_has_totals_and_tests():
    config = study(replications=100, statistics=["totals", "tests"], samples=["test"])
    config |= {"truth": {"custom": Binomial()}, "models": {"own": Binomial(), "broken": Broken()}}
    result = simcount.run(config, workers=1)
    total = stats.binom(480, 0.4)
    lower, upper = total.interval(0.95)
    assert_near(result, "total_coverage", total.cdf(upper) - total.cdf(lower - 1), model="own")
    assert result.total_width.sel(model="own") == upper - lower
    # Too few counts are below 3 for a test of the frequencies.
    rates = result.rejection_rate.sel(model="own", sample="test")
    assert (rates.drop_sel(test="frequencies") < 0.12).all()
    assert result.fits.sel(model="broken", status="failed") == 100
