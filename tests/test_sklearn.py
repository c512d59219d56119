"""The estimators pass scikit-learn's own checks, and give what the package gives."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import clusterglm as cg
from clusterglm.sklearn import FormulaClassifier, FormulaRegressor, GroupTransformer

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=240)
    frame = pd.DataFrame({"a": rng.normal(6 * kind), "plan": rng.choice(["x", "y"], 240)})
    return frame.assign(y=rng.normal(3 * (kind == 1) + (frame.plan == "y"))).set_axis(
        range(500, 260, -1)
    )


def inapplicable(estimator):
    why = "its 30 columns separate its 15 rows, which leaves new rows without a class"
    is_classifier = isinstance(estimator, FormulaClassifier)
    return {"check_sample_weight_equivalence_on_dense_data": why} if is_classifier else {}


@parametrize_with_checks(
    [FormulaRegressor(), FormulaClassifier(), GroupTransformer(k=2)],
    expected_failed_checks=inapplicable,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_held_out_predictions_are_those_of_fits_by_hand(rows):
    terms, folds = "~ kmeans(a, k=3) + plan", KFold(3)
    got = cross_val_predict(FormulaRegressor(terms), rows.drop(columns="y"), rows.y, cv=folds)
    want = [cg.lm(f"y {terms}", rows.iloc[i]).predict(rows.iloc[j]) for i, j in folds.split(rows)]
    assert got == approx(pd.concat(want).to_numpy())


@pytest.mark.parametrize(
    "output, last", [("indicators", LinearRegression()), ("column", FormulaRegressor("~ cluster"))]
)
def test_a_grid_search_finds_the_number_of_clusters(rows, output, last):
    steps = make_pipeline(GroupTransformer("~ a", output=output), last)
    search = GridSearchCV(steps, {"grouptransformer__k": [1, 2, 3]}, cv=3).fit(rows[["a"]], rows.y)
    assert search.best_params_ == {"grouptransformer__k": 3}


def test_classes_keep_their_labels_and_order(rows):
    labels = np.where(rows.y > 1, "high", "low")
    model = FormulaClassifier("~ a + plan").fit(rows.drop(columns="y"), labels)
    fit = cg.glm("I(y > 1) ~ a + plan", rows, "binomial")
    assert model.predict_proba(rows[["plan", "a"]])[:, 0] == approx(fit.predict().to_numpy())
    thirds = pd.qcut(rows.a, 3, labels=list("pqr")).astype(str)
    many = OneVsRestClassifier(FormulaClassifier("~ poly(a, 2)", method="firth"))
    assert many.fit(rows, thirds).score(rows, thirds) > 0.95


def test_a_weight_repeats_a_row(rows):
    times, model = np.arange(240) % 3, FormulaClassifier("~ a + plan")
    repeated = rows.loc[rows.index.repeat(times)]
    want = model.fit(repeated, repeated.y > 1).predict_proba(rows)
    assert model.fit(rows, rows.y > 1, times).predict_proba(rows) == approx(want)


def test_a_left_side_is_refused(rows):
    with pytest.raises(cg.ClusterGLMError, match="no left side"):
        FormulaRegressor("y ~ a").fit(rows, rows.y)


@pytest.mark.parametrize(
    "estimator",
    [FormulaRegressor("~ a + y"), FormulaClassifier("~ a + y"), GroupTransformer("~ a + y")],
)
def test_formula_cannot_read_caller_variables(rows, estimator):
    y = (rows.y > 1).to_numpy(float)
    for model in (estimator, make_pipeline(estimator)):
        with pytest.raises(cg.ClusterGLMError, match="no column 'y'"):
            model.fit(rows[["a"]], y)
    assert "y" in cg.lm("a ~ y", rows[["a"]]).coef  # outside an estimator the scope is visible


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("output", ["indicators", "column"])
@pytest.mark.parametrize(
    "check_name",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ],
)
def test_transformer_passes_feature_name_and_set_output_checks(check_name, output):
    getattr(estimator_checks, check_name)("GroupTransformer", GroupTransformer(k=2, output=output))
