"""What statistics are computed from: counts, what a model expected, and what a forecast said."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from simcount.arrays import AnyArray, Bools, Floats, Ints, consecutive
from simcount.config.settings import Measures
from simcount.distributions.base import (
    Distribution,
    IntervalsOnly,
    interval_probabilities,
    share_below,
)
from simcount.distributions.joined import Joined
from simcount.distributions.mixture import single_dispersion
from simcount.models.base import Fitted
from simcount.models.rows import Rows, sum_by
from simcount.statistics.declare import Needs


@dataclass(frozen=True)
class Known:
    """What a simulation knows about one sample."""

    mean: Floats | None
    find_distribution: Callable[[], Distribution | None]  # few statistics need it
    # From the training truth: the value of each of the study's terms in this model, and 1/size.
    coefficients: Floats  # (terms, replicates), since beside center(x) they differ by replicate
    dispersion: float
    terms: list[int]  # which of the study's terms the model's columns are
    hypotheses: Sequence[list[int]] = ()  # the columns that each tests, if the model has them

    @property
    def distribution(self) -> Distribution | None:
        return self.find_distribution()


class Estimation(NamedTuple):
    """Which fit forecast some of the rows, so that tests can allow for its error."""

    fits: Fitted
    rows: Rows
    # Fitting to the very rows that are checked shrinks their discrepancies instead. To first
    # order so does cross-validation, whose folds' errors cancel.
    kind: Literal["held out", "in sample", "cross-validated"]


class Reported(NamedTuple):
    """What a user's own model says of its coefficients, as (replicates, its terms)."""

    coef: Floats
    se: Floats
    cov: Floats  # (replicates, terms, terms)


