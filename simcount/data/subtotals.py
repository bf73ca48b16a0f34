"""Find the totals that stand among a table's rows, above or below their groups."""

import functools
import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simcount.arrays import Floats, Ints
from simcount.data.cells import readings

_LABEL = r"(?i)\b(sub-?)?totals?\b"


def _adding_up(numbers: Floats, marks: Ints, may_be_alone: bool) -> Ints:
    """The marked rows that sum the rows before them, or none if that could be chance."""
    sums, filled = np.nancumsum(numbers), np.cumsum(numbers > 0)
    found, telling, ends, counted_twice = [-1], set(), [0.0], 0.0
    for row in marks.tolist():
        value = numbers[row]
        so_far = sums[row] - value - counted_twice
        # Straight after one total there can be a total of several groups.
        is_outer = row == found[-1] + 1
        starts = ends[:-1] if is_outer else ends[-1:]
        if any(math.isclose(so_far - start, value, rel_tol=1e-3) for start in starts):
            addends = filled[row - 1] - (filled[found[-1]] if found[-1] >= 0 else 0)
            telling |= {value} if addends > 1 else set()
            found.append(row)
            ends.append(so_far)
            counted_twice += value
    totals = found[1:]
    # Codes such as 1, 2, 3 add up too, but always to the same number.
    sums_needed = 1 if may_be_alone and totals == [len(numbers) - 1] else 2
    sure = len(telling) >= sums_needed and 2 * len(totals) >= len(marks)
    return np.array(totals if sure else [], np.int64)


def _labelled_in(labels: pa.Array, columns: list[pa.Array]) -> Ints:
    """The rows labelled as totals here, on which every column that adds up agrees."""
    marks = np.flatnonzero(pc.match_substring_regex(labels, _LABEL).to_numpy(False))
    last, verdicts = len(labels) - 1, []
    for column in columns if len(marks) else ():
        for numbers in readings(column):
            # A lone total at the bottom is a footer, which may have notes under it.
            below = _adding_up(numbers, marks, False)
            above = last - _adding_up(numbers[::-1], last - marks[::-1], True)
            if len(rows := max(below, above, key=len)):
                verdicts.append(rows)
    return functools.reduce(np.intersect1d, verdicts, marks) if verdicts else marks[:0]


def subtotals(columns: list[pa.Array]) -> Ints:
    """A row can be labelled "total" and be data, so its numbers must agree."""
    return np.unique(np.concatenate([_labelled_in(labels, columns) for labels in columns]))
