"""A data set as the kernels see it, and the derivatives of each row's log probability.

That depends on three things: the count part's log mean (m), its dispersion parameter (a), and the
log odds of the zero part (z). The derivatives' names spell these out: `ma` is the mixed one in m
and a.
"""

from typing import NamedTuple

from simcount.arrays import Floats, aligned, aligned_rows
from simcount.kernels.elementary import log
from simcount.kernels.fitting.likelihood import Tally, new_tally, tally_counts
from simcount.kernels.jit import formula, routine
from simcount.kernels.linalg import fill, largest_magnitude

NO_ZERO_PART, INFLATED, HURDLE = range(3)
# Past this log mean the log probability goes on in a straight line, so that nothing overflows.
_FARTHEST = 100.0
_MOST_STEPS = 1024


class Likelihood(NamedTuple):
    """Which model, and the two priors that keep a posterior away from its boundaries."""

    power: float  # the count part's variance is m + a m^power
    zero_part: int
    log_pmf: int = 0  # the address of the family's own, unless it is a negative binomial
    zero_precision: float = 0.0  # of a normal prior on the root mean square of z'gamma
    untruncated: float = 0.0  # rows' worth of prior evidence that the count part passes 0
    pooled: bool = True  # whether rows with one count and one size share their gamma functions


class Samples(NamedTuple):
    """Data sets. An entry with fewer of them than there are fits is shared by consecutive fits."""

    x: Floats  # (designs, terms, rows)
    z: Floats  # (designs, terms of the zero part, rows)
    y: Floats  # (samples, rows)
    exposure: Floats
    zero_offset: Floats


class Data(NamedTuple):
    """One data set."""

    x: Floats
    z: Floats
    y: Floats
    offset: Floats
    zero_offset: Floats
    used: Floats  # 1 for a row with exposure, else 0
    counted: Floats  # 1 for a row that the count part sees
    tally: Tally
    # How many counts are above 0, above 1, and so on. It is empty if they go too high for that.
    above: Floats
    log_factorials: float
    rows: float
    counted_rows: float


class CountTerms(NamedTuple):
    value: Floats
    m: Floats
    a: Floats
    mm: Floats
    ma: Floats
    aa: Floats


class ZeroTerms(NamedTuple):
    z: Floats
    zz: Floats
    zm: Floats
    za: Floats


class Terms(NamedTuple):
    """The derivatives by row, with room to work them out."""

    counts: CountTerms
    zero: ZeroTerms
    spare: CountTerms
    log_mean: Floats
    log_odds: Floats
    mean: Floats
    dispersion: Floats  # the row's 1/size
    rate: Floats  # its derivative in a
    nothing: Floats


def new_terms(rows: int) -> Terms:
    # A tally is padded, so it can be longer than the rows.
    arrays = aligned_rows(22, rows + 8)
    arrays[:] = 0
    count, zero, spare = (
        CountTerms(*arrays[:6]),
        ZeroTerms(*arrays[6:10]),
        CountTerms(*arrays[10:16]),
    )
    return Terms(count, zero, spare, *arrays[16:])


def new_data(samples: Samples) -> Data:
    """Room for `load`."""
    rows = samples.y.shape[1]
    offset, used, counted = aligned_rows(3, rows)
    empty = aligned(0, rows)
    tally, above = new_tally(rows), aligned(_MOST_STEPS)
    return Data(empty, empty, offset, offset, offset, used, counted, tally, above, 0.0, 0.0, 0.0)


@routine
def load(samples: Samples, fit: int, fits: int, model: Likelihood, room: Data) -> Data:
    x, z = samples.x[fit * len(samples.x) // fits], samples.z[fit * len(samples.z) // fits]
    y = samples.y[fit * len(samples.y) // fits]
    exposure = samples.exposure[fit * len(samples.exposure) // fits]
    zero_offset = samples.zero_offset[fit * len(samples.zero_offset) // fits]
    offset, used, counted = room.offset, room.used, room.counted
    rows = counted_rows = 0.0
    for i in range(len(y)):
        offset[i] = log(exposure[i]) if exposure[i] > 0.0 else 0.0
        used[i] = 1.0 if exposure[i] > 0.0 else 0.0
        counted[i] = used[i] if (y[i] > 0.0) | (model.zero_part != HURDLE) else 0.0
        rows, counted_rows = rows + used[i], counted_rows + counted[i]
    tally, steps = tally_counts(y, room.tally), largest_magnitude(y)
    # Padded to whole vectors. Past a few for each row, the gamma functions are quicker.
    above = room.above[: (int(steps) + 3) // 4 * 4 if steps <= min(4 * len(y), _MOST_STEPS) else 0]
    fill(above, 0.0)
    for j in range(len(tally.value) if len(above) else 0):
        above[int(tally.value[j]) - 1] += tally.rows[j]
    for k in range(len(above) - 1, 0, -1):
        above[k - 1] += above[k]
    logs = 0.0
    for k in range(len(above)):
        logs += above[k] * log(k + 1.0)
    return Data(x, z, y, offset, zero_offset, used, counted, tally, above, logs, rows, counted_rows)


@formula
def within_reach(log_mean: float) -> float:
    return min(max(log_mean, -_FARTHEST), _FARTHEST)
