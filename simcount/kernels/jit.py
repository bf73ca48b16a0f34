"""numba options, set in one place.

Compiled code never allocates: callers pass in the workspace. That lets reference counting be
switched off, which would otherwise cost more than the arithmetic on small samples.
"""

from collections.abc import Callable
from typing import Any, cast

import numba

from simcount.kernels.cache import KernelCache
from simcount.kernels.linking import CrowdedCompiler, KernelCompiler, RoutineCompiler
from simcount.kernels.spare_core import compile_forecasts_meanwhile

_COMMON = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER = _COMMON | {"no_cpython_wrapper": True, "pipeline_class": RoutineCompiler}
# Never all of fastmath: it would assume that NaN and inf do not occur.
_REORDER_SUMS = {"contract", "reassoc"}
# A bare literal as an argument would make numba compile its callee again for that very value.
any_integer = cast(Callable[[int], int], numba.int64)
any_boolean = cast(Callable[[bool], bool], numba.boolean)


def formula[Function: Callable[..., Any]](function: Function) -> Function:
    """A scalar expression, inlined into its callers with its order of operations kept."""
    options = {"fastmath": {"contract"}, "forceinline": True}
    return cast(Function, numba.njit(function, **options, **_INNER))


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """A step that only compiled code calls. Its sums may be reordered, so that they vectorize."""
    options = {"fastmath": _REORDER_SUMS}
    return cast(Function, numba.njit(function, **options, **_INNER))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A routine so short, or so often called, that it is always inlined."""
    options = {"fastmath": _REORDER_SUMS, "forceinline": True}
    return cast(Function, numba.njit(function, **options, **_INNER))


def crowded[Function: Callable[..., Any]](function: Function) -> Function:
    """An inlined routine whose loop keeps so many values that the registers hold only one set."""
    options = _INNER | {"fastmath": _REORDER_SUMS, "pipeline_class": CrowdedCompiler}
    return cast(Function, numba.njit(function, forceinline=True, **options))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """An entry point from Python. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(
        function, fastmath=_REORDER_SUMS, nogil=True, pipeline_class=KernelCompiler, **_COMMON
    )
    dispatcher._cache = KernelCache(function)
    dispatcher.compile = dispatcher._cache.around(dispatcher.compile)
    return cast(Function, dispatcher)


def first_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that a fit or a study starts with, so a spare core compiles forecasts beside it."""
    dispatcher: Any = kernel(function)
    dispatcher._cache.meanwhile = compile_forecasts_meanwhile
    return cast(Function, dispatcher)
