"""Forecasts that remember their fit."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simcount.arrays import Floats, Ints
from simcount.config.schema import check_level
from simcount.distributions.base import Distribution
from simcount.distributions.forecast import Forecast
from simcount.errors import InputError
from simcount.inference import inference
from simcount.models.fits import Fits
from simcount.models.rows import Rows


class _KnowsItsFit(Forecast):
    fits: Fits

    def _log_mean_limits(self, level: float) -> Floats:
        """Of the true mean over the estimate, lower and upper."""
        raise NotImplementedError

    def mean_interval(self, level: float = 0.95) -> tuple[Any, Any]:
        with np.errstate(over="ignore"):
            lower, upper = self.distribution.mean * np.exp(
                self._log_mean_limits(check_level(level))
            )
        return self._shaped(lower), self._shaped(upper)


class _FittedTotal(_KnowsItsFit):
    sums: list[tuple[Floats, Floats]]  # each group's design, and its rows' shares

    def _log_mean_limits(self, level: float) -> Floats:
        method = inference(self.fits)
        return np.concatenate([method.total_limits(*one, level) for one in self.sums], axis=2)


class FittedForecast(_KnowsItsFit):
    """It knows its own estimation error, for the mean's interval and for calibration tests."""

    rows: Rows
    spans_constant: bool

    def _log_mean_errors(self) -> Floats:
        return self.fits.log_mean_se(self.rows.x)[0]

    def _log_mean_limits(self, level: float) -> Floats:
        method = inference(self.fits)
        return method.limits(self.rows.x, level) - method.estimates(self.rows.x)

    def _as_total(self, distribution: Distribution, groups: list[Ints]) -> Forecast:
        total, mean = _FittedTotal.wrap(distribution), self.distribution.mean
        total.fits = self.fits
        total.sums = [
            (self.rows.x[..., rows], mean[:, rows] / max(mean[:, rows].sum(), 1e-300))
            for rows in groups
        ]
        # The gradient of a total's log is the mean-weighted average of its rows.
        gradients = np.concatenate([x @ shares[..., None] for x, shares in total.sums], axis=2)
        total._errors = self.fits.log_mean_se(gradients)[0]
        return total

    def total(self, by: ArrayLike | None = None) -> Forecast:
        if (cluster := self.fits.options.cluster) and self.rows.cluster is None:
            raise InputError(
                f"The total depends on which rows share a cluster. Add the column {cluster!r}."
            )
        return super().total(by)
