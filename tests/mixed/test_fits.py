import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import simcount
from simcount import FitError, InputError
from simcount.data.formula import parse_formula
from tests.mixed.oracle import FORMULA, fit, loglik, sample
from tests.support import REFERENCE

BEST = json.loads((REFERENCE / "families" / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("panel", ["poisson_sites", "negbin_sites"])
def test_every_panel_reaches_its_best_likelihood(panel):
    frames = pd.read_csv(REFERENCE / "families" / "panels.csv").query("panel == @panel")
    best = BEST[panel]
    found = [
        simcount.fit(best["formula"], frame, exposure="t", **best["options"]).loglik
        for _, frame in frames.groupby("set")
    ]
    np.testing.assert_allclose(found, best["loglik"], rtol=0, atol=1e-6)


@pytest.mark.parametrize("size", [np.inf, 2.0])
def test_estimates_and_errors_match_scipy(size):
    frame = sample(clusters=6, size=size, sd=0.9)
    found = fit(frame, "poisson" if size == np.inf else "negbin")
    point = np.r_[found.coef, found.cluster_sd, [] if size == np.inf else found.size]

    def height(at):
        return loglik(frame, at[:3], *at[3:])

    assert found.status == "ok"
    assert found.loglik == pytest.approx(height(point), abs=1e-6)
    assert np.abs(approx_fprime(point, height, centered=True)).max() < 1e-4
    covariance = np.linalg.inv(-approx_hess(point, height))
    np.testing.assert_allclose(found.cov, covariance[:3, :3], rtol=2e-3, atol=1e-6)
    assert found.aic == pytest.approx(2 * len(point) - 2 * found.loglik)


def test_wide_effects_with_clusters_of_zeros():
    frame = sample(clusters=14, each=2, level=-2, sd=4, seed=3)
    found = fit(frame)
    assert (frame.groupby("site").y.sum() == 0).sum() >= 5 and found.cluster_sd > 2
    assert found.loglik == pytest.approx(
        loglik(frame, found.coef.values, found.cluster_sd), abs=1e-6
    )


def test_huge_counts_give_the_normal_model_of_their_logs():
    frame = sample(level=25)
    found = fit(frame)
    rates = np.log(frame.y / frame.t) - found.coef["x"] * frame.x
    levels = rates.groupby([frame.arm, frame.site]).mean()
    arms = levels.groupby("arm").mean()
    sd = np.sqrt(((levels - arms) ** 2).mean())
    assert found.cluster_sd == pytest.approx(sd, rel=1e-4)
    assert found.coef["arm"] == pytest.approx(arms[1] - arms[0], abs=1e-4)
    assert found.se["arm"] == pytest.approx(sd * np.sqrt(2 / 4), rel=1e-3)
    # There the exact test is Student's, on the clusters' levels.
    exact = stats.ttest_ind(levels[1], levels[0])
    row = found.table().loc["arm"]
    assert row.p == pytest.approx(exact.pvalue, rel=0.02)
    limits = np.log([row.lower, row.upper])
    np.testing.assert_allclose(limits, exact.confidence_interval(), atol=0.02 * np.ptp(limits))


def test_no_spread_between_clusters_is_the_plain_fit():
    frame = pd.concat([sample(clusters=2, each=6).assign(site=k) for k in range(5)])
    found, plain = fit(frame), simcount.fit("y ~ x + arm", frame, "poisson", exposure="t")
    assert (found.status, found.cluster_sd) == ("boundary", 0)
    assert found.loglik == pytest.approx(plain.loglik, abs=1e-7)
    np.testing.assert_allclose(found.cov, plain.cov, rtol=1e-5)
    new = frame.head(3).assign(site=[0, 7, 8])
    ours, theirs = (one.predict(new, "plugin") for one in (found, plain))
    np.testing.assert_allclose(ours.cdf(3), theirs.cdf(3), atol=1e-9)
    assert ours.total().interval() == theirs.total().interval()


@pytest.mark.slow
def test_no_start_finds_a_higher_peak():
    frame = sample(clusters=6, each=2, level=2, sd=0.8, size=1.5)
    found = fit(frame, "negbin")

    def depth(at):
        return -loglik(frame, at[:3], at[3], 1 / (at[4] ** 2 + 1e-7))

    starts = ([*found.coef, *spreads] for spreads in ((0.1, 1.2), (1.5, 0.1)))
    assert found.loglik > max(-optimize.minimize(depth, start).fun for start in starts) - 1e-5


def test_a_held_size_is_kept():
    frame = sample(size=2)
    found = fit(frame, "negbin", size=5)
    assert found.size == 5
    assert found.loglik == pytest.approx(loglik(frame, found.coef.values, found.cluster_sd, 5))


def test_the_order_of_rows_and_the_kind_of_label_do_not_matter():
    frame = sample()
    other = frame.sample(frac=1, random_state=1).assign(site=lambda f: -f.site.str[1:].astype(int))
    np.testing.assert_allclose(fit(other).table(), fit(frame).table(), rtol=1e-5)


def test_profile_inverts_the_likelihood_ratio():
    frame = sample()
    found = fit(frame, inference="profile")
    without = simcount.fit("y ~ x + (1 | site)", frame, "poisson", exposure="t")
    assert found.test("arm").statistic == pytest.approx(2 * (found.loglik - without.loglik))
    held = frame.assign(t=frame.t * found.table().upper["arm"] ** frame.arm)
    at_limit = simcount.fit("y ~ x + (1 | site)", held, "poisson", exposure="t")
    assert 2 * (found.loglik - at_limit.loglik) == pytest.approx(special.chdtri(1, 0.05), abs=1e-4)


def test_the_adjusted_joint_test_is_the_analysis_of_variance_at_huge_counts():
    frame = sample(clusters=9, each=2, level=22).assign(g=lambda f: f.site.str[1].astype(int) % 3)
    frame["y"] = frame.groupby("site").y.transform("first")
    found = simcount.fit("y ~ C(g) + (1 | site)", frame, "poisson").test("g")
    groups = (np.log(rows.y) for _, rows in frame.drop_duplicates("site").groupby("g"))
    assert found.p == pytest.approx(stats.f_oneway(*groups).pvalue, rel=0.03)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("y ~ (1|site)", "1 + (1 | site)"),
        ("y ~ (1 | site) + x - 1", "0 + x + (1 | site)"),
        ("y ~ 0 + x + ( 1 || `a (site)` ) + z", "0 + x + z + (1 | `a (site)`)"),
        ("y ~ . + (1 | site)", "x + (1 | site)"),
        ("y ~ I((x > 1) | (x < 0)) + (1 | site)", "I((x > 1) | (x < 0)) + (1 | site)"),
    ],
)
def test_spellings(text, meant):
    assert parse_formula(text, ["y", "x", "site"]).right_hand_side == meant


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("(x | site)", "Random slopes"),
        ("(1 + x | site)", "Random slopes"),
        ("(0 + x || site)", "Random slopes"),
        ("(1 | site) + (1 | arm)", "Crossed or nested"),
        ("(1 | arm / site)", "Nested"),
        ("(1 | arm:site)", "one column"),
        ("x * (1 | site)", "on its own"),
        ("x - (1 | site)", "on its own"),
        ("(x + (1 | site)):arm", "on its own"),
        ("(1 | y)", "is the outcome"),
        ("(1 | sight)", "no column 'sight'"),
    ],
)
def test_other_random_effects_are_refused_by_name(terms, words):
    with pytest.raises(InputError, match=words):
        simcount.fit(f"y ~ {terms}", sample())


@pytest.mark.parametrize(
    "option",
    [
        {"family": "nb1"},
        {"zero_inflation": "1"},
        {"hurdle": "x"},
        {"firth": True},
        {"cluster": "site"},
        {"cluster": "arm"},
        {"covariance": "sandwich"},
        {"covariance": "quasi"},
        {"inference": "score"},
    ],
)
def test_unsupported_options_are_refused_by_name(option):
    with pytest.raises(InputError, match=rf"{next(iter(option))}.* not supported together"):
        simcount.fit(FORMULA, sample(), **option)


def test_fits_without_an_estimate_say_why():
    frame = sample()
    with pytest.raises(FitError, match="several clusters"):
        fit(frame.assign(site="a"))
    with pytest.raises(FitError, match="Separation"):
        fit(frame.assign(y=frame.y * frame.arm))
