"""The tables of a result."""

import itertools
from collections.abc import Iterator

import xarray as xr

from simcount.report.columns import bare_share, both_samples, column, p_value, plain, tabulate
from simcount.report.table import (
    Table,
    number,
    share,
    with_error,
)
from simcount.results.views import (
    TESTED,
    by_levels,
    is_null,
    is_study,
    own_statistics,
    percent,
    stratum_name,
    varied,
)

_INVALID = ["rank_deficient", "separated", "failed"]


def _errors(result: xr.Dataset) -> str:
    return "Monte Carlo errors in brackets" if is_study(result) else "standard errors in brackets"


def _levels(result: xr.Dataset) -> list[float]:
    return result["level"].values.tolist() if "level" in result.dims else []


def coverage_tables(result: xr.Dataset) -> Iterator[Table]:
    if "coverage" not in result:
        return
    failed = result["fits"].sel(status=_INVALID).sum("status") + result["forecasts_failed"]
    notes = [
        "train is in-sample and test is held out. Counts are whole, so even a true interval covers "
        "more than nominal"
        + (": oracle is what it covers." if is_study(result) else ".")
        + " Randomized coverage, on "
        "test rows, removes that excess, and should equal nominal."
    ]
    for level in _levels(result):
        columns = {
            "nominal": xr.Variable((), f"{100 * level:g}"),
            "oracle": column(result, "coverage_oracle", bare_share, level=level),
            **both_samples(result, "", "coverage", share, level=level),
            "randomized": column(result, "coverage_randomized", share, level=level, sample="test"),
            "width": column(result, "width", plain, level=level, sample="test"),
            "failed": failed.variable.astype(str).astype(object),
        }
        title = f"Coverage of {percent(level)} prediction intervals, in percent, {_errors(result)}"
        yield from tabulate(
            result, f"coverage_{100 * level:g}", title, ["model", "procedure"], columns, notes
        )


def totals_tables(result: xr.Dataset) -> Iterator[Table]:
    columns = {
        "observed test": column(result, "total_observed", plain, sample="test"),
        "predicted test": column(result, "total_predicted", plain, sample="test"),
        **both_samples(result, "ratio", "total_ratio"),
        **both_samples(result, "slope", "calibration_slope"),
    }
    notes = [
        "The ratio is observed over predicted. A calibration slope below 1 means predictions "
        "that are too spread out."
    ]
    yield from tabulate(
        result,
        "totals",
        f"Totals and calibration slope, {_errors(result)}",
        ["model"],
        columns,
        notes,
    )
    for level in _levels(result):
        if is_study(result):
            columns = {
                "coverage": column(result, "total_coverage", share, level=level),
                "width": column(result, "total_width", plain, level=level),
            }
            dims = ["model", "procedure"]
            title = f"Coverage of {percent(level)} intervals for the test rows' total, in percent"
        else:
            names = ("observed", "predicted", "lower", "upper")
            columns = {
                name: column(result, f"fold_{name}", plain, level=level, procedure="integrated")
                for name in names
            }
            dims = ["model", "fold"]
            title = f"Held-out totals, with {percent(level)} prediction intervals (integrated)"
        yield from tabulate(result, f"total_intervals_{100 * level:g}", title, dims, columns)


def group_tables(result: xr.Dataset) -> Iterator[Table]:
    for dim, what in (
        ("group", "groups by predicted mean"),
        ("stratum", f"levels of {stratum_name(result)}"),
    ):
        columns = {
            f"{side} {sample}": column(result, f"{dim}_{side}", style, sample=sample)
            for sample in ("train", "test")
            for side, style in (("observed", with_error), ("predicted", plain))
        }
        yield from tabulate(
            result,
            f"by_{dim}",
            f"Mean counts in {what}, {_errors(result)}",
            ["model", dim],
            columns,
        )


def actual_tables(result: xr.Dataset) -> Iterator[Table]:
    for i, (name, levels) in enumerate(by_levels(result).items(), 1):
        own = result.sel(by_level=list(levels)).transpose("model", "by_level", ...)
        ratio = own["by_observed"] / own["by_expected"]
        parts = [*(own[f"by_{part}"] for part in ("exposure", "observed", "expected")), ratio]
        rows = [
            [model, level, *(number(part.values[m, k]) for part in parts)]
            for m, model in enumerate(own["model"].values.tolist())
            for k, level in enumerate(levels.values())
            if own["by_exposure"].values[m, k] > 0
        ]
        title = f"Actual against expected totals by {name}, held out"
        headers = ["exposure", "actual", "expected", "actual / expected"]
        yield Table(f"actual_expected_{i}", title, ["model", name], headers, rows)


def frequency_tables(result: xr.Dataset) -> Iterator[Table]:
    if "frequency_observed" in result:
        columns = {"observed": column(result, "frequency_observed", sample="test")}
        for procedure in result["procedure"].values.tolist():
            columns[f"expected: {procedure}"] = column(
                result, "frequency_expected", plain, sample="test", procedure=procedure
            )
        yield from tabulate(
            result,
            "frequencies",
            f"Held-out rows by their count, {_errors(result)}",
            ["model", "category"],
            columns,
        )


def score_tables(result: xr.Dataset) -> Iterator[Table]:
    columns = both_samples(result, "log", "log_score") | {
        f"{name} test": column(result, name, sample="test") for name in ("rps", "dss")
    }
    notes = ["Lower is better: log score, ranked probability score and Dawid-Sebastiani score."]
    yield from tabulate(
        result, "scores", f"Scores, {_errors(result)}", ["model", "procedure"], columns, notes
    )


