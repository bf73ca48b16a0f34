"""A Dataset as a netCDF file, whatever the thread, the folder's name or the state of the disk.

The netCDF library reads a flipped bit as another number, and can loop for ever on a zeroed block.
So a file ends with a seal, a checksum of the rest, which other readers ignore.
"""

import contextlib
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import netCDF4
import xarray as xr

from simcount.errors import InputError

_MARK = b"simcount sha256\n"
_SEAL_BYTES = hashlib.sha256().digest_size + len(_MARK)
_HDF5 = b"\x89HDF\r\n\x1a\n"
# The library is not thread-safe, even on different files.
_LIBRARY = threading.Lock()
_TRIAL_SECONDS, _SLOWEST_BYTES_A_SECOND = 10, 1e7
_TRIAL = """
import faulthandler, sys, netCDF4
content = sys.stdin.buffer.read()
faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)
with netCDF4.Dataset("memory", memory=content) as file:
    file.__dict__
    for variable in file.variables.values():
        variable.__dict__, variable[...]
"""
_passed_trial: set[bytes] = set()


class DamagedFileError(InputError):
    """A netCDF file that is no longer as it was written."""


def _dump(dataset: xr.Dataset, file: netCDF4.Dataset) -> None:
    # `to_netcdf` would import dask.distributed, only to look for a lock.
    dataset.dump_to_store(xr.backends.NetCDF4DataStore(file))


def _view(file: netCDF4.Dataset) -> xr.Dataset:
    dataset = xr.open_dataset(xr.backends.NetCDF4DataStore(file))
    dataset.set_close(None)  # The file is closed under our lock, and never by the caller.
    return dataset


def can_hold(dataset: xr.Dataset) -> bool:
    """Whether it would come back from a file as it is."""
    with _LIBRARY, netCDF4.Dataset("memory", "w", memory=0) as file:
        try:
            _dump(dataset, file)
            return _view(file).equals(dataset)
        except RuntimeError, ValueError, TypeError, OverflowError:
            return False


@contextlib.contextmanager
def _by_an_ascii_name(path: Path) -> Iterator[Path]:
    """On Windows the library can write under no other, and a user's own folders may lack one."""
    folders = (tempfile.gettempdir(), os.environ.get("PUBLIC"))
    usable = [folder for folder in folders if folder and folder.isascii()]
    if str(path.absolute()).isascii() or not usable:
        # Nor does an absolute path look like a URL.
        yield path.absolute()
        return
    with tempfile.TemporaryDirectory(dir=usable[0]) as folder:
        yield Path(folder, "draft.nc")
        shutil.copyfile(Path(folder, "draft.nc"), path)


def write(dataset: xr.Dataset, path: Path) -> None:
    # A file made in memory would lose the order of its variables.
    with _by_an_ascii_name(path) as name, _LIBRARY:
        try:
            with netCDF4.Dataset(name, "w") as file:
                _dump(dataset, file)
        except RuntimeError as error:
            # This is how netCDF reports a full disk.
            raise OSError(f"Could not write in {path.parent}: {error}") from error
    with path.open("r+b") as written:
        checksum = hashlib.file_digest(written, "sha256").digest()
        written.write(checksum + _MARK)


def is_sealed(content: bytes) -> bool:
    """Whether it ends with a seal, or with as many bytes past the end that its header states."""
    stated_length = int.from_bytes(content[28:36], "little")
    return content.endswith(_MARK) or len(content) == stated_length + _SEAL_BYTES


def _passes_trial(content: bytes) -> bool:
    """With no seal to go by, let another process read it first, and crash or hang if it will."""
    if (digest := hashlib.sha256(content).digest()) not in _passed_trial:
        seconds = _TRIAL_SECONDS + len(content) / _SLOWEST_BYTES_A_SECOND
        trial = subprocess.run(
            [sys.executable, "-P", "-c", _TRIAL, str(seconds)],
            input=content,
            capture_output=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            check=False,
        )
        if trial.returncode == 0:
            _passed_trial.add(digest)
    return digest in _passed_trial


@contextlib.contextmanager
def opened(path: Path) -> Iterator[xr.Dataset]:
    """Its values are read on demand, and only within the block."""
    content = path.read_bytes()
    if is_sealed(content):
        checksum = hashlib.sha256(memoryview(content)[:-_SEAL_BYTES]).digest()
        sound = content[-_SEAL_BYTES:] == checksum + _MARK
    elif content.startswith((_HDF5, b"CDF")):
        sound = _passes_trial(content)
    else:
        raise InputError(f"{path} is not a simcount result, or its start is damaged.")
    if not sound:
        raise DamagedFileError(f"{path} is damaged. Restore it from a copy, or compute it again.")
    with _LIBRARY, netCDF4.Dataset("memory", memory=content) as file:
        yield _view(file)
