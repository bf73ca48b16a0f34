"""A positive random factor with mean 1 on a Poisson mean, known by its variance and third cumulant.

A gamma times a lognormal can match both, from the gamma's skewness up to the lognormal's, and the
count is then a negative binomial with a normal log mean. A sum of lognormals is more skewed than
either, and is matched by a mean of equal ones.
"""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats

# The trapezoid rules over a normal deviate, and over the log of a Laplace transform's argument.
_DEVIATES = np.arange(-6.5, 9, 0.25)
_MASSES = np.exp(-(_DEVIATES**2) / 2) / np.exp(-(_DEVIATES**2) / 2).sum()
_STEP = 0.75
_LOG_ARGUMENTS = np.arange(-12, 24, _STEP)
_WIDEST_TERM = 9.0  # the variance of a log
# A skewed log is two normals, and the upper one has this weight.
_UPPER = 0.045


class Factor(NamedTuple):
    variance: Floats
    third: Floats

    def times_gamma(self, dispersion: Floats) -> Factor:
        """With a gamma factor of this variance, as a negative binomial has."""
        a, (variance, third) = dispersion, self
        cubes = 1 + 3 * variance + third
        return Factor(
            a + variance + a * variance, third + 3 * a * (2 * variance + third) + 2 * a**2 * cubes
        )

    @property
    def beyond_lognormal(self) -> Floats:
        return self.third - self.variance**2 * (3 + self.variance)

    def as_gamma_and_lognormal(self) -> tuple[Floats, Floats]:
        """The gamma's variance, and that of the lognormal's log."""
        # For a gamma with variance a, this ratio is -(a / (1 + a))^2 whatever the lognormal.
        share = np.sqrt((-self.beyond_lognormal / (1 + self.variance) ** 3).clip(0, 1 - 1e-12))
        gamma = np.minimum(share / (1 - share), self.variance)
        return gamma, np.log1p((self.variance - gamma) / (1 + gamma))


def _log_cumulants(terms: Floats, log_variance: Floats) -> tuple[Floats, Floats, Floats]:
    """The first three, of the log of the mean S of so many lognormals that have mean 1.

    E exp(-S e^x) is the chance that a Gumbel variable less log S is above x. So its moments in x
    give those of log S, and it is a power of one term's transform.
    """
    factors = np.exp(np.sqrt(log_variance)[:, None] * _DEVIATES - log_variance[:, None] / 2)
    arguments = np.exp(_LOG_ARGUMENTS)
    scaled = (factors / terms[:, None])[:, None] * arguments[:, None]
    lost = (-np.expm1(-scaled) @ _MASSES).clip(0, 1 - 1e-16)
    excess = np.exp(terms[:, None] * np.log1p(-lost)) - np.exp(-arguments)
    centred = _LOG_ARGUMENTS + np.euler_gamma
    first, second, third = (k * _STEP * excess @ centred ** (k - 1) for k in (1, 2, 3))
    variance = second - first**2
    return -first, variance, first**3 + 3 * first * (variance + np.pi**2 / 6) - third


def as_two_nodes(factor: Factor) -> tuple[Floats, Floats, Floats, Floats]:
    """Weights, dispersions, and the centres and spreads of the log mean, along a new first axis."""
    dispersion, variance = factor.as_gamma_and_lognormal()
    center, third = -variance / 2, np.zeros(variance.shape)
    summed = (factor.beyond_lognormal > 1e-3 * factor.variance**2) & (factor.variance > 1e-5)
    if summed.any():
        # The mean of n lognormals has variance (w - 1) / n, and w + 2 times its square as third.
        own = factor.variance[summed]
        growth = np.minimum(factor.third[summed] / own**2 - 3, np.expm1(_WIDEST_TERM))
        terms = np.maximum(growth / own, 1)
        center[summed], variance[summed], third[summed] = _log_cumulants(terms, np.log1p(growth))
    between = _UPPER * (1 - _UPPER)
    gap = np.cbrt(third.clip(0) / (between * (1 - 2 * _UPPER)))
    gap = np.minimum(gap, np.sqrt(0.6 * variance / between))
    spread = np.sqrt(variance - between * gap**2)
    upper = _UPPER * summed
    return (
        np.stack([1 - upper, upper]),
        np.stack([dispersion, dispersion]),
        np.stack([center - _UPPER * gap, center + (1 - _UPPER) * gap]),
        np.stack([spread, spread]),
    )
