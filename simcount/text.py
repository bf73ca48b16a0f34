"""Bytes to text."""

from pathlib import Path

import charset_normalizer

from simcount.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path) -> str:
    """A text file as editors and spreadsheets save it, on any system."""
    match = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=10).best()
    if match is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(match)
