"""How time and memory grow with workers, replicates, cells and rows."""

import tempfile
import time
from functools import partial
from pathlib import Path

import psutil
from distributed import Client, LocalCluster
from timing import SIMCOUNT, best, duration, process, speed_study

import simcount
from simcount.config.files import as_toml
from simcount.config.schema import plain
from simcount.study import execute

LOCAL = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
WORKLOADS = {"200 rows": speed_study(replications=150_000), "30 rows": speed_study(30, replications=450_000)}


def speedups():
    for name, config in WORKLOADS.items():
        one, two = (best(partial(simcount.run, config, workers=workers), repeats=2) for workers in (1, 2))
        yield [f"two threads over one, {name}", f"{one / two:.2f}x"]
    seconds = {}
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, **LOCAL) as cluster, Client(cluster) as client:
            for name, config in WORKLOADS.items():
                seconds[name, workers] = best(partial(simcount.run, config, client=client), repeats=2)
    for name in WORKLOADS:
        yield [f"two cluster workers over one, {name}", f"{seconds[name, 1] / seconds[name, 2]:.2f}x"]


def task_costs():
    """The scheduler and the client share this process, so its CPU time is theirs together."""
    usual, config = execute.CLUSTER_TASK_SECONDS, speed_study(statistics=None, replications=256 * 600)
    with LocalCluster(n_workers=2, **LOCAL) as cluster, Client(cluster) as client:
        simcount.run(config, client=client, replications=5000)
        costs = []
        for length in (usual, 0.01):
            execute.CLUSTER_TASK_SECONDS = length
            before = cluster.scheduler.n_tasks, sum(psutil.Process().cpu_times()[:2]), time.thread_time()
            simcount.run(config, client=client)
            after = cluster.scheduler.n_tasks, sum(psutil.Process().cpu_times()[:2]), time.thread_time()
            costs.append([new - old for new, old in zip(after, before, strict=True)])
    execute.CLUSTER_TASK_SECONDS = usual
    # The difference between many tasks and few leaves out heartbeats and other idle costs.
    tasks, whole, own = (many - few for few, many in zip(*costs, strict=True))
    yield ["CPU for a task in the client's main thread", duration(own / tasks)]
    yield ["CPU for a task in the scheduler and the client's network thread", duration((whole - own) / tasks)]
    yield [f"workers that would saturate even one process running both, at {usual:g} s a task", f"{usual * tasks / whole:,.0f}"]


def growth():
    with tempfile.TemporaryDirectory() as name:

        def run(work, config):
            (path := Path(name, "study.toml")).write_text(as_toml(plain(config)))
            seconds, megabytes, _ = process([*SIMCOUNT, "run", path, "--no-report", "--out", tempfile.mkdtemp(dir=name)])
            return [work, f"{duration(seconds)}, {megabytes:,.0f} MB"]

        for replicates in (10**4, 10**6, 10**7):
            yield run(f"{replicates:,} replicates of 30 rows", speed_study(30, replications=replicates))
        for cells in (100, 1000, 10_000):
            config = speed_study(30, "$b", replications=50, vary={"b": [1 + i / cells for i in range(cells)]})
            yield run(f"{cells:,} cells of 50 replicates", config)
        yield run("2 replicates of 1,000,000 rows with 1,000 draws, and the default statistics", speed_study(10**6, procedure="draws", replications=2, statistics=None))


def rows():
    yield ["measure", "result"]
    yield from speedups()
    yield from task_costs()
    yield from growth()
