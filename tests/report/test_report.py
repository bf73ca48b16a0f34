import io
import itertools
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager
from matplotlib.text import Text
from scipy import stats

import simcount
from tests.report.reading import findings, summary
from tests.support import POISSON_MODEL, POISSON_TRUTH, claims, study

OF_A_CHECK = ["actual_expected", "binned_residuals", "lift", "qq"]
REGIONS = ["北海道", "Yorkshire and the Humber, with the coast", *"abcdefghij"]


@pytest.fixture(scope="module")
def result():
    vary = {
        "n": [20, 60],
        "r": [2, np.inf],
        "a_setting_with_a_long_name": ["a label that goes on for a good while", "short"],
    }
    config = study(
        {"size": "$r"},
        vary=vary,
        train={"rows": "$n"},
        statistics=None,
        keep_replicates=True,
        replications=40,
    )
    return simcount.run(config | {"models": config["models"] | POISSON_MODEL})


@pytest.fixture(scope="module")
def checked():
    data = claims().assign(place=REGIONS * 25, day=pd.date_range("2020-01-01", periods=300))
    return simcount.check(
        "n ~ age", data, models=["poisson", "negbin"], by=["place", "region"], time="day"
    )


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", simcount.plot.__all__)
def test_no_panel_is_empty_and_no_text_overlaps(request, name):
    result = request.getfixturevalue("checked" if name in OF_A_CHECK else "result")
    figure = getattr(simcount.plot, name)(result)
    figure.draw_without_rendering()
    assert all(axis.has_data() for axis in figure.axes)
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.findobj(Text))]
    for axis in figure.axes:
        texts += [axis._left_title, axis.xaxis.label]
        for side in (axis.xaxis, axis.yaxis):
            low, high = sorted(side.get_view_interval())
            texts += [
                tick.label1 for tick in side.get_major_ticks() if low <= tick.get_loc() <= high
            ]
    boxes = [
        (text.get_text(), text.get_window_extent())
        for text in texts
        if text.get_visible() and text.get_text()
    ]
    assert not [
        (a, b)
        for (a, first), (b, second) in itertools.combinations(boxes, 2)
        if first.overlaps(second)
    ]


def test_a_figure_shows_the_numbers(result):
    chosen = {"model": "negbin", "r": 2, "a_setting_with_a_long_name": "short"}
    line = simcount.plot.coverage(result, **chosen).axes[0].lines[0]
    np.testing.assert_allclose(
        line.get_ydata(), 100 * result.coverage.sel(sample="test", **chosen).squeeze()
    )


def test_the_figures_of_a_check_show_its_numbers(checked):
    rows = simcount.residuals(checked).query("model == 'negbin'")
    region = claims().region[rows.index]
    totals = rows.groupby(region)[["observed", "mean"]].sum()
    (axis,) = simcount.plot.actual_expected(checked, "region", model="negbin").axes
    np.testing.assert_allclose(axis.lines[0].get_xdata(), totals.observed / totals["mean"])
    left = rows.observed - rows["mean"] * region.map(totals.observed / totals["mean"])
    errors = checked.by_observed_mcse.sel(model="negbin")[-3:]
    np.testing.assert_allclose(errors, np.sqrt((left**2).groupby(region).sum()))

    normal, observed = simcount.plot.qq(checked, model="negbin").axes[0].lines[0].get_xydata().T
    np.testing.assert_allclose(observed, rows.residual.quantile(stats.norm.cdf(normal)))
    (axis,) = simcount.plot.binned_residuals(checked, "day", model="negbin").axes
    assert axis.get_xticklabels()[0].get_text().startswith("2020-02-20")
    assert axis.lines[0].get_ydata()[0] == pytest.approx(rows.residual[:25].mean())


def test_every_level_is_named_and_has_its_letters(checked):
    figure = simcount.plot.calibration(checked, "stratum")
    names = [text.get_text().replace("\n", " ") for text in figure.axes[0].get_yticklabels()]
    assert sorted(names) == sorted(REGIONS)
    assert figure.get_supylabel() == "place"
    if not any("CJK" in path for path in font_manager.findSystemFonts()):
        pytest.skip("There is no font with Japanese letters.")
    with warnings.catch_warnings(action="error"):
        figure.savefig(io.BytesIO(), format="png", dpi=30)


def test_periods_are_dated_in_their_table(checked):
    text = summary(checked)
    assert "2020-02-20" in text[text.index("Held-out totals, with") :].split("\n\n")[1]


def test_a_procedure_is_in_a_legend_only_if_it_is_drawn():
    procedures = {"plugin": "plugin", "c": "conformal"}
    result = simcount.run(study(procedures=procedures, replications=3))

    def keys(figure):
        return [text.get_text() for text in figure.legends[0].get_texts()]

    assert "c" not in keys(simcount.plot.in_sample(result))
    assert "c (not randomized)" in keys(simcount.plot.curve(result))


def test_findings_call_a_difference_real_only_beyond_its_error():
    config = study(POISSON_TRUTH, train={"rows": 15}, models=POISSON_MODEL)
    assert "too few replicates" in findings(simcount.run(config, replications=10))[0]
    assert "fall short" in findings(simcount.run(config, replications=5000))[0]


def test_a_table_shows_the_median_when_one_replicate_dominates():
    truth = {"covariates": {"x": {"dist": "t", "df": 3}}, "coefficients": {"Intercept": 0.5}}
    result = simcount.run(study(truth, train={"rows": 8}, replications=500))
    assert f"{result.width_median.sel(sample='test').item():.4g} †" in summary(result)
    assert "The median, because" in summary(result)


@pytest.mark.parametrize("statistics", [["pit"], ["tests"], ["coefficients"], ["scores", "limits"]])
def test_any_choice_of_statistics_has_a_report(statistics, tmp_path):
    assert "Findings" in summary(
        simcount.run(study(statistics=statistics, replications=5), out=tmp_path)
    )
    assert "Failed fits" in (tmp_path / "report.html").read_text()


def test_a_study_with_no_valid_fit_has_a_report(tmp_path):
    result = simcount.run(study(train={"rows": 1}, statistics=None, replications=3), out=tmp_path)
    assert "3 of 3 fits had no valid estimate" in summary(result)


def test_findings_name_cells_whatever_their_settings_are_called():
    result = simcount.run(
        study(
            vary={"off": [1, 2], "real": [7, 8]},
            models={"m": {"family": "poisson", "formula": "x"}},
        )
    )
    assert re.search(r"at off = [12], real = [78]", " ".join(findings(result)))


def test_figures_of_a_procedure_with_only_some_intervals():
    config = study(
        procedures={"c": "conformal"}, levels=[0.5, 0.999], statistics=None, replications=5
    )
    result = simcount.run(config)
    assert "50%" in simcount.plot.coverage(result).get_suptitle()
    with pytest.raises(simcount.InputError, match="'pit', which has no values"):
        simcount.plot.pit(result)
