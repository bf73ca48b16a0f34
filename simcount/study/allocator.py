"""Keep a block's arrays for the next block, instead of having them mapped and faulted in again."""

import ctypes
import functools
import platform

import numpy as np

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT = 31 * 2**20


@functools.cache
def keep_freed_memory() -> None:
    """Once it has freed a large block, glibc reuses smaller ones, unless told otherwise."""
    np.empty(_LARGEST_KEPT, np.uint8)


@functools.cache
def insist_on_keeping_freed_memory() -> None:
    """dask does tell it otherwise in the processes that it starts, and a study takes three times
    as long. This cannot be undone, so it is for those processes alone."""
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_MMAP_THRESHOLD, _LARGEST_KEPT)
        set_option(_TRIM_THRESHOLD, 2 * _LARGEST_KEPT)
