"""The three sources of a count's variance, and what each adds to the error in the estimates.

The working model has var(y) = m + a m^2, and t m_i m_j more between any two rows of one cluster,
or a row and itself. The variance of any contrast is then P + a Q + t S. Here a and t are not taken
as known: they have a joint posterior, held as nodes.
"""

from functools import cached_property

import numpy as np

from simcount.arrays import Floats
from simcount.config.models import ModelOptions
from simcount.inference.clusters import variance_components
from simcount.inference.size import Posterior, size_posterior, typical_mean
from simcount.models.algebra import gram, stacked, sums_within, variances_under
from simcount.models.fits import Fits
from simcount.models.rows import Rows, sum_by


def _posteriors(fits: Fits, free_size: bool) -> tuple[Posterior, Posterior, Floats]:
    known = np.ones((len(fits), 1))
    if fits.rows.cluster is not None:
        return variance_components(fits, free_size)
    if fits.options.estimates_size:
        size = fits.once(size_posterior)
    elif free_size:
        rows = Rows(fits.rows.x, fits.rows.exposure)
        size = size_posterior(Fits.of(ModelOptions(family="negbin"), rows, fits.y))
    else:
        size = Posterior(fits.estimates.dispersion[:, None], known)
    return size, Posterior(0 * known, known), 0 * known


class Components:
    """Matrices and contrasts here are whitened: the fit's expected information is the identity."""

    def __init__(self, fits: Fits, free_size: bool) -> None:
        self.fits = fits
        size, effects, estimate = _posteriors(fits, free_size)
        self.failed = np.isnan(size.weights.sum(axis=1))
        weights = np.where(self.failed[:, None], 1 / size.weights.shape[1], size.weights)

        # Every pair of a size and a cluster variance is a node: (replicates, nodes).
        self.weight = (weights[..., None] * effects.weights[:, None]).reshape(len(fits), -1)
        self.within = np.nan_to_num(size.values).repeat(effects.values.shape[1], axis=1)
        self.log_variance = np.tile(effects.values, size.values.shape[1])
        self.typical_log_variance = estimate
        self.dependence = self.log_variance * self._lognormal_excess
        self.dispersion = self.within * (1 + estimate * self._lognormal_excess)

    @cached_property
    def _lognormal_excess(self) -> Floats:
        """The dependence t over the variance of the log effects, at its estimate.

        The log of the mean of G lognormals has a variance near log(1 + (e^v - 1) / G) = t / G.
        """
        variance = self.typical_log_variance.clip(1e-12)
        if self.fits.rows.cluster is None:
            return np.ones(variance.shape)
        sums = self.cluster_sums(self.fits.weight)
        # How many clusters a typical row's mean rests on.
        clusters = (self.fits.weight.sum(axis=1) / (sums**2).sum(axis=(1, 2)))[:, None]
        return clusters * np.log1p(np.expm1(variance) / clusters) / variance

    @property
    def nodes(self) -> Floats:
        """What P, Q and S are multiplied by, as (3, replicates, nodes)."""
        return np.stack([np.ones(self.weight.shape), self.dispersion, self.dependence])

    @cached_property
    def typical(self) -> Floats:
        """The same in the middle of the posterior, as (3, replicates, 1)."""
        mean = typical_mean(self.fits)[:, None]
        log_ratio = (self.weight * np.log1p(mean * self.dispersion)).sum(axis=1, keepdims=True)
        dependence = self.typical_log_variance * self._lognormal_excess
        return np.stack([np.ones(mean.shape), np.expm1(log_ratio) / mean, dependence])

    def gram(self, weights: Floats) -> Floats:
        """The sum over training rows of weight * x x'."""
        return gram(self.fits.estimates.root, self.fits.rows.x, weights)

    def cluster_totals(self, values: Floats) -> Floats:
        cluster = self.fits.rows.cluster
        assert cluster is not None
        return sum_by(cluster, values, cluster.max() + 1)

    def cluster_sums(self, weights: Floats) -> Floats:
        """Each cluster's sum of weight * x, as (replicates, terms, clusters)."""
        rows = self.fits.rows
        assert rows.cluster is not None
        return self.fits.estimates.root @ sums_within(rows.cluster, rows.x, weights)

    @cached_property
    def row_weights(self) -> Floats:
        """The variance of each row's score, as its Poisson part and its part in a."""
        weight, share = (
            self.fits.weight,
            1 / (1 + self.fits.estimates.dispersion[:, None] * self.fits.fitted),
        )
        return np.stack([weight * share, weight**2])

    @cached_property
    def matrices(self) -> Floats:
        """Of P, Q and S, as (3, replicates, terms, terms)."""
        by_row = self.gram(self.row_weights)
        if self.fits.rows.cluster is None:
            return stacked([by_row[0], by_row[1], 0 * by_row[0]])
        sums = self.cluster_sums(self.fits.weight)
        return stacked([by_row[0], by_row[1], sums @ sums.swapaxes(1, 2)])

    @cached_property
    def covariance(self) -> Floats:
        """Of the coefficients, to first order."""
        return (self.typical[..., None] * self.matrices).sum(axis=0)

    @cached_property
    def efficient_covariance(self) -> Floats:
        """What the coefficients' covariance would be if the fit had weighted clusters ideally."""
        _, dispersion, dependence = self.typical
        weight = self.fits.fitted / (1 + dispersion.clip(1e-8) * self.fits.fitted)
        sums = self.cluster_sums(weight)
        absorbed = sums * (dependence / (1 + dependence * self.cluster_totals(weight)))[:, None]
        return np.linalg.inv(np.asarray(self.gram(weight)) - absorbed @ sums.swapaxes(1, 2))

    def variances(self, x: Floats, matrix: Floats | None = None) -> Floats:
        """Of each row's log mean, or its part under another matrix."""
        matrix = self.covariance if matrix is None else matrix
        return variances_under(matrix, self.fits.estimates.root, x)


def for_forecasts(fits: Fits) -> Components:
    """A forecast keeps to its family."""
    return Components(fits, fits.options.estimates_size)


def for_coefficients(fits: Fits) -> Components:
    """A robust covariance does not trust the family's variance, so nor does its working model."""
    if fits.options.robust and not fits.options.estimates_size:
        return Components(fits, free_size=True)
    return fits.once(for_forecasts)
