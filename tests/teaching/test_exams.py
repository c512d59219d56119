import pandas as pd
import pytest

import clusterglm as cg
from clusterglm.cli import main
from clusterglm.teaching.practice import TOPICS, linear


def test_each_student_has_other_answers_and_more_versions_change_none():
    answers = cg.exam(["odds", "ids"], versions=40).answers().to_frame()
    for question in "12":
        assert not answers.filter(regex=f"^{question}").duplicated().any()
    assert cg.exam(["odds", "ids"], versions=5).answers().to_frame().equals(answers[:5])
    assert not cg.exam(["odds", "ids"], 5, seed=1).answers().to_frame().equals(answers[:5])


@pytest.mark.parametrize(
    ("format", "ending"), [("html", "html"), ("latex", "tex"), ("markdown", "md"), ("text", "txt")]
)
def test_a_paper_holds_no_answers_and_its_title_stays_text(tmp_path, format, ending):
    cg.exam(list(TOPICS), versions=2, title="<b>50% & $x$").save(tmp_path / "new", format)
    paper, key = (
        (tmp_path / "new" / f"{x}.{ending}").read_text("utf-8") for x in ("paper-2", "key")
    )
    assert "version 2" in paper and "Question 11" in paper and "Answer:" not in paper
    assert key.count("Answer:") == 2 * (len(pd.read_csv(tmp_path / "new/answers.csv").columns) - 1)
    assert format == "text" or "<b>50% & $x$" not in paper + key


def test_a_word_paper(tmp_path):
    docx = pytest.importorskip("docx")
    cg.exam("tree").save(tmp_path, "docx")
    assert any("Best cut" in each.text for each in docx.Document(tmp_path / "key.docx").paragraphs)


def test_saving_loses_nothing(tmp_path):
    cg.exam("odds", 2).save(tmp_path)
    (tmp_path / "answer-sheet.csv").write_text("filled in")
    cg.exam("odds", 2).save(tmp_path, "text")
    assert (tmp_path / "answer-sheet.csv").read_text() == "filled in"
    with pytest.raises(cg.ClusterGLMError, match="another exam"):
        cg.exam("odds", 2, seed=1).save(tmp_path)
    (tmp_path / "exam.json").unlink()
    with pytest.raises(cg.ClusterGLMError, match="already holds"):
        cg.exam("odds", 2).save(tmp_path)


def test_students_are_marked_by_their_own_version():
    exam = cg.exam(["ids", "odds"], versions=3)
    sheet = exam.answers().to_frame()[::-1].astype(object).assign(name=["Z", "Y", "X"])
    sheet.loc[1, "2d"], sheet.loc[0, "1a":"2f"] = sheet.loc[1, "2e"], None
    marks = exam.mark(sheet.rename(columns={"1a": "Q1(a)", "version": "Version"})).to_frame()
    assert marks["name"].tolist() == ["Z", "Y", "X"]
    assert marks["score"].tolist() == [exam.marks, exam.marks - 2, 0]
    assert marks["comments"][1].startswith("2d: That is the ratio of the probabilities")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x.drop(columns="1c"), "lack the columns '1c'"),
        (lambda x: x.assign(version=[1, 9]), "Student 2 .* version 9"),
        (lambda x: x.assign(version=[None, 1]), "Student 1"),
        (lambda x: x.assign(**{"2a": 1}), "has not, '2a'"),
        (lambda x: x.assign(Q1a=1), "repeat"),
        (lambda x: x.assign(score=1), "marked already"),
        (lambda x: "answers.csv", "cg.read"),
    ],
)
def test_a_sheet_that_does_not_fit_is_refused(spoil, message):
    exam = cg.exam("ids", versions=2)
    with pytest.raises(cg.ClusterGLMError, match=message):
        exam.mark(spoil(exam.answers().to_frame()))


@pytest.mark.parametrize("arguments", [([], 1), (["lasso"], 1), ("odds", 0), ("odds", 10**6)])
def test_bad_arguments(arguments):
    with pytest.raises(cg.ClusterGLMError):
        cg.exam(*arguments)


@pytest.mark.parametrize("dialect", [{}, {"sep": ";", "decimal": ","}])
def test_from_the_command_line_and_back(tmp_path, capsys, dialect):
    folder, output = ["--folder", str(tmp_path)], tmp_path / "marks.csv"
    assert main(["exam", *TOPICS, "--versions", "8", "--seed", "5", *folder]) == 0
    sheet, key = (pd.read_csv(tmp_path / x) for x in ("answer-sheet.csv", "answers.csv"))
    sheet = key.round(3).assign(student=list("STUVWXYZ"))[sheet.columns].astype(object)
    sheet.iloc[[0, -1], 2:] = None  # two were absent
    sheet.loc[1, "2a"], sheet.loc[2, "2a"] = f"{key['2a'][1]:.0%}", f"{20 * key['2a'][2]:.0f}/20"
    sheet.loc[3, "1a"] = "no idea"
    sheet.to_csv(tmp_path / "in.csv", index=False, **dialect)
    capsys.readouterr()
    assert main(["exam", *folder, "--mark", str(tmp_path / "in.csv"), "--output", str(output)]) == 0
    marks = pd.read_csv(output)
    lost = marks["out_of"] - marks["score"]
    assert lost.tolist()[1:-1] == [0, 0, 1, 0, 0, 0] and not marks["score"].iloc[[0, -1]].any()
    assert capsys.readouterr().err == ""
    assert main(["exam", *folder, "--mark", str(output), "--output", str(output)]) == 1
    assert "would overwrite" in capsys.readouterr().err


def test_papers_that_this_release_would_not_set_are_not_marked(tmp_path, capsys, monkeypatch):
    cg.exam("means").save(tmp_path)
    monkeypatch.setitem(TOPICS, "means", TOPICS["means"]._replace(write=linear.anova))
    assert main(["exam", "--folder", str(tmp_path), "--mark", str(tmp_path / "answers.csv")]) == 1
    assert "other problems" in capsys.readouterr().err
