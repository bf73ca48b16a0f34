"""The tests for a forecast that came with no fit, from nothing but its cdf.

It is taken as it stands. Quantiles are blamed only for what their gaps cannot explain. Draws are
put through the same tests as the counts, which carries over whatever ties their rows together.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from simcount.arrays import Floats, Ints
from simcount.distributions.base import Distribution
from simcount.distributions.samples import Samples, thinned
from simcount.inference.wald import normal_score
from simcount.models.rows import sum_by
from simcount.statistics.evidence import PredictedSample
from simcount.statistics.significance.clustering import design_effect
from simcount.statistics.significance.discrepancy import Outcome, two_sided
from simcount.statistics.significance.frequencies import Events, categories_test, zeros_test
from simcount.statistics.significance.total import mid_deviate

_VALUES_AT_ONCE = 2**18
# A convolved total has no tails past about this many standard deviations.
_LAST_DEVIATE = 5.5


def _count(count: Floats, below: Floats, at: Floats) -> Floats:
    return count


def _deviate(below: Floats, at: Floats) -> Floats:
    return ndtri(((below + at) / 2).clip(1e-9, 1 - 1e-9))


def _beyond(excess: Floats, leeway: Floats | float) -> Floats:
    return np.sign(excess) * np.maximum(np.abs(excess) - leeway, 0)


def _over_root(excess: Floats, variance: Floats) -> Floats:
    return excess / np.sqrt(np.where(variance > 1e-12, variance, np.nan))


def _unskewed(z: Floats, skewness: Floats) -> Floats:
    """Wilson and Hilferty's cube root, for a sum that is taken to be a shifted gamma."""
    skewness = np.maximum(skewness, 1e-6)
    root = 6 / skewness * (np.cbrt(1 + skewness * z / 2) - 1) + np.minimum(skewness, 2) / 6
    # A very skewed sum is one of a few rare events, and having none of them is no surprise.
    return np.where(skewness > 1, np.maximum(root, z.clip(None, 0)), root)


class _Spread:
    """The square of a count's normal deviate, less its regression on the deviate itself."""

    def __init__(self, law: Distribution) -> None:
        powers = np.arange(1, 4)[:, None, None, None]
        first, second, third = law.expectation(lambda _, *cdf: _deviate(*cdf) ** powers)
        self._center, self._variance = first, second - first**2
        self._slope = (third - first * second) / self._variance.clip(1e-12) - 2 * first
        moments = law.expectation(lambda *cell: self(*cell) ** powers[1:]).sum(axis=(1, 2))
        self.known, self.skewness = moments[0], moments[1] / max(moments[0], 1e-12) ** 1.5
        self.leeway = law.leeway(self).sum()

    def __call__(self, count: Floats, below: Floats, at: Floats) -> Floats:
        apart = _deviate(below, at) - self._center
        return apart**2 - self._variance - self._slope * apart


