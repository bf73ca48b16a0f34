"""Tests and intervals under a random intercept.

The true mean of a seen cluster's row includes that cluster's effect. A new cluster's row has the
mean over all clusters.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from simcount.arrays import Floats, Ints
from simcount.distributions.clustered import Belief
from simcount.inference.mixed_posterior import mixed_posterior
from simcount.inference.restricted import Inverted
from simcount.inference.wald import Inference, gradients_and_shares, joint_p_value, normal_score
from simcount.kernels.design import means
from simcount.models.mixed import MixedFits
from simcount.models.rows import Rows

_BISECTIONS = 40


class _Errors(NamedTuple):
    """Logs of true means over estimates, normal under each node: (replicates, nodes, so many)."""

    weight: Floats
    center: Floats
    sd: Floats

    def cdf(self, values: Floats) -> Floats:
        return (self.weight * ndtr((values[:, None] - self.center) / self.sd.clip(1e-300))).sum(
            axis=1
        )

    def quantile(self, probability: float) -> Floats:
        each = self.center + self.sd * ndtri(probability)
        low, high = each.min(axis=1), each.max(axis=1)
        for _ in range(_BISECTIONS if each.shape[1] > 1 else 0):
            middle = (low + high) / 2
            short = self.cdf(middle) < probability
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return (low + high) / 2

    def limits(self, level: float) -> Floats:
        return np.stack([self.quantile((1 + side * level) / 2) for side in (-1, 1)])


class MixedWald(Inference):
    fits: MixedFits

    def _of_rows(self, rows: Rows) -> _Errors:
        return self._normal(self.fits.log_mean_gradient(rows), self.fits.effect_variance(rows))

    def _of_groups(self, rows: Rows, groups: Sequence[Ints]) -> _Errors:
        parts = gradients_and_shares(self.fits, rows, groups)
        gradients = np.dstack([x @ shares[..., None] for x, shares in parts])
        return self._normal(gradients, self.fits.effect_variance(rows, groups))

    def _normal(self, gradients: Floats, unknown: Floats) -> _Errors:
        sd = np.sqrt(self.fits.log_mean_se(gradients) ** 2 + unknown)[:, None]
        return _Errors(np.ones((1, 1, 1)), 0 * sd, sd)

    def mean_deviates(self, rows: Rows, distance: Floats) -> Floats:
        return -ndtri(self._of_rows(rows).cdf(distance).clip(0, 1))

    def mean_limits(self, rows: Rows, level: float) -> Floats:
        return self._of_rows(rows).limits(level)

    def group_limits(self, rows: Rows, groups: Sequence[Ints], level: float) -> Floats:
        return self._of_groups(rows, groups).limits(level)


class MixedProfile(MixedWald, Inverted):
    """For coefficients. A mean is no combination of them, and is left to Wald."""

    def _drop(self, x: Floats, exposure: Floats) -> Floats:
        null = self.fits.refit(replace(self.fits.rows, x=x, exposure=exposure), self.fits.y)
        return (2 * (self.fits.estimates.loglik - null.estimates.loglik)).clip(0)

    def _statistic(self, contrast: Floats, value: Floats) -> Floats:
        fits, term = self.fits, int(np.abs(contrast[0]).argmax())
        distance = value - fits.estimates.coef[:, term]
        # The others follow as far as their covariance says, which keeps the offsets small.
        towards = (fits.root[:, None, :, term] @ fits.root)[:, 0, : fits.terms]
        start = (
            fits.estimates.coef + np.nan_to_num(distance)[:, None] * towards / towards[:, [term]]
        )
        exposure = means(fits.rows.x, start, fits.rows.exposure)
        return -np.sign(distance) * np.sqrt(
            self._drop(np.delete(fits.rows.x, term, axis=1), exposure)
        )

    def joint_statistic(self, terms: Sequence[int]) -> Floats:
        return self._drop(np.delete(self.fits.rows.x, terms, axis=1), self.fits.rows.exposure)


class MixedAdjusted(MixedWald):
    """Student's t, with the mean and the variance that the posterior gives a contrast's precision.

    For normal outcomes in equal clusters, that is the exact test on the clusters' means.
    """

    @cached_property
    def _belief(self) -> Belief:
        return self.fits.once(mixed_posterior).belief

    def _in_problem(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """The contrasts in the belief's coordinates, and their posterior means."""
        problem, belief = self.fits.problem, self._belief
        own = contrasts[:, : self.fits.terms]
        average, turned = belief.weight[:, None] @ belief.points[..., :-2], problem.basis @ own
        return turned, (problem.origin[:, None] @ own + average @ turned)[:, 0]

    def _typical(self, precisions: Floats) -> tuple[Floats, Floats]:
        """Their mean over the nodes, and the degrees of freedom of a chi-square as variable."""
        weight = self._belief.weight[..., None]
        mean = (weight * precisions).sum(axis=1)
        spread = (weight * (precisions / mean.clip(1e-300)[:, None] - 1) ** 2).sum(axis=1)
        return mean, (2 / spread.clip(1e-8)).clip(1)

    def _student(self, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
        """The centre, the scale and the degrees of freedom."""
        turned, center = self._in_problem(contrasts)
        variances = self._belief.variances(turned.mT[:, None])
        precision, degrees = self._typical(1 / np.where(variances > 0, variances, np.nan))
        return center, 1 / np.sqrt(precision), degrees

    def statistics(self, contrasts: Floats, values: Floats) -> Floats:
        center, scale, degrees = self._student(contrasts)
        return normal_score((center - values) / scale, degrees)

    def limits(self, contrasts: Floats, level: float) -> Floats:
        center, scale, degrees = self._student(contrasts)
        reach = stdtrit(degrees, (1 + level) / 2) * scale
        return np.stack([center - reach, center + reach])

    def joint(self, terms: Sequence[int]) -> tuple[Floats, Floats]:
        turned, center = self._in_problem(self.coefficients[..., terms])
        triangle = np.linalg.qr(self._belief.root @ turned[:, None]).R
        whitened = (np.linalg.pinv(triangle.mT) @ center[:, None, :, None]) ** 2
        statistic, degrees = (values[:, 0] for values in self._typical(whitened.sum(axis=2)))
        return statistic, joint_p_value(statistic, len(terms), degrees)

    def _of_rows(self, rows: Rows) -> _Errors:
        belief, mean = self._belief, self.fits.mean(rows)
        every = self.fits.under(belief, rows)
        center, variance = np.empty((2, *belief.weight.shape, mean.shape[1]))
        for some in every.slices():
            own, found = every.take(some), belief.effects
            center[..., some] = own.log_ratios(mean[:, some])
            center[..., some] += own.seen * own.of_cluster(found.mean - found.log_factor)
            variance[..., some] = belief.variances(own.gradients) + own.seen * own.of_cluster(
                found.variance
            )
        return _Errors(belief.weight[..., None], center, np.sqrt(variance))

    def _of_groups(self, rows: Rows, groups: Sequence[Ints]) -> _Errors:
        _, found = self.fits.under(self._belief, rows).sums_by(groups, self.fits.mean(rows))
        center = np.dstack([sums.log_ratio - np.log1p(sums.unknown) / 2 for sums in found])
        variance = np.dstack([sums.error + np.log1p(sums.unknown) for sums in found])
        return _Errors(self._belief.weight[..., None], center, np.sqrt(variance))
