"""The fitter's steps that do not touch the design, for a caller that multiplies by it itself."""

from simcount.arrays import Floats
from simcount.kernels.fitting.likelihood import (
    Tally,
    deviance_constant,
    dispersion_variance,
    evaluate,
    new_tally,
    tally_counts,
)
from simcount.kernels.fitting.newton import (
    Data,
    Iterate,
    has_converged,
    log_rates,
    looks_separated,
    mean_at,
    step_length,
    weigh,
)
from simcount.kernels.fitting.profile import Plan, next_probe, record
from simcount.kernels.jit import kernel
from simcount.kernels.linalg import largest_magnitude


@kernel
def weigh_for_start(data: Data, state: Iterate, even_weights: bool) -> None:
    log_rates(data, state, even_weights)


@kernel
def move_rows(new: Floats, predictor: Floats, exposure: Floats, mean: Floats) -> float:
    """To the `new` predictors, which are overwritten. Returns the largest change."""
    for i in range(len(new)):
        new[i], predictor[i] = new[i] - predictor[i], new[i]
    for i in range(len(new)):
        mean[i] = mean_at(predictor[i], exposure[i])
    return largest_magnitude(new)


@kernel
def weigh_rows(y: Floats, mean: Floats, dispersion: float, weight: Floats, score: Floats) -> None:
    # Whatever `weigh` does not read is filled with y.
    weigh(Data(y, y, y), Iterate(y, y, y, y, mean, weight, score), dispersion)


@kernel
def safe_length(data: Data, state: Iterate, dispersion: float, reach: float) -> float:
    """Of a step that would move the log means by `scratch`."""
    return step_length(data, state, dispersion, reach)


@kernel
def is_last(reach: float, gain: float, last_gain: float, tolerance: float) -> bool:
    return has_converged(reach, gain, last_gain, tolerance)


@kernel
def may_be_separated(data: Data, state: Iterate) -> bool:
    return looks_separated(data, state)


@kernel
def plan_probe(
    probes: Floats, used: int, latest: int, before: int, unit: float, mean: Floats
) -> tuple[float, int, float, int, int]:
    plan: Plan = next_probe(probes, used, latest, before, unit, mean)
    return plan.dispersion, plan.resume, plan.tolerance, plan.place, plan.before


@kernel
def _tally(y: Floats, room: Tally) -> tuple[int, float, float]:
    tally = tally_counts(y, room)
    return len(tally.value), tally.poisson_saturated, tally.total


def tally_of(y: Floats) -> Tally:
    room = new_tally(len(y))
    used, ceiling, total = _tally(y, room)
    return Tally(room.value[:used], room.rows[:used], ceiling, total, room.pooled)


@kernel
def constant_of(data: Data, tally: Tally) -> float:
    return deviance_constant(data, tally)


@kernel
def record_probe(
    probe: Floats, data: Data, state: Iterate, tally: Tally, dispersion: float, constant: float
) -> None:
    record(probe, data, state, tally, dispersion, constant)


@kernel
def conclude(
    data: Data, state: Iterate, tally: Tally, dispersion: float, estimated: bool
) -> tuple[float, float]:
    """The log-likelihood, and the dispersion's variance."""
    ceiling, deviance, slope = evaluate(data, state, tally, dispersion)
    variance = dispersion_variance(data, state, tally, dispersion, slope) if estimated else 0.0
    return ceiling - deviance, variance
