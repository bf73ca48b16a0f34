"""Is a model calibrated on the user's own data, in-sample and held out?"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from simcount.analysis import folds as schemes
from simcount.analysis.assess import ON_REAL_DATA, Variables, real_data_variables
from simcount.analysis.crossval import CrossValidation
from simcount.analysis.observed import Observed, Roles, encode
from simcount.analysis.partial import ABSENT
from simcount.analysis.shift import shifts
from simcount.arrays import Floats
from simcount.config.models import BuiltIn, Custom, ModelOptions, parse_procedure
from simcount.config.schema import checked
from simcount.config.settings import SAMPLES, Measures
from simcount.data.columns import Labels, stacked
from simcount.data.design import Design
from simcount.data.expressions import Learnt
from simcount.data.frames import as_frame, row_name
from simcount.data.strata import strata_of
from simcount.errors import InputError, listing
from simcount.kernels.fitting.batch import RANK_DEFICIENT, STATUSES
from simcount.models.fits import Fits
from simcount.results.dataset import labelled, mark_by_construction
from simcount.results.summary import TALLIES
from simcount.statistics import chosen
from simcount.statistics.declare import Needs
from simcount.statistics.evaluate import Ledger, by_construction, own_coordinates


def categories_for(counts: Floats) -> list[int]:
    """Every count while they are few; otherwise 0, and edges that share out the rest."""
    top = int(np.quantile(counts, 0.98, method="higher"))
    if top <= 12:
        return list(range(max(top, 2) + 1))
    edges = np.quantile(
        counts, [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98], method="higher"
    )
    return sorted({0, 1, *edges.astype(int).tolist()})


def _joined(train: Observed, test: Observed) -> Observed:
    for name, column in train.columns.items():
        if not isinstance(column, Labels) and isinstance(other := test.columns[name], Labels):
            raise InputError(
                f"{name!r} holds numbers in the training rows, but {listing(other.levels, 3)} in the test rows."
            )
    names = [
        f"{row_name(side.index, i).removeprefix('row ')}{'' if side.index.name else suffix}"
        for side, suffix in ((train, ""), (test, " of the test rows"))
        for i in range(len(side))
    ]
    return Observed(
        {name: stacked(column, test.columns[name]) for name, column in train.columns.items()},
        pd.Index(names),
        np.hstack([train.exposure, test.exposure]),
        np.hstack([train.y, test.y]),
        {
            name: train.missing.get(name, 0) + test.missing.get(name, 0)
            for name in train.missing | test.missing
        },
        train.unexposed + test.unexposed,
    )


def _procedures(given: Sequence[Any] | Mapping[str, Any]) -> dict[str, BuiltIn]:
    specs = {}
    entries = given.items() if isinstance(given, Mapping) else ((None, entry) for entry in given)
    for label, entry in entries:
        if isinstance(spec := parse_procedure(entry), Custom):
            raise InputError("check takes only built-in procedures. Use assess for your own.")
        specs[label or spec.kind] = spec
    return {kind: parse_procedure(kind) for kind in ("plugin", "integrated")} | specs  # type: ignore[return-value]


def _notes(validation: CrossValidation) -> Iterator[str]:
    observed = validation.observed
    if observed.missing:
        yield observed.missing_note()
    if observed.unexposed:
        yield f"{observed.unexposed:,} rows with no exposure and no count say nothing, and were left out."
    for (sample, cause), runs in validation.left_out.items():
        positions = np.sort(np.concatenate(runs))
        levels = [
            f"{name} = {listing(own)}"
            for name in validation.design.formula.covariates
            if isinstance(column := observed.columns[name], Labels)
            and len(own := column[:, positions].present()) <= max(1, len(column.levels) // 2)
        ]
        which = "held-out" if sample == "test" else "in-sample"
        yield (
            f"{len(positions):,} {which} {'row' if len(positions) == 1 else 'rows'} could not be forecast, because {cause}. "
            f"The first is {row_name(observed.index, positions[0])}"
            + (f", and they have {'; '.join(levels)}." if levels else ".")
        )


def _descriptive(validation: CrossValidation, levels: int) -> Variables:
    """What was assessed, the in-sample fits, and each fold's total."""
    observed, whole = validation.observed, validation.whole
    positions = [validation.positions(sample) for sample in SAMPLES]
    lost = [
        sum(
            len(run)
            for (own, _), runs in validation.left_out.items()
            if own == sample
            for run in runs
        )
        for sample in SAMPLES
    ]
    coefficients = np.full((2, len(whole.fits), len(whole.design.names)), np.nan)
    coefficients[:, :, whole.terms] = np.swapaxes(
        [(f.estimates.coef[0], f.se[0]) for f in whole.fits.values()], 0, 1
    )
    dispersion, loglik = np.transpose(
        [(f.estimates.dispersion[0], f.estimates.loglik[0]) for f in whole.fits.values()]
    )
    folds = len(validation.parts["test"])
    ends = np.full((2, *validation.forecasts_failed.shape, levels, folds), np.nan)
    predicted = np.empty((len(whole.fits), folds))
    for (model, procedure), totals in validation.totals.items():
        ends[:, model, procedure], predicted[model] = (
            (totals.lower[:, 0], totals.upper[:, 0]),
            totals.predicted[0],
        )
    interval = ("model", "procedure", "level", "fold")
    return {
        "rows": (["sample"], np.array([len(p) for p in positions]), "Rows assessed."),
        "rows_not_forecast": (["sample"], np.array(lost), "Rows that the fit could not forecast."),
        "exposure": (
            ["sample"],
            np.array([observed.exposure[0, p].sum() for p in positions]),
            "Total exposure of the rows assessed.",
        ),
        "coefficient": (["model", "term"], coefficients[0], "Estimate from the training rows."),
        "coefficient_se": (["model", "term"], coefficients[1], "Its standard error."),
        "fitted_size": (
            ["model"],
            np.divide(1, dispersion, where=dispersion > 0, out=np.full(len(dispersion), np.inf)),
            "Size fitted to the training rows.",
        ),
        "loglik": (["model"], loglik, "Log-likelihood of the training rows."),
        "fold_observed": (
            ["fold"],
            validation.totals[0, 0].observed[0],
            "A held-out fold's total count.",
        ),
        "fold_predicted": (["model", "fold"], predicted, "Its predicted total."),
        "fold_lower": (
            interval,
            ends[0],
            "Lower end of the prediction interval for the fold's total.",
        ),
        "fold_upper": (interval, ends[1], "Upper end of the same."),
        "fits": (
            TALLIES["fits"][0],
            validation.statuses,
            "Fits by status, over the folds and the training rows.",
        ),
        "forecasts_failed": (
            TALLIES["forecasts_failed"][0],
            validation.forecasts_failed,
            TALLIES["forecasts_failed"][1],
        ),
    }


