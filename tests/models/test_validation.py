"""Cross-validation against a loop written out by hand."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics

import clusterglm as cg


def test_groups_and_scaling_are_learned_again_in_each_fold(mixed):
    data, formula = mixed.assign(fold=np.arange(240) % 4), "event ~ kmeans(x, z, k=3) + scale(w)"
    held_out = pd.concat(
        cg.glm(formula, data[data["fold"] != k], "binomial").predict(data[data["fold"] == k])
        for k in range(4)
    ).sort_index()
    row = cg.cross_validate({"m": formula}, data, "binomial", folds="fold").to_frame().iloc[0]
    assert row["log_loss"] == approx(metrics.log_loss(data["event"], held_out))
    aucs = [metrics.roc_auc_score(data["event"][k::4], held_out[k::4]) for k in range(4)]
    assert [row["auc"], row["auc_se"]] == approx([np.mean(aucs), pd.Series(aucs).sem()])
    by_fold = ((data["event"] - held_out) ** 2).groupby(data["fold"]).mean()
    assert [row["brier"], row["brier_se"]] == approx([by_fold.mean(), by_fold.sem()])


def test_folds_are_stratified():
    """Each fold holds one of the five events, so every training share is exactly 4 in 80."""
    row = cg.cross_validate("y ~ 1", {"y": np.arange(100) < 5}, "binomial").to_frame().iloc[0]
    assert row["auc"] == 0.5 and row["brier"] == approx(0.05 * 0.95)


def test_a_level_absent_from_a_fold_is_reported(mixed):
    data = mixed.assign(g=mixed["g"].mask(mixed.index == 3, "rare"))
    with pytest.warns(cg.ClusterGLMWarning, match="'rare'"):
        table = cg.cross_validate({"groups": "y ~ g", "none": "y ~ 1"}, data)
    assert list(table.to_frame()["n"]) == [239, 239]


def test_the_fold_column_is_not_in_the_dot(mixed):
    data = mixed[["y", "x", "g"]]
    table = cg.cross_validate({"dot": "y ~ .", "named": "y ~ x"}, data, folds="g").to_frame()
    assert table["mse"][0] == table["mse"][1]


def test_different_responses_are_refused(mixed):
    with pytest.raises(cg.ClusterGLMError, match="different responses"):
        cg.cross_validate({"a": "z ~ x", "b": "log(z) ~ x"}, mixed)


def test_differences_are_paired_by_fold(mixed):
    data = mixed.assign(fold=np.tile(list("pqrs"), 60))
    table = cg.cross_validate({"x": "y ~ x", "more": "y ~ x + z"}, data, folds="fold")
    folds = table.folds.to_frame().pivot(index="fold", columns="model", values="mse")
    held = data[data["fold"] == "q"]
    assert folds.loc["q", "x"] == approx(cg.lm("y ~ x", data.drop(held.index)).assess(held)["mse"])
    gaps, row = folds["more"] - folds["x"], table.to_frame().iloc[1]
    assert [row["difference"], row["difference_se"]] == approx([gaps.mean(), gaps.sem()])


@pytest.mark.parametrize(
    "fit",
    [
        lambda rows: cg.lasso("y ~ x + z + g", rows, folds=3).at("1se"),
        lambda rows: cg.lasso("y ~ w + kmeans(x, z, k=3)", rows, folds=3),
        lambda rows: cg.pretrained_lasso("y ~ w + x", rows, cg.kmeans("~ x + z", rows, 2), folds=3),
        lambda rows: cg.pretrained_lasso("y ~ w + x", rows, "g", folds=3, alphas=[0, 1]),
    ],
)
def test_a_lasso_is_fitted_again_in_each_fold(mixed, fit):
    data = mixed.assign(fold=np.arange(240) % 3)
    held_out = pd.concat(fit(data[data.fold != k]).predict(data[data.fold == k]) for k in range(3))
    table = cg.cross_validate({"none": "y ~ 1", "lasso": fit(data)}, data, folds="fold")
    assert table.to_frame()["mse"][1] == approx(((data["y"] - held_out) ** 2).mean())


def test_a_lasso_of_counts_is_validated_on_their_people():
    table = pd.DataFrame({"x": range(6), "yes": [2, 5, 9, 12, 15, 18], "no": [18, 14, 11, 9, 4, 3]})
    formula = "cbind(yes, no) ~ x"
    models = {"plain": formula, "lasso": cg.lasso(formula, table, "binomial", lambdas=[0])}
    scores = cg.cross_validate(models, table, "binomial").to_frame()
    assert scores["n"].tolist() == [120, 120] and scores["difference"][1] == approx(0, abs=1e-7)
    with pytest.raises(cg.ClusterGLMError, match="same family"):
        cg.cross_validate(models, table)
