import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import simcount
from simcount import InputError
from simcount.cli import main
from tests.mixed.oracle import FORMULA, fit, sample


def study(same=False, family="poisson", **changes):
    clusters = {"rows": 5, "sd": 0.6}
    formula = "x + arm + (1 | cluster)"
    return {
        "seed": 7,
        "samples": ["test"],
        "truth": {
            "clusters": clusters,
            "covariates": {"x": {"dist": "normal"}, "arm": {"dist": "balanced", "per": "cluster"}},
            "coefficients": {"Intercept": 2, "x": 0.3, "arm": 0},
        },
        "train": {"rows": 30},
        "test": {"rows": 10, "clusters": clusters | {"same": same}},
        "models": {"m": {"family": family, "formula": formula, "inference": "adjusted"}},
    } | changes


def run(config, replications):
    return simcount.run(config, replications=replications, workers=1).squeeze()


@pytest.mark.slow
@pytest.mark.parametrize("same", [False, True])
def test_six_clusters_are_enough(same):
    procedures = {"plugin": "plugin", "integrated": "integrated"}
    config = study(same, procedures=procedures, statistics=["coverage", "totals", "coefficients"])
    found = run(config, 1000).sel(sample="test")
    integrated = found.sel(procedure="integrated")
    assert 0.93 < integrated.coverage_randomized < 0.975
    assert 0.92 < integrated.total_coverage < 0.985
    assert 0.92 < found.mean_coverage < 0.98
    assert ((found.coef_coverage > 0.925) & (found.coef_coverage < 0.98)).all()
    if not same:
        assert found.total_coverage.sel(procedure="plugin") < 0.88


def test_the_true_intercept_is_the_median_clusters():
    found = run(study(statistics=["coefficients"], train={"rows": 200}), 200)
    intercept = found.sel(term="Intercept")
    assert abs(intercept.bias) < 3 * intercept.bias_mcse < 0.6**2 / 4


def test_a_study_agrees_with_fit_on_its_own_data():
    config = study(True, "negbin", statistics=["totals"], keep_replicates=True)
    found = run(config, 3).total_width_replicates.values.ravel()
    for replicate, width in enumerate(found):
        rows = dict(iter(simcount.simulate(config, replicate=replicate).groupby("sample")))
        model = simcount.fit("y ~ x + arm + (1 | cluster)", rows["train"])
        assert np.ptp(model.predict(rows["test"]).total().interval()) == pytest.approx(width, abs=1)


@pytest.mark.slow
def test_calibration_tests_hold_their_level_and_find_extra_zeros():
    config = study(statistics=["tests"], train={"rows": 60}, samples=["train", "test"])
    assert run(config, 200).rejection_rate.max() < 0.09
    config["truth"]["zero_inflation"] = 0.2
    assert run(config, 50).rejection_rate.sel(sample="train", test="zeros") > 0.8


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"family": "nb1"}, "models.m: family = 'nb1' is not supported"),
        ({"procedures": {"p": "conformal"}}, "models.m: The procedure 'conformal'"),
        ({"models": {"m": {"family": "poisson", "formula": "(1 | site)"}}}, "no column 'site'"),
    ],
)
def test_a_study_is_refused_before_it_runs(changes, words):
    with pytest.raises(InputError, match=words):
        run(study(**changes), 1)


@pytest.mark.parametrize(
    ("cluster", "words"), [(None, "new rows of seen clusters"), ("site", "are new clusters")]
)
def test_a_check_says_what_it_forecast(cluster, words):
    found = simcount.check(FORMULA, sample(10), exposure="t", cluster=cluster, folds=2)
    assert words in str(found.findings)
    assert found.fitted_cluster_sd.sel(model="poisson") == pytest.approx(fit(sample(10)).cluster_sd)
    assert list(json.loads(found.attrs["config"])["models"]) == ["poisson", "negbin"]


def test_the_command_forecasts_seen_clusters_as_seen(tmp_path, capsys):
    frame, files = sample(), [tmp_path / "train.csv", tmp_path / "new.csv"]
    frame["site"] = "0" + frame.site.str[1:]
    new = frame.drop(columns="y").head(3).assign(site=["00", "01", "99"])
    for rows, file in zip((frame, new), files, strict=True):
        rows.to_csv(file, index=False)
    main(["predict", *map(str, files), "--formula", FORMULA, "--exposure", "t"])
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(printed["mean"], fit(frame, "negbin").predict(new).mean)


@pytest.mark.slow
def test_other_models_never_compile_these_kernels():
    script = """
import simcount
from simcount.kernels.mixed import climb, effects
simcount.fit("y ~ 1", {"y": [1, 5, 2], "g": [1, 1, 2]}, cluster="g").predict().total().interval()
assert not (climb._climb_batch.signatures or effects._describe_batch.signatures)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_size_within_clusters_is_true_only_for_a_random_intercept():
    config = study(statistics=["coefficients"], train={"rows": 600})
    config["truth"] |= {"family": "negbin", "size": 4}
    config["models"] = {
        "mixed": {"family": "negbin", "formula": "x + arm + (1 | cluster)"},
        "poisson": {"family": "poisson", "formula": "x + arm + (1 | cluster)"},
        "ignored": {"family": "negbin", "formula": "x + arm"},
    }
    bias = run(config, 40).dispersion_bias
    assert abs(bias.sel(model="mixed")) < 0.02
    assert bias.sel(model="poisson") == pytest.approx(-1 / 4)
    assert np.isnan(bias.sel(model="ignored"))


@pytest.mark.slow
@pytest.mark.parametrize(("size", "family"), [(4, "negbin"), (None, "poisson")])
def test_new_clusters_do_not_hide_overdispersion_from_the_recommendation(size, family):
    for seed in range(4, 9):
        rng, cluster = np.random.default_rng(seed), np.arange(200) // 8
        x = rng.normal(size=200)
        mean = np.exp(1.2 + 0.3 * x + rng.normal(0, 0.6, 25)[cluster])
        y = rng.poisson(mean * rng.gamma(size, 1 / size, 200) if size else mean)
        result = simcount.check("y ~ x + (1 | c)", {"y": y, "x": x, "c": cluster}, cluster="c")
        assert result.attrs["recommended"] == family
