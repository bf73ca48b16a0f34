"""Factors held as codes give the answers of dense columns. Small data are forced to be coded."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import simcount
from simcount import limits
from simcount.analysis import storage
from simcount.coded import Coded, matrix
from simcount.inference import sandwich

FORMULAS = [
    "y ~ g",
    "y ~ x + g + z",
    "y ~ 0 + g + x",
    "y ~ g + h + x",
    "y ~ g * x + z",
    "y ~ g * two + h",
    "y ~ z + g:x",
    "y ~ h:poly(x, 2) + g",
    "y ~ g + year + I(year^2)",
]
CLOSE = {"rtol": 2e-5, "atol": 2e-6}


def table(seed=0, rows=700, levels=12, size=3.0):
    rng = np.random.default_rng(seed)
    g, h = rng.integers(levels, size=rows), rng.integers(5, size=rows)
    frame = pd.DataFrame(
        {
            "g": [f"g{code:02}" for code in g],
            "h": [f"h{code}" for code in h],
            "two": rng.choice(["a", "b"], rows),
            "x": rng.normal(size=rows),
            "z": rng.uniform(size=rows),
            "year": rng.integers(2000, 2021, rows),
            "t": rng.uniform(0.5, 2, rows),
            "site": rng.integers(40, size=rows),
        }
    )
    mean = frame.t * np.exp(0.8 + rng.normal(0, 0.5, levels)[g] + 0.1 * h + 0.3 * frame.x)
    return frame.assign(y=rng.poisson(mean * rng.gamma(size, 1 / size, rows)))


@pytest.fixture
def both(monkeypatch):
    """Calls a function with dense columns, and then with codes."""

    def call(work):
        dense = work()
        with monkeypatch.context() as patch:
            patch.setattr(storage, "FEWEST_LEVELS", 3)
            patch.setattr(storage, "LEAST_WORK", 0)
            patch.setattr(storage, "too_many_levels", lambda *sizes: True)
            return dense, work()

    return call


@pytest.fixture(params=["dense nodes", "coded nodes"])
def either_way(request, monkeypatch):
    """A mixture over parameter vectors makes the columns dense, unless they are too many."""
    if request.param == "coded nodes":
        monkeypatch.setattr(matrix, "MANY_LEVELS", 3)
        monkeypatch.setattr(matrix, "MUCH_WORK", 0)


def fits(both, formula, data, *arguments, **options):
    dense, coded = both(lambda: simcount.fit(formula, data, *arguments, exposure="t", **options))
    assert isinstance(coded.fits.rows.x, Coded) and not isinstance(dense.fits.rows.x, Coded)
    return dense, coded


def assert_same(dense, coded, *questions, **tolerance):
    for question in questions:
        np.testing.assert_allclose(question(coded), question(dense), **(tolerance or CLOSE))


def assert_same_fit(dense, coded, new):
    pd.testing.assert_frame_equal(coded.table(), dense.table(), **CLOSE)
    pd.testing.assert_frame_equal(coded.cov, dense.cov, **CLOSE)
    term = "g" if "g[T.g01]" in dense.coef or "g[g01]" in dense.coef else "g:x"
    assert_same(dense, coded, lambda fit: [fit.loglik, fit.size], lambda fit: fit.test(term))
    assert_same(
        dense.predict(new),
        coded.predict(new),
        lambda forecast: forecast.cdf(3),
        lambda forecast: forecast.log_mean_se,
        lambda forecast: forecast.mean_interval(0.9),
        lambda forecast: forecast.total().cdf(forecast.mean.sum() // 1),
        lambda forecast: forecast.total(new.two).mean_interval(0.9),
        lambda forecast: forecast.total(new.h).log_mean_se,
    )


@pytest.mark.parametrize("family", ["poisson", "negbin"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas(both, formula, family):
    data = table(FORMULAS.index(formula))
    assert_same_fit(*fits(both, formula, data, family), table(99, 150))


@pytest.mark.parametrize(
    "options",
    [
        {"family": "poisson", "covariance": "quasi"},
        {"family": "poisson", "covariance": "sandwich"},
        {"family": "poisson", "firth": True},
        {"family": "poisson", "cluster": "site"},
        {"cluster": "site"},
        {"cluster": "site", "covariance": "model"},
        {"cluster": "site", "inference": "wald"},
        {"covariance": "observed"},
        {"covariance": "sandwich"},
        {"inference": "wald"},
        {"size": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("formula", ["y ~ g + x + year", "y ~ g + h + g:x"])
def test_options(both, formula, options):
    assert_same_fit(*fits(both, formula, table(), **options), table(99, 150))


@pytest.mark.parametrize("options", [{}, {"covariance": "sandwich"}, {"cluster": "site"}], ids=str)
@pytest.mark.parametrize("factors", ["g", "0 + g", "0 + h + g"])
def test_raw_powers_of_years_forecast_as_orthogonal_ones(both, factors, options):
    data, new = table(), table(99, 150)
    _, raw = fits(both, f"y ~ {factors} + year + I(year^2) + I(year^3)", data, **options)
    plain = simcount.fit(f"y ~ {factors} + poly(year, 3)", data, exposure="t", **options)
    assert_same(plain, raw, lambda fit: [fit.loglik, fit.size, fit.table().z.iloc[-1]], rtol=1e-4)
    assert_same(
        plain.predict(new),
        raw.predict(new),
        lambda forecast: forecast.cdf(3),
        lambda forecast: forecast.log_mean_se,
        lambda forecast: forecast.mean_interval(0.9),
        lambda forecast: forecast.total(new.two).mean_interval(0.9),
    )


@pytest.mark.parametrize(
    ("raw", "centred"),
    [("(year + I(year^2))", "poly(year, 2)"), ("I(year + 2e7)", "I(year - 2010)")],
)
def test_slopes_within_levels_on_raw_dates(both, raw, centred):
    data = table()
    expected = simcount.fit(f"y ~ g * {centred}", data, exposure="t")
    _, found = both(lambda: simcount.fit(f"y ~ g * {raw}", data, exposure="t"))
    assert_same(expected, found, lambda fit: fit.loglik, lambda fit: fit.predict(data).mean)
    options = {"exposure": "t", "models": ["poisson"]}
    expected = simcount.check(f"y ~ g * {centred}", data, **options)
    _, found = both(lambda: simcount.check(f"y ~ g * {raw}", data, **options))
    assert_same(expected, found, lambda result: result.log_score)


def test_slopes_too_many_to_be_dense_ask_for_centring(both, monkeypatch):
    def message():
        with pytest.raises(simcount.FitError) as caught:
            simcount.fit("y ~ g * I(year + 2e7) + x + I(2 * x)", table())
        return str(caught.value)

    monkeypatch.setattr(limits, "DENSE_WORK", limits.DENSE_WORK._replace(most=0))
    assert ["centred near 0" in one for one in both(message)] == [False, True]


def test_clusters_that_are_taken_one_at_a_time(both, monkeypatch):
    monkeypatch.setattr(sandwich, "WORK_OF_A_LOOP", 0)
    assert_same_fit(*fits(both, "y ~ g + h + x", table(), cluster="site"), table(99, 150))


def test_more_rows_than_are_sampled_and_many_contrasts(both):
    data = table(rows=2500, levels=60)
    assert_same_fit(*fits(both, "y ~ g + x", data), table(99, 800, 60))


@pytest.mark.parametrize("seed", range(12))
def test_the_size_of_awkward_samples(both, seed):
    """Few rows, wild counts and sizes near the boundary, where the profile may have two peaks."""
    data = table(seed, rows=28, levels=4, size=[0.3, 5, 1e6][seed % 3])
    data["y"] += 1
    data.loc[0, "y"] *= 10 ** (seed % 4)
    dense, coded = fits(both, "y ~ g + x", data)
    assert coded.status == dense.status
    assert_same(dense, coded, lambda fit: fit.coef, lambda fit: [fit.loglik, 1 / fit.size])


@pytest.mark.parametrize(
    "procedure",
    [
        "plugin",
        "integrated",
        "conformal",
        {"kind": "bootstrap", "refits": 20},
        {"kind": "calibrated", "refits": 20},
    ],
    ids=str,
)
def test_procedures(both, either_way, procedure):
    new = table(99, 60)
    new.loc[3, "t"] = 0
    dense, coded = (fit.predict(new, procedure) for fit in fits(both, "y ~ g + x", table()))
    assert_same(dense, coded, lambda forecast: forecast.interval(0.8))


def test_draws_and_samples(both, either_way):
    """The two roots of one covariance differ, so the draws agree only in distribution."""
    new, pair = table(99, 60), fits(both, "y ~ g + x", table(rows=150))
    dense, coded = (fit.predict(new, {"kind": "draws", "draws": 4000}) for fit in pair)
    middle = dense.mean.sum() // 1
    assert_same(
        dense, coded, lambda one: one.cdf(3), lambda one: one.total().cdf(middle), atol=0.03
    )
    dense, coded = (fit.predict(new).sample(4000, seed=0).sum(axis=1) for fit in pair)
    assert_same(dense, coded, np.mean, np.std, rtol=0.05)


def without_events(data):
    return data.assign(y=data.y.where(~data.g.isin(["g00", "g05"]), 0))


@pytest.mark.parametrize(
    ("formula", "change", "words"),
    [
        ("y ~ g + x", without_events, "no events in 2 levels of g"),
        ("y ~ g + w", lambda data: data.assign(w=1.0 * (data.y == 0) * data.z), "the term 'w'"),
        ("y ~ g + w", lambda data: data.assign(w=1.0 * (data.g < "g02")), "'w' is a combination"),
        ("y ~ w + g", lambda data: data.assign(w=0.1 * (data.g < "g02")), "is a combination"),
        ("y ~ g + x + w", lambda data: data.assign(w=data.x / 3), "'w' is a combination of 'x'"),
        ("y ~ 0 + g + w", lambda data: data.assign(w=3.0), "'w' is a combination"),
        ("y ~ g + w", lambda data: data.assign(w=0.0), "'w' is 0 in every row"),
        ("y ~ g + log(w)", lambda data: data.assign(w=data.z.round()), "must be finite"),
        ("y ~ g * log(w)", lambda data: data.assign(w=data.z.round()), "must be finite"),
        ("y ~ g", lambda data: data.assign(y=0), "Every count is zero"),
    ],
)
def test_refusals(both, formula, change, words):
    def message():
        with pytest.raises(simcount.InputError, match=words) as caught:
            simcount.fit(formula, change(table()))
        return str(caught.value)

    dense, coded = both(message)
    assert coded == dense


def test_firth_copes_with_levels_without_events(both):
    dense, coded = fits(both, "y ~ g + x", without_events(table()), firth=True)
    pd.testing.assert_frame_equal(coded.table(), dense.table(), **CLOSE)


@pytest.mark.parametrize("cell", [("g03", "h2"), ("g00", "h2"), ("g03", "h0"), ("g00", "h0")])
def test_an_empty_cell(both, cell):
    data = table(rows=1500, levels=6)
    lost = (data.g == cell[0]) & (data.h == cell[1])
    with pytest.warns(UserWarning, match="has no rows at"):
        dense, coded = fits(both, "y ~ g * h + x", data[~lost])
    pd.testing.assert_frame_equal(coded.table(), dense.table(), **CLOSE)
    assert_same(dense, coded, lambda fit: fit.predict(data[~lost]).mean)
    with pytest.raises(simcount.InputError, match="with no estimate"):
        coded.predict(data)


def assert_same_result(dense, coded):
    xr.testing.assert_allclose(coded, dense, rtol=1e-3, atol=1e-4)
    pd.testing.assert_frame_equal(simcount.findings(coded), simcount.findings(dense), rtol=1e-2)


@pytest.mark.parametrize(
    "how",
    [{}, {"by": "h", "time": "year"}, {"cluster": "site"}, {"test": table(5, 300)}],
    ids=lambda how: "-".join(how),
)
def test_checks(both, how):
    data = table()
    # A fault to find, a level with no events, and two rare ones, of which one is the reference.
    data["y"] = (data.y * np.exp(0.25 * data.x**2)).round()
    data.loc[:5, ["g", "y"]] = "none", 0
    data.loc[6:8, ["g", "y"]] = [["a", 2], ["rare", 0], ["rare", 3]]
    options = {"exposure": "t", "models": ["poisson", "negbin"], **how}
    dense, coded = both(lambda: simcount.check("y ~ g + x", data, **options))
    assert "curvature" in set(simcount.findings(coded).kind)
    assert_same_result(dense, coded)


@pytest.mark.parametrize("seen", [True, False])
def test_assessing_a_forecast(both, seen):
    data, new = table(), table() if seen else table(5, 300)
    pair = fits(both, "y ~ g + x", data)
    forecasts = (fit.predict(None if seen else new) for fit in pair)
    assert_same_result(*(simcount.assess(forecast, new.y, by=new.h) for forecast in forecasts))
