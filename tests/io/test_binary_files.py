import datetime as dt
import io
import re
import struct
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from clusterglm.errors import ClusterGLMError, ClusterGLMWarning
from clusterglm.io import read

pytestmark = pytest.mark.filterwarnings("error")

FIXTURES = Path(__file__).parents[1] / "fixtures"


def workbook(merge=None, **sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(file)
    return io.BytesIO(file.getvalue())


def written(write, **options):
    file = io.BytesIO()
    write(file, **options)
    return io.BytesIO(file.getvalue())


def test_a_sheet_follows_the_rules_for_text():
    rows = [
        [],
        [None, "Spend"],
        [None, " g ", "y", "n", "ok", "code"],
        [None, "None ", 1.5, 1, True, 1],
        [],
        [None, "NA", "2,5", "2", False, "b"],
        [None, "B", "NA", 3, True, "c"],
    ]
    text = b"g,y,n,ok,code\nNone,1.5,1,TRUE,1\nNA,2.5,2,FALSE,b\nB,,3,TRUE,c\n"
    assert_frame_equal(read(workbook(data=rows)), read(io.BytesIO(text)))


def test_error_cells_are_missing_and_counted():
    rows = [[], ["g", "y"], ["a", 1], ["a", "#N/A"], ["b", "#DIV/0!"]]
    with pytest.warns(ClusterGLMWarning, match="'y' has '#N/A' and '#DIV/0!' in 2 cells.*row 4"):
        np.testing.assert_array_equal(read(workbook(data=rows))["y"], [1, np.nan, np.nan])


def with_results(file, result):
    """The workbook with `result` saved beside each formula."""
    saved = io.BytesIO()
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(saved, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>%b</v>" % result, old.read(name)))
    return io.BytesIO(saved.getvalue())


@pytest.mark.parametrize("result", [b"", b"0"])
def test_formulas_without_results_are_named(result):
    sheets = {"other": [["=1+1"]], "data": [["x", "y"], [1, "=A2*2"], [2, 5], [4, "=A4*2"]]}
    with pytest.warns(ClusterGLMWarning, match="formulas in 'B2' and 'B4' were saved without"):
        table = read(with_results(workbook(**sheets), result))
    np.testing.assert_array_equal(table["y"], [np.nan, 5, np.nan])
    assert read(with_results(workbook(**sheets), b"2"))["y"].tolist() == [2, 5, 2]


def test_the_last_date_in_a_sheet():
    table = read(workbook(data=[["g", "until"], ["a", dt.date(9999, 12, 31)], ["b", None]]))
    assert table["until"].dt.year[0] == 9999 and pd.isna(table["until"][1])


def test_dates_and_merged_labels():
    rows = [["g", "day"], ["a", dt.date(2024, 1, 31)], [None, dt.datetime(2024, 2, 1, 12)]]
    table = read(workbook(merge="A2:A3", data=rows))
    assert table["g"].tolist() == ["a", "a"]
    assert table["day"].tolist() == [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-02-01 12:00")]


def test_choosing_a_sheet():
    sheets = {"about": [["Note"], ["text"]], "a": [["x", "y"], [1, 2]], "b": [["u", "v"], [3, 4]]}
    with pytest.warns(ClusterGLMWarning, match="'a' and 'b' all hold tables"):
        assert list(read(workbook(**sheets))) == ["x", "y"]
    assert list(read(workbook(**sheets), sheet="b")) == ["u", "v"]
    assert list(read(workbook(**sheets), sheet=1)) == ["Note"]  # after openpyxl's empty sheet
    with pytest.raises(ClusterGLMError, match="Did you mean 'about'"):
        read(workbook(**sheets), sheet="abut")


@pytest.mark.parametrize("write", ["to_parquet", "to_feather"])
def test_arrow_files_keep_levels_and_give_decimals_as_numbers(write):
    levels = pd.Categorical(["b", "a"], ["b", "c", "a"])
    table = pd.DataFrame({"id": [7, 9], "g": levels, "y": [Decimal("1.50"), None]})
    found = read(written(getattr(table.set_index("id"), write)))
    assert_frame_equal(found, table.assign(y=[1.5, np.nan]))


@pytest.mark.parametrize("version", [114, 118])
def test_stata_labels_small_integers_and_missing_text(version):
    levels = pd.Categorical(["low", "high"], ["low", "high"])
    table = pd.DataFrame({"g": levels, "age": np.int8([90, 100]), "city": ["Oslo", ""]})
    found = read(written(table.to_stata, write_index=False, version=version))
    assert list(found["g"].cat.categories) == ["low", "high"]
    assert (found["age"] ** 2).tolist() == [8100, 10000]
    assert found["city"].isna().tolist() == [False, True]


def test_a_stata_quantity_with_one_labelled_code_is_named():
    table = pd.DataFrame({"age": [30, 41, 52, 99]})
    with pytest.warns(ClusterGLMWarning, match="'age' is read as a factor.*'refused'"):
        read(written(table.to_stata, value_labels={"age": {99: "refused"}}))


def test_a_long_stata_quantity_with_a_labelled_code_is_text():
    table = pd.DataFrame({"age": [*range(20, 60), 99, np.nan]})
    with pytest.warns(ClusterGLMWarning, match="'age' is read as text.*'refused'"):
        found = read(written(table.to_stata, value_labels={"age": {99: "refused"}}))
    assert found["age"].dropna().tolist()[-2:] == ["59", "refused"]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(-999_999, 999_999), min_size=1), st.integers(0, 12))
def test_stata_floats_are_the_decimals_that_were_typed(digits, places):
    typed = [float(f"{x}e-{places}") for x in digits] + [np.nan]
    found = read(written(pd.DataFrame({"x": np.float32(typed)}).to_stata))
    np.testing.assert_array_equal(found["x"], typed)


def test_stata_codes_with_one_label_are_one_level():
    labels = {"g": {1: "yes", 2: "no", 8: "unsure", 9: "unsure"}}
    with pytest.warns(ClusterGLMWarning, match="one level: 'unsure'"):
        found = read(written(pd.DataFrame({"g": [9, 1, 8, 2]}).to_stata, value_labels=labels))
    assert found["g"].tolist() == ["unsure", "yes", "unsure", "no"]
    assert list(found["g"].cat.categories) == ["yes", "no", "unsure"]


def test_the_last_date_in_stata():
    table = pd.DataFrame({"day": pd.to_datetime(["1960-01-08", "2000-02-29", None])})
    content = written(table.to_stata, convert_dates={"day": "td"}, byteorder="<").read()
    last = (dt.date(9999, 12, 31) - dt.date(1960, 1, 1)).days
    found = read(io.BytesIO(content.replace(struct.pack("<d", 7), struct.pack("<d", last))))
    np.testing.assert_array_equal(
        found["day"], np.array(["9999-12-31", "2000-02-29", "NaT"], "M8[D]")
    )


def test_r_vectors_that_are_stored_by_their_recipe():
    table = read(FIXTURES / "compact.rds")
    assert table["down"].tolist() == list(range(2022, 2012, -1))
    assert table["up"].tolist() == list(range(-2, 8))
    for name in ["doubles", "integers"]:
        assert table[name].equals(table[f"{name}_expanded"]) and pd.isna(table[name][1])


def test_r_classes():
    with pytest.warns(ClusterGLMWarning, match="Two columns are named 'y'"):
        table = read(FIXTURES / "classes.rds")
    expected = {
        "y": [1, 2, 6],
        "y_2": [4, 5, 6],
        "z": [-1, 0, 1],
        "gap": ["u", "NA", "v"],
        "country": ["NA", "<NA>", "ZA"],
        "grade": ["low", "high", None],
        "clock": [pd.Timestamp("2024-01-31 11:00:30Z"), None, pd.Timestamp("2024-07-01 06:30Z")],
        "until": [dt.datetime(9999, 12, 31), None, dt.datetime(1600, 2, 29)],
        "wait": [1.5, None, 3],
        "id": [2**53 + 1, None, 1],
        "answer": ["No", None, "Yes"],
        "income": [1500, None, 2500.5],
        "sex": ["Male", "Female", None],
        "trials.won": [1, 2, 3],
        "trials.lost": [4, 5, 6],
        "pair.1": [1.5, 2, 3],
        "pair.2": [4, 5, 6],
        "inner.k": ["p", "q", "r"],
    }
    assert {name: [None if pd.isna(x) else x for x in table[name]] for name in table} == expected
    assert list(table["gap"].cat.categories) == ["u", "v", "NA"] and table["grade"].cat.ordered
    assert list(table["answer"].cat.categories) == ["Yes", "No"]


def test_r_classes_that_are_not_known_are_named():
    with pytest.warns(ClusterGLMWarning) as caught:
        table = read(FIXTURES / "unknown_classes.rds")
    assert table.to_dict("list") == {"y": [1, 2], "length": [2.5, 3]}
    said = " ".join(str(warning.message) for warning in caught)
    assert re.search("'visits' is left out.*'list'.*'furlongs'.*'stay' is left out.*'Period'", said)


def test_a_tibble_saved_by_r():
    table = read(FIXTURES / "people.rds")
    assert list(table["dose"].cat.categories) == ["low", "none", "high"]
    assert table["dose"].cat.codes.tolist() == [0, 2, -1, 0]
    assert table["city"].dropna().to_dict() == {0: "Zürich", 1: "None", 3: "Oslo"}
    assert table["count"].dtype == np.int64 and table["insured"].dtype == bool
    np.testing.assert_array_equal(table["visits"], [1, np.nan, 3, 4])
    np.testing.assert_array_equal(table["y"].to_numpy() + 1, [2.5, np.nan, -2, 4e10 + 1])
    assert table["smoker"].tolist() == [True, pd.NA, False, False]
    assert table["day"][2] == pd.Timestamp("1969-12-31") and pd.isna(table["day"][1])
    assert table["seen"][2] == pd.Timestamp("2024-07-01 08:30", tz="Europe/Oslo")


def test_other_r_objects():
    assert read(FIXTURES / "named_rows.rds")["y"].to_dict() == {"a": 1, "b": 2}
    with pytest.raises(ClusterGLMError, match="no data frame"):
        read(FIXTURES / "list.rds")


def test_truncated_files_are_refused():
    table = pd.DataFrame({"x": range(50), "y": range(50)})
    files = [written(write).read() for write in (table.to_parquet, table.to_stata)]
    files += [workbook(a=[["x"], [1]]).read(), (FIXTURES / "people.rds").read_bytes()]
    for content in files:
        with pytest.raises(ClusterGLMError, match="again"):
            read(io.BytesIO(content[: len(content) // 2]))


def test_a_missing_reader_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(ClusterGLMError, match=r"pip install .*\[files\]"):
        read(FIXTURES / "people.rds")


def test_codes_typed_as_text_do_not_merge():
    with pytest.warns(ClusterGLMWarning, match="'250.10' in row 3 would merge with '250.1'"):
        table = read(workbook(data=[["code", "y"], ["250.1", 1], ["250.10", 2]]))
    assert table["code"].tolist() == ["250.1", "250.10"]


def test_numbers_typed_as_text_are_named():
    with pytest.warns(ClusterGLMWarning, match="typed as text.*text_columns="):
        assert read(workbook(data=[["x", "y"], ["2.5", 1], ["4", 2]]))["x"].tolist() == [2.5, 4]


def write_with_stray_cell(address):
    book = openpyxl.Workbook()
    for row in [["x", "y", "z"], *([i, 1, 2] for i in range(5))]:
        book.active.append([None, *row])
    book.active[address] = "stray"
    return written(book.save)


def test_stray_cell_adds_one_row_and_one_column():
    with pytest.warns(ClusterGLMWarning, match="From row 5000 on.*stray cells"):
        table = read(write_with_stray_cell("CV5000"))
    assert list(table) == ["x", "y", "z", "column_100"] and len(table) == 6


def test_sheet_beyond_cell_limit_is_refused():
    with pytest.raises(ClusterGLMError, match="Delete any stray cell"):
        read(write_with_stray_cell("XFD1048576"))


def test_opendocument():
    def format_row(label, number):
        return (
            f'<table:table-row><table:table-cell office:value-type="string"><text:p>{label}'
            f"</text:p></table:table-cell><table:table-cell {number}/></table:table-row>"
        )

    rows = format_row("g", 'office:value-type="string" office:string-value="y"')
    rows += format_row("Å", 'office:value-type="float" office:value="1.5"')
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="data">{rows}</table:table>')
    assert read(io.BytesIO(file.getvalue())).to_dict("list") == {"g": ["Å"], "y": [1.5]}


def test_r_workspace():
    with pytest.warns(ClusterGLMWarning, match="'visits' and 'sites' all hold tables"):
        assert list(read(FIXTURES / "workspace.RData")["site"].cat.categories) == ["b", "a"]
    assert read(FIXTURES / "workspace.RData", sheet="sites")["beds"].tolist() == [12, 30]
    assert read(FIXTURES / "workspace_ascii.RData")["beds"].tolist() == [12, 30]


@pytest.mark.parametrize(
    ("stata_format", "count", "expected"),
    [
        ("%-td", 366, "1961-01-01"),
        ("%tdDD/NN/CCYY", -1, "1959-12-31"),
        ("%d", 31, "1960-02-01"),
        ("%-tc", 86_401_500, "1960-01-02 00:00:01.5"),
        ("%tw", 53, "1961-01-08"),
        ("%tm", -1, "1959-12-01"),
        ("%tq", 5, "1961-04-01"),
        ("%th", 3, "1961-07-01"),
        ("%ty", 2024, "2024-01-01"),
    ],
)
def test_stata_date_formats(tmp_path, stata_format, count, expected):
    table, path = pd.DataFrame({"day": [count, np.nan]}), tmp_path / "dates.dta"
    pyreadstat.write_dta(table, path, variable_format={"day": stata_format})
    assert read(path)["day"].tolist() == [pd.Timestamp(expected), pd.NaT]


@pytest.mark.parametrize("compress", [False, True])
def test_spss_labels_missing_codes_and_dates(tmp_path, compress):
    days = [dt.date(2024, 1, 31), None, dt.date(1950, 6, 1)]
    pyreadstat.write_sav(
        pd.DataFrame({"g": [2, 9, 1], "n": [1, 2, 3], "city": ["Århus", "", "NA"], "day": days}),
        path := tmp_path / "survey.sav",
        compress=compress,
        variable_value_labels={"g": {1: "low", 2: "high", 9: "refused"}},
        missing_ranges={"g": [9]},
        variable_format={"day": "MOYR8" if compress else "ADATE10"},
    )
    table = read(path)
    assert list(table["g"].cat.categories) == ["low", "high"]
    assert table["g"].cat.codes.tolist() == [1, -1, 0] and table["n"].dtype == np.int64
    assert table["city"].dropna().tolist() == ["Århus", "NA"]
    np.testing.assert_array_equal(table["day"], np.array(days, "M8[D]"))
    assert read(path, text_columns=["n"])["n"].tolist() == ["1", "2", "3"]


@pytest.mark.parametrize("write", [pyreadstat.write_xport, pyreadstat.write_por])
def test_transport_files(tmp_path, write):
    table = pd.DataFrame({"G": ["a", "b"], "Y": [1.5, np.nan]})
    write(table, tmp_path / "data")
    assert_frame_equal(read(tmp_path / "data"), table)


def test_order_that_parquet_cannot_store_is_named():
    table = pd.DataFrame({"grade": pd.Categorical([1, 2, 3], [3, 2, 1], ordered=True)})
    with pytest.warns(ClusterGLMWarning, match="Parquet stores the order only of text"):
        assert read(written(table.to_parquet))["grade"].tolist() == [1, 2, 3]
    assert_frame_equal(read(written(table.to_feather)), table)
