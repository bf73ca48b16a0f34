"""What a study's findings share: how a figure is put, and where it lies."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from simcount.results.departures import share_errors
from simcount.results.views import cell_name, label, main_level, varied

NOTE = "note"
MOST_NAMED = 8
_MOST_VALUES = 3


class Finding(NamedTuple):
    model: str
    kind: str
    subject: str
    p_value: float
    text: str


def note(text: str, model: Any = "", subject: Any = "") -> Finding:
    return Finding(str(model), NOTE, str(subject), math.nan, text)


def levels_of(result: xr.Dataset, name: str = "level") -> list[float]:
    """The main one first. There are none if the result lacks this variable."""
    if name not in result.variables or "level" not in result.dims:
        return []
    return list(dict.fromkeys([main_level(result), *result["level"].values.tolist()]))


def marked_out(result: xr.Dataset, table: pd.DataFrame, chosen: pd.Series) -> str:
    """Where the chosen rows lie, if one setting says it."""
    taken = {dim: table.loc[chosen, dim].unique() for dim in varied(result) if not chosen.all()}
    for dim, values in taken.items():
        if len(values) <= _MOST_VALUES and (table[dim].isin(values) == chosen).all():
            return f", wherever {dim} = {' or '.join(map(label, values))}"
    for dim, values in taken.items():
        if len(values) == 1 < min(table[dim].nunique(), chosen.sum()):
            return f", all with {dim} = {label(values[0])}"
    return ""


def worst_of_each_model(
    result: xr.Dataset, table: pd.DataFrame, misses: pd.Series
) -> Iterator[tuple[pd.Series, str]]:
    """The row with a model's largest positive miss, and how many it has. The largest first."""
    ranked = table.loc[misses[misses > 0].sort_values(ascending=False, kind="stable").index]
    for model, own in ranked.groupby("model", sort=False):
        cases = table[table["model"] == model]
        place = marked_out(result, cases, misses[cases.index] > 0)
        extent = f" in {len(own):,} of {len(cases):,} cases{place}, at worst"
        yield own.iloc[0], extent if len(cases) > 1 else ", at"


def fault(row: pd.Series, kind: str, subject: Any, text: str) -> Finding:
    return Finding(str(row["model"]), kind, str(subject), row["p value"], text)


def cell_of(result: xr.Dataset, row: pd.Series) -> str:
    return cell_name({dim: row[dim] for dim in varied(result)})


def where(result: xr.Dataset, row: pd.Series) -> str:
    """The figure's cell, and its replicates if over a hundredth were left out."""
    cell = f" at {cell_of(result, row)}" if varied(result) else ""
    if row["used"] >= 0.99 * row["of all"]:
        return cell
    return f"{cell} (from {int(row['used']):,} of {int(row['of all']):,} replicates)"


def in_percent(row: pd.Series) -> str:
    error = f" (± {100 * row['mcse']:.2g})" if row["mcse"] > 0 else ""
    return f"{100 * row['value']:.1f}%{error}"


def in_units(row: pd.Series) -> str:
    return f"{row['value']:.4g}" + ("" if math.isnan(row["mcse"]) else f" (± {row['mcse']:.2g})")


def extremes(table: pd.DataFrame) -> list[pd.Series]:
    """The lowest row and, if it is another, the highest."""
    return [table.loc[i] for i in dict.fromkeys((table["value"].idxmin(), table["value"].idxmax()))]


def no_fault(table: pd.DataFrame, nominal: float, claim: str) -> str:
    """A share's clean record, unless twice the nominal rate of misses could hide in its error."""
    span = " to ".join(map(in_percent, extremes(table)))
    rate = min(nominal, 1 - nominal)
    sure = 3 * share_errors(table, nominal).max() < rate
    doubt = "" if sure else ", but there are too few replicates to tell"
    return f"{claim} by more than Monte Carlo error{doubt}: {span}."
