"""Wald's method, which the others refine.

A contrast is a combination of the parameters: a coefficient, or a row's log mean. Contrasts are
given as (replicates, parameters, contrasts), and answers are (replicates, contrasts).
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtri, stdtr, stdtrit

from simcount import limits
from simcount.arrays import Floats, Ints
from simcount.inference.size import rows_and_spare
from simcount.models.algebra import unit_contrasts
from simcount.models.base import Fitted
from simcount.models.rows import Rows


def normal_score(t: Floats, degrees: Floats) -> Floats:
    """The normal deviate with the same tail as this t."""
    z = -np.sign(t) * ndtri(stdtr(degrees, -np.abs(t)))
    # Past the smallest float the tail is lost, so this is its leading term.
    far = np.sign(t) * np.sqrt(
        np.minimum(degrees, 1e15) * np.log1p(t**2 / np.minimum(degrees, 1e15))
    )
    return np.where(np.isinf(z), far, z)


def joint_p_value(statistic: Floats, tested: int | Ints, degrees: Floats) -> Floats:
    """For a chi-square whose scale is itself estimated with these degrees of freedom."""
    finite = fdtrc(tested, np.minimum(degrees, 1e8), statistic.clip(0) / tested)
    return np.where(degrees < 1e8, finite, chdtrc(tested, statistic.clip(0)))


def squared_length(vector: Floats, covariance: Floats) -> Floats:
    """v' inverse(covariance) v. NaN where the covariance is singular, as with too few clusters."""
    scale = np.sqrt(np.einsum("rii->ri", covariance)).clip(1e-300)
    values, axes = np.linalg.eigh(np.nan_to_num(covariance / scale[:, None] / scale[..., None]))
    along = ((vector / scale)[:, None] @ axes)[:, 0]
    return (along**2 / np.where(values > 1e-12, values, np.nan)).sum(axis=1)


def gradients_and_shares(
    fits: Fitted, rows: Rows, groups: Sequence[Ints]
) -> Iterator[tuple[Floats, Floats]]:
    """For each group, its rows' gradients of their log means, and their shares in its total."""
    gradient, mean = fits.log_mean_gradient(rows), fits.mean(rows)
    for members in groups:
        total = mean[:, members].sum(axis=1, keepdims=True)
        yield gradient[..., members], mean[:, members] / total.clip(1e-300)


class Inference:
    def __init__(self, fits: Fitted) -> None:
        self.fits = fits
        # A quasi-likelihood's scale is estimated, so it calls for t and F in place of z.
        quasi = fits.options.covariance == "quasi"
        self.degrees = np.full((len(fits), 1), np.inf)
        if quasi:
            self.degrees[:, 0] = rows_and_spare(fits)[1]

    @property
    def coefficients(self) -> Floats:
        """The contrasts that pick out each coefficient."""
        own = self.fits.estimates.root if self.fits.options.has_one_size else self.fits.root
        return unit_contrasts(own, self.fits.terms)

    def estimates(self, contrasts: Floats) -> Floats:
        return (self.fits.parameters[:, None] @ contrasts)[:, 0]

    def statistics(self, contrasts: Floats, values: Floats) -> Floats:
        """For the hypotheses that the contrasts have these values, as z or t."""
        return (self.estimates(contrasts) - values) / self.fits.log_mean_se(contrasts)

    def deviates(self, contrasts: Floats, values: Floats) -> Floats:
        """The same as normal deviates, positive where the data speak for a higher value."""
        found = self.statistics(contrasts, values)
        return found if np.isinf(self.degrees).all() else normal_score(found, self.degrees)

    def limits(self, contrasts: Floats, level: float) -> Floats:
        """The lower and the upper confidence limits, stacked."""
        reach = stdtrit(self.degrees, (1 + level) / 2) * self.fits.log_mean_se(contrasts)
        return self.estimates(contrasts) + np.stack([-reach, reach])

    def mean_deviates(self, rows: Rows, distance: Floats) -> Floats:
        """For the hypotheses that each row's true log mean is this far above its estimate."""
        gradient = self.fits.log_mean_gradient(rows)
        return self.deviates(gradient, self.estimates(gradient) + distance)

    def mean_limits(self, rows: Rows, level: float) -> Floats:
        """Of the log of each row's true mean over its estimate."""
        gradient = self.fits.log_mean_gradient(rows)
        return self.limits(gradient, level) - self.estimates(gradient)

    def group_limits(self, rows: Rows, groups: Sequence[Ints], level: float) -> Floats:
        """The same for the total of each group of rows."""
        parts = gradients_and_shares(self.fits, rows, groups)
        return np.concatenate([self.total_limits(*part, level) for part in parts], axis=2)

    def total_limits(self, x: Floats, shares: Floats, level: float) -> Floats:
        """Of the log of a total's true mean over its estimate. The rows have these shares in it."""
        gradient = x @ shares[..., None]
        return self.limits(gradient, level) - self.estimates(gradient)

    def joint_statistic(self, terms: Sequence[int]) -> Floats:
        limits.SQUARE.check(len(terms), "A Wald test")
        root = self.fits.root[:, :, terms]
        return squared_length(self.fits.estimates.coef[:, terms], root.swapaxes(1, 2) @ root)

    def joint(self, terms: Sequence[int]) -> tuple[Floats, Floats]:
        """The chi-square and the p-value for the hypothesis that these coefficients are all 0."""
        statistic = self.joint_statistic(terms)
        return statistic, joint_p_value(statistic, len(terms), self.degrees[:, 0])
