"""The empirical distribution of one count drawn from each node of a mixture."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from simcount.arrays import Floats
from simcount.distributions.averaged import Averaged
from simcount.distributions.base import TIE, Distribution, Groups, Surveyed
from simcount.distributions.mixture import Mixture
from simcount.distributions.total import group_sums
from simcount.kernels.forecasting.questions import Survey
from simcount.streams import Streams

_COUNTS_AT_ONCE = 2**18


class Empirical(Surveyed):
    """Equally likely counts, which a subclass supplies a slice of rows at a time."""

    @abstractmethod
    def pieces(self) -> Iterator[tuple[int, slice, Floats]]:
        """Yields a replicate, some of its rows, and their counts as (rows, draws)."""

    def answer(self, questions: Survey) -> None:
        asked = len(questions.probability)
        for replicate, rows, counts in self.pieces():
            counts, draws = np.sort(counts, axis=1), counts.shape[1]
            rank = np.ceil((questions.probability[:, replicate, rows] - TIE) * draws).astype(int)
            questions.counts[:asked, replicate, rows] = counts[
                np.arange(len(counts)), (rank - 1).clip(0)
            ]
            for question, count in enumerate(questions.counts[:, replicate, rows, None]):
                questions.below[question, replicate, rows] = (counts < count).mean(axis=1)
                questions.at[question, replicate, rows] = (counts <= count).mean(axis=1)
            if len(questions.rps):
                distance = np.abs(counts - questions.counts[-1, replicate, rows, None]).mean(axis=1)
                between = (counts * (2 * np.arange(draws) + 1 - draws)).sum(axis=1) / draws**2
                questions.rps[0, replicate, rows] = distance - between

    def variance(self) -> Floats:
        out = np.empty(self.mean.shape)
        for replicate, rows, counts in self.pieces():
            out[replicate, rows] = ((counts - self.mean[replicate, rows, None]) ** 2).mean(axis=1)
        return out


class Sampled(Empirical):
    """Counts are drawn again from the same seed whenever needed, so they take no memory."""

    def __init__(self, mixture: Mixture | Averaged, streams: Streams, purpose: str) -> None:
        self.mean, self._mixture = mixture.mean, mixture
        self._streams, self._purpose = streams, purpose

    def pieces(self) -> Iterator[tuple[int, slice, Floats]]:
        step = max(1, _COUNTS_AT_ONCE // self._mixture.nodes)
        for replicate, rng in enumerate(self._streams.generators("sampled counts", self._purpose)):
            for start in range(0, self.mean.shape[1], step):
                rows = slice(start, start + step)
                yield replicate, rows, self._mixture.draw_by_node(rng, replicate, rows)

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        """Whole draws, so that their rows share parameters and add up to draws of the total."""
        if self._mixture.dependence:
            return self._mixture.sample(rng, size)
        chosen = rng.integers(self._mixture.nodes, size=(len(self.mean), size))
        out = np.empty((size, *self.mean.shape))
        for replicate, rows, counts in self.pieces():
            out[:, replicate, rows] = counts[:, chosen[replicate]].T
        return out

    def total(self, groups: Groups | None = None) -> Distribution:
        if self._mixture.dependence:
            # The rows' counts were drawn independently, so their sums would miss the clustering.
            return self._mixture.total(groups)
        return _SampledTotal(self, [np.arange(self.mean.shape[1])] if groups is None else groups)


class _SampledTotal(Empirical):
    def __init__(self, sampled: Sampled, groups: Groups) -> None:
        self.mean = group_sums(sampled.mean, groups)
        group_of = np.empty(sampled.mean.shape, np.int64)
        for group, members in enumerate(groups):
            group_of[members if members.dtype == bool else np.s_[:, members]] = group
        self._totals: dict[int, Floats] = {}
        for replicate, rows, counts in sampled.pieces():
            totals = self._totals.setdefault(replicate, np.zeros((len(groups), counts.shape[1])))
            np.add.at(totals, group_of[replicate, rows], counts)

    def pieces(self) -> Iterator[tuple[int, slice, Floats]]:
        return ((replicate, slice(None), totals) for replicate, totals in self._totals.items())
