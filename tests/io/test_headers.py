"""Headers and the rows near them, in text files and workbooks alike."""

import csv
import io
import warnings

import openpyxl
import pytest

from clusterglm.errors import ClusterGLMError, ClusterGLMWarning
from clusterglm.io import read

pytestmark = pytest.mark.filterwarnings("error")


def write_csv(text):
    return io.BytesIO(text.encode())


def write_workbook(text, merged=()):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in csv.reader(io.StringIO(text)):
        book.active.append([int(cell) if cell.isdigit() else cell or None for cell in row])
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(file)
    return io.BytesIO(file.getvalue())


both_formats = pytest.mark.parametrize("write", [write_csv, write_workbook])

ONE_HEADER_ROW = {
    "blank last heading": "pet,age,\nRex,2,\nTom,3,\nBo,4,ill\nAl,5,well\nCy,6,well\n",
    "blank middle heading": "pet,,town\nRex,m,Bern\nTom,m,Graz\nBo,f,Bern\n",
    "one heading of two": "pet,\nRex,Bern\nTom,Graz\n",
    "one heading of three": "pet,,\nRex,m,3\nTom,f,4\n",
    "hash alone": "#,pet,age\nx,Rex,old\ny,Tom,3\nz,Bo,4\n",
    "hash and words": "# of legs,pet\nfour,Rex\ntwo,Tweety\n",
    "hash as only heading": "# of legs,\nfour,Rex\ntwo,Tweety\n",
    "hash over a word": "# id,pet,age\nP1,Rex,old\nP2,Tom,3\nP3,Bo,4\n",
    "blank first cell": "key,\n,b\na,a\nc,a\n",
    "non-detects": "well,iron,tin\nW1,ND,BDL\nW2,3,10\nW3,4,20\n",
    "non-detects without labels": "iron,tin\nND,BDL\n3,10\n4,20\n",
    "words in the first row": "pet,age,mass\nRex,old,heavy\nTom,3,10\nBo,4,20\n",
    "word under a named column": "pet,,age\nRex,dog,old\nTom,cat,3\nBo,rat,4\n",
    "blanks in the last row": "film,gross,year\nAlien,3,1979\nHeat,4,1995\nDune: Part Two,,\n",
    "hash in the last row": "song,plays,year\nHelp,3,1965\nOne,4,1991\n# 9 Dream,,\n",
    "Average beside N": "grade,smoker,y\nGood,Y,4\nPoor,Y,2\nAverage,N,3\n",
    "a name like a statistic": "name,y\nAl,4\nBo,2\nMax,4\n",
    "years as headings": "land,2023,2024\nA,1,2\nB,3,4\n",
}


@both_formats
@pytest.mark.parametrize("text", ONE_HEADER_ROW.values(), ids=ONE_HEADER_ROW)
def test_every_row_is_kept(write, text):
    header, *rows = csv.reader(io.StringIO(text))
    with warnings.catch_warnings(action="ignore", category=ClusterGLMWarning):
        table = read(write(text))
    assert list(table) == [name or f"column_{j + 1}" for j, name in enumerate(header)]
    assert table.iloc[:, 0].fillna("").tolist() == [row[0] for row in rows]


def test_heading_merged_across_columns_keeps_every_row():
    text = "Name,,age\nAl,Lee,\nBo,Kim,\nCy,Wu,5\n"
    table = read(write_workbook(text, merged=["A1:B1"]))
    assert list(table) == ["Name", "column_2", "age"]
    assert table["column_2"].tolist() == ["Lee", "Kim", "Wu"]


