"""Find the table in delimited text, and read its cells as text."""

import csv
import io
import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from simcount.arrays import Ints
from simcount.data.sheets import HEAD_ROWS, Sheet, find_header, text_columns
from simcount.errors import InputError

_DELIMITERS = ",;\t|"
_HEAD_CHARACTERS = 2_000_000
# The rows that are as long as the header, as columns with their numbers, and the others by number.
_Split = tuple[list[pa.Array], Ints, dict[int, list[str]]]


class _Layout(NamedTuple):
    merit: tuple[int, ...]
    delimiter: str
    header: list[str]
    header_row: int  # counted from 1
    row_names: bool = False


def _records(text: str, delimiter: str) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    if delimiter == " ":
        return csv.reader((line.strip() for line in lines), delimiter=" ", skipinitialspace=True)
    return csv.reader(lines, delimiter=delimiter)


def _head(text: str, delimiter: str) -> list[list[str]]:
    try:
        return list(itertools.islice(_records(text, delimiter), HEAD_ROWS))
    except csv.Error:
        return []


def _has_row_names(text: str, delimiter: str, header: list[str], rows: list[list[str]]) -> bool:
    """R's write.table gives each row a name, and the header no field for it."""
    if not rows or any(len(row) != len(header) + 1 for row in rows):
        return False
    names = [row[0] for row in rows]
    # A delimiter that ends each row also makes it longer.
    if len(set(names)) < len(names) or 2 * sum(bool(row[-1].strip()) for row in rows) < len(rows):
        return False
    # So does an unquoted one within a value, which is rare only for a tab.
    quoted = f'"{header[-1]}"' in text and f'"{names[0]}"{delimiter}' in text
    numbered = delimiter != "," and len(header) > 1 and all(map(str.isdigit, names))
    return delimiter == "\t" or quoted or numbered


def _layout(text: str, delimiter: str, wanted: Collection[str]) -> _Layout:
    rows = _head(text, delimiter)
    if not any(rows):
        return _Layout((0, 0, 0), delimiter, [], 0)
    merit, position = find_header(rows, wanted)
    header = rows[position]
    if _has_row_names(text, delimiter, header, [row for row in rows[position + 1 :] if row]):
        return _Layout((merit[0], len(header) + 1), delimiter, ["", *header], position + 1, True)
    return _Layout(merit, delimiter, header, position + 1)


def _best_layout(text: str, wanted: Collection[str]) -> _Layout:
    best = max((_layout(text, mark, wanted) for mark in _DELIMITERS), key=lambda own: own.merit)
    # Spaces stand within names and labels too, so they must do better than tie.
    spaced = _layout(text, " ", wanted)
    if len(best.header) == 1 and (spaced.merit[0], spaced.row_names) > (best.merit[0], False):
        return spaced
    return best


def _split_quickly(text: str, layout: _Layout) -> _Split:
    uneven: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number] = next(iter(_head(row.text, layout.delimiter)), [row.text])
        return "skip"

    names = [str(column) for column in range(len(layout.header))]
    table = pyarrow.csv.read_csv(
        pa.py_buffer(text.encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    numbers = np.arange(1, 1 + len(table) + len(uneven))
    rows = np.setdiff1d(numbers, list(uneven), assume_unique=True)
    return [column.combine_chunks() for column in table.columns], rows, uneven


def _split_at_spaces(text: str, layout: _Layout) -> _Split:
    """Arrow cannot take a run of spaces for one delimiter."""
    width, records = len(layout.header), dict(enumerate(_records(text, " "), 1))
    even = {number: cells for number, cells in records.items() if len(cells) == width}
    uneven = {number: cells for number, cells in records.items() if len(cells) != width}
    return text_columns(list(even.values()), width), np.array(list(even), np.int64), uneven


def _refuse_misfit(cells: list[str], layout: _Layout, where: str) -> None:
    width, delimiter = len(layout.header), layout.delimiter
    # Between spaces, nothing shows which of a short row's cells is the empty one.
    short = delimiter == " " and 0 < len(cells) < width
    if short or "".join(cells[width:]).strip() or "\n" in "".join(cells):
        look = "an empty cell" if short else f"an unquoted {delimiter!r} or a stray quote"
        raise InputError(
            f"{where} has {len(cells)} fields, but the header has {width}: "
            f"{delimiter.join(cells)[:120]!r}. Look for {look}."
        )


def read_delimited(text: str, name: str, wanted: Collection[str]) -> Sheet:
    layout = _best_layout(text[:_HEAD_CHARACTERS], wanted)
    if not layout.header:
        raise InputError(f"{name} is empty.")
    if layout.row_names or layout.delimiter == " ":
        text = text.replace('\\"', '""')  # as write.table escapes a quote
    split = _split_at_spaces if layout.delimiter == " " else _split_quickly
    columns, rows, uneven = split(text, layout)
    titles = int(np.searchsorted(rows, layout.header_row, side="right"))
    rows, columns = rows[titles:], [column[titles:] for column in columns]
    uneven = {number: cells for number, cells in uneven.items() if number > layout.header_row}
    for number, cells in uneven.items():
        _refuse_misfit(cells, layout, f"Row {number} of {name}")
    if uneven:
        width = len(layout.header)
        extra = text_columns([cells[:width] for cells in uneven.values()], width)
        rows = np.r_[rows, list(uneven)]
        columns = [
            pa.concat_arrays(pair).take(rows.argsort()) for pair in zip(columns, extra, strict=True)
        ]
    return Sheet(layout.header, columns, np.sort(rows), set() if layout.delimiter == ";" else {"."})
