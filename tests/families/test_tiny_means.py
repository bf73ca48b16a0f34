import numpy as np
from scipy import special

from simcount.distributions.zeros import distribution_of
from simcount.families.law import Law
from tests.families.test_new_family import GeneralizedPoisson


def test_a_hurdle_keeps_its_probability_as_the_mean_vanishes():
    """A truncated generalized Poisson then tends to the Borel distribution."""
    mean, rate = np.array([[1e-6, 1e-20, 1e-43]]), 1 - 1 / np.sqrt(2.5)
    law = Law(GeneralizedPoisson(), mean, np.array(1.5), "hurdle", np.zeros(mean.shape))
    counts = np.arange(1.0, 30)
    borel = np.exp(
        (counts - 1) * np.log(rate * counts) - rate * counts - special.gammaln(counts + 1)
    )
    found = distribution_of(law).cdf(counts[:, None, None] + 0 * mean)[:, 0]
    np.testing.assert_allclose(found - (0.5 + borel.cumsum() / 2)[:, None], 0, atol=1e-4)
