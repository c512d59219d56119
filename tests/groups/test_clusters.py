import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from clusterglm.errors import ClusterGLMWarning
from clusterglm.groups import choose_k, hclust, kmeans, kmedians, knn, lloyd, mixture, spectral

SIZES = "~ Sepal.Length + Sepal.Width + Petal.Length + Petal.Width"


def z_scores(frame):
    return ((frame - frame.mean()) / frame.std()).to_numpy()


def test_kmeans_finds_the_optimum_that_r_finds(r, swiss, same_partition):
    for want in r["kmeans"]:
        groups = kmeans("~ .", swiss, want["k"])
        assert groups.wss == approx(want["wss"], rel=1e-10)
        assert same_partition(groups.labels, want["labels"])


@pytest.mark.parametrize("large", [False, True])
def test_kmeans_ends_at_a_fixed_point_as_good_as_scikit_learns(monkeypatch, large):
    if large:
        monkeypatch.setattr(lloyd, "LARGE", 1_000)
        monkeypatch.setattr(lloyd, "SAMPLE", 400)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(6_000, 3)), columns=list("abc"))
    groups = kmeans("~ .", frame, 5, standardize=False)
    np.testing.assert_allclose(groups.centers, frame.groupby(groups.labels, observed=True).mean())
    assert list(cdist(frame, groups.centers).argmin(axis=1) + 1) == list(groups.labels)
    assert groups.wss < 1.005 * KMeans(5, n_init=10, random_state=0).fit(frame).inertia_


def test_kmeans_on_many_rows_finds_a_cluster_of_three():
    x = np.random.default_rng(0).normal(size=60_000)
    x[:30_000] += 10
    x[:3] = 1_000
    with pytest.warns(ClusterGLMWarning, match="hold only 3 row"):
        assert list(kmeans("~ x", {"x": x}, 3, starts=1).sizes) == [30_000, 29_997, 3]


def test_kmeans_on_many_rows_with_few_distinct_ones():
    x = np.resize([0.0, 1.0, 5.0], 60_000)
    x[-1] = 2
    with pytest.warns(ClusterGLMWarning, match="hold only 1 row"):
        assert list(kmeans("~ x", {"x": x}, 4, starts=1).sizes) == [20_000, 20_000, 19_999, 1]


def test_weights_multiply_z_scores(swiss):
    weighted = kmeans("~ Fertility + Catholic", swiss, 3, weights={"Fertility": 2.5})
    by_hand = pd.DataFrame(
        z_scores(swiss[["Fertility", "Catholic"]]) * [2.5, 1], columns=["a", "b"]
    )
    plain = kmeans("~ a + b", by_hand, 3, standardize=False)
    assert list(weighted.labels) == list(plain.labels) and weighted.wss == approx(plain.wss)


def test_kmedians_is_a_fixed_point_under_manhattan_distance(swiss):
    groups = kmedians("~ .", swiss, 3, standardize=False)
    np.testing.assert_allclose(groups.centers, swiss.groupby(groups.labels, observed=True).median())
    new = swiss.mean() + swiss.std() * pd.DataFrame(
        np.random.default_rng(0).normal(size=(300, 6)), columns=swiss.columns
    )
    nearest = cdist(new, groups.centers, "cityblock").argmin(axis=1) + 1
    with pytest.warns(ClusterGLMWarning, match="far outside"):
        assert list(groups.assign(new)) == list(nearest)
    assert list(nearest) != list(cdist(new, groups.centers).argmin(axis=1) + 1)


def test_an_outlier_takes_a_mean_but_not_a_median():
    rows = {"x": [*np.linspace(0, 1, 30), *np.linspace(10, 11, 30), 100]}
    with pytest.warns(ClusterGLMWarning, match="hold only 1 row"):
        assert list(kmeans("~ x", rows, 2).sizes) == [60, 1]
    assert list(kmedians("~ x", rows, 2).sizes) == [31, 30]


@pytest.mark.parametrize("case", range(10))
def test_hierarchies_equal_rs(r, swiss, same_partition, case):
    want = r["hierarchies"][case]
    options = {"linkage": want["linkage"], "metric": want["metric"]}
    groups = hclust("~ .", swiss, 4, **options)
    np.testing.assert_allclose(groups.heights, want["heights"], rtol=1e-9)
    assert same_partition(groups.labels, want["four"])
    assert same_partition(
        hclust("~ .", swiss, height=want["height"], **options).labels, want["at_height"]
    )

    new = swiss + np.random.default_rng(case).normal(size=swiss.shape) * swiss.std().to_numpy()
    metric = want["metric"].replace("manhattan", "cityblock")
    nearest = cdist((new - swiss.mean()) / swiss.std(), z_scores(swiss), metric).argmin(axis=1)
    with pytest.warns(ClusterGLMWarning, match="far outside"):
        assert list(groups.assign(new)) == list(groups.labels[nearest])


