import numpy as np
import pytest
from scipy import stats

import simcount
from tests.support import assert_near


class Flat:
    """The Poisson with one mean, written as a user would. Its fit returns itself."""

    def __init__(self, refuses_odd_totals=False):
        self.refuses = refuses_odd_totals

    def fit(self, train):
        if self.refuses and train.y.sum() % 2:
            raise ValueError("odd")
        self.mean = train.y.mean()
        return self

    def forecast(self, rows):
        return simcount.Forecast(np.full(len(rows), self.mean))


def config(model, kind, **changes):
    return {
        "replications": 6,
        "samples": ["test"],
        "statistics": ["coverage", "totals"],
        "truth": {"coefficients": {"Intercept": 6}},
        "train": {"rows": 2},
        "test": {"rows": 8},
        "models": {"own": model},
        "procedures": {"plugin": "plugin", "refitted": {"kind": kind, "refits": 100}},
    } | changes


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bootstrap", "calibrated"])
def test_refits_add_the_error_of_a_users_estimate(kind):
    """A mean of 2 rows adds half a row's variance to a row, and 4 times their own to 8 rows."""
    result = simcount.run(config(Flat(), kind)).sel(procedure="refitted")
    width = 2 * stats.norm.ppf(0.975) * np.exp(3)
    assert_near(result, "width", width * np.sqrt(1.5), sample="test")
    if kind == "bootstrap":
        assert_near(result, "total_width", width * np.sqrt(8 * 5))


def test_a_refit_that_raises_is_counted():
    procedures = {"plugin": "plugin", "refitted": {"kind": "bootstrap", "refits": 20}}
    result = simcount.run(config(Flat(True), "", procedures=procedures, statistics=["scores"]))
    refits = 20 * result.fits.sel(status="ok").item()
    assert 0.25 * refits < result.refits_dropped.sel(procedure="refitted").item() < 0.75 * refits
