import os

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import simcount
from simcount.results.moments import Moments
from simcount.results.sketch import Sketch
from simcount.study.planner import plan_study
from simcount.study.sources import open_study
from tests.support import POISSON_MODEL, ROOT, assert_same_numbers, simcount_command, study

PROCEDURES = {
    "plugin": "plugin",
    "integrated": "integrated",
    "draws": {"kind": "draws", "draws": 40},
    "sampled": {"kind": "draws", "draws": 20, "counts": "sampled"},
    "bootstrap": {"kind": "bootstrap", "refits": 5},
    "calibrated": {"kind": "calibrated", "refits": 5},
    "conformal": "conformal",
}
few = settings(max_examples=8)


@pytest.mark.slow
@pytest.mark.parametrize("procedure", PROCEDURES)
@pytest.mark.parametrize("model", [{}, {"hurdle": "x"}], ids=str)
@settings(max_examples=2)
@given(st.integers(0, 2**70), st.integers(1, 40), st.integers(2, 5))
def test_workers_change_no_bit(procedure, model, seed, extra, workers):
    config = study(
        seed=seed,
        models={"m": {"family": "negbin", "formula": "x", **model}},
        procedures={"p": PROCEDURES[procedure]},
        train={"rows": 100 if model else 1500},
        statistics=["coverage", "totals"],
    )
    # One block would go to one worker, however many there are.
    block = plan_study(open_study(config)).cells[0].block
    config["replications"] = 2 * block + 1 + extra % block
    assert_same_numbers(simcount.run(config, workers=workers), simcount.run(config, workers=1))


@pytest.mark.long
@pytest.mark.slow
@few
@given(st.integers(0, 1000), st.sampled_from(list(PROCEDURES)))
def test_additions_change_no_other_number(seed, procedure):
    shared = {
        "seed": seed,
        "replications": 70,
        "statistics": ["coverage", "totals", "scores", "coefficients"],
        "train": {"rows": "$n"},
    }
    small = simcount.run(
        study(
            **shared, vary={"n": [50]}, levels=[0.9], procedures={procedure: PROCEDURES[procedure]}
        )
    )
    models = POISSON_MODEL | study()["models"]
    more = (
        dict(reversed(PROCEDURES.items())) | {"heavy": {"kind": "draws", "draws": 3000}}
        if seed % 2
        else PROCEDURES
    )
    large = simcount.run(
        study(**shared, vary={"n": [8, 50]}, levels=[0.5, 0.9], procedures=more, models=models)
    )
    xr.testing.assert_allclose(large.sel(small.coords), small, rtol=1e-9, atol=1e-11)


def test_a_varied_value_is_the_same_as_a_written_one():
    varied = simcount.run(study({"size": "$r"}, vary={"r": [1, 3.0]})).sel(r=3, drop=True)
    assert_same_numbers(varied, simcount.run(study()))


def test_seeds_and_cells_have_their_own_numbers():
    result = simcount.run(study(vary={"copy": [1, 2]}))
    widths = [
        *result.width.sel(sample="test").values.ravel(),
        simcount.run(study(seed=12)).width.sel(sample="test").item(),
    ]
    assert len(set(widths)) == 3


@pytest.mark.long
@pytest.mark.slow
def test_freshly_compiled_kernels_give_the_same_bits_and_are_kept(tmp_path):
    arguments = (
        "run",
        ROOT / "configs" / "coverage.toml",
        "--replications",
        40,
        "--no-report",
        "--out",
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (
        simcount_command(*arguments, tmp_path / name, env=environment) for name in "ab"
    )
    assert "compiling" in first.stderr
    assert "compiling" not in second.stderr
    assert_same_numbers(simcount.load(tmp_path / "a"), simcount.load(tmp_path / "b"))


@given(
    st.lists(st.one_of(st.floats(-1e6, 1e6), st.just(np.nan)), min_size=2, max_size=40),
    st.integers(1, 39),
)
def test_merged_summaries_equal_whole_ones(values, cut):
    values = np.array([values])
    cut = min(cut, values.size - 1)
    merged = Moments.of(values[:, :cut]).merged(Moments.of(values[:, cut:]))
    np.testing.assert_allclose(merged, Moments.of(values), rtol=1e-9, atol=1e-6)
    median = Sketch.of(values[:, :cut]).merged(Sketch.of(values[:, cut:])).medians(1)[0].item()
    present = np.sort(values[~np.isnan(values)])
    if len(present):
        middle = present[[(len(present) - 1) // 2, len(present) // 2]]
        assert median == pytest.approx(middle.mean(), abs=0.002 * np.abs(middle).max() + 1e-300)


def test_failed_fits_are_counted_and_left_out():
    config = study(
        {"coefficients": {"Intercept": -2}},
        train={"rows": 10},
        keep_replicates=True,
        replications=500,
        models={"m": {"family": "poisson", "formula": "1"}},
    )
    result = simcount.run(config).squeeze()
    separated = result.fits.sel(status="separated").item()
    assert result.fits.sum() == 500
    assert separated / 500 == pytest.approx((3 / (3 + np.exp(-2))) ** 30, abs=0.08)
    assert (result.coverage_n == 500 - separated).all()
    first = result.coverage_replicates.sel(sample="test").isnull().argmax("replicate").item()
    assert simcount.simulate(config, first).query("sample == 'train'").y.sum() == 0
    assert f"First at replicate {first}" in result.attrs["failures"]
