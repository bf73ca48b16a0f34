"""Keep a block's arrays for the next block, instead of having them mapped and faulted in again."""

import ctypes
import functools
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT = 32 * 2**20


@functools.cache
def keep_freed_memory() -> None:
    """These are the values that glibc rises to unaided, once it has freed a large block.

    dask starts its workers with a setting that stops that, which makes a study three times slower.
    """
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_MMAP_THRESHOLD, _LARGEST_KEPT)
        set_option(_TRIM_THRESHOLD, 2 * _LARGEST_KEPT)
