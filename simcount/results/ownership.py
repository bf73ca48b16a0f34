"""Which files in a folder of results are simcount's own, and so may be replaced or deleted.

A name proves nothing. The folder keeps a record of the digest of each file that was written there.
"""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from simcount.files import file_digest, is_taken, refuse_to_replace_theirs, whole

_RECORD = ".simcount-written.json"


def recorded(folder: Path) -> dict[str, list[str]]:
    """Digests, by the file's path within the folder. Empty if the record is lost or torn."""
    try:
        return json.loads((folder / _RECORD).read_bytes())
    except FileNotFoundError, ValueError:
        return {}


def record(folder: Path, files: Mapping[str, Path]) -> None:
    """Vouch for what these files hold, under these names."""
    digests = recorded(folder)
    for name, path in files.items():
        # The file about to be replaced is still ours, should the process die before it is.
        present = [file_digest(folder / name)] if (folder / name).is_file() else []
        digests[name] = [file_digest(path), *(d for d in present if d in digests.get(name, []))]
    with whole(folder / _RECORD) as draft:
        draft.write_text(json.dumps(digests, indent=1), encoding="utf-8")


def is_ours(folder: Path, name: str) -> bool:
    path = folder / name
    return path.is_file() and file_digest(path) in recorded(folder).get(name, [])


def in_the_way(folder: Path, names: Iterable[str]) -> list[Path]:
    """Other people's files that have these names, or the names of their subfolders."""
    found = []
    for name in names:
        path = folder / name
        if is_taken(path.parent) and not path.parent.is_dir():
            found.append(path.parent)
        elif is_taken(path) and not is_ours(folder, name):
            found.append(path)
    return list(dict.fromkeys(found))


@contextlib.contextmanager
def drafts(folder: Path, names: Iterable[str]) -> Iterator[dict[str, Path]]:
    """Yields where to write each file. On success they are recorded, and take their names."""
    with contextlib.ExitStack() as stack:
        paths = {}
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            paths[name] = stack.enter_context(whole(folder / name))
        yield paths
        record(folder, paths)


def write(folder: Path, contents: Mapping[str, bytes]) -> None:
    """All of these files or, if any would replace somebody else's, none."""
    refuse_to_replace_theirs(in_the_way(folder, contents))
    with drafts(folder, contents) as paths:
        for name, path in paths.items():
            path.write_bytes(contents[name])
