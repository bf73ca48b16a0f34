"""The plug-in forecast, which the other procedures refine."""

from typing import Any

import numpy as np

from simcount.arrays import Floats
from simcount.distributions.base import Distribution
from simcount.distributions.mixture import Mixture
from simcount.distributions.total import Dependence
from simcount.models.fits import Fits
from simcount.models.rows import Rows
from simcount.streams import Streams


class Forecaster:
    """Forecasts by the fitted distribution.

    A replicate marked in `failed` still gets a forecast, so that batches keep their shape. It is
    a placeholder, and callers must leave it out.
    """

    failure = "The procedure could not forecast this fit."
    in_sample = True

    def __init__(self, spec: Any, fits: Fits, streams: Streams) -> None:
        self.spec, self.fits, self.streams = spec, fits, streams
        self.failed = np.zeros(len(fits), bool)
        self.refits_dropped = np.zeros(len(fits), np.int64)
        self.prepare()

    def prepare(self) -> None:
        """Whatever depends on the fits alone."""

    def detach(self) -> None:
        """Work out whatever else needs the training design, which is about to be freed."""

    def mixture(self, rows: Rows, mean: Floats, dispersion: Floats, **parts: Floats) -> Mixture:
        mixture = Mixture.of(mean, dispersion, **parts)
        if rows.cluster is not None:
            mixture.dependence = Dependence(rows.cluster, self.fits.dependence)
        return mixture

    def forecast(self, rows: Rows, mean: Floats) -> Distribution:
        return self.mixture(rows, mean, self.fits.estimates.dispersion[:, None])
