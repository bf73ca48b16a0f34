"""Fit a batch of data sets."""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, dense
from simcount.kernels.fitting.basis import gram_schmidt
from simcount.kernels.fitting.firth import firth
from simcount.kernels.fitting.likelihood import (
    Tally,
    dispersion_variance,
    evaluate,
    new_tally,
    tally_counts,
)
from simcount.kernels.fitting.newton import (
    TOLERANCE,
    Data,
    Iterate,
    factor_expected_information,
    looks_separated,
    new_iterate,
    newton,
    start,
    update_means,
)
from simcount.kernels.fitting.profile import CLIMBING, best_dispersion, new_probes
from simcount.kernels.jit import any_integer, first_kernel
from simcount.kernels.linalg import combine, copy, set_identity, whiten

STATUSES = ("ok", "boundary", "rank_deficient", "separated", "failed")
OK, BOUNDARY, RANK_DEFICIENT, SEPARATED, FAILED = range(len(STATUSES))

# Below this conditioning, the normal equations are formed in an orthonormal basis.
_WELL_CONDITIONED = 1e-6
# An ordinary Poisson fit needs fewer steps than this, and a separated one never finishes.
HASTY_STEPS = 16
PATIENT_STEPS = 1000


class Estimates(NamedTuple):
    """One entry for each fit. They are NaN where the status is not ok or boundary."""

    status: Ints
    coef: Floats  # (fits, terms)
    root: Floats  # (fits, terms, terms): root' root is the inverse expected information
    dispersion: Floats
    dispersion_variance: Floats  # 0 where the dispersion was given
    loglik: Floats


class _Room(NamedTuple):
    basis: Floats  # touched only by ill-conditioned designs, so otherwise it takes no memory
    recipe: Floats
    inverse: Floats
    probes: Floats
    padded: Floats


@first_kernel
def _fit_batch(
    x: Floats,
    y: Floats,
    exposure: Floats,
    warm: Floats,
    penalized: bool,
    careful: bool,
    out: Estimates,
    state: Iterate,
    tallies: Tally,
    room: _Room,
) -> None:
    fits = len(out.status)
    patience = PATIENT_STEPS if careful or penalized else HASTY_STEPS
    for fit in range(fits):
        design = x[fit * len(x) // fits]
        data = Data(design, y[fit * len(y) // fits], exposure[fit * len(exposure) // fits])
        out.status[fit] = FAILED
        set_identity(room.recipe)
        if careful or start(data, state, careful) < _WELL_CONDITIONED:
            if not gram_schmidt(design, data.exposure, room.basis, room.recipe, state.step):
                out.status[fit] = RANK_DEFICIENT
                continue
            data = Data(room.basis, data.y, data.exposure)
            start(data, state, careful)
        elif len(warm):
            copy(state.coef, warm[fit * len(warm) // fits])
        update_means(data, state)

        dispersion = out.dispersion[fit]
        estimated = math.isnan(dispersion)
        tally = tally_counts(data.y, tallies)
        if penalized:
            found = firth(data, state, room.padded, room.inverse, patience)
        else:
            first, tolerance = (0.0, CLIMBING) if estimated else (dispersion, TOLERANCE)
            found = newton(data, state, first, tolerance, patience)
            found = found and (careful or not looks_separated(data, state))
        if found and estimated:
            dispersion = best_dispersion(
                data, state, tally, room.probes, any_integer(PATIENT_STEPS)
            )
            found = dispersion >= 0.0 and newton(data, state, dispersion, TOLERANCE, patience)
        if not found:
            continue

        ceiling, deviance, slope = evaluate(data, state, tally, dispersion)
        out.status[fit] = BOUNDARY if estimated and dispersion == 0.0 else OK
        out.loglik[fit] = ceiling - deviance
        out.dispersion[fit] = dispersion
        out.dispersion_variance[fit] = (
            dispersion_variance(data, state, tally, dispersion, slope) if estimated else 0.0
        )
        # At dispersion 0, Newton's last matrix already is the expected information.
        if dispersion > 0.0:
            factor_expected_information(data, state, dispersion)
        combine(out.coef[fit], state.coef, room.recipe)
        whiten(state.factor, room.recipe)
        for j in range(len(design)):
            copy(out.root[fit, j], room.recipe[j])


def fit_batch(
    x: Floats,
    y: Floats,
    exposure: Floats,
    dispersion: Floats,
    *,
    warm: Floats | None = None,
    penalized: bool = False,
    careful: bool = False,
) -> Estimates:
    """One fit for each entry of `dispersion`, which is NaN where it is to be estimated.

    x is (designs, terms, rows), y and exposure are (samples, rows), and `warm` holds starting
    coefficients. An input with fewer entries than there are fits is shared by consecutive ones.
    Unless `careful`, a fit that might be separated is given up early and reported as failed.
    """
    fits, (_, terms, rows) = len(dispersion), x.shape
    out = Estimates(
        np.empty(fits, np.int64),
        np.empty((fits, terms)),
        np.empty((fits, terms, terms)),
        np.array(dispersion, np.float64),
        *np.empty((2, fits)),
    )
    recipe, inverse = np.empty((2, terms, terms))
    room = _Room(np.empty((terms, rows)), recipe, inverse, new_probes(terms), np.empty(rows))
    warm = np.empty((0, terms)) if warm is None else dense(warm)
    workspace = new_iterate(terms, rows), new_tally(rows), room
    _fit_batch(dense(x), dense(y), dense(exposure), warm, penalized, careful, out, *workspace)
    invalid = np.flatnonzero(out.status > BOUNDARY)
    for values in out[1:]:
        values[invalid] = np.nan
    return out
