"""What a check assessed and what it left out, beside its statistics."""

from collections.abc import Iterator

import numpy as np

from simcount.analysis.assess import Variables
from simcount.analysis.crossval import CrossValidation
from simcount.arrays import Ints
from simcount.config.settings import SAMPLES
from simcount.data.columns import Labels, as_labels
from simcount.data.frames import row_name
from simcount.errors import counted, listing
from simcount.families import PARAMETERS, stated
from simcount.inference.scarcity import too_little
from simcount.models.mixed import MixedFits
from simcount.results.summary import TALLIES


def _shared_levels(validation: CrossValidation, positions: Ints) -> Iterator[str]:
    """The levels that set these rows apart."""
    for name in validation.design.formula.covariates:
        if isinstance(column := validation.observed.columns[name], Labels):
            own = column[:, positions].present()
            if len(own) <= max(1, len(column.levels) // 2):
                yield f"{name} = {listing(own)}"


def _seen_or_new(validation: CrossValidation, grouping: str) -> str:
    """Which of the two kinds of forecast a random intercept was judged on."""
    codes = as_labels(validation.observed.columns[grouping]).codes[0]
    parts = [fold[0] for fold in validation.parts["test"]]
    seen = np.concatenate([np.isin(codes[p.positions], codes[p.trained_on]) for p in parts])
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
    if grouping := validation.design.formula.grouping:
        yield _seen_or_new(validation, grouping)
    if observed.missing:
        yield observed.missing_note()
    if observed.unexposed:
        yield f"Left out {counted(observed.unexposed, 'row')} with no exposure and no count."
    if caution := too_little(next(iter(validation.whole.fits.values()))):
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
    positions = [validation.positions(sample) for sample in SAMPLES]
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


def _estimates(validation: CrossValidation) -> Variables:
    whole, names = validation.whole, validation.term_names
    coef, se = np.full((2, len(whole.fits), len(names)), np.nan)
    for model, (label, fits) in enumerate(whole.fits.items()):
        fitted = [names.index(name) for name in whole.names(label)]
        coef[model, fitted], se[model, fitted] = fits.estimates.coef[0], fits.se[0]
        lost = [names.index(name) for name in whole.unidentified(label)]
        coef[model, lost] = se[model, lost] = np.nan
    parameters = [stated(*fits.family_and_dispersion) for fits in whole.fits.values()]
    size, ratio = (np.concatenate([own[name] for own in parameters]) for name in PARAMETERS)
    loglik = np.concatenate([fits.estimates.loglik for fits in whole.fits.values()])
    sd = [fits.cluster_sd[0] for fits in whole.fits.values() if isinstance(fits, MixedFits)]
    effects: Variables = {}
    if sd:
        effects["fitted_cluster_sd"] = ["model"], np.array(sd), "The random intercept's sd."
    return effects | {
        "coefficient": (["model", "term"], coef, "Estimate from the training rows, if it exists."),
        "coefficient_se": (["model", "term"], se, "Its standard error."),
        "fitted_size": (["model"], size, "Size fitted to the training rows."),
        "fitted_variance_ratio": (["model"], ratio, "Likewise for NB1. Other families have 1."),
        "loglik": (["model"], loglik, "Log-likelihood of the training rows."),
    }


def _fold_totals(validation: CrossValidation, levels: int) -> Variables:
    folds, dims = len(validation.parts["test"]), ("model", "procedure", "level", "fold")
    lower, upper = np.full((2, *validation.forecasts_failed.shape, levels, folds), np.nan)
    predicted = np.empty((len(validation.models), folds))
    for place, totals in validation.totals.items():
        lower[place], upper[place] = totals.lower[:, 0], totals.upper[:, 0]
        predicted[place[0]] = totals.predicted[0]
    observed = validation.totals[0, 0].observed[0]
    return {
        "fold_observed": (["fold"], observed, "A held-out fold's total count."),
        "fold_predicted": (["model", "fold"], predicted, "Its predicted total."),
        "fold_lower": (dims, lower, "Lower end of the prediction interval for that total."),
        "fold_upper": (dims, upper, "Upper end of the same."),
    }


def describe(validation: CrossValidation, levels: int) -> Variables:
    by_status = "Fits by status, over the folds and the training rows."
    dims, about = TALLIES["forecasts_failed"]
    return {
        **_samples(validation),
        **_estimates(validation),
        **_fold_totals(validation, levels),
        "fits": (TALLIES["fits"][0], validation.statuses, by_status),
        "forecasts_failed": (dims, validation.forecasts_failed, about),
    }
