"""Nominal and ordered inputs, Gower's distance, incomplete rows and weights, in every method."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, stats

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
NUMBERS = "~ Wr.Hnd + Pulse + Height + Age"
SEARCHES = [
    ("kmeans", {}),
    ("kmedians", {}),
    ("kmedians", {"metric": "gower"}),
    ("hclust", {}),
    ("hclust", {"metric": "gower"}),
    ("mixture", {}),
    ("spectral", {}),
    ("spectral", {"metric": "gower"}),
]


def test_gower_is_daisy(segments, survey):
    want, options = segments["gower"], {"metric": "gower", "missing": "partial"}
    groups = cg.hclust("~ .", survey, 3, **options)
    points = groups._rule.points(cg.data.as_data(survey))[:15]
    assert groups._rule.space.between(points, points) == approx(np.array(want["first"]))
    assert groups.heights == approx(want["heights"])
    weighted = cg.hclust(
        "~ .", survey, 3, linkage="complete", weights=want["multipliers"], **options
    )
    assert weighted.heights == approx(want["weighted"])
    three = cg.hclust("~ .", survey, 3, linkage="complete", **options)
    assert three.distances()["silhouette"].tolist() == approx(want["silhouettes"])


def test_a_nominal_input_counts_as_one_and_an_ordered_one_by_rank(segments, survey):
    assert cg.hclust("~ .", survey, 3).heights == approx(segments["mixed"]["ward"])
    assert cg.kmeans("~ .", survey, 3, starts=100).wss == approx(segments["mixed"]["wss"])


def test_incomplete_rows_are_as_far_apart_as_in_dist(segments, survey):
    groups = cg.hclust(NUMBERS, survey, 3, missing="partial")
    assert groups.heights == approx(segments["mixed"]["incomplete"])


@pytest.mark.parametrize("linkage", ["average", "ward"])
def test_survey_weights_are_hclusts_members(segments, survey, linkage):
    options = {"row_weights": 50 * np.array(segments["mixed"]["shares"]), "standardize": False}
    groups = cg.hclust(NUMBERS, survey.dropna(), 3, linkage=linkage, **options)
    assert groups.heights == approx(segments["mixed"][f"weighted_{linkage}"])
    assert groups.sizes.sum() == approx(len(survey.dropna())) and groups.plot().lines


@pytest.mark.parametrize("method, options", SEARCHES)
def test_every_method_keeps_incomplete_weighted_rows(survey, method, options, tmp_path):
    data = survey.assign(w=0.5 + np.arange(len(survey)) % 3)
    groups = getattr(cg, method)("~ .", data, 3, missing="partial", row_weights="w", **options)
    assert "w" not in groups.columns and groups.labels.notna().all()
    by_group = data.groupby(groups.labels)
    assert groups.sizes.tolist() == approx((by_group["w"].sum() / data.w.mean()).tolist())
    heights = groups.profile().to_frame().query("variable == 'Height'")["mean"]
    weighted = (data.w * data.Height).groupby(groups.labels).sum()
    assert heights.tolist() == approx(
        (weighted / data.w[data.Height.notna()].groupby(groups.labels).sum()).tolist()
    )
    groups.save(tmp_path / "groups.json")
    loaded = cg.load(tmp_path / "groups.json")
    assert loaded.assign(data[::-1])[::-1].equals(groups.labels) and str(loaded) == str(groups)
    assert str(loaded.profile(statistic="median")) == str(groups.profile(statistic="median"))
    assert loaded.assign(data, "skip").isna().equals(survey.isna().any(axis=1))
    assert groups.stability(2).to_frame()["jaccard"].between(0, 1).all()


@pytest.mark.parametrize("method, options", SEARCHES)
def test_whole_weights_are_repeated_rows(blobs, method, options):
    data = blobs.assign(side=np.where(blobs.a > 4, "east", "west"), w=np.arange(300) % 4)
    data.loc[::7, "b"] = np.nan
    formula, learn = "~ a + b + side" if method == "mixture" else "~ a + b", getattr(cg, method)
    weighted = learn(formula, data, 3, row_weights="w", missing="partial", **options)
    repeated = learn(formula, data.loc[data.index.repeat(data.w)], 3, missing="partial", **options)
    for statistic in ("mean", "median"):
        one, other = (x.profile(statistic=statistic).to_frame() for x in (weighted, repeated))
        pd.testing.assert_frame_equal(one, other)


def test_incomplete_k_means_is_a_fixed_point(survey):
    groups = cg.kmeans(NUMBERS, survey, 3, missing="partial", standardize=False)
    x = survey[groups.centers.columns]
    assert groups.centers.to_numpy() == approx(x.groupby(groups.labels).mean().to_numpy())
    squares = pd.DataFrame({k: ((x - at) ** 2).sum(axis=1) for k, at in groups.centers.iterrows()})
    assert squares.idxmin(axis=1).tolist() == groups.labels.tolist()
    assert groups.wss == approx(squares.min(axis=1).sum())


def test_centres_are_in_the_users_levels_and_units(survey):
    groups = cg.kmedians("~ log(Age) + Fold + Exer", survey, 2)
    by_group, centers = survey.groupby(groups.labels), groups.centers
    assert centers["Age"].tolist() == approx(by_group["Age"].median().tolist())
    assert centers["Fold"].tolist() == by_group["Fold"].agg(lambda x: x.mode()[0]).tolist()
    middle = by_group["Exer"].agg(lambda x: x.sort_values().iloc[(len(x) - 1) // 2])
    assert centers["Exer"].tolist() == middle.tolist()
    assert "log(" not in str(groups) + str(groups.profile()) and "Median" in str(groups.profile())


def test_bic_is_that_of_flexmix_and_mclust(segments):
    births, want = segments["data"]["births"], segments["mixtures"]
    formula = "~ C(low) + C(smoke) + C(ht) + C(ui) + I(race == 1) + I(ftv > 0)"
    assert cg.mixture(formula, births, 2).bic == approx(want["classes"], abs=0.01)
    assert cg.mixture("~ . - Species", segments["data"]["iris"], 2).bic == approx(
        want["gaussian"], abs=0.01
    )


def test_a_mixture_maximises_the_likelihood_of_incomplete_rows(survey):
    rows = survey[["Height", "Wr.Hnd", "Sex"]].copy()
    rows.loc[::5, "Wr.Hnd"] = np.nan
    groups = cg.mixture("~ .", rows, 1, missing="partial")
    x = rows[["Height", "Wr.Hnd"]].to_numpy()
    both = ~np.isnan(x).any(axis=1)

    def loss(p):
        sd, r = np.exp(p[2:4]), np.tanh(p[4])
        joint = stats.multivariate_normal(p[:2], np.outer(sd, sd) * [[1, r], [r, 1]])
        return -joint.logpdf(x[both]).sum() - np.nansum(stats.norm(p[:2], sd).logpdf(x[~both]))

    sexes = rows.Sex.value_counts()
    best = sexes @ np.log(sexes / sexes.sum()) - optimize.minimize(loss, [172, 18, 2, 0.6, 0.5]).fun
    assert groups.log_likelihood == approx(best, abs=1e-3)
    assert groups.bic == approx(6 * np.log(groups.sizes.sum()) - 2 * best, abs=1e-2)


def test_knn_votes_by_weight_among_mixed_inputs():
    known = {"label": list("aab"), "x": [0, 1, 2], "plan": list("ppp"), "w": [1, 1, 3]}
    new = {"x": [1.1], "plan": ["p"]}
    assert cg.knn("label ~ x + plan", known, 3, metric="gower").assign(new).tolist() == ["a"]
    assert cg.knn("label ~ .", known, 3, row_weights="w").assign(new).tolist() == ["b"]


def test_a_model_predicts_incomplete_rows_if_its_clusters_learned_from_them(survey):
    fit = cg.lm("Age ~ kmeans(Sex, Height, Exer, k=2, missing='partial')", survey)
    assert fit.glance()["nobs"] == 237
    want = survey.Age.groupby(fit.groups.labels).transform("mean")
    assert fit.predict(survey).tolist() == approx(want.tolist())


@pytest.mark.parametrize("case", range(8))
def test_trees_of_classes_weights_and_exposure_equal_rparts(segments, case):
    want = segments["trees"][case]
    grown = cg.tree(
        want["formula"], segments["data"][want["data"]], weights=want["weights"], **want["options"]
    )
    nodes = grown.nodes.to_frame()
    assert nodes["node"].tolist() == want["node"] and len(nodes) > 3
    assert nodes["n"].tolist() == want["n"] and nodes["deviance"].tolist() == approx(
        want["deviance"]
    )
    assert nodes["class" if "class" in nodes else "mean"].tolist() == approx(want["outcome"])


def test_a_class_tree_predicts_after_saving(iris, tmp_path):
    grown = cg.tree("Species ~ .", iris)
    grown.save(tmp_path / "tree.json")
    loaded = cg.load(tmp_path / "tree.json")
    assert str(loaded) == str(grown) and "setosa (100%)" in str(loaded)
    assert (loaded.predict(iris) == iris.Species).sum() == 150 - grown.wss == 144


def test_a_tree_grows_on_incomplete_and_counted_rows(segments, survey):
    grown = cg.tree("Wr.Hnd ~ Height + Pulse", survey, max_depth=1, min_leaf=10, missing="partial")
    assert grown.rules.to_frame()["rule"][0] == f"Height < {segments['incomplete_cut']:g}"
    assert grown.grown_on == len(
        survey.dropna(subset="Wr.Hnd").dropna(subset=["Height", "Pulse"], how="all")
    )
    assert grown.sizes.tolist() == grown.rules.to_frame()["n"].tolist()
    times = np.arange(len(survey)) % 3
    counted = cg.tree("Exer ~ .", survey, row_weights=times).nodes.to_frame()
    repeated = cg.tree("Exer ~ .", survey.loc[survey.index.repeat(times)]).nodes.to_frame()
    pd.testing.assert_frame_equal(counted, repeated)


@pytest.mark.parametrize("method", ["hclust", "spectral"])
def test_a_row_with_few_answers_gets_its_own_label_back(method):
    rng = np.random.default_rng(0)
    answers = pd.DataFrame(rng.integers(1, 6, (150, 5))).mask(rng.random((150, 5)) < 0.4)
    answers = answers.dropna(how="all").drop_duplicates()
    groups = getattr(cg, method)("~ .", answers, 4, missing="partial")
    assert groups.assign(answers).equals(groups.labels)


@pytest.mark.parametrize("method", ["kmeans", "kmedians", "hclust", "spectral"])
@pytest.mark.parametrize("n", [4, 7])
def test_a_few_rows_with_a_gap(method, n):
    rows = pd.DataFrame({"a": [1, 20, 2, 21, 3, 22, 4], "b": [1, 20, np.nan, 22, 2, 21, 3]})[:n]
    groups = getattr(cg, method)("~ a + b", rows, 2, missing="partial")
    assert groups.labels.tolist() == [1, 2, 1, 2, 1, 2, 1][:n]
