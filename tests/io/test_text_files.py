import bz2
import gzip
import io
import lzma
import sys
import unicodedata
import warnings
from compression import zstd
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from clusterglm.errors import ClusterGLMError, ClusterGLMWarning
from clusterglm.io import read

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = pd.DataFrame({"g": ["Å", "Å", "None"], "y": [1.5, -2.25, 1200.5], "n": [1, 20, 3000]})
TEXT = "g,y,n\nÅ,1.5,1\nÅ,-2.25,20\nNone,1200.5,3000\n"


def from_text(text, **options):
    return read(io.BytesIO(text.encode(options.get("encoding", "utf-8"))), **options)


SAME_TABLE = {
    "clean": TEXT,
    "byte-order mark": '\ufeff"g"' + TEXT[1:],
    "marked title of two lines": '\ufeff"Spend\nby group"\n' + TEXT,
    "title in old mac lines": ("Spend\n\n" + TEXT).replace("\n", "\r"),
    "windows lines": TEXT.replace("\n", "\r\n"),
    "old mac lines": TEXT.replace("\n", "\r"),
    "tabs": TEXT.replace(",", "\t"),
    "pipes": TEXT.replace(",", "|"),
    "semicolons": TEXT.replace(",", ";"),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'g,y,n\nÅ,"1,5",1\nÅ,"-2,25",20\nNone,"1200,5",3000\n',
    "thousands": 'g,y,n\nÅ,1.5,1\nÅ,−2.25,20\nNone,"1,200.5","3,000"\n',
    "full-width digits": TEXT.replace("1.5", "１．５"),
    "european thousands": "g;y;n\nÅ;1,5;1\nÅ;-2,25;20\nNone;1\u00a0200,5;3.000\n",
    "title": "Spend, by group\nSource: survey\n\n" + TEXT,
    "padded title": '"Spend\nby group",,\n,,\n' + TEXT,
    "comments": "# saved on Monday\n# by Ann\n" + TEXT,
    "separator hint": "sep=;\n" + TEXT.replace(",", ";"),
    "empty rows": "\n" + TEXT.replace("\n", "\n\n , ,\n"),
    "padded cells": TEXT.replace(",", " , ").replace("\nÅ", "\n\u00a0Å", 1),
    "trailing separators": TEXT.replace("\n", ",\n"),
    "trailing separators under the header": TEXT.replace("\n", ",\n").replace("n,\n", "n\n"),
    "empty first column": "," + TEXT.replace("\n", "\n,"),
    "write.csv": '"","g","y","n"\n"1","Å",1.5,1\n"2","Å",-2.25,20\n"4","None",1200.5,3000\n',
    "write.table": '"g","y","n"\n"1","Å",1.5,1\n"2","Å",-2.25,20\n"4","None",1200.5,3000\n',
    "two forms of an accent": TEXT.replace("Å", unicodedata.normalize("NFD", "Å"), 1),
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_ways_of_saving_one_table(text):
    assert_frame_equal(from_text(text), CLEAN)


@pytest.mark.parametrize("title", ["Spend, by group, 2024\n\n", "# saved by Ann, Monday, noon\n"])
def test_title_as_wide_as_header_is_named(title):
    with pytest.warns(ClusterGLMWarning, match="If the header is row 1, give skip=0"):
        assert_frame_equal(from_text(title + TEXT), CLEAN)


FRENCH = "région;y\r\nCôte d’Azur;1,5\r\nÎle-de-France;2,5\r\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_is_read_in_silence(encoding):
    assert_frame_equal(read(io.BytesIO(TEXT.encode(encoding))), CLEAN)


def test_another_encoding_is_named_and_can_be_overridden():
    with pytest.warns(ClusterGLMWarning, match="read as Windows-1252.*encoding="):
        table = read(io.BytesIO(FRENCH.encode("cp1252")))
    assert table["région"].tolist() == ["Côte d’Azur", "Île-de-France"]
    for encoding in ["cp1252", "mac_roman", "UTF8"]:
        assert_frame_equal(from_text(FRENCH, encoding=encoding), table)
    with pytest.raises(ClusterGLMError, match="not utf-8 text"):
        read(io.BytesIO(FRENCH.encode("cp1252")), encoding="utf-8")


def test_a_large_file_on_disk_follows_the_same_rules(tmp_path):
    path, rows = tmp_path / "large.csv", b"a label of some length,07,1.5\n" * 250_000
    path.write_bytes(b"g,code,y\n" + rows + b"\nb ,x,NA\n" + rows)
    with pytest.warns(ClusterGLMWarning, match="'x' in row 250003"):
        table = read(path)
    assert len(table) == 500_001 and table["g"][250_000] == "b"
    assert set(table["code"]) == {"07", "x"}
    path.write_bytes(b"g,code,y\n" + rows * 2 + "Master’s,1,2\n".encode("cp1252"))
    with pytest.warns(ClusterGLMWarning, match="encoding="):
        assert read(path)["g"].iloc[-1] == "Master’s"
    path.write_bytes(b"g,code,y\n" + rows * 2 + b"a,1,2,5\n")
    with pytest.raises(ClusterGLMError, match="Row 500002 has more cells"):
        read(path)


def test_paths_gzip_and_standard_input(tmp_path, monkeypatch):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    assert_frame_equal(read(tmp_path / "a.csv.gz"), CLEAN)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert_frame_equal(read("-"), CLEAN)


def test_options_settle_the_layout():
    assert_frame_equal(from_text("a,b,c\n" + TEXT, skip=1), CLEAN)
    assert_frame_equal(from_text(TEXT.replace(",", "   "), sep=" "), CLEAN)
    assert list(from_text("0,1\n5,6\n", skip=0)) == ["0", "1"]


def test_only_blank_and_na_are_missing():
    table = from_text("g,y\nNone,NA\nnull, NA \nN/A,\nNaN,NaN\nNA ,inf\n,1\n")
    assert table["g"].dropna().tolist() == ["None", "null", "N/A", "NaN"]
    np.testing.assert_array_equal(table["y"], [np.nan] * 4 + [np.inf, 1])


def test_yes_and_no_stay_labels_and_true_and_false_are_truths():
    table = from_text("a,b,c\nYes,TRUE ,true\nNo,FALSE,\n\n")
    assert table["a"].tolist() == ["Yes", "No"]
    assert table["b"].dtype == bool and table["b"].tolist() == [True, False]
    assert table["c"].tolist() == [True, pd.NA]


def test_a_late_stray_word_is_named_and_spoils_only_its_column():
    rows = [f"{i % 100:02},{i}.5" for i in range(300_000)]
    rows[-2] = "oops,1.5"
    with pytest.warns(ClusterGLMWarning, match=r"'x' is read as text.*'oops' in row 300002"):
        table = from_text("Title\n\nx,y\n" + "\n".join(rows))
    assert table["x"][7] == "07" and table["y"].dtype == float


@pytest.mark.parametrize("cells", [["$1", "€2.50"], ["5%", "7"], ["1.5", "2,5"], ["1", "-"]])
def test_quantities_left_as_text_are_named(cells):
    with pytest.warns(ClusterGLMWarning, match="'x' is read as text.* in row"):
        assert from_text("g\tx\n" + "".join(f"a\t{x}\n" for x in cells))["x"].tolist() == cells


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,200.50", "($3.00)", "-$4", "$ -"], [1200.5, -3, -4, 0]),
        (["1.200,50 €", "-3,00 €"], [1200.5, -3]),
        (["0.7%", "-12%"], [0.007, -0.12]),
    ],
)
def test_money_and_shares_are_the_numbers_that_the_sheet_held(cells, numbers):
    with pytest.warns(ClusterGLMWarning, match="'x' is read as numbers"):
        assert from_text("g\tx\n" + "".join(f"a\t{x}\n" for x in cells))["x"].tolist() == numbers


