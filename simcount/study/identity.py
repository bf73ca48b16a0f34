"""Digests that decide what may be reused, and what counts as the same study."""

import contextlib
import functools
import hashlib
import inspect
import io
import json
import pickle
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import numpy as np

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


class _SteadyPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Gives the same bytes in every process, for a digest and not for loading."""

    def __init__(self, file: io.BytesIO, seen: set[int]) -> None:
        super().__init__(file)
        self._seen = seen

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            # Its order follows the hashes of strings, which each process salts anew.
            if id(value) in self._seen:
                return "a set that holds itself"
            members = sorted(_pickled(member, self._seen | {id(value)}) for member in value)
            state = _pickled(getattr(value, "__dict__", None), self._seen | {id(value)})
            return repr((type(value).__qualname__, members, state))
        if value is np.random.mtrand._rand:
            return "numpy's global generator, which scipy's distributions hold"
        if inspect.isclass(value) and (
            value.__module__ == "__main__" or "<locals>" in value.__qualname__
        ):
            content = b"".join(_ingredients(value, value.__module__, set(self._seen)))
            return repr((value.__qualname__, _source(value), content))
        return None


def _pickled(value: Any, seen: set[int]) -> bytes:
    _SteadyPickler(buffer := io.BytesIO(), seen).dump(value)
    return buffer.getvalue()


def _source(kind: type | FunctionType) -> str:
    """The file that defines a class or a function, if there is one."""
    try:
        return inspect.getsource(inspect.getmodule(kind) or kind)
    except OSError, TypeError:
        return ""


def _names_read(code: CodeType) -> set[str]:
    """With those in its comprehensions and inner functions, which `getclosurevars` misses."""
    inner = (_names_read(constant) for constant in code.co_consts if inspect.iscode(constant))
    return set(code.co_names).union(*inner)


def _ingredients(value: Any, module: str, seen: set[int]) -> Iterator[bytes]:
    """A value, and for a class or function of this module, all that it holds or refers to.

    Pickling a class whole would not do: one made at a prompt gets a random id in each process.
    """
    if id(value) in seen or inspect.ismodule(value):
        return
    value = getattr(value, "__func__", value.fget if isinstance(value, property) else value)
    if hasattr(value, "random_state") and callable(value):
        # A scipy distribution holds numpy's global generator, which differs in every process.
        value = type(value)
    if not (inspect.isclass(value) or inspect.isfunction(value)):
        # Descriptors and the like cannot be pickled, and hold no settings.
        with contextlib.suppress(TypeError, pickle.PicklingError):
            yield _pickled(value, seen)
        return
    seen.add(id(value))
    if value.__module__ != module:
        parts: list[Any] = [value.__qualname__]
    elif inspect.isclass(value):
        own = vars(value).items()
        parts = [*value.__bases__, *(v for k, v in own if inspect.isfunction(v) or k[:2] != "__")]
    else:
        code, known = value.__code__, value.__globals__
        found = {name: known[name] for name in _names_read(code) if name in known}
        named = sorted((found | dict(inspect.getclosurevars(value).nonlocals)).items())
        # Where there is a source file, the line number identifies the code.
        filed = getattr(inspect.getmodule(value), "__file__", None)
        which = code.co_firstlineno if filed else code.replace(co_filename="")
        parts = [which, value.__defaults__, value.__kwdefaults__, *(v for _, v in named)]
    for part in parts:
        yield from _ingredients(part, module, seen)


def _function_digest(function: FunctionType) -> str:
    """Its own code counts too, since its file may have been edited after it was imported."""
    code = _pickled(function.__code__.replace(co_filename=""), set())
    content = b"".join([code, *_ingredients(function, function.__module__, set())])
    return digest(_source(function), hashlib.sha256(content).hexdigest())


def object_digest(piece: Any) -> str:
    """A user's object: its state, its class, and the file that defines it."""
    if inspect.isfunction(piece):
        return _function_digest(piece)
    if inspect.ismethod(piece):
        return digest(object_digest(piece.__self__), object_digest(piece.__func__))
    if isinstance(piece, functools.partial):
        return digest(object_digest(piece.func), object_digest((piece.args, piece.keywords)))
    kind = type(piece)
    try:
        state = _pickled(getattr(piece, "__dict__", piece), set())
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"{kind.__qualname__} must be picklable, to be copied to workers: {error}."
        ) from None
    content = b"".join([state, *_ingredients(kind, kind.__module__, set())])
    return digest(kind.__qualname__, _source(kind), hashlib.sha256(content).hexdigest())
