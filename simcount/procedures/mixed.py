"""Procedures under a random intercept."""

from typing import Any

from simcount.arrays import Floats
from simcount.config.models import Calibrated, Conformal, Draws, ModelOptions
from simcount.distributions.base import Distribution
from simcount.distributions.clustered import Clustered
from simcount.errors import InputError
from simcount.inference.mixed_posterior import mixed_posterior
from simcount.models.mixed import MixedFits
from simcount.models.rows import Rows
from simcount.procedures.base import Forecaster


def refuse_unless_suited(procedure: Any, model: ModelOptions) -> None:
    """These treat the training rows, or the rows to forecast, as independent of one another."""
    if not model.grouping:
        return
    if isinstance(procedure, Calibrated | Conformal):
        what = f"The procedure {procedure.kind!r}"
    elif isinstance(procedure, Draws) and procedure.counts == "sampled":
        what = "counts = 'sampled'"
    else:
        return
    raise InputError(
        f"{what} is not supported together with a random intercept. Use 'integrated', 'plugin', "
        "'draws' or 'bootstrap'."
    )


class MixedIntegratedForecaster(Forecaster):
    fits: MixedFits
    failure = "The likelihood could not be evaluated at the variances around the estimate."

    def prepare(self) -> None:
        self._belief, self.failed = self.fits.once(mixed_posterior)

    def forecast(self, rows: Rows, mean: Floats) -> Distribution:
        return Clustered(self.fits.under(self._belief, rows), mean)
