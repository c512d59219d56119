"""The same data gives the same result in any row order, and as counts or as repeated rows."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal
from pytest import approx

import clusterglm as cg
from clusterglm.groups import lloyd, silhouettes

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.errors.ClusterGLMWarning")
METHODS = ["kmeans", "kmedians", "hclust", "mixture", "spectral"]


@pytest.fixture(scope="module")
def data():
    """No structure, so every random start ends differently, and many ties and duplicates."""
    rng, row_count = np.random.default_rng(0), 240
    frame = pd.DataFrame(
        {
            "a": rng.integers(0, 14, row_count) / 10,
            "b": rng.integers(0, 9, row_count) / 3,
            "g": rng.choice(list("pqr"), row_count),
            "x": rng.normal(size=row_count),
            "count": rng.integers(1, 4, row_count),
            "survey": rng.choice([0.3, 0.7, 1.1], row_count),
            "event": rng.integers(0, 2, row_count),
        }
    )
    return frame.assign(partial=frame.b.mask(rng.random(row_count) < 0.2))


def shuffle_rows(frame, seed=1):
    return frame.sample(frac=1, random_state=seed).reset_index(drop=True)


def expand_counts(frame):
    return shuffle_rows(frame.loc[frame.index.repeat(frame["count"])])


def assert_same_table(first, second):
    assert_frame_equal(first.to_frame(), second.to_frame(), rtol=1e-9, atol=1e-12)


CASES = [
    *((method, "~ a + b", {}) for method in METHODS),
    *((method, "~ a + g + partial", {"missing": "partial"}) for method in METHODS),
    *((method, "~ a + b", {"row_weights": "survey"}) for method in METHODS),
    *(
        (method, "~ g + a + b", {"metric": "gower"})
        for method in ("kmedians", "hclust", "spectral")
    ),
    *(("hclust", "~ a + b", {"linkage": name}) for name in ("complete", "average", "single")),
    ("hclust", "~ scale(a) + I(b - mean(b))", {"standardize": False}),
]


@pytest.mark.parametrize("method, formula, options", CASES)
def test_clusters_ignore_row_order(data, method, formula, options):
    expected = getattr(cg, method)(formula, data, 4, **options)
    for seed in (1, 2):
        shuffled = data.sample(frac=1, random_state=seed)
        groups = getattr(cg, method)(formula, shuffled.reset_index(drop=True), 4, **options)
        assert groups.labels.tolist() == expected.labels[shuffled.index].tolist()
        assert groups.wss == expected.wss
        midpoints = data.assign(a=data.a + 0.05)
        assert groups.assign(midpoints).equals(expected.assign(midpoints))


@pytest.mark.parametrize("method", METHODS)
def test_counts_match_repeated_rows(data, method):
    counted = getattr(cg, method)("~ a + b", data, 4, row_weights="count")
    repeated = getattr(cg, method)("~ a + b", expand_counts(data), 4)
    assert repeated.assign(data).equals(counted.labels) and repeated.sizes.equals(counted.sizes)
    assert_same_table(counted.stability(2), repeated.stability(2))


def test_declared_order_of_a_nominal_input_does_not_change_the_random_draws(data):
    declared = data.assign(g=pd.Categorical(data.g, list("rpq")))
    first, second = (cg.kmeans("~ x + b + g", rows, 7, starts=1) for rows in (data, declared))
    assert first.labels.equals(second.labels)
    first, second = (cg.lm("x ~ tree(g, a, cp=0)", rows).groups for rows in (data, declared))
    assert first.labels.equals(second.labels)


def test_starts_on_a_sample_ignore_row_order(data, monkeypatch):
    monkeypatch.setattr(lloyd, "LARGE", 100)
    monkeypatch.setattr(lloyd, "SMALL", 10)
    monkeypatch.setattr(lloyd, "SAMPLE", 50)
    first, second = (cg.kmeans("~ a + x", rows, 7, starts=2) for rows in (data, shuffle_rows(data)))
    assert first.assign(data).equals(second.assign(data))


@pytest.mark.parametrize("row_weights", [None, "survey"])
def test_resampling_ignores_row_order(data, monkeypatch, row_weights):
    monkeypatch.setattr(silhouettes, "MOST_MEMBERS", 100)
    monkeypatch.setattr(silhouettes, "SAMPLE", 20)
    tables = data, shuffle_rows(data)
    options = {"row_weights": row_weights, "starts": 2}
    first, second = (cg.kmeans("~ a + b", rows, 4, **options) for rows in tables)
    assert_same_table(first.stability(3), second.stability(3))
    assert_frame_equal(first.distances(data), second.distances(data))
    assert_same_table(
        first.profile("x", statistic="median"), second.profile("x", statistic="median")
    )
    for items, method in [(1, "lda"), (["x", "g"], "svm")]:
        tools = [groups.typing_tool(items, method) for groups in (first, second)]
        assert_same_table(tools[0].confusion, tools[1].confusion)
        assert_same_table(tools[0].coefficients, tools[1].coefficients)
    assert_same_table(
        *(cg.choose_k("~ a + b", rows, [2, 3], resamples=2, **options) for rows in tables)
    )


def test_choose_k_on_counts_matches_repeated_rows(data):
    options = {"k": [2, 3], "resamples": 2, "method": "hclust"}
    counted = cg.choose_k("~ a + b", data, row_weights="count", **options)
    assert_same_table(counted, cg.choose_k("~ a + b", expand_counts(data), **options))


def test_dendrogram_labels_its_leaves_with_their_rows():
    rows = pd.DataFrame({"x": [50, 0, 52, 1, 20]}, index=list("vwxyz"))
    for frame in (rows, rows[::-1]):
        ax = cg.hclust("~ x", frame, 2).plot(ax=Figure().subplots())
        assert [label.get_text() for label in ax.get_xticklabels()] == list("vxzwy")


@pytest.mark.parametrize("response", ["event", "C(count)", "I(count / 10)"])
def test_trees_and_knn_ignore_row_order(data, response):
    tables = data, shuffle_rows(data)
    options = {"cp": 0, "min_leaf": 2, "max_depth": 8, "weights": "survey"}
    first, second = (cg.tree(f"{response} ~ C(a) + g + b", rows, **options) for rows in tables)
    assert first.nodes.to_frame().equals(second.nodes.to_frame())
    first, second = (
        cg.knn(f"{response} ~ a + b", rows, 4, row_weights="survey") for rows in tables
    )
    assert first.assign(data).equals(second.assign(data))


@pytest.mark.parametrize("term", ["tree(a, g, cp=0)", "kmeans(a, b, k=4)", "hclust(a, b, k=4)"])
@pytest.mark.parametrize(
    "response, family",
    [("event", "binomial"), *(("cbind(count, event)", x) for x in ("binomial", "quasibinomial"))],
)
@pytest.mark.parametrize("covariate", ["x", "b"])
def test_terms_ignore_row_order(data, term, response, family, covariate):
    """Rows that are equal in a tree's inputs and response differ in the covariate."""
    formula = f"{response} ~ {term} + {covariate}"
    first, second = (cg.glm(formula, rows, family) for rows in (data, shuffle_rows(data)))
    assert first.coef.tolist() == approx(second.coef.tolist(), abs=1e-7)
    assert first.glance()["deviance"] == approx(second.glance()["deviance"])


