"""Are the clusters real? Stability, the gap statistic, the elbow, distances and warnings."""

import warnings

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_samples

import clusterglm as cg
from clusterglm.groups.gap import chosen_k
from clusterglm.groups.stability import jaccards


def test_each_resample_scores_as_in_clusterboot(segments, survey):
    want, groups = segments["stability"], cg.hclust("~ .", survey, 4)
    points, labels = groups._training.points(groups._rule)[0], np.array(want["labels"]) - 1
    for drawn, scores in zip(want["drawn"], want["jaccards"], strict=True):
        assert jaccards(groups._training.search, points, {4: labels}, np.array(drawn), 0)[
            4
        ] == approx(scores)
    theirs = (
        pd.Series(np.array(want["means"])[labels]).groupby(groups.labels.dropna().array).first()
    )
    # A score's standard deviation is under 0.25, so this is three standard errors.
    assert groups.stability(400).to_frame()["jaccard"].tolist() == approx(
        theirs.tolist(), abs=0.045
    )


def test_stability_of_many_rows_tells_clusters_from_slices(blobs):
    rng = np.random.default_rng(0)
    many = blobs.sample(12_000, replace=True, random_state=0) + rng.normal(size=(12_000, 4)) / 3
    assert set(cg.kmeans("~ a + b", many, 3).stability(5).to_frame()["reading"]) == {
        "highly stable"
    }
    cloud = pd.DataFrame(rng.normal(size=(12_000, 4)))
    assert cg.kmeans("~ .", cloud, 3).stability(10).to_frame()["jaccard"].max() < 0.75


def test_the_gap_is_that_of_clusgap(segments):
    iris, want = segments["data"]["iris"], segments["gap"]
    table = cg.choose_k(
        "~ . - Species", iris, range(1, 6), method="hclust", resamples=150
    ).to_frame()
    assert table["gap"].tolist() == approx(want["gap"], abs=0.02)
    assert table["gap_se"].tolist() == approx(want["se"], rel=0.2)


@pytest.mark.parametrize("method", ["kmeans", "kmedians", "hclust", "mixture", "spectral"])
def test_every_method_finds_three_clusters_or_one(blobs, method):
    options = {"method": method, "resamples": 8, "starts": 4}
    three = cg.choose_k("~ a + b", blobs, range(1, 5), **options)
    assert (three.gap_k, three.best, three.elbow) == (3, 3, 3)
    assert three.to_frame()["stability"][2] > 0.95 and three.plot("gap").lines
    one = cg.choose_k("~ c + d", blobs, range(1, 5), **options)
    assert one.gap_k == 1 and "one cloud" in str(one)
    assert (three.bic_k, one.bic_k) == ((3, 1) if method == "mixture" else (None, None))


def test_independent_answers_are_one_cloud():
    answers = pd.DataFrame(np.random.default_rng(0).choice(list("xyz"), (300, 5)))
    assert cg.choose_k("~ .", answers, range(2, 6)).gap_k == 1


def test_correlated_ratings_are_one_cloud():
    rng = np.random.default_rng(0)
    ratings = (3 + 0.8 * (rng.normal(size=(600, 1)) + rng.normal(size=(600, 6)))).round().clip(1, 5)
    table = cg.choose_k("~ .", pd.DataFrame(ratings), range(1, 5))
    assert table.gap_k == 1 and "one Gaussian cloud" in table.notes[1]


def test_a_pause_in_the_gap_does_not_hide_a_leap():
    gaps, errors = np.array([0, 0.2, 0.19, 1.1, 0.9]), np.full(5, 0.02)
    assert chosen_k(range(1, 6), gaps, errors) == 4


def test_the_elbow_does_not_move_with_the_range(blobs):
    for formula, elbow in {"~ a + b": 3, "~ c + d": None}.items():
        found = {cg.choose_k(formula, blobs, range(1, k), resamples=0).elbow for k in (6, 11, 21)}
        assert found == {elbow}


def test_tiny_clusters_name_their_cause(blobs):
    blobs.loc[:2, "c"] = [900, 2_000, 2_100]
    with pytest.warns(cg.ClusterGLMWarning, match="apart on 'c'. Outliers, skewed"):
        assert "Outliers" in str(cg.kmeans("~ .", blobs, 4))


def test_distances_and_silhouettes(blobs, tmp_path):
    groups = cg.kmeans("~ a + b", blobs, 3)
    x = blobs[["a", "b"]]
    z, centers = ((rows - x.mean()) / x.std() for rows in (x, groups.centers))
    table = groups.distances(blobs)
    assert table[[1, 2, 3]].to_numpy() == approx(cdist(z, centers))
    assert table["silhouette"].to_numpy() == approx(silhouette_samples(z, groups.labels))
    pd.testing.assert_frame_equal(groups.distances(blobs[:2]), table[:2])
    assert groups.distances({"a": [np.nan], "b": [0]}).isna().all(axis=None)
    groups.save(tmp_path / "groups.json")
    with pytest.warns(cg.ClusterGLMWarning, match="among the rows given"):
        pd.testing.assert_frame_equal(cg.load(tmp_path / "groups.json").distances(blobs), table)


@pytest.mark.parametrize("method", ["kmedians", "hclust", "mixture"])
def test_the_nearest_group_is_the_assigned_one(blobs, method):
    groups = getattr(cg, method)("~ a + b + I(a > 4)", blobs[::2], 3)
    nearest = groups.distances(blobs[1::2]).drop(columns="silhouette").idxmin(axis=1)
    assert (nearest == groups.assign(blobs[1::2]).astype(int)).mean() >= (
        0.8 if method == "mixture" else 1
    )


@pytest.mark.parametrize("code", [99, 9, -9])
def test_codes_for_no_answer_are_named(code):
    answers = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (200, 3)), columns=list("pqr"))
    groups = cg.Groups.from_dict(cg.kmeans("~ .", answers, 2, weights={"r": 0}).to_dict())
    with pytest.warns(cg.ClusterGLMWarning, match=f"'q' lie far.* 1 to 5.* 200 row.* {code}"):
        groups.assign(answers.assign(q=code))
    with warnings.catch_warnings(action="error"):
        groups.assign(answers.assign(p=6, r=code))


def test_one_cluster_of_nominal_answers_has_a_gap_of_exactly_zero(survey):
    table = cg.choose_k("~ Fold + Clap + Sex", survey, [1, 2], resamples=5).to_frame()
    assert table.loc[0, ["gap", "gap_se"]].tolist() == [0, 0]
