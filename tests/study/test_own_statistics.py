import functools
import importlib
import sys

import numpy as np
import pytest

import simcount
from simcount import InputError
from simcount.study.identity import object_digest
from tests.support import POISSON_MODEL, assert_same_numbers, study


def covered(forecast, rows, fit):
    """Share of rows inside the interval."""
    lower, upper = forecast.interval(0.95)
    return ((lower <= rows.y) & (rows.y <= upper)).mean()


class Mean:
    def fit(self, train):
        self.mean = train.y.mean()
        return self

    def forecast(self, rows):
        return simcount.Forecast(np.full(len(rows), self.mean), 3)


class Doubled:
    def forecast(self, fit, rows, rng):
        return simcount.Forecast(2 * fit.predict(rows, "plugin").mean, 3)


def test_a_copy_of_a_built_in_statistic_agrees_with_it():
    procedures = {kind: kind for kind in ("plugin", "integrated", "draws", "conformal")} | {
        "own": Doubled()
    }
    config = study(own_statistics={"covered": covered}, procedures=procedures, replications=4)
    config["models"]["mean"] = Mean()
    result = simcount.run(config)
    assert result.covered.dims == ("model", "procedure", "sample")
    assert result.covered.description == "Share of rows inside the interval."
    for twin in ("", "_mcse", "_n", "_gap"):
        expected = result[f"coverage{twin}"].sel(level=0.95)
        np.testing.assert_allclose(result[f"covered{twin}"], expected, atol=1e-12)


def test_it_is_given_the_fit_and_its_failures_cost_only_itself():
    def slope(forecast, rows, fit):
        if fit.coef["x"] > 0.4:
            raise ValueError("too steep")
        return fit.coef["x"]

    own = {"slope": slope, "text": lambda *_: "1", "many": lambda forecast, *_: forecast.mean}
    config = study(own_statistics=own, statistics=["coefficients"], keep_replicates=True)
    result = simcount.run(config, replications=12)
    estimates = result.bias_replicates.sel(term="x").values.ravel() + 0.4
    found = result.slope_replicates.sel(sample="test").values.ravel()
    np.testing.assert_allclose(found, np.where(estimates > 0.4, np.nan, estimates))
    assert 0 < result.slope_n.max() < result.bias_n.min() == 12
    for words in ("statistic slope", "too steep", "not str", "not 60 values"):
        assert words in result.failures


def test_an_edited_statistic_never_reuses_checkpoints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    own = {"mine": {"custom": "own_measure:value"}}
    config = study(own_statistics=own, models=POISSON_MODEL, replications=3)

    def run(body, **options):
        (tmp_path / "own_measure.py").write_text(f"def value(forecast, rows, fit):\n    {body}\n")
        monkeypatch.delitem(sys.modules, "own_measure", raising=False)
        importlib.invalidate_caches()
        return simcount.run(config, out="out", allow_code=True, report=False, **options)

    first = run("return 1")
    assert_same_numbers(run("return 1"), first)
    with pytest.raises(InputError, match="a different study"):
        run("return 2")
    assert (run("return 2", overwrite=True).mine == 2).all()


def test_a_function_at_a_prompt_is_known_by_all_that_it_reads():
    def digest(body, limit=1, **keywords):
        names = {"__name__": "prompt", "LIMIT": limit}
        exec(f"def f(rows, k=0):\n    return {body}", names)
        return object_digest(functools.partial(names["f"], **keywords))

    body = "sum(y > LIMIT for y in rows)"
    assert digest(body) == digest(body)
    assert len({digest(body), digest(body, 2), digest(body, k=1), digest(f"-{body}")}) == 4


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({"coverage": covered}, "already uses this name"),
        ({"rows_n": covered}, "its ending"),
        ({"a b": covered}, "only letters"),
        ({"mine": lambda forecast: 1}, "three arguments"),
        ({"mine": {"custom": "os:getpid"}}, "--allow-code"),
    ],
)
def test_mistakes(own, words):
    with pytest.raises(InputError, match=words):
        simcount.run(study(own_statistics=own))
