"""Tests of calibration: how surprising the counts are, allowing for estimation error."""

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.distributions.base import Distribution, IntervalsOnly
from simcount.statistics.evidence import Scene
from simcount.statistics.significance.discrepancy import Discrepancy
from simcount.statistics.significance.dispersion import dispersion_test
from simcount.statistics.significance.frequencies import frequency_tests
from simcount.statistics.significance.general import general_group_z, general_tests
from simcount.statistics.significance.given import given_group_z, given_tests
from simcount.statistics.significance.mixed import mixed_group_z, mixed_tests
from simcount.statistics.significance.total import total_test

TESTS = ("total", "zeros", "frequencies", "dispersion")


def _is_mixed(scene: Scene) -> bool:
    return any(estimation.fits.options.grouping for estimation in scene.estimation)


def _is_general(scene: Scene) -> bool:
    return any(not estimation.fits.options.has_one_size for estimation in scene.estimation)


def _given(scene: Scene) -> Distribution | None:
    """A forecast with no fit, unless its rows are independent negative binomials."""
    plain = scene.dispersion is not None and scene.cluster is None
    return None if plain or isinstance(scene.forecast, IntervalsOnly) else scene.forecast


def z_by_group(scene: Scene, codes: Ints, groups: int) -> Floats | None:
    """For each group's total, as (groups, replicates)."""
    if forecast := _given(scene):
        return given_group_z(scene, forecast, codes, groups)
    if _is_mixed(scene):
        return mixed_group_z(scene, codes, groups)
    if _is_general(scene):
        return general_group_z(scene, codes, groups)
    if scene.dispersion is None:
        return None
    return Discrepancy(scene, scene.dispersion).by_group(codes, groups)


def run_tests(scene: Scene) -> Floats | None:
    """z and the p-value, as (2, tests, replicates)."""
    if forecast := _given(scene):
        return np.stack(given_tests(scene, forecast), axis=1)
    if _is_mixed(scene):
        return np.stack(mixed_tests(scene), axis=1)
    if _is_general(scene):
        return np.stack(general_tests(scene), axis=1)
    if scene.dispersion is None:
        return None
    found = Discrepancy(scene, scene.dispersion)
    return np.stack([total_test(found), *frequency_tests(found), dispersion_test(found)], axis=1)
