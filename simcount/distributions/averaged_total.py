"""The total of rows whose law is averaged over shared parameter vectors."""

import math
from collections.abc import Iterator

import numpy as np

from simcount.arrays import Bools, Floats, Ints, dense
from simcount.distributions.base import Groups
from simcount.distributions.nodes import RowLaws
from simcount.distributions.total import SumOfRows, group_sums
from simcount.families.law import Law
from simcount.kernels.forecasting.questions import Survey
from simcount.kernels.joint.totals import ExactNodes, Sums, sum_rows, survey_total

_VALUES_AT_ONCE = 2**16
# Rows times nodes that may be found exactly: in a hurry, and otherwise.
_EXACT_ROWS = {True: 600, False: 60_000}
_FEWEST_EXACT = {True: 8, False: 16}
_NO_NODES = ExactNodes(np.empty(0), np.empty(0), *np.empty((3, 0, 0)))


def _is_like_a_gamma(sums: Sums, quick: bool) -> Bools:
    """An error in the kurtosis moves the cdf by 1/43 of itself."""
    variance = np.maximum(sums.variance, 1e-100)
    skewness, kurtosis = sums.third / variance**1.5, sums.fourth / variance**2
    least, lean, error, humps = (9, 1.0, 0.15, 1e-3) if quick else (100, 0.3, 0.02, 0.1)
    smooth = (variance > least) & (sums.hump_variance > humps * variance)
    return smooth & (np.abs(skewness) < lean) & (np.abs(kurtosis - 1.5 * skewness**2) < error)


def _sum_rows(law: Law) -> Floats:
    if law.as_negative_binomial is not None:
        return sum_rows(*law.as_negative_binomial)
    third, fourth = -law.zero * law.mean**3, law.zero * law.mean**4 - 3 * law.variance**2
    for counts, masses in law.positive_masses():
        third = third + (masses * (counts - law.mean) ** 3).sum(axis=0)
        fourth = fourth + (masses * (counts - law.mean) ** 4).sum(axis=0)
    return np.sum([law.mean, law.variance, third, fourth, law.variance, law.variance], axis=2)


class AveragedTotal(SumOfRows):
    def __init__(self, laws: RowLaws, mean: Floats, groups: Groups | None) -> None:
        self._laws, self._row_means = laws, mean
        self._groups = [np.arange(mean.shape[1])] if groups is None else groups
        self.mean = group_sums(mean, self._groups)

    def _members(self) -> Iterator[tuple[int, int, Ints]]:
        for group, rows in enumerate(self._groups):
            for replicate in range(len(self.mean)):
                own = np.flatnonzero(rows[replicate]) if rows.dtype == bool else rows
                yield replicate, group, np.asarray(own, np.int64)

    def _sums(self, replicate: int, rows: Ints, lift: Floats | None) -> Sums:
        nodes = self._laws.nodes.count(replicate)
        step, sums = max(1, _VALUES_AT_ONCE // nodes), np.zeros((len(Sums._fields), nodes))
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            sums += _sum_rows(self._laws.by_node(replicate, some, slice(nodes), lift))
        return Sums(*sums)

    def _with_dependence(self, sums: Sums, replicate: int, rows: Ints) -> Sums | None:
        """With what rows of one cluster share, as if it were a gamma effect. None for nothing."""
        laws, mean = self._laws, self._row_means[replicate, rows]
        if laws.cluster is None or laws.nodes.dependence is None:
            return None
        share = mean / max(mean.sum(), 1e-300)
        pairs = (np.bincount(laws.cluster[replicate, rows], share) ** 2).sum() - (share**2).sum()
        strength = laws.nodes.dependence[replicate, : len(sums.mean)] * pairs
        if strength.max() < 1e-12:
            return None
        added = strength * sums.mean**2
        third = sums.third + strength * sums.mean * (3 * sums.variance + 2 * added)
        return sums._replace(variance=sums.variance + added, third=third)

    def _exact_nodes(self, sums: Sums, rows: int) -> tuple[Ints, Floats]:
        """Those that need it, or an even sample of them, and the weight that each stands for."""
        nodes, budget = len(sums.mean), _EXACT_ROWS[self.quick] // max(rows, 1)
        rough = np.arange(nodes)
        if self.quick or nodes > budget:
            rough = np.flatnonzero(~_is_like_a_gamma(sums, self.quick))
        count = min(max(budget, _FEWEST_EXACT[self.quick]), len(rough))
        if self.quick and 8 * len(rough) <= nodes:
            # So few nodes can move the cdf only a little.
            count = min(count, math.ceil(len(rough) / 4))
        ranks = ((np.arange(count) + 0.5) * len(rough) / max(count, 1)).astype(np.int64)
        chosen = rough[np.argsort(sums.variance[rough], kind="stable")[ranks]]
        return chosen, np.full(count, len(rough) / max(count, 1) / nodes)

    def _answer(self, questions: Survey) -> Floats:
        laws, variance = self._laws, np.empty(self.mean.shape)
        for replicate, group, rows in self._members():
            lift = laws.centering(replicate, rows)
            sums = self._sums(replicate, rows, lift)
            chosen, weight = self._exact_nodes(sums, len(rows))
            parts = laws.by_node(replicate, rows, chosen, lift).as_negative_binomial
            dependent = self._with_dependence(sums, replicate, rows)
            exact = (
                _NO_NODES if dependent or not parts else ExactNodes(dense(chosen), weight, *parts)
            )
            sums = dependent or sums
            where = np.s_[:, replicate : replicate + 1, group : group + 1]
            own = Survey(*(dense(array[where]) for array in questions))
            survey_total(sums, exact, own, self.quick)
            for array, answers in zip(questions, own, strict=True):
                array[where] = answers
            away = sums.mean - self.mean[replicate, group]
            variance[replicate, group] = (sums.variance + away**2).mean()
        return variance
