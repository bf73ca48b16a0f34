"""Designs that are large enough to be coded of their own accord."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import simcount
from simcount import InputError, limits
from simcount.analysis import storage
from simcount.coded import Coded
from simcount.config.models import ModelOptions


def table(rows, levels, seed=0, size=2.0, curve=0.0, zeros=0.0, power=2):
    rng = np.random.default_rng(seed)
    g, x = rng.permutation(rows) % levels, rng.normal(size=rows)
    mean = np.exp(1.5 + rng.normal(0, 0.4, levels)[g] + 0.4 * x + curve * x**2)
    if size:
        shape = size * mean ** (2 - power)
        mean *= rng.gamma(shape) / shape
    y = rng.poisson(mean) * (rng.random(rows) >= zeros)
    return pd.DataFrame({"g": pd.Categorical(g), "x": x, "y": y})


@pytest.fixture
def never_dense(monkeypatch):
    """No product may come near rows times levels."""
    monkeypatch.setattr(limits, "DESIGN", limits.DESIGN._replace(most=1_000_000))


@pytest.mark.parametrize("size", [None, 2.0])
def test_against_statsmodels(size):
    data = table(4000, 250, size=size)
    ours = simcount.fit("y ~ g + x", data, "negbin" if size else "poisson")
    assert isinstance(ours.fits.rows.x, Coded)
    family = sm.families.NegativeBinomial(alpha=1 / ours.size) if size else sm.families.Poisson()
    x = np.c_[np.ones(len(data)), pd.get_dummies(data.g).iloc[:, 1:], data.x].astype(float)
    theirs = sm.GLM(data.y, x, family).fit(tol=1e-12)
    np.testing.assert_allclose(ours.coef, theirs.params, atol=1e-6)
    np.testing.assert_allclose(ours.cov, theirs.cov_params(), atol=1e-7)
    assert ours.loglik == pytest.approx(theirs.llf, abs=1e-6)


def test_more_levels_than_a_dense_design_may_have(never_dense):
    """A factor alone has its estimates and their errors in closed form."""
    data = table(60_000, 6000, size=None)
    fit, events = (
        simcount.fit("y ~ g", data, "poisson"),
        data.groupby("g", observed=True).y.sum().to_numpy(),
    )
    np.testing.assert_allclose(fit.coef.iloc[1:], np.log(events[1:] / events[0]), atol=1e-8)
    np.testing.assert_allclose(fit.table().se.iloc[1:], np.sqrt(1 / events[1:] + 1 / events[0]))
    forecast = fit.predict(data)
    np.testing.assert_allclose(forecast.log_mean_se, events[data.g.cat.codes] ** -0.5)
    lower, upper = forecast.mean_interval()
    assert ((lower < forecast.mean) & (forecast.mean < upper)).all()
    assert forecast.total().log_mean_se == pytest.approx(events.sum() ** -0.5)
    assert fit.test("g").df == 5999


def test_a_long_numeric_design_is_not_copied(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=40_000), "rare": 1.0 * (np.arange(40_000) == 100)})
    data["y"] = rng.poisson(np.exp(2 + 0.3 * data.x))
    # The sample that the search starts from misses the rare row.
    for formula in ("y ~ x", "y ~ x + rare"):
        dense = simcount.fit(formula, data, "poisson")
        with monkeypatch.context() as patch:
            patch.setattr(storage, "LEAST_WORK", 0)
            patch.setattr(storage, "MANY_ENTRIES", 0)
            coded = simcount.fit(formula, data, "poisson")
        assert np.shares_memory(coded.fits.rows.x.numbers[1], coded.observed.columns["x"])
        pd.testing.assert_frame_equal(coded.table(), dense.table(), rtol=1e-5)


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_wide_arrays_are_fitted_in_place(monkeypatch, family):
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(9000), rng.normal(size=(9000, 149))]
    y = rng.poisson(np.exp(1 + 0.3 * x[:, 1]) * rng.gamma(3, 1 / 3, (2, 9000)))
    y[1] = 0
    assert storage.is_better_in_place(*x.shape, ModelOptions(family=family))
    ours = simcount.fit_many(x, y, family)
    with pytest.raises(InputError, match="finite"):
        simcount.fit_many(np.where(x > 4, np.nan, x), y, family)
    monkeypatch.setattr(storage, "LEAST_WORK", np.inf)
    dense = simcount.fit_many(x, y, family)
    assert ours.status.tolist() == dense.status.tolist() == ["ok", "separated"]
    for name in ("coef", "se", "size", "loglik"):
        np.testing.assert_allclose(getattr(ours, name), getattr(dense, name), rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ g", {"family": "nb1"}, "3,999 terms of g .* dense columns for the family nb1"),
        ("y ~ g", {"hurdle": "1"}, "dense columns for a zero part"),
        ("y ~ x", {"hurdle": "g"}, "dense columns for a zero part"),
        ("y ~ g + (1 | site)", {}, "dense columns for a random intercept"),
        ("y ~ g", {"inference": "profile"}, "dense columns for profile inference"),
        ("y ~ g", {"cluster": "site"}, "3,000 terms in a dense covariance"),
        ("y ~ g * x", {}, "beside its largest factor: 4,001 is past the limit of 2,000"),
    ],
)
def test_what_codes_cannot_do_is_refused(formula, options, words):
    with pytest.raises(InputError, match=words):
        simcount.fit(formula, table(8000, 4000).assign(site=np.arange(8000) % 7), **options)


def test_a_study_of_too_many_terms_is_refused_before_the_check(tmp_path):
    with pytest.raises(InputError, match="a study's design is dense"):
        simcount.check("y ~ g", table(8000, 4000), write_study=tmp_path / "study.toml")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("truth", "recommended", "kinds"),
    [
        ({"size": None}, "poisson", []),
        ({}, "negbin", []),
        ({"curve": 0.08}, "negbin", ["curvature"]),
        ({"zeros": 0.15}, "negbin", ["zeros"]),
        ({"size": 0.5, "power": 1}, "negbin", ["overdispersion"]),
    ],
    ids=str,
)
def test_a_check_is_quiet_or_names_the_fault(never_dense, truth, recommended, kinds):
    result = simcount.check("y ~ g + x", table(20_000, 200, **truth))
    found = simcount.findings(result)
    assert result.attrs["recommended"] == recommended
    assert [kind for kind in found.kind[found.model == recommended] if kind != "note"] == kinds
    for label in ("nb1", "zero_inflated", "hurdle"):
        assert "199 terms of g would have to be dense" in found.text[found.model == label].item()
