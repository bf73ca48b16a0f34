"""The main jobs, each with its folder of results."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
lazy from distributed import Client

from simcount.analysis.assess import for_each_count, measures_for, run_assessment
from simcount.analysis.assessed_rows import By, rows_of_arrays
from simcount.analysis.candidates import Candidates
from simcount.analysis.check import Procedures, run_check
from simcount.analysis.figures import ON_REAL_DATA
from simcount.analysis.fitted_study import write_fitted_study
from simcount.analysis.folds import HoldOut
from simcount.analysis.study_files import check_study_path
from simcount.data.arguments import as_whole
from simcount.distributions.forecast import Forecast
from simcount.report.recognition import recognize_own_files
from simcount.results import store
from simcount.study.checkpoints import Checkpoints
from simcount.study.folder import (
    refuse_to_lose_inputs,
    refuse_to_lose_results,
    refuse_what_cannot_be_saved,
    with_stored_categories,
)
from simcount.study.planner import plan_study
from simcount.study.run import run_plan, thread_count
from simcount.study.sources import Study, open_study
lazy from simcount.report.page import write_report


@contextlib.contextmanager
def _writable(folder: Path, report: bool) -> Iterator[None]:
    """Hold the folder, having made sure that writing there harms no file of the user's."""
    with store.claimed(folder):
        recognize_own_files(folder)
        store.refuse_to_lose_files(folder, report)
        yield


def _in_a_terminal(progress: bool | None) -> bool:
    return sys.stderr.isatty() if progress is None else progress


def _write(result: xr.Dataset, folder: Path, report: bool) -> None:
    store.save(result, folder)
    if report:
        write_report(result, folder)


def _stored_config(folder: Path, kind: str) -> str | None:
    """Of the result that is there, which must be of this kind."""
    if (stored := store.stored_attributes(folder)) is None:
        return None
    if stored.get("kind") != kind:
        other = {"check": "a check", "assessment": "an assessment"}.get(stored.get("kind", ""))
        raise store.refuse_to_replace(folder, f"the result of {other or 'a study'}")
    return str(stored.get("config"))


def run(
    study: Study,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    client: Client | None = None,
    replications: int | None = None,
    report: bool = True,
    progress: bool | None = None,
    overwrite: bool = False,
    allow_code: bool = False,
) -> xr.Dataset:
    """Run a study, given as the path of a TOML file, as a dict, or as an earlier result.

    Each statistic is averaged over replicates, and `<name>_mcse` is its Monte Carlo error, the
    replicates' sd over the root of their number. `workers` are threads, by default one a core;
    pass a dask `client` to use a cluster. Nothing is written unless `out` names a folder, where a
    later run resumes. `progress` shows a bar, by default only in a terminal.

    >>> result = run({
    ...     "replications": 500,
    ...     "truth": {"family": "negbin", "size": 2, "coefficients": {"Intercept": 2}},
    ...     "train": {"rows": 50},
    ...     "models": {"poisson": {"family": "poisson", "formula": "1"}},
    ... })
    >>> round(result.coverage.sel(sample="test").item(), 1)
    0.7
    """
    plan = plan_study(open_study(study), replications, allow_code)
    workers, progress = thread_count(workers), _in_a_terminal(progress)
    if out is None:
        return run_plan(plan, None, workers, client, progress)
    refuse_what_cannot_be_saved(plan)
    refuse_to_lose_inputs(plan, folder := Path(out))
    with _writable(folder, report):
        if not overwrite:
            plan = with_stored_categories(plan, folder, allow_code)
            refuse_to_lose_results(plan, folder)
        checkpoints = Checkpoints(folder, plan, overwrite)
        result = run_plan(plan, checkpoints, workers, client, progress)
        _write(result, folder, report)
        if overwrite:
            checkpoints.discard_others()
    return result


