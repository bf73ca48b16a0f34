"""The plug-in forecast, which the other procedures refine."""

from typing import Any

import numpy as np

from simcount.arrays import Floats
from simcount.distributions.base import Distribution
from simcount.distributions.nodes import Nodes
from simcount.models.base import Fitted
from simcount.models.rows import Rows
from simcount.streams import Streams


class Forecaster:
    """Forecasts by the fitted distribution.

    A replicate marked in `failed` still gets a forecast, so that batches keep their shape. It is
    a placeholder, and callers must leave it out.
    """

    failure = "The procedure could not forecast this fit."
    in_sample = True
    nodes: Nodes | None = None  # parameter vectors to average over

    def __init__(self, spec: Any, fits: Fitted, streams: Streams) -> None:
        self.spec, self.fits, self.streams = spec, fits, streams
        self.failed = np.zeros(len(fits), bool)
        self.refits_dropped = np.zeros(len(fits), np.int64)
        self.prepare()

    def prepare(self) -> None:
        """Whatever depends on the fits alone."""

    def detach(self) -> None:
        """Work out whatever else needs the training design, which is about to be freed."""

    def forecast(self, rows: Rows, mean: Floats) -> Distribution:
        return self.fits.distribution(rows, mean, self.nodes)
