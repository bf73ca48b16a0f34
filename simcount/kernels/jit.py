"""numba options, set in one place.

Compiled code never allocates: callers pass in the workspace. That lets reference counting be
switched off, which would otherwise cost more than the arithmetic on small samples.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from simcount.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_COMMON = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# Never all of fastmath: it would assume that NaN and inf do not occur.
_REORDER_SUMS = {"contract", "reassoc"}
# A bare literal as an argument would make numba compile its callee again for that very value.
any_integer = cast(Callable[[int], int], numba.int64)


def formula(function: Function) -> Function:
    """A scalar expression, inlined into its callers with its order of operations kept."""
    options = {"fastmath": {"contract"}, "forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(function, **options, **_COMMON))


def routine(function: Function) -> Function:
    """A step that only compiled code calls. Its sums may be reordered, so that they vectorize."""
    options = {"fastmath": _REORDER_SUMS, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(function, **options, **_COMMON))


def inlined(function: Function) -> Function:
    """A routine so short, or so often called, that it is always inlined."""
    options = {"fastmath": _REORDER_SUMS, "forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(function, **options, **_COMMON))


def kernel(function: Function) -> Function:
    """An entry point from Python. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(function, fastmath=_REORDER_SUMS, nogil=True, **_COMMON)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)
