import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from clusterglm.errors import ClusterGLMError, ClusterGLMWarning
from clusterglm.groups import kmeans, tree
from clusterglm.penalized import lasso, pretrained_lasso

FEATURES = "a + b + c + d"
MODELS = ["overall", "pretrain", "individual"]
pytestmark = pytest.mark.filterwarnings("error::clusterglm.errors.ClusterGLMWarning")


def fit_to(data, response="y", family="gaussian", groups="site", **options):
    options = {"alphas": [0, 0.5], "folds": "fold"} | options
    return pretrained_lasso(f"{response} ~ {FEATURES}", data, groups, family, **options)


def test_the_individual_model_is_each_group_s_own_lasso(data):
    individual = fit_to(data).coefficients("individual")
    for site, rows in data.groupby("site"):
        alone = lasso(f"y ~ {FEATURES}", rows, folds="fold").coef
        assert individual[site].tolist() == approx(alone.tolist())


def test_support_separates_shared_from_specific_features(data):
    fit = fit_to(data, alphas=[0.5])
    support = fit.support().to_frame().set_index("term")
    assert support.loc["a"].tolist() == ["common", "east, north, west"]
    assert support.loc["b", "kind"] == "specific"
    sizes = fit.summary().parts[2].to_frame()
    assert sizes["common"].tolist() == [1, 1, 1]
    assert sizes["specific"].tolist() == fit.coef.loc[["b", "c", "d"]].ne(0).sum().tolist()
    assert set(fit_to(data, alphas=[0]).support().to_frame()["kind"]) == {"common"}


def test_assess_pools_and_averages_the_groups(data):
    fit, new = fit_to(data, "event", "binomial", measure="auc"), data.iloc[25:]
    table = fit.assess(new).to_frame().set_index("model")
    for model in MODELS:
        scored = new.assign(p=fit.predict(new, model))
        each = [roc_auc_score(rows.event, rows.p) for _, rows in scored.groupby("site")]
        pooled, weighted = (
            roc_auc_score(new.event, scored.p),
            np.average(each, weights=[35, 60, 60]),
        )
        assert table.loc[model].tolist() == approx([pooled, np.mean(each), weighted, *each])
    assert fit.alpha == fit.cv.to_frame().set_index("alpha")["all_groups"].idxmax()


def test_a_group_missing_from_new_rows_is_explained(data):
    table = fit_to(data).assess(data[data.site != "north"], measure="mae")
    frame = table.to_frame()
    assert frame["north"].isna().all() and "lack of rows: group 'north'" in table.notes[-1]
    assert frame["mean"].tolist() == approx(frame[["east", "west"]].mean(axis=1).tolist())


def test_learned_groups_place_new_rows(data):
    groups = kmeans("~ c + d", data, k=2)
    fit = fit_to(data, groups=groups)
    by_column = fit_to(data.assign(cluster=groups.labels), groups="cluster")
    new = data.head(20).assign(c=lambda rows: -rows.c)
    assert fit.predict(new).equals(by_column.predict(new.assign(cluster=groups.assign(new))))


def test_the_rows_that_grew_a_tree_are_warned_about(data):
    with pytest.warns(ClusterGLMWarning, match="learned from the response"):
        fit_to(data, groups=tree("y ~ a", data, max_depth=1))


def test_unseen_and_missing_groups(data):
    fit = fit_to(data)
    with pytest.raises(ClusterGLMError, match="site has the value 'south'"):
        fit.predict(data.assign(site="south"))
    gappy = data.assign(site=data.site.mask(data.a > 1), b=data.b.mask(data.c > 1))
    expected = fit.predict().mask((data.a > 1) | (data.c > 1))
    pd.testing.assert_series_equal(fit.predict(gappy), expected)
    assert fit_to(gappy).predict().isna().equals(expected.isna())


def test_a_declared_group_without_rows_is_left_out(data):
    declared = data.assign(site=pd.Categorical(data.site, ["east", "nowhere", "north", "west"]))
    assert fit_to(declared).coef.equals(fit_to(data).coef)


