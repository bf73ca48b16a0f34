"""Build a table from a result. A column is one variable, at one place in its other dimensions."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from simcount.config.settings import category_names
from simcount.report.table import (
    BY_CONSTRUCTION_MARK,
    MEDIAN_MARK,
    MISSING,
    Table,
    number,
    share,
    with_error,
)
from simcount.results.views import (
    AnyVariable,
    dominated,
    holds_by_construction,
    is_study,
    label,
    replicates_run,
    stratum_name,
    varied,
)

_MARKS = {
    BY_CONSTRUCTION_MARK: "* Passes by construction: fitting makes it so, whatever the data.",
    MEDIAN_MARK: f"{MEDIAN_MARK} The median, because a single replicate supplies over a tenth of "
    "the sum.",
}
USED = "used"
_USED_NOTE = (
    f"{USED} is the fewest replicates behind any figure in the row, of those that were run."
)
Format = Callable[[float, float], str]


def plain(value: float, error: float) -> str:
    return number(value)


def bare_share(value: float, error: float) -> str:
    return share(value)


def p_value(value: float, error: float) -> str:
    return "<0.001" if value < 0.001 else MISSING if np.isnan(value) else f"{value:.3f}"


def column(
    result: xr.Dataset, name: str, style: Format = with_error, **place: Any
) -> AnyVariable | None:
    """A variable's figures as text, with their marks. The attribute `used` has their replicates."""
    if name not in result:
        return None
    variable = result[name]
    value = variable.values
    error = (
        result[f"{name}_mcse"].values if f"{name}_mcse" in result else np.full(value.shape, np.nan)
    )
    marks = np.where(holds_by_construction(variable), f" {BY_CONSTRUCTION_MARK}", "")
    if (heavy := dominated(result, name)).any():
        value = np.where(heavy, result[f"{name}_median"], value)
        error = np.where(heavy, result[f"{name}_median_mcse"], error)
        marks = np.where(heavy, f" {MEDIAN_MARK}", marks)
    at = tuple(
        result.indexes[dim].get_loc(place[dim]) if dim in place else slice(None)
        for dim in map(str, variable.dims)
    )
    cells = zip(*(np.ravel(part[at]).tolist() for part in (value, error, marks)), strict=True)
    texts = [
        MISSING if math.isnan(figure) else style(figure, spread) + mark
        for figure, spread, mark in cells
    ]
    dims = [dim for dim in variable.dims if dim not in place]
    figures = xr.Variable(dims, np.array(texts, object).reshape(np.shape(value[at])))
    if f"{name}_n" in result:
        figures.attrs["used"] = xr.Variable(dims, result[f"{name}_n"].values[at])
    return figures


def _used(
    result: xr.Dataset, columns: Iterable[AnyVariable], sizes: Mapping[str, int]
) -> AnyVariable | None:
    """A study's replicates in each row, unless they are `replications` in them all."""
    counts = [texts.attrs["used"].set_dims(sizes).values for texts in columns if texts.attrs]
    if not (is_study(result) and counts):
        return None
    fewest = np.where(np.array(counts) > 0, counts, np.inf).min(axis=0)
    if not (fewest < result.attrs["replications"]).any():
        return None
    run = replicates_run(result).variable.set_dims(sizes).values
    texts = [
        MISSING if used == np.inf else f"{used:,.0f} of {total:,}"
        for used, total in zip(fewest.ravel().tolist(), run.ravel().tolist(), strict=True)
    ]
    return xr.Variable(list(sizes), np.array(texts, object).reshape(run.shape))


def tabulate(
    result: xr.Dataset,
    name: str,
    title: str,
    dims: Sequence[str],
    columns: Mapping[str, AnyVariable | None],
    notes: Sequence[str] = (),
) -> Iterator[Table]:
    """Yields the table, without its empty rows and columns, unless nothing is left."""
    present = {
        header: texts
        for header, texts in columns.items()
        if texts is not None and (texts.values != MISSING).any()
    }
    if not present:
        return
    dims = [*varied(result), *dims]
    sizes = {dim: result.sizes[dim] for dim in dims}
    if (used := _used(result, present.values(), sizes)) is not None:
        present[USED], notes = used, [*notes, _USED_NOTE]
    was_run = (replicates_run(result) > 0).variable if varied(result) else xr.Variable((), True)
    shown = was_run.set_dims(sizes).values
    body = np.stack([texts.set_dims(sizes).values.ravel() for texts in present.values()], axis=1)
    names = {dim: [*map(label, result[dim].values.tolist())] for dim in dims}
    headers = {dim: dim for dim in dims}
    if "category" in names:
        names["category"] = category_names(result["category"].values.tolist())
    if "fold" in names and (periods := json.loads(result.attrs.get("periods", "[]"))):
        names["fold"] = periods
        headers["fold"] = "period"
    if "stratum" in names:
        headers["stratum"] = stratum_name(result)
    rows = [
        [names[dim][i] for dim, i in zip(dims, place, strict=True)] + cells
        for place, cells in zip(np.ndindex(*sizes.values()), body.tolist(), strict=True)
        if shown[place] and set(cells) != {MISSING}
    ]
    marks = [
        note
        for mark, note in _MARKS.items()
        if any(cell.endswith(f" {mark}") for cell in body.ravel())
    ]
    yield Table(name, title, list(headers.values()), list(present), rows, [*notes, *marks])


def both_samples(
    result: xr.Dataset, header: str, name: str, style: Format = with_error, **place: Any
) -> dict[str, AnyVariable | None]:
    return {
        f"{header} {sample}".strip(): column(result, name, style, sample=sample, **place)
        for sample in ("train", "test")
    }
