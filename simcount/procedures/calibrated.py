"""The fitted cdf, passed through the distribution of the refits' own PIT values."""

import numpy as np

from simcount.arrays import Floats
from simcount.config.models import Calibrated
from simcount.distributions.base import Distribution
from simcount.distributions.recalibrated import KNOTS, Recalibrated
from simcount.distributions.zeros import distribution_of
from simcount.kernels.pit import total_shares_below
from simcount.models.rows import Rows
from simcount.procedures.base import Forecaster
from simcount.procedures.refits import NO_REFIT, counts_from_fit, parametric_refits


def pit_counts(forecast: Distribution, counts: Floats) -> Floats:
    """How many of the counts' randomized PIT values lie below each knot."""
    found = forecast.survey((), [counts])
    return np.r_[0, total_shares_below(found.below[0], found.at[0], KNOTS[1:-1]), counts.size]


class CalibratedForecaster(Forecaster):
    spec: Calibrated
    failure = NO_REFIT

    def prepare(self) -> None:
        fits, refits = self.fits, self.spec.refits
        # One uniform value is pooled with the rest, which keeps the map strictly increasing.
        heights = np.tile(KNOTS, (len(fits), 1))
        kept = np.zeros(len(fits), np.int64)
        fresh = list(self.streams.generators("fresh counts"))
        for replicate, refitted in parametric_refits(fits, self.streams, refits):
            counts = counts_from_fit(fits, replicate, fresh[replicate], len(refitted))
            heights[replicate] += pit_counts(distribution_of(refitted.law(refitted.rows)), counts)
            kept[replicate] += len(refitted)
        self.failed, self.refits_dropped = kept == 0, refits - kept
        self._heights = heights / heights[:, -1:]

    def forecast(self, rows: Rows, mean: Floats) -> Distribution:
        return Recalibrated(super().forecast(rows, mean), self._heights)
