import pandas as pd
import pytest

from simcount import InputError
from simcount.data.files import TableFile

CLEAN = "n,age,région,years\n3,41.5,Zürich,1.25\n0,29,None,0.5\n1200,63.25,Zürich,2\n"
NAMES = ["n", "age", "région", "years"]
EXPECTED = {
    "n": [3, 0, 1200],
    "age": [41.5, 29, 63.25],
    "région": ["Zürich", "None", "Zürich"],
    "years": [1.25, 0.5, 2],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, text, encoding="utf-8", names=NAMES, labels=(), **options):
    (path := tmp_path / "data.csv").write_bytes(text.encode(encoding))
    return TableFile(path, names, **options).frame(names, labels)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("n,age,région", "N, Age ,RÉGION"),
        CLEAN.replace("3,41", "3.0,41").replace("1200", '"1,200"'),
        "Claims, by age\nExported 2024\n\n" + CLEAN,
        "sep=;\n" + EUROPEAN,
        EUROPEAN.replace("1200", "1.200"),
    ],
)
def test_as_people_save_it(text, encoding, tmp_path):
    assert read(tmp_path, text, encoding).to_dict("list") == EXPECTED


def test_workbooks_and_parquet(tmp_path):
    frame = pd.DataFrame(EXPECTED)
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        pd.DataFrame({"Notes": ["see the next sheet"]}).to_excel(
            book, sheet_name="About", index=False
        )
        frame.to_excel(book, sheet_name="Data", startrow=3, startcol=1, index=False)
    frame.to_parquet(tmp_path / "data.parquet")
    for name in ("data.xlsx", "data.parquet"):
        assert TableFile(tmp_path / name, NAMES).frame(NAMES).to_dict("list") == EXPECTED


def test_na_is_missing_among_numbers_and_a_label_among_words(tmp_path):
    with pytest.warns(UserWarning, match="'NA' in the column 'région' is read as a label"):
        frame = read(tmp_path, CLEAN.replace("29,None", "NA,NA"))
    assert frame.age.isna().tolist() == [False, True, False]
    assert frame["région"].iloc[1] == "NA"


@pytest.mark.parametrize("footer", ["1203,,Total,3.75\n", "Source: the annual survey\n"])
def test_a_footer_is_left_out_aloud(footer, tmp_path):
    with pytest.warns(UserWarning, match="Row 5 .* footer"):
        assert read(tmp_path, CLEAN + footer).to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("29", "unknown"), "'age' has the value 'unknown' in row 3 of data.csv"),
        (CLEAN.replace("29", '"29,5"'), "'29,5' in row 3"),
        (
            CLEAN.replace("41.5", "41%").replace("29", "29%").replace("63.25", "63%"),
            "'41%' in row 2",
        ),
        (CLEAN.replace("None", "zürich"), "both 'Zürich' and 'zürich'"),
        (CLEAN.replace("29", "29,5"), "Row 3 .* has 5 fields"),
        (CLEAN.replace("None", '"None'), "Row 3 .* stray quote"),
        (CLEAN.replace("years", "yeers"), "no column 'years'. Did you mean 'yeers'"),
        (CLEAN.replace("years", "age"), "2 columns named 'age'"),
        ("n;age;région;years\n1;2;a;1.500\n1;2;b;2.250\n", "decimal or a thousands"),
        (CLEAN.splitlines()[0] + "\n", "no rows"),
        ("", "empty"),
    ],
)
def test_what_is_doubtful_is_refused(text, words, tmp_path):
    with pytest.raises(InputError, match=words):
        read(tmp_path, text)


def test_the_user_can_settle_a_doubt(tmp_path):
    assert read(tmp_path, "a;b\n1.500;x\n", names=["a"], decimal=",").a.item() == 1500
    assert read(tmp_path, "a,b\n01,x\n1,y\n3+,z\n", names=["a"], labels=["a"]).a.tolist() == [
        "01",
        "1",
        "3+",
    ]


def test_true_and_false_are_numbers_in_any_case(tmp_path):
    assert read(tmp_path, "a,b\nTRUE,1\nfalse,2\nTrue,3\n", names=["a"]).a.tolist() == [1, 0, 1]


@pytest.mark.parametrize("twin", ["Zürich.", "**Zürich**", "<b>Zürich</b>"])
def test_labels_that_differ_only_by_debris_are_refused(twin, tmp_path):
    with pytest.raises(InputError, match="Spell them alike"):
        read(tmp_path, CLEAN.replace("None", twin))


