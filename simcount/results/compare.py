"""Paired differences between two models or two procedures."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from simcount.errors import InputError, suggestion
from simcount.statistics import STATISTICS


def compare(
    result: xr.Dataset,
    statistic: str,
    *,
    model: str | Sequence[str] | None = None,
    procedure: str | Sequence[str] | None = None,
    ratio: bool = False,
) -> xr.Dataset:
    """The first of a pair minus the second, paired within each replicate.

    Every model and procedure sees the same data, so the error of d = first - second, sd(d) over
    the root of the number of replicates, is usually far below either one's own. Replicates in
    which either is undefined are left out. With `ratio`, the result is the geometric mean of
    first / second, where neither is 0. The study must have been run with `keep_replicates = true`.

    >>> import simcount
    >>> result = simcount.run({
    ...     "replications": 200, "keep_replicates": True, "statistics": ["coverage"],
    ...     "truth": {"coefficients": {"Intercept": 3}}, "train": {"rows": 5},
    ...     "models": {"poisson": {"family": "poisson", "formula": "1"}},
    ...     "procedures": {"plugin": "plugin", "integrated": "integrated"},
    ... })
    >>> gain = compare(result, "coverage_exact", procedure=("integrated", "plugin"))
    >>> bool(gain.difference > 10 * gain.difference_mcse)
    True
    """
    if not isinstance(result, xr.Dataset):
        raise InputError("Expected the result of a study. simcount.load opens a stored one.")
    kept = [
        str(name).removesuffix("_replicates")
        for name in result
        if str(name).endswith("_replicates")
    ]
    if not kept:
        raise InputError("A paired comparison needs a study run with keep_replicates = true.")
    if statistic not in kept:
        raise InputError(
            f"The result has no statistic {statistic!r}. {suggestion(statistic, kept)}"
        )
    if statistic in STATISTICS and STATISTICS[statistic].across != "mean":
        raise InputError(f"{statistic} is taken across replicates, so it has no paired difference.")
    values = result[f"{statistic}_replicates"]
    given = {
        dim: labels
        for dim, labels in (("model", model), ("procedure", procedure))
        if labels is not None
    }
    pairs = {
        dim: [labels] * 2 if isinstance(labels, str) else labels for dim, labels in given.items()
    }
    if all(isinstance(labels, str) for labels in given.values()) or {*map(len, pairs.values())} != {
        2
    }:
        raise InputError("Give a pair to compare, such as procedure=('draws', 'plugin').")
    for dim, labels in pairs.items():
        if dim not in values.dims:
            raise InputError(f"{statistic} does not depend on the {dim}.")
        for label in set(labels) - set(values[dim].values):
            raise InputError(
                f"There is no {dim} {label!r}. {suggestion(label, values[dim].values)}"
            )
    first, second = (
        values.sel({dim: labels[side] for dim, labels in pairs.items()}, drop=True)
        for side in (0, 1)
    )
    if ratio:
        if (first < 0).any() or (second < 0).any():
            raise InputError(f"{statistic} takes negative values, so compare it by a difference.")
        first, second = (xr.apply_ufunc(np.log, side.where(side > 0)) for side in (first, second))
    paired = first - second
    used = paired.count("replicate")
    mean = paired.sum("replicate") / used.where(used > 0)
    pairs_used = (used * (used - 1)).where((used > 1) & (abs(mean) < np.inf))
    error = (((paired - mean) ** 2).sum("replicate") / pairs_used) ** 0.5
    if ratio:
        mean = xr.apply_ufunc(np.exp, mean)
        return xr.Dataset({"ratio": mean, "ratio_mcse": mean * error, "ratio_n": used})
    return xr.Dataset({"difference": mean, "difference_mcse": error, "difference_n": used})
