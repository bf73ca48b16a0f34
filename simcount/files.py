"""Writing a file without harm to what is already there."""

import contextlib
import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from simcount.errors import InputError


@contextlib.contextmanager
def whole(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yields a temporary name to write to, which replaces `path` only on success."""
    draft = path.with_name(f".{path.name}.simcount.partial")
    draft.unlink(missing_ok=True)  # as a killed run leaves it
    try:
        yield draft
        if durable:
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def is_taken(path: Path) -> bool:
    """Whether anything has this name, be it only a broken link."""
    return os.path.lexists(path)


def is_among(path: Path, others: Iterable[Path]) -> bool:
    """Whether it is one of these files, under whatever name."""
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def refuse_to_replace_inputs(outputs: Iterable[Path], inputs: Collection[Path]) -> None:
    for path in outputs:
        if is_among(path, inputs):
            raise InputError(
                f"{path} is an input, which the output would replace. Write somewhere else."
            )


def refuse_to_replace_theirs(paths: Collection[Path]) -> None:
    if paths:
        raise InputError(
            f"This would replace {', '.join(map(str, paths))}, which simcount did not write, or "
            "which changed after it did. simcount never replaces such a file. Move or delete it, "
            "or write somewhere else."
        )


def inert(text: object) -> object:
    """Text that a spreadsheet will show, and not run as a formula. Numbers are left alone."""
    if isinstance(text, str) and re.match(r"\s*[=+\-@]|[\t\r]", text):
        return text if re.fullmatch(r"\s*[+-]?[\d.,]+(e[+-]?\d+)?%?\s*", text, re.I) else f"'{text}"
    return text
