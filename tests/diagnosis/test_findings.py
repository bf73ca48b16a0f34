"""Each fault is planted and must be named first. Left out, it must draw no remark."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simcount
from simcount.diagnosis.working import saddlepoint

FORMULA = "y ~ x + z"


def rows(count=500, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(count, 2)), columns=["x", "z"])
    data = data.assign(years=rng.lognormal(0, 0.5, count), day=range(count))
    return data.assign(region=rng.choice(list("pqrst"), count)), rng


def usual(data):
    return data.years * np.exp(1 + 0.4 * data.x - 0.3 * data.z)


def negbin(rng, mean, size=3.0):
    return rng.poisson(mean * rng.gamma(size, 1 / size, len(mean)))


def faults(data, model="negbin", formula=FORMULA, **options):
    result = simcount.check(formula, data, exposure="years", models=[model], **options)
    return simcount.findings(result).query("kind != 'note'")


@pytest.mark.parametrize(
    ("kind", "subject", "remedy", "factor"),
    [
        ("curvature", "x", "I(x^2)", lambda d: np.exp(0.2 * d.x**2)),
        ("interaction", "x:z", "x:z", lambda d: np.exp(0.25 * d.x * d.z)),
        ("exposure", "years", "log(years)", lambda d: d.years**-0.45),
        ("level", "region = q", "region", lambda d: 1 + 0.8 * (d.region == "q")),
        ("drift", "day", "in day", lambda d: np.exp(0.8 * d.day / 500)),
    ],
)
@pytest.mark.parametrize("model", ["poisson", "negbin"])
def test_a_fault_in_the_mean_is_named_and_its_symptoms_are_not(
    kind, subject, remedy, factor, model
):
    data, rng = rows()
    mean = usual(data) * factor(data)
    data["y"] = negbin(rng, mean) if model == "negbin" else rng.poisson(mean)
    found = faults(data, model, by="region", time="day")
    assert found.kind.iloc[0] == kind
    assert not {"overdispersion", "zeros", "frequencies", "coverage"} & set(found.kind)
    assert found.subject.iloc[0].startswith(subject)
    assert remedy in found.text.iloc[0]


@pytest.mark.parametrize("options", [{}, {"by": "region", "time": "day"}, {"cluster": "region"}])
def test_a_right_model_draws_no_remark(options):
    data, rng = rows()
    assert faults(data.assign(y=negbin(rng, usual(data))), **options).empty


@pytest.mark.parametrize(
    ("model", "kind", "remedy", "counts"),
    [
        ("poisson", "overdispersion", "negbin", lambda rng, m: negbin(rng, m, 2)),
        ("negbin", "overdispersion", "nb1", lambda rng, m: negbin(rng, m, m / 3)),
        ("poisson", "zeros", "hurdle", lambda rng, m: rng.poisson(m) * (rng.random(len(m)) > 0.2)),
        (
            "negbin",
            "zeros",
            "hurdle",
            lambda rng, m: negbin(rng, 3 * m) * (rng.random(len(m)) > 0.2),
        ),
        (
            "negbin",
            "underdispersion",
            "conformal",
            lambda rng, m: rng.binomial(np.ceil(2 * m).astype(int), m / np.ceil(2 * m)),
        ),
        ("negbin", "frequencies", "rounding", lambda rng, m: (y := negbin(rng, m)) + (y == 3)),
    ],
)
def test_a_fault_in_the_distribution_is_told_from_the_others(model, kind, remedy, counts):
    data, rng = rows(1500)
    found = faults(data.assign(y=counts(rng, usual(data))), model)
    assert found.kind.tolist() == [kind]
    assert remedy in found.text.iloc[0]


def test_a_few_rows_at_ten_times_their_rate_are_named():
    data, rng = rows()
    data.loc[:8, "region"] = "tiny"
    data["y"] = negbin(rng, usual(data) * np.where(data.region == "tiny", 10, 1))
    assert faults(data, by=["day", "region"]).subject.iloc[0] == "region = tiny"


def test_one_far_out_row_is_named_with_the_total_and_the_slope():
    data, rng = rows(300)
    data["y"] = negbin(rng, usual(data))
    data.loc[17, "x"] = 20
    found = faults(data)
    assert found[["kind", "subject"]].values.tolist() == [["influential", "row 17"]]
    assert "total" in found.text.iloc[0] and "slope" in found.text.iloc[0]


def test_serial_dependence_is_a_fault_only_in_time():
    data, rng = rows()
    effects = np.convolve(rng.normal(0, 0.25, 520), 0.8 ** np.arange(21), "valid")
    data["y"] = negbin(rng, usual(data) * np.exp(effects), 20)
    assert faults(data, time="day").kind.iloc[0] == "serial"
    result = simcount.check(FORMULA, data, exposure="years", models=["negbin"])
    assert "serial" not in simcount.findings(result).kind.tolist()
    assert "pass --time" in result.findings


def test_held_out_rows_at_another_level_are_a_fault_in_the_total():
    data, rng = rows(900)
    data["part"] = np.where(data.day % 3, "train", "test")
    data["y"] = negbin(rng, usual(data) * np.where(data.part == "test", 1.4, 1))
    assert faults(data, split="part").kind.tolist() == ["total"]


def test_too_many_terms_are_overfitting_and_no_group_is_blamed():
    data, rng = rows(240)
    data = data.assign(y=negbin(rng, 8 * data.years), g=(data.day % 40).astype(str).radd("g"))
    assert faults(data, formula="y ~ g", by="g").kind.tolist() == ["overfit"]


@pytest.mark.slow
def test_in_large_data_a_trivial_gap_is_a_note_and_a_large_one_leads():
    data, rng = rows(60_000)
    data.loc[:199, "region"] = "tiny"
    mean = 10 * usual(data) * np.exp(0.004 * data.x**2) * np.where(data.region == "tiny", 3.5, 1)
    result = simcount.check(
        FORMULA, data.assign(y=rng.poisson(mean)), exposure="years", by="region", models=["poisson"]
    )
    found = simcount.findings(result)
    assert found.query("kind != 'note'").subject.tolist() == ["region = tiny"]
    assert "too little to matter" in found.query("subject == 'x'").text.item()


def test_with_too_few_rows_it_says_that_it_could_not_tell():
    data, rng = rows(14)
    result = simcount.check("y ~ x", data.assign(y=rng.poisson(3, 14)), models=["poisson"])
    assert "could not tell" in result.findings
    assert "No look finds" not in result.findings


@pytest.mark.parametrize(("count", "size"), [(30, 1.5), (2, 50), (14, 1e9)])
def test_the_saddlepoint_gives_the_mid_p_value_of_a_few_counts(count, size):
    law = stats.nbinom(4 * size, size / (size + 1.5))
    rows = np.full(4, 1 / law.std()), np.full(4, 1.5), np.full(4, 1 / size)
    exact = stats.norm.isf(law.sf(count) + law.pmf(count) / 2)
    assert saddlepoint((count - 6) / law.std(), *rows) == pytest.approx(exact, abs=0.06)
