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
