"""What a family of count distributions must say about itself."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.joint.foreign import LogPmf, chance_between
from simcount.streams import Generators


class Parameter(NamedTuple):
    """How users state a family's dispersion."""

    name: str  # its key in a config, and its attribute of a fit
    to_dispersion: Callable[[Floats], Floats]
    from_dispersion: Callable[[Floats], Floats]


def _inverse(values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.divide(1.0, values)


SIZE = Parameter("size", _inverse, _inverse)
VARIANCE_RATIO = Parameter("variance_ratio", lambda ratio: ratio - 1, lambda excess: excess + 1)


class Family:
    """Counts with mean m and variance m + dispersion * m^power. A dispersion of 0 is the Poisson.

    A new family needs only its names, its `power` and `log_pmf`. The rest follows from them, and
    is overridden for speed. Its arguments are arrays that broadcast against each other.
    """

    name: str
    title: str
    parameter: Parameter | None
    power: float
    # A static method of one count, mean and dispersion, which numba must be able to compile.
    log_pmf: LogPmf | None = None
    underdispersed = False  # whether its dispersion is below 0. Such a family is only a truth.

    def variance(self, mean: Floats, dispersion: Floats) -> Floats:
        return mean + dispersion * mean**self.power

    def inverse_size(self, mean: Floats, dispersion: Floats) -> Floats | None:
        """Each row's 1/size if the counts are negative binomial, which has kernels of its own."""
        return None

    def pmf(self, counts: Floats, mean: Floats, dispersion: Floats) -> Floats:
        assert self.log_pmf
        return chance_between(self.log_pmf, counts, counts, mean, dispersion)

    def cdf(self, counts: Floats, mean: Floats, dispersion: Floats) -> Floats:
        assert self.log_pmf
        return chance_between(self.log_pmf, np.zeros(1), counts, mean, dispersion)

    def draw(self, source: Generators, mean: Floats, dispersion: Floats) -> Floats | None:
        """Random counts, if the family knows a quicker way than inverting its cdf."""
        return None

    def zero(self, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
        """P(Y = 0) and P(Y > 0)."""
        chance = self.cdf(np.zeros(1), mean, dispersion)
        return chance, 1 - chance
