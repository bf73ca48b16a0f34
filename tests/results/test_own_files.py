"""Nothing is replaced or deleted but what simcount wrote, and never an input."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import simcount
from simcount import InputError, api
from simcount.config.files import as_toml
from simcount.config.schema import plain
from tests.support import claims, study

RUN = "run study.toml --out out"
CHECK = "check data.csv --formula n~age --folds 2 --out out"
WRITE = "check data.csv --formula n~age --folds 2 --no-report --write-study own.toml"
THEIRS = "did not write"


@pytest.fixture(autouse=True)
def inputs(tmp_path):
    (tmp_path / "study.toml").write_text(as_toml(plain(study(replications=4))))
    (tmp_path / "other.toml").write_text(as_toml(plain(study(replications=4, seed=1))))
    claims(60).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "out").mkdir()


@pytest.fixture
def forbid_work(monkeypatch):
    def forbid():
        for name in ("run_plan", "run_check"):
            monkeypatch.setattr(api, name, lambda *_, **__: pytest.fail("work began"))

    return forbid


def files():
    found = (path for path in Path().rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in found}


def refusal(command, line):
    before, said = files(), command(line, status=2)
    assert files() == before
    return said


def append(path, text="my note\n"):
    with Path(path).open("a") as file:
        file.write(text)


@pytest.mark.parametrize("name", ["result.nc", "summary.csv", "report.html"])
@pytest.mark.parametrize("line", [RUN, CHECK, f"{RUN} --overwrite", f"{CHECK} --overwrite"])
def test_a_user_s_file_is_refused_before_any_work(command, forbid_work, line, name):
    append(f"out/{name}")
    forbid_work()
    assert name in refusal(command, line)


def test_nor_is_a_user_s_netcdf_file_or_lock_or_link_replaced(command, tmp_path):
    xr.Dataset({"rain": 1.0}).to_netcdf("out/result.nc")
    assert THEIRS in refusal(command, f"{RUN} --overwrite")
    Path("out/result.nc").unlink()
    Path("out/summary.csv").symlink_to(tmp_path / "unmounted")
    assert THEIRS in refusal(command, f"{RUN} --overwrite")
    Path("out/summary.csv").unlink()
    append("out/.lock")
    assert ".lock" in refusal(command, RUN)
    assert Path("out/.lock").read_text() == "my note\n"


@pytest.mark.parametrize("line", [RUN, CHECK])
def test_without_a_report_a_user_s_is_left_alone(command, line):
    append("out/report.html")
    command(f"{line} --no-report")
    command(f"{line} --no-report --overwrite")
    assert Path("out/report.html").read_text() == "my note\n"
    assert THEIRS in refusal(command, "report out")


def test_an_edited_file_is_the_user_s(command):
    command(f"{RUN} --no-report")
    append("out/summary.csv")
    assert "summary.csv" in refusal(command, f"{RUN} --no-report --overwrite")
    Path("out/summary.csv").unlink()
    command(f"{RUN} --no-report")
    simcount.load("out").assign(mine=1).to_netcdf("out/result.nc")
    assert "result.nc" in refusal(command, f"{RUN} --no-report --overwrite")


def test_so_is_one_edited_during_the_run(command, monkeypatch):
    run_plan = api.run_plan
    monkeypatch.setattr(
        api, "run_plan", lambda *given: append("out/summary.csv") or run_plan(*given)
    )
    assert THEIRS in command(f"{RUN} --no-report", status=2)
    assert Path("out/summary.csv").read_text() == "my note\n"


def test_overwriting_discards_other_checkpoints_and_nothing_else(command):
    command(f"{RUN} --no-report")
    (first,) = Path("out/checkpoints").iterdir()
    theirs = [first.with_name(name) for name in ("twenty_characters.md", "0123456789abcdef0123")]
    theirs.append(Path("out/.summary.csv.partial"))
    for path in theirs:
        append(path)
    first.with_name("a" * 20).mkdir()
    command("run other.toml --out out --no-report --overwrite")
    assert not first.exists()
    assert [path.read_text() for path in theirs] == ["my note\n"] * 3


@pytest.mark.parametrize("option", ["", "--overwrite"])
def test_an_input_is_not_replaced_even_if_simcount_wrote_it(command, option):
    command(f"{RUN} --no-report")
    Path("link.csv").symlink_to("out/summary.csv")
    table = {"table": {"path": "out/summary.csv", "columns": ["variable"]}}
    Path("table.toml").write_text(as_toml(plain(study(table))))
    for line in (
        "check out/summary.csv --formula used~1",
        "check link.csv --formula used~1",
        "check data.csv --formula n~1 --test out/summary.csv",
        "run table.toml",
        "run out/result.nc --replications 2",
    ):
        assert "is an input" in refusal(command, f"{line} --out out {option}")


@pytest.mark.slow
def test_exports_replace_only_earlier_exports(command):
    export = "report out --figures svg --tables csv"
    command(RUN)
    command(export)
    command("run other.toml --out out --overwrite --no-report")
    assert not Path("out/report.html").exists()
    before = files()
    command(export)
    for path in map(Path, ("out/figures/coverage.svg", "out/tables/coverage_95.csv")):
        assert path.read_bytes() != before[path]
        append(path)
        assert path.name in refusal(command, export)
        path.unlink()
    shutil.rmtree("out/tables")
    append("out/tables")
    assert THEIRS in refusal(command, export)


@pytest.mark.slow
def test_a_copy_without_its_hidden_files_is_still_recognized(command):
    command(RUN)
    for name in ("copy", "edited"):
        shutil.copytree("out", name, ignore=shutil.ignore_patterns(".*"))
    command("run other.toml --out copy --overwrite")
    page = Path("edited/report.html")
    page.write_bytes(page.read_bytes().replace(b"<h1>", b"<h1>My ", 1))
    assert "report.html" in command("run other.toml --out edited --overwrite", status=2)


def test_a_written_study_replaces_only_an_unedited_one(command):
    command(WRITE)
    command(WRITE)
    rows = Path("own_rows.parquet").read_bytes()
    other = WRITE.replace("n~age", "n~region") + " --out other"
    assert "--overwrite" in refusal(command, other)
    command(f"{other} --overwrite")
    assert Path("own_rows.parquet").read_bytes() != rows


@pytest.mark.parametrize("option", ["", "--overwrite"])
@pytest.mark.parametrize(
    "edit",
    [
        lambda: pd.read_parquet("own_rows.parquet").head(9).to_parquet("own_rows.parquet"),
        lambda: append("own.toml"),
        lambda: Path("own.toml").write_text(Path("own.toml").read_text().replace("= 0", "= 1", 1)),
        lambda: Path("own.toml").write_text("seed = 1"),
    ],
)
def test_an_edited_study_is_refused_before_any_work(command, forbid_work, edit, option):
    command(WRITE)
    edit()
    forbid_work()
    assert THEIRS in refusal(command, f"{WRITE} {option}")


def test_a_written_study_s_table_never_replaces_the_data(command):
    claims(60).to_parquet("own_rows.parquet")
    line = WRITE.replace("data.csv", "own_rows.parquet")
    assert "is an input" in refusal(command, f"{line} --overwrite")
    data = pd.read_parquet("own_rows.parquet")
    with pytest.raises(InputError, match=THEIRS):
        simcount.check("n ~ age", data, write_study="own.toml", overwrite=True)
