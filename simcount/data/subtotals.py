"""Totals that stand among a table's rows would be counted as data, so they are refused."""

import warnings
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simcount.arrays import Bools, Floats, Ints
from simcount.data.cells import readings
from simcount.errors import InputError

_MENTION = r"(?i)\b(sub-?)?totals?\b"
_BARE = r"(?i)^(grand |sub-?)?totals?$"


def _matching(column: pa.Array, pattern: str) -> Bools:
    return pc.match_substring_regex(column, pattern).to_numpy(False)


def flagged_totals(columns: list[pa.Array]) -> Bools:
    """The rows that say "Total" in a column with nothing else in it, as CDC WONDER's do."""
    flagged, gaps = np.zeros((2, len(columns[0])), bool)
    for column in columns:
        empty = pc.equal(column, "")
        if pc.any(empty).as_py():
            if _matching(column.filter(pc.invert(empty)), _BARE).all():
                flagged |= ~empty.to_numpy(False)
            else:
                gaps |= empty.to_numpy(False)
    # A total has no value for what it sums over.
    return flagged & gaps


def _summing(numbers: Floats, marks: Ints) -> Ints:
    """The marked rows that sum the run of rows above or below, unless that could be chance."""
    parts = np.nan_to_num(numbers, posinf=0, neginf=0)
    values, parts[marks] = parts[marks], 0
    runs = np.searchsorted(marks, np.arange(len(parts)))
    sums, addends = (np.bincount(runs, own, len(marks) + 1) for own in (parts, parts > 0))
    for side in (np.s_[:-1], np.s_[1:]):
        equal = np.isclose(values, sums[side], rtol=1e-3)
        # Codes such as 1, 2, 3 add up too, but always to the same number.
        telling = np.unique(values[equal & (addends[side] > 1)])
        if 2 * equal.sum() >= len(marks) and len(telling) >= min(len(marks), 2):
            return marks[equal]
    return marks[:0]


def refuse_subtotals(columns: list[pa.Array], where: Callable[[int], str]) -> None:
    """A row can be labelled "total" and be data, so its numbers must agree."""
    for labels in columns:
        marks = np.flatnonzero(_matching(labels, _MENTION))
        if len(marks) == 0:
            continue
        bare = marks[_matching(labels.take(marks), _BARE)]
        for numbers in (numbers for column in columns for numbers in readings(column)):
            if len(totals := np.r_[_summing(numbers, marks), _summing(numbers, bare)]):
                raise InputError(
                    f"{where(totals[0])} is a total of other rows, which would then count twice. "
                    "Delete the totals, or if they are data, reword their label."
                )
        if len(bare):
            warnings.warn(
                f"{where(bare[0])} is read as data, since it is not the sum of the rows beside it.",
                stacklevel=1,
            )
