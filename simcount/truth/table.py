"""A user's own rows, as a source of covariates and exposures."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from simcount import limits
from simcount.config.population import EXPOSURE, is_reserved
from simcount.data.columns import Column, Columns, Labels
from simcount.data.frames import is_missing, read_columns, refuse_rows, row_name
from simcount.errors import InputError
lazy from simcount.data.files import TableFile


class OwnRows(NamedTuple):
    columns: Columns
    distinct: Columns  # each column's values, enough to plan a design by
    rows: int


def _distinct(column: Column) -> Column:
    if isinstance(column, Labels):
        return Labels(np.unique(column.codes)[None], column.levels)
    return np.unique(column)[None, : int(limits.TERMS.most) + 2]


def read_source(
    source: pd.DataFrame | Path,
    wanted: Collection[str],
    exposure: str | None,
    labels: Collection[str],
) -> pd.DataFrame:
    """The table's exposure, and those of the wanted columns that it has."""
    required = [exposure] if exposure else []
    if isinstance(source, pd.DataFrame):
        return source[[name for name in source.columns if name in (*wanted, *required)]]
    file = TableFile(source, [*wanted, *required])
    return file.frame([*filter(file.has, wanted), *required], labels)


def refuse_reserved_names(names: Iterable[str], clustered: bool) -> None:
    """A simulated sample has columns of its own, which would replace these."""
    for name in names:
        if is_reserved(name, clustered):
            raise InputError(f"A study reserves the name {name!r}. Rename that column.")


def own_rows(
    frame: pd.DataFrame, exposure: str | None, labels: Collection[str], clustered: bool
) -> OwnRows:
    if len(frame) == 0:
        raise InputError("table: it has no rows.")
    columns = dict(read_columns(frame, [*frame.columns, *filter(None, [exposure])], labels))
    for name, column in columns.items():
        if (missing := is_missing(column)).any():
            raise InputError(
                f"table: {name!r} is missing in {row_name(frame.index, int(missing.argmax()))}. "
                "Fill it in, or drop the row."
            )
    refuse_reserved_names((name for name in columns if name != exposure), clustered)
    if exposure:
        if isinstance(time := columns[exposure], Labels):
            raise InputError(f"table.exposure: {exposure!r} must hold numbers.")
        refuse_rows(
            ~((time[0] >= 0) & np.isfinite(time[0])),
            time,
            frame.index,
            repr(exposure),
            "an exposure is finite and not negative",
        )
        columns[EXPOSURE] = time
    return OwnRows(
        columns, {name: _distinct(column) for name, column in columns.items()}, len(frame)
    )
