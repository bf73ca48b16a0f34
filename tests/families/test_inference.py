import numpy as np
import pytest
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import simcount
from tests.families.oracle import MODELS, loglik, masses, point_of, sample

SOME = {name: MODELS[name] for name in ("nb1", "zip", "zinb", "hurdle negbin")}
some_models = pytest.mark.parametrize("options", SOME.values(), ids=SOME)


def fit(frame, options, inference, **more):
    return simcount.fit("y ~ x + g", frame, exposure="t", inference=inference, **options, **more)


def best_with(point, place, value, frame, options):
    """The best point whose parameter at this place has this value, by scipy."""

    def loss(rest):
        return -np.nan_to_num(loglik(np.insert(rest, place, value), frame, options), nan=-1e9)

    found = optimize.minimize(loss, np.delete(point, place), method="BFGS", jac="3-point")
    return np.insert(found.x, place, value)


@some_models
@pytest.mark.parametrize("rows", [150, 600])
def test_profile_limits_are_where_the_likelihood_has_fallen(options, rows):
    found = fit(frame := sample(rows), options, "profile")
    point, table = point_of(found, options), found.table(0.9)
    for place, end in ((2, "lower"), (len(table) - 1, "upper")):
        held = best_with(point, place, np.log(table[end].iloc[place]), frame, options)
        drop = 2 * (found.loglik - loglik(held, frame, options))
        assert drop == pytest.approx(stats.chi2.ppf(0.9, 1), abs=1e-4)


@some_models
def test_the_score_test_matches_scipy(options):
    found = fit(frame := sample(200), options, "score")
    null = best_with(point_of(found, options), 2, 0, frame, options)
    score = approx_fprime(null, loglik, args=(frame, options), centered=True).ravel()
    expected = score @ np.linalg.solve(-approx_hess(null, loglik, args=(frame, options)), score)
    assert found.table().z["g"] ** 2 == pytest.approx(expected, rel=1e-3)
    assert found.test("g").statistic == pytest.approx(expected, rel=1e-3)


def test_a_joint_test_may_span_both_parts():
    frame, options = sample(), MODELS["zinb"]
    found = fit(frame, options, "profile")
    without = simcount.fit("y ~ x", frame, exposure="t", zero_inflation="1")
    both = found.test("g", "zero_g")
    assert (both.df, found.test("g").df, found.test("zero_g").df) == (2, 1, 1)
    assert both.statistic == pytest.approx(2 * (found.loglik - without.loglik))


@some_models
def test_the_error_of_a_mean_is_by_the_delta_method(options):
    found, new = fit(frame := sample(), options, "wald"), sample(4, seed=1)
    point = point_of(found, options)
    covariance = np.linalg.inv(-approx_hess(point, loglik, args=(frame, options)))
    slopes = approx_fprime(point, lambda p: np.log(np.arange(600) @ masses(p, new, options)))
    forecast = found.predict(new)
    expected = np.sqrt(np.einsum("ij,jk,ik->i", slopes, covariance, slopes))
    np.testing.assert_allclose(forecast.log_mean_se, expected, rtol=1e-3)
    upper = forecast.mean * np.exp(stats.norm.ppf(0.975) * expected)
    np.testing.assert_allclose(forecast.mean_interval()[1], upper, rtol=1e-3)


@some_models
@pytest.mark.parametrize("robust", [{}, {"covariance": "sandwich"}, {"cluster": "site"}], ids=str)
def test_adjusted_comes_to_wald_in_a_large_sample(options, robust):
    frame, new = sample(3000), sample(20, seed=1)
    adjusted, wald = (fit(frame, options, method, **robust) for method in ("adjusted", "wald"))
    for column in ("lower", "upper"):
        assert (abs(np.log(adjusted.table()[column] / wald.table()[column])) < 0.2 * wald.se).all()
    ours, theirs = adjusted.predict(new), wald.predict(new)
    for one, other in ((ours, theirs), (ours.total(), theirs.total())):
        apart = np.log(np.divide(one.mean_interval(), other.mean_interval()))
        assert (abs(apart) < 0.6 * other.log_mean_se).all()


def test_no_extra_zeros_has_a_one_sided_interval():
    frame = sample(80, zeros=0, level=3, size=np.inf)
    found = simcount.fit("y ~ x + g", frame, "poisson", exposure="t", zero_inflation="1")
    row = found.table().loc["zero_Intercept"]
    # With no zero at all, the likelihood of a chance p is (1 - p)^80.
    assert row.lower == 0
    assert (1 + row.upper) ** -80 / 2 == pytest.approx(0.025, rel=0.01)
    options = {"family": "poisson", "zero_inflation": "1"}
    upper = fit(frame, options, "profile").table().upper["zero_Intercept"]
    assert 2 * 80 * np.log1p(upper) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=0.01)


def held_out_p(train, test, name, **options):
    found = simcount.fit("y ~ 1", {"y": train}, "poisson", **options)
    forecast = found.predict({"row": range(len(test))})
    return simcount.assess(forecast, test).p_value.sel(test=name).item()


def test_new_zeros_after_none_are_judged_as_fishers_test_would():
    counts = np.random.default_rng(0).poisson(20, 100)
    for zeros, rejected in ((4, False), (12, True)):
        exact = stats.fisher_exact([[0, 40], [zeros, 60 - zeros]]).pvalue
        found = held_out_p(
            counts[:40], np.r_[[0] * zeros, counts[40 + zeros :]], "zeros", hurdle="1"
        )
        assert (found < 0.05) == (exact < 0.05) == rejected


def test_many_terms_do_not_pass_for_too_little_spread():
    covariates = {f"x{k}": {"dist": "normal"} for k in range(14)}
    model = {"family": "poisson", "formula": " + ".join(covariates), "zero_inflation": "1"}
    study = {
        "statistics": ["tests"],
        "truth": {"covariates": covariates, "coefficients": {"Intercept": 4}},
        "train": {"rows": 50},
        "test": {"rows": 10},
        "models": {"m": model},
    }
    rates = simcount.run(study, replications=60, workers=1).rejection_rate
    assert rates.sel(sample="train", test="dispersion", level=0.95).item() < 0.1


def test_a_fit_with_every_parameter_at_a_boundary_can_be_tested():
    y = np.repeat(np.arange(1, 8), [40, 4, 3, 3, 2, 3, 4])
    found = simcount.fit("y ~ 1", {"y": y}, "nb1", hurdle="1", variance_ratio=5)
    assert not found.fits.bounded[0, :-1].any()
    assert np.isfinite(simcount.assess(found.predict(), y).p_value.sel(test="total"))
