import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import simcount
from simcount import Forecast, InputError
from tests.support import claims, scipy_counts

LEVELS = np.array([0.005, 0.025, 0.2, 0.5, 0.8, 0.975, 0.995])


def test_a_poisson_total_is_poisson():
    total = Forecast([0.5, 2, 700]).total()
    np.testing.assert_array_equal(total.quantile(LEVELS), stats.poisson.ppf(LEVELS, 702.5))
    assert (total.mean, total.variance) == pytest.approx((702.5, 702.5))


@given(
    st.sampled_from([2, 3, 10, 60]),
    st.floats(-2, 3),
    st.floats(0, 2),
    st.floats(-1.5, 2),
    st.booleans(),
)
def test_against_exact_convolution(rows, center, spread, log_size, mixed_sizes):
    rng = np.random.default_rng(rows)
    mean = np.exp(center + spread * rng.normal(size=rows))
    size = 10**log_size * np.exp(mixed_sizes * rng.normal(size=rows))
    total = Forecast(mean, size).total()
    counts = total.quantile(LEVELS).astype(int)
    support, pmf = np.arange(counts[-1] + 1), [1.0]
    for row in scipy_counts(mean, size).pmf(support[:, None]).T:
        pmf = signal.fftconvolve(pmf, row)[: len(support)]
    np.testing.assert_allclose(total.cdf(counts), np.cumsum(pmf)[counts], atol=1e-3)
    assert (total.cdf(counts) >= LEVELS - 1e-5).all()
    assert (total.cdf(counts - 1) < LEVELS + 1e-5).all()


@pytest.mark.slow
@pytest.mark.parametrize("rows", [15, 200])
@pytest.mark.parametrize("procedure", ["draws", "bootstrap"])
@pytest.mark.filterwarnings("ignore:.*refits had no valid")
def test_within_0_002_of_brute_force(procedure, rows):
    fit = simcount.fit("n ~ age + region", claims(rows, seed=5), exposure="years")
    forecast = fit.predict(claims(12, seed=6), procedure)
    # With 2,000,000 totals, the simulation's own error is at most 0.00035.
    totals = np.concatenate([forecast.sample(200_000, seed).sum(axis=1) for seed in range(10)])
    total = forecast.total()
    counts = total.quantile(LEVELS)
    np.testing.assert_allclose(
        total.cdf(counts), (totals <= counts[:, None]).mean(axis=1), atol=0.002
    )
    approximate = total.distribution.approximate().interval([0.95])
    np.testing.assert_allclose(
        total.cdf(np.ravel(approximate)), total.cdf(total.interval(0.95)), atol=3e-4
    )


def test_parameter_error_does_not_average_out():
    data = claims(200, size=np.inf)
    total = simcount.fit("n ~ 1", data, "poisson", exposure="years").predict(data).total()
    # Forecasting as many rows as were fitted doubles the Poisson variance.
    assert total.variance == pytest.approx(2 * data.n.sum(), rel=0.01)
    assert total.log_mean_se == pytest.approx(data.n.sum() ** -0.5)


def test_totals_by_group():
    data = claims()
    fit = simcount.fit("n ~ age + region", data, exposure="years")
    by_region = fit.predict(data).total(by=data.region)
    assert list(by_region.groups) == ["east", "north", "south"]
    north = fit.predict(data[data.region == "north"]).total()
    assert np.transpose(by_region.interval(0.9))[1].tolist() == list(north.interval(0.9))


def test_a_total_can_be_sampled():
    total = Forecast([1, 5, 30], 2).total()
    counts = total.quantile(LEVELS)
    assert (total.sample(200_000, seed=1) <= counts[:, None]).mean(axis=1) == pytest.approx(
        total.cdf(counts), abs=0.005
    )


def test_a_clustered_total_needs_its_clusters():
    data = claims()
    forecast = simcount.fit("n ~ age", data, cluster="policy").predict(data.drop(columns="policy"))
    with pytest.raises(InputError, match="'policy'"):
        forecast.total()


@pytest.mark.parametrize("rows", [8, 15, 30])
def test_the_total_of_one_row_is_that_row(rows):
    for seed in range(40):
        data = claims(rows, seed, size=1.0)
        forecast = simcount.fit("n ~ age", data).predict({"age": [70]})
        counts = forecast.quantile(LEVELS)
        np.testing.assert_allclose(forecast.total().cdf(counts), forecast.cdf(counts), atol=0.002)


@pytest.mark.parametrize("years", [0, 1e-3, 0.05])
def test_a_count_of_zero_has_no_sign(years):
    fit = simcount.fit("n ~ age", claims(), exposure="years")
    ends = fit.predict(claims(12).assign(years=years)).total().quantile([0.001, 0.025])
    assert ends.tolist() == [0, 0]
    assert not np.signbit(ends).any()


@pytest.mark.parametrize("procedure", ["integrated", "draws"])
@pytest.mark.parametrize(("rows", "size"), [(20, 0.5), (30, 2.0), (30, np.inf), (300, 2.0)])
def test_the_shortcut_of_studies_agrees_with_every_node_inverted(procedure, rows, size):
    fit = simcount.fit("n ~ age", claims(rows, size=size), exposure="years")
    total = fit.predict(claims(rows, 1), procedure).total().distribution
    counts = total.quantile(np.reshape(LEVELS, (-1, 1, 1)))
    np.testing.assert_allclose(
        total.approximate().cdf(counts), total.cdf(counts), atol=1e-4, rtol=0
    )
