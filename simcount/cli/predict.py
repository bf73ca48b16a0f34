"""`simcount predict`."""

import warnings
from argparse import Namespace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from simcount.analysis.fit import fit
from simcount.analysis.observed import Roles
from simcount.arrays import Floats
from simcount.cli.inputs import open_table, read_training
from simcount.cli.output import print_csv
from simcount.config.models import ModelOptions
from simcount.config.schema import check_level, checked
from simcount.config.settings import Measures, category_names
from simcount.data.arguments import as_codes
from simcount.data.columns import label_of
from simcount.data.files import TableFile
from simcount.data.frames import read_columns, refuse_bad_counts, refuse_rows
from simcount.distributions.forecast import Forecast
from simcount.errors import InputError
from simcount.inference.scarcity import too_little


def _written(values: ArrayLike, whole: bool = False) -> pd.Series:
    """A missing or an unlimited figure is an empty cell."""
    numbers = pd.Series(np.atleast_1d(values))
    style = "{:.0f}" if whole else "{:.10g}"
    return numbers.map(style.format).where(np.isfinite(numbers), "")


def _figures(forecast: Forecast, arguments: Namespace) -> dict[str, pd.Series]:
    lower, upper = forecast.interval(arguments.level, arguments.side)
    figures = {
        "mean": _written(forecast.mean),
        "lower": _written(lower, whole=True),
        "upper": _written(upper, whole=True),
    }
    if edges := arguments.categories:
        reached = forecast.sf(np.array(edges)[:, None] - 1)
        chances = -np.diff(reached, axis=0, append=0) + 0.0
        for name, chance in zip(category_names(edges), chances, strict=True):
            figures[f"p_{name}"] = _written(chance)
    return figures


def _outcomes(file: TableFile, roles: Roles, training: pd.DataFrame) -> Floats | None:
    """NaN where a row has none yet. Bad ones do not cost the user the forecasts."""
    outcome = roles.formula.outcome
    assert outcome
    if not all(map(file.has, outcome.variables)):
        return None
    try:
        counted = () if outcome.compares else outcome.variables
        frame = file.frame(outcome.variables, roles.labels, counts=counted, like=training)
        known = frame.notna().all(axis=1).to_numpy()
        if not known.any():
            return None
        counts = np.full(len(frame), np.nan)
        counts[known] = outcome.evaluate(read_columns(frame[known], outcome.variables))[0]
        refuse_bad_counts(counts[known], frame.index[known], repr(outcome.text))
    except InputError as error:
        warnings.warn(f"The new rows' outcomes are not compared. {error}", stacklevel=1)
        return None
    return counts


def _totalled(counts: Floats, groups: pd.Series | None) -> Floats:
    totals = counts.sum() if groups is None else np.bincount(as_codes(groups, "groups")[0], counts)
    if np.isnan(totals).any():
        warnings.warn("A total is not compared where some of its rows lack outcomes.", stacklevel=1)
    return np.asarray(totals, np.float64)


def _free_name(name: str, taken: set[str]) -> str:
    return _free_name(f"{name}_input", taken) if name in taken else name


def main(arguments: Namespace) -> None:
    check_level(arguments.level)
    checked(Measures, {"categories": arguments.categories})
    zeros = {name: getattr(arguments, name) for name in ("zero_inflation", "hurdle")}
    reading = checked(ModelOptions, {"family": "poisson", **zeros})
    roles, data = read_training(arguments, models=[reading])
    names = "family", "exposure", "size", "covariance", "cluster", "firth"
    options = zeros | {name: getattr(arguments, name) for name in names}
    fitted = fit(arguments.formula, data, **options)
    if caution := too_little(fitted.fits):
        warnings.warn(caution, stacklevel=1)

    by = arguments.total_by
    file = open_table(arguments.new, [*roles.predictors, *filter(None, [by])], arguments)
    needed = by or arguments.total or (roles.formula.grouping and file.has(roles.formula.grouping))
    clusters = [roles.cluster] if roles.cluster and needed else []
    new = file.frame([*roles.predictors, *clusters], roles.labels, like=data)
    forecast = fitted.predict(new, arguments.procedure, seed=arguments.seed)
    counts, groups = _outcomes(file, roles, data), None
    if by:
        groups = file.frame([by], [by], like=data)[by]
        refuse_rows(
            groups.isna().to_numpy(),
            np.full(len(groups), ""),
            groups.index,
            repr(by),
            "every row needs a group",
        )
        forecast = forecast.total(groups)
        leading = pd.DataFrame({by: [label_of(group) for group in pd.Index(forecast.groups)]})
    elif arguments.total:
        forecast, leading = forecast.total(), pd.DataFrame({"rows": [forecast.shape[0]]})
    else:
        leading = file.as_written()
    figures = _figures(forecast, arguments)
    if counts is not None:
        if by or arguments.total:
            counts = _totalled(counts, groups)
            figures["observed"] = _written(counts, whole=True)
        figures |= {name: _written(v) for name, v in forecast.excess(counts)._asdict().items()}
    # The forecast's columns keep their names, so that scripts can rely on them.
    taken = {*leading, *figures}
    leading = leading.rename(columns={name: _free_name(name, taken) for name in figures})
    print_csv(pd.concat([leading, pd.DataFrame(figures)], axis=1))
