"""Fit a batch of data sets, and say where each best fit lies."""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, aligned, dense
from simcount.kernels.fitting.basis import orthonormalize
from simcount.kernels.fitting.batch import BOUNDARY, FAILED, OK, RANK_DEFICIENT, SEPARATED
from simcount.kernels.jit import any_integer, kernel, routine
from simcount.kernels.joint.climb import Climber, Problem, climb, new_climber
from simcount.kernels.joint.search import search
from simcount.kernels.joint.terms import (
    HURDLE,
    Data,
    Likelihood,
    Samples,
    Terms,
    load,
    new_data,
    new_terms,
)
from simcount.kernels.linalg import (
    add_multiple,
    combine,
    dot,
    fill,
    largest_magnitude,
    rescale,
    set_identity,
    whiten,
)

# What can be at a limit, as bits. The first three are valid fits, and the rest are separation.
POISSON, NO_ZEROS, SIZE_ZERO, CERTAIN_ZEROS, COUNTS_UNBOUNDED = (1 << bit for bit in range(5))
# A log mean or log odds with more variance than this is on its way to infinity.
UNBOUNDED = 1e6
# A posterior needs its strata's peaks only to within a tenth of a standard error, before the last
# step.
_LAPLACE_TOLERANCE = 5e-3
_FARTHEST_GUESS = 2.0


class Peaks(NamedTuple):
    """One entry for each fit. Only where the status is ok or boundary are they estimates."""

    status: Ints
    limits: Ints
    coef: Floats  # (fits, terms): the count part's, then the zero part's
    # (fits, terms + 1, terms + 1): root' root is the covariance of the coefficients and, last, the
    # dispersion. It is lower triangular. Its last row is 0 if the dispersion is held, or is 0.
    root: Floats
    dispersion: Floats
    dispersion_variance: Floats  # also at a dispersion of 0; it is 0 only if that was given
    loglik: Floats  # with the priors, if there are any
    bounded: Floats  # (fits, terms + 1): 1 for a row of the root, unless it leads to infinity
    log_volume: Floats  # half the log determinant of the orthonormal coefficients' covariance


class _Room(NamedTuple):
    x: Floats
    z: Floats
    x_recipe: Floats
    z_recipe: Floats
    inverse: Floats
    best: Floats


@routine
def _orthonormal(
    design: Floats, mask: Floats, basis: Floats, recipe: Floats, spare: Floats
) -> bool:
    """With a mean square of 1 over the rows in the mask. False unless it has full rank there."""
    full_rank = orthonormalize(design, mask, basis, recipe, spare)
    scale = math.sqrt(dot(mask, mask))
    for j in range(len(design)):
        rescale(basis[j], scale)
        rescale(recipe[j], scale)
    return full_rank


@routine
def _row_variances(out: Floats, axes: Floats, first: int, design: Floats, spare: Floats) -> None:
    """Of design' coef, where the coefficients start at `first` in each axis."""
    fill(out, 0.0)
    for axis in range(first, len(axes)):
        combine(spare[: len(out)], axes[axis][first : first + len(design)], design)
        for i in range(len(out)):
            out[i] += spare[i] ** 2


@routine
def _limits(problem: Problem, terms: Terms, axes: Floats, dispersion: float) -> int:
    """A direction in which the likelihood has gone flat shows in the rows that it moves."""
    data, model = problem.data, problem.model
    variance, found = terms.spare.m[: len(data.y)], 0
    if not problem.held and dispersion == 0.0:
        found |= POISSON
    elif not problem.held and axes[-1, -1] ** 2 > UNBOUNDED and model.zero_part == HURDLE:
        found |= SIZE_ZERO
    # The dispersion's axis is left out: near a size of 0, every mean falls along with the size.
    _row_variances(variance, axes[:-1], any_integer(0), data.x, terms.spare.a)
    for i in range(len(data.y)):
        if data.counted[i] > 0.0 and variance[i] > UNBOUNDED:
            # If the size falls with the mean, what is left of a truncated count is a log series.
            series = model.zero_part == HURDLE and model.power == 1.0 and dispersion > 1e-6
            found |= SIZE_ZERO if series else COUNTS_UNBOUNDED
    _row_variances(variance, axes[:-1], len(data.x), data.z, terms.spare.a)
    for i in range(len(data.y)):
        if data.used[i] > 0.0 and variance[i] > UNBOUNDED:
            certain = terms.log_odds[i] + data.zero_offset[i] > 0.0
            found |= CERTAIN_ZEROS if certain else NO_ZEROS
    return found


@routine
def _from_basis(out: Floats, values: Floats, room: _Room) -> None:
    p, q = len(room.x), len(room.z)
    combine(out[:p], values[:p], room.x_recipe)
    combine(out[p : p + q], values[p : p + q], room.z_recipe)


@routine
def _to_basis(out: Floats, values: Floats, raw: Data, room: _Room, spare: Floats) -> None:
    p, q = len(room.x), len(room.z)
    combine(spare, values[:p], raw.x)
    for i in range(len(spare)):
        spare[i] *= raw.counted[i] / raw.counted_rows
    for j in range(p):
        out[j] = dot(spare, room.x[j])
    combine(spare, values[p : p + q], raw.z)
    for i in range(len(spare)):
        spare[i] *= raw.used[i] / raw.rows
    for j in range(q):
        out[p + j] = dot(spare, room.z[j])


