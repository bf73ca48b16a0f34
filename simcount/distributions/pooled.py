"""The equal mixture of any forecasts of the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from simcount.arrays import Floats
from simcount.distributions.base import Distribution, Groups
from simcount.distributions.total import group_sums


@dataclass
class Pooled(Distribution):
    """All the rows share one member, so a total is the mixture of the members' totals."""

    members: Sequence[Distribution]
    mean: Floats

    def cdf(self, counts: Floats) -> Floats:
        total = np.zeros(counts.shape)
        for member in self.members:
            total += member.cdf(counts)
        return total / len(self.members)

    def logpmf(self, counts: Floats, mass: Floats | None = None) -> Floats:
        logs = [member.logpmf(counts) for member in self.members]
        return logsumexp(logs, axis=0) - np.log(len(logs))

    def variance(self) -> Floats:
        squares = [member.variance() + (member.mean - self.mean) ** 2 for member in self.members]
        return np.mean(squares, axis=0)

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        chosen = rng.integers(len(self.members), size=size)
        out = np.empty((size, *self.mean.shape))
        for index in np.unique(chosen).tolist():
            out[chosen == index] = self.members[index].sample(rng, int((chosen == index).sum()))
        return out

    def total(self, groups: Groups | None = None) -> Distribution | None:
        totals = [total for member in self.members if (total := member.total(groups)) is not None]
        if len(totals) < len(self.members):
            return None
        everything = [np.arange(self.mean.shape[1])]
        return Pooled(totals, group_sums(self.mean, everything if groups is None else groups))
