"""How often prediction intervals hold their counts, and at what width."""

import numpy as np

from simcount.arrays import Floats
from simcount.distributions.base import interval_probabilities
from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import Case, Scene
from simcount.statistics.rowvalues import RowValues

_DIMS = "procedure level sample"


@statistic("coverage", _DIMS, Needs.INTERVALS, gap=True)
def coverage(case: Case) -> RowValues:
    """Share of counts inside the interval [Q(a/2), Q(1 - a/2)], both ends included."""
    return RowValues(case.inside)


@statistic("coverage", _DIMS, Needs.INTERVALS)
def miss_below(case: Case) -> RowValues:
    """Share of counts below the interval."""
    return RowValues(case.where_defined(case.scene.y < case.ends[0]))


@statistic("coverage", _DIMS, Needs.INTERVALS)
def miss_above(case: Case) -> RowValues:
    """Share of counts above the interval."""
    return RowValues(case.where_defined(case.scene.y > case.ends[1]))


@statistic("coverage", "procedure level", Needs.INTERVALS | Needs.TRUTH)
def coverage_exact(case: Case) -> RowValues | None:
    """True probability of the interval, on test rows."""
    if not (case.scene.known and (truth := case.scene.known.distribution)):
        return None
    levels = len(case.scene.levels)
    ends = [end if end.flat[0] >= 0 else np.zeros(end.shape) for side in case.ends for end in side]
    found = truth.survey((), ends)
    return RowValues(case.where_defined(found.at[levels:] - found.below[:levels]))


@statistic("coverage", _DIMS, Needs.INTERVALS)
def coverage_claimed(case: Case) -> RowValues | None:
    """The forecast's own probability of its interval. Discreteness puts it above the level."""
    return None if case.read.claimed is None else RowValues(case.read.claimed)


@statistic("coverage", _DIMS, Needs.PIT)
def coverage_randomized(case: Case) -> RowValues | None:
    """Share of [F(y - 1), F(y)] that lies in [a/2, 1 - a/2]. For a true forecast its expectation
    is exactly the level, so discreteness cannot hide a fault."""
    if (below := case.pit_cdf) is None:
        return None
    levels = case.scene.levels
    return RowValues(below((1 + levels) / 2) - below((1 - levels) / 2))


@statistic("coverage", "level", Needs.TRUTH, per_model=False)
def coverage_oracle(scene: Scene) -> RowValues | None:
    """True probability of the true distribution's own interval, on test rows."""
    if not (scene.known and (truth := scene.known.distribution)):
        return None
    levels = scene.measures.levels
    found = truth.survey(interval_probabilities(levels), ())
    return RowValues(found.at[len(levels) :] - found.below[: len(levels)])


@statistic("coverage", _DIMS, Needs.INTERVALS, heavy=True)
def width(case: Case) -> RowValues:
    """Upper end minus lower end."""
    lower, upper = case.ends
    return RowValues(upper - lower)


@statistic("coverage", _DIMS, Needs.INTERVALS, heavy=True)
def interval_score(case: Case) -> RowValues:
    """The Winkler score: the width plus 2/a times the distance of a miss. Lower is better."""
    (lower, upper), y = case.ends, case.scene.y
    score: Floats = np.abs(np.minimum(np.maximum(y, lower), upper) - y)
    score *= 2 / (1 - case.scene.levels)
    score += upper - lower
    return RowValues(score)


@statistic("limits", _DIMS, Needs.UPPER_LIMITS)
def limit_coverage(case: Case) -> RowValues | None:
    """Share of counts at or below the one-sided upper limit Q(level)."""
    return None if case.read.limit is None else RowValues(case.scene.y <= case.read.limit)


@statistic("limits", _DIMS, Needs.PIT)
def limit_coverage_randomized(case: Case) -> RowValues | None:
    """Share of [F(y - 1), F(y)] that lies below the level."""
    return None if case.pit_cdf is None else RowValues(case.pit_cdf(case.scene.levels))


@statistic("limits", _DIMS, Needs.UPPER_LIMITS, heavy=True)
def upper_limit(case: Case) -> RowValues | None:
    """The one-sided upper limit Q(level)."""
    return None if case.read.limit is None else RowValues(case.read.limit)
