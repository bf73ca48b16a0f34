"""`simcount predict`."""

import warnings
from argparse import Namespace

import numpy as np
import pandas as pd

from simcount.analysis.fit import fit
from simcount.cli.inputs import open_table, read_training
from simcount.cli.output import print_csv
from simcount.config.models import ModelOptions
from simcount.config.schema import check_level, checked
from simcount.config.settings import Measures
from simcount.data.columns import label_of
from simcount.data.frames import refuse_rows
from simcount.distributions.forecast import Forecast
from simcount.inference.scarcity import too_little
from simcount.results.views import category_names


def _figures(forecast: Forecast, level: float, edges: list[int] | None) -> pd.DataFrame:
    lower, upper = (np.atleast_1d(end) for end in forecast.interval(level))
    whole = np.int64 if upper.max() < 2**63 else np.float64
    figures = {
        "mean": np.atleast_1d(forecast.mean),
        "lower": lower.astype(whole),
        "upper": upper.astype(whole),
    }
    if edges:
        reached = forecast.sf(np.array(edges)[:, None] - 1)
        chances = -np.diff(reached, axis=0, append=0) + 0.0
        figures |= {
            f"p_{name}": chance for name, chance in zip(category_names(edges), chances, strict=True)
        }
    return pd.DataFrame(figures).apply(lambda c: c.map("{:.10g}".format) if c.dtype == float else c)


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
    clusters = [roles.cluster] if roles.cluster and (by or arguments.total) else []
    new = file.frame([*roles.predictors, *clusters], roles.labels, like=data)
    forecast = fitted.predict(new, arguments.procedure, seed=arguments.seed)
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
    figures = _figures(forecast, arguments.level, arguments.categories)
    # The forecast's columns keep their names, so that scripts can rely on them.
    taken = {*leading, *figures}
    leading = leading.rename(columns={name: _free_name(name, taken) for name in figures})
    print_csv(pd.concat([leading, figures], axis=1))
