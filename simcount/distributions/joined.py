"""Forecasts of consecutive runs of rows, as one."""

from collections.abc import Sequence

import numpy as np

from simcount.arrays import Floats
from simcount.distributions.base import Distribution


class Joined(Distribution):
    """Each part is a batch of one. The parts are taken to be independent."""

    def __init__(self, parts: Sequence[Distribution]) -> None:
        self._parts, self.mean = parts, np.hstack([part.mean for part in parts])
        self._ends = np.cumsum([part.mean.shape[1] for part in parts])[:-1]

    def _each(self, method: str, questions: Floats) -> Floats:
        pairs = zip(self._parts, np.split(questions, self._ends, axis=2), strict=True)
        return np.concatenate([getattr(part, method)(own) for part, own in pairs], axis=2)

    def cdf(self, counts: Floats) -> Floats:
        return self._each("cdf", counts)

    def quantile(self, probabilities: Floats) -> Floats:
        return self._each("quantile", probabilities)

    def variance(self) -> Floats:
        return np.hstack([part.variance() for part in self._parts])
