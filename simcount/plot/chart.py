"""A figure as data, for every cell and level at once.

What a figure shows is decided once, where its chart is built. `painter.py` paints any chart with
matplotlib, and a report's script paints the same chart in the browser. Neither knows a statistic.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import xarray as xr

from simcount.arrays import Floats
from simcount.results.views import label, percent

# Okabe and Ito's palette, which colour-blind readers can tell apart. Markers differ too.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v")
GREY, PALE_BLUE = "#666666", "#a8c8e0"
SAMPLES = {"train": "in-sample", "test": "held out"}
NUMBERS = ("x", "y", "reach", "base", "text")
Place = dict[str, Any]


@dataclass(frozen=True)
class Scale:
    label: str
    names: Sequence[str] = ()  # of categories, which stand at 0, 1, 2 and so on
    log: bool = False


@dataclass(frozen=True)
class Layer:
    """Marks of one look, and their entry in the legend. A rule needs only `y`."""

    mark: Literal["points", "line", "bars", "tiles", "rule", "diagonal"]
    label: str
    x: xr.DataArray | None = None
    y: xr.DataArray | None = None
    reach: xr.DataArray | None = None  # of an error bar, either way
    base: xr.DataArray | None = None  # where a bar starts, if not at 0
    text: xr.DataArray | None = None  # the number in a tile
    colour: str = "#000000"
    marker: str = ""
    dashed: bool = False  # its markers are then hollow
    model: str | None = None  # if it shows only one

    @property
    def numbers(self) -> dict[str, xr.DataArray]:
        return {name: array for name in NUMBERS if (array := getattr(self, name)) is not None}

    @property
    def is_guide(self) -> bool:
        return self.mark in ("rule", "diagonal")


@dataclass(frozen=True)
class Chart:
    """A dimension of the layers runs `along` a panel, or has `panels`, or is left to be chosen."""

    title: str
    x: Scale
    y: Scale
    layers: Sequence[Layer]
    along: Sequence[str]
    panels: Sequence[str] = ()
    own_scale: Sequence[str] = ()  # panels that differ in these do not share their scales
    columns: int = 3
    turned: bool = False  # x runs down the side, where there is room for every name
    named_points: bool = False  # in place of a legend
    coordinates: dict[str, list[Any]] = field(init=False)

    def __post_init__(self) -> None:
        arrays = [array for layer in self.layers for array in layer.numbers.values()]
        found = {str(dim): array[dim].values.tolist() for array in arrays for dim in array.dims}
        object.__setattr__(self, "coordinates", found)

    @property
    def chosen(self) -> list[str]:
        return [dim for dim in self.coordinates if dim not in (*self.along, *self.panels)]

    def within(self, at: Place) -> Place:
        """With its own first value in place of any that it lacks."""
        lacking = [dim for dim in self.chosen if at[dim] not in self.coordinates[dim]]
        return at | {dim: self.coordinates[dim][0] for dim in lacking}

    def heading(self, at: Place) -> str:
        where = place_name({dim: at[dim] for dim in self.chosen})
        return f"{self.title}: {where}" if where else self.title

    def points(self, layer: Layer, at: Place) -> dict[str, Floats]:
        """A layer's numbers in one panel, without the points that have no value."""
        sizes = {dim: len(self.coordinates[dim]) for dim in self.along}
        flat = {}
        for name, array in layer.numbers.items():
            fixed = [str(dim) for dim in array.dims if dim not in sizes]
            here = array.variable.isel({dim: self.coordinates[dim].index(at[dim]) for dim in fixed})
            flat[name] = here.set_dims(sizes).values.ravel().astype(np.float64)
        needed = [flat[name] for name in ("x", "y", "text") if name in flat]
        known = np.isfinite(needed).all(axis=0)
        return {name: values[known] for name, values in flat.items()}


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def look(position: int) -> dict[str, Any]:
    return {"colour": colour(position), "marker": MARKERS[position % len(MARKERS)]}


def rule(text: str, y: xr.DataArray | float) -> Layer:
    return Layer("rule", text, y=xr.DataArray(y), dashed=True)


def positions(labels: xr.DataArray, series: int = 0, of: int = 1) -> xr.DataArray:
    """Of categories, with each of several series set a little aside."""
    return labels.copy(data=np.arange(labels.size) + 0.6 * ((series + 0.5) / of - 0.5))


def tick_names(labels: xr.DataArray) -> list[str]:
    return ["∞" if value == np.inf else label(value) for value in labels.values.tolist()]


def are_crowded(names: Sequence[str]) -> bool:
    """Whether they need more room than the foot of a small panel has."""
    return len(names) * (max(len(name.encode()) for name in names) + 1) > 30


def combinations(coordinates: Mapping[str, Sequence[Any]], dims: Sequence[str]) -> list[Place]:
    values = [coordinates[dim] for dim in dims]
    return [dict(zip(dims, chosen, strict=True)) for chosen in itertools.product(*values)]


def phrase(dim: str, value: Any) -> str:
    if dim == "sample":
        return SAMPLES[value]
    if dim == "level":
        return f"level {percent(value)}"
    if dim in ("model", "procedure", "term", "test", "hypothesis"):
        return str(value)
    return f"{dim} = {label(value)}"


def place_name(place: Place) -> str:
    return ", ".join(itertools.starmap(phrase, place.items()))
