"""A forecast that is given as draws of the counts."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from simcount.arrays import Floats
from simcount.distributions.base import Distribution, Groups
from simcount.distributions.mixture import Mixture
from simcount.distributions.sampled import Empirical
from simcount.distributions.total import group_sums

_COUNTS_AT_ONCE = 2**20
_ENOUGH_DRAWS = 400


def thinned(draws: Floats) -> Floats:
    """Enough to test by. Successive draws of a chain are alike, so they come from all along it."""
    return draws[:: -(-len(draws) // _ENOUGH_DRAWS)]


class Samples(Empirical):
    """A batch of one. Each draw is one joint outcome of all the rows."""

    def __init__(self, draws: Floats) -> None:
        self.draws, self.mean = draws, draws.mean(axis=0, keepdims=True)
        self._sorted = np.sort(np.ascontiguousarray(draws.T), axis=1)

    def pieces(self) -> Iterator[tuple[int, slice, Floats]]:
        step = max(1, _COUNTS_AT_ONCE // len(self.draws))
        for start in range(0, len(self._sorted), step):
            yield 0, slice(start, start + step), self._sorted[start : start + step]

    def cdf(self, counts: Floats) -> Floats:
        """By bisection in all the rows at once."""
        rows, draws = self._sorted.shape
        before = np.arange(rows) * draws - 1
        reached = np.zeros(np.broadcast_shapes(counts.shape, self.mean.shape), np.int64)
        for bit in reversed(range(draws.bit_length())):
            further = np.minimum(reached + 2**bit, draws)
            reached = np.where(self._sorted.take(before + further) <= counts, further, reached)
        return reached / draws

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        return self.draws[rng.integers(len(self.draws), size=size), None]

    def total(self, groups: Groups | None = None) -> Distribution:
        return Samples(group_sums(self.draws, groups or [np.arange(self.mean.size)]))

    def reference(self, y: Floats) -> Distribution:
        """If the forecast is right, the count is one more draw. Given them all, it is then equally
        likely to be any of them, however few they are."""
        return Samples(np.vstack([self.draws, y]))

    @cached_property
    def _unseen(self) -> Floats:
        """Good and Turing's chance that a new draw repeats none: the share that came only once."""
        differs = np.pad(np.diff(self._sorted, axis=1) > 0, ((0, 0), (1, 1)), constant_values=True)
        once = (differs[:, :-1] & differs[:, 1:]).sum(axis=1)
        return (once + 1) / (len(self.draws) + 1)

    def scored(self, y: Floats, mass: Floats) -> tuple[Floats, Floats]:
        """The draws' own shares would score infinity at the first count that was never drawn. So
        the chance of such counts goes to a negative binomial with the draws' moments."""
        mean, variance = np.maximum(self.mean, 0.5 / len(self.draws)), self.variance()
        smooth = Mixture.of(mean, row_dispersion=(variance - mean).clip(0) / mean**2)
        with np.errstate(divide="ignore"):
            drawn = np.log((1 - self._unseen) * mass)
        logpmf = np.logaddexp(drawn, np.log(self._unseen) + smooth.logpmf(y[None])[0])
        return logpmf, variance + self._unseen * (smooth.variance() - variance)
