"""What a given forecast leaves open about its rows' means, which no look may hold against it."""

from dataclasses import dataclass

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.diagnosis.dependence import Inflation, Serial, serial
from simcount.distributions.base import Distribution
from simcount.distributions.samples import Samples, thinned


@dataclass(frozen=True)
class Doubt:
    # (so many, rows): errors that the rows share, whose cross-products are their covariance.
    moves: Floats
    # Whether the moves are the forecast's draws, and so hold each row's own variance too.
    drawn: bool = False
    leeway: Floats | None = None  # how far each mean may be out, between quantiles

    @classmethod
    def of(cls, law: Distribution) -> Doubt:
        if isinstance(law, Samples):
            # The last is the count itself, whose faults must not widen the doubt.
            draws = thinned(law.draws[:-1])
            return cls((draws - draws.mean(axis=0)) / np.sqrt(len(draws) - 1), drawn=True)
        leeway = law.leeway(lambda count, below, at: count)[0]
        return cls(np.empty((0, len(leeway))), leeway=leeway)

    def unexplained(self, totals: Floats, loads: Floats) -> Floats:
        """Of some sums of load * (y - mean)."""
        if self.leeway is None:
            return totals
        return np.sign(totals) * (np.abs(totals) - np.abs(loads) @ self.leeway).clip(0)

    def inflation(self, loads: Floats) -> Inflation:
        """For one such sum, which has variance 1 if the rows are independent."""
        variance = float(((self.moves @ loads[:, None]) ** 2).sum())
        if not self.drawn:
            return Inflation(variance, np.inf)
        return Inflation(max(variance - 1, 0), len(self.moves) - 1)

    def foresaw(self, found: Serial, time: Ints, weight: Floats, mean: Floats) -> bool:
        """Whether the draws are paths that are themselves about this strongly correlated."""
        if not self.drawn or found.p_value > 0.05:
            return False
        own = [serial(time, weight, weight * move / mean).correlation for move in self.moves[:100]]
        return bool(found.correlation < np.mean(own) + 3 * np.std(own, ddof=1))
