"""A study whose truth is the model that a check fitted, on the user's own rows."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simcount.analysis.crossval import CrossValidation
from simcount.analysis.study_files import OPENING, rows_path, write_study_files
from simcount.arrays import Floats
from simcount.config.files import as_toml
from simcount.config.population import CLUSTER, EXPOSURE
from simcount.config.schema import plain
from simcount.data.columns import Columns, values_of
from simcount.data.design import INTERCEPT
from simcount.data.frames import to_frame
from simcount.errors import InputError
from simcount.models.fits import Fits
from simcount.truth.coefficients import TrueCoefficients
from simcount.truth.table import refuse_reserved_names

_LOG_RATE = "fitted_log_rate"
_HEADER = """\
# The truth is the negative-binomial model that was fitted to the data. Training samples have its
# very covariates and exposures, and test rows are drawn from them. Run it by: simcount run {name}
"""
_CLUSTER_NOTE = (
    "# Its clusters are all of the data's average size, with the dependence found there.\n"
)


def _coefficients(validation: CrossValidation, columns: Columns) -> dict[str, float] | None:
    """By term, where they can be written so. A spline's basis, for one, cannot."""
    fits, design = validation.whole.fits["negbin"], validation.design
    names = [
        ":".join(piece.factor.spelt + piece.suffix for piece in design.columns[term]) or INTERCEPT
        for term in validation.whole.terms
    ]
    given = dict(zip(names, fits.estimates.coef[0].tolist(), strict=True))
    try:
        predictor = TrueCoefficients(given, columns).predictor(columns, fits.y.shape)
    except InputError:
        return None
    return given if np.allclose(predictor, np.log(fits.fitted / fits.rows.exposure)) else None


def _table(columns: Columns, exposure: Floats) -> pd.DataFrame:
    table = to_frame({**columns, EXPOSURE: exposure}, 0)
    for name in table.select_dtypes("category"):
        table[name] = table[name].cat.remove_unused_categories()
    return table


def _outcomes(fits: Fits) -> dict[str, Any]:
    """The fitted size, less whatever of its dispersion the clusters account for."""
    dispersion, clusters = float(fits.estimates.dispersion[0]), None
    if fits.rows.cluster is not None:
        shared = float(fits.dependence[0])
        dispersion = max(dispersion - shared, 0) / (1 + shared)
        rows = round(fits.y.size / len(np.unique(fits.rows.cluster)))
        clusters = {"rows": rows, "sd": math.sqrt(math.log1p(shared))}
    size = 1 / dispersion if dispersion else math.inf
    return {"family": "negbin", "size": size, "clusters": clusters}


def write_fitted_study(
    validation: CrossValidation, path: Path, levels: list[float], overwrite: bool
) -> None:
    """The config goes to `path`, and its table of rows beside it."""
    fits, design = validation.whole.fits["negbin"], validation.design
    observed = validation.observed.subset(validation.positions("train"))
    columns = {name: observed.columns[name] for name in design.formula.covariates}
    names = list(columns)
    if EXPOSURE in columns and np.array_equal(values_of(columns[EXPOSURE]), observed.exposure):
        names.remove(EXPOSURE)
    refuse_reserved_names(names, validation.cluster is not None)
    table = _table(columns, observed.exposure)
    if (coefficients := _coefficients(validation, columns)) is None:
        table[_LOG_RATE] = np.log(fits.fitted / observed.exposure)[0]
        coefficients = {_LOG_RATE: 1.0}
    # Offsets have become the exposure.
    formula = replace(design.formula, offsets=()).right_hand_side
    model, header = {"formula": formula}, _HEADER.format(name=path.name)
    if fits.rows.cluster is not None:
        table = table.iloc[fits.rows.cluster[0].argsort(kind="stable")]
        model["cluster"], header = CLUSTER, header + _CLUSTER_NOTE
    source = {"path": rows_path(path).name, "exposure": EXPOSURE}
    config = {
        "seed": validation.seed,
        "replications": int(np.clip(10**7 // len(table), 100, 2000)),
        "levels": levels,
        "truth": _outcomes(fits) | {"table": source, "coefficients": coefficients},
        "train": {"rows": len(table), "table": source | {"resample": False}},
        "test": {"rows": len(validation.parts["test"][0][0].positions)},
        "models": {family: {"family": family, **model} for family in validation.models},
        "procedures": {label: spec.model_dump() for label, spec in validation.procedures.items()},
    }
    text = f"{OPENING}\n{header}\n{as_toml(plain(config))}"
    write_study_files(path, text.encode(), table.to_parquet(index=False), overwrite)
