"""From a plan to its result."""

import json
import math
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr
from dask.system import CPU_COUNT
from tqdm import tqdm

from simcount.config.files import as_toml
from simcount.errors import InputError, listing
from simcount.files import is_among, refuse_to_replace_inputs
from simcount.results import netcdf, store
from simcount.results.dataset import mark_by_construction
from simcount.results.origin import record_origin
from simcount.statistics.evaluate import by_construction
from simcount.study import identity
from simcount.study.checkpoints import Checkpoints
from simcount.study.execute import cluster_trouble_explained, on_cluster, on_threads
from simcount.study.plan import Plan
from simcount.study.planner import plan_study
from simcount.study.progress import Progress
from simcount.study.sources import table_files
from simcount.study.stored_tables import table_notes, table_variables

if TYPE_CHECKING:
    from distributed import Client

_MOST_THREADS = 1024
_LONGEST_NAME = 255


def thread_count(workers: int | None) -> int:
    if workers is not None and (workers != int(workers) or not 1 <= workers <= _MOST_THREADS):
        raise InputError(
            f"workers must be a whole number from 1 to {_MOST_THREADS}, not {workers!r}."
        )
    return int(workers or CPU_COUNT)


def refuse_what_cannot_be_saved(plan: Plan) -> None:
    """Find now what netCDF would refuse, or alter, only once the work is done."""
    for name in plan.axes:
        if len(name.encode()) > _LONGEST_NAME:
            raise InputError(
                f"vary: the name {name[:20]}... is too long for result.nc, which allows "
                f"{_LONGEST_NAME} bytes. Shorten it."
            )
        if name != (composed := unicodedata.normalize("NFC", name)):
            raise InputError(
                f"vary: the name {name!r} has an accent as a separate character, which result.nc "
                f"cannot hold. Write {composed!r} in composed form (NFC), or without accents."
            )
    for name, labels in {**plan.axes, **plan.recipe.layout.coordinates}.items():
        if labels and not netcdf.can_hold(xr.Dataset(coords={name: (name, labels)})):
            where = f"vary.{name}" if name in plan.axes else name
            raise InputError(
                f"{where}: result.nc cannot hold this name with the labels {listing(labels)}. Use "
                "plain words, or numbers of under 19 digits."
            )


def _what_would_be_lost(plan: Plan, folder: Path) -> str | None:
    if (stored := store.stored_attributes(folder)) is None:
        return None
    cells = stored.get("cell_digests", "").split()
    if stored.get("method_digest") != plan.method or not set(cells) <= set(plan.cell_digests):
        return "the result of a different study"
    if stored["software_digest"] != identity.software():
        return "a result from other versions of simcount or its libraries"
    if int(stored["replications"]) > plan.recipe.settings.replications:
        return f"a result with more replications, {stored['replications']}"
    targets, reached = plan.recipe.settings.precision, json.loads(stored.get("precision", "{}"))
    if any(targets.get(name, math.inf) > target for name, target in reached.items()):
        return f"a result with a finer precision, {reached}"
    return None


def with_stored_categories(plan: Plan, folder: Path, allow_code: bool) -> Plan:
    """More cells may suit other categories, but a study that grows keeps those that it had."""
    if "categories" in plan.source.config:
        return plan
    try:
        with netcdf.opened(folder / store.RESULT) as stored:
            edges = stored["category"].values.tolist() if "category" in stored.dims else None
    except (InputError, FileNotFoundError):
        return plan
    if edges in (None, plan.recipe.settings.categories):
        return plan
    source = plan.source._replace(config=plan.source.config | {"categories": edges})
    grown = plan_study(source, allow_code=allow_code)
    return plan if _what_would_be_lost(grown, folder) else grown


def refuse_to_lose_inputs(plan: Plan, folder: Path) -> None:
    """A result that is run again into its own folder may grow, which loses nothing."""
    inputs, result = list(table_files(plan.source, plan.tables).values()), folder / store.RESULT
    if (file := plan.source.file) and (
        not is_among(result, [file]) or _what_would_be_lost(plan, folder)
    ):
        inputs.append(file)
    refuse_to_replace_inputs([folder / name for name in store.FILES], inputs)


def refuse_to_lose_results(plan: Plan, folder: Path) -> None:
    """A stored result may be replaced only by one that contains it."""
    if lost := _what_would_be_lost(plan, folder):
        raise store.refuse_to_replace(folder, lost)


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


def work_through(plan: Plan, progress: Progress, threads: int, client: "Client | None") -> None:
    if client is None:
        on_threads(plan, progress, threads)
    else:
        with cluster_trouble_explained(client):
            on_cluster(plan, progress, client)


def run_plan(
    plan: Plan,
    checkpoints: Checkpoints | None,
    workers: int | None,
    client: "Client | None",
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
