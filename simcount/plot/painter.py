"""Paint a chart with matplotlib."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from simcount.arrays import Floats
from simcount.plot import canvas
from simcount.plot.chart import Chart, Layer, Place, Scale, combinations, place_name
from simcount.plot.lettering import wrapped
from simcount.plot.selection import usual_place

_Drawn = list[tuple[Layer, dict[str, Floats]]]
_NAME_WIDTH = 28
_LINE = 0.085  # of text, as a share of a panel's height
# In all panels together. Each takes about a millisecond to paint.
_MOST_NAMES, _MOST_MARKS = 300, 1500


def _line_style(layer: Layer) -> dict[str, Any]:
    joined = "--" if layer.dashed else "-"
    return {
        "color": layer.colour,
        "marker": layer.marker,
        "markerfacecolor": "white" if layer.dashed else layer.colour,
        "linestyle": "none" if layer.mark == "points" else joined,
        "linewidth": 0.8 if layer.is_guide else 1.3,
    }


def _boxes(axis: Axes, x: Floats, low: Floats, high: Floats, half: float, colour: str) -> None:
    corners = [(x - half, low), (x + half, low), (x + half, high), (x - half, high)]
    boxes = list(np.transpose(corners, (2, 0, 1)))
    axis.add_collection(PolyCollection(boxes, facecolors=colour, linewidths=0))
    axis.autoscale_view()


def _paint(axis: Axes, chart: Chart, layer: Layer, points: dict[str, Floats]) -> None:
    if layer.mark == "diagonal":
        axis.axline((points["y"][0],) * 2, slope=1, zorder=0, **_line_style(layer))
        return
    if layer.mark == "rule":
        (axis.axvline if chart.turned else axis.axhline)(points["y"][0], **_line_style(layer))
        return
    x, y, reach = points["x"], points["y"], points.get("reach")
    if layer.mark == "tiles":
        _boxes(axis, x, y - 0.48, y + 0.48, 0.48, layer.colour)
        for across, down, value in zip(x, y, points["text"], strict=True):
            text = f"{value:.0f}" if abs(value) >= 9.95 else f"{value:.1f}"
            axis.text(across, down, text, size=7, ha="center", va="center", in_layout=False)
    elif layer.mark == "bars":
        half = 0.45 * (np.diff(x).min() if len(x) > 1 else 1)
        _boxes(axis, x, points.get("base", 0 * y), y, half, layer.colour)
        if reach is not None:
            axis.vlines(x, y - reach, y + reach, "black", linewidth=0.8)
    elif chart.turned:
        axis.errorbar(y, x, xerr=reach, **_line_style(layer))
    else:
        axis.errorbar(x, y, reach, **_line_style(layer))


def _name_points(axis: Axes, drawn: _Drawn) -> None:
    """Beside the panel, each level with its point unless another is in the way, and on a thread."""
    named = [(at["y"][0], at["x"][0], layer) for layer, at in drawn if not layer.is_guide]
    named.sort(key=lambda point: -point[0])
    texts = [wrapped(layer.label, 18, 2) for _, _, layer in named]
    heights = [_LINE * (text.count("\n") + 1) for text in texts]
    (low, high), free = axis.get_ylim(), 1.0
    for rank, (y, x, layer) in enumerate(named):
        top = min(free, max((y - low) / (high - low) + heights[rank] / 2, sum(heights[rank:])))
        free = top - heights[rank]
        axis.annotate(
            texts[rank],
            (x, y),
            (1.04, (top + free) / 2),
            textcoords="axes fraction",
            va="center",
            color=layer.colour,
            arrowprops={"arrowstyle": "-", "color": "#bbbbbb", "lw": 0.6, "relpos": (0, 0.5)},
        )


def _across(axis: Axes, scale: Scale, room: int) -> None:
    """`room` is the characters that fit across."""
    if scale.names:
        stride = math.ceil(len(scale.names) * (max(map(len, scale.names)) + 1) / room)
        axis.set_xticks(range(0, len(scale.names), stride), scale.names[::stride])
        axis.set_xlim(-0.6, len(scale.names) - 0.4)
    else:
        if scale.log:
            axis.set_xscale("log")
        _number_ticks(axis.xaxis, scale)


def _down(axis: Axes, scale: Scale, labelled: bool) -> None:
    if scale.names:
        names = [wrapped(name, _NAME_WIDTH) for name in scale.names] if labelled else []
        axis.set_yticks(range(len(names)), names)
        axis.set_ylim(len(scale.names) - 0.5, -0.5)
    else:
        if scale.log:
            axis.set_yscale("log")
        _number_ticks(axis.yaxis, scale)


def _number_ticks(side: Axis, scale: Scale) -> None:
    low, high = side.get_view_interval()
    if scale.log and high > 8 * low:
        side.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,), numticks=7))
    else:
        side.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    side.set_minor_locator(NullLocator())
    side.set_major_formatter(lambda value, _: f"{round(value, 12) + 0:,.6g}")


def _panel_height(names: Sequence[str], series: int) -> float:
    lines = max((wrapped(name, _NAME_WIDTH).count("\n") + 1 for name in names), default=0)
    return 0.4 + len(names) * (0.08 + max(0.14 * lines, 0.09 * series)) if names else 2.2


def _key(layer: Layer) -> Any:
    if layer.mark in ("bars", "tiles"):
        return Patch(color=layer.colour, label=layer.label)
    return canvas.key(layer.label, **_line_style(layer))


def _filled_panels(chart: Chart, at: Place) -> list[tuple[Place, _Drawn]]:
    model = at.get("model")
    layers = [layer for layer in chart.layers if model is None or layer.model in (None, model)]
    filled = []
    for place in combinations(chart.coordinates, chart.panels):
        if model is None or place.get("model", model) == model:
            drawn = [(layer, chart.points(layer, at | place)) for layer in layers]
            drawn = [(layer, points) for layer, points in drawn if len(points["y"])]
            if not all(layer.is_guide for layer, _ in drawn):
                filled.append((place, drawn))
    return filled


def has_values(chart: Chart, at: Place) -> bool:
    return bool(_filled_panels(chart, chart.within(at)))


@canvas.styled
def paint(chart: Chart, at: Place) -> Figure:
    """`at` has a value for each dimension that is left to be chosen, and may name one model."""
    across, down = (chart.y, chart.x) if chart.turned else (chart.x, chart.y)
    filled = _filled_panels(chart, at)
    marks = max((sum(len(at["y"]) for _, at in drawn) for _, drawn in filled), default=1)
    most = min(canvas.MOST_PANELS, _MOST_NAMES // max(len(down.names), 1), _MOST_MARKS // marks)
    places, omitted = canvas.some_of([place for place, _ in filled], max(most, 1))
    filled = [panel for panel in filled if panel[0] in places]
    columns = min(2 if len(places) == 4 and chart.columns == 3 else chart.columns, len(places))
    figure, axes = canvas.panels(
        [*map(place_name, places)] or ["There are no values here."],
        chart.heading(at) + omitted,
        (across.label, down.label),
        max(columns, 1),
        _panel_height(down.names, len(chart.layers) - 1 if chart.turned else 1),
    )
    first_on_scale: dict[str, Axes] = {}
    keys = {}
    for axis, (place, drawn) in zip(axes, filled, strict=False):
        first = first_on_scale.setdefault(str([place[dim] for dim in chart.own_scale]), axis)
        if first is not axis:
            axis.sharex(first)
            if not down.names:
                axis.sharey(first)
        for layer, points in drawn:
            _paint(axis, chart, layer, points)
            if layer.is_guide or not chart.named_points:
                keys[layer.label] = _key(layer)
    for position, (axis, (_, drawn)) in enumerate(zip(axes, filled, strict=False)):
        if chart.named_points:
            _name_points(axis, drawn)
        _across(axis, across, 90 // columns)
        _down(axis, down, labelled=position % columns == 0 or not chart.turned)
    labels = dict.fromkeys(layer.label for layer in chart.layers)
    if entries := [keys[text] for text in labels if text and text in keys]:
        canvas.legend(figure, entries)
    return figure


def figure_of(chart: Chart, result: xr.Dataset) -> Figure:
    return paint(chart, usual_place(result))
