"""Inference that holds its level with few rows, many terms, an estimated size and few clusters."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from simcount import limits
from simcount.arrays import Floats
from simcount.inference.components import for_coefficients
from simcount.inference.error import SamplingError
from simcount.inference.sandwich import trust
from simcount.inference.wald import Inference, joint_p_value, squared_length
from simcount.models.algebra import log_mean_variance, means, quadratic, without_terms
from simcount.models.fits import Fits, estimate

_MOST_AVERAGED = 100


def _fit_and_expected_gain(fits: Fits, x: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
    """Twice the log-likelihood, and Bartlett's correction to what fitting adds to that."""
    found = estimate(x, fits.y, fits.rows.exposure, dispersion[:, 0])
    mean = means(x, found.coef, fits.rows.exposure)
    weight, variance = mean / (1 + dispersion * mean), log_mean_variance(found.root, x)
    overdispersed = dispersion * weight
    # A level with information 1/v gains 1 + v (1 - q + q^2) / 6, and a row has a share of one.
    excess = weight * variance * variance.clip(0, 3) * (1 - overdispersed + overdispersed**2) / 6
    return 2 * found.loglik, excess.sum(axis=1)


class Adjusted(Inference):
    fits: Fits

    def __init__(self, fits: Fits) -> None:
        super().__init__(fits)
        # Its statistics are normal deviates already.
        self.degrees[:] = np.inf
        self._error = SamplingError(fits.once(for_coefficients))

    def deviates(self, contrasts: Floats, values: Floats) -> Floats:
        return -self._error.of_contrasts(contrasts).deviate(values - self.estimates(contrasts))

    def statistics(self, contrasts: Floats, values: Floats) -> Floats:
        return self.deviates(contrasts, values)

    def limits(self, contrasts: Floats, level: float) -> Floats:
        error = self._error.of_contrasts(contrasts)
        ends = [error.quantile((1 + side * level) / 2) for side in (-1, 1)]
        return self.estimates(contrasts) + np.stack(ends)

    def total_limits(self, x: Floats, shares: Floats, level: float) -> Floats:
        error = self._error.of_total(x, shares)[0]
        return np.stack([error.quantile((1 + side * level) / 2) for side in (-1, 1)])

    def _likelihood_ratio(self, terms: Sequence[int]) -> Floats:
        """At the typical dispersion, with Bartlett's correction."""
        x, dispersion = self.fits.rows.x, self._error.components.typical[1]
        whole, gain = _fit_and_expected_gain(self.fits, x, dispersion)
        null, null_gain = _fit_and_expected_gain(self.fits, without_terms(x, terms), dispersion)
        return (whole - null) / (1 + (gain - null_gain).clip(0) / len(terms))

    def joint(self, terms: Sequence[int]) -> tuple[Floats, Floats]:
        fits, error, tested = self.fits, self._error, len(terms)
        if tested == 1:
            z = self.deviates(self.coefficients[..., terms], np.zeros((len(fits), 1)))[:, 0]
            return z**2, 2 * ndtr(-np.abs(z))
        plain = fits.options.covariance in ("model", "observed") and fits.rows.cluster is None
        by_likelihood = plain and not fits.options.firth
        # The likelihood ratio needs only the contrasts' average scale, which some of them show.
        spanned = terms[:: 1 + tested // _MOST_AVERAGED] if by_likelihood else terms
        limits.SQUARE.check(len(spanned), "A Wald test")
        # Uncorrelated contrasts that span the hypothesis, so that its coding does not matter.
        contrasts, triangle = np.linalg.qr(fits.estimates.root[..., spanned])
        _, squared_scales, degrees = error.uncertainty(contrasts)
        scale, degrees = squared_scales.mean(axis=1), 1 / (1 / degrees).mean(axis=1)
        if by_likelihood:
            statistic = self._likelihood_ratio(terms) / scale
            return statistic, joint_p_value(statistic, tested, degrees)

        def between(matrix: Floats) -> Floats:
            return contrasts.swapaxes(1, 2) @ matrix @ contrasts

        values = np.linalg.solve(triangle.swapaxes(1, 2), fits.estimates.coef[:, terms, None])
        covariance = between(error.covariance) * scale[:, None, None]
        if error.sandwich:
            own = error.sandwich_degrees(contrasts).mean(axis=1)
            weight = trust(own, tested)
            expected = quadratic(error.sandwich.expected, contrasts).sum(axis=1).clip(1e-150)
            unshrunk = quadratic(error.covariance, contrasts).sum(axis=1) / expected
            covariance *= (1 - weight)[:, None, None]
            covariance += (weight * unshrunk)[:, None, None] * between(error.sandwich.observed)
            noise = weight**2 / own.clip(1e-12)
            # The inverse of a noisy matrix is too large on average, as in Hotelling's test.
            covariance *= (1 + (tested - 1) * noise)[:, None, None]
            degrees = 1 / (noise + (1 - weight**2) / degrees)
        statistic = squared_length(values[..., 0], covariance)
        return statistic, joint_p_value(statistic, tested, degrees)