@pytest.mark.parametrize("gap", ["n/a", "N/A", "NULL", ".", "#DIV/0!", "#VALUE!", "#N/A", "#WERT!"])
@pytest.mark.parametrize("count", [2, 40])
def test_gaps_among_numbers_are_missing_and_counted(gap, count):
    with pytest.warns(ClusterGLMWarning, match=f"'{gap}' in {count} cells, read as missing"):
        table = from_text("g;y\na;1,5\n" + f"b;{gap}\n" * count + "c;1.200,5\n")
    np.testing.assert_array_equal(table["y"], [1.5, *[np.nan] * count, 1200.5])


@pytest.mark.parametrize(("sep", "mark"), [(",", "."), (";", ",")])
def test_long_column_with_error_cells(sep, mark):
    rows = [f"a{sep}{i}{mark}25" if i % 1000 else f"a{sep}#N/A" for i in range(12_000)]
    with pytest.warns(ClusterGLMWarning, match="'#N/A' in 12 cells.*row 2"):
        table = from_text("\n".join([f"g{sep}y", *rows]))
    expected = [i + 0.25 if i % 1000 else np.nan for i in range(12_000)]
    np.testing.assert_array_equal(table["y"], expected)


def test_an_error_is_not_a_label():
    with pytest.warns(ClusterGLMWarning, match="'g' has '#REF!' in 1 cell.*row 3"):
        table = from_text("g,y\na,1\n#REF!,2\nn/a,4\n")
    assert table["g"].dropna().tolist() == ["a", "n/a"]


