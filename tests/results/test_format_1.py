"""What version 0.1.0 stored opens whole, and its folders are known for simcount's own."""

from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import simcount

FOLDERS = ["study", "table", "check"]


@pytest.mark.parametrize("name", FOLDERS)
def test_it_opens_whole(released, name):
    result = simcount.load(released / name)
    stored = xr.load_dataset(released / name / "result.nc")
    xr.testing.assert_identical(result, stored)
    assert list(result.variables) == list(stored.variables)
    summary = pd.read_csv(released / name / "summary.csv").query("variable == 'coverage'")
    assert result.coverage.values.ravel() == pytest.approx(summary.value.values, nan_ok=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", FOLDERS)
def test_it_reports(released, command, name):
    command(f"report {name} --figures png svg pdf --tables csv")
    assert "Coverage of 95% prediction intervals" in Path(name, "report.html").read_text("utf-8")


def test_a_study_runs_again_on_the_rows_that_it_holds(released):
    (released / "rows.csv").unlink()
    stored, again = simcount.load(released / "table"), simcount.run(released / "table/result.nc")
    for name in ("coverage", "width", "bias"):
        xr.testing.assert_allclose(again[name], stored[name], rtol=1e-6)
    assert "table_row" in stored.dims
    assert "table_row" not in again.dims


@pytest.mark.parametrize("name", FOLDERS)
def test_its_folder_can_be_overwritten(released, command, name):
    checkpoints = list(Path(name).glob("checkpoints/*"))
    line = f"run study.toml --out {name} --no-report"
    assert "--overwrite" in command(line, status=2)
    command(f"{line} --overwrite")
    assert not any(path.exists() for path in [*checkpoints, Path(name, "report.html")])


@pytest.mark.slow
def test_its_exports_are_still_known_once_the_result_is_replaced(released, command):
    command("run table.toml --out study --overwrite")
    command("report study --figures png svg pdf --tables csv")


@pytest.mark.parametrize(
    "name",
    [
        "summary.csv",
        "report.html",
        pytest.param("tables/fits.csv", marks=pytest.mark.slow),
        pytest.param("figures/coverage.png", marks=pytest.mark.slow),
    ],
)
def test_a_user_s_file_among_them_is_not(released, command, name):
    path = Path("study", name)
    path.write_bytes(theirs := b"mine" if "png" in name else path.read_bytes() + b"my note")
    line = "report study --figures png --tables csv"
    assert name in command(line if "/" in name else "run study.toml --out study --overwrite", 2)
    assert path.read_bytes() == theirs


def test_a_written_study_runs(released):
    result = simcount.run(released / "written.toml", replications=2)
    assert result.fits.sel(status=["ok", "boundary"]).sum() == 4
