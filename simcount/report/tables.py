"""The tables of a result. Each column is one variable, at one place in its other dimensions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from simcount.report.table import (
    BY_CONSTRUCTION_MARK,
    MEDIAN_MARK,
    MISSING,
    Table,
    number,
    share,
    with_error,
)
from simcount.results.views import (
    category_names,
    dominated,
    holds_by_construction,
    is_study,
    label,
    percent,
    varied,
)

_MARKS = {
    BY_CONSTRUCTION_MARK: "* Passes by construction: fitting makes it so, whatever the data.",
    MEDIAN_MARK: "m The median, because a single replicate supplies over a tenth of the sum.",
}
_INVALID = ["rank_deficient", "separated", "failed"]
Format = Callable[[float, float], str]


def _plain(value: float, error: float) -> str:
    return number(value)


def _bare_share(value: float, error: float) -> str:
    return share(value)


def _p(value: float, error: float) -> str:
    return "<0.001" if value < 0.001 else MISSING if np.isnan(value) else f"{value:.3f}"


def _texts(
    result: xr.Dataset, name: str, style: Format = with_error, **place: Any
) -> xr.DataArray | None:
    """A variable's figures as text, with their marks."""
    if name not in result:
        return None
    value = result[name]
    error = result.get(f"{name}_mcse", xr.full_like(value, np.nan, float))
    marks = xr.where(holds_by_construction(value), f" {BY_CONSTRUCTION_MARK}", "")
    if (heavy := dominated(result, name)).any():
        value, error = (
            result[f"{name}_median"].where(heavy, value),
            result[f"{name}_median_mcse"].where(heavy, error),
        )
        marks = xr.where(heavy, f" {MEDIAN_MARK}", marks)
    place = {dim: at for dim, at in place.items() if dim in value.dims}
    value, error, marks = (
        part.sel(place, drop=True).transpose(*(d for d in result[name].dims if d not in place))
        for part in (value, error, marks)
    )
    cells = zip(
        value.values.ravel().tolist(),
        error.values.ravel().tolist(),
        marks.values.ravel().tolist(),
        strict=True,
    )
    texts = [
        MISSING if np.isnan(figure) else style(figure, its_error) + mark
        for figure, its_error, mark in cells
    ]
    return value.copy(data=np.array(texts, object).reshape(value.shape))


def _table(
    result: xr.Dataset,
    name: str,
    title: str,
    dims: Sequence[str],
    columns: Mapping[str, xr.DataArray | None],
    notes: Sequence[str] = (),
) -> Iterator[Table]:
    """Yields the table, without its empty rows and columns, unless nothing is left."""
    present = {
        header: column
        for header, column in columns.items()
        if column is not None and (column != MISSING).any()
    }
    if not present:
        return
    dims = [*varied(result), *dims]
    frame = xr.DataArray(
        np.zeros([result.sizes[dim] for dim in dims]), {dim: result[dim] for dim in dims}, dims
    )
    body = np.stack(
        [
            column.broadcast_like(frame).transpose(*dims).values.ravel()
            for column in present.values()
        ],
        axis=1,
    )
    names = {dim: [*map(label, result[dim].values.tolist())] for dim in dims}
    if "category" in names:
        names["category"] = category_names(result["category"].values.tolist())
    rows = [
        [names[dim][i] for dim, i in zip(dims, place, strict=True)] + cells
        for place, cells in zip(np.ndindex(frame.shape), body.tolist(), strict=True)
        if set(cells) != {MISSING}
    ]
    used = [
        note
        for mark, note in _MARKS.items()
        if any(cell.endswith(f" {mark}") for cell in body.ravel())
    ]
    yield Table(name, title, dims, list(present), rows, [*notes, *used])


def _both(
    result: xr.Dataset, header: str, name: str, style: Format = with_error, **place: Any
) -> dict[str, xr.DataArray | None]:
    return {
        f"{header} {sample}".strip(): _texts(result, name, style, sample=sample, **place)
        for sample in ("train", "test")
    }


def _errors(result: xr.Dataset) -> str:
    return "Monte Carlo errors in brackets" if is_study(result) else "standard errors in brackets"


def _levels(result: xr.Dataset) -> list[float]:
    return result["level"].values.tolist() if "level" in result.dims else []


def coverage_tables(result: xr.Dataset) -> Iterator[Table]:
    failed = result["fits"].sel(status=_INVALID).sum("status") + result["forecasts_failed"]
    notes = [
        "train is in-sample and test is held out. Counts are whole, so even a true interval covers "
        "more than nominal"
        + (": oracle is what it covers." if is_study(result) else ".")
        + " Randomized coverage, on "
        "test rows, removes that excess, and should equal nominal."
    ]
    for level in _levels(result) if "coverage" in result else ():
        columns = {
            "nominal": xr.DataArray(f"{100 * level:g}"),
            "oracle": _texts(result, "coverage_oracle", _bare_share, level=level),
            **_both(result, "", "coverage", share, level=level),
            "randomized": _texts(result, "coverage_randomized", share, level=level, sample="test"),
            "width": _texts(result, "width", _plain, level=level, sample="test"),
            "failed": failed.astype(str).astype(object),
        }
        title = f"Coverage of {percent(level)} prediction intervals, in percent, {_errors(result)}"
        yield from _table(
            result, f"coverage_{100 * level:g}", title, ["model", "procedure"], columns, notes
        )


