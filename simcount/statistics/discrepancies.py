"""Observed minus expected, for several functions of the counts, and how surprising each is.

A discrepancy U has variance A + D'VD on rows that the fit has not seen, and A - D'VD on those it
has. A is its variance at known parameters, D its derivative in them, and V their covariance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri, stdtr, xlogy

from simcount.arrays import Bools, Floats, Ints
from simcount.distributions.mixture import Mixture
from simcount.kernels.fitting.likelihood import dispersion_scores
from simcount.kernels.information import dispersion_information
from simcount.models.covariance import log_mean_variance
from simcount.models.rows import sum_by
from simcount.statistics.clustering import design_effect
from simcount.statistics.evidence import Estimation, Scene

TESTS = ("total", "zeros", "frequencies", "dispersion")
# A discrepancy with less of its variance left than this is fixed by the fit, and says nothing.
_LEAST_FREEDOM = 0.02
# Categories are merged until each expects this many rows, for the chi-square to hold.
_LEAST_EXPECTED = 5
# Nor does it hold where nearly every row is sure to fall on one side of an edge.
_LEAST_VARIANCE = 2
# Simulated in small samples, the statistics have about the tails of a t with this many spare
# training rows to each degree of freedom.
_ROWS_PER_DEGREE = 4

Outcome = tuple[Floats, Floats]  # z, positive for more than expected, and the p-value


class _Cumulative(NamedTuple):
    """For the event Y = 0, and then Y < each edge of the categories."""

    excess: Floats  # (replicates, events)
    expected: Floats
    known: Floats  # (replicates, events, events)
    estimation: Floats
    inflation: Floats  # (2, replicates): the design effect for the zeros, and for the edges


def _two_sided(z: Floats) -> Outcome:
    return z, 2 * ndtr(-np.abs(z))


def _standardized(excess: Floats, known: Floats, estimation: Floats) -> Floats:
    variance = known + estimation
    return excess / np.sqrt(np.where(variance > _LEAST_FREEDOM * known, variance, np.inf))


def _cdf_and_slope(counts: Floats, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
    """The slope is in the log mean."""
    found = Mixture.of(mean, row_dispersion=dispersion).survey((), counts)
    slope = (found.below - found.at) * (mean / (1 + dispersion * mean))
    slope *= 1 + dispersion * counts
    # A view would keep the rest of the survey in memory.
    return found.at.copy(), slope


def _dispersion_variance(estimation: Estimation) -> Floats:
    """At the boundary the size is in effect fixed, which also keeps the tests' size there."""
    fits = estimation.fits
    free = fits.options.estimates_size & (fits.estimates.dispersion > 0)
    if not free.any():
        return np.zeros(len(fits))
    return free / dispersion_information(fits.fitted, fits.estimates.dispersion[:, None]).sum(1)


