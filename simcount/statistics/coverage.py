"""How often prediction intervals hold their counts, and at what width."""

import numpy as np

from simcount.arrays import Floats
from simcount.distributions.base import interval_probabilities
from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import PredictedSample, ScoredForecast
from simcount.statistics.rowvalues import RowValues

_DIMS = "procedure level sample"


@statistic("coverage", _DIMS, Needs.INTERVALS, gap=True)
def coverage(scored: ScoredForecast) -> RowValues:
    """Share of counts inside the interval [Q(a/2), Q(1 - a/2)], both ends included."""
    return RowValues(scored.inside)


@statistic("coverage", _DIMS, Needs.INTERVALS)
def miss_below(scored: ScoredForecast) -> RowValues:
    """Share of counts below the interval."""
    return RowValues(scored.where_defined(scored.sample.y < scored.ends[0]))


@statistic("coverage", _DIMS, Needs.INTERVALS)
def miss_above(scored: ScoredForecast) -> RowValues:
    """Share of counts above the interval."""
    return RowValues(scored.where_defined(scored.sample.y > scored.ends[1]))


@statistic("coverage", "procedure level", Needs.INTERVALS | Needs.TRUTH)
def coverage_exact(scored: ScoredForecast) -> RowValues | None:
    """True probability of the interval, on test rows."""
    if not (scored.sample.known and (truth := scored.sample.known.distribution)):
        return None
    levels = len(scored.sample.levels)
    ends = [
        end if end.flat[0] >= 0 else np.zeros(end.shape) for side in scored.ends for end in side
    ]
    found = truth.survey((), ends)
    return RowValues(scored.where_defined(found.at[levels:] - found.below[:levels]))


@statistic("coverage", _DIMS, Needs.INTERVALS)
def coverage_claimed(scored: ScoredForecast) -> RowValues | None:
    """The forecast's own probability of its interval. Discreteness puts it above the level."""
    return None if scored.read.claimed is None else RowValues(scored.read.claimed)


@statistic("coverage", _DIMS, Needs.PIT)
def coverage_randomized(scored: ScoredForecast) -> RowValues | None:
    """Share of [F(y - 1), F(y)] that lies in [a/2, 1 - a/2]. For a true forecast its expectation
    is exactly the level, so discreteness cannot hide a fault."""
    if (below := scored.pit_cdf) is None:
        return None
    levels = scored.sample.levels
    return RowValues(below((1 + levels) / 2) - below((1 - levels) / 2))


@statistic("coverage", "level", Needs.TRUTH, per_model=False)
def coverage_oracle(sample: PredictedSample) -> RowValues | None:
    """True probability of the true distribution's own interval, on test rows."""
    if not (sample.known and (truth := sample.known.distribution)):
        return None
    levels = sample.measures.levels
    found = truth.survey(interval_probabilities(levels), ())
    return RowValues(found.at[len(levels) :] - found.below[: len(levels)])


@statistic("coverage", _DIMS, Needs.INTERVALS, heavy=True)
def width(scored: ScoredForecast) -> RowValues:
    """Upper end minus lower end."""
    lower, upper = scored.ends
    return RowValues(upper - lower)


@statistic("coverage", _DIMS, Needs.INTERVALS, heavy=True)
def interval_score(scored: ScoredForecast) -> RowValues:
    """The Winkler score: the width plus 2/a times the distance of a miss. Lower is better."""
    (lower, upper), y = scored.ends, scored.sample.y
    score: Floats = np.abs(np.minimum(np.maximum(y, lower), upper) - y)
    score *= 2 / (1 - scored.sample.levels)
    score += upper - lower
    return RowValues(score)


@statistic("limits", _DIMS, Needs.UPPER_LIMITS)
def limit_coverage(scored: ScoredForecast) -> RowValues | None:
    """Share of counts at or below the one-sided upper limit Q(level)."""
    return None if scored.read.limit is None else RowValues(scored.sample.y <= scored.read.limit)


@statistic("limits", _DIMS, Needs.PIT)
def limit_coverage_randomized(scored: ScoredForecast) -> RowValues | None:
    """Share of [F(y - 1), F(y)] that lies below the level."""
    return None if scored.pit_cdf is None else RowValues(scored.pit_cdf(scored.sample.levels))


@statistic("limits", _DIMS, Needs.UPPER_LIMITS, heavy=True)
def upper_limit(scored: ScoredForecast) -> RowValues | None:
    """The one-sided upper limit Q(level)."""
    return None if scored.read.limit is None else RowValues(scored.read.limit)