SEVERAL_HEADER_ROWS = {
    "years": (
        "land,Sales,,Costs,\n,2023,2024,2023,2024\nE,1,2001,3,4\nW,5,6,7,8\n",
        ["land", "Sales 2023", "Sales 2024", "Costs 2023", "Costs 2024"],
    ),
    "years under a title": (
        "Report\n\n,Sales,\nland,2023,2024\nE,1,2\nW,5,6\n",
        ["land", "Sales 2023", "Sales 2024"],
    ),
    "text alone": (
        "id,Name,\n,first,last\nx,Al,Lee\ny,Bo,Kim\n",
        ["id", "Name first", "Name last"],
    ),
    "groups over complete names": (
        "Who,,Size,\npet,sex,cm,g\nRex,m,1,2\nBo,f,3,4\n",
        ["pet", "sex", "cm", "g"],
    ),
    "units": ("height,mass\ncm,kg\n170,60\n180,70\n", ["height", "mass"]),
    "SurveyMonkey": (
        "Respondent ID,Fruit,,Happy?\n,Fig,Pear,Response\n101,Fig,,Yes\n102,,Pear,No\n",
        ["Respondent ID", "Fruit Fig", "Fruit Pear", "Happy? Response"],
    ),
    "Qualtrics CSV": (
        'Q1,Q2\nPet,Town\n"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\nCat,Graz\nDog,Bern\n',
        ["Q1 Pet", "Q2 Town"],
    ),
    "Qualtrics workbook": (
        "ResponseId,Q1\nResponse ID,Pick one\nR_a,Yes\nR_b,No\n",
        ["ResponseId", "Q1 Pick one"],
    ),
    "question wording": (
        "Q1,Q2\nName your pet,Name your town\nCat,Graz\nDog,Bern\n",
        ["Q1 Name your pet", "Q2 Name your town"],
    ),
}


@both_formats
@pytest.mark.parametrize(("text", "names"), SEVERAL_HEADER_ROWS.values(), ids=SEVERAL_HEADER_ROWS)
def test_header_rows_are_joined_with_warning(write, text, names):
    with pytest.warns(ClusterGLMWarning, match="read as the header.*header_rows="):
        table = read(write(text))
    assert list(table) == names and len(table) == 2


def test_heading_merged_down_is_not_data():
    text = "land,Sales,\n,2023,2024\nE,1,2\n,3,4\n"
    with pytest.warns(ClusterGLMWarning, match="Rows 1 to 2"):
        table = read(write_workbook(text, merged=["A1:A2", "B1:C1", "A3:A4"]))
    assert table.to_dict("list") == {"land": ["E", "E"], "Sales 2023": [1, 3], "Sales 2024": [2, 4]}


@both_formats
def test_header_rows_option(write):
    text = "a,b\nx,y\nu,v\n"
    assert read(write(text), header_rows=2).to_dict("list") == {"a x": ["u"], "b y": ["v"]}
    assert read(write("1,5\n2,6\n"), header_rows=0)["column_1"].tolist() == [1, 2]
    units = read(write("h,m\ncm,kg\n1,2\n3,4\n"), header_rows=1, text_columns=True)
    assert units["h"].tolist() == ["cm", "1", "3"]


@both_formats
def test_headings_like_units_under_export_details(write):
    table = read(write("Exported,Monday\n\nsite,year,count\na,1,2\nb,3,4\n"))
    assert list(table) == ["site", "year", "count"]


@both_formats
def test_doubtful_header_is_named(write):
    with pytest.warns(ClusterGLMWarning, match="header may be missing.*header_rows=0"):
        read(write("A,15\nB,25\n"))


@both_formats
def test_keep_rows_option(write):
    table = read(write("g,y\na,1\n\nb,2\nTotal,3\nSource: us\n\n"), keep_rows=True)
    assert table["g"].fillna("").tolist() == ["a", "", "b", "Total", "Source: us"]


@both_formats
def test_mostly_blank_rows_after_empty_row_are_kept_with_warning(write):
    with pytest.warns(ClusterGLMWarning, match="From row 6 on.*read as data"):
        table = read(write("a,b,x,y\np,q,1,2\nr,s,3,4\nt,u,5,6\n\nExported,Monday\n"))
    assert len(table) == 4


@both_formats
def test_missing_codes_option(write):
    table = read(write("iso,y\nNA,99\nZA,ND\n99,NA\nBW,4\n"), missing_codes=[99, "ND"])
    assert table["iso"].fillna("").tolist() == ["NA", "ZA", "", "BW"]
    assert table["y"].fillna(0).tolist() == [0, 0, 0, 4]


