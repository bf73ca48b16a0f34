"""Joint tests of several coefficients, named in a study's `hypotheses`."""

import numpy as np
from scipy.special import chdtrc

from simcount.arrays import Floats
from simcount.inference import inference
from simcount.inference.wald import squared_length
from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import PredictedSample


def _p_values(sample: PredictedSample, columns: list[int]) -> Floats:
    if (own := sample.reported) is None:
        return inference(sample.estimation[0].fits).joint(columns)[1]
    wald = squared_length(own.coef[:, columns], own.cov[:, columns][..., columns])
    return chdtrc(len(columns), wald)


@statistic("hypotheses", "hypothesis level", Needs.TRUTH)
def hypothesis_power(sample: PredictedSample) -> Floats | None:
    """How often the joint test that the terms' coefficients are all 0 rejects, at 1 - level."""
    if not ((sample.estimation or sample.reported) and sample.known):
        return None
    p = np.full((len(sample.known.hypotheses), 1, len(sample.y)), np.nan)
    for position, columns in enumerate(sample.known.hypotheses):
        if columns:
            p[position] = _p_values(sample, columns)
    return np.where(np.isnan(p), np.nan, p < 1 - sample.levels[:, 0])


@statistic("hypotheses", "hypothesis", Needs.TRUTH)
def hypothesis_true(sample: PredictedSample) -> Floats | None:
    """1 where those coefficients are all truly 0, so that `hypothesis_power` is the test's size."""
    if not ((sample.estimation or sample.reported) and (known := sample.known)):
        return None
    holds = np.full((len(known.hypotheses), len(sample.y)), np.nan)
    for position, columns in enumerate(known.hypotheses):
        if columns:
            true = known.coefficients[known.terms][columns]
            holds[position, (true == 0).all(axis=0)] = 1
            holds[position, (np.abs(true) > 0).any(axis=0)] = 0
    return holds
