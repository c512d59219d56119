"""A written table comes back whole, or a message names what was ambiguous."""

import csv
import io
import re
import warnings

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusterglm.errors import ClusterGLMError
from clusterglm.io import read

HEADINGS = ["", "", "#", "# of kids", "id", "Total", "N", "2024", "a, b", "é;ü", "Q1", "Why?", "kg"]
LABELS = [
    *("a", "b", "S1", "S2", "ND", "BDL", "N", "Average", "Total", "Max", "None", "null", "-", "kg"),
    *(
        "Part: Two",
        "Note: late",
        "* new",
        "#1",
        "x,y",
        "x;y",
        'say "hi"',
        "two\nlines",
        "Why?",
        "é",
    ),
]
CELLS = [
    st.sampled_from(LABELS),
    st.sampled_from(["1,2", "1,10", "1,1", "2,3,4", "other"]),
    st.sampled_from(["007", "010", "038.9", "V10"]),
    st.integers(-3, 2030),
    st.integers(-99_999, 99_999).map(lambda x: x / 1000),
]
# The messages that admit a doubt about rows or numbers, and name what settles it.
AMBIGUITY = re.compile(r"header_rows=|skip=|keep_rows=True|decimal=|sep=|text_columns=")


@st.composite
def generate_table(draw):
    kinds = draw(st.lists(st.sampled_from(CELLS), min_size=2, max_size=5))
    headings = [draw(st.sampled_from(HEADINGS)) for _ in kinds]
    headings = [x if x not in headings[:j] else "" for j, x in enumerate(headings)]
    headings[0] = headings[0] or "key"  # a first column without a heading holds row names
    row = st.tuples(*(st.one_of(kind, kind, st.none()) for kind in kinds))
    rows = draw(st.lists(row.filter(lambda x: set(x) != {None}), min_size=2, max_size=8))
    return headings, rows


def write_csv(rows, sep=","):
    text = io.StringIO()
    csv.writer(text, delimiter=sep).writerows(rows)
    return text.getvalue().encode()


def write_workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append([None if cell == "" else cell for cell in row])
    book.save(file)
    return file.getvalue()


def get_columns(table):
    return {name: [None if pd.isna(x) else x for x in table[name].tolist()] for name in table}


def get_expected_columns(headings, rows):
    columns = enumerate(zip(headings, zip(*rows, strict=True), strict=True))
    return {
        heading or f"column_{j + 1}": list(cells)
        for j, (heading, cells) in columns
        if heading or set(cells) != {None}
    }


@pytest.mark.parametrize("write", [write_csv, write_workbook])
@settings(derandomize=True, max_examples=100, deadline=None)
@given(generate_table())
def test_table_round_trips_or_ambiguity_is_named(write, table):
    headings, rows = table
    content, expected = write([headings, *rows]), get_expected_columns(headings, rows)
    options = {"encoding": "utf-8", "sep": ","} if write is write_csv else {}
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            is_whole = get_columns(read(io.BytesIO(content))) == expected
            messages = [str(warning.message) for warning in caught]
        except ClusterGLMError as error:
            is_whole, messages = False, [str(error)]
        if is_whole:
            return
        texts = [name for name, cells in expected.items() if str in map(type, cells)]
        settled = read(io.BytesIO(content), skip=0, keep_rows=True, text_columns=texts, **options)
    assert any(AMBIGUITY.search(x) for x in messages), messages
    assert get_columns(settled) == expected
