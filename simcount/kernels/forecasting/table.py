"""The cdfs of a few rows side by side, and how a survey's answers are read off them."""

from typing import NamedTuple

import numpy as np

from simcount.arrays import AnyArray, Floats, aligned, aligned_rows
from simcount.kernels.forecasting.bracket import with_tie_allowance
from simcount.kernels.forecasting.questions import Survey
from simcount.kernels.jit import inlined, routine
from simcount.kernels.vectors import WIDTH, any_lane, load, repeated, store, where

# In a table shorter than this, looking at every entry beats bisection.
_SCANNED = 96


class Table(NamedTuple):
    """Each lane is one row of a survey."""

    place: AnyArray  # the lane's row. Unsigned, which spares a test for negative indices.
    asked: Floats  # (questions, lanes): the probability or the count
    level: Floats  # the cdf value that the quantiles need
    reach: Floats  # the largest count that is worth a walk, or -1
    settled: Floats  # the cdf value that the score needs, or inf if it is not to be read
    length: Floats  # the number of counts tabulated
    score: Floats
    cdf: Floats  # (counts, lanes): entry k is P(Y < k) up to the length, and then 1


def new_table(questions: int, horizon: int) -> Table:
    cdf = aligned(horizon + 1, WIDTH)
    cdf[0] = 0
    level, reach, settled, length, score = aligned_rows(5, WIDTH)
    place, asked = np.empty(WIDTH, np.uint64), aligned(questions, WIDTH)
    return Table(place, asked, level, reach, settled, length, score, cdf)


@inlined
def ask(table: Table, out: Survey, furthest: float) -> None:
    """Fetch the lanes' questions, and find how far they need the table to go."""
    place, asked = table.place, table.asked
    level, reach = repeated(0.0), repeated(-1.0)
    for question in range(len(out.probability)):
        for i in range(WIDTH):
            asked[question, i] = with_tie_allowance(out.probability[question, place[i]])
    for question in range(len(out.probability), len(asked)):
        for i in range(WIDTH):
            asked[question, i] = out.counts[question, place[i]]
    for question in range(len(asked)):
        value = load(asked, question * WIDTH)
        if question < len(out.probability):
            level = where(level < value, value, level)
        else:
            reach = where((value < reach) | (value >= furthest), reach, value)
    store(table.level, 0, level)
    store(table.reach, 0, reach)


@inlined
def _locate(cdf: Floats, longest: int, asked: Floats, question: int) -> None:
    """Replace each lane's probability by its last entry that is below it."""
    if longest < _SCANNED:
        target, position = load(asked, question * WIDTH), repeated(0.0)
        for k in range(1, longest + 1):
            short = load(cdf, k * WIDTH) < target
            if not any_lane(short):
                break
            position += where(short, 1.0, repeated(0.0))
        store(asked, question * WIDTH, position)
        return
    for i in range(WIDTH):
        low, span = 0, longest + 1
        while span > 1:
            half = span // 2
            low += half * (cdf[np.uint64(low + half), i] < asked[question, i])
            span -= half
        asked[question, i] = low


@routine
def read_table(table: Table, longest: int, out: Survey) -> int:
    """Answer what the table can, and mark the rest NaN. Returns how many counts it left."""
    place, asked, _, _, settled, length, scores, cdf = table
    unanswered = 0
    for question in range(len(asked)):
        if question < len(out.probability):
            _locate(cdf, longest, asked, question)
        counts, below, at = out.counts[question], out.below[question], out.at[question]
        for i in range(WIDTH):
            row, count = place[i], asked[question, i]
            known = count < length[i]
            k = np.uint32(count if known else 0.0)
            counts[row], below[row] = count, cdf[k, i]
            at[row] = min(cdf[k + np.uint32(1), i], 1.0) if known else np.nan
            unanswered += not known
    if len(out.rps):
        observed, score = load(asked, (len(asked) - 1) * WIDTH), repeated(0.0)
        for step in range(longest):
            reached = load(cdf, (step + 1) * WIDTH)
            gap = where(observed < step + 1, reached - 1.0, reached)
            score += gap * gap
        store(scores, 0, score)
        for i in range(WIDTH):
            known = asked[-1, i] < length[i] and cdf[int(length[i]), i] >= settled[i]
            out.rps[0, place[i]] = scores[i] if known else np.nan
    return unanswered
