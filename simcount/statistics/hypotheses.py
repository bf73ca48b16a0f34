"""Joint tests of several coefficients, named in a study's `hypotheses`."""

import numpy as np

from simcount.arrays import Floats
from simcount.inference import inference
from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import PredictedSample


@statistic("hypotheses", "hypothesis level", Needs.TRUTH)
def hypothesis_power(sample: PredictedSample) -> Floats | None:
    """How often the joint test that the terms' coefficients are all 0 rejects, at 1 - level."""
    if not (sample.estimation and sample.known):
        return None
    method = inference(sample.estimation[0].fits)
    p = np.full((len(sample.known.hypotheses), 1, len(sample.y)), np.nan)
    for position, columns in enumerate(sample.known.hypotheses):
        if columns:
            p[position] = method.joint(columns)[1]
    return np.where(np.isnan(p), np.nan, p < 1 - sample.levels[:, 0])


@statistic("hypotheses", "hypothesis", Needs.TRUTH)
def hypothesis_true(sample: PredictedSample) -> Floats | None:
    """1 where those coefficients are all truly 0, so that `hypothesis_power` is the test's size."""
    if not (sample.estimation and (known := sample.known)):
        return None
    holds = np.full((len(known.hypotheses), len(sample.y)), np.nan)
    for position, columns in enumerate(known.hypotheses):
        if columns:
            true = known.coefficients[known.terms][columns]
            holds[position, (true == 0).all(axis=0)] = 1
            holds[position, (np.abs(true) > 0).any(axis=0)] = 0
    return holds
