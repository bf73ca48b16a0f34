"""Tests of calibration. They judge the fitted model, so they have no procedure."""

import numpy as np

from simcount.arrays import Floats
from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import Scene
from simcount.statistics.significance import run_tests, z_by_group


@statistic("tests", "level sample test")
def rejection_rate(scene: Scene) -> Floats | None:
    """How often the test rejects at 1 - level: its size under a correct model, else its power."""
    if (outcomes := scene.once(run_tests)) is None:
        return None
    return np.where(np.isnan(outcomes[1]), np.nan, outcomes[1] < 1 - scene.levels)


@statistic("tests", "sample test", Needs.REAL_DATA)
def p_value(scene: Scene) -> Floats | None:
    """The test's two-sided p-value, allowing for estimation error."""
    outcomes = scene.once(run_tests)
    return None if outcomes is None else outcomes[1]


@statistic("tests", "sample test", Needs.REAL_DATA)
def z_score(scene: Scene) -> Floats | None:
    """The test's statistic, positive where the data have more than the model expects."""
    outcomes = scene.once(run_tests)
    return None if outcomes is None else outcomes[0]


@statistic("tests", "sample group", Needs.REAL_DATA)
def group_z(scene: Scene) -> Floats | None:
    """A group's observed minus predicted total, in standard errors."""
    return z_by_group(scene, *scene.groups)


@statistic("tests", "sample stratum", Needs.REAL_DATA | Needs.STRATA)
def stratum_z(scene: Scene) -> Floats | None:
    """The same for each level of the covariate named by `by`."""
    return None if scene.strata is None else z_by_group(scene, *scene.strata)
