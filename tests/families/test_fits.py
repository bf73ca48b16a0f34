import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import simcount
from tests.families.oracle import MODELS, log_pmf, loglik, point_of, sample
from tests.support import REFERENCE

BEST = json.loads((REFERENCE / "families" / "expected.json").read_text("utf-8"))
each_model = pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)


def fit(frame, options, **more):
    return simcount.fit("y ~ x + g", frame, exposure="t", **options, **more)


@pytest.mark.parametrize("panel", ["nb1", "zip", "zinb", "zinb_by_group", "hurdle"])
def test_every_panel_reaches_its_best_likelihood(panel):
    frames = pd.read_csv(REFERENCE / "families" / "panels.csv").query("panel == @panel")
    found = [fit(frame, BEST[panel]["options"]).loglik for _, frame in frames.groupby("set")]
    np.testing.assert_allclose(found, BEST[panel]["loglik"], rtol=0, atol=1e-6)


@each_model
def test_estimates_and_errors_match_scipy(options):
    found = fit(frame := sample(), options)
    point, terms = point_of(found, options), len(found.coef)
    assert found.status == "ok"
    assert found.loglik == pytest.approx(loglik(point, frame, options), abs=1e-7)
    assert found.aic == pytest.approx(2 * len(point) - 2 * found.loglik)
    covariance = np.linalg.inv(-approx_hess(point, loglik, args=(frame, options)))
    gradient = approx_fprime(point, loglik, args=(frame, options), centered=True).ravel()
    assert gradient @ covariance @ gradient < 1e-8
    np.testing.assert_allclose(found.cov, covariance[:terms, :terms], rtol=1e-3, atol=1e-6)


@each_model
@pytest.mark.parametrize("kind", ["sandwich", "cluster"])
def test_robust_errors_match_scipy(options, kind):
    robust = {"cluster": "site"} if kind == "cluster" else {"covariance": kind}
    found = fit(frame := sample(), options, **robust)
    point, terms = point_of(found, options), len(found.coef)
    bread = np.linalg.inv(-approx_hess(point, loglik, args=(frame, options)))
    scores = approx_fprime(point, lambda p: log_pmf(frame.y.values, p, frame, options))
    if kind == "cluster":
        scores = pd.DataFrame(scores).groupby(frame.site).sum().values * np.sqrt(30 / 29)
    expected = np.sqrt(np.diag(bread @ scores.T @ scores @ bread))[:terms]
    np.testing.assert_allclose(found.se, expected, rtol=1e-3)


def test_the_zero_part_has_its_own_names_offsets_and_transforms():
    frame = sample()
    plain = simcount.fit("y ~ x", frame, hurdle="x + log(t)")
    assert list(plain.coef.index) == ["Intercept", "x", "zero_Intercept", "zero_x", "zero_log(t)"]
    shifted = simcount.fit("y ~ x", frame, hurdle="~ scale(x) + log(t) + offset(log(t))")
    assert shifted.coef["zero_log(t)"] == pytest.approx(plain.coef["zero_log(t)"] - 1)
    np.testing.assert_allclose(shifted.predict(frame[:3]).mean, plain.predict(frame[:3]).mean)


def test_a_held_ratio_or_size_is_kept():
    frame = sample()
    for options, held in ((MODELS["nb1"], {"variance_ratio": 2}), (MODELS["zinb"], {"size": 5})):
        found = fit(frame, options, **held)
        point = point_of(found, options)
        assert point[-1] == pytest.approx(*held.values())
        assert found.loglik == pytest.approx(loglik(point, frame, options))
        assert found.loglik < fit(frame, options).loglik


def test_huge_counts_and_raw_years_keep_their_digits():
    frame = sample(level=20, size=50)
    found = fit(frame, MODELS["zinb"])
    positive = simcount.fit("y ~ x + g", frame[frame.y > 0], exposure="t")
    np.testing.assert_allclose(found.coef[:3], positive.coef, atol=1e-7)
    curved = simcount.fit("y ~ x + I(x**2)", frame, hurdle="x")
    years = simcount.fit("y ~ x + I(x**2)", frame.assign(x=frame.x + 2000), hurdle="x")
    assert years.loglik == pytest.approx(curved.loglik, abs=1e-5)