def _add_gaps(result: xr.Dataset, ledger: Ledger) -> None:
    for name in (entry.name for entry in ledger.statistics if entry.gap):
        train, test = (result[name].sel(sample=sample, drop=True) for sample in SAMPLES)
        error = (result[f"{name}_mcse"] ** 2).sum("sample", skipna=False) ** 0.5
        result[f"{name}_gap"] = (test - train).assign_attrs(
            description=f"{name} held out minus in-sample."
        )
        result[f"{name}_gap_mcse"] = error.assign_attrs(
            description="Its standard error, as if the two were independent."
        )


def _digest(observed: Observed) -> str:
    digest = hashlib.sha256()
    for column in observed.columns.values():
        digest.update(np.ascontiguousarray(column.codes if isinstance(column, Labels) else column))
    return digest.hexdigest()[:16]


def run_check(
    formula: str,
    data: Any,
    *,
    exposure: str | None = None,
    split: str | None = None,
    test: Any = None,
    folds: int | None = None,
    cluster: str | None = None,
    time: str | None = None,
    by: str | None = None,
    levels: Sequence[float] = (0.95,),
    procedures: Sequence[Any] | Mapping[str, Any] = (),
    categories: Sequence[int] | None = None,
    groups: int = 5,
    bins: int = 10,
    seed: int = 0,
) -> tuple[xr.Dataset, CrossValidation]:
    """See `simcount.check`."""
    if (split is not None) + (test is not None) + (folds is not None or time is not None) > 1:
        raise InputError(
            "Choose one way to hold rows out: split, test, or folds (with or without time)."
        )
    if not isinstance(exposure, str | None):
        raise InputError("exposure must be the name of a column.")
    frame, specs = as_frame(data), _procedures(procedures)
    roles = Roles.parse(formula, frame.columns, exposure, cluster, [split])
    also = [name for name in (split, time, by) if name]
    observed = roles.for_fitting(frame, also, also)
    if test is not None:
        seen, labelled_columns = (
            len(observed),
            [n for n, c in observed.columns.items() if isinstance(c, Labels)],
        )
        observed = _joined(
            observed, roles.for_fitting(as_frame(test), also, [*also, *labelled_columns])
        )
        scheme = schemes.holdout(np.arange(len(observed)) >= seen, "a separate table")
    elif split:
        scheme = schemes.by_column(observed, split)
    elif time:
        scheme = schemes.forward(observed, 5 if folds is None else folds, time)
    else:
        scheme = schemes.shuffled(observed, 5 if folds is None else folds, seed, cluster)
    categories = (
        categories_for(observed.y[0, scheme.training]) if categories is None else categories
    )
    given = {
        "levels": np.atleast_1d(levels),
        "categories": categories,
        "groups": groups,
        "bins": bins,
    }
    measures = checked(Measures, given | {"statistics": ON_REAL_DATA, "by": by})
    strata = strata_of(observed.columns[by], by, groups) if by else None
    models = {
        family: checked(ModelOptions, {"family": family, "cluster": cluster})
        for family in ("poisson", "negbin")
    }

    design = Design.plan(roles.formula, observed.columns)
    validation = CrossValidation(design, observed, scheme, models, specs, cluster, seed)
    if len(validation.whole.blind.get(ABSENT, ())):
        # A level that training lacks is no mistake, but terms that no rows can tell apart are.
        everything = Fits.of(
            models["poisson"], encode(design, Learnt(), observed, cluster), observed.y
        )
        if everything.estimates.status[0] == RANK_DEFICIENT:
            raise everything.error(design.names)
    coordinates = own_coordinates(measures) | {
        "model": list(models),
        "procedure": list(specs),
        "sample": list(SAMPLES),
        "stratum": list(strata.levels) if strata else [],
        "term": design.names,
        "status": list(STATUSES),
        "fold": list(range(1, len(validation.parts["test"]) + 1)),
    }
    ledger = Ledger(chosen(measures, Needs.TRUTH), coordinates, 1, with_errors=True)
    validation.measure(ledger, measures, strata)

    settings = {
        "formula": formula,
        "exposure": exposure,
        "held_out": scheme.description,
        "cluster": cluster,
        "seed": seed,
    }
    settings |= measures.model_dump() | {
        "procedures": {label: spec.model_dump() for label, spec in specs.items()}
    }
    result = labelled(
        real_data_variables(ledger) | _descriptive(validation, len(measures.levels)),
        coordinates,
        kind="check",
        config=settings | {"data": _digest(observed)},
        seed=seed,
        notes=list(_notes(validation)),
        shifts=[]
        if scheme.crossed
        else list(shifts(observed.columns, roles.predictors, scheme.folds[-1])),
    )
    _add_gaps(result, ledger)
    for label, options in models.items():
        marks = by_construction(options, design.spans_constant)
        mark_by_construction(
            result, ((name, place | {"model": label, "sample": "train"}) for name, place in marks)
        )
    return result, validation
