"""Which part of a result a figure shows."""

from typing import Any

import numpy as np
import xarray as xr

from simcount.errors import InputError, listing, refuse_unknown
from simcount.plot.chart import Place
from simcount.results.views import main_level, varied, worst_cell


def select(result: xr.Dataset, needs: str, selection: dict[str, Any]) -> xr.Dataset:
    """As `.sel`, but every dimension is kept."""
    if needs not in result:
        raise InputError(f"This figure needs {needs!r}, which the result does not have.")
    refuse_unknown(selection, result.dims, "The result has no dimension")
    for dim, at in selection.items():
        if not set(np.atleast_1d(at).tolist()) <= set(result[dim].values.tolist()):
            raise InputError(f"{dim} is never {at!r}. It takes {listing(result[dim].values)}.")
    result = result.sel({dim: np.atleast_1d(at) for dim, at in selection.items()})
    for dim in ("model", "procedure", "sample"):
        if dim not in result.dims:
            # An assessment of one forecast has none of these.
            result = result.expand_dims({dim: ["test" if dim == "sample" else "forecast"]})
    if result[needs].isnull().all():
        raise InputError(f"This figure needs {needs!r}, which has no values here.")
    return result


def usual_place(result: xr.Dataset) -> Place:
    """The cell whose coverage is furthest off, and the level nearest 95%."""
    return worst_cell(result) | ({"level": main_level(result)} if "level" in result.dims else {})


def varying(result: xr.Dataset) -> list[str]:
    return [dim for dim in varied(result) if result.sizes[dim] > 1]


def with_values(array: xr.DataArray, dim: str) -> list[Any]:
    return array.dropna(dim, how="all")[dim].values.tolist()
