import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import simcount
from simcount import Forecast, assess
from tests.distributions.test_given import HUB
from tests.support import claims, scipy_counts

DATA = claims(400)
TRAIN, TEST = DATA[:200], DATA[200:]
FIT = simcount.fit("n ~ age + region", TRAIN, exposure="years")
SHUFFLED = TRAIN.sample(frac=1, random_state=1)


def assessed(rows, counts=None, **options):
    counts = rows.n if counts is None else counts
    return assess(FIT.predict(rows, "plugin"), counts, statistics=["tests"], **options)


@pytest.mark.parametrize(
    "rows", [SHUFFLED, SHUFFLED.reset_index(drop=True), SHUFFLED.set_index("policy")]
)
def test_the_training_rows_are_in_sample_in_any_order(rows):
    found, expected = assessed(rows), assessed(None, TRAIN.n)
    assert found.attrs["sample"] == expected.attrs["sample"] == "train"
    np.testing.assert_allclose(found.p_value, expected.p_value, rtol=1e-6)
    assert not np.allclose(found.p_value, assessed(rows, sample="test").p_value, rtol=0.01)


def test_a_part_of_the_training_rows_is_in_sample():
    assert assessed(TRAIN[TRAIN.age > 45]).attrs["sample"] == "train"


def test_new_rows_and_new_counts_are_held_out():
    assert assessed(TEST).attrs["sample"] == "test"
    assert assessed(TEST.reset_index(drop=True)).attrs["sample"] == "test"
    assert assessed(None, TEST.n.to_numpy()).attrs["sample"] == "test"


def test_new_rows_that_happen_to_repeat_the_counts_are_held_out():
    rows = pd.DataFrame({"y": [0, 1, 0, 2] * 2}, list("abcdefgh"))
    forecast = simcount.fit("y ~ 1", rows[:4], "poisson").predict(rows[4:], "plugin")
    assert assess(forecast, rows.y[4:], statistics=["tests"]).attrs["sample"] == "test"


def test_a_mixture_of_fitted_and_new_rows_is_pointed_out():
    with pytest.warns(UserWarning, match="200 of the 400 rows"):
        assert assessed(DATA).attrs["sample"] == "test"


MEAN = np.random.default_rng(0).lognormal(1.5, 0.5, 600)
LAW = scipy_counts(MEAN, 5)
LABELS = pd.DataFrame({"site": np.arange(600) % 4, "arm": np.arange(600) % 3 > 0})
FORMS = {
    "size": lambda: Forecast(MEAN, 5),
    "cdf": lambda: Forecast.from_distribution(LAW),
    "draws": lambda: Forecast.from_samples(LAW.rvs((60, 600), random_state=1)),
    "quantiles": lambda: Forecast.from_quantiles(HUB, LAW.ppf(HUB[:, None])),
}


def swings(rng, sets):
    """A factor with mean 1 that wanders from row to row."""
    logs = signal.lfilter([0.6], [1, -0.8], rng.normal(0, 0.5, (sets, 600)))
    return np.exp(logs - 0.125)


def faults(result):
    found = simcount.findings(result)
    return found[found.kind != "note"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("kind", "truth"),
    [
        (None, LAW),
        ("total", scipy_counts(1.4 * MEAN, 5)),
        ("level", scipy_counts(MEAN * np.where(LABELS.arm, 0.75, 1.5), 5)),
        ("overdispersion", scipy_counts(MEAN, 1.5)),
        ("serial", stats.poisson(MEAN * swings(np.random.default_rng(2), 1)[0])),
    ],
)
def test_the_first_finding_names_the_fault(form, kind, truth):
    found = assess(FORMS[form](), truth.rvs(random_state=3), by=LABELS, time=np.arange(600))
    assert next(iter(faults(found).kind), None) == kind


def test_draws_that_are_paths_are_not_blamed_for_their_own_dependence():
    rng = np.random.default_rng(4)
    paths = rng.poisson(MEAN * swings(rng, 101) * rng.lognormal(0, 0.3, (101, 1)))
    assert faults(assess(Forecast.from_samples(paths[1:]), paths[0], time=np.arange(600))).empty


@pytest.mark.slow
def test_sparse_quantiles_are_not_blamed_for_their_gaps():
    law = stats.poisson(np.tile([0.11, 0.052], 10_000))
    forecast = Forecast.from_quantiles(HUB, np.tile(law.ppf(HUB[:, None])[:, :2], 10_000))
    assert faults(assess(forecast, law.rvs(random_state=5), by=np.arange(20_000) % 2)).empty


def test_totals_for_several_columns_and_a_stored_result(tmp_path):
    counts = pd.Series(LAW.rvs(random_state=6))
    found = assess(Forecast(MEAN, 5), counts, by=LABELS, out=tmp_path, report=False)
    stored = simcount.load(tmp_path)
    expected = pd.concat([counts.groupby(LABELS[name]).sum() for name in LABELS])
    np.testing.assert_array_equal(stored.by_observed, expected)
    pd.testing.assert_frame_equal(simcount.findings(stored), simcount.findings(found))
    np.testing.assert_array_equal(simcount.residuals(found).observed, counts)


def test_a_count_that_was_ruled_out_is_named():
    counts, mean = LAW.rvs(random_state=3), np.where(np.arange(600) == 7, 0, MEAN)
    counts[7] = 1
    first = faults(assess(Forecast(mean, 5), counts)).iloc[0]
    assert (first.kind, first.subject) == ("influential", "row 7")


def test_a_fits_own_error_is_no_fault_of_its_forecast():
    rng, alarms = np.random.default_rng(7), 0
    for _ in range(20):
        rows = pd.DataFrame({"x": rng.normal(size=2040)})
        rows["y"] = rng.poisson(np.exp(1.5 + 0.3 * rows.x))
        forecast = simcount.fit("y ~ x", rows[:40], "poisson").predict(rows[40:], "plugin")
        found = faults(assess(forecast, rows.y[40:], by=rows.x[40:] > 0))
        alarms += found.kind.isin(["total", "slope", "level"]).any()
    # At 5%, more than 4 of 20 would come 3 times in 1,000.
    assert alarms <= 4


def test_the_statistics_do_not_depend_on_the_diagnosis():
    counts = LAW.rvs(random_state=3)
    full, bare = (assess(Forecast(MEAN, 5), counts, diagnose=on) for on in (True, False))
    assert bare.equals(full[list(bare)])
    assert simcount.findings(bare).text.tolist() == ["No diagnosis was asked for."]


@pytest.mark.filterwarnings("error")
def test_residuals_that_are_all_alike_have_no_correlation():
    found = assess(Forecast(np.full(50, 0.01)), np.zeros(50), time=np.arange(50))
    assert faults(found).empty
    assert "correlation" not in found.findings
