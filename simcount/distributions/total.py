"""The total of many rows, whose parameter uncertainty is shared and does not average out."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
from scipy.special import ndtr

from simcount.arrays import Bools, Floats, Ints, dense
from simcount.distributions.base import Groups, Surveyed, blank_survey
from simcount.kernels.forecasting.parts import Mixtures
from simcount.kernels.forecasting.questions import Survey
from simcount.kernels.totals.survey import Clusters, survey_totals


class Dependence(NamedTuple):
    """Two rows of one cluster have covariance strength * m_i * m_j."""

    cluster: Ints  # (replicates, rows)
    strength: Floats  # by replicate

    def draw(
        self, rng: np.random.Generator, replicate: int, dispersion: Floats
    ) -> tuple[Floats, Floats]:
        """Gamma effects shared within clusters, and the dispersion that is left for the rows."""
        strength, cluster = max(self.strength[replicate], 1e-40), self.cluster[replicate]
        effects = rng.gamma(1 / strength, strength, (len(dispersion), cluster.max() + 1))
        return effects[:, cluster], np.maximum(dispersion - strength, 0) / (1 + strength)


def group_sums(values: Floats, groups: Groups) -> Floats:
    sums = [(values * rows if rows.dtype == bool else values[:, rows]).sum(1) for rows in groups]
    return np.stack(sums, axis=1)


def _rows_of(parts: Mixtures, rows: Ints | Bools) -> Mixtures:
    by_row = ["mean", "row_dispersion", "basis"] + ["spread"] * bool(parts.spread.size)
    return parts._replace(**{name: dense(getattr(parts, name)[..., rows]) for name in by_row})


class SumOfRows(Surveyed):
    """Its "rows" are groups of another distribution's; by default, one group of them all."""

    @abstractmethod
    def _answer(self, questions: Survey) -> Floats:
        """All but the score. Returns the variances."""

    def answer(self, questions: Survey) -> None:
        self._answer(questions)
        if len(questions.rps):
            questions.rps[0] = self._rps(
                questions.counts[-1], questions.below[-1], questions.at[-1]
            )

    def variance(self) -> Floats:
        return self._answer(blank_survey(self.mean.shape, (), (), False))

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        """By inverting the cdf between knots, so the cost does not grow with the sample."""
        knots = self.quantile(ndtr(np.linspace(-4.5, 4.5, 129))[:, None, None] + 0 * self.mean)
        found = self.survey((), knots)
        out = rng.random((size, *self.mean.shape))
        for place in np.ndindex(self.mean.shape):
            at = (slice(None), *place)
            counts, first = np.unique(knots[at], return_index=True)
            cdf = np.maximum.accumulate(np.c_[found.below[at][first], found.at[at][first]].ravel())
            ends = np.c_[counts - 1, counts].ravel()
            out[at] = np.maximum(np.ceil(np.interp(out[at], cdf, ends)), counts[0])
        return out


class Total(SumOfRows):
    """Of a `Mixture`."""

    def __init__(
        self, parts: Mixtures, dependence: Dependence | None, groups: Groups | None
    ) -> None:
        self._parts, self._dependence = parts, dependence
        self._groups = [np.ones(parts.mean.shape, bool)] if groups is None else groups
        self.mean = group_sums(parts.mean, self._groups)

    def shared_nodes(self, parts: Mixtures, rows: Ints) -> tuple[Mixtures, Floats]:
        """Nodes that all of these rows share, and the dependence within clusters at each."""
        strength = self._dependence.strength[:, None] if self._dependence else 0.0
        return parts, strength + np.zeros(parts.weight.shape)

    def _arranged(self, rows: Ints | Bools) -> Iterator[tuple[Ints, Mixtures, Clusters]]:
        """Replicates, their mixtures over these rows, and their clusters as runs of rows."""
        parts = self._parts
        if rows.dtype == bool:
            parts = parts._replace(mean=parts.mean * rows)
            # Rows that no replicate has in the group are left out, though one must remain.
            rows = np.flatnonzero(rows.any(axis=0)) if rows.any() else np.arange(1)
        if len(rows) < parts.mean.shape[1]:
            parts = _rows_of(parts, rows)
        parts, strength = self.shared_nodes(parts, cast(Ints, rows))
        everyone = np.arange(len(parts.mean))
        if self._dependence is None:
            yield everyone, parts, Clusters(np.empty(0, np.int64), strength)
            return
        cluster = self._dependence.cluster[:, rows]
        for some in [everyone] if (cluster == cluster[0]).all() else everyone[:, None]:
            codes = cluster[some[0]]
            own = _rows_of(
                Mixtures(*(array[some] for array in parts)), codes.argsort(kind="stable")
            )
            ends = np.unique(codes, return_counts=True)[1].cumsum()
            yield some, own, Clusters(ends, strength[some])

    def _answer(self, questions: Survey) -> Floats:
        variance = np.empty(self.mean.shape)
        for group, rows in enumerate(self._groups):
            for some, parts, clusters in self._arranged(rows):
                where = np.s_[:, some, group : group + 1]
                own = Survey(*(dense(array[where]) for array in questions))
                variance[some, group] = survey_totals(parts, clusters, own, self.quick)
                for array, answers in zip(questions, own, strict=True):
                    array[where] = answers
        return variance
