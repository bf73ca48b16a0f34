import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import simcount
from simcount.kernels import cache, information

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
