"""Tests of calibration: how surprising the counts are, allowing for estimation error."""

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.distributions.base import Distribution, IntervalsOnly
from simcount.statistics.evidence import PredictedSample
from simcount.statistics.significance.discrepancy import Discrepancy
from simcount.statistics.significance.dispersion import dispersion_test
from simcount.statistics.significance.frequencies import frequency_tests
from simcount.statistics.significance.general import general_group_z, general_tests
from simcount.statistics.significance.given import given_group_z, given_tests
from simcount.statistics.significance.mixed import mixed_group_z, mixed_tests
from simcount.statistics.significance.total import total_test

TESTS = ("total", "zeros", "frequencies", "dispersion")


def _is_mixed(sample: PredictedSample) -> bool:
    return any(estimation.fits.options.grouping for estimation in sample.estimation)


def _is_general(sample: PredictedSample) -> bool:
    return any(not estimation.fits.options.has_one_size for estimation in sample.estimation)


def _given(sample: PredictedSample) -> Distribution | None:
    """A forecast with no fit, unless its rows are independent negative binomials."""
    plain = sample.dispersion is not None and sample.cluster is None
    return None if plain or isinstance(sample.forecast, IntervalsOnly) else sample.forecast


def z_by_group(sample: PredictedSample, codes: Ints, groups: int) -> Floats | None:
    """For each group's total, as (groups, replicates)."""
    if forecast := _given(sample):
        return given_group_z(sample, forecast, codes, groups)
    if _is_mixed(sample):
        return mixed_group_z(sample, codes, groups)
    if _is_general(sample):
        return general_group_z(sample, codes, groups)
    if sample.dispersion is None:
        return None
    return Discrepancy(sample, sample.dispersion).by_group(codes, groups)


def run_tests(sample: PredictedSample) -> Floats | None:
    """z and the p-value, as (2, tests, replicates)."""
    if forecast := _given(sample):
        return np.stack(given_tests(sample, forecast), axis=1)
    if _is_mixed(sample):
        return np.stack(mixed_tests(sample), axis=1)
    if _is_general(sample):
        return np.stack(general_tests(sample), axis=1)
    if sample.dispersion is None:
        return None
    found = Discrepancy(sample, sample.dispersion)
    return np.stack([total_test(found), *frequency_tests(found), dispersion_test(found)], axis=1)
