"""A fit of millions of rows starts from a sample. Here a fit of thousands is made to."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import clusterglm as cg
from clusterglm.solver import solve

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


@pytest.fixture
def starts(monkeypatch):
    """Whether each fit of all the rows kept its start from the sample."""
    monkeypatch.setattr(solve, "_LEAST_SAMPLED", 700)
    kept, original = [], solve.Solver._from_a_sample

    def watched(solver, regression):
        estimate = original(solver, regression)
        kept.extend([estimate is not None] * (solver.count > 10_000))
        return estimate

    monkeypatch.setattr(solve.Solver, "_from_a_sample", watched)
    return kept


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), 16_000
    data = pd.DataFrame({"g": rng.choice(list("abc"), n), "x": rng.normal(50, 1, n)})
    data = data.assign(w=rng.integers(1, 4, n), o=rng.uniform(0, 1, n))
    return data.assign(n=rng.poisson(np.exp(data["o"] + (data["x"] - 50) / 3)))


@pytest.mark.parametrize("source", [pd.DataFrame, lambda d: dd.from_pandas(d, npartitions=3)])
def test_same_fit(data, starts, source):
    fit = cg.glm("n ~ g + x + offset(o)", source(data), "poisson", weights="w")
    theirs = sm.GLM.from_formula(
        "n ~ g + x", data, family=sm.families.Poisson(), offset=data["o"], freq_weights=data["w"]
    ).fit(tol=1e-13)
    assert starts == [True]
    assert fit.coef.to_numpy() == approx(theirs.params.to_numpy(), rel=1e-8)
    assert fit.tidy()["std_error"].to_numpy() == approx(theirs.bse.to_numpy(), rel=1e-7)
    assert fit.glance()["deviance"] == approx(theirs.deviance, rel=1e-10)


def test_a_rare_level_is_still_found_separated(data, starts):
    data.loc[100:102, ["g", "n"]] = "d", 0
    assert cg.glm("n ~ g + x", data, "poisson").coef["g[T.d]"] == -np.inf
    assert starts == [False]


def test_an_outlier_that_the_sample_misses(data, starts):
    data.loc[100, "x"] = 400
    theirs = sm.GLM.from_formula("n ~ g + x", data, family=sm.families.Poisson()).fit(tol=1e-13)
    assert cg.glm("n ~ g + x", data, "poisson").coef.to_numpy() == approx(theirs.params.to_numpy())
    assert starts == [False]
