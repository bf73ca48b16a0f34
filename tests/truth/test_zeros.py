"""Truths whose zeros depend on covariates, and hurdles."""

import numpy as np
import pytest
from scipy import special, stats

import simcount
from tests.support import NORMAL, POISSON_TRUTH, assert_near, study

ODDS = {"Intercept": -1, "x": 0.6}
FAMILIES = {
    "poisson": (POISSON_TRUTH, stats.poisson),
    "negbin": ({}, lambda mean: stats.nbinom(3, 3 / (3 + mean))),
    "nb1": (
        {"family": "nb1", "size": None, "variance_ratio": 2.5},
        lambda mean: stats.nbinom(mean / 1.5, 1 / 2.5),
    ),
}


@pytest.mark.parametrize("part", ["zero_inflation", "hurdle"])
@pytest.mark.parametrize("family", FAMILIES)
def test_counts_follow_the_stated_distribution(family, part):
    truth, counts = FAMILIES[family]
    rows = simcount.simulate(study(truth | {part: ODDS}, train={"rows": 20_000}))
    x = rows.x.values
    counts, kept = counts(np.exp(1 + 0.4 * x)), special.expit(1 - 0.6 * x)
    scale = kept / counts.sf(0) if part == "hurdle" else kept
    np.testing.assert_allclose(rows.true_mean, scale * counts.mean())
    above, from_here = scale * counts.sf(rows.y), scale * counts.sf(rows.y - 1)
    pit = np.random.default_rng(0).uniform(above, np.where(rows.y == 0, 1, from_here))
    assert stats.kstest(pit[x > 0], "uniform").pvalue > 0.001
    assert stats.kstest(pit[x < 0], "uniform").pvalue > 0.001


@pytest.mark.parametrize(
    "truth",
    [
        {"hurdle": ODDS},
        {"hurdle": 0},
        {"zero_inflation": ODDS, "clusters": {"rows": 2, "sd": 0.4}},
        {"family": "underdispersed", "size": None, "variance_ratio": 0.5, "hurdle": 0.2},
    ],
)
def test_exact_coverage_is_what_the_drawn_counts_show(truth):
    result = simcount.run(study(truth, levels=[0.6], test={"rows": 100}))
    assert_near(result, "coverage", result.coverage_exact, sample="test")


def test_a_hurdle_over_clusters_has_the_mean_count_asked_for():
    truth = {"hurdle": 0.4, "clusters": {"rows": 1, "sd": 0.8}, "coefficients": {"x": 0.4}}
    rows = simcount.simulate(study(truth | {"mean_count": 0.8}, train={"rows": 50_000}))
    assert rows.true_mean.mean() == pytest.approx(0.8, rel=0.005)
    assert rows.y.mean() == pytest.approx(0.8, abs=4 * rows.y.sem())


@pytest.mark.parametrize(
    ("zeros", "expected"),
    [
        ({"zero_inflation": {"Intercept": 0}}, [1 + np.log(0.5), 0.4, 0]),
        ({"zero_inflation": ODDS}, [np.nan, np.nan, 0]),
        ({"hurdle": 0.3}, [np.nan] * 3),
    ],
)
def test_a_model_without_zeros_has_true_values_only_where_the_mean_is_linear(zeros, expected):
    config = study(
        zeros | {"covariates": {"x": NORMAL, "z": NORMAL}},
        models={"m": {"family": "poisson", "formula": "x + z"}},
        statistics=["coefficients"],
        replications=2,
        keep_replicates=True,
    )
    result = simcount.run(config).sel(model="m")
    true = result.empirical_se_replicates - result.bias_replicates
    np.testing.assert_allclose(true[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        ({"hurdle": 0.2, "zero_inflation": 0.1}, "hurdle already decides"),
        ({"hurdle": {"z": 1}}, "hurdle.z: there is no covariate"),
        ({"zero_inflation": {"log(x)": 1}}, "zero_inflation: a true term is undefined"),
        ({"zero_inflation": 1}, "truth.zero_inflation"),
        ({"hurdle": {"x": "high"}}, "truth.hurdle.x"),
    ],
)
def test_mistakes_are_named(truth, words):
    with pytest.raises(simcount.InputError, match=words):
        simcount.run(study(truth))
