"""A forecast that remembers its fit."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from simcount.arrays import Floats, Ints
from simcount.distributions.forecast import Forecast
from simcount.errors import InputError
from simcount.models.fits import Fits
from simcount.models.rows import Rows


class FittedForecast(Forecast):
    """It knows its own estimation error, for the mean's interval and for calibration tests."""

    fits: Fits
    rows: Rows
    index: pd.Index
    spans_constant: bool

    def _log_mean_errors(self, groups: list[Ints] | None = None) -> Floats:
        x, mean = self.rows.x, self.distribution.mean[0]
        if groups is not None:
            # The gradient of a total's log is the mean-weighted average of its rows.
            shares = (mean[rows] / max(mean[rows].sum(), 1e-300) for rows in groups)
            x = np.stack(
                [x[..., rows] @ share for rows, share in zip(groups, shares, strict=True)], -1
            )
        return self.fits.log_mean_se(x)[0]

    def total(self, by: ArrayLike | None = None) -> Forecast:
        if (cluster := self.fits.options.cluster) and self.rows.cluster is None:
            raise InputError(
                f"The total depends on which rows share a cluster. Add the column {cluster!r}."
            )
        return super().total(by)
