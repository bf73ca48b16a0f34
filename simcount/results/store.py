"""A folder of results. Files appear whole or not at all, and one process writes at a time."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import filelock
import netCDF4
import xarray as xr

from simcount.errors import InputError
from simcount.results.dataset import FORMAT_VERSION
from simcount.results.tidy import write_tidy

RESULT, SUMMARY, REPORT = "result.nc", "summary.csv", "report.html"


@contextlib.contextmanager
def whole(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yields a temporary name to write to, which replaces `path` only on success."""
    temporary = path.with_name(f".{path.name}.partial")
    try:
        yield temporary
        if durable:
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the folder's lock. The system releases it however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


def save(result: xr.Dataset, folder: Path) -> None:
    with whole(folder / RESULT) as result_path, whole(folder / SUMMARY) as summary_path:
        try:
            # `to_netcdf` would import dask.distributed, only to look for a lock.
            with netCDF4.Dataset(result_path, "w") as file:
                result.dump_to_store(xr.backends.NetCDF4DataStore(file))
        except RuntimeError as error:
            # This is how netCDF reports a full disk.
            raise OSError(f"Could not write {folder / RESULT}: {error}") from error
        write_tidy(result, summary_path)
        # A report of the result that is being replaced would mislead.
        (folder / REPORT).unlink(missing_ok=True)


def stored_attributes(folder: Path) -> dict[str, str] | None:
    """Of the result in a folder: None if there is none, and empty if it cannot be read."""
    if not (folder / RESULT).exists():
        return None
    try:
        with xr.open_dataset(folder / RESULT, engine="netcdf4") as stored:
            return dict(stored.attrs)
    except (OSError, ValueError, RuntimeError):
        return {}


def refuse_to_replace(folder: Path, what: str) -> InputError:
    return InputError(
        f"{folder} holds {what}, which this would replace. Choose another folder with --out, or "
        "pass --overwrite (in Python, out= and overwrite=True)."
    )


def load(path: str | Path) -> xr.Dataset:
    """Read a result from its folder or its file, checking that this release knows its format."""
    path = Path(path, RESULT) if Path(path).is_dir() else Path(path)
    result = xr.load_dataset(path, engine="netcdf4")
    if (version := result.attrs.get("format_version")) is None:
        raise InputError(f"{path} is not a simcount result.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, from a newer simcount. Upgrade to read it."
        )
    return result
