"""The default inference and totals, where they once failed and where exact answers exist."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simcount
from experiments.atlas.designs import design
from experiments.atlas.measure import ERRORS, measure
from tests.support import NORMAL, claims, study


@pytest.mark.parametrize("events", [3, 10, 200])
def test_a_poisson_rate_gets_jeffreys_interval(events):
    row = simcount.fit("y ~ 1", {"y": [events, 0]}, "poisson").table().iloc[0]
    tails = stats.gamma.cdf([2 * row.lower, 2 * row.upper], events + 0.5)
    np.testing.assert_allclose(tails, [0.025, 0.975], atol=0.002)


def test_gamma_counts_get_the_exact_interval_of_a_ratio():
    y = 1e7 * np.array([0.3, 2.2, 0.9, 1.4, 5.1, 0.6, 3.3, 2.0])
    row = simcount.fit("y ~ g", {"y": y.round(), "g": list("aaabbbbb")}, size=2).table().iloc[1]
    tails = stats.f.sf(row.rate_ratio / row[["lower", "upper"]].to_numpy(float), 20, 12)
    np.testing.assert_allclose(tails, [0.025, 0.975], atol=0.002)


def test_few_even_clusters_get_a_t_test_of_their_means():
    means = np.array([102, 97, 100, 106, 103, 109]) * 10**6
    data = pd.DataFrame({"site": range(6), "arm": [0, 0, 0, 1, 1, 1], "y": means}).loc[
        [*range(6)] * 4
    ]
    found = simcount.fit("y ~ arm", data.reset_index(), "poisson", cluster="site").table().p["arm"]
    assert found == pytest.approx(stats.ttest_ind(*np.log(means).reshape(2, 3)).pvalue, rel=0.1)


def test_with_many_rows_it_is_the_textbook_method():
    data = claims(20_000)
    ours, wald = (simcount.fit("n ~ age + region", data, inference=m) for m in ("adjusted", "wald"))
    np.testing.assert_allclose(
        np.log(ours.table().upper / wald.table().upper) / ours.se, 0, atol=0.03
    )
    assert ours.test("region").statistic == pytest.approx(wald.test("region").statistic, rel=0.02)


def test_a_poisson_total_gets_the_negative_binomial_of_jeffreys_prior():
    total = simcount.fit("y ~ 1", {"y": [2, 0, 3, 1]}, "poisson").predict({"row": range(8)}).total()
    counts = np.array([2, 6, 12, 20, 28])
    np.testing.assert_allclose(total.cdf(counts), stats.nbinom.cdf(counts, 6.5, 1 / 3), atol=0.004)


def many_levels(rng, levels, each, mean, size):
    y = rng.poisson(mean * rng.gamma(size, 1 / size, levels * each))
    return pd.DataFrame({"g": np.arange(levels).repeat(each).astype(str), "y": y})


def test_the_total_of_many_levels_holds_its_own_mean():
    data = many_levels(np.random.default_rng(0), 150, 5, 10, 1)
    total = simcount.fit("y ~ C(g)", data).predict(data).total()
    lower, upper = total.interval(0.5)
    assert lower < total.mean < upper
    # As many rows again have twice the variance of the rows themselves.
    assert total.variance == pytest.approx(2 * 750 * 110, rel=0.3)


def test_totals_of_rare_events_stay_in_proportion():
    rng, limits = np.random.default_rng(0), []
    while len(limits) < 100:
        data = pd.DataFrame(rng.normal(size=(120, 4)), columns=list("abcd"))
        data["y"] = rng.poisson(0.07, 120)
        try:
            total = simcount.fit("y ~ .", data[:100]).predict(data[100:]).total()
        except simcount.FitError:
            continue
        limits.append(total.interval(0.95)[1])
    assert np.quantile(limits, 0.95) < 30


def test_a_fit_says_when_it_rests_on_too_little():
    assert "too little" not in repr(simcount.fit("n ~ age + region", claims()))
    assert "10 rows for 2 terms" in repr(simcount.fit("n ~ age", claims(10)))
    assert "4 clusters" in repr(simcount.fit("n ~ age", claims(20), cluster="policy"))
    assert "3 events" in repr(simcount.fit("y ~ 1", {"y": [1, 2] + [0] * 50}))


@pytest.mark.parametrize(("clusters", "treated"), [(6, 0.5), (12, 0.5), (20, 0.1)])
@pytest.mark.slow
def test_few_clusters_hold_their_level(clusters, treated):
    truth = {
        "clusters": {"rows": 8, "sd": 0.5},
        "covariates": {"x": NORMAL, "arm": {"dist": "balanced", "p": treated, "per": "cluster"}},
    }
    model = {
        "family": "negbin",
        "formula": "x + arm",
        "cluster": "cluster",
        "inference": "adjusted",
    }
    rows = {"rows": 8 * clusters}
    config = study(truth, train=rows, test=rows, models={"m": model}, procedures={})
    result = simcount.run(
        config | {"statistics": ["coefficients", "totals"], "samples": ["test"]}, replications=1000
    )
    assert 0.02 < result.power.sel(term="arm").item() < 0.08
    assert 0.92 < result.total_coverage.item() < 0.98


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}, {"covariance": "sandwich"}])
@pytest.mark.long
@pytest.mark.slow
def test_a_joint_test_of_many_levels_holds_its_level(options):
    rng = np.random.default_rng(1)
    samples = (many_levels(rng, 10, 6, 30, 1).assign(site=np.arange(60) % 12) for _ in range(400))
    p = np.array([simcount.fit("y ~ C(g)", data, **options).test("g").p for data in samples])
    assert 0.015 < (p < 0.05).mean() < 0.085


@pytest.mark.slow
def test_the_dispersion_test_holds_its_level_on_sparse_counts():
    truth = {"size": 0.5, "coefficients": {"Intercept": np.log(0.2), "x": 0.3}}
    rows = {"rows": 100}
    config = study(truth, train=rows, test=rows, statistics=["tests"], levels=[0.99])
    rates = simcount.run(config, replications=2000).rejection_rate
    assert rates.sel(sample="test", test="dispersion").item() < 0.02


@pytest.mark.parametrize("number", [n for n in range(40) if design(0, n)[1]["rows"] <= 60][:8])
@pytest.mark.slow
def test_a_slice_of_the_atlas(number):
    table = measure(design(0, number)[0], replications=300)
    assert table.empty or table["errors out"].abs().max() < ERRORS, table.to_string()
