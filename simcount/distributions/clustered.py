"""Forecasts under a random intercept. docs/random-intercepts.md has the derivation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simcount.arrays import AnyArray, Bools, Floats, Ints
from simcount.distributions.base import Distribution, Groups
from simcount.distributions.by_row import MixturesByRow, RowNodes, row_slices
from simcount.distributions.factors import Factor, as_two_nodes
from simcount.distributions.mixture import draw_counts
from simcount.distributions.total import group_sums
from simcount.kernels.mixed.effects import Effects, effects
from simcount.kernels.mixed.quadrature import MOST_NODES, Samples

_FARTHEST = 100.0  # of a log mean from the estimates'
_FEWEST_STEPS = 64


@dataclass(frozen=True)
class Belief:
    """Parameter vectors, each with normal error in its coefficients, and the training counts."""

    samples: Samples
    weight: Floats  # (replicates, nodes)
    points: Floats  # (replicates, nodes, parameters): the coefficients, the sd and the dispersion
    root: Floats  # (replicates, nodes, terms or none, terms): root' root is that error's covariance

    @cached_property
    def effects(self) -> Effects:
        return effects(self.samples, self.points)

    @property
    def dispersion(self) -> Floats:
        return self.points[..., -1:]

    def variances(self, gradients: Floats) -> Floats:
        """From (replicates, nodes, so many, terms) to (replicates, nodes, so many)."""
        return ((gradients @ self.root.mT) ** 2).sum(axis=3)


class Sums(NamedTuple):
    """Of a group of rows under each node, as (replicates, nodes)."""

    log_ratio: Floats  # of its expected count to a given one
    factor: Factor  # what the effects and the dispersion multiply that by
    error: Floats  # the variance that the coefficients add to its log
    unknown: Floats  # the variance that the seen clusters' effects give its true mean


@dataclass(frozen=True)
class ClusteredRows:
    """Rows to forecast, in the coordinates of a belief."""

    belief: Belief
    x: Floats  # (replicates, rows, terms)
    exposure: Floats  # each row's mean where the coefficients and the effect are 0
    cluster: Ints  # codes. Those past the training clusters' are new.

    def take(self, rows: slice | AnyArray) -> ClusteredRows:
        at = np.s_[:, rows]
        return ClusteredRows(self.belief, self.x[at], self.exposure[at], self.cluster[at])

    def slices(self) -> Iterator[slice]:
        return row_slices(self.x.shape[1], self.belief.points.size)

    def of_cluster(self, values: AnyArray) -> AnyArray:
        """From (replicates, nodes, clusters + 1, ...) to (replicates, nodes, rows, ...)."""
        slot = np.minimum(self.cluster, values.shape[2] - 1)
        return values[np.arange(len(values))[:, None], :, slot].swapaxes(1, 2)

    @cached_property
    def seen(self) -> Bools:
        found = self.belief.effects
        return self.of_cluster(found.high > found.low)

    @cached_property
    def fixed_part(self) -> Floats:
        return (self.belief.points[..., :-2] @ self.x.mT).clip(-_FARTHEST, _FARTHEST)

    @cached_property
    def means(self) -> Floats:
        """Under each node, with the effects averaged out."""
        effect = self.of_cluster(self.belief.effects.log_factor).clip(None, _FARTHEST)
        return self.exposure[:, None] * np.exp(self.fixed_part + effect)

    def log_ratios(self, mean: Floats) -> Floats:
        return np.log(self.means.clip(1e-300)) - np.log(mean.clip(1e-300))[:, None]

    @cached_property
    def gradients(self) -> Floats:
        """Of the log means. A seen cluster's effect takes back part of any move in them."""
        return self.x[:, None] + self.of_cluster(self.belief.effects.slope)

    @property
    def factor(self) -> Factor:
        found = self.belief.effects
        return Factor(self.of_cluster(found.factor_variance), self.of_cluster(found.factor_third))

    def sums(self, mean: Floats) -> Sums:
        """Of all the rows, whose total has this mean at the estimates."""
        labels, codes = np.unique(self.cluster, return_inverse=True)
        codes, (replicates, nodes, size) = (
            codes.reshape(self.cluster.shape),
            self.belief.points.shape,
        )
        first = np.arange(replicates * nodes).reshape(replicates, nodes, 1) * len(labels)
        powers = np.zeros((3, replicates, nodes, len(labels)))
        gradient = np.zeros((replicates, nodes, 1, size - 2))
        for rows in self.slices():
            some = self.take(rows)
            share = (some.means / mean.clip(1e-300)[:, None, None]).clip(0, 1e50)
            places = (first + codes[:, None, rows]).ravel()
            for power, sums in enumerate(powers, 1):
                sums += np.bincount(places, share.ravel() ** power, sums.size).reshape(sums.shape)
            gradient += share[:, :, None] @ some.gradients
        whole = powers[0].sum(axis=2, keepdims=True).clip(1e-50)
        share, squares, cubes = (sums / whole**power for power, sums in enumerate(powers, 1))

        clusters = replace(self, cluster=np.broadcast_to(labels, (replicates, len(labels))))
        (variance, third), a = clusters.factor, self.belief.dispersion
        factor = Factor(
            (share**2 * variance + a * squares * (1 + variance)).sum(axis=2),
            (
                share**3 * third
                + 3 * a * share * squares * (2 * variance + third)
                + 2 * a**2 * cubes * (1 + 3 * variance + third)
            ).sum(axis=2),
        )
        error = self.belief.variances(gradient / whole[..., None])[..., 0]
        unknown = (share**2 * variance * clusters.seen).sum(axis=2)
        return Sums(np.log(whole[..., 0]), factor, error, unknown)

    def sums_by(self, groups: Groups | None, mean: Floats) -> tuple[Floats, list[Sums]]:
        """The groups' totals of these means, and their sums."""
        groups = [np.arange(mean.shape[1])] if groups is None else groups
        totals, found = group_sums(mean, groups), []
        for rows, total in zip(groups, totals.T, strict=True):
            if rows.dtype == bool:
                found.append(replace(self, exposure=self.exposure * rows).sums(total))
            else:
                found.append(self.take(rows).sums(total))
        return totals, found

    def draw_means(self, rng: np.random.Generator, replicate: int, node: Ints) -> Floats:
        """One draw under each of these nodes, as (draws, rows), with the effects drawn too."""
        belief, found = self.belief, Effects(*(values[replicate] for values in self.belief.effects))
        labels, codes = np.unique(self.cluster[replicate], return_inverse=True)
        slot = np.minimum(labels, found.mean.shape[1] - 1)
        logs = np.empty((len(node), len(codes)))
        for one in np.unique(node):
            own, root = node == one, belief.root[replicate, one]
            error = rng.standard_normal((own.sum(), len(root))) @ root
            factor = Factor(found.factor_variance[one, slot], found.factor_third[one, slot])
            gamma, variance = factor.as_gamma_and_lognormal()
            shape, size = (own.sum(), len(slot)), 1 / gamma.clip(1e-30)
            effect = found.log_factor[one, slot] + error @ found.slope[one, slot].T
            effect += rng.normal(-variance / 2, np.sqrt(variance), shape)
            effect += np.log(rng.gamma(size, 1 / size, shape).clip(1e-300))
            coef = belief.points[replicate, one, :-2] + error
            logs[own] = coef @ self.x[replicate].T + effect[:, codes]
        return self.exposure[replicate] * np.exp(logs.clip(None, _FARTHEST))


