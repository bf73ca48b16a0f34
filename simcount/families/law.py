"""A family at given parameters, with any zero part: the distribution of each row's count.

Either zero part leaves the positive counts in proportion, so P(Y > k) is the family's times one
factor, `scale`. Extra zeros make it 1 - p. A hurdle makes it (1 - p) / P(the family passes 0).
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from simcount.arrays import Floats
from simcount.families.base import Family
from simcount.kernels.joint.chances import logistic
from simcount.kernels.joint.terms import HURDLE, INFLATED, NO_ZERO_PART

ZeroPart = Literal["zero_inflation", "hurdle"]
ZERO_PART_CODES = {None: NO_ZERO_PART, "zero_inflation": INFLATED, "hurdle": HURDLE}
# A truncated count no longer depends on its size once the family passes 0 this seldom. Going
# further would cost the digits of every probability above 0.
_RAREST = 1e-6
# A family that is summed count by count finds P(Y > 0) as 1 - P(Y = 0), which loses its digits
# sooner. Below this mean, the truncated count hardly changes.
_LEAST_SUMMED_MEAN = 1e-4
_RUN = 16


@dataclass(frozen=True)
class Law:
    family: Family
    count_mean: Floats  # before the zero part
    dispersion: Floats  # it broadcasts against the means
    zero_part: ZeroPart | None = None
    log_odds: Floats | None = None  # of an extra zero, or of any zero at a hurdle

    def __post_init__(self) -> None:
        if self.zero_part == "hurdle" and self.family.log_pmf:
            raised = np.maximum(self.count_mean, _LEAST_SUMMED_MEAN * (self.count_mean > 0))
            object.__setattr__(self, "count_mean", raised)

    def take(self, replicates: Any) -> Law:
        dispersion = np.broadcast_to(self.dispersion, self.count_mean.shape)
        log_odds = None if self.log_odds is None else self.log_odds[replicates]
        return replace(
            self,
            count_mean=self.count_mean[replicates],
            dispersion=dispersion[replicates],
            log_odds=log_odds,
        )

    @cached_property
    def family_zero(self) -> tuple[Floats, Floats]:
        """The chances that the family's count is 0, and that it is not."""
        return self.family.zero(self.count_mean, self.dispersion)

    @cached_property
    def zero_part_chances(self) -> tuple[Floats, Floats]:
        """Of a zero from the zero part, and of none."""
        if self.log_odds is None:
            return np.zeros(self.count_mean.shape), np.ones(self.count_mean.shape)
        return logistic(np.broadcast_to(self.log_odds, self.count_mean.shape))

    @cached_property
    def scale(self) -> Floats:
        kept = self.zero_part_chances[1]
        if self.zero_part != "hurdle":
            return kept
        # A row with no exposure has no count, hurdle or not.
        return kept * (self.count_mean > 0) / np.maximum(self.family_zero[1], 1e-300)

    @cached_property
    def zero(self) -> Floats:
        """P(Y = 0)."""
        extra, kept = self.zero_part_chances
        if self.zero_part == "hurdle":
            return np.where(self.count_mean > 0, extra, 1)
        return extra + kept * self.family_zero[0]

    @cached_property
    def mean(self) -> Floats:
        return self.count_mean if self.log_odds is None else self.scale * self.count_mean

    @cached_property
    def variance(self) -> Floats:
        variance = self.family.variance(self.count_mean, self.dispersion)
        if self.log_odds is None:
            return variance
        return np.maximum(self.scale * variance + self.mean * (self.count_mean - self.mean), 0)

    @cached_property
    def as_negative_binomial(self) -> tuple[Floats, Floats, Floats] | None:
        """Each row's mean, 1/size and scale, if the family is a negative binomial."""
        inverse_size = self.family.inverse_size(self.count_mean, self.dispersion)
        if inverse_size is None:
            return None
        if self.zero_part != "hurdle":
            return self.count_mean, np.broadcast_to(inverse_size, self.scale.shape), self.scale
        passing = self.family_zero[1]
        if passing.min(initial=1) >= _RAREST:
            return self.count_mean, np.broadcast_to(inverse_size, passing.shape), self.scale
        # Raising the mean and the size together leaves the truncated count as it was.
        lift = np.maximum(_RAREST / np.maximum(passing, 1e-300), 1)
        scale = np.where(lift > 1, self.scale * passing / -np.expm1(-_RAREST), self.scale)
        return self.count_mean * lift, inverse_size / lift, scale

    def positive_masses(self) -> Iterator[tuple[Floats, Floats]]:
        """Runs of counts from 1 up, with their probabilities, until next to nothing is left."""
        left = 1 - self.zero
        for first in itertools.count(1, _RUN):
            counts = np.arange(first, first + _RUN, dtype=np.float64)[:, None, None]
            masses = self.scale * self.family.pmf(counts, self.count_mean, self.dispersion)
            yield counts, masses
            left = left - masses.sum(axis=0)
            spent = (first > self.count_mean) & (masses[-1] < 1e-14)
            if (spent | (left < 1e-11)).all():
                return
