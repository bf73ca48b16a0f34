"""Read a table from CSV, TSV, Excel or Parquet, as people really save them."""

import functools
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from simcount.arrays import Bools
from simcount.data.cells import decimal_marks, typed
from simcount.data.footers import footer_start
from simcount.data.sheets import Sheet, folded, read_delimited, read_workbook
from simcount.data.subtotals import subtotals
from simcount.errors import InputError, suggestion

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def _read_parquet(path: Path) -> Sheet:
    table = pyarrow.parquet.read_table(path)
    columns = [column.combine_chunks() for column in table.columns]
    return Sheet(table.column_names, columns, np.arange(1, len(table) + 1), {"."})


def _is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


class TableFile:
    """A file's cells as they were written, with empty rows left out."""

    def __init__(self, path: Path, wanted: Collection[str], decimal: str | None = None) -> None:
        """The header is the row that names most of the `wanted` columns."""
        self._path, suffix = path, path.suffix.lower()
        try:
            if suffix in (".parquet", ".pq"):
                sheet = _read_parquet(path)
            else:
                sheet = (read_workbook if suffix in _WORKBOOKS else read_delimited)(path, wanted)
        except pa.ArrowException as error:
            raise InputError(f"{path} cannot be read as a table: {error}") from None
        self.names = [" ".join(name.split()) for name in sheet.header]
        self._columns = sheet.columns
        for position, column in enumerate(self._columns):
            if _is_text(column):
                self._columns[position] = pc.utf8_trim_whitespace(pc.fill_null(column, ""))
        self._rows = sheet.rows
        if all(map(_is_text, self._columns)):
            self._keep_data_rows()
        if len(self._rows) == 0:
            raise InputError(f"{path} has a header but no rows.")
        evident = decimal_marks(filter(_is_text, self._columns))
        self._marks = {decimal} if decimal else evident or sheet.marks
        # Outside a spreadsheet's own locale, a quoted 1,234 is as likely a decimal as a thousand.
        self._assumed = not (decimal or evident)

    def _keep_data_rows(self) -> None:
        keep = functools.reduce(pc.or_, (pc.not_equal(c, "") for c in self._columns)).to_numpy(
            False
        )
        # Files pasted together repeat their header.
        repeats = (pc.equal(c, name) for c, name in zip(self._columns, self.names, strict=True))
        self._keep(keep & ~functools.reduce(pc.and_, repeats).to_numpy(False))
        if len(totals := subtotals(self._columns)):
            others = f", as are {len(totals) - 1:,} more" * (len(totals) > 1)
            warnings.warn(
                f"{self._quoted(totals[0])} is read as a total and left out{others}. "
                "If it is data, reword its label.",
                stacklevel=1,
            )
            self._keep(~np.isin(np.arange(len(self._rows)), totals))
        end = footer_start(self._columns, self._quoted)
        for row in range(end, len(self._rows)):
            warnings.warn(f"{self._quoted(row)} is read as a footer and left out.", stacklevel=1)
        self._columns, self._rows = [column[:end] for column in self._columns], self._rows[:end]

    def _keep(self, rows: Bools) -> None:
        if not rows.all():
            self._columns, self._rows = [c.filter(rows) for c in self._columns], self._rows[rows]

    def _quoted(self, row: int) -> str:
        text = " ".join(column[row].as_py() for column in self._columns).strip()
        return f"Row {self._rows[row]} of {self._path}, {text[:60]!r},"

    def _position(self, name: str) -> int:
        exact = [i for i, own in enumerate(self.names) if own == name]
        found = exact or [i for i, own in enumerate(self.names) if folded(own) == folded(name)]
        if not found:
            raise InputError(
                f"{self._path} has no column {name!r}. {suggestion(name, filter(None, self.names))}"
            )
        if len(found) > 1:
            raise InputError(
                f"{self._path} has {len(found)} columns named {name!r}. Rename all but one."
            )
        return found[0]

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.names)

    def frame(self, names: Iterable[str], labels: Collection[str] = ()) -> pd.DataFrame:
        """The named columns, typed. Those in `labels` may mix numbers and words."""
        index = pd.Index(self._rows, name=self._path.name)
        columns = {}
        for name in dict.fromkeys(names):
            column = self._columns[self._position(name)]
            if not _is_text(column):
                columns[name] = column.to_pandas().set_axis(index)
                continue
            doubtful = self._assumed and pc.any(pc.match_substring(column, ",")).as_py()
            columns[name] = typed(
                column, name, index, set() if doubtful else self._marks, name in labels
            )
        return pd.DataFrame(columns, index, copy=False)

    def as_written(self) -> pd.DataFrame:
        """Every column that has a name or any content, untyped."""
        shown = [
            (name, column.to_pandas(integer_object_nulls=True))
            for name, column in zip(self.names, self._columns, strict=True)
            if name or not _is_text(column) or pc.any(pc.not_equal(column, "")).as_py()
        ]
        return pd.concat([column.rename(name) for name, column in shown], axis=1)
