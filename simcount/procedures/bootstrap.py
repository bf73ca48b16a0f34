"""The equal mixture of parametric refits."""

import numpy as np

from simcount import limits
from simcount.config.models import Bootstrap
from simcount.distributions.nodes import Nodes
from simcount.procedures.base import Forecaster
from simcount.procedures.refits import NO_REFIT, parametric_refits


class BootstrapForecaster(Forecaster):
    spec: Bootstrap
    failure = NO_REFIT

    def prepare(self) -> None:
        fitted, refits = self.fits.estimates, self.spec.refits
        limits.DRAWN.check(refits * fitted.coef.shape[1], "refits")
        coef = self.fits.as_node[:, None].repeat(refits, axis=1)
        dispersion = fitted.dispersion[:, None].repeat(refits, axis=1)
        kept = np.zeros(len(self.fits), np.int64)
        for replicate, refitted in parametric_refits(self.fits, self.streams, refits):
            slots = slice(kept[replicate], kept[replicate] + len(refitted))
            coef[replicate, slots] = refitted.as_node
            dispersion[replicate, slots] = refitted.estimates.dispersion
            kept[replicate] = slots.stop
        self.failed, self.refits_dropped = kept == 0, refits - kept
        self.nodes = Nodes(coef, dispersion, used=np.maximum(kept, 1))
