"""The error in an estimated log mean, beyond its first-order variance.

One level of a factor has an exact answer: the log of its true mean over its estimate is the log of
a ratio of two gammas, one for the Poisson noise and one for the overdispersion. Each training row
is treated as part of such a level, with the variance that its own log mean has. Adding up the
levels' cumulants is exact for a factor, and right to second order for any design.
docs/inference.md has the formulas.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, stdtrit

from simcount.arrays import Floats, Ints
from simcount.coded import Coded
from simcount.inference.components import Components, for_forecasts
from simcount.inference.sandwich import Sandwich, trust
from simcount.inference.size import rows_and_spare
from simcount.inference.wald import normal_score
from simcount.kernels.gamma import log_gamma_cumulants
from simcount.models.algebra import cubes, quadratic, rows_at, squared_lengths, whitened
from simcount.models.fits import Fits
from simcount.models.rows import sum_by

# Skewness and the evenness of clusters need only be rough, so a sample of the rows supplies them.
_SAMPLED_ROWS, _SAMPLED_PER_TERM = 1000, 20
_ROWS_COMPARED = 16
_CODED_AT_ONCE = 2**17
# Beyond this many standard deviations three cumulants say little, so the bending stops.
_BENT = 3.0
_TINY = 1e-150


def _curvature(skewness: Floats) -> Floats:
    """The log-sd of the lognormal with this skewness, with its sign."""
    variation = 2 * np.sinh(np.arcsinh(np.abs(skewness).clip(1e-6, 2) / 2) / 3)
    return np.copysign(np.sqrt(np.log1p(variation**2)), skewness)


def skewed(z: Floats, skewness: Floats) -> Floats:
    """A normal deviate as a shifted lognormal with mean 0 and variance 1."""
    s, inner = _curvature(skewness), z.clip(-_BENT, _BENT)
    grown = np.expm1(s * inner - s**2 / 2)
    return (grown + (1 + grown) * s * (z - inner)) / np.copysign(np.sqrt(np.expm1(s**2)), s)


def unskewed(value: Floats, skewness: Floats) -> Floats:
    s = _curvature(skewness)
    grown = value * np.copysign(np.sqrt(np.expm1(s**2)), s)
    inner = grown.clip(*(np.expm1(end * np.abs(s) - s**2 / 2) for end in (-_BENT, _BENT)))
    return (np.log1p(inner) + s**2 / 2 + (grown - inner) / (1 + inner)) / s


class Error(NamedTuple):
    """Truth minus estimate is shift + scale * skewed(t). Each is (replicates, contrasts)."""

    shift: Floats
    scale: Floats
    skewness: Floats
    degrees: Floats
    variances: Floats  # the squared scale at each node of the posterior, on a last axis

    def quantile(self, probability: float) -> Floats:
        return self.shift + self.scale * skewed(stdtrit(self.degrees, probability), self.skewness)

    def deviate(self, error: Floats) -> Floats:
        t = unskewed((error - self.shift) / self.scale, self.skewness)
        return normal_score(t, self.degrees)


def _level_cumulants(poisson: Floats, rest: Floats) -> Floats:
    """The first three, for a level whose log mean has these two parts of first-order variance."""
    events, shape = 1 / poisson.clip(1e-12), 1 / rest.clip(1e-12)
    counted, mixed = log_gamma_cumulants(events + 0.5), log_gamma_cumulants(shape)
    first = counted[0] + np.log1p(0.5 / events) - mixed[0]
    return np.stack([first, counted[1] + mixed[1], counted[2] - mixed[2]])


class _Sample(NamedTuple):
    rows: Ints  # positions, (replicates, sampled)
    x: Floats
    stands_for: Floats


class SamplingError:
    def __init__(self, components: Components) -> None:
        self.components, self.fits = components, components.fits

    @cached_property
    def _quasi(self) -> Floats:
        """What a quasi-likelihood multiplies every variance by."""
        fits = self.fits
        if fits.options.covariance != "quasi":
            return np.ones((len(fits), 1))
        return (fits.se[:, :1] / np.linalg.norm(fits.estimates.root[..., :1], axis=1)) ** 2

    @cached_property
    def _parts(self) -> Floats:
        """The variance of each training row's log mean: from counting, rows and clusters."""
        components = self.components
        matrices = components.typical[..., None] * components.matrices
        return (components.variances(self.fits.rows.x, matrices) * self._quasi).clip(_TINY)

    @cached_property
    def _levels(self) -> tuple[Floats, Floats]:
        """Their sum, and the first of them."""
        return self._parts.sum(axis=0), self._parts[0]

    @cached_property
    def _level_ratios(self) -> Floats:
        """Each level's cumulants over v, v and v^2, with v its first-order variance."""
        # Below this the ratios have reached their limits, and rounding would spoil them.
        poisson, rows, clusters = self._parts * (1e-6 / self._levels[0]).clip(1)
        variance = poisson + rows + clusters
        mean, second, third = _level_cumulants(poisson, rows)
        return np.stack(
            [(mean + clusters / 2) / variance, second / (poisson + rows), third / variance**2]
        )

    @cached_property
    def sandwich(self) -> Sandwich | None:
        return (
            Sandwich(self.components, self._parts[1:].sum(axis=0))
            if self.fits.options.robust
            else None
        )

    @cached_property
    def _sample(self) -> _Sample:
        """Evenly spaced in the rows' cumulative bearing on skewness, or all of them if few."""
        fits = self.fits
        most = max(_SAMPLED_ROWS, _SAMPLED_PER_TERM * fits.root.shape[1])
        if fits.y.shape[1] <= most:
            rows = np.broadcast_to(np.arange(fits.y.shape[1]), fits.y.shape)
            return _Sample(rows, whitened(fits.estimates.root, fits.rows.x), np.ones(rows.shape))
        bearing = fits.weight * self._levels[0] ** 1.5
        bearing /= bearing.sum(axis=1, keepdims=True)
        # Rows of like variance are neighbours, so each level of a factor gets its due.
        order = self._levels[0].astype(np.float32).argsort(axis=1, kind="stable")
        reached = np.take_along_axis(bearing, order, axis=1).cumsum(axis=1)
        marks = (np.arange(most) + 0.5) / most
        rows = np.stack(
            [own[ends.searchsorted(marks)] for own, ends in zip(order, reached, strict=True)]
        )
        x = whitened(fits.estimates.root, rows_at(fits.rows.x, rows))
        return _Sample(rows, x, 1 / (most * np.take_along_axis(bearing, rows, axis=1)))

    def _sampled(self, values: Floats) -> Floats:
        """Training rows' values, weighted to sum as they would over all rows."""
        rows, _, stands_for = self._sample
        if rows.shape == values.shape:
            return values
        return np.take_along_axis(values, rows, axis=1) * stands_for

    def _third_order_weights(self, skewing: Floats) -> Floats:
        """The sampled rows' weights in this source of skewness, and in the Poisson part's share."""
        (level, poisson), weight = self._levels, self.fits.weight
        return np.stack([self._sampled(weight * one) for one in (skewing, poisson / level)], axis=2)

    @cached_property
    def _contrast_weights(self) -> Floats:
        return self._third_order_weights(self._level_ratios[2])

    @cached_property
    def _total_weights(self) -> Floats:
        level, poisson = self._levels
        return self._third_order_weights((self._parts[1] - poisson) / level)

    def _pull(self, values: Floats) -> Floats:
        """The sum over training rows of weight * value * x, as (replicates, 1, terms)."""
        summed = self.fits.rows.x @ (self.fits.weight * values)[..., None]
        return (self.fits.estimates.root @ summed).swapaxes(1, 2)

    @cached_property
    def _pulls(self) -> tuple[Floats, Floats]:
        """Of the estimates' bias, reversed: from the levels' cumulants, and to first order."""
        variance, poisson = self._levels
        # Firth's estimates have had the Poisson part taken out.
        left = 0 if self.fits.options.firth else poisson / 2
        return (
            self._pull(variance * self._level_ratios[0] + left),
            self._pull((variance - poisson) / 2 + left),
        )

    @cached_property
    def covariance(self) -> Floats:
        """Of the coefficients, with each row's share grown as its level's variance is."""
        typical, components = self.components.typical, self.components
        by_row = (typical[:2] * components.row_weights).sum(axis=0) * self._level_ratios[1]
        between = typical[2, ..., None] * components.matrices[2]
        return (components.gram(by_row) + between) * self._quasi[..., None]

    def detach(self) -> None:
        """Work out all that totals need of the training design, so that it can be freed."""
        _ = self._pulls, self._total_weights, self.covariance
        if self.fits.rows.cluster is not None:
            _ = self.components.efficient_covariance
        if self.sandwich:
            _ = self.sandwich.observed, self.sandwich.expected
        # These have a value for every training row, and only served the above.
        for name in ("_parts", "_levels", "_level_ratios"):
            vars(self).pop(name, None)

    def bias(self, x: Floats) -> Floats:
        """Of the rows' estimated log means, to first order."""
        variance, poisson = self._levels
        pull = self._pull(variance - poisson if self.fits.options.firth else variance)
        return -(pull @ self.fits.estimates.root @ x)[:, 0] / 2

    def sandwich_degrees(self, contrasts: Floats) -> Floats:
        """Satterthwaite's: the even clusters that would bear as these do, less what is fitted."""
        assert self.sandwich
        codes = np.take_along_axis(self.sandwich.cluster, self._sample.rows, axis=1)
        codes = np.unique(codes, return_inverse=True)[1].reshape(codes.shape)
        # How far each sampled row's score moves each contrast.
        moves = (contrasts.swapaxes(1, 2) @ self._sample.x).swapaxes(0, 1)
        own = sum_by(codes, moves**2 * self._sampled(self.sandwich.row_variance), codes.max() + 1)
        shared = sum_by(codes, moves * self._sampled(self.fits.weight), codes.max() + 1)
        parts = own + self.sandwich.dependence * shared**2
        even = (parts.sum(axis=2) ** 2 / (parts**2).sum(axis=2).clip(1e-300)).T
        whole = quadratic(self.components.covariance, contrasts).clip(_TINY)
        return even * (quadratic(self.sandwich.expected, contrasts) / whole).clip(0)

    def uncertainty(self, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
        """How the first-order variance moves over the posterior, as ratios to its typical value:
        at each node, and as the squared scale and the degrees of freedom of a t."""
        components = self.components
        parts = quadratic(components.matrices, contrasts).clip(_TINY)
        ratios = np.einsum("crk,crj->rkj", parts, components.nodes)
        ratios /= (parts * components.typical).sum(axis=0)[..., None]
        logs, weight = np.log(ratios), components.weight[:, None]
        center = (weight * logs).sum(axis=2)
        spread = (weight * (logs - center[..., None]) ** 2).sum(axis=2)
        if self.fits.options.covariance == "quasi":
            spare = rows_and_spare(self.fits)[1][:, None]
            return ratios, np.ones(spread.shape), spare + 0 * spread
        # The log of a chi-square has variance 2 / (df - 1).
        degrees = 1 + 2 / spread.clip(1e-12)
        return ratios, np.exp(center + digamma(degrees / 2) - np.log(degrees / 2)), degrees

    def _error(self, contrasts: Floats, shift: Floats, variance: Floats, third: Floats) -> Error:
        """From cumulants at the typical dispersion, allow for its not being known."""
        variance = variance.clip(_TINY)
        skewness = third / variance / np.sqrt(variance)
        ratios, squared_scale, degrees = self.uncertainty(contrasts)
        if self.sandwich:
            own = self.sandwich_degrees(contrasts)
            weight = trust(own)
            shown = quadratic(self.sandwich.observed, contrasts)
            shown /= quadratic(self.sandwich.expected, contrasts).clip(_TINY)
            blended = weight * shown + (1 - weight) * squared_scale
            ratios *= (blended / squared_scale)[..., None]
            squared_scale = blended
            degrees = 1 / (weight**2 / own.clip(1e-12) + (1 - weight**2) / degrees)
        if self.fits.rows.cluster is not None:
            # What an efficient fit would avoid of the error is also in the residuals. It then
            # raises its own estimated variance, and so needs no t tails.
            whole = quadratic(self.components.covariance, contrasts).clip(_TINY)
            unseen = quadratic(self.components.efficient_covariance, contrasts) / whole
            degrees = degrees / unseen.clip(1e-6, 1)
        scale = np.sqrt(variance * squared_scale)
        return Error(shift, scale, skewness, degrees, variance[..., None] * ratios)

    def _cubes(self, contrasts: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """A contrast's first-order variance, and its third-order sums over the training rows."""
        variance = quadratic(self.components.covariance, contrasts).clip(_TINY) * self._quasi
        inflation = variance / squared_lengths(contrasts).clip(_TINY)
        sums = cubes(contrasts, self._sample.x, weights)
        return variance, np.moveaxis(sums, 2, 0) * inflation**2

    def of_contrasts(self, contrasts: Floats) -> Error:
        # A sandwich needs each sampled row's influence on each contrast, whatever the design.
        coded = isinstance(contrasts, Coded) and not self.sandwich
        step, parts = _CODED_AT_ONCE if coded else max(1, 2**21 // self._sample.rows.size), []
        for start in range(0, contrasts.shape[2], step):
            some = contrasts[..., start : start + step]
            some = whitened(self.fits.estimates.root, some if coded else np.asarray(some))
            parts.append(self._of_whitened(some))
        return Error(*(np.concatenate(values, axis=1) for values in zip(*parts, strict=True)))

    def _of_whitened(self, contrasts: Floats) -> Error:
        first, (third, counting) = self._cubes(contrasts, self._contrast_weights)
        # A Poisson estimate's error goes with its own standard error, which undoes some bias.
        shift = (self._pulls[0] @ contrasts)[:, 0] - counting / (2 * first)
        return self._error(contrasts, shift, quadratic(self.covariance, contrasts), third)

    @cached_property
    def _unlike_a_factor(self) -> Floats:
        """0 where a row's log mean rests on its own level alone, and near 1 where on all rows."""
        x = self._sample.x
        some = np.asarray(x[..., :: max(1, x.shape[2] // _ROWS_COMPARED)])
        sums = cubes(some, x, self._sampled(self.fits.weight)[..., None])
        alike = sums.sum(axis=1) / ((some**2).sum(axis=1) ** 2).sum(axis=1, keepdims=True)
        return (1 - alike).clip(0, 1)

    def _beyond_first_order(
        self, x: Floats, shares: Floats, gradient: Floats, variances: Floats
    ) -> Floats:
        """The rest of a total's bias. In a factor, the errors' skewness cancels it."""
        growth = self.components.variances(x, self.covariance) - variances
        pull = ((self._pulls[0] - self._pulls[1]) @ gradient)[:, 0]
        return self._unlike_a_factor * (pull - (shares * growth).sum(axis=1, keepdims=True) / 2)

    def of_total(self, x: Floats, shares: Floats) -> tuple[Error, Floats]:
        """For the log of a sum of rows, which have these shares in it.

        Also gives what the sum of their squared means must be multiplied by, to lose its bias.
        """
        root = self.fits.estimates.root
        gradient = root @ (x @ shares[..., None])
        first, (third, counting) = self._cubes(gradient, self._total_weights)
        # Each row's error is the total's, and a part that leaves the total as it is.
        towards = root.swapaxes(1, 2) @ (self.components.covariance @ gradient)
        with_total = (towards.swapaxes(1, 2) @ x)[:, 0] * self._quasi - first
        variances = self.components.variances(x) * self._quasi
        apart = (variances - 2 * with_total - first).clip(0)
        third = third + 3 * (shares * with_total**2).sum(axis=1, keepdims=True)

        # The rows' errors make their shares look more uneven than they are.
        evenness = (shares**2 / (1 + apart)).sum(axis=1) / (shares**2).sum(axis=1).clip(_TINY)
        counted = quadratic(self.components.matrices[0], gradient) * self._quasi
        variance = counted + (first - counted) * evenness[:, None]

        # The total is taken for one level, with the same skewness.
        overdispersed = (0.5 + third / (2 * first**2)).clip(0, 1)
        mean, second, third = _level_cumulants(
            (1 - overdispersed) * variance, overdispersed * variance
        )
        # A sum of convex functions of the estimates is too high on average, but the estimates'
        # own bias works against that. For a factor the two cancel.
        bias = (self._pulls[1] @ gradient)[:, 0] - counting / (2 * first)
        bias -= ((shares * apart).sum(axis=1, keepdims=True) + overdispersed * first) / 2
        beyond = self._beyond_first_order(x, shares, gradient, variances)
        # That part is rough, so it is also taken to be as uncertain as it is large.
        bias, second = bias + beyond, second + beyond**2
        # So large a correction cannot be trusted, and would leave the estimate outside.
        bias = bias.clip(-np.sqrt(second), np.sqrt(second))
        return self._error(gradient, mean + bias, second, third), evenness


def error_of_forecasts(fits: Fits) -> SamplingError:
    return SamplingError(fits.once(for_forecasts))
