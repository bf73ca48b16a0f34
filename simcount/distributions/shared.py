"""Turn nodes with normal coefficients into parameter vectors that all rows share.

A row's own quadrature nodes will not do for a total: they move every row the same way at once.
"""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from simcount.arrays import Floats, Ints
from simcount.kernels.forecasting.parts import Mixtures

# A total depends mostly on one direction, which is stratified. How many points the others need
# depends on how much of its spread they bring: these are the points, and the most for each.
_POINTS = (256, 512, 1024, 2048, 4096, 16384)
_MOST_CURVATURE = (0.06, 0.11, 0.18, 0.3, 0.6)


@functools.lru_cache(maxsize=16)
def _points(count: int, dimensions: int) -> tuple[Floats, Floats]:
    """Evenly spread uniforms to choose nodes by, and normals as (dimensions, count)."""
    primes = (n for n in itertools.count(2) if all(n % d for d in range(2, math.isqrt(n) + 1)))
    strides = np.sqrt(list(itertools.islice(primes, dimensions)))
    index = np.arange(count) + 0.5
    # The ranks of a Kronecker sequence keep its evenness, and fill each margin exactly.
    ranks = ((strides[:, None] * index) % 1).argsort(axis=1).argsort(axis=1)
    ranks[0] = np.arange(count)
    return (index * (math.sqrt(5) - 1) / 2) % 1, ndtri((ranks + 0.5) / count)


def _principal_axes(parts: Mixtures, root: Floats) -> tuple[Floats, Floats]:
    """Axes for the whitened coefficients, led by the total's gradient, and the share of the
    total's spread that comes from curvature."""
    total = np.maximum(parts.mean.sum(axis=1, keepdims=True), 1e-300)
    share, whitened = parts.mean / total, root @ parts.basis
    gradient = whitened @ share[:, :, None]
    whitened -= gradient
    bend = (whitened * share[:, None]) @ whitened.swapaxes(1, 2)
    _, directions = np.linalg.eigh(bend)
    axes, _ = np.linalg.qr(np.concatenate([gradient, directions[:, :, ::-1]], axis=2))
    # Signs are arbitrary, and fixing them keeps rounding from choosing different points.
    axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
    variances = (
        (gradient**2).sum(axis=1) + 1 / total + parts.dispersion * (share**2).sum(1)[:, None]
    )
    variance = (parts.weight * variances).sum(axis=1, keepdims=True)
    # Points must also be shared out among the sizes, the more so the more these differ.
    unevenness = (parts.weight * np.log(variances / variance) ** 2).sum(axis=1)
    return axes, np.sqrt((bend**2).sum(axis=(1, 2)) / 2 / variance[:, 0] + 0.1 * unevenness)


def shared_nodes(parts: Mixtures, root: Floats) -> Iterator[tuple[Ints, Mixtures]]:
    """Yields replicates, and their mixtures as equally weighted nodes with no spread."""
    axes, curvature = _principal_axes(parts, root)
    grades = np.searchsorted(_MOST_CURVATURE, curvature)
    terms = root.shape[1]
    for grade in np.unique(grades):
        count, members = _POINTS[grade], np.flatnonzero(grades == grade)
        uniform, normal = _points(count, terms)
        for some in np.array_split(members, min(len(members), len(members) * count // 2**17 + 1)):
            own = Mixtures(*(array[some] for array in parts))
            node = (own.weight.cumsum(axis=1)[:, :-1, None] < uniform).sum(axis=1)
            shift = np.take_along_axis(own.shift, node[:, None], axis=2)
            shift += (root[some].swapaxes(1, 2) @ axes[some]) @ normal
            yield (
                some,
                own._replace(
                    weight=np.full(node.shape, 1 / count),
                    dispersion=np.take_along_axis(own.dispersion, node, axis=1),
                    shift=shift,
                    spread=np.empty((len(some), 0)),
                ),
            )