def test_tied_heights_still_give_k_clusters():
    rows = {"x": range(8)}
    options = {"linkage": "single", "standardize": False}
    assert [len(hclust("~ x", rows, k, **options).levels) for k in (1, 3, 8)] == [1, 3, 8]
    assert [len(hclust("~ x", rows, height=h, **options).levels) for h in (0, 1)] == [8, 1]


def test_mixture_agrees_with_scikit_learn(iris, same_partition):
    groups, values = mixture(SIZES, iris, 3), iris.iloc[:, :4]
    peer = GaussianMixture(3, n_init=5, tol=1e-10, max_iter=999, random_state=0).fit(values)
    assert same_partition(groups.labels, peer.predict(values))
    ours = groups.probabilities(iris)
    np.testing.assert_allclose(np.sort(ours), np.sort(peer.predict_proba(values)), atol=2e-3)
    assert list(ours.idxmax(axis=1)) == list(groups.labels)

    parts = zip(peer.weights_, peer.means_, peer.covariances_, strict=True)
    marginal = [
        w * multivariate_normal(m[:2], c[:2, :2]).pdf(values.iloc[:, :2]) for w, m, c in parts
    ]
    sepals = iris.assign(**{"Petal.Length": np.nan, "Petal.Width": np.nan})
    assert same_partition(groups.assign(sepals, missing="partial"), np.argmax(marginal, axis=0))
    assert groups.probabilities(sepals).isna().all(axis=None)


def test_spectral_follows_chains_that_touch(same_partition):
    from sklearn.datasets import make_moons

    xy, moon = make_moons(400, noise=0.075, random_state=1)
    assert same_partition(spectral("~ .", pd.DataFrame(xy, columns=["x", "y"]), 2).labels, moon)


def test_spectral_joins_spare_pieces_across_the_narrowest_gap():
    x = np.concatenate([start + np.linspace(0, 1, 30) for start in (0, 50, 5, 56)])
    assert list(spectral("~ x", {"x": x}, 2).labels) == list(np.repeat([1, 2, 1, 2], 30))


def test_knn_agrees_with_r_where_the_vote_is_not_tied(r, iris):
    groups = knn("Species ~ .", iris[::2], 5)
    decided = np.array(r["knn"]["share"]) > 0.5
    assert decided.sum() > 70
    assert list(groups.assign(iris[1::2])[decided]) == list(np.array(r["knn"]["labels"])[decided])
    assert list(groups.labels) == list(iris.Species[::2])


def test_knn_lets_all_equally_near_rows_vote():
    ring = [(3, 4), (4, 3), (-3, 4), (-4, 3), (3, -4), (4, -3), (5, 0), (0, 5), (9, 9)]
    for shift in range(3):
        frame = pd.DataFrame(ring, columns=["x", "y"]).assign(
            g=[*np.roll([7] * 3 + [8] * 5, shift), 7]
        )
        groups = knn("g ~ x + y", frame, 1, standardize=False)
        assert list(groups.assign({"x": [0], "y": [0]})) == [8]


def test_knn_counts_copies_and_breaks_a_tie_by_the_nearest():
    rows = {"g": ["a", "b", "b", None, "a"], "x": [0, 3, 3, 1, 50]}
    votes = [knn("g ~ x", rows, k).assign({"x": [1]}).iloc[0] for k in (1, 2, 3, 4)]
    assert votes == ["a", "b", "b", "a"]
    for labels in (["a", "b"], ["b", "a"]):
        assert list(knn("g ~ x", {"g": labels, "x": [0, 2]}, 1).assign({"x": [1]})) == ["a"]


def test_choose_k_equals_r(r, swiss):
    table = choose_k("~ .", swiss, range(1, 5)).to_frame()
    assert list(table["wss"]) == approx([46 * 6, *(want["wss"] for want in r["kmeans"])])
    assert list(table["silhouette"][1:]) == approx([want["silhouette"] for want in r["kmeans"]])
    assert np.isnan(table["silhouette"][0])


def test_choose_k_finds_planted_clusters_from_a_sample(monkeypatch):
    monkeypatch.setattr("clusterglm.groups.choosing.SILHOUETTE_ROWS", 100)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(12 * np.eye(4)[rng.integers(4, size=400)] + rng.normal(size=(400, 4)))
    table = choose_k("~ .", frame, starts=2)
    assert (table.best, table.elbow) == (4, 4) and "a random 100 rows" in str(table)
    assert table.to_frame()["wss"][6] == approx(kmeans("~ .", frame, 7, starts=2).wss)


def test_choose_k_says_when_there_is_nothing_to_find():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 8)))
    assert "no real clusters" in choose_k("~ .", noise, [2, 3], starts=2).notes[0]


@pytest.mark.parametrize("method", [kmeans, kmedians, hclust])
def test_clusters_of_equal_size_are_numbered_alike_in_any_row_order(method):
    rows = pd.DataFrame({"x": [20, 21, 1, 2, 10, 11, 40, 41, 42]})
    for order in (rows, rows[::-1]):
        assert method("~ x", order, k=4).labels.sort_index().tolist() == [4, 4, 2, 2, 3, 3, 1, 1, 1]