def test_labels_with_digits_are_silent():
    table = from_text("age,day,class\n18-24,31.01.2024,1st\n25-34,01.02.2024,2nd\n65+,,3\n")
    assert table["class"].tolist() == ["1st", "2nd", "3"]


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [('g,x\na,"1,234"\nb,5\n', 1234, 1.234), ("g;x\na;1.234\nb;5\n", 1.234, 1234)],
)
def test_an_ambiguous_number_is_not_guessed(text, point, comma):
    with pytest.warns(ClusterGLMWarning, match="decimal="):
        assert from_text(text)["x"][1] == "5"
    assert from_text(text, decimal=".")["x"].tolist() == [point, 5]
    assert from_text(text, decimal=",")["x"].tolist() == [comma, 5]


def test_a_list_beside_decimal_points_is_not_a_number():
    with pytest.warns(ClusterGLMWarning, match="'1,2' in row 3"):
        assert from_text('y,source\n0.5,1\n1.5,"1,2"\n')["source"].tolist() == ["1", "1,2"]


def test_a_short_scale_with_an_open_end_is_silent():
    assert from_text("children\n0\n1\n2\n3+\n")["children"].tolist() == ["0", "1", "2", "3+"]


def test_one_column():
    assert from_text("y\n1,5\n2,5\n")["y"].tolist() == [1.5, 2.5]
    assert from_text("full name\nA B\nC D\n")["full name"].tolist() == ["A B", "C D"]


def test_long_identifiers_stay_distinct():
    table = from_text("id,y\n9007199254740992,1\n9007199254740993,2\n,3\n")
    assert table["id"].tolist() == [2**53, 2**53 + 1, pd.NA]
    assert from_text(f"id,y\n{2**64},1\n,2\n{2**64 + 1},3\n")["id"].nunique() == 2


def test_row_names_become_the_index():
    assert from_text('"","y"\n"Fiat",1\n"Volvo",2\n')["y"].to_dict() == {"Fiat": 1, "Volvo": 2}


def test_unnamed_repeated_and_numeric_headings():
    with pytest.warns(ClusterGLMWarning, match="Two columns are named 'y'"):
        assert list(from_text("y,,y\n1,2,3\n4,5,6\n")) == ["y", "column_2", "y_3"]
    assert list(from_text("Sales\nland,2023,2024\nA,1,2\nB,3,4\n")) == ["land", "2023", "2024"]


def test_repeated_headings_share_one_warning():
    with pytest.warns(ClusterGLMWarning, match="'y_3', 'x_4' and 'y_5'") as caught:
        from_text("x,y,y,x,y\n1,2,3,4,5\n")
    assert len(caught) == 1


