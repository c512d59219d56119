"""Naming, describing and typing segments."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx
from scipy.special import softmax
from sklearn.metrics import adjusted_rand_score

import clusterglm as cg

NAMES = ["Home", "East", "North"]


def points_by_hand(tool, row):
    """What a colleague would do with the table of coefficients."""
    table = pd.read_csv(io.StringIO(tool.coefficients.to_csv()), keep_default_na=False)
    total = 0
    for _, (item, answer, *points) in table.iterrows():
        if item == "(start)":
            times = 1
        elif pd.isna(row[item]):
            times = answer == "(missing)"
        else:
            times = row[item] if answer == "× value" else answer == str(row[item])
        total = total + times * np.array(points)
    return total


def test_names_carry_into_models_plots_and_files(blobs, tmp_path):
    segment = cg.hclust("~ a + b", blobs, 3).rename(dict(zip([1, 2, 3], NAMES, strict=True)))
    cg.lm("c ~ segment", blobs).save(tmp_path / "fit.json")
    fit = cg.load(tmp_path / "fit.json")
    means = cg.contrasts.means(fit).to_frame()
    assert means["group"].tolist() == NAMES == list(fit.groups.levels)
    assert means["estimate"].tolist() == approx(blobs.c.groupby(segment.labels).mean().tolist())
    assert fit.predict({"a": [8], "b": [0]})[0] == approx(means["estimate"][1])
    for kind in ("dendrogram", "scatter"):
        legend = segment.plot(kind, ax=Figure().subplots()).get_legend()
        assert [text.get_text().strip() for text in legend.get_texts()][:3] == NAMES
    with pytest.raises(cg.ClusterGLMError, match="also in the response"):
        cg.lm("a ~ segment", blobs)


def test_totals_medians_and_a_new_wave(survey):
    first, new = survey[:150], survey[150:]
    groups = cg.kmeans("~ Wr.Hnd + Height + Exer", first, 2, missing="partial")
    profile = groups.profile("Pulse", data=new, statistic="median")
    table = profile.to_frame().query("variable == 'Pulse'")
    for suffix, rows in {"": new, "_first": first}.items():
        by_group = rows.Pulse.groupby(groups.assign(rows))
        assert table[f"median{suffix}"].tolist() == by_group.median().tolist()
        assert table[f"upper_quartile{suffix}"].tolist() == by_group.quantile(0.75).tolist()
        assert set(table[f"total{suffix}"]) == {rows.Pulse.median()}
    assert f"{first.Height.mean():.2f} ({first.Height.std():.2f})" in str(groups.profile())


def test_importance_is_the_share_of_variance_between_groups(survey):
    rows = survey.dropna()
    groups = cg.kmeans("~ log(Height) + Fold + Exer", rows, 3)
    columns = {"log(Height)": np.log(rows[["Height"]]), "Fold": 1.0 * pd.get_dummies(rows.Fold)}
    columns["Exer"] = rows.Exer.cat.codes.to_frame()
    want = {
        name: x.groupby(groups.labels).transform("mean").var().sum() / x.var().sum()
        for name, x in columns.items()
    }
    table = groups.importance().to_frame()
    assert dict(table.to_numpy()) == approx(want) and table["separation"].is_monotonic_decreasing


def test_solutions_of_different_rows_are_compared_on_the_later(blobs):
    first, later = cg.kmeans("~ a + c", blobs[::2], 3), cg.kmeans("~ a + b", blobs[1::2], 3)
    comparison = first.compare(later)
    assert comparison.agreement == approx(
        adjusted_rand_score(first.assign(blobs[1::2]), later.labels)
    )
    assert "first solution assigned these 150 rows" in str(comparison).replace("\n ", "")
    assert first.compare(later, blobs).crosstab.to_frame().iloc[:, 1:].sum().sum() == 300


def test_heatmap_and_densities(blobs):
    groups = cg.kmeans("~ c + a", blobs, 2, weights={"a": 5})
    ax = groups.plot("profile", ax=Figure().subplots())
    z = ((blobs - blobs.mean()) / blobs.std()).groupby(groups.labels).mean()
    assert np.asarray(ax.images[0].get_array()) == approx(z[["a", "c"]].T.to_numpy())
    ax = groups.plot("densities", "a", ax=Figure().subplots())
    for line, mean in zip(ax.lines, groups.centers["a"], strict=True):
        x, density = line.get_data()
        assert np.trapezoid(density, x) == approx(1, abs=0.01)
        assert np.trapezoid(x * density, x) == approx(mean, abs=0.1)
    figure = groups.compare(cg.kmeans("~ c + a", blobs, 3)).plot(ax=Figure().subplots()).figure
    assert [len(panel.lines) for panel in figure.axes] == [2, 3, 2, 3]


@pytest.mark.parametrize("kind", ["scatter", "distributions", "densities", "profile"])
def test_every_plot_takes_mixed_and_incomplete_inputs(survey, kind):
    groups = cg.kmeans("~ .", survey, 3, missing="partial").rename([r"$\bad$", "_b", "c"])
    groups.plot(kind, ax=Figure().subplots()).figure.savefig(image := io.BytesIO(), dpi=20)
    assert image.getvalue()


def test_discriminants_are_those_of_mass(segments, survey):
    rows = survey.dropna()
    tool = cg.knn("Exer ~ Age", rows).typing_tool(["Height", "Fold", "Smoke"])
    scores = [points_by_hand(tool, row) for _, row in rows[:20].iterrows()]
    assert softmax(scores, axis=1) == approx(np.array(segments["lda"]["posterior"]), abs=1e-5)


@pytest.mark.parametrize("method", ["lda", "svm"])
@pytest.mark.parametrize("k", [2, 4])
def test_the_points_score_as_the_tool_does(survey, method, k, tmp_path):
    groups = cg.kmeans("~ .", survey, k, missing="partial")
    groups.typing_tool(4, method).save(tmp_path / "tool.json")
    tool = cg.load(tmp_path / "tool.json")
    by_hand = [1 + points_by_hand(tool, row).argmax() for _, row in survey[:40].iterrows()]
    assert tool.assign(survey[tool.items][:40]).tolist() == by_hand
    counts = tool.confusion.to_frame().iloc[:, 1:-1].to_numpy()
    assert counts.sum(axis=1).tolist() == groups.sizes.tolist()
    assert tool.accuracy == approx(counts.trace() / 237) and 0.8 < tool.accuracy <= 1


def test_accuracy_is_honest_about_the_choice_of_items():
    """Among 200 noise columns, the best five fit these 60 labels well, and others not at all."""
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(60, 200))).add_prefix("x").assign(label=list("ab") * 30)
    tool = cg.knn("label ~ .", noise).typing_tool(5)
    assert (tool.labels == noise.label).mean() > 0.8 and max(
        tool.accuracy, tool.full_accuracy
    ) < 0.68


def test_an_answer_that_decides_the_group_is_used():
    rows = {"plan": list("xyz") * 20, "noise": np.arange(60) % 7}
    tool = cg.kmeans("~ .", rows, 3, weights={"plan": 9}).typing_tool(1)
    assert tool.items == ["plan"] and tool.accuracy == 1


@pytest.mark.parametrize("method", ["lda", "svm"])
def test_a_tool_counts_people(blobs, method):
    data = blobs.assign(w=np.arange(300) % 3)
    weighted = cg.kmeans("~ a + b", data, 3, row_weights="w").typing_tool(1, method)
    repeated = cg.kmeans("~ a + b", data.loc[data.index.repeat(data.w)], 3).typing_tool(1, method)
    for table in ("coefficients", "accuracies"):
        one, other = (getattr(tool, table).to_frame() for tool in (weighted, repeated))
        pd.testing.assert_frame_equal(one, other, rtol=1e-3)
