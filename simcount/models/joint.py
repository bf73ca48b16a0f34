"""Fit any family, with any zero part, by maximizing over all its parameters at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from simcount.arrays import Bools, Floats, Ints
from simcount.config.models import ModelOptions
from simcount.distributions.averaged import Averaged, OneLaw
from simcount.distributions.base import Distribution
from simcount.distributions.nodes import Nodes, RowLaws
from simcount.errors import FitError
from simcount.families.law import ZERO_PART_CODES, Law
from simcount.kernels.design import means
from simcount.kernels.fitting.batch import BOUNDARY, Estimates
from simcount.kernels.joint import terms as kinds
from simcount.kernels.joint.batch import Peaks, fit_batch
from simcount.kernels.joint.foreign import address_of
from simcount.kernels.joint.probe import Normals, moved_by_likelihood, row_scores
from simcount.kernels.joint.terms import Likelihood, Samples
from simcount.models.base import Fitted
from simcount.models.covariance import matrix_power
from simcount.models.joint_existence import confirm_existence, why_no_peak
from simcount.models.rows import Rows, sum_by
from simcount.streams import Streams

_LEAST_RATE = np.exp(-100.0)


def likelihood_of(options: ModelOptions) -> Likelihood:
    family = options.counts
    own = address_of(family.log_pmf) if family.log_pmf else 0
    return Likelihood(float(family.power), ZERO_PART_CODES[options.zero_part], own)


def samples_of(rows: Rows, y: Floats) -> Samples:
    z = rows.x[:, :0] if rows.z is None else rows.z
    offset = np.zeros((len(rows.x), y.shape[1])) if rows.zero_offset is None else rows.zero_offset
    return Samples(rows.x, z, y, rows.exposure, offset)


def by_parameter(rows: Rows, by_row: Floats) -> Floats:
    """From derivatives in each row's log mean, log odds and dispersion to those in the parameters.

    They come as (3, replicates, rows), and go as (replicates, parameters, rows).
    """
    z = rows.x[:, :0] if rows.z is None else rows.z
    log_mean, log_odds, dispersion = by_row[:, :, None]
    return np.concatenate([rows.x * log_mean, z * log_odds, dispersion], axis=1)


@dataclass
class JointFits(Fitted):
    """The parameters are the count part's coefficients, the zero part's, and the dispersion."""

    limits: Ints  # which boundaries each fit lies on, as the kernel's bits
    bounded: Bools  # for each row of the estimates' root, that it does not lead to infinity
    last_point: Peaks  # where the search ended, valid or not

    @classmethod
    def of(cls, options: ModelOptions, rows: Rows, y: Floats) -> Self:
        given = np.full(len(y), options.given_dispersion)
        samples, model = samples_of(rows, y), likelihood_of(options)
        peaks = fit_batch(samples, model, given)
        confirm_existence(peaks, samples, model)
        invalid = peaks.status > BOUNDARY
        figures = [getattr(peaks, name) for name in Estimates._fields[1:]]
        if invalid.any():
            figures = [np.where(invalid, np.nan, values.T).T for values in figures]
        estimates = Estimates(peaks.status.copy(), *figures)
        fits = cls(
            options, rows, y, estimates, estimates.root, peaks.limits, peaks.bounded > 0, peaks
        )
        if options.robust:
            fits.use_covariance(cls._sandwich_root)
        return fits

    def _sandwich_root(self) -> Floats:
        rows, root = self.rows, self.estimates.root
        scores, correction = root @ self.scores(rows, self.y), np.ones(len(self))
        if self.options.covariance == "cluster":
            assert rows.cluster is not None
            slots = rows.cluster.max() + 1
            clusters = (sum_by(rows.cluster, rows.exposure, slots) > 0).sum(axis=1)
            scores = sum_by(rows.cluster, scores.swapaxes(0, 1), slots).swapaxes(0, 1)
            correction = clusters / np.where(clusters > 1, clusters - 1, np.nan)
        # At a boundary the scores vanish, which is no sign of precision.
        meat = scores @ scores.swapaxes(1, 2) + np.eye(root.shape[1]) * ~self.bounded[:, None]
        return matrix_power(meat, 0.5) @ root * np.sqrt(correction)[:, None, None]

    def take(self, index: Any) -> Self:
        last_point = Peaks(*(values[index] for values in self.last_point))
        limits, bounded = self.limits[index], self.bounded[index]
        return replace(super().take(index), last_point=last_point, limits=limits, bounded=bounded)

    def error(self, names: Sequence[str]) -> FitError:
        first = self.take([0])
        sample = samples_of(first.rows, first.y)
        return why_no_peak(
            first.estimates.status[0], first.last_point, sample, self.likelihood, names
        )

    @property
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.options)

    @property
    def parameters(self) -> Floats:
        return np.c_[self.estimates.coef, self.estimates.dispersion]

    def scores(self, rows: Rows, y: Floats) -> Floats:
        """Each row's gradient of its log probability, as (replicates, parameters, rows)."""
        first = row_scores(samples_of(rows, y), self.likelihood, self.parameters)
        return by_parameter(rows, first)

    def law(self, rows: Rows) -> Law:
        """The latest is kept, since a sample's mean, gradient and forecast all start from it."""
        if self._computed.get(Rows) is not rows:
            self._computed[Rows], self._computed[Law] = rows, self._law(rows)
        return cast(Law, self._computed[Law])

    def _law(self, rows: Rows) -> Law:
        coef, terms, log_odds = self.estimates.coef, rows.x.shape[1], None
        if rows.z is not None:
            log_odds = (coef[:, None, terms:] @ rows.z)[:, 0]
            if rows.zero_offset is not None:
                log_odds += rows.zero_offset
        count_mean, dispersion = (
            means(rows.x, coef[:, :terms], rows.exposure),
            self.estimates.dispersion,
        )
        # A size that follows the mean must not underflow before it.
        count_mean = np.maximum(count_mean, _LEAST_RATE * rows.exposure)
        return Law(
            self.options.counts, count_mean, dispersion[:, None], self.options.zero_part, log_odds
        )

    def log_mean_gradient(self, rows: Rows) -> Floats:
        law = self.law(rows)
        by_row = np.zeros((3, *law.count_mean.shape))
        by_row[0] = 1
        by_row[1] = -law.zero_part_chances[0]
        if law.zero_part == "hurdle":
            # The mean is divided by 1 - P(0), and log P(0) is the family's likelihood of a zero.
            zeros = samples_of(Rows(rows.x, rows.exposure), np.zeros(by_row.shape[1:]))
            alone = self.likelihood._replace(zero_part=kinds.NO_ZERO_PART)
            point = np.c_[self.estimates.coef[:, : rows.x.shape[1]], self.estimates.dispersion]
            zero, passing = law.family_zero
            by_row += row_scores(zeros, alone, point) * (zero / passing.clip(1e-300))
        return by_parameter(rows, by_row)

    def row_laws(self, rows: Rows, nodes: Nodes) -> RowLaws:
        x, z, _, exposure, offset = samples_of(rows, rows.exposure)
        if rows.cluster is not None and nodes.dependence is None:
            nodes = replace(nodes, dependence=self.dependence[:, None] + 0 * nodes.dispersion)
        family, zero_part = self.options.counts, self.options.zero_part
        return RowLaws(family, zero_part, nodes, x, z, exposure, offset, rows.cluster)

    def distribution(self, rows: Rows, mean: Floats, nodes: Nodes | None = None) -> Distribution:
        if nodes is not None:
            return Averaged(self.row_laws(rows, nodes), mean)
        estimates = Nodes(self.estimates.coef[:, None], self.estimates.dispersion[:, None])
        return OneLaw(self.row_laws(rows, estimates), mean, self.law(rows))

    def drawn_nodes(self, streams: Streams, draws: int, draw_size: bool) -> Nodes:
        """A parameter that is at a boundary stays there."""
        normal = streams.normal("coefficients", (draws, self.terms + 1))
        roots = self.estimates.root * self.bounded[..., None]
        if not draw_size:
            roots[:, -1] = 0
        if self.options.robust:
            steady = np.eye(self.terms + 1) * roots.any(axis=2, keepdims=True)
            inverse = np.linalg.pinv(roots, rtol=1e-14)
            normal = normal @ (steady @ self.root @ inverse)
        only = np.zeros((len(self), draws), np.int64)
        normals = Normals(self.parameters[:, None], roots[:, None], only, normal)
        points = moved_by_likelihood(samples_of(self.rows, self.y), self.likelihood, normals)
        return Nodes(points[..., :-1], points[..., -1])
