"""`simcount assess`, on forecasts as others would save them."""

import numpy as np
import pandas as pd
import pytest

import simcount
from simcount import Forecast
from simcount.cli import main
from simcount.cli.forecast_columns import probabilities_in
from tests.distributions.test_given import HUB
from tests.support import claims, scipy_counts

DATA = claims(200)
MEAN = DATA.years * np.exp(-0.5 + 0.02 * DATA.age + 0.4 * (DATA.region == "north"))
LAW = scipy_counts(MEAN.to_numpy(), 2)
DRAWS, QUANTILES = LAW.rvs((30, 200), random_state=1), LAW.ppf(HUB[:, None])
WIDE = DATA.assign(
    mu=MEAN,
    theta=2,
    **{f"draw_{i}": draw for i, draw in enumerate(DRAWS)},
    **{f"q{p:g}": values for p, values in zip(HUB, QUANTILES, strict=True)},
)


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(table, *options, status=0, report=False, **saving):
        table.to_csv("data.csv", index=False, **saving)
        arguments = ["assess", "data.csv", "--observed", "n", "--out", "out", *options]
        assert main(arguments + ([] if report else ["--no-report"])) == status, capfd.readouterr()
        return capfd.readouterr()

    return run


def assert_assessed_as(forecast, counts=DATA.n):
    found, expected = simcount.load("out"), simcount.assess(forecast, counts)
    for name in ("coverage", "coverage_randomized", "rps", "log_score", "total_predicted"):
        np.testing.assert_allclose(found[name], expected[name])


@pytest.mark.parametrize(
    ("options", "forecast"),
    [
        (["--mean", "mu"], Forecast(MEAN)),
        (["--mean", "mu", "--size", "2"], Forecast(MEAN, 2)),
        (["--mean", "MU", "--size", "theta"], Forecast(MEAN, 2)),
        (["--samples", "draw_*"], Forecast.from_samples(DRAWS)),
        (["--quantiles", "q"], Forecast.from_quantiles(HUB, QUANTILES)),
    ],
)
def test_each_form_gives_what_python_does(command, options, forecast):
    command(WIDE, *options, sep=";", decimal=",")
    assert_assessed_as(forecast)


def test_the_table_and_the_sentence_give_one_coverage_of_quantiles(command):
    printed = command(WIDE, "--quantiles", "q").out
    lower, upper = LAW.ppf([[0.025], [0.975]])
    held = f"{100 * DATA.n.between(lower, upper).mean():.1f}"
    assert f"intervals hold {held}%" in printed
    assert held in next(line for line in printed.splitlines() if line.startswith("forecast "))
    assert f"{100 * simcount.load('out').coverage_randomized.item():.1f}" != held


def test_quantiles_with_a_row_each(command):
    long = DATA.merge(pd.DataFrame({"output_type": "quantile", "output_type_id": HUB}), how="cross")
    long["value"] = QUANTILES.T.ravel()
    means = DATA.assign(output_type="mean", value=MEAN)
    printed = command(
        pd.concat([long, means]).sample(frac=1, random_state=1), "--quantiles", "value"
    )
    assert "200 rows whose output_type" in printed.err
    assert_assessed_as(Forecast.from_quantiles(HUB, QUANTILES))


def test_rows_with_gaps_are_left_out_and_counted(command):
    table = WIDE.assign(n=DATA.n.mask(DATA.index < 3), draw_4=WIDE.draw_4.mask(DATA.index == 3))
    command(table, "--samples", "draw")
    assert_assessed_as(Forecast.from_samples(DRAWS[:, 4:]), DATA.n[4:])
    assert "3 rows with missing values" in simcount.load("out").findings
    assert "1 row with gaps" in simcount.load("out").findings


@pytest.mark.slow
def test_findings_files_and_report(command, tmp_path):
    table = WIDE.assign(
        mu=MEAN * np.where(DATA.region == "east", 0.3, 1),
        day=pd.date_range("2024-01-01", periods=200).strftime("%d/%m/%Y"),
    )
    options = "--mean mu --size 2 --exposure years --by policy region --time day --cluster policy"
    printed = command(table, *options.split(), "--residuals", "rows.csv", report=True)
    found = simcount.findings(simcount.load("out"))
    assert "region = east" in found.subject[found.kind == "level"].tolist()
    assert "'east' is under-predicted" in " ".join(printed.out.split())
    assert "is under-predicted" in (tmp_path / "out/report.html").read_text()
    assert "coverage" in pd.read_csv("out/summary.csv").variable.tolist()
    np.testing.assert_allclose(pd.read_csv("rows.csv")["mean"], table.mu)
    assert main(["report", "out", "--figures", "png", "--tables", "csv"]) == 0
    assert list((tmp_path / "out/figures").iterdir())


def test_another_forecast_is_not_written_over_the_first(command):
    command(WIDE, "--mean", "mu")
    command(WIDE, "--mean", "mu")
    assert "--overwrite" in command(WIDE, "--mean", "mu", "--size", "2", status=2).err
    command(WIDE, "--mean", "mu", "--size", "2", "--overwrite")


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({"mu": -MEAN}, "--mean mu", "row 2 of data.csv"),
        ({}, "--mean mu --size thetta", "Did you mean 'theta'"),
        ({}, "--mean mu --size 0", "positive"),
        ({}, "--samples draw --size 2", "goes with --mean"),
        ({}, "--samples sim*", "No numbered column"),
        ({}, "--quantiles mu", "Only the column 'mu'"),
        ({"q0.99": 0}, "--quantiles q*", "0.99 quantile of row 2 of data.csv"),
        ({}, "--mean mu --by n", "is the outcome"),
    ],
)
def test_mistakes_are_named(command, changes, options, words):
    assert words in command(WIDE.assign(**changes), *options.split(), status=2).err


@pytest.mark.parametrize(
    "names",
    ["q0.025 q0.5 q0.975", "2.5% 50% 97.5%", "h1_q025 h1_q50 h1_q975", "q0_025 q0_5 q0_975"],
)
def test_probabilities_in_names(names):
    assert probabilities_in(names.split()) == pytest.approx([0.025, 0.5, 0.975])


@pytest.mark.parametrize("names", ["q025 q050 q075", "q25 q500 q975", "q0 q50 q100"])
def test_doubtful_names_are_refused(names):
    with pytest.raises(simcount.InputError, match="Name them"):
        probabilities_in(names.split())
