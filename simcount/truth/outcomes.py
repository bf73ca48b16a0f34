"""Draw counts around their means, and give the distribution that each row really has."""

import math
from dataclasses import replace

import numpy as np

from simcount.arrays import Floats
from simcount.config.population import Population
from simcount.distributions.base import Distribution
from simcount.distributions.mixture import Mixture
from simcount.distributions.zeros import ZeroModified, distribution_of
from simcount.families.law import Law
from simcount.kernels.forecasting.parts import LARGEST_MEAN
from simcount.streams import Generators
from simcount.truth.dependence import Effects

_DEVIATES, _MASSES = np.polynomial.hermite_e.hermegauss(40)


def _times(law: Law, effect: Floats | float) -> Law:
    """An effect multiplies a row's mean, and leaves its size as it was."""
    with np.errstate(over="ignore"):
        dispersion = law.dispersion * np.power(effect, 2 - law.family.power)
    return replace(law, count_mean=law.count_mean * effect, dispersion=dispersion)


def draw_outcomes(law: Law, effects: Effects | None, source: Generators) -> Floats:
    shape = law.count_mean.shape
    if effects:
        law = _times(law, effects.drawn)
    counts = None
    if law.zero_part != "hurdle":
        counts = law.family.draw(source, law.count_mean, law.dispersion)
    if counts is None:
        # Inversion is quicker than numpy's samplers, and rounding cannot put it out of step.
        uniform = np.maximum(source("(counts)").random((1, *shape)), 1e-300)
        drawn = law if law.zero_part == "hurdle" else replace(law, zero_part=None, log_odds=None)
        counts = np.minimum(distribution_of(drawn).quantile(uniform)[0], LARGEST_MEAN)
    if law.zero_part == "zero_inflation":
        counts *= source("(zeros)").random(shape) >= law.zero_part_chances[0]
    return counts


def expected_counts(law: Law, population: Population) -> Floats:
    """Given the covariates. The effects have mean 1, so they matter only behind a hurdle."""
    sd = math.hypot(*(part.sd for part in (population.clusters, population.serial) if part))
    if law.zero_part != "hurdle" or sd == 0:
        return law.mean
    # Weighting by the effect moves its log up by sd^2, and leaves a bounded integrand.
    effects = np.exp(sd * _DEVIATES + sd**2 / 2)
    pairs = zip(effects, _MASSES / _MASSES.sum(), strict=True)
    return np.sum([mass * _times(law, effect).mean / effect for effect, mass in pairs], axis=0)


def marginal(law: Law, effects: Effects | None) -> Distribution:
    """A row's distribution given its covariates, with effects that are unseen integrated out.

    There must be no hurdle beside the effects, since each effect would truncate in its own way.
    """
    if not effects:
        return distribution_of(law)
    assert law.as_negative_binomial is not None
    mean, inverse_size, scale = law.as_negative_binomial
    counts = Mixture.of(
        mean * effects.expected,
        row_dispersion=inverse_size,
        basis=-(effects.log_sd[:, None] ** 2) / 2,
        shift=np.ones((len(mean), 1, 1)),
        spread=effects.log_sd,
    )
    if law.zero_part is None:
        return counts
    return ZeroModified(counts, scale, 1 - scale * counts.tails(np.zeros((1, *mean.shape)))[1][0])
