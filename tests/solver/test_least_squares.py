"""Sums, coefficients, covariance and leverage for each shape of model matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.genmod import families

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")

# The right side, and how many of its columns the Schur complement eliminates.
DESIGNS = {
    "x + z": 0,
    "0 + g": 4,
    "g * h": 6,
    "g * x + h * z": 0,
    "C(g, Sum) * C(h, Helmert) + x": 0,
    "g:h:x + x:z + bs(z, df=8)": 12,
    "site + g + x + z": 104,
    "0 + site + g * h": 105,
    "site * x + g + z": 208,
    "0 + site + site:x + site:z + h": 315,
    "site:x + g": 105,
}
every_design = pytest.mark.parametrize("right", DESIGNS)


@every_design
@pytest.mark.parametrize(
    "name, family, weights",
    [("gaussian", families.Gaussian(), None), ("poisson", families.Poisson(), "w")],
)
def test_cross_products(rows, dense, solver_sums, right, name, family, weights):
    oracle = dense(f"count ~ {right}", rows, family, weights, "o")
    fit = cg.glm(f"count ~ {right} + offset(o)", rows, name, weights=weights)
    anywhere = np.random.default_rng(0).normal(0, 0.1, len(oracle.names))
    gram, score, absorbed = solver_sums(fit, anywhere)
    weight, residual = oracle.working(anywhere)
    z = oracle.x @ anywhere + residual
    assert absorbed == DESIGNS[right]
    assert_allclose(gram, oracle.x.T * weight @ oracle.x, rtol=1e-11, atol=1e-10)
    assert_allclose(gram @ anywhere + score, oracle.x.T @ (weight * z), rtol=1e-11, atol=1e-10)


@every_design
@pytest.mark.parametrize("weights", [None, "w"])
def test_linear_models(rows, dense, right, weights):
    oracle = dense(f"y ~ {right}", rows, weights=weights).fit()
    fit = cg.lm(f"y ~ {right}", rows, weights=weights)
    covariance = oracle.pearson * oracle.bread
    assert list(fit.coef.index) == oracle.names
    assert_allclose(fit.coef, oracle.coef, rtol=1e-8, atol=1e-11)
    assert_allclose(fit.cov, covariance, rtol=1e-8, atol=1e-11)
    assert_allclose(fit.tidy()["std_error"], np.sqrt(covariance.diagonal()), rtol=1e-8)
    assert_allclose(fit.augment()["leverage"], oracle.leverage, rtol=1e-8)


@pytest.mark.parametrize("right", ["g * h", "site + g + x", "site * x + g + z"])
def test_reweighted_models(rows, dense, right):
    oracle = dense(f"count ~ {right}", rows, families.Poisson(), "w", "o").fit()
    fit = cg.glm(f"count ~ {right} + offset(o)", rows, "poisson", weights="w")
    assert_allclose(fit.coef, oracle.coef, rtol=1e-7, atol=1e-9)
    assert_allclose(fit.cov, oracle.bread, rtol=1e-6, atol=1e-10)
    assert_allclose(fit.augment()["leverage"], oracle.leverage, rtol=1e-6)
