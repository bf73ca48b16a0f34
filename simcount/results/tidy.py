"""A result as one long table."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from simcount.results.dataset import DIMENSIONS
from simcount.results.views import dominated, holds_by_construction, varied

BY_CONSTRUCTION = "passes by construction"
DOMINATED = "one replicate dominates the mean; see the median"
_TWINS = ("_mcse", "_n", "_dominance", "_replicates")


def inert(text: object) -> object:
    """Text that a spreadsheet will show, and not run as a formula. Numbers are left alone."""
    if isinstance(text, str) and re.match(r"\s*[=+\-@]|[\t\r]", text):
        return text if re.fullmatch(r"\s*[+-]?[\d.,]+(e[+-]?\d+)?%?\s*", text, re.I) else f"'{text}"
    return text


def _tables(result: xr.Dataset) -> Iterator[pd.DataFrame]:
    order = [*varied(result), "variable", *(dim for dim in DIMENSIONS if dim in result.dims)]
    order = [column for column in dict.fromkeys(order) if column not in ("replicate", "table_row")]
    labels = {
        str(dim): np.array([str(inert(v)) for v in result[dim].values.tolist()], object)
        for dim in result.dims
        if dim in order
    }
    for name, variable in result.data_vars.items():
        name = str(name)
        if name.endswith(_TWINS) or "table_row" in variable.dims:
            continue
        shape, size = variable.shape, variable.size
        columns: dict[str, object] = dict.fromkeys(order, "") | {"variable": name}
        for dim, positions in zip(variable.dims, np.indices(shape, np.int32), strict=True):
            columns[str(dim)] = labels[str(dim)][positions.ravel()]
        twins = {"value": name, "mcse": f"{name}_mcse", "used": f"{name.removesuffix('_median')}_n"}
        for column, twin in twins.items():
            columns[column] = result[twin].values.ravel() if twin in result else ""
        if variable.dtype == bool:
            columns["value"] = variable.values.ravel().astype(int)
        note = np.full(size, "", object)
        if f"{name}_dominance" in result:
            note[dominated(result, name).ravel()] = DOMINATED
        if "by_construction" in variable.attrs:
            note[holds_by_construction(variable).ravel()] = BY_CONSTRUCTION
        yield pd.DataFrame(columns | {"note": note})


def write_tidy(result: xr.Dataset, path: Path) -> None:
    """One row for each figure, with its error, the replicates used, and any caveat."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for position, table in enumerate(_tables(result)):
            table.to_csv(file, header=position == 0, index=False, lineterminator="\n")
