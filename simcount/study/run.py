"""From a plan to its result."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr
from dask.system import CPU_COUNT
from tqdm import tqdm

from simcount.config.files import as_toml
from simcount.config.models import Model
from simcount.errors import InputError
from simcount.results import store
from simcount.results.dataset import mark_by_construction
from simcount.statistics.evaluate import by_construction
from simcount.study import identity
from simcount.study.checkpoints import Checkpoints
from simcount.study.execute import on_cluster, on_threads
from simcount.study.plan import Plan
from simcount.study.progress import Progress
from simcount.study.sources import table_variables

if TYPE_CHECKING:
    from distributed import Client

_MOST_THREADS = 1024


def thread_count(workers: int | None) -> int:
    if workers is not None and (workers != int(workers) or not 1 <= workers <= _MOST_THREADS):
        raise InputError(
            f"workers must be a whole number from 1 to {_MOST_THREADS}, not {workers!r}."
        )
    return int(workers or CPU_COUNT)


def refuse_to_lose_results(plan: Plan, folder: Path) -> None:
    """A stored result may be replaced only by one that contains it."""
    if (stored := store.stored_attributes(folder)) is None:
        return
    cells = stored.get("cell_digests", "").split()
    if stored.get("method_digest") != plan.method or not set(cells) <= set(plan.cell_digests):
        raise store.refuse_to_replace(
            folder, "the result of a different study" if stored else "an unreadable result.nc"
        )
    if stored["software_digest"] != identity.software():
        raise store.refuse_to_replace(
            folder, "a result from other versions of simcount or its libraries"
        )
    if int(stored["replications"]) > plan.recipe.settings.replications:
        raise store.refuse_to_replace(
            folder, f"a result with more replications, {stored['replications']}"
        )


def _certain_checks(plan: Plan) -> Iterator[tuple[str, dict[str, str]]]:
    for label, model in plan.recipe.models.items():
        if isinstance(model, Model):
            for name, place in by_construction(
                model, plan.cells[0].models[label].design.spans_constant
            ):
                yield name, place | {"model": label, "sample": "train"}


def run_plan(
    plan: Plan,
    checkpoints: Checkpoints | None,
    workers: int | None,
    client: "Client | None",
    show_progress: bool,
) -> xr.Dataset:
    settings, threads = plan.recipe.settings, thread_count(workers)
    progress, total = Progress(plan, checkpoints), settings.replications * len(plan.cells)
    if show_progress and progress.to_do < total:
        print(
            f"Reusing {total - progress.to_do:,} of {total:,} replicates from checkpoints.",
            file=sys.stderr,
        )
    pace = 0.1 if sys.stderr.isatty() else 10
    with tqdm(
        total=progress.to_do,
        unit=" replicates",
        unit_scale=True,
        mininterval=pace,
        smoothing=0.1,
        disable=not (show_progress and progress.to_do),
    ) as bar:
        progress.on_advance = bar.update
        try:
            if client is None:
                on_threads(plan, progress, threads)
            else:
                on_cluster(plan, progress, client)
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
    mark_by_construction(result, _certain_checks(plan))
    return result.assign(table_variables(plan.tables))
