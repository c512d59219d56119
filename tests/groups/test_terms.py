import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit

import clusterglm as cg
from clusterglm.data import Block
from clusterglm.families import family_named
from clusterglm.groups import cart
from clusterglm.groups.people import People
from clusterglm.groups.targets import target_of
from clusterglm.groups.terms import METHODS

CLUSTERINGS = [name for name in METHODS if name != "tree"]


@pytest.mark.parametrize("method", CLUSTERINGS)
def test_a_cluster_term_is_the_function_of_the_same_name(swiss, method):
    frame = swiss.rename(columns={"Fertility": "y"})
    frame.loc[3, "Catholic"] = np.nan
    fit = cg.lm(f"y ~ {method}(., k=2, weights={{'Education': 0}})", frame)
    alone = getattr(cg, method)("~ . - y", frame, 2, weights={"Education": 0})
    assert fit.groups.labels.equals(alone.labels) and fit.glance()["nobs"] == len(frame) - 1
    assert fit.groups.method == method and fit.groups.columns == tuple(frame.columns[1:])


def test_a_tree_term_leaves_the_model_only_rows_it_has_not_seen(people):
    frame = people(0)
    frame.loc[:9, "age"] = np.nan
    fit = cg.lm("y ~ 0 + tree(age, sex, max_depth=2)", frame)
    grew = fit.groups.labels.notna().to_numpy()
    assert fit.groups.grown_on == grew.sum() == fit.glance()["nobs"] == 145
    alone = cg.tree("y ~ age + sex", frame[grew], max_depth=2)
    pd.testing.assert_frame_equal(fit.groups.nodes.to_frame(), alone.nodes.to_frame())
    rest = frame[~grew]
    assert list(fit.coef) == approx(list(rest.y.groupby(alone.assign(rest), observed=True).mean()))
    assert "10 of 300 rows were dropped" in str(fit.summary())
    other = cg.lm("y ~ 0 + tree(age, sex, max_depth=2, seed=1)", frame)
    assert not other.groups.labels.equals(fit.groups.labels)


def test_the_half_does_not_depend_on_the_order_of_rows(people):
    frame = people(0)
    first, second = (cg.lm("y ~ tree(scale(age), sex)", rows) for rows in (frame, frame[::-1]))
    assert list(first.coef) == approx(list(second.coef))


def test_two_trees_share_a_half(people):
    assert cg.lm("y ~ tree(age) + tree(sex, name='by_sex')", people(0)).glance()["nobs"] == 150


