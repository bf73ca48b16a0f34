"""Columns of a batch of data sets, each (replicates, rows): numbers, or codes of labels."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from simcount.arrays import AnyArray, Floats, Ints


@dataclass(frozen=True)
class Labels:
    codes: Ints
    levels: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def __getitem__(self, index: Any) -> Labels:
        return Labels(self.codes[index], self.levels)

    def codes_among(self, levels: tuple[str, ...]) -> Ints:
        """Codes against other levels, with -1 for a label that is not one of them."""
        if levels == self.levels:
            return self.codes
        position = {level: code for code, level in enumerate(levels)}
        return np.array([position.get(level, -1) for level in self.levels], np.int64)[self.codes]

    def present(self) -> tuple[str, ...]:
        seen = np.bincount(self.codes.ravel(), minlength=len(self.levels))
        return tuple(level for level, count in zip(self.levels, seen, strict=True) if count)


CONDITION_LEVELS = ("False", "True")
Column = Floats | Labels
Columns = Mapping[str, Column]


def label_of(value: object) -> str:
    """3 and 3.0 are the same label, and so are a date and its midnight."""
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if (
        isinstance(value, float | np.floating)
        and float(value).is_integer()
        and abs(float(value)) < 1e21
    ):
        return str(int(value))
    return str(value)


def as_labels(column: AnyArray | Labels) -> Labels:
    if isinstance(column, Labels):
        return column
    if column.dtype == bool:
        return Labels(column.astype(np.int64), CONDITION_LEVELS)
    values, codes = np.unique(column, return_inverse=True)
    return Labels(codes.reshape(column.shape), tuple(map(label_of, values.tolist())))


def take(columns: Columns, index: Any) -> dict[str, Column]:
    return {name: column[index] for name, column in columns.items()}


def stacked(first: Column, second: Column) -> Column:
    """One column's rows and then another's. If either holds labels, both do."""
    if not (isinstance(first, Labels) or isinstance(second, Labels)):
        return np.hstack([first, second])
    first, second = as_labels(first), as_labels(second)
    levels = tuple(dict.fromkeys(first.levels + second.levels))
    return Labels(np.hstack([first.codes, second.codes_among(levels)]), levels)


def recycled(columns: Columns) -> dict[str, Column]:
    """Shorter columns repeated to the length of the longest."""
    rows = np.arange(max(column.shape[1] for column in columns.values()))
    return {name: column[:, rows % column.shape[1]] for name, column in columns.items()}


def values_of(column: Column) -> AnyArray:
    return column.codes if isinstance(column, Labels) else column


def like(column: Column, values: AnyArray) -> Column:
    """Other values, or other codes, of the same kind of column."""
    return Labels(values, column.levels) if isinstance(column, Labels) else values


def digest_of(columns: Columns) -> str:
    found = hashlib.sha256()
    for name, column in sorted(columns.items()):
        found.update(repr((name, column.levels if isinstance(column, Labels) else None)).encode())
        found.update(np.ascontiguousarray(values_of(column)).data)
    return found.hexdigest()[:20]
