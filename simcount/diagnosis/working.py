"""Score tests for terms that a model lacks, which hold whether or not its variance is right.

The working model has the model's own mean, and the larger of its variance and a negative
binomial's. So overdispersion is not mistaken for a fault in the mean.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from simcount.arrays import Bools, Floats, dense
from simcount.diagnosis.dependence import Inflation, over_time, within_units
from simcount.diagnosis.evidence import Data, Judged
from simcount.diagnosis.span import independent, orthonormal
from simcount.inference.wald import joint_p_value
from simcount.kernels.fitting.batch import BOUNDARY
from simcount.models.algebra import with_columns
from simcount.models.fits import estimate

# A first look that gives a larger p-value than this is not worth refining.
_PROMISING = 0.1


def saddlepoint(total: float, loads: Floats, mean: Floats, inverse_size: Floats) -> float:
    """The normal deviate for the sum of load * (y - mean), which has variance 1.

    It is Barndorff-Nielsen's r*. A few skewed counts make the sum itself far from normal.
    """
    if abs(total) < 1:
        return total
    loads, odds = np.sign(total) * loads, inverse_size * mean
    rising = loads > 0
    wall = (np.log1p(1 / odds[rising]) / loads[rising]).min(initial=np.inf)
    low, high = 0.0, min(wall, 600 / np.abs(loads).max())
    tilt = min(abs(total), high / 2)
    for _ in range(60):
        grown = np.expm1(tilt * loads)
        tilted = mean * (1 + grown) / (1 - odds * grown)
        gap = loads @ (tilted - mean) - abs(total)
        variance = loads**2 @ (tilted * (1 + inverse_size * tilted))
        if abs(gap) < 1e-3:
            break
        low, high = (low, tilt) if gap > 0 else (tilt, high)
        step = tilt - gap / max(variance, 1e-300)
        tilt = step if low < step < high else (low + high) / 2
    cumulant = -(np.log1p(-odds * grown) / inverse_size).sum() - tilt * (loads @ mean)
    root = np.sqrt(max(2 * (tilt * abs(total) - cumulant), 1e-6))
    corrected = root + np.log(max(tilt * np.sqrt(variance), 1e-300) / root) / root
    return float(np.sign(total) * np.clip(corrected, 0, root + 1))


class Verdict(NamedTuple):
    p_value: float
    strength: float  # -log p, which still ranks terms once p is too small to hold
    change: Floats  # in each row's log mean, to first order


@dataclass(frozen=True)
class WorkingModel:
    data: Data
    mean: Floats
    columns: Floats  # the moves of the log mean that have been fitted
    own: Floats  # the judged model's variance, as each row's 1/size
    dispersion: float  # of the negative binomial
    kept: Bools

    @classmethod
    def of(cls, data: Data, judged: Judged) -> WorkingModel:
        mean, columns = judged.mean.clip(1e-12), judged.gradient
        if data.is_test is not None:
            # Whether the two parts differ in level is the total's business.
            columns = with_columns(columns, dense(data.is_test[None]))
        own = ((judged.variance - mean) / mean**2).clip(0)
        start = cls(data, mean, columns, own, 0.0, judged.mean > 0)
        return start.refitted() or start

    def refitted(
        self, more: Floats | None = None, without: Bools | None = None
    ) -> WorkingModel | None:
        """With more columns, or without some rows. None if that has no estimate."""
        columns = self.columns if more is None else with_columns(self.columns, more)
        kept = self.kept if without is None else self.kept & ~without
        x = independent(columns, np.minimum(self.mean, 1) * kept)
        y, offset = self.data.y * kept, self.mean * kept
        found = estimate(x[None], y[None], offset[None], np.array([np.nan]))
        if found.status[0] > BOUNDARY:
            return None
        mean = (self.mean * np.exp((found.coef[0] @ x).clip(-50, 50))).clip(1e-12)
        rows, dispersion = kept.sum(), float(found.dispersion[0])
        if dispersion > 0:
            # The coefficients hide their share of the variance.
            poisson = mean[kept].sum() / (mean[kept] ** 2).sum()
            dispersion = (dispersion + poisson) * rows / max(rows - len(x), 1) - poisson
        return WorkingModel(self.data, mean, columns, self.own, dispersion, kept)

    @cached_property
    def inverse_size(self) -> Floats:
        return np.maximum(self.own, max(self.dispersion, 1e-12))

    @cached_property
    def weight(self) -> Floats:
        return self.kept * self.mean / (1 + self.inverse_size * self.mean)

    @cached_property
    def scores(self) -> Floats:
        return self.weight * (self.data.y / self.mean - 1)

    @cached_property
    def basis(self) -> Floats:
        return orthonormal(self.columns, self.weight)

    def _uneven_variance(self, contrast: Floats, change: Floats) -> float:
        """The variance that the residuals show for this contrast, where it is clearly above 1."""
        # To first order, but never below 0 nor far above the counts that asked for the change.
        mean = self.mean * np.where(change > 0, 1 + change, np.exp(change.clip(-3, 0)))
        squares = (self.data.y - mean) ** 2 / (mean * (1 + self.inverse_size * mean))
        shares = self.weight * contrast**2
        excess = shares @ squares - 1
        noise = shares**2 @ (squares - 1) ** 2
        return 1 + max(float(excess - noise / excess), 0.0) if excess > 0 else 1.0

    def _dependence(self, contrast: Floats, bases: list[Floats], left: Floats) -> list[Inflation]:
        data, found = self.data, []
        if data.doubt:
            found.append(data.doubt.inflation(contrast * self.weight / self.mean))
        if data.cluster is not None:
            found.append(within_units(data.cluster, self.weight, left, bases, contrast))
        if data.time is not None:
            found.append(within_units(data.time.codes, self.weight, left, bases, contrast))
            found.append(over_time(data.time.codes, self.weight, left, contrast))
        return found

    def test(self, columns: Floats) -> Verdict | None:
        """Whether these columns belong in the model. None if they add nothing to it."""
        contrasts = orthonormal(columns, self.weight, self.basis)
        tested, spare = len(contrasts), self.kept.sum() - len(self.basis) - len(contrasts)
        if tested == 0 or spare < 2:
            return None
        totals = contrasts @ self.scores
        if self.data.doubt:
            totals = self.data.doubt.unexplained(totals, contrasts * self.weight / self.mean)
        change = totals @ contrasts
        # Counts are skewed upwards, so a fall is more surprising than it looks.
        if (p_value := chdtrc(tested, 1.5 * totals @ totals)) > _PROMISING:
            return Verdict(p_value, -np.log(p_value), change)

        fitted, left = [self.basis, contrasts], self.scores - self.weight * change
        plain = statistic = inverse_degrees = 0.0
        for total, contrast in zip(totals, contrasts, strict=True):
            z = saddlepoint(total, contrast * self.weight / self.mean, self.mean, self.inverse_size)
            shared = self._dependence(contrast, fitted, left)
            variance = self._uneven_variance(contrast, change) + sum(one.added for one in shared)
            plain, statistic = plain + z**2, statistic + z**2 / variance
            inverse_degrees += (
                sum((one.added / variance) ** 2 / one.degrees for one in shared) / tested
            )
        # A real fault inflates the estimated dispersion, as a real effect does a residual variance.
        estimated = float(self.weight @ (self.weight * self.inverse_size) / self.weight.sum())
        statistic /= 1 - min((plain - tested) / spare, 0.9) * min(estimated, 1)
        degrees = 1 / (inverse_degrees + estimated / spare + 1e-12)
        p_value = float(joint_p_value(np.array(statistic), tested, np.array(degrees)))
        return Verdict(p_value, -np.log(p_value) if p_value > 1e-300 else 700 + statistic, change)
