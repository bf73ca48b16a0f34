"""Which figures a result gets, and what to say under each."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import xarray as xr
from matplotlib.figure import Figure

from simcount import plot
from simcount.data.design import INTERCEPT
from simcount.plot import intervals, residuals
from simcount.plot.calibration import calibration_chart, pit_chart, rootogram_chart
from simcount.plot.chart import Chart, Place
from simcount.plot.curves import curve_chart, main_statistic, selected
from simcount.plot.painter import has_values
from simcount.plot.selection import varying, with_values
from simcount.results.views import by_levels, config_of, is_study, own_statistics, varied

_FEW_CELLS, _MANY_CELLS, _MOST_POINTS = 12, 60, 5000
_MOST_COVARIATES = 12
_RANDOMIZED = "coverage_randomized"
_BARS = "Bars are two standard errors either way."
_CURVES = {
    _RANDOMIZED: "Randomized coverage belongs on the dashes. Below them, intervals are too narrow.",
    "coverage": "The share of counts inside their interval. Counts are whole, so even a true "
    "interval covers more than nominal.",
    "limit_coverage_randomized": "Below the dashes, counts pass their upper limit too often.",
    "total_coverage": "Estimation error is shared by all rows, so it matters far more for their "
    "total.",
    "hypothesis_power": "Where the terms are truly 0, this belongs on the dashes.",
    "power": "Where the coefficient is truly 0, this belongs on the dashes.",
    "coef_coverage": "How often a confidence interval holds the true coefficient.",
    "bias": "The mean estimate minus the true coefficient.",
    "rejection_rate": "Under a right model these are false alarms, and belong on or under the "
    "dashes. Under a wrong one they are the tests' power.",
    "log_score": "Lower is better. The in-sample score flatters.",
}
_ONLY_IF_ASKED = {"bias": "coefficients", "log_score": "scores"}
_IN_BOTH_SAMPLES = ("rejection_rate", "log_score")


class Captioned(NamedTuple):
    name: str  # of its exported file
    drawing: Chart | Figure  # a chart follows the reader's choices
    caption: str
    at_each_level: bool = False  # in exports, and for a reader without scripts
    subject: str = ""  # the column that it is about


def _has(result: xr.Dataset, name: str, sample: str | None = None) -> bool:
    if name not in result:
        return False
    values = result[name]
    if sample and "sample" in values.dims:
        values = values.where(values["sample"] == sample)
    return bool(values.notnull().any())


def _has_estimates(result: xr.Dataset, name: str) -> bool:
    """The power to find an intercept is of interest to nobody."""
    return name != "power" or with_values(result[name], "term") != [INTERCEPT]


def _curves(result: xr.Dataset) -> Iterator[Captioned]:
    asked = config_of(result).get("statistics", ())
    own = {name: result[name].description for name in own_statistics(result)}
    for name, caption in (_CURVES | own).items():
        needed = "coverage" if name == _RANDOMIZED else name
        if not (_has(result, needed) and _has_estimates(result, name)):
            continue
        if name in _ONLY_IF_ASKED and _ONLY_IF_ASKED[name] not in asked:
            continue
        if not (is_study(result) or name in (_RANDOMIZED, "coverage")):
            continue
        samples = {}
        if "sample" in result[name].dims and (name in _IN_BOTH_SAMPLES or not is_study(result)):
            samples["sample"] = with_values(result[needed], "sample")
        elif not _has(result, needed, "test"):
            continue
        part = selected(result, name, samples)
        chart = curve_chart(part, name, to_scale="coverage" not in name)
        bars = f" {_BARS}" if _has(result, f"{needed}_mcse") else ""
        yield Captioned(f"own_{name}" if name in own else name, chart, caption + bars, True)


def _across_cells(result: xr.Dataset, at: Place) -> Iterator[Captioned]:
    cells = result["fits"].size // (result.sizes["model"] * result.sizes["status"])
    grid = len(varying(result)) > 1 and cells > _FEW_CELLS
    if _has(result, "coverage", "test"):
        if grid:
            caption = "Orange cells cover too little, and purple ones more than they need to."
            chart = intervals.heatmap_chart(result)
            if cells > _MANY_CELLS:
                chart = replace(chart, panels=["model"], columns=2)
            yield Captioned("heatmap", chart, caption)
        caption = "Of the points that reach the dashes, the one furthest left is best."
        yield Captioned("coverage_width", intervals.width_chart(result), f"{caption} {_BARS}")
    elif grid and (statistic := main_statistic(result)):
        caption = "Every cell in a row. Each grey line steps up through the values of one setting."
        yield Captioned("nested_loop", plot.nested_loop(result, statistic), caption)
    if _has(result, "coverage", "train") and cells * result.sizes["procedure"] <= _MOST_POINTS:
        caption = "Below the diagonal, a check on the training rows flatters the model."
        yield Captioned("in_sample", intervals.in_sample_chart(result, _RANDOMIZED), caption)
    if "bias_replicates" in result:
        chosen = {dim: at[dim] for dim in (*varied(result), "level")}
        if (result["bias"] + result["model_se"]).sel({d: at[d] for d in varied(result)}).count():
            caption = "A line for each of up to 300 replicates. Colour should change at the dashes."
            yield Captioned("zip", plot.zip_plot(result, **chosen), caption)


def _side_by_side(chart: Chart) -> Chart:
    """One procedure at a time, which leaves room for in-sample beside held out."""
    return replace(chart, panels=["model", "sample"], columns=2)


def _calibration(result: xr.Dataset) -> Iterator[Captioned]:
    for by, side in (("stratum", "Right of"), ("group", "Above")):
        if _has(result, f"{by}_observed"):
            caption = f"{side} the dashes, counts are under-predicted. {_BARS}"
            yield Captioned(f"calibration_by_{by}", calibration_chart(result, by), caption)
    if _has(result, "frequency_expected"):
        caption = (
            "A bar that reaches below zero had more rows than expected, and one that stops short "
            "had fewer."
        )
        yield Captioned("rootogram", _side_by_side(rootogram_chart(result)), caption)
    if _has(result, "pit"):
        caption = "A U means forecasts that are too narrow, a hump too wide, and a slope biased."
        yield Captioned("pit", _side_by_side(pit_chart(result)), caption)


def _held_out_rows(result: xr.Dataset) -> Iterator[Captioned]:
    for i, column in enumerate(by_levels(result), 1):
        caption = f"Right of the dashes, a level's total is under-predicted. {_BARS}"
        chart = residuals.actual_chart(result, column)
        yield Captioned(f"actual_expected_{i}", chart, caption, subject=column)
    if _has(result, "lift_observed"):
        caption = "A steep line tells rows apart. Points that follow it are calibrated."
        yield Captioned("lift", residuals.lift_chart(result), caption)
    if not _has(result, "residual_quantile"):
        return
    caption = "Points that leave the diagonal at the ends show tails that the forecast lacks."
    yield Captioned("qq", residuals.qq_chart(result), caption)
    # Those with the plainest pattern first, in case there are too many to draw.
    pattern = (result["band_residual"] ** 2 * result["band_rows"]).mean(["model", "band"])
    names = result["covariate"].values.tolist()
    drawn = pattern.to_series().nlargest(_MOST_COVARIATES).index
    for i, name in enumerate(names, 1):
        if name in drawn:
            caption = f"A curve or a trend is something that the mean misses. {_BARS}"
            if len(names) > len(drawn):
                caption += f" This is one of the {len(drawn)} plainest of {len(names)} patterns."
            chart = residuals.residual_chart(result, name)
            yield Captioned(f"residuals_{i}", chart, caption, subject=name)


def figures(result: xr.Dataset, at: Place) -> list[Captioned]:
    """`at` is the cell, level and so on that a reader sees first."""
    curves = list(_curves(result))
    if is_study(result):
        # Those of one cell come early, where the menus for choosing it are.
        found = [*curves[:1], *_calibration(result), *_across_cells(result, at), *curves[1:]]
    else:
        found = [*curves[:1], *_held_out_rows(result), *_calibration(result), *curves[1:]]
    everywhere = {dim: value for dim, value in at.items() if dim != "model"}
    return [
        one
        for one in found
        if isinstance(one.drawing, Figure) or varying(result) or has_values(one.drawing, everywhere)
    ]
