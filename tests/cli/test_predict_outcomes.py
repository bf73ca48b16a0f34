"""`simcount predict` on rows whose counts are known."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simcount.cli import main

NEW = "g,n\na,9\na,0\nb,3\nb,\n"


@pytest.fixture
def predict(tmp_path, monkeypatch, capfd):
    """Under a Poisson plug-in whose mean is 3."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.csv").write_text("n\n2\n4\n3\n3\n")

    def run(new, *options):
        (tmp_path / "new.csv").write_text(new)
        model = ["--formula", "n ~ 1", "--family", "poisson", "--procedure", "plugin"]
        assert main(["predict", "old.csv", "new.csv", *model, *options]) == 0
        printed = capfd.readouterr()
        return pd.read_csv(io.StringIO(printed.out)), printed.err

    return run


def test_each_row_gets_its_excess_and_tails(predict):
    found, _ = predict(NEW)
    y, law = np.array([9, 0, 3, np.nan]), stats.poisson(3)
    figures = found[["excess", "p_at_least", "p_at_most"]].T
    np.testing.assert_allclose(figures, [y - 3, law.sf(y - 1), law.cdf(y)], atol=1e-8)


def test_a_total_is_compared_only_if_it_is_complete(predict):
    found, notes = predict(NEW, "--total-by", "g")
    np.testing.assert_allclose(found.observed, [9, np.nan])
    np.testing.assert_allclose(found.p_at_least, [stats.poisson(6).sf(8), np.nan], rtol=1e-5)
    assert "lack outcomes" in notes
    found, _ = predict("n\n9\n11\n", "--total")
    assert (found.observed.item(), found.excess.item()) == pytest.approx((20, 14))


@pytest.mark.parametrize("new", ["g\na\nb\n", "g,n\na,\nb,\n", "g,n\na,1\nb,soon\n"])
def test_without_usable_outcomes_there_are_still_forecasts(predict, new):
    found, notes = predict(new)
    assert list(found)[-3:] == ["mean", "lower", "upper"]
    assert ("not compared" in notes) == ("soon" in new)


def test_one_sided_limits(predict):
    upper, lower = (predict(NEW, "--side", side)[0].iloc[0] for side in ("upper", "lower"))
    assert (upper.lower, upper.upper) == (0, stats.poisson(3).ppf(0.95))
    assert lower.lower == stats.poisson(3).ppf(0.05)
    assert np.isnan(lower.upper)
