"""A result as one long table."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from simcount.files import inert
from simcount.results.dataset import DIMENSIONS
from simcount.results.views import dominated, holds_by_construction, varied

BY_CONSTRUCTION = "passes by construction"
DOMINATED = "one replicate dominates the mean; see the median"
_TWINS = ("_mcse", "_n", "_dominance", "_replicates")


def _cells(result: xr.Dataset, name: str) -> Iterable[Any]:
    """NaN is an empty cell, and so is each of a variable that is not there."""
    if name not in result.variables:
        return itertools.repeat("")
    values = result.variables[name].values.ravel()
    if values.dtype == bool:
        values = values.astype(int)
    return np.where(values == values, values.astype(object), "")


def _notes(result: xr.Dataset, name: str) -> Iterable[str]:
    variable = result.variables[name]
    notes = np.full(variable.size, "", object)
    if f"{name}_dominance" in result.variables:
        notes[dominated(result, name).ravel()] = DOMINATED
    if "by_construction" in variable.attrs:
        notes[holds_by_construction(result[name]).ravel()] = BY_CONSTRUCTION
    return notes


def _rows(result: xr.Dataset) -> Iterator[Iterable[Any]]:
    order = [*varied(result), "variable", *(dim for dim in DIMENSIONS if dim in result.dims)]
    order = [column for column in dict.fromkeys(order) if column not in ("replicate", "table_row")]
    labels = {
        dim: np.array([str(inert(v)) for v in result[dim].values.tolist()], object)
        for dim in order
        if dim in result.dims
    }
    yield [*order, "value", "mcse", "used", "note"]
    for name in map(str, result.data_vars):
        variable = result.variables[name]
        if name.endswith(_TWINS) or "table_row" in variable.dims:
            continue
        places: dict[str, Iterable[str]] = dict.fromkeys(order, itertools.repeat(""))
        places["variable"] = itertools.repeat(name)
        for dim, positions in zip(variable.dims, np.indices(variable.shape, np.int32), strict=True):
            places[str(dim)] = labels[str(dim)][positions.ravel()]
        twins = name, f"{name}_mcse", f"{name.removesuffix('_median')}_n"
        figures = (_cells(result, twin) for twin in twins)
        yield from zip(*places.values(), *figures, _notes(result, name), strict=False)


def write_tidy(result: xr.Dataset, path: Path) -> None:
    """One row for each figure, with its error, the replicates used, and any caveat."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(_rows(result))
