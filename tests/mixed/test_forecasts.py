import numpy as np
import pandas as pd
import pytest
from scipy import signal, special, stats

from simcount import InputError
from simcount.distributions.factors import Factor, as_two_nodes
from tests.mixed.oracle import fit, given_its_cluster, law, sample

FAMILIES = pytest.mark.parametrize(("family", "size"), [("poisson", np.inf), ("negbin", 2.0)])


def new_rows(sites, t=1.0):
    return pd.DataFrame({"x": np.linspace(-1, 1, len(sites)), "arm": 0, "t": t, "site": sites})


@FAMILIES
@pytest.mark.parametrize(("site", "t"), [("s2", 1), ("s2", 60), ("other", 1), ("other", 60)])
def test_plugin_rows_match_quadrature(family, size, site, t):
    found = fit(frame := sample(size=size), family)
    rows = new_rows([site], t)
    weights, means = given_its_cluster(found, frame, rows)
    forecast, mean = found.predict(rows, "plugin"), weights @ means
    counts = np.round(mean * np.array([0, 0.5, 1, 2.5]))
    each = law(means, found.size)
    assert forecast.mean == pytest.approx(mean, rel=1e-6)
    assert forecast.variance == pytest.approx(weights @ (each.var() + means**2) - mean**2, rel=1e-3)
    np.testing.assert_allclose(forecast.cdf(counts), weights @ each.cdf(counts), atol=2e-6)
    np.testing.assert_allclose(forecast.pmf(counts), weights @ each.pmf(counts), atol=2e-6)


@pytest.mark.parametrize(
    "sites",
    [["s2"] * 4, ["new"] * 4, list("aabbccddeeff"), ["s0", "s0", "s4", "a", "a", "b"]],
    ids=["seen", "new", "several", "both"],
)
def test_plugin_totals_match_convolution(sites):
    found, rows = fit(frame := sample(sd=0.7)), new_rows(sites)
    counts, mass = np.arange(1500), np.ones(1)
    for _, own in rows.groupby("site"):
        weights, means = given_its_cluster(found, frame, own)
        own_mass = weights[::10] @ stats.poisson.pmf(counts, means[::10].sum(1, keepdims=True))
        mass = signal.convolve(mass, 10 * own_mass)[: len(counts)]
    total = found.predict(rows, "plugin").total()
    assert total.mean == pytest.approx(counts @ mass, rel=1e-4)
    ends = mass.cumsum().searchsorted([0.025, 0.5, 0.975])
    np.testing.assert_allclose(total.cdf(ends), mass.cumsum()[ends], atol=0.008)


@pytest.mark.parametrize(("terms", "sd"), [(3, 0.5), (10, 1.0), (40, 1.5)])
def test_a_mean_of_lognormals_has_its_simulated_tails(terms, sd):
    growth = np.expm1(np.array([sd**2]))
    weight, _, center, spread = as_two_nodes(
        Factor(growth / terms, growth**2 * (growth + 3) / terms**2)
    )
    drawn = np.random.default_rng(0).lognormal(-(sd**2) / 2, sd, (50_000, terms)).mean(axis=1)
    logs = np.log(np.quantile(drawn, [0.025, 0.975]))
    cdf = (weight * special.ndtr((logs - center) / spread)).sum(axis=0)
    np.testing.assert_allclose(cdf, [0.025, 0.975], atol=0.005)


@FAMILIES
@pytest.mark.parametrize(
    "procedure",
    ["plugin", "integrated", {"kind": "draws", "draws": 50}, {"kind": "bootstrap", "refits": 20}],
)
def test_samples_follow_rows_and_totals(family, size, procedure):
    rows = new_rows(["s1", "s1", "a", "a", "a", "b"], t=3)
    forecast = fit(sample(clusters=20, size=size), family).predict(rows, procedure)
    drawn = forecast.sample(20_000, seed=1)
    for counts, own in ((drawn, forecast), (drawn.sum(axis=1), forecast.total())):
        for end in own.interval(0.8):
            np.testing.assert_allclose((counts <= end).mean(axis=0), own.cdf(end), atol=0.015)


def test_integrated_is_students_prediction_interval_at_huge_counts():
    frame = sample(level=16)
    found = fit(frame)
    rates = np.log(frame.y / frame.t) - found.coef["x"] * frame.x
    levels = rates.groupby([frame.arm, frame.site]).mean()
    scale = np.sqrt(((levels - levels.groupby("arm").mean()) ** 2).sum() / 6 * (1 + 1 / 4))
    exact = stats.t.interval(0.95, 6, levels[0].mean(), scale)
    forecast = found.predict(new_rows(["new"]).assign(x=0))
    np.testing.assert_allclose(np.log(forecast.interval()).ravel(), exact, atol=0.05 * scale)


def test_totals_by_group_are_each_groups_own():
    found, rows = fit(sample()), new_rows(["s1", "a", "s1", "a", "b", "s2"], t=5)
    by = np.array(list("ppqqqp"))
    together = found.predict(rows).total(by)
    for position, group in enumerate("pq"):
        alone = found.predict(rows[by == group]).total()
        assert together.cdf(40)[position] == pytest.approx(alone.cdf(40))
        assert together.mean_interval()[1][position] == pytest.approx(alone.mean_interval()[1])


def test_a_seen_clusters_mean_is_as_unsure_as_its_own_counts_leave_it():
    frame = sample(level=4, sd=1.5, seed=2)
    own = frame[frame.site == "s0"]
    for inference in ("wald", "adjusted"):
        total = fit(frame, inference=inference).predict(own).total()
        assert total.log_mean_se == pytest.approx(own.y.sum() ** -0.5, rel=0.02)
        lower, upper = total.mean_interval()
        assert np.log(upper / lower) == pytest.approx(2 * 1.96 * total.log_mean_se, rel=0.03)


def test_rows_without_a_cluster_are_new_and_have_no_total():
    found, rows = fit(sample()), new_rows(["a", "b"])
    forecast = found.predict(rows.drop(columns="site"))
    np.testing.assert_array_equal(forecast.cdf(3), found.predict(rows).cdf(3))
    with pytest.raises(InputError, match="Add the column 'site'"):
        forecast.total()


def test_a_cluster_whose_rows_were_all_left_out_is_new():
    frame = sample()
    frame.loc[frame.site == "s3", "t"] = frame.loc[frame.site == "s3", "y"] = 0
    forecast = fit(frame).predict(new_rows(["s3", "other", "s4"], t=[1, 1, 0]).assign(x=0))
    assert forecast.mean[0] == forecast.mean[1] > forecast.mean[2] == 0
    assert forecast.interval()[1][2] == 0


@pytest.mark.parametrize(
    "procedure", ["conformal", "calibrated", {"kind": "draws", "counts": "sampled"}]
)
def test_procedures_for_independent_rows_are_refused(procedure):
    with pytest.raises(InputError, match="not supported together with a random intercept"):
        fit(sample()).predict(new_rows(["a"]), procedure)


def test_the_score_that_statistics_use_is_near_the_exact_one():
    forecast = fit(sample(6, level=2)).predict(new_rows(["s1", "a", "b"])).distribution
    counts = [np.array([[5.0, 2, 30]])]
    rough, exact = (
        one.survey([0.9], counts, rps=True) for one in (forecast.approximate(), forecast)
    )
    np.testing.assert_allclose(rough.rps, exact.rps, rtol=0.02)
    np.testing.assert_allclose(rough.at, exact.at, atol=1e-5)
