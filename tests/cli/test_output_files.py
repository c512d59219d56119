"""An extension is honoured or refused, and an input is never overwritten."""

import datetime as dt
from pathlib import Path

import docx
import openpyxl
import pandas as pd
import pytest

import clusterglm as cg

PREDICT = "predict m.json mtcars.csv"


@pytest.fixture
def fit(run):
    fit = cg.lm("mpg ~ wt", pd.read_csv("mtcars.csv"))
    fit.save("m.json")
    return fit


@pytest.mark.parametrize("name", ["rating.xlsx", "m.CSV", "m.pkl", "m.json.gz"])
def test_models_refuse_other_extensions(fit, name):
    cars = pd.read_csv("mtcars.csv")
    Path(name).write_text("original")
    for model in (fit, cg.kmeans("~ wt", cars, 2), cg.lasso("mpg ~ wt + hp", cars, folds=3)):
        with pytest.raises(cg.ClusterGLMError, match=r"must end in \.json"):
            model.save(name)
    assert Path(name).read_text() == "original"


@pytest.mark.parametrize("name", ["model", "model.fit", "alpha_0.05"])
def test_models_accept_extensions_that_name_no_format(fit, name):
    fit.save(name)
    assert cg.load(name).coef.tolist() == fit.coef.tolist()


def test_csv_keeps_label_na_apart_from_missing(tmp_path):
    table = pd.DataFrame({"country": ["NA", "ZA", None, "a,NA,b"], "n": [1, 2, 3, None]})
    cg.Table("", table).save(tmp_path / "countries.csv")
    pd.testing.assert_frame_equal(cg.read(tmp_path / "countries.csv"), table)


def test_save_refuses_link_to_another_type(fit):
    fit.table().save("rating.xlsx")
    Path("link.json").symlink_to("rating.xlsx")
    with pytest.raises(cg.ClusterGLMError, match="another type"):
        fit.save("link.json")
    assert Path("rating.xlsx").read_bytes().startswith(b"PK")


def test_exam_refuses_file_name_as_directory(tmp_path):
    with pytest.raises(cg.ClusterGLMError, match="folder of files"):
        cg.exam("odds").save(tmp_path / "mock.docx")
    cg.exam("odds").save(tmp_path / "stat2.1")


@pytest.mark.parametrize("command", [f"{PREDICT} -o", "groups mtcars.csv '~ wt' --k 2 --labels"])
def test_rows_are_written_in_format_of_extension(run, fit, command):
    for extension in ("csv", "txt", "XLSX", "docx", "html", "tex", "md"):
        assert run(f"{command} out.{extension}").status == 0
    expected = pd.read_csv("out.csv")
    assert len(expected) == 32 and Path("out.txt").read_text() == Path("out.csv").read_text()
    pd.testing.assert_frame_equal(pd.read_excel("out.XLSX", engine="openpyxl"), expected)
    assert len(docx.Document("out.docx").tables[0].rows) == 33
    for extension, start in {"html": "<!DOCTYPE", "tex": r"\begin", "md": "|"}.items():
        assert Path(f"out.{extension}").read_text().startswith(start)


@pytest.mark.parametrize(
    "line, message",
    [
        (f"{PREDICT} --output out.parquet", "must end in"),
        (f"{PREDICT} --output out.csv --format latex", "does not match --format latex"),
        (f"{PREDICT} --output out.xlsx --format csv", "does not match --format csv"),
        ("groups mtcars.csv '~ wt' --k 2 --labels out.json", "must end in"),
        ("groups mtcars.csv '~ wt' --k 2 --save out.csv", "must end in .json"),
        ("fit mtcars.csv 'mpg ~ wt' --save out.xlsx", "must end in .json"),
    ],
)
def test_unsupported_extension_is_refused(run, fit, line, message):
    assert message in run(line).err and not list(Path().glob("out.*"))


def test_workbook_of_predictions_keeps_types_and_gaps(run, fit):
    rows = {
        "id": [2**60 + 1, 7],
        "note": ["=A1", "two\nlines"],
        "day": pd.to_datetime(["2024-02-29", None]),
        "is_new": [True, False],
        "wt": [None, 0.0],
    }
    pd.DataFrame(rows).to_parquet("new.parquet")
    assert run("predict m.json new.parquet --output out.xlsx").status == 0
    _, first, second = openpyxl.load_workbook("out.xlsx").active.values
    assert first == (str(2**60 + 1), "=A1", dt.datetime(2024, 2, 29), True, None, None)
    assert second == (7, "two\nlines", None, False, 0, pytest.approx(fit.coef["Intercept"]))


@pytest.mark.parametrize(
    "output",
    ["mock/key.html", "mock/../mock/paper-1.html", "mock/answers.csv", "link.html", "./filled.csv"],
)
def test_marks_never_overwrite_exam_or_answers(run, output):
    exam = cg.exam("odds", 2)
    exam.save("mock")
    exam.answers().save("filled.csv")
    Path("link.html").symlink_to("mock/key.html")
    original = Path(output).read_bytes()
    assert "would overwrite" in run(f"exam --folder mock --mark filled.csv --output {output}").err
    assert Path(output).read_bytes() == original
    for _ in range(2):  # earlier marks may be replaced
        assert run("exam --folder mock --mark filled.csv --output mock/marks.xlsx").status == 0


@pytest.mark.parametrize("ids", [[0, 1, 2], [1, 2, 3], [1, 2, 4], [907, 15, 333], ["a", "c", "b"]])
def test_predict_keeps_id_column_without_heading(run, fit, ids):
    pd.DataFrame({"wt": [2.5, 3.5, 1.5]}, ids).to_csv("new.csv")
    assert run("predict m.json new.csv --output out.csv").status == 0
    assert pd.read_csv("out.csv").iloc[:, 0].tolist() == ids


def test_predict_keeps_named_integer_index(run, fit):
    pd.DataFrame({"wt": [2.5, 3.5]}, pd.Index([907, 15], name="policy")).to_parquet("new.parquet")
    assert run("predict m.json new.parquet").out.startswith("policy,wt,fitted\n907,")


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_command_marks_answers_as_text(run, name):
    exam = cg.exam("odds", versions=6, seed=81)
    exam.save("mock")
    sheet = exam.answers().to_frame()
    row = sheet["1c"].between(1, 999).idxmax()
    sheet = sheet.round(3).astype(str)
    sheet.loc[row, "1c"] = f"{float(sheet.loc[row, '1c']):.3f}".replace(".", ",")
    sheet.loc[5, "1a"], sheet.loc[4, "1b"] = "NA", "3/4"
    sheet.insert(0, "student", ["007", "NA", "1.10", "1.1", "Average", "Total"])
    sheet.to_csv("sheet.csv", index=False)
    sheet.to_excel("sheet.xlsx", index=False)
    assert run(f"exam --folder mock --mark {name}").out == exam.mark(sheet).to_csv()


@pytest.mark.parametrize("option", ["", "--keep-small-levels"])
def test_keep_small_levels_saves_their_errors(run, option):
    run(f"fit mtcars.csv 'mpg ~ C(carb) + wt' --save m.json {option}")
    assert cg.load("m.json").cov.isna().any(axis=None) == (not option)
