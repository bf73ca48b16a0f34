"""Cells that stop when they are precise, and cells that are left out."""

import numpy as np
import pytest
from distributed import Client

import simcount
from simcount import InputError
from simcount.study import task
from tests.support import POISSON_MODEL, POISSON_TRUTH, assert_same_numbers, study


def config(target=0.002, **changes):
    settings = {
        "vary": {"n": [8, 200]},
        "train": {"rows": "$n"},
        "models": POISSON_MODEL,
        "replications": 100_000,
        "precision": {"coverage_randomized": target},
    }
    return study(POISSON_TRUTH, **settings | changes)


def test_each_cell_stops_at_the_first_stage_that_is_precise():
    result = simcount.run(config(keep_replicates=True, replications=20_000))
    assert (result.coverage_randomized_mcse <= 0.002).all()
    assert not result.hit_cap.any()
    noisy, quiet = result.replicates_run.values
    assert (quiet, result.sizes["replicate"]) == (256, noisy)
    assert (result.fits.sum("status").squeeze() == result.replicates_run).all()
    kept = result.coverage_randomized_replicates
    assert kept.sel(n=200).isel(replicate=slice(256, None)).isnull().all()
    sooner = kept.sel(n=8).isel(replicate=slice(noisy - 256))
    assert (sooner.std("replicate", ddof=1) / np.sqrt(sooner.count("replicate")) > 0.002).any()
    fixed = simcount.run(config(precision={}, vary={"n": [8]}), replications=int(noisy))
    np.testing.assert_allclose(fixed.coverage, result.coverage.sel(n=[8]), rtol=1e-12)


def test_a_share_does_not_stop_because_no_rare_outcome_has_shown_yet():
    result = simcount.run(
        config(vary={"n": [200]}, statistics=["coefficients"], precision={"power": 0.001})
    )
    assert (result.power == 1).all()
    assert 1400 < result.replicates_run.item() < 1800


def test_the_cap_is_kept_and_named():
    result = simcount.run(config(), replications=300)
    assert result.replicates_run.values.tolist() == [300, 256]
    assert result.hit_cap.values.tolist() == [True, False]


def test_a_statistic_that_never_has_a_value_is_never_precise():
    assert simcount.run(config(vary={"n": [1]}), replications=600).hit_cap.all()


def test_workers_extensions_and_interruptions_change_nothing(tmp_path, monkeypatch):
    fresh = simcount.run(config(0.0015), workers=1)
    assert_same_numbers(simcount.run(config(0.0015), workers=3), fresh)

    def run(target, **options):
        return simcount.run(config(target), out=tmp_path, report=False, workers=1, **options)

    run(0.003, replications=300)
    before = run(0.003)
    summarize, done = task._summarize, []

    def counted(block):
        if len(done) == 1 and block.size:
            done.append(0)
            raise KeyboardInterrupt
        done.append(block.size)
        return summarize(block)

    monkeypatch.setattr(task, "_summarize", counted)
    with pytest.raises(KeyboardInterrupt):
        run(0.0015)
    assert_same_numbers(run(0.0015), fresh)
    assert sum(done) <= int((fresh.replicates_run - before.replicates_run).sum()) + 256
    assert_same_numbers(simcount.load(tmp_path), fresh)
    with pytest.raises(InputError, match="a finer precision"):
        run(0.003)
    assert_same_numbers(run(0.003, overwrite=True), before)


@pytest.mark.slow
def test_precision_solve_and_own_statistics_on_a_cluster():
    own = config(own_statistics={"zeros": lambda forecast, rows, fit: (rows.y == 0).mean()})
    own |= {"replications": 3}
    search = (config(), "n", "model_se", 0.05)
    place = {"between": (20, 500), "term": "x"}
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with Client(n_workers=1, threads_per_worker=2, **local) as client:
        for one in (config(), own):
            assert_same_numbers(simcount.run(one, client=client), simcount.run(one))
        assert simcount.solve(*search, client=client, **place) == simcount.solve(*search, **place)


GRID = {"n": [20, 40], "r": [2, np.inf], "site": {"near": {"x0": 0}, "far": {"x0": 2}}}


def crossed(**changes):
    return study({"size": "$r"}, vary=GRID, train={"rows": "$n"}, replications=5, **changes)


@pytest.mark.parametrize(
    "exclude",
    [
        "$n < 30 and $site == 'far' or $n == 40 and $r == inf",
        ["n < 30 & site.x0 > 1", {"n": 40, "r": np.inf}],
        [{"n": 20, "site": "far", "r": [2, "inf"]}, "$n * $r > 100 and $n > 20"],
    ],
)
def test_excluded_cells_are_empty_and_the_rest_unchanged(exclude):
    full, result = simcount.run(crossed()), simcount.run(crossed(exclude=exclude))
    gone = (full.n == 20) & (full.site == "far") | (full.n == 40) & (full.r == np.inf)
    assert_same_numbers(result.coverage, full.coverage.where(~gone))
    assert_same_numbers(result.fits, full.fits.where(~gone, 0))
    kept = {"n": 40, "r": 2, "site": "far"}
    assert simcount.simulate(crossed(exclude=exclude), **kept).equals(
        simcount.simulate(crossed(), **kept)
    )
    with pytest.raises(InputError, match="excludes the cell"):
        simcount.simulate(crossed(exclude=exclude), **kept | {"n": 20})


def test_an_excluded_cell_need_not_make_sense():
    config = study(vary={"n": [0, 20]}, train={"rows": "$n"}, exclude={"n": 0}, replications=2)
    assert simcount.run(config).fits.sum(["model", "status"]).values.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"exclude": "$m > 1"}, "exclude: the study does not vary 'm'"),
        ({"exclude": {"n": 30}}, "exclude: n is never 30"),
        ({"exclude": "$n + 1"}, "not a condition"),
        ({"exclude": "$n > 0"}, "leaves no cell"),
        ({"exclude": "open('x')"}, "not allowed"),
        ({"precision": {"power": 0.01}}, "precision: the study has no statistic 'power'"),
        ({"precision": {"coverage_mcse": 0.01}}, "Did you mean 'coverage'"),
        ({"precision": {"coverage": 0}}, "precision.coverage: .*greater than 0"),
    ],
)
def test_mistakes(changes, words):
    with pytest.raises(InputError, match=words):
        simcount.run(crossed(**changes))
