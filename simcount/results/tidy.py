"""A result as one long table."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from simcount.results.dataset import DIMENSIONS

BY_CONSTRUCTION = "passes by construction"
DOMINATED = "one replicate dominates the mean; see the median"
_TWINS = ("_mcse", "_n", "_dominance", "_replicates")


def inert(text: object) -> object:
    """Text that a spreadsheet will show, and not run as a formula. Numbers are left alone."""
    if isinstance(text, str) and re.match(r"\s*[=+\-@]|[\t\r]", text):
        return text if re.fullmatch(r"\s*[+-]?[\d.,]+(e[+-]?\d+)?%?\s*", text, re.I) else f"'{text}"
    return text


def varied(result: xr.Dataset) -> list[str]:
    return [str(dim) for dim in result["fits"].dims if dim not in DIMENSIONS]


def holds_by_construction(variable: xr.DataArray) -> xr.DataArray:
    marked = xr.zeros_like(variable, bool)
    for place in json.loads(variable.attrs.get("by_construction", "[]")):
        here = xr.ones_like(variable, bool)
        for dim, label in place.items():
            here = here & (variable[dim] == label) if dim in variable.coords else here
        marked = marked | here
    return marked


def dominated(result: xr.Dataset, name: str) -> xr.DataArray:
    """Where one replicate supplies over a tenth of the sum, and ten times its fair share."""
    if f"{name}_dominance" not in result:
        return xr.zeros_like(result[name], bool)
    share = result[f"{name}_dominance"]
    return (share > 0.1) & (share * result[f"{name}_n"] > 10)


def _tables(result: xr.Dataset) -> Iterator[pd.DataFrame]:
    order = [*varied(result), "variable", *(dim for dim in DIMENSIONS if dim in result.dims)]
    order = [column for column in order if column not in ("replicate", "table_row")]
    labels = {dim: np.array([str(inert(v)) for v in result[dim].values.tolist()], object) for dim in result.dims if dim in order}
    for name, variable in result.data_vars.items():
        name = str(name)
        if name.endswith(_TWINS) or "table_row" in variable.dims:
            continue
        shape, size = variable.shape, variable.size
        columns: dict[str, object] = dict.fromkeys(order, "") | {"variable": name}
        for dim, positions in zip(variable.dims, np.indices(shape, np.int32), strict=True):
            columns[str(dim)] = labels[dim][positions.ravel()]
        twins = {"value": name, "mcse": f"{name}_mcse", "used": f"{name.removesuffix('_median')}_n"}
        for column, twin in twins.items():
            columns[column] = result[twin].values.ravel() if twin in result else ""
        note = np.full(size, "", object)
        if f"{name}_dominance" in result:
            note[dominated(result, name).values.ravel()] = DOMINATED
        if "by_construction" in variable.attrs:
            note[holds_by_construction(variable).values.ravel()] = BY_CONSTRUCTION
        yield pd.DataFrame(columns | {"note": note})


def write_tidy(result: xr.Dataset, path: Path) -> None:
    """One row for each figure, with its error, the replicates used, and any caveat."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for position, table in enumerate(_tables(result)):
            table.to_csv(file, header=position == 0, index=False, lineterminator="\n")
