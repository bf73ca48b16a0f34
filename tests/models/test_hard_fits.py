import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import optimize

import simcount
from simcount import FitError
from tests.support import REFERENCE, scipy_counts

CASES = json.loads((REFERENCE / "fits" / "expected.json").read_text())
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])


def fit_case(name):
    case = next(case for case in CASES if case["name"] == name)
    frame = pd.read_csv(REFERENCE / "fits" / case["file"])
    return simcount.fit(case["formula"], frame, case["family"], exposure=case["exposure"])


@each_case
def test_certified_estimates(case):
    if case["coef"] is None:
        with pytest.raises(FitError) as refusal:
            fit_case(case["name"])
        assert refusal.value.status == case["outcome"]
        return
    fit, se = fit_case(case["name"]), pd.Series(case["se"])
    assert fit.status == case["outcome"]
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6, rel=0)
    assert (abs(fit.coef - pd.Series(case["coef"])) < 1e-4 * se).all()
    np.testing.assert_allclose(fit.se, se, rtol=1e-4)
    assert fit.size == pytest.approx(float(case["size"] or "inf"), rel=1e-5)


@each_case
def test_fit_many_gives_the_same_status(case):
    frame = pd.read_csv(REFERENCE / "fits" / case["file"])
    x = np.c_[np.ones(len(frame)), frame[case["formula"].split("~ ")[1].split(" + ")]]
    fits = simcount.fit_many(
        x[None], frame.y.to_numpy()[None], case["family"], exposure=frame.get("exposure")
    )
    assert fits.status.tolist() == [case["outcome"]]
    assert np.isnan(fits.coef).all() == (case["coef"] is None)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("zero_level_a", "the term 'd' singles out .* firth"),
        ("combo_separation_a", "combination of 'x1', 'x2'"),
        ("all_zero_a", "Every count is zero"),
        ("collinear_a", "'x3' is a combination of 'x1', 'x2'"),
    ],
)
def test_the_message_names_the_terms(name, words):
    with pytest.raises(FitError, match=words):
        fit_case(name)


@st.composite
def awkward(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    rows, size = draw(st.integers(8, 50)), 10 ** draw(st.floats(-1.5, 4))
    x, t = rng.normal(size=rows), np.exp(rng.normal(size=rows) * draw(st.sampled_from([0, 2])))
    mean = t * np.exp(draw(st.floats(-1, 7)) + draw(st.floats(0, 2)) * x)
    return pd.DataFrame({"x": x, "t": t, "y": rng.poisson(mean * rng.gamma(size, 1 / size, rows))})


def fitted(frame, **options):
    try:
        return simcount.fit("y ~ x", frame, exposure="t", **options)
    except FitError as error:
        assume(error.status != "separated")
        raise


@given(awkward())
def test_the_score_is_zero_at_the_estimate(frame):
    fit = fitted(frame)
    mean = fit.predict(procedure="plugin").mean
    score = np.c_[np.ones(len(frame)), frame.x].T @ ((frame.y - mean) / (1 + mean / fit.size))
    assert score @ fit.cov.to_numpy() @ score < 1e-12
    if fit.size < 1e4:
        up, down = (
            scipy_counts(mean, fit.size * factor).logpmf(frame.y).sum()
            for factor in (1.0001, 1 / 1.0001)
        )
        assert abs(up - down) / 2e-4 < 1e-3


@given(awkward())
def test_no_size_has_a_higher_profile_likelihood(frame):
    fit = fitted(frame)
    profile = [fitted(frame, size=size).loglik for size in [*np.geomspace(1e-3, 1e8, 34), np.inf]]
    assert max(profile) <= fit.loglik + 1e-7


def test_a_low_peak_between_two_falling_slopes_is_found():
    y = np.array(
        [297, 237, 19, 241, 472, 92, 182, 311, 326, 853, 63, 232, 867, 81, 299, 2459, 1250, 453]
    )
    # Sweeping one exposure carries a second peak past the one at inf.
    rng, sizes = np.random.default_rng(4), np.geomspace(300, 1e5, 60)
    exposure = y * np.exp(
        rng.normal(size=(3000, len(y))) / np.sqrt(y) * rng.uniform(0.8, 1.3, (3000, 1))
    )
    x, counts = np.ones((len(y), 1)), np.tile(y, (3000, 1))
    best = simcount.fit_many(x, counts, "negbin", exposure=exposure).loglik
    grid = [
        simcount.fit_many(x, counts, "negbin", exposure=exposure, size=size).loglik
        for size in sizes
    ]
    assert (np.max(grid, axis=0) <= best + 1e-7).all()


@given(awkward(), st.floats(-6, 6), st.floats(-6, 6), st.sampled_from(["plugin", "integrated"]))
def test_units_and_row_order_change_no_forecast(frame, log_scale, log_unit, procedure):
    changed = frame.assign(x=frame.x * 10**log_scale, t=frame.t * 10**log_unit)
    before = fitted(frame).predict(frame, procedure)
    after = fitted(changed.sample(frac=1, random_state=0)).predict(changed, procedure)
    np.testing.assert_allclose(after.mean, before.mean, rtol=1e-6)
    np.testing.assert_allclose(after.cdf(frame.y), before.cdf(frame.y), atol=2e-6)


def test_separation_agrees_with_linear_programming():
    rng = np.random.default_rng(1)
    x = np.dstack([np.ones((600, 12)), *rng.integers(-1, 2, (3, 600, 12))])
    y = rng.poisson(0.35, (600, 12))
    status = simcount.fit_many(x, y).status
    assert min((status == "ok").sum(), (status == "separated").sum()) > 100
    for design, counts, found in zip(x, y, status, strict=True):
        zeros, others = design[counts == 0], design[counts > 0]
        if np.linalg.matrix_rank(design) < 4:
            assert found == "rank_deficient"
            continue
        best = optimize.linprog(
            zeros.sum(axis=0), zeros, np.zeros(len(zeros)), others, np.zeros(len(others)), (-1, 1)
        )
        assert found == ("separated" if best.fun < -1e-9 or not counts.any() else "ok")


def test_a_count_of_one_beside_counts_of_a_billion():
    frame = pd.DataFrame({"y": [10**9, 10**9 + 40_000, 0, 1], "small": [0, 0, 1, 1]})
    fit = simcount.fit("y ~ small", frame, "poisson")
    assert np.exp(fit.coef.sum()) == pytest.approx(0.5, rel=1e-6)
    assert fit.se["small"] == pytest.approx(1, rel=1e-4)


def test_counts_whose_variance_is_exactly_their_mean_are_on_the_boundary():
    y = np.random.default_rng(0).poisson(1.5, (20_000, 12))
    tied = y[(12 * (y**2).sum(axis=1) - y.sum(axis=1) ** 2 == 12 * y.sum(axis=1)) & y.any(axis=1)]
    assert len(tied) > 50
    assert set(simcount.fit_many(np.ones((12, 1)), tied, "negbin").status) == {"boundary"}
