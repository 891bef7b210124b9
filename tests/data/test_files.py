import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ogive import InputError, OgiveWarning
from ogive.data.files import read
from ogive.data.grid import read_delimited

CLEAN = "id,arm,time,y\n1,drug,0.5,0\n2,placebo,1.25,\n3,drug,-2,1\n4,None,3,2\n5,drug,4,1\n"
TABLE = pd.DataFrame(
    {
        "id": [1, 2, 3, 4, 5],
        "arm": ["drug", "placebo", "drug", "None", "drug"],
        "time": [0.5, 1.25, -2, 3, 4],
        "y": [0, np.nan, 1, 2, 1],
    }
)
SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("1.25", '"1,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n3", "\n \n,,,\n3") + ",,,\n\n",
    "title": "Trial, wave 2\nExported,2024\n\n" + CLEAN,
    "padded title": "Trial,,,\n,,,\n" + CLEAN,
    "group names above": "who,who,what,what\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces around": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "typeset minus": CLEAN.replace("-2", "−2"),
    "stata missing": CLEAN.replace(",\n", ",.a\n"),
    "spss missing": CLEAN.replace(",\n", ",#NULL!\n"),
}


def saved(tmp_path, text, name="data.csv", encoding="utf-8"):
    (path := tmp_path / name).write_bytes(text.encode(encoding))
    return path


def assert_is_table(frame):
    pd.testing.assert_frame_equal(frame, TABLE, check_dtype=False)
    assert frame["y"].dtype == float


@pytest.mark.parametrize("way", SAVED_AS)
def test_text_as_people_save_it(tmp_path, way):
    assert_is_table(read(saved(tmp_path, SAVED_AS[way])))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("id,y\n", "no rows"),
        ("1,2,3\n4,5,6\n", "no row of column names"),
        ("1,2,3\n4,x,y\n4,5,6\n", "no row of column names"),
        (CLEAN.replace("time", "y"), "'y' stands more than once in row 1"),
        (CLEAN + "6,dr", "line 7.* has 2 field"),
        (CLEAN.replace("0.5", "0,5"), "line 2.* has 5 field"),
        (CLEAN.replace("placebo", '"placebo'), "line 3.*quotation mark"),
        (CLEAN.replace("-2,1", '-2,"1'), "line 4.*quotation mark"),
        (CLEAN + "Total,,6.75,4\n", "row 7 .* is a summary"),
        (CLEAN.replace("y\n", "y\nnumber,text,weeks,score\n"), "row 2 has text"),
        ("id;income\n1;1.234\n2;5.678\n", "decimal mark or a thousands separator"),
    ],
)
def test_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"data\.csv: .*{cause}"):
        read(saved(tmp_path, text))


def test_decimal_settles_a_doubtful_number(tmp_path):
    path = saved(tmp_path, "id;income\n1;1.234\n")
    assert read(path, decimal=",")["income"][0] == 1234
    assert read(path, decimal=".")["income"][0] == 1.234
    assert read_delimited("x;y\n0,5;1.234\n")["y"][0] == 1234


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(tmp_path, encoding):
    path = saved(tmp_path, "âge,y\n1,2\n", encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        read(path)
    assert list(read(path, encoding=encoding)) == ["âge", "y"]


def test_long_identifiers_stay_distinct():
    assert read_delimited("id,y\n90071992547409931,1\n90071992547409932,0\n")["id"].is_unique


def test_missing_codes(tmp_path):
    path = saved(tmp_path, CLEAN.replace(",\n", ",-999\n"))
    assert_is_table(read(path, missing=-999))
    assert_is_table(read(saved(tmp_path, CLEAN.replace(",\n", ",refused\n")), missing=["refused"]))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=6),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (";", ".")]),
)
def test_numbers_survive_any_convention(values, convention):
    frame = pd.DataFrame({"x": values, "half": 0.5})
    text = frame.to_csv(sep=convention[0], decimal=convention[1], index=False)
    assert read_delimited(text)["x"].tolist() == values


def test_excel_with_a_title_and_a_second_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "data.xlsx") as book:
        TABLE.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Trial"
        TABLE.head(2).to_excel(book, sheet_name="Pilot", index=False)
    with pytest.warns(OgiveWarning, match="'Data' was read"):
        assert_is_table(read(path))
    assert len(read(path, sheet="Pilot")) == 2
    with pytest.raises(InputError, match="Choose from Data, Pilot"):
        read(path, sheet="Wave 2")


