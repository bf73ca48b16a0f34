"""Paired comparisons of two models or two procedures."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from simcount.errors import InputError, listing, refuse_unknown, suggestion
from simcount.statistics import STATISTICS


def _mean(values: xr.DataArray) -> xr.DataArray:
    used = values.count("replicate")
    return values.sum("replicate") / used.where(used > 0)


def _error_of_mean(values: xr.DataArray) -> xr.DataArray:
    used, mean = values.count("replicate"), _mean(values)
    pairs = (used * (used - 1)).where((used > 1) & (abs(mean) < np.inf))
    return (((values - mean) ** 2).sum("replicate") / pairs) ** 0.5


def _of_means(first: xr.DataArray, second: xr.DataArray, ratio: bool) -> dict[str, xr.DataArray]:
    if ratio:
        first, second = (xr.apply_ufunc(np.log, side.where(side > 0)) for side in (first, second))
    paired = first - second
    mean, error, used = _mean(paired), _error_of_mean(paired), paired.count("replicate")
    if ratio:
        mean = xr.apply_ufunc(np.exp, mean)
        return {"ratio": mean, "ratio_mcse": mean * error, "ratio_n": used}
    return {"difference": mean, "difference_mcse": error, "difference_n": used}


def _of_spreads(
    first: xr.DataArray, second: xr.DataArray, ratio: bool, centred: bool
) -> dict[str, xr.DataArray]:
    """Of standard deviations if `centred`, or else of root mean squares, by the delta method."""
    both = first.notnull() & second.notnull()
    sides, used = [side.where(both) for side in (first, second)], both.sum("replicate")
    squares = [side**2 for side in sides]
    if centred:
        squares = [(side - _mean(side)) ** 2 * used / (used - 1).where(used > 1) for side in sides]
    one, other = (_mean(square) ** 0.5 for square in squares)
    # What each replicate adds to the log of each spread.
    to_one, to_other = (square / (2 * _mean(square)) for square in squares)
    log_error = _error_of_mean(to_one - to_other)
    found = {"difference": (one - other, _error_of_mean(one * to_one - other * to_other))}
    if ratio:
        found = {"ratio": (one / other, one / other * log_error)}
    if centred:
        found["relative_precision"] = (other / one) ** 2, 2 * (other / one) ** 2 * log_error
    return {
        f"{name}{twin}": values
        for name, (value, error) in found.items()
        for twin, values in (("", value), ("_mcse", error), ("_n", used))
    }


Labels = str | Sequence[str] | None


def _variables_ending(result: xr.Dataset, suffix: str) -> list[str]:
    return [str(name).removesuffix(suffix) for name in result if str(name).endswith(suffix)]


def _sides(
    values: xr.DataArray, statistic: str, model: Labels, procedure: Labels
) -> list[dict[str, str]]:
    """Where the first and the second of the pair lie."""
    given = {
        dim: labels
        for dim, labels in (("model", model), ("procedure", procedure))
        if labels is not None
    }
    pairs = {
        dim: [labels] * 2 if isinstance(labels, str) else labels for dim, labels in given.items()
    }
    has_a_pair = any(not isinstance(labels, str) for labels in given.values())
    if not has_a_pair or any(len(labels) != 2 for labels in pairs.values()):
        raise InputError("Give a pair to compare, such as procedure=('draws', 'plugin').")
    for dim, labels in pairs.items():
        if dim not in values.dims:
            raise InputError(f"{statistic} does not depend on the {dim}.")
        refuse_unknown(labels, values[dim].values.tolist(), f"There is no {dim}")
    return [{dim: labels[side] for dim, labels in pairs.items()} for side in (0, 1)]


def _of_a_check(
    result: xr.Dataset, statistic: str, model: Labels, procedure: Labels, ratio: bool
) -> xr.Dataset:
    scores = _variables_ending(result, "_paired_mcse")
    if statistic not in scores or ratio:
        raise InputError(
            f"A check is compared by the difference in a held-out score: {listing(scores)}."
        )
    values, errors = (
        result[statistic].sel(sample="test", drop=True),
        result[f"{statistic}_paired_mcse"],
    )
    first, second = _sides(values, statistic, model, procedure)
    others = {f"other_{dim}": second.get(dim, values[dim]) for dim in ("model", "procedure")}
    difference = values.sel(first, drop=True) - values.sel(second, drop=True)
    error = errors.sel(first | others).reset_coords(drop=True)
    rows = result["rows"].sel(sample="test", drop=True)
    return xr.Dataset({"difference": difference, "difference_mcse": error, "difference_n": rows})


def compare(
    result: xr.Dataset,
    statistic: str,
    *,
    model: Labels = None,
    procedure: Labels = None,
    ratio: bool = False,
) -> xr.Dataset:
    """The first of a pair minus the second, paired within each replicate.

    Every model and procedure sees the same data, so the error of d = first - second, sd(d) over
    the root of the number of replicates, is usually far below either one's own. Replicates in
    which either is undefined are left out. With `ratio`, the result is the geometric mean of
    first / second, where neither is 0. The study must have been run with `keep_replicates = true`.

    A check is compared in its held-out `log_score`, `rps` or `dss`, paired within each row.

    A spread, such as `rmse` or `empirical_se`, is compared as a whole, with its error by the delta
    method. `empirical_se` also gives `relative_precision`, the second's variance over the first's.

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
    if result.attrs.get("kind") == "check":
        return _of_a_check(result, statistic, model, procedure, ratio)
    kept = _variables_ending(result, "_replicates")
    if not kept:
        raise InputError("A paired comparison needs a study run with keep_replicates = true.")
    if statistic not in kept:
        raise InputError(
            f"The result has no statistic {statistic!r}. {suggestion(statistic, kept)}"
        )
    values = result[f"{statistic}_replicates"]
    first, second = (
        values.sel(side, drop=True) for side in _sides(values, statistic, model, procedure)
    )
    across = STATISTICS[statistic].across if statistic in STATISTICS else "mean"
    if across != "mean":
        return xr.Dataset(_of_spreads(first, second, ratio, centred=across == "sd"))
    if ratio and ((first < 0).any() or (second < 0).any()):
        raise InputError(f"{statistic} takes negative values, so compare it by a difference.")
    return xr.Dataset(_of_means(first, second, ratio))
