"""The total of rows whose tails are a negative binomial's times a scale, over shared nodes.

Under each node the total is taken for a shifted gamma with its first three cumulants. For the
nodes that the caller picks, that is corrected by inverting the product of the rows' generating
functions, as `kernels.totals.invert` does. Zeros can leave a total with separate humps, so the
number of terms follows the width of a hump.
"""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, aligned, dense
from simcount.kernels.elementary import exp, log1p, phase, sin_cos
from simcount.kernels.forecasting.bracket import (
    MOST_TRIALS,
    is_closed,
    next_trial,
    with_tie_allowance,
)
from simcount.kernels.forecasting.questions import Survey, record
from simcount.kernels.jit import kernel, routine
from simcount.kernels.totals.shortcut import quick_cdf

_DAMPING = 8.0
_FEWEST_TERMS, _AVERAGED = 32, 16
# Where humps too narrow for them may be smoothed over, and otherwise.
_MOST_TERMS = {True: 96, False: 2048}
_LIKELY = 0.02
_binomial = np.array([math.comb(_AVERAGED, j) for j in range(1, _AVERAGED + 1)]) / 2**_AVERAGED
_EULER = np.cumsum(_binomial[::-1])[::-1].copy()
# A scale nearer to 1 than this leaves a row as it was.
_UNSCALED = 1e-12


class Sums(NamedTuple):
    """Over the rows, by node."""

    mean: Floats
    variance: Floats
    third: Floats  # cumulants
    fourth: Floats
    hump_variance: Floats  # about what is left once it is known which rows are 0
    lower_variance: Floats  # the lower tail is lighter than a normal one with this variance


class ExactNodes(NamedTuple):
    """Those whose cdf is found exactly. The last three are (nodes, rows)."""

    node: Floats
    weight: Floats
    mean: Floats
    inverse_size: Floats
    scale: Floats


@kernel
def _sum_rows(mean: Floats, inverse_size: Floats, scale: Floats, out: Floats) -> None:
    for node in range(len(mean)):
        means, inverses, scales = mean[node], inverse_size[node], scale[node]
        first = second = third = fourth = hump = lower = 0.0
        for i in range(len(means)):
            m, odds, c = means[i], inverses[i] * means[i], scales[i]
            k2 = m * (1.0 + odds)
            k3, k4 = k2 * (1.0 + 2.0 * odds), k2 * (1.0 + 6.0 * odds * (1.0 + odds))
            # The cumulants of a count times an indicator with mean c hold for any c.
            d, shift = 1.0 - c, (1.0 - c) * m
            first += c * m
            second += c * (k2 + shift * m)
            third += c * (k3 + shift * (3.0 * k2 + (d - c) * m * m))
            fourth += c * (k4 + d * (3.0 * k2 * k2 + 4.0 * m * k3))
            fourth += c * shift * m * (6.0 * (d - c) * k2 + (1.0 - 6.0 * c * d) * m * m)
            hump += c * k2
            lower += c * (k2 + (m * m if abs(d) > _UNSCALED else 0.0))
        out[0, node], out[1, node], out[2, node], out[3, node] = first, second, third, fourth
        out[4, node], out[5, node] = hump, lower


def sum_rows(mean: Floats, inverse_size: Floats, scale: Floats) -> Floats:
    """The entries of `Sums`, stacked, from arrays of (nodes, rows)."""
    out = np.empty((len(Sums._fields), len(mean)))
    _sum_rows(dense(mean), dense(inverse_size), dense(scale), out)
    return out


@routine
def _multiply_in(room: Floats, terms: int, mean: float, inverse_size: float, scale: float) -> float:
    """By one row's generating function, less a factor that would underflow. Returns its log."""
    real, imaginary, left, right = room[0], room[1], room[2], room[3]
    size_of, turn = room[4], room[5]
    odds = max(inverse_size * mean, 1e-20)
    size = mean / odds
    for j in range(terms):
        across, up = odds * real[j], odds * imaginary[j]
        size_of[j] = -0.5 * size * log1p(across * (2.0 + across) + up * up)
        turn[j] = -size * phase(1.0 + across, up)
    factor, zeros = (size_of[0], 0.0) if abs(1.0 - scale) <= _UNSCALED else (0.0, 1.0 - scale)
    norm = 1.0 / (zeros + scale * exp(size_of[0] - factor))
    for j in range(terms):
        sine, cosine = sin_cos(turn[j])
        length = scale * exp(max(size_of[j] - factor, -100.0))
        a, b = norm * (zeros + length * cosine), norm * length * sine
        a, b = left[j] * a - right[j] * b, left[j] * b + right[j] * a
        # Arithmetic on subnormal numbers is slow.
        left[j], right[j] = (a, b) if abs(a) + abs(b) > 1e-100 else (0.0, 0.0)
    return factor - math.log(norm)


