"""Read a table from a file, as people really save them."""

import functools
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from simcount.arrays import Bools
from simcount.data.cells import Cells, decimal_marks
from simcount.data.columns import label_of
from simcount.data.footers import footer_start, notes_start
from simcount.data.formats import read_sheet
from simcount.data.frames import kind_of
from simcount.data.sheets import folded
from simcount.data.subtotals import flagged_totals, refuse_subtotals
from simcount.errors import InputError, suggestion

# Where a frame keeps the decimal mark of its file, for another file to be read like it.
_MARKS = "decimal_marks"


def _is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


class TableFile:
    """A file's cells as they were written, with empty rows and footers left out."""

    def __init__(
        self,
        path: Path,
        wanted: Collection[str],
        decimal: str | None = None,
        dash: str | None = None,
    ) -> None:
        """The header is the row that names most of the `wanted` columns.

        `decimal` is the decimal mark, and `dash` says what one is among counts: zero or missing.
        """
        self._path, self._dash = path, dash
        self._sheet = sheet = read_sheet(path, wanted)
        self.names = [" ".join(name.split()) for name in sheet.header]
        self._columns, self._rows = sheet.columns, sheet.rows
        for position, column in enumerate(self._columns):
            if _is_text(column):
                self._columns[position] = pc.utf8_trim_whitespace(pc.fill_null(column, ""))
        if not sheet.typed:
            self._keep_data_rows()
        if len(self._rows) == 0:
            raise InputError(f"{path} has a header but no rows.")
        self._known_marks = {decimal} if decimal else self._evident_marks()

    def _evident_marks(self) -> set[str]:
        marks: set[str] = set()
        for position, column in enumerate(self._columns):
            if _is_text(column):
                found = decimal_marks(column)
                # A workbook's numbers get a point from us, whatever its author would type.
                marks |= found - {"."} if position in self._sheet.with_numbers else found
        return marks

    def _keep_data_rows(self) -> None:
        filled = functools.reduce(pc.or_, (pc.not_equal(c, "") for c in self._columns))
        # Files pasted together repeat their header.
        repeats = (pc.equal(c, name) for c, name in zip(self._columns, self.names, strict=True))
        self._keep(pc.and_not(filled, functools.reduce(pc.and_, repeats)).to_numpy(False))
        self._leave_out(np.arange(len(self._rows)) >= notes_start(self._columns), "a footer")
        self._leave_out(flagged_totals(self._columns), "a total")
        end = footer_start(self._columns, self._quoted)
        self._leave_out(np.arange(len(self._rows)) >= end, "a footer")
        refuse_subtotals(self._columns, self._quoted)

    def _leave_out(self, rows: Bools, what: str) -> None:
        if rows.any():
            others = f", with {rows.sum() - 1:,} more" if rows.sum() > 1 else ""
            first = self._quoted(int(rows.argmax()))
            warnings.warn(f"{first} is read as {what} and left out{others}.", stacklevel=1)
            self._keep(~rows)

    def _keep(self, rows: Bools) -> None:
        if not rows.all():
            self._columns[:] = [column.filter(pa.array(rows)) for column in self._columns]
            self._rows = self._rows[rows]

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

    def _marks(self, position: int, inherited: set[str]) -> set[str]:
        """The decimal marks to prefer for a column. Unless there is just one, 1.500 is doubtful."""
        if position in self._sheet.with_numbers and position not in self._sheet.with_text:
            return {"."}
        if self._known_marks:
            return self._known_marks
        suggested = self._sheet.marks
        if inherited:
            agreed = len(self.names) == 1 or suggested <= inherited
            return inherited if agreed else set()
        # Outside a spreadsheet's own locale, a quoted 1,234 is as likely a decimal as a thousand.
        has_commas = pc.any(pc.match_substring(self._columns[position], ",")).as_py()
        return set() if has_commas else suggested

    def _stored(self, position: int, as_labels: bool | None) -> pd.Series:
        """A column that is not text. Unless told, its value labels count if every value has one."""
        column = self._columns[position]
        if pa.types.is_nested(column.type):
            raise InputError(f"{self.names[position]!r} in {self._path} holds lists or records.")
        series = column.to_pandas(integer_object_nulls=bool(as_labels))
        labels = self._sheet.value_labels.get(position)
        if not labels or as_labels is False:
            return series
        codes, values = pd.factorize(series, sort=True)
        levels = [labels.get(value, label_of(value)) for value in values]
        if len(set(levels)) < len(levels) or not (as_labels or values.isin(list(labels)).all()):
            return series
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels)))

    def _typed(
        self, cells: Cells, position: int, declared: bool, training: pd.Series | None
    ) -> pd.Series:
        has_text, has_numbers = (
            position in own for own in (self._sheet.with_text, self._sheet.with_numbers)
        )
        # A workbook's numbers have no spelling to keep.
        if training is not None and (has_text or not has_numbers):
            return cells.as_in(training, declared)
        if self._sheet.typed:
            return cells.as_text(declared)
        if has_text and not has_numbers:
            return cells.as_text_cells(declared)
        return cells.as_codes() if declared else cells.as_seen()

    def frame(
        self,
        names: Iterable[str],
        labels: Collection[str] = (),
        *,
        counts: Collection[str] = (),
        numbers: Collection[str] = (),
        time: str | None = None,
        like: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """The named columns, typed.

        Those in `labels` may mix numbers and words, and those in `counts` or `numbers` may not.
        A column that is also in `like`, another file's frame, is read as that one was.
        """
        index = pd.Index(self._rows, name=self._path.name)
        like = pd.DataFrame() if like is None else like
        columns = {}
        # Counts come last: a dash in a row of units is better explained by the other columns.
        for name in sorted(dict.fromkeys(names), key=lambda name: name in counts):
            position, declared = self._position(name), name in labels
            numeric, training = name in (*counts, *numbers), like.get(name)
            if not _is_text(self._columns[position]):
                as_labels = False if numeric or name == time else declared or None
                if training is not None:
                    as_labels = kind_of(training) == "O"
                columns[name] = self._stored(position, as_labels).set_axis(index)
                continue
            marks = self._marks(position, like.attrs.get(_MARKS, set()))
            cells = Cells(self._columns[position], name, index, marks)
            if numeric:
                cells = cells.with_dashes_as(self._dash) if name in counts else cells
                columns[name] = cells.as_numbers("the column must hold numbers")
            elif name == time:
                columns[name] = cells.as_times()
            else:
                columns[name] = self._typed(cells, position, declared, training)
        frame = pd.DataFrame(columns, index, copy=False)
        frame.attrs[_MARKS] = self._known_marks
        return frame

    def as_written(self) -> pd.DataFrame:
        """Every column that has a name or any content, untyped."""
        shown = [
            (name, column.to_pandas(integer_object_nulls=True))
            for name, column in zip(self.names, self._columns, strict=True)
            if name or not _is_text(column) or pc.any(pc.not_equal(column, "")).as_py()
        ]
        return pd.concat([column.rename(name) for name, column in shown], axis=1)