def check(
    formula: str,
    data: Any,
    *,
    models: Candidates | None = None,
    exposure: str | None = None,
    split: str | None = None,
    test: Any = None,
    folds: int | None = None,
    cluster: str | None = None,
    time: str | None = None,
    by: str | Sequence[str] | None = None,
    levels: Sequence[float] = (0.95,),
    procedures: Procedures = (),
    categories: Sequence[int] | None = None,
    groups: int = 5,
    bins: int = 10,
    seed: int = 0,
    out: str | Path | None = None,
    report: bool = True,
    write_study: str | Path | None = None,
    progress: bool | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """Compare models on held-out rows, recommend one, and say what is wrong with each.

    `models` lists any of "poisson", "negbin", "nb1", "zero_inflated" and "hurdle", by default all.
    Or it is a dict as in a config, whose entries may have their own formula or be your own objects.

    Held-out rows are those marked "test" in the column `split`, or the frame `test`, or else each
    of `folds` (5) random parts in turn. Folds keep each level of `cluster` together, or with `time`
    run forward. `by` names one or more columns to report within. `procedures` are added to `plugin`
    and `integrated`. `simcount.findings` and `simcount.residuals` read the result. `write_study` is
    a path for a study of the recommended model. `progress` shows a bar, by default in a terminal.

    >>> import numpy as np
    >>> counts = np.random.default_rng(1).negative_binomial(2, 0.25, size=2000)
    >>> check("y ~ 1", {"y": counts}, models=["poisson", "negbin"]).attrs["recommended"]
    'negbin'
    """
    if write_study is not None:
        check_study_path(Path(write_study))
    hold_out = HoldOut(split, test, folds, time, cluster, seed)
    measuring = {
        "levels": np.atleast_1d(levels),
        "categories": categories,
        "groups": groups,
        "bins": bins,
        "by": by,
    }
    with contextlib.nullcontext() if out is None else _writable(Path(out), report):
        stored = None if out is None or overwrite else _stored_config(Path(out), "check")
        result, validation = run_check(
            formula,
            data,
            exposure,
            hold_out,
            measuring,
            procedures,
            models,
            _in_a_terminal(progress),
            for_study=write_study is not None,
        )
        if stored not in (None, result.attrs["config"]):
            raise store.refuse_to_replace(Path(out or ""), "the result of a different check")
        if write_study is not None:
            write_fitted_study(
                validation,
                result.attrs["recommended"],
                Path(write_study),
                json.loads(result.attrs["config"])["levels"],
                overwrite,
            )
        if out is not None:
            _write(result, Path(out), report)
    return result


def saved_assessment(
    assessing: Callable[[], xr.Dataset], folder: Path, report: bool, overwrite: bool
) -> xr.Dataset:
    with _writable(folder, report):
        stored = None if overwrite else _stored_config(folder, "assessment")
        result = assessing()
        if stored not in (None, result.attrs["config"]):
            raise store.refuse_to_replace(folder, "the result of a different assessment")
        _write(result, folder, report)
    return result


def assess(
    forecast: Forecast,
    counts: ArrayLike,
    *,
    levels: Sequence[float] = (0.95,),
    categories: Sequence[int] | None = (0, 1, 2, 3),
    groups: int = 5,
    bins: int = 10,
    statistics: Sequence[str] = ON_REAL_DATA,
    by: By | None = None,
    exposure: ArrayLike | None = None,
    time: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    sample: str | None = None,
    diagnose: bool = True,
    seed: int = 0,
    out: str | Path | None = None,
    report: bool = True,
    overwrite: bool = False,
) -> xr.Dataset:
    """Set a forecast against the counts that came, and say what is wrong with it.

    Each statistic is a mean over the rows, as in a study, and `<name>_mcse` is its standard error,
    sd over the root of the number of rows. `simcount.findings` and `simcount.residuals` read the
    result, and `out` names a folder for it and its report.

    `exposure`, `time`, `cluster` and `by` each give a value for every row, and `by` may be a frame
    or a dict of several. With `categories=None` they are chosen as in `check`. A fit's forecast
    knows its exposure, its clusters, and whether its rows were fitted; `sample`, "train" or "test",
    overrules it on the last. `seed` is for the residuals. `diagnose=False` gives the statistics
    alone, which is faster.

    >>> found = assess(Forecast([0.5, 1, 1.5, 2, 2.5, 3]), [0, 0, 1, 2, 4, 3])
    >>> round(float(found.total_ratio), 4), found.frequency_expected.values.round(4)
    (0.9524, array([1.4647, 1.6311, 1.262 , 1.6422]))
    """
    forecast, seed = for_each_count(forecast, counts), as_whole(seed, "seed")
    bands = as_whole(groups, "groups", 1)
    rows = rows_of_arrays(forecast, counts, exposure, by, time, cluster, bands)
    measuring = {
        "levels": np.atleast_1d(levels),
        "categories": categories,
        "groups": groups,
        "bins": bins,
        "statistics": statistics,
    }
    measures = measures_for(rows, measuring)
    assessing = partial(run_assessment, forecast, rows, measures, seed, sample, diagnose=diagnose)
    return assessing() if out is None else saved_assessment(assessing, Path(out), report, overwrite)
