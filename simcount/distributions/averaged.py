"""A law averaged over parameter vectors that all rows share.

It serves every model that `Mixture` cannot: one with a zero part, or whose size follows its mean.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.distributions.averaged_total import AveragedTotal
from simcount.distributions.base import Distribution, Groups, Surveyed
from simcount.distributions.mixture import Mixture
from simcount.distributions.nodes import RowLaws
from simcount.distributions.zeros import ZeroModified, distribution_of, draw_from
from simcount.families.law import Law
from simcount.kernels.forecasting.parts import LARGEST_MEAN
from simcount.kernels.forecasting.questions import Survey

_VALUES_AT_ONCE = 2**16
_FEW_NODES = 16
# Where the nodes add less than this share to a row's variance, a few of them are enough.
_SLIGHT = 0.01
_Place = tuple[int, Ints]


class _Tabulated(Distribution):
    """The mixture of each row's nodes, for a family that has no kernels of its own."""

    def __init__(self, law: Law) -> None:
        self.mean = law.mean.mean(axis=1, keepdims=True)
        masses = [masses.mean(axis=2) for _, masses in law.positive_masses()]
        table = np.vstack([law.zero.mean(axis=1), *masses]).cumsum(axis=0)
        self._table = (table / table[-1])[..., None]

    def cdf(self, counts: Floats) -> Floats:
        places = np.minimum(counts, len(self._table) - 1).astype(np.int64)
        return np.take_along_axis(self._table, places, axis=0)


def _mixed(law: Law) -> Distribution:
    """The mixture of each row's nodes, from a law of (rows, nodes).

    The rows have weights of their own, so each is passed to the kernels as a replicate.
    """
    if law.as_negative_binomial is None:
        return _Tabulated(law)
    mean, inverse_size, scale = law.as_negative_binomial
    scale, mean = np.maximum(scale, 1e-100), mean.clip(1e-100, LARGEST_MEAN)
    total = scale.sum(axis=1, keepdims=True)
    center = (scale * mean).sum(axis=1, keepdims=True) / total
    counts = Mixture.of(
        center,
        inverse_size,
        # Any dispersion of the row's own keeps its nodes from being compressed, whose small
        # error a large scale would magnify.
        row_dispersion=np.where(total > 3 * scale.shape[1], 1e-100, 0),
        weight=scale / total,
        basis=np.ones((len(mean), 1, 1)),
        shift=np.log(mean / center)[:, None],
    )
    if law.zero_part is None:
        return counts
    return ZeroModified(counts, total / scale.shape[1], law.zero.mean(axis=1, keepdims=True))


def _is_steady(law: Law) -> Any:
    """For each row, whether its mean and its chance of a zero hardly differ between the nodes."""
    zero = law.zero.mean(axis=1)
    calm_mean = law.mean.var(axis=1) <= _SLIGHT * law.variance.mean(axis=1)
    calm_level = law.mean.var(axis=1) <= 4 * _SLIGHT * law.mean.mean(axis=1) ** 2
    return calm_mean & calm_level & (law.zero.var(axis=1) <= _SLIGHT * zero * (1 - zero) + 1e-8)