def rejection_tables(result: xr.Dataset) -> Iterator[Table]:
    if not is_study(result):
        columns = both_samples(result, "p", "p_value", p_value) | {
            "z test": column(result, "z_score", lambda z, _: f"{z:.1f}", sample="test")
        }
        notes = ["z is positive where the data have more than the model expects."]
        yield from tabulate(result, "tests", "Calibration tests", ["model", "test"], columns, notes)
        return
    for level in _levels(result):
        title = (
            f"How often each test rejects at {percent(1 - level)}, in percent, {_errors(result)}"
        )
        yield from tabulate(
            result,
            f"tests_{100 * level:g}",
            title,
            ["model", "test"],
            both_samples(result, "", "rejection_rate", share, level=level),
        )


def limit_tables(result: xr.Dataset) -> Iterator[Table]:
    for level in _levels(result):
        columns = both_samples(result, "", "limit_coverage", share, level=level)
        columns["randomized"] = column(
            result, "limit_coverage_randomized", share, level=level, sample="test"
        )
        title = (
            f"Coverage of one-sided {percent(level)} upper limits, in percent, {_errors(result)}"
        )
        yield from tabulate(
            result, f"limits_{100 * level:g}", title, ["model", "procedure"], columns
        )


def coefficient_tables(result: xr.Dataset) -> Iterator[Table]:
    columns = {
        "estimate": column(result, "coefficient", plain),
        "se": column(result, "coefficient_se", plain),
    }
    columns |= {
        name.replace("_", " "): column(result, name)
        for name in ("bias", "rmse", "empirical_se", "model_se")
    }
    for level in _levels(result):
        columns[f"{percent(level)} coverage"] = column(result, "coef_coverage", share, level=level)
    yield from tabulate(
        result,
        "coefficients",
        f"Coefficients, {_errors(result)}" if is_study(result) else "Coefficients",
        ["model", "term"],
        columns,
    )


def power_tables(result: xr.Dataset) -> Iterator[Table]:
    for (name, dim), level in itertools.product(TESTED.items(), _levels(result)):
        if name not in result:
            continue
        null, nominal = is_null(result, name), percent(1 - level)
        columns = {"true value": column(result, "true_coefficient", plain)} if dim == "term" else {}
        for header, kept in (("size", null), ("power", ~null)):
            part = result.assign({name: result[name].where(kept)})
            columns[header] = column(part, name, share, level=level)
        if dim == "term":
            for side in ("below", "above"):
                columns[f"{side} 0"] = column(result, f"power_{side}", share, level=level)
        tests = "tests that a coefficient is 0" if dim == "term" else "joint tests"
        title = f"Size and power of {nominal} {tests}, in percent, {_errors(result)}"
        notes = ["Both are how often the test rejects: its size where the truth is known to be 0."]
        yield from tabulate(
            result, f"{name}_{100 * level:g}", title, ["model", dim], columns, notes
        )


def mean_tables(result: xr.Dataset) -> Iterator[Table]:
    columns = {
        f"{percent(level)} intervals for the mean": column(
            result, "mean_coverage", share, level=level
        )
        for level in _levels(result)
    }
    columns |= {
        f"{name} of 1/size": column(result, f"dispersion_{name}") for name in ("bias", "rmse")
    }
    title = f"Coverage of the mean in percent, and errors of the dispersion, {_errors(result)}"
    yield from tabulate(result, "mean_and_dispersion", title, ["model"], columns)


def own_tables(result: xr.Dataset) -> Iterator[Table]:
    for name in own_statistics(result):
        yield from tabulate(
            result,
            f"own_{name}",
            f"{name}, {_errors(result)}",
            ["model", "procedure"],
            both_samples(result, name, name),
            [result[name].attrs["description"]],
        )


def precision_tables(result: xr.Dataset) -> Iterator[Table]:
    columns = {
        "replicates": column(result, "replicates_run", plain),
        "hit the cap": column(result, "hit_cap", lambda capped, _: "yes" if capped else "no"),
    }
    yield from tabulate(result, "precision", "Replicates that the precision took", [], columns)


def fit_tables(result: xr.Dataset) -> Iterator[Table]:
    columns = {
        status: column(result, "fits", plain, status=status)
        for status in result["status"].values.tolist()
    }
    for name in ("forecasts_failed", "refits_dropped"):
        for procedure in result["procedure"].values.tolist():
            if name in result and result[name].sel(procedure=procedure).any():
                columns[f"{name.replace('_', ' ')}: {procedure}"] = column(
                    result, name, plain, procedure=procedure
                )
    notes = [
        "ok and boundary (size = inf) are valid fits. The rest are left out of that model's "
        "figures, and never redrawn."
    ]
    yield from tabulate(result, "fits", "Fits by status", ["model"], columns, notes)


_EVERY_KIND = (
    coverage_tables,
    totals_tables,
    actual_tables,
    group_tables,
    frequency_tables,
    score_tables,
    rejection_tables,
    limit_tables,
    coefficient_tables,
    power_tables,
    mean_tables,
    own_tables,
    precision_tables,
    fit_tables,
)


def every_table(result: xr.Dataset) -> Iterator[Table]:
    for kind in _EVERY_KIND:
        yield from kind(result)


def first_cells(result: xr.Dataset, most: int) -> xr.Dataset:
    """A leading corner of the grid, so that a huge study is not formatted only to be cut."""
    for dim in reversed(varied(result)):
        result = result.isel({dim: slice(max(most, 1))})
        most //= result.sizes[dim]
    return result
