"""Users' text stays the same text in spreadsheets and LaTeX."""

import csv
import io
import shutil
import subprocess
import unicodedata

import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

import clusterglm as cg
from clusterglm.report import escape


def make_table(labels):
    return cg.Table("", pd.DataFrame({"group": labels}, dtype=object))


def read_first_column(path):
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    return [row[0] for row in sheet.to_python()]


def test_excel_keeps_text_that_looks_like_its_escapes(tmp_path):
    labels = ["_x0041_", "a_x000D_b", "_x005F_", "_x0041_x0042_", "_x41_", "two\nlines", "a\tb"]
    make_table(labels).save(tmp_path / "t.xlsx")
    assert read_first_column(tmp_path / "t.xlsx") == ["group", *labels]


@pytest.mark.parametrize("label", ["a" * 32_768, "😀" * 16_384, "_x0041_" * 4_000], ids=len)
def test_excel_refuses_cell_over_its_limit(label, tmp_path):
    make_table(["a" * 32_767]).save(tmp_path / "t.xlsx")
    with pytest.raises(cg.ClusterGLMError, match="32,767 characters"):
        make_table([label]).save(tmp_path / "t.xlsx")
    assert read_first_column(tmp_path / "t.xlsx")[1] == "a" * 32_767


@pytest.mark.parametrize("label", ["＝1+1", "＋1", "－1", "＠SUM(A1)", "\u3000＝A1", "\n=A1"])
def test_csv_guards_full_width_formulas(label):
    assert list(csv.reader(io.StringIO(make_table([label]).to_csv())))[1] == [f"'{label}"]


def test_csv_keeps_line_endings_inside_cells():
    assert make_table(['a"\r\nb', "c"]).to_csv() == 'group\n"a""\r\nb"\nc\n'


@pytest.mark.parametrize("extension", ["xlsx", "docx", "html", "tex", "md", "csv"])
def test_undecodable_byte_in_label_is_saved(extension, tmp_path):
    make_table([b"caf\xe9".decode(errors="surrogateescape")]).save(tmp_path / f"t.{extension}")
    assert (tmp_path / f"t.{extension}").stat().st_size > 0


@pytest.mark.parametrize(
    "label, expected",
    [
        ("ά", r"$\acute{\alpha}$"),
        ("α\N{COMBINING ACUTE ACCENT}", r"$\acute{\alpha}$"),
        ("ΐ", r"$\acute{\ddot{\iota}}$"),
        ("Ός", r"$\acute{\mathrm{O}}$$\varsigma$"),
        ("β̂ x̄", r"$\hat{\beta}$ \={x}"),
        ("e\N{COMBINING ACUTE ACCENT}", "é"),
        ("≠ й", r"$\ne$ й"),
        ("\\\N{COMBINING ACUTE ACCENT}", "$\\backslash$\N{COMBINING ACUTE ACCENT}"),
    ],
)
def test_latex_accents(label, expected):
    assert escape.latex(label) == expected


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_pdflatex_compiles_every_greek_letter(tmp_path):
    code_points = [*range(0x386, 0x3CF), *range(0x1F00, 0x1FFD)]
    letters = [chr(x) for x in code_points if unicodedata.category(chr(x)) in ("Ll", "Lu", "Lt")]
    labels = ["".join(letters[i : i + 20]) for i in range(0, len(letters), 20)]
    labels += ["Ελλάδα", "p̂ x̄ ȳ σ̂² m⁻¹ 5 µg Ω", "Việt Ștefan Müller", r"[a] \input{b} ^^5c #1 ~"]
    table = cg.Table("Αθήνα", pd.DataFrame({"ομάδα": labels}), ["Σημείωση"])
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{preamble}\n{table.to_latex()}\n\\end{{document}}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60)
    assert result.returncode == 0, result.stdout[-600:]
    assert b"Missing character" not in (tmp_path / "t.log").read_bytes()
