"""The global maximum of the profile likelihood in the dispersion.

The profile can have several peaks, one of them at 0. It is saturated(a) - D(a), where the
saturated log-likelihood is convex and falling in the dispersion a, and D, half the least
deviance, is concave in 1/a. Chords of the two therefore bound it from above between any pair of
probes. Gaps are split until that bound rules them out, or they are narrow and show no sign of one.
"""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.fitting.likelihood import Tally, deviance_constant, evaluate_roughly
from simcount.kernels.fitting.newton import Data, Iterate, newton, update_means
from simcount.kernels.jit import any_integer, formula, inlined, routine
from simcount.kernels.linalg import copy, largest_magnitude

# The columns of the table of probes, which is kept sorted. The coefficients follow.
_DISPERSION, _SATURATED, _DEVIANCE, _SLOPE, COEF = range(5)
_MOST_PROBES = 160
# Across a gap this narrow no row's variance so much as doubles, and a cubic describes the profile.
_RESOLUTION = 0.69
_FINEST = 0.05
# Newton's tolerances, on the way up a peak and where a probe only has to rule a gap out.
CLIMBING, _SCOUTING = 3e-3, 2e-2


class Plan(NamedTuple):
    """The next probe. Probes are named by their places in the table."""

    dispersion: float
    resume: int  # the probe whose coefficients to start from, or -1 to go on from the latest
    tolerance: float
    place: int  # -1 if the search is over, and this is the best
    before: int  # where the latest probe now is


def new_probes(terms: int) -> Floats:
    return np.empty((_MOST_PROBES, COEF + terms))


@formula
def _height(probe: Floats) -> float:
    return probe[_SATURATED] - probe[_DEVIANCE]


@routine
def _bound(left: Floats, right: Floats) -> float:
    """No dispersion between two probes has a higher profile than this."""
    low, high = left[_DISPERSION], right[_DISPERSION]
    if low == 0.0:
        return left[_SATURATED] - right[_DEVIANCE]
    fall = (left[_SATURATED] - right[_SATURATED]) / (high - low)
    relief = (left[_DEVIANCE] - right[_DEVIANCE]) * low * high / (high - low)
    if fall <= 0.0 or relief <= 0.0:
        return left[_SATURATED] - right[_DEVIANCE]
    best = min(max(math.sqrt(relief / fall), low), high)
    return _height(left) - fall * (best - low) + relief * (1.0 / low - 1.0 / best)


@routine
def _toward_peak(
    left: Floats, right: Floats, unit: float, latest: Floats, before: Floats
) -> tuple[float, bool]:
    """The next guess at the peak between a rising and a falling probe, and whether it is final.

    It is the secant of the two latest slopes, each scaled to make it nearly linear.
    """
    low, high = left[_DISPERSION], right[_DISPERSION]
    new, old = latest[_DISPERSION], before[_DISPERSION]
    new_slope = latest[_SLOPE] * (unit + new) ** 2
    old_slope = before[_SLOPE] * (unit + old) ** 2
    guess = new - new_slope * (new - old) / (new_slope - old_slope)
    if not low <= guess <= high:
        return math.sqrt((unit + low) * (unit + high)) - unit, high - low < 1e-9 * (unit + new)
    # A secant's error is about the product of its distances from the two probes.
    near, far = abs(guess - new) / (unit + new), abs(guess - old) / (unit + new)
    return guess, near < 3e-4 and near * far < 1e-7


@routine
def _may_turn(first: float, last: float, mean: float) -> bool:
    """Whether a cubic with these end slopes and this mean slope comes near to turning round."""
    bulge = 6.0 * mean - 3.0 * (first + last)
    for step in range(1, 10):
        t = 0.1 * step
        straight = first + t * (last - first)
        if (straight + bulge * t * (1.0 - t)) * straight < 0.3 * straight * straight:
            return True
    return False


@routine
def _split(left: Floats, right: Floats, best: Floats, unit: float) -> float:
    """Where to probe a gap that may hide a higher peak; NaN if it cannot."""
    low, high = left[_DISPERSION] + unit, right[_DISPERSION] + unit
    width = math.log(high / low)
    if _bound(left, right) <= _height(best):
        return np.nan
    if width <= 1.001 * _RESOLUTION:
        rise = (_height(right) - _height(left)) / width
        hidden = width > _FINEST and _may_turn(left[_SLOPE] * low, right[_SLOPE] * high, rise)
        return math.sqrt(low * high) - unit if hidden else np.nan
    # The bound is hardest to meet beside the best peak, so strides lengthen away from it.
    peak = best[_DISPERSION] + unit
    distance = math.log(low / peak if peak <= low else peak / high)
    stride = min(max(_RESOLUTION, 1.2 * distance), 0.5 * width)
    return (low * math.exp(stride) if peak <= low else high * math.exp(-stride)) - unit


