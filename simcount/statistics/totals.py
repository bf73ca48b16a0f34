"""The sum over all rows."""

import numpy as np

from simcount.statistics.declare import statistic
from simcount.statistics.evidence import Case, Scene
from simcount.statistics.rowvalues import RowValues


@statistic("totals", "sample")
def total_observed(scene: Scene) -> RowValues:
    """Sum of the counts."""
    return RowValues(scene.y, summed=True, expected=scene.mean)


@statistic("totals", "sample", heavy=True)
def total_predicted(scene: Scene) -> RowValues:
    """Sum of the predicted means."""
    return RowValues(scene.mean, summed=True, expected=scene.mean)


@statistic("totals", "sample", heavy=True, gap=True)
def total_ratio(scene: Scene) -> RowValues:
    """Observed total over predicted total, within a replicate. Held out, it averages above 1 even
    under a correct model."""
    predicted = scene.mean.sum(axis=1, keepdims=True)
    predicted[predicted == 0] = np.nan
    return RowValues(scene.y / predicted, summed=True, expected=scene.mean / predicted)


@statistic("totals", "procedure level")
def total_coverage(case: Case) -> RowValues | None:
    """How often the test rows' total lies in its prediction interval."""
    if (totals := case.whole_totals) is None:
        return None
    return RowValues(totals.covered, of_folds=True)


@statistic("totals", "procedure level", heavy=True)
def total_width(case: Case) -> RowValues | None:
    """Width of the prediction interval for the test rows' total."""
    totals = case.whole_totals
    return None if totals is None else RowValues(totals.upper - totals.lower, of_folds=True)
