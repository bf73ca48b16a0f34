"""The answer comes first, is short, and says no more than the replicates can tell."""

import re

import numpy as np
import pandas as pd
import pytest

import simcount
from simcount.cli import main
from simcount.config.files import as_toml
from simcount.config.schema import plain
from simcount.report.answer import answer
from simcount.report.page import drawn_files
from simcount.report.terminal import summary
from tests.support import POISSON_MODEL, ROOT, claims, study

BOTH = POISSON_MODEL | {"negbin": {"family": "negbin", "formula": "x"}}
GROUPS = {"g": {"dist": "categorical", "levels": ["a", "b"]}, "x": {"dist": "normal"}}


@pytest.fixture(scope="module")
def result():
    config = study(
        {"size": "$size"},
        vary={"n": [200, 300], "size": [1, np.inf]},
        train={"rows": "$n"},
        test={"rows": 200},
        models=BOTH,
        statistics=["coverage", "pit", "frequencies"],
    )
    return simcount.run(config)


def with_coverage(result, value, error):
    return result.assign(
        coverage_randomized=0 * result.coverage + value,
        coverage_randomized_mcse=0 * result.coverage + error,
    )


def test_the_answer_names_what_to_use_and_where_the_rest_fall_short(result):
    first, second, *_ = answer(result).sentences
    assert re.match("Use negbin with plugin. Its 95% intervals hold .*in all 4 cells", first)
    lowest = 100 * result.coverage_randomized.sel(sample="test").min().item()
    assert f"in 2 of 4 cells, wherever size = 1, down to {lowest:.1f}%" in second
    assert answer(result.sel(model=["poisson"])).sentences[0].startswith("No 95% intervals hold")


@pytest.mark.parametrize(
    ("value", "error", "verdict"),
    [
        (0.95, 0.001, "holds"),
        (0.944, 0.001, "holds"),
        (0.93, 0.001, "short in 4 of 4"),
        (0.95, 0.02, "cannot tell"),
        (0.90, 0.02, "cannot tell"),
    ],
)
def test_a_verdict_needs_the_replicates_to_support_it(result, value, error, verdict):
    found = answer(with_coverage(result, value, error))
    assert {row[2] for row in found.table.rows} == {verdict}
    assert ("hold to within 1 point" in found.sentences[0]) == (value == 0.944)
    assert ("too few replicates to tell" in found.sentences[0]) == (verdict == "cannot tell")


def test_down_to_is_the_lowest_cell_even_if_it_is_the_least_certain(result):
    changed = with_coverage(result, 0.9, 0.001)
    changed["coverage_randomized"].loc[{"n": 300, "size": 1}] = 0.8
    changed["coverage_randomized_mcse"].loc[{"n": 300, "size": 1}] = 0.1
    assert "down to 80.0% (± 10) at n = 300, size = 1" in answer(changed).sentences[1]


