import functools
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal, stats

import simcount
from simcount.distributions.forecast import Forecast
from simcount.distributions.nodes import Nodes
from simcount.inference.posterior import joint_posterior
from tests.families.oracle import MODELS, masses, point_of, sample

each_model = pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)


def fit(frame, options, **more):
    return simcount.fit("y ~ x + g", frame, exposure="t", **options, **more)


def convolved(pmf):
    return functools.reduce(lambda a, b: signal.fftconvolve(a, b), pmf.T)


def assert_has_masses(forecast, pmf, y, tolerance):
    k, cdf, rows = np.arange(len(pmf))[:, None], pmf.cumsum(axis=0), np.arange(len(y))
    np.testing.assert_allclose(forecast.cdf(k[:60]), cdf[:60], atol=tolerance)
    np.testing.assert_allclose(forecast.sf(40), pmf[41:].sum(axis=0), rtol=1e-4, atol=tolerance)
    np.testing.assert_allclose(forecast.logpmf(k[:60]), np.log(pmf[:60]), atol=2e-3)
    for p in (0.01, 0.3, 0.6, 0.975):
        np.testing.assert_array_equal(forecast.quantile(p), (cdf < p).sum(axis=0))
    variance = (pmf * (k - forecast.mean) ** 2).sum(axis=0)
    np.testing.assert_allclose(forecast.variance, variance, rtol=1e-5)
    found = simcount.assess(forecast, y, statistics=["scores"])
    assert found.rps == pytest.approx(((cdf - (y <= k)) ** 2).sum(axis=0).mean(), rel=1e-4)
    assert found.log_score == pytest.approx(-np.log(pmf[y, rows]).mean(), rel=1e-4)


@each_model
def test_the_plugin_forecast_is_the_fitted_distribution(options):
    found, new = fit(sample(), options), sample(12, seed=1)
    forecast, pmf = found.predict(new, "plugin"), masses(point_of(found, options), new, options)
    np.testing.assert_allclose(forecast.mean, np.arange(len(pmf)) @ pmf)
    assert_has_masses(forecast, pmf, new.y.values, 1e-9)


@each_model
def test_a_mixture_over_parameters_is_the_average_of_its_parts(options):
    found, new = fit(sample(), options), sample(12, seed=1)
    point, fits = point_of(found, options), found.fits
    points = point * np.exp(np.random.default_rng(0).normal(0, 0.1, (40, len(point))))
    dispersion = {
        "poisson": 0 * points[:, 0],
        "negbin": 1 / points[:, -1],
        "nb1": points[:, -1] - 1,
    }
    nodes = Nodes(points[None, :, : len(found.coef)], dispersion[options["family"]][None])
    rows = found.predict(new, "plugin").rows
    forecast = Forecast.wrap(fits.distribution(rows, fits.mean(rows), nodes))
    parts = [masses(one, new, options) for one in points]
    assert_has_masses(forecast, np.mean(parts, axis=0), new.y.values, 1e-5)
    exact = np.mean([convolved(pmf) for pmf in parts], axis=0).cumsum()
    np.testing.assert_allclose(forecast.total().cdf(np.arange(150)), exact[:150], atol=1e-4)


@each_model
@pytest.mark.parametrize(
    ("rows", "level", "size"), [(1, 1.2, 2), (3, 6, 3000), (40, -0.5, 1), (300, 1, 2)]
)
def test_a_total_is_the_convolution_of_its_rows(options, rows, level, size):
    """Three large counts that may each be 0 have a total with eight humps."""
    found = fit(sample(level=level, size=size), options)
    new = sample(rows, seed=2)
    pmf = masses(point_of(found, options), new, options, 30_000 if level > 5 else 300)
    exact, total = convolved(pmf).cumsum(), found.predict(new, "plugin").total()
    counts = np.unique(exact.searchsorted(np.linspace(0.002, 0.998, 25)))
    np.testing.assert_allclose(total.cdf(counts), exact[counts], atol=1e-4)
    lower, upper = total.interval(0.9)
    assert exact[int(lower)] > 0.05 - 1e-4 and exact[int(upper) - 1] < 0.95 + 1e-4
    assert exact[int(upper)] > 0.95 - 1e-4


@each_model
def test_samples_follow_the_forecast_and_its_totals(options):
    new = sample(30, seed=1)
    forecast = fit(sample(60), options).predict(new)
    drawn = forecast.sample(8000, seed=0)
    np.testing.assert_allclose((drawn <= 2).mean(axis=0), forecast.cdf(2), atol=0.025)
    by_group = forecast.total(by=new.g)
    sums = np.stack([drawn[:, new.g == g].sum(axis=1) for g in (0, 1)], axis=1)
    for p in (0.1, 0.9):
        limit = by_group.quantile(p)
        np.testing.assert_allclose((sums <= limit).mean(axis=0), by_group.cdf(limit), atol=0.025)


@each_model
def test_every_procedure_forecasts_and_no_exposure_means_no_count(options):
    found, new = fit(sample(120), options), sample(5, seed=1).assign(t=[0, 1, 1, 2, 2])
    plugin = found.predict(new, "plugin")
    for procedure in (
        "integrated",
        "conformal",
        {"kind": "draws", "draws": 100},
        {"kind": "draws", "draws": 400, "counts": "sampled"},
        {"kind": "bootstrap", "refits": 30},
        {"kind": "calibrated", "refits": 30},
    ):
        forecast = found.predict(new, procedure)
        np.testing.assert_array_equal(forecast.mean, plugin.mean)
        lower, upper = forecast.interval(0.9)
        assert lower[0] == upper[0] == 0
        assert (abs(np.log(upper[1:] / plugin.interval(0.9)[1][1:])) < 0.6).all(), procedure


