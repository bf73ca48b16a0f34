"""Calibration within groups of rows: by predicted mean, and by the levels of a covariate."""

from dataclasses import dataclass, replace

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.config.models import ModelOptions
from simcount.models.fits import Fits
from simcount.models.rows import Rows
from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import PredictedSample, ScoredForecast
from simcount.statistics.rowvalues import RowValues


@statistic("groups", "sample group")
def group_observed(sample: PredictedSample) -> RowValues:
    """Mean count in equal-count groups by the predicted mean, lowest first."""
    return RowValues(sample.y, within=sample.groups, expected=sample.mean)


@statistic("groups", "sample group")
def group_predicted(sample: PredictedSample) -> RowValues:
    """Mean prediction in the same groups."""
    return RowValues(sample.mean, within=sample.groups, expected=sample.mean)


@statistic("groups", "procedure level sample group", Needs.INTERVALS)
def group_coverage(scored: ScoredForecast) -> RowValues:
    """Share of counts inside the interval, in the same groups."""
    return RowValues(scored.inside, within=scored.sample.groups)


@dataclass(frozen=True)
class _Slope:
    rows: Rows
    y: Floats

    def estimate(self) -> Floats:
        return Fits.of(ModelOptions(family="poisson"), self.rows, self.y).estimates.coef[:, 1]

    def error(self, cluster: Ints | None) -> Floats:
        robust = ModelOptions(family="poisson", covariance="sandwich")
        if cluster is not None:
            robust = ModelOptions(family="poisson", cluster="cluster")
        return Fits.of(robust, replace(self.rows, cluster=cluster), self.y).se[:, 1]


@statistic("groups", "sample", heavy=True)
def calibration_slope(sample: PredictedSample) -> _Slope:
    """Slope of a Poisson fit of y on log(m / t), with offset log t. Below 1, the predictions are
    too spread out."""
    exposure = np.where(sample.mean > 0, sample.exposure, 0)
    x = np.ones((len(exposure), 2, exposure.shape[1]))
    x[:, 1] = np.log(np.maximum(sample.ranking, 1e-300) / np.maximum(exposure, 1e-300))
    # Rates that differ only by rounding have no slope.
    x[:, 1] -= x[:, 1, :1]
    x[np.abs(x[:, 1]).max(axis=1) < 1e-10, 1] = 0
    return _Slope(Rows(x, exposure), sample.y * (exposure > 0))


@statistic("strata", "sample stratum", Needs.STRATA)
def stratum_observed(sample: PredictedSample) -> RowValues:
    """Mean count within each level of the covariate named by `by`."""
    return RowValues(sample.y, within=sample.strata, expected=sample.mean)


@statistic("strata", "sample stratum", Needs.STRATA)
def stratum_predicted(sample: PredictedSample) -> RowValues:
    """Mean prediction within each level."""
    return RowValues(sample.mean, within=sample.strata, expected=sample.mean)


@statistic("strata", "procedure level sample stratum", Needs.STRATA | Needs.INTERVALS)
def stratum_coverage(scored: ScoredForecast) -> RowValues:
    """Share of counts inside the interval, within each level."""
    return RowValues(scored.inside, within=scored.sample.strata)


@statistic("strata", "procedure level stratum", Needs.STRATA)
def stratum_total_coverage(scored: ScoredForecast) -> Floats | None:
    """How often a level's total over the test rows lies in its prediction interval."""
    if (totals := scored.totals(scored.sample.strata)) is None:
        return None
    folds = (~np.isnan(totals.observed)).sum(axis=-1)
    return (totals.covered.sum(axis=-1) / np.where(folds > 0, folds, np.nan)).swapaxes(1, 2)