def totals_tables(result: xr.Dataset) -> Iterator[Table]:
    columns = {
        "observed test": _texts(result, "total_observed", _plain, sample="test"),
        "predicted test": _texts(result, "total_predicted", _plain, sample="test"),
        **_both(result, "ratio", "total_ratio"),
        **_both(result, "slope", "calibration_slope"),
    }
    notes = [
        "The ratio is observed over predicted. A calibration slope below 1 means predictions that are too spread out."
    ]
    yield from _table(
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
                "coverage": _texts(result, "total_coverage", share, level=level),
                "width": _texts(result, "total_width", _plain, level=level),
            }
            dims, title = (
                ["model", "procedure"],
                f"Coverage of {percent(level)} intervals for the test rows' total, in percent",
            )
        else:
            names = ("observed", "predicted", "lower", "upper")
            columns = {
                name: _texts(result, f"fold_{name}", _plain, level=level, procedure="integrated")
                for name in names
            }
            dims, title = (
                ["model", "fold"],
                f"Held-out totals, with {percent(level)} prediction intervals (integrated)",
            )
        yield from _table(result, f"total_intervals_{100 * level:g}", title, dims, columns)


def group_tables(result: xr.Dataset) -> Iterator[Table]:
    for dim, what in (
        ("group", "groups by predicted mean"),
        ("stratum", "levels of the chosen covariate"),
    ):
        columns = {
            f"{side} {sample}": _texts(result, f"{dim}_{side}", style, sample=sample)
            for sample in ("train", "test")
            for side, style in (("observed", with_error), ("predicted", _plain))
        }
        yield from _table(
            result,
            f"by_{dim}",
            f"Mean counts in {what}, {_errors(result)}",
            ["model", dim],
            columns,
        )


def frequency_tables(result: xr.Dataset) -> Iterator[Table]:
    if "frequency_observed" in result:
        columns = {"observed": _texts(result, "frequency_observed", sample="test")}
        for procedure in result["procedure"].values.tolist():
            columns[f"expected: {procedure}"] = _texts(
                result, "frequency_expected", _plain, sample="test", procedure=procedure
            )
        yield from _table(
            result,
            "frequencies",
            f"Held-out rows by their count, {_errors(result)}",
            ["model", "category"],
            columns,
        )


def score_tables(result: xr.Dataset) -> Iterator[Table]:
    columns = _both(result, "log", "log_score") | {
        f"{name} test": _texts(result, name, sample="test") for name in ("rps", "dss")
    }
    notes = ["Lower is better: log score, ranked probability score and Dawid-Sebastiani score."]
    yield from _table(
        result, "scores", f"Scores, {_errors(result)}", ["model", "procedure"], columns, notes
    )


def rejection_tables(result: xr.Dataset) -> Iterator[Table]:
    if not is_study(result):
        columns = _both(result, "p", "p_value", _p) | {
            "z test": _texts(result, "z_score", lambda z, _: f"{z:.1f}", sample="test")
        }
        notes = ["z is positive where the data have more than the model expects."]
        yield from _table(result, "tests", "Calibration tests", ["model", "test"], columns, notes)
        return
    for level in _levels(result):
        title = (
            f"How often each test rejects at {percent(1 - level)}, in percent, {_errors(result)}"
        )
        yield from _table(
            result,
            f"tests_{100 * level:g}",
            title,
            ["model", "test"],
            _both(result, "", "rejection_rate", share, level=level),
        )


def limit_tables(result: xr.Dataset) -> Iterator[Table]:
    for level in _levels(result):
        columns = _both(result, "", "limit_coverage", share, level=level)
        columns["randomized"] = _texts(
            result, "limit_coverage_randomized", share, level=level, sample="test"
        )
        title = (
            f"Coverage of one-sided {percent(level)} upper limits, in percent, {_errors(result)}"
        )
        yield from _table(result, f"limits_{100 * level:g}", title, ["model", "procedure"], columns)


def coefficient_tables(result: xr.Dataset) -> Iterator[Table]:
    columns = {
        "estimate": _texts(result, "coefficient", _plain),
        "se": _texts(result, "coefficient_se", _plain),
    }
    columns |= {
        name.replace("_", " "): _texts(result, name)
        for name in ("bias", "empirical_se", "model_se")
    }
    for level in _levels(result):
        columns[f"{percent(level)} Wald coverage"] = _texts(
            result, "coef_coverage", share, level=level
        )
    yield from _table(
        result,
        "coefficients",
        "Coefficients" + f", {_errors(result)}" * is_study(result),
        ["model", "term"],
        columns,
    )


def fit_tables(result: xr.Dataset) -> Iterator[Table]:
    columns = {
        status: _texts(result, "fits", _plain, status=status)
        for status in result["status"].values.tolist()
    }
    for name in ("forecasts_failed", "refits_dropped"):
        for procedure in result["procedure"].values.tolist() if name in result else ():
            if result[name].sel(procedure=procedure).any():
                columns[f"{name.replace('_', ' ')}: {procedure}"] = _texts(
                    result, name, _plain, procedure=procedure
                )
    notes = [
        "ok and boundary (size = inf) are valid fits. The rest are left out of that model's figures, and never redrawn."
    ]
    yield from _table(result, "fits", "Fits by status", ["model"], columns, notes)


EVERY_KIND = (
    coverage_tables,
    totals_tables,
    group_tables,
    frequency_tables,
    score_tables,
    rejection_tables,
    limit_tables,
    coefficient_tables,
)


def first_cells(result: xr.Dataset, most: int) -> xr.Dataset:
    """A leading corner of the grid, so that a huge study is not formatted only to be cut."""
    for dim in reversed(varied(result)):
        result = result.isel({dim: slice(max(most, 1))})
        most //= result.sizes[dim]
    return result
