import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats

import simcount
from simcount import InputError
from simcount.kernels.information import dispersion_information
from tests.support import claims

DATA, FORMULA = claims(), "n ~ age + region"


def ours(family="poisson", **options):
    return simcount.fit(FORMULA, DATA, family, exposure="years", **options)


def glm(family=None, **options):
    return smf.glm(FORMULA, DATA, family=family or sm.families.Poisson(), exposure=DATA.years).fit(
        tol=1e-12, **options
    )


def assert_same_fit(fit, theirs, factor=1):
    np.testing.assert_allclose(fit.coef, theirs.params[fit.coef.index], rtol=1e-6)
    np.testing.assert_allclose(fit.se, factor * theirs.bse[fit.se.index], rtol=1e-5)


def test_poisson():
    fit, theirs = ours(), glm()
    assert_same_fit(fit, theirs)
    assert (fit.loglik, fit.aic, fit.bic) == pytest.approx((theirs.llf, theirs.aic, theirs.bic_llf))


def test_a_fixed_size():
    fit, theirs = ours("negbin", size=4), glm(sm.families.NegativeBinomial(alpha=0.25))
    assert_same_fit(fit, theirs)
    assert (fit.size, fit.aic) == pytest.approx((4, theirs.aic))


def test_quasi():
    assert_same_fit(ours(covariance="quasi"), glm(scale="X2"))


def test_sandwich():
    assert_same_fit(ours(covariance="sandwich"), glm(cov_type="HC0"))


def test_the_negative_binomials_sandwich_has_the_expected_information_as_its_bread():
    """As R's sandwich gives for glm.nb. statsmodels takes the observed, and so differs."""
    fit = ours("negbin", covariance="sandwich")
    x, mean = glm().model.exog, fit.predict(procedure="plugin").mean
    share = 1 / (1 + mean / fit.size)
    bread = np.linalg.inv(x.T * mean * share @ x)
    scores = x * ((DATA.n.values - mean) * share)[:, None]
    np.testing.assert_allclose(np.sort(fit.se), np.sort(np.linalg.norm(scores @ bread, axis=0)))


def test_cluster():
    theirs = glm(cov_type="cluster", cov_kwds={"groups": DATA.policy, "use_correction": False})
    assert_same_fit(ours(cluster="policy"), theirs, np.sqrt(60 / 59))


def test_observed_information_includes_the_size():
    theirs = smf.negativebinomial(FORMULA, DATA, exposure=DATA.years).fit(disp=0, maxiter=200)
    theirs = theirs.model.fit(theirs.params, method="newton", disp=0)
    fit = ours("negbin", covariance="observed")
    assert_same_fit(fit, theirs)
    assert (fit.loglik, 1 / fit.size) == pytest.approx((theirs.llf, theirs.params["alpha"]))


def test_the_rand_health_insurance_experiment():
    fit = simcount.fit("mdvis ~ .", sm.datasets.randhie.load_pandas().data)
    assert fit.loglik == pytest.approx(-43383.66208, abs=1e-5)
    assert (1 / fit.size, fit.coef["Intercept"], fit.coef["lncoins"]) == pytest.approx(
        (1.2929533, 0.663556, -0.057947), abs=1e-6
    )


def test_firth_adds_a_half_to_each_level():
    frame = pd.DataFrame({"y": [0, 0, 0, 4, 7], "level": list("aaabb")})
    fit = simcount.fit("y ~ 0 + level", frame, firth=True)
    np.testing.assert_allclose(np.exp(fit.coef), [0.5 / 3, 11.5 / 2], rtol=1e-7)


def test_firth_maximizes_the_penalized_likelihood():
    x, y = np.c_[np.ones(6), np.arange(6.0)], np.array([0, 0, 0, 0, 0, 5])

    def loss(coef):
        mean = np.exp(x @ coef)
        return mean.sum() - y @ x @ coef - np.linalg.slogdet(x.T * mean @ x)[1] / 2

    best = optimize.minimize(
        loss, np.zeros(2), method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-14}
    )
    np.testing.assert_allclose(simcount.fit_many(x, y[None], firth=True).coef[0], best.x, rtol=1e-6)


@pytest.mark.parametrize(("mean", "size"), [(0.2, 0.1), (3, 2), (40, 0.3), (500, 80)])
def test_expected_information_for_the_dispersion(mean, size):
    law = stats.nbinom(size, size / (size + mean))
    support = np.arange(law.ppf(1 - 1e-14))
    expected = size**4 * (
        (law.sf(support) / (size + support) ** 2).sum() - mean / (size * (size + mean))
    )
    assert dispersion_information(
        np.array([[mean]]), np.array([[1 / size]])
    ).item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"family": "negbin", "firth": True}, "needs family = 'poisson'"),
        ({"size": 3}, "needs family = 'negbin'"),
        ({"covariance": "cluster"}, "needs cluster"),
        ({"covariance": "sandwhich"}, "Did you mean 'sandwich'"),
    ],
)
def test_options_that_do_not_go_together(options, words):
    with pytest.raises(InputError, match=words):
        ours(**options)
