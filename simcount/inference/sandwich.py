"""What the residuals say about a contrast's variance, and how far they can be believed.

Fitting shrinks the residuals, so the sandwich is too small, by a share that the working model
gives. Where few clusters bear on a contrast it is also noisy. So it is averaged with the working
model's variance, each weighted by its degrees of freedom.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.coded import Coded, Whitened
from simcount.inference.components import Components

_VALUES_AT_ONCE = 2**21
# A cluster's turn in a Python loop takes as long as its rows * terms^2 would at this many.
WORK_OF_A_LOOP = 5e5


def _alike_clusters(cluster: Ints, terms: int) -> Iterator[tuple[Any, Ints]]:
    """Replicates, and their rows as (clusters, rows), for some clusters of one size at a time."""
    alike = (cluster == cluster[0]).all()
    for replicates in [slice(None)] if alike else [slice(r, r + 1) for r in range(len(cluster))]:
        codes = cluster[replicates][0]
        order, sizes = codes.argsort(kind="stable"), np.bincount(codes)
        for size in np.unique(sizes[sizes > 0]).tolist():
            rows = order[sizes[codes[order]] == size].reshape(-1, size)
            step = max(1, _VALUES_AT_ONCE // (len(cluster[replicates]) * size * terms))
            for start in range(0, len(rows), step):
                yield replicates, rows[start : start + step]


def _products(first: Floats, second: Floats, third: Floats, fourth: Floats) -> Floats:
    """The sum over clusters of first' second third' fourth, each (replicates, clusters, rows,
    terms), multiplied in the cheaper order."""
    if first.shape[2] < first.shape[3]:
        right = (second @ third.swapaxes(2, 3)) @ fourth
    else:
        right = second @ (third.swapaxes(2, 3) @ fourth)
    flat = len(first), -1, first.shape[3]
    return first.reshape(flat).swapaxes(1, 2) @ right.reshape(flat)


class Sandwich:
    def __init__(self, components: Components, blur: Floats) -> None:
        """`blur` is the relative variance that overdispersion gives each row's fitted mean."""
        self._blur = blur
        self._components, self._fits = components, components.fits
        rows = self._fits.rows
        self.clustered = self._fits.options.covariance == "cluster"
        alone = np.broadcast_to(np.arange(rows.x.shape[2]), rows.exposure.shape)
        self.cluster = rows.cluster if self.clustered and rows.cluster is not None else alone
        self.row_variance = (components.typical[:2] * components.row_weights).sum(axis=0)
        self.dependence = components.typical[2] * self.clustered

    @cached_property
    def observed(self) -> Floats:
        fits = self._fits
        scores = (fits.y - fits.fitted) / (1 + fits.estimates.dispersion[:, None] * fits.fitted)
        # A high count raises its own fitted mean, and so looks less extreme beside it.
        scores *= np.sqrt(1 + self._blur)
        if not self.clustered:
            return self._components.gram(scores**2)
        sums = self._components.cluster_sums(scores)
        return sums @ sums.swapaxes(1, 2)

    @cached_property
    def expected(self) -> Floats:
        """A cluster with information A and score s leaves the residual s - A (the sum of all s)."""
        fits, whole = self._fits, self._components.covariance
        if isinstance(coded := fits.rows.x, Coded):
            work = coded.rows * coded.layout.terms**2 / (self.cluster.max() + 1)
            if not self.clustered or work >= WORK_OF_A_LOOP:
                return self._expected_when_coded(Whitened(fits.estimates.root, coded), whole)
        expected, weight = whole.copy(), fits.weight
        for some, rows in _alike_clusters(self.cluster, whole.shape[1]):
            x = fits.estimates.root[some] @ np.asarray(fits.rows.x[some][..., rows.ravel()])
            x = x.swapaxes(1, 2).reshape(len(x), *rows.shape, -1)
            weighted = x * weight[some][:, rows, None]
            shared = weighted.sum(axis=2, keepdims=True) * self.dependence[some, None, None]
            # The cluster's score has covariance x' spread.
            spread = x * self.row_variance[some][:, rows, None]
            spread += weight[some][:, rows, None] * shared
            cross = _products(weighted, x, x, spread)
            expected[some] += _products(weighted, x @ whole[some, None], x, weighted)
            expected[some] -= cross + cross.swapaxes(1, 2)
        return expected

    def _expected_when_coded(self, x: Whitened, whole: Floats) -> Floats:
        """The same, over only those terms that a cluster has."""
        weight = self._fits.weight
        if not self.clustered:
            change = weight * x.quadratic(whole) - 2 * self.row_variance * x.quadratic()
            return whole + x.gram(weight * change).as_array
        expected = whole.copy()
        for rows, terms, own in x.by_group(self.cluster[0]):
            block, shared = np.ix_(terms, terms), own.sums(weight[0, rows])
            information = own.gram(weight[0, rows]).as_array
            spread = own.gram(self.row_variance[0, rows]).as_array
            cross = information @ (spread + self.dependence[0] * np.outer(shared, shared))
            expected[0][block] += information @ whole[0][block] @ information - cross - cross.T
        return expected


def trust(degrees: Floats, tested: int = 1) -> Floats:
    """The sandwich's weight. The working model counts as one cluster more than there are
    contrasts, the fewest whose own sandwich would have full rank."""
    return degrees / (degrees + tested + 1)
