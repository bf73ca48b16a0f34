"""Files that are easy to misread, through the commands."""

import io
import json

import pandas as pd
import pytest

import simcount
from simcount import InputError
from simcount.cli import main
from tests.support import REFERENCE

INPUTS = REFERENCE / "inputs"
CASES = json.loads((INPUTS / "expected.json").read_text(encoding="utf-8"))


@pytest.fixture
def predict(tmp_path, capfd):
    """The forecast means, or else the refusal. A table is a path, a frame or its text."""

    def saved(table, name):
        if isinstance(table, pd.DataFrame):
            table.to_parquet(path := tmp_path / f"{name}.parquet")
        elif isinstance(table, str):
            (path := tmp_path / f"{name}.csv").write_bytes(table.encode())
        else:
            path = table
        return str(path)

    def run(train, new, formula, *options):
        files = saved(train, "train"), saved(new, "new")
        status = main(["predict", *files, "--family", "poisson", "--formula", formula, *options])
        out, err = capfd.readouterr()
        return err if status == 2 else pd.read_csv(io.StringIO(out))["mean"].tolist()

    return run


def table(*labels):
    """The first label has a mean of 2, the second 20, and so on."""
    return "y,g\n" + "".join(f"{y * 10**i},{g}\n" for i, g in enumerate(labels) for y in (1, 3))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_reference_cases(case, predict):
    found = predict(INPUTS / case["train"], INPUTS / case["new"], case["formula"])
    if "mean" in case:
        assert found == pytest.approx(case["mean"], rel=1e-7)
    else:
        assert case["refusal"] in found


@pytest.mark.parametrize(
    ("train", "new", "formula", "mean"),
    [
        (table("1.0", "1", "V"), "g\n1.0\n", "y ~ C(g)", 2),
        (table("1", "2"), "g\n2.00\n", "y ~ C(g)", 20),
        (table("TRUE", "maybe"), "g\nTRUE\n", "y ~ I(g == 'TRUE')", 2),
        (table("None", "some"), "g\nNone\n", "y ~ g", 2),
        (table("01", "02"), pd.DataFrame({"g": [2]}), "y ~ C(g)", 20),
        (table("true", "unknown"), pd.DataFrame({"g": [True]}), "y ~ I(g == 'true')", 2),
        (pd.DataFrame({"y": [2, 20], "g": ["true", "NA"]}), "g\nNA\n", "y ~ g", 20),
        ("y;g\n2;0,5\n20;1.500\n", "g\n1.500\n", "y ~ g", 20),
        (table("1", "2"), pd.DataFrame({"g": ["2"]}), "y ~ g", 20),
        ("y,g,ID\n2,a,#REF!\n20,b,7\n", "g\nb\n", "y ~ . - id", 20),
    ],
)
def test_new_rows_are_read_as_the_training_column_was(train, new, formula, mean, predict):
    assert predict(train, new, formula) == pytest.approx([mean])


def test_so_are_new_rows_in_python():
    fit = simcount.fit("y ~ g", {"y": [2, 20, 200], "g": ["01", "2", "2.0"]}, "poisson")
    assert fit.predict({"g": [1]}).mean == pytest.approx([2])
    with pytest.raises(InputError, match=r"could be any of '2', '2\.0'"):
        fit.predict({"g": [2]})
    with pytest.raises(InputError, match="should hold numbers"):
        simcount.fit("y ~ I(x == 1)", {"y": [2, 20], "x": [1, 2]}).predict({"x": ["1.0"]})


def test_so_is_a_test_file(tmp_path):
    (tmp_path / "train.csv").write_text(table("7", "7.0", "V"))
    (tmp_path / "test.csv").write_text("y,g\n25,7.0\n4,NA\n")
    files = [tmp_path / "train.csv", "--test", tmp_path / "test.csv", "--out", tmp_path / "out"]
    assert main(["check", *map(str, files), "--formula", "y ~ C(g)", "--no-report"]) == 0
    predicted = simcount.load(tmp_path / "out").fold_predicted.sel(model=["poisson", "negbin"])
    assert predicted.values.ravel() == pytest.approx(20)


@pytest.mark.parametrize("gap", ["NA", ".", "n/a", "#N/A"])
@pytest.mark.parametrize("codes", [("1", "2"), ("01", "02"), ("1", "2+"), ("0-4", "5-9")])
def test_a_gap_among_codes_is_no_level(codes, gap, predict):
    assert predict(table(*codes, gap), f"g\n{codes[0]}\n", "y ~ 1 + C(g)") == pytest.approx([2])
    assert "is missing in row 2" in predict(table(*codes, gap), f"g\n{gap}\n", "y ~ C(g)")


@pytest.mark.parametrize("word", ["<5", "> 100", "≤0.1", "<LOD", "Suppressed", "*"])
def test_numbers_among_censored_cells_are_not_labels(word, predict):
    train = "y,g\n" + f"3,{word}\n" * 9 + "4,8\n5,12\n"
    assert f"has the value {word!r} in row 2" in predict(train, "g\n8\n", "y ~ g")
    assert predict(train, "g\n8\n", "y ~ C(g)") == pytest.approx([4])


def test_bands_are_labels(predict):
    train = table("<1", "1", "2-4", "5+")
    assert predict(train, "g\n1\n", "y ~ g") == pytest.approx([20])


@pytest.mark.parametrize("dash", ["-", "\u2013", "none"])
def test_the_user_says_what_a_dash_among_counts_is(dash, predict):
    train = f"y,x\n3,1\n{dash},1\n9,1\n"
    assert "--dash zero or --dash missing" in predict(train, "x\n1\n", "y ~ 1")
    assert predict(train, "x\n1\n", "y ~ 1", "--dash", "zero") == pytest.approx([4])
    assert predict(train, "x\n1\n", "y ~ 1", "--dash", "missing") == pytest.approx([6])


@pytest.mark.parametrize("form", ["{d.year}.{d.month}", "{d:%d.%m.%Y}", "{d:%m.%Y}", "{d:%b-%y}"])
def test_times_in_a_file(form, tmp_path):
    months = pd.date_range("2023-01-01", periods=24, freq="MS")
    rows = "".join(f"{y},{form.format(d=d)}\n" for y, d in enumerate(months))
    (path := tmp_path / "t.csv").write_text(f"y,t\n{rows}7,NA\n")
    options = ["--time", "t", "--folds", "2", "--no-report", "--out", str(tmp_path / "out")]
    assert main(["check", str(path), "--formula", "y ~ 1", *options]) == 0
    totals = simcount.load(tmp_path / "out").fold_observed
    assert set(totals.values.ravel()) == {sum(range(8, 16)), sum(range(16, 24))}
