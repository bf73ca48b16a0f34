"""What every batch of count distributions can do.

A subclass supplies `cdf` and gets the rest, or overrides whatever it can do better. Arguments
and results have the shape (questions, replicates, rows). Counts are whole and not negative, and
probabilities lie strictly between 0 and 1.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from simcount.arrays import Bools, Floats, Ints
from simcount.errors import InputError
from simcount.kernels.forecasting.questions import Survey

TIE = 1e-12
Questions = Sequence[Floats | float] | Floats
# Each group of rows is their positions, or a mask over (replicates, rows) where those vary.
Groups = Sequence[Ints | Bools]
# A function of a count, of P(Y < count) and of P(Y <= count).
CountFunction = Callable[[Floats, Floats, Floats], Floats]
_KNOTS = 1024
_TAIL = 1e-9


def interval_probabilities(levels: Sequence[float]) -> list[float]:
    """The lower ends' probabilities, then the upper ends'."""
    return [(1 - level) / 2 for level in levels] + [(1 + level) / 2 for level in levels]


def share_below(low: Floats, high: Floats) -> Callable[[float | Floats], Floats]:
    """The cdf of a randomized PIT: the share of [low, high] below a point. No width is a point."""
    inverse_width = 1 / np.maximum(high - low, 1e-300)
    return lambda point: ((point - low) * inverse_width).clip(0, 1)


def blank_survey(
    shape: tuple[int, ...], probabilities: Questions, counts: Questions, rps: bool
) -> Survey:
    asked = len(probabilities)
    at_counts, below, at = np.empty((3, asked + len(counts), *shape))
    out = Survey(np.empty((asked, *shape)), at_counts, below, at, np.empty((int(rps), *shape)))
    for target, questions in ((out.probability, probabilities), (out.counts[asked:], counts)):
        if isinstance(questions, np.ndarray):
            target[:] = questions
        else:
            for position, question in enumerate(questions):
                target[position] = question
    return out


class Distribution(ABC):
    mean: Floats
    quick = False

    @abstractmethod
    def cdf(self, counts: Floats) -> Floats: ...

    def tails(self, counts: Floats) -> tuple[Floats, Floats]:
        """P(Y <= count) and P(Y > count)."""
        cdf = self.cdf(counts)
        return cdf, 1 - cdf

    def below(self, counts: Floats) -> Floats:
        return np.where(counts > 0, self.cdf(np.maximum(counts - 1, 0)), 0)

    def quantile(self, probabilities: Floats) -> Floats:
        """By doubling away from the mean, then bisection."""
        target = probabilities - np.minimum(TIE, 1e-6 * probabilities)
        low, high = np.full(target.shape, -1.0), np.full(target.shape, np.inf)
        count, stride = np.floor(self.mean) + 0 * target, np.ceil(np.sqrt(self.mean + 1))
        while (high - low > 1 + 1e-15 * low).any() and stride.min() < 1e60:
            reached = self.cdf(count) >= target
            low, high = np.where(reached, low, count), np.where(reached, count, high)
            downward = np.maximum(np.ceil((low + high) / 2), high - stride)
            count = np.where(np.isinf(high), low + stride, downward)
            stride = 2 * stride
        return high

    def logpmf(self, counts: Floats, mass: Floats | None = None) -> Floats:
        """`mass` is F(count) - F(count - 1), where that is already known."""
        mass = self.cdf(counts) - self.below(counts) if mass is None else mass
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(mass, 0))

    def survey(self, probabilities: Questions, counts: Questions, rps: bool = False) -> Survey:
        """Quantiles, the cdf around them and around given counts, and the last count's score."""
        out = blank_survey(self.mean.shape, probabilities, counts, rps)
        if len(probabilities):
            out.counts[: len(probabilities)] = self.quantile(out.probability)
        out.below[:], out.at[:] = self.below(out.counts), self.cdf(out.counts)
        if rps:
            out.rps[0] = self._rps(out.counts[-1], out.below[-1], out.at[-1])
        return out

    @cached_property
    def bulk(self) -> Floats:
        """The least and the greatest count that matter."""
        ends = np.array([_TAIL, 1 - _TAIL])[:, None, None] + 0 * self.mean
        return self.quantile(ends)

    def _sum_over_bulk(self, segments: Callable[[Floats, Floats], Floats]) -> Floats:
        """Add up `segments(knots, cdf)`, which gives one value between each pair of knots.

        Every count is a knot where there are few. Otherwise knots thin out geometrically.
        """
        low, high = self.bulk
        steps = int(min(max((high - low).max(), 1), _KNOTS))
        batch = max(1, 2**20 // low.size)
        total = np.zeros(low.shape)
        for start in range(0, steps, batch):
            step = np.arange(start, min(start + batch, steps) + 1)[:, None, None]
            spaced = np.round((low + 1) * ((high + 1) / (low + 1)) ** (step / _KNOTS) - 1)
            knots = np.minimum(np.maximum(low + step, spaced), high)
            total = total + segments(knots, self.cdf(knots)).sum(axis=-3)
        return total

    def _rps(self, count: Floats, below: Floats, at: Floats) -> Floats:
        def squares(knots: Floats, values: Floats) -> Floats:
            """Over the counts in (left, right], with the values linear between knots."""
            left, right, width = values[:-1], values[1:], np.diff(knots, axis=0)
            inner = (right - left) ** 2 * (width - 1 / np.maximum(width, 1)) / 6
            ends = (left**2 * (width - 1) + right**2 * (width + 1)) / 2
            return np.where(width > 0, ends - inner, 0)

        def segments(knots: Floats, cdf: Floats) -> Floats:
            under = squares(np.minimum(knots, count - 1), np.where(knots < count, cdf, below))
            return under + squares(np.maximum(knots, count), 1 - np.where(knots > count, cdf, at))

        low, high = self.bulk
        first = self.cdf(low[None])[0]
        ends = np.where(count > low, first**2, (1 - first) ** 2 + low - count)
        ends += np.where(count > low, (1 - at) ** 2, 0) + np.maximum(count - 1 - high, 0)
        return ends + self._sum_over_bulk(segments)

    def variance(self) -> Floats:
        """The expected squared distance from `mean`."""

        def segments(knots: Floats, cdf: Floats) -> Floats:
            middle, width = (knots[:-1] + knots[1:] + 1) / 2, np.diff(knots, axis=0)
            return np.diff(cdf, axis=0) * ((middle - self.mean) ** 2 + (width**2 - 1) / 12)

        low = self.bulk[0]
        return self.cdf(low[None])[0] * (low - self.mean) ** 2 + self._sum_over_bulk(segments)

    def expectation(self, function: CountFunction) -> Floats:
        """The function may put axes of its own first."""

        def segments(knots: Floats, cdf: Floats) -> Floats:
            middle = (knots[:-1] + knots[1:] + 1) / 2
            return np.diff(cdf, axis=0) * function(middle, cdf[:-1], cdf[1:])

        low = self.bulk[:1]
        first = self.cdf(low)
        return (first * function(low, 0 * first, first)).sum(axis=-3) + self._sum_over_bulk(
            segments
        )

    def reference(self, y: Floats) -> Distribution:
        """What these counts follow if the forecast is right: itself, unless it is mere draws."""
        return self

    def scored(self, y: Floats, mass: Floats) -> tuple[Floats, Floats]:
        """The log probability of these counts and the variance, as scores should take them."""
        return self.logpmf(y[None], mass[None])[0], self.variance()

    def cdf_bounds(self, counts: Floats) -> tuple[Floats, Floats]:
        """The least and the most that the cdf can be, where it was not given in full."""
        cdf = self.cdf(counts)
        return cdf, cdf

    def leeway(self, function: CountFunction) -> Floats:
        """How far the function's expectation may be out for that reason."""
        return np.zeros(self.mean.shape)

    def interval(self, levels: Sequence[float]) -> tuple[Floats, Floats]:
        """The lower and the upper ends, each (levels, replicates, rows)."""
        ends = self.quantile(
            np.array(interval_probabilities(levels))[:, None, None] + 0 * self.mean
        )
        return ends[: len(levels)], ends[len(levels) :]

    def approximate(self) -> Self:
        """A copy that spends all the stated accuracy on speed, as statistics over many rows can."""
        twin = copy.copy(self)
        twin.quick = True
        return twin

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        return self.quantile(np.clip(rng.random((size, *self.mean.shape)), 1e-300, None))

    def total(self, groups: Groups | None = None) -> Distribution | None:
        """The total of all rows, or of each group of rows. None where rows have no joint law."""
        return None


class Surveyed(Distribution):
    """A distribution that answers all its questions in one pass."""

    @abstractmethod
    def answer(self, questions: Survey) -> None: ...

    def survey(self, probabilities: Questions, counts: Questions, rps: bool = False) -> Survey:
        out = blank_survey(self.mean.shape, probabilities, counts, rps)
        self.answer(out)
        return out

    def cdf(self, counts: Floats) -> Floats:
        return self.survey((), counts).at

    def quantile(self, probabilities: Floats) -> Floats:
        return self.survey(probabilities, ()).counts

    def logpmf(self, counts: Floats, mass: Floats | None = None) -> Floats:
        return super().logpmf(counts, self._mass(counts) if mass is None else mass)

    def _mass(self, counts: Floats) -> Floats:
        found = self.survey((), counts)
        return found.at - found.below


class IntervalsOnly(Distribution):
    """A forecast that has intervals but no probabilities."""

    def cdf(self, counts: Floats) -> Floats:
        raise InputError("This procedure gives only intervals. For probabilities, use another.")

    def why_not(self, level: float) -> str | None:
        """The reason why there is no interval at this level, if there is none."""
        return None
