"""The score test and the likelihood ratio, which both fit the model again under the hypothesis."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from simcount.arrays import Floats
from simcount.inference.wald import Inference, squared_length
from simcount.kernels.design import means
from simcount.kernels.forecasting.single import log_pmfs
from simcount.models.algebra import log_mean_variance
from simcount.models.fits import Fits, estimate
from simcount.models.rows import sum_by

_MOST_STEPS = 60
# A limit this far from the estimate, on the log scale and in standard errors, is infinite.
_FURTHEST_LOG, _FURTHEST_ERRORS = 30.0, 200.0


class _Null(NamedTuple):
    """The best fit under a hypothesis."""

    mean: Floats
    dispersion: Floats  # (replicates, 1)
    y: Floats  # the counts, plus half their leverage for Firth's estimates


class Inverted(Inference, ABC):
    """A test that needs a fit of its own, with the interval of all that it does not reject."""

    @abstractmethod
    def _statistic(self, contrast: Floats, value: Floats) -> Floats:
        """For one contrast of each replicate, (replicates, parameters, 1)."""

    def first_reach(self, contrasts: Floats) -> Floats:
        """The scale on which to look for limits."""
        return self.fits.log_mean_se(contrasts)

    def statistics(self, contrasts: Floats, values: Floats) -> Floats:
        values = np.broadcast_to(values, contrasts[:, 0].shape)
        found = np.full(values.shape, np.nan)
        # A far-fetched hypothesis may overflow, and then has no statistic.
        with np.errstate(over="ignore", invalid="ignore"):
            for k in np.flatnonzero(~np.isnan(values).all(axis=0)):
                found[:, k] = self._statistic(contrasts[..., k, None], values[:, k])
        return found

    def _limit(self, contrasts: Floats, side: int, critical: Floats) -> Floats:
        """By secants from the estimate outwards, kept within what is known to hold the limit."""
        center, error = self.estimates(contrasts), self.first_reach(contrasts)
        furthest = np.maximum(_FURTHEST_LOG, _FURTHEST_ERRORS * error)
        inside, outside = np.zeros(center.shape), np.full(center.shape, np.inf)
        last, last_gap, reach = inside, -critical + inside, critical * error
        searching = error > 0
        for _ in range(_MOST_STEPS):
            trial = np.where(searching, center + side * reach, np.nan)
            gap = np.abs(self.statistics(contrasts, trial)) - critical
            searching &= ~(np.abs(gap) < 1e-7) & ~((gap < 0) & (reach > furthest))
            if not searching.any():
                break
            inside, outside = np.where(gap < 0, reach, inside), np.where(gap < 0, outside, reach)
            with np.errstate(all="ignore"):
                secant = reach - gap * (reach - last) / (gap - last_gap)
            safe = np.minimum((inside + outside) / 2, 3 * reach)
            following = np.where(
                (inside < secant) & (secant < np.minimum(outside, 3 * reach)), secant, safe
            )
            last, last_gap, reach = reach, gap, np.where(searching, following, reach)
        return center + side * np.where(reach > furthest, np.inf, reach)

    def limits(self, contrasts: Floats, level: float) -> Floats:
        critical = stdtrit(self.degrees, (1 + level) / 2)
        return np.stack([self._limit(contrasts, side, critical) for side in (-1, 1)])


class _Restricted(Inverted):
    fits: Fits

    @abstractmethod
    def _chi_square(self, null: _Null, contrasts: Floats) -> Floats: ...

    def _information(self, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
        """The design and the expected information, where the fit's own is the identity."""
        x = self.fits.estimates.root @ self.fits.rows.x
        weight = np.nan_to_num(mean / (1 + dispersion * mean))
        return x, (x * weight[:, None]) @ x.swapaxes(1, 2) + 1e-14 * np.eye(x.shape[1])

    def _refit(self, x: Floats, exposure: Floats) -> _Null:
        fits, y = self.fits, self.fits.y
        dispersion = np.full(len(fits), fits.options.given_dispersion)
        if not fits.options.firth:
            found = estimate(x, y, exposure, dispersion)
            return _Null(means(x, found.coef, exposure), found.dispersion[:, None], y)
        # Firth's penalty is that of the whole model, whichever coefficients are held.
        mean = fits.fitted
        for _ in range(10 * _MOST_STEPS):
            whole, information = self._information(mean, dispersion[:, None])
            root = np.linalg.inv(np.linalg.cholesky(information))
            before, y = y, fits.y + np.nan_to_num(mean * log_mean_variance(root, whole)) / 2
            mean = means(x, estimate(x, y, exposure, dispersion).coef, exposure)
            if np.abs(y - before).max() < 1e-7:
                break
        return _Null(mean, dispersion[:, None], y)

    def _statistic(self, contrast: Floats, value: Floats) -> Floats:
        fits = self.fits
        # The coefficient with the largest part in the contrast is written in terms of the rest.
        pivot = (np.abs(contrast) * fits.se[..., None]).argmax(axis=1, keepdims=True)
        scale = np.take_along_axis(contrast, pivot, axis=1)
        column = np.take_along_axis(fits.rows.x, pivot, axis=1) / np.where(scale == 0, 1, scale)
        others = np.arange(contrast.shape[1] - 1)[:, None]
        x = np.take_along_axis(fits.rows.x - contrast * column, others + (others >= pivot), axis=1)
        distance = value - self.estimates(contrast)[:, 0]
        # Starting from the fitted means keeps the offsets small, and so does the other terms' help.
        covariance = fits.estimates.root.swapaxes(1, 2) @ (fits.estimates.root @ contrast)
        direction = covariance / (contrast * covariance).sum(axis=1, keepdims=True).clip(1e-300)
        moved = np.nan_to_num(distance)[:, None] * direction[..., 0]
        null = self._refit(x, means(fits.rows.x, moved, fits.fitted))
        return -np.sign(distance) * np.sqrt(self._chi_square(null, contrast).clip(0))

    def joint_statistic(self, terms: Sequence[int]) -> Floats:
        rows = self.fits.rows
        null = self._refit(np.delete(rows.x, terms, axis=1), rows.exposure)
        return self._chi_square(null, self.coefficients[..., terms])

    @property
    def _scale(self) -> Floats | float:
        """What a quasi-likelihood multiplies every variance by."""
        fits = self.fits
        if fits.options.covariance != "quasi":
            return 1.0
        return (fits.se[:, 0] / np.linalg.norm(fits.estimates.root[..., 0], axis=1)) ** 2


