"""Defaults that must not mislead: identifiers in a dot, averaged labels, collapsed mixtures."""

import numpy as np
import pandas as pd
import pytest

import clusterglm as cg


@pytest.mark.parametrize("method", ["kmeans", "kmedians", "hclust", "mixture", "spectral"])
def test_a_dot_leaves_out_identifiers_and_numbered_labels(swiss, method):
    data = swiss.assign(customer_id=np.arange(47) * 7, cluster=np.arange(47) % 4)
    with pytest.warns(cg.ClusterGLMWarning, match="'customer_id' and 'cluster'"):
        groups = getattr(cg, method)("~ .", data, 2)
    assert groups.labels.equals(getattr(cg, method)("~ .", swiss, 2).labels)
    assert groups.columns == tuple(swiss) and "customer_id" in str(groups)


@pytest.mark.parametrize(
    "learn",
    [
        lambda data: cg.choose_k("~ .", data, [2]),
        lambda data: cg.tree("Fertility ~ .", data, min_leaf=5).rules,
        lambda data: cg.knn("I(Fertility > 70) ~ .", data),
        lambda data: cg.lm("Fertility ~ kmeans(., k=2)", data).groups,
        lambda data: cg.lm("Fertility ~ tree(., min_leaf=5)", data).groups.rules,
    ],
)
def test_so_does_every_other_dot(swiss, learn):
    with pytest.warns(cg.ClusterGLMWarning, match="customer_id"):
        learned = learn(swiss.assign(customer_id=swiss.Fertility.rank(method="first")))
    plain = learn(swiss)
    tables = (x.profile() if isinstance(x, cg.Groups) else x for x in (learned, plain))
    pd.testing.assert_frame_equal(*(table.to_frame() for table in tables))


@pytest.mark.filterwarnings("error")
def test_a_column_that_is_named_is_used_or_left_in_silence(swiss):
    data = swiss.assign(id=range(47))
    assert "id" in cg.kmeans("~ . + id", data, 2).columns
    assert "id" not in cg.kmeans("~ . - id", data, 2).columns


def test_a_tree_refuses_to_average_labels(people):
    data = people(0).assign(cluster=lambda d: d.age // 20)
    with pytest.raises(cg.ClusterGLMError, match=r"I\(cluster == 1\)"):
        cg.tree("cluster ~ age", data)
    assert len(cg.tree("I(cluster == 1) ~ age", data).levels) == 2
    assert len(cg.tree("I(cluster) ~ age", data).levels) == 3


def test_a_mixture_of_ratings_falls_back_on_a_shared_covariance():
    rng = np.random.default_rng(0)
    kind = rng.random((600, 1)) < 0.5
    answers = pd.DataFrame(
        (np.where(kind, 5.6, 2.5) + rng.normal(size=(600, 3))).round().clip(1, 5)
    )
    answers = answers.add_prefix("q")
    groups = cg.mixture("~ .", answers, 2)
    assert answers.groupby(groups.labels, observed=True).std().to_numpy().min() > 0.2
    assert max((groups.labels == label).eq(kind[:, 0]).mean() for label in (1, 2)) > 0.97
    assert "share" in str(groups)


def test_a_mixture_that_can_only_collapse_says_so():
    with pytest.raises(cg.ClusterGLMError, match="collapsed"):
        cg.mixture("~ x", {"x": [1, 2, 3] * 30}, 3)


def test_tight_and_collinear_clusters_have_not_collapsed():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(size=200), rng.normal(50, 1e-4, 100)])
    groups = cg.mixture("~ x", {"x": x}, 2)
    assert groups.sizes.tolist() == [200, 100] and "collapsed" not in str(groups)
    assert cg.mixture("~ x + I(2 * x)", {"x": x}, 2).sizes.tolist() == [200, 100]


def test_a_mixture_refuses_weights_that_it_would_ignore(swiss):
    with pytest.raises(cg.ClusterGLMError, match="undo weights="):
        cg.mixture("~ .", swiss, 2, weights={"Catholic": 2})
