"""Names for the array types used throughout. Batched arrays carry the replicate axis first."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
AnyArray = NDArray[Any]


def dense(values: ArrayLike) -> Floats:
    """Writable, C-ordered float64: the one array type that kernels are compiled for."""
    return np.require(values, np.float64, "CW")
