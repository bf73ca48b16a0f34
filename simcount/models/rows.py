"""Data as a model sees it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from simcount.arrays import Floats, Ints


@dataclass(frozen=True)
class Rows:
    x: Floats  # (replicates, terms, rows)
    exposure: Floats  # (replicates, rows)
    cluster: Ints | None = None  # codes, like the exposure

    def take(self, replicates: Any) -> "Rows":
        cluster = None if self.cluster is None else self.cluster[replicates]
        return Rows(self.x[replicates], self.exposure[replicates], cluster)

    def subset(self, rows: Ints, terms: Ints | None = None) -> "Rows":
        x = self.x.take(rows, axis=2)
        cluster = None if self.cluster is None else self.cluster[:, rows]
        return Rows(x if terms is None else x.take(terms, axis=1), self.exposure[:, rows], cluster)


def sum_by(codes: Ints, values: Floats, groups: int) -> Floats:
    """Sums within each replicate's groups: from (..., replicates, rows) to (..., groups)."""
    batch = values.shape[:-1]
    sets = math.prod(batch)
    places = codes + groups * np.arange(sets).reshape(*batch, 1)
    sums = np.bincount(places.ravel(), values.ravel(), sets * groups)
    return np.asarray(sums, np.float64).reshape(*batch, groups)
