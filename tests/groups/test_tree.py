import warnings

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from clusterglm.errors import ClusterGLMWarning
from clusterglm.groups import tree
from clusterglm.io import load

pytestmark = pytest.mark.filterwarnings("error::clusterglm.errors.ClusterGLMWarning")


@pytest.mark.parametrize("case", range(21))
def test_trees_equal_rparts(r, case):
    want = r["trees"][case]
    data = r["data"][want["data"]]
    groups = tree(want["formula"], data, **want["options"])
    nodes = groups.nodes.to_frame()
    assert list(nodes["node"]) == want["node"] and list(nodes["n"]) == want["n"]
    assert list(nodes["deviance"]) == approx(want["deviance"], rel=1e-9)
    assert list(nodes["mean"]) == approx(want["mean"], rel=1e-9)
    assert list(nodes["split"]) == want["split"]
    assert list(groups.labels) == want["labels"] == list(groups.codes(data) + 1)
    assert groups.wss == approx(nodes["deviance"][nodes["leaf"]].sum())


def test_each_rule_selects_exactly_its_leaf(r):
    cars = r["data"]["cars"].assign(foreign=lambda d: d.Origin != "USA")
    groups = tree("Price ~ Type + foreign + Weight", cars, max_depth=6, min_leaf=3, cp=0)
    rules = groups.rules.to_frame()
    assert all(
        rules["rule"].str.contains(form).any() for form in ("<= Weight <", " in {"[:3], "= True")
    )
    names = {name: name for name in cars.Type}
    for label, rule in zip(rules["group"], rules["rule"], strict=True):
        chosen = [eval(rule.replace(" = ", " == "), names | row) for row in cars.to_dict("records")]
        assert chosen == list(groups.labels == label)


def test_it_prints_as_an_indented_list():
    rows = {"x": range(12), "y": [5] * 4 + [3] * 4 + [0] * 4}
    assert str(tree("y ~ x", rows, min_leaf=2)).splitlines()[3:8] == [
        "1) root 12 50.66667 2.666667",
        "  2) x>=7.5 4 0 0 *",
        "  3) x< 7.5 8 8 4",
        "    6) x>=3.5 4 0 3 *",
        "    7) x< 3.5 4 0 5 *",
    ]


@pytest.mark.parametrize("labels", [(False, True), ("no", "YES"), ("alive", "dead")])
def test_two_labels_are_a_share_of_events(people, labels):
    data = people(0).assign(event=lambda d: (d.y > 1).astype(int))
    groups = tree("said ~ age + sex", data.assign(said=np.array(labels)[data.event]))
    pd.testing.assert_frame_equal(
        groups.nodes.to_frame(), tree("event ~ age + sex", data).nodes.to_frame()
    )
    assert f"said = {labels[1]}" in str(groups)


def test_rows_in_doubt_follow_the_larger_branch():
    rows = pd.DataFrame(
        [(0, "a", 0)] * 5
        + [(0, "b", 1)] * 9
        + [(1, "a", 9)] * 4
        + [(1, "c", 9)] * 3
        + [(1, "b", 9)],
        columns=["x", "f", "y"],
    )
    groups = tree("y ~ x + f", rows, min_leaf=2, cp=0)
    assert list(groups.rules.to_frame()["rule"]) == [
        "x < 0.5 and f = a",
        "x < 0.5 and f in {b, c}",
        "x >= 0.5",
    ]
    new = pd.DataFrame(
        {"x": [0, np.nan, 1, np.nan], "f": ["c", "a", None, None]}, index=list("pqrs")
    )
    assert list(groups.codes(new)) == [1, -1, -1, -1]
    assert list(groups.assign(new, missing="partial").cat.codes) == [1, 0, 2, -1]


def test_a_stump_says_why(people):
    assert "fewer than 3 × min_leaf = 60" in str(tree("y ~ age", people(0, n=59)))
    constant = tree("y ~ age", people(0).assign(y=0.1), cp=0)
    assert list(constant.rules.to_frame()["rule"]) == ["all rows"] and "cp=0" in str(constant)


def test_adjacent_floats_can_be_split():
    x = np.repeat([1, np.nextafter(1, 2)], 3)
    assert list(tree("y ~ x", {"x": x, "y": [0, 0, 0, 1, 1, 1]}, min_leaf=1).sizes) == [3, 3]


@pytest.mark.parametrize(
    "change, count",
    [
        (lambda d: d, 300),
        (lambda d: d.sample(frac=1, random_state=0)[["sex", "age"]], 300),
        (lambda d: d.astype({"age": float, "sex": "category"}).assign(extra=0), 300),
        (lambda d: d.tail(1), 1),
        (lambda d: pd.concat([d.head(40), d.set_axis(d.index + 300)]), 40),
    ],
)
def test_rows_that_grew_the_tree_are_recognised(people, change, count):
    groups = tree("y ~ age + sex", people(0))
    with pytest.warns(ClusterGLMWarning, match=f"Leakage: {count} of these rows") as caught:
        groups.assign(change(people(0)))
    assert len(caught) == 1 and caught[0].filename == __file__


def test_other_people_with_the_same_index_and_age_raise_no_alarm(people):
    groups = tree("y ~ age + sex", people(0))
    fresh = [people(seed).drop(columns="y") for seed in range(1, 101)]
    assert sum((new == people(0)[["age", "sex"]]).all(axis=1).any() for new in fresh) > 80
    with warnings.catch_warnings(record=True, action="always") as caught:
        for new in fresh:
            groups.assign(new)
    assert len(caught) <= 1


def test_a_fixed_design_with_a_new_response_is_not_leakage(people):
    groups, again = tree("y ~ age + sex", people(0)), people(0).assign(y=people(1).y)
    assert list(groups.assign(again)) == list(groups.labels)


def test_other_columns_may_be_edited_odd_or_repeated(people):
    data = people(0).assign(cost=1.0, tags=[["a"]] * 300, one=1, two=2)
    data = data.rename(columns={"two": "one"}).set_index(data.index // 2)
    with pytest.warns(ClusterGLMWarning, match="300 of these rows"):
        tree("y ~ age + sex", data).assign(data.assign(cost=2.0))


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d,
        lambda d: d.sample(frac=1, random_state=0)[["sex", "age"]],
        lambda d: d.head(150).astype({"age": float, "sex": "category"}),
        lambda d: pd.concat([d, d.set_axis(d.index + 300)]),
    ],
)
def test_a_saved_tree_still_knows_its_rows(people, change, tmp_path):
    tree("y ~ age + sex", people(0)).save(tmp_path / "tree.json")
    load(tmp_path / "tree.json").save(tmp_path / "again.json")
    with pytest.warns(ClusterGLMWarning, match="Leakage: many of these rows"):
        load(tmp_path / "again.json").assign(change(people(0)))


@pytest.mark.parametrize("inputs", [["age", "sex"], ["sex"]])
def test_a_saved_tree_raises_no_alarm_on_other_people(people, inputs):
    grown = tree(f"y ~ {' + '.join(inputs)}", people(0), cp=0)
    loaded = type(grown).from_dict(grown.to_dict())
    with warnings.catch_warnings(action="error"):
        assert len(loaded.assign(people(0).assign(y=people(1).y))) == 300
        for seed in range(1, 51):
            loaded.assign(people(seed)[inputs])
