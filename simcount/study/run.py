"""From a plan to its result."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import xarray as xr
from dask.system import CPU_COUNT
from tqdm import tqdm
lazy from distributed import Client

from simcount.config.files import as_toml
from simcount.errors import InputError
from simcount.results.dataset import mark_by_construction
from simcount.results.origin import record_origin
from simcount.statistics.evaluate import by_construction
from simcount.study import identity
from simcount.study.checkpoints import Checkpoints
from simcount.study.execute import cluster_trouble_explained, on_cluster, on_threads
from simcount.study.plan import Plan
from simcount.study.progress import Progress
from simcount.study.sources import table_files
from simcount.study.stored_tables import table_notes, table_variables

_MOST_THREADS = 1024


def thread_count(workers: int | None) -> int:
    if workers is not None and (workers != int(workers) or not 1 <= workers <= _MOST_THREADS):
        raise InputError(
            f"workers must be a whole number from 1 to {_MOST_THREADS}, not {workers!r}."
        )
    return int(workers or CPU_COUNT)


def _certain_checks(plan: Plan) -> Iterator[tuple[str, dict[str, str]]]:
    """Those that hold in every cell."""
    for label in plan.recipe.layout.coordinates["model"]:
        if all(label in cell.models for cell in plan.cells):
            first, *others = (
                by_construction(
                    cell.methods.models[label], cell.models[label].design.spans_constant
                )
                for cell in plan.cells
            )
            for name, place in first:
                if all((name, place) in checks for checks in others):
                    yield name, place | {"model": label, "sample": "train"}


def work_through(plan: Plan, progress: Progress, threads: int, client: Client | None) -> None:
    if client is None:
        on_threads(plan, progress, threads)
    else:
        with cluster_trouble_explained(client):
            on_cluster(plan, progress, client)


def run_plan(
    plan: Plan,
    checkpoints: Checkpoints | None,
    workers: int | None,
    client: Client | None,
    show_progress: bool,
) -> xr.Dataset:
    settings, threads = plan.recipe.settings, thread_count(workers)
    progress = Progress(plan, checkpoints)
    if show_progress and progress.reused:
        of_all = "" if progress.to_do is None else f" of {progress.reused + progress.to_do:,}"
        print(f"Reusing {progress.reused:,}{of_all} replicates from checkpoints.", file=sys.stderr)
    pace = 0.1 if sys.stderr.isatty() else 10
    with tqdm(
        total=progress.to_do,
        unit=" replicates",
        unit_scale=True,
        mininterval=pace,
        smoothing=0.1,
        disable=not (show_progress and progress.unfinished),
    ) as bar:
        progress.on_advance = bar.update
        try:
            work_through(plan, progress, threads, client)
        finally:
            progress.save()
    result = progress.collector.dataset(
        kind="study",
        config=as_toml(plan.source.config),
        seed=settings.seed if settings.seed < 2**63 else str(settings.seed),
        replications=settings.replications,
        failures={
            key: message for key, (_, message) in sorted(progress.collector.messages.items())
        },
        method_digest=plan.method,
        cell_digests=" ".join(plan.cell_digests),
        software_digest=identity.software(),
    )
    record_origin(result, plan.source.file)
    if settings.precision:
        result.attrs["precision"] = json.dumps(settings.precision)
    mark_by_construction(result, _certain_checks(plan))
    if plan.tables:
        folder = checkpoints.results_folder if checkpoints else Path()
        files = table_files(plan.source, plan.tables)
        result.attrs["tables"] = table_notes(plan.tables, files, folder)
    return result.assign(table_variables(plan.tables)) if settings.keep_table_rows else result
