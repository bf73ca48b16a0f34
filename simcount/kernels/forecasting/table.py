"""The cdfs of a few rows side by side, and how a survey's answers are read off them."""

from typing import NamedTuple

import numpy as np

from simcount.arrays import AnyArray, Floats, aligned, aligned_rows
from simcount.kernels.forecasting.bracket import with_tie_allowance
from simcount.kernels.forecasting.questions import Survey
from simcount.kernels.jit import inlined, routine
from simcount.kernels.vectors import WIDTH, Vector, any_lane, load, prefetch, repeated, store, where

# In a table shorter than this, looking at every entry beats bisection.
_SCANNED = 96


class CdfTable(NamedTuple):
    """Each lane is one row of a survey."""

    place: AnyArray  # the lane's row. Unsigned, which spares a test for negative indices.
    asked: Floats  # (questions, lanes): the probability or the count
    level: Floats  # the cdf value that the quantiles need
    reach: Floats  # the largest count that is worth a walk, or -1
    settled: Floats  # the cdf value that the score needs, or inf if it is not to be read
    length: Floats  # the number of counts tabulated
    spare: Floats
    # (counts, lanes): entry k is P(Y < k). The last two are NaN, to stand for what is not there.
    cdf: Floats


def new_table(questions: int, horizon: int) -> CdfTable:
    cdf = aligned(horizon + 3, WIDTH)
    cdf[0], cdf[-2:] = 0, np.nan
    level, reach, settled, length, spare = aligned_rows(5, WIDTH)
    place, asked = np.empty(WIDTH, np.uint64), aligned(questions, WIDTH)
    return CdfTable(place, asked, level, reach, settled, length, spare, cdf)


@inlined
def expect(out: Survey, row: int) -> None:
    """Fetch a later row's entries early. There are too many arrays for the processor to guess."""
    for question in range(len(out.counts)):
        entry = question * out.counts.shape[1] + row
        prefetch(out.counts, entry)
        prefetch(out.below, entry)
        prefetch(out.at, entry)
        if question < len(out.probability):
            prefetch(out.probability, entry)


@inlined
def ask(table: CdfTable, out: Survey, furthest: float) -> None:
    """Fetch the lanes' questions, and find how far they need the table to go."""
    place, asked = table.place, table.asked
    for question in range(len(asked)):
        given = (out.probability if question < len(out.probability) else out.counts)[question]
        for i in range(WIDTH):
            asked[question, i] = given[place[i]]
    level, reach = repeated(0.0), repeated(-1.0)
    for question in range(len(out.probability)):
        value = with_tie_allowance(load(asked, question * WIDTH))
        store(asked, question * WIDTH, value)
        level = where(level < value, value, level)
    for question in range(len(out.probability), len(asked)):
        value = load(asked, question * WIDTH)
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


@inlined
def _score(table: CdfTable, longest: int, observed: Vector) -> Vector:
    """Each lane stops where its own sum is settled, so its neighbours do not affect it."""
    settled, length = load(table.settled, 0), load(table.length, 0)
    score = reached = repeated(0.0)
    for step in range(longest):
        passed, before = observed < step, reached
        reached = load(table.cdf, (step + 1) * WIDTH)
        gap = where(observed < step + 1, reached - 1.0, reached)
        score = where(passed & (before >= settled), score, score + gap * gap)
    for i in range(WIDTH):
        table.spare[i] = table.cdf[np.uint32(table.length[i]), i]
    last = load(table.spare, 0)
    return where((observed < length) & (last >= settled), score, repeated(np.nan))


@routine
def read_table(table: CdfTable, longest: int, out: Survey) -> None:
    """Answer what the table can, and mark the rest NaN."""
    place, asked, spare, length = table.place, table.asked, table.spare, load(table.length, 0)
    if len(out.rps):
        store(spare, 0, _score(table, longest, load(asked, (len(asked) - 1) * WIDTH)))
        for i in range(WIDTH):
            out.rps[0, place[i]] = spare[i]
    for question in range(len(asked)):
        if question < len(out.probability):
            _locate(table.cdf, longest, asked, question)
            counts, found = out.counts[question], asked[question]
            for i in range(WIDTH):
                counts[place[i]] = found[i]
        count = load(asked, question * WIDTH)
        store(spare, 0, where(count < length, count, repeated(len(table.cdf) - 2.0)))
        below, at = out.below[question], out.at[question]
        for i in range(WIDTH):
            row, k = place[i], np.uint64(np.int64(spare[i]))
            before, reached = table.cdf[k, i], table.cdf[k + np.uint64(1), i]
            below[row], at[row] = before, 1.0 if reached > 1.0 else reached
