"""Find the table in a delimited file or a workbook, and read its cells as text."""

import csv
import io
import itertools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import python_calamine

from simcount.arrays import Ints
from simcount.data.columns import label_of
from simcount.errors import InputError
from simcount.text import read_text

_HEAD_ROWS = 60
_DELIMITERS = ",;\t|"


class Sheet(NamedTuple):
    header: list[str]
    columns: list[pa.Array]
    rows: Ints  # numbered as a spreadsheet shows them
    marks: set[str]  # the decimal mark that the kind of file suggests, if any


def folded(name: str) -> str:
    return " ".join(name.replace("\ufeff", "").split()).casefold()


def _find_header(
    rows: Sequence[Sequence[str]], wanted: Collection[str]
) -> tuple[tuple[int, ...], int]:
    """How well the best row does as a header, and which it is: titles may stand above it."""
    keys = set(map(folded, wanted))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    typical = int(np.median([count for count in filled if count] or [0]))

    def merit(position: int) -> tuple[int, ...]:
        matched = len(keys & set(map(folded, rows[position])))
        alike = sum(len(row) == len(rows[position]) for row in rows)
        return matched, min(filled[position], max(typical - 1, 2)), alike

    best = max(range(len(rows)), key=merit, default=0)
    return (merit(best) if rows else (0, 0, 0)), best


def _csv_head(head: str, delimiter: str) -> list[list[str]]:
    try:
        return list(
            itertools.islice(
                csv.reader(io.StringIO(head, newline=""), delimiter=delimiter), _HEAD_ROWS
            )
        )
    except csv.Error:
        return []


def _text_columns(rows: Sequence[Sequence[str]], width: int) -> list[pa.Array]:
    padded = ([*row, *[""] * (width - len(row))] for row in rows)
    return [pa.array(column, pa.string()) for column in zip(*padded, strict=True)] or [
        pa.array([], pa.string())
    ] * width


def read_delimited(path: Path, wanted: Collection[str]) -> Sheet:
    text = read_text(path)
    heads = {delimiter: _csv_head(text[:2_000_000], delimiter) for delimiter in _DELIMITERS}
    delimiter = max(heads, key=lambda delimiter: _find_header(heads[delimiter], wanted)[0])
    if not any(heads[delimiter]):
        raise InputError(f"{path} is empty.")
    position = _find_header(heads[delimiter], wanted)[1]
    header = heads[delimiter][position]
    # Rows of another length than the header are set aside, then put back in their places.
    uneven: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number] = next(iter(_csv_head(row.text, delimiter)), [row.text])
        return "skip"

    names = [str(column) for column in range(len(header))]
    data = pa.py_buffer(text.encode())
    del text
    table = pyarrow.csv.read_csv(
        data,
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    rows = np.setdiff1d(
        np.arange(1, 1 + len(table) + len(uneven)), list(uneven), assume_unique=True
    )
    titles = int(np.searchsorted(rows, position + 1, side="right"))
    rows, columns = rows[titles:], [column[titles:].combine_chunks() for column in table.columns]
    uneven = {number: cells for number, cells in uneven.items() if number > position + 1}
    for number, cells in uneven.items():
        if "".join(cells[len(header) :]).strip() or "\n" in "".join(cells):
            raise InputError(
                f"Row {number} of {path} has {len(cells)} fields, but the header has "
                f"{len(header)}: "
                f"{delimiter.join(cells)[:120]!r}. Look for an unquoted {delimiter!r} or a "
                "stray quote."
            )
    if uneven:
        extra = _text_columns([cells[: len(header)] for cells in uneven.values()], len(header))
        rows = np.r_[rows, list(uneven)]
        columns = [
            pa.concat_arrays(pair).take(rows.argsort()) for pair in zip(columns, extra, strict=True)
        ]
    return Sheet(header, columns, np.sort(rows), set() if delimiter == ";" else {"."})


def read_workbook(path: Path, wanted: Collection[str]) -> Sheet:
    """From the first sheet that has the most of the wanted columns."""
    try:
        with python_calamine.CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            ]
    except python_calamine.CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from None

    def cells(sheet: python_calamine.CalamineSheet, rows: int | None) -> list[list[str]]:
        return [
            list(map(label_of, row)) for row in sheet.to_python(skip_empty_area=False, nrows=rows)
        ]

    sheet = max(sheets, key=lambda sheet: _find_header(cells(sheet, _HEAD_ROWS), wanted)[0][:2])
    rows = cells(sheet, None)
    if not rows:
        raise InputError(f"{path} is empty.")
    position = _find_header(rows[:_HEAD_ROWS], wanted)[1]
    columns = _text_columns(rows[position + 1 :], len(rows[position]))
    return Sheet(rows[position], columns, np.arange(position + 2, len(rows) + 1), {"."})
