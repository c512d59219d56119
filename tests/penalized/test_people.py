"""A table of counts is validated as the people it stands for."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit

from clusterglm.penalized import lasso, pretrained_lasso

RIGHT = "~ a + b + c + offset(o)"


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(12, 4)), columns=list("abco"))
    trials = rng.integers(50, 400, 12)
    yes = rng.binomial(trials, expit(frame.a + frame.o / 4))
    frame["o"] /= 4
    return frame.assign(yes=yes, no=trials - yes, fold=np.arange(12) % 3, site=list("pq") * 6)


def people_of(table):
    long = table.melt([*"abco", "fold", "site"], var_name="y", value_name="n")
    return long.loc[long.index.repeat(long.n)]


@pytest.mark.parametrize("measure", ["deviance", "mse", "mae", "misclassification", "auc"])
def test_given_folds_score_alike(table, measure):
    options = {"folds": "fold", "measure": measure, "lambdas": [0.1, 0.01, 0.001]}
    fit = lasso(f"cbind(yes, no) {RIGHT}", table, "binomial", **options)
    want = lasso(f"y {RIGHT}", people_of(table), "binomial", **options)
    pd.testing.assert_frame_equal(fit.cv.to_frame(), want.cv.to_frame(), rtol=1e-4)
    assert len(fit.predict()) == 12


@pytest.mark.parametrize("measure", ["deviance", "auc"])
def test_random_folds_split_the_counts(table, measure):
    fit = lasso(f"cbind(yes, no) {RIGHT}", table, "binomial", measure=measure)
    want = lasso(f"y {RIGHT}", people_of(table), "binomial", measure=measure)
    ours, theirs = fit.cv.to_frame()[:30], want.cv.to_frame()[:30]
    assert list(ours["lambda"]) == approx(list(theirs["lambda"]))
    # Each side has its own random folds, which matter least once the path has settled.
    assert list(ours.estimate[20:]) == approx(list(theirs.estimate[20:]), abs=0.005)
    # Folds that shared each row evenly would agree too well with each other.
    assert 0.4 < ours.std_error.iloc[-1] / theirs.std_error.iloc[-1] < 2.5
    assert f"{len(people_of(table)):,} observations in 12 rows" in str(fit)


def test_frequencies_of_counts_and_the_dot(table):
    rows = table[["a", "b", "yes", "no"]]
    fit = lasso("yes ~ .", rows, "poisson", weights="no")
    want = lasso("yes ~ a + b", rows.loc[rows.index.repeat(rows.no)], "poisson")
    assert list(fit.coef.index) == ["Intercept", "a", "b"]
    assert fit.cv.to_frame().estimate.min() == approx(want.cv.to_frame().estimate.min(), rel=0.02)


def test_pretraining_counts_people(table):
    options = {"family": "binomial", "folds": "fold", "alphas": [0, 0.5]}
    fit = pretrained_lasso(f"cbind(yes, no) {RIGHT}", table, "site", **options)
    want = pretrained_lasso(f"y {RIGHT}", people_of(table), "site", **options)
    for ours, theirs in [(fit.cv, want.cv), (fit.assess(table), want.assess(people_of(table)))]:
        pd.testing.assert_frame_equal(ours.to_frame(), theirs.to_frame(), rtol=1e-3)


def test_a_pretrained_auc_compares_rows_within_a_fold():
    """Held out, a fold of high risk lowers its own predictions, which a pooled AUC counts."""
    rng, fold = np.random.default_rng(0), np.repeat(np.arange(10), 200)
    y = rng.random(2000) < expit(rng.normal(size=10)[fold])
    data = {"y": y, "fold": fold, "x": rng.normal(size=2000), "site": rng.choice(["p", "q"], 2000)}
    fit = pretrained_lasso("y ~ x", data, "site", "binomial", folds="fold", measure="auc")
    assert fit.cv.to_frame()[["all_groups", "p", "q"]].to_numpy() == approx(0.5, abs=0.06)


@pytest.mark.filterwarnings("ignore")
def test_an_event_that_was_called_impossible_has_infinite_deviance():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=90), "site": list("pqr") * 30})
    data["y"] = rng.poisson(np.exp(data.x)) * (data.site != "r")
    scores = pretrained_lasso("y ~ x", data, "site", "poisson").assess(data.assign(y=1)).to_frame()
    assert np.isinf(scores["r"]).all() and np.isfinite(scores["p"]).all()
