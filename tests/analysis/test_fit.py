import pickle

import numpy as np
import pandas as pd
import pytest

import simcount
from simcount import FitError, InputError
from tests.support import claims

DATA, FORMULA = claims(), "n ~ age + region"


def fit(data=DATA, **options):
    return simcount.fit(FORMULA, data, exposure="years", **options)


def changed(column, value, row=17):
    data = DATA.astype({column: object if isinstance(value, str) else float})
    data.loc[row, column] = value
    return data


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("n", -1, "'n' has the value -1 in row 17"),
        ("n", 2.5, "2.5 in row 17: a count must be a whole"),
        ("n", np.inf, "inf in row 17"),
        ("age", -np.inf, "'age' has the value -inf in row 17"),
        ("age", "unknown", "'unknown' in row 17"),
        ("years", -2, "row 17: an exposure cannot be negative"),
    ],
)
def test_bad_values_name_their_row(column, value, words):
    with pytest.raises(InputError, match=words):
        fit(changed(column, value))


def test_zero_exposure():
    zero, positive = DATA.n.idxmin(), DATA.n.idxmax()
    data = changed("years", 0, zero)
    assert fit(data).loglik == pytest.approx(fit(DATA.drop(zero)).loglik)
    forecast = fit(data).predict(data)
    assert (forecast.mean[zero], forecast.interval(0.99)[1][zero], forecast.pmf(0)[zero]) == (
        0,
        0,
        1,
    )
    with pytest.raises(InputError, match=f"row {positive}: a positive count"):
        fit(changed("years", 0, positive))


def test_missing_rows_are_left_out_and_counted():
    data = changed("age", np.nan)
    data.loc[3, "region"] = None
    with pytest.warns(UserWarning, match="2 rows with missing values"):
        found = fit(data)
    assert (found.rows, found.rows_dropped) == (298, 2)
    assert found.loglik == pytest.approx(fit(DATA.drop([3, 17])).loglik)
    with pytest.raises(InputError, match="'age' is missing in row 17"):
        found.predict(data.drop(3))


def test_exposure_travels_with_the_fit():
    with pytest.raises(InputError, match="Add the column 'years'"):
        fit().predict(DATA.drop(columns="years"))
    np.testing.assert_allclose(
        fit().predict(DATA.assign(years=2 * DATA.years)).mean, 2 * fit().predict(DATA).mean
    )


def test_exposure_given_as_numbers_must_be_given_again():
    found = simcount.fit(FORMULA, DATA, exposure=DATA.years.to_numpy())
    with pytest.raises(InputError, match="Pass exposure="):
        found.predict(DATA)
    np.testing.assert_allclose(
        found.predict(DATA, exposure=DATA.years).mean, fit().predict(DATA).mean
    )


def test_an_unseen_level_is_named():
    with pytest.raises(InputError, match="'west', which the fit never saw"):
        fit().predict(changed("region", "west"))


def test_pandas_types_make_no_difference():
    typed = DATA.convert_dtypes().assign(
        region=pd.Categorical(DATA.region, ["south", "unused", "north", "east"])
    )
    np.testing.assert_allclose(fit(typed).predict(DATA).mean, fit().predict(typed).mean)
    assert "region[T.east]" in fit(typed).coef


def test_an_all_zero_reference_level_is_separation():
    with pytest.raises(FitError, match="Intercept") as refusal:
        fit(DATA.assign(n=DATA.n * (DATA.region != "east")))
    assert pickle.loads(pickle.dumps(refusal.value)).status == "separated"


def test_the_interval_for_the_mean_is_not_the_interval_for_a_count():
    found = fit(inference="wald")
    forecast = found.predict(DATA.head(5))
    x = np.c_[np.ones(5), DATA.age[:5], DATA.region[:5] == "north", DATA.region[:5] == "south"]
    se = np.sqrt(np.einsum("it,tu,iu->i", x, found.cov, x))
    np.testing.assert_allclose(
        forecast.mean_interval(0.95)[1], forecast.mean * np.exp(1.959964 * se), rtol=1e-6
    )
    assert (forecast.interval(0.95)[1] > 2 * forecast.mean_interval(0.95)[1]).all()


