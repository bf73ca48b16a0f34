"""While the fitter is compiled, have another core compile what forecasts will need."""

import atexit
import contextlib
import functools
import multiprocessing
import os
import subprocess
import sys

lazy from dask.system import CPU_COUNT


@functools.cache
def compile_forecasts_meanwhile() -> None:
    """The process leaves its kernels in the cache, and ends with this one at the latest."""
    is_worker = multiprocessing.parent_process() is not None
    if CPU_COUNT == 1 or is_worker or getattr(sys, "frozen", False):
        return
    command = [sys.executable, "-P", "-m", "simcount.kernels.rehearsal"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    silent = subprocess.DEVNULL
    with contextlib.suppress(OSError):  # Then this process compiles them when it needs them.
        process = subprocess.Popen(
            command, env=environment, stdin=silent, stdout=silent, stderr=silent
        )
        atexit.register(_end, process)


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
