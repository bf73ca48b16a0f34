"""While the first kernels are compiled, have another core compile what forecasts will need."""

import atexit
import contextlib
import functools
import multiprocessing
import os
import subprocess
import sys

lazy from dask.system import CPU_COUNT

# Set in the spare process, so that it starts none of its own.
_SPARE = "SIMCOUNT_SPARE_CORE"


@functools.cache
def compile_forecasts_meanwhile() -> None:
    """The process leaves its kernels in the cache, and ends with this one at the latest."""
    is_worker = multiprocessing.parent_process() is not None or _SPARE in os.environ
    if CPU_COUNT == 1 or is_worker or getattr(sys, "frozen", False):
        return
    command = [sys.executable, "-P", "-m", "simcount.kernels.rehearsal"]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        _SPARE: "1",
    }
    silent = subprocess.DEVNULL
    with contextlib.suppress(OSError):  # Then this process compiles them when it needs them.
        process = subprocess.Popen(
            command, env=environment, stdin=silent, stdout=silent, stderr=silent
        )
        atexit.register(_end, process)


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
