import numpy as np
import pytest
from scipy import integrate, stats

import simcount
from simcount import InputError
from simcount.inference.size import size_posterior
from tests.support import (
    NORMAL,
    POISSON_MODEL,
    POISSON_TRUTH,
    assert_near,
    claims,
    scipy_counts,
    study,
)

DATA, NEW = claims(25, seed=2), claims(6, seed=3)
COUNTS = np.arange(25)[:, None]


def fit(family="negbin", data=DATA, **options):
    return simcount.fit("n ~ age", data, family, exposure="years", **options)


def many_draws(**options):
    return {"kind": "draws", "draws": 200_000, **options}


@pytest.mark.slow
@pytest.mark.parametrize("covariance", ["model", "quasi"])
def test_for_a_poisson_model_integrated_is_the_limit_of_draws(covariance):
    found = fit("poisson", covariance=covariance)
    # A draw's cdf has a standard deviation below 0.25, so this is over four standard errors.
    np.testing.assert_allclose(
        found.predict(NEW).cdf(COUNTS), found.predict(NEW, many_draws()).cdf(COUNTS), atol=0.0023
    )


@pytest.mark.parametrize("at_boundary", [False, True])
def test_draws_follow_their_definition(at_boundary):
    data = DATA.assign(n=np.round(2 * DATA.years)) if at_boundary else DATA
    found, rng = fit(data=data), np.random.default_rng(0)
    assert (found.status == "boundary") == at_boundary
    mean, a = found.predict(procedure="plugin").mean, 1 / found.size
    variance = 2 / (mean**2).sum()
    if a:
        profile = [
            scipy_counts(mean, 1 / (a + step)).logpmf(data.n).sum() for step in (-1e-4, 0, 1e-4)
        ]
        variance = -1e-8 / np.diff(profile, 2)[0]
    typical = data.n.mean()
    log_ratio = rng.normal(
        np.log1p(typical * a), np.sqrt(variance) * typical / (1 + typical * a), (100_000, 1)
    )
    means = NEW.years.to_numpy() * np.exp(
        rng.multivariate_normal(found.coef, found.cov, 100_000) @ np.c_[np.ones(6), NEW.age].T
    )
    sizes = typical / np.expm1(log_ratio).clip(1e-7)
    expected = [scipy_counts(means, sizes).cdf(k).mean(axis=0) for k in (0, 3, 8)]
    np.testing.assert_allclose(
        found.predict(NEW, many_draws()).cdf([[0], [3], [8]]), expected, atol=0.002
    )


@pytest.mark.parametrize(
    "procedure",
    [
        "plugin",
        "draws",
        "integrated",
        "bootstrap",
        "calibrated",
        {"kind": "draws", "counts": "sampled"},
    ],
)
def test_every_forecast_is_a_distribution_around_the_same_mean(procedure):
    forecast, support = fit().predict(NEW, procedure), np.arange(3000)[:, None]
    pmf = forecast.pmf(support)
    np.testing.assert_allclose(forecast.mean, fit().predict(NEW, "plugin").mean)
    np.testing.assert_allclose(pmf.cumsum(axis=0), forecast.cdf(support), atol=1e-6)
    np.testing.assert_allclose(
        (pmf * (support - forecast.mean) ** 2).sum(axis=0), forecast.variance, rtol=1e-3
    )
    upper = forecast.interval(0.9)[1]
    assert (forecast.cdf(upper) >= 0.95 - 1e-12).all()
    assert (forecast.cdf(upper - 1) < 0.95).all()
    found = simcount.assess(forecast, NEW.n)
    expected = ((pmf.cumsum(axis=0) - (NEW.n.to_numpy() <= support)) ** 2).sum(axis=0).mean()
    assert found.rps == pytest.approx(expected, rel=1e-4)


def test_sampled_quantiles_are_order_statistics():
    forecast = fit("poisson", DATA.assign(n=10**7 * DATA.n)).predict(
        NEW, {"kind": "draws", "draws": 2000, "counts": "sampled"}
    )
    lower = forecast.quantile(0.025)
    assert (forecast.cdf(lower - 1) * 2000 <= 49.001).all()
    assert np.median(forecast.cdf(lower)) * 2000 == pytest.approx(50)


@pytest.mark.parametrize("data", [DATA, claims(25, seed=2, size=np.inf)], ids=["negbin", "poisson"])
def test_the_size_posterior_is_its_formula(data):
    found, counts = fit(data=data), np.array([0, 3, 10])
    mean = found.predict(procedure="plugin").mean
    typical = mean @ mean / mean.sum()

    def density(s):
        held = fit(data=data, size=typical / np.expm1(s) if s else np.inf)
        return np.exp(held.loglik - found.loglik + s / 2) * np.sqrt(np.linalg.det(held.cov))

    def weighted(s):
        return (
            density(s)
            * np.r_[1, scipy_counts(4.0, typical / np.expm1(s) if s else np.inf).cdf(counts)]
        )

    exact = np.sqrt(np.pi) * weighted(0) + integrate.quad_vec(weighted, 0, 8, epsrel=1e-6)[0]
    dispersion, weight = (part[0] for part in size_posterior(found.fits))
    ours = weight @ [scipy_counts(4.0, 1 / a if a else np.inf).cdf(counts) for a in dispersion]
    np.testing.assert_allclose(ours, exact[1:] / exact[0], atol=2e-4)


