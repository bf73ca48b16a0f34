"""What callers pass from Python is used as they meant it, or refused."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

import simcount
from simcount import Forecast, InputError, limits
from tests.support import assert_same_numbers, claims

MASKED = np.ma.array([1.0, 2.0, 99.0], mask=[0, 0, 1])
ONES, COUNTS = np.ones((3, 1)), [[1, 2, 3]]
MEANS = pd.Series([1.0, 5.0, 25.0], ["a", "b", "c"])
TURNED = pd.Series([1.0, 1.0, 0.0], ["c", "b", "a"])


@pytest.mark.parametrize(
    "call",
    [
        lambda: simcount.fit_many(MASKED[:, None], COUNTS),
        lambda: simcount.fit_many(ONES, MASKED[None]),
        lambda: simcount.fit_many(ONES, [MASKED, MASKED]),
        lambda: simcount.fit_many(ONES, COUNTS, exposure=MASKED),
        lambda: Forecast(MASKED),
        lambda: Forecast([1, 2, 3], MASKED),
        lambda: Forecast([1, 2, 3]).cdf(MASKED),
        lambda: Forecast([1, 2, 3]).logpmf(MASKED),
        lambda: simcount.assess(Forecast([1, 2, 3]), MASKED),
        lambda: simcount.assess(Forecast([1, 2, 3]), [1, 2, 3], exposure=MASKED),
    ],
)
def test_a_masked_number_is_never_used(call):
    with pytest.raises(InputError, match="masked value at"):
        call()


def test_a_mask_that_hides_nothing_changes_nothing():
    assert Forecast(np.ma.array([1, 2], mask=False)).mean.tolist() == [1, 2]


def test_a_masked_exposure_is_missing():
    with pytest.warns(UserWarning, match="1 row with missing"):
        fit = simcount.fit("y ~ 1", {"y": [2, 4, 50]}, "poisson", exposure=MASKED)
    assert np.exp(fit.coef.item()) == pytest.approx(2)
    with pytest.raises(InputError, match="missing in row 2"):
        fit.predict({"row": [1, 2, 3]}, exposure=MASKED)


def test_durations_are_not_taken_for_their_ticks():
    with pytest.raises(InputError, match="timedelta"):
        simcount.fit("y ~ 1", {"y": [2, 4]}, exposure=pd.to_timedelta([1, 2], unit="D"))


@pytest.mark.parametrize(
    "labels",
    [
        [1, 2, np.nan],
        ["a", "b", np.nan],
        ["a", "b", None],
        MASKED,
        pd.Categorical(["a", "b", None]),
        pd.MultiIndex.from_arrays([["a", "b", None], [1, 1, 2]]),
    ],
)
def test_a_missing_label_is_no_group(labels):
    for call in (
        lambda: simcount.fit_many(ONES, COUNTS, cluster=labels),
        lambda: Forecast([1, 2, 3]).total(labels),
        lambda: simcount.assess(Forecast([1, 2, 3]), [1, 2, 3], by=labels),
    ):
        with pytest.raises(InputError, match="missing at position 2"):
            call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: Forecast(MEANS, TURNED + 1),
        lambda: Forecast(MEANS, log_mean_se=TURNED),
        lambda: Forecast(MEANS).cdf(TURNED),
        lambda: Forecast(MEANS).sf(TURNED),
        lambda: Forecast(MEANS).logpmf(TURNED),
        lambda: Forecast(MEANS).quantile(TURNED),
        lambda: Forecast(MEANS).total(TURNED),
        lambda: Forecast([1, 2, 3]).total(["a", "b", "c"]).cdf(TURNED),
        lambda: Forecast.from_distribution(stats.poisson(MEANS)).cdf(TURNED),
        lambda: simcount.assess(Forecast(MEANS), TURNED),
        lambda: simcount.assess(Forecast(MEANS), [1, 2, 3], exposure=TURNED),
        lambda: simcount.fit_many(MEANS.to_frame(), COUNTS, exposure=TURNED + 1),
        lambda: simcount.fit("y ~ 1", MEANS.to_frame("y")).predict().pmf(TURNED),
    ],
)
def test_a_series_in_another_order_is_refused(call):
    with pytest.raises(InputError, match="another order"):
        call()


def test_a_series_in_the_same_order_is_used():
    assert Forecast(MEANS).cdf(MEANS) == pytest.approx(stats.poisson.cdf(MEANS, MEANS))


@pytest.mark.parametrize(
    "column",
    [
        pd.array(
            [Decimal("0.5"), Decimal(1), None, Decimal(2)], pd.ArrowDtype(pa.decimal128(4, 1))
        ),
        [Decimal("0.5"), 1, None, 2.0],
        [Fraction(1, 2), 1, pd.NA, 2],
    ],
)
def test_numbers_of_any_type_are_numbers(column):
    with pytest.warns(UserWarning, match="1 row with missing"):
        fit = simcount.fit("y ~ x", {"y": [2, 4, 7, 16], "x": column}, "poisson")
    assert np.exp(fit.coef).to_dict() == pytest.approx({"Intercept": 1, "x": 4})


def test_periods_are_dates():
    months = pd.period_range("2024-01", periods=3, freq="M")
    with pytest.raises(InputError, match="holds dates"):
        simcount.fit("y ~ x", {"y": [2, 4, 7], "x": months})


@pytest.mark.parametrize("kind", ["float64", "Float64"])
def test_editing_a_frame_leaves_its_fit_alone(kind):
    frame = claims(30).astype({"age": kind})
    fit = simcount.fit("n ~ age", frame, exposure="years")
    before = fit.data.copy()
    frame.loc[:, ["age", "years"]] = 1.0
    pd.testing.assert_frame_equal(fit.data, before)


def test_a_numpy_seed_is_the_same_seed():
    first, second = (simcount.check("n ~ age", claims(60), seed=s) for s in (1, np.int64(1)))
    assert_same_numbers(first, second)
    assert first.config == second.config
    with pytest.raises(InputError, match="seed must be a whole number"):
        simcount.check("n ~ age", claims(60), seed=1.5)


@pytest.mark.parametrize("options", [{"size": -1}, {"size": (2, 2.5)}, {"seed": -1}])
def test_a_sample_that_cannot_be_drawn_is_refused(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        Forecast(2).sample(**options)


@pytest.mark.parametrize(
    ("size", "law"), [(1, stats.expon(0, 1e15)), (np.inf, stats.norm(1e15, 1e15**0.5))]
)
def test_a_sample_is_not_capped_at_the_largest_mean(size, law):
    assert stats.kstest(Forecast(1e15, size).sample(20_000, seed=1), law.cdf).pvalue > 0.001


def test_a_draw_that_no_integer_holds_is_refused():
    with pytest.raises(InputError, match="too large"):
        Forecast(1e15, 1e-4).sample(500_000, seed=1)


def test_totals_by_two_labels():
    by = pd.MultiIndex.from_arrays([list("baab"), [1, 2, 1, 1]], names=["zone", "year"])
    total = Forecast([1, 2, 4, 8]).total(by)
    assert total.groups.names == ["zone", "year"]
    assert dict(zip(total.groups, total.mean, strict=True)) == {
        ("a", 1): 4,
        ("a", 2): 2,
        ("b", 1): 9,
    }


def test_the_most_levels_to_report_by_is_a_stated_limit():
    assert limits.STRATA in limits.ALL
    with pytest.raises(InputError, match="201 is past the limit of 200 levels to report by"):
        simcount.assess(Forecast(np.ones(201)), np.ones(201), by=[f"g{i}" for i in range(201)])
