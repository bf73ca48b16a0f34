"""A forecast that is given as some of its quantiles.

The quantiles are taken as those of a continuous amount, which is rounded to give the count. So
whole ones come back as they were given. Between and beyond them the normal score is linear in the
amount's square root, as it nearly is for a Poisson count, which makes the upper tail exponential.
"""

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from simcount.arrays import Floats, Ints
from simcount.distributions.base import CountFunction, Distribution, Groups
from simcount.distributions.convolution import IndependentTotal

# A tail continues the line through the last quantile and the one about this many sd before it.
_TAIL_BASE = 1.0
# Between two quantiles the line is taken to miss the cdf by at most this share of what it could.
_SHAPE_ERROR = 0.2


def _root(amount: Floats) -> Floats:
    return np.sqrt(amount + 0.5)


def _tail_slope(scores: Floats, values: Floats) -> Floats:
    """The root's rise for each unit of normal score, at the end that is given first."""
    inner = 1 + np.abs(np.abs(scores[1:] - scores[0]) - _TAIL_BASE).argmin()
    low, high = np.sort(values[[0, inner]], axis=0)
    # Tied quantiles may be nearly a count apart.
    return (_root(np.maximum(high, low + 1)) - _root(low)) / abs(scores[inner] - scores[0])


class Quantiles(Distribution):
    """A batch of one. `values` is (probabilities, rows), and both increase."""

    def __init__(self, probabilities: Floats, values: Floats) -> None:
        self.probabilities, self.values = probabilities, values
        scores, roots = ndtri(probabilities), _root(values)
        lower, upper = _tail_slope(scores, values), _tail_slope(scores[::-1], values[::-1])
        # One more knot on each side carries the tail's line.
        self._scores = np.r_[scores[0] - 1, scores, scores[-1] + 1]
        self._roots = np.vstack([roots[0] - lower, roots, roots[-1] + upper])
        # Finding the mean needs its shape.
        self.mean = np.zeros((1, values.shape[1]))
        self.mean = self.expectation(lambda count, below, at: count)

    def _passed(self, counts: Floats) -> Ints:
        """How many of the given quantiles round to this count or less."""
        edge = counts + 0.5
        passed = np.zeros(np.broadcast_shapes(counts.shape, self.mean.shape), np.int16)
        for value in self.values:
            passed += value <= edge
        return passed.astype(np.int64)

    def _ends(self, segment: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """The score and the root where a segment starts, and how far each rises along it."""
        rows = np.arange(self.mean.size)
        root, score = self._roots[segment, rows], self._scores[segment]
        return score, root, self._scores[segment + 1] - score, self._roots[segment + 1, rows] - root

    def _score(self, counts: Floats) -> Floats:
        """The normal score of P(Y <= count)."""
        score, root, score_rise, root_rise = self._ends(self._passed(counts))
        return score + (_root(counts + 0.5) - root) * score_rise / root_rise.clip(1e-12)

    def cdf(self, counts: Floats) -> Floats:
        return ndtr(self._score(counts))

    def tails(self, counts: Floats) -> tuple[Floats, Floats]:
        score = self._score(counts)
        return ndtr(score), ndtr(-score)

    def quantile(self, probabilities: Floats) -> Floats:
        # (1 - 0.95) / 2 is not quite 0.025, which matters where an amount ends in .5.
        segment = np.searchsorted(self.probabilities, probabilities - 1e-12)
        score, root, score_rise, root_rise = self._ends(segment)
        root = root + (ndtri(probabilities) - score) * root_rise / score_rise
        return np.ceil(root.clip(0) ** 2 - 1 - 1e-9).clip(0) + 0.0

    def logpmf(self, counts: Floats, mass: Floats | None = None) -> Floats:
        """In logs, so that a count far beyond the quantiles has a finite score."""
        high = self._score(counts)
        low = np.where(counts > 0, self._score(np.maximum(counts - 1, 0)), -np.inf)
        larger = log_ndtr(np.where(low > 0, -low, high))
        smaller = log_ndtr(np.where(low > 0, -high, low))
        return larger + np.log(-np.expm1(np.minimum(smaller - larger, -1e-300)))

    def total(self, groups: Groups | None = None) -> Distribution:
        return IndependentTotal(self, groups)

    def cdf_bounds(self, counts: Floats) -> tuple[Floats, Floats]:
        known, passed = np.r_[0, self.probabilities, 1], self._passed(counts)
        return known[passed], known[passed + 1]

    def leeway(self, function: CountFunction) -> Floats:
        """Summing by parts: each step of the function times the doubt in the cdf there.

        Rounding leaves half a count's probability in doubt, and the curve's shape a little more.
        """

        def segments(knots: Floats, cdf: Floats) -> Floats:
            below, (least, most) = self.below(knots), self.cdf_bounds(knots)
            room = np.maximum(cdf - least, most - cdf)
            shape = np.minimum(_SHAPE_ERROR * room, np.minimum(cdf, 1 - cdf))
            doubt = np.minimum(room, (cdf - below) / 2 + shape)
            return np.abs(np.diff(function(knots, below, cdf), axis=0)) * doubt[:-1]

        return self._sum_over_bulk(segments)
