"""Compiled kernels, kept on disk.

numba's own cache looks at one source file, so it would serve stale code after a callee changed. It
also trusts what it reads, and processes race for its index. Here each compiled signature is one
checksummed file, named after everything that shaped it, and replaced in one step.
"""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import os
import pickle
import sys
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
lazy from filelock import FileLock

from simcount.kernels.waiting import show_progress

# Kernels' modules import these, but compiled code takes nothing from them.
_NOT_COMPILED = {"simcount.arrays", __name__}
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# In seconds, for a process that may have been suspended.
_LONGEST_WAIT = 60


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """What a numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # Read now: by the first call, the files may no longer be those that were imported.
        self._sources = [_read(module)[0] for module in sorted(imported_by(function.__module__))]
        self._while_compiling = contextlib.ExitStack()
        self.meanwhile: Callable[[], None] | None = None

    def around(self, compile_or_load: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Whatever a compilation takes hold of is let go when it ends, even in an error."""

        def guarded(signature: Any) -> Any:
            with global_compiler_lock, self._while_compiling:
                return compile_or_load(signature)

        return guarded

    def load_overload(self, signature: Any, context: Any) -> Any:
        path = self._path(signature, context.codegen())
        if (payload := _sound_contents(path)) is None and _can_keep():
            if self.meanwhile:
                self.meanwhile()
            # Another process may be compiling this very kernel.
            with contextlib.suppress(OSError, NotImplementedError):
                self._while_compiling.enter_context(_lock(path))
            payload = _sound_contents(path)
        if payload is None:
            show_progress(self._function)
            return None
        # numba's own cache refreshes the whole context, which imports all that compiling needs.
        # Running needs only the symbols of its runtime.
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        payload = serialize.dumps(compiled._reduce())
        path = self._path(signature, compiled.codegen)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(path)
        except OSError:  # A full or read-only disk costs only another compilation.
            with contextlib.suppress(OSError):
                draft.unlink()

    def _path(self, signature: Any, codegen: Any) -> Path:
        function = self._function
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        key = (
            self._sources,
            (function.__module__, function.__qualname__, function.__code__.co_firstlineno),
            serialize.dumps(captured),
            str(signature),
            codegen.magic_tuple(),
            (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__),
            (int(numba.config.OPT), numba.config.BOUNDSCHECK),
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        return folder() / f"{function.__name__}-{digest}.kernel"


def _sound_contents(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


def _lock(path: Path) -> contextlib.AbstractContextManager[Any]:
    return FileLock(path.with_suffix(".lock"), timeout=_LONGEST_WAIT)


def imported_by(module: str) -> set[str]:
    """A module, and every one of simcount's that it imports, directly or not."""
    found, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        if name not in found and name not in _NOT_COMPILED:
            found.add(name)
            waiting += _read(name)[1]
    return found


@functools.cache
def _read(module: str) -> tuple[str, list[str]]:
    """A module's digest, and the modules of simcount that it imports."""
    loaded = sys.modules[module]
    source = Path(str(loaded.__file__)).read_bytes()
    names = []
    # The imports all come before the first definition, and parsing the rest would slow every start.
    for statement in ast.parse(source.replace(b"\r", b"").partition(b"\n\n\n")[0]).body:
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            relative = "." * statement.level + (statement.module or "")
            origin = importlib.util.resolve_name(relative, loaded.__package__)
            names += [origin, *(f"{origin}.{alias.name}" for alias in statement.names)]
    ours = [name for name in names if name.startswith("simcount.") and name in sys.modules]
    return hashlib.sha256(source).hexdigest(), ours


def folder() -> Path:
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("simcount")
    return Path(root, "simcount-kernels")


def prepare_folder() -> None:
    """Raises OSError unless kernels can be kept."""
    folder().mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder()).close()


@functools.cache
def _can_keep() -> bool:
    try:
        prepare_folder()
    except OSError:
        print(
            "simcount must compile on every start, until NUMBA_CACHE_DIR names a writable folder.",
            file=sys.stderr,
        )
        return False
    return True
