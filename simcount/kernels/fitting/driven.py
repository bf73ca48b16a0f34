"""The fitter's steps that do not touch the design, for a caller that multiplies by it itself."""

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.fitting.likelihood import Tally, dispersion_variance, evaluate, tally_counts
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
from simcount.kernels.linalg import add_multiple, largest_magnitude


@kernel
def weigh_for_start(data: Data, state: Iterate, even_weights: bool) -> None:
    log_rates(data, state, even_weights)


@kernel
def weigh_for_step(data: Data, state: Iterate, dispersion: float) -> None:
    weigh(data, state, dispersion)


@kernel
def update_means(data: Data, state: Iterate) -> None:
    for i in range(len(data.y)):
        state.mean[i] = mean_at(state.predictor[i], data.exposure[i])


@kernel
def take_step(
    data: Data, state: Iterate, dispersion: float, gain: float, last_gain: float, tolerance: float
) -> bool:
    """Along `step`, which moves the log means by `scratch`. True if it is the last."""
    reach = largest_magnitude(state.scratch)
    if not reach < np.inf:
        return False
    length = step_length(data, state, dispersion, reach)
    add_multiple(state.coef, length, state.step)
    add_multiple(state.predictor, length, state.scratch)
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
def record_probe(probe: Floats, data: Data, state: Iterate, room: Tally, dispersion: float) -> None:
    record(probe, data, state, tally_counts(data.y, room), dispersion, np.nan)


@kernel
def conclude(
    data: Data, state: Iterate, room: Tally, dispersion: float, estimated: bool
) -> tuple[float, float]:
    """The log-likelihood, and the dispersion's variance."""
    tally = tally_counts(data.y, room)
    ceiling, deviance, slope = evaluate(data, state, tally, dispersion)
    variance = dispersion_variance(data, state, tally, dispersion, slope) if estimated else 0.0
    return ceiling - deviance, variance
