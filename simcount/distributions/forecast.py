"""The public face of a distribution: one set of rows, with numpy's broadcasting."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from simcount import limits
from simcount.arrays import Floats, Ints, dense
from simcount.config.schema import check_level
from simcount.data.arguments import (
    AMOUNT,
    NOT_NEGATIVE,
    NUMBER,
    PROBABILITY,
    SIZE,
    as_array,
    as_codes,
    as_generator,
    as_numbers,
    as_whole,
    refuse_other_order,
    shared_index,
)
from simcount.data.frames import refuse_bad_counts
from simcount.distributions.base import Distribution, IntervalsOnly
from simcount.distributions.foreign import CountDistribution, Foreign
from simcount.distributions.given import quantiles_of, row_labels, samples_of
from simcount.distributions.mixture import Mixture
from simcount.errors import InputError, suggestion
from simcount.notebook import as_html

SIDES = ("both", "upper", "lower")
_ROWS_DISPLAYED = 20


class Excess(NamedTuple):
    """How unusual the counts that came are."""

    excess: Any  # y - m
    p_at_least: Any  # P(Y >= y)
    p_at_most: Any  # P(Y <= y)


class Forecast:
    """A distribution of counts for each row.

    Built from numbers it is negative binomial, with variance mean + mean^2 / size. The default
    size, inf, is the Poisson. `log_mean_se` is used by `mean_interval` alone.

    >>> forecast = Forecast(mean=2, size=2)
    >>> forecast.pmf([0, 1, 2]).round(4)
    array([0.25  , 0.25  , 0.1875])
    >>> [int(end) for end in forecast.interval(0.95)]
    [0, 7]
    """

    distribution: Distribution
    shape: tuple[int, ...]
    groups: pd.Index | None = None  # of a total by group, its labels
    index: pd.Index | None = None  # the rows' labels, where they came from pandas

    def __init__(
        self, mean: ArrayLike, size: ArrayLike = math.inf, log_mean_se: ArrayLike = 0
    ) -> None:
        self.index = shared_index({"mean": mean, "size": size, "log_mean_se": log_mean_se})
        mean, size = as_numbers(mean, "A mean", AMOUNT), as_numbers(size, "A size", SIZE)
        error = as_numbers(log_mean_se, "A standard error", NOT_NEGATIVE)
        limits.SUPPORT.check(mean.max(initial=0), "mean")
        try:
            self.shape = np.broadcast(mean, size, error).shape
        except ValueError as mismatch:
            raise InputError(f"The means and sizes do not match: {mismatch}") from None
        by_row = np.empty((3, *self.shape))
        by_row[0], by_row[1], by_row[2] = mean, 1 / size, error
        mean, dispersion, error = by_row.reshape(3, 1, math.prod(self.shape))
        self.distribution, self._errors = Mixture.of(mean, row_dispersion=dispersion), error[0]

    @classmethod
    def wrap(cls, distribution: Distribution, shape: tuple[int, ...] | None = None) -> Self:
        """Around a batch of one replicate."""
        forecast = cls.__new__(cls)
        forecast.distribution = distribution
        forecast.shape = distribution.mean.shape[1:] if shape is None else shape
        forecast._errors = np.zeros(distribution.mean.size)
        return forecast

    @classmethod
    def from_distribution(cls, distribution: CountDistribution) -> Self:
        """From anything with `mean()` and `cdf(k)`, such as a frozen scipy distribution.

        Its totals take the rows to be independent.

        >>> from scipy.stats import binom
        >>> Forecast.from_distribution(binom([10, 20], 0.5)).quantile(0.5)
        array([ 5., 10.])
        """
        forecast = cls.wrap(Foreign(distribution), np.shape(distribution.mean()))
        # A frozen scipy distribution keeps its parameters as they were given.
        given = [*getattr(distribution, "args", ()), *getattr(distribution, "kwds", {}).values()]
        forecast.index = shared_index({f"parameter {i}": v for i, v in enumerate(given, 1)})
        return forecast

    @classmethod
    def from_samples(cls, draws: ArrayLike) -> Self:
        """From draws of the counts, as (draws, rows). P(Y = k) is the share of draws that are k.

        Each draw is one joint outcome, so a total's draws are the sums of the rows' draws.

        >>> forecast = Forecast.from_samples([[0, 1], [1, 3], [1, 4], [6, 8]])
        >>> forecast.mean, forecast.pmf(1), float(forecast.total().quantile(0.75))
        (array([2., 4.]), array([0.5 , 0.25]), 5.0)
        """
        numbers, index = as_numbers(draws, "The draws"), row_labels(draws)
        forecast = cls.wrap(samples_of(numbers, index), numbers.shape[1:])
        forecast.index = index
        return forecast

    @classmethod
    def from_quantiles(cls, probabilities: ArrayLike, values: ArrayLike) -> Self:
        """From quantiles, as (probabilities, rows). They may be tied, and need not be whole.

        They are those of an amount X that rounds to the count: P(Y <= k) = P(X <= k + 1/2).
        Between and beyond them, the normal score is linear in sqrt(X + 1/2). Totals take the rows
        to be independent.

        >>> forecast = Forecast.from_quantiles([0.05, 0.5, 0.95], [[0, 11.2], [0, 20], [2, 31.7]])
        >>> forecast.interval(0.9)
        (array([ 0., 11.]), array([ 2., 32.]))
        """
        numbers, index = as_numbers(values, "The quantiles"), row_labels(values)
        forecast = cls.wrap(quantiles_of(probabilities, numbers, index), numbers.shape[1:])
        forecast.index = index
        return forecast

    def _shaped(self, values: Floats) -> Any:
        return values.reshape(self.shape).copy()[()]

    def _at(self, values: Floats, method: Callable[[Floats], Floats]) -> Any:
        """Broadcast against the rows. Axes along which the rows repeat become the questions."""
        if values.shape == self.shape and values.size:
            return method(dense(values.reshape(1, 1, -1))).reshape(self.shape)[()]
        try:
            shape = np.broadcast_shapes(values.shape, self.shape)
        except ValueError:
            raise InputError(
                f"Values of shape {values.shape} do not broadcast against a forecast of shape "
                f"{self.shape}. For every value at every row, give a column: values[:, None]."
            ) from None
        if math.prod(shape) == 0:
            return np.empty(shape)
        own = (1,) * (len(shape) - len(self.shape)) + self.shape
        order = sorted(range(len(shape)), key=lambda axis: own[axis] > 1)
        questions = np.broadcast_to(values, shape).transpose(order)
        answers = method(dense(questions.reshape(-1, 1, math.prod(own))))
        return answers.reshape(questions.shape).transpose(np.argsort(order))[()]

    def _at_counts(
        self, k: ArrayLike, method: Callable[[Floats], Floats], below: float, beyond: float
    ) -> Any:
        refuse_other_order(k, self.index, "the counts")
        k = as_numbers(k, "A count", NUMBER)
        if k.min(initial=0) >= 0 and k.max(initial=0) <= 1e100:
            return self._at(np.floor(k), method)
        inside = self._at(np.floor(k.clip(0, 1e100)), method)
        return np.where(k < 0, below, np.where(k > 1e100, beyond, inside))[()]

    @property
    def mean(self) -> Any:
        """m = exposure * exp(x'b) under every procedure. Averaging over draws would inflate it."""
        return self._shaped(self.distribution.mean)

    @property
    def variance(self) -> Any:
        """E (Y - m)^2.

        >>> float(Forecast(2, size=2).variance)
        4.0
        """
        return self._shaped(self.distribution.variance())

    def _log_mean_errors(self) -> Floats:
        return self._errors

    @property
    def log_mean_se(self) -> Any:
        """The standard error of log m, sqrt(x' V x)."""
        return self._shaped(self._log_mean_errors())

    def mean_interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """A confidence interval for the mean. It is far too narrow for a count.

        A fit's forecast uses its `inference`. Otherwise it is m * exp(+-z * se).

        >>> [round(float(end), 1) for end in Forecast(10, log_mean_se=0.1).mean_interval(0.95)]
        [8.2, 12.2]
        """
        factor = np.exp(ndtri((1 + check_level(level)) / 2) * self.log_mean_se)
        return self.mean / factor, self.mean * factor

    def logpmf(self, k: ArrayLike) -> Any:
        """log P(Y = k).

        >>> round(float(Forecast(2.5).logpmf(150)), 4)
        -470.0765
        """
        logs = self._at_counts(k, self.distribution.logpmf, -np.inf, -np.inf)
        k = as_numbers(k, "A count")
        return np.where(np.floor(k) == k, logs, -np.inf)[()]

    def pmf(self, k: ArrayLike) -> Any:
        """P(Y = k).

        >>> Forecast(2.2).pmf([0, 1, 2]).round(4)
        array([0.1108, 0.2438, 0.2681])
        """
        return np.exp(self.logpmf(k))

    def cdf(self, k: ArrayLike) -> Any:
        """P(Y <= k).

        >>> Forecast(2, size=2).cdf([6, 7]).round(4)
        array([0.9648, 0.9805])
        """
        return self._at_counts(k, lambda counts: self.distribution.tails(counts)[0], 0, 1)

    def sf(self, k: ArrayLike) -> Any:
        """P(Y > k), which keeps its digits where 1 - cdf would not.

        >>> f"{Forecast(2.5).sf(30):.3e}"
        '2.348e-23'
        """
        return self._at_counts(k, lambda counts: self.distribution.tails(counts)[1], 1, 0)

    def quantile(self, p: ArrayLike) -> Any:
        """The smallest count k with P(Y <= k) >= p.

        >>> Forecast([2, 20]).quantile(0.5)
        array([ 2., 20.])
        """
        refuse_other_order(p, self.index, "the probabilities")
        p = as_numbers(p, "A probability", PROBABILITY)
        inside = self._at(np.where((p > 0) & (p < 1), p, 0.5), self.distribution.quantile)
        return np.where(p == 0, 0, np.where((p == 1) & (self.mean > 0), np.inf, inside))[()]

    def interval(self, level: float = 0.95, side: str = "both") -> tuple[Any, Any]:
        """The prediction interval for a count, [Q(a/2), Q(1 - a/2)] with a = 1 - level.

        Both ends are included, so it holds at least `level` of the forecast's probability. With
        `side` "upper" it is [0, Q(level)], and with "lower" it is [Q(a), inf].

        >>> Forecast([2, 20]).interval(0.9)
        (array([ 0., 13.]), array([ 5., 28.]))
        >>> Forecast([2, 20]).interval(0.9, side="upper")
        (array([0., 0.]), array([ 4., 26.]))
        """
        check_level(level)
        if side not in SIDES:
            raise InputError(f"There is no side {side!r}. {suggestion(side, SIDES)}")
        if side == "upper":
            return np.zeros(self.shape)[()], self.quantile(level)
        if side == "lower":
            return self.quantile(1 - level), np.full(self.shape, np.inf)[()]
        if isinstance(self.distribution, IntervalsOnly) and (
            why := self.distribution.why_not(level)
        ):
            raise InputError(why)
        lower, upper = self.distribution.interval([level])
        return self._shaped(lower), self._shaped(upper)

    def excess(self, counts: ArrayLike) -> Excess:
        """How unusual these counts are: y - m, P(Y >= y) and P(Y <= y), for each row or total.

        A missing count gives NaN, and so does a forecast that has only intervals. Among n draws the
        count is ranked as one more, so neither chance is below 1 / (n + 1).

        >>> [round(float(figure), 4) for figure in Forecast(2.5).excess(7)]
        [4.5, 0.0142, 0.9958]
        """
        refuse_other_order(counts, self.index, "the counts")
        given = as_array(counts, "The counts", gaps=True).astype(np.float64)
        if given.shape != self.shape:
            raise InputError(
                f"The counts have shape {given.shape}, but the forecast has {self.shape}."
            )
        y = np.where(np.isnan(given), 0, given).reshape(1, -1)
        refuse_bad_counts(y[0], pd.RangeIndex(y.size), "counts")
        at_least = at_most = np.full(self.shape, np.nan)
        if not isinstance(self.distribution, IntervalsOnly):
            law, y = Forecast.wrap(self.distribution.reference(y), self.shape), self._shaped(y)
            at_least, at_most = law.sf(y - 1), law.cdf(y)
        return Excess(given - self.mean, at_least + 0 * given, at_most + 0 * given)

    def sample(self, size: int | tuple[int, ...] = (), seed: Any = None) -> Any:
        """Random counts, of shape size + the forecast's shape. `seed` may be a numpy Generator.

        The rows of each draw share one set of parameters. To draw their sum, sample `total()`:
        with many terms, the allowances that suit each row add up to too much.

        >>> Forecast([2, 20]).sample(1000, seed=1).shape
        (1000, 2)
        """
        size = tuple(as_whole(n, "size", 0) for n in as_array(size, "size").ravel().tolist())
        counts = self.distribution.sample(as_generator(seed), math.prod(size))
        if not counts.max(initial=0) < 2**63:
            raise InputError(f"A draw of {counts.max():.3g} is too large for a 64-bit count.")
        return counts.astype(np.int64).reshape(size + self.shape)[()]

    def total(self, by: ArrayLike | None = None) -> Forecast:
        """The forecast of the sum over all rows, or over each group of rows with one label in `by`.

        Parameter uncertainty is shared by the rows. The labels, sorted, are the result's `groups`.

        >>> [int(end) for end in Forecast([2, 3.5, 4.5]).total().interval(0.95)]
        [4, 17]
        """
        rows = self.distribution.mean.size
        groups, labels = [np.arange(rows)], None
        if by is not None:
            refuse_other_order(by, self.index, "`by`")
            codes, labels = as_codes(by, "`by`")
            if len(codes) != rows:
                raise InputError(f"`by` must give a label for each of the {rows} rows.")
            groups = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
        distribution = self.distribution.total(None if by is None else groups)
        if distribution is None:
            raise InputError("This forecast treats rows one at a time, so it has no total.")
        total = self._as_total(distribution, groups)
        total.shape = () if by is None else total.shape
        total.groups = total.index = labels
        return total

    def _as_total(self, distribution: Distribution, groups: list[Ints]) -> Forecast:
        total = Forecast.wrap(distribution)
        # Errors that were given as numbers have no known covariance.
        total._errors[:] = np.nan if self._errors.any() else 0
        return total

    def _repr_html_(self) -> str:
        rows = math.prod(self.shape)
        columns = {"mean": self.mean}
        # Some forecasts have only intervals, and not at every level.
        with contextlib.suppress(InputError):
            columns["sd"] = np.sqrt(self.variance)
        with contextlib.suppress(InputError):
            columns["2.5%"], columns["97.5%"] = self.interval(0.95)
        labels = self.index if self.groups is None else self.groups
        table = pd.DataFrame({name: np.ravel(values) for name, values in columns.items()})
        if labels is not None and len(labels) == rows:
            table.index = labels
        below = [f"These are the first {_ROWS_DISPLAYED} of {rows:,} rows."]
        return as_html(
            ["Forecast"], table.head(_ROWS_DISPLAYED), below if rows > _ROWS_DISPLAYED else []
        )

    def __repr__(self) -> str:
        return f"Forecast(mean={np.array2string(np.asarray(self.mean), precision=4, threshold=6)})"
