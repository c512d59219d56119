import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx
from sklearn.metrics import adjusted_rand_score

from clusterglm.errors import ClusterGLMWarning
from clusterglm.groups import choose_k, hclust, kmeans, knn, tree

PETALS = "~ Petal.Length + Petal.Width"


@pytest.fixture
def ax():
    return Figure().subplots()


def test_profile_equals_a_groupby(iris):
    iris.loc[:4, "Sepal.Width"] = np.nan
    groups = kmeans(PETALS, iris, 3)
    profile = groups.profile(".")
    table = profile.to_frame().set_index("variable")
    for name in iris.columns[:4]:
        want = iris[name].groupby(groups.labels, observed=True).agg(["count", "mean", "std"])
        np.testing.assert_allclose(table.loc[name, ["n", "mean", "sd"]], want)
    for species, shares in pd.crosstab(groups.labels, iris.Species, normalize="index").items():
        assert list(table.loc[f"Species = {species}", "mean"]) == approx(list(shares))
    assert len(table) == 7 * 3 and "left out of 'Sepal.Width'." in str(profile)
    assert "1.462 (0.174)" in str(profile) and "100.0%" in profile.to_markdown()
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(profile.to_csv())), profile.to_frame())


def test_a_group_of_one_has_no_sd_and_any_name_is_allowed():
    groups = kmeans("~ n + group", {"n": [1, 2, 30], "group": [1, 2, 9]}, 2)
    assert list(groups.profile().to_frame()["sd"].isna()) == [False, True] * 2
    assert str(groups).splitlines()[5].split() == ["2", "1", "30.0", "9.0"]


def test_comparison_of_a_reweighting(swiss):
    before = kmeans("~ Fertility + Catholic", swiss, 3)
    after = kmeans("~ Fertility + Catholic + Education", swiss, 2, weights={"Education": 4})
    comparison = before.compare(after)
    table = comparison.to_frame().set_index("variable")
    assert list(table.index) == ["Fertility", "Catholic", "Education"]
    for side, groups in (("before", before), ("after", after)):
        by_group = swiss[table.index].groupby(groups.labels, observed=True)
        assert list(table[f"range_{side}"]) == approx(
            list(np.ptp(by_group.mean().to_numpy(), axis=0))
        )
        assert list(table[f"sd_{side}"]) == approx(list(by_group.std().mean()))
    assert list(table.sd_change) == approx(
        list(100 * (table.sd_after - table.sd_before) / table.sd_before)
    )
    counts = comparison.crosstab.to_frame().set_index("group")
    np.testing.assert_array_equal(
        counts, pd.crosstab(before.labels.to_numpy(), after.labels.to_numpy())
    )
    assert comparison.agreement == pytest.approx(adjusted_rand_score(before.labels, after.labels))
    assert comparison.agreement < 0.5 and before.compare(before).agreement == 1


def test_scatter_draws_each_row_and_each_mean(iris, ax):
    groups = kmeans(PETALS, iris, 3)
    assert groups.plot(ax=ax) is ax and ax.get_ylabel() == "Petal.Width"
    assert [len(points.get_offsets()) for points in ax.collections[::2]] == list(groups.sizes)
    np.testing.assert_allclose([c.get_offsets()[0] for c in ax.collections[1::2]], groups.centers)


def test_scatter_of_many_variables_uses_principal_components(iris, ax):
    knn("Species ~ .", iris).plot(ax=ax)
    assert ax.get_xlabel() == "Principal component 1 (73% of variance)"


def test_distributions_mark_each_median(iris, ax):
    groups = kmeans(PETALS, iris, 3)
    groups.plot("distributions", "Sepal.Width", ax=ax)
    medians = [
        line.get_ydata()[0]
        for line in ax.lines
        if line.get_color() == "black" and line.get_marker() != "."
    ]
    assert medians == approx(
        list(iris["Sepal.Width"].groupby(groups.labels, observed=True).median())
    )


def test_dendrogram_is_cut_between_the_right_merges(swiss, ax):
    groups = hclust("~ .", swiss.rename(index="row {}".format), 4)
    groups.plot(ax=ax)
    assert groups.heights[-4] < ax.lines[-1].get_ydata()[0] < groups.heights[-3]
    drawn = groups.labels[[label.get_text() for label in ax.get_xticklabels()]]
    assert len(drawn) == 47 and np.count_nonzero(np.diff(drawn.cat.codes)) == 3


def test_a_long_chain_of_merges_is_folded(ax):
    with pytest.warns(ClusterGLMWarning, match="hold only 1 row"):
        hclust("~ x", {"x": np.arange(3_000) ** 2}, 2, linkage="single").plot(ax=ax)
    assert sum(int(label.get_text()) for label in ax.get_xticklabels()) == 3_000


def test_elbow_draws_the_table(swiss, ax):
    table = choose_k("~ .", swiss, range(1, 5), starts=2)
    assert list(table.plot(ax=ax).lines[0].get_ydata()) == list(table.to_frame()["wss"])


def test_tree_drawing_names_every_leaf(people, ax):
    tree("y ~ age + sex", people(0)).plot(ax=ax)
    texts = [text.get_text().partition("\n")[0] for text in ax.texts]
    assert {"Group 1", "Group 2", "Group 3", "age< 50.5", "sex=M"} <= set(texts)


def test_users_text_stays_text():
    frame = pd.DataFrame(
        {r"$\bad$": [1, 2, 8, 9], "x": [1, 3, 2, 4]}, index=[r"$\x$", "b", "c", "d"]
    )
    labelled = knn("g ~ .", frame.assign(g=["_a", "_a", r"$\y$<i>", r"$\y$<i>"]), 1)
    for groups in (labelled, hclust("~ .", frame, 2), tree("x ~ .", frame, min_leaf=1)):
        for kind in (None, "distributions"):
            groups.plot(kind, ax=Figure().subplots()).figure.savefig(io.BytesIO(), dpi=20)
    legend = labelled.plot(ax=Figure().subplots()).get_legend()
    assert " _a" in [text.get_text() for text in legend.get_texts()]
    assert "<i>" not in labelled._repr_html_() + labelled.profile().to_html()


def test_a_profile_of_everything_passes_over_dates(iris):
    dated = kmeans("~ Petal.Width", iris.assign(day=pd.Timestamp("2024-01-31")), 2)
    assert str(dated.profile(".")) == str(kmeans("~ Petal.Width", iris, 2).profile("."))


def test_quartiles_of_whole_numbers_have_no_trailing_zeros():
    groups = kmeans("~ x", {"x": [1, 2, 3, 4, 5, 21, 22, 23, 24]}, 2)
    assert "3.00 (2.00, 4.00)" in str(groups.profile(statistic="median"))  # beside 21.75
    groups = kmeans("~ x", {"x": [1, 2, 2, 3, 3, 21, 21, 22, 22]}, 2)
    assert " 2.0 (2.0, 3.0)" in str(groups.profile(statistic="median"))  # beside 21.5
