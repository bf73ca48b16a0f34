"""The distribution that a law describes, with any zero part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simcount.arrays import Bools, Floats
from simcount.distributions.base import Distribution, Surveyed
from simcount.distributions.mixture import Mixture, draw_counts
from simcount.families.law import Law
from simcount.kernels.forecasting.parts import LARGEST_MEAN
from simcount.kernels.forecasting.questions import Survey

_ALMOST_ONE = 1 - 2.0**-53


class FromCdf(Distribution):
    """A family that has no kernels of its own."""

    def __init__(self, law: Law) -> None:
        self.mean, self._law = law.count_mean, law

    def cdf(self, counts: Floats) -> Floats:
        return self._law.family.cdf(counts, self.mean, self._law.dispersion)

    def variance(self) -> Floats:
        return self._law.family.variance(self.mean, self._law.dispersion)


@dataclass
class ZeroModified(Surveyed):
    """P(Y > k) is `scale` times that of `counts`. The rest, `zero`, is P(Y = 0)."""

    counts: Distribution
    scale: Floats
    zero: Floats

    def __post_init__(self) -> None:
        self.mean = self.scale * self.counts.mean

    @property
    def _counts(self) -> Distribution:
        return self.counts.approximate() if self.quick else self.counts

    def _within(self, probability: Floats) -> tuple[Bools, Floats]:
        """Which quantiles are 0, and for the others their probability among the counts."""
        is_zero = probability <= self.zero + 1e-12 * probability
        within = 1 - (1 - probability) / np.maximum(self.scale, 1e-300)
        return is_zero, np.where(is_zero, 0.01, within.clip(1e-300, _ALMOST_ONE))

    def quantile(self, probabilities: Floats) -> Floats:
        is_zero, within = self._within(probabilities)
        return np.where(is_zero, 0, self._counts.quantile(within).clip(1))

    def answer(self, questions: Survey) -> None:
        scale, asked, scored = self.scale, len(questions.probability), len(questions.rps) > 0
        at_zero = self._counts.survey((), [0.0], rps=scored)
        is_zero, within = self._within(questions.probability)
        found = self._counts.survey(within, questions.counts[asked:], rps=scored)
        found.counts[:asked][is_zero] = 0

        def rescaled(cdf: Floats) -> Floats:
            return (self.zero + scale * (cdf - at_zero.at)).clip(self.zero, 1)

        counts = questions.counts
        counts[:] = found.counts
        questions.below[:] = np.where(counts > 1, rescaled(found.below), self.zero * (counts > 0))
        questions.at[:] = np.where(counts > 0, rescaled(found.at), self.zero)
        if scored:
            # The score is y - 2 sum(S(k), k < y) + sum(S(k)^2), with S the upper tail.
            squares, y = at_zero.rps, counts[-1]
            questions.rps[:] = y + scale * (found.rps - y - squares) + scale**2 * squares

    def tails(self, counts: Floats) -> tuple[Floats, Floats]:
        cdf, sf = self.counts.tails(counts)
        above_zero = self.scale * (cdf - self.counts.tails(np.zeros((1, *self.mean.shape)))[0])
        sf = np.minimum(self.scale * sf, 1)
        return np.where(sf < 0.5, 1 - sf, self.zero + above_zero.clip(0)), sf

    def logpmf(self, counts: Floats, mass: Floats | None = None) -> Floats:
        mass = None if mass is None else np.where(counts > 0, mass / self.scale.clip(1e-300), 1)
        with np.errstate(divide="ignore"):
            positive = np.log(self.scale) + self.counts.logpmf(counts, mass)
            return np.where(counts > 0, positive, np.log(self.zero))

    @cached_property
    def _variance(self) -> Floats:
        spread = self.scale * self.counts.variance()
        return np.maximum(spread + self.mean * (self.counts.mean - self.mean), 0)

    def variance(self) -> Floats:
        return self._variance


def distribution_of(law: Law) -> Distribution:
    """Of each row alone. The arrays are (replicates, rows)."""
    counts: Distribution
    if law.as_negative_binomial is None:
        counts, scale = FromCdf(law), law.scale
    else:
        mean, inverse_size, scale = law.as_negative_binomial
        counts = Mixture.of(np.minimum(mean, LARGEST_MEAN), row_dispersion=inverse_size)
    return counts if law.zero_part is None else ZeroModified(counts, scale, law.zero)


def draw_from(law: Law, rng: np.random.Generator) -> Floats:
    """One count for each of the law's means."""
    if law.zero_part == "hurdle" or law.as_negative_binomial is None:
        return np.minimum(distribution_of(law).sample(rng, 1)[0], LARGEST_MEAN)
    mean, inverse_size, scale = law.as_negative_binomial
    counts = draw_counts(rng, mean, inverse_size)
    return counts * (rng.random(mean.shape) < scale) if law.zero_part else counts
