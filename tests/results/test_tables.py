"""A result names its table, and carries the rows only on request."""

import numpy as np
import pytest

import simcount
from simcount import InputError
from simcount.config.files import as_toml
from simcount.config.schema import plain
from tests.support import assert_same_numbers, claims, study

DATA = claims(50).assign(age=np.random.default_rng(0).normal(45, 12, 50).round(6))


def on_table(table, **changes):
    truth = {
        "table": table | {"exposure": "years"},
        "covariates": {},
        "coefficients": {"age": 0.02},
    }
    models = {"m": {"family": "negbin", "formula": "age + region"}}
    return study(truth, models=models, replications=4, **changes)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    (folder / "data").mkdir(parents=True)
    DATA.to_csv(folder / "data/rows.csv", index=False)
    (folder / "study.toml").write_text(as_toml(plain(on_table({"path": "data/rows.csv"}))))
    simcount.run(folder / "study.toml", out=folder / "results/a", report=False)
    return folder


def test_no_row_is_written_by_default(project):
    written = b"".join(p.read_bytes() for p in project.glob("results/**/*") if p.is_file())
    for age in DATA.age:
        assert np.float64(age).tobytes() not in written
        assert str(age).encode() not in written
    assert str(project).encode() not in written


def test_the_table_is_found_after_the_project_moves(project):
    moved = project.rename(project.with_name("moved"))
    result = simcount.load(moved / "results/a")
    assert_same_numbers(simcount.run(moved / "results/a/result.nc"), result)
    assert_same_numbers(simcount.run(result, out=moved / "b", report=False), result)
    assert_same_numbers(simcount.run(moved / "b/result.nc"), result)
    assert_same_numbers(simcount.run(simcount.run(moved / "study.toml")), result)


def test_a_missing_table_is_named_and_can_be_put_beside_the_result(project):
    (project / "data/rows.csv").unlink()
    with pytest.raises(InputError, match=r"data.rows\.csv is not there"):
        simcount.run(project / "results/a/result.nc")
    DATA.assign(unused=1).to_csv(project / "results/a/rows.csv", index=False, sep=";")
    again = simcount.run(project / "results/a/result.nc")
    assert_same_numbers(again, simcount.load(project / "results/a"))


def test_a_changed_table_is_refused(project):
    DATA.assign(age=DATA.age.round(5)).to_csv(project / "data/rows.csv", index=False)
    with pytest.raises(InputError, match="not the table that this result was made from"):
        simcount.run(project / "results/a/result.nc")


def test_rows_are_kept_on_request_and_can_be_taken_out_again(tmp_path):
    config = on_table({"data": DATA})
    kept = simcount.run(config | {"keep_table_rows": True}, out=tmp_path, report=False)
    assert np.float64(DATA.age[0]).tobytes() in (tmp_path / "result.nc").read_bytes()
    assert_same_numbers(simcount.run(tmp_path / "result.nc"), kept)
    bare = simcount.run(config, out=tmp_path, report=False)
    assert_same_numbers(bare, kept.drop_dims("table_row"))
    with pytest.raises(InputError, match="keep_table_rows"):
        simcount.run(tmp_path / "result.nc")
