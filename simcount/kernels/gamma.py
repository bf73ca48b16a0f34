"""The cumulants of the log of a gamma variable. scipy's zeta takes fifty times as long."""

import numpy as np

from simcount.arrays import Floats, dense
from simcount.kernels.elementary import log1p, polynomial
from simcount.kernels.jit import kernel
from simcount.kernels.negbin import BERNOULLI

# The series need a shape of about 10, so every shape is lifted by that.
_LIFT = 10
_FIRST = tuple(b / (2 * k) for k, b in enumerate(BERNOULLI, 1))
_THIRD = tuple(b * (2 * k + 1) for k, b in enumerate(BERNOULLI, 1))


@kernel
def _cumulants(shape: Floats, first: Floats, second: Floats, third: Floats) -> None:
    for i in range(len(shape)):
        inverse = 1.0 / (shape[i] + _LIFT)
        square = inverse * inverse
        mean = log1p(_LIFT / shape[i]) - 0.5 * inverse - square * polynomial(square, _FIRST)
        variance = inverse + square * (0.5 + inverse * polynomial(square, BERNOULLI))
        skew = square * (1.0 + inverse + square * polynomial(square, _THIRD))
        for step in range(_LIFT):
            inverse = 1.0 / (shape[i] + step)
            mean -= inverse
            variance += inverse * inverse
            skew += 2.0 * inverse * inverse * inverse
        first[i], second[i], third[i] = mean, variance, -skew


def log_gamma_cumulants(shape: Floats) -> Floats:
    """The first three, on a new first axis, for a gamma variable with mean 1."""
    out = np.empty((3, shape.size))
    _cumulants(dense(shape).ravel(), *out)
    return out.reshape(3, *shape.shape)
