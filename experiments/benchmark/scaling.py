"""How time and memory grow with workers, replicates, cells and rows."""

import itertools
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil
from distributed import Client, LocalCluster
from timing import SIMCOUNT, clock, duration, process, race, speed_study

import simcount
from simcount.config.files import as_toml
from simcount.config.schema import plain
from simcount.study import execute

LOCAL = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
WORKLOADS = {
    "200 rows": speed_study(replications=100_000),
    "30 rows": speed_study(30, replications=300_000),
}


def speedups():
    with (
        LocalCluster(n_workers=1, **LOCAL) as single,
        Client(single) as one,
        LocalCluster(n_workers=2, **LOCAL) as double,
        Client(double) as two,
    ):
        ways = {
            "threads": ({"workers": 1}, {"workers": 2}),
            "cluster workers": ({"client": one}, {"client": two}),
        }
        for (way, choices), (name, config) in itertools.product(ways.items(), WORKLOADS.items()):
            seconds = race(
                {i: clock(partial(simcount.run, config, **how)) for i, how in enumerate(choices)}, 3
            )
            yield [f"two {way} over one, {name}", f"{seconds[0] / seconds[1]:.2f}x"]


def task_costs():
    """The scheduler and the client share this process, so its CPU time is theirs together."""
    usual = execute.CLUSTER_TASK_SECONDS
    config = speed_study(statistics=None, replications=256 * 600)
    with LocalCluster(n_workers=2, **LOCAL) as cluster, Client(cluster) as client:
        simcount.run(config, client=client, replications=5000)
        costs = []
        for length in (usual, 0.01):
            execute.CLUSTER_TASK_SECONDS = length
            before = (
                cluster.scheduler.n_tasks,
                sum(psutil.Process().cpu_times()[:2]),
                time.thread_time(),
            )
            simcount.run(config, client=client)
            after = (
                cluster.scheduler.n_tasks,
                sum(psutil.Process().cpu_times()[:2]),
                time.thread_time(),
            )
            costs.append([new - old for new, old in zip(after, before, strict=True)])
    execute.CLUSTER_TASK_SECONDS = usual
    # The difference between many tasks and few leaves out heartbeats and other idle costs.
    tasks, whole, own = (many - few for few, many in zip(*costs, strict=True))
    yield ["CPU for a task in the client's main thread", duration(own / tasks)]
    yield [
        "CPU for a task in the scheduler and the client's network thread",
        duration((whole - own) / tasks),
    ]
    yield [
        f"workers that would saturate even one process running both, at {usual:g} s a task",
        f"{usual * tasks / whole:,.0f}",
    ]


def growth():
    with tempfile.TemporaryDirectory() as name:

        def run(work, config):
            (path := Path(name, "study.toml")).write_text(as_toml(plain(config)))
            seconds, megabytes, _ = process(
                [*SIMCOUNT, "run", path, "--no-report", "--out", tempfile.mkdtemp(dir=name)]
            )
            return [work, f"{duration(seconds)}, {megabytes:,.0f} MB"]

        for replicates in (10**4, 10**6, 10**7):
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
