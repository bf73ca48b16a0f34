"""Each format gives the same table, and any other is named."""

import bz2
import gzip
import io
import lzma
import pickle
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simcount import InputError, limits
from simcount.data.files import TableFile
from simcount.text import decoded

TABLE = {"n": [3, 0, 12], "x": [1.5, 2, 1.234], "g": ["low dose", "high", 'a "b"']}
FRAME = pd.DataFrame(TABLE)
CSV = FRAME.to_csv(index=False).encode()


def read(path, data=None, names=tuple(TABLE), **options):
    if data is not None:
        path.write_bytes(data)
    return TableFile(path, names).frame(names, **options).to_dict("list")


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return packed.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = name if name in ("hidden", "veryHidden") else "visible"
        for row in rows:
            sheet.append(row)
    book.active = len(sheets) - 1
    book.save(saved := io.BytesIO())
    return saved.getvalue()


CELLS = [list(TABLE), *FRAME.to_numpy().tolist()]
WRITE_TABLE = '"n" "x" "g"\n"1" 3 1.5 "low dose"\n"5" 0 2 "high"\n"7" 12 1.234 "a \\"b\\""\n'


def with_delimiter(mark):
    return WRITE_TABLE.replace(" ", mark).replace(f"w{mark}", "w ").replace(f"a{mark}", "a ")


SAVED = {
    "t.csv.gz": gzip.compress(CSV),
    "t.csv.bz2": bz2.compress(CSV),
    "t.csv.xz": lzma.compress(CSV),
    "t.csv.zst": pa.compress(CSV, "zstd", asbytes=True),
    "t.zip": zipped({"d/t.csv": CSV, "__MACOSX/d/._t.csv": b"\0", "README.txt": b"Hello"}),
    "book.zip": zipped({"t.xlsx": workbook(data=CELLS)}),
    "text.xls": CSV,
    "book.csv": workbook(data=CELLS),
    "hidden.xlsx": workbook(hidden=CELLS[:2], veryHidden=CELLS[:2], data=CELLS),
    "r.txt": WRITE_TABLE.encode(),
    "bare.txt": b'n x g\n1 3 1.5 "low dose"\n5 0 2 high\n7 12 1.234 "a ""b"""\n',
    "r.tsv": with_delimiter("\t").encode(),
    "r.csv": with_delimiter(",").encode(),
    "aligned.txt": b' n     x  g\n 3   1.5  "low dose"\n 0     2  high \n12 1.234  "a ""b"""\n',
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_however_it_is_packed(name, tmp_path):
    assert read(tmp_path / name, SAVED[name]) == TABLE


@pytest.mark.parametrize(
    "write",
    [
        pd.DataFrame.to_feather,
        pd.DataFrame.to_stata,
        pyreadstat.write_dta,
        pyreadstat.write_sav,
        pyreadstat.write_xport,
        pyreadstat.write_por,
    ],
)
def test_the_files_of_other_programs(write, tmp_path):
    path = tmp_path / ("t.por" if write is pyreadstat.write_por else "t")
    write(FRAME, str(path))
    found = read(path)
    assert (found["n"], found["g"]) == (TABLE["n"], TABLE["g"])
    assert found["x"] == pytest.approx(TABLE["x"])


def test_value_labels_count_where_every_value_has_one(tmp_path):
    frame, path = pd.DataFrame({"arm": [2, 1, 2], "age": [30, 99, 41]}), tmp_path / "t.sav"
    labels = {"arm": {1: "placebo", 2: "drug"}, "age": {99: "99 or more"}}
    pyreadstat.write_sav(frame, str(path), variable_value_labels=labels)
    found = TableFile(path, []).frame(["arm", "age"])
    assert found.to_dict("list") == {"arm": ["drug", "placebo", "drug"], "age": [30, 99, 41]}
    assert found.arm.cat.categories.tolist() == ["placebo", "drug"]
    assert read(path, names=["arm"], counts=["arm"]) == {"arm": [2, 1, 2]}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (gzip.compress(b"X\n\0\0\0\3"), "is an R data file"),
        (pickle.dumps(TABLE), "is a Python pickle"),
        (b"%PDF-1.7\n", "is a PDF"),
        (FRAME.to_json().encode(), "is JSON"),
        (FRAME.to_json(orient="records", lines=True).encode(), "is JSON"),
        (FRAME.to_html().encode(), "is a web page"),
        (zipped({"word/document.xml": b"", "[Content_Types].xml": b""}), "is a Word document"),
        (CSV.decode().encode("utf-16-le"), "UTF-16 without its mark"),
        ("n,x,g\n1,2,東京、大阪\n".encode("shift_jis"), "Save it as UTF-8"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "holds 'a.csv', 'b.csv'"),
        (gzip.compress(CSV)[:-12], "may be damaged"),
        (workbook(data=CELLS)[:900], "may be damaged"),
        (b"<stata_dta>", "cannot be read as a dta file"),
        (workbook(hidden=CELLS, blank=[]), "hidden sheet"),
        (b"n,x,g\n1,1,5,a\n2,2,5,b\n", "has 4 fields"),
        (b"n x g\n1 2 a\n2 b\n", "Look for an empty cell"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_what_cannot_be_read_is_named(data, words, tmp_path):
    with pytest.raises(InputError, match=words):
        read(tmp_path / "t.csv", data)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.dta", "t.csv"])
def test_a_missing_file(name, tmp_path):
    with pytest.raises(InputError, match=f"{name}: No such file"):
        read(tmp_path / name)


def test_unpacking_stops_at_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED", limits.UNPACKED._replace(most=10))
    with pytest.raises(InputError, match="past the limit of 10 bytes"):
        read(tmp_path / "t.gz", gzip.compress(CSV))


def test_a_second_sheet_with_the_same_columns_is_mentioned(tmp_path):
    with pytest.warns(UserWarning, match="Only the sheet 'first' .* not 'second'"):
        assert read(tmp_path / "t.xlsx", workbook(first=CELLS, second=CELLS[:2])) == TABLE


def test_a_workbooks_numbers_have_no_decimal_mark_to_mistake(tmp_path):
    cells = [["x", "z"], [1.234, "2,5"], [2, "3,75"]]
    with pytest.warns(UserWarning, match="'z' is stored as text"):
        found = read(tmp_path / "t.xlsx", workbook(data=cells), ["x", "z"])
    assert found == {"x": [1.234, 2], "z": [2.5, 3.75]}


def test_a_workbooks_codes_stay_text(tmp_path):
    assert read(tmp_path / "t.xlsx", workbook(data=[["g"], ["01"], ["12"]]), ["g"]) == {
        "g": ["01", "12"]
    }


@pytest.mark.parametrize("column", ["x", "g"])
def test_an_error_cell_is_an_error(column, tmp_path):
    row = list((dict(zip(TABLE, CELLS[1], strict=True)) | {column: "#REF!"}).values())
    with pytest.raises(InputError, match=f"'{column}' has the value '#REF!' in row 5"):
        read(tmp_path / "t.xlsx", workbook(data=[*CELLS, row]))


@given(st.text("a \x1b\u00a0\u00c3\u00bc\u2713\u2265\u2103\u0416\u6771\U0001f600"))
def test_valid_utf8_is_utf8(label):
    text = f"n,g\n1,{label}\n"
    assert decoded(text.encode(), "t.csv") == text
