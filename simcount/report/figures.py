"""Which figures a result gets, and what to say under each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import xarray as xr
from matplotlib.figure import Figure

from simcount import plot
from simcount.data.design import INTERCEPT
from simcount.plot.canvas import varying
from simcount.plot.curves import main_statistic
from simcount.results.views import TESTED, is_study, own_statistics, worst_cell


class Captioned(NamedTuple):
    name: str
    figure: Figure
    caption: str


def _across_cells(result: xr.Dataset) -> Iterator[Captioned]:
    settings = varying(result)
    for name, dim in TESTED.items() if settings else ():
        if name in result and result[name].isel({dim: result[dim] != INTERCEPT}).notnull().any():
            yield Captioned(
                name,
                plot.power_curve(result, statistic=name),
                "Where what is tested is true, this is the test's size, and belongs on the dashes.",
            )
    for name in own_statistics(result):
        if result[name].sel(sample="test").notnull().any():
            yield Captioned(
                f"own_{name}", plot.curve(result, name), f"Held out. {result[name].description}"
            )
    if len(settings) > 1 and (statistic := main_statistic(result)):
        yield Captioned(
            "nested_loop",
            plot.nested_loop(result, statistic),
            "Every cell in a row. Each grey line steps up through the values of one setting.",
        )


def figures(result: xr.Dataset) -> Iterator[Captioned]:
    def has(name: str, **place: Any) -> bool:
        return name in result and bool(result[name].sel(place).notnull().any())

    cells = result["fits"].size // (result.sizes["model"] * result.sizes["status"])
    which = (
        " It shows the cell whose coverage is furthest from nominal."
        if cells > 1 and "coverage" in result
        else ""
    )
    shown = worst_cell(result) | {"sample": "test"}
    if has("coverage"):
        if len(varying(result)) > 1 and cells > 12:
            yield Captioned(
                "heatmap",
                plot.heatmap(result),
                "Every cell at once. Orange covers too little, and purple more than it needs to.",
            )
        yield Captioned(
            "coverage",
            plot.coverage(result),
            (
                "The share of held-out counts inside their interval. Counts are whole, so a true "
                "interval covers more than nominal."
            ),
        )
    if has("coverage_randomized") and cells <= 12:
        yield Captioned(
            "coverage_randomized",
            plot.coverage(result, statistic="coverage_randomized"),
            "The same with discreteness taken out: a true forecast lies on the dashed line.",
        )
    if is_study(result) and has("total_coverage") and cells <= 12:
        yield Captioned(
            "total_coverage",
            plot.coverage(result, statistic="total_coverage"),
            "Estimation error is shared by all rows, so it matters far more for their total.",
        )
    if is_study(result) and has("coverage"):
        yield Captioned(
            "coverage_width",
            plot.coverage_width(result),
            "Of two procedures that reach the dashed line, the one further left is better.",
        )
    if is_study(result) and has("coverage", sample="train"):
        yield Captioned(
            "in_sample",
            plot.in_sample(result),
            "Below the diagonal, a check on the training rows flatters the model.",
        )
    for by in ("group", "stratum"):
        if has(f"{by}_observed", **shown):
            yield Captioned(
                f"calibration_by_{by}",
                plot.calibration(result, by),
                f"Above the line, a group is under-predicted.{which}",
            )
    if has("frequency_expected", **shown):
        yield Captioned(
            "rootogram",
            plot.rootogram(result),
            (
                "A bar that reaches below zero had more rows than expected, and one that stops "
                f"short had fewer.{which}"
            ),
        )
    if has("pit", **shown):
        yield Captioned(
            "pit",
            plot.pit(result),
            (
                "The PIT value is where a count fell in its forecast, from 0 to 1. A U means "
                f"forecasts that are too narrow, and a slope means biased ones.{which}"
            ),
        )
    if is_study(result):
        yield from _across_cells(result)
    if (
        "bias_replicates" in result
        and (result["bias"] + result["model_se"]).sel(worst_cell(result)).notnull().any()
    ):
        yield Captioned(
            "zip",
            plot.zip_plot(result),
            (
                "One line for each of up to 300 replicates. The colour should change at the "
                f"dashed line.{which}"
            ),
        )
