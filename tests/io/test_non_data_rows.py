"""Rows that are not data, in text and in spreadsheets alike."""

import csv
import io
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from clusterglm.errors import ClusterGLMWarning
from clusterglm.io import read

pytestmark = pytest.mark.filterwarnings("error")

VOTERS = pd.read_csv(Path(__file__).parents[2] / "vignettes/data/voters.csv").head(60)
HEADER, ROWS = list(VOTERS), VOTERS.to_numpy().tolist()


def summary(label, rows=ROWS, divisor=1):
    return [label, None, None, *(round(sum(row[j] for row in rows) / divisor, 1) for j in (3, 4))]


def as_text(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return io.BytesIO(text.getvalue().encode())


def as_workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return io.BytesIO(file.getvalue())


UNDER_THE_HEADER = {
    "total": [*ROWS, summary("Total")],
    "total set apart, then a note": [*ROWS, [], summary("TOTAL:"), [], ["Source: a survey"]],
    "total on top": [summary("Total"), *ROWS],
    "total in another language": [*ROWS, summary("Gesamt")],
    "total without a label": [*ROWS, summary(None)],
    "total with a mean in it": [*ROWS, [*summary("Total")[:4], summary("", divisor=60)[4]]],
    "subtotals": [
        *ROWS[:25],
        summary("East Total", ROWS[:25]),
        *ROWS[25:],
        summary("West Total", ROWS[25:]),
        summary("Grand Total"),
    ],
    "statistics": [*ROWS, summary("Sum"), summary("Mean", divisor=60), ["SD", None, None, 9, 2]],
    "total that counts labels": [*ROWS, ["Total", None, 60, None, None]],
    "units": [[None, None, None, "years", "days a week"], *ROWS],
    "questions": [["Who?", "Which party?", "What schooling?", "How old?", "How often?"], *ROWS],
    "two files joined": [*ROWS[:40], HEADER, *ROWS[40:]],
}


@pytest.mark.parametrize("saved", [as_text, as_workbook])
@pytest.mark.parametrize("rows", UNDER_THE_HEADER.values(), ids=UNDER_THE_HEADER)
def test_rows_that_are_not_data_are_left_out_by_number(saved, rows):
    with pytest.warns(ClusterGLMWarning, match="Left out as|Rows 1 to 2 are read as the header"):
        assert_frame_equal(read(saved([HEADER, *rows])), VOTERS)


@pytest.mark.parametrize("saved", [as_text, as_workbook])
def test_margins_beside_row_numbers_or_an_empty_column(saved):
    numbered = [[i, *row] for i, row in enumerate([*ROWS, summary("Total")])]
    indented = [[None, *row] for row in [*ROWS, [], ["Source: a survey"]]]
    for rows in (numbered, indented):
        with pytest.warns(ClusterGLMWarning, match="[Ll]eft out as"):
            assert_frame_equal(read(saved([[None, *HEADER], *rows])), VOTERS)


@pytest.mark.parametrize("saved", [as_text, as_workbook])
def test_lines_that_were_saved_in_one_cell_each(saved):
    with pytest.warns(ClusterGLMWarning, match="split at ','"):
        table = read(saved([[",".join(map(str, row))] for row in [HEADER, *ROWS]]))
    assert_frame_equal(table, VOTERS)


def test_a_total_under_a_column_of_numbers_and_of_rounded_terms():
    rows = [["year", "share"], [2021, 33.3], [2022, 33.3], [2023, 33.3], ["Total", 100]]
    with pytest.warns(ClusterGLMWarning, match="totals of the other rows: row 5"):
        table = read(as_text(rows))
    assert table.to_dict("list") == {"year": [2021, 2022, 2023], "share": [33.3] * 3}


def test_a_total_that_is_no_sum_is_data():
    with pytest.warns(ClusterGLMWarning, match="Row 4 holds 'Total' but is not provably"):
        assert (
            len(read(as_text([["firm", "x", "y"], ["BP", 1, 5], ["Eni", 2, 6], ["Total", 3, 40]])))
            == 3
        )


@pytest.mark.parametrize(
    "rows",
    [
        [["a", 1], ["b", 2], ["c", 3]],
        [["a", 1], ["b", 2], [None, 3]],
        [["Partial", 1], ["Total", 5], ["Partial", 2], ["Total", 2]],
        [*[["a", (-1) ** i] for i in range(20)], ["b", 0]],
    ],
)
def test_rows_that_only_resemble_summaries_are_data(rows):
    assert len(read(as_text([["g", "y"], *rows]))) == len(rows)


def test_a_first_row_of_refusals_is_data():
    with pytest.warns(ClusterGLMWarning, match="'refused' in row 2"):
        table = read(as_text([HEADER, ["x", "y", "z", "refused", "refused"], *ROWS]))
    assert len(table) == 61


@pytest.mark.parametrize(
    "rows",
    [
        [["Partial", 5, 2], ["Total", 5, 2]],
        [*[["Good", 5, 4], ["Poor", 1, 2]] * 3, ["Average", 3, 3]],
    ],
    ids=["total of one row", "whole means of short scales"],
)
def test_coincidence_is_not_proof_of_summary(rows):
    with pytest.warns(ClusterGLMWarning, match="not provably a summary"):
        assert len(read(as_text([["g", "x", "y"], *rows]))) == len(rows)


@pytest.mark.parametrize("saved", [as_text, as_workbook])
def test_note_in_comment_column_is_data(saved):
    table = read(saved([["id", "comment"], [1, "ok"], [2, "fine"], [None, "Note: late"]]))
    assert table["comment"].tolist() == ["ok", "fine", "Note: late"]


def test_whole_means_called_mean_are_left_out():
    rows = [["a", 1, 2], ["b", 3, 4], ["c", 5, 9], ["d", 5, 9], ["e", 6, 6], ["Mean", 4, 6]]
    with pytest.warns(ClusterGLMWarning, match="summaries of the other rows: row 7"):
        assert len(read(as_text([["g", "x", "y"], *rows]))) == 5
