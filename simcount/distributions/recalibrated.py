"""A distribution whose cdf is passed through an increasing map G of [0, 1] onto itself."""

import numpy as np
from scipy.special import ndtr

from simcount.arrays import Floats
from simcount.distributions.base import Distribution

# G is linear between these, which crowd towards the ends because intervals are decided there.
KNOTS = np.r_[0, ndtr(np.linspace(-4, 4, 65)), 1]


class Recalibrated(Distribution):
    def __init__(self, base: Distribution, heights: Floats) -> None:
        """`heights` is G at the knots, as (replicates, knots)."""
        self.mean, self._base, self._heights = base.mean, base, heights

    def _mapped(self, values: Floats, inverse: bool = False) -> Floats:
        out = np.empty(values.shape)
        for replicate, heights in enumerate(self._heights):
            known = (heights, KNOTS) if inverse else (KNOTS, heights)
            out[:, replicate] = np.interp(values[:, replicate], *known)
        return out

    def cdf(self, counts: Floats) -> Floats:
        return self._mapped(self._base.cdf(counts))

    def tails(self, counts: Floats) -> tuple[Floats, Floats]:
        cdf, sf = self._base.tails(counts)
        last_slope = (1 - self._heights[:, -2:-1]) / (1 - KNOTS[-2])
        mapped = self._mapped(cdf)
        return mapped, np.where(cdf > KNOTS[-2], last_slope * sf, 1 - mapped)

    def quantile(self, probabilities: Floats) -> Floats:
        return self._base.quantile(self._mapped(probabilities, inverse=True))

    def logpmf(self, counts: Floats, mass: Floats | None = None) -> Floats:
        found = self._base.survey((), counts)
        base_mass = found.at - found.below
        segment = np.searchsorted(KNOTS[1:-1], found.at)
        slopes = np.diff(self._heights, axis=1) / np.diff(KNOTS)
        slope = slopes[np.arange(len(slopes))[:, None], segment]
        # Within one segment the slope is exact, however small the mass.
        chord = (self._mapped(found.at) - self._mapped(found.below)) / np.maximum(base_mass, 1e-300)
        straddles = found.below < KNOTS[segment] - 1e-11
        return self._base.logpmf(counts, base_mass) + np.log(np.where(straddles, chord, slope))
