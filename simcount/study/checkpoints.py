"""Finished blocks on disk, one file for each cell, named after all that its numbers depend on."""

import hashlib
import io
import re
import warnings
from pathlib import Path

import numpy as np

from simcount.files import whole
from simcount.results.store import refuse_to_replace
from simcount.results.summary import Summary
from simcount.study import identity
from simcount.study.plan import Plan
from simcount.study.tree import Tree

_SEAL_BYTES = 32


def _seal(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _unsealed(path: Path) -> bytes | None:
    """What a checkpoint holds, or None if the file is anything but a sound one."""
    stored = path.read_bytes()
    seal, content = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
    return content if seal == _seal(path.name, content) else None


class Checkpoints:
    def __init__(self, folder: Path, plan: Plan, overwrite: bool) -> None:
        self.results_folder, self._overwrite = folder, overwrite
        self._folder = folder / "checkpoints"
        self._folder.mkdir(exist_ok=True)
        shared = identity.digest(identity.software(), plan.method, plan.recipe.layout.coordinates)
        cells = zip(plan.cell_digests, plan.cells, strict=True)
        self._names = [
            identity.digest(shared, data, cell.block, str(cell.cell)) for data, cell in cells
        ]

    def save(self, cell: int, tree: Tree) -> None:
        buffer = io.BytesIO()
        np.save(buffer, np.array(list(tree.nodes), np.int64))
        for summary in tree.nodes.values():
            for array in summary.to_arrays():
                np.save(buffer, array)
        content = buffer.getvalue()
        # No fsync: a file that a power cut tears fails its seal, and is computed again.
        with whole(self._folder / self._names[cell], durable=False) as temporary:
            temporary.write_bytes(_seal(self._names[cell], content) + content)

    def load(self, cell: int) -> dict[int, Summary]:
        path = self._folder / self._names[cell]
        if not path.exists():
            return {}
        if (content := _unsealed(path)) is None:
            warnings.warn(
                f"The checkpoint {path} is damaged, so its work is done again.", stacklevel=1
            )
            return {}
        buffer = io.BytesIO(content)
        return {
            first: Summary.from_arrays(lambda: np.load(buffer))
            for first in np.load(buffer).tolist()
        }

    def refuse_to_shorten(self) -> None:
        if not self._overwrite:
            raise refuse_to_replace(self.results_folder, "unfinished work on more replications")

    def discard_others(self) -> None:
        """Remove what other studies left, once the user has asked to overwrite them."""
        ours = set(self._names)
        for path in self._folder.iterdir():
            named_like_one = path.is_file() and re.fullmatch("[0-9a-f]{20}", path.name)
            if named_like_one and path.name not in ours and _unsealed(path) is not None:
                path.unlink()
