import json

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simcount import Forecast, InputError, assess
from tests.support import REFERENCE, scipy_counts

means = st.floats(-10, 9).map(lambda power: 10**power)
sizes = st.one_of(st.just(np.inf), st.floats(-3, 15).map(lambda power: 10**power))
chances = st.floats(1e-9, 1 - 1e-9)


def test_worked_poisson_example():
    forecast = Forecast(2.2)
    assert forecast.pmf([0, 1, 2]) == pytest.approx([0.1108, 0.2438, 0.2681], abs=5e-5)
    assert forecast.sf(2) == pytest.approx(0.3773, abs=5e-5)


def test_worked_negative_binomial_example():
    forecast = Forecast(2, size=2)
    assert forecast.pmf([0, 1, 2]) == pytest.approx([0.25, 0.25, 0.1875])
    assert (forecast.sf(2), forecast.variance) == pytest.approx((0.3125, 4))
    assert forecast.cdf([6, 7]) == pytest.approx([0.9648, 0.9805], abs=5e-5)
    assert forecast.interval(0.95) == (0, 7)
    assert assess(forecast, 3).coverage_claimed.item() == pytest.approx(0.9805, abs=5e-5)


@pytest.mark.parametrize("method", ["logpmf", "cdf", "sf"])
def test_hard_points_from_mpmath(method):
    points = json.loads((REFERENCE / "distributions.json").read_text())
    mean, size, y, truth = (
        np.array([float(p[key]) for p in points]) for key in ("mean", "size", "y", method)
    )
    np.testing.assert_allclose(
        getattr(Forecast(mean, size), method)(y), truth, rtol=1e-9, atol=1e-300
    )


@given(st.floats(-3, 3.5), st.floats(-3, 6), st.floats(-6, 12))
def test_tails_match_mpmath(log_mean, log_size, z):
    mean, size = 10**log_mean, 10**log_size
    count = max(np.floor(mean + z * np.sqrt(mean + mean**2 / size)), 0)
    with mpmath.workdps(120):
        cdf = mpmath.betainc(
            size, count + 1, 0, mpmath.mpf(size) / (mpmath.mpf(size) + mean), regularized=True
        )
        expected = float(cdf), float(1 - cdf)
    forecast = Forecast(mean, size)
    assert (forecast.cdf(count), forecast.sf(count)) == pytest.approx(
        expected, rel=1e-9, abs=1e-100
    )


@given(means, sizes, chances)
def test_quantile_and_cdf_are_inverses(mean, size, p):
    forecast = Forecast(mean, size)
    count = forecast.quantile(p)
    assert forecast.cdf(count - 1) < p <= forecast.cdf(count) + 1.1e-12
    if forecast.pmf(count) > 2e-12 and forecast.sf(count) > 1e-15:
        assert forecast.quantile(forecast.cdf(count)) == count


@given(means, sizes, chances)
def test_tails_and_mass_agree(mean, size, p):
    forecast = Forecast(mean, size)
    count = forecast.quantile(p)
    assert forecast.cdf(count) + forecast.sf(count) == pytest.approx(1, abs=1e-12)
    assert forecast.cdf(count) - forecast.cdf(count - 1) == pytest.approx(
        forecast.pmf(count), abs=1e-12
    )


@pytest.mark.parametrize("size", [0.05, 2, 300, np.inf])
def test_quantiles_match_scipy_from_small_means_to_large(size):
    mean = np.geomspace(0.01, 1e6, 400)
    p = np.array([[1e-6], [0.025], [0.5], [0.975], [1 - 1e-6]])
    np.testing.assert_array_equal(
        Forecast(mean, size).quantile(p), scipy_counts(mean, size).ppf(p - 1e-12)
    )


