"""Tell the totals and notes below a table from its data."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simcount.data.cells import readings
from simcount.errors import InputError

_SUMMARY = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|overall|average|mean)\b", re.I)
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


def notes_start(columns: list[pa.Array]) -> int:
    """Where the lines of text below a table begin. A lone word may be a row with gaps."""
    start = len(columns[0])
    for row in reversed(range(start if len(columns) > 1 else 0)):
        first, *rest = (column[row].as_py() for column in columns)
        # A comma may have split a line such as "Source: the registry, 2024".
        if any(rest) and not (": " in first and not rest[-1]):
            break
        if re.search(r" |^\W+$", first):
            start = row
    return start


def footer_start(columns: list[pa.Array], where: Callable[[int], str]) -> int:
    """How many rows are data. `where` names a row for a message."""

    def above_summaries(column: pa.Array) -> int:
        row = end - 1
        while row > max(end - _MOST_ROWS, 2) and _SUMMARY.match(column[row].as_py()):
            row -= 1
        return row

    # Under a total there can be only more summaries.
    end = len(columns[0])
    first = min(map(above_summaries, columns))
    for row in range(max(first, 2), end):
        if _ends_in_a_total([column[: row + 1] for column in columns], where(row)):
            return row
    return end
