"""A row's law under many parameter vectors, as a few weighted laws that stand for them all.

The nodes fall into the cells of a fine grid in the log mean and the log variance ratio. Those of
one cell become one negative binomial with their first two moments.
"""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, aligned, aligned_rows
from simcount.kernels.elementary import exp, log, to_bits
from simcount.kernels.forecasting.parts import LARGEST_MEAN
from simcount.kernels.jit import kernel, routine
from simcount.kernels.joint.chances import logistic_into, zero_into
from simcount.kernels.joint.terms import HURDLE, INFLATED, NO_ZERO_PART, within_reach
from simcount.kernels.linalg import combine, copy, extremes, fill, total

# So many of the first nodes are enough where all of them add at most this share to the variance.
FEW_NODES, _SLIGHT = 16, 0.01
SOME_NODES, _MODEST = 64, 0.1
# A cell's width in the log mean: at most this, and at most this many of the count's relative sd.
_WIDEST, _DEVIATIONS = 0.2, 0.7
# Shifted this far, a float's bits count the quarters of each doubling.
_QUARTERS = 50
_MOST_CELLS = 1024
_TINY = 1e-100


class NodeLaws(NamedTuple):
    power: float
    zero_part: int
    coef: Floats  # (replicates, terms, nodes): the count part's, then the zero part's
    dispersion: Floats  # (replicates, nodes)
    zero_shift: Floats
    lift: Floats
    x: Floats  # (replicates, terms, rows)
    z: Floats
    exposure: Floats  # (replicates, rows)
    zero_offset: Floats


class Thinned(NamedTuple):
    """As (rows, laws). A row's spare places repeat its first law, with no weight."""

    weight: Floats
    mean: Floats
    dispersion: Floats
    log_odds: Floats


class _Row(NamedTuple):
    """One row, by node."""

    log_rate: Floats
    mean: Floats
    log_odds: Floats
    inverse_size: Floats
    extra: Floats  # the chance of a zero from the zero part
    kept: Floats
    family_zero: Floats
    passing: Floats
    scale: Floats  # as a `Law`'s
    cell: Floats


def _new_row(nodes: int) -> _Row:
    return _Row(*aligned_rows(len(_Row._fields), nodes))


@routine
def _place(laws: NodeLaws, replicate: int, row: int, nodes: int, out: _Row, point: Floats) -> None:
    """The row's mean and log odds under the first so many nodes."""
    p, coef, exposure = laws.x.shape[1], laws.coef[replicate], laws.exposure[replicate, row]
    for j in range(len(point)):
        point[j] = laws.x[replicate, j, row] if j < p else laws.z[replicate, j - p, row]
    combine(out.log_rate[:nodes], point[:p], coef)
    combine(out.log_odds[:nodes], point[p:], coef[p:])
    shift, offset = laws.zero_shift[replicate], laws.zero_offset[replicate, row]
    lift = laws.lift[replicate]
    for i in range(nodes):
        out.log_rate[i] = within_reach(out.log_rate[i] + lift[i])
        out.log_odds[i] += shift[i] + offset
    for i in range(nodes):
        out.mean[i] = min(exposure * exp(out.log_rate[i]), LARGEST_MEAN)


@routine
def _weigh(laws: NodeLaws, replicate: int, nodes: int, row: _Row, zeros: bool) -> None:
    """The rest, as for a negative binomial. Its own zeros are left out unless they are needed."""
    dispersion, exponent = laws.dispersion[replicate], laws.power - 2.0
    copy(row.inverse_size[:nodes], dispersion)
    if exponent == -1.0:
        for i in range(nodes):
            row.inverse_size[i] /= max(row.mean[i], _TINY)
    elif exponent:
        for i in range(nodes):
            row.inverse_size[i] *= exp(exponent * log(max(row.mean[i], _TINY)))
    if laws.zero_part == NO_ZERO_PART:
        fill(row.extra[:nodes], 0.0)
        fill(row.kept[:nodes], 1.0)
    else:
        logistic_into(row.log_odds[:nodes], row.extra, row.kept)
    if zeros or laws.zero_part == HURDLE:
        zero_into(row.mean[:nodes], row.inverse_size, row.family_zero, row.passing)
    copy(row.scale[:nodes], row.kept)
    for i in range(nodes if laws.zero_part == HURDLE else 0):
        row.scale[i] /= max(row.passing[i], _TINY)


@routine
def _variance(values: Floats) -> tuple[float, float]:
    """And the mean."""
    mean, squares = total(values) / len(values), 0.0
    for i in range(len(values)):
        squares += (values[i] - mean) ** 2
    return squares / len(values), mean


@routine
def _shares_of_nodes(row: _Row, nodes: int, hurdle: bool) -> tuple[float, float]:
    """How much the mean and the chance of a zero differ between nodes, beside the count itself."""
    expected, zero, within = row.cell[:nodes], row.family_zero[:nodes], 0.0
    for i in range(nodes):
        m = row.mean[i]
        expected[i] = row.scale[i] * m
        within += expected[i] * (1.0 + row.inverse_size[i] * m + m - expected[i]) / nodes
        zero[i] = row.extra[i] + (0.0 if hurdle else row.kept[i] * zero[i])
    between, mean = _variance(expected)
    zero_between, chance = _variance(zero)
    of_mean = between / max(min(within, 4.0 * mean * mean), 1e-300)
    return of_mean, zero_between / (chance * (1.0 - chance) + 1e-6)