@routine
def _beyond(last: Floats, best: Floats, unit: float, mean: Floats) -> float:
    """Where to probe past the largest dispersion so far; NaN if nothing there can be higher."""
    reach = last[_DISPERSION] + unit
    if last[_SLOPE] > 0.0:
        information = 0.0
        for i in range(len(mean)):
            information += 0.5 * (mean[i] / (1.0 + last[_DISPERSION] * mean[i])) ** 2
        # Scoring falls short at small sizes; the aim is to get past the peak.
        step = last[_SLOPE] / information * (1.1 + min(last[_DISPERSION], 5.0))
        return last[_DISPERSION] + min(max(step, 0.02 * reach), 4.0 * (1.0 + last[_DISPERSION]))
    if last[_SATURATED] <= _height(best):
        return np.nan
    distance = math.log(reach / (best[_DISPERSION] + unit))
    return reach * math.exp(min(max(_RESOLUTION, 1.2 * distance), 1.5)) - unit


@inlined
def record(
    probe: Floats, data: Data, state: Iterate, tally: Tally, dispersion: float, constant: float
) -> None:
    probe[_DISPERSION] = dispersion
    probe[_SATURATED], probe[_DEVIANCE], probe[_SLOPE] = evaluate_roughly(
        data, state, tally, dispersion, constant
    )
    copy(probe[COEF:], state.coef)


@inlined
def _highest_peak(probes: Floats) -> int:
    """Only peaks compete: rounding can lift a probe beside one above it."""
    best = 0
    for j in range(1, len(probes)):
        higher = probes[best, _SLOPE] > 0.0 or _height(probes[j]) > _height(probes[best])
        if probes[j, _SLOPE] == 0.0 and higher:
            best = j
    return best


@inlined
def next_probe(
    table: Floats, used: int, latest: int, before: int, unit: float, mean: Floats
) -> Plan:
    """Choose it, and make room for it. `latest` and `before` are the places of the last two."""
    probes = table[:used]
    while True:
        best, rising = 0, -1
        for j in range(used):
            if _height(probes[j]) > _height(probes[best]):
                best = j
            if probes[j, _SLOPE] > 0.0 and (j + 1 == used or probes[j + 1, _SLOPE] < 0.0):
                rising = j
        # Climb any peak that is in view first: a high one rules out more of the rest.
        gap = used - 1
        if not 0 <= rising < used - 1:
            guess = _beyond(probes[gap], probes[best], unit, mean)
            while math.isnan(guess) and gap > 0:
                gap -= 1
                guess = _split(probes[gap], probes[gap + 1], probes[best], unit)
            break
        gap = rising
        if latest != gap and latest != gap + 1:
            latest, before = gap, gap + 1
        guess, final = _toward_peak(
            probes[gap], probes[gap + 1], unit, probes[latest], probes[before]
        )
        if not final:
            break
        probes[latest, _DISPERSION], probes[latest, _SLOPE] = guess, 0.0
    if math.isnan(guess):
        best = _highest_peak(probes)
        # Where the slope at 0 is exactly 0, rounding can leave a peak a hair away from it.
        found = probes[best, _DISPERSION]
        return Plan(found if found > 1e-9 * unit else 0.0, best, 0.0, -1, -1)
    for j in range(used, gap + 1, -1):
        copy(table[j], table[j - 1])
    resume = -1
    if (latest != gap and latest != gap + 1) or rising < 0:
        resume = gap + 2 if gap < best else gap
    tolerance = CLIMBING if rising >= 0 else _SCOUTING
    return Plan(guess, resume, tolerance, gap + 1, latest + (latest > gap))


@routine
def best_dispersion(
    data: Data, state: Iterate, tally: Tally, probes: Floats, patience: int
) -> float:
    """From the Poisson fit in `state` to near the best fit. NaN if the search fails."""
    unit = 1.0 / largest_magnitude(data.y)
    constant = deviance_constant(data, tally)
    record(probes[0], data, state, tally, 0.0, constant)
    latest = before = any_integer(0)
    for used in range(1, len(probes)):
        dispersion, resume, tolerance, latest, before = next_probe(
            probes, used, latest, before, unit, state.mean
        )
        if resume >= 0 and resume != before:
            copy(state.coef, probes[resume, COEF:])
            update_means(data, state)
        if latest < 0:
            return dispersion
        if not newton(data, state, dispersion, tolerance, patience):
            break
        record(probes[latest], data, state, tally, dispersion, constant)
    return np.nan
