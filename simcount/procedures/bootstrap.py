"""The equal mixture of parametric refits."""

import numpy as np

from simcount import limits
from simcount.arrays import Floats
from simcount.config.models import Bootstrap
from simcount.distributions.base import Distribution
from simcount.models.rows import Rows
from simcount.procedures.base import Forecaster
from simcount.procedures.refits import NO_REFIT, parametric_refits


class BootstrapForecaster(Forecaster):
    spec: Bootstrap
    failure = NO_REFIT

    def prepare(self) -> None:
        fitted, refits = self.fits.estimates, self.spec.refits
        limits.DRAWN.check(refits * fitted.coef.shape[1], "refits")
        self._shift = np.zeros((*fitted.coef.shape, refits))
        self._dispersion = fitted.dispersion[:, None].repeat(refits, axis=1)
        kept = np.zeros(len(self.fits), np.int64)
        for replicate, estimates in parametric_refits(self.fits, self.streams, refits):
            slots = slice(kept[replicate], kept[replicate] + len(estimates.coef))
            self._shift[replicate, :, slots] = (estimates.coef - fitted.coef[replicate]).T
            self._dispersion[replicate, slots] = estimates.dispersion
            kept[replicate] = slots.stop
        self.failed, self.refits_dropped = kept == 0, refits - kept
        used = np.maximum(kept, 1)[:, None]
        self._weight = (np.arange(refits) < used) / used

    def forecast(self, rows: Rows, mean: Floats) -> Distribution:
        return self.mixture(
            rows, mean, self._dispersion, weight=self._weight, basis=rows.x, shift=self._shift
        )
