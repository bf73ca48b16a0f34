import importlib.util
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numba
import psutil
import pytest
from filelock import FileLock

import simcount
from simcount.kernels import cache, information
from simcount.kernels.forecasting import pointwise
from simcount.kernels.forecasting.search import search_mixtures
from simcount.kernels.forecasting.walk_mixtures import walk_mixtures
from simcount.kernels.rehearsal import rehearse
from simcount.kernels.totals.survey import _survey_totals

SOURCE = """
from simcount.kernels.jit import kernel

@kernel
def double(x):
    return 2 * x
"""


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Imports a kernel anew at each call, as another process would."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "doubling.py").write_text(SOURCE)

    def load():
        spec = importlib.util.spec_from_file_location("doubling", tmp_path / "doubling.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "doubling", module)
        spec.loader.exec_module(module)
        return module.double

    return load


def was_compiled(double):
    assert double(21.0) == 42.0
    return bool(double.stats.cache_misses)


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: b"",
        lambda stored: stored[: len(stored) // 2],
        lambda stored: stored[:900] + bytes([stored[900] ^ 1]) + stored[901:],
    ],
)
def test_a_damaged_kernel_is_compiled_and_stored_again(fresh_kernel, tmp_path, damage):
    assert was_compiled(fresh_kernel())
    assert not was_compiled(fresh_kernel())
    (stored,) = tmp_path.rglob("*.kernel")
    stored.write_bytes(damage(stored.read_bytes()))
    assert was_compiled(fresh_kernel())
    assert not was_compiled(fresh_kernel())


def test_each_signature_has_its_own_code(fresh_kernel):
    assert fresh_kernel()(1.25) == 2.5
    assert isinstance(fresh_kernel()(2), int)


def test_kernels_run_where_nothing_can_be_stored(fresh_kernel, tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert was_compiled(fresh_kernel())
    assert was_compiled(fresh_kernel())


def test_a_kernel_depends_on_what_it_imports_and_on_nothing_else():
    found = cache.imported_by(information.__name__)
    assert {"simcount.kernels.elementary", "simcount.kernels.jit"} <= found
    assert not any(".totals" in name or ".fitting" in name for name in found)


@pytest.mark.slow
def test_the_cache_follows_the_sources_and_not_their_place(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    caller = (
        "from simcount.kernels import callee\nfrom simcount.kernels.jit import kernel\n"
        "@kernel\ndef answer():\n    return callee.VALUE\n"
    )
    ask = "from simcount.kernels.caller import answer as f; print(f(), len(f.stats.cache_misses))"

    def answer_and_compilations(place, value, unrelated):
        kernels = shutil.copytree(Path(simcount.__file__).parent, place / "simcount") / "kernels"
        (kernels / "caller.py").write_text(caller)
        (kernels / "callee.py").write_text(f"VALUE = {value}")
        (kernels / "unrelated.py").write_text(f"VALUE = {unrelated}")
        return subprocess.check_output([sys.executable, "-c", ask], cwd=place, text=True).split()

    assert answer_and_compilations(tmp_path / "first", 1, 1) == ["1", "1"]
    assert answer_and_compilations(tmp_path / "moved", 1, 2) == ["1", "0"]
    assert answer_and_compilations(tmp_path / "edited", 2, 2) == ["2", "1"]


def test_other_people_s_numba_code_is_left_alone():
    namespace = {}
    exec("def add_one(x): return x + 1", namespace)
    namespace["add_one"].__module__ = None
    assert numba.njit(namespace["add_one"])(1) == 2


def test_a_kernel_that_another_process_is_compiling_is_waited_for(fresh_kernel, tmp_path):
    assert was_compiled(fresh_kernel())
    (stored,) = tmp_path.rglob("*.kernel")
    contents, other = stored.read_bytes(), FileLock(stored.with_suffix(".lock"), thread_local=False)
    stored.unlink()
    other.acquire()

    def finish():
        stored.write_bytes(contents)
        other.release()

    double = fresh_kernel()
    double._cache.meanwhile = threading.Timer(0.2, finish).start
    assert not was_compiled(double)


def test_a_failed_compilation_keeps_nobody_waiting(fresh_kernel, monkeypatch, tmp_path):
    lock, taken = FileLock(tmp_path / "one.lock"), []
    monkeypatch.setattr(cache, "_lock", lambda path: taken.append(path) or lock)
    with pytest.raises(numba.TypingError):
        fresh_kernel()(None)
    assert taken
    assert not lock.is_locked


def test_the_spare_core_compiles_the_very_kernels_that_forecasts_call():
    rehearse()
    forecast = simcount.fit("y ~ 1", {"y": [3e5, 1e6, 2e6, 5e5]}).predict()
    forecast.interval(), forecast.total().interval(), forecast.variance, forecast.logpmf(1)
    for compiled in (walk_mixtures, search_mixtures, _survey_totals, pointwise._variances):
        assert len(compiled.signatures) == 1


def test_the_spare_core_s_process_ends_with_its_parent(tmp_path):
    start = (
        "import dask.system, psutil; dask.system.CPU_COUNT = 2\n"
        "from simcount.kernels.spare_core import compile_forecasts_meanwhile as start\n"
        "start(); start(); print(*(child.pid for child in psutil.Process().children()))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    (child,) = subprocess.check_output([sys.executable, "-c", start], env=environment).split()
    assert not psutil.pid_exists(int(child))
