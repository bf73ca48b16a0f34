"""Figures of one cell's calibration: by default the cell whose coverage is furthest off."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from simcount.errors import InputError
from simcount.plot import canvas
from simcount.plot.canvas import GREY, colour, key, marker, styled
from simcount.results.views import category_names

_SAMPLES = {"train": "in-sample", "test": "held out"}
_BAR = "#a8c8e0"


def _heading(text: str, cell: str, omitted: str) -> str:
    return f"{text}{f', at {cell}' if cell else ''}{omitted}"


def _with_values(
    result: xr.Dataset, name: str, dims: list[str]
) -> tuple[list[dict[str, Any]], str]:
    places = canvas.combinations(result, dims)
    if not (shown := [place for place in places if result[name].sel(place).notnull().any()]):
        raise InputError(f"This figure needs {name!r}, which has no values here.")
    return canvas.some_of(shown)


@styled
def calibration(result: xr.Dataset, by: str = "group", **selection: Any) -> Figure:
    """Observed over predicted counts, in groups by predicted mean or, with `by="stratum"`, in the
    levels of a covariate."""
    result, cell = canvas.select(result, f"{by}_observed", selection, one_cell=True)
    places, omitted = _with_values(result, f"{by}_observed", ["model"])
    across = "Group by predicted mean, lowest first" if by == "group" else "Level"
    heading = _heading("Observed over predicted counts, with two standard errors", cell, omitted)
    figure, axes = canvas.panels(
        [*map(canvas.panel_name, places)], heading, (across, "Observed / predicted"), 2, sharey=True
    )
    predicted = result[f"{by}_predicted"]
    ratio = result[f"{by}_observed"] / predicted
    reach = 2 * result[f"{by}_observed_mcse"] / predicted
    samples = [name for name in result["sample"].values if ratio.sel(sample=name).notnull().any()]
    for axis, place in zip(axes, places, strict=True):
        for i, sample in enumerate(samples):
            dots, bars = (
                part.sel(place).sel(sample=sample).values.ravel() for part in (ratio, reach)
            )
            positions = np.arange(len(dots)) + 0.2 * (i - (len(samples) - 1) / 2)
            axis.errorbar(
                positions, dots, bars, color=colour(i), marker=marker(i), linestyle="none"
            )
        axis.axhline(1, color=GREY, linewidth=0.8)
        axis.set_xlim(-0.5, result.sizes[by] - 0.5)
        canvas.set_categories(axis, result[by].values.tolist(), 90 // min(len(axes), 2))
    keys = [
        key(_SAMPLES[name], color=colour(i), marker=marker(i), linestyle="none")
        for i, name in enumerate(samples)
    ]
    canvas.legend(figure, [*keys, key("calibrated", color=GREY, linewidth=0.8)])
    return figure


@styled
def rootogram(result: xr.Dataset, sample: str = "test", **selection: Any) -> Figure:
    """A hanging rootogram: each category's observed rows hang from its expected rows, on a
    square-root scale. A bar that reaches below zero had more rows than expected."""
    result, cell = canvas.select(result, "frequency_expected", selection, one_cell=True)
    result = result.sel(sample=sample)
    places, omitted = _with_values(result, "frequency_expected", ["model", "procedure"])
    heading = _heading(f"Hanging rootogram of counts, {_SAMPLES[sample]}", cell, omitted)
    columns = 3 if result.sizes["procedure"] % 3 == 0 else 2
    figure, axes = canvas.panels(
        [*map(canvas.panel_name, places)],
        heading,
        ("Count", "Square root of rows"),
        columns,
        sharex=True,
        sharey=True,
    )
    names = category_names(result["category"].values.tolist())
    for axis, place in zip(axes, places, strict=True):
        here = result[["frequency_observed", "frequency_expected"]].sel(place)
        observed, expected = (np.sqrt(part.values.clip(0).ravel()) for part in here.values())
        axis.use_sticky_edges = False
        axis.bar(range(len(names)), observed, bottom=expected - observed, color=_BAR)
        axis.plot(expected, color=colour(0), marker="o")
        axis.axhline(0, color="black", linewidth=0.8)
        canvas.set_categories(axis, names, 100 // min(len(axes), columns))
    canvas.legend(
        figure,
        [
            key("expected", color=colour(0), marker="o"),
            Patch(color=_BAR, label="observed, hung from expected"),
        ],
    )
    return figure


@styled
def pit(result: xr.Dataset, sample: str = "test", **selection: Any) -> Figure:
    """The PIT histogram. It is flat for a true forecast, and U-shaped for one too narrow."""
    result, cell = canvas.select(result, "pit", selection, one_cell=True)
    result = result.sel(sample=sample)
    places, omitted = _with_values(result, "pit", ["model", "procedure"])
    heading = _heading(
        f"PIT histogram, {_SAMPLES[sample]}, with two standard errors", cell, omitted
    )
    labels = "PIT value", "Density"
    columns = 3 if result.sizes["procedure"] % 3 == 0 else 2
    figure, axes = canvas.panels(
        [*map(canvas.panel_name, places)], heading, labels, columns, 1.9, sharex=True, sharey=True
    )
    bins = result.sizes["bin"]
    for axis, place in zip(axes, places, strict=True):
        density, error = (
            bins * result[name].sel(place).values.ravel() for name in ("pit", "pit_mcse")
        )
        axis.bar(
            (np.arange(bins) + 0.5) / bins,
            density,
            0.94 / bins,
            yerr=2 * error,
            color=_BAR,
            error_kw={"linewidth": 0.8},
        )
        axis.axhline(1, color=colour(0), linewidth=1)
    canvas.legend(
        figure,
        [Patch(color=_BAR, label="observed"), key("true forecast", color=colour(0), linewidth=1)],
    )
    return figure
