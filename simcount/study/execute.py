"""Run a plan's tasks with dask: on this machine's threads, or on a cluster."""

import asyncio
import contextlib
import functools
import inspect
import pickle
import sysconfig
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from types import ModuleType
from typing import Any

import cloudpickle
import dask.threaded
lazy from distributed import Client, KilledWorker, as_completed, get_worker
lazy from distributed.comm.core import CommClosedError

from simcount.errors import InputError
from simcount.study import identity
from simcount.study.allocator import insist_on_keeping_freed_memory
from simcount.study.blas import one_blas_thread
from simcount.study.plan import Plan
from simcount.study.progress import Progress
from simcount.study.recipe import Tables
from simcount.study.task import TaskResult, run_task

# A task's length bounds the work that a kill loses. On a cluster, longer ones spare the scheduler.
THREAD_TASK_SECONDS = 0.5
CLUSTER_TASK_SECONDS = 4.0
_OVERRUN = 1.5
_REGISTRY = threading.Lock()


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
            with one_blas_thread():
                outcome = run_task(
                    plan.recipe, pieces, plan.tables, _OVERRUN * THREAD_TASK_SECONDS, stop
                )
            with changed:
                progress.accept(outcome)
                changed.notify_all()

    with one_blas_thread(), ThreadPoolExecutor(workers) as pool:
        try:
            graph = {("simcount", worker): (work,) for worker in range(workers)}
            dask.threaded.get(graph, list(graph), pool=pool)
        finally:
            stop.set()


def _remote_task(software: str, recipe: bytes, pieces: bytes, tables: Tables) -> TaskResult:
    if software != identity.software():
        raise InputError(
            "A worker has other versions of simcount, numpy, scipy, numba or formulaic than this "
            "machine, and could give other numbers. Install the same ones everywhere."
        )
    if get_worker().nanny:
        insist_on_keeping_freed_memory()
    work = pickle.loads(recipe), pickle.loads(pieces), tables
    with one_blas_thread():
        return run_task(*work, _OVERRUN * CLUSTER_TASK_SECONDS)


def _users_modules(plan: Plan) -> set[ModuleType]:
    """Workers may have no copy of a module that is not an installed package."""
    modules = set()
    pieces = {
        id(piece): piece
        for cell in plan.cells
        for kind in (cell.own_truths, *cell.methods)
        for piece in kind.values()
    }
    for piece in pieces.values():
        code = piece.func if isinstance(piece, functools.partial) else piece
        module = inspect.getmodule(code if inspect.isroutine(code) else type(code))
        file = getattr(module, "__file__", None) or ""
        installed = file.startswith((sysconfig.get_path("purelib"), sysconfig.get_path("stdlib")))
        if module and file and not installed and not module.__name__.startswith("simcount."):
            modules.add(module)
    return modules


def _pickled(value: Any, modules: set[ModuleType]) -> bytes:
    """With the code of these modules. cloudpickle's list of such is left as it was."""
    with _REGISTRY, contextlib.ExitStack() as undo:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(value)


@contextlib.contextmanager
def cluster_trouble_explained(client: Client) -> Iterator[None]:
    """dask reports a lost scheduler in many ways, by what the client was doing just then."""
    try:
        yield
    except KilledWorker as error:
        raise ConnectionError(
            "A task ended every worker that took it. They may have too little memory"
        ) from error
    except (Exception, asyncio.CancelledError) as error:
        cut_off = isinstance(error, CancelledError | asyncio.CancelledError | CommClosedError)
        if cut_off or client.status != "running":
            raise ConnectionError(
                "The dask scheduler was lost, or it cancelled the work"
            ) from error
        raise


def on_cluster(plan: Plan, progress: Progress, client: Client) -> None:
    modules = _users_modules(plan)
    recipe = _pickled(plan.recipe, modules)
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
                arguments = identity.software(), recipe, _pickled(pieces, modules), tables
                running.add(future := client.submit(_remote_task, *arguments, pure=False))
                arrivals.add(future)
            arrived = arrivals.next_batch()
            for outcome in client.gather(arrived):
                progress.accept(outcome)
            running.difference_update(arrived)
    finally:
        if client.status == "running":
            client.cancel(list(running))
