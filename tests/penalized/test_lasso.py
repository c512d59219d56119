import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
import statsmodels.api as sm
from pytest import approx
from sklearn.metrics import log_loss, roc_auc_score

from clusterglm.errors import ClusterGLMError, ClusterGLMWarning
from clusterglm.families import family_named
from clusterglm.groups.people import deal
from clusterglm.models import cross_validate
from clusterglm.penalized import lasso
from clusterglm.penalized.losses import Measure

FEATURES = "a + b + c + d"
pytestmark = pytest.mark.filterwarnings("error::clusterglm.errors.ClusterGLMWarning")


@pytest.fixture
def wide():
    """Enough plain columns to be read in one block, among others that cannot be."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(150, 45))).add_prefix("x")
    frame.insert(20, "kind", random.choice(["p", "q", "r"], 150))
    frame.insert(5, "flag", random.random(150) < 0.5)
    frame["x7"] = random.integers(0, 9, 150)
    frame["x8"] = pd.array(random.integers(0, 9, 150), dtype="Int64")
    frame.loc[3, "x9"] = np.nan
    return frame.assign(y=frame.x1 - frame.x30 + frame.flag + random.normal(size=150))


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("y", sm.families.Gaussian()),
        ("event", sm.families.Binomial()),
        ("count", sm.families.Poisson()),
    ],
)
def test_no_penalty_is_the_glm(data, response, family):
    formula = f"{response} ~ a + site * b + np.exp(c)"
    expected = sm.GLM(*patsy.dmatrices(formula, data, return_type="dataframe"), family).fit()
    fit = lasso(formula, data, family, lambdas=[0])
    pd.testing.assert_series_equal(fit.coef, expected.params, check_names=False, atol=1e-4)
    pd.testing.assert_series_equal(
        fit.predict(), expected.predict() + 0 * data.a, check_names=False, rtol=1e-4
    )


def test_a_block_of_plain_columns_lands_where_patsy_puts_them(wide):
    formula = "y ~ " + " + ".join(wide.columns[:-1]) + " + x2:kind + I(x3 ** 2)"
    y, x = patsy.dmatrices(formula, wide.astype({"x8": float}), return_type="dataframe")
    fit = lasso(formula, wide, lambdas=[0])
    assert fit.coef.to_numpy() == approx(np.linalg.lstsq(x, y)[0].ravel(), abs=1e-6)
    assert [name.replace(" ", "") for name in fit.coef.index] == [n.replace(" ", "") for n in x]
    new = wide.iloc[::-1, ::-1].copy()
    new.loc[5, "x40"] = np.nan
    expected = (x @ fit.coef.to_numpy()).drop(5).reindex(new.index)
    pd.testing.assert_series_equal(fit.predict(new), expected, check_names=False)
    assert lasso(formula, pl.from_pandas(wide), lambdas=[0]).coef.tolist() == approx(list(fit.coef))


def test_bad_columns_in_a_block_are_refused_by_name(wide):
    fit = lasso("y ~ .", wide)
    for change, message in [
        (wide.assign(x40=np.inf), "x40 is infinite"),
        (wide.assign(x40="high"), "x40 must be numeric"),
        (wide.drop(columns="x40"), "no column 'x40'"),
        (pd.concat([wide, wide.x40], axis=1), "2 columns are called 'x40'"),
    ]:
        with pytest.raises(ClusterGLMError, match=message):
            fit.predict(change)


@pytest.mark.parametrize(
    ("formula", "column", "message"),
    [
        ("y ~ .", {"site_id": np.arange(150) % 4}, "site_id looks like labels"),
        ("y ~ .", {"dose": [str(i % 9) for i in range(150)]}, "dose holds numbers"),
        ("y ~ . + x4^2", {}, "x4.2 is just x4"),
    ],
)
def test_wide_data_gets_the_usual_checks(wide, formula, column, message):
    with pytest.warns(ClusterGLMWarning, match=message):
        lasso(formula, wide.assign(**column), lambdas=[0.1])


def test_missing_rows_are_dropped_counted_and_predicted_as_nan(data):
    gappy = data.assign(a=data.a.mask(np.arange(180) < 3))
    before = gappy.copy()
    fit = lasso(f"y ~ {FEATURES}", gappy, folds="fold")
    assert fit.coef.equals(lasso(f"y ~ {FEATURES}", data.iloc[3:], folds="fold").coef)
    assert "3 of 180 rows were dropped" in str(fit)
    for predicted in (fit.predict(), fit.predict(gappy)):
        assert predicted.isna().equals(gappy.a.isna())
    assert gappy.equals(before)


def test_whole_weights_repeat_rows_and_zero_weights_drop_them(data):
    weights = np.arange(180) % 3
    formula, options = f"event ~ {FEATURES}", {"family": "binomial", "folds": "fold"}
    fit = lasso(formula, data, weights=weights, **options)
    repeated = lasso(formula, data.iloc[np.repeat(np.arange(180), weights)], **options)
    pd.testing.assert_frame_equal(fit.cv.to_frame(), repeated.cv.to_frame(), rtol=1e-4)
    assert fit.predict().tolist() == approx(repeated.predict(data).tolist(), abs=1e-5)


def test_a_level_whose_rows_all_weigh_nothing_is_left_out(data):
    with pytest.warns(ClusterGLMWarning, match="no usable rows for 'west'"):
        fit = lasso("y ~ a + site", data, weights=1.0 * (data.site != "west"))
    assert fit.coef.index.tolist() == ["Intercept", "site[T.north]", "a"]


def test_units_do_not_matter(data):
    fit = lasso(f"y ~ {FEATURES}", data)
    moved = lasso(f"y ~ {FEATURES}", data.assign(y=1e8 + data.y * 1e3, a=1e-9 * (data.a + 1e4)))
    assert moved.lambda_min == approx(1e3 * fit.lambda_min)
    assert moved.coef["a"] == approx(1e12 * fit.coef["a"])


def test_event_and_assess(data):
    labelled = data.assign(event=data.event.map({0: "stay", 1: "leave"}))
    fit = lasso(f"event ~ {FEATURES}", labelled, "binomial", event="leave")
    assert "the event is 'leave'" in str(fit)
    assessed, predicted = fit.assess(labelled), fit.predict(data)
    assert assessed["auc"] == approx(roc_auc_score(data.event, predicted)) and assessed["auc"] > 0.7
    assert assessed["log_loss"] == approx(log_loss(data.event, predicted))


def test_auc_with_ties_and_weights():
    random = np.random.default_rng(0)
    links, y, w = random.integers(0, 4, (6, 50)) * 1.0, random.random(50) < 0.4, random.random(50)
    expected = [roc_auc_score(y, link, sample_weight=w) for link in links]
    assert Measure("auc", family_named("binomial"))(links, 1.0 * y, w) == approx(expected)


def test_small_folds_choose_by_auc_if_there_is_one(data):
    formula = f"event ~ {FEATURES}"
    assert (
        lasso(formula, data.head(60), "binomial", measure="auc").cv.title == "Cross-validated AUC"
    )
    with pytest.raises(ClusterGLMError, match="both outcomes"):
        lasso(formula, data.head(60), "binomial", measure="auc", folds=60)


def test_penalty_factors_by_term_and_column(data):
    factors = {"site[T.west]": np.inf, "site": 0, "a": np.inf}
    first = lasso(f"y ~ {FEATURES} + site", data, penalty_factor=factors).path
    assert first.iloc[0].ne(0).tolist() == [True, True, False, False, False, False, False]
    assert not first[["a", "site[T.west]"]].any(axis=None)


def test_a_factor_without_a_reference_level_still_has_an_intercept(data):
    names = lasso("y ~ 0 + site + a", data).coef.index.tolist()
    assert names == ["Intercept", "site[east]", "site[north]", "site[west]", "a"]


def test_another_lambda(data):
    fit = lasso(f"y ~ {FEATURES}", data)
    assert fit.at("1se").coef.equals(lasso(f"y ~ {FEATURES}", data, choose="1se").coef)
    assert fit.at(fit.lambdas[7]).coef.tolist() == fit.path.iloc[7].tolist()
    with pytest.raises(ClusterGLMError, match="not on the path"):
        fit.at(99)


def test_random_folds_are_even_repeatable_and_spread_rare_events(data):
    events = np.arange(103) < 5
    folds = deal(np.ones(103, int), 5, np.random.default_rng(1), events * 1).col
    assert np.ptp(np.bincount(folds)) == 1 and sorted(folds[events]) == [0, 1, 2, 3, 4]
    first, again, other = (lasso("y ~ a + b", data, seed=s).cv.to_frame() for s in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


def test_fits_in_several_threads_agree_and_leave_none_running(data):
    def fit(_):
        return lasso(f"event ~ {FEATURES}", data, "binomial").coef

    expected, running = fit(0), threading.active_count()
    with ThreadPoolExecutor(4) as pool:
        assert all(coef.equals(expected) for coef in pool.map(fit, range(8)))
    assert threading.active_count() == running


@pytest.mark.parametrize("options", [{"lambdas": [0]}, {"penalty_factor": {"flag": 0}}])
def test_separation_by_an_unpenalised_feature_is_reported(data, options):
    separated = data.assign(flag=data.event * (data.d > 0))
    with pytest.warns(ClusterGLMWarning, match="predict some rows perfectly"):
        lasso("event ~ a + flag", separated, "binomial", **options)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a", {"family": "inverse_gaussian"}, "no inverse_gaussian family"),
        ("event ~ a", {"family": sm.families.Binomial(sm.families.links.Probit())}, "probit"),
        ("y ~ a", {"family": "binomial"}, "runs from"),
        ("y ~ a", {"family": "poisson"}, "zero or more"),
        ("y ~ a", {"measure": "auc"}, "needs family"),
        ("y ~ a", {"measure": "rmse"}, "Did you mean 'mse'"),
        ("y ~ a", {"folds": 1}, "folds=1"),
        ("y ~ a", {"folds": 2.5}, "whole number"),
        ("y ~ a", {"folds": 181}, "2 to the 180 usable rows"),
        ("y ~ a", {"folds": [1] * 180}, "one fold"),
        ("y ~ a", {"folds": [1, 2]}, "one value per row"),
        ("event ~ a", {"family": "binomial", "folds": "event"}, "only one outcome left"),
        ("y ~ a", {"lambdas": [-1]}, "lambdas must"),
        ("y ~ a", {"lambdas": []}, "lambdas must"),
        ("y ~ a", {"lambdas": "auto"}, "lambdas must"),
        ("y ~ a", {"l1_ratio": 2}, "from 0 to 1"),
        ("y ~ a", {"choose": "max"}, "choose="),
        ("y ~ a", {"seed": -1}, "seed="),
        ("y ~ a", {"penalty_factor": [1, 1]}, "has 2 values"),
        ("y ~ a", {"penalty_factor": [0]}, "no feature to select"),
        ("y ~ a", {"penalty_factor": {"aa": 1}}, "Did you mean 'a'"),
        ("y ~ a", {"penalty_factor": {"a": np.nan}}, "penalty_factor must"),
        ("y ~ a + site", {"penalty_factor": [0, 1, 1]}, "two ways"),
        ("y ~ 1", {}, "needs features"),
        ("y ~ 0 + a", {}, "always fits an unpenalised intercept"),
        ("y ~ I(0 * a)", {}, "No feature can enter"),
        ("event ~ I(0 * a)", {"family": "binomial", "l1_ratio": 0}, "No feature can enter"),
        ("I(0 * y) ~ a", {}, "nothing to explain"),
    ],
)
def test_refusals(data, formula, options, message):
    with pytest.raises(ClusterGLMError, match=message):
        lasso(formula, data, **options)


def test_a_matrix_beyond_memory_is_refused_before_it_is_built():
    rows = np.arange(50_000)
    with pytest.raises(ClusterGLMError, match="limit is 2,000,000,000 cells"):
        lasso("y ~ C(id)", {"y": rows % 7, "id": rows})


@pytest.mark.parametrize("response, family", [("y", "gaussian"), ("event", "binomial")])
def test_one_seed_gives_a_lasso_and_a_model_the_same_folds(data, response, family):
    formula = f"{response} ~ a + b"
    unpenalised = lasso(formula, data, family, folds=5, lambdas=[0], seed=3).cv.to_frame()
    plain = cross_validate(formula, data, family, folds=5, seed=3).to_frame()
    assert unpenalised["estimate"][0] == approx(plain["deviance"][0], rel=1e-6)
