"""The questions that a survey answers, and how to read their answers off a table of the cdf."""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.kernels.forecasting.bracket import with_tie_allowance
from simcount.kernels.jit import formula, inlined
from simcount.kernels.linalg import fill

# In a table shorter than this, counting vectorizes and so beats bisection.
_COUNTED = 96


class Survey(NamedTuple):
    """Questions and their answers, each (questions, replicates, rows).

    The first len(probability) questions ask for a quantile, which is written to `counts`. The rest
    give a count. All get the cdf below their count and at it. `rps` scores the last question's
    count, and has no entry on its first axis when it is not wanted.
    """

    probability: Floats
    counts: Floats
    below: Floats
    at: Floats
    rps: Floats


@formula
def record(out: Survey, where: tuple[int, int, int], count: float, cdf: float, mass: float) -> None:
    below = cdf - mass if count > 0.0 else 0.0
    out.counts[where] = count
    out.below[where], out.at[where] = min(max(below, 0.0), 1.0), min(max(cdf, 0.0), 1.0)


@formula
def _level_for_score(table: Floats, lane: int) -> float:
    """The score sums squared tails, so it is settled long before the tail itself is."""
    tail = 1e-4 if table.shape[1] == 1 else 1e-5
    return 1.0 - max(tail * (1.0 - table[1, lane]), 1e-13)


@inlined
def set_levels(
    level: Floats, table: Floats, scored: bool, out: Survey, replicate: int, first: int
) -> None:
    """The cdf value that each lane must reach, given a table that holds its P(0)."""
    for i in range(len(level)):
        level[i] = _level_for_score(table, i) if scored else 0.0
    for question in range(len(out.probability)):
        probability = out.probability[question, replicate][first:]
        for i in range(len(level)):
            level[i] = max(level[i], with_tie_allowance(probability[i]))


@inlined
def _locate(table: Floats, target: Floats, position: Ints) -> None:
    """Raise each lane's position from 0 to its last entry that is below its target."""
    if len(table) < _COUNTED and len(target) > 1:
        for k in range(1, len(table)):
            cdf, short = table[k], 0
            for i in range(len(target)):
                position[i] += cdf[i] < target[i]
                short += cdf[i] < target[i]
            if short == 0:
                break
        return
    span = len(table)
    while span > 1:
        half = span // 2
        for i in range(len(target)):
            position[i] += half * (table[np.uint64(position[i] + half), i] < target[i])
        span -= half


@inlined
def read_table(
    table: Floats, level: Floats, position: Ints, out: Survey, replicate: int, first: int
) -> int:
    """Answer what the table can, and mark the rest NaN. Returns how many those are."""
    length, lanes = np.uint64(len(table) - 1), len(level)
    unanswered = 0
    for question in range(len(out.counts)):
        count = out.counts[question, replicate][first:]
        below, at = out.below[question, replicate][first:], out.at[question, replicate][first:]
        if question < len(out.probability):
            probability = out.probability[question, replicate][first:]
            for i in range(lanes):
                below[i], position[i] = with_tie_allowance(probability[i]), 0
            _locate(table, below[:lanes], position)
            for i in range(lanes):
                count[i] = position[i]
        for i in range(lanes):
            known = count[i] < length and level[i] >= 0.0
            k = np.uint64(count[i] if known else 0.0)
            below[i] = table[k, i]
            at[i] = min(table[k + np.uint64(1), i], 1.0) if known else np.nan
            unanswered += not known
    if len(out.rps):
        rps, count = out.rps[0, replicate][first:], out.counts[-1, replicate][first:]
        fill(rps[:lanes], 0.0)
        for step in range(len(table) - 1):
            cdf = table[step + 1]
            for i in range(lanes):
                rps[i] += (cdf[i] - (count[i] <= step)) ** 2
        for i in range(lanes):
            settled = level[i] >= 0.0 and table[length, i] >= _level_for_score(table, i)
            known = settled and count[i] < length
            rps[i] = rps[i] if known else np.nan
            unanswered += not known
    return unanswered