@pytest.mark.parametrize("rows", [7000, 50_000])
def test_the_size_posterior_of_a_large_sample(rows):
    y = np.random.default_rng(0).negative_binomial(2, 0.1, rows)
    found, (values, tally) = simcount.fit("y ~ 1", {"y": y}), np.unique(y, return_counts=True)
    s = np.log1p(y.mean() / found.size) + np.linspace(-10, 10, 801) / np.sqrt(rows)
    loglik = [tally @ scipy_counts(y.mean(), y.mean() / np.expm1(at)).logpmf(values) for at in s]
    # The prior and the intercept's standard error each go as exp(s / 2).
    exact = np.exp(loglik - np.max(loglik) + s)
    dispersion, weight = (part[0] for part in size_posterior(found.fits))
    ours, center = np.log1p(y.mean() * dispersion), np.average(s, weights=exact)
    spread = np.sqrt(np.average((s - center) ** 2, weights=exact))
    assert weight @ ours == pytest.approx(center, abs=1e-3 * spread)
    assert np.sqrt(weight @ (ours - center) ** 2) == pytest.approx(spread, rel=1e-3)


def test_integrated_honours_a_fixed_size():
    y = np.array([3, 0, 9, 4, 1, 7])
    forecast = simcount.fit("y ~ 1", {"y": y}, size=2).predict({"row": [0]})
    variance, share = (1 / 4 + 1 / 2) / 6, 4 / (4 + 2)
    z, weight = np.polynomial.hermite_e.hermegauss(60)
    means = 4 * np.exp(share * variance / 2 + np.sqrt(variance) * z)
    assert forecast.cdf(5) == pytest.approx(
        weight @ scipy_counts(means, 2).cdf(5) / weight.sum(), abs=1e-6
    )


def test_integrated_widens_the_coefficients_for_an_estimated_size():
    y = np.array([3, 0, 9, 4, 1, 7])
    found = simcount.fit("y ~ 1", {"y": y})
    a = 1 / found.size
    variance = (1 / 4 + a) / 6 * (1 + 4 * a * 6 / 5) / (1 + 4 * a)
    z, weight = np.polynomial.hermite_e.hermegauss(60)
    means = 4 * np.exp(a / (2 * 6) + np.sqrt(variance) * z)
    dispersions, masses = (part[0] for part in size_posterior(found.fits))
    by_size = [weight @ scipy_counts(means, 1 / d if d else np.inf).cdf(9) for d in dispersions]
    assert found.predict({"row": [0]}).cdf(9) == pytest.approx(
        masses @ by_size / weight.sum(), abs=1e-6
    )


def test_integrated_mends_small_samples():
    config = study(
        {
            "size": "$r",
            "covariates": {"x": NORMAL, "z": NORMAL},
            "coefficients": {"Intercept": 2, "x": 0.3, "z": 0.2},
        },
        vary={"r": [1, 6]},
        replications=1500,
        train={"rows": 16},
        models={"negbin": {"family": "negbin", "formula": "x + z"}},
        procedures={
            "draws": {"kind": "draws", "draws": 200, "draw_size": False},
            "integrated": "integrated",
        },
    )
    error = abs(simcount.run(config).coverage_randomized.sel(sample="test") - 0.95)
    assert (error.sel(procedure="integrated") < 0.02).all()
    assert (error.sel(procedure="integrated") < error.sel(procedure="draws") / 2).all()


def test_the_bootstrap_of_a_poisson_mean_has_a_closed_form():
    found = simcount.fit("y ~ 1", {"y": [4, 6, 5, 5]}, "poisson")
    totals = np.arange(1, 80)
    expected = stats.poisson.pmf(totals, 20) @ stats.poisson.cdf(7, totals / 4)
    assert found.predict({"row": [0]}, {"kind": "bootstrap", "refits": 40_000}).cdf(
        7
    ) == pytest.approx(expected, abs=0.003)


def test_calibration_of_a_poisson_mean_has_a_closed_form():
    found = simcount.fit("y ~ 1", {"y": [20, 30]}, "poisson")
    refit_means, support = np.arange(1, 120) / 2, np.arange(90)[:, None]
    at = stats.poisson.cdf(support, refit_means)
    below = at - stats.poisson.pmf(support, refit_means)
    share = ((stats.poisson.cdf(32, 25) - below) / (at - below).clip(1e-300)).clip(0, 1)
    expected = (
        stats.poisson.pmf(support.ravel(), 25) @ share @ stats.poisson.pmf(2 * refit_means, 50)
    )
    forecast = found.predict({"row": [0]}, {"kind": "calibrated", "refits": 50_000})
    assert forecast.cdf(32) == pytest.approx(expected, abs=0.004)
    with pytest.raises(InputError, match="no total"):
        forecast.total()


