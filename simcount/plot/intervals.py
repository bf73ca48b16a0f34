"""Figures of how often prediction intervals cover."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from simcount.errors import InputError
from simcount.plot.chart import GREY, Chart, Layer, Scale, combinations, look
from simcount.plot.curves import curve_chart, selected, series_name, title_of, with_target
from simcount.plot.painter import figure_of
from simcount.plot.selection import select, varying
from simcount.results.views import label

_RANDOMIZED = "coverage_randomized"
_MOST_ACROSS, _MOST_DOWN = 12, 100
# Each band's lower end, in points from nominal. The colours are pale enough to write on.
_BANDS = (
    (-np.inf, "10 or more short", "#e0701a"),
    (-10, "3 to 10 short", "#f5a85a"),
    (-3, "1 to 3 short", "#fde0b6"),
    (-1, "within 1", "#f0f0f0"),
    (1, "1 to 3 over", "#d8daeb"),
    (3, "3 or more over", "#b2abd2"),
)


def coverage(
    result: xr.Dataset, x: str | None = None, statistic: str = "coverage", **selection: Any
) -> Figure:
    """Held-out coverage against the varied setting `x`, with bars of two standard errors.

    `statistic` may also be `coverage_randomized`, `coverage_exact` or `total_coverage`.
    """
    result = selected(result, statistic, selection)
    if "coverage" not in statistic or "procedure" not in result[statistic].dims:
        raise InputError(f"{statistic!r} is not the coverage of a procedure's intervals.")
    return figure_of(curve_chart(result, statistic, x, to_scale=False), result)


def width_chart(result: xr.Dataset) -> Chart:
    test = result.sel(sample="test", drop=True)
    figures, unit, targets = with_target(test, _RANDOMIZED)
    median = "width_median" in test
    width = test["width_median" if median else "width"]
    layers = []
    for i, procedure in enumerate(test["procedure"].values.tolist()):
        place = {"procedure": procedure}
        own, name = figures.sel(place), series_name(test, _RANDOMIZED, place)
        layers.append(
            Layer("points", name, width.sel(place), own["value"], own["reach"], **look(i))
        )
    return Chart(
        "Randomized coverage against width, held out",
        Scale(f"{'Median' if median else 'Mean'} width (counts)"),
        Scale(unit),
        [*layers, *targets],
        along=[],
        panels=["model"],
        columns=2,
        named_points=True,
    )


def coverage_width(result: xr.Dataset, **selection: Any) -> Figure:
    """What coverage costs: held-out randomized coverage against median width, in one cell."""
    result = select(result, "width", selection)
    return figure_of(width_chart(result), result)


def in_sample_chart(result: xr.Dataset, statistic: str) -> Chart:
    figures, unit, _ = with_target(result, statistic)
    value = figures["value"].broadcast_like(result["procedure"])
    layers = []
    for i, procedure in enumerate(result["procedure"].values.tolist()):
        train, test = (value.sel(procedure=procedure, sample=side) for side in ("train", "test"))
        layers.append(Layer("points", procedure, train, test, **look(i)))
    # The diagonal is drawn through a point among the data, so that it stays in sight.
    inner = [dim for dim in value.dims if dim not in ("model", "level")]
    same = Layer("diagonal", "no difference", y=value.max(inner), colour=GREY)
    return Chart(
        f"{title_of(statistic)}, held out against in-sample",
        Scale(f"In-sample {unit.lower()}"),
        Scale(f"Held-out {unit.lower()}"),
        [*layers, same],
        along=[str(dim) for dim in inner if dim not in ("procedure", "sample")],
        panels=["model"],
        own_scale=["model"],
    )


def in_sample(result: xr.Dataset, statistic: str = "coverage", **selection: Any) -> Figure:
    """A statistic held out against the same in-sample. The diagonal is where the two agree."""
    result = select(result, statistic, selection)
    if result[statistic].sizes.get("sample") != 2:
        raise InputError(f"This figure needs {statistic!r} both in-sample and held out.")
    return figure_of(in_sample_chart(result, statistic), result)


def _halves(result: xr.Dataset) -> tuple[list[str], list[str]]:
    """The settings down the side and those across, where only short numbers have room.

    Any more are left to be chosen.
    """
    down: list[str] = []
    across: list[str] = []
    for dim in sorted(varying(result), key=lambda dim: -result.sizes[dim]):
        short = max(len(label(value)) for value in result[dim].values.tolist()) <= 6
        if short and not across and result.sizes[dim] <= _MOST_ACROSS:
            across.append(dim)
        elif not down or math.prod(result.sizes[one] for one in (*down, dim)) <= _MOST_DOWN:
            down.append(dim)
    return down, across


def _grid_side(result: xr.Dataset, dims: list[str]) -> tuple[xr.DataArray, Scale]:
    labels = {dim: result[dim].values.tolist() for dim in dims}
    names = [", ".join(map(label, place.values())) for place in combinations(labels, dims)]
    shape = [result.sizes[dim] for dim in dims]
    places = xr.DataArray(np.arange(math.prod(shape)).reshape(shape), labels, dims)
    return places, Scale(", ".join(dims), names)


def heatmap_chart(result: xr.Dataset) -> Chart:
    figures, _, _ = with_target(result.sel(sample="test", drop=True), _RANDOMIZED)
    error = figures["value"] - 100 * result["level"]
    sides = _halves(result)
    (y, down), (x, across) = (_grid_side(result, dims) for dims in sides)
    ends = [*(low for low, _, _ in _BANDS[1:]), np.inf]
    layers = [
        Layer("tiles", name, x, y, text=error.where((low <= error) & (error < high)), colour=colour)
        for (low, name, colour), high in zip(_BANDS, ends, strict=True)
    ]
    return Chart(
        "Randomized coverage minus nominal, held out, in points",
        across,
        down,
        layers,
        along=[*sides[0], *sides[1]],
        panels=["model", "procedure"],
        columns=3 if len(across.names) <= 5 and result.sizes["procedure"] % 3 == 0 else 2,
    )


def heatmap(result: xr.Dataset, **selection: Any) -> Figure:
    """Held-out randomized coverage minus nominal, in every cell of a large grid."""
    result = select(result, "coverage", selection)
    return figure_of(heatmap_chart(result), result)
