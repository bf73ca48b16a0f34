"""The total of independent rows, from nothing but their cdfs.

Rows are tabulated, then convolved in pairs. That is exact, but for tails of 1e-9, until a table
would be too long. It is then made coarser in a way that keeps its mean.
"""

import functools
from typing import NamedTuple

import numpy as np
import scipy  # which imports its fft only on first use

from simcount import limits
from simcount.arrays import Floats, Ints
from simcount.distributions.base import Distribution, Groups
from simcount.distributions.total import group_sums

_MOST_POINTS, _FEWEST_POINTS = 2**16, 128
_VALUES_AT_ONCE = 2**19
_NEGLIGIBLE = 1e-13


class Lattices(NamedTuple):
    """Distributions that each put mass[j] on first + j * step."""

    first: Floats  # by distribution
    step: float
    mass: Floats  # (distributions, points)

    def coarser(self) -> Lattices:
        """Every other point gives half its mass to each neighbour."""
        mass = np.pad(self.mass, ((0, 0), (0, 1 - self.mass.shape[1] % 2)))
        kept, halves = mass[:, ::2], mass[:, 1::2] / 2
        kept[:, :-1] += halves
        kept[:, 1:] += halves
        return Lattices(self.first, 2 * self.step, kept)

    def trimmed(self) -> Lattices:
        start = (self.mass.cumsum(axis=1) > _NEGLIGIBLE).argmax(axis=1)
        spare = (self.mass[:, ::-1].cumsum(axis=1) > _NEGLIGIBLE).argmax(axis=1)
        points = (self.mass.shape[1] - spare - start).max()
        start = np.minimum(start, self.mass.shape[1] - points)
        mass = np.take_along_axis(self.mass, start[:, None] + np.arange(points), axis=1)
        return Lattices(self.first + start * self.step, self.step, mass)

    def take(self, some: slice) -> Lattices:
        return Lattices(self.first[some], self.step, self.mass[some])

    def plus(self, other: Lattices) -> Lattices:
        """Each distribution's sum with its counterpart."""
        if self.step < other.step:
            return self.coarser().plus(other)
        if self.step > other.step:
            return self.plus(other.coarser())
        points = self.mass.shape[1] + other.mass.shape[1] - 1
        fft = scipy.fft
        length = fft.next_fast_len(points, real=True)
        mass = fft.irfft(fft.rfft(self.mass, length) * fft.rfft(other.mass, length), length)
        both = Lattices(self.first + other.first, self.step, mass[:, :points].clip(0)).trimmed()
        return both.coarser() if both.mass.shape[1] > _MOST_POINTS else both

    def summed(self) -> Lattices:
        rest, odd = self, []
        while (count := len(rest.first)) > 1:
            if count % 2:
                odd.append(rest.take(slice(-1, None)))
            rest = rest.take(slice(0, count - 1, 2)).plus(rest.take(slice(1, count, 2)))
        return functools.reduce(Lattices.plus, [*odd, rest])


class Tabulated:
    """The rows of a batch of one, each on a lattice whose step is a power of 2."""

    def __init__(self, rows: Distribution) -> None:
        mean, (low, high) = rows.mean[0], rows.bulk[:, 0]
        points = int(np.clip(_VALUES_AT_ONCE // len(mean), _FEWEST_POINTS, _MOST_POINTS))
        self._step = np.ones(len(mean))
        if (high - low).max() >= points:
            # A heavy tail would take all the points, so its far end is given up.
            tail = min(1e-5, 1e-3 / len(mean))
            reach = rows.quantile(np.full((1, 1, len(mean)), 1 - tail))[0, 0] - low + 1
            self._step = 2 ** np.ceil(np.log2(reach / points)).clip(0)
        self._points = np.minimum((high - low) // self._step + 1, points).astype(np.int64)
        limits.READINGS.check(self._points.max() * len(mean), "A total")
        place = np.arange(self._points.max())[:, None]
        cdf = np.ones((len(place), len(mean)))
        batch = max(1, _VALUES_AT_ONCE // len(mean))
        for start in range(0, len(place), batch):
            some = place[start : start + batch]
            found = rows.cdf((low + (some + 1) * self._step - 1)[:, None])[:, 0]
            cdf[start : start + batch] = np.where(some < self._points - 1, found, 1)
        self._mass = np.diff(cdf, axis=0, prepend=0).clip(0)
        # A point that stands for several counts lies where it keeps the row's mean.
        within = mean - low - self._step * (place[:, 0] @ self._mass)
        self._first = low + within.clip(0, self._step - 1)

    def total(self, rows: Ints) -> Lattices:
        parts = [Lattices(np.zeros(1), 1.0, np.ones((1, 1)))] if len(rows) == 0 else []
        for step in np.unique(self._step[rows]).tolist():
            alike = rows[self._step[rows] == step]
            batch = max(1, _VALUES_AT_ONCE // self._points[alike].max())
            for start in range(0, len(alike), batch):
                some = alike[start : start + batch]
                mass = self._mass[: self._points[some].max(), some].T
                parts.append(Lattices(self._first[some], step, mass).summed())
        return functools.reduce(Lattices.plus, parts)


class IndependentTotal(Distribution):
    """Its "rows" are groups of the rows of a batch of one."""

    def __init__(self, rows: Distribution, groups: Groups | None) -> None:
        groups = [np.arange(rows.mean.size)] if groups is None else groups
        self.mean, table = group_sums(rows.mean, groups), Tabulated(rows)
        # For each group, counts and the cdf at them. It is linear in between.
        self._curves: list[tuple[Floats, Floats]] = []
        for members in groups:
            positions = np.flatnonzero(members) if members.dtype == bool else members
            first, step, mass = table.total(np.asarray(positions, np.int64))
            cdf = np.r_[0, mass[0].cumsum()]
            self._curves.append((first + (np.arange(len(cdf)) - 0.5) * step - 0.5, cdf / cdf[-1]))

    def cdf(self, counts: Floats) -> Floats:
        by_group = np.moveaxis(counts + 0 * self.mean, -1, 0)
        pairs = zip(by_group, self._curves, strict=True)
        return np.stack([np.interp(own, *curve) for own, curve in pairs], axis=-1)

    def total(self, groups: Groups | None = None) -> Distribution:
        return IndependentTotal(self, groups)
