"""Why a model with a zero part, or with a size that follows its mean, has no estimate."""

from collections.abc import Sequence

import numpy as np

from simcount.arrays import Bools, Floats
from simcount.errors import FitError, counted, listing
from simcount.kernels.fitting.basis import dependencies
from simcount.kernels.fitting.batch import BOUNDARY, RANK_DEFICIENT, SEPARATED
from simcount.kernels.joint.batch import CERTAIN_ZEROS, UNBOUNDED, Peaks
from simcount.kernels.joint.terms import HURDLE, Likelihood, Samples
from simcount.models.existence import find_separation, involved, why_no_estimate

_HUGE = 1e5


def confirm_existence(peaks: Peaks, samples: Samples, model: Likelihood) -> None:
    """Test exactly where a count is huge, since rounding can then halt a mean's fall to 0."""
    for fit in np.flatnonzero((peaks.status <= BOUNDARY) & (samples.y.max(axis=1) > _HUGE)):
        x, _, y, exposure, _ = (
            values[fit * len(values) // len(peaks.status)] for values in samples
        )
        used = exposure > 0
        if model.zero_part == HURDLE and model.power == 2:
            y, used = y - 1, y > 0
        if find_separation(x, y, used):
            peaks.status[fit] = SEPARATED


def _subject(terms: Sequence[str]) -> str:
    return f"the term {terms[0]!r}" if len(terms) == 1 else f"a combination of {listing(terms)}"


def _runaway(root: Floats, design: Floats, names: Sequence[str]) -> tuple[str, Bools]:
    """The terms that have no finite estimate, and the rows that they move."""
    reach = (root**2).sum(axis=0) * np.abs(design).max(axis=1) ** 2
    terms = [
        name for name, far in zip(names, reach >= min(UNBOUNDED, reach.max()), strict=True) if far
    ]
    return _subject(terms), ((root @ design) ** 2).sum(axis=0) > UNBOUNDED


def _in_zero_part(peak: Peaks, sample: Samples, model: Likelihood, names: Sequence[str]) -> str:
    terms, z, y = sample.x.shape[1], sample.z[0], sample.y[0]
    who, moved = _runaway(peak.root[0, :-1, terms:-1], z, names[terms:])
    certain = moved & (peak.coef[0, terms:] @ z + sample.zero_offset[0] > 0) & (y == 0)
    key = "hurdle" if model.zero_part == HURDLE else "zero_inflation"
    rows = counted(int((certain & (sample.exposure[0] > 0)).sum()), "row")
    return (
        f"Separation in the zero part: {who} singles out {rows} with only zeros, which the best "
        "fit makes certain, so no finite estimate exists. Merge levels, or give "
        f"{key} fewer terms, such as '1'."
    )


def _in_count_part(peak: Peaks, sample: Samples, model: Likelihood, names: Sequence[str]) -> str:
    x, y, used = sample.x[0], sample.y[0], sample.exposure[0] > 0
    fix = "so no finite estimate exists. Drop those rows, or merge levels."
    if found := find_separation(x, y, used):
        who = _subject(involved(found.direction, x[:, used], names))
        rows = counted(int(found.rows.sum()), "row")
        return f"{who} singles out {rows} whose counts are all zero, {fix}"
    unseen, null_vectors = dependencies(x, used & (y > 0))
    if unseen.any():
        who = _subject(involved(null_vectors[0], x[:, used], names))
        return f"the positive counts say nothing about {who}, {fix}"
    who, moved = _runaway(peak.root[0, :-1, : len(x)], x, names)
    if model.zero_part == HURDLE:
        rows = counted(int((moved & (y > 0)).sum()), "positive count")
        return f"{who} singles out {rows}, none above 1, {fix} Or fit without the hurdle."
    return f"{who} runs to infinity, {fix}"


def why_no_peak(
    status: int, peak: Peaks, sample: Samples, model: Likelihood, names: Sequence[str]
) -> FitError:
    """The error for one data set whose fit is not valid. `names` has both parts' terms."""
    x, y, used = sample.x[0], sample.y[0], sample.exposure[0] > 0
    if status == RANK_DEFICIENT and not dependencies(x, used)[0].any():
        return why_no_estimate(status, sample.z[0], y, used, names[len(x) :])
    if status != SEPARATED or not y.any():
        return why_no_estimate(status, x, y, used, names[: len(x)])
    if peak.limits[0] & CERTAIN_ZEROS:
        return FitError(_in_zero_part(peak, sample, model, names), "separated")
    cause = _in_count_part(peak, sample, model, names[: len(x)])
    return FitError(f"Separation in the count part: {cause}", "separated")
