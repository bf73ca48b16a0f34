"""The questions that a survey answers."""

import math
from typing import NamedTuple

from simcount.arrays import Floats
from simcount.kernels.jit import formula, inlined
from simcount.kernels.linalg import largest_magnitude


class Survey(NamedTuple):
    """Questions and their answers, each (questions, replicates, rows) or (questions, all rows).

    The first len(probability) questions ask for a quantile, which is written to `counts`. The rest
    give a count. All get the cdf below their count and at it. `rps` scores the last question's
    count, and has no entry on its first axis when it is not wanted.
    """

    probability: Floats
    counts: Floats
    below: Floats
    at: Floats
    rps: Floats


@inlined
def any_open(answers: Floats, start: int, stop: int) -> bool:
    """Whether any of these rows lacks an answer."""
    lacking = False
    for question in range(len(answers)):
        lacking |= math.isnan(largest_magnitude(answers[question][start:stop]))
    return lacking


@formula
def record(out: Survey, where: tuple[int, ...], count: float, cdf: float, mass: float) -> None:
    below = cdf - mass if count > 0.0 else 0.0
    out.counts[where] = count
    out.below[where], out.at[where] = min(max(below, 0.0), 1.0), min(max(cdf, 0.0), 1.0)
