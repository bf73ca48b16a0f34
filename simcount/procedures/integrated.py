"""Coefficients and size integrated out numerically. docs/procedures.md has the derivation."""

from dataclasses import dataclass

import numpy as np

from simcount.arrays import Floats
from simcount.distributions.base import Distribution, Groups
from simcount.distributions.mixture import Mixture
from simcount.inference.components import for_forecasts
from simcount.inference.error import error_of_forecasts
from simcount.inference.posterior import joint_posterior
from simcount.inference.size import rows_and_spare, typical_mean
from simcount.models.algebra import log_mean_variance
from simcount.models.covariance import matrix_power
from simcount.models.fits import Fits
from simcount.models.joint import JointFits
from simcount.models.rows import Rows
from simcount.procedures.base import Forecaster
from simcount.procedures.integrated_total import IntegratedTotal

_NO_LIKELIHOOD = "The likelihood could not be evaluated at the sizes around the estimate."


def _constant(fits: Fits) -> Floats:
    """The coefficients that come closest to adding 1 to every log mean: the intercept, if any."""
    root = fits.estimates.root
    return (root.swapaxes(1, 2) @ (root @ (fits.rows.x @ fits.weight[:, :, None])))[:, :, 0]


def _level_correction(fits: Fits) -> Floats:
    """Overdispersion's share of the first-order bias in the fitted log mean."""
    if not fits.estimates.dispersion.any():
        return np.zeros(len(fits))
    return fits.estimates.dispersion * fits.hidden_dispersion / fits.weight.sum(axis=1)


def _widening(fits: Fits) -> Floats:
    """The growth in a typical row's standard deviation if 1/size were scaled by n / (n - p)."""
    if not fits.options.estimates_size:
        return np.ones(len(fits))
    (rows, spare), excess = rows_and_spare(fits), typical_mean(fits) * fits.estimates.dispersion
    return np.sqrt((1 + excess * rows / spare) / (1 + excess))


@dataclass(kw_only=True)
class _Integrated(Mixture):
    fits: Fits
    x: Floats
    root: Floats  # a row's spread is the length of root @ x

    def shared_errors(self, rng: np.random.Generator, replicate: int, size: int) -> Floats:
        one = slice(replicate, replicate + 1)
        return (rng.standard_normal((1, size, self.x.shape[1])) @ self.root[one] @ self.x[one])[0]

    def total(self, groups: Groups | None = None) -> Distribution:
        if groups is None and self.mean.shape[1] == 1:
            return self
        error = self.fits.once(error_of_forecasts)
        return IntegratedTotal(self.parts, self.dependence, groups, error, self.x)


class JointIntegratedForecaster(Forecaster):
    """For any model but the negative binomial with one size."""

    fits: JointFits
    failure = _NO_LIKELIHOOD

    def prepare(self) -> None:
        self.nodes, self.failed = self.fits.once(joint_posterior)


class IntegratedForecaster(Forecaster):
    fits: Fits
    failure = _NO_LIKELIHOOD

    def prepare(self) -> None:
        fits = self.fits
        self._posterior = posterior = fits.once(for_forecasts)
        self.failed[:] = posterior.failed
        lift = _level_correction(fits)
        if fits.rows.cluster is None:
            self._root = fits.root * _widening(fits)[:, None, None]
        else:
            self._root = matrix_power(posterior.covariance, 0.5) @ fits.estimates.root
            # The fit is the mean of the training clusters, which lies above their median.
            sums = posterior.cluster_totals(fits.weight)
            seen = 1 - (sums**2).sum(axis=1) / sums.sum(axis=1) ** 2
            lift -= posterior.typical_log_variance[:, 0] * seen / 2
        self._shift = (lift[:, None] * _constant(fits))[:, None]

    def detach(self) -> None:
        self.fits.once(error_of_forecasts).detach()

    def forecast(self, rows: Rows, mean: Floats) -> Distribution:
        mixture = self.fits.mixture(
            rows,
            mean,
            self._posterior.within,
            weight=self._posterior.weight,
            basis=self._shift @ rows.x,
            shift=np.ones(self._posterior.weight.shape)[:, None],
            spread=np.sqrt(log_mean_variance(self._root, rows.x)),
            node_spread=np.sqrt(self._posterior.log_variance),
        )
        return _Integrated(
            mixture.parts, mixture.dependence, fits=self.fits, x=rows.x, root=self._root
        )
