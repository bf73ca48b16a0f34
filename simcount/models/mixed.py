"""The Poisson or the negative binomial, with a normal random intercept on the log mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.config.models import ModelOptions
from simcount.distributions.base import Distribution
from simcount.distributions.clustered import Belief, Clustered, ClusteredAtEstimates, ClusteredRows
from simcount.distributions.mixture import draw_counts
from simcount.distributions.nodes import Nodes
from simcount.errors import FitError
from simcount.families import FAMILIES
from simcount.families.law import Law
from simcount.kernels.design import means
from simcount.kernels.fitting.batch import BOUNDARY, FAILED, OK, Estimates
from simcount.models.base import Fitted, take_estimates
from simcount.models.existence import why_no_estimate
from simcount.models.fits import estimate
from simcount.models.mixed_search import Problem, best_peak
from simcount.models.rows import Rows, sum_by
from simcount.streams import Streams


def _inverse_root(information: Floats, free: Floats) -> Floats:
    """R with R'R the inverse, over the parameters that are free. The others get no variance."""
    scale = free / np.sqrt(np.abs(np.einsum("rii->ri", information)).clip(1e-300))
    balanced = (
        information * scale[:, None] * scale[..., None]
        + np.eye(free.shape[1]) * (free == 0)[:, None]
    )
    values, axes = np.linalg.eigh(balanced)
    return (axes / np.sqrt(np.abs(values).clip(1e-15))[:, None]).mT * scale[:, None]


def _clusters(rows: Rows) -> Floats:
    assert rows.cluster is not None
    return np.count_nonzero(sum_by(rows.cluster, rows.exposure, rows.cluster.max() + 1), axis=1)


