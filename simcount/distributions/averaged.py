"""A law averaged over parameter vectors that all rows share.

It serves every model that `Mixture` cannot: one with a zero part, or whose size follows its mean.
"""

from dataclasses import dataclass

import numpy as np

from simcount.arrays import Floats
from simcount.distributions.averaged_total import AveragedTotal
from simcount.distributions.base import Distribution, Groups, Surveyed
from simcount.distributions.mixture import Mixture
from simcount.distributions.nodes import Piece, RowLaws
from simcount.distributions.zeros import ZeroModified, distribution_of, draw_from
from simcount.families.law import Law
from simcount.kernels.forecasting.parts import LARGEST_MEAN
from simcount.kernels.forecasting.questions import Survey

_VALUES_AT_ONCE = 2**16
_FEW_LAWS = 64


class _Tabulated(Distribution):
    """The mixture of each row's laws, for a family that has no kernels of its own."""

    def __init__(self, piece: Piece) -> None:
        self.mean = piece.average(piece.law.mean)[:, None]
        masses = [piece.average(masses) for _, masses in piece.law.positive_masses()]
        table = np.vstack([piece.average(piece.law.zero), *masses]).cumsum(axis=0)
        self._table = (table / table[-1])[..., None]

    def cdf(self, counts: Floats) -> Floats:
        places = np.minimum(counts, len(self._table) - 1).astype(np.int64)
        return np.take_along_axis(self._table, places, axis=0)


def _mixed(piece: Piece) -> Distribution:
    """The rows have weights of their own, so each is passed to the kernels as a replicate."""
    law = piece.law
    if law.as_negative_binomial is None:
        return _Tabulated(piece)
    mean, inverse_size, scale = law.as_negative_binomial
    weight, mean = piece.weight * np.maximum(scale, 1e-100), mean.clip(1e-100, LARGEST_MEAN)
    total = weight.sum(axis=1, keepdims=True)
    center = (weight * mean).sum(axis=1, keepdims=True) / total
    # Any dispersion of the row's own keeps its laws from being compressed. That would not pay for
    # a few, and a large scale would magnify its small error.
    whole = (total > 3) | (weight.shape[1] <= _FEW_LAWS)
    counts = Mixture.of(
        center,
        inverse_size,
        row_dispersion=np.where(whole, 1e-100, 0),
        weight=weight / total,
        basis=np.ones((len(mean), 1, 1)),
        shift=np.log(mean / center)[:, None],
    )
    if law.zero_part is None:
        return counts
    return ZeroModified(counts, total, piece.average(law.zero)[:, None])


@dataclass
class Averaged(Surveyed):
    """`mean` is the expected count at the estimates, as under every procedure."""

    laws: RowLaws
    mean: Floats

    def __post_init__(self) -> None:
        self._variance = np.full(self.mean.shape, np.nan)

    def _note_variance(self, piece: Piece) -> None:
        place = piece.replicates, piece.rows
        away = piece.law.mean - self.mean[place][:, None]
        self._variance[place] = piece.average(piece.law.variance + away**2)

    def answer(self, questions: Survey) -> None:
        asked, scored = len(questions.probability), len(questions.rps) > 0
        for piece in self.laws.pieces():
            place, mixed = np.s_[:, piece.replicates, piece.rows], _mixed(piece)
            mixed = mixed.approximate() if self.quick else mixed
            probability, counts = questions.probability[place], questions.counts[asked:][place]
            found = mixed.survey(probability[..., None], counts[..., None], scored)
            for answers, own in zip(questions[1:], found[1:], strict=True):
                answers[place] = own[..., 0]
            if scored:
                # Another score asks for it next.
                self._note_variance(piece)

    def tails(self, counts: Floats) -> tuple[Floats, Floats]:
        cdf, sf = np.empty((2, *counts.shape))
        for piece in self.laws.pieces():
            place = np.s_[:, piece.replicates, piece.rows]
            tails = _mixed(piece).tails(counts[place][..., None])
            cdf[place], sf[place] = (tail[..., 0] for tail in tails)
        return cdf, np.where(self.mean > 0, sf, 0)

    def logpmf(self, counts: Floats, mass: Floats | None = None) -> Floats:
        mass = self._mass(counts) if mass is None else mass
        # A difference of cdf values keeps too few digits for a rare count.
        logs, rare = np.log(np.maximum(mass, 1e-3)), mass <= 1e-3
        for piece in self.laws.pieces(exact=np.any(rare, axis=0)):
            place = np.s_[:, piece.replicates, piece.rows]
            exact = _mixed(piece).logpmf(counts[place][..., None], mass[place][..., None])[..., 0]
            logs[place] = np.where(rare[place], exact, logs[place])
        return np.where((self.mean > 0) | (counts == 0), logs, -np.inf)

    def variance(self) -> Floats:
        if np.isnan(self._variance).any():
            for piece in self.laws.pieces():
                self._note_variance(piece)
        return self._variance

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

    def __post_init__(self) -> None:
        """Its law keeps the variance."""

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