def boundary_cases():
    rng = np.random.default_rng(3)
    frame = sample(80, zeros=0)
    even = frame.assign(t=1.0, y=rng.binomial(8, 0.5, 80))
    yield "ratio 1", even, {"family": "nb1"}, "no overdispersion"
    yield "no extra zeros", frame.assign(y=frame.y + 1), MODELS["zinb1"], "no extra zeros"
    in_one = frame.assign(y=(frame.y + 1) * ((frame.g == 0) | (frame.index % 2 == 0)))
    yield "none in a group", in_one, MODELS["zinb"], "no extra zeros"
    yield "no zeros", frame.assign(y=frame.y + 1), MODELS["hurdle negbin"], "no zeros"
    series = frame.assign(y=np.r_[np.zeros(20), np.ones(45), np.arange(2, 62, 4)], t=1.0)
    yield "size 0", series.assign(y=rng.permutation(series.y)), MODELS["hurdle negbin"], "size 0"


@pytest.mark.parametrize("case", list(boundary_cases()), ids=lambda case: case[0])
def test_a_boundary_is_a_valid_fit_that_forecasts(case):
    _, frame, options, words = case
    found = fit(frame, options)
    assert found.status == "boundary"
    assert words in str(found)
    assert np.isfinite(found.cov).all(axis=None)
    assert not found.table().isna().any(axis=None)
    plugin = found.predict(frame, "plugin")
    assert plugin.logpmf(frame.y).sum() == pytest.approx(found.loglik, abs=1e-3)
    for procedure in ("integrated", "draws", {"kind": "bootstrap", "refits": 20}):
        forecast = found.predict(frame, procedure)
        lower, upper = forecast.total().interval(0.95)
        assert frame.y.sum() / 3 < lower < forecast.mean.sum() < upper < 3 * frame.y.sum()
        assert np.median(forecast.interval()[1] / plugin.interval()[1]) < 2


def test_a_truncated_size_of_zero_is_the_logarithmic_series():
    y = np.r_[np.zeros(20), np.ones(45), np.arange(2, 62, 4)]
    best = optimize.minimize_scalar(
        lambda p: -stats.logser.logpmf(y[20:], p).sum(),
        bounds=(0.5, 0.999),
        options={"xatol": 1e-9},
    )
    for family in ("negbin", "nb1"):
        found = simcount.fit("y ~ 1", {"y": y}, family, hurdle="1")
        zeros = 20 * np.log(0.25) + 60 * np.log(0.75)
        assert found.loglik == pytest.approx(zeros - best.fun, abs=1e-6)
        forecast, k = found.predict({"row": [0]}, "plugin"), np.arange(1, 30)[:, None]
        np.testing.assert_allclose(forecast.pmf(k), 0.75 * stats.logser.pmf(k, best.x), rtol=1e-4)
        assert forecast.mean == pytest.approx(y.mean(), rel=1e-5)
        assert 0.1 < forecast.log_mean_se < 0.5


@pytest.mark.parametrize(
    ("formula", "options", "level", "words"),
    [
        ("y ~ x", {"zero_inflation": "g"}, 0, ["zero part", "'zero_g'"]),
        ("y ~ x", {"hurdle": "g"}, 0, ["zero part", "'zero_g'"]),
        ("y ~ x + g", {"zero_inflation": "1"}, 0, ["count part", "'g'", "all zero"]),
        ("y ~ x + g", {"hurdle": "1"}, 0, ["count part", "'g'", "all zero"]),
        ("y ~ x + g", {"hurdle": "1"}, 1, ["count part", "'g'", "none above 1"]),
        ("y ~ x + g", {"family": "nb1"}, 0, ["'g'", "all zero"]),
    ],
)
def test_separation_is_named_in_either_part(formula, options, level, words):
    frame = sample(100)
    frame["y"] = np.where(frame.g == 1, np.minimum(frame.y, level), frame.y)
    with pytest.raises(simcount.FitError) as raised:
        simcount.fit(formula, frame, **options)
    assert raised.value.status == "separated"
    assert all(word in str(raised.value) for word in words), raised.value


