"""How much clusters differ, and how much rows differ within them.

The working model gives each cluster a normal effect on the log mean. It is fitted as a linear
mixed model to the working residuals, by REML, which allows for the clusters' share in the
coefficients.
"""

import numpy as np
from scipy.special import chdtri, ndtr

from simcount.arrays import Floats
from simcount.config.models import ModelOptions
from simcount.inference.size import Posterior, rows_and_spare, size_posterior, typical_mean
from simcount.models.algebra import cross_product, sums_within, whitened
from simcount.models.fits import Fits
from simcount.models.rows import Rows, sum_by

_ROUNDS, _STEPS = 3, 2
# Effects with a log-sd of 3 already span five orders of magnitude.
_LARGEST_VARIANCE = 9.0
# Rows with less dispersion than this would leave the cluster-level equations to rounding.
_LEAST_DISPERSION = 1e-8
# Every size is paired with every variance, so each gets few nodes.
_SIZE_NODES = 3
_DEVIATES, _MASSES = np.polynomial.hermite_e.hermegauss(4)


class _LinearMixedModel:
    """One Fisher-scoring step at a time, for the coefficients, the effects and their variance."""

    def __init__(self, fits: Fits) -> None:
        assert fits.rows.cluster is not None
        self._fits, self._cluster = fits, fits.rows.cluster
        self._slots = int(self._cluster.max()) + 1
        self._x = whitened(fits.estimates.root, fits.rows.x)
        self.variance = np.log1p(fits.dependence)[:, None]
        observed, expected = (self._sums(values) for values in (fits.y, fits.fitted))
        self.effects = np.log((1 + self.variance * observed) / (1 + self.variance * expected))
        self._moved = np.zeros(fits.y.shape)

    def _sums(self, values: Floats) -> Floats:
        return sum_by(self._cluster, values, self._slots)

    def _by_row(self, values: Floats) -> Floats:
        return np.take_along_axis(values, self._cluster, axis=1)

    @property
    def factors(self) -> Floats:
        """What each row's mean is multiplied by."""
        return np.exp(self._by_row(self.effects))

    def step(self, dispersion: Floats) -> None:
        x, y = self._x, self._fits.y
        mean = self._fits.fitted * np.exp(self._moved) * self.factors
        share = 1 / (1 + np.maximum(dispersion, _LEAST_DISPERSION) * mean)
        weight = mean * share
        response = weight * (self._moved + self._by_row(self.effects)) + (y - mean) * share
        information, totals = self._sums(weight), self._sums(response)
        terms = sums_within(self._cluster, x, weight)

        # Generalized least squares, with the effects absorbed.
        kept = 1 / (1 + self.variance * information)
        absorbed = terms * (self.variance * kept)[:, None]
        normal = np.asarray(cross_product(x, weight)) - absorbed @ terms.swapaxes(1, 2)
        inverse = np.linalg.inv(normal + 1e-12 * np.eye(x.shape[1]))
        move = (inverse @ (x @ response[..., None] - absorbed @ totals[..., None])).swapaxes(1, 2)
        residuals = kept * (totals - (move @ terms)[:, 0])

        # A cluster's mean residual has this precision, of which the coefficients use a share.
        precision = information * kept
        left = (precision - kept**2 * (terms * (inverse @ terms)).sum(axis=1)).clip(0)
        trace = left.sum(axis=1, keepdims=True)
        curvature = (left * precision).sum(axis=1, keepdims=True).clip(1e-300)
        self.degrees = trace**2 / curvature
        self.noise = (trace / curvature - self.variance).clip(0)
        self.used = self.variance * trace
        squares = (residuals**2).sum(axis=1, keepdims=True)
        # Where the model has a term for every cluster, nothing is left to estimate from.
        self.estimate = np.where(
            self.degrees > 1e-3, self.variance + (squares - trace) / curvature, -self.noise
        )

        # Far from the solution a step can overshoot, as any on the log scale can.
        self.effects += (self.variance * residuals - self.effects).clip(-1, 1)
        self._moved += ((move @ x)[:, 0] - self._moved).clip(-1, 1)
        self.variance = self.estimate.clip(0, _LARGEST_VARIANCE)

    def posterior(self) -> Posterior:
        """The estimate plus its sampling noise is a multiple of a chi-square."""
        degrees = self.degrees.clip(1)
        ratios = degrees / chdtri(degrees, ndtr(_DEVIATES))
        values = ((self.estimate + self.noise) * ratios - self.noise).clip(0, _LARGEST_VARIANCE)
        return Posterior(values, np.broadcast_to(_MASSES / _MASSES.sum(), values.shape))


def variance_components(fits: Fits, free_size: bool) -> tuple[Posterior, Posterior, Floats]:
    """The dispersion within clusters, the variance of their log effects, and its estimate."""
    model, dispersion = _LinearMixedModel(fits), fits.estimates.dispersion[:, None]
    if not free_size:
        for _ in range(_ROUNDS * _STEPS):
            model.step(dispersion)
        return Posterior(dispersion, np.ones(dispersion.shape)), model.posterior(), model.variance

    rows, spare = (count[:, None] for count in rows_and_spare(fits))
    for _ in range(_ROUNDS):
        for _ in range(_STEPS):
            model.step(dispersion)
        given_effects = Rows(fits.rows.x, fits.rows.exposure * model.factors)
        within = Fits.of(ModelOptions(family="negbin"), given_effects, fits.y)
        # The effects use up degrees of freedom, as the coefficients do.
        left = (spare - model.used).clip(1)
        dispersion = np.nan_to_num(within.estimates.dispersion)[:, None] * rows / left
    model.step(dispersion)
    values, weights = size_posterior(within, _SIZE_NODES)
    poisson = 1 / typical_mean(within)[:, None]
    values = np.where(values > 0, (values + poisson) * spare / left - poisson, 0)
    return Posterior(values, weights), model.posterior(), model.variance


def cluster_factors(rows: Rows, y: Floats) -> Floats:
    """What each row's cluster multiplies its mean by, if the counts are otherwise Poisson."""
    model = _LinearMixedModel(Fits.of(ModelOptions(family="poisson"), rows, y))
    for _ in range(2 * _ROUNDS * _STEPS):
        model.step(np.zeros((len(y), 1)))
    return model.factors
