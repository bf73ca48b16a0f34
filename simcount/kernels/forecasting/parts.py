"""The two shapes that a mixture takes: compact for a batch, and spelt out for one row."""

import math
from typing import NamedTuple

from simcount.arrays import Floats, Ints, aligned_rows
from simcount.kernels.jit import formula, inlined
from simcount.kernels.vectors import WIDTH

# Counts stop being whole numbers in float64 soon after this, so components are held below it.
LARGEST_MEAN = 1e15


class Mixtures(NamedTuple):
    """A mixture of negative binomials for every row of every replicate.

    Under node j, a row's log mean is normal around log(mean) + basis'shift[:, j] with variance
    spread^2 + node_spread[j]^2, and its dispersion is dispersion[j] + row_dispersion.
    """

    mean: Floats  # (replicates, rows)
    row_dispersion: Floats  # (replicates, rows)
    weight: Floats  # (replicates, nodes)
    dispersion: Floats  # (replicates, nodes)
    basis: Floats  # (replicates, terms, rows)
    shift: Floats  # (replicates, terms, nodes)
    spread: Floats  # (replicates, rows), or (replicates, 0) for none
    node_spread: Floats  # (replicates, nodes); it counts only beside a spread


class Components(NamedTuple):
    """Negative binomials side by side."""

    mean: Floats
    dispersion: Floats
    weight: Floats


def new_components(capacity: int) -> Components:
    return Components(*aligned_rows(3, capacity))


class RowComponents(NamedTuple):
    """The components of a run of rows, one row's after another's. Each row's are padded to whole
    vectors by components without weight."""

    components: Components
    start: Ints
    stop: Ints  # short of the padding
    extent: Floats  # three standard deviations above the mean, at the typical dispersion
    typical: Floats


@inlined
def between(components: Components, start: int, stop: int) -> Components:
    mean, dispersion, weight = components
    return Components(mean[start:stop], dispersion[start:stop], weight[start:stop])


@formula
def in_whole_vectors(count: int) -> int:
    return (count + WIDTH - 1) // WIDTH * WIDTH


@formula
def extent_of(mean: float, dispersion: float) -> float:
    return mean + 3.0 * math.sqrt(mean * (1.0 + dispersion * mean))


def is_single(mixtures: Mixtures) -> bool:
    """Whether each row is just one negative binomial."""
    return mixtures.shift.shape[1:] == (0, 1) and mixtures.spread.shape[1] == 0
