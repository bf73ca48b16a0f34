"""Charts as the page's script reads them: JSON, compressed."""

import base64
import gzip
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import xarray as xr

from simcount.plot.chart import NUMBERS, Chart, Layer, Place, phrase
from simcount.results.views import label, percent

_DIGITS = dict.fromkeys(NUMBERS, 5) | {"reach": 2, "base": 3}
_METHODS = ("model", "procedure", "level")


def _listed(array: xr.DataArray, digits: int) -> dict[str, Any]:
    values = [
        float(f"{value:.{digits}g}") if np.isfinite(value) else None
        for value in array.values.ravel().tolist()
    ]
    return {"dims": array.dims, "values": values}


def _layer(layer: Layer) -> dict[str, Any]:
    looks = {name: value for name, value in vars(layer).items() if name not in NUMBERS}
    # A bar's height is read from 0, so fewer digits place it to a pixel.
    digits = _DIGITS | ({"y": 3} if layer.mark == "bars" else {})
    return looks | {name: _listed(array, digits[name]) for name, array in layer.numbers.items()}


def _chart(chart: Chart) -> dict[str, Any]:
    return vars(chart) | {
        "x": asdict(chart.x),
        "y": asdict(chart.y),
        "layers": [*map(_layer, chart.layers)],
        "chosen": chart.chosen,
        "coordinates": {
            dim: [phrase(dim, value) for value in values]
            for dim, values in chart.coordinates.items()
        },
    }


def _narrowed(chart: Chart, offered: Mapping[str, list[Any]]) -> Chart:
    kept = {
        dim: [value for value in chart.coordinates[dim] if value in offered[dim]]
        for dim in chart.chosen
    }
    layers = []
    for layer in chart.layers:
        arrays: dict[str, Any] = {
            name: array.sel({dim: kept[dim] for dim in kept if dim in array.dims})
            for name, array in layer.numbers.items()
        }
        layers.append(replace(layer, **arrays))
    return replace(chart, layers=layers)


def _packed(charts: Mapping[str, Chart], offered: Mapping[str, list[Any]]) -> str:
    plain = {name: _chart(_narrowed(chart, offered)) for name, chart in charts.items()}
    text = json.dumps(plain, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


def _numbers(charts: Mapping[str, Chart], offered: Mapping[str, list[Any]]) -> int:
    layers = [layer for chart in charts.values() for layer in _narrowed(chart, offered).layers]
    return sum(array.size for layer in layers for array in layer.numbers.values())


def payload(
    charts: Mapping[str, Chart], at: Place, most_bytes: int
) -> tuple[str, dict[str, list[Any]]]:
    """The charts, and the values that a reader may choose from.

    Where all the cells would make too large a page, some values of the settings are left out.
    """
    offered: dict[str, list[Any]] = {}
    for chart in charts.values():
        for dim in chart.chosen:
            offered[dim] = list(dict.fromkeys([*offered.get(dim, ()), *chart.coordinates[dim]]))
    while True:
        longest = max(offered, key=lambda dim: (dim not in _METHODS, len(offered[dim])), default="")
        spent = len(offered.get(longest, ())) <= 1
        # No number packs into much under a byte, so beyond this it is not worth trying.
        if spent or _numbers(charts, offered) <= most_bytes:
            packed = _packed(charts, offered)
            if spent or len(packed) <= most_bytes:
                return packed, offered
        offered[longest] = offered[longest][offered[longest].index(at[longest]) % 2 :: 2]


def has_every_cell(charts: Mapping[str, Chart], offered: Mapping[str, list[Any]]) -> bool:
    return all(
        set(chart.coordinates[dim]) <= set(offered[dim])
        for chart in charts.values()
        for dim in chart.chosen
    )


def menus(offered: Mapping[str, list[Any]], at: Place) -> dict[str, list[tuple[str, str, bool]]]:
    """Each option's value for the script, its text, and whether it is chosen at first."""

    def option(dim: str, value: Any) -> tuple[str, str, bool]:
        text = percent(value) if dim == "level" else label(value)
        return phrase(dim, value), text, value == at.get(dim)

    dims = [dim for dim in (*at, "model") if len(offered.get(dim, ())) > 1]
    return {dim: [option(dim, value) for value in offered[dim]] for dim in dims}
