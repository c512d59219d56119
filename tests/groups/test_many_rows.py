"""The routes that only large tables take, against SciPy, scikit-learn and plain loops."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.cluster import hierarchy
from scipy.linalg import eigh, subspace_angles
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, squareform
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import kneighbors_graph

import clusterglm as cg
from clusterglm.groups import agglomeration, em, linkage, lloyd, spectral_clusters, ward
from clusterglm.groups.medians import SortedColumns

pytestmark = pytest.mark.filterwarnings("ignore:.*clusters hold only")


def cloud(n, width, spread, k=3, seed=0):
    rng = np.random.default_rng(seed)
    centers = spread * rng.normal(size=(k, width))
    return centers[rng.integers(k, size=n)] + rng.normal(size=(n, width))


def framed(x):
    return pd.DataFrame(x).add_prefix("x")


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("shape", [lambda x: x, np.exp, lambda x: np.vstack([x, x[:20]]) + 1e3])
def test_rounds_of_reciprocal_pairs_give_scipys_ward(monkeypatch, width, shape):
    monkeypatch.setattr(ward, "FEWEST_ROWS", 2)
    x = shape(cloud(700, width, 3))
    merges = linkage.in_order_of_height(ward.reciprocal_merges(x, np.ones(len(x))))
    want = hierarchy.ward(x)
    np.testing.assert_allclose(hierarchy.cophenet(merges), hierarchy.cophenet(want), 1e-7)


def test_a_chain_is_handed_back_and_still_merged(monkeypatch):
    monkeypatch.setattr(ward, "FEWEST_ROWS", 2)
    monkeypatch.setattr(agglomeration, "MAX_SCIPY_LEAVES", 0)
    x = 2.0 ** np.arange(150)[:, None]
    assert ward.reciprocal_merges(x, np.ones(len(x))) is None
    heights = cg.hclust("~ .", framed(x), 2, standardize=False).heights
    np.testing.assert_allclose(heights, hierarchy.ward(x)[:, 2])


@pytest.mark.parametrize("decimals", [0, 9])
@pytest.mark.parametrize("is_counted", [False, True])
def test_medians_by_bands_take_the_plain_steps(decimals, is_counted):
    x = cloud(1_003, 3, 1).round(decimals)
    counts = np.random.default_rng(1).integers(1, 4, len(x)) if is_counted else None
    people, centers = x.repeat(counts if is_counted else 1, axis=0), np.eye(4, 3)
    for _ in range(200):
        codes = cdist(people, centers, "cityblock").argmin(axis=1)
        centers = np.array([np.median(people[codes == code], axis=0) for code in range(4)])
    np.testing.assert_allclose(SortedColumns(x, counts).descend(np.eye(4, 3)), centers)


def test_kmedians_of_many_weighted_rows_ends_on_their_medians():
    frame, weights = framed(cloud(4_000, 2, 1)), np.random.default_rng(1).uniform(1, 2, 4_000)
    groups = cg.kmedians("~ .", frame, 3, starts=2, standardize=False, row_weights=weights)
    assert list(groups.labels) == list(cdist(frame, groups.centers, "cityblock").argmin(1) + 1)
    for label, center in groups.centers.iterrows():
        own = (groups.labels == label).to_numpy()
        want = np.quantile(frame[own], 0.5, 0, method="inverted_cdf", weights=weights[own])
        assert list(center) == approx(want)


def test_leaps_reach_the_top_of_an_overlapping_mixture_in_fewer_steps(monkeypatch):
    x, steps, step = cloud(12_000, 2, 1.2, seed=3), [], em._Steps.step
    monkeypatch.setattr(em._Steps, "step", lambda *given: steps.append(1) or step(*given))
    groups = cg.mixture("~ .", framed(x), 3, starts=1)
    peer = GaussianMixture(3, tol=1e-7, max_iter=5_000, reg_covar=0, random_state=0).fit(x)
    assert groups.log_likelihood >= peer.score(x) * len(x)
    assert len(steps) < peer.n_iter_


@pytest.mark.parametrize(("width", "spread", "pieces"), [(2, 1, 1), (8, 0.5, 1), (8, 9, 2)])
def test_both_eigensolvers_agree_with_a_dense_one(width, spread, pieces):
    links = kneighbors_graph(cloud(900, width, spread, k=2), 10)
    graph = (links + links.T) / 2
    count, parts = connected_components(graph)
    degrees = np.diag(graph.toarray().sum(axis=1))
    want = eigh(degrees - graph.toarray(), degrees, subset_by_index=[0, 4])[1]
    found = spectral_clusters._embed(graph, parts, 5, np.random.default_rng(0).normal(size=900))
    assert count == pieces
    assert max(subspace_angles(found[:, :k], want[:, :k]).max() for k in (3, 5)) < 1e-6


def test_many_pieces_are_joined_by_single_linkage(same_partition):
    x = cloud(400, 2, 3)
    count, parts = connected_components(kneighbors_graph(x, 1), directed=False)
    table = pd.DataFrame(cdist(x, x)).groupby(parts).min().T.groupby(parts).min()
    want = hierarchy.fcluster(hierarchy.single(squareform(table.to_numpy())), 7, "maxclust")
    groups = cg.spectral("~ .", framed(x), 7, neighbors=1, standardize=False)
    assert count > 100 and same_partition(groups.labels, want[parts])


@pytest.mark.parametrize("width", [2, 8])
def test_one_graph_gives_each_k_the_clusters_of_spectral(width):
    frame = framed(cloud(600, width, 1.5))
    table = cg.choose_k("~ .", frame, range(1, 6), method="spectral", resamples=0).to_frame()
    assert list(table["wss"]) == approx([cg.spectral("~ .", frame, k).wss for k in range(1, 6)])


def test_only_starts_that_repeat_every_centre_are_dropped():
    first = np.array([[0.0, 0], [10, 0], [10, 1]])
    again, close_pair_turned = first[::-1] + 0.01, np.array([[0, 0], [10, 0], [10.4, 1]])
    kept = lloyd._unlike([first, again, close_pair_turned])
    np.testing.assert_array_equal(kept, [first, close_pair_turned])


def test_kmeans_of_many_overlapping_rows_ends_at_rest_and_as_low_as_scikit_learn():
    x = cloud(30_000, 3, 0.5, k=4)
    groups = cg.kmeans("~ .", framed(x), 4, standardize=False)
    assert list(groups.labels) == list(cdist(x, groups.centers).argmin(axis=1) + 1)
    assert groups.wss <= KMeans(4, n_init=10, random_state=0).fit(x).inertia_
