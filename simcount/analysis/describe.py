"""What a check assessed and what it left out, beside its statistics."""

import itertools
from collections.abc import Iterator

import numpy as np

from simcount.analysis.crossval import CrossValidation
from simcount.analysis.measure import Measured
from simcount.arrays import Ints
from simcount.config.settings import SAMPLES
from simcount.data.columns import Labels, as_labels
from simcount.data.frames import row_name
from simcount.diagnosis.finding import amount
from simcount.errors import counted, listing
from simcount.families import PARAMETERS, stated
from simcount.inference.scarcity import too_little
from simcount.models.mixed import MixedFits
from simcount.results.dataset import Variables
from simcount.results.summary import TALLIES


def _shared_levels(validation: CrossValidation, positions: Ints) -> Iterator[str]:
    """The levels that set these rows apart."""
    names = (name for model in validation.models.values() for name in model.formula.covariates)
    for name in dict.fromkeys(names):
        if isinstance(column := validation.observed.columns[name], Labels):
            own = column[:, positions].present()
            if len(own) <= max(1, len(column.levels) // 2):
                yield f"{name} = {listing(own)}"


def scope(validation: CrossValidation, formula: str) -> str:
    fitted, tested = (validation.rows(sample) for sample in SAMPLES)
    exposure = validation.observed.exposure[0, tested]
    rows = len(np.union1d(fitted, tested))
    which = "all" if len(tested) == rows else f"of which {len(tested):,} were"
    text = f"Assessed {formula} on {counted(rows, 'row')}, {which} held out as "
    text += f"{validation.scheme.description}. "
    if validation.exposure or (exposure != 1).any():
        named = repr(validation.exposure) if validation.exposure else "from the offset"
        text += f"Their exposure {named} totals {amount(exposure.sum())}. "
    else:
        text += "No exposure was given, so every row counts as one unit. "
    return f"{text}The findings hold for rows like these, and say nothing about causes."


def _seen_or_new(validation: CrossValidation, label: str, grouping: str) -> str:
    """Which of the two kinds of forecast a random intercept was judged on."""
    codes = as_labels(validation.observed.columns[grouping]).codes[0]
    folds = zip(validation.positions["test"], validation.parts["test", label], strict=True)
    seen = np.concatenate([np.isin(codes[rows], codes[part.trained_on]) for rows, part in folds])
    given = f"new rows of seen clusters of {grouping!r}, forecast given those clusters' counts"
    new = f"new clusters of {grouping!r}, forecast with their effects integrated out"
    if not seen.any():
        return f"The held-out rows are {new}."
    kinds = f"The held-out rows are {given}."
    if not seen.all():
        kinds = (
            f"Of the held-out rows, {seen.sum():,} are {given}, and {(~seen).sum():,} are in {new}."
        )
    if validation.scheme.crossed:
        kinds += f" To judge forecasts of new clusters, give {grouping!r} as the cluster too."
    return kinds


def notes(validation: CrossValidation) -> Iterator[str]:
    observed = validation.observed
    yield from observed.notes()
    for label, options in validation.built_in.items():
        if options.grouping:
            yield _seen_or_new(validation, label, options.grouping)
            break
    for label in list(validation.built_in)[:1]:
        if caution := too_little(validation.whole[label].fits[label]):
            yield caution
    for (sample, cause), runs in validation.left_out.items():
        positions = np.sort(np.concatenate(runs))
        rows = counted(len(positions), "held-out row" if sample == "test" else "in-sample row")
        levels = "; ".join(_shared_levels(validation, positions))
        yield (
            f"{rows} could not be forecast, because {cause}. "
            f"The first is {row_name(observed.index, positions[0])}"
            + (f", and they have {levels}." if levels else ".")
        )


def _samples(validation: CrossValidation) -> Variables:
    positions = [validation.rows(sample) for sample in SAMPLES]
    exposure = [validation.observed.exposure[0, rows].sum() for rows in positions]
    lost = dict.fromkeys(SAMPLES, 0)
    for (sample, _), runs in validation.left_out.items():
        lost[sample] += sum(map(len, runs))
    return {
        "rows": (["sample"], np.array([*map(len, positions)]), "Rows assessed."),
        "rows_not_forecast": (
            ["sample"],
            np.array([*lost.values()]),
            "Rows out of the fit's reach.",
        ),
        "exposure": (["sample"], np.array(exposure), "Total exposure of the rows assessed."),
    }


def term_names(validation: CrossValidation) -> list[str]:
    designs = (
        own for label, own in validation.designs.items() if validation.candidates[label].options
    )
    names = [design.all_names for design in designs] + [
        *map(list, validation.own_estimates.values())
    ]
    return list(dict.fromkeys(itertools.chain(*names)))


def _estimates(validation: CrossValidation) -> Variables:
    labels, names = list(validation.candidates), term_names(validation)
    places = {name: place for place, name in enumerate(names)}
    coef, se = np.full((2, len(labels), len(names)), np.nan)
    size, ratio, loglik, sd = np.full((4, len(labels)), np.nan)
    for label in validation.built_in:
        whole, model = validation.whole[label], labels.index(label)
        fits, fitted = whole.fits[label], [places[name] for name in whole.names(label)]
        coef[model, fitted], se[model, fitted] = fits.estimates.coef[0], fits.se[0]
        lost = [places[name] for name in whole.unidentified(label)]
        coef[model, lost] = se[model, lost] = np.nan
        parameters = stated(*fits.family_and_dispersion)
        size[model], ratio[model] = (parameters[name][0] for name in PARAMETERS)
        loglik[model] = fits.estimates.loglik[0]
        if isinstance(fits, MixedFits):
            sd[model] = fits.cluster_sd[0]
    for label, estimates in validation.own_estimates.items():
        for name, reported in estimates.items():
            place = labels.index(label), places[name]
            coef[place], se[place] = reported
    effects: Variables = {}
    if not np.isnan(sd).all():
        effects["fitted_cluster_sd"] = ["model"], sd, "The random intercept's sd."
    return effects | {
        "coefficient": (["model", "term"], coef, "Estimate from the training rows, if it exists."),
        "coefficient_se": (["model", "term"], se, "Its standard error."),
        "fitted_size": (["model"], size, "Size fitted to the training rows."),
        "fitted_variance_ratio": (["model"], ratio, "Likewise for NB1. Other families have 1."),
        "loglik": (["model"], loglik, "Log-likelihood of the training rows."),
    }


def _fold_totals(validation: CrossValidation, measured: Measured, levels: int) -> Variables:
    models, procedures, folds = (
        list(validation.candidates),
        list(validation.procedures),
        validation.positions["test"],
    )
    lower, upper = np.full((2, len(models), len(procedures), levels, len(folds)), np.nan)
    predicted = np.full((len(models), len(folds)), np.nan)
    for (label, procedure), totals in measured.totals.items():
        place = models.index(label), procedures.index(procedure)
        lower[place], upper[place] = totals.lower[:, 0], totals.upper[:, 0]
        predicted[place[0]] = totals.predicted[0]
    observed = np.array([validation.observed.y[0, rows].sum() for rows in folds])
    dims = "model", "procedure", "level", "fold"
    return {
        "fold_observed": (["fold"], observed, "A held-out fold's total count."),
        "fold_predicted": (["model", "fold"], predicted, "Its predicted total."),
        "fold_lower": (dims, lower, "Lower end of the prediction interval for that total."),
        "fold_upper": (dims, upper, "Upper end of the same."),
    }


def describe(validation: CrossValidation, measured: Measured, levels: int) -> Variables:
    by_status = "Fits by status, over the folds and the training rows."
    dims, about = TALLIES["forecasts_failed"]
    return {
        **_samples(validation),
        **_estimates(validation),
        **_fold_totals(validation, measured, levels),
        "fits": (TALLIES["fits"][0], np.array([*validation.statuses.values()]), by_status),
        "forecasts_failed": (dims, np.array([*validation.forecasts_failed.values()]), about),
    }