def test_text_columns_option_keeps_single_column_whole():
    text = '"a, b, or c?"\n"a, b, c"\n"c, b, a"\n'
    with pytest.warns(ClusterGLMWarning, match="text_columns='a, b, or c\\?'"):
        from_text(text)
    assert from_text(text, text_columns="a, b, or c?").shape == (2, 1)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("NA", ""), ("", ""), ("b ", "b"), ("\tb", "b"), ("e\u0301", "é"), ("NOVA", "NOVA")],
)
def test_one_irregular_cell_among_many_labels(cell, expected):
    rows = "".join(f"P{i},1\n" for i in range(300))
    table = from_text(f"id,y\n{rows}{cell},2\n{rows}")
    assert table["id"].fillna("")[300] == expected


def test_sparse_columns_do_not_hide_the_header():
    table = from_text("Title\ng,y\na,\nb,\nc,\nd,1\n")
    assert list(table) == ["g", "y"] and len(table) == 4


def test_rows_wider_than_the_csv_module_allows_a_cell():
    wide = pd.DataFrame(np.pi, index=range(2), columns=[f"{'x' * 70}{j}" for j in range(2000)])
    assert_frame_equal(from_text(wide.to_csv(index=False)), wide)


def test_a_cell_of_several_lines_is_named_if_they_could_be_rows():
    with pytest.warns(ClusterGLMWarning, match="quoted cell in row 2"):
        assert len(from_text('y,letter\n1,"Dear Bob\nThanks, Ann"\n2,none\n')) == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no table"),
        ("g,y\n", {}, "no rows"),
        ("A,1.5\nA,2.5\nB,3.5\n", {}, "no header"),
        ("g,y\nA,1,5\nB,2,5\n", {}, "Row 2 has more cells"),
        ("g,y\nA,1\nB,2,5\nC,3\n", {}, "Row 3 has more cells"),
        ("Title\ng,y\n" + "A,1\n\n" * 200 + "B,2,5\n", {}, "Row 403 has more cells"),
        ('g,y\nA,1\n"B,2\nC,3\n', {}, "Row 3 opens a quote"),
        ('g,y\n"a,1\nb,2\nc",3\nd,4\n', {}, "quoted cell in row 2.*stray quote"),
        (TEXT, {"sep": "::"}, "one character"),
        (TEXT, {"decimal": ";"}, "decimal="),
        (TEXT, {"skip": -1}, "skip="),
        (TEXT, {"skip": 9}, "no table"),
        (TEXT, {"sheet": "a"}, "sheet= has no meaning"),
        (TEXT, {"encoding": "utf-9"}, "not known"),
    ],
)
def test_refusals_name_the_cause(text, options, message):
    with pytest.raises(ClusterGLMError, match=message):
        read(io.BytesIO(text.encode()), **options)


def test_sources_that_cannot_be_read(tmp_path):
    for source in [tmp_path / "absent.csv", tmp_path, io.StringIO(TEXT), None]:
        with pytest.raises(ClusterGLMError, match=r"Cannot open|takes a path"):
            read(source)


