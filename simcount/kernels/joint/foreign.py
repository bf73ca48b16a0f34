"""A family that gives only its log probability, as a plain function of three numbers.

It is compiled on first use and passed to the kernels by address, so they serve every such family
without being compiled again. Its derivatives are found by differences.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from simcount.arrays import Floats
from simcount.kernels.jit import kernel, routine

LogPmf = Callable[[float, float, float], float]
_STEP = 2e-4


@functools.cache
def _compiled(log_pmf: LogPmf) -> Any:
    return numba.cfunc("float64(float64, float64, float64)", error_model="numpy")(log_pmf)


def address_of(log_pmf: LogPmf) -> int:
    return int(_compiled(log_pmf).address)


@intrinsic
def _call(typing_context: Any, address: Any, count: Any, mean: Any, dispersion: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3).as_pointer()
        return builder.call(builder.inttoptr(arguments[0], pointer), arguments[1:])

    return types.float64(types.int64, types.float64, types.float64, types.float64), emit


@routine
def _in_log_mean(address: int, y: float, mean: float, a: float) -> tuple[float, float, float]:
    down, up = (
        _call(address, y, mean * np.exp(-_STEP), a),
        _call(address, y, mean * np.exp(_STEP), a),
    )
    value = _call(address, y, mean, a)
    return value, (up - down) / (2.0 * _STEP), (up - 2.0 * value + down) / _STEP**2


@routine
def differences(out: Any, address: int, y: Floats, mean: Floats, a: float, power: float) -> None:
    """Fill in `terms.CountTerms`."""
    for i in range(len(y)):
        step = _STEP * (a + max(mean[i], 1.0) ** (1.0 - power))
        # A dispersion cannot be below 0, so near it the three points all lie above.
        middle = max(a, step)
        low, low_slope, _ = _in_log_mean(address, y[i], mean[i], middle - step)
        high, high_slope, _ = _in_log_mean(address, y[i], mean[i], middle + step)
        out.value[i], out.m[i], out.mm[i] = _in_log_mean(address, y[i], mean[i], a)
        out.aa[i] = (high - 2.0 * _call(address, y[i], mean[i], middle) + low) / step**2
        out.a[i] = (high - low) / (2.0 * step) + (a - middle) * out.aa[i]
        out.ma[i] = (high_slope - low_slope) / (2.0 * step)


@kernel
def _sums(address: int, first: Floats, last: Floats, mean: Floats, a: Floats, out: Floats) -> None:
    for i in range(len(out)):
        count, total, mass = first[i], 0.0, 1.0
        while count <= last[i] and (count <= mean[i] or mass > 1e-18 * total):
            mass = np.exp(_call(address, count, mean[i], a[i])) if mean[i] > 0.0 else count == 0.0
            count, total = count + 1.0, total + mass
        out[i] = min(total, 1.0)


def chance_between(log_pmf: LogPmf, first: Floats, last: Floats, mean: Floats, a: Floats) -> Floats:
    """P(first <= Y <= last), count by count. The arguments broadcast."""
    arrays = np.broadcast_arrays(first, last, mean, a)
    out = np.empty(arrays[0].size)
    first, last, mean, a = (values.astype(np.float64, order="C").ravel() for values in arrays)
    _sums(address_of(log_pmf), first, last, mean, a, out)
    return out.reshape(arrays[0].shape)
