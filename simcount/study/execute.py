"""Run a plan's tasks with dask: on this machine's threads, or on a cluster."""

import functools
import inspect
import pickle
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import cloudpickle
import dask.threaded
import threadpoolctl

from simcount.errors import InputError
from simcount.study import identity
from simcount.study.plan import Plan
from simcount.study.progress import Progress
from simcount.study.recipe import Tables
from simcount.study.task import Outcome, run_task

if TYPE_CHECKING:
    from distributed import Client

# A task's length bounds the work that a kill loses. On a cluster, longer ones spare the scheduler.
THREAD_TASK_SECONDS = 0.5
CLUSTER_TASK_SECONDS = 4.0
_OVERRUN = 1.5


def on_threads(plan: Plan, progress: Progress, workers: int) -> None:
    """Each dask task keeps taking work, sized by how long earlier work took, until none is left."""
    changed, stop = threading.Condition(), threading.Event()

    def work() -> None:
        while progress.unfinished and not stop.is_set():
            with changed:
                if not (pieces := progress.next_task(THREAD_TASK_SECONDS, workers)):
                    # Another thread may yet hand back what it had no time for.
                    changed.wait(0.05)
                    continue
            outcome = run_task(
                plan.recipe, pieces, plan.tables, _OVERRUN * THREAD_TASK_SECONDS, stop
            )
            with changed:
                progress.accept(outcome)
                changed.notify_all()

    # The workers are the parallelism, and BLAS's own threads could change the order of sums.
    with threadpoolctl.threadpool_limits(1, "blas"), ThreadPoolExecutor(workers) as pool:
        try:
            graph = {("simcount", worker): (work,) for worker in range(workers)}
            dask.threaded.get(graph, list(graph), pool=pool)
        finally:
            stop.set()


@functools.cache
def _limit_blas() -> None:
    threadpoolctl.threadpool_limits(1, "blas")


def _remote_task(software: str, recipe: bytes, pieces: bytes, tables: Tables) -> Outcome:
    if software != identity.software():
        raise InputError(
            "A worker has other versions of simcount, numpy, scipy, numba or formulaic than this "
            "machine, and could give other numbers. Install the same ones everywhere."
        )
    _limit_blas()
    return run_task(
        pickle.loads(recipe), pickle.loads(pieces), tables, _OVERRUN * CLUSTER_TASK_SECONDS
    )


def _ship_users_modules(plan: Plan) -> None:
    """Workers may have no copy of a module that is not an installed package."""
    own = [truth for cell in plan.cells for truth in cell.own_truths.values()]
    for piece in (*plan.recipe.models.values(), *plan.recipe.procedures.values(), *own):
        module = inspect.getmodule(type(piece))
        file = getattr(module, "__file__", None) or ""
        installed = file.startswith((sysconfig.get_path("purelib"), sysconfig.get_path("stdlib")))
        if module and file and not installed and not module.__name__.startswith("simcount."):
            cloudpickle.register_pickle_by_value(module)


def on_cluster(plan: Plan, progress: Progress, client: "Client") -> None:
    from distributed import as_completed  # noqa: PLC0415  Slow to import, and only needed here.

    _ship_users_modules(plan)
    recipe = cloudpickle.dumps(plan.recipe)
    # As a task's result, and not scattered, the tables survive the loss of any worker.
    tables: Any = client.submit(pickle.loads, pickle.dumps(plan.tables)) if plan.tables else {}
    arrivals, workers, recount = as_completed(loop=client.loop), 1, 0.0
    running: set[Any] = set()
    try:
        while progress.unfinished:
            if time.monotonic() > recount:
                workers, recount = max(sum(client.nthreads().values()), 1), time.monotonic() + 5
            # One task waits behind each running one, so that no worker idles on the network.
            while len(running) < 2 * workers and (
                pieces := progress.next_task(CLUSTER_TASK_SECONDS, 2 * workers)
            ):
                arguments = identity.software(), recipe, cloudpickle.dumps(pieces), tables
                running.add(future := client.submit(_remote_task, *arguments, pure=False))
                arrivals.add(future)
            arrived = arrivals.next_batch()
            for outcome in client.gather(arrived):
                progress.accept(outcome)
            running.difference_update(arrived)
    finally:
        client.cancel(list(running))
