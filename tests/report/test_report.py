import itertools
import re
import shutil

import numpy as np
import pytest
from matplotlib.text import Text
from playwright.sync_api import sync_playwright

import simcount
from simcount.report.findings import findings
from simcount.report.terminal import summary
from tests.support import POISSON_MODEL, POISSON_TRUTH, claims, study

MARKUP = "<img src=x onerror=alert(1)> $a_$ </td>"
FIGURES = simcount.plot.__all__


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


@pytest.mark.parametrize("name", FIGURES)
def test_no_panel_is_empty_and_no_text_overlaps(result, name):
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


def test_findings_call_a_difference_real_only_beyond_its_error():
    config = study(POISSON_TRUTH, train={"rows": 30}, models=POISSON_MODEL)
    assert "nominal within Monte Carlo error" in findings(simcount.run(config, replications=10))[0]
    assert "falls short" in findings(simcount.run(config, replications=5000))[0]


def test_a_table_shows_the_median_when_one_replicate_dominates():
    truth = {"covariates": {"x": {"dist": "t", "df": 3}}, "coefficients": {"Intercept": 0.5}}
    result = simcount.run(study(truth, train={"rows": 8}, replications=500))
    assert f"{result.width_median.sel(sample='test').item():.4g} m" in summary(result)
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


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["study", "check"])
def test_in_a_browser(kind, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("There is no chromium on PATH.")
    if kind == "study":
        simcount.run(
            study(
                models={MARKUP: POISSON_MODEL["poisson"]},
                vary={"label": [MARKUP, "b"]},
                statistics=None,
                replications=20,
            ),
            out=tmp_path,
        )
    else:
        simcount.check(
            "n ~ age + region", claims().replace("north", MARKUP), by="region", out=tmp_path
        )
    address, events = (tmp_path / "report.html").as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 375, "height": 700}
        )
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, events.append)
        page.on(
            "request",
            lambda request: request.url.startswith((address, "data:")) or events.append(request),
        )
        page.goto(address)
        assert MARKUP in page.locator("body").text_content()
        assert page.locator("img").count() == page.locator("figure").count() > 3
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert not events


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
