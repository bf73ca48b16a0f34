"""Bytes to text."""

from pathlib import Path

from bs4.dammit import UnicodeDammit

from simcount.errors import InputError

# Tried in order after any byte-order mark, with no statistics: valid UTF-8 is always UTF-8.
_ENCODINGS = ["utf-8", "windows-1252"]


def decoded(data: bytes, name: object) -> str:
    """Text as editors and spreadsheets save it, on any system."""
    if not data:
        return ""
    found = UnicodeDammit(data, user_encodings=_ENCODINGS)
    known = found.original_encoding in (*_ENCODINGS, "utf-16le", "utf-16be")
    if found.unicode_markup is None or found.contains_replacement_characters or not known:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return found.unicode_markup


def read_text(path: Path) -> str:
    return decoded(path.read_bytes(), path)
