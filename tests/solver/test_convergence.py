"""Inputs on which plain IRLS stops short, against closed forms, SciPy and MASS::glm.nb."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, special, stats

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
R_CASES = json.loads((Path(__file__).parents[1] / "fixtures/negative_binomial.json").read_text())


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    cells=st.lists(st.tuples(st.integers(1, 20), st.integers(1, 10**7)), min_size=2, max_size=5),
    link=st.sampled_from(["logit", "probit", "cloglog", "cauchit", "log", "identity"]),
)
@example(cells=[(1, 16), (8, 278), (8, 492)], link="logit")
def test_saturated_table_fits_observed_proportions(cells, link):
    events, others = np.transpose(cells)
    data = {"e": events, "o": others, "g": list("abcde")[: len(cells)]}
    fit = cg.glm("cbind(e, o) ~ g", data, "binomial", link=link)
    assert fit.predict().to_numpy() == approx(events / (events + others), rel=1e-6)


@pytest.mark.parametrize("case", R_CASES, ids=lambda case: case["kind"])
def test_negative_binomial_matches_glm_nb(case):
    fit = cg.glm("y ~ g + x", case["data"], "negative_binomial")
    full, *smaller = case["log_likelihoods"]
    assert fit.glance()["log_likelihood"] == approx(full, abs=1e-6)
    assert fit.glance()["theta"] == approx(case["theta"], rel=1e-4)
    assert fit.coef.to_numpy() == approx(case["coefficients"], rel=1e-4, abs=1e-5)
    expected = 2 * (full - np.array(smaller))
    assert fit.anova(type=2).to_frame()["deviance"].to_numpy() == approx(expected, abs=1e-5)


def test_negative_binomial_passes_local_maximum_at_poisson_limit():
    """The Poisson fit passes through the largest count, so the slope in 1/θ is negative at 0."""
    x, y = np.append(np.zeros(12), 1), np.array([0, 0, 0, 1, 0, 25, 0, 2, 31, 0, 0, 13, 90_000])

    def compute_loss(log_theta):
        theta, mean = np.exp(log_theta), np.where(x, y[-1], y[:-1].mean())
        return -stats.nbinom.logpmf(y, theta, theta / (theta + mean)).sum()

    assert compute_loss(20) < compute_loss(16)
    expected = optimize.minimize_scalar(compute_loss, bounds=(-5, 5))
    glance = cg.glm("y ~ x", {"x": x, "y": y}, "negative_binomial").glance()
    assert glance["theta"] == approx(np.exp(expected.x), rel=1e-4)
    assert glance["log_likelihood"] == approx(-expected.fun)


@pytest.mark.parametrize(
    ("link", "outlier", "log_probabilities"),
    [
        ("logit", 2000, lambda eta: special.log_expit([eta, -eta])),
        ("probit", 100, lambda eta: special.log_ndtr([eta, -eta])),
        ("cloglog", 8, lambda eta: [np.log(-np.expm1(-np.exp(eta))), -np.exp(eta)]),
        ("loglog", -8, lambda eta: [-np.exp(-eta), np.log(-np.expm1(-np.exp(-eta)))]),
    ],
)
def test_row_whose_probability_underflows_keeps_its_likelihood(link, outlier, log_probabilities):
    x, events = np.array([0, 1, outlier]), np.array([200_000, 700_000, outlier < 0])
    others = np.array([800_000, 300_000, outlier > 0])

    def compute_loss(coefficients):
        log_p, log_q = log_probabilities(coefficients[0] + coefficients[1] * x)
        return -(events @ log_p + others @ log_q)

    options = {"xatol": 1e-9, "fatol": 1e-9}
    expected = optimize.minimize(compute_loss, [0, 0], method="Nelder-Mead", options=options)
    fit = cg.glm("cbind(e, o) ~ x", {"x": x, "e": events, "o": others}, "binomial", link=link)
    assert fit.coef.to_numpy() == approx(expected.x, rel=1e-6)


def test_inverse_link_fits_negative_gaussian_mean():
    data = {"g": list("aabb"), "y": [-3.0, -5.0, 7.0, 9.0]}
    assert cg.glm("y ~ 0 + g", data, "gaussian", link="inverse").coef.tolist() == approx(
        [-1 / 4, 1 / 8]
    )


def test_maximum_on_boundary_is_refused_as_such():
    with pytest.raises(cg.ClusterGLMError, match="greatest where some fitted mean is at the edge"):
        cg.glm("y ~ x", {"x": [0, 1, 2, 3], "y": [0, 0, 3, 9]}, "poisson", link="identity")


def test_term_test_uses_smaller_model_on_boundary():
    x, y = np.array([0, 1, 1, 2, 2, 3, 3, 4]), np.array([0, 5, 4, 10, 2, 4, 10, 9])
    data = {"x": x, "z": [1, 1, 3, 2, 3, 3, 0, 3], "y": y}
    fit = cg.glm("y ~ x + z", data, "poisson", link="identity")
    without_z = stats.poisson.logpmf(y, x * y.sum() / x.sum()).sum()  # the intercept is 0
    expected = 2 * (stats.poisson.logpmf(y, fit.predict()).sum() - without_z)
    assert fit.drop1().to_frame()["deviance"][1] == approx(expected, abs=1e-6)
