"""Is a model calibrated on the user's own data, in-sample and held out?"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from simcount.analysis.assess import ON_REAL_DATA, real_data_variables
from simcount.analysis.candidates import Candidates, candidate_models
from simcount.analysis.crossval import CrossValidation
from simcount.analysis.describe import describe, notes
from simcount.analysis.folds import HoldOut
from simcount.analysis.observed import Roles
from simcount.analysis.shift import shifts
from simcount.arrays import Floats
from simcount.config.models import BuiltIn, Custom, parse_procedure
from simcount.config.schema import checked
from simcount.config.settings import SAMPLES, Measures
from simcount.data.arguments import refuse_unless_names
from simcount.data.columns import CONDITION_LEVELS, Labels, digest_of
from simcount.data.design import Design
from simcount.data.frames import as_frame, is_boolean
from simcount.data.strata import strata_of
from simcount.errors import InputError
from simcount.kernels.fitting.batch import STATUSES
from simcount.results.dataset import labelled, mark_by_construction
from simcount.statistics import chosen
from simcount.statistics.declare import Needs
from simcount.statistics.evaluate import Coordinates, Ledger, by_construction, own_coordinates

Procedures = str | Sequence[Any] | Mapping[str, Any]
_ALWAYS = ("plugin", "integrated")
_MOST_SINGLE_COUNTS = 12
_EDGE_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)


def _categories_for(counts: Floats) -> list[int]:
    """Every count while they are few; otherwise 0, and edges that share out the rest."""
    edges = np.quantile(counts, _EDGE_SHARES, method="higher").astype(int).tolist()
    if edges[-1] <= _MOST_SINGLE_COUNTS:
        return list(range(max(edges[-1], 2) + 1))
    # Round edges read better, and a test would be misled by one that sits on an observed count.
    units = [10 ** (len(str(high - low)) - 1) for low, high in itertools.pairwise([0, *edges])]
    return sorted({0, 1, *(edge - edge % unit for edge, unit in zip(edges, units, strict=True))})


def _procedures(given: Procedures) -> dict[str, BuiltIn]:
    given = [given] if isinstance(given, str) else given
    entries = given.items() if isinstance(given, Mapping) else [("", entry) for entry in given]
    specs: dict[str, BuiltIn] = {}
    for label, entry in [*zip(_ALWAYS, _ALWAYS, strict=True), *entries]:
        if isinstance(spec := parse_procedure(entry), Custom):
            raise InputError("check takes only built-in procedures. Use assess for your own.")
        if specs.setdefault(label or spec.kind, spec) != spec:
            raise InputError(
                f"Two procedures are labelled {label or spec.kind!r}. "
                "Give a dict with a label for each."
            )
    return specs


def _add_gaps(result: xr.Dataset, ledger: Ledger) -> None:
    for name in (entry.name for entry in ledger.statistics if entry.gap):
        train, test = (result[name].sel(sample=sample, drop=True) for sample in SAMPLES)
        error = (result[f"{name}_mcse"] ** 2).sum("sample", skipna=False) ** 0.5
        result[f"{name}_gap"], result[f"{name}_gap_mcse"] = test - train, error
        result[f"{name}_gap"].attrs = {"description": f"{name} held out minus in-sample."}
        about = "Its standard error, as if the two were independent."
        result[f"{name}_gap_mcse"].attrs = {"description": about}


def _drop_errors_that_hold_the_fit_fixed(result: xr.Dataset) -> None:
    """Under random folds the fit moves with the very rows that it is judged on.

    An error over rows is then several times too large or too small, except for the counts
    themselves and for proper scores, which are level in the fit at its best.
    """
    for name, variable in result.items():
        figure = str(name).removesuffix("_mcse")
        if figure != name and not figure.endswith(("_observed", "_score", "rps", "dss")):
            variable.values[...] = np.nan


def _certain_checks(validation: CrossValidation) -> Iterator[tuple[str, dict[str, str]]]:
    for label, options in validation.models.items():
        for name, place in by_construction(options, validation.design.spans_constant):
            yield name, place | {"model": label, "sample": "train"}
            # Each fold's error in the total is undone by the others'.
            if name == "total_ratio" and validation.scheme.crossed:
                yield name, {"model": label, "sample": "test"}


def run_check(
    formula: str,
    data: Any,
    exposure: str | None,
    hold_out: HoldOut,
    measuring: dict[str, Any],
    procedures: Procedures = (),
    candidates: Candidates | None = None,
) -> tuple[xr.Dataset, CrossValidation]:
    """`measuring` holds keys of `Measures`. See `simcount.check` for the rest."""
    refuse_unless_names(exposure=exposure, by=measuring.get("by"))
    frame, specs = as_frame(data), _procedures(procedures)
    measures = checked(Measures, measuring | {"statistics": ON_REAL_DATA})
    cluster, by = hold_out.cluster, measures.by
    given = formula, frame.columns, exposure, cluster, [hold_out.split], partial(is_boolean, frame)
    models = candidate_models(candidates, Roles.parse(*given).formula, exposure, cluster)
    roles = Roles.parse(*given, models.values())
    if roles.formula.outcome and by in roles.formula.outcome.variables:
        raise InputError(
            f"{by!r} is the outcome. Grouped by it, even a true model over-predicts the low counts "
            "and under-predicts the high. Report by another column."
        )
    observed, scheme = hold_out.arrange(roles, frame, by)
    if "categories" not in measures.model_fields_set:
        edges = _categories_for(observed.y[0, scheme.training])
        measures = measures.model_copy(update={"categories": edges})
    strata = strata_of(observed.columns[by], by, measures.groups) if by else None
    if strata and is_boolean(frame, str(by)):
        words = dict(zip("01", CONDITION_LEVELS, strict=True))
        strata = Labels(strata.codes, tuple(words.get(level, level) for level in strata.levels))
    design = Design.plan(roles.formula, observed.columns)
    designs = {
        label: Design.plan(own, observed.columns) if own.zero else design
        for label, own in zip(models, roles.variants, strict=True)
    }
    validation = CrossValidation(
        design, designs, observed, scheme, models, specs, cluster, hold_out.seed
    )

    coordinates: Coordinates = {
        **own_coordinates(measures),
        "model": list(models),
        "procedure": list(specs),
        "sample": list(SAMPLES),
        "stratum": list(strata.levels) if strata else [],
        "term": validation.term_names,
        "status": list(STATUSES),
        "fold": list(range(1, len(validation.parts["test"]) + 1)),
    }
    ledger = Ledger(chosen(measures, Needs.TRUTH), coordinates, 1, with_errors=True)
    validation.measure(ledger, measures, strata)
    config = {
        "formula": formula,
        "exposure": exposure,
        "held_out": scheme.description,
        "cluster": cluster,
        "seed": hold_out.seed,
        **measures.model_dump(),
        "models": {
            label: model.model_dump(exclude_defaults=True) for label, model in models.items()
        },
        "procedures": {label: spec.model_dump() for label, spec in specs.items()},
        "data": digest_of(observed.columns),
    }
    moved = () if scheme.crossed else shifts(observed.columns, roles.predictors, scheme.folds)
    result = labelled(
        real_data_variables(ledger) | describe(validation, len(measures.levels)),
        coordinates,
        kind="check",
        config=config,
        seed=hold_out.seed if abs(hold_out.seed) < 2**63 else str(hold_out.seed),
        notes=list(notes(validation)),
        shifts=list(moved),
        periods=[fold.period for fold in validation.forecast_folds if fold.period],
    )
    _add_gaps(result, ledger)
    if scheme.crossed:
        _drop_errors_that_hold_the_fit_fixed(result)
    mark_by_construction(result, _certain_checks(validation))
    return result, validation
