"""Medians from histograms that can be merged: each value is rounded to 9 significant bits."""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints

_DROPPED_BITS = 44
_BUCKET_BITS = 64 - _DROPPED_BITS + 1
_ZERO = 1 << (_BUCKET_BITS - 1)
RESOLUTION = 2.0 ** (_DROPPED_BITS - 53)  # the largest relative rounding error


class Sketch(NamedTuple):
    """Sorted keys, each a series' number followed by a bucket, and how many values each holds."""

    keys: Ints
    counts: Ints

    @classmethod
    def of(cls, values: Floats) -> Sketch:
        """From (series, replicates), leaving out NaN."""
        rounded = (np.abs(values).view(np.int64) + (1 << (_DROPPED_BITS - 1))) >> _DROPPED_BITS
        series = np.arange(len(values))[:, None] << _BUCKET_BITS
        keys = series + _ZERO + np.where(values < 0, -rounded, rounded)
        return cls(*np.unique(keys[~np.isnan(values)], return_counts=True))

    def merged(self, other: Sketch) -> Sketch:
        keys, counts = (np.concatenate(pair) for pair in zip(self, other, strict=True))
        order = keys.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        return Sketch(keys[order[starts]], np.add.reduceat(counts[order], starts))

    def medians(self, series: int) -> tuple[Floats, Floats]:
        """Each series' median, and its Monte Carlo error from the order statistics around it."""
        if len(self.keys) == 0:
            return np.full(series, np.nan), np.full(series, np.nan)
        bucket = (self.keys & (2 * _ZERO - 1)) - _ZERO
        values = np.sign(bucket) * (np.abs(bucket) << _DROPPED_BITS).view(np.float64)
        sizes = np.bincount(self.keys >> _BUCKET_BITS, self.counts, series)
        before, reached = sizes.cumsum() - sizes, self.counts.cumsum()

        def ranked(rank: Floats) -> Floats:
            found = np.searchsorted(reached, before + rank.clip(0, sizes - 1), side="right")
            return np.where(sizes > 0, values[found.clip(0, len(values) - 1)], np.nan)

        middle, reach = (sizes - 1) / 2, np.sqrt(sizes)
        median = (ranked(np.floor(middle)) + ranked(np.ceil(middle))) / 2
        # These ranks lie two standard errors to either side.
        with np.errstate(invalid="ignore"):
            error = (ranked(np.ceil(middle + reach)) - ranked(np.floor(middle - reach))) / 4
        return median, np.where(sizes > 1, np.hypot(error, RESOLUTION * median / 2), np.nan)
