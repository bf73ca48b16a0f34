import math

import numpy as np
import pytest

import simcount
from simcount import InputError
from simcount.config.files import as_toml
from simcount.config.schema import plain
from tests.support import NORMAL, assert_same_numbers, study


def model(**options):
    return {"m": {"family": "negbin", "formula": "x"} | options}


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (study(replicatons=5), "unknown key 'replicatons'. Did you mean 'replications'"),
        (study({"theta": 2}), "truth: unknown key 'theta'. Did you mean 'size'"),
        (study(test={"row": 2}), "test: unknown key 'row'"),
        (
            study({"size": "$rr"}, vary={"r": [1]}),
            r"truth.size: '\$rr' is not defined.*Did you mean 'r'",
        ),
        (
            study({"size": "$r"}, vary={"r": [1, -2]}),
            "truth.size: the size must be positive, not -2.*r = -2",
        ),
        (study({"size": None}), "needs the key 'size'"),
        (study({"family": "poisson"}), "size = 3 has no meaning"),
        (
            study({"family": "negbinom"}),
            "truth.family: 'negbinom' is not known. Did you mean 'negbin'",
        ),
        (study({"coefficients": {"z": 1}}), "truth.coefficients.z: there is no covariate 'z'"),
        (study({"coefficients": {"x*x": 1}}), "write a product as a:b"),
        (study({"coefficients": {"x": math.nan}}), "truth.coefficients.x: .*finite"),
        (
            study({"covariates": {"x": {"dist": "norml"}}}),
            "truth.covariates.x: .*Did you mean 'normal'",
        ),
        (study({"covariates": {"x": NORMAL | {"sd": -1}}}), "truth.covariates.x.sd: .*not -1"),
        (study({"exposure": NORMAL}), "exposure must be positive"),
        (study({"select": "x + 1"}), "not a condition"),
        (study({"select": "x > 9"}), "keeps fewer than"),
        (study({"coefficients": {"x": 400}}), "the true means overflow.*x = "),
        (study({"coefficients": {"log(x)": 1}}), "undefined where x = -"),
        (study(levels=[95]), "levels: .*not 95. Write 0.95"),
        (study(statistics=["coverge"]), "Did you mean 'coverage'"),
        (study(categories=[0, 2, 1]), "must increase"),
        (study(train={"rows": 2.5}), "train.rows: .*2.5"),
        (study(train={}), "train.rows: this key is required"),
        (study(vary={"level": [1]}), "vary.level: the result already uses"),
        (study(vary={"method": [1]}), "vary.method"),
        (study(vary={"n": [1, 1]}), "distinct"),
        (study(by="x"), "by: .*known in advance"),
        (study(models=model(formula="x + w")), "models.m.formula: .*no covariate 'w'"),
        (study(models=model(formula="log(x)")), r"log\(x\) is not finite"),
        (study(models=model(formula="x + offset(log(exposure))")), "already an offset"),
        (study(models=model(cluster="site")), "no column 'site'"),
        (study(models=model(formula="I(__import__('os').getpid())")), "not allowed"),
        (study(models={"m": "os:getpid"}), "--allow-code"),
        (study(procedures={"p": {"kind": "draw"}}), "procedures.p: .*Did you mean 'draws'"),
        (
            study(procedures={"p": {"kind": "plugin", "draws": 5}}),
            "procedures.p: unknown key 'draws'",
        ),
        (study(train={"rows": 10**10}), "limit of 20,000,000 rows"),
        (study(procedures={"p": {"kind": "draws", "draws": 10**9}}), "limit of 1,000,000 draws"),
        (study(vary={name: list(range(100)) for name in "abcde"}), "limit of 100,000 cells"),
        (study(models=model(formula="poly(x, 5000)")), "limit of 2,000 terms"),
        (study(categories=[0, 10**17]), "support"),
        (study(keep_replicates=True, replications=10**9), "values in a result"),
    ],
)
def test_the_key_the_cause_and_the_fix(config, words):
    with pytest.raises(InputError, match=words):
        simcount.run(config)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_saved_on_windows(encoding, tmp_path):
    config = study(models={"modèle à l'essai": model()["m"]}, replications=20)
    (tmp_path / "study.toml").write_text(as_toml(plain(config)), encoding=encoding, newline="\r\n")
    assert_same_numbers(simcount.run(tmp_path / "study.toml"), simcount.run(config))


def test_numpy_values_and_whole_floats_mean_the_same():
    loose = study(
        {"size": np.float32(3)},
        train={"rows": 6e1},
        replications=np.int64(200),
        levels=np.array([0.95]),
    )
    assert_same_numbers(simcount.run(loose), simcount.run(study()))


def test_settings_that_move_together():
    vary = {"site": {"near": {"x0": 0}, "far": {"x0": 2}}, "r": [2, math.inf]}
    config = study(
        {"size": "$r"},
        vary=vary,
        test={"covariates": {"x": NORMAL | {"mean": "$site.x0"}}, "rows": 4000},
    )
    result = simcount.run(config, replications=2)
    assert result.coverage.dims == ("site", "r", "model", "procedure", "level", "sample")
    assert (result.site.values.tolist(), result.r.values.tolist()) == (
        ["near", "far"],
        [2, math.inf],
    )
    far = simcount.simulate(config, site="far", r=2).groupby("sample").x.mean()
    assert far["test"] == pytest.approx(2, abs=0.07)
    assert abs(far["train"]) < 0.6
