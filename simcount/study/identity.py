"""Digests that decide what may be reused, and what counts as the same study."""

import contextlib
import functools
import hashlib
import inspect
import json
import pickle
from pathlib import Path
from typing import Any

import cloudpickle

from simcount.config.grid import Cell
from simcount.errors import InputError
from simcount.results.dataset import versions

_PACKAGE = Path(__file__).parents[1]
_PRESENTATION = ("report", "cli", "plot")
_NUMERICAL_LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "formulaic")


def digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=lambda value: type(value).__qualname__)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@functools.cache
def software() -> str:
    """The code and the libraries that a number can depend on."""
    sources = [
        path.read_text(encoding="utf-8")
        for path in sorted(_PACKAGE.rglob("*.py"), key=Path.as_posix)
        if path.relative_to(_PACKAGE).parts[0].removesuffix(".py") not in _PRESENTATION
    ]
    return digest(sources, [versions()[name] for name in _NUMERICAL_LIBRARIES])


def data_seed(seed: int, cell: Cell) -> str:
    """Where a table is kept, and how a user's truth is named, must not change the data."""
    ignored = {"table": {"path", "columns"}, "custom": True}
    described = [
        population.model_dump(exclude_defaults=True, exclude=ignored)  # type: ignore[arg-type]
        for population in cell.populations.values()
    ]
    return digest(seed, described, {name: str(label) for name, label in cell.unread.items()})


def object_digest(piece: Any) -> str:
    """A user's object: its class, its state, and the file that defines it."""
    kind, source = type(piece), ""
    with contextlib.suppress(OSError, TypeError):
        source = inspect.getsource(inspect.getmodule(kind) or kind)
    try:
        state = cloudpickle.dumps(getattr(piece, "__dict__", piece))
        # A class typed at a prompt has no source, so its methods' code stands in.
        methods = (
            []
            if source
            else [
                cloudpickle.dumps(v.__code__) for v in vars(kind).values() if inspect.isfunction(v)
            ]
        )
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"{kind.__qualname__} must be picklable, to be copied to workers: {error}."
        ) from None
    return digest(
        kind.__qualname__, source, hashlib.sha256(b"".join([state, *methods])).hexdigest()
    )
