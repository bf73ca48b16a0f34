import numpy as np
import pandas as pd
import pytest

import simcount
from simcount import InputError
from simcount.data.frames import read_columns
from simcount.data.times import time_order

DAYS = pd.date_range("1998-10-03", periods=60, freq="11D")
MONTHS = pd.date_range("1998-10-01", periods=30, freq="MS")
QUARTERS = pd.period_range("1998Q3", periods=12, freq="Q")
WEEKS = pd.date_range("2020-11-02", periods=70, freq="7D")
HOURS = pd.date_range("2023-12-30", periods=30, freq="5h")


def order(times):
    frame = pd.DataFrame({"t": times})
    return time_order(read_columns(frame, ["t"], ["t"])["t"], "t", frame.index)


def spelt(times, forms):
    return [pytest.param(times.strftime(form), id=form) for form in forms.split("|")]


@pytest.mark.parametrize(
    "times",
    [
        *spelt(DAYS, "%Y-%m-%d|%Y/%m/%d|%Y.%m.%d|%d/%m/%Y|%m/%d/%Y|%d.%m.%Y|%d-%m-%y|%m/%d/%y"),
        *spelt(DAYS, "%y-%m-%d|%d %b %Y|%B %d, %Y|%d%b%Y|%d-%b-%y|%A, %d %B %Y|%Y%m%d|%d%m%Y"),
        *spelt(MONTHS, "%Y-%m|%YM%m|%m/%Y|%b %Y|%B %Y|%b-%y|%Y %b|%d/%m/%Y|%m/%d/%y|%Y.%m|%m.%Y"),
        *spelt(QUARTERS, "%YQ%q|%Y-Q%q|Q%q %Y|Q%q-%y|%Yq%q"),
        *spelt(WEEKS, "%G-W%V|%GW%V|%G-W%V-%u|%G week %V|W%V %G|%G-%V|%V/%G"),
        *spelt(HOURS, "%Y-%m-%dT%H:%M:%SZ|%d/%m/%Y %H:%M|%m/%d/%Y %I:%M:%S %p"),
        pd.date_range("2022-01-01", periods=30, freq="MS").strftime("%b-%y"),
        DAYS,
        DAYS.date,
        DAYS - DAYS[0],
        DAYS.strftime("%d%m%Y").astype(int),
        DAYS.strftime("%Y%m%d").astype(int),
        MONTHS.strftime("%m.%Y").astype(float),
        QUARTERS,
        WEEKS.to_period("W"),
        [f"{day.month}/{day.day}/{day.year}" for day in DAYS],
        ["Dec 31st, 2023", "January 2nd, 2024", "Sept 3rd, 2024"],
        ["2024-03-31T01:30+02:00", "2024-03-31T00:30+00:00"],
        ["1998/99", "1999/00", "2000/01", "2013/14"],
        ["wave 1", "wave 2", "wave 10"],
        ["-1", "2", "10.5"],
    ],
)
def test_times_are_put_in_order(times):
    shuffled = np.random.default_rng(0).permutation(len(times))
    values = order(pd.Series(times).iloc[shuffled].reset_index(drop=True))
    assert (np.diff(values[shuffled.argsort()]) > 0).all()


def test_month_names_alone_lie_in_one_year():
    assert order(["April", "Jan", "march", "Feb"]).argsort().tolist() == [1, 3, 2, 0]


@pytest.mark.parametrize(
    ("times", "words"),
    [
        (["01/02/2024", "02/01/2024", "03/01/2024"], "in doubt"),
        (["Jan-05", "Jan-12", "Feb-02"], "in doubt"),
        (pd.date_range("2023-01-01", "2023-12-31").strftime("%b-%d"), "in doubt"),
        (["13/01/2024", "01/14/2024"], "'01/14/2024' in row 1"),
        (["2024-01-02", "13/01/2024"], "spelt alike"),
        (["2024-01-02", "soon"], "'soon' in row 1"),
        (["Jan", "Feb", "Nov", "Dec"], "Add the year"),
        (MONTHS[:12].strftime("%b"), "Add the year"),
    ],
)
def test_an_order_that_is_not_settled_is_refused(times, words):
    with pytest.raises(InputError, match=words):
        order(times)


def test_a_check_runs_forward_in_such_times():
    data = {"y": np.arange(30), "month": MONTHS.strftime("%b %Y")}
    result = simcount.check("y ~ 1", data, time="month", folds=2)
    assert np.unique(result.fold_observed).tolist() == [sum(range(10, 20)), sum(range(20, 30))]