def test_excel_error_cells_are_pointed_out(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "data.xlsx") as book:
        TABLE.to_excel(book, sheet_name="Data", index=False)
        book.sheets["Data"]["D3"] = "#DIV/0!"
    with pytest.warns(OgiveWarning, match="read as missing, in row 3"):
        assert_is_table(read(path))


def test_parquet_and_sas(tmp_path):
    TABLE.to_parquet(tmp_path / "data.parquet")
    pyreadstat.write_xport(TABLE, str(tmp_path / "data.xpt"))
    assert_is_table(read(tmp_path / "data.parquet"))
    assert_is_table(read(tmp_path / "data.xpt"))


def test_spss_labels_and_user_missing_values(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame(
            {"y": [2, 0, 9, 1, -8.0], "week": [0, 6, 6, 12, 0.0], "age": [1, 2, 3, 4, 89]}
        ),
        str(path := tmp_path / "DATA.SAV"),
        variable_value_labels={
            "y": {0: "never", 1: "sometimes", 2: "always", 9: "refused", -8: "skipped"},
            "week": {0: "baseline", 6: "visit", 12: "visit"},
            "age": {89: "89 or older"},
        },
        missing_ranges={"y": [{"lo": -9, "hi": -1}, 9]},
    )
    frame = read(path)
    assert frame["y"].cat.ordered
    assert list(frame["y"].cat.categories) == ["never", "sometimes", "always"]
    assert frame["y"].cat.codes.tolist() == [2, 0, -1, 1, -1]
    assert frame["week"].tolist()[:4] == ["baseline", "visit (6)", "visit (6)", "visit (12)"]
    later = pickle.loads(pickle.dumps(frame[1:].copy()))
    assert later["week"].astype(float).tolist() == [6, 6, 12, 0]
    assert frame["age"].tolist() == [1, 2, 3, 4, 89]


def test_stata_extended_missing_values(tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"y": [1, "a", 0], "x": [1.5, "b", 2.0], "town": ["Ely", "", "Rye"]}),
        str(path := tmp_path / "data.dta"),
        variable_value_labels={"y": {0: "no", 1: "yes", "a": "refused"}},
        missing_user_values={"y": ["a"], "x": ["b"]},
    )
    frame = read(path)
    assert list(frame["y"].cat.categories) == ["no", "yes"]
    assert frame.isna().sum(axis=1).tolist() == [0, 3, 0]
    assert frame["x"].dtype == float


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "sav", "dta", "sas7bdat", "xpt", "parquet"])
def test_a_damaged_file_is_named(tmp_path, suffix):
    with pytest.raises(InputError, match=rf"Cannot read .*data\.{suffix} as"):
        read(saved(tmp_path, CLEAN, f"data.{suffix}"))


def test_a_mistyped_name_gets_the_nearest(tmp_path):
    saved(tmp_path, CLEAN)
    with pytest.raises(InputError, match=r"Did you mean 'data\.csv'"):
        read(tmp_path / "dat.csv")


def test_an_mplus_file_takes_its_names(tmp_path):
    path = saved(tmp_path, "1  0.5 -999\r\n2\t* 1\r\n", "text.dta")
    frame = read(path, names=["id", "x", "y"], missing=-999)
    np.testing.assert_array_equal(frame, [[1, 0.5, np.nan], [2, np.nan, 1]])
    with pytest.warns(OgiveWarning, match="extra values were ignored"):
        assert list(read(path, names=["id", "x"])) == ["id", "x"]


def test_sas_labels_come_from_the_catalog_beside_the_file(tmp_path, monkeypatch):
    """No library writes these two formats, so their readers are stood in for."""
    table = SimpleNamespace(variable_value_labels={}, variable_to_label={"y": "YESNO"})
    catalog = SimpleNamespace(value_labels={"YESNO": {0.0: "no", 1.0: "yes", "A": "refused"}})
    data = pd.DataFrame({"y": [1.0, 0.0]})
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", lambda path: (data, table))
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path, encoding: (None, catalog))
    saved(tmp_path, "", "formats.sas7bcat")
    assert read(saved(tmp_path, "", "data.sas7bdat"))["y"].tolist() == ["yes", "no"]


def test_one_missing_code_may_be_a_numpy_number(tmp_path):
    (path := tmp_path / "data.csv").write_text(CLEAN)
    assert read(path, missing=np.int64(2))["y"].isna().tolist() == [0, 1, 0, 1, 0]