@dataclass(frozen=True)
class PredictedSample:
    """One sample's counts, beside what one model expected. Arrays are (replicates, rows)."""

    measures: Measures
    y: Floats
    mean: Floats
    exposure: Floats
    dispersion: Floats | None = None  # broadcasts against the means; None unless negative binomial
    estimation: Sequence[Estimation] = ()  # of consecutive runs of rows
    strata: tuple[Ints, int] | None = None
    known: Known | None = None
    reported: Reported | None = None
    cluster: Ints | None = None  # codes, where rows are not independent
    # Means to rank rows by, where those of different folds are not on one footing.
    comparable_mean: Floats | None = None
    # For the tests, where no fit is known. It is a batch of one.
    forecast: Distribution | None = None
    _computed: dict[Any, Any] = field(default_factory=dict, init=False)

    @classmethod
    def as_given(
        cls, measures: Measures, y: Floats, forecasts: Sequence[Distribution], **others: Any
    ) -> PredictedSample:
        """By forecasts of consecutive runs of rows, which come with no fit that is known."""
        forecast = forecasts[0] if len(forecasts) == 1 else Joined(forecasts)
        sizes = [one for one in map(single_dispersion, forecasts) if one is not None]
        dispersion = np.hstack(sizes) if len(sizes) == len(forecasts) else None
        return cls(measures, y, forecast.mean, dispersion=dispersion, forecast=forecast, **others)

    @classmethod
    def unpredicted(
        cls, measures: Measures, y: Floats, known: Known, reported: Reported | None = None
    ) -> PredictedSample:
        """For the statistics of the truth or of coefficients, which read no mean."""
        blank = np.broadcast_to(np.nan, y.shape)
        return cls(measures, y, blank, blank, known=known, reported=reported)

    def once[Value](self, compute: Callable[[PredictedSample], Value]) -> Value:
        """Share one computation between statistics."""
        if compute not in self._computed:
            self._computed[compute] = compute(self)
        return cast(Value, self._computed[compute])

    @cached_property
    def levels(self) -> Floats:
        return np.array(self.measures.levels)[:, None, None]

    @property
    def runs(self) -> list[tuple[Estimation, slice]]:
        """Each fit, and where the rows that it forecast lie."""
        places = consecutive(one.rows.exposure.shape[1] for one in self.estimation)
        return list(zip(self.estimation, places, strict=True))

    @property
    def ranking(self) -> Floats:
        return self.mean if self.comparable_mean is None else self.comparable_mean

    @cached_property
    def groups(self) -> tuple[Ints, int]:
        """Equal-count groups by the mean. Tied rows all join the lowest group that has any."""
        groups, rows = self.measures.groups, self.mean.shape[1]
        cuts = np.sort(self.ranking, axis=1)[:, -(-np.arange(1, groups) * rows // groups) - 1]
        codes = np.zeros(self.mean.shape, np.int16)
        for cut in cuts.T:
            codes += self.ranking > cut[:, None] * (1 + 1e-10)
        return codes.astype(np.int64), groups

    @cached_property
    def in_category(self) -> Bools:
        """(categories, replicates, rows)."""
        reached = self.y >= np.array([*self.measures.categories, np.inf])[:, None, None]
        return reached[:-1] & ~reached[1:]


@dataclass
class Readings:
    """What a forecast says about each row. Whatever was not asked, or it cannot say, is None."""

    lower: Floats | None = None  # (levels, replicates, rows)
    upper: Floats | None = None
    claimed: Floats | None = None
    limit: Floats | None = None
    under_edge: Floats | None = None  # (categories, replicates, rows): P(Y < edge)
    below: Floats | None = None  # (replicates, rows): P(Y < y)
    at: Floats | None = None
    rps: Floats | None = None
    logpmf: Floats | None = None
    variance: Floats | None = None

    @classmethod
    def of(cls, forecast: Distribution, y: Floats, measures: Measures, needs: Needs) -> Readings:
        """One pass over the forecast serves every statistic."""
        levels, read = measures.levels, cls()
        if isinstance(forecast, IntervalsOnly):
            read.lower, read.upper = forecast.interval(levels)
            return read
        ends = interval_probabilities(levels) if Needs.INTERVALS in needs else []
        limits = levels if Needs.UPPER_LIMITS in needs else []
        edges = [float(edge) for edge in measures.categories] if Needs.EDGES in needs else []
        observed = [y] if needs & (Needs.PIT | Needs.RPS) else []
        if not (ends or limits or edges or observed):
            return read
        found = forecast.approximate().survey(
            ends + limits, [*edges, *observed], rps=Needs.RPS in needs
        )
        if ends:
            lower, upper = slice(len(levels)), slice(len(levels), len(ends))
            read.lower, read.upper = found.counts[lower], found.counts[upper]
            read.claimed = found.at[upper] - found.below[lower]
        if limits:
            read.limit = found.counts[len(ends) :][: len(limits)]
        if edges:
            read.under_edge = found.below[len(ends) + len(limits) :][: len(edges)]
        if observed:
            read.below, read.at = found.below[-1], found.at[-1]
            if (reference := forecast.reference(y)) is not forecast:
                read.below, read.at = reference.below(y[None])[0], reference.cdf(y[None])[0]
        if Needs.RPS in needs:
            read.rps = found.rps[0]
            read.logpmf, read.variance = forecast.scored(y, found.at[-1] - found.below[-1])
        return read

    @classmethod
    def joined(cls, parts: list[Readings]) -> Readings:
        columns = ([getattr(part, entry.name) for part in parts] for entry in fields(cls))
        return cls(
            *(
                None if any(c is None for c in column) else np.concatenate(column, -1)
                for column in columns
            )
        )


@dataclass
class ScoredForecast:
    """One procedure's forecast of a sample, read at the counts that came."""

    sample: PredictedSample
    read: Readings
    forecasts: list[Distribution]  # of consecutive runs of rows: one, or one for each fold

    @classmethod
    def of(
        cls, sample: PredictedSample, forecasts: list[Distribution], needs: Needs
    ) -> ScoredForecast:
        runs = consecutive(forecast.mean.shape[1] for forecast in forecasts)
        parts = [
            Readings.of(forecast, sample.y[:, rows], sample.measures, needs)
            for forecast, rows in zip(forecasts, runs, strict=True)
        ]
        return cls(sample, Readings.joined(parts) if len(parts) > 1 else parts[0], forecasts)

    @cached_property
    def ends(self) -> tuple[Floats, Floats]:
        assert self.read.lower is not None and self.read.upper is not None
        return self.read.lower, self.read.upper

    def where_defined(self, hits: AnyArray) -> AnyArray:
        """A conformal forecast may have no interval at some levels."""
        if self.read.claimed is not None:
            return hits
        return np.where(np.isnan(self.ends[1]), np.nan, hits)

    @cached_property
    def inside(self) -> AnyArray:
        lower, upper = self.ends
        return self.where_defined((lower <= self.sample.y) & (self.sample.y <= upper))

    @cached_property
    def pit_cdf(self) -> Callable[[float | Floats], Floats] | None:
        below, at = self.read.below, self.read.at
        return None if below is None or at is None else share_below(below, at)

    def totals(self, within: tuple[Ints, int] | None = None) -> Totals | None:
        """For each fold, the total of its rows, or of its rows in each group."""
        parts = []
        runs = consecutive(forecast.mean.shape[1] for forecast in self.forecasts)
        for forecast, rows in zip(self.forecasts, runs, strict=True):
            y, groups = self.sample.y[:, rows], None
            observed = y.sum(axis=1, keepdims=True)
            if within:
                codes = within[0][:, rows]
                groups = [codes == group for group in range(within[1])]
                present = sum_by(codes, np.ones(y.shape), within[1]) > 0
                observed = np.where(present, sum_by(codes, y, within[1]), np.nan)
            if (total := forecast.total(groups)) is None:
                return None
            lower, upper = total.approximate().interval(self.sample.measures.levels)
            parts.append((lower, upper, total.mean, observed))
        return Totals(*(np.stack(values, axis=-1) for values in zip(*parts, strict=True)))

    @cached_property
    def whole_totals(self) -> Totals | None:
        totals = self.totals()
        return totals and Totals(*(values[..., 0, :] for values in totals))


class Totals(NamedTuple):
    """Each ends in (replicates, groups, folds), with no groups for the whole sample's."""

    lower: Floats  # levels come first
    upper: Floats
    predicted: Floats
    observed: Floats

    @property
    def covered(self) -> Bools:
        return (self.lower <= self.observed) & (self.observed <= self.upper)