@pytest.mark.slow
@pytest.mark.parametrize("size", [0.05, 1, 50, np.inf])
@pytest.mark.parametrize("mean", [1e-3, 3, 400, 2e4])
def test_ranked_probability_score_is_its_sum(mean, size):
    law = scipy_counts(mean, size)
    support = np.arange(law.ppf(1 - 1e-8) + 50)
    cdf = law.cdf(support)
    for count in law.ppf([0.01, 0.6, 0.9999]):
        expected = ((cdf - (count <= support)) ** 2).sum()
        assert assess(Forecast(mean, size), count, statistics=["scores"]).rps == pytest.approx(
            expected, rel=1e-8
        )


def test_scores_at_counts_of_a_million():
    mean, count = 1e6, 1_001_500
    support = np.arange(990_000, 1_010_000)
    found = assess(Forecast([mean]), [count])
    with mpmath.workdps(40):
        log_score = float(mean - count * mpmath.log(mean) + mpmath.loggamma(count + 1))
    assert found.log_score == pytest.approx(log_score, rel=1e-12)
    assert found.rps == pytest.approx(
        ((stats.poisson.cdf(support, mean) - (count <= support)) ** 2).sum(), rel=1e-8
    )
    assert found.dss == pytest.approx(2.25 + np.log(mean))


def test_broadcasts_like_numpy():
    mean = np.array([[1.0], [5.0]])
    size = np.array([1.0, 2.0, 4.0])
    k = np.arange(4).reshape(4, 1, 1)
    np.testing.assert_allclose(Forecast(mean, size).cdf(k), scipy_counts(mean, size).cdf(k))
    np.testing.assert_allclose(Forecast(mean).pmf([0, 1, 2]), stats.poisson.pmf([0, 1, 2], mean))
    assert np.ndim(Forecast(2).cdf(1)) == 0
    assert Forecast([]).interval(0.9)[0].shape == (0,)


def test_values_off_the_support():
    forecast = Forecast(3, 2)
    assert forecast.pmf([-1, 1.5, np.inf]).tolist() == [0, 0, 0]
    assert forecast.cdf([-1, 1.5, np.inf]).tolist() == [0, forecast.cdf(1), 1]
    assert forecast.quantile([0, 1]).tolist() == [0, np.inf]


def test_a_mean_of_zero_is_certain():
    forecast = Forecast(0, 2)
    assert forecast.pmf([0, 1]).tolist() == [1, 0]
    assert (forecast.sf(0), forecast.quantile(1), *forecast.interval(0.99)) == (0, 0, 0, 0)


@pytest.mark.parametrize("size", [0.3, 1e16, np.inf])
def test_samples_follow_the_cdf(size):
    forecast = Forecast([0.5, 40], size)
    counts = forecast.sample(100_000, seed=1)
    for k in (0, 2, 35, 50):
        # 0.007 is over four standard errors of a share of 100,000.
        assert (counts <= k).mean(axis=0) == pytest.approx(forecast.cdf(k), abs=0.007)


def test_a_scipy_distribution_gives_the_same_statistics():
    mean, counts = np.array([0.2, 4, 90, 30_000]), [1, 0, 200, 12_000]
    ours = assess(Forecast(mean, 3), counts)
    theirs = assess(Forecast.from_distribution(scipy_counts(mean, 3)), counts)
    for name in (
        "coverage_claimed",
        "width",
        "pit",
        "log_score",
        "rps",
        "dss",
        "frequency_expected",
    ):
        np.testing.assert_allclose(theirs[name], ours[name], rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Forecast(-1), "not -1"),
        (lambda: Forecast(np.nan), "finite"),
        (lambda: Forecast(1, size=0), "positive"),
        (lambda: Forecast(1e20), "limit"),
        (lambda: Forecast(1).interval(95), "Write 0.95"),
        (lambda: Forecast(1).quantile(1.2), "between 0 and 1"),
        (lambda: Forecast([1, 2]).cdf([1, 2, 3]), "broadcast"),
    ],
)
def test_nonsense_is_refused(call, words):
    with pytest.raises(InputError, match=words):
        call()
