"""How much dependence within clusters inflates the variance of a sum over rows."""

import numpy as np

from simcount.arrays import Bools, Floats, Ints
from simcount.models.rows import sum_by


def _squares_by_cluster(cluster: Ints, values: Floats) -> Floats:
    sums = [(sum_by(cluster, part, cluster.max() + 1) ** 2).sum(axis=1) for part in values]
    return np.reshape(sums, values.shape[:2])


def design_effect(
    cluster: Ints, residuals: Floats, shared: Floats, known: Floats, inside: Bools | bool = True
) -> Floats:
    """The larger of what the residuals show and what the training rows imply, and at least 1.

    A few clusters cannot show their own dependence, which is why the second is needed. For k sums
    at once, the largest of their factors is taken. `residuals` is (k, replicates, rows), and so is
    `shared`, each row's move when its cluster's effect rises by a standard deviation. Both are 0
    where not `inside`. `known` is each sum's variance if rows were independent.
    """
    rows = np.broadcast_to(inside, residuals.shape).sum(axis=2, keepdims=True).clip(1)
    # Uncentred, a bias in all the rows would pass for dependence and so hide itself.
    centered = (residuals - residuals.sum(axis=2, keepdims=True) / rows) * inside
    shown = _squares_by_cluster(cluster, centered) / (centered**2).sum(axis=2).clip(1e-300)
    pairs = _squares_by_cluster(cluster, shared) - (shared**2).sum(axis=2)
    return np.maximum(shown, 1 + pairs / known.clip(1e-300)).max(axis=0, initial=1)
