"""Count distributions from other libraries."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from simcount.arrays import Floats
from simcount.distributions.base import Distribution, Groups
from simcount.distributions.convolution import IndependentTotal
from simcount.errors import InputError


@runtime_checkable
class CountDistribution(Protocol):
    """One distribution for each row, like a frozen one from `scipy.stats`.

    `cdf` broadcasts counts of shape (k, rows). A `logpmf` is used where there is one.
    """

    def mean(self) -> ArrayLike: ...

    def cdf(self, k: Floats, /) -> ArrayLike: ...


class Foreign(Distribution):
    """A batch of one, checked as it is read so that nonsense is an error and not a result."""

    def __init__(self, theirs: CountDistribution) -> None:
        self._theirs = theirs
        self.mean = np.array(theirs.mean(), np.float64).reshape(1, -1)
        if not (np.isfinite(self.mean) & (self.mean >= 0)).all():
            raise InputError("The distribution's means must be finite and not negative.")

    def _ask(self, method: Callable[[Floats], ArrayLike], counts: Floats) -> Floats:
        if not np.isfinite(counts).all():
            raise InputError("The distribution's cdf never reaches 1.")
        with np.errstate(all="ignore"):
            return np.array(method(counts[:, 0]), np.float64).reshape(counts.shape)

    def cdf(self, counts: Floats) -> Floats:
        cdf = self._ask(self._theirs.cdf, counts)
        if not ((cdf >= -1e-9) & (cdf <= 1 + 1e-9)).all():
            raise InputError("The distribution's cdf must lie between 0 and 1.")
        return cdf.clip(0, 1)

    def logpmf(self, counts: Floats, mass: Floats | None = None) -> Floats:
        if hasattr(self._theirs, "logpmf"):
            return self._ask(self._theirs.logpmf, counts)
        return super().logpmf(counts, mass)

    def total(self, groups: Groups | None = None) -> Distribution:
        return IndependentTotal(self, groups)