@dataclass
class Discrepancies:
    scene: Scene
    dispersion: Floats

    @cached_property
    def _dispersion_variances(self) -> list[Floats]:
        return [_dispersion_variance(estimation) for estimation in self.scene.estimation]

    def _runs(self) -> Iterator[tuple[Estimation, slice, Floats]]:
        """Each fit, the rows that it forecast, and the variance of its dispersion."""
        start = 0
        for estimation, variance in zip(
            self.scene.estimation, self._dispersion_variances, strict=True
        ):
            yield estimation, slice(start, start := start + estimation.rows.x.shape[2]), variance

    def from_estimation(self, by_log_mean: Floats, by_dispersion: Floats) -> Floats:
        """+-D'VD as (replicates, k, k), from rows' derivatives given as (k, replicates, rows)."""
        total = np.zeros((len(self.scene.y), len(by_log_mean), len(by_log_mean)))
        for (fits, new, kind), rows, variance in self._runs():
            coefficients = fits.estimates.root @ (new.x @ by_log_mean[..., rows].transpose(1, 2, 0))
            size = (by_dispersion[..., rows].sum(axis=2) * np.sqrt(variance)).T[:, None]
            moves = np.concatenate([coefficients, size], axis=1)
            total += (1 if kind == "held out" else -1) * moves.swapaxes(1, 2) @ moves
        return total

    def _clustering(
        self,
        residuals: Floats,
        slopes: Floats,
        known: Floats,
        inside: Bools | bool = True,
        power: int = 1,
    ) -> Floats:
        """A row moves by its slope times this power of its cluster's effect."""
        if self.scene.cluster is None:
            return np.ones(len(self.scene.y))
        sd = np.zeros(self.scene.y.shape)
        for (fits, _, _), rows, _ in self._runs():
            sd[:, rows] = np.sqrt(fits.dependence)[:, None]
        return design_effect(self.scene.cluster, residuals, slopes * sd**power, known, inside)

    def _kinds(self) -> set[str]:
        return {estimation.kind for estimation in self.scene.estimation}

    def total(self) -> Outcome:
        mean = self.scene.mean
        known = (mean * (1 + self.dispersion * mean)).sum(axis=1)
        estimation = self.from_estimation(mean[None], 0 * mean[None])[:, 0, 0]
        residuals = self.scene.y - mean
        z = _standardized(residuals.sum(axis=1), known, estimation)
        z /= np.sqrt(self._clustering(residuals[None], mean[None], known[None]))
        # Across folds the total is all but fixed, and what is left is not first order.
        return _two_sided(z * np.nan if "cross-validated" in self._kinds() else z)

    def _from_coefficient_error(self, weight: Floats, information: Floats) -> tuple[Floats, Floats]:
        """What error in the fitted means adds to the mean and variance of the dispersion's score.

        It is of second order, but with many terms it is not small. Fitted rows lose as much as new
        rows gain, and that loss also biases an estimated size.
        """
        shift, variance = np.zeros((2, len(weight)))
        for (fits, new, kind), rows, unsure in self._runs():
            root = fits.estimates.root
            gains = log_mean_variance(root, new.x) * weight[:, rows] ** 2
            shift += gains.sum(axis=1) / (-2 if kind == "in sample" else 2)
            if kind == "held out":
                whitened = (root @ new.x) * weight[:, None, rows]
                variance += ((whitened @ whitened.swapaxes(1, 2)) ** 2).sum(axis=(1, 2)) / 2
                variance += (gains * weight[:, rows]).sum(axis=1)
                shift += information[:, rows].sum(axis=1) * unsure * fits.hidden_dispersion
        return shift, variance

    def overdispersion(self) -> Outcome:
        """The score for the dispersion."""
        mean, dispersion = self.scene.mean, self.dispersion
        if any(
            e.fits.options.estimates_size and e.kind != "held out" for e in self.scene.estimation
        ):
            return _two_sided(np.full(len(mean), 0.0 if "in sample" in self._kinds() else np.nan))
        scores = dispersion_scores(self.scene.y, mean, dispersion)
        information = dispersion_information(mean, dispersion)
        known = information.sum(axis=1)
        estimation = self.from_estimation(0 * information[None], information[None])[:, 0, 0]
        # The score is skewed like a ratio of variances, whose log is far closer to normal.
        weight = mean / (1 + dispersion * mean)
        unit = known * weight.sum(axis=1) / (weight**2).sum(axis=1)
        shift, added = self._from_coefficient_error(weight, information)
        symmetric = unit * np.log(
            (1 + scores.sum(axis=1) / unit).clip(1e-3) / (1 + shift / unit).clip(1e-3)
        )
        estimation += added / (1 + shift.clip(0) / unit) ** 2
        # A cluster's effect moves the score only through its square.
        inflation = self._clustering(
            scores[None], weight[None] ** 2 / np.sqrt(2), known[None], power=2
        )
        return _two_sided(_standardized(symmetric, known, estimation) / np.sqrt(inflation))

    @cached_property
    def _cumulative(self) -> _Cumulative:
        mean, dispersion = self.scene.mean, self.dispersion + 0 * self.scene.mean
        counts = np.array([0.0, *(edge - 1 for edge in self.scene.measures.categories if edge)])
        counts = counts[:, None, None]
        at, by_log_mean = _cdf_and_slope(counts, mean, dispersion)
        by_dispersion = np.zeros(at.shape)
        if np.any(self._dispersion_variances):
            nudge = 1e-5 * (dispersion + 1 / (1 + mean))
            nudged = Mixture.of(mean, row_dispersion=dispersion + nudge)
            by_dispersion = (nudged.cdf(counts) - at) / nudge
        cdf = at.swapaxes(0, 1)
        joint = np.triu(cdf @ (1 - cdf).swapaxes(1, 2))
        known = joint + np.triu(joint, 1).swapaxes(1, 2)
        estimation = self.from_estimation(by_log_mean, by_dispersion)
        residuals, variances = (self.scene.y <= counts) - at, np.einsum("rii->ir", known)
        inflation = [
            self._clustering(residuals[some], by_log_mean[some], variances[some])
            for some in (slice(1), slice(1, None))
        ]
        return _Cumulative(
            residuals.sum(axis=2).T, cdf.sum(axis=2), known, estimation, np.array(inflation)
        )

    def zeros(self) -> Outcome:
        """By a binomial deviance, since the plain difference fails when few are expected."""
        found = self._cumulative
        observed, expected = (self.scene.y == 0).sum(axis=1), found.expected[:, 0]
        known, estimation = found.known[:, 0, 0], found.estimation[:, 0, 0]
        rows = self.scene.y.shape[1]
        share = (expected / rows).clip(1e-200, 1 - 1e-15)
        deviance = xlogy(observed, observed / (rows * share))
        deviance += xlogy(rows - observed, (rows - observed) / (rows * (1 - share)))
        binomial = rows * share * (1 - share)
        excess = np.sign(observed - expected) * np.sqrt(2 * deviance.clip(0) * binomial)
        z = _standardized(excess, np.maximum(known, 1e-6 * binomial), estimation)
        return _two_sided(z / np.sqrt(found.inflation[0]))

    def frequencies(self) -> Outcome:
        found = self._cumulative
        excess, expected = found.excess[:, 1:], found.expected[:, 1:]
        known, estimation = found.known[:, 1:, 1:], found.estimation[:, 1:, 1:]
        kept, so_far = np.zeros(expected.shape, bool), np.zeros(len(expected))
        for edge, under in enumerate(expected.T):
            fewest = np.minimum(under - so_far, self.scene.y.shape[1] - under)
            kept[:, edge] = (fewest >= _LEAST_EXPECTED) & (known[:, edge, edge] >= _LEAST_VARIANCE)
            so_far = np.where(kept[:, edge], under, so_far)
        nothing = np.full(len(kept), np.nan)
        if not kept.any():
            return nothing, nothing
        pairs, identity = kept[:, :, None] & kept[:, None], np.eye(len(kept.T))
        whiten = np.linalg.inv(np.linalg.cholesky(pairs * known + identity * (~pairs + 1e-9)))
        total = whiten @ (pairs * (known + estimation)) @ whiten.swapaxes(1, 2)
        variances, axes = np.linalg.eigh(total)
        along = (axes.swapaxes(1, 2) @ whiten @ (kept * excess)[:, :, None])[:, :, 0]
        free = variances > _LEAST_FREEDOM
        chi_square = (along**2 / np.where(free, variances, np.inf)).sum(axis=1)
        chi_square /= found.inflation[1]
        return nothing, np.where(free.any(axis=1), chdtrc(free.sum(axis=1), chi_square), np.nan)

    def by_group(self, codes: Ints, groups: int) -> Floats:
        """z for each group's total, as (groups, replicates). It errs towards no finding."""
        mean, residuals = self.scene.mean, self.scene.y - self.scene.mean
        claimed = sum_by(codes, mean * (1 + self.dispersion * mean), groups)
        known = np.maximum(claimed, sum_by(codes, residuals**2, groups)).T
        variance = known.copy()
        for group in range(groups):
            inside = (codes == group)[None]
            if self._kinds() == {"held out"}:
                variance[group] += self.from_estimation(mean * inside, 0.0 * inside)[:, 0, 0]
            variance[group] *= self._clustering(
                residuals * inside, mean * inside, known[None, group], inside
            )
        return sum_by(codes, residuals, groups).T / np.sqrt(
            np.where(variance > 0, variance, np.nan)
        )


def _tempered(p_values: Floats, estimations: list[Estimation]) -> Floats:
    """A fitted size, or fitting in folds, gives heavier tails than first-order theory knows of."""
    if not any(
        kind == "cross-validated" or (kind == "held out" and fits.options.estimates_size)
        for fits, _, kind in estimations
    ):
        return p_values
    spare = [max(e.fits.y.shape[1] - e.rows.x.shape[1], 1) for e in estimations]
    typical = 1 / np.average(1 / np.array(spare), weights=[e.rows.x.shape[2] for e in estimations])
    # One poorly known size is enough to upset the dispersion test.
    rows = np.array([[min(spare) if test == "dispersion" else typical] for test in TESTS])
    return 2 * stdtr(rows / _ROWS_PER_DEGREE, ndtri(p_values / 2))


def run_tests(scene: Scene) -> Floats | None:
    """z and the p-value, as (2, tests, replicates)."""
    if scene.dispersion is None:
        return None
    found = Discrepancies(scene, scene.dispersion)
    z, p_values = np.stack(
        [found.total(), found.zeros(), found.frequencies(), found.overdispersion()], axis=1
    )
    return np.stack([z, _tempered(p_values, scene.estimation)])
