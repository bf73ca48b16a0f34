"""Tests of calibration. They judge the fitted model, so they have no procedure."""

import numpy as np

from simcount.arrays import Floats
from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import PredictedSample
from simcount.statistics.significance import run_tests, z_by_group


@statistic("tests", "level sample test")
def rejection_rate(sample: PredictedSample) -> Floats | None:
    """How often the test rejects at 1 - level: its size under a correct model, else its power."""
    if (outcomes := sample.once(run_tests)) is None:
        return None
    return np.where(np.isnan(outcomes[1]), np.nan, outcomes[1] < 1 - sample.levels)


@statistic("tests", "sample test", Needs.REAL_DATA)
def p_value(sample: PredictedSample) -> Floats | None:
    """The test's two-sided p-value, allowing for estimation error."""
    outcomes = sample.once(run_tests)
    return None if outcomes is None else outcomes[1]


@statistic("tests", "sample test", Needs.REAL_DATA)
def z_score(sample: PredictedSample) -> Floats | None:
    """The test's statistic, positive where the data have more than the model expects."""
    outcomes = sample.once(run_tests)
    return None if outcomes is None else outcomes[0]


@statistic("tests", "sample group", Needs.REAL_DATA)
def group_z(sample: PredictedSample) -> Floats | None:
    """A group's observed minus predicted total, in standard errors."""
    return z_by_group(sample, *sample.groups)


@statistic("tests", "sample stratum", Needs.REAL_DATA | Needs.STRATA)
def stratum_z(sample: PredictedSample) -> Floats | None:
    """The same for each level of the covariate named by `by`."""
    return None if sample.strata is None else z_by_group(sample, *sample.strata)