class Clustered(MixturesByRow):
    """Under each node, an effect is matched in its first three moments."""

    def __init__(self, rows: ClusteredRows, mean: Floats) -> None:
        self.rows, self.mean = rows, mean

    @property
    def scored_by_merging(self) -> bool:
        return self.quick and self.rows.belief.weight.shape[1] > 1

    @property
    def typical_dispersion(self) -> Floats:
        """Within clusters, as (replicates, 1)."""
        belief = self.rows.belief
        return (belief.weight[..., None] * belief.dispersion).sum(axis=1)

    def pieces(self) -> Iterator[tuple[slice, RowNodes]]:
        belief = self.rows.belief
        for rows in self.rows.slices():
            some = self.rows.take(rows)
            gamma, variance = some.factor.times_gamma(belief.dispersion).as_gamma_and_lognormal()
            gamma = np.where(some.seen, gamma, belief.dispersion)
            variance = np.where(some.seen, variance, belief.points[..., -2:-1] ** 2)
            offset = some.log_ratios(self.mean[:, rows]) - variance / 2
            spread = np.sqrt(variance + belief.variances(some.gradients))
            yield rows, RowNodes(belief.weight[..., None], gamma, offset, spread)

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        belief, out = self.rows.belief, np.empty((size, *self.mean.shape))
        for replicate, weight in enumerate(belief.weight):
            node = rng.choice(len(weight), size, p=weight)
            means = self.rows.draw_means(rng, replicate, node)
            out[:, replicate] = draw_counts(rng, means, belief.dispersion[replicate, node])
        return out

    def total(self, groups: Groups | None = None) -> Distribution:
        if groups is None and self.mean.shape[1] == 1:
            return self
        return ClusteredTotal(self.rows.belief.weight, *self.rows.sums_by(groups, self.mean))


