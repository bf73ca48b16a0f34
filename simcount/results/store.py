"""A folder of results. Files appear whole or not at all, and one process writes at a time."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import xarray as xr

from simcount.errors import InputError
from simcount.files import refuse_to_replace_theirs
from simcount.results import netcdf, ownership
from simcount.results.dataset import FORMAT_VERSION
from simcount.results.origin import record_origin
from simcount.results.tidy import write_tidy

RESULT, SUMMARY, REPORT = "result.nc", "summary.csv", "report.html"
FILES = (RESULT, SUMMARY, REPORT)


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the folder's lock. The system releases it however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / ".lock"
    # Ours is always empty, and locking may empty a file.
    if path.is_symlink() or (path.exists() and path.stat().st_size):
        refuse_to_replace_theirs([path])
    lock = filelock.FileLock(path)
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


def _is_our_result(folder: Path) -> bool:
    """One that was copied here has its seal to show, and one that was damaged here, its record."""
    if not (path := folder / RESULT).is_file():
        return False
    try:
        with netcdf.opened(path):
            return netcdf.is_sealed(path.read_bytes())
    except netcdf.DamagedFileError:
        return RESULT in ownership.recorded(folder)
    except InputError:
        return False


def refuse_to_lose_files(folder: Path, report: bool) -> None:
    """Unless all that saving would replace is simcount's own. No option overrides this."""
    theirs = ownership.in_the_way(folder, FILES if report else (RESULT, SUMMARY))
    if folder / RESULT in theirs and _is_our_result(folder):
        theirs.remove(folder / RESULT)
    refuse_to_replace_theirs(theirs)


def save(result: xr.Dataset, folder: Path) -> None:
    # A long run leaves time to edit a file.
    refuse_to_lose_files(folder, report=False)
    record_origin(result)
    with ownership.drafts(folder, (RESULT, SUMMARY)) as paths:
        netcdf.write(result, paths[RESULT])
        write_tidy(result, paths[SUMMARY])
        # A report of the result that is being replaced would mislead.
        if ownership.is_ours(folder, REPORT):
            (folder / REPORT).unlink()
    result.encoding["source"] = str((folder / RESULT).resolve())


def stored_attributes(folder: Path) -> dict[str, Any] | None:
    """Of the result in a folder, or None if there is none."""
    if not (folder / RESULT).exists():
        return None
    try:
        with netcdf.opened(folder / RESULT) as stored:
            return dict(stored.attrs)
    except netcdf.DamagedFileError:
        raise refuse_to_replace(folder, "a damaged result.nc") from None


def refuse_to_replace(folder: Path, what: str) -> InputError:
    return InputError(
        f"{folder} holds {what}, which this would replace. Choose another folder with --out, or "
        "pass --overwrite (in Python, out= and overwrite=True)."
    )


def load(path: str | Path) -> xr.Dataset:
    """Read a result from its folder or its file, checking for damage and for a later format."""
    path = Path(path, RESULT) if Path(path).is_dir() else Path(path)
    with netcdf.opened(path.expanduser()) as result:
        if (version := result.attrs.get("format_version")) is None:
            raise InputError(f"{path} is not a simcount result.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, from a newer simcount. Upgrade to read it."
            )
        result.load()
    result.encoding["source"] = str(path.expanduser().resolve())
    return result
