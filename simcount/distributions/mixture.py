"""Mixtures of negative binomials: nearly every forecast is one."""

from dataclasses import dataclass

import numpy as np

from simcount.arrays import Floats, dense
from simcount.distributions.base import Distribution, Groups, Surveyed
from simcount.distributions.total import Dependence, Total
from simcount.kernels.forecasting import pointwise, single
from simcount.kernels.forecasting.parts import LARGEST_MEAN, Mixtures, is_single
from simcount.kernels.forecasting.questions import Survey
from simcount.kernels.forecasting.survey import survey

# A difference of cdf values keeps too few digits below this, so it is computed directly.
_SMALL = 1e-3
# With so few counts, or counts so far from 0, a table of the cdf is not worth making.
_FEW, _FAR = 400, 300


# numpy's Poisson loses its digits at huge means. Past this, its skewness is below a millionth.
_NORMAL_FROM = 1e12


def draw_counts(rng: np.random.Generator, mean: Floats, dispersion: Floats | float) -> Floats:
    """Gamma then Poisson, since numpy's own negative binomial goes wrong at large sizes."""
    mean = np.minimum(mean, LARGEST_MEAN)  # as for each component of a cdf
    if np.any(dispersion):
        size = 1 / np.maximum(dispersion, 1e-40)
        mean = mean * (rng.standard_gamma(size, mean.shape) / size)
    if not mean.max(initial=0) > _NORMAL_FROM:
        return rng.poisson(mean).astype(np.float64)
    normal = np.round(rng.normal(mean, np.sqrt(mean)))
    return np.where(mean > _NORMAL_FROM, normal, rng.poisson(np.minimum(mean, _NORMAL_FROM)))


@dataclass
class Mixture(Surveyed):
    parts: Mixtures
    dependence: Dependence | None = None

    def __post_init__(self) -> None:
        self.mean = self.parts.mean

    @classmethod
    def of(
        cls,
        mean: Floats,
        dispersion: Floats | None = None,
        *,
        row_dispersion: Floats | None = None,
        weight: Floats | None = None,
        basis: Floats | None = None,
        shift: Floats | None = None,
        spread: Floats | None = None,
        node_spread: Floats | None = None,
    ) -> Mixture:
        """Arguments are as in `Mixtures`. Left out, they give one Poisson node."""
        replicates, rows = mean.shape
        dispersion = np.zeros((replicates, 1)) if dispersion is None else dispersion
        nodes = dispersion.shape[1]
        arrays = (
            mean,
            np.zeros(mean.shape) if row_dispersion is None else row_dispersion,
            np.full(dispersion.shape, 1 / nodes) if weight is None else weight,
            dispersion,
            np.empty((replicates, 0, rows)) if basis is None else basis,
            np.empty((replicates, 0, nodes)) if shift is None else shift,
            np.empty((replicates, 0)) if spread is None else spread,
            np.zeros(dispersion.shape) if node_spread is None else node_spread,
        )
        return cls(Mixtures(*map(dense, arrays)))

    def answer(self, questions: Survey) -> None:
        survey(self.parts, questions, self.quick)

    def tails(self, counts: Floats) -> tuple[Floats, Floats]:
        dispersion = single_dispersion(self)
        if dispersion is not None and (counts.size < _FEW or counts.mean() > _FAR):
            cdf, sf = single.both_tails(counts, self.mean, dispersion)
        else:
            cdf, sf = super().tails(counts)
            far = np.flatnonzero(np.minimum(cdf, sf) < _SMALL)
            lower, upper = pointwise.both_tails(self.parts, far % self.mean.size, counts.flat[far])
            cdf.flat[far] = np.where(lower < 0.5, lower, 1 - upper)
            sf.flat[far] = np.where(lower < 0.5, 1 - lower, upper)
        return cdf, sf if self.mean.all() else np.where(self.mean > 0, sf, 0)

    def logpmf(self, counts: Floats, mass: Floats | None = None) -> Floats:
        if (dispersion := single_dispersion(self)) is not None:
            logs = single.log_pmfs(counts, self.mean, dispersion)
        else:
            mass = self._mass(counts) if mass is None else mass
            logs, rare = np.log(np.maximum(mass, _SMALL)), np.flatnonzero(mass <= _SMALL)
            logs.flat[rare] = pointwise.log_pmfs(
                self.parts, rare % self.mean.size, counts.flat[rare]
            )
        if not self.mean.all():
            logs = np.where(self.mean > 0, logs, np.where(counts > 0, -np.inf, 0))
        return logs

    def variance(self) -> Floats:
        if (dispersion := single_dispersion(self)) is None:
            return pointwise.variances(self.parts)
        return self.mean * (1 + dispersion * self.mean)

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        """The rows of one sample share their parameters, and their clusters' effects."""
        out = np.empty((size, *self.mean.shape))
        for replicate, one in enumerate(map(Mixtures._make, zip(*self.parts, strict=True))):
            node = rng.choice(len(one.weight), size, p=one.weight)
            mean, shift = np.broadcast_to(one.mean, (size, len(one.mean))), one.shift.T[node]
            if shift.size:
                moves = shift @ one.basis + self.shared_errors(rng, replicate, size)
                mean = mean * np.exp(np.minimum(moves, 600))
            dispersion = one.dispersion[node, None] + one.row_dispersion
            if one.node_spread.any():
                mean = mean * np.exp(
                    one.node_spread[node, None] * self._effects(rng, replicate, size)
                )
            elif self.dependence:
                effect, dispersion = self.dependence.draw(rng, replicate, dispersion)
                mean = mean * effect
            out[:, replicate] = draw_counts(rng, mean, dispersion)
        return out

    def shared_errors(self, rng: np.random.Generator, replicate: int, size: int) -> Floats | float:
        """Draws, as (size, rows), of the errors in the log means that their spread stands for."""
        return 0.0

    @property
    def nodes(self) -> int:
        return self.parts.weight.shape[1]

    def draw_by_node(self, rng: np.random.Generator, replicate: int, rows: slice) -> Floats:
        """One count from each node, as (rows, nodes). There must be no spread."""
        one = Mixtures(*(values[replicate] for values in self.parts))
        mean = one.mean[rows, None] * np.exp(np.minimum(one.basis[:, rows].T @ one.shift, 600))
        return draw_counts(rng, mean, one.dispersion + one.row_dispersion[rows, None])

    def _effects(self, rng: np.random.Generator, replicate: int, size: int) -> Floats:
        """Standard normal, and equal within a cluster."""
        rows = np.arange(self.mean.shape[1])
        cluster = self.dependence.cluster[replicate] if self.dependence else rows
        return rng.standard_normal((size, cluster.max() + 1))[:, cluster]

    def total(self, groups: Groups | None = None) -> Distribution:
        return Total(self.parts, self.dependence, groups)


def single_dispersion(distribution: Distribution) -> Floats | None:
    """Each row's 1/size, if its distribution is one negative binomial."""
    if isinstance(distribution, Mixture) and is_single(distribution.parts):
        return distribution.parts.dispersion + distribution.parts.row_dispersion
    return None
