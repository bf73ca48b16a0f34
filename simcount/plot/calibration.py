"""Figures of one cell's calibration: by default the cell whose coverage is furthest off."""

from collections.abc import Sequence
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from simcount.plot.chart import (
    PALE_BLUE,
    SAMPLES,
    Chart,
    Layer,
    Scale,
    look,
    positions,
    rule,
    tick_names,
)
from simcount.plot.painter import figure_of
from simcount.plot.selection import select, with_values
from simcount.results.views import stratum_name

_PANELS = ["model", "procedure", "sample"]


def calibration_chart(result: xr.Dataset, by: str) -> Chart:
    predicted = result[f"{by}_predicted"]
    ratio = result[f"{by}_observed"] / predicted
    reach = 2 * result[f"{by}_observed_mcse"] / predicted
    samples = with_values(ratio, "sample")
    layers = [
        Layer(
            "points",
            SAMPLES[sample],
            positions(result[by], i, len(samples)),
            ratio.sel(sample=sample),
            reach.sel(sample=sample),
            dashed=sample == "train",
            **look(int(sample == "test")),
        )
        for i, sample in enumerate(samples)
    ]
    what = "predicted mean" if by == "group" else stratum_name(result)
    return Chart(
        f"Observed over predicted counts, by {what}",
        Scale("Group, lowest first" if by == "group" else what, tick_names(result[by])),
        Scale("Observed / predicted"),
        [*layers, rule("calibrated", 1.0)],
        along=[by],
        panels=["model"],
        columns=2,
        turned=by != "group",
    )


def calibration(result: xr.Dataset, by: str = "group", **selection: Any) -> Figure:
    """Observed over predicted counts, in groups by predicted mean or, with `by="stratum"`, in the
    levels of a covariate."""
    result = select(result, f"{by}_observed", selection)
    return figure_of(calibration_chart(result, by), result)


def _columns(result: xr.Dataset) -> int:
    return 3 if result.sizes["sample"] == 1 and result.sizes["procedure"] % 3 == 0 else 2


def rootogram_chart(result: xr.Dataset) -> Chart:
    expected = result["frequency_expected"].dropna("procedure", how="all").clip(0) ** 0.5
    foot = expected - result["frequency_observed"] ** 0.5
    x, edges = positions(result["category"]), tick_names(result["category"])
    layers = [
        Layer("bars", "observed, hung from expected", x, expected, base=foot, colour=PALE_BLUE),
        Layer("line", "expected", x, expected, **look(0)),
        Layer("rule", "", y=xr.DataArray(0.0)),
    ]
    single = (result["category"].diff("category") == 1).all()
    return Chart(
        "Hanging rootogram",
        Scale("Count" if single else "Counts from", [*edges[:-1], f"{edges[-1]}+"]),
        Scale("Square root of rows"),
        layers,
        along=["category"],
        panels=_PANELS,
        own_scale=["sample"],
        columns=_columns(result),
    )


def _in_samples(
    result: xr.Dataset, needs: str, sample: str | Sequence[str], selection: dict[str, Any]
) -> xr.Dataset:
    return select(select(result, needs, selection), needs, {"sample": sample})


def rootogram(result: xr.Dataset, sample: str | Sequence[str] = "test", **selection: Any) -> Figure:
    """A hanging rootogram: each category's observed rows hang from its expected rows, on a
    square-root scale. A bar that reaches below zero had more rows than expected."""
    result = _in_samples(result, "frequency_expected", sample, selection)
    return figure_of(rootogram_chart(result), result)


def pit_chart(result: xr.Dataset) -> Chart:
    bins = result.sizes["bin"]
    pair = bins * result[["pit", "pit_mcse"]].sel(procedure=with_values(result["pit"], "procedure"))
    x = (positions(result["bin"]) + 0.5) / bins
    return Chart(
        "PIT histogram",
        Scale("PIT value"),
        Scale("Density"),
        [
            Layer("bars", "observed", x, pair["pit"], 2 * pair["pit_mcse"], colour=PALE_BLUE),
            rule("true forecast", 1.0),
        ],
        along=["bin"],
        panels=_PANELS,
        columns=_columns(result),
    )


def pit(result: xr.Dataset, sample: str | Sequence[str] = "test", **selection: Any) -> Figure:
    """The PIT histogram. It is flat for a true forecast, and U-shaped for one too narrow."""
    result = _in_samples(result, "pit", sample, selection)
    return figure_of(pit_chart(result), result)