@kernel
def _nodes_needed(laws: NodeLaws, out: Ints, room: _Row, point: Floats, few: int) -> None:
    # Extra zeros trade off against the count part along a curve, which few nodes follow poorly.
    for_zeros = _SLIGHT if laws.zero_part == INFLATED else _MODEST
    for replicate in range(len(out)):
        for row in range(out.shape[1]):
            _place(laws, replicate, row, few, room, point)
            _weigh(laws, replicate, few, room, few > 0)
            of_mean, of_zero = _shares_of_nodes(room, few, laws.zero_part == HURDLE)
            if max(of_mean, of_zero) <= _SLIGHT:
                out[replicate, row] = few
            elif of_mean <= _MODEST and of_zero <= for_zeros:
                out[replicate, row] = SOME_NODES


def nodes_needed(laws: NodeLaws) -> Ints:
    """For each row, how many of the first nodes stand for them all, if they are evenly spread."""
    _, terms, nodes = laws.coef.shape
    out = np.full(laws.exposure.shape, nodes)
    _nodes_needed(laws, out, _new_row(FEW_NODES), np.empty(terms), FEW_NODES)
    return out


@routine
def _find_cells(row: _Row, dispersion: Floats, power: float) -> int:
    """Number each node's cell. Returns how many cells there are."""
    nodes = len(dispersion)
    lowest, highest = extremes(row.log_rate[:nodes])
    least, most = extremes(dispersion)
    largest = extremes(row.mean[:nodes])[1]
    unit = largest ** (power - 1.0)
    density = max(1.0 / _WIDEST, math.sqrt(largest / (1.0 + least * unit)) / _DEVIATIONS)
    across = np.floor((highest - lowest) * density) + 1.0
    first = to_bits(1.0 + least * unit) >> _QUARTERS
    for i in range(nodes):
        ratio = np.int32((to_bits(1.0 + dispersion[i] * unit) >> _QUARTERS) - first)
        row.cell[i] = ratio * across + np.floor((row.log_rate[i] - lowest) * density)
    cells = across * ((to_bits(1.0 + most * unit) >> _QUARTERS) - first + 1)
    return int(cells) if cells <= _MOST_CELLS and total(row.cell[:nodes]) >= 0.0 else 0


@routine
def _merge(row: _Row, nodes: int, sums: Floats, power: float, out: Thinned, place: int) -> int:
    """`sums` has a row of zeros for each cell, and is left so. Returns how many cells are used."""
    for i in range(nodes):
        own, first = sums[np.uint64(row.cell[i])], row.scale[i] + _TINY
        second = first * row.mean[i]
        own[0], own[1], own[2] = own[0] + 1.0, own[1] + row.extra[i], own[2] + row.kept[i]
        own[3], own[4] = own[3] + first, own[4] + second
        own[5] += second * row.mean[i] * (1.0 + row.inverse_size[i])
    used = 0
    for i in range(nodes):
        own = sums[np.uint64(row.cell[i])]
        if own[0] > 0.0:
            out.weight[place, used], out.mean[place, used] = own[0] / nodes, own[4] / own[3]
            out.dispersion[place, used] = own[5] / own[4]
            out.log_odds[place, used] = (own[1] + _TINY) / (own[2] + _TINY)
            own[0] = own[1] = own[2] = own[3] = own[4] = own[5] = 0.0
            used += 1
    mean, dispersion, log_odds = out.mean[place], out.dispersion[place], out.log_odds[place]
    for i in range(used):
        # The ratio of the first two factorial moments is m (1 + 1/size).
        dispersion[i], log_odds[i] = max(dispersion[i] / mean[i] - 1.0, 0.0), log(log_odds[i])
    for i in range(used if power != 2.0 else 0):
        dispersion[i] *= exp((2.0 - power) * log(mean[i]))
    return used


@kernel
def _thin(
    laws: NodeLaws,
    replicates: Ints,
    rows: Ints,
    merge: bool,
    out: Thinned,
    used: Ints,
    room: _Row,
    point: Floats,
    sums: Floats,
) -> None:
    nodes = out.weight.shape[1]
    for place in range(len(rows)):
        replicate, cells = replicates[place], 0
        _place(laws, replicate, rows[place], nodes, room, point)
        dispersion = laws.dispersion[replicate][:nodes]
        if merge and laws.exposure[replicate, rows[place]] > 1e-30:
            cells = _find_cells(room, dispersion, laws.power)
        if cells:
            _weigh(laws, replicate, nodes, room, not merge)
            used[place] = count = _merge(room, nodes, sums, laws.power, out, place)
            fill(out.weight[place][count:], 0.0)
            fill(out.mean[place][count:], out.mean[place, 0])
            fill(out.dispersion[place][count:], out.dispersion[place, 0])
            fill(out.log_odds[place][count:], out.log_odds[place, 0])
        else:
            used[place] = nodes
            fill(out.weight[place], 1.0 / nodes)
            copy(out.mean[place], room.mean)
            copy(out.dispersion[place], dispersion)
            copy(out.log_odds[place], room.log_odds)


def thin(
    laws: NodeLaws, replicates: Ints, rows: Ints, nodes: int, merge: bool
) -> tuple[Thinned, Ints]:
    """These rows under the first so many nodes, and how many laws each is left with."""
    out, used = Thinned(*np.empty((4, len(rows), nodes))), np.empty(len(rows), np.int64)
    sums = aligned(_MOST_CELLS, 6)
    sums[:] = 0
    workspace = _new_row(nodes), np.empty(laws.coef.shape[1]), sums
    _thin(laws, replicates, rows, merge, out, used, *workspace)
    return out, used
