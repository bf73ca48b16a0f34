"""The sum over all rows."""

import numpy as np

from simcount.statistics.declare import statistic
from simcount.statistics.evidence import PredictedSample, ScoredForecast
from simcount.statistics.rowvalues import RowValues


@statistic("totals", "sample")
def total_observed(sample: PredictedSample) -> RowValues:
    """Sum of the counts."""
    return RowValues(sample.y, summed=True, expected=sample.mean)


@statistic("totals", "sample", heavy=True)
def total_predicted(sample: PredictedSample) -> RowValues:
    """Sum of the predicted means."""
    return RowValues(sample.mean, summed=True, expected=sample.mean)


@statistic("totals", "sample", heavy=True, gap=True)
def total_ratio(sample: PredictedSample) -> RowValues:
    """Observed total over predicted total, within a replicate. Held out, it averages above 1 even
    under a correct model."""
    predicted = sample.mean.sum(axis=1, keepdims=True)
    predicted[predicted == 0] = np.nan
    return RowValues(sample.y / predicted, summed=True, expected=sample.mean / predicted)


@statistic("totals", "procedure level")
def total_coverage(scored: ScoredForecast) -> RowValues | None:
    """How often the test rows' total lies in its prediction interval."""
    if (totals := scored.whole_totals) is None:
        return None
    return RowValues(totals.covered, of_folds=True)


@statistic("totals", "procedure level", heavy=True)
def total_width(scored: ScoredForecast) -> RowValues | None:
    """Width of the prediction interval for the test rows' total."""
    totals = scored.whole_totals
    return None if totals is None else RowValues(totals.upper - totals.lower, of_folds=True)
