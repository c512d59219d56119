"""Robust covariances, from their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


def meats(oracle, clusters):
    scores, room, n = oracle.scores, 1 - oracle.leverage, len(oracle.y)
    totals = pd.DataFrame(scores).groupby(clusters.to_numpy()).sum().to_numpy()
    count = len(totals)
    yield "HC0", scores.T @ scores
    yield "HC1", scores.T @ scores * n / oracle.df
    yield "HC2", scores.T / room @ scores
    yield "HC3", scores.T / room**2 @ scores
    yield {"CR1": clusters.name}, totals.T @ totals * count / (count - 1) * (n - 1) / oracle.df


@pytest.mark.parametrize("right", ["g + h", "g * x + z", "site + g + x", "site * x + z"])
@pytest.mark.parametrize(
    "response, name, link, weights",
    [
        ("y", "gaussian", "identity", None),
        ("y", "gaussian", "identity", "w"),
        ("count", "poisson", "log", None),
        ("amount", "gamma", "log", "w"),
    ],
)
def test_robust_covariances(rows, dense, family_of, right, response, name, link, weights):
    formula = f"{response} ~ {right}"
    oracle = dense(formula, rows, family_of(name, link), weights).fit()
    for vcov, meat in meats(oracle, rows["firm"]):
        if name == "gaussian":
            fit = cg.lm(formula, rows, weights=weights, vcov=vcov)
        else:
            fit = cg.glm(formula, rows, name, link=link, weights=weights, vcov=vcov)
        expected = oracle.bread @ meat @ oracle.bread
        errors = np.sqrt(expected.diagonal())
        scale = np.outer(errors, errors)
        assert_allclose(fit.cov / scale, expected / scale, rtol=0, atol=1e-6, err_msg=str(vcov))
        assert_allclose(fit.tidy()["std_error"], errors, rtol=1e-6, err_msg=str(vcov))
