import errno
import os
import signal
import subprocess
import sys
import threading
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import simcount
from simcount import InputError
from simcount.config.files import as_toml
from simcount.config.schema import plain
from simcount.results import store
from simcount.study import identity, task
from tests.support import COMMAND, ROOT, assert_same_numbers, claims, simcount_command, study

GRID = study({"size": "$r"}, vary={"r": [1, 5]}, replications=300, train={"rows": 2000})
LONG = study({"size": "$r"}, vary={"r": [1, 5]}, replications=5000, procedures={"d": "draws"})


@pytest.fixture
def computed(monkeypatch):
    """The number of replicates in each block that is run."""
    sizes, summarize = [], task._summarize
    monkeypatch.setattr(
        task, "_summarize", lambda block: sizes.append(block.size) or summarize(block)
    )
    return sizes


@pytest.fixture(scope="module")
def uninterrupted():
    return simcount.run(LONG)


def run(config, folder, **options):
    return simcount.run(config, out=folder, report=False, **options)


def saved_at(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("checkpoints/[!.]*")}


@pytest.mark.long
@pytest.mark.slow
def test_killed_at_random_moments(tmp_path, uninterrupted):
    (tmp_path / "long.toml").write_text(as_toml(plain(LONG)))
    arguments = [
        "run",
        str(tmp_path / "long.toml"),
        "--out",
        str(tmp_path / "out"),
        "--no-report",
        "--workers",
        "2",
    ]
    for pause, sign in zip(
        np.random.default_rng(0).uniform(0, 0.3, 3),
        (signal.SIGKILL, signal.SIGINT, signal.SIGKILL),
        strict=True,
    ):
        before = saved_at(tmp_path / "out")
        process = subprocess.Popen(
            [*COMMAND, *arguments],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while saved_at(tmp_path / "out") == before and process.poll() is None:
            time.sleep(0.01)
        time.sleep(pause)
        process.send_signal(sign)
        assert "Traceback" not in process.communicate()[1]
        assert not (tmp_path / "out" / "result.nc").exists()
    assert "Reusing" in simcount_command(*arguments).stderr
    assert_same_numbers(simcount.load(tmp_path / "out"), uninterrupted)


@pytest.fixture
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.long
@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_bits(client, tmp_path, uninterrupted):
    victim, killed = next(iter(client.run(os.getpid).values())), []

    def kill_once_work_is_saved():
        while not saved_at(tmp_path):
            time.sleep(0.01)
        os.kill(victim, signal.SIGKILL)
        killed.append(not (tmp_path / "result.nc").exists())

    threading.Thread(target=kill_once_work_is_saved, daemon=True).start()
    assert_same_numbers(run(LONG, tmp_path, client=client), uninterrupted)
    assert killed == [True]


@pytest.mark.slow
def test_a_cluster_needs_no_files(client, tmp_path):
    truth = {
        "table": {"data": claims(), "exposure": "years"},
        "covariates": {},
        "coefficients": {"age": 0.02},
    }
    config = study(truth, models={"m": {"family": "negbin", "formula": "age"}})
    assert_same_numbers(simcount.run(config, client=client), simcount.run(config))
    arguments = (
        ROOT / "examples" / "own_models.toml",
        "--allow-code",
        "--replications",
        3,
        "--no-report",
    )
    done = simcount_command(
        "run", *arguments, "--scheduler", client.scheduler.address, "--out", tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert simcount.load(tmp_path).fits.sel(status="ok").sum() == 9


@pytest.mark.slow
def test_a_lost_scheduler_is_one_line_and_loses_no_saved_work(tmp_path):
    serve = (
        "import distributed, sys\n"
        "cluster = distributed.LocalCluster(n_workers=1, processes=False, protocol='tcp://', "
        "host='127.0.0.1', dashboard_address='127.0.0.1:0', silence_logs=50)\n"
        "print(cluster.scheduler_address, flush=True)\n"
        "sys.stdin.read()"
    )
    (config := tmp_path / "long.toml").write_text(as_toml(plain(LONG | {"replications": 10**7})))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", serve], **pipes) as cluster:
        options = ["--out", tmp_path, "--scheduler", cluster.stdout.readline().strip()]
        process = subprocess.Popen([*COMMAND, "run", config, *options], stderr=subprocess.PIPE)
        while not saved_at(tmp_path) and process.poll() is None:
            time.sleep(0.05)
        cluster.kill()
    said = process.communicate()[1].decode()
    assert (process.returncode, "Traceback" in said) == (1, False), said
    assert "scheduler was lost" in said
    assert saved_at(tmp_path)


def test_more_replications_compute_only_what_is_new(tmp_path, computed):
    run(GRID, tmp_path)
    block = max(computed)
    computed.clear()
    extended = run(GRID, tmp_path, replications=500)
    assert sum(computed) == 2 * (200 + 300 % block)
    assert_same_numbers(extended, simcount.run(GRID, replications=500))


def test_a_new_grid_value_computes_only_its_cell(tmp_path, computed):
    run(GRID | {"keep_replicates": True}, tmp_path)
    computed.clear()
    wider = GRID | {"vary": {"r": [3, 1, 5]}, "keep_replicates": True}
    extended = run(wider, tmp_path)
    assert sum(computed) == 300
    assert_same_numbers(extended, simcount.run(wider))


def test_a_damaged_checkpoint_is_noticed_and_recomputed(tmp_path, computed):
    first = run(GRID, tmp_path)
    path = next(iter(saved_at(tmp_path)))
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    computed.clear()
    with pytest.warns(UserWarning, match="damaged"):
        assert_same_numbers(run(GRID, tmp_path), first)
    assert sum(computed) == 300


@pytest.mark.slow
def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    first, write = run(GRID, tmp_path), Path.write_bytes

    def half_written(path, content):
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half_written)
        with pytest.raises(OSError, match="No space"):
            run(GRID, tmp_path, replications=600)
    assert_same_numbers(simcount.load(tmp_path), first)
    assert not list(tmp_path.rglob("*.partial"))
    assert_same_numbers(run(GRID, tmp_path, replications=600), simcount.run(GRID, replications=600))


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"levels": [0.5]},
        {"vary": {"r": [1]}},
        {"replications": 100},
        {"test": {"rows": 9}},
    ],
)
def test_a_result_is_never_replaced_unasked(change, tmp_path):
    first = run(GRID, tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        run(GRID | change, tmp_path)
    assert_same_numbers(simcount.load(tmp_path), first)
    assert_same_numbers(run(GRID | change, tmp_path, overwrite=True), simcount.run(GRID | change))


def test_work_from_other_software_is_not_joined(tmp_path, monkeypatch, computed):
    run(GRID, tmp_path)
    monkeypatch.setattr(identity, "software", lambda: "another version")
    with pytest.raises(InputError, match="other versions"):
        run(GRID, tmp_path)
    computed.clear()
    run(GRID, tmp_path, overwrite=True)
    assert sum(computed) == 600


@pytest.mark.slow
def test_two_runs_cannot_share_a_folder(tmp_path):
    with store.claimed(tmp_path):
        done = simcount_command("run", ROOT / "configs" / "coverage.toml", "--out", tmp_path)
    assert (done.returncode, "Another run" in done.stderr) == (2, True)


def test_the_stored_result_is_whole_and_can_be_run_again(tmp_path):
    config = study(
        {"size": "$r", "fixed_design": "$fixed"},
        vary={"r": [2, np.inf], "fixed": [True, False], "word": ["a", "b"]},
        statistics=None,
        replications=20,
    )
    result = run(config, tmp_path)
    with xr.open_dataset(tmp_path / "result.nc") as stored:
        xr.testing.assert_identical(stored, result)
    assert (result.format_version, tomllib.loads(result.config)["seed"], result.seed) == (1, 11, 11)
    assert np.__version__ in result.versions
    assert all(variable.attrs["description"] for variable in result.variables.values())
    assert_same_numbers(simcount.run(tmp_path / "result.nc"), result)


def test_a_result_from_a_newer_release_is_refused(tmp_path):
    simcount.run(study()).assign_attrs(format_version=2).to_netcdf(tmp_path / "result.nc")
    with pytest.raises(InputError, match="newer simcount"):
        simcount.load(tmp_path)


def test_a_short_run_does_not_undo_an_unfinished_long_one(tmp_path, computed):
    run(GRID, tmp_path)
    (tmp_path / "result.nc").unlink()
    with pytest.raises(InputError, match="unfinished work on more replications"):
        run(GRID, tmp_path, replications=10)
    computed.clear()
    run(GRID, tmp_path)
    assert computed == []


def test_a_result_extends_from_its_own_config_whatever_its_order(tmp_path):
    config = study(
        {"size": "$site.size"},
        vary={"site": {"a b": {"size": 2}, 'c"': {"size": np.inf}}, "n": [20, 30]},
        train={"rows": "$n"},
        procedures={"draws": {"kind": "draws", "draws": 50}, "plugin": "plugin"},
        replications=4,
    )
    simcount.run(config, out=tmp_path, report=False)
    extended = simcount.run(tmp_path / "result.nc", out=tmp_path, report=False, replications=8)
    assert_same_numbers(extended, simcount.run(config, replications=8))