def test_a_fit_prints_its_table():
    found = fit()
    for words in (
        "rate ratio",
        "region[T.north]",
        f"AIC {found.aic:.2f}",
        "BIC",
        f"{np.exp(found.coef.age):.4g}",
    ):
        assert words in str(found)


def test_a_fit_survives_pickling():
    found = simcount.fit("n ~ poly(age, 2) + bs(years, df=4) + scale(policy)", DATA)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(found)).predict(DATA).mean, found.predict(DATA).mean
    )


def test_changing_the_frame_afterwards_does_not_change_the_fit():
    data = DATA.astype({"n": float})
    found = fit(data)
    before = found.predict(DATA).interval(0.9)
    data.loc[:, "n"] = 0.0
    np.testing.assert_array_equal(found.predict(DATA).interval(0.9), before)


def test_fit_many_matches_fit_and_leaves_its_input_alone():
    x = np.c_[np.ones(300), DATA.age, DATA.region == "north", DATA.region == "south"].astype(float)
    y, before = np.stack([DATA.n, 0 * DATA.n]), x.copy()
    fits = simcount.fit_many(x, y, "negbin", exposure=DATA.years, cluster=DATA.policy)
    one = fit(cluster="policy")
    assert fits.status.tolist() == ["ok", "separated"]
    np.testing.assert_allclose(
        np.r_[fits.coef[0], fits.se[0], fits.size[0]], np.r_[one.coef, one.se, one.size]
    )
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize(
    ("y", "words"),
    [([[1, 2], [3, -1]], "fit 1, row 1"), ([[1, 0.5]], "is 0.5"), ([[1, 2, 3]], "fits, rows")],
)
def test_fit_many_names_bad_input(y, words):
    with pytest.raises(InputError, match=words):
        simcount.fit_many(np.ones((2, 1)), y)


def test_a_series_in_another_order_is_not_matched_by_position():
    backwards = DATA[::-1]
    forecast = fit().predict(backwards)
    for call in (
        lambda: simcount.fit(FORMULA, backwards, exposure=DATA.years),
        lambda: fit().predict(backwards, exposure=DATA.years),
        lambda: forecast.total(DATA.region),
        lambda: simcount.assess(forecast, DATA.n),
    ):
        with pytest.raises(InputError, match="another order"):
            call()
    assert simcount.fit(FORMULA, backwards, exposure=backwards.years).loglik == pytest.approx(
        fit().loglik
    )


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y %H:%M", "%d%b%Y", "%d-%b-%y"])
def test_dates_as_text_do_not_become_a_factor_unasked(style):
    days = (pd.Timestamp("2024-01-01") + pd.to_timedelta(DATA.policy % 3, "D")).dt.strftime(style)
    with pytest.raises(InputError, match="holds dates"):
        simcount.fit("n ~ day", DATA.assign(day=days))
    assert len(simcount.fit("n ~ C(day)", DATA.assign(day=days)).coef) == 3


def test_a_date_is_one_label_as_text_or_not():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(DATA.policy % 3, "D")
    text = DATA.assign(day=days.dt.strftime("%Y-%m-%d"))
    model = simcount.fit("n ~ C(day)", DATA.assign(day=days))
    np.testing.assert_array_equal(model.predict(text).mean, model.predict().mean)
    assert len(simcount.fit("n ~ I(day == '2024-01-02')", text).coef) == 2


def test_booleans_with_gaps_and_a_reference():
    data = DATA.assign(urban=(DATA.policy % 2 == 0).astype(object))
    means = data[1:].groupby("urban").n.mean()
    data.loc[0, "urban"] = None
    with pytest.warns(UserWarning, match="1 row"):
        both, relevelled = (
            np.exp(simcount.fit(f"n ~ {terms}", data, "poisson").coef)
            for terms in ("0 + urban", "C(urban, Treatment(True))")
        )
    np.testing.assert_allclose(both, means)
    assert relevelled["Intercept"] == pytest.approx(means[True])


def test_a_grouped_series_goes_by_position():
    cells = DATA.groupby(["region", "policy"])[["n", "years"]].sum()
    by_series, by_name = (
        simcount.fit("n ~ region", cells.reset_index(), exposure=given)
        for given in (cells.years, "years")
    )
    assert by_series.loglik == by_name.loglik
