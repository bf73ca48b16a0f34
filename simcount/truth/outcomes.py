"""Draw counts around their means, and give the distribution that each row really has."""

import numpy as np
from scipy.special import betainc

from simcount.arrays import Floats
from simcount.config.population import Population
from simcount.distributions.base import Distribution, Surveyed
from simcount.distributions.mixture import Mixture
from simcount.kernels.forecasting.parts import LARGEST_MEAN
from simcount.kernels.forecasting.questions import Survey
from simcount.truth.covariates import Source
from simcount.truth.dependence import Effects


class Underdispersed(Distribution):
    """Binomial with success chance 1 - ratio. The trials, mean / chance, are rounded at random."""

    def __init__(self, mean: Floats, variance_ratio: float) -> None:
        self.mean, self._chance = mean, 1 - variance_ratio
        self._trials, self._extra = np.divmod(mean / self._chance, 1)

    def cdf(self, counts: Floats) -> Floats:
        def binomial(trials: Floats) -> Floats:
            lower = betainc(np.maximum(trials - counts, 1), counts + 1, 1 - self._chance)
            return np.where(counts < trials, lower, 1)

        return (1 - self._extra) * binomial(self._trials) + self._extra * binomial(self._trials + 1)

    def draw(self, source: Source) -> Floats:
        trials = self._trials + (source("(trials)").random(self.mean.shape) < self._extra)
        return source("(counts)").binomial(trials.astype(np.int64), self._chance).astype(np.float64)


class ZeroInflated(Surveyed):
    def __init__(self, base: Distribution, chance: float) -> None:
        self.mean, self._base, self._chance = (1 - chance) * base.mean, base, chance

    def answer(self, questions: Survey) -> None:
        chance, asked = self._chance, len(questions.probability)
        within = (questions.probability - chance) / (1 - chance)
        found = self._base.survey(np.where(within > 1e-12, within, 0.5), questions.counts[asked:])
        if (inflated := within <= 1e-12).any():
            found.counts[:asked][inflated] = 0
            found = self._base.survey((), found.counts)
        questions.counts[:] = found.counts
        questions.below[:] = np.where(found.counts > 0, chance + (1 - chance) * found.below, 0)
        questions.at[:] = chance + (1 - chance) * found.at
        if len(questions.rps):
            questions.rps[0] = self._rps(
                questions.counts[-1], questions.below[-1], questions.at[-1]
            )


def _dispersion(population: Population, mean: Floats) -> Floats | float:
    if population.family == "nb1" and population.variance_ratio:
        return (population.variance_ratio - 1) / np.maximum(mean, 1e-100)
    return 1 / (population.size or np.inf)


def draw_outcomes(
    population: Population, mean: Floats, effects: Effects | None, source: Source
) -> Floats:
    """`mean` is before any zero inflation or shared effect."""
    if population.family == "underdispersed" and population.variance_ratio:
        counts = Underdispersed(mean, population.variance_ratio).draw(source)
    else:
        dispersion = _dispersion(population, mean)
        if effects:
            mean = mean * effects.drawn
        # Inversion is quicker than numpy's samplers, and rounding cannot put it out of step.
        uniform = np.maximum(source("(counts)").random((1, *mean.shape)), 1e-300)
        law = Mixture.of(
            np.minimum(mean, LARGEST_MEAN), row_dispersion=np.broadcast_to(dispersion, mean.shape)
        )
        counts = np.minimum(law.quantile(uniform)[0], LARGEST_MEAN)
    if population.zero_inflation:
        counts *= source("(zeros)").random(mean.shape) >= population.zero_inflation
    return counts


def marginal(population: Population, mean: Floats, effects: Effects | None) -> Distribution:
    """A row's distribution given its covariates, with effects that are unseen integrated out."""
    counts: Distribution
    if population.family == "underdispersed" and population.variance_ratio:
        counts = Underdispersed(mean, population.variance_ratio)
    else:
        dispersion = np.broadcast_to(_dispersion(population, mean), mean.shape)
        if effects:
            counts = Mixture.of(
                mean * effects.expected,
                row_dispersion=dispersion,
                basis=-(effects.log_sd[:, None] ** 2) / 2,
                shift=np.ones((len(mean), 1, 1)),
                spread=effects.log_sd,
            )
        else:
            counts = Mixture.of(mean, row_dispersion=dispersion)
    return ZeroInflated(counts, population.zero_inflation) if population.zero_inflation else counts
