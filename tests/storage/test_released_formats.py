"""Files saved by a release give the answers that the release recorded. Never rewrite either."""

import json
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg
from clusterglm.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORDER_1, RECORDER_2 = (
    runpy.run_path(str(FIXTURES / f"format_{version}" / "record.py")) for version in (1, 2)
)
GET_QUERIES = {1: RECORDER_1["questions"], 2: RECORDER_2["get_queries"]}
NEW_ROWS = {x: pd.read_csv(FIXTURES / f"format_{x}" / "new_rows.csv") for x in GET_QUERIES}
every_model = pytest.mark.parametrize(
    ("version", "name"),
    [(1, f"fit_{name}") for name in RECORDER_1["FITS"]]
    + [(1, f"groups_{name}") for name in RECORDER_1["GROUPS"]]
    + [(2, name) for name in RECORDER_2["MODEL_NAMES"]],
)


def get_model_path(version, name):
    return FIXTURES / f"format_{version}" / "models" / f"{name}.json"


def assert_recorded_answers(model, version, name, new_rows):
    """Every recorded table and column must be there. A later release may add others."""
    queries = GET_QUERIES[version](model, new_rows)
    path = FIXTURES / f"format_{version}" / "answers" / f"{name}.json"
    for query, table in json.loads(path.read_text()).items():
        actual = RECORDER_1["answer"](queries[query])
        for column, values in table.items():
            expected = [approx(x, rel=1e-8, abs=1e-11) if type(x) is float else x for x in values]
            assert actual[column] == expected, (query, column)


@every_model
def test_released_model_gives_recorded_answers(version, name):
    path = get_model_path(version, name)
    assert json.loads(path.read_text())["clusterglm_format"] == version
    model = cg.load(path)
    assert_recorded_answers(model, version, name, NEW_ROWS[version])
    assert str(model.summary() if isinstance(model, cg.Fit) else model)


@every_model
def test_resaved_model_gives_recorded_answers(version, name, tmp_path):
    cg.load(get_model_path(version, name)).save(tmp_path / "resaved.json")
    assert_recorded_answers(cg.load(tmp_path / "resaved.json"), version, name, NEW_ROWS[version])


def test_format_1_fit_of_real_data_opens(dataset):
    """It has separation, aliasing and robust errors together."""
    saved = cg.load(FIXTURES / "fit_format_1.json")
    assert {finding.kind for finding in saved.checks} >= {"separation", "aliased"}
    assert_recorded_answers(saved, 1, "fit_format_1", dataset("birthwt"))


def test_format_2_exam_gives_full_marks_to_recorded_answers(tmp_path):
    exam, output = (
        shutil.copytree(FIXTURES / "format_2" / "exam", tmp_path / "exam"),
        tmp_path / "marks.csv",
    )
    main(
        [
            "exam",
            "--folder",
            str(exam),
            "--mark",
            str(exam / "answers.csv"),
            "--output",
            str(output),
        ]
    )
    marks = pd.read_csv(output)
    assert len(marks) == 8
    assert marks["score"].tolist() == marks["out_of"].tolist()
