import mpmath
import numba
import numpy as np
import pytest

from simcount.kernels.elementary import exp, log, log_and_gap, phase, sin_cos
from simcount.kernels.negbin import half_deviance, saturated, saturated_slope

rng = np.random.default_rng(0)


def test_exp_and_log_match_libm():
    both = numba.njit(lambda x, y: (exp(x), log(y)))
    for x in np.r_[rng.uniform(-700, 700, 2000), rng.normal(0, 1, 2000)]:
        assert both(x, np.exp(x)) == pytest.approx((np.exp(x), np.log(np.exp(x))), rel=1e-15, abs=0)


def test_the_gap_below_the_tangent_keeps_its_digits_near_one():
    gap = numba.njit(lambda u: log_and_gap(u, 1 + u)[1])
    with mpmath.workdps(60):
        for u in np.r_[np.geomspace(1e-20, 1e5, 200), -np.geomspace(1e-20, 0.9, 200)]:
            assert gap(u) == pytest.approx(float(u - mpmath.log1p(u)), rel=1e-14, abs=0)


def test_trigonometry_matches_libm():
    three = numba.njit(lambda x, y: (*sin_cos(x), phase(y, x)))
    for x, y in zip(rng.uniform(-50, 50, 2000), rng.exponential(20, 2000), strict=True):
        assert three(x, y) == pytest.approx((np.sin(x), np.cos(x), np.arctan2(x, y)), abs=2e-14)


@pytest.mark.parametrize("count", [1.0, 7.0, 300.0, 1e9])
@pytest.mark.parametrize("dispersion", [1e-12, 0.02, 0.5, 80.0])
def test_the_slope_in_the_dispersion_matches_mpmath(count, dispersion):
    mean = 1.3 * count

    def log_pmf(a):
        gammas = (
            mpmath.loggamma(count + 1 / a) - mpmath.loggamma(1 / a) - mpmath.loggamma(count + 1)
        )
        return gammas + count * mpmath.log(a * mean) - (count + 1 / a) * mpmath.log1p(a * mean)

    with mpmath.workdps(80):
        value = float(log_pmf(mpmath.mpf(dispersion)))
        slope = float(mpmath.diff(log_pmf, dispersion))
    deviance, fall, ceiling, ceiling_slope = _parts(count, mean, dispersion)
    assert ceiling - deviance == pytest.approx(value, rel=1e-13)
    assert ceiling_slope + fall == pytest.approx(slope, rel=1e-11)


@numba.njit(error_model="numpy")
def _parts(count, mean, dispersion):
    return (
        *half_deviance(count, mean, dispersion),
        saturated(count, dispersion),
        saturated_slope(count, dispersion),
    )
