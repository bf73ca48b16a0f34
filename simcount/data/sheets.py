"""A table as its file holds it, before its cells are understood, and how its header is found."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from simcount.arrays import Ints

HEAD_ROWS = 60


@dataclass
class Sheet:
    header: list[str]
    columns: list[pa.Array]
    rows: Ints  # numbered as a spreadsheet shows them
    marks: set[str]  # the decimal mark that the kind of file suggests, if any
    typed: bool = False  # whether the file itself says which columns are text
    # In a workbook, the positions of the columns that have any cell of numbers, and of text.
    with_numbers: Collection[int] = ()
    with_text: Collection[int] = ()
    value_labels: Mapping[int, Mapping[float, str]] = field(default_factory=dict)


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").split()).casefold()


def find_header(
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


def text_columns(rows: Sequence[Sequence[str]], width: int) -> list[pa.Array]:
    if not rows:
        return [pa.array([], pa.string())] * width
    padded = ([*row, *[""] * (width - len(row))] for row in rows)
    return [pa.array(column, pa.string()) for column in zip(*padded, strict=True)]
