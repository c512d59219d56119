"""The solutions of learned groups end in the groups' own centres, heights and gains."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.cluster import hierarchy
from sklearn.tree import DecisionTreeClassifier

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


def people(n):
    rng = np.random.default_rng(n)
    data = pd.DataFrame(rng.normal(size=(n, 12)).round(2), columns=list("abcdefghijkl"))
    data["kind"], data["w"] = np.resize(["p", "q", "r"], n), rng.integers(1, 4, n)
    data["gappy"], data["y"] = data["c"].where(data.index != 0), 3 * (data["a"] > 0) + data["b"]
    data["claims"] = rng.poisson(data["w"] * np.exp(data["a"]))
    return data


def results_of(read, groups):
    worked = groups.explain()
    assert len(worked.to_text().splitlines()) <= 150
    read(cg.Groups.from_dict(groups.to_dict()).explain())
    return {label.split(" (last")[0]: values[0] for label, values in read(worked).items()}


CLUSTERINGS = [
    ("~ a + b", {}),
    ("~ a + b", {"standardize": False, "weights": {"a": 2}}),
    ("~ a + kind", {}),
    ("~ a + b", {"row_weights": "w"}),
    ("~ a + gappy", {"missing": "partial"}),
    ("~ a + gappy", {}),
    ("~ " + " + ".join("abcdefghijkl"), {}),
]


@pytest.mark.parametrize("n", [8, 200])
@pytest.mark.parametrize(("formula", "options"), CLUSTERINGS, ids=str)
@pytest.mark.parametrize("method", [cg.kmeans, cg.kmedians, cg.hclust])
def test_clusters(read, method, formula, options, n):
    groups = method(formula, people(n), 3, **options)
    results = results_of(read, groups)
    if method is cg.hclust:
        assert results[f"Height of merge {len(groups.heights):,}"] == approx(
            groups.heights[-1], 6e-4
        )
        return
    assert "No row changes cluster" in str(groups.explain())
    first = next(label for label in results if " to centre " in label).split(" to ")[0]
    distances = {k: v for k, v in results.items() if k.startswith(f"{first} to")}
    assert min(distances, key=distances.get).endswith("centre 1")
    if method is cg.kmeans:
        assert results["Within-cluster sum of squares"] == approx(groups.wss, 6e-4)


def test_a_round_of_kmeans(read):
    results = results_of(read, cg.kmeans("~ x", {"x": [1, 2, 6, 20, 22]}, 2, standardize=False))
    assert [results[f"Mean of x in cluster {k}"] for k in (1, 2)] == [3, 21]
    assert results["Row 1 to centre 2"] == 400 and results["Within-cluster sum of squares"] == 16


@pytest.mark.parametrize("n", [6, 60])
@pytest.mark.parametrize(
    ("linkage", "metric"),
    [("ward", "euclidean"), ("single", "manhattan"), ("complete", "correlation"),
     ("complete", "euclidean"), ("average", "euclidean")],
)  # fmt: skip
def test_merges_are_scipys(read, linkage, metric, n):
    data = people(n)[["a", "b", "c"]]
    groups = cg.hclust("~ .", data, 2, linkage=linkage, metric=metric, standardize=False)
    heights = [v for k, v in results_of(read, groups).items() if k.startswith("Height")]
    oracle = hierarchy.linkage(data, linkage, metric.replace("manhattan", "cityblock"))[:, 2]
    assert len(heights) >= 4 and heights == approx(oracle[-len(heights) :], 6e-4)


@pytest.mark.parametrize("n", [9, 200])
@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ a + b", {}), ("y ~ a + kind", {}), ("y ~ a", {"weights": "w"}), ("exp(y) ~ a", {}),
     ("claims ~ a + offset(log(w))", {}), ("y ~ gappy + b", {"missing": "partial"})],
    ids=str,
)  # fmt: skip
def test_a_split_gains_what_its_nodes_lose(read, formula, options, n):
    tree = cg.tree(formula, people(n), min_leaf=2, **options)
    deviance = tree.nodes.to_frame().set_index("node")["deviance"]
    assert results_of(read, tree)["Gain"] == approx(deviance[1] - deviance[2] - deviance[3], 6e-4)


@pytest.mark.parametrize("weights", [None, "w"])
def test_gini_is_scikit_learns(read, weights):
    data = people(90).assign(label=lambda d: pd.cut(d["y"], 3, labels=list("LMH")).astype(str))
    oracle = DecisionTreeClassifier(max_depth=1, min_samples_leaf=5)
    nodes = oracle.fit(data[["a", "b"]], data["label"], data.get(weights)).tree_
    impurity = nodes.impurity * nodes.weighted_n_node_samples / nodes.weighted_n_node_samples[0]
    tree = cg.tree("label ~ a + b", data, min_leaf=5, weights=weights)
    assert results_of(read, tree)["Gain"] == approx(impurity[0] - impurity[1:].sum(), 6e-4)


def test_other_methods_say_what_they_do(read):
    data = people(90)
    clusters = cg.kmeans("~ a + b + c", data, 2)
    accounts = {
        "EM algorithm": cg.mixture("~ a + kind", data, 2),
        "eigenvectors": cg.spectral("~ a + b", data, 2),
        "nearest labelled": cg.knn("kind ~ a + b", data),
        "highest wins": clusters.typing_tool(items=2),
        "There is one group": cg.tree("y ~ a", data, min_leaf=50),
    }
    for phrase, groups in accounts.items():
        assert not read(groups.explain()) and phrase in " ".join(str(groups.explain()).split())
