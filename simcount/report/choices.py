"""What a reader of a report sees first: which cell, model, procedure, level and figure."""

import contextlib
from collections.abc import Mapping
from typing import Any

import xarray as xr

from simcount.errors import InputError, listing, refuse_unknown
from simcount.plot.chart import Place
from simcount.plot.selection import usual_place
from simcount.report.figures import Captioned
from simcount.report.overview import main_procedure
from simcount.report.sentences import NOTE
from simcount.results.findings import stored_findings
from simcount.results.standings import standings
from simcount.results.views import (
    cell_name,
    is_study,
    label,
    main_level,
    own_statistics,
    replicates_run,
    varied,
)

# The figure that shows a fault of each kind, unless there is one of the fault's own column.
_SHOWN_BY = {
    "slope": "lift",
    "zeros": "rootogram",
    "frequencies": "rootogram",
    "influential": "qq",
}


def _value(result: xr.Dataset, dim: str, given: Any) -> Any:
    values = result[dim].values.tolist()
    readings = [given]
    with contextlib.suppress(ValueError):
        readings.append(float(given))
    exact = [value for value in values if value in readings]
    if not (found := exact or [value for value in values if label(value) == given]):
        raise InputError(
            f"--cell: {dim} is never {given!r}. It takes {listing(map(label, values))}."
        )
    return found[0]


def _usual_procedure(result: xr.Dataset) -> str:
    if "recommended" in result.attrs:
        return main_procedure(result, result.attrs["recommended"])
    labels = result["procedure"].values.tolist()
    if is_study(result) and "coverage" in result:
        ranked = standings(result, main_level(result))
        labels = [one.procedure for one in ranked if one.lowest["randomized"]][:1] or labels
    return "integrated" if "integrated" in labels else labels[0]


def first_seen(result: xr.Dataset, chosen: Mapping[str, Any]) -> Place:
    """What is not chosen is the cell furthest off, and the procedure and model recommended."""
    known = [dim for dim in (*varied(result), "model", "procedure", "level") if dim in result.dims]
    refuse_unknown(chosen, known, "--cell: there is no setting")
    given = {dim: _value(result, dim, value) for dim, value in chosen.items()}
    part = result.sel({dim: [value] for dim, value in given.items()})
    if is_study(result) and not replicates_run(part).any():
        raise InputError(f"--cell: the study excludes {cell_name(given)}.")
    at = usual_place(part) | {"procedure": _usual_procedure(result)}
    if "recommended" in result.attrs:
        at["model"] = result.attrs["recommended"]
    return at | given


def leading_first(result: xr.Dataset, drawn: list[Captioned]) -> list[Captioned]:
    """The figure that shows the answer."""
    if is_study(result):
        names = [f"own_{name}" for name in own_statistics(result)]
        leading = [one for one in drawn if one.name in names and "coverage" not in result]
    else:
        model = result.attrs.get("recommended", result["model"].values[0])
        found, leading = stored_findings(result), []
        for fault in found[(found["model"] == model) & (found["kind"] != NOTE)][:1].itertuples():
            column = str(fault.subject).partition(" = ")[0]
            leading = [one for one in drawn if one.subject and one.subject == column]
            leading += [one for one in drawn if one.name == _SHOWN_BY.get(str(fault.kind))]
    return sorted(drawn, key=lambda one: not leading or one is not leading[0])
