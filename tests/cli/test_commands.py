import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import simcount
from simcount.cli import main
from tests.support import claims

DATA, MODEL = claims(), ["--formula", "n ~ age + region", "--exposure", "years"]
FIT = simcount.fit("n ~ age + region", DATA, exposure="years")


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)
    DATA.drop(columns="n").head(30).to_csv("new.csv", index=False)

    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status, capfd.readouterr().err
        return capfd.readouterr()

    return run


def test_init_run_and_report(command, tmp_path):
    command("init")
    assert "already exists" in command("init", status=2).err
    assert "Cells: 4" in command("run", "study.toml", "--dry-run", "--replications", 20).out
    assert not (tmp_path / "results").exists()
    printed = command("run", "study.toml", "--replications", 50, "--no-report", "--details")
    result = simcount.load("results/study")
    one = result.sel(n=30, size=2, model="negbin", procedure="plugin", sample="test", level=0.95)
    assert f"{100 * one.coverage:.2f} ({100 * one.coverage_mcse:.2f})" in printed.out
    assert "would take about" in printed.out
    assert "replicates/s" in printed.err
    tidy = pd.read_csv("results/study/summary.csv").query(
        "n == 30 and size == 2 and sample == 'test' and variable == 'coverage'"
    )
    row = tidy.query("model == 'negbin' and procedure == 'plugin'").squeeze()
    assert (row.value, row.mcse, row.used) == pytest.approx(
        (one.coverage.item(), one.coverage_mcse.item(), 50)
    )
    command("report", "results/study", "--figures", "png", "pdf", "--tables", "md", "csv")
    assert (tmp_path / "results/study/figures/coverage.pdf").read_bytes().startswith(b"%PDF")
    exported = pd.read_csv("results/study/tables/coverage_95.csv").query(
        "n == 30 and size == 2 and model == 'negbin' and procedure == 'plugin'"
    )
    assert exported.test.item() == pytest.approx(100 * one.coverage.item(), abs=0.005)


def test_simulate(command):
    command("init")
    printed = command("simulate", "study.toml", "--replicate", 7, "--cell", "n=30", "size=inf").out
    expected = simcount.simulate("study.toml", 7, n=30, size=np.inf)
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(printed), engine="pyarrow"), expected, check_exact=True
    )
    assert (
        "Say which value of 'size'"
        in command("simulate", "study.toml", "--cell", "n=30", status=2).err
    )


def test_check(command, tmp_path):
    printed = command("check", "data.csv", *MODEL, "--by", "region", "--details").out
    assert "Passes by construction" in printed
    assert "overdispersion" in printed
    assert {"result.nc", "summary.csv", "report.html"} <= {
        path.name for path in (tmp_path / "results/data").iterdir()
    }
    np.testing.assert_allclose(
        simcount.load("results/data").rps,
        simcount.check("n ~ age + region", DATA, exposure="years").rps,
    )


def test_predict(command):
    printed = pd.read_csv(
        io.StringIO(
            command(
                "predict", "data.csv", "new.csv", *MODEL, "--level", 0.8, "--categories", 0, 1, 4
            ).out
        )
    )
    assert list(printed) == [
        "age",
        "region",
        "years",
        "policy",
        "mean",
        "lower",
        "upper",
        "p_0",
        "p_1-3",
        "p_4+",
    ]
    forecast = FIT.predict(DATA.head(30))
    np.testing.assert_allclose(
        printed[["mean", "lower", "upper", "p_0", "p_4+"]].T,
        [forecast.mean, *forecast.interval(0.8), forecast.pmf(0), forecast.sf(3)],
        rtol=1e-5,
    )


def test_predict_totals(command):
    total = pd.read_csv(
        io.StringIO(command("predict", "data.csv", "new.csv", *MODEL, "--total").out)
    )
    assert total[["lower", "upper"]].values.ravel().tolist() == list(
        FIT.predict(DATA.head(30)).total().interval()
    )
    by_region = pd.read_csv(
        io.StringIO(command("predict", "data.csv", "new.csv", *MODEL, "--total-by", "region").out)
    )
    assert by_region.region.tolist() == ["east", "north", "south"]
    assert by_region["mean"].sum() == pytest.approx(total["mean"].item())


def test_text_never_becomes_a_spreadsheet_formula(command):
    DATA.head(3).assign(**{"=name": ["=1+1", "-5", "@x"], "code": ["007", "NA", "a"]}).to_csv(
        "new.csv", index=False
    )
    printed = pd.read_csv(
        io.StringIO(command("predict", "data.csv", "new.csv", *MODEL).out),
        dtype=str,
        keep_default_na=False,
    )
    assert printed["'=name"].tolist() == ["'=1+1", "-5", "'@x"]
    assert printed.code.tolist() == ["007", "NA", "a"]
    DATA.replace("north", "=HYPERLINK(1)").to_csv("data.csv", index=False)
    command("check", "data.csv", *MODEL, "--by", "region", "--no-report")
    assert "'=HYPERLINK(1)" in set(pd.read_csv("results/data/summary.csv").stratum)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "absent.toml"], "absent.toml"),
        (["run", "data.csv"], "not valid TOML"),
        (["check", "data.csv", "--formula", "n ~ agee"], "Did you mean 'age'"),
        (["check", "data.csv", "--formula", "age ~ n"], "row 2 of data.csv"),
        (["check", "data.csv", *MODEL, "--folds", 1], "from 2 to"),
        (["check", "data.csv", *MODEL, "--test", "new.csv"], "new.csv has no column 'n'"),
        (["predict", "data.csv", "new.csv", *MODEL, "--level", 95], "Write 0.95"),
        (["predict", "data.csv", "new.csv", "--formula", "n ~ age + I(age + 1)"], "collinear"),
        (["report", "nowhere"], "nowhere"),
    ],
)
def test_a_mistake_exits_with_2_and_says_why(command, arguments, words):
    assert words in command(*arguments, status=2).err


def test_help_imports_nothing_heavy():
    code = "import sys, simcount.cli; print({'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_study_is_never_written_over_the_data(command, tmp_path):
    before = (tmp_path / "data.csv").read_bytes()
    command("check", "data.csv", *MODEL, "--overwrite", "--write-study", "data.csv", status=2)
    assert (tmp_path / "data.csv").read_bytes() == before


def test_conditions_and_booleans_in_a_file_are_as_in_a_frame(command):
    data = DATA.assign(urban=DATA.policy % 2 == 0, age=DATA.age.round(1), mean=0, mean_input=1)
    data.to_csv("data.csv", index=False, float_format="%.3f")
    formula = "n ~ I(age > 40):region + urban:age"
    printed = pd.read_csv(
        io.StringIO(command("predict", "data.csv", "data.csv", "--formula", formula).out)
    )
    np.testing.assert_allclose(
        printed["mean"], simcount.fit(formula, data).predict().mean, rtol=1e-8
    )
    assert (printed.mean_input - printed.mean_input_input == 1).all()
    command("check", "data.csv", "--formula", formula, "--no-report", "--write-study", "own.toml")
    command("run", "own.toml", "--replications", 3, "--no-report")