@routine
def _exact_cdf(
    count: float, sums: Sums, exact: ExactNodes, which: int, room: Floats
) -> tuple[float, float]:
    """P(T <= count) and P(T = count) under one node."""
    node = int(exact.node[which])
    mean, spread, largest = sums.mean[node], math.sqrt(sums.lower_variance[node]), 0.0
    for i in range(exact.mean.shape[1]):
        largest = max(largest, exact.mean[which, i] * exact.scale[which, i])
    # Where zeros are few, Bernstein's bound on how far the total can fall is the closer.
    fall = min(7.5 * spread, 7.5 * math.sqrt(sums.variance[node]) + 12.0 * largest)
    if count < mean - 0.87 * fall:
        return 0.0, 0.0
    if count > mean + 3e3 * spread:
        return 1.0, 0.0
    half_period = max(count - max(np.floor(mean - fall), 0.0), _FEWEST_TERMS - 1.0)
    hump = math.sqrt(max(min(sums.hump_variance[node], sums.variance[node]), 1e-6))
    terms = int(min(max(_AVERAGED + 1.5 * half_period / hump, _FEWEST_TERMS), room.shape[1]))
    whole_circle = half_period < terms
    terms = int(half_period) + 1 if whole_circle else terms // 4 * 4

    decay, angle = _DAMPING / half_period, math.pi / half_period
    inset = -math.expm1(-decay)
    # 1 - z at each point z, and G(z) / z^count over its value at the first.
    real, imaginary, left, right = room[0], room[1], room[2], room[3]
    for j in range(terms):
        sine, cosine = sin_cos(0.5 * angle * j)
        real[j] = inset + 2.0 * (1.0 - inset) * sine * sine
        imaginary[j] = -2.0 * (1.0 - inset) * sine * cosine
        right[j], left[j] = sin_cos(-count * angle * j)
    log_size = count * decay
    for i in range(exact.mean.shape[1]):
        if exact.mean[which, i] > 0.0:
            row = exact.mean[which, i], exact.inverse_size[which, i], exact.scale[which, i]
            log_size += _multiply_in(room, terms, *row)
    cdf = mass = 0.0
    for j in range(terms):
        weight = 0.5 if j == 0 or (whole_circle and j == terms - 1) else 1.0
        if not whole_circle and j >= terms - _AVERAGED:
            weight = _EULER[j - (terms - _AVERAGED)]
        mass += weight * left[j]
        across, up = real[j], imaginary[j]
        cdf += weight * (left[j] * across + right[j] * up) / (across * across + up * up)
    size = math.exp(log_size) / half_period
    return cdf * size, mass * size


@routine
def _cdf(
    count: float, sums: Sums, exact: ExactNodes, corrected: int, room: Floats, gamma: Floats
) -> tuple[float, float]:
    """With the first so many of the exact nodes. `gamma` holds sd, skewness and room for two."""
    sd, skewness, at, step = gamma[0], gamma[1], gamma[2], gamma[3]
    cdf = mass = 0.0
    for node in range(len(sd)):
        at[node] = quick_cdf(count, sums.mean[node], sd[node], skewness[node])
        below = quick_cdf(count - 1.0, sums.mean[node], sd[node], skewness[node])
        step[node] = at[node] - (below if count > 0.0 else 0.0)
        cdf, mass = cdf + at[node] / len(sd), mass + step[node] / len(sd)
    for which in range(corrected):
        node, weight = int(exact.node[which]), exact.weight[which]
        node_cdf, node_mass = _exact_cdf(count, sums, exact, which, room)
        cdf, mass = cdf + weight * (node_cdf - at[node]), mass + weight * (node_mass - step[node])
    return min(max(cdf, 0.0), 1.0), max(mass, 0.0)


@kernel
def _survey_total(
    sums: Sums, exact: ExactNodes, out: Survey, slack: float, room: Floats, gamma: Floats
) -> None:
    for node in range(len(sums.mean)):
        gamma[0, node] = sd = math.sqrt(max(sums.variance[node], 1e-100))
        skewness = min(max(sums.third[node] / sd**3, -3.0), 3.0)
        gamma[1, node] = skewness if abs(skewness) > 1e-6 else 1e-6
    for question in range(len(out.counts)):
        where = question, 0, 0
        if question >= len(out.probability):
            cdf, mass = _cdf(out.counts[where], sums, exact, len(exact.node), room, gamma)
            record(out, where, out.counts[where], cdf, mass)
            continue
        target, count = with_tie_allowance(out.probability[where]), np.floor(sums.mean[0])
        cdf = mass = 0.0
        # The gammas alone bring the search close, for next to nothing.
        for corrected in range(0, len(exact.node) + 1, max(len(exact.node), 1)):
            low, high = -1.0, np.inf
            for trial in range(MOST_TRIALS):
                cdf, mass = _cdf(count, sums, exact, corrected, room, gamma)
                low, high = (count, high) if cdf < target else (low, count - 1.0)
                if cdf - mass < target <= cdf or high <= low or is_closed(count, low, high):
                    break
                if abs(cdf - target) < slack * min(target, 1.0 - target, 0.05) and mass < 1e-3:
                    break
                count = next_trial(target, count, cdf, mass, low, high, trial)
        record(out, where, count, cdf, mass)


def survey_total(sums: Sums, exact: ExactNodes, out: Survey, quick: bool) -> None:
    """Fill in the answers for one total, whose nodes are equally likely."""
    # If the rows may well have no extra zero, the last hump decides the upper end.
    may_smooth = quick and not (exact.scale.clip(0, 1).prod(axis=1) > _LIKELY).any()
    room, gamma = aligned(6, _MOST_TERMS[may_smooth]), np.empty((4, len(sums.mean)))
    arrays = Sums(*map(dense, sums)), ExactNodes(*map(dense, exact))
    _survey_total(*arrays, out, 0.02 if quick else 0.0, room, gamma)