@both_formats
def test_text_columns_option(write):
    table = read(write("code,y\n250.1,1\n250.10,2\n"), text_columns="code")
    assert table.to_dict("list") == {"code": ["250.1", "250.10"], "y": [1, 2]}
    with pytest.raises(ClusterGLMError, match=r"no column 'cod'. Did you mean 'code'"):
        read(write("code,y\na,1\n"), text_columns=["cod"])


@both_formats
@pytest.mark.parametrize("cells", ["N/D,N/R", "(D),(S)", "[x],[c]", "(5),(3)", "-,-", "$$,$$"])
def test_flags_in_first_row_are_not_units(write, cells):
    with pytest.warns(ClusterGLMWarning, match="is read as text"):
        table = read(write(f"a,b\n{cells}\n1,2\n3,4\n"))
    assert table.iloc[0].tolist() == cells.split(",")


@both_formats
def test_hash_heading_over_word_among_numbers(write):
    with pytest.warns(ClusterGLMWarning, match="'n' is read as text"):
        table = read(write("#color,name,n\n#f00,red,many\n#0f0,green,2\n#00f,blue,3\n"))
    assert list(table) == ["#color", "name", "n"] and len(table) == 3


@both_formats
def test_three_header_rows_are_joined(write):
    with pytest.warns(ClusterGLMWarning, match="Rows 1 to 3"):
        table = read(write("land,Sales,,,\n,2022,,2023,\n,H1,H2,H1,H2\nE,1,2,3,4\nW,4,5,6,7\n"))
    assert list(table) == ["land", *(f"Sales {x} H{k}" for x in (2022, 2023) for k in (1, 2))]


@both_formats
def test_legacy_qualtrics_questions_are_not_data(write):
    with pytest.warns(ClusterGLMWarning, match="Rows 1 to 2"):
        table = read(write("V1,V2,Q1\nResponseID,Name,Mood\nR_a,Ann,Good\nR_b,Bo,Bad\n"))
    assert table["Q1 Mood"].tolist() == ["Good", "Bad"]


@both_formats
@pytest.mark.parametrize("header", ["id,Visit,\n,1,2\n", "id,Sales,Costs\n,2022,2023\n"])
def test_possible_numeric_subheadings_are_kept_with_warning(write, header):
    with pytest.warns(ClusterGLMWarning, match="Row 2 is read as data.*header_rows=2"):
        assert len(read(write(header + "A,5,6\nB,7,8\n"))) == 3


@both_formats
@pytest.mark.parametrize(
    "text",
    [
        "name,town\nAnn,Oslo\nBo,Rome\n\nitem,x,y,z\n" + "a,1,2,3\n" * 4,
        "name,x,,\nAnn,sick,key,meaning\nBo,2,a,ant\nCy,3,b,bee\nDi,4,c,cow\n",
        "name,x,,,\nAnn,Lee,,,\n\nBo,Kim,a,b,c\nCy,Wu,d,e,f\nDi,Xu,g,h,i\n",
    ],
    ids=["narrower table above", "legend beside the table", "blanks above an empty row"],
)
def test_rows_of_several_cells_are_not_skipped_silently(write, text):
    with pytest.warns(ClusterGLMWarning, match="If the header is row 1, give skip=0"):
        read(write(text))


@both_formats
@pytest.mark.parametrize("keys", [[2021, 2022, 2023], [0, 10, 50]])
def test_unnamed_integers_that_are_not_row_numbers_become_index(write, keys):
    assert read(write(",y\n" + "".join(f"{key},5\n" for key in keys))).index.tolist() == keys


def test_text_codes_beside_numeric_cells_do_not_merge_silently():
    with pytest.warns(ClusterGLMWarning, match="would merge"):
        table = read(write_workbook("code,y\n250.1,1\n250.10,2\n401,3\n"))
    assert table["code"].tolist() == ["250.1", "250.10", "401"]
    with pytest.warns(ClusterGLMWarning, match="typed as text.*text_columns="):
        read(write_workbook("code,y\n250,1\n250.0,2\n"))


def test_multiple_choice_cells_in_workbook_stay_text():
    with pytest.warns(ClusterGLMWarning, match="'apps' is read as text"):
        table = read(write_workbook('apps,y\n"1,2",1\n3,2\n'))
    assert table["apps"].tolist() == ["1,2", "3"]
