"""Counts that vary less than the Poisson's."""

import numpy as np
from scipy.special import betainc

from simcount.arrays import Floats
from simcount.families.base import VARIANCE_RATIO, Family
from simcount.streams import Generators


class Underdispersed(Family):
    """Binomial with success chance 1 - variance_ratio.

    The trials, mean / chance, are rounded at random, which adds at most 1/4 to the variance.
    """

    name, title, parameter, power = "underdispersed", "Underdispersed", VARIANCE_RATIO, 1.0
    underdispersed = True

    def variance(self, mean: Floats, dispersion: Floats) -> Floats:
        extra = (mean / -dispersion) % 1
        return super().variance(mean, dispersion) + dispersion**2 * extra * (1 - extra)

    def cdf(self, counts: Floats, mean: Floats, dispersion: Floats) -> Floats:
        def binomial(trials: Floats) -> Floats:
            lower = betainc(np.maximum(trials - counts, 1), counts + 1, 1 + dispersion)
            return np.where(counts < trials, lower, 1)

        trials, extra = np.divmod(mean / -dispersion, 1)
        return (1 - extra) * binomial(trials) + extra * binomial(trials + 1)

    def draw(self, source: Generators, mean: Floats, dispersion: Floats) -> Floats:
        trials, extra = np.divmod(mean / -dispersion, 1)
        trials += source("(trials)").random(mean.shape) < extra
        return source("(counts)").binomial(trials.astype(np.int64), -dispersion).astype(np.float64)
