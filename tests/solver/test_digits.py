"""Answers at the edge of what floating point, or the family, allows."""

from fractions import Fraction

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats

import clusterglm as cg


@pytest.mark.parametrize("base", [1e6, 1e12])
@pytest.mark.parametrize("formula", ["y ~ C(g)", "y ~ 0 + C(g)"])
def test_a_response_far_from_zero(base, formula):
    g = np.repeat(np.arange(9), 201)
    y = base + np.round(0.4 + 0.1 * (g % 3 - 1) + 0.1 * (np.arange(len(g)) % 2), 1)
    exact = np.array([Fraction(value) for value in y])
    within = sum(sum((exact[g == k] - exact[g == k].mean()) ** 2) for k in range(9))
    r_squared = 1 - within / sum((exact - exact.mean()) ** 2)
    fit = cg.lm(formula, {"g": g, "y": y})
    assert fit.glance()["r_squared"] == approx(float(r_squared), rel=1e-11)


@pytest.mark.parametrize(("family", "link"), [("binomial", "log"), ("poisson", "identity")])
@pytest.mark.parametrize("seed", range(6))
def test_a_profile_passes_impossible_means(family, link, seed):
    rng = np.random.default_rng(seed)
    x = np.tile([0, 0.5, 1], 14)
    y = rng.binomial(1, 0.4 * 2**x) if link == "log" else rng.poisson(0.4 + 2 * x)
    fit = cg.glm("y ~ x", {"x": x, "y": y}, family, link=link)

    def loss(intercept, slope):
        eta = intercept + slope * x
        if link == "log":
            return -(y @ eta + special.xlog1py(1 - y, -np.exp(eta)).sum())
        return eta.sum() - special.xlogy(y, eta).sum()

    for slope in fit.tidy(interval="profile").iloc[1, -2:]:
        edge = -max(slope, 0) if link == "log" else max(-slope, 0)
        bounds = (-9, edge) if link == "log" else (edge, 9)
        held = optimize.minimize_scalar(loss, None, bounds, (slope,), options={"xatol": 1e-12})
        assert 2 * (held.fun - loss(*fit.coef)) == approx(stats.chi2.ppf(0.95, 1), abs=2e-3)
