"""Fit one model to a batch of data sets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from simcount.arrays import Bools, Floats
from simcount.config.models import ModelOptions
from simcount.errors import FitError
from simcount.kernels.design import means
from simcount.kernels.fitting.batch import BOUNDARY, FAILED, SEPARATED, Estimates, fit_batch
from simcount.models.covariance import (
    covariance_root,
    dependence_within_clusters,
    log_mean_variance,
)
from simcount.models.existence import find_separation, why_no_estimate
from simcount.models.rows import Rows

Value = TypeVar("Value")


def take_estimates(estimates: Estimates, index: Any) -> Estimates:
    return Estimates(*(values[index] for values in estimates))


def estimate(
    x: Floats,
    y: Floats,
    exposure: Floats,
    dispersion: Floats,
    firth: bool = False,
    warm: Floats | None = None,
) -> Estimates:
    """`fit_batch`, with the exact check for separation paid only where a fit gave up."""
    out = fit_batch(x, y, exposure, dispersion, warm=warm, penalized=firth)
    for fit in np.flatnonzero(out.status == FAILED):
        design, counts, time = (a[fit * len(a) // len(dispersion)] for a in (x, y, exposure))
        if not firth and (not counts.any() or find_separation(design, counts, time > 0)):
            out.status[fit] = SEPARATED
            continue
        alone = design[None], counts[None], time[None], dispersion[fit : fit + 1]
        for values, again in zip(
            out, fit_batch(*alone, penalized=firth, careful=True), strict=True
        ):
            values[fit] = again[0]
    return out


def given_dispersion(options: ModelOptions, fits: int) -> Floats:
    """NaN where it is to be estimated."""
    return np.full(fits, np.nan if options.estimates_size else 1 / (options.size or np.inf))


@dataclass
class Fits:
    """Estimates with the data that they came from."""

    options: ModelOptions
    rows: Rows
    y: Floats
    estimates: Estimates
    root: Floats  # of the covariance that the options ask for
    _computed: dict[Any, Any] = field(default_factory=dict, init=False)

    def once(self, compute: Callable[["Fits"], Value]) -> Value:
        """Share one computation between all that need it."""
        if compute not in self._computed:
            self._computed[compute] = compute(self)
        return cast(Value, self._computed[compute])

    @classmethod
    def of(cls, options: ModelOptions, rows: Rows, y: Floats) -> "Fits":
        dispersion = given_dispersion(options, len(y))
        estimates = estimate(rows.x, y, rows.exposure, dispersion, options.firth)
        root = estimates.root
        valid = estimates.status <= BOUNDARY
        if options.covariance != "model" and valid.any():
            index = slice(None) if valid.all() else valid
            root = root.copy()
            root[index] = covariance_root(
                options.covariance, take_estimates(estimates, index), rows.take(index), y[index]
            )
            lacking = valid & np.isnan(root).any(axis=(1, 2))
            for values in estimates:
                values[lacking] = FAILED if values is estimates.status else np.nan
        return cls(options, rows, y, estimates, root)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def valid(self) -> Bools:
        return self.estimates.status <= BOUNDARY

    def error(self, names: Sequence[str]) -> FitError:
        """Why the first fit is not valid."""
        used = self.rows.exposure[0] > 0
        return why_no_estimate(self.estimates.status[0], self.rows.x[0], self.y[0], used, names)

    def release_design(self) -> None:
        """Free the training design, once whatever is needed from it has been worked out."""
        _ = self.hidden_dispersion
        self.rows = replace(self.rows, x=np.empty((len(self), self.rows.x.shape[1], 0)))

    def take(self, index: Any) -> "Fits":
        estimates = take_estimates(self.estimates, index)
        return Fits(self.options, self.rows.take(index), self.y[index], estimates, self.root[index])

    @cached_property
    def fitted(self) -> Floats:
        return means(self.rows.x, self.estimates.coef, self.rows.exposure)

    def mean(self, rows: Rows) -> Floats:
        return (
            self.fitted if rows is self.rows else means(rows.x, self.estimates.coef, rows.exposure)
        )

    @cached_property
    def se(self) -> Floats:
        return np.linalg.norm(self.root, axis=1)

    def log_mean_se(self, x: Floats) -> Floats:
        return np.sqrt(log_mean_variance(self.root, x))

    @property
    def weight(self) -> Floats:
        """Each row's expected information about its log mean."""
        return self.fitted / (1 + self.estimates.dispersion[:, None] * self.fitted)

    @cached_property
    def hidden_dispersion(self) -> Floats:
        """What fitting the coefficients takes off the dispersion's score: sum(w leverage) / 2."""
        return (log_mean_variance(self.estimates.root, self.rows.x) * self.weight**2).sum(1) / 2

    @cached_property
    def dependence(self) -> Floats:
        return dependence_within_clusters(self.rows, self.y, self.fitted)
