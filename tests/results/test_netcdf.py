import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

import simcount
from simcount import InputError, api
from simcount.results import netcdf
from tests.support import ROOT, study

STUDY = study(replications=4)


def run(folder, config=STUDY, **options):
    return simcount.run(config, out=folder, report=False, **options)


def test_any_flipped_bit_or_zeroed_block_is_noticed(tmp_path):
    run(tmp_path)
    sound = (path := tmp_path / "result.nc").read_bytes()
    places = np.random.default_rng(0).integers(len(sound), size=200).tolist()
    flipped = [sound[:at] + bytes([sound[at] ^ 4]) + sound[at + 1 :] for at in places]
    flipped += [sound[:at] + bytes([sound[at] ^ 4]) + sound[at:][1:] for at in (0, 30, -1, -20)]
    zeroed = [
        (sound[:at] + bytes(4096) + sound[at + 4096 :])[: len(sound)]
        for at in range(0, len(sound), 4096)
    ]
    for damaged in {*flipped, *zeroed, sound[: len(sound) // 2], b""} - {sound}:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            simcount.load(path)


def test_a_damaged_result_is_replaced_on_request(tmp_path):
    first, path = run(tmp_path), tmp_path / "result.nc"
    with path.open("r+b") as file:
        file.seek(4096)
        file.write(bytes(4096))
    with pytest.raises(InputError, match=r"damaged.*--overwrite"):
        run(tmp_path)
    run(tmp_path, overwrite=True)
    xr.testing.assert_identical(simcount.load(tmp_path), first)


@pytest.mark.slow
def test_an_unsealed_file_that_would_hang_the_library_is_refused(released, monkeypatch):
    monkeypatch.setattr(netcdf, "_TRIAL_SECONDS", 2)
    content = (path := released / "study/result.nc").read_bytes()
    heap = content.index(b"GCOL") + 16
    path.write_bytes(content[:heap] + bytes(512) + content[heap + 512 :])
    with pytest.raises(InputError, match="damaged"):
        simcount.load(path)


def test_other_programs_can_read_and_edit_a_sealed_file(tmp_path):
    result = run(tmp_path)
    assert list(simcount.load(tmp_path).data_vars) == list(result.data_vars)
    with netCDF4.Dataset(tmp_path / "result.nc", "a") as file:
        file.seed = 12
    xr.testing.assert_identical(simcount.load(tmp_path), result.assign_attrs(seed=12))


def test_the_library_never_sees_a_path_with_accents(tmp_path, monkeypatch):
    def as_on_windows(name, *given, opener=netCDF4.Dataset, **options):
        assert str(name).isascii()
        return opener(name, *given, **options)

    monkeypatch.setattr(netcdf, "netCDF4", type("Module", (), {"Dataset": as_on_windows}))
    (folder := tmp_path / "Zürich 数据").mkdir()
    monkeypatch.chdir(folder)
    for out in (folder / "a", Path("b")):
        xr.testing.assert_identical(run(out), simcount.load(out))


@pytest.mark.slow
def test_threads_can_save_and_load_at_once(tmp_path):
    code = """
import sys, simcount
from concurrent.futures import ThreadPoolExecutor
from tests.support import study

def saved(seed):
    simcount.run(study(seed=seed, replications=2), out=f"{sys.argv[1]}/{seed}", report=False)
    return simcount.load(f"{sys.argv[1]}/{seed}").seed

assert list(ThreadPoolExecutor(4).map(saved, range(16))) == list(range(16))
"""
    subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT, check=True)


@pytest.mark.parametrize(
    ("vary", "words"),
    [
        ({"cafe\u0301": [1, 2]}, "separate character"),
        ({"a" * 300: [1, 2]}, "too long"),
        ({"é" * 128: [1, 2]}, "too long"),
        ({"n": [1, 2**70]}, "vary.n: result.nc cannot hold"),
        ({"n": ["a\0b", "c"]}, "vary.n: result.nc cannot hold"),
    ],
)
def test_what_cannot_be_saved_is_refused_before_any_work(vary, words, tmp_path, monkeypatch):
    monkeypatch.setattr(api, "run_plan", lambda *_: pytest.fail("work began"))
    with pytest.raises(InputError, match=words):
        run(tmp_path, STUDY | {"vary": vary})


def test_unusual_names_that_can_be_saved_are(tmp_path):
    vary = {"café": ["e\u0301", ""], "a" * 255: [True], "_数": [0.5, np.inf], "mixed": [1, "b"]}
    xr.testing.assert_equal(run(tmp_path, STUDY | {"vary": vary}), simcount.load(tmp_path))
