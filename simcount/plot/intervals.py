"""Figures of how often prediction intervals cover."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from simcount.errors import InputError, suggestion
from simcount.plot import canvas
from simcount.plot.canvas import GREY, colour, key, marker, styled
from simcount.results.views import fair_coverage, label, percent, varied

_NOMINAL: dict[str, Any] = {"color": "black", "linewidth": 0.8, "linestyle": "--"}
_ORACLE: dict[str, Any] = {"color": GREY, "linestyle": ":", "marker": "_"}
_NAMES = {
    "coverage": "Held-out coverage",
    "coverage_randomized": "Held-out randomized coverage",
    "total_coverage": "Coverage of the held-out total",
}


def _procedure_keys(result: xr.Dataset, **style: Any) -> list[Any]:
    return [
        key(name, color=colour(i), marker=marker(i), **style)
        for i, name in enumerate(result["procedure"].values)
    ]


def _held_out(result: xr.Dataset, name: str) -> tuple[xr.DataArray, xr.DataArray]:
    """A variable and twice its error, in percent."""
    pair = result[[name, f"{name}_mcse"]]
    pair = pair.sel(sample="test") if "sample" in pair.dims else pair
    return 100 * pair[name], 200 * pair[f"{name}_mcse"]


def _lines(axis: Axes, value: xr.DataArray, reach: xr.DataArray, x: str) -> None:
    places = np.arange(value.sizes[x])
    for i in range(value.sizes["procedure"]):
        line, band = (np.ravel(part.isel(procedure=i).values) for part in (value, reach))
        axis.plot(places, line, color=colour(i), marker=marker(i))
        axis.fill_between(places, line - band, line + band, color=colour(i), alpha=0.2, linewidth=0)


def _dots(axis: Axes, value: xr.DataArray, reach: xr.DataArray, x: str) -> None:
    procedures = value.sizes["procedure"]
    for i in range(procedures):
        places = np.arange(value.sizes[x]) + 0.5 * (i - (procedures - 1) / 2) / procedures
        dots, bars = (np.ravel(part.isel(procedure=i).values) for part in (value, reach))
        axis.errorbar(places, dots, bars, color=colour(i), marker=marker(i), linestyle="none")
    axis.set_xlim(-0.5, value.sizes[x] - 0.5)


@styled
def coverage(
    result: xr.Dataset, x: str | None = None, statistic: str = "coverage", **selection: Any
) -> Figure:
    """Held-out coverage against the varied setting `x`, with bands of two standard errors.

    `statistic` may also be `coverage_randomized`, `coverage_exact` or `total_coverage`.
    """
    result, _ = canvas.select(result, statistic, selection)
    if "coverage" not in statistic or "procedure" not in result[statistic].dims:
        raise InputError(f"{statistic!r} is not the coverage of a procedure's intervals.")
    settings = canvas.varying(result)
    x = x or max(settings, key=lambda dim: result.sizes[dim], default="model")
    if x not in (choices := [*varied(result), "model"]):
        raise InputError(f"x cannot be {x!r}. {suggestion(x, choices)}")
    others = [dim for dim in ("model", *settings) if dim != x]
    places, omitted = canvas.some_of(canvas.combinations(result, others))
    level, name = float(result["level"]), _NAMES.get(statistic, statistic)
    heading = f"{name}, {percent(level)} intervals, with two standard errors{omitted}"
    columns = 3 if not others or result.sizes[others[-1]] % 3 == 0 or len(places) > 8 else 2
    figure, axes = canvas.panels(
        [*map(canvas.panel_name, places)],
        heading,
        (x, "Coverage (%)"),
        columns,
        sharex=True,
        sharey="row",
    )
    value, reach = _held_out(result, statistic)
    has_oracle = (
        statistic in ("coverage", "coverage_exact")
        and "coverage_oracle" in result
        and result["coverage_oracle"].notnull().any()
    )
    for axis, place in zip(axes, places, strict=True):
        (_lines if result[x].dtype.kind in "if" else _dots)(
            axis, value.sel(place), reach.sel(place), x
        )
        axis.axhline(100 * level, **_NOMINAL)
        if has_oracle:
            oracle = result["coverage_oracle"].broadcast_like(value.isel(procedure=0)).sel(place)
            axis.plot(100 * np.ravel(oracle.values), **_ORACLE, markersize=12)
        canvas.set_categories(axis, result[x].values.tolist(), 90 // min(len(axes), columns))
    references = [key("nominal", **_NOMINAL)] + [
        key("true distribution (oracle)", **_ORACLE)
    ] * bool(has_oracle)
    canvas.legend(figure, _procedure_keys(result) + references)
    return figure


def _scatter(
    result: xr.Dataset,
    across: xr.DataArray,
    up: xr.DataArray,
    heading: str,
    labels: tuple[str, str],
) -> tuple[Figure, list[Axes]]:
    """A panel for each model, and a point for each cell and procedure."""
    shown = (across.notnull() & up.notnull()).any([dim for dim in up.dims if dim != "model"])
    places, omitted = canvas.some_of(
        [{"model": name} for name in result["model"].values[shown.values | ~shown.values.any()]]
    )
    each = ": a point for each cell" if canvas.varying(result) else ""
    figure, axes = canvas.panels(
        [*map(canvas.panel_name, places)], heading + each + omitted, labels
    )
    for axis, place in zip(axes, places, strict=True):
        for i in range(result.sizes["procedure"]):
            points = (np.ravel(part.sel(place).isel(procedure=i).values) for part in (across, up))
            axis.plot(*points, color=colour(i), marker=marker(i), linestyle="none", alpha=0.75)
    return figure, axes


@styled
def coverage_width(result: xr.Dataset, **selection: Any) -> Figure:
    """What coverage costs: held-out coverage against the intervals' median width."""
    result, _ = canvas.select(result, "width", selection)
    test, level = result.sel(sample="test"), float(result["level"])
    median = "width_median" in test
    width = test["width_median" if median else "width"]
    heading = f"Held-out coverage against width, {percent(level)} intervals"
    labels = "Median width (counts)" if median else "Mean width (counts)", "Coverage (%)"
    figure, axes = _scatter(result, width, 100 * test["coverage"], heading, labels)
    for axis in axes:
        axis.axhline(100 * level, **_NOMINAL)
        if 0 < 10 * float(width.min()) < float(width.max()):
            axis.set_xscale("log")
            few_decades = float(width.max()) < 300 * float(width.min())
            ticks = LogLocator(subs=(1, 3), numticks=7) if few_decades else LogLocator(numticks=5)
            axis.xaxis.set_major_locator(ticks)
            axis.xaxis.set_major_formatter(
                lambda value, _: f"{value:g}" if value < 1000 else EngFormatter(sep="")(value)
            )
            axis.xaxis.set_minor_formatter(NullFormatter())
        else:
            axis.locator_params(axis="x", nbins=5)
    canvas.legend(figure, [*_procedure_keys(result, linestyle="none"), key("nominal", **_NOMINAL)])
    return figure


