"""One BLAS thread while a task runs: the workers are the parallelism, and BLAS's own threads could
change the order of sums."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator

import scipy.linalg  # noqa: F401  Its BLAS must be loaded to be limited.
import threadpoolctl

_lock = threading.Lock()
_holders = 0
_before: dict[str, int] = {}  # each library's threads, by its file


@functools.lru_cache(maxsize=1)
def _blas(modules_imported: int) -> threadpoolctl.ThreadpoolController:
    """The search is slow, so it is repeated only after an import, which may bring another."""
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def _set_threads(threads: dict[str, int]) -> None:
    blas = _blas(len(sys.modules))
    for library in blas.lib_controllers:
        if library.filepath in threads:
            library.set_num_threads(threads[library.filepath])
    # threadpoolctl ignores other threads' settings until this one has left a `with` block.
    with blas.limit(limits={}):
        pass


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Enter it in each thread that will work, since some libraries keep a limit for each thread.

    Others keep one for the process, which is therefore restored only on the last exit. That one
    obeys the calling thread alone if the user has set a limit there, so enter it there too.
    """
    global _holders
    with _lock:
        for library in _blas(len(sys.modules)).lib_controllers:
            _before.setdefault(library.filepath, library.num_threads)
        _set_threads(dict.fromkeys(_before, 1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _set_threads(_before)
                _before.clear()
