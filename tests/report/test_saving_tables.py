import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

import clusterglm as cg
from clusterglm.report import Report

LABELS = ["=1+1", "<b>&amp;", "#N/A", "007", "bell\a"]
AS_WRITTEN = [*LABELS[:-1], "bell\\x07"]
ROWS = pd.DataFrame({"group": LABELS, "estimate": [1 / 3, -20, np.inf, np.nan, 5], "p_value": 1e-9})
TABLE = cg.Table("=Title", ROWS, ["+A note."])


def test_text_files_hold_the_exports(tmp_path):
    for ending, text in {
        "tex": TABLE.to_latex(),
        "md": TABLE.to_markdown(),
        "CSV": TABLE.to_csv(),
    }.items():
        TABLE.save(tmp_path / f"t.{ending}")
        assert (tmp_path / f"t.{ending}").read_text("utf-8").strip() == text.strip()
    TABLE.save(tmp_path / "t.html")
    page = (tmp_path / "t.html").read_text("utf-8")
    assert page.startswith("<!DOCTYPE html>") and "utf-8" in page and TABLE.to_html() in page


def test_word_holds_the_printed_cells(tmp_path):
    TABLE.save(tmp_path / "t.docx")
    document = docx.Document(str(tmp_path / "t.docx"))
    group, estimate, _ = ([c.text.strip() for c in x.cells] for x in document.tables[0].columns)
    assert group == ["group", *AS_WRITTEN]
    assert estimate == ["estimate", "0.333", "−20.000", "∞", "NaN", "5.000"]
    assert [paragraph.text for paragraph in document.paragraphs] == ["=Title", "+A note."]


def test_excel_keeps_numbers_whole_and_labels_as_text(tmp_path):
    TABLE.save(tmp_path / "t.xlsx")
    cells = (
        CalamineWorkbook.from_path(tmp_path / "t.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert [row[0] for row in cells] == ["=Title", "", "group", *AS_WRITTEN, "", "+A note."]
    assert [row[1] for row in cells[3:8]] == [1 / 3, -20, "inf", "NaN", 5]
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert {cell.data_type for row in sheet.rows for cell in row} == {"s", "n"}


def test_excel_has_the_numbers_behind_finished_cells(tmp_path):
    table = cg.lm("y ~ g", {"g": list("aaabbb"), "y": [1, 2, 4, 5, 7, 7]}).table()
    table.save(tmp_path / "t.xlsx")
    numbers = pd.read_excel(tmp_path / "t.xlsx", "Numbers", engine="calamine")
    pd.testing.assert_frame_equal(numbers, table.to_frame(), check_dtype=False)


@pytest.mark.parametrize("ending", ["docx", "xlsx", "html", "tex", "md", "csv"])
def test_reports_and_empty_tables_save(ending, tmp_path):
    Report("Words.", TABLE, cg.Table("", ROWS.head(0))).save(tmp_path / f"t.{ending}")
    assert [path.name for path in tmp_path.iterdir()] == [f"t.{ending}"]


def test_a_failure_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "t.docx").write_text("old")
    with pytest.raises(cg.ClusterGLMError, match="63 columns"):
        cg.Table("", pd.DataFrame(np.ones((1, 64)))).save(path)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(cg.ClusterGLMError, match="No space"):
        TABLE.save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
    with pytest.raises(cg.ClusterGLMError, match=r"End its name in \.docx"):
        TABLE.save(tmp_path / "t.pdf")
