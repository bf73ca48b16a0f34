"""Configs as TOML text."""

import io
import tomllib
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


def as_toml(config: dict[str, Any]) -> str:
    """Python objects, which TOML cannot hold, appear as `module:name`."""

    def named(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: named(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return [named(entry) for entry in value]
        if isinstance(value, int | float | str):
            return value
        owner = value if hasattr(value, "__qualname__") else type(value)
        return f"{owner.__module__}:{owner.__qualname__}"

    return tomli_w.dumps(named(config))