class ClusteredAtEstimates(Clustered):
    """With one parameter vector, a seen cluster's effect is integrated out exactly."""

    @cached_property
    def _table(self) -> Effects:
        """Its steps are finer than both the effect's own error and a new count's."""
        rows, found = self.rows, self.rows.belief.effects
        seen = found.high > found.low
        width, precision = found.high - found.low, seen / found.variance.clip(1e-300)
        highest = rows.exposure[:, None] * np.exp(rows.fixed_part + rows.of_cluster(found.high))
        sharpness = highest / (1 + rows.belief.dispersion * highest)
        needed = rows.of_cluster(width) * np.sqrt(rows.of_cluster(precision) + sharpness + 7)
        # A power of two, so that few batches differ in it.
        steps = 2 ** np.ceil(np.log2(needed.max(initial=_FEWEST_STEPS)))
        return effects(rows.belief.samples, rows.belief.points, int(min(steps, MOST_NODES)))

    def pieces(self) -> Iterator[tuple[slice, RowNodes]]:
        if not self.rows.seen.any():
            yield from super().pieces()
            return
        table, belief = self._table, self.rows.belief
        steps = np.linspace(0, 1, table.weights.shape[3])[:, None]
        for rows in row_slices(self.mean.shape[1], len(self.mean) * len(steps)):
            some = self.rows.take(rows)
            low, high = some.of_cluster(table.low), some.of_cluster(table.high)
            weight = np.where(some.seen, some.of_cluster(table.weights)[:, 0].mT, steps == 0)
            # Counts too sharp for the finest steps are smoothed over one of them.
            smoothing = (high - low) / len(steps) * 0.7 * (len(steps) == MOST_NODES)
            spread = np.where(some.seen, smoothing, belief.points[..., -2:-1])
            offset = some.log_ratios(self.mean[:, rows]) - some.of_cluster(
                belief.effects.log_factor
            )
            offset = offset + low + (high - low) * steps - smoothing**2 / 2
            yield rows, RowNodes(weight, belief.dispersion, offset, spread)


class ClusteredTotal(MixturesByRow):
    """Its "rows" are groups of rows. The coefficients' error multiplies all of a group alike."""

    def __init__(self, weight: Floats, mean: Floats, groups: list[Sums]) -> None:
        self.mean, self._nodes = mean, []
        for sums in groups:
            share, dispersion, center, spread = as_two_nodes(sums.factor)
            pairs = (
                share * weight,
                dispersion,
                center + sums.log_ratio,
                np.sqrt(spread**2 + sums.error),
            )
            self._nodes.append(RowNodes(*(np.hstack([*pair])[..., None] for pair in pairs)))

    def pieces(self) -> Iterator[tuple[slice, RowNodes]]:
        for groups in row_slices(len(self._nodes), self._nodes[0].weight.size):
            fields = zip(*self._nodes[groups], strict=True)
            yield groups, RowNodes(*(np.concatenate(values, axis=2) for values in fields))
