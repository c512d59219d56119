"""The rows that are fitted exactly in the limit are those that a linear program finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize, sparse
from statsmodels.genmod import families

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
FAMILIES = {"binomial": families.Binomial(), "poisson": families.Poisson()}


def separated_rows(x, signs):
    """Maximise Σt over b, where 0 ≤ t ≤ 1, t ≤ sign × Xb, and Xb = 0 in rows of sign 0."""
    n, width = x.shape
    result = optimize.linprog(
        np.r_[np.zeros(width), -np.ones(n)],
        A_ub=sparse.hstack([sparse.csr_array(-signs[:, None] * x), sparse.eye_array(n)]),
        b_ub=np.zeros(n),
        A_eq=np.hstack([x, np.zeros((n, n))])[signs == 0],
        b_eq=np.zeros(np.sum(signs == 0)),
        bounds=[(None, None)] * width + [(0, 1)] * n,
    )
    assert result.success
    return result.x[width:] > 0.5


def count_separated_and_compare(dense, formula, data, name):
    whole, fit = dense(formula, data), cg.glm(formula, data, name)
    signs = (whole.y == 1) * (name == "binomial") - 1.0 * (whole.y == 0)
    separated = separated_rows(whole.x, signs)
    eta = fit.predict(scale="link").to_numpy()
    assert_array_equal(np.isinf(eta), separated)
    assert_array_equal(np.sign(eta[separated]), signs[separated])
    assert any(finding.kind == "separation" for finding in fit.checks) == separated.any()
    if not separated.all():
        others = {"y": whole.y[~separated], "x": linalg.orth(whole.x[~separated])}
        oracle = dense("y ~ 0 + x", others, FAMILIES[name]).fit()
        assert_allclose(fit.predict()[~separated], oracle.mu, rtol=0, atol=1e-7)
    return separated.sum()


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("right, size", [("g + h", 24), ("g + x + z", 16), ("h * x", 16)])
def test_small_samples(rows, dense, name, right, size):
    samples = (rows[start : start + size] for start in range(0, 12 * size, size))
    counts = [count_separated_and_compare(dense, f"event ~ {right}", s, name) for s in samples]
    assert min(counts) == 0 < max(counts)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("right", ["site + g + x", "site * x"])
def test_an_absorbed_factor(rows, dense, name, right):
    assert 0 < count_separated_and_compare(dense, f"event ~ {right}", rows, name) < len(rows)


@pytest.mark.parametrize("ties", [0, 30])
def test_a_combination_of_covariates(rows, dense, ties):
    """Neither covariate separates alone. Rows on the dividing line keep both outcomes."""
    data = rows[:200].assign(x=np.round(8 * rows["x"]), z=np.round(8 * rows["z"]) - 15.5)
    data.loc[: ties - 1, "z"] = -data["x"]
    data.loc[ties:, "event"] = (data["x"] + data["z"] > 0).astype(int)
    assert count_separated_and_compare(dense, "event ~ x + z", data, "binomial") == 200 - ties
