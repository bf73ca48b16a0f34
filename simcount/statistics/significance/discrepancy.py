"""What the tests share. Each sets observed against expected, for some function of the counts.

Such a discrepancy has variance A + D'VD on rows that the fit has not seen, and A - D'VD on those
it has. A is its variance at known parameters, D its derivative in them, and V their covariance.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from simcount.arrays import Bools, Floats, Ints
from simcount.inference.error import SamplingError, error_of_forecasts
from simcount.inference.size import typical_mean
from simcount.inference.wald import normal_score
from simcount.models.fits import Fits
from simcount.models.rows import Rows, sum_by
from simcount.statistics.evidence import PredictedSample
from simcount.statistics.significance.clustering import design_effect

# A discrepancy with less of its variance left than this is fixed by the fit, and says nothing.
LEAST_FREEDOM = 0.02

Outcome = tuple[Floats, Floats]  # z, positive for more than expected, and the p-value


class Run(NamedTuple):
    """Consecutive rows that one fit forecast."""

    fits: Fits
    new: Rows
    rows: slice

    @property
    def error(self) -> SamplingError:
        return self.fits.once(error_of_forecasts)


def two_sided(z: Floats) -> Outcome:
    return z, 2 * ndtr(-np.abs(z))


def standardized(excess: Floats, known: Floats, estimation: Floats) -> Floats:
    variance = known + estimation
    return excess / np.sqrt(np.where(variance > LEAST_FREEDOM * known, variance, np.inf))


def pooled(z: list[Floats], weights: list[Floats]) -> Floats:
    """Of forecasts made one after another, whose errors are nearly independent."""
    scores, weight = np.array(z), np.array(weights)
    weight = np.where(np.isnan(scores), 0, weight)
    length = np.linalg.norm(weight, axis=0)
    return np.nansum(weight * scores, axis=0) / np.where(length > 0, length, np.nan)


def spread_of(values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance over a posterior's nodes, each (replicates, 1)."""
    mean = (weight * values).sum(axis=1, keepdims=True)
    return mean, (weight * (values - mean) ** 2).sum(axis=1, keepdims=True)


@dataclass
class Discrepancy:
    sample: PredictedSample
    dispersion: Floats

    @cached_property
    def runs(self) -> list[Run]:
        found = []
        for (fits, new, _), rows in self.sample.runs:
            assert isinstance(fits, Fits)
            found.append(Run(fits, new, rows))
        return found

    @property
    def kind(self) -> str:
        return self.sample.estimation[0].kind if self.sample.estimation else "known"

    @cached_property
    def degrees(self) -> Floats:
        """Of the variances by which discrepancies are judged, where those are estimated."""
        inverse = np.zeros(len(self.sample.y))
        for run in self.runs:
            posterior, mean = run.error.components, typical_mean(run.fits)[:, None]
            variance = 1 + mean * posterior.dispersion
            if run.fits.rows.cluster is not None:
                sums = posterior.cluster_totals(run.fits.fitted)
                variance += posterior.dependence * ((sums**2).sum(1) / sums.sum(1))[:, None]
            spread = spread_of(np.log(variance), posterior.weight)[1][:, 0]
            share = run.new.x.shape[2] / self.sample.y.shape[1]
            inverse += share * spread / (2 + spread)
        return 1 / inverse.clip(1e-12)

    def tempered(self, z: Floats) -> Outcome:
        return two_sided(normal_score(z, self.degrees))

    def from_coefficients(self, by_log_mean: Floats) -> Floats:
        """+-D'VD as (replicates, k, k), from rows' derivatives given as (k, replicates, rows)."""
        total = np.zeros((len(self.sample.y), len(by_log_mean), len(by_log_mean)))
        for run in self.runs:
            moves = run.new.x @ by_log_mean[..., run.rows].transpose(1, 2, 0)
            moves = run.fits.estimates.root @ moves
            if self.kind != "held out":
                total -= moves.swapaxes(1, 2) @ moves
            elif self.sample.cluster is None:
                total += moves.swapaxes(1, 2) @ run.error.components.covariance @ moves
            else:
                # The design effect will supply the clusters' part.
                total += moves.swapaxes(1, 2) @ moves
        return total

    def clustering(
        self,
        residuals: Floats,
        slopes: Floats,
        known: Floats,
        inside: Bools | bool = True,
        power: int = 1,
    ) -> Floats:
        """A row moves by its slope times this power of its cluster's effect."""
        if self.sample.cluster is None:
            return np.ones(len(self.sample.y))
        sd = np.zeros(self.sample.y.shape)
        for run in self.runs:
            sd[:, run.rows] = np.sqrt(run.error.components.typical[2])
        return design_effect(self.sample.cluster, residuals, slopes * sd**power, known, inside)

    def by_group(self, codes: Ints, groups: int) -> Floats:
        """z for each group's total, as (groups, replicates). It errs towards no finding."""
        mean, residuals = self.sample.mean, self.sample.y - self.sample.mean
        claimed = sum_by(codes, mean * (1 + self.dispersion * mean), groups)
        known = np.maximum(claimed, sum_by(codes, residuals**2, groups)).T
        variance = known.copy()
        for group in range(groups):
            inside = (codes == group)[None]
            if self.kind == "held out":
                variance[group] += self.from_coefficients(mean * inside)[:, 0, 0]
            variance[group] *= self.clustering(
                residuals * inside, mean * inside, known[None, group], inside
            )
        return sum_by(codes, residuals, groups).T / np.sqrt(
            np.where(variance > 0, variance, np.nan)
        )
