"""Finished blocks on disk, one file for each cell, named after all that its numbers depend on."""

import hashlib
import io
import warnings
from pathlib import Path

import numpy as np

from simcount.results.store import refuse_to_replace, whole
from simcount.results.summary import Summary
from simcount.study import identity
from simcount.study.plan import Plan
from simcount.study.tree import Tree

_SEAL_BYTES = 32


class Checkpoints:
    def __init__(self, folder: Path, plan: Plan, overwrite: bool) -> None:
        self._overwrite = overwrite
        self._folder = folder / "checkpoints"
        self._folder.mkdir(exist_ok=True)
        shared = identity.digest(identity.software(), plan.method, plan.recipe.layout.coordinates)
        cells = zip(plan.cell_digests, plan.cells, strict=True)
        self._names = [
            identity.digest(shared, data, cell.block, str(cell.cell)) for data, cell in cells
        ]

    def _seal(self, cell: int, content: bytes) -> bytes:
        return hashlib.sha256(self._names[cell].encode() + content).digest()

    def save(self, cell: int, tree: Tree) -> None:
        buffer = io.BytesIO()
        np.save(buffer, np.array(list(tree.nodes), np.int64))
        for summary in tree.nodes.values():
            for array in summary.to_arrays():
                np.save(buffer, array)
        content = buffer.getvalue()
        # No fsync: a file that a power cut tears fails its seal, and is computed again.
        with whole(self._folder / self._names[cell], durable=False) as temporary:
            temporary.write_bytes(self._seal(cell, content) + content)

    def load(self, cell: int) -> dict[int, Summary]:
        path = self._folder / self._names[cell]
        if not path.exists():
            return {}
        stored = path.read_bytes()
        if stored[:_SEAL_BYTES] != self._seal(cell, stored[_SEAL_BYTES:]):
            warnings.warn(
                f"The checkpoint {path} is damaged, so its work is done again.", stacklevel=1
            )
            return {}
        buffer = io.BytesIO(stored[_SEAL_BYTES:])
        return {
            first: Summary.from_arrays(lambda: np.load(buffer))
            for first in np.load(buffer).tolist()
        }

    def refuse_to_shorten(self) -> None:
        if not self._overwrite:
            raise refuse_to_replace(self._folder.parent, "unfinished work on more replications")

    def discard_others(self) -> None:
        """Remove what other studies left, once the user has asked to overwrite them."""
        ours = set(self._names)
        for path in self._folder.iterdir():
            if path.name not in ours and len(path.name) == len(self._names[0]):
                path.unlink()
