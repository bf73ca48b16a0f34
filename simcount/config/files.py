"""Configs as TOML text."""

import io
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w

from simcount.errors import InputError
from simcount.text import read_text


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(io.StringIO(read_text(path), newline=None).read())
    except tomllib.TOMLDecodeError as error:
        hint = (
            " Write a Windows path with / or in 'single quotes'."
            if "scape" in str(error) or "hex" in str(error)
            else ""
        )
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None


def _key(name: str) -> str:
    return tomli_w.dumps({name: 0}).removesuffix(" = 0\n")


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(name)} = {_inline(own)}' for name, own in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if not isinstance(value, int | float | str):
        owner = value if hasattr(value, "__qualname__") else type(value)
        value = f"{owner.__module__}:{owner.__qualname__}"
    return tomli_w.dumps({"": value}).removeprefix('"" = ').rstrip()


def _lines(table: dict[str, Any], path: str) -> Iterator[str]:
    """tomli_w would move tables after plain values, and so reorder a result's axes."""
    plain = (place for place, value in enumerate(table.values()) if not isinstance(value, dict))
    last_plain = max(plain, default=-1)
    for place, (name, value) in enumerate(table.items()):
        if place <= last_plain:
            yield f"{_key(name)} = {_inline(value)}"
        else:
            if not value or not all(isinstance(own, dict) for own in value.values()):
                yield f"\n[{path}{_key(name)}]"
            yield from _lines(value, f"{path}{_key(name)}.")


def as_toml(config: dict[str, Any]) -> str:
    """Python objects, which TOML cannot hold, appear as `module:name`."""
    sections_last = dict(sorted(config.items(), key=lambda entry: isinstance(entry[1], dict)))
    return "\n".join(_lines(sections_last, "")).lstrip() + "\n"
