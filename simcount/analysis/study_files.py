"""The two files of a written study. Its last line holds their digests, so an edit shows."""

import hashlib
from pathlib import Path

from simcount.errors import InputError
from simcount.files import is_taken, refuse_to_replace_theirs, whole

OPENING = "# How well do intervals cover at this design and sample size?"
_STAMP = b"\n# simcount replaces this file and its table only while they match: "


def rows_path(path: Path) -> Path:
    return path.parent / f"{path.stem}_rows.parquet"


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:12].encode()


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _not_ours(path: Path) -> list[Path]:
    config, _, stamp = _content(path).partition(_STAMP)
    rows = rows_path(path)
    # Nothing may follow the stamp, so that a line added at the end counts as an edit.
    stated = stamp.removesuffix(b"\n").partition(b" ")
    sound = {
        path: stated[0] == _digest(config) and len(stated[2]) == len(stated[0]),
        rows: stated[2].startswith(_digest(_content(rows))),
    }
    return [file for file in sound if is_taken(file) and not sound[file]]


def check_study_path(path: Path) -> None:
    """Refuse what can be refused before the study is known."""
    if path.suffix.lower() != ".toml":
        raise InputError(f"A study is written as TOML, so {path} must end in .toml.")
    # One from version 0.1.0 has no stamp, and may yet turn out to be this very study.
    if _STAMP in _content(path) or not _content(path).startswith(OPENING.encode()):
        refuse_to_replace_theirs(_not_ours(path))


def write_study_files(path: Path, config: bytes, rows: bytes, overwrite: bool) -> None:
    stamped = config + _STAMP + _digest(config) + b" " + _digest(rows) + b"\n"
    same = {path: (stamped, config), rows_path(path): (rows,)}
    changing = [file for file in same if is_taken(file) and _content(file) not in same[file]]
    refuse_to_replace_theirs([file for file in _not_ours(path) if file in changing])
    if changing and not overwrite:
        raise InputError(
            f"{path} already exists, and is a different study. Choose another name, or pass "
            "--overwrite."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with whole(path) as config_draft, whole(rows_path(path)) as rows_draft:
        rows_draft.write_bytes(rows)
        config_draft.write_bytes(stamped)
