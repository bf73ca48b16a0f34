"""Mixtures of negative binomials in which every row has nodes of its own."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, dense
from simcount.distributions.base import Surveyed
from simcount.distributions.mixture import Mixture
from simcount.kernels.forecasting.questions import Survey

_VALUES_AT_ONCE = 2**18


class RowNodes(NamedTuple):
    """Under each node a row's log mean is normal. They broadcast to (replicates, nodes, rows)."""

    weight: Floats
    dispersion: Floats
    offset: Floats  # of the normal's centre from the log of the forecast's mean
    spread: Floats


def row_slices(rows: int, values_per_row: int) -> Iterator[slice]:
    step = max(1, _VALUES_AT_ONCE // values_per_row)
    return (slice(start, start + step) for start in range(0, rows, step))


class MixturesByRow(Surveyed):
    """A few rows at a time are spelt out, each as if it were a replicate of one row."""

    @abstractmethod
    def pieces(self) -> Iterator[tuple[slice, RowNodes]]: ...

    def _mixtures(self) -> Iterator[tuple[slice, Mixture]]:
        for rows, nodes in self.pieces():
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
        for rows, mixture in self._mixtures():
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
