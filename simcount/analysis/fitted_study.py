"""A study whose truth is the model that a check fitted, on the user's own rows."""

import contextlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simcount.analysis.crossval import CrossValidation
from simcount.analysis.study_files import OPENING, rows_path, write_study_files
from simcount.arrays import Floats, Ints
from simcount.config.files import as_toml
from simcount.config.models import ModelOptions
from simcount.config.population import CLUSTER, EXPOSURE
from simcount.config.schema import plain
from simcount.data.columns import Columns, values_of
from simcount.data.design import INTERCEPT, Design
from simcount.data.frames import to_frame
from simcount.errors import InputError
from simcount.models.base import Fitted
from simcount.models.mixed import MixedFits
from simcount.truth.coefficients import TrueCoefficients
from simcount.truth.table import refuse_reserved_names

_LOG_RATE, _LOG_ODDS = "fitted_log_rate", "fitted_log_odds"
_HEADER = """\
# The truth is the model {label!r} as it was fitted to the data. Training samples have its
# very covariates and exposures, and test rows are drawn from them. Run it by: simcount run {name}
"""
_CLUSTER_NOTE = (
    "# Its clusters are all of the data's average size, with the dependence found there.\n"
)


def _true_model(validation: CrossValidation, recommended: str) -> str:
    """The negative binomial stands for the Poisson, which is a case of it."""
    if not (labels := list(validation.built_in)):
        raise InputError("A study can be written only of a built-in model that was fitted.")
    if recommended in labels and not (recommended == "poisson" and "negbin" in labels):
        return recommended
    return "negbin" if "negbin" in labels else labels[0]


def _coefficients(
    design: Design,
    terms: Ints,
    coef: Floats,
    predictor: Floats,
    table: pd.DataFrame,
    columns: Columns,
    name: str,
) -> dict[str, float]:
    """By term, where they can be written so. A spline's basis, for one, cannot, and the whole
    predictor is then added to the table under `name`."""
    names = [
        ":".join(piece.factor.spelt + piece.suffix for piece in design.columns[term]) or INTERCEPT
        for term in terms
    ]
    given = dict(zip(names, coef.tolist(), strict=True))
    with contextlib.suppress(InputError):
        if np.allclose(
            TrueCoefficients(given, columns).predictor(columns, (1, len(table))), predictor
        ):
            return given
    table[name] = predictor[0]
    return {name: 1.0}


def _table(columns: Columns, exposure: Floats) -> pd.DataFrame:
    table = to_frame({**columns, EXPOSURE: exposure}, 0)
    for name in table.select_dtypes("category"):
        table[name] = table[name].cat.remove_unused_categories()
    return table


def _outcomes(fits: Fitted) -> dict[str, Any]:
    """The fitted dispersion, less whatever of it the clusters account for."""
    (family, dispersion), clusters = fits.family_and_dispersion, None
    if fits.rows.cluster is not None:
        shared = float(fits.dependence[0])
        explained = shared * fits.law(fits.rows).count_mean.mean() ** (2 - family.power)
        if not fits.options.grouping:
            dispersion = (dispersion - explained).clip(0) / (1 + shared)
        rows = round(fits.y.size / len(np.unique(fits.rows.cluster)))
        clusters = {"rows": rows, "sd": math.sqrt(math.log1p(shared))}
    truth: dict[str, Any] = {"family": family.name}
    if family.parameter:
        truth[family.parameter.name] = float(family.parameter.from_dispersion(dispersion)[0])
    return truth | {"clusters": clusters}


def _model(options: ModelOptions, design: Design) -> dict[str, Any]:
    """Offsets have become the exposure, and clusters the truth's own."""
    model = options.model_dump(exclude_defaults=True, exclude={"covariance", "cluster"})
    grouping = CLUSTER if options.grouping else None
    model["formula"] = replace(design.formula, offsets=(), grouping=grouping).right_hand_side
    if options.zero_part and design.zero:
        model[options.zero_part] = design.zero.formula.right_hand_side
    if options.covariance != ("cluster" if options.cluster else "model"):
        model["covariance"] = options.covariance
    return model | ({"cluster": CLUSTER} if options.cluster else {})


def write_fitted_study(
    validation: CrossValidation, recommended: str, path: Path, levels: list[float], overwrite: bool
) -> None:
    """The config goes to `path`, and its table of rows beside it."""
    label = _true_model(validation, recommended)
    whole, designs = (
        validation.whole[label],
        {name: validation.designs[name] for name in validation.built_in},
    )
    fits, design = whole.fits[label], designs[label]
    observed = validation.seen_by(label, validation.rows("train"))
    read = dict.fromkeys(name for own in designs.values() for name in own.formula.covariates)
    columns = {name: observed.columns[name] for name in read}
    names = list(columns)
    if EXPOSURE in columns and np.array_equal(values_of(columns[EXPOSURE]), observed.exposure):
        names.remove(EXPOSURE)
    refuse_reserved_names(names, fits.rows.cluster is not None)
    table = _table(columns, observed.exposure)
    # A truth's coefficients give the mean over all clusters, as for rows of new ones.
    law = fits.law(replace(fits.rows, cluster=None))
    counts, zeros = np.split(fits.estimates.coef[0], [len(whole.terms)])
    if isinstance(fits, MixedFits):
        counts = counts + fits.cluster_sd**2 / 2 * [not design.columns[t] for t in whole.terms]
    log_rate, truth = np.log(law.count_mean / observed.exposure), _outcomes(fits)
    coefficients = _coefficients(design, whole.terms, counts, log_rate, table, columns, _LOG_RATE)
    if law.zero_part and law.log_odds is not None and design.zero:
        zero_part = design.zero, whole.zero_terms[label][0], zeros, law.log_odds
        truth[law.zero_part] = _coefficients(*zero_part, table, columns, _LOG_ODDS)
    header = _HEADER.format(label=label, name=path.name)
    if fits.rows.cluster is not None:
        table = table.iloc[fits.rows.cluster[0].argsort(kind="stable")]
        header += _CLUSTER_NOTE
    source = {"path": rows_path(path).name, "exposure": EXPOSURE}
    config = {
        "seed": validation.seed,
        "replications": int(np.clip(10**7 // len(table), 100, 2000)),
        "levels": levels,
        "truth": truth | {"table": source, "coefficients": coefficients},
        "train": {"rows": len(table), "table": source | {"resample": False}},
        "test": {"rows": len(validation.positions["test"][0])},
        "models": {
            name: _model(options, designs[name]) for name, options in validation.built_in.items()
        },
        "procedures": {label: spec.model_dump() for label, spec in validation.procedures.items()},
    }
    text = f"{OPENING}\n{header}\n{as_toml(plain(config))}"
    write_study_files(path, text.encode(), table.to_parquet(index=False), overwrite)