def test_a_study_s_findings_are_data_with_the_faults_first(result):
    found = simcount.findings(result)
    assert found.columns.tolist() == ["model", "kind", "subject", "p_value", "text"]
    assert found.iloc[0, :3].tolist() == ["poisson", "coverage", "plugin"]
    faults = found[found.kind != "note"]
    assert set(faults.kind) == {"coverage", "pit", "frequencies"}
    assert set(faults.model) == {"poisson"}
    assert (faults.p_value < 0.05).all()
    assert faults.index.tolist() == list(range(len(faults)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("group", "words", "figure"),
    [
        (
            "tests",
            ["rejects? (over|more than) 5%", "rejects? (over|more than) 20%"],
            "rejection_rate_80",
        ),
        ("limits", ["95% upper limits", "80% upper limits"], "limit_coverage_randomized_80"),
        (
            "totals",
            ["95% intervals for the held", "80% intervals for the held"],
            "total_coverage_80",
        ),
        ("coefficients", ["95% confidence", "80% confidence"], "coef_coverage_80"),
        ("groups", ["by predicted mean"], "calibration_by_group"),
        ("strata", ["under-predicts g = b|over-predicts g = a"], "calibration_by_stratum"),
        ("frequencies", ["a count"], "rootogram"),
        ("pit", ["PIT"], "pit"),
        ("scores", ["The held-out log score"], "log_score"),
    ],
)
def test_each_group_has_a_finding_and_a_figure_at_each_level(group, words, figure):
    truth = {"covariates": GROUPS, "coefficients": {"Intercept": 1, "g[b]": 1}}
    by = {"by": "g"} if group == "strata" else {}
    found = simcount.run(
        study(truth, statistics=[group], levels=[0.8, 0.95], replications=30, **by)
    )
    text = " ".join(simcount.findings(found).text)
    assert all(re.search(pattern, text) for pattern in words), text
    assert f"figures/{figure}.svg" in drawn_files(found, ["svg"])


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "start"),
    [
        (["run", "configs/coverage.toml", "--workers", "1"], "1. Use negbin with integrated."),
        (
            [
                *["check", "examples/claims.csv", "--formula", "claims ~ age + region"],
                *["--exposure", "years", "--by", "use"],
            ],
            "1. Use ",
        ),
    ],
)
def test_the_readme_s_commands_print_at_most_40_lines(line, start, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert main([*line, "--out", str(tmp_path), "--no-report"]) == 0
    printed = capsys.readouterr()
    # A progress bar writes over its own line.
    assert (printed.out + printed.err).count("\n") <= 40
    assert printed.out.split("\n\n")[1].startswith(start)
    assert "randomized coverage: " in printed.out


def test_details_are_on_request(result):
    title = "Coverage of 95% prediction intervals"
    assert title not in summary(result)
    assert title in summary(result, details=True)


@pytest.mark.slow
def test_a_report_names_its_origin_and_exports_the_chosen_cell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    config = study(vary={"n": [20, 50]}, train={"rows": "$n"}, statistics=["pit"], replications=5)
    (tmp_path / "my study.toml").write_text(as_toml(plain(config)))
    assert main(["run", str(tmp_path / "my study.toml"), "--out", str(tmp_path / "out")]) == 0
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "<h1>Study of my study.toml</h1>" in page
    assert "<pre>simcount run &#39;my study.toml&#39;</pre>" in page
    for n in (50, 20):
        assert main(["report", "out", "--figures", "svg", "--cell", f"n={n}.0"]) == 0
        assert f"PIT histogram: n = {n}" in (tmp_path / "out/figures/pit.svg").read_text("utf-8")
    for wrong, cause in (("n=30", "n is never '30'"), ("m=1", "there is no setting 'm'")):
        assert main(["report", "out", "--cell", wrong]) == 2
        assert cause in capsys.readouterr().err


@pytest.mark.long
@pytest.mark.slow
def test_a_page_of_500_cells_is_under_5_megabytes_and_offers_them_all():
    config = study(
        {"size": "$size", "coefficients": {"Intercept": "$b", "x": 0.4}},
        vary={"n": [*range(20, 120, 10)], "size": [0.5, 1, 2, 5, 20], "b": [*np.arange(10) / 4]},
        train={"rows": "$n"},
        models=BOTH,
        procedures={"plugin": "plugin", "draws": {"kind": "draws", "draws": 5}},
        statistics=None,
        replications=3,
    )
    page = drawn_files(simcount.run(config), [])["report.html"]
    assert len(page) < 5e6
    assert page.count(b'<option value="n = ') == page.count(b'<option value="b = ') == 10


def test_categories_suit_the_counts_unless_they_are_set():
    config = study({"coefficients": {"Intercept": 4}}, statistics=["frequencies"], replications=20)
    rows = simcount.run(config).frequency_observed.sel(sample="test")
    assert rows.max() < 0.3 * rows.sum()
    assert simcount.run(config | {"categories": [0, 2]}).category.values.tolist() == [0, 2]


def test_a_study_that_grows_keeps_its_categories(tmp_path):
    config = study(
        {"coefficients": {"Intercept": "$b"}}, statistics=["frequencies"], replications=4
    )
    first, grown = (
        simcount.run(config | {"vary": {"b": values}}, out=tmp_path, report=False)
        for values in ([2], [2, 5])
    )
    assert grown.frequency_observed.sel(b=[2]).equals(first.frequency_observed)
    assert simcount.run(grown).frequency_observed.equals(grown.frequency_observed)


def test_jupyter_gets_tables_in_which_text_stays_text(result):
    data = claims().replace("north", "n<b>orth")
    fit = simcount.fit("n ~ region", data)
    assert f"<td>{fit.coef.iloc[1]:.4g}</td>" in fit._repr_html_()
    assert "n&lt;b&gt;orth" in fit._repr_html_()
    shown = simcount.Forecast(pd.Series([2.0] * 30), size=2)._repr_html_()
    assert re.findall("<td>(.*?)</td>", shown)[:4] == ["2", "2", "0", "7"]
    assert "first 20 of 30" in shown
    found = simcount.findings(result)
    assert found.text[0] in found.head()._repr_html_()


def test_narrow_intervals_that_hold_only_on_average_are_passed_over():
    """NB1's are too narrow for large means and too wide for small ones, if the truth is negbin."""
    truth = {"size": 2, "coefficients": {"Intercept": 1, "x": 0.7}}
    models = {family: {"family": family, "formula": "x"} for family in ("nb1", "negbin")}
    rows = {"train": {"rows": 500}, "test": {"rows": 1000}}
    found = simcount.run(study(truth, models=models, statistics=["coverage"], **rows))
    found = with_coverage(found, 0.95, 0.001)
    width = found.width_median.sel(sample="test")
    assert (width.sel(model="nb1") < width.sel(model="negbin")).all()
    first = answer(found).sentences[0]
    assert first.startswith("Use negbin") and "1 had a worse interval score" in first
    unsure = found.assign(interval_score_mcse=100 * found.interval_score_mcse)
    assert answer(unsure).sentences[0].startswith("Use nb1")


@pytest.mark.parametrize(("ratio", "chosen"), [(0.995, "poisson"), (0.97, "negbin")])
def test_of_nearly_equal_widths_the_first_model_is_chosen(result, ratio, chosen):
    changed = with_coverage(result, 0.95, 0.001)
    changed["interval_score"] = 0 * result.interval_score + 12
    changed["width_median"] = 0 * result.width_median + 10
    changed["width_median"].loc[{"model": "negbin"}] = 10 * ratio
    assert answer(changed).sentences[0].startswith(f"Use {chosen}")