@dataclass
class MixedFits(Fitted):
    """The parameters are the coefficients, the sd of the effects, and the dispersion."""

    problem: Problem
    point: Floats  # the parameters in the problem's coordinates

    @classmethod
    def of(cls, options: ModelOptions, rows: Rows, y: Floats) -> Self:
        assert rows.cluster is not None
        free_size, terms = options.estimates_size, rows.x.shape[1]
        plain = estimate(rows.x, y, rows.exposure, np.full(len(y), options.given_dispersion))
        status = plain.status
        status[(status <= BOUNDARY) & (_clusters(rows) < 2)] = FAILED
        plain = Estimates(status, *map(np.nan_to_num, plain[1:]))
        problem = Problem.of(rows.x, y, rows.exposure, rows.cluster, plain)
        point, loglik = np.zeros((len(y), terms + 2)), np.full(len(y), np.nan)
        information = np.zeros((len(y), terms + 2, terms + 2))
        if (valid := status <= BOUNDARY).any():
            some: Any = slice(None) if valid.all() else valid
            found = best_peak(problem.take(some), take_estimates(plain, some), free_size)
            point[some], loglik[some], information[some] = found
        failed = np.isnan(loglik) | ~np.isfinite(information).all(axis=(1, 2))
        point[failed], information[failed] = 0, np.eye(terms + 2)

        free = np.c_[np.ones((len(y), terms)), point[:, -2] > 0, (point[:, -1] > 0) & free_size]
        root = _inverse_root(information, free)
        root[..., :terms] = root[..., :terms] @ problem.basis
        at_boundary = (point[:, -2] == 0) | (free_size & (point[:, -1] == 0))
        status[valid] = np.where(failed, FAILED, np.where(at_boundary, BOUNDARY, OK))[valid]
        coef = problem.origin + (point[:, None, :terms] @ problem.basis)[:, 0]
        figures = coef, root, point[:, -1].copy(), (root[..., -1] ** 2).sum(axis=1), loglik
        for values in figures:
            values[failed] = np.nan
        return cls(options, rows, y, Estimates(status, *figures), root, problem, point)

    def take(self, index: Any) -> Self:
        return replace(
            super().take(index), problem=self.problem.take(index), point=self.point[index]
        )

    def error(self, names: Sequence[str]) -> FitError:
        if _clusters(self.rows)[0] < 2:
            return FitError(
                f"A random intercept needs several clusters, and {self.options.grouping!r} has 1.",
                "failed",
            )
        used = self.rows.exposure[0] > 0
        return why_no_estimate(self.estimates.status[0], self.rows.x[0], self.y[0], used, names)

    @property
    def cluster_sd(self) -> Floats:
        return np.where(self.valid, self.point[:, -2], np.nan)

    @property
    def parameters(self) -> Floats:
        return np.c_[self.as_node, self.estimates.dispersion]

    @property
    def as_node(self) -> Floats:
        return np.c_[self.estimates.coef, self.cluster_sd]

    def simulated(self, rng: np.random.Generator, samples: int) -> Floats:
        """With new effects for the clusters."""
        cluster = self.rows.cluster
        assert cluster is not None
        effects = rng.normal(0, self.cluster_sd[0], (samples, cluster.max() + 1))[:, cluster[0]]
        mean = means(self.rows.x, self.estimates.coef, self.rows.exposure)[0] * np.exp(effects)
        return draw_counts(rng, mean, self.estimates.dispersion[0])

    @cached_property
    def dependence(self) -> Floats:
        return np.expm1(self.cluster_sd**2)

    @cached_property
    def at_estimates(self) -> Belief:
        no_error = np.empty((len(self), 1, 0, self.terms))
        return Belief(self.problem.samples, np.ones((len(self), 1)), self.point[:, None], no_error)

    @cached_property
    def sorted_means(self) -> Floats:
        """Of the problem's rows, given their clusters' counts."""
        x, _, exposure, _ = self.problem.samples
        return ClusteredRows(self.at_estimates, x, exposure, self.problem.cluster).means[:, 0]

    def under(self, belief: Belief, rows: Rows) -> ClusteredRows:
        """Without a column of clusters, each row has a new one to itself."""
        problem, shape = self.problem, (len(self), rows.x.shape[2])
        unseen = problem.samples.ends.shape[1] + np.arange(shape[1])
        cluster = np.broadcast_to(unseen if rows.cluster is None else rows.cluster, shape)
        exposure = means(rows.x, problem.origin, rows.exposure)
        return ClusteredRows(belief, rows.x.mT @ problem.basis.mT, exposure, cluster)

    def law(self, rows: Rows) -> Law:
        """The negative binomial with each row's mean and variance."""
        own = self.under(self.at_estimates, rows)
        dispersion = own.factor.times_gamma(self.at_estimates.dispersion).variance
        return Law(FAMILIES["negbin"], own.means[:, 0], dispersion[:, 0])

    def log_mean_gradient(self, rows: Rows) -> Floats:
        own = self.under(self.at_estimates, rows)
        slope = np.linalg.solve(self.problem.basis, self.at_estimates.effects.slope[:, 0].mT)
        in_sd = ~own.seen * self.cluster_sd[:, None, None]
        return np.hstack([rows.x + own.of_cluster(slope.mT[:, None])[:, 0].mT, in_sd, 0 * in_sd])

    def effect_variance(self, rows: Rows, groups: Sequence[Ints] | None = None) -> Floats:
        own = self.under(self.at_estimates, rows)
        if groups is None:
            return np.where(own.seen, own.of_cluster(self.at_estimates.effects.variance), 0)[:, 0]
        return np.hstack(
            [np.log1p(sums.unknown) for sums in own.sums_by(groups, self.mean(rows))[1]]
        )

    def equally_likely(self, nodes: Nodes) -> Belief:
        moves = np.linalg.solve(
            self.problem.basis.mT, (nodes.coef[..., :-1] - self.problem.origin[:, None]).mT
        )
        points = np.dstack([moves.mT, nodes.coef[..., -1], nodes.dispersion])
        used = np.array([[nodes.count(replicate)] for replicate in range(len(self))])
        weight = (np.arange(points.shape[1]) < used) / used
        return Belief(
            self.problem.samples, weight, points, np.empty((*weight.shape, 0, self.terms))
        )

    def distribution(self, rows: Rows, mean: Floats, nodes: Nodes | None = None) -> Distribution:
        if nodes is None:
            return ClusteredAtEstimates(self.under(self.at_estimates, rows), mean)
        return Clustered(self.under(self.equally_likely(nodes), rows), mean)

    def drawn_nodes(self, streams: Streams, draws: int, draw_size: bool) -> Nodes:
        """A parameter that is at a boundary stays there."""
        normal = streams.normal("coefficients", (draws, self.terms + 2))
        points = self.parameters[:, None] + normal @ self.root
        points[..., -2] = np.abs(points[..., -2])
        if not draw_size:
            points[..., -1] = self.estimates.dispersion[:, None]
        return Nodes(points[..., :-1], points[..., -1].clip(0))
