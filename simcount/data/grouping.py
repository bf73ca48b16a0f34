"""The random intercept of a formula, written (1 | column)."""

import re
from functools import partial
from typing import Any

import numpy as np

from simcount.arrays import Ints
from simcount.data.columns import Columns, Labels, as_labels
from simcount.data.expressions import Learnt
from simcount.data.syntax import QUOTED
from simcount.errors import InputError

_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_ONLY = "The only random effect is one intercept, (1 | column)."


def _bars(masked: str) -> list[tuple[int, int, int]]:
    """For each | within plain brackets, as opposed to a function's: their ends, and its place."""
    found = []
    opened: list[tuple[int, int, bool]] = []
    for place, character in enumerate(masked):
        if character in "({[":
            called = character != "(" or re.search(r"[\w.]\s*$", masked[:place]) is not None
            opened.append((place, -1, called or any(outer[2] for outer in opened)))
        elif character == "|" and opened and opened[-1][1] < 0:
            opened[-1] = opened[-1][0], place, opened[-1][2]
        elif character in ")}]" and opened:
            start, bar, called = opened.pop()
            if bar >= 0 and not called:
                found.append((start, bar, place + 1))
    return found


def split_random_intercept(text: str) -> tuple[str, str | None]:
    """The formula without it, and its column.

    >>> split_random_intercept("y ~ x + (1 | site)")
    ('y ~ x', 'site')
    """
    masked = re.sub(QUOTED, lambda quoted: "_" * len(quoted[0]), text)
    if not (bars := _bars(masked)):
        return text, None
    for start, bar, end in bars:
        if text[start + 1 : bar].strip() != "1":
            raise InputError(f"Random slopes are not supported: {text[start:end]}. {_ONLY}")
    if len(bars) > 1:
        both = " and ".join(text[start:end] for start, _, end in bars)
        raise InputError(
            f"Crossed or nested random effects are not supported: {both}. {_ONLY} A factor with "
            "few levels can be an ordinary term."
        )
    ((start, bar, end),) = bars
    term, name = text[start:end], text[bar : end - 1].lstrip("|").strip()
    if "/" in masked[bar:end]:
        raise InputError(f"Nested random effects are not supported: {term}. {_ONLY}")
    if not re.fullmatch(_NAME, name):
        raise InputError(f"{term} must name one column after the |. Make {name} a column first.")
    before, after = text[:start].rstrip(), text[end:].lstrip()
    inside = masked[:start].count("(") > masked[:start].count(")")
    if inside or before[-1:] not in ("", "~", "+") or after[:1] not in ("", "+", "-"):
        raise InputError(f"The random intercept {term} must be added on its own, after the ~.")
    before = before[:-1].rstrip() if before.endswith("+") else f"{before} 1"
    return f"{before} {after}".strip(), name.strip("`")


def _codes_among(known: tuple[str, ...], labels: Labels) -> Ints:
    codes = labels.codes_among(known)
    return np.where(codes < 0, len(known) + labels.codes, codes)


def cluster_codes(name: str, columns: Columns, learnt: Learnt) -> Ints | None:
    """The first call is to train. Later, other clusters are numbered after the training ones."""
    if name not in columns:
        return None
    labels, key = as_labels(columns[name]), f"(1 | {name})"
    transforms: dict[str, Any] = learnt
    return np.asarray(transforms.setdefault(key, partial(_codes_among, labels.levels))(labels))
