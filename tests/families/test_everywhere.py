"""The models with a zero part or a variance ratio, in studies, checks and commands."""

import io
import subprocess
import sys
import textwrap
import tomllib

import numpy as np
import pandas as pd
import pytest

import simcount
from simcount.cli import main
from tests.families.oracle import sample
from tests.support import ROOT, assert_near, study

ODDS = {"Intercept": -1, "x": 0.6}
PAIRS = {
    "nb1": ({"family": "nb1", "size": None, "variance_ratio": 3}, {"family": "nb1"}),
    "inflated": ({"zero_inflation": ODDS}, {"family": "negbin", "zero_inflation": "x"}),
    "hurdle": ({"hurdle": ODDS}, {"family": "negbin", "hurdle": "x"}),
}


def config_of(pair, **changes):
    truth, model = PAIRS[pair]
    return study(truth, models={"m": model | {"formula": "x"}}, **changes)


@pytest.mark.parametrize("pair", PAIRS)
def test_a_right_model_recovers_both_parts(pair):
    config = config_of(pair, statistics=["coefficients"], train={"rows": 2000}, replications=100)
    result = simcount.run(config).sel(model="m")
    expected = {"Intercept": 1, "x": 0.4, "zero_Intercept": -1, "zero_x": 0.6}
    assert result.true_coefficient.to_series().to_dict() == pytest.approx(
        dict(list(expected.items())[: 2 if pair == "nb1" else 4])
    )
    assert_near(result, "bias", 0)
    assert (abs(result.coef_coverage - 0.95) < 0.08).all()
    assert_near(result, "mean_coverage", 0.95)


@pytest.mark.parametrize("pair", PAIRS)
def test_a_replicate_is_what_fit_and_assess_give(pair):
    groups = ["coverage", "scores", "totals"]
    config = config_of(pair, statistics=groups, procedures={"p": "integrated"}, replications=1)
    result = simcount.run(config).sel(sample="test").squeeze()
    rows = simcount.simulate(config)
    train, test = (rows[rows["sample"] == name] for name in ("train", "test"))
    found = simcount.assess(simcount.fit("y ~ x", train, **PAIRS[pair][1]).predict(test), test.y)
    for name in ("coverage_randomized", "width", "log_score", "rps", "total_width"):
        assert result[name].item() == pytest.approx(found[name].item(), rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("pair", PAIRS)
def test_tests_pass_a_right_model_and_catch_a_changed_population(pair):
    right = config_of(pair, statistics=["tests"], train={"rows": 150}, test={"rows": 150})
    assert (simcount.run(right).rejection_rate.fillna(0) < 0.1).all()
    changes = {
        "total": {"coefficients": {"Intercept": 1.7}},
        "zeros": {"hurdle": 0.75, "zero_inflation": 0},
        "frequencies": {"hurdle": 0.75, "zero_inflation": 0},
        "dispersion": {"family": "negbin", "size": 0.3},
    }
    for test, change in changes.items():
        result = simcount.run(right | {"test": {"rows": 150, **change}}, replications=20)
        assert result.rejection_rate.sel(sample="test", test=test) > 0.7, test


@pytest.mark.slow
def test_quasi_poisson_intervals_cover_nb1_counts():
    model = {"m": {"family": "poisson", "formula": "x", "covariance": "quasi"}}
    changes = {"procedures": {"p": "integrated"}, "statistics": ["coverage", "totals"]}
    result = simcount.run(study(PAIRS["nb1"][0], models=model, replications=1000, **changes))
    assert 0.93 < result.coverage_randomized.sel(sample="test") < 0.97
    assert 0.925 < result.total_coverage < 0.98


def test_a_check_takes_any_of_the_models_and_writes_the_best_as_a_truth(tmp_path):
    frame, path = sample(400, level=2), tmp_path / "study.toml"
    labels = ["negbin", "nb1", "zero_inflated", "hurdle"]
    result = simcount.check("y ~ x + g", frame, exposure="t", models=labels, write_study=path)
    scores = result.log_score.sel(sample="test", procedure="integrated").to_series()
    assert scores[["zero_inflated", "hurdle"]].max() < scores[["negbin", "nb1"]].min()
    alone = simcount.fit("y ~ x + g", frame, exposure="t", zero_inflation="1")
    np.testing.assert_allclose(
        result.coefficient.sel(model="zero_inflated", term=alone.coef.index.tolist()), alone.coef
    )
    truth = tomllib.loads(path.read_text("utf-8"))["truth"]
    assert "zero_inflation" in truth or "hurdle" in truth
    drawn = simcount.simulate(path).query("sample == 'train'")
    assert (drawn.y == 0).mean() == pytest.approx((frame.y == 0).mean(), abs=0.08)
    assert simcount.run(path, replications=1).forecasts_failed.sum() == 0


def test_predict_reads_the_zero_parts_columns(tmp_path, capsys):
    frame, file = sample(100), tmp_path / "rows.csv"
    frame.to_csv(file, index=False)
    main(
        ["predict", str(file), str(file), "--formula", "y ~ x", "--family", "nb1", "--hurdle", "g"]
    )
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    forecast = simcount.fit("y ~ x", frame, "nb1", hurdle="g").predict(frame)
    np.testing.assert_allclose(printed["mean"], forecast.mean)
    np.testing.assert_array_equal(printed.upper, forecast.interval()[1])


@pytest.mark.slow
def test_the_usual_models_need_none_of_the_joint_kernels():
    script = """
        import sys, simcount
        from tests.support import study
        procedures = {"i": "integrated", "b": {"kind": "bootstrap", "refits": 2}}
        simcount.run(study(procedures=procedures, replications=2), workers=1)
        modules = [module for name, module in sys.modules.items() if "kernels.joint." in name]
        kernels = [
            one for module in modules for one in vars(module).values()
            if hasattr(one, "signatures") and one.__module__ == module.__name__
        ]
        print(len(kernels), sum(len(one.signatures) for one in kernels))
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    kernels, compiled = map(int, done.stdout.split())
    assert kernels > 20
    assert compiled == 0


@pytest.mark.parametrize(("truth", "model"), PAIRS.values(), ids=PAIRS)
def test_coefficients_are_the_same_without_the_test_rows_counts(truth, model):
    config = study(truth, models={"m": model | {"formula": "x"}}, procedures={"p": "plugin"})
    alone, whole = (
        simcount.run(config | {"statistics": groups}, replications=20, workers=1)
        for groups in (["coefficients"], ["coefficients", "totals"])
    )
    for name in ("bias", "coef_coverage", "mean_coverage"):
        assert np.isfinite(alone[name]).all()
        np.testing.assert_array_equal(alone[name], whole[name])
