"""The negative binomial with one size for all rows."""

import numpy as np
from scipy.special import betaincc

from simcount.arrays import Floats
from simcount.families.base import SIZE, Family, Parameter
from simcount.kernels.joint.chances import negative_binomial_zero


class NegativeBinomial(Family):
    """The variance is m + m^2 / size. A subclass with another `power` lets the size follow m."""

    name, title, power = "negbin", "Negative binomial", 2.0
    parameter: Parameter | None = SIZE

    def inverse_size(self, mean: Floats, dispersion: Floats) -> Floats:
        if self.power == 2:
            return dispersion
        return dispersion / np.maximum(mean, 1e-100) ** (2 - self.power)

    def cdf(self, counts: Floats, mean: Floats, dispersion: Floats) -> Floats:
        inverse = np.maximum(self.inverse_size(mean, dispersion), 1e-14)
        return betaincc(counts + 1, 1 / inverse, inverse * mean / (1 + inverse * mean))

    def zero(self, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
        return negative_binomial_zero(mean, self.inverse_size(mean, dispersion))
