"""Which figures a result gets, and what to say under each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import xarray as xr
from matplotlib.figure import Figure

from simcount import plot
from simcount.plot.canvas import varying
from simcount.results.views import is_study, worst_cell


class Captioned(NamedTuple):
    name: str
    figure: Figure
    caption: str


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
    if has("bias_replicates") and has("bias"):
        yield Captioned(
            "zip",
            plot.zip_plot(result),
            (
                "One line for each of up to 300 replicates. The colour should change at the "
                f"dashed line.{which}"
            ),
        )