@kernel
def _fit_batch(
    samples: Samples,
    model: Likelihood,
    chain: int,
    starts: Floats,
    out: Peaks,
    loaded: Data,
    terms: Terms,
    state: Climber,
    room: _Room,
) -> None:
    fits, raw, problem = len(out.status), loaded, Problem(loaded, model, 1.0, False)
    refusal, found = OK, False
    for fit in range(fits):
        given = out.dispersion[fit]
        if fit % chain == 0:
            raw, refusal, found = load(samples, fit, fits, model, loaded), OK, False
            if not _orthonormal(raw.x, raw.counted, room.x, room.x_recipe, state.step):
                # Behind a hurdle, a term that only zeros tell of is separation.
                whole = _orthonormal(raw.x, raw.used, room.x, room.x_recipe, state.step)
                refusal = SEPARATED if whole else RANK_DEFICIENT
            if not _orthonormal(raw.z, raw.used, room.z, room.z_recipe, state.step):
                refusal = RANK_DEFICIENT
            total = dot(raw.y, raw.used)
            if refusal == OK and total == 0.0:
                refusal = SEPARATED
            data, y = Data(room.x, room.z, *raw[2:]), raw.y
            unit = (dot(y, y) / total) ** (1.0 - model.power)
            problem = Problem(data, model, unit, not math.isnan(given))
        out.status[fit], out.limits[fit] = refusal, COUNTS_UNBOUNDED * (refusal == SEPARATED)
        if refusal != OK:
            continue

        if found:
            # The coefficients follow the dispersion as their covariance at the last peak says.
            s, along = math.log1p(given / problem.unit), room.inverse[-1]
            length = (s - state.point[-1]) / along[-1]
            if abs(length) * largest_magnitude(along[:-1]) < _FARTHEST_GUESS:
                add_multiple(state.point, length, along)
            state.point[-1] = s
        elif len(starts) and fit % chain == 0:
            start, found = starts[fit // chain], True
            _to_basis(state.point, start, raw, room, terms.log_mean[: len(raw.y)])
            state.point[-1] = math.log1p((given if problem.held else start[-1]) / problem.unit)
        else:
            found = search(problem, raw.z, terms, state, room.best, room.inverse, given)
        tolerance = _LAPLACE_TOLERANCE if model.zero_precision else 1e-9
        height = climb(problem, terms, state, tolerance, room.best, -np.inf) if found else -np.inf
        if height == -np.inf:
            out.status[fit], found = FAILED, False
            continue

        axes = room.inverse
        set_identity(axes)
        whiten(state.factor, axes)
        add_multiple(state.point, 1.0, state.step)
        dispersion = given if problem.held else problem.unit * math.expm1(state.point[-1])
        out.limits[fit] = limits = _limits(problem, terms, axes, dispersion)
        if limits:
            out.status[fit] = SEPARATED if limits >= CERTAIN_ZEROS else BOUNDARY
        out.loglik[fit], out.dispersion[fit], out.log_volume[fit] = height, dispersion, 0.0
        _from_basis(out.coef[fit], state.point, room)
        root, last_sd = out.root[fit], axes[-1, -1] * (problem.unit + dispersion)
        for j in range(len(axes)):
            _from_basis(root[j], axes[j], room)
            root[j, -1], out.bounded[fit, j] = 0.0, dot(axes[j], axes[j]) < 0.01 * UNBOUNDED
            out.log_volume[fit] += math.log(axes[j, j]) if j < len(axes) - 1 else 0.0
        root[-1, -1], out.dispersion_variance[fit] = last_sd, 0.0 if problem.held else last_sd**2
        if problem.held or dispersion == 0.0:
            fill(root[-1], 0.0)


def fit_batch(
    samples: Samples,
    model: Likelihood,
    dispersion: Floats,
    chain: int = 1,
    starts: Floats | None = None,
) -> Peaks:
    """One fit for each entry of `dispersion`, which is NaN where it is to be estimated.

    Each run of `chain` fits has one data set and given dispersions. Only the first of a run
    searches, and the others climb from the fit before. Given `starts`, a point for each run with
    the dispersion last, the first climbs from there instead.
    """
    samples = Samples(*map(dense, samples))
    fits, (_, p, rows), q = len(dispersion), samples.x.shape, samples.z.shape[1]
    dispersion_variance, loglik, log_volume = np.full((3, fits), np.nan)
    out = Peaks(
        np.empty(fits, np.int64),
        np.empty(fits, np.int64),
        np.full((fits, p + q), np.nan),
        np.full((fits, p + q + 1, p + q + 1), np.nan),
        np.array(dispersion, np.float64),
        dispersion_variance,
        loglik,
        np.zeros((fits, p + q + 1)),
        log_volume,
    )
    recipes = np.empty((p, p)), np.empty((q, q))
    inverse, best = np.empty((p + q + 1, p + q + 1)), np.empty(p + q + 1)
    room = _Room(aligned(p, rows), aligned(q, rows), *recipes, inverse, best)
    workspace = new_data(samples), new_terms(rows), new_climber(p, q), room
    starts = np.empty((0, 0)) if starts is None else dense(starts)
    _fit_batch(samples, model, chain, starts, out, *workspace)
    return out