LABELS = st.text('ab ,;"|\té', max_size=5).map(lambda middle: f"x{middle}x")
ROWS = st.lists(st.tuples(LABELS, st.integers(-999, 999), st.integers(-9999, 9999)), min_size=1)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(ROWS, st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|."]), st.booleans())
def test_what_pandas_writes_comes_back(rows, marks, index):
    table = pd.DataFrame(rows, columns=["g", "n", "y"]).assign(y=lambda t: t["y"] / 4)
    text = table.to_csv(sep=marks[0], decimal=marks[1], index=index)
    assert_frame_equal(from_text(text), table)


@pytest.mark.parametrize("late", [0, 5_000])
def test_codes_keep_their_leading_zeros(late):
    table = from_text(
        "zip,month,y\n" + "90210,12,100\n" * late + "02134,01,99\n,02,5\n10001,11,7\n"
    )
    assert table["zip"].dropna().tolist()[-2:] == ["02134", "10001"]
    assert table["month"].tolist()[-3:] == [1, 2, 11] and table["y"].tolist()[-3:] == [99, 5, 7]


@pytest.mark.parametrize("title", ["", "Title\n"])
@pytest.mark.parametrize("late", [1, 5_000])
def test_a_code_is_not_merged_with_its_number(title, late):
    with pytest.warns(
        ClusterGLMWarning, match=f"'007' in row {late + 2 + bool(title)} has leading"
    ):
        table = from_text(title + "y,id\n" + "0,7\n" * late + "2,007\n")
    assert table["id"].tolist()[-2:] == ["7", "007"] and table["y"].dtype == np.int64


@pytest.mark.parametrize(
    "notes",
    [
        "Source: a survey",
        "\nMade on Monday\nby Ann",
        ",,\n* provisional,,",
        "Note: a, b",
        "(3 rows)",
        "```",
    ],
)
@pytest.mark.parametrize("columns", [["g", "y", "n"], ["n", "y", "g"]])
def test_notes_under_the_table_are_left_out_by_name(notes, columns):
    with pytest.warns(ClusterGLMWarning, match="notes under the table: rows? [56]"):
        table = from_text(CLEAN[columns].to_csv(index=False) + notes + "\n")
    assert_frame_equal(table, CLEAN[columns])


@pytest.mark.parametrize("spacing", ["\n", "\n\n"])
def test_a_short_last_row_is_data(spacing):
    table = from_text(spacing.join(["city,y", "Oslo,unknown", "Rome,low", "New York,", "San Jose"]))
    assert table["city"].tolist() == ["Oslo", "Rome", "New York", "San Jose"]


def test_late_zeros_are_noticed_beside_other_codes():
    with pytest.warns(ClusterGLMWarning, match="'id'.*'007' in row 302"):
        from_text("zip,id\n" + "02134,7\n" * 300 + "10001,007\n")


def test_a_row_of_na_is_not_an_empty_row():
    np.testing.assert_array_equal(from_text("x\n1\n\nNA\n3\n")["x"], [1, np.nan, 3])
    table = from_text("Title\ng,y\nA,1\n,\nNA,NA\nB,NA\nNA,\n")
    assert table["g"].isna().tolist() == [False, True, False, True]


def test_multiple_choice_column_does_not_set_decimal_mark():
    with pytest.warns(ClusterGLMWarning, match="'apps' is read as text"):
        table = from_text('apps,kg,pay\n"1,2",1.250,"45,000"\n3,2.125,"1,000"\n')
    expected = {"apps": ["1,2", "3"], "kg": [1.25, 2.125], "pay": [45_000, 1000]}
    assert table.to_dict("list") == expected


@pytest.mark.parametrize("other", ["1,2", "0,75"])
def test_thousands_between_commas_are_not_settled_by_decimal_commas(other):
    with pytest.warns(ClusterGLMWarning, match="decimal="):
        assert from_text(f'x,pay\n"{other}","45,000"\n3,900\n')["pay"][0] == "45,000"


def test_multiple_choice_answers_between_semicolons_do_not_merge():
    with pytest.warns(ClusterGLMWarning, match="'apps' is read as text"):
        table = from_text("apps;y\n1,1;0,25\n1,10;2\n")
    assert table.to_dict("list") == {"apps": ["1,1", "1,10"], "y": [0.25, 2]}


@pytest.mark.parametrize("text", ["g,y\na,1.234\n", "g\ty\na\t1.234\n", "g;y\na;1,234\n"])
def test_separator_implies_its_usual_decimal_mark(text):
    assert from_text(text)["y"].tolist() == [1.234]


def test_quoted_na_is_label_but_not_number():
    table = from_text('iso,y\n"NA","NA"\nNA,1\n"say ""NA""",2\n')
    assert table["iso"].fillna("").tolist() == ["NA", "", 'say "NA"']
    np.testing.assert_array_equal(table["y"], [np.nan, 1, 2])


def test_unquoted_na_among_abbreviations_is_named():
    with pytest.warns(ClusterGLMWarning, match="'NA' in row 3.*missing_codes="):
        from_text("region,y\nEMEA,1\nNA,2\n")


@pytest.mark.parametrize("row_count", [0, 300])
def test_long_negative_identifiers_beside_blank_are_exact(row_count):
    table = from_text("id,y\n" + "5,1\n" * row_count + f"{-(2**53) - 1},1\n,2\n{-(2**53)},3\n")
    assert table["id"].tolist()[-3:] == [-(2**53) - 1, pd.NA, -(2**53)]


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd])
def test_compressed_text(module):
    content = module.compress(TEXT.encode())
    assert_frame_equal(read(io.BytesIO(content)), CLEAN)
    with pytest.raises(ClusterGLMError, match="as a compressed file"):
        read(io.BytesIO(content[:-12]))


