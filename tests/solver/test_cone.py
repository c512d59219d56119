"""The limits of linear functions under separation by crossed factors, against a linear program."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_array_equal
from scipy import optimize, sparse

import clusterglm as cg
from clusterglm.design import layout
from clusterglm.models import tidying
from clusterglm.solver import cone, difference_graph, farkas

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
TERMS = [
    "worker + firm + x",
    "0 + firm + worker",
    "worker + firm + year + x",
    "worker + C(firm, Sum)",
]


def simulate_panel(seed, family, worker_count):
    """Four rows a worker, mostly at one firm. One year has no events."""
    rng = np.random.default_rng(seed)
    row_count, firm_count = 4 * worker_count, worker_count // 2
    worker, x = np.arange(row_count) // 4, rng.normal(size=row_count)
    firm = rng.integers(0, firm_count, worker_count)[worker]
    is_move = rng.random(row_count) < rng.choice([0.2, 0.4])
    firm[is_move] = rng.integers(0, firm_count, is_move.sum())
    year, eta = rng.integers(0, 6, row_count), x / 2 - rng.choice([0, 1])
    y = rng.logistic(size=row_count) < eta if family == "binomial" else rng.poisson(np.exp(eta - 1))
    factors = {"worker": worker, "firm": firm, "year": year}
    data = pd.DataFrame(factors).astype("category").assign(x=x)
    return data.assign(y=y * (year != seed % 2) * 1)


def compute_limits(functions, design, signs):
    """Minimize and maximize each function over the directions that move no row the wrong way."""
    signed = sparse.csr_array(design * np.where(signs == 0, 1, signs)[:, None])
    constraints = optimize.LinearConstraint(signed, 0, np.where(signs == 0, 0, np.inf))
    can_fall, can_rise = (
        np.array([optimize.milp(x, constraints=constraints, bounds=(-1, 1)).fun for x in side])
        < -1e-7
        for side in (functions, -functions)
    )
    return np.select([can_rise & can_fall, can_rise, can_fall], [np.nan, np.inf, -np.inf], 0)


def assert_limits_match(seed, family, terms):
    data = simulate_panel(seed, family, worker_count=[16, 24, 40][seed % 3])
    coefficients = cg.glm(f"y ~ {terms}", data, family)._model.coefficients
    kept, y = ~coefficients.aliased, data["y"].to_numpy()
    design = patsy.dmatrix(terms, data, return_type="dataframe")
    design = design[coefficients.layout.design.names].to_numpy()
    signs = (y == 1) * (family == "binomial") - 1.0 * (y == 0)
    rng = np.random.default_rng(seed)
    rows = design[rng.integers(0, len(y), (3, 6))]
    functions = np.vstack([np.eye(len(kept))[kept], rows[0] - rows[1], rows.mean(axis=0)]) * kept
    expected = compute_limits(functions[:, kept], design[:, kept], signs)
    assert expected.any()
    assert_array_equal(coefficients.limits(sparse.csr_array(functions)), expected)


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize(("seed", "family"), [(32, "binomial"), (10, "poisson")])
def test_limits_match_linear_program(seed, family, terms):
    assert_limits_match(seed, family, terms)


@pytest.mark.parametrize("terms", TERMS[:3])
@pytest.mark.parametrize(("seed", "family"), [(2, "poisson"), (3, "binomial")])
def test_large_model_methods_match_linear_program(monkeypatch, seed, family, terms):
    monkeypatch.setattr(layout, "_LEVELS_WORTH_CROSSING", 8)
    monkeypatch.setattr(difference_graph, "_TARGETS_PER_PASS", 3)
    monkeypatch.setattr(cone, "_MAX_DENSE_DIMENSIONS", 0)
    monkeypatch.setattr(farkas, "_MAX_LOCAL_COORDINATES", 12)
    assert_limits_match(seed, family, terms)


@pytest.mark.parametrize(("family", "worker_count"), [("binomial", 1200), ("poisson", 800)])
def test_two_crossed_factors_need_only_graph_search(monkeypatch, tmp_path, family, worker_count):
    monkeypatch.delattr(cone, "_find_implied_in_family")
    data = simulate_panel(0, family, worker_count)
    fit = cg.glm("y ~ worker + firm + x", data, family)
    fit.save(tmp_path / "fit.json")
    loaded = cg.load(tmp_path / "fit.json")
    assert_array_equal(loaded.coef, fit.coef)
    eta = fit.predict(scale="link")
    assert np.isinf(eta).sum() > worker_count / 2
    np.testing.assert_allclose(loaded.predict(data, scale="link"), eta)


def test_score_test_is_the_same_with_rows_that_stay_separated_dropped(monkeypatch):
    data = simulate_panel(1, "poisson", 40)
    fit = cg.glm("y ~ worker + firm + x", data, "poisson")
    tables = []
    for max_dense_dimensions in (0, 10_000):
        monkeypatch.setattr(cone, "_MAX_DENSE_DIMENSIONS", max_dense_dimensions)
        table = fit.tidy(terms="firm")
        tables.append(table[np.isinf(table["estimate"])][["statistic", "conf_low", "conf_high"]])
    assert len(tables[0]) and tables[0].notna().all(axis=None)
    np.testing.assert_allclose(*tables, rtol=1e-3, atol=1e-3)


def test_default_table_of_two_large_factors_limits_refits(monkeypatch):
    monkeypatch.setattr(tidying, "_LARGE_FACTOR_LEVELS", 10)
    monkeypatch.setattr(tidying, "_MAX_PROFILES_TIMES_LEVELS", 0)
    monkeypatch.setattr(tidying, "MAX_CROSSED_PROFILES", 1)
    fit = cg.glm("y ~ worker + firm + x", simulate_panel(1, "poisson", 40), "poisson")
    with pytest.warns(cg.ClusterGLMWarning, match="limited to 1 estimates.*terms="):
        table = fit.tidy()
    assert table["p_value"][np.isinf(table["estimate"])].isna().all()
    table = fit.tidy(terms="firm")
    assert table["p_value"][np.isinf(table["estimate"])].notna().any()
