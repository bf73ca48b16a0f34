"""`simcount assess`."""

from argparse import Namespace

import numpy as np
import pandas as pd

from simcount.analysis.assess import measures_for, run_assessment
from simcount.analysis.assessed_rows import rows_of_table
from simcount.api import saved_assessment
from simcount.cli.forecast_columns import matching, one_to_a_row, probabilities_in
from simcount.cli.inputs import open_table
from simcount.cli.output import print_text, print_written, results_folder
from simcount.cli.residuals import outputs_of, write_residuals
from simcount.data.arguments import AMOUNT, SIZE
from simcount.data.files import TableFile
from simcount.data.frames import refuse_rows
from simcount.distributions.forecast import Forecast
from simcount.errors import InputError, counted
from simcount.files import refuse_to_replace_inputs
from simcount.report.terminal import summary


def _size(file: TableFile, given: str | None) -> float | str:
    """A number, or the name of a column."""
    if given is None:
        return np.inf
    try:
        return given if file.has(given) else float(given)
    except ValueError:
        return given


def _predictions(file: TableFile, arguments: Namespace, taken: list[str]) -> pd.DataFrame:
    """One row for each forecast. The columns are mean and size, draws, or probabilities."""
    if arguments.mean:
        size = _size(file, arguments.size)
        names = [arguments.mean, size] if isinstance(size, str) else [arguments.mean]
        frame = file.frame(names, numbers=names)
        for name, rule in zip(names, (AMOUNT, SIZE), strict=False):
            values, cause = frame[name].to_numpy(float), f"it must be {rule.words}"
            bad = ~rule.holds(values) & ~np.isnan(values)
            refuse_rows(bad, values, frame.index, repr(name), cause)
        sizes = frame[size] if isinstance(size, str) else size
        return pd.DataFrame({"mean": frame[arguments.mean], "size": sizes})
    kind = "sample" if arguments.samples else "quantile"
    names = matching(file, arguments.samples or arguments.quantiles, taken)
    if len(names) == 1:
        return one_to_a_row(file, names[0], kind)
    frame = file.frame(names, numbers=names)[names]
    return frame if arguments.samples else frame.set_axis(probabilities_in(names), axis=1)


def _forecast(predictions: pd.DataFrame, arguments: Namespace) -> Forecast:
    if arguments.mean:
        return Forecast(predictions["mean"], predictions["size"])
    if arguments.samples:
        return Forecast.from_samples(predictions.T)
    return Forecast.from_quantiles(predictions.columns, predictions.T)


def _default_level(predictions: pd.DataFrame, arguments: Namespace) -> float:
    """95%, or the widest interval within the quantiles if they stop short of that."""
    if not arguments.quantiles:
        return 0.95
    tail = max(predictions.columns.min(), 1 - predictions.columns.max())
    return round(float(1 - 2 * tail), 9) if 0.025 < tail < 0.5 else 0.95


def main(arguments: Namespace) -> None:
    if arguments.size and not arguments.mean:
        raise InputError("--size goes with --mean.")
    folder = results_folder(arguments, arguments.data)
    outputs = outputs_of(folder, arguments.residuals)
    refuse_to_replace_inputs(outputs, [arguments.data])

    observed, exposure, cluster, time = roles = [
        getattr(arguments, name) for name in ("observed", "exposure", "cluster", "time")
    ]
    names = [*filter(None, roles), *arguments.by]
    file = open_table(arguments.data, [*names, *filter(None, [arguments.mean])], arguments)
    labels = [cluster] if cluster else []
    frame = file.frame(names, labels, counts=[observed], numbers=[exposure], time=time)
    predictions = _predictions(file, arguments, names)
    complete, notes = predictions.dropna(), []
    if complete.empty:
        raise InputError(f"No row of {arguments.data} has a whole forecast.")
    if lacking := len(predictions) - len(complete):
        notes.append(f"Left out {counted(lacking, 'row')} with gaps in the forecast.")

    levels = arguments.level or [_default_level(predictions, arguments)]
    measuring = {"levels": levels, "categories": arguments.categories}
    rows, left_out = rows_of_table(
        frame.loc[complete.index], observed, exposure, arguments.by, time, cluster
    )
    forecast = _forecast(complete.loc[rows.index], arguments)
    measures = measures_for(rows, measuring)
    result = saved_assessment(
        lambda: run_assessment(forecast, rows, measures, arguments.seed, notes=notes + left_out),
        folder,
        not arguments.no_report,
        arguments.overwrite,
    )
    if arguments.residuals:
        write_residuals(result, arguments.residuals)
    print_text(summary(result, arguments.details))
    print_written(folder, not arguments.no_report)