def test_expansion_beyond_limit_is_refused():
    content = zstd.compress(b"1,2\n" * 2**22) * 1000  # 16 GiB
    with pytest.raises(ClusterGLMError, match="over 256 MiB and over 200 times"):
        read(io.BytesIO(content))


@pytest.mark.parametrize("prefix", ["", "\ufeff", "\ufeffTitle\n\n"])
def test_large_file_is_parsed_once(tmp_path, monkeypatch, prefix):
    path, calls, read_csv = tmp_path / "large.csv", [], pd.read_csv
    path.write_text(prefix + "zip,g,n,y\n" + '02134,"a, b",7,1.5\n' * 70_000, encoding="utf-8")
    monkeypatch.setattr(pd, "read_csv", lambda *x, **y: calls.append(x) or read_csv(*x, **y))
    table = read(path)
    assert len(calls) == 1 and len(table) == 70_000
    assert table.iloc[0].to_dict() == {"zip": "02134", "g": "a, b", "n": 7, "y": 1.5}


def test_threaded_reads_leave_warning_filters_unchanged():
    text = "g,n,y\n" + "a,1,2.5\n" * 300
    from_text(text)
    filters, interval = list(warnings.filters), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert set(map(len, pool.map(from_text, [text] * 60))) == {300}
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == filters


def test_two_fitting_separators_are_named():
    with pytest.warns(ClusterGLMWarning, match="split at ';', but ',' fits as well"):
        assert from_text("g;mass, kg\na;1,5\nb;2,5\n")["mass, kg"].tolist() == [1.5, 2.5]


@pytest.mark.parametrize("answer", ["0,1", "3,22", "1,5", "2,99"])
def test_ascending_list_between_commas_is_not_silently_decimal(answer):
    with pytest.warns(ClusterGLMWarning, match="'apps' is read as text"):
        table = from_text(f'apps,kg,pay\n"{answer}",1.250,"45,000"\n3,2.125,"1,000"\n')
    assert table.iloc[0].tolist() == [answer, 1.25, 45_000]
    with pytest.warns(ClusterGLMWarning, match="decimal commas.*text_columns="):
        from_text(f'apps,n\n"{answer}",1\n3,2\n')


def test_multiple_choice_between_tabs_beside_decimal_points_stays_text():
    with pytest.warns(ClusterGLMWarning, match="'apps' is read as text"):
        assert from_text("apps\tkg\n1,2\t1.250\n3\t2.125\n").iloc[0].tolist() == ["1,2", 1.25]


@pytest.mark.parametrize(
    ("sep", "usual", "late"), [(",", "250.5", ["038.9", "38.9"]), (";", "1", ["1,1", "1,10"])]
)
def test_codes_under_sampled_rows_do_not_merge(sep, usual, late):
    rows = [f"a{sep}{cell}\n" for cell in ["code", *[usual] * 300, *late]]
    with pytest.warns(ClusterGLMWarning, match="'code' is read as text"):
        assert from_text("".join(rows))["code"].tolist()[-2:] == late


@pytest.mark.parametrize("row", ["NaN,NaN", "nan,", ",NA", "NA"])
@pytest.mark.parametrize("label", ["1.5", "a"])
def test_row_of_missing_codes_and_blanks_is_kept(row, label):
    assert len(from_text(f"x,y\n{label},1\n{row}\n,\n{label},2\n")) == 3


def test_quoted_na_inside_unquoted_cell_is_unchanged():
    assert from_text('g,y\nsay "NA" now,1\nb,2\n')["g"][0] == 'say "NA" now'


def test_code_that_would_overflow_stays_text():
    with pytest.warns(ClusterGLMWarning, match="'12E345' in row 2"):
        assert from_text("id,y\n12E345,1\n13E3,2\n")["id"].tolist() == ["12E345", "13E3"]
