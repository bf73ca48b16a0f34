"""Wald, score and profile inference, against R and against direct refits."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats

import simcount
from simcount import InputError
from tests.support import claims, study

DATA = claims(60)


def fit(formula="n ~ age + region", data=DATA, **options):
    return simcount.fit(formula, data, **{"exposure": "years"} | options)


# From R 4, by anova() of the fits with and without region: of two glm.nb fits, of two Poisson fits
# with test = "Rao", and of two quasi-Poisson fits with test = "F".
@pytest.mark.parametrize(
    ("options", "statistic", "p"),
    [
        ({"inference": "profile"}, 8.99201565, 0.011153434),
        ({"inference": "score", "family": "poisson"}, 23.43807186, 8.1374e-6),
        (
            {"inference": "profile", "family": "poisson", "covariance": "quasi"},
            2 * 4.67435,
            0.013263,
        ),
    ],
)
def test_joint_tests_agree_with_r(options, statistic, p):
    assert fit(**options).test("region") == pytest.approx((statistic, 2, p), rel=5e-5)


def test_quasi_likelihood_is_read_from_t_as_in_r():
    table = fit(family="poisson", covariance="quasi", inference="wald").table()
    np.testing.assert_allclose(table.p, [0.33935999, 0.16694951, 0.00595106, 0.12881621], rtol=1e-6)
    reach = np.log(table.upper) - table.coef
    np.testing.assert_allclose(reach / table.se, stats.t.ppf(0.975, 56))


def test_a_wald_joint_test_agrees_with_statsmodels():
    theirs = smf.poisson("n ~ age + region", DATA, exposure=DATA.years).fit(disp=0)
    expected = theirs.wald_test_terms(scalar=True).table.loc["region"]
    found = fit(family="poisson", inference="wald").test("region")
    assert (found.statistic, found.p) == pytest.approx((expected.statistic, expected.pvalue))


def held_at(value, **options):
    """The fit with the coefficient of age held at a value."""
    exposure = DATA.years * np.exp(value * DATA.age)
    return fit("n ~ region", exposure=exposure, **options), exposure


def test_profile_limits_are_where_a_refit_falls_by_the_chi_square():
    whole = fit(inference="profile")
    for limit in np.log(whole.table(0.9).loc["age", ["lower", "upper"]]):
        assert 2 * (whole.loglik - held_at(limit)[0].loglik) == pytest.approx(2.705543, abs=1e-5)


def test_the_profile_limits_of_a_mean():
    whole = fit("n ~ age", inference="profile")
    for limit in whole.predict({"age": [70], "years": [1]}).mean_interval(0.95):
        held = fit("n ~ 0 + I(age - 70)", exposure=DATA.years * limit[0])
        assert 2 * (whole.loglik - held.loglik) == pytest.approx(3.841459, abs=1e-5)


def test_score_limits_estimate_the_size_again():
    x = np.c_[np.ones(60), DATA.region == "north", DATA.region == "south", DATA.age]
    for limit in np.log(fit(inference="score").table().loc["age", ["lower", "upper"]]):
        null = held_at(limit)[0]
        mean = null.predict().mean
        score = x.T @ ((DATA.n - mean) / (1 + mean / null.size))
        information = (x.T * (mean / (1 + mean / null.size))) @ x
        assert score @ np.linalg.solve(information, score) == pytest.approx(3.841459, abs=1e-5)


def test_firths_profile_keeps_the_whole_models_penalty():
    y, x = np.array([0, 0, 0, 4, 7, 1]), np.c_[np.ones(6), [0, 0, 0, 1, 1, 1]]

    def penalized(coef):
        mean = np.exp(x @ coef)
        return stats.poisson.logpmf(y, mean).sum() + np.linalg.slogdet((x.T * mean) @ x)[1] / 2

    found = simcount.fit("y ~ x", {"y": y, "x": x[:, 1]}, firth=True, inference="profile")
    for limit in np.log(found.table().loc["x", ["lower", "upper"]]):
        best = optimize.minimize_scalar(lambda b, limit=limit: -penalized([b, limit]), (-5, 0))
        assert 2 * (penalized(found.coef.values) + best.fun) == pytest.approx(3.841459, abs=1e-4)


def test_the_method_changes_no_estimate_and_no_interval_for_a_count():
    first, *others = (fit(inference=name) for name in ("wald", "score", "profile", "adjusted"))
    for other in others:
        assert (other.coef == first.coef).all() and (other.se == first.se).all()
        np.testing.assert_array_equal(other.predict().interval(), first.predict().interval())


def test_terms_are_named_as_in_a_formula():
    found = fit("n ~ age * C(region)", inference="wald")
    assert [found.test(name).df for name in ("region", "region:age", "age + region")] == [2, 2, 3]
    assert found.test("C(region)[T.north]").p == pytest.approx(found.table().p.iloc[2])
    with pytest.raises(InputError, match="no term 'regio'"):
        found.test("regio")
    with pytest.raises(InputError, match="trusts the likelihood"):
        fit(cluster="policy", inference="profile")


@pytest.mark.parametrize("method", ["wald", "score", "profile", "adjusted"])
def test_a_study_rejects_where_a_fit_does(method):
    config = study(
        {"coefficients": {"Intercept": 1.0, "x": 0.1}},
        replications=12,
        levels=[0.6],
        keep_replicates=True,
        statistics=["coefficients"],
        models={"m": {"family": "negbin", "formula": "x", "inference": method}},
    )
    result = simcount.run(config).sel(term="x").squeeze()
    for replicate in range(12):
        rows = simcount.simulate(config, replicate).query("sample == 'train'")
        row = simcount.fit("y ~ x", rows, inference=method).table(0.6).loc["x"]
        one = result.sel(replicate=replicate)
        assert one.power_replicates == (row.p < 0.4)
        assert (one.power_below_replicates, one.power_above_replicates) == (
            row.upper < 1,
            row.lower > 1,
        )
        assert one.coef_coverage_replicates == (row.lower < np.exp(0.1) < row.upper)
