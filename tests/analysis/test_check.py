import tomllib

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xarray as xr
from scipy import stats

import simcount
from simcount import FitError, InputError
from simcount.analysis.check import run_check
from simcount.analysis.folds import HoldOut
from tests.support import claims

FORMULA = "n ~ age + region"
TWO = ["poisson", "negbin"]
DATA = claims(1500).assign(split=lambda d: np.where(d.index % 3, "train", "test"))


def check(data=DATA, formula=FORMULA, **options):
    return simcount.check(formula, data, exposure="years", **{"models": TWO} | options)


def poisson_means(train, test):
    return (
        smf.glm(FORMULA, train, family=sm.families.Poisson(), exposure=train.years)
        .fit()
        .predict(test, exposure=test.years)
    )


def test_a_split_against_statsmodels():
    train, test = DATA.query("split == 'train'"), DATA.query("split == 'test'")
    law = stats.poisson(poisson_means(train, test))
    found = check(split="split").sel(model="poisson", procedure="plugin", sample="test", level=0.95)
    assert found.total_predicted == pytest.approx(law.mean().sum())
    assert found.coverage == pytest.approx(
        ((law.ppf(0.025) <= test.n) & (test.n <= law.ppf(0.975))).mean()
    )
    assert found.log_score == pytest.approx(-law.logpmf(test.n).mean())
    assert found.frequency_expected[0] == pytest.approx(law.pmf(0).sum())
    assert (found.rows, found.exposure) == pytest.approx((500, test.years.sum()))
    xr.testing.assert_allclose(check(train, test=test), check(split="split"))


def test_folds_forecast_each_row_once_from_the_others():
    result, validation = run_check(FORMULA, DATA, "years", HoldOut(folds=3), {}, (), TWO)
    folds = validation.scheme.folds
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(1500))
    means = pd.concat(
        poisson_means(DATA.drop(fold.test), DATA.iloc[fold.test]) for fold in folds
    ).sort_index()
    assert result.log_score.sel(
        model="poisson", procedure="plugin", sample="test"
    ) == pytest.approx(-stats.poisson.logpmf(DATA.n, means).mean())


def test_folds_can_keep_clusters_together_or_run_forward():
    for fold in run_check(FORMULA, DATA, None, HoldOut(cluster="policy"), {}, (), TWO)[
        1
    ].scheme.folds:
        assert not set(DATA.policy[fold.train]) & set(DATA.policy[fold.test])
    dated = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.policy * 7 % 40, "D"))
    folds = run_check(FORMULA, dated, None, HoldOut(time="day", folds=3), {}, (), TWO)[
        1
    ].scheme.folds
    assert len(folds) == 3
    assert all(dated.day[fold.train].max() < dated.day[fold.test].min() for fold in folds)


def test_it_says_when_the_held_out_rows_differ():
    assert "differ" not in check(split="split").findings
    findings = check(test=claims(500, 1).assign(years=lambda d: 3 * d.years)).findings
    assert "differ from the training rows: 'years'" in findings


@pytest.mark.parametrize("level", ["aaa", "zzz"])
@pytest.mark.parametrize(
    ("counts", "lost", "words"), [([3], 1, "does not occur"), ([0] * 8, 8, "only zero counts")]
)
def test_a_rare_level_costs_only_its_rows(level, counts, lost, words):
    data = pd.concat(
        [DATA, DATA.head(len(counts)).assign(region=level, n=counts)], ignore_index=True
    )
    result = check(data)
    assert result.rows_not_forecast.sel(sample="test") == lost
    assert result.rows.sel(sample="test") == 1500
    assert words in result.findings
    assert f"region = '{level}'" in result.findings
    assert np.isfinite(result.log_score).all()


def test_what_no_fold_could_mend_is_an_error():
    with pytest.raises(FitError, match="collinear"):
        check(formula="n ~ age + I(2 * age)")
    with pytest.raises(FitError, match="Every count is zero"):
        check(DATA.assign(n=0))
    with pytest.raises(InputError, match="'valid' in row 0"):
        check(DATA.replace("test", "valid"), split="split")


@pytest.mark.parametrize(
    "formula", ["n ~ I(age / 10) * region + offset(log(years))", "n ~ 0 + region + ns(age, df=3)"]
)
def test_the_written_study_has_the_fit_as_its_truth(formula, tmp_path):
    simcount.check(formula, DATA, models=TWO, write_study=tmp_path / "mine.toml")
    train = simcount.simulate(tmp_path / "mine.toml").query("sample == 'train'")
    np.testing.assert_allclose(train.true_mean, simcount.fit(formula, DATA).predict().mean)
    result = simcount.run(tmp_path / "mine.toml", replications=20)
    assert result.coverage_randomized.sel(
        model="negbin", procedure="integrated", sample="test"
    ).item() == pytest.approx(0.95, abs=0.015)


