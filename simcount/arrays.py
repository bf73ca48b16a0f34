"""Names for the array types used throughout. Batched arrays carry the replicate axis first."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
AnyArray = NDArray[Any]

_LINE = 8  # floats in a cache line


def dense(values: ArrayLike) -> Floats:
    """Writable, C-ordered float64: the one array type that kernels are compiled for."""
    array = np.asarray(values, np.float64, order="C")
    return array if array.flags.writeable else array.copy()


def aligned(*shape: int) -> Floats:
    """An empty array that starts a cache line: a vector that straddles two costs double."""
    size = math.prod(shape)
    block = np.empty(size + _LINE)
    skip = -block.ctypes.data // block.itemsize % _LINE
    return block[skip : skip + size].reshape(shape)


def aligned_rows(count: int, length: int) -> Floats:
    """Empty arrays of one length to unpack, each starting a cache line."""
    return aligned(count, -(-length // _LINE) * _LINE)[:, :length]


def consecutive(lengths: Iterable[int]) -> list[slice]:
    """Runs of these lengths, one after another from 0."""
    edges = itertools.accumulate(lengths, initial=0)
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]
