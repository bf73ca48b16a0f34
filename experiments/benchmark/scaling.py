"""How time and memory grow with workers, replicates, cells and rows."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster, SubprocessCluster
from timing import SIMCOUNT, clock, duration, process, race, speed_study

import simcount
from simcount.config.files import as_toml
from simcount.config.schema import plain
from simcount.study import execute

LOCAL = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
WORKLOADS = {
    "200 rows": speed_study(replications=25_000),
    "30 rows": speed_study(30, replications=300_000),
}


def on_a_cluster(config, workers):
    """Each lap starts its own, since even an idle cluster takes a share of the cores."""
    with LocalCluster(n_workers=workers, **LOCAL) as cluster, Client(cluster) as client:
        simcount.run(config, client=client, replications=4000)
        return clock(partial(simcount.run, config, client=client))()


def speedups():
    for name, config in WORKLOADS.items():
        threads = {("threads", n): clock(partial(simcount.run, config, workers=n)) for n in (1, 2)}
        clusters = {("cluster", n): partial(on_a_cluster, config, n) for n in (1, 2)}
        seconds = race(threads | clusters, 3)
        for what, faster, slower in (
            ("two threads over one", ("threads", 2), ("threads", 1)),
            ("two cluster workers over one", ("cluster", 2), ("cluster", 1)),
            ("one cluster worker over one thread", ("cluster", 1), ("threads", 1)),
        ):
            yield [f"{what}, {name}", f"{seconds[slower] / seconds[faster]:.2f}x"]


def spent(client):
    """Tasks so far, and the CPU seconds of the scheduler and of the client."""
    remote = client.run_on_scheduler(
        lambda dask_scheduler: (dask_scheduler.n_tasks, time.process_time())
    )
    return np.array([*remote, time.process_time()])


def task_costs():
    usual, costs = execute.CLUSTER_TASK_SECONDS, []
    config = speed_study(statistics=None, replications=128 * 200)
    with SubprocessCluster(n_workers=2, **LOCAL) as cluster, Client(cluster) as client:
        simcount.run(config, client=client, replications=500)
        for length in (usual, 0.01):
            execute.CLUSTER_TASK_SECONDS, before = length, spent(client)
            simcount.run(config, client=client)
            costs.append(spent(client) - before)
    execute.CLUSTER_TASK_SECONDS = usual
    # The difference between many tasks and few leaves out heartbeats and other idle costs.
    tasks, *seconds = costs[1] - costs[0]
    for who, cost in zip(("scheduler", "client"), seconds, strict=True):
        yield [
            f"a task's CPU time in the {who}, and the workers that would saturate it",
            f"{duration(cost / tasks)}, {usual * tasks / cost:,.0f} workers",
        ]


def growth():
    with tempfile.TemporaryDirectory() as name:

        def run(work, config):
            (path := Path(name, "study.toml")).write_text(as_toml(plain(config)))
            seconds, megabytes, _ = process(
                [*SIMCOUNT, "run", path, "--no-report", "--out", tempfile.mkdtemp(dir=name)]
            )
            return [work, f"{duration(seconds)}, {megabytes:,.0f} MB"]

        for replicates in (10**4, 10**5, 10**6):
            yield run(
                f"{replicates:,} replicates of 30 rows", speed_study(30, replications=replicates)
            )
        for cells in (100, 1000, 10_000):
            config = speed_study(
                30, "$b", replications=50, vary={"b": [1 + i / cells for i in range(cells)]}
            )
            yield run(f"{cells:,} cells of 50 replicates", config)
        yield run(
            "2 replicates of 1,000,000 rows with 1,000 draws, and the default statistics",
            speed_study(10**6, procedure="draws", replications=2, statistics=None),
        )


def rows():
    yield ["measure", "result"]
    yield from speedups()
    yield from task_costs()
    yield from growth()