def test_another_check_is_not_overwritten(tmp_path):
    check(out=tmp_path, report=False)
    check(out=tmp_path, report=False)
    with pytest.raises(InputError, match="--overwrite"):
        check(DATA.head(900), out=tmp_path, report=False)


def test_coefficients_against_a_lost_reference_level_are_not_reported():
    data = DATA.assign(n=DATA.n * (DATA.region != "east"))
    coefficients = check(data).coefficient.sel(model="poisson").to_series()
    assert coefficients.dropna().index.tolist() == ["age"]


def test_folds_are_not_mistaken_for_a_slope_or_for_groups():
    test = check(formula="n ~ 1", data=DATA.assign(years=1.0)).sel(sample="test")
    assert test.calibration_slope.isnull().all()
    assert (test.group_observed.count("group") == 1).all()
    assert '"sample": "test"' in test.total_ratio.by_construction


@pytest.mark.parametrize("values", [["a", "b", None], [1.5, 2.5, np.nan]])
def test_gaps_in_the_reporting_column_change_no_fit(values):
    result = check(DATA.assign(shop=values * 500), by="shop")
    assert result.stratum.values.tolist()[-1] == "(missing)"
    xr.testing.assert_equal(result.log_score, check().log_score)


def test_random_folds_report_only_the_errors_that_are_right():
    result = check().sel(sample="test")
    for name in ("total_ratio", "calibration_slope", "coverage_randomized", "width", "rps_gap"):
        assert result[f"{name}_mcse"].isnull().all()
    assert (result.log_score_mcse > 0).all()


def test_a_written_study_keeps_the_clusters(tmp_path):
    rng = np.random.default_rng(0)
    data = DATA.assign(n=rng.poisson(5 * rng.lognormal(-0.08, 0.4, 300)[DATA.policy]))
    simcount.check(
        "n ~ age", data, models=TWO, cluster="policy", write_study=tmp_path / "mine.toml"
    )
    truth = tomllib.loads((tmp_path / "mine.toml").read_text())["truth"]
    assert truth["clusters"] == {"rows": 5, "sd": pytest.approx(0.4, abs=0.07)}
    assert truth["size"] > 30
    assert simcount.run(tmp_path / "mine.toml", replications=4).fits.sel(status="failed").sum() == 0


def test_procedures_cannot_share_a_label():
    with pytest.raises(InputError, match="Two procedures are labelled 'draws'"):
        check(procedures=["draws", {"kind": "draws", "draws": 5}])


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.parametrize(("rows", "options"), [(12, {}), (60, {"time": "day"})])
def test_few_rows_raise_no_more_false_alarms(rows, options):
    p_values = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        data = {"x": rng.normal(size=rows), "g": np.arange(rows) % 3, "day": np.arange(rows)}
        data["y"] = rng.negative_binomial(2, 2 / (2 + np.exp(0.8 + 0.4 * data["x"])))
        result = simcount.check("y ~ x + C(g)", data, models=["negbin"], **options)
        p_values.append(result.p_value.sel(model="negbin", sample="test"))
    # A test of size 1% passes 4 in 100 with probability 0.003.
    assert ((np.array(p_values) < 0.01).sum(axis=0) <= 4).all()


def test_the_outcome_is_no_grouping():
    with pytest.raises(InputError, match="'n' is the outcome"):
        check(by="n")


@pytest.mark.parametrize("name", ["y", "sample", "cluster", "exposure"])
def test_a_study_never_replaces_a_covariate_with_its_own_column(name, tmp_path):
    data = DATA.rename(columns={"age": name})
    with pytest.raises(InputError, match=f"reserves the name '{name}'"):
        check(data, f"n ~ {name}", cluster="policy", write_study=tmp_path / "study.toml")


@pytest.mark.parametrize("name", ["y", "sample", "cluster"])
def test_nor_does_it_replace_a_column_of_its_table(name):
    study = {
        "truth": {
            "table": {"data": DATA.rename(columns={"age": name})},
            "clusters": {"rows": 5, "sd": 0.1},
            "coefficients": {name: 0.01},
        },
        "train": {"rows": 50},
        "models": {"m": {"family": "poisson", "formula": name}},
    }
    with pytest.raises(InputError, match=f"reserves the name '{name}'"):
        simcount.run(study)


