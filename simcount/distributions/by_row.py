"""Mixtures of negative binomials in which every row has nodes of its own."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, dense
from simcount.distributions.base import Surveyed, blank_survey
from simcount.distributions.mixture import Mixture
from simcount.kernels.forecasting.questions import Survey

_VALUES_AT_ONCE = 2**18
_MERGED_AT = (0, 0.35, 0.7, 0.92, 1)


class RowNodes(NamedTuple):
    """Under each node a row's log mean is normal. They broadcast to (replicates, nodes, rows)."""

    weight: Floats
    dispersion: Floats
    offset: Floats  # of the normal's centre from the log of the forecast's mean
    spread: Floats


def merged(nodes: RowNodes) -> RowNodes:
    """Four nodes, each for a run of the given ones in order of their width."""
    weight, dispersion, offset, spread = np.broadcast_arrays(*nodes)
    order = (spread**2 + np.log1p(dispersion)).argsort(axis=1)
    weight, dispersion, offset, spread = (
        np.take_along_axis(values, order, axis=1) for values in (weight, dispersion, offset, spread)
    )
    reached, parts = weight.cumsum(axis=1), []
    for low, high in itertools.pairwise(_MERGED_AT):
        share = (reached.clip(low, high) - (reached - weight).clip(low, high)) / (high - low)
        center = (share * offset).sum(axis=1, keepdims=True)
        variance = (share * spread).sum(axis=1) ** 2 + (share * (offset - center) ** 2).sum(axis=1)
        typical = np.expm1((share * np.log1p(dispersion)).sum(axis=1))
        parts.append((np.full(typical.shape, high - low), typical, center[:, 0], np.sqrt(variance)))
    return RowNodes(*np.stack(parts, axis=2))


def row_slices(rows: int, values_per_row: int) -> Iterator[slice]:
    step = max(1, _VALUES_AT_ONCE // values_per_row)
    return (slice(start, start + step) for start in range(0, rows, step))


class MixturesByRow(Surveyed):
    """A few rows at a time are spelt out, each as if it were a replicate of one row."""

    @abstractmethod
    def pieces(self) -> Iterator[tuple[slice, RowNodes]]: ...

    @property
    def scored_by_merging(self) -> bool:
        """Whether the ranked probability score, which a few wide nodes make slow, may be rough."""
        return False

    def _mixtures(self, merge: bool = False) -> Iterator[tuple[slice, Mixture]]:
        for rows, spelt_out in self.pieces():
            nodes = merged(spelt_out) if merge else spelt_out
            weight, dispersion, offset, spread = (
                values.mT.reshape(-1, values.shape[1]) for values in np.broadcast_arrays(*nodes)
            )
            mean = self.mean[:, rows].reshape(-1, 1)
            mixture = Mixture.of(
                mean,
                dispersion,
                weight=weight,
                basis=np.ones((len(mean), 1, 1)),
                shift=offset[:, None],
                spread=np.zeros(mean.shape),
                node_spread=spread,
            )
            mixture.quick = self.quick
            yield rows, mixture

    def answer(self, questions: Survey) -> None:
        if len(questions.rps) and self.scored_by_merging:
            scored = blank_survey(self.mean.shape, (), questions.counts[-1:], rps=True)
            self._answer(scored, merge=True)
            questions.rps[:] = scored.rps
            questions = questions._replace(rps=questions.rps[:0])
        self._answer(questions, merge=False)

    def _answer(self, questions: Survey, merge: bool) -> None:
        for rows, mixture in self._mixtures(merge):
            own = Survey(*(_flat(values, rows) for values in questions))
            mixture.answer(own)
            for values, answers in zip(questions, own, strict=True):
                _write(values, rows, answers)

    def tails(self, counts: Floats) -> tuple[Floats, Floats]:
        cdf, sf = np.empty((2, *counts.shape))
        for rows, mixture in self._mixtures():
            for values, answers in zip((cdf, sf), mixture.tails(_flat(counts, rows)), strict=True):
                _write(values, rows, answers)
        return cdf, sf

    def logpmf(self, counts: Floats, mass: Floats | None = None) -> Floats:
        logs = np.empty(counts.shape)
        for rows, mixture in self._mixtures():
            known = None if mass is None else _flat(mass, rows)
            _write(logs, rows, mixture.logpmf(_flat(counts, rows), known))
        return logs

    def variance(self) -> Floats:
        variance = np.empty(self.mean.shape)
        for rows, mixture in self._mixtures():
            _write(variance, rows, mixture.variance())
        return variance


def _flat(values: Floats, rows: slice) -> Floats:
    some = values[..., rows]
    return dense(some.reshape(len(some), some.shape[1] * some.shape[2], 1))


def _write(values: Floats, rows: slice, flat: Floats) -> None:
    values[..., rows] = flat.reshape(values[..., rows].shape)
