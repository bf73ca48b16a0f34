"""numba options, set in one place.

Compiled code never allocates: callers pass in the workspace. That lets reference counting be
switched off, which would otherwise cost more than the arithmetic on small samples.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_COMMON = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# Never all of fastmath: it would assume that NaN and inf do not occur.
_REORDER_SUMS = {"contract", "reassoc"}
# A bare literal as an argument would make numba compile its callee again for that very value.
any_integer = cast(Callable[[int], int], numba.int64)


def _cache_folder() -> Path | None:
    """A writable folder named after every kernel's source.

    numba's own key covers one file, so it would serve stale code after a callee changed.
    """
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("simcount")
    folder = Path(root, f"kernels-{digest}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


_CACHE = _cache_folder()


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
    if _CACHE:
        # numba reads its folder from a global setting, which belongs to the host program.
        theirs = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(_CACHE)
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = theirs
    return cast(Function, dispatcher)


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause on first use."""

    told = False

    def on_start(self, started: event.Event) -> None:
        if self.told or not started.data["dispatcher"].py_func.__module__.startswith("simcount."):
            return
        self.told = True
        when = "once" if _CACHE else "on every start, until NUMBA_CACHE_DIR names a writable folder"
        print(f"\rsimcount is compiling its kernels. This happens {when}.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        """Nothing to report."""


event.register("numba:compile", _CompilationNotice())