def test_invalid_refits_are_dropped_and_counted():
    config = study(
        POISSON_TRUTH | {"coefficients": {"Intercept": -1.5}},
        train={"rows": 8},
        procedures={"b": {"kind": "bootstrap", "refits": 50}},
        models=POISSON_MODEL,
    )
    result = simcount.run(config)
    assert 0 < result.refits_dropped.item() < 50 * result.fits.sel(status="ok").item()


@pytest.mark.slow
@pytest.mark.parametrize(
    "truth",
    [
        {},
        {"zero_inflation": 0.3},
        {"family": "nb1", "size": None, "variance_ratio": 6},
        {"family": "underdispersed", "size": None, "variance_ratio": 0.3},
        {"coefficients": {"Intercept": 4, "I(x**2)": -0.5}},
    ],
)
def test_conformal_covers_whatever_the_truth(truth):
    result = simcount.run(
        study(
            truth,
            replications=1000,
            levels=[0.8, 0.95],
            models=POISSON_MODEL,
            procedures={"c": "conformal"},
        )
    )
    test = result.sel(sample="test")
    assert (test.coverage >= test.level - 3 * test.coverage_mcse).all()
    assert (test.coverage < test.level + 0.08).all()
    assert result.coverage.sel(sample="train").isnull().all()
    assert result.coverage_randomized.isnull().all()


def test_conformal_says_when_rows_are_too_few():
    forecast = fit().predict(NEW, "conformal")
    assert np.isfinite(forecast.interval(0.9)).all()
    with pytest.raises(InputError, match="needs 38 training rows"):
        forecast.interval(0.95)
    result = simcount.run(
        study(train={"rows": 30}, levels=[0.8, 0.95], procedures={"c": "conformal"})
    )
    assert result.coverage.sel(sample="test").notnull().values.ravel().tolist() == [True, False]
    assert "Too few rows" in result.attrs["failures"]


@pytest.mark.slow
def test_intervals_for_a_total_need_parameter_error():
    rows = {"rows": 200}
    config = study(
        POISSON_TRUTH,
        replications=4000,
        statistics=["totals"],
        train=rows,
        test=rows,
        models=POISSON_MODEL,
    )
    result = simcount.run(
        config | {"procedures": {"plugin": "plugin", "draws": {"kind": "draws", "draws": 300}}}
    )
    # Whole-number ends add about 0.005 at a total of 600.
    assert_near(
        result,
        "total_coverage",
        2 * stats.norm.cdf(1.96 / np.sqrt(2)) - 1 + 0.005,
        procedure="plugin",
    )
    assert_near(result, "total_coverage", 0.95, procedure="draws")


def totals_study(truth, models, rows, replications):
    """Under the default procedure, with as many test rows as training rows."""
    config = study(
        truth, statistics=["totals"], train=rows, test=rows, models=models, procedures={}
    )
    return simcount.run(config, replications=replications)


@pytest.mark.slow
def test_integrated_totals_with_ten_terms():
    names, rows = [f"x{i}" for i in range(9)], {"rows": 200}
    truth = {
        "covariates": dict.fromkeys(names, NORMAL),
        "coefficients": {"Intercept": 1} | dict.fromkeys(names, 0.15),
    }
    models = {"negbin": {"family": "negbin", "formula": " + ".join(names)}}
    result = totals_study(truth, models, rows, replications=6000)
    assert 0.94 <= result.total_coverage.item() <= 0.97


@pytest.mark.long
@pytest.mark.slow
def test_cluster_aware_totals():
    rows = {"rows": 500}
    truth = POISSON_TRUTH | {"clusters": {"rows": 10, "sd": 0.5}}
    models = {
        f"{family} {name}": {"family": family, "formula": "x", **option}
        for family in ("poisson", "negbin")
        for name, option in (("aware", {"cluster": "cluster"}), ("unaware", {}))
    }
    result = totals_study(truth, models, rows, replications=3000)
    coverage = result.total_coverage.squeeze().to_series()
    assert coverage[["poisson aware", "negbin aware"]].between(0.92, 0.97).all()
    assert (coverage[["poisson unaware", "negbin unaware"]] < 0.7).all()


def test_samples_of_sampled_draws_add_up_to_their_total():
    data = claims(40)
    forecast = simcount.fit("n ~ age", data).predict(data, {"kind": "draws", "counts": "sampled"})
    sums, total = forecast.sample(40_000, seed=0).sum(axis=1), forecast.total()
    ends = np.ravel(total.interval(0.8))
    # Four standard errors of a share near 0.1.
    np.testing.assert_allclose((sums[:, None] <= ends).mean(axis=0), total.cdf(ends), atol=0.006)
