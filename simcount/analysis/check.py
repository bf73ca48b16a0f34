"""Is a model calibrated on the user's own data, in-sample and held out?"""

import itertools
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from tqdm import tqdm

from simcount import limits
from simcount.analysis.candidates import Candidate, Candidates, candidate_models
from simcount.analysis.crossval import CrossValidation
from simcount.analysis.describe import describe, notes, scope, term_names
from simcount.analysis.figures import ON_REAL_DATA, evaluation_of_real_data, figures, gaps
from simcount.analysis.folds import HoldOut
from simcount.analysis.judge import Judge
from simcount.analysis.measure import measure
from simcount.analysis.measuring import by_names, categories_for, strata_in
from simcount.analysis.observed import Roles
from simcount.analysis.shift import shifts
from simcount.analysis.storage import planned
from simcount.analysis.verdicts import with_verdicts
from simcount.config.models import BuiltIn, Custom, ModelOptions, parse_procedure
from simcount.config.schema import checked
from simcount.config.settings import SAMPLES, Measures
from simcount.data.arguments import refuse_unless_names
from simcount.data.columns import digest_of
from simcount.data.frames import as_frame, is_boolean
from simcount.errors import InputError, listing
from simcount.kernels.fitting.batch import STATUSES
from simcount.results.dataset import Variables, mark_by_construction
from simcount.statistics.evaluate import Coordinates, by_construction, own_coordinates

Procedures = str | Sequence[Any] | Mapping[str, Any]
_ALWAYS = ("plugin", "integrated")
_MOST_SHIFTS = 5
# With fewer zeros than this, or fewer other counts, a hurdle on every term would often separate.
_ZEROS_PER_TERM = 5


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


def _drop_errors_that_hold_the_fit_fixed(variables: Variables) -> None:
    """Under random folds the fit moves with the very rows that it is judged on.

    An error over rows is then several times too large or too small, except for the counts
    themselves and for proper scores, which are level in the fit at its best.
    """
    for name, (_, values, _) in variables.items():
        figure = name.removesuffix("_mcse")
        if figure != name and not figure.endswith(("_observed", "_score", "rps", "dss")):
            values[...] = np.nan


def _certain_checks(validation: CrossValidation) -> Iterator[tuple[str, dict[str, str]]]:
    for label, options in validation.built_in.items():
        for name, place in by_construction(options, validation.designs[label].spans_constant):
            yield name, place | {"model": label, "sample": "train"}
            # Each fold's error in the total is undone by the others'.
            if name == "total_ratio" and validation.scheme.crossed:
                yield name, {"model": label, "sample": "test"}


def _shifts_in_words(moved: list[str]) -> Iterator[str]:
    if moved:
        more = f"; and {len(moved) - _MOST_SHIFTS} more" if len(moved) > _MOST_SHIFTS else ""
        listed = "; ".join(moved[:_MOST_SHIFTS])
        yield f"The held-out rows differ from the training rows: {listed}{more}."


def _reading_for(models: Mapping[str, Candidate], roles: Roles) -> Roles:
    """With every column that any of the models needs."""
    variants = tuple(model.formula for model in models.values())
    groupings = {roles.cluster, *(formula.grouping for formula in variants)} - {None}
    if len(groupings) > 1:
        raise InputError(
            f"models: they must agree on one column of clusters, not {listing(groupings)}."
        )
    return replace(roles, variants=variants, cluster=next(iter(groupings), None))