def test_nested_models_with_one_tree_term_are_compared_on_the_same_half(data):
    small, large = (
        cg.glm(f"event ~ tree(a, g, cp=0){rest}", data, "binomial") for rest in ("", " + x")
    )
    assert small.groups.rules.to_frame().equals(large.groups.rules.to_frame())
    difference = small.glance()["deviance"] - large.glance()["deviance"]
    assert cg.anova(small, large).to_frame()["statistic"][1] == approx(difference)


@pytest.mark.parametrize(
    "response, family", [("count", "poisson"), ("cbind(count, event)", "binomial")]
)
def test_cross_validation_ignores_row_order_and_unused_columns(data, response, family):
    formulas = {"line": f"{response} ~ log(a + 1) + g", "groups": f"{response} ~ kmeans(b, x, k=3)"}
    other = shuffle_rows(data).assign(aa=np.arange(len(data)))
    first, second = (cg.cross_validate(formulas, rows, family, 3) for rows in (data, other))
    assert_same_table(first.folds, second.folds)


def test_cross_validation_of_counts_matches_repeated_rows(data):
    counted = cg.cross_validate("event ~ a + g", data, "binomial", weights="count")
    repeated = cg.cross_validate("event ~ a + g", expand_counts(data), "binomial")
    assert counted.folds.to_frame()["log_loss"].tolist() == approx(
        repeated.folds.to_frame()["log_loss"].tolist()
    )


@pytest.mark.parametrize("folds", [4, "count"])
def test_lasso_ignores_row_order(data, folds):
    """Rounding alone decides between the two collinear features."""
    tables = data, shuffle_rows(data)
    formula, options = "event ~ a + I(3 * a) + b + x", {"family": "binomial", "folds": folds}
    first, second = (cg.lasso(formula, rows, **options) for rows in tables)
    assert first.cv.to_frame().equals(second.cv.to_frame()) and first.coef.equals(second.coef)
    assert second.predict().tolist() == approx(first.predict(tables[1]).tolist())
    first, second = (
        cg.pretrained_lasso(formula, rows, "g", alphas=[0, 0.5], **options) for rows in tables
    )
    assert first.cv.to_frame().equals(second.cv.to_frame()) and first.coef.equals(second.coef)
