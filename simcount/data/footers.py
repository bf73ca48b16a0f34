"""Tell a table's totals, and the notes below it, from its data."""

import functools
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simcount.arrays import Floats, Ints
from simcount.data.cells import readings
from simcount.errors import InputError

_SUMMARY = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|overall|average|mean)\b", re.I)
_SUBTOTAL = r"(?i)\b(sub-?)?totals?\b"
_MOST_ROWS = 10
_SAMPLE = 50


def _over_the_rest(column: pa.Array) -> float:
    """The last number over the sum of those above it, if it is the largest of them."""
    # Nearly every column is ruled out by its last few cells.
    for cells in (column[-_SAMPLE:], column):
        ratios = [
            numbers[-1] / rest
            for numbers in readings(cells)
            if numbers[-1] > np.nanmax(numbers[:-1], initial=0)
            and (rest := np.nansum(numbers[:-1]))
        ]
        if not ratios:
            return 0.0
    return min(ratios, key=lambda ratio: abs(ratio - 1))


def _is_new(column: pa.Array) -> bool:
    return bool(pc.index(column[:-1], column[-1]).as_py() < 0)


def _ends_in_a_total(columns: list[pa.Array], where: str) -> bool:
    """A row can be labelled "Total" and be data, so its numbers or its gaps must agree."""
    ratios = np.array([_over_the_rest(column) for column in columns])
    if not any(_SUMMARY.match(column[-1].as_py()) and _is_new(column) for column in columns):
        return len(columns[0]) > 4 and (abs(ratios - 1) < 1e-9).sum() > 1
    if (abs(ratios - 1) < 1e-3).any() or any(not c[-1].as_py() and _is_new(c) for c in columns):
        return True
    if (ratios > 0.8).any():
        raise InputError(
            f"{where} looks like a total, but is not the sum of the rows above it. Delete it, or "
            "if it is data, move it to the top."
        )
    return False


def _sum_their_runs(numbers: Floats, marks: Ints) -> bool:
    """Whether each marked number is the sum of the run before it. A total of totals has none."""
    rows = np.diff(marks, prepend=-1) - 1
    runs = np.diff(np.nancumsum(numbers)[marks], prepend=0) - numbers[marks]
    # One run alone could add up by chance, unless it is the whole table.
    telling = (rows > 1) & (runs != 0)
    enough = telling.sum() > 1 or (telling & (rows == len(numbers) - 1)).any()
    return enough and np.allclose(runs[rows > 0], numbers[marks][rows > 0], rtol=1e-3)


def subtotals(columns: list[pa.Array]) -> Ints:
    """The rows labelled as totals, if in some column they all sum the rows above, or all below."""
    labelled = (pc.match_substring_regex(column, _SUBTOTAL).to_numpy(False) for column in columns)
    marks = np.flatnonzero(functools.reduce(np.logical_or, labelled))
    for column in columns if len(marks) else ():
        for numbers in readings(column):
            from_the_end = len(numbers) - 1 - marks[::-1]
            if _sum_their_runs(numbers, marks) or _sum_their_runs(numbers[::-1], from_the_end):
                return marks
    return marks[:0]


def footer_start(columns: list[pa.Array], where: Callable[[int], str]) -> int:
    """How many rows are data. `where` names a row for a message."""

    def cells(row: int) -> list[str]:
        return [column[row].as_py() for column in columns]

    end = len(columns[0])
    while end and len(columns) > 1 and " " in cells(end - 1)[0] and not any(cells(end - 1)[1:]):
        end -= 1
    for row in range(max(end - _MOST_ROWS, 2), end):
        below = map(cells, range(row + 1, end))
        # Under a total there can be only more summaries, and notes.
        last = all("" in rest or any(map(_SUMMARY.match, rest)) for rest in below)
        if last and _ends_in_a_total([column[: row + 1] for column in columns], where(row)):
            return row
    return end