def run_check(
    formula: str,
    data: Any,
    exposure: str | None,
    hold_out: HoldOut,
    measuring: dict[str, Any],
    procedures: Procedures = (),
    candidates: Candidates | None = None,
    progress: bool = False,
    for_study: bool = False,
) -> tuple[xr.Dataset, CrossValidation]:
    """`measuring` holds keys of `Measures`, but `by` may be a list. See `simcount.check`."""
    refuse_unless_names(exposure=exposure)
    frame, specs, cluster = as_frame(data), _procedures(procedures), hold_out.cluster

    def parse(text: str, exposed: bool = True, options: Collection[ModelOptions] = ()) -> Roles:
        booleans = partial(is_boolean, frame)
        own, others = (
            (exposure, [hold_out.split]) if exposed else (None, [hold_out.split, exposure])
        )
        return Roles.parse(text, frame.columns, own, cluster, others, booleans, options)

    roles = parse(formula)
    names, models = (
        by_names(measuring.get("by"), roles),
        candidate_models(candidates, roles, cluster, parse),
    )
    roles = _reading_for(models, roles)
    first = next(iter(names), None)
    measures = checked(Measures, measuring | {"statistics": ON_REAL_DATA, "by": first})
    observed, scheme = hold_out.arrange(roles, frame, names)
    zeros, terms = (
        (observed.y[0, scheme.training] == 0).sum(),
        len(planned(roles.formula, observed.columns).columns),
    )
    if for_study:
        where = "write_study: a study's design is dense"
        limits.TERMS.check(terms, where)
        limits.DESIGN.check(terms * len(scheme.training), where)
    if min(zeros, len(scheme.training) - zeros) < _ZEROS_PER_TERM * terms:
        models = candidate_models(candidates, roles, cluster, parse, few_zeros=True)
    if "categories" not in measures.model_fields_set:
        edges = categories_for(observed.y[0, scheme.training])
        measures = measures.model_copy(update={"categories": edges})
    by = {name: strata_in(frame, observed, name, measures.groups) for name in names}
    strata = by[first] if first else None
    config = {
        "formula": formula,
        "exposure": exposure,
        "held_out": scheme.description,
        "cluster": cluster,
        "seed": hold_out.seed,
        **measures.model_dump(),
        "by": names if len(names) > 1 else first,
        "models": {label: model.described() for label, model in models.items()},
        "procedures": {label: spec.model_dump() for label, spec in specs.items()},
        "data": digest_of(observed.columns),
    }
    moved = [] if scheme.crossed else list(shifts(observed.columns, roles.predictors, scheme.folds))

    steps = 1 + len(scheme.folds) + 2 * len(models)
    # A log file gets a line only every ten seconds.
    delay, pace = (2, 0.1) if sys.stderr.isatty() else (10, 10)
    with tqdm(
        total=steps,
        desc="Checking",
        unit=" steps",
        delay=delay,
        mininterval=pace,
        leave=False,
        disable=not progress,
    ) as bar:
        validation = CrossValidation(
            models, observed, scheme, specs, exposure, cluster, hold_out.seed, bar.update
        )
        coordinates: Coordinates = {
            **own_coordinates(measures),
            "model": list(models),
            "procedure": list(specs),
            "other_model": list(models),
            "other_procedure": list(specs),
            "sample": list(SAMPLES),
            "stratum": list(strata.levels) if strata else [],
            "term": term_names(validation),
            "status": list(STATUSES),
            "fold": list(range(1, len(validation.positions["test"]) + 1)),
        }
        evaluation = evaluation_of_real_data(measures, coordinates)
        measured = measure(validation, evaluation, measures, strata, bar.update)
        variables, remarks = figures(evaluation) | gaps(evaluation), list(notes(validation))
        if scheme.crossed:
            _drop_errors_that_hold_the_fit_fixed(variables)
        judge = Judge(validation, evaluation, measured, measures, by, hold_out.time)
        variables |= describe(validation, measured, len(measures.levels)) | judge.paired_errors()
        recommended, verdicts = judge.verdicts(
            [scope(validation, formula), *remarks, *_shifts_in_words(moved)], bar.update
        )
    attributes = {
        "kind": "check",
        "config": config,
        "seed": hold_out.seed if abs(hold_out.seed) < 2**63 else str(hold_out.seed),
        "notes": remarks,
        "shifts": moved,
        "periods": [fold.period for fold in validation.forecast_folds if fold.period],
        "recommended": recommended,
    }
    result = with_verdicts(variables, coordinates, attributes, verdicts)
    mark_by_construction(result, _certain_checks(validation))
    for part in itertools.chain(*validation.parts.values()):
        part.fits.forget()
    return result, validation