@dataclass
class _Tests:
    """Each method takes sets of counts as (sets, rows), and gives a normal deviate for each."""

    sample: PredictedSample
    law: Distribution

    @cached_property
    def _degrees(self) -> Floats:
        """Clusters show their own dependence, and few of them show it poorly."""
        if self.sample.cluster is None:
            return np.array([np.inf])
        sizes = np.bincount(self.sample.cluster[0])
        return np.array([max(sizes.sum() ** 2 / (sizes**2).sum() - 1, 1)])

    def _inflation(self, residuals: Floats) -> Floats:
        if self.sample.cluster is None or len(residuals) == 0:
            return np.ones(residuals.shape[1])
        unknown = np.zeros(residuals.shape), np.ones(residuals.shape[:2])
        return design_effect(self.sample.cluster, residuals, *unknown)

    def _tempered(self, z: Floats) -> Floats:
        return z if self.sample.cluster is None else normal_score(z, self._degrees)

    @cached_property
    def _of_total(self) -> tuple[Floats, float, Distribution | None]:
        """Its variance, its leeway, and its law unless the draws will stand in for that."""
        law = None if isinstance(self.law, Samples) else self.law.total()
        return self.law.variance().sum(axis=1), self.law.leeway(_count).sum(), law

    def total(self, y: Floats) -> Floats:
        (variance, leeway, law), residuals = self._of_total, y - self.law.mean
        excess = _beyond(residuals.sum(axis=1), leeway)
        z = _over_root(excess, variance)
        if law is not None:
            exact = mid_deviate(law, np.round(law.mean + excess[:, None]))[:, 0]
            far = np.sign(exact) * np.fmax(np.abs(z), _LAST_DEVIATE)
            z = np.where(np.abs(exact) < _LAST_DEVIATE, exact, far)
        return self._tempered(z / np.sqrt(self._inflation(residuals[None])))

    @cached_property
    def _of_events(self) -> tuple[Floats, Floats, Floats, Floats]:
        """For Y = 0 and then Y below each edge: the counts, the cdf there, its sums' covariance,
        and the fewest and the most rows that can be expected."""
        edges = self.sample.measures.categories
        counts = np.array([0.0, *(edge - 1 for edge in edges if edge)])[:, None, None]
        counts = counts + 0 * self.law.mean
        at = self.law.cdf(counts)
        joint = np.triu(at[:, 0] @ (1 - at[:, 0]).T)
        bounds = np.sum(self.law.cdf_bounds(counts), axis=(2, 3))
        return counts, at, joint + np.triu(joint, 1).T, bounds

    def frequencies(self, y: Floats) -> tuple[Floats, Floats]:
        """Of the zeros, and of all the categories."""
        counts, at, known, bounds = self._of_events
        happened = y <= counts
        observed, known = happened.sum(axis=2).T, np.tile(known, (len(y), 1, 1))
        expected = np.tile(at.sum(axis=(1, 2)), (len(y), 1))
        inflation = [self._inflation((happened - at)[some]) for some in (slice(1), slice(1, None))]
        zeros = Events(observed, observed.clip(*bounds), known, 0 * known, np.array(inflation))
        # Which categories are merged must not depend on the counts.
        every = zeros._replace(observed=expected + observed - zeros.expected, expected=expected)
        p_value = categories_test(every, y.shape[1], self._degrees)
        return self._tempered(zeros_test(zeros, y.shape[1])), -ndtri(p_value.clip(1e-300, 0.9999))

    @cached_property
    def _spread(self) -> _Spread:
        return _Spread(self.law)

    def dispersion(self, y: Floats) -> Floats:
        spread, counts = self._spread, y[:, None]
        scores = spread(counts, self.law.below(counts), self.law.cdf(counts))[:, 0]
        z = _over_root(_beyond(scores.sum(axis=1), spread.leeway), spread.known)
        z /= np.sqrt(self._inflation(scores[None]))
        return self._tempered(_unskewed(z, spread.skewness))

    def __call__(self, y: Floats) -> Floats:
        """As (tests, sets)."""
        step = max(1, _VALUES_AT_ONCE // y.shape[1])
        sets = (y[start : start + step] for start in range(0, len(y), step))
        return np.hstack([[self.total(s), *self.frequencies(s), self.dispersion(s)] for s in sets])


def among_draws(observed: Floats, drawn: Floats) -> Floats:
    """The normal deviate of each statistic's rank among its draws, which are on the last axis.

    A rank cannot tell how far a value lies beyond all the draws, so there Student's t does. The
    statistics come scaled for independent rows, and are not taken to vary less than that.
    """
    count, apart = drawn.shape[-1], observed[..., None] - drawn
    lead = np.sign(np.round(apart, 9)).sum(axis=-1)
    rank = ndtri(0.5 + lead / (2 * count + 2))
    error = np.maximum(drawn.std(axis=-1, ddof=1), 1) * np.sqrt(1 + 1 / count)
    t = normal_score(apart.mean(axis=-1) / error, np.array(count - 1.0))
    return np.where((np.abs(lead) == count) & (np.abs(t) > np.abs(rank)), t, rank)


def given_tests(sample: PredictedSample, forecast: Distribution) -> list[Outcome]:
    """In the order of `TESTS`."""
    tests = _Tests(sample, forecast.reference(sample.y))
    z = tests(sample.y)
    if isinstance(forecast, Samples):
        z = among_draws(z[:, 0], tests(thinned(forecast.draws)))[:, None]
    total, zeros, frequencies, dispersion = z
    undirected = np.full(1, np.nan), ndtr(-frequencies)
    return [two_sided(total), two_sided(zeros), undirected, two_sided(dispersion)]


def given_group_z(
    sample: PredictedSample, forecast: Distribution, codes: Ints, groups: int
) -> Floats:
    """z for each group's total, as (groups, 1). It errs towards no finding."""
    law = forecast.reference(sample.y)
    residuals = sample.y - law.mean
    variance = sum_by(codes, law.variance(), groups)
    if isinstance(law, Samples):
        variance = np.maximum(variance, sum_by(codes, law.draws, groups).var(axis=0))
    else:
        variance = np.maximum(variance, sum_by(codes, residuals**2, groups))
    if sample.cluster is not None:
        for group in range(groups):
            inside = (codes == group)[None]
            unknown = np.zeros(inside.shape), np.ones((1, 1))
            variance[:, group] *= design_effect(
                sample.cluster, residuals * inside, *unknown, inside
            )
    excess = _beyond(sum_by(codes, residuals, groups), sum_by(codes, law.leeway(_count), groups))
    return _over_root(excess, variance).T
