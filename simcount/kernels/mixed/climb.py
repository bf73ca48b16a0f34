"""Newton's method on the marginal likelihood, for a batch of starting points.

Steps are taken in asinh(sd / unit) and log(1 + dispersion / unit). Far from 0 these are logs, in
which a variance's likelihood is concave. At 0 they are regular, so a boundary is an ordinary point.
"""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Bools, Floats, dense
from simcount.kernels.jit import kernel, routine
from simcount.kernels.linalg import cholesky, copy, dot, solve
from simcount.kernels.mixed.likelihood import Derivatives, Room, evaluate, new_room
from simcount.kernels.mixed.quadrature import Samples

_MOST_STEPS = 200
# No step changes a variance by more than a factor near 7, nor a typical mean by more than e^3.
_LONGEST_SD_STEP, _LONGEST_DISPERSION_STEP, _LONGEST_MEAN_STEP = 1.0, 2.0, 3.0


class Peaks(NamedTuple):
    """One entry for each climb."""

    point: Floats  # the coefficients, the sd and the dispersion
    loglik: Floats  # NaN where it failed
    information: Floats  # observed, just before the last step


class _Plan(NamedTuple):
    free_sd: bool
    free_size: bool
    tolerance: float


class _Steps(NamedTuple):
    gradient: Floats
    factor: Floats
    step: Floats
    origin: Floats


@routine
def _newton_step(
    steps: _Steps, found: Derivatives, point: Floats, units: Floats, free_sd: bool, free_size: bool
) -> float:
    """Write the step. Returns twice the gain that it promises."""
    size, factor, step = len(point), steps.factor, steps.step
    sd, dispersion = size - 2, size - 1
    sd_scale = math.hypot(point[sd], units[0]) if free_sd else 0.0
    dispersion_scale = point[dispersion] + units[1] if free_size else 0.0
    # The likelihood is concave in the coefficients, so only the variances may need a ridge.
    ridge = 0.0
    for _ in range(40):
        for j in range(size):
            copy(factor[j], found.information[j])
        copy(step, found.gradient)
        for j, scale, bend in (
            (sd, sd_scale, point[sd]),
            (dispersion, dispersion_scale, dispersion_scale),
        ):
            for k in range(size):
                factor[j, k] *= scale
                factor[k, j] *= scale
            factor[j, j] += ridge - bend * step[j] if scale else 1.0
            step[j] *= scale
        if cholesky(factor) > 0.0:
            break
        ridge = max(3.0 * ridge, 1e-3)
    return solve(factor, step)


@routine
def _longest_share(step: Floats, x: Floats) -> float:
    squares = 0.0
    for i in range(len(x)):
        squares += dot(x[i], step) ** 2
    return 1.0 / max(
        1.0,
        abs(step[-2]) / _LONGEST_SD_STEP,
        abs(step[-1]) / _LONGEST_DISPERSION_STEP,
        math.sqrt(squares / len(x)) / _LONGEST_MEAN_STEP,
    )


@routine
def _move(point: Floats, steps: _Steps, share: float, units: Floats) -> None:
    origin, step = steps.origin, steps.step
    for j in range(len(point) - 2):
        point[j] = origin[j] + share * step[j]
    if step[-2]:
        point[-2] = units[0] * abs(math.sinh(math.asinh(origin[-2] / units[0]) + share * step[-2]))
    if step[-1]:
        moved = math.log1p(origin[-1] / units[1]) + share * step[-1]
        point[-1] = units[1] * math.expm1(moved) if moved > 1e-12 else 0.0


@routine
def _climb(
    point: Floats,
    found: Derivatives,
    samples: Samples,
    sample: int,
    units: Floats,
    plan: _Plan,
    steps: _Steps,
    room: Room,
) -> float:
    best, share, energy = -np.inf, 1.0, np.inf
    for _ in range(_MOST_STEPS):
        height = evaluate(found, samples, sample, point, plan.free_size, room)
        # The last gains are smaller than the quadrature's error, so they are taken on trust.
        if not (height > best or (energy < 1e-4 and height > best - 1e-2)):
            share *= 0.3
            if share < 1e-9 or best == -np.inf:
                break
            _move(point, steps, share, units)
            continue
        best = height
        at_poisson = point[-1] == 0.0
        free_size = plan.free_size and not (at_poisson and found.gradient[-1] <= 0.0)
        energy = _newton_step(steps, found, point, units, plan.free_sd, free_size)
        if at_poisson and steps.step[-1] < 0.0:
            energy = _newton_step(steps, found, point, units, plan.free_sd, not free_size)
        copy(steps.origin, point)
        share = _longest_share(steps.step, samples.x[sample])
        if steps.step[-1] < 0.0:
            share = min(share, math.log1p(point[-1] / units[1]) / -steps.step[-1])
        _move(point, steps, share, units)
        if energy < plan.tolerance:
            return height + energy * share * (1.0 - 0.5 * share)
    return np.nan


@kernel
def _climb_batch(
    samples: Samples,
    units: Floats,
    wanted: Bools,
    plan: _Plan,
    out: Peaks,
    steps: _Steps,
    room: Room,
) -> None:
    climbs = len(out.loglik)
    for climb in range(climbs):
        if wanted[climb]:
            sample = climb * len(samples.y) // climbs
            found = Derivatives(steps.gradient, out.information[climb])
            out.loglik[climb] = _climb(
                out.point[climb], found, samples, sample, units[sample], plan, steps, room
            )


def climb(
    samples: Samples,
    units: Floats,
    starts: Floats,
    *,
    free_sd: bool,
    free_size: bool,
    tolerance: float = 1e-7,
    wanted: Bools | None = None,
) -> Peaks:
    """From starts shaped (samples, ..., parameters) to the peak above each that is `wanted`.

    `units` has for each sample an sd and a dispersion that its counts can barely tell from 0. A
    climb ends with the step that promises less than half the tolerance.
    """
    shape, size = starts.shape[:-1], starts.shape[-1]
    climbs = math.prod(shape)
    out = Peaks(
        np.array(starts, np.float64, order="C").reshape(climbs, size),
        np.full(climbs, np.nan),
        np.zeros((climbs, size, size)),
    )
    steps = _Steps(np.empty(size), np.empty((size, size)), np.empty(size), np.empty(size))
    chosen = np.ones(climbs, bool) if wanted is None else wanted.flatten()
    plan = _Plan(bool(free_sd), bool(free_size), float(tolerance))
    _climb_batch(samples, dense(units), chosen, plan, out, steps, new_room(*samples.x.shape[1:]))
    information = np.tril(out.information) + np.tril(out.information, -1).mT
    return Peaks(
        out.point.reshape(starts.shape),
        out.loglik.reshape(shape),
        information.reshape(*shape, size, size),
    )
