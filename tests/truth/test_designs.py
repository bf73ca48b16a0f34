"""Designs as papers state them, and rows that depend on one another."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simcount
from simcount import InputError
from simcount.study.planner import plan_study
from simcount.study.sources import open_study
from tests.support import NORMAL, POISSON_MODEL, POISSON_TRUTH, assert_near, study

BALANCED = {"dist": "balanced"}
# So large that a count shows its effect to within 0.01%.
HUGE = POISSON_TRUTH | {"coefficients": {"Intercept": "log(1e9)"}}


def samples(config, replicate=0, **cell):
    rows = simcount.simulate(config, replicate, **cell)
    return rows.query("sample == 'train'"), rows.query("sample == 'test'")


def log_effects(config, replicates):
    truths = plan_study(open_study(config)).cells[0].truths({})
    return [np.log(truth.sample(0, replicates).y / 1e9) for truth in truths.values()]


@pytest.mark.parametrize(
    ("spec", "counts"),
    [
        ({}, [30, 30]),
        ({"p": "2 / 3"}, [20, 40]),
        ({"levels": ["a", "b", "c"]}, [20, 20, 20]),
        ({"levels": ["a", "b", "c"], "p": [0.5, 0.1, 0.4]}, [30, 6, 24]),
    ],
)
def test_a_balanced_covariate_keeps_its_shares_among_selected_rows(spec, counts):
    config = study({"covariates": {"x": NORMAL, "arm": BALANCED | spec}, "select": "x > 0"})
    first, second = (samples(config, replicate)[0].arm for replicate in (0, 1))
    assert first.value_counts().sort_index().tolist() == counts
    assert second.value_counts().sort_index().tolist() == counts
    assert not first.equals(second)


def test_clusters_of_unequal_sizes_with_covariates_of_their_own():
    covariates = {"x": NORMAL | {"per": "cluster"}, "arm": BALANCED | {"per": "cluster"}}
    truth = {"covariates": covariates, "clusters": {"rows": [2, 5, 13], "sd": 0.3}}
    train, test = samples(study(truth, train={"rows": 79}))
    clusters = train.groupby("cluster")
    assert clusters.size().tolist() == [2, 5, 13] * 3 + [2, 5, 12]
    assert (clusters[["x", "arm"]].nunique() == 1).all(axis=None)
    assert (clusters.arm.first().sum(), train.x.nunique()) == (6, 12)
    assert not set(train.cluster) & set(test.cluster)


@pytest.mark.parametrize(("replicate", "rows"), [(0, 12), (3000, 5000), (4100, 12)])
def test_the_same_clusters_keep_their_effects_and_covariates(replicate, rows):
    truth = HUGE | {
        "covariates": {"x": NORMAL | {"per": "cluster"}},
        "clusters": {"rows": 10, "sd": 0.5},
    }
    test = {"rows": rows, "clusters": {"rows": 2, "sd": 0.5, "same": True}}
    train, test = (
        rows.groupby("cluster")[["x", "y"]].mean()
        for rows in samples(study(truth, test=test), replicate)
    )
    pd.testing.assert_frame_equal(train, test, rtol=1e-3)
    assert np.log(train.y).std() > 0.1


def test_a_series_is_autoregressive_and_runs_on_into_the_test_rows():
    config = study(HUGE | {"serial": {"rho": 0.8, "sd": 0.3}}, train={"rows": 3}, test={"rows": 3})
    effects = np.hstack(log_effects(config, 4000))
    lags = abs(np.arange(6) - np.arange(6)[:, None])
    np.testing.assert_allclose(np.cov(effects.T), 0.09 * 0.8**lags, atol=0.007)
    np.testing.assert_allclose(np.exp(effects).mean(axis=0), 1, atol=0.017)


@pytest.mark.parametrize(
    "dependence",
    [
        {"serial": {"rho": 0.95, "sd": 0.7}},
        {"clusters": {"rows": 5, "sd": 0.7, "same": True}},
        {"clusters": {"rows": 5, "sd": 0.4}, "serial": {"rho": -0.9, "sd": 0.4}},
    ],
)
def test_exact_coverage_allows_for_what_the_samples_share(dependence):
    config = study(
        POISSON_TRUTH | {"coefficients": {"Intercept": 3}} | dependence,
        models={"m": {"family": "poisson", "formula": "1"}},
        train={"rows": 5},
        test={"rows": 5},
        replications=3000,
    )
    result = simcount.run(config)
    assert_near(result, "coverage", result.coverage_exact, sample="test")


def test_a_clipped_exponential():
    follow_up = {"dist": "exponential", "mean": 120, "min": 1, "max": 12}
    time = samples(study({"exposure": follow_up}, train={"rows": 100_000}))[0].exposure
    assert (time.min(), time.max()) == (1, 12)
    np.testing.assert_allclose(
        [(time <= t).mean() for t in (1, 6, 11.9)], stats.expon(0, 120).cdf([1, 6, 11.9]), atol=3e-3
    )


@pytest.mark.parametrize(
    ("truth", "average_rate"),
    [
        ({}, np.exp(0.5**2 / 2)),
        (
            {"zero_inflation": 0.25, "exposure": {"dist": "exponential", "mean": 3}},
            2.25 * np.exp(0.125),
        ),
        ({"select": "x > 0"}, 2 * stats.norm.cdf(0.5) * np.exp(0.125)),
        ({"covariates": {"x": BALANCED | {"p": 0.25}}}, 0.75 + 0.25 * np.exp(0.5)),
        ({"covariates": {}, "table": {"data": {"x": [0, 2, 2]}}}, (1 + 2 * np.e) / 3),
        (
            {
                "exposure": {"dist": "lognormal", "sdlog": 0.5},
                "correlation": {"covariates": ["x", "exposure"], "rho": 0.6},
            },
            np.exp(0.25 * 1.6),
        ),
    ],
)
def test_the_intercept_that_gives_a_mean_count(truth, average_rate):
    config = study({"coefficients": {"x": 0.5}, "mean_count": 0.1} | truth)
    rows = simcount.simulate(config)
    scale = rows.true_mean / (1 - truth.get("zero_inflation", 0)) / rows.exposure
    np.testing.assert_allclose(scale / np.exp(0.5 * rows.x), 0.1 / average_rate, rtol=3e-4)


def test_shifted_test_rows_keep_the_training_intercept():
    truth = {"coefficients": {"x": 0.5}, "mean_count": 4, "fixed_design": True}
    train, test = samples(study(truth, test={"covariates": {"x": 3}}))
    assert train.true_mean.mean() == pytest.approx(4)
    np.testing.assert_allclose(test.true_mean, (train.true_mean / np.exp(0.5 * (train.x - 3)))[0])


def test_arithmetic_means_the_number_that_it_comes_to():
    written = study(
        {"size": "12 / ($k + 1)", "coefficients": {"Intercept": "log(exp(1))", "x": "$b^2 / 10"}},
        vary={"k": [3], "b": [-2]},
        train={"rows": "0.1 * $k * 200"},
    )
    pd.testing.assert_frame_equal(simcount.simulate(written), simcount.simulate(study()))


class Shrunk:
    def __init__(self, factor):
        self.factor = factor

    def fit(self, train):
        self.mean = self.factor * train.y.mean()
        return self

    def forecast(self, rows):
        return simcount.Forecast(np.full(len(rows), self.mean))


def test_names_work_in_models_procedures_and_options():
    def config(held, **changes):
        models = {
            "held": {"family": "negbin", "formula": f"poly(x, {held})", "size": held},
            "own": {"custom": Shrunk, "options": {"factor": changes.pop("factor")}},
        }
        procedures = {"plugin": "plugin", "draws": {"kind": "draws", "draws": f"10 * {held}"}}
        return study(models=models, procedures=procedures, replications=8, **changes)

    varied = simcount.run(config("$k", factor="$k / 4", vary={"k": [2, 3]}))
    for k in (2, 3):
        alone = simcount.run(config(k, factor=k / 4))
        np.testing.assert_allclose(varied.width.sel(k=k), alone.width, rtol=1e-12)


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        ({"size": "2 * $k"}, r"truth.size: '\$k' is not defined"),
        ({"size": "2 * k"}, r"write \$k"),
        ({"size": "__import__('os').getpid()"}, "not allowed"),
        ({"coefficients": {"x": "log(0)"}}, "truth.coefficients.x: .*finite"),
        ({"mean_count": 2}, "it sets the intercept"),
        ({"covariates": {"x": NORMAL | {"per": "cluster"}}}, "needs clusters"),
        ({"covariates": {"x": NORMAL | {"min": 2, "max": 1}}}, "Swap them"),
        ({"covariates": {"x": BALANCED}, "select": "x > 0"}, "balanced or per cluster"),
        ({"covariates": {"x": BALANCED | {"levels": ["a", "b"], "p": 0.5}}}, "one probability a"),
        ({"clusters": {"rows": [2, 0], "sd": 1}}, "truth.clusters.rows: .*not 0"),
    ],
)
def test_mistakes_in_a_design(truth, words):
    with pytest.raises(InputError, match=words):
        simcount.run(study(truth))


def test_the_same_clusters_need_some_to_be_the_same_as():
    config = study(test={"clusters": {"rows": 2, "sd": 1, "same": True}}, models=POISSON_MODEL)
    with pytest.raises(InputError, match="needs a training sample that has clusters"):
        simcount.run(config)
