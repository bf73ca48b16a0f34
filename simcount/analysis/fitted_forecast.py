"""Forecasts that remember their fit."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from simcount.arrays import Floats, Ints
from simcount.config.schema import check_level
from simcount.distributions.base import Distribution
from simcount.distributions.forecast import Forecast
from simcount.errors import InputError
from simcount.inference import inference
from simcount.inference.wald import gradients_and_shares
from simcount.models.base import Fitted
from simcount.models.rows import Rows

_GROUPS_AT_ONCE = 256


class _KnowsItsFit(Forecast):
    fits: Fitted
    rows: Rows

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
    members: list[Ints]  # each group's rows

    def _log_mean_limits(self, level: float) -> Floats:
        return inference(self.fits).group_limits(self.rows, self.members, level)


class FittedForecast(_KnowsItsFit):
    """It knows its own estimation error, for the mean's interval and for calibration tests."""

    spans_constant: bool
    training_index: pd.Index

    def _log_mean_errors(self) -> Floats:
        error = self.fits.log_mean_se(self.fits.log_mean_gradient(self.rows))
        return np.sqrt(error**2 + self.fits.effect_variance(self.rows))[0]

    def _log_mean_limits(self, level: float) -> Floats:
        return inference(self.fits).mean_limits(self.rows, level)

    def _as_total(self, distribution: Distribution, groups: list[Ints]) -> Forecast:
        total = _FittedTotal.wrap(distribution)
        total.fits, total.rows, total.members = self.fits, self.rows, groups
        # The gradient of a total's log is the mean-weighted average of its rows'.
        parts = gradients_and_shares(self.fits, self.rows, groups)
        errors = []
        while some := list(itertools.islice(parts, _GROUPS_AT_ONCE)):
            gradients = np.concatenate([x @ shares[..., None] for x, shares in some], axis=2)
            errors.append(self.fits.log_mean_se(gradients))
        unknown = self.fits.effect_variance(self.rows, groups)
        total._errors = np.sqrt(np.hstack(errors) ** 2 + unknown)[0]
        return total

    def total(self, by: ArrayLike | None = None) -> Forecast:
        cluster = self.fits.options.cluster or self.fits.options.grouping
        if cluster and self.rows.cluster is None:
            raise InputError(
                f"The total depends on which rows share a cluster. Add the column {cluster!r}."
            )
        return super().total(by)
