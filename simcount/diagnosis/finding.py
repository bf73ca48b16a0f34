"""A finding, and how the looks that lead to one share a single rate of false alarms."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

FALSE_ALARMS = 0.05
# A look's share of them. The second is for faults that are rare, or that another look also sees.
USUAL, SLIGHT = 1.0, 0.2
NOTE = "note"


class Finding(NamedTuple):
    kind: str
    subject: str
    p_value: float
    text: str


def note(text: str, subject: str = "") -> Finding:
    return Finding(NOTE, subject, np.nan, text)


def found(
    kind: str, subject: str, p_value: float, what: str, remedy: str, matters: bool | np.bool_
) -> Finding:
    """With enough rows everything differs, so a gap too small to matter is only a note."""
    chance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    if matters:
        return Finding(kind, subject, p_value, f"{what} ({chance}). {remedy}")
    return Finding(NOTE, subject, p_value, f"{what} ({chance}), which is too little to matter.")


@dataclass(frozen=True)
class Budget:
    weight: float  # of all the looks at one model

    def level(self, weight: float) -> float:
        """The p-value below which a look of this weight finds a fault."""
        return FALSE_ALARMS * weight / self.weight


def amount(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