@styled
def in_sample(result: xr.Dataset, statistic: str = "coverage", **selection: Any) -> Figure:
    """A statistic held out against the same in-sample. The diagonal is where the two agree."""
    result, _ = canvas.select(result, statistic, selection)
    if result[statistic].sizes.get("sample") != 2:
        raise InputError(f"This figure needs {statistic!r} both in-sample and held out.")
    share = "coverage" in statistic
    values = (100 * result[statistic] if share else result[statistic]).broadcast_like(
        result["procedure"]
    )
    values = values.transpose("sample", ...)
    name = f"{statistic.replace('_', ' ')}{' (%)' * share}"
    heading = f"In-sample against held-out {statistic.replace('_', ' ')}"
    heading += f", {percent(float(result['level']))} intervals" if share else ""
    figure, axes = _scatter(
        result,
        values.sel(sample="train"),
        values.sel(sample="test"),
        heading,
        (f"In-sample {name}", f"Held-out {name}"),
    )
    for axis in axes:
        low = min(axis.get_xlim()[0], axis.get_ylim()[0])
        high = max(axis.get_xlim()[1], axis.get_ylim()[1])
        axis.plot([low, high], [low, high], color=GREY, linewidth=0.8, zorder=0)
        axis.locator_params(nbins=5)
    canvas.legend(
        figure,
        [
            *_procedure_keys(result, linestyle="none"),
            key("no difference", color=GREY, linewidth=0.8),
        ],
    )
    return figure


def _halves(result: xr.Dataset) -> tuple[list[str], list[str]]:
    """The varied settings shared between rows and columns, as evenly as their sizes allow."""
    sides: tuple[list[str], list[str]] = ([], [])
    for dim in sorted(canvas.varying(result), key=lambda dim: -result.sizes[dim]):
        min(sides, key=lambda side: np.prod([result.sizes[other] for other in side])).append(dim)
    return sides


def _grid_ticks(result: xr.Dataset, dims: list[str], most: int) -> tuple[range, list[str]]:
    texts = [", ".join(map(label, place.values())) for place in canvas.combinations(result, dims)]
    shown = range(0, len(texts), -(-len(texts) // most))
    return shown, [
        texts[i] if len(texts[i]) <= 22 else f"{texts[i][:9]}…{texts[i][-12:]}" for i in shown
    ]


@styled
def heatmap(result: xr.Dataset, **selection: Any) -> Figure:
    """Held-out randomized coverage minus nominal, in every cell of a large grid."""
    result, _ = canvas.select(result, "coverage", selection)
    level = float(result["level"])
    error = 100 * (fair_coverage(result)["coverage"].sel(sample="test") - level)
    down, across = _halves(result)
    pairs = [
        p
        for p in canvas.combinations(result, ["model", "procedure"])
        if error.sel(p).notnull().any()
    ]
    places, omitted = canvas.some_of(pairs or canvas.combinations(result, ["model", "procedure"]))
    heading = f"Held-out randomized coverage minus the nominal {percent(level)}{omitted}"
    labels = ", ".join(across), canvas.wrapped(", ".join(down), 50)
    figure, axes = canvas.panels(
        [*map(canvas.panel_name, places)], heading, labels, 2, 2.9, sharex=True, sharey=True
    )
    # One hopeless model should not wash out the rest.
    reach = float(np.clip(np.nan_to_num(abs(error).max()), 1, 10))
    rows = int(np.prod([result.sizes[dim] for dim in down]))
    for axis, place in zip(axes, places, strict=True):
        grid = error.sel(place).transpose(*down, *across, ...).values.reshape(rows, -1)
        image = axis.imshow(
            grid, cmap="PuOr", vmin=-reach, vmax=reach, aspect="auto", interpolation="none"
        )
        axis.set_facecolor("#bbbbbb")
        axis.set_xticks(*_grid_ticks(result, across, 14), rotation=90, fontsize=8)
        axis.set_yticks(*_grid_ticks(result, down, 13), fontsize=8)
    missing = "; grey has no figure" if error.isnull().any() else ""
    figure.colorbar(
        image, ax=axes, label=f"Percentage points{missing}", extend="both", shrink=0.8, aspect=30
    )
    return figure
