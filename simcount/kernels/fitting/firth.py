"""Firth's bias-reduced Poisson estimates."""

from simcount.arrays import Floats
from simcount.kernels.fitting.newton import Data, Iterate, factor_expected_information, newton
from simcount.kernels.jit import routine
from simcount.kernels.linalg import combine, copy, set_identity, whiten


@routine
def firth(data: Data, state: Iterate, padded: Floats, inverse: Floats, patience: int) -> bool:
    """Maximize loglik + log det(X'WX) / 2, by Newton steps on the counts plus half their leverage.

    The penalty is convex in the log means, so each step raises a lower bound on the objective.
    """
    adjusted = Data(data.x, padded, data.exposure)
    for _ in range(20 * patience):
        factor_expected_information(data, state, 0.0)
        set_identity(inverse)
        whiten(state.factor, inverse)
        copy(padded, data.y)
        for j in range(len(inverse)):
            combine(state.scratch, inverse[j][: j + 1], data.x)
            for i in range(len(padded)):
                padded[i] += 0.5 * state.mean[i] * state.scratch[i] ** 2
        if newton(adjusted, state, 0.0, 1e-9, min(patience, 1)):
            return True
    return False