@dataclass
class Averaged(Surveyed):
    """`mean` is the expected count at the estimates, as under every procedure."""

    laws: RowLaws
    mean: Floats

    def _pieces(self) -> Iterator[tuple[_Place, Law]]:
        """Some rows of one replicate at a time, with their laws as (rows, nodes)."""
        laws, rows = self.laws, np.arange(self.mean.shape[1])
        for replicate in range(len(self.mean)):
            nodes = laws.nodes.count(replicate)
            step = max(1, _VALUES_AT_ONCE // min(nodes, _FEW_NODES))
            for some in np.split(rows, range(step, len(rows), step)):
                if laws.nodes.balanced:
                    few = laws.by_row(replicate, some, slice(_FEW_NODES))
                    steady = _is_steady(few)
                    if steady.any():
                        yield (replicate, some[steady]), few.take(steady)
                    some = some[~steady]
                for start in range(0, len(some), count := max(1, _VALUES_AT_ONCE // nodes)):
                    rest = some[start : start + count]
                    yield (replicate, rest), laws.by_row(replicate, rest, slice(nodes))

    def _distributions(self) -> Iterator[tuple[Any, Distribution]]:
        """With their place in an array of (questions, replicates, rows)."""
        for (replicate, rows), law in self._pieces():
            mixed = _mixed(law)
            yield np.s_[:, replicate, rows], mixed.approximate() if self.quick else mixed

    def answer(self, questions: Survey) -> None:
        asked = len(questions.probability)
        for place, mixed in self._distributions():
            probability, counts = questions.probability[place], questions.counts[place][asked:]
            found = mixed.survey(probability[..., None], counts[..., None], len(questions.rps) > 0)
            for answers, own in zip(questions[1:], found[1:], strict=True):
                answers[place] = own[..., 0]

    def tails(self, counts: Floats) -> tuple[Floats, Floats]:
        cdf, sf = np.empty((2, *counts.shape))
        for place, mixed in self._distributions():
            cdf[place], sf[place] = (tail[..., 0] for tail in mixed.tails(counts[place][..., None]))
        return cdf, np.where(self.mean > 0, sf, 0)

    def logpmf(self, counts: Floats, mass: Floats | None = None) -> Floats:
        mass = self._mass(counts) if mass is None else mass
        # A difference of cdf values keeps too few digits for a rare count.
        logs, rare = np.log(np.maximum(mass, 1e-3)), mass <= 1e-3
        for replicate in np.flatnonzero(rare.any(axis=(0, 2))).tolist():
            rows, nodes = np.flatnonzero(rare[:, replicate].any(axis=0)), self.laws.nodes
            step = max(1, _VALUES_AT_ONCE // nodes.count(replicate))
            for some in np.split(rows, range(step, len(rows), step)):
                mixed = _mixed(self.laws.by_row(replicate, some, slice(nodes.count(replicate))))
                place = np.s_[:, replicate, some]
                exact = mixed.logpmf(counts[place][..., None], mass[place][..., None])[..., 0]
                logs[place] = np.where(rare[place], exact, logs[place])
        return np.where((self.mean > 0) | (counts == 0), logs, -np.inf)

    def variance(self) -> Floats:
        out = np.empty(self.mean.shape)
        for place, law in self._pieces():
            out[place] = (law.variance + (law.mean - self.mean[place][:, None]) ** 2).mean(axis=1)
        return out

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        """The rows of one sample share their parameters, so its sum is a draw of the total."""
        out = np.empty((size, *self.mean.shape))
        step = max(1, 4 * _VALUES_AT_ONCE // self.mean.shape[1])
        for replicate in range(len(self.mean)):
            for start in range(0, size, step):
                node = rng.integers(self.laws.nodes.count(replicate), size=min(step, size - start))
                law = self.laws.drawn(replicate, node, rng)
                out[start : start + step, replicate] = draw_from(law, rng)
        return out

    @property
    def nodes(self) -> int:
        return self.laws.nodes.coef.shape[1]

    @property
    def dependence(self) -> bool:
        return self.laws.cluster is not None

    def draw_by_node(self, rng: np.random.Generator, replicate: int, rows: slice) -> Floats:
        """One count from each node, as (rows, nodes)."""
        return draw_from(self.laws.by_row(replicate, rows, slice(None)), rng)

    def total(self, groups: Groups | None = None) -> Distribution:
        return AveragedTotal(self.laws, self.mean, groups)


@dataclass
class OneLaw(Averaged):
    """With a single node, rows need no mixture and can be answered side by side."""

    law: Law

    def answer(self, questions: Survey) -> None:
        probability, counts = questions.probability, questions.counts[len(questions.probability) :]
        found = distribution_of(self.law).survey(probability, counts, len(questions.rps) > 0)
        for answers, own in zip(questions, found, strict=True):
            answers[:] = own

    def tails(self, counts: Floats) -> tuple[Floats, Floats]:
        return distribution_of(self.law).tails(counts)

    def logpmf(self, counts: Floats, mass: Floats | None = None) -> Floats:
        return distribution_of(self.law).logpmf(counts)

    def variance(self) -> Floats:
        return self.law.variance
