"""The errors that simcount raises on purpose, and phrases for their messages."""

import difflib
from collections.abc import Collection, Iterable


class InputError(ValueError):
    """A mistake in a config, a formula or the data. The message names the cause."""


class FitError(InputError):
    """No estimate exists. `status` is "rank_deficient", "separated" or "failed"."""

    def __init__(self, message: str, status: str = "failed") -> None:
        super().__init__(message)
        self.status = status


def listing(names: Iterable[object], most: int = 12) -> str:
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return (", ".join(quoted[:most]) or "none") + rest


def suggestion(wrong: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest choice, or else all of them."""
    by_lowercase = {str(choice).lower(): str(choice) for choice in choices}
    nearest = difflib.get_close_matches(str(wrong).lower(), by_lowercase, n=1)
    if nearest:
        return f"Did you mean {by_lowercase[nearest[0]]!r}?"
    return f"The choices are: {listing(by_lowercase.values(), most=20)}."


def refuse_unknown(names: Iterable[object], known: Collection[object], opening: str) -> None:
    """Raise for the first name that is not known. The message goes on from `opening` with it."""
    for name in names:
        if name not in known:
            raise InputError(f"{opening} {name!r}. {suggestion(name, known)}")


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
