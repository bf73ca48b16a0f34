"""Running moments, so that memory does not grow with the number of replicates."""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats


class Moments(NamedTuple):
    """One entry for each series. NaN values are left out; an infinite one makes the mean so."""

    used: Floats
    mean: Floats  # of the finite values
    squares: Floats  # their summed squared deviations
    infinite: Floats  # the sum of the others
    largest: Floats  # in magnitude
    magnitude: Floats  # summed

    @classmethod
    def of(cls, values: Floats) -> Moments:
        """From (series, replicates)."""
        finite = np.isfinite(values)
        with np.errstate(invalid="ignore", over="ignore"):
            infinite = np.where(np.isinf(values), values, 0).sum(axis=1)
            used, kept = (~np.isnan(values)).sum(axis=1), np.where(finite, values, 0)
            mean = kept.sum(axis=1) / np.maximum(used, 1)
            squares = (((kept - mean[:, None]) * finite) ** 2).sum(axis=1)
        size = np.abs(kept)
        return cls(1.0 * used, mean, squares, infinite, size.max(axis=1), size.sum(axis=1))

    def merged(self, other: Moments) -> Moments:
        used, gap = self.used + other.used, other.mean - self.mean
        share = other.used / np.maximum(used, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            return Moments(
                used,
                self.mean + gap * share,
                self.squares + other.squares + gap * (gap * share * self.used),
                self.infinite + other.infinite,
                np.maximum(self.largest, other.largest),
                self.magnitude + other.magnitude,
            )

    def mean_and_sd(self) -> tuple[Floats, Floats]:
        spare = np.where((self.used > 1) & (self.infinite == 0), self.used - 1, np.nan)
        mean = np.where(self.used > 0, self.mean + self.infinite, np.nan)
        return mean, np.sqrt(self.squares / spare)
