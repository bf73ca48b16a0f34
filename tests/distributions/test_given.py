"""Forecasts given as draws, as quantiles, or as another library's cdf."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simcount import Forecast, InputError, assess
from tests.support import scipy_counts

HUB = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99]
MEANS = np.array([0.05, 0.8, 4, 35, 2500])


def test_samples_are_their_empirical_distribution():
    draws = scipy_counts(MEANS, 2).rvs((37, 5), random_state=1)
    forecast, counts = Forecast.from_samples(draws), np.array([0, 1, 5, 30, 2000])[:, None]
    np.testing.assert_allclose(forecast.mean, draws.mean(axis=0))
    np.testing.assert_allclose(forecast.variance, draws.var(axis=0))
    np.testing.assert_allclose(forecast.cdf(counts), (draws[:, None] <= counts).mean(axis=0))
    np.testing.assert_allclose(forecast.pmf(counts), (draws[:, None] == counts).mean(axis=0))
    expected = np.quantile(draws, HUB, axis=0, method="inverted_cdf")
    np.testing.assert_array_equal(forecast.quantile(HUB[:, None]), expected)
    y = counts[:, 0]
    crps = np.abs(draws - y).mean() - np.abs(draws[:, None] - draws).mean() / 2
    assert assess(forecast, y).rps == pytest.approx(crps)


def test_samples_keep_their_joint_law():
    first = np.arange(11)
    draws = np.c_[first, 10 - first, first]
    forecast = Forecast.from_samples(draws)
    lower, upper = forecast.total(by=["a", "a", "b"]).interval(0.99)
    assert (lower.tolist(), upper.tolist()) == ([10, 0], [10, 10])
    assert forecast.total().interval(0.99) == (10, 20)
    assert (forecast.sample(50, seed=1)[:, :2].sum(axis=1) == 10).all()


def test_a_few_right_draws_have_a_flat_pit_and_finite_scores():
    draws = scipy_counts(np.tile(MEANS, 4000), 2).rvs((5, 20_000), random_state=2)
    found = assess(Forecast.from_samples(draws[1:]), draws[0], statistics=["pit", "scores"])
    assert (abs(found.pit - 0.1) < 4 * found.pit_mcse).all()
    assert np.isfinite([found.log_score, found.dss]).all()


def test_the_log_score_of_many_draws_is_near_that_of_their_law():
    law = scipy_counts(np.full(300, 4.0), 2)
    draws = law.rvs((4001, 300), random_state=3)
    found = assess(Forecast.from_samples(draws[1:]), draws[0], statistics=["scores"])
    assert found.log_score == pytest.approx(-law.logpmf(draws[0]).mean(), abs=0.02)


def test_whole_quantiles_come_back_and_give_nearly_their_law():
    law = scipy_counts(MEANS, 2)
    values = law.ppf(HUB[:, None])
    forecast = Forecast.from_quantiles(HUB[::-1], values[::-1])
    np.testing.assert_array_equal(forecast.quantile(HUB[:, None]), values)
    np.testing.assert_array_equal(forecast.interval(0.95), values[[1, -2]])
    counts = np.arange(40_000.0)[:, None]
    masses = forecast.pmf(counts)
    # No gap between the probabilities is wider than 0.05.
    assert np.abs(forecast.cdf(counts) - law.cdf(counts)).max() < 0.026
    np.testing.assert_allclose(masses.cumsum(axis=0), forecast.cdf(counts), atol=1e-9)
    np.testing.assert_allclose(forecast.mean, (masses * counts).sum(axis=0), rtol=1e-4)
    # For small counts, each step of the cdf may be out by half a gap.
    assert (abs(forecast.mean - MEANS)[:2] < 0.025 * (values[-1, :2] + 1)).all()
    np.testing.assert_allclose(forecast.mean[2:], MEANS[2:], rtol=0.01)


def test_other_quantiles_are_rounded():
    amount = stats.gamma(6, scale=np.array([0.5, 3, 400]))
    values = amount.ppf(HUB[:, None])
    forecast = Forecast.from_quantiles(HUB, values)
    np.testing.assert_array_equal(forecast.quantile(HUB[:, None]), values.round())
    counts = np.arange(8000.0)[:, None]
    np.testing.assert_allclose(forecast.cdf(counts), amount.cdf(counts + 0.5), atol=0.002)


def test_a_quantile_is_the_first_count_whose_cdf_reaches_it():
    rng = np.random.default_rng(4)
    values = np.sort(rng.integers(0, 12, (23, 200)) / 2, axis=0)
    forecast, p = Forecast.from_quantiles(HUB, values), np.r_[1e-6, HUB, 0.512, 0.9999][:, None]
    found = forecast.quantile(p)
    assert (forecast.cdf(found) >= p - 1e-9).all()
    assert (forecast.cdf(found - 1) < p + 1e-9).all()


@pytest.mark.parametrize("value", [0, 7])
def test_quantiles_that_are_all_tied_leave_room_for_other_counts(value):
    forecast = Forecast.from_quantiles(HUB, np.full((23, 3), value))
    assert (forecast.pmf(value) > 0.98).all()
    found = assess(forecast, [0, value, 5000])
    assert np.isfinite([found.log_score, found.rps, found.dss]).all()


@pytest.mark.parametrize(
    ("rows", "typical", "size"),
    [(1, 3, 2), (7, 0.01, 1), (301, 5, 0.5), (20, 1e5, 0.5), (3000, 400, 3)],
)
def test_the_total_of_any_cdf_is_its_convolution(rows, typical, size):
    # Negative binomials with one chance of success add their sizes.
    sizes, chance = size * np.linspace(0.5, 1.5, rows), size / (size + typical)
    group = np.arange(rows) % 2
    total = Forecast.from_distribution(stats.nbinom(sizes, chance)).total(by=group)
    truth = stats.nbinom(np.bincount(group, sizes), chance)
    counts = truth.ppf(np.array([0.001, 0.025, 0.5, 0.975, 0.999])[:, None])
    exact = typical < 10
    np.testing.assert_allclose(total.cdf(counts), truth.cdf(counts), atol=1e-6 if exact else 1e-3)
    np.testing.assert_allclose(total.mean, truth.mean())
    if exact:
        np.testing.assert_array_equal(total.interval(0.95), counts[[1, 3]])


def test_the_total_of_rows_of_very_different_sizes():
    mean = np.array([0, 0.3, 12, 4e4, 3e9])
    total = Forecast.from_distribution(stats.poisson(mean)).total()
    counts = mean.sum() + np.sqrt(mean.sum()) * np.array([-2, 0, 3])
    np.testing.assert_allclose(total.cdf(counts), stats.poisson(mean.sum()).cdf(counts), atol=1e-4)


def test_one_sided_limits_and_excess():
    forecast, law = Forecast(MEANS, 2), scipy_counts(MEANS, 2)
    np.testing.assert_array_equal(forecast.interval(0.9, "upper"), [0 * MEANS, law.ppf(0.9)])
    np.testing.assert_array_equal(forecast.interval(0.9, "lower"), [law.ppf(0.1), MEANS + np.inf])
    y = np.array([0, 40, np.nan, 3, 2500])
    np.testing.assert_allclose(forecast.excess(y), [y - MEANS, law.sf(y - 1), law.cdf(y)])
    assert Forecast.from_samples([1, 2, 3, 4]).excess(50) == pytest.approx((47.5, 0.2, 1))


FRAME = pd.DataFrame({"a": [1, 2], "b": [2, 0.5]})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Forecast.from_samples([[1, 2]]), "2 or more draws"),
        (lambda: Forecast.from_samples(FRAME), "row b is 0.5.*whole"),
        (lambda: Forecast.from_samples([[1, np.nan], [1, 2]]), "row 1 is nan"),
        (lambda: Forecast.from_samples([[1, -1], [1, 2]]), "negative"),
        (lambda: Forecast.from_samples(np.empty((5, 0))), "at least one row"),
        (lambda: Forecast.from_quantiles([0.1, 0.9], FRAME), "0.9 quantile of row b.*cross"),
        (lambda: Forecast.from_quantiles([0.1, 0.9], np.ones((5, 2))), "transpose"),
        (lambda: Forecast.from_quantiles([10, 90], [1, 2]), "between 0 and 1"),
        (lambda: Forecast.from_quantiles([0.5, 0.5], [1, 2]), "twice"),
        (lambda: Forecast.from_quantiles([0.5], [1]), "2 or more"),
        (lambda: Forecast(1).interval(0.9, side="uper"), "Did you mean 'upper'"),
        (lambda: Forecast([1, 2]).excess([1.5, 2]), "whole"),
    ],
)
def test_nonsense_is_refused(call, words):
    with pytest.raises(InputError, match=words):
        call()