@pytest.mark.filterwarnings("ignore:.* is read as data")
@pytest.mark.parametrize("row", ["4,50,Total,1\n", "4,50,Sum,1\n"])
def test_a_last_row_that_is_merely_labelled_total_is_data(row, tmp_path):
    assert read(tmp_path, CLEAN + row).n.tolist() == [3, 0, 1200, 4]


def test_a_full_row_of_sums_is_a_footer(tmp_path):
    with pytest.warns(UserWarning, match="footer"):
        assert read(tmp_path, CLEAN + '"1,203",44.58,Total,1.25\n').to_dict("list") == EXPECTED


def test_accents_are_the_same_however_they_are_encoded(tmp_path):
    assert read(tmp_path, CLEAN.replace("ü", "u\u0308", 1)).to_dict("list") == EXPECTED


AREAS = "area,n,pop\nA,10,1200\nB,15,1500\nC,5,800\nD,20,2100\n"


@pytest.mark.parametrize(
    "footer",
    [
        "Total,50,5600\nGrand Total,50,5600\n",
        "All areas,50,5600\n",
        "Total (n=4),50,5601\nAverage,12.5,1400\nSource: the registry, 2024\n",
    ],
)
def test_footers_of_published_tables(footer, tmp_path):
    with pytest.warns(UserWarning, match="footer"):
        assert read(tmp_path, AREAS + footer, names=["n"]).n.tolist() == [10, 15, 5, 20]


def test_a_total_that_does_not_add_up_is_not_guessed_at(tmp_path):
    with pytest.raises(InputError, match=r"Row 6 .* looks like a total"):
        read(tmp_path, AREAS + "Total,55,5700\n", names=["n"])


@pytest.mark.parametrize(
    "text",
    [
        "area,n,pop\nA,10,12\nB,15,15\nNorth Total,25,27\nC,5,8\nD,20,21\nSouth Total,25,29\n"
        "Grand Total,50,56\n",
        "area,n,pop\nTotal,25,27\nA,10,12\nB,15,15\nTotal,25,29\nC,5,8\nD,20,21\n",
        "area,n,pop\nTotal,50,56\nA,10,12\nB,15,15\nC,5,8\nD,20,21\n",
    ],
)
def test_totals_among_the_rows_are_refused(text, tmp_path):
    with pytest.raises(InputError, match="is a total of other rows"):
        read(tmp_path, text, names=["n"])


def test_an_export_of_cdc_wonder(tmp_path):
    lines = [
        '"Notes"\t"State"\t"Year"\tDeaths',
        *('\t"Ohio"\t"2019"\t10', '\t"Ohio"\t"2020"\t15', '"Total"\t"Ohio"\t\t25'),
        # Suppressed rows are hidden, so a total need not add up.
        *('\t"Utah"\t"2019"\t20', '"Total"\t"Utah"\t\t27', '"Total"\t\t\t52'),
        *('"---"', '"Dataset: Deaths"', '"Show Totals: True"', '"---"', "Caveats:", '"1. None."'),
    ]
    with pytest.warns(UserWarning, match="left out") as notes:
        frame = read(tmp_path, "\r\n".join(lines), names=["Deaths", "Year"])
    assert frame.to_dict("list") == {"Deaths": [10, 15, 20], "Year": [2019, 2020, 2019]}
    assert len(notes) == 2


def test_rows_that_are_merely_labelled_total_are_data(tmp_path):
    text = "kind,n\npart,1\npart,1\ntotal loss,2\npart,3\npart,0\ntotal loss,1\npart,2\n"
    assert len(read(tmp_path, text, names=["n"])) == 7


def test_a_flag_that_says_total_is_data_in_a_full_row(tmp_path):
    with pytest.warns(UserWarning, match="is read as data"):
        assert len(read(tmp_path, "loss,n\n,1\ntotal,7\n,2\n,3\n", names=["n"])) == 4


def test_codes_that_add_up_make_no_totals(tmp_path):
    rows = (
        f"{name} ban,{code},{n}"
        for n in range(1, 9)
        for code, name in enumerate(("no", "partial", "total"), 1)
    )
    assert len(read(tmp_path, "\n".join(["ban,code,n", *rows]), names=["n"])) == 24


def test_data_labelled_total_do_not_hide_the_totals(tmp_path):
    text = (
        "site,cause,n\nA,total loss,10\nB,fire,15\nSubtotal,,25\n"
        "Total Fitness,fire,5\nD,total loss,21\nSubtotal,,26\n"
    )
    with pytest.raises(InputError, match=r"Row 4 .* is a total"):
        read(tmp_path, text, names=["n"])