class Score(_Restricted):
    def _chi_square(self, null: _Null, contrasts: Floats) -> Floats:
        fits = self.fits
        x, information = self._information(null.mean, null.dispersion)
        contrasts = fits.estimates.root @ contrasts
        directions = np.linalg.solve(information, contrasts).swapaxes(1, 2)
        # How far each row would move the contrasts, in one step from the hypothesis.
        moves = (directions @ x) * ((null.y - null.mean) / (1 + null.dispersion * null.mean))[
            :, None
        ]
        if not fits.options.robust:
            return squared_length(moves.sum(axis=2), directions @ contrasts) / self._scale
        if fits.options.covariance == "cluster":
            assert fits.rows.cluster is not None
            cluster = fits.rows.cluster
            moves = sum_by(cluster, moves.swapaxes(0, 1), cluster.max() + 1).swapaxes(0, 1)
        return squared_length(moves.sum(axis=2), moves @ moves.swapaxes(1, 2))


class Profile(_Restricted):
    def _chi_square(self, null: _Null, contrasts: Floats) -> Floats:
        fits, mean = self.fits, np.nan_to_num(null.mean, nan=1).clip(1e-300)
        logs = log_pmfs(fits.y[None], mean, np.nan_to_num(null.dispersion) + 0 * mean)[0]
        drop = 2 * (fits.estimates.loglik - logs.sum(axis=1))
        if fits.options.firth:
            drop -= np.linalg.slogdet(self._information(mean, null.dispersion)[1])[1]
        return np.where(np.isnan(null.mean[:, 0]), np.nan, drop / self._scale)
