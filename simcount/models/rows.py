"""Data as a model sees it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.coded import Coded


@dataclass(frozen=True)
class Rows:
    x: Floats  # (replicates, terms, rows), or a Coded that stands in for that
    exposure: Floats  # (replicates, rows)
    cluster: Ints | None = None  # codes, like the exposure
    z: Floats | None = None  # the zero part's design, like x
    zero_offset: Floats | None = None  # of its log odds, like the exposure

    def _each(self, change: Callable[[Any], Any]) -> Rows:
        arrays = (getattr(self, entry.name) for entry in fields(self))
        changed: list[Any] = [None if array is None else change(array) for array in arrays]
        return Rows(*changed)

    def take(self, replicates: Any) -> Rows:
        return self._each(lambda array: array[replicates])

    def subset(self, rows: Ints, terms: Ints | None = None) -> Rows:
        """`terms` are of the count part."""
        some = self._each(lambda array: array.take(rows, axis=-1))
        return some if terms is None else replace(some, x=some.x.take(terms, axis=1))

    def spread_over(self, positions: Ints, length: int) -> Rows:
        """At these positions among so many rows. The others have no exposure."""

        def spread(array: Any) -> Any:
            if isinstance(array, Coded):
                return array.spread_over(positions, length)
            out = np.zeros((*array.shape[:-1], length), array.dtype)
            out[..., positions] = array
            return out

        return self._each(spread)


def sum_by(codes: Ints, values: Floats, groups: int | np.integer) -> Floats:
    """Sums within each replicate's groups: from (..., replicates, rows) to (..., groups)."""
    batch = values.shape[:-1]
    sets = math.prod(batch)
    places = codes + groups * np.arange(sets).reshape(*batch, 1)
    sums = np.bincount(places.ravel(), values.ravel(), sets * groups)
    return np.asarray(sums, np.float64).reshape(*batch, groups)