def test_a_step_along_two_terms_is_separation():
    """Neither term alone puts a zero beyond all the positive counts."""
    u = [-3, 6, -1, -3, 3, 3, -5, 6, 5, 0, 3, 4, 2, 6]
    v = [6, 3, 5, 6, 4, -5, -5, 2, -3, -1, -4, 3, 5, -5]
    y = [2, 2, 2, 1, 2, 0, 1, 0, 1, 1, 2, 0, 0, 1]
    with pytest.raises(simcount.FitError, match="Separation in the zero part"):
        simcount.fit("y ~ 1", {"u": u, "v": v, "y": y}, "poisson", zero_inflation="u + v")


def test_an_nb1_hurdle_may_leave_most_rows_to_a_logarithmic_series():
    u = [0, 2, 3, 2, 5, 0, 0, -1, -2, 1, -6, 1, 5, -2]
    v = [-4, -6, 6, -6, -6, -5, 3, -6, 2, 5, 5, -5, -3, -4]
    y = np.array([2, 1, 1, 2, 3, 1, 3, 2, 6, 4, 4, 2, 18, 6])
    found = simcount.fit("y ~ u + v", {"u": u, "v": v, "y": y}, "nb1", hurdle="1")
    # The peak that moderate coefficients lead to is lower than this by 2.
    size = np.exp(-70 + 15 * np.array(u) + 0.65 * np.array(v)) / 4.25
    truncated = stats.nbinom.logpmf(y, size, 1 / 5.25) - np.log(-np.expm1(-size * np.log(5.25)))
    assert truncated.sum() <= found.loglik < truncated.sum() + 0.01


def test_a_step_in_the_zeros_is_separation():
    frame = sample(100, level=2, zeros=0)
    frame["y"] *= frame.x < 0.8
    with pytest.raises(simcount.FitError, match=r"zero part.*zero_x"):
        simcount.fit("y ~ g", frame, zero_inflation="x")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"hurdle": "g + I(2 * g)"}, "collinear.*zero_"),
        ({"hurdle": "y ~ g"}, "has an outcome"),
        ({"hurdle": "y"}, "is the outcome"),
        ({"hurdle": "gg"}, "gg"),
        ({"hurdle": "g", "zero_inflation": "1"}, "hurdle"),
        ({"zero_inflation": 0.3}, "zero_inflation"),
        ({"family": "poisson", "hurdle": "1", "firth": True}, "firth"),
        ({"family": "nb1", "covariance": "quasi"}, "quasi"),
        ({"family": "nb1", "size": 2}, "size"),
        ({"family": "nb1", "variance_ratio": 0.5}, "1 or more"),
        ({"family": "underdispersed"}, "not a model"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(simcount.InputError, match=words):
        simcount.fit("y ~ x", sample(60), **options)


def test_rows_missing_from_the_zero_part_are_left_out():
    frame = sample().astype({"g": float})
    frame.loc[:4, "g"] = np.nan
    with pytest.warns(UserWarning, match="5 rows"):
        found = simcount.fit("y ~ x", frame, hurdle="g")
    assert found.loglik == simcount.fit("y ~ x", frame[5:], hurdle="g").loglik


def test_many_fits_are_the_single_ones():
    frames = [sample(80, seed) for seed in range(3)]
    frames[2]["y"] = 0
    x = np.stack([np.c_[np.ones(80), frame.x, frame.g] for frame in frames])
    y, t = (np.stack([frame[name] for frame in frames]) for name in "yt")
    for given, options in (
        ({"hurdle": x[..., :2]}, MODELS["hurdle negbin"]),
        ({"zero_inflation": "1"}, MODELS["zinb1"]),
    ):
        many = simcount.fit_many(x, y, options["family"], exposure=t, **given)
        assert many.status[2] == "separated"
        assert np.isnan(many.coef[2]).all()
        for index, frame in enumerate(frames[:2]):
            one = fit(frame, options)
            np.testing.assert_allclose(many.coef[index], one.coef)
            np.testing.assert_allclose(many.cov[index], one.cov)
            np.testing.assert_allclose(many.variance_ratio[index], one.variance_ratio)