@pytest.mark.parametrize("rows", [1, 4])
def test_a_small_group_keeps_the_overall_model(data, rows):
    small = data.iloc[60 - rows :]
    with pytest.warns(ClusterGLMWarning, match="Group 'east' keeps the overall model"):
        fit = fit_to(small)
    east = small.head(rows)
    assert fit.predict(east).equals(fit.predict(east, "overall"))
    assert fit.predict(east).mean() == approx(east.y.mean())
    assert fit.cv.to_frame().notna().all(axis=None)


@pytest.mark.parametrize("site", ["east", "west"])
def test_a_group_with_one_event_keeps_the_overall_model(data, site):
    rare = data.assign(event=data.event.mask(data.site == site, 1 * (np.arange(180) % 60 == 0)))
    with pytest.warns(ClusterGLMWarning, match=f"Group '{site}' keeps the overall model"):
        fit = fit_to(rare, "event", "binomial")
    assert fit.predict()[data.site == site].mean() == approx(1 / 60, rel=1e-3)


@pytest.mark.parametrize(
    ("response", "family", "value"),
    [("event", "binomial", 0), ("event", "binomial", 1), ("count", "poisson", 0)],
)
def test_a_group_with_one_outcome_is_certain_and_leaves_the_rest_alone(
    data, response, family, value
):
    north = data.site == "north"
    pure = data.assign(**{response: data[response].mask(north, value)})
    with pytest.warns(ClusterGLMWarning, match="only one outcome in group 'north'"):
        fit = fit_to(pure, response, family, alphas=[0.5])
    rest = fit_to(pure[~north], response, family, alphas=[0.5])
    for model in MODELS:
        assert set(fit.predict(model=model)[north]) == {value}
        assert fit.predict(model=model)[~north].tolist() == approx(list(rest.predict(model=model)))
    scores = fit.assess(data).to_frame()
    assert np.isfinite(scores[["east", "west"]]).all(axis=None) and np.isinf(scores["north"]).all()


def test_a_response_or_feature_that_is_constant_within_a_group(data):
    east = data.site == "east"
    fit = fit_to(data.assign(y=data.y.mask(east, 0.1), b=data.b.mask(data.site == "west", 0.3)))
    individual = fit.coefficients("individual")
    assert individual["east"].tolist() == [approx(0.1), 0, 0, 0, 0]
    assert individual.loc["b", "west"] == 0


def test_an_empty_overall_support_at_alpha_zero_leaves_intercepts(data):
    noise = data.assign(y=np.random.default_rng(0).normal(size=180))
    fit = fit_to(noise, alphas=[0])
    assert fit.support("overall").to_frame().empty and fit.support().to_frame().empty
    means = noise.groupby("site").y.transform("mean")
    # Each intercept is fitted around out-of-fold offsets, so it need not be exactly the mean.
    assert fit.predict().nunique() == 3 and (fit.predict() - means).abs().max() < 0.05
    assert "selects 0" in str(fit)


def test_a_group_called_mean_does_not_hide_the_mean(data):
    renamed = data.replace({"site": {"east": "mean"}})
    columns = fit_to(renamed).assess(renamed).to_frame().columns
    assert columns.is_unique and "group mean" in columns


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": [1.5]}, "alphas must"),
        ({"overall_lambda": "best"}, "overall_lambda="),
        ({"groups": "sight"}, "Did you mean 'site'"),
        ({"groups": np.zeros(180)}, "Make it a column"),
        ({"groups": "y"}, "which is the response"),
        ({"groups": "one"}, "one group"),
        ({"groups": "copy", "response": "event", "family": "binomial"}, "constant within every"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(ClusterGLMError, match=message):
        fit_to(data.assign(one=1, copy=data.event), **options)


def test_an_identifier_is_refused_as_groups():
    rows = np.arange(2_000)
    with pytest.raises(ClusterGLMError, match="id makes 2,000 groups"):
        pretrained_lasso("y ~ x", {"y": rows % 7, "x": rows % 5, "id": rows}, "id")