@pytest.mark.filterwarnings("ignore")
def test_clusters_and_overdispersed_rows_go_whole_to_one_half(people):
    frame = people(0).assign(site=np.arange(300) // 10, yes=lambda d: 2 + 5 * (d.age > 50), no=4)
    grew = cg.lm("y ~ tree(age)", frame, vcov={"CR1": "site"}).groups.labels.notna()
    assert sorted(grew.groupby(frame.site).mean()) == [0] * 15 + [1] * 15
    assert cg.glm("cbind(yes, no) ~ tree(age)", frame, "quasibinomial").glance()["nobs"] == 150


@pytest.mark.parametrize("case", range(6))
def test_trees_with_exposure_or_weights_equal_rparts(r, case):
    """The oracle is given the rows, so all go to the tree here."""
    want = r["model_trees"][case]
    data, family = r["data"][want["data"]], family_named(want["family"])
    columns = [data[name] for name in want["inputs"]]
    unordered = [column.dtype.kind not in "if" for column in columns]
    values = [pd.factorize(x)[0] if u else x for x, u in zip(columns, unordered, strict=True)]
    y, weights, offset = (np.array(want[key], dtype=float) for key in ("y", "weights", "offset"))
    people = People.of(Block(len(y), {}, y, weights), family)
    target = target_of(people, offset, family)[0]
    nodes = cart.grow(np.array(values, dtype=float).T, unordered, target, **want["options"]).nodes
    assert [node.number for node in nodes] == want["node"] and len(nodes) > 3
    assert [node.n for node in nodes] == want["n"]
    assert [node.deviance for node in nodes] == approx(want["deviance"], rel=1e-9)
    assert [node.mean for node in nodes] == approx(want["mean"], rel=1e-9)


@pytest.mark.parametrize(
    "family, link",
    [
        ("poisson", "log"),
        ("poisson", "identity"),
        ("poisson", "sqrt"),
        ("gaussian", "identity"),
        ("gaussian", "log"),
        ("gamma", "log"),
        ("gamma", "inverse"),
        ("binomial", "logit"),
        ("binomial", "cloglog"),
    ],
)
@pytest.mark.filterwarnings("ignore::clusterglm.errors.ClusterGLMWarning")
def test_a_tree_splits_on_risk_and_not_on_the_offset(family, link):
    rng = np.random.default_rng(0)
    risky, long = rng.random((2, 4000)) < 0.5
    offset = 2.0 * long - 2 * (family == "binomial")
    eta = 0.5 + 0.6 * risky + offset
    inverses = {"log": np.exp, "identity": np.array, "sqrt": np.square, "inverse": np.reciprocal}
    mean = (inverses | {"logit": expit, "cloglog": lambda x: -np.expm1(-np.exp(x))})[link](eta)
    draws = {"poisson": rng.poisson, "gaussian": rng.normal, "gamma": rng.exponential}
    y = rng.binomial(1, mean) if family == "binomial" else draws[family](mean)
    data = {"y": y, "risky": risky, "long": long, "o": offset}
    fit = cg.glm("y ~ tree(long, risky, max_depth=1, cp=0) + offset(o)", data, family, link=link)
    assert fit.groups.rules.to_frame()["rule"].str.startswith("risky").all()
    assert abs(fit.coef.iloc[1]) == approx(0.6, abs=0.2)


def test_a_tree_trusts_precise_rows_more():
    rng = np.random.default_rng(0)
    a, b, sure = rng.random((3, 2000)) < 0.5
    data = {"a": a, "b": b, "w": np.where(sure, 100, 1), "y": np.where(sure, a, 3 * b)}
    groups = cg.lm("y ~ tree(., max_depth=1)", data, weights="w").groups
    assert groups.columns == ("a", "b") and groups.grown_on == 1000
    assert groups.rules.to_frame()["rule"].tolist() == ["a = False", "a = True"]


@pytest.fixture
def table():
    """Three clouds of cells, of very uneven sizes."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 45)) + np.repeat([[0, 7, 0], [0, 0, 7]], 15, axis=1)
    trials = rng.choice([0, 1, 3, 40], 45)
    yes = rng.binomial(trials, expit(a / 3 - 1))
    return pd.DataFrame({"a": a, "b": b, "yes": yes, "no": trials - yes})


@pytest.mark.parametrize(
    "term",
    [f"{method}(a, b, k=3)" for method in CLUSTERINGS]
    + ["hclust(a, b, k=5, linkage='average')", "hclust(a, b, k=5, linkage='complete')"]
    + ["tree(a, b)", "tree(a, b) + b + offset(a / 9)"],
)
@pytest.mark.filterwarnings("ignore::clusterglm.errors.ClusterGLMWarning")
def test_a_table_and_its_people_learn_the_same(table, term):
    long = table.melt(["a", "b"], var_name="y", value_name="n")
    rows = long.loc[long.index.repeat(long.n)]
    want = cg.glm(f"y ~ {term}", rows, "binomial")
    for fit in (
        cg.glm(f"cbind(yes, no) ~ {term}", table, "binomial"),
        cg.glm(f"y ~ {term}", long, "binomial", weights="n"),
    ):
        assert list(fit.coef) == approx(list(want.coef), rel=1e-5)
        assert list(fit.tidy().std_error) == approx(list(want.tidy().std_error), 1e-5, nan_ok=True)
        assert fit.groups.wss == approx(want.groups.wss)
        pd.testing.assert_frame_equal(*(f.groups.profile().to_frame() for f in (fit, want)))
        assert "dropped" not in str(fit.summary())


@pytest.mark.parametrize("term", ["tree(a, b, cp=0)", "kmeans(a, b, k=3)"])
@pytest.mark.filterwarnings("ignore::clusterglm.errors.ClusterGLMWarning")
def test_frequencies_of_counts_are_people_too(table, term):
    formula, rows = f"yes ~ {term} + offset(b / 9)", table.loc[table.index.repeat(table.no)]
    fit, want = cg.glm(formula, table, "poisson", weights="no"), cg.glm(formula, rows, "poisson")
    assert list(fit.coef) == approx(list(want.coef), rel=1e-5)
    assert fit.groups.sizes.equals(want.groups.sizes)


@pytest.mark.filterwarnings("ignore::clusterglm.errors.ClusterGLMWarning")
def test_millions_of_people_need_no_rows_of_their_own(table):
    many = table.assign(yes=table.yes * 10**7, no=table.no * 10**7)
    fit = cg.glm("cbind(yes, no) ~ tree(a, b)", many, "binomial")
    assert fit.groups.grown_on == approx((many.yes + many.no).sum() / 2, rel=1e-3)
    with pytest.raises(cg.ClusterGLMError, match="trials or weights"):
        cg.glm("cbind(yes, no) ~ hclust(a, b, k=3)", many, "binomial")


@pytest.mark.parametrize(
    "term, message",
    [
        ("kmeans(age, abs(y), k=2)", "learned from 'y'"),
        ("tree(y)", "learned from 'y'"),
        ("kmeans(age, 3)", r"kmeans\(a, b, k=3\)"),
        ("hclust(age)", "k= or height="),
        ("kmeans(age, k=2, start=3)", "Did you mean 'starts'"),
        ("tree(age, k=2)", "no option k="),
        ("kmeans(k=2)", "no variables"),
    ],
)
def test_refusals(people, term, message):
    with pytest.raises(cg.ClusterGLMError, match=message):
        cg.lm(f"y ~ {term}", people(0))


@pytest.mark.parametrize("term", ["kmeans(a, b, k=3)", "tree(a, b)", "segment"])
def test_a_model_warns_once_of_far_inputs_to_its_groups(blobs, term, tmp_path):
    segment = cg.kmeans("~ a + b", blobs, 3)  # noqa: F841
    blobs["y"] = blobs.a + blobs.c
    fit, new = cg.lm(f"y ~ {term}", blobs), blobs[:5].assign(a=[1, 99, 2, 3, np.nan])
    fit.save(tmp_path / "fit.json")
    for score in (fit.predict, fit.augment, fit.assess, cg.load(tmp_path / "fit.json").predict):
        with pytest.warns(cg.ClusterGLMWarning, match="'a' lie far outside.* such as 99") as said:
            score(new)
        assert len(said) == 1
