"""A study's terminal output, findings and figures show what it was run for."""

import numpy as np
import pytest

import simcount
from simcount.cli import main
from simcount.config.files import as_toml
from simcount.report.table import Table
from tests.report.reading import findings, summary
from tests.support import NORMAL, POISSON_MODEL, POISSON_TRUTH, study

BOTH = POISSON_MODEL | {"negbin": {"family": "negbin", "formula": "x"}}


def zeros(forecast, rows, fit):
    return (rows.y == 0).mean()


@pytest.fixture(scope="module")
def result():
    config = study(
        {"size": 0.5, "coefficients": {"Intercept": 3, "x": "$b"}},
        vary={"b": [0, 0.3, 0.1], "n": [200, 400]},
        exclude={"b": 0.3, "n": 400},
        train={"rows": "$n"},
        models=BOTH,
        statistics=["coefficients"],
        hypotheses={"slope": "x"},
        replications=400,
    )
    return simcount.run(config)


def row_of(text, title, start):
    lines = text[text.rindex(title) :].splitlines()
    return next(" ".join(line.split()) for line in lines if line.split()[: len(start)] == start)


def test_sizes_and_power_are_in_the_terminal(result):
    text = summary(result)
    size, power = (
        100 * result.power.sel(b=b, n=200, model="negbin", term="x").item() for b in (0, 0.3)
    )
    title = "Size and power of 5% tests"
    assert f"x 0 {size:.1f}" in row_of(text, title, ["0", "200", "negbin", "x"])
    assert f"x 0.3 - {power:.1f}" in row_of(text, title, ["0.3", "200", "negbin", "x"])
    assert "5% joint tests" in text
    assert not any(line.split()[:2] == ["0.3", "400"] for line in text.splitlines())


def test_findings_name_the_model_whose_intervals_and_tests_fail(result):
    text = " ".join(findings(result))
    worst = 100 * result.coef_coverage.min().item()
    assert worst < 30
    assert f"coefficients cover too little in 10 of 10 cases, at worst {worst:.1f}%" in text
    assert "Under poisson, the size of 5% tests is above nominal" in text
    right = " ".join(findings(result.sel(model=["negbin"])))
    assert "No 95% confidence intervals for coefficients fall short" in right
    assert "The size of 5% tests is nowhere off nominal" in right
    assert "the power of the 5% test of x runs from" in right


def test_a_bias_is_a_finding_only_where_it_matters():
    config = study(POISSON_TRUTH, models=POISSON_MODEL, statistics=["coefficients"])
    slight = simcount.run(config | {"train": {"rows": 15}}, replications=8000)
    assert (abs(slight.bias) > 4 * slight.bias_mcse).any()
    assert "No coefficient shows a bias" in " ".join(findings(slight))
    config["truth"]["covariates"]["z"] = NORMAL
    config["truth"]["coefficients"]["z"] = 1
    assert "the largest real bias" in " ".join(findings(simcount.run(config)))


def test_a_figure_from_few_replicates_says_so_in_its_row():
    rare = POISSON_TRUTH | {"coefficients": {"Intercept": "$b"}}
    flat = {"m": {"family": "poisson", "formula": "1"}}
    config = study(rare, vary={"b": [-6, 0]}, models=flat, statistics=["coefficients"])
    result = simcount.run(config, replications=1000)
    used, text = result.bias_n.sel(b=-6).item(), summary(result)
    assert used < 200
    assert row_of(text, "Coefficients", ["-6"]).endswith(f"{used} of 1,000")
    assert row_of(text, "Coefficients", ["0"]).endswith("1,000 of 1,000")
    assert f"at b = -6 (from {used} of 1,000 replicates)" in " ".join(findings(result))


def test_the_cells_that_hit_the_cap_are_named():
    config = study(
        vary={"n": [8, 500]}, train={"rows": "$n"}, precision={"coverage": 0.002}, replications=300
    )
    (capped,) = [text for text in findings(simcount.run(config)) if "cap" in text]
    assert capped.startswith("1 of 2 cells") and capped.endswith("precision: n = 8.")


def test_a_power_curve_is_in_order_and_to_scale(result):
    (axis,) = simcount.plot.power_curve(result, n=200, model="negbin").axes
    expected = result.power.sel(n=200, model="negbin", term="x", b=[0, 0.1, 0.3]).squeeze()
    np.testing.assert_allclose(axis.lines[0].get_xydata().T, [expected.b, 100 * expected])


def test_a_nested_loop_has_every_cell_that_was_run(result):
    axis, _ = simcount.plot.nested_loop(result, "bias", model="negbin").axes
    expected = result.bias.sel(model="negbin", term="x").values.ravel()
    np.testing.assert_allclose(axis.patches[0].get_data().values, expected[~np.isnan(expected)])


def test_an_own_statistic_has_its_table_figure_and_finding(tmp_path):
    config = study(own_statistics={"zeros": zeros}, statistics=["pit"], replications=3)
    result = simcount.run(config, out=tmp_path, report=False)
    assert "zeros train" in summary(result)
    assert f"zeros is {result.zeros.sel(sample='test').item():.4g}" in summary(result)
    assert main(["report", str(tmp_path), "--tables", "tex", "--figures", "svg"]) == 0
    assert (tmp_path / "figures" / "own_zeros.svg").exists()
    assert r"zeros test \\" in (tmp_path / "tables" / "own_zeros.tex").read_text()


def test_labels_stay_text_in_latex():
    table = Table("t", "95% & more", ["model"], ["a_b"], [["[\\input{x}]\n$1^~#", "1 (0.1) *"]])
    lines = table.as_latex().splitlines()
    assert r"\caption{95\% \& more}" in lines
    row = (
        r"{[}\textbackslash{}input\{x\}] \$1\textasciicircum{}\textasciitilde{}\# & 1 (0.1) {*} \\"
    )
    assert lines[lines.index(r"\midrule") + 1] == row


def test_the_solve_command(tmp_path, capsys):
    config = study(POISSON_TRUTH, train={"rows": "$n"}, models=BOTH)
    (tmp_path / "study.toml").write_text(as_toml(simcount.config.schema.plain(config)))
    command = f"solve {tmp_path / 'study.toml'} --for n --target model_se=0.05 --at term=x"
    assert main(f"{command} model=poisson --between 20 500".split()) == 0
    # 1 / sqrt(n E[m]) is the standard error, since x has variance 1 when weighted by m too.
    found = float(capsys.readouterr().out.split()[6])
    assert found == pytest.approx(400 / np.exp(1.08), rel=0.04)
    assert main(f"{command} model=poisson --between 20 50".split()) == 2
    assert "not between the bounds" in capsys.readouterr().err