def test_one_thin_early_period_hides_no_misfit():
    rng, year = np.random.default_rng(0), np.repeat(range(6), [8, 400, 400, 400, 400, 400])
    counts = rng.negative_binomial(3, 3 / 7, len(year)) * (rng.random(len(year)) > 0.2)
    result = simcount.check("y ~ 1", {"y": counts, "year": year}, time="year", models=TWO)
    assert result.p_value.sel(model="negbin", sample="test", test="frequencies") < 0.01


@pytest.mark.slow
def test_large_counts_over_uneven_exposures_raise_no_more_false_alarms():
    alarms = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        data = {"x": rng.normal(size=50), "people": 10 ** rng.uniform(5.5, 7.5, 50)}
        data["y"] = rng.poisson(data["people"] * np.exp(-4.7 + 0.3 * data["x"]))
        result = simcount.check("y ~ x", data, exposure="people", models=["poisson"])
        alarms += result.p_value.sel(sample="test", test="frequencies").item() < 0.01
    # A test of size 1% passes 3 in 60 with probability 0.003.
    assert alarms <= 3


def sites(count, rows, sd, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.normal(size=count * rows), "site": np.arange(count * rows) % count}
    )
    return data.assign(
        y=rng.poisson(np.exp(1 + 0.3 * data.x + rng.normal(0, sd, count)[data.site]))
    )


def test_a_biased_group_of_a_few_clusters_is_named():
    data = sites(40, 100, 0.1).assign(region=lambda d: d.site % 5)
    data.y += np.random.default_rng(1).poisson(3 * (data.region == 0))
    result = simcount.check("y ~ x", data, cluster="site", by="region", models=TWO)
    assert result.findings.count("region = '0' is under-predicted") == 2


@pytest.mark.long
@pytest.mark.slow
def test_one_held_out_cluster_is_allowed_its_own_effect():
    alarms = 0
    for seed in range(60):
        data = sites(31, 50, 0.5, seed).assign(s=lambda d: np.where(d.site, "train", "test"))
        result = simcount.check("y ~ x", data, split="s", cluster="site", models=TWO)
        alarms += (result.p_value.sel(sample="test") < 0.01).values
    # The skew of one lognormal effect makes the size about 2.5%, which passes 5 in 60 with
    # probability 0.004. Taking the rows for independent rejects over half.
    assert (alarms <= 5).all()


def test_periods_whose_errors_cancel_are_named():
    rng, year = np.random.default_rng(0), np.arange(12_000) % 4 + 2015
    counts = rng.poisson(np.exp(np.array([0, 0, 0.2, -0.15])[year - 2015]))
    data = {"y": counts, "year": year, "x": rng.normal(3 * (year == 2016))}
    result = simcount.check("y ~ 1", data, time="year", folds=3, models=["poisson"])
    assert "year 2017 is under-predicted" in result.findings
    assert "year 2018 is over-predicted" in result.findings
    assert "year 2016" not in result.findings
    shifted = simcount.check("y ~ x", data, time="year", folds=3, models=["poisson"]).findings
    assert f"in year 2016, 'x' has mean {data['x'][year == 2016].mean():.4g}" in shifted


@pytest.mark.parametrize("curve", ["poly(year, 2)", "bs(year, df=3)"])
def test_a_curve_through_one_value_forecasts_no_other(curve):
    data = DATA.assign(year=2015 + (DATA.split == "test") * (1 + DATA.index % 5))
    with pytest.raises(InputError, match="No held-out row could be forecast"):
        check(data, f"n ~ {curve}", split="split")


def test_any_index_will_do_for_a_second_table():
    nested = DATA.set_index(["policy", "split"])
    xr.testing.assert_equal(check(nested, test=nested[:50]), check(test=DATA[:50]))


@pytest.mark.parametrize("option", ["cluster", "split", "time", "by"])
def test_a_column_in_place_of_its_name(option):
    with pytest.raises(InputError, match=f"{option} must be the name of a column, not a Series"):
        check(**{option: DATA.policy})


def test_a_boolean_keeps_its_words():
    assert check(DATA.assign(old=DATA.age > 50), by="old").stratum.values.tolist() == [
        "False",
        "True",
    ]


@pytest.mark.parametrize(
    ("formula", "words"),
    [("n ~ age + n", "'n' is the outcome"), ("n ~ age + (age|policy)", "Random slopes")],
)
def test_formulas_that_cannot_forecast(formula, words):
    with pytest.raises(InputError, match=words):
        check(formula=formula)
