"""Tests of calibration: how surprising the counts are, allowing for estimation error."""

import numpy as np

from simcount.arrays import Floats
from simcount.statistics.evidence import Scene
from simcount.statistics.significance.discrepancy import Discrepancy
from simcount.statistics.significance.dispersion import dispersion_test
from simcount.statistics.significance.frequencies import frequency_tests
from simcount.statistics.significance.total import total_test

TESTS = ("total", "zeros", "frequencies", "dispersion")


def run_tests(scene: Scene) -> Floats | None:
    """z and the p-value, as (2, tests, replicates)."""
    if scene.dispersion is None:
        return None
    found = Discrepancy(scene, scene.dispersion)
    return np.stack([total_test(found), *frequency_tests(found), dispersion_test(found)], axis=1)