def test_integrated_is_the_posterior_of_a_share_of_zeros():
    """Counts this large leave no doubt about which zeros are extra."""
    y = np.r_[np.zeros(4), np.random.default_rng(0).poisson(100, 36)]
    log_odds = np.linspace(-12, 6, 2001)
    share = 1 / (1 + np.exp(-log_odds))
    weight = stats.norm.pdf(log_odds, 0, np.pi / np.sqrt(3)) * share**4 * (1 - share) ** 36
    for part in ("zero_inflation", "hurdle"):
        forecast = simcount.fit("y ~ 1", {"y": y}, "poisson", **{part: "1"}).predict({"row": [0]})
        assert forecast.pmf(0) == pytest.approx(np.average(share, weights=weight), rel=0.05)


@pytest.mark.parametrize("rows", [40, 400])
def test_after_no_zeros_up_to_one_is_expected_in_as_many_rows(rows):
    """Jeffreys's prior gives 1/2, and a uniform one 1."""
    y = np.random.default_rng(0).poisson(100, rows)
    for part in ("zero_inflation", "hurdle"):
        forecast = simcount.fit("y ~ 1", {"y": y}, "poisson", **{part: "1"}).predict({"row": [0]})
        assert 0.45 < rows * forecast.pmf(0) < 1


def test_quasi_poisson_forecasts_as_nb1_with_its_own_ratio():
    frame = sample(zeros=0)
    found = fit(frame, {"family": "poisson"}, covariance="quasi")
    forecast = found.predict(frame, "plugin")
    mean = forecast.mean
    ratio = ((frame.y - mean) ** 2 / mean).sum() / (len(frame) - 3)
    assert found.variance_ratio == pytest.approx(ratio)
    np.testing.assert_allclose(forecast.cdf(5), stats.nbinom.cdf(5, mean / (ratio - 1), 1 / ratio))
    for procedure in ("integrated", "draws", "bootstrap"):
        wider = found.predict(frame, procedure)
        np.testing.assert_allclose(wider.variance, forecast.variance, rtol=0.3)
        assert wider.total().variance == pytest.approx(2 * ratio * mean.sum(), rel=0.2)

    even = frame.assign(t=1, y=np.random.default_rng(0).binomial(8, 0.5, len(frame)))
    floored = fit(even, {"family": "poisson"}, covariance="quasi").predict(even, "plugin")
    np.testing.assert_allclose(floored.variance, floored.mean)


@each_model
@pytest.mark.parametrize(("level", "size"), [(-0.3, 1), (1.2, 2), (5, 1), (7, 3000)])
def test_a_thinned_posterior_stands_for_all_its_nodes(options, level, size):
    fits = (found := fit(sample(90, level=level, size=size), options)).fits
    new = sample(8, seed=1)
    new["x"] *= 2
    rows, nodes = found.predict(new).rows, replace(fits.once(joint_posterior).nodes, lift=None)
    forecast, whole = (
        Forecast.wrap(fits.distribution(rows, fits.mean(rows), replace(nodes, balanced=balanced)))
        for balanced in (True, False)
    )
    for p, tolerance in ((0.025, 0.003), (0.5, 0.006), (0.975, 0.003)):
        count = whole.quantile(p)
        np.testing.assert_allclose(forecast.cdf(count), whole.cdf(count), atol=tolerance)
    np.testing.assert_allclose(forecast.variance, whole.variance, rtol=0.05)


def test_clusters_show_in_a_total_of_counts_that_are_mostly_one():
    rng, clusters, each = np.random.default_rng(0), 400, 15
    site = np.arange(clusters).repeat(each)

    def draw(samples):
        mean = 0.25 * np.exp(rng.normal(0, 0.6, (samples, clusters)))[:, site]
        positive = stats.poisson.ppf(rng.uniform(np.exp(-mean), 1), mean)
        return positive * (rng.random(mean.shape) > 0.04)

    frame = {"y": draw(1)[0], "site": site}
    fitted = simcount.fit("y ~ 1", frame, "negbin", hurdle="1", cluster="site")
    low, high = fitted.predict({"site": site + clusters}).total().interval(0.95)
    # The error is the difference between two totals: the training rows' and the new ones'.
    true_width = 2 * 1.96 * np.sqrt(2) * draw(300).sum(axis=1).std()
    assert (high - low) / true_width == pytest.approx(1, abs=0.12)


def test_a_study_s_quick_total_keeps_the_hump_that_has_no_extra_zero():
    y = np.random.default_rng(0).poisson(1e4, 55)
    total = simcount.fit("y ~ 1", {"y": y}, "poisson", zero_inflation="1").predict().total()
    quick = total.distribution.approximate().quantile(np.full((1, 1, 1), 0.975)).item()
    # That hump is normal, with the noise of both samples, and holds over half of the probability.
    assert 1.5 < (quick - y.sum()) / np.sqrt(2 * y.sum()) < 2.0
