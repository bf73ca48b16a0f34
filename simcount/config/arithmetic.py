"""Arithmetic in place of a number, and `$name` in place of a value."""

import math
import re
from typing import Any

from simcount.data.expressions import parse_expression
from simcount.errors import InputError, suggestion

_REFERENCE = re.compile(r"\$((?!\d)\w+)((?:\.\w+)*)")


def computed(given: Any) -> Any:
    """The number that a text such as "log(0.7)" comes to. Anything else is left as it is."""
    if not isinstance(given, str):
        return given
    if left := _REFERENCE.search(given):
        raise InputError(f"{left[0]!r} is not defined under [vary].")
    expression = parse_expression(given)
    if names := [name for name in expression.variables if name != "inf"]:
        name = names[0]
        raise InputError(
            f"expected a number or arithmetic, not {given!r}. If {name!r} is a varied setting, "
            f"write ${name}."
        )
    return float(expression.evaluate({"inf": math.inf}))  # type: ignore[dict-item]


def _number_or_text(text: str) -> int | float | str:
    try:
        number = computed(text)
    except InputError:
        return text
    return int(number) if number.is_integer() else number


def _spliced(value: Any) -> str:
    """As it must be written inside a longer text: 2 * $a is not 2 * 1 + 1, nor is $a^2 -3^2."""
    text = str(value)
    is_arithmetic = not isinstance(_number_or_text(text), str)
    return f"({text})" if is_arithmetic and not re.fullmatch(r"[\w.]+", text) else text


class Substitution:
    """Puts one cell's values in place of each `$name`, and notes which names were read."""

    def __init__(self, chosen: dict[str, Any]) -> None:
        self._chosen = chosen
        self.read: set[str] = set()

    def _look_up(self, reference: str, path: str) -> Any:
        names, found = reference[1:].split("."), self._chosen
        for name in names:
            if not isinstance(found, dict) or name not in found:
                known = isinstance(found, dict) and found
                fix = suggestion(name, found) if known else "Add it there."
                raise InputError(f"{path}: {reference!r} is not defined under [vary]. {fix}")
            found = found[name]
        self.read.add(names[0])
        return found

    def _within(self, text: str, path: str) -> str:
        def replacement(match: re.Match[str]) -> str:
            name, rest = match.groups()
            if name not in self._chosen:
                # A path or a pattern may hold a $ of its own.
                return match[0]
            if not isinstance(self._chosen[name], dict):
                return _spliced(self._look_up(f"${name}", path)) + rest
            return _spliced(self._look_up(match[0], path))

        return _REFERENCE.sub(replacement, text)

    def _text(self, text: str, path: str) -> Any:
        # A table's keys may hold spaces and dashes, as in "$site.far away".
        table, *keys = text[1:].split(".")
        own = self._chosen.get(table)
        names_a_key = text.startswith("$") and keys and isinstance(own, dict) and keys[0] in own
        if _REFERENCE.fullmatch(text) or (names_a_key and len(keys) == 1):
            return self._look_up(text, path)
        filled = self._within(text, path)
        # Options have no declared types, so nothing later would know to compute them.
        if filled != text and "options" in path.split("."):
            return _number_or_text(filled)
        return filled

    def filled(self, value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {
                self._within(key, path): self.filled(entry, f"{path}.{key}")
                for key, entry in value.items()
            }
        if isinstance(value, list):
            return [self.filled(entry, path) for entry in value]
        return self._text(value, path) if isinstance(value, str) and "$" in value else value
