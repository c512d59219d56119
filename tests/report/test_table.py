import io
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from clusterglm.report import Report, Table, numbers


class Page(HTMLParser):
    """The tags of some HTML, and the text a browser would show."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def table_of(**columns):
    return Table("", pd.DataFrame(columns))


def body(table):
    return str(table).splitlines()[2:]


@settings(derandomize=True)
@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=6))
def test_every_number_keeps_three_digits_whatever_its_neighbours(values):
    assert [*map(float, numbers.column(values))] == pytest.approx(values, rel=5.01e-3, abs=0)


def test_numbers_at_the_edges():
    edges = [-0.0, 9.99996, 0.0001, 99999.5, 1e12, np.float32(0.1), np.int64(12345)]
    assert [*map(numbers.number, edges)] == ["0", "10", "0.0001", "100000", "1e+12", "0.1", "12345"]
    assert [*map(numbers.p_value, [0, 0.00009999, 0.0001])] == ["<0.0001", "<0.0001", "0.0001"]


@pytest.mark.parametrize(
    "cells", [[65955.25, -12.908, 0.000314, 1.2e-9], ["1.02***", "(0.003)", "-10.5 [-12.1, 3.0]"]]
)
def test_decimal_points_line_up(cells):
    assert len({line.index(".") for line in body(table_of(term="x", value=cells))}) == 1


def test_what_is_not_finite_is_shown():
    table = table_of(x=[np.inf, -np.inf, np.nan], p_value=[0, 1, np.nan])
    assert [line.split() for line in body(table)] == [
        ["inf", "<0.0001"],
        ["-inf", "1.0000"],
        ["NaN", "NaN"],
    ]
    assert r"$-$$\infty$ & 1.0000" in table.to_latex()


def test_rounding_error_is_shown_as_zero_but_a_small_estimate_is_not():
    table = table_of(estimate=[8.9e-16, 8.9e-16], std_error=[1, 1e-16], statistic=[8.9e-16, 8.9])
    assert [float(line.split()[0]) for line in body(table)] == [0, 8.9e-16]
    assert table.to_frame()["estimate"][0] == 8.9e-16


def test_numeric_levels_are_not_rounded():
    assert body(table_of(group=[2020.25, 2020.125])) == ["2020.25", "2020.125"]


def test_wide_characters_line_up():
    assert body(table_of(group=["東京", "Oslo"], n=[1, 2])) == ["東京   1", "Oslo   2"]


def test_long_tables_are_short_on_screen_and_whole_in_exports():
    table = table_of(k=range(1000, 2000))
    for screen in (str(table), table._repr_html_(), str(Report(table))):
        assert "1999" in screen and "1500" not in screen and "20 of 1,000 rows" in screen
    for export in ("to_text", "to_markdown", "to_html", "to_latex", "to_csv"):
        assert "1500" in getattr(table, export)() and "1500" in getattr(Report(table), export)()
    assert r"\begin{longtable}" in table.to_latex()


def test_only_the_rows_on_screen_are_formatted():
    class Unprintable:
        def __str__(self):
            raise AssertionError

    assert "of 201 rows" in str(table_of(x=["a"] * 100 + [Unprintable()] + ["b"] * 100))


def test_footnotes_are_wrapped():
    lines = str(Table("", pd.DataFrame({"n": [1]}), ["word " * 100])).splitlines()
    assert max(map(len, lines)) <= 72 and " ".join(lines).count("word") == 100


MARKUP = [
    "<b>",
    "</td>",
    "&amp;",
    "**",
    "_",
    "`",
    "[a](b)",
    "|",
    "\\",
    "#",
    "1. ",
    "- ",
    "~~",
    "> ",
]
LABELS = st.lists(st.sampled_from([*MARKUP, "a", " ", "<0.1", "$", "---", "!", "="]), min_size=1)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(LABELS.map(lambda pieces: "".join(pieces).strip()).filter(bool))
def test_labels_titles_and_notes_stay_text_in_html_and_markdown(label):
    def rendered(text):
        report = Report(text, Table(text, pd.DataFrame({text: [text]}), [text]))
        markdown = MarkdownIt().enable(["table", "strikethrough"]).render(report.to_markdown())
        return Page(report.to_html()), Page(markdown)

    for page, innocent in zip(rendered(label), rendered("word"), strict=True):
        assert page.tags == innocent.tags and page.texts.count(label) == 5


def test_labels_stay_text_in_latex():
    label = r"[5%] & \input{a}_#$"
    latex = Table(label, pd.DataFrame({label: [label]}), [label]).to_latex()
    assert latex.count(r"{[}5\%{]} \& $\backslash$input\{a\}\_\#\$") == 4


def test_control_characters_are_spelled_out():
    assert body(table_of(g=["a\nb\x1b[2J"])) == [r"a\nb\x1b[2J"]


def test_csv_is_unrounded_and_holds_no_formulas():
    labels = pd.Categorical(["=1+1", " @a", "-b", "a\r=b"])
    text = Table("Title", pd.DataFrame({"+g": labels, "x": -1 / 3}), ["Note"]).to_csv()
    assert pd.read_csv(io.StringIO(text), dtype=str).to_dict("list") == {
        "'+g": ["'=1+1", "' @a", "'-b", "a\r=b"],
        "x": [repr(-1 / 3)] * 4,
    }


@pytest.mark.parametrize("frame", [pd.DataFrame(), pd.DataFrame({"estimate": [], "std_error": []})])
def test_empty_tables_show(frame):
    table = Table("Nothing", frame)
    assert all("Nothing" in f() for f in (table.__repr__, table.to_html, table.to_markdown))


def test_the_frame_is_a_copy_and_tables_pickle():
    table = Table("T", pd.DataFrame({"x": [0.5]}, index=[7]), ["note"])
    frame = table.to_frame()
    frame.loc[0, "x"] = 9
    assert table.to_frame()["x"].to_dict() == {0: 0.5}
    assert str(pickle.loads(pickle.dumps(table))) == str(table)
