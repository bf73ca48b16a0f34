import mpmath
import numba
import numpy as np
import pytest
from scipy import stats

from simcount.kernels.gamma import log_gamma_cumulants
from simcount.kernels.linalg import extremes
from simcount.kernels.pit import total_shares_below


@pytest.mark.parametrize("shape", [1e-9, 0.01, 0.5, 1, 7.3, 400, 1e6, 1e12])
def test_cumulants_of_a_log_gamma_match_mpmath(shape):
    with mpmath.workdps(50):
        exact = [mpmath.psi(0, shape) - mpmath.log(shape), *(mpmath.psi(k, shape) for k in (1, 2))]
    found = log_gamma_cumulants(np.array([shape]))[:, 0]
    np.testing.assert_allclose(found, np.array(exact, float), rtol=1e-12)


def test_shares_below_a_point_are_uniform_cdfs():
    rng = np.random.default_rng(0)
    (low, high), points = np.sort(rng.random((2, 2500)), axis=0), rng.random(9)
    exact = stats.uniform(low, high - low).cdf(points[:, None]).sum(axis=1)
    np.testing.assert_allclose(total_shares_below(low, high, points), exact, rtol=1e-12)
    assert total_shares_below(low, low, points).tolist() == [(low < p).sum() for p in points]


def test_extremes_are_found_in_whole_vectors_and_in_what_is_left():
    compiled, rng = numba.njit(lambda values: extremes(values)), np.random.default_rng(0)
    for length in range(1, 40):
        values = rng.normal(size=length)
        assert compiled(values) == (values.min(), values.max())
