"""Firth's fit solves the bias-reducing score equations, whether or not the data are separated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


def bias_reduced(oracle):
    """The root of X'(W(z − η) + hμ''/2μ'), with h the leverages, and the covariance there."""
    x, link = oracle.x, oracle.family.link

    def covariance(coefficients):
        return np.linalg.inv(x.T * oracle.working(coefficients)[0] @ x)

    def adjusted_score(coefficients):
        (weight, residual), eta = oracle.working(coefficients), x @ coefficients
        leverage = weight * np.sum(x @ covariance(coefficients) * x, axis=1)
        curvature = (link.inverse_deriv(eta + 1e-5) - link.inverse_deriv(eta - 1e-5)) / 2e-5
        return x.T @ (weight * residual + leverage * curvature / link.inverse_deriv(eta) / 2)

    root = optimize.root(adjusted_score, np.zeros(x.shape[1]), tol=1e-12).x
    assert np.abs(adjusted_score(root)).max() < 1e-8
    return root, covariance(root)


@pytest.mark.parametrize("right", ["g + h", "g + x"])
@pytest.mark.parametrize("separated", [False, True])
@pytest.mark.parametrize(
    "response, name, link, weights",
    [
        ("event", "binomial", "logit", None),
        ("share", "binomial", "logit", "trials"),
        ("event", "binomial", "probit", None),
        ("event", "binomial", "cloglog", None),
        ("event", "poisson", "log", None),
    ],
)
def test_adjusted_score(rows, dense, family_of, right, separated, response, name, link, weights):
    data, formula = rows[:80].copy(), f"{response} ~ {right}"
    if separated:
        data[response] *= data["g"] != "d"
    coefficients, covariance = bias_reduced(dense(formula, data, family_of(name, link), weights))
    fit = cg.glm(formula, data, name, link=link, weights=weights, method="firth")
    assert_allclose(fit.coef, coefficients, rtol=0, atol=1e-6)
    assert_allclose(fit.cov, covariance, rtol=1e-5, atol=1e-7)


def test_groups_alone_gain_half_an_event_and_half_a_failure(rows):
    cells = rows.groupby("site")["event"].agg(["sum", "size"])
    fit = cg.glm("event ~ 0 + site", rows, "binomial", method="firth")
    odds = (cells["sum"] + 0.5) / (cells["size"] - cells["sum"] + 0.5)
    assert (cells["sum"] == 0).any()
    assert_allclose(fit.coef, np.log(odds), rtol=0, atol=1e-6)
