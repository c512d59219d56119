"""Each family under each link that suits it, with weights and an offset."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")

FOR_SHARES = ["logit", "probit", "cloglog", "loglog", "cauchit", "log", "identity"]
FOR_COUNTS = ["log", "identity", "sqrt"]
FOR_AMOUNTS = ["identity", "log", "inverse", "sqrt", "1/mu^2"]
FAMILIES = {
    "gaussian": ("amount", FOR_AMOUNTS, {}),
    "binomial": ("share", FOR_SHARES, {}),
    "quasibinomial": ("share", FOR_SHARES, {}),
    "poisson": ("count", FOR_COUNTS, {}),
    "quasipoisson": ("count", FOR_COUNTS, {}),
    "gamma": ("amount", FOR_AMOUNTS, {}),
    "inverse_gaussian": ("amount", FOR_AMOUNTS, {}),
    "negative_binomial": ("count", FOR_COUNTS, {"alpha": 0.3}),
    "tweedie": ("count", FOR_COUNTS, {"var_power": 1.4}),
}


@pytest.mark.parametrize("right", ["g + h + x", "g + h"])  # factors alone are fitted on their cells
@pytest.mark.parametrize("name, link", [(f, link) for f in FAMILIES for link in FAMILIES[f][1]])
def test_family_and_link(rows, dense, family_of, name, link, right):
    response, _, options = FAMILIES[name]
    family, weights = family_of(name, link, **options), "trials" if response == "share" else "w"
    offset = "o" if "x" in right else None
    oracle = dense(f"{response} ~ {right}", rows, family, weights, offset).fit()
    formula = f"{response} ~ {right}" + " + offset(o)" * bool(offset)
    chosen = {"family": family} if options else {"family": name, "link": link}
    fit = cg.glm(formula, rows, weights=weights, **chosen)

    dispersion = 1 if name in ("binomial", "poisson", "negative_binomial") else oracle.pearson
    errors = np.sqrt(dispersion * oracle.bread.diagonal())
    scale = np.outer(errors, errors)
    assert_allclose(fit.coef / errors, oracle.coef / errors, rtol=0, atol=1e-6)
    assert_allclose(fit.cov / scale, dispersion * oracle.bread / scale, rtol=0, atol=1e-6)
    assert_allclose(fit.predict(), oracle.mu, rtol=1e-6)
    assert_allclose(fit.augment()["leverage"], oracle.leverage, rtol=1e-6)
    assert fit.glance()["dispersion"] == approx(dispersion)
    assert fit.glance()["deviance"] == approx(family.deviance(oracle.y, oracle.mu, oracle.prior))
