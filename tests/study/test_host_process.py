"""A study leaves the process that runs it as it was."""

import contextlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest
import threadpoolctl
from distributed import Client

import simcount
from simcount.study import allocator, blas
from tests.support import ROOT, study


def blas_threads():
    return {
        own["num_threads"] for own in threadpoolctl.threadpool_info() if "blas" in own["user_api"]
    }


class Watchful:
    """Fails to fit unless `allowed()`."""

    def __init__(self, allowed):
        self.allowed = allowed

    def fit(self, train):
        assert self.allowed()
        return self

    def forecast(self, rows):
        return simcount.Forecast(np.ones(len(rows)))


def always_held(condition, **options):
    config = study(models={"own": {"custom": Watchful(condition)}}, replications=3)
    return simcount.run(config, **options).fits.sel(status="ok").item() == 3


def test_blas_has_one_thread_while_a_study_runs():
    with threadpoolctl.threadpool_limits(2, "blas"):
        assert always_held(lambda: blas_threads() == {1}, workers=2)
        assert blas_threads() == {2}


class LimitedByThread(threading.local):
    filepath, num_threads = "mkl", 8

    def set_num_threads(self, threads):
        self.num_threads = threads


def test_so_has_a_blas_that_keeps_a_limit_for_each_thread(monkeypatch):
    library = LimitedByThread()
    found = SimpleNamespace(lib_controllers=[library], limit=lambda **_: contextlib.nullcontext())
    monkeypatch.setattr(blas, "_blas", lambda _: found)
    assert always_held(lambda: blas._blas(0).lib_controllers[0].num_threads == 1, workers=2)
    assert library.num_threads == 8


def test_any_thread_can_still_set_a_limit_afterwards():
    def limited():
        with threadpoolctl.threadpool_limits(3, "blas"):
            return blas_threads()

    simcount.run(study(replications=2))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {3}


def test_blas_is_restored_by_the_last_of_two_studies_to_end():
    first, second = blas.one_blas_thread(), blas.one_blas_thread()
    with threadpoolctl.threadpool_limits(2, "blas"):
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert blas_threads() == {1}
        assert blas_threads() == {2}


def test_malloc_and_cloudpickle_keep_their_settings(tmp_path, monkeypatch):
    (tmp_path / "flat_model.py").write_text(
        "import simcount\n"
        "class Flat:\n"
        "    def fit(self, train): return self\n"
        "    def forecast(self, rows): return simcount.Forecast([1.0] * len(rows))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    config = study(models={"own": {"custom": "flat_model:Flat"}}, replications=2)
    settings = []
    library = SimpleNamespace(mallopt=lambda *setting: settings.append(setting))
    monkeypatch.setattr(allocator, "ctypes", SimpleNamespace(CDLL=lambda _: library))
    allocator.keep_freed_memory.cache_clear()
    allocator.insist_on_keeping_freed_memory.cache_clear()
    registered = cloudpickle.list_registry_pickle_by_value()
    simcount.run(config, allow_code=True)
    local = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, protocol="tcp://", **local) as client:
        result = simcount.run(config, allow_code=True, client=client)
    assert result.fits.sel(status="ok") == 2
    assert (settings, cloudpickle.list_registry_pickle_by_value()) == ([], registered)


@pytest.mark.slow
def test_an_object_s_digest_is_the_same_in_every_process():
    code = """
import sys
from scipy import stats
from simcount.study.identity import object_digest

WORDS = set("abcdefgh")

class Part:
    names = frozenset("ijklmnop")

class Model:
    def __init__(self, last):
        self.columns = {"age", "region", "use", "urban", last}
        self.nested = [{"pairs": {("a", frozenset("bcdef")), ("g", 1)}}, Part(), stats.norm(1)]
        self.columns.add(self)

    def fit(self, train):
        return train in {"q", "r", "s", "t"} or WORDS

print(object_digest(Model("x")), object_digest(Model("y")))
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": salt}
        ).split()
        for salt in "12"
    )
    assert first == second
    assert first[0] != first[1]
