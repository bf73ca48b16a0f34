"""The file and the command that a result came from, for its report to name."""

import contextlib
import shlex
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path

lazy import xarray as xr

# These change no figure, and may name a private folder or host.
_UNRECORDED_WITH_VALUE = ("--out", "--scheduler", "--workers", "--residuals", "--write-study")
_UNRECORDED = ("--overwrite", "--no-report", "--details")
_ORIGIN: ContextVar[dict[str, str]] = ContextVar("origin")


def _without_folders(word: str) -> str:
    """Reports are passed around, so a path from outside the working folder keeps only its name."""
    if word.startswith("--") and "=" in word:
        option, value = word.split("=", 1)
        return f"{option}={_without_folders(value)}"
    if not (path := Path(word)).is_absolute():
        return word
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else path.name


def _command(words: Sequence[str]) -> str:
    kept = [
        _without_folders(word)
        for before, word in zip(["", *words], words, strict=False)
        if before not in _UNRECORDED_WITH_VALUE
        and word.partition("=")[0] not in (*_UNRECORDED, *_UNRECORDED_WITH_VALUE)
    ]
    return _storable(shlex.join(["simcount", *kept]))


def _storable(text: str) -> str:
    """A file's name need not be valid text."""
    return text.encode(errors="replace").decode()


@contextlib.contextmanager
def from_command(words: Sequence[str], file: Path | None) -> Iterator[None]:
    source = {"source": _storable(file.name)} if file else {}
    token = _ORIGIN.set(source | {"command": _command(words)})
    try:
        yield
    finally:
        _ORIGIN.reset(token)


def record_origin(result: xr.Dataset, file: Path | None = None) -> None:
    source = {"source": _storable(file.name)} if file else {}
    result.attrs |= source | _ORIGIN.get({})
