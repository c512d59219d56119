"""The solver is right if its answers meet the KKT conditions, whatever route it took to them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.special import expit

from clusterglm.families import family_named
from clusterglm.penalized.crossval import is_at_bound
from clusterglm.penalized.paths import Objective, solve_path

FAMILIES = ("gaussian", "binomial", "poisson")


def simulate(family, rows, width, correlation=0.3, seed=0, kind="normal"):
    random = np.random.default_rng(seed)
    x = random.normal(size=(width, rows)) * np.sqrt(1 - correlation)
    x += random.normal(size=rows) * np.sqrt(correlation)
    link = x[:3].sum(axis=0).clip(-3, 3)
    y = {
        "gaussian": link + random.normal(size=rows),
        "binomial": 1.0 * (link > random.logistic(size=rows)),
        "poisson": 1.0 * random.poisson(np.exp(link / 2)),
    }[family]
    if kind == "indicators":
        x = 1.0 * (x > 1)
    elif kind == "repeated":
        x[-1], x[1] = x[0], 0.1
    elif kind == "scales":
        x = (x + 1e4) * 10.0 ** random.integers(-8, 8, size=(width, 1))
    x = np.vstack([np.ones(rows), x])
    return Objective(family_named(family), x, y, np.ones(rows), np.zeros(rows), np.ones(width))


def violation(objective, path):
    """The largest failure of the KKT conditions along a path, in standard deviations of y."""
    y, w = objective.y, objective.weights / objective.weights.sum()
    coefficients = np.array([path.at(k) for k in range(len(path.lambdas))])
    link = coefficients @ objective.x + objective.offset
    mean = {"gaussian": np.positive, "binomial": expit, "poisson": np.exp}[objective.family.name](
        link
    )
    free = (np.ptp(objective.x[1:], axis=1) > 0) & np.isfinite(objective.penalty)
    assert not coefficients[:, 1:][:, ~free].any()

    def deviation(values):
        return np.sqrt((values - (values @ w)[..., None]) ** 2 @ w)

    x = objective.x[1:][free]
    scores = (w * (y - mean)) @ (x - (x @ w)[:, None]).T / deviation(x)
    beta = coefficients[:, 1:][:, free] * deviation(x)
    factors = objective.penalty / np.where(np.isinf(objective.penalty), 1, objective.penalty).mean()
    strength = np.outer(path.lambdas, factors[free])
    l1, l2 = strength * objective.l1_ratio, strength * (1 - objective.l1_ratio)
    if objective.family.is_linear:
        l2 /= deviation(y - objective.offset)
    failures = np.where(beta != 0, abs(scores - l1 * np.sign(beta) - l2 * beta), abs(scores) - l1)
    return max(failures.max(), abs((y - mean) @ w).max()) / deviation(y)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    family=st.sampled_from(FAMILIES),
    shape=st.sampled_from([(8, 3), (30, 30), (200, 10), (25, 120), (400, 35)]),
    correlation=st.sampled_from([0, 0.5, 0.99]),
    kind=st.sampled_from(["normal", "indicators", "repeated", "scales"]),
    l1_ratio=st.sampled_from([1.0, 0.5, 0.0]),
    lambdas=st.sampled_from([None, [0.003], [5, 0.2, 0.19, 0.001]]),
    extras=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_kkt_conditions(family, shape, correlation, kind, l1_ratio, lambdas, extras, seed):
    objective = replace(simulate(family, *shape, correlation, seed, kind), l1_ratio=l1_ratio)
    if extras:
        random, (rows, width) = np.random.default_rng(seed), shape
        penalty = random.choice([0.3, 1, 4, np.inf], width)
        penalty[0], penalty[2] = 1, rows < 100
        weights, offset = random.exponential(size=rows), random.normal(size=rows) / 2
        objective = replace(objective, weights=weights, offset=offset, penalty=penalty)
    assume(np.ptp(objective.y) > 0 and not is_at_bound(objective.family, objective.y))
    path = solve_path(objective, lambdas and np.array(lambdas, dtype=float))
    assume(np.isfinite(path.lambdas[0]) and np.ptp(objective.x[1]) > 0)
    # glmnet's default threshold allows each score to be out by about 3e-4.
    assert violation(objective, path) < 3e-4


def test_the_check_notices_a_wrong_path():
    objective = simulate("binomial", 200, 10)
    path = solve_path(objective)
    assert violation(objective, replace(path, lambdas=1.02 * path.lambdas)) > 1e-3


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.02, 0.0])
def test_working_sets_too_wide_for_a_gram_matrix(family, l1_ratio):
    objective = replace(simulate(family, 40, 1500), l1_ratio=l1_ratio)
    assert violation(objective, solve_path(objective)) < 3e-4


@pytest.mark.parametrize("family", FAMILIES)
def test_a_held_out_row_has_no_influence_however_extreme(family):
    objective, lambdas = simulate(family, 80, 6), np.array([0.3, 0.1, 0.01])
    objective.x[1, 0], objective.x[2, 1:] = 1e12, 7.0
    held = solve_path(objective, lambdas, held_out=np.array([0]))
    dropped = solve_path(objective.take(np.arange(1, 80)), lambdas)
    assert held.at(2) == approx(dropped.at(2), abs=1e-7)
    assert held.at(2)[2] == 0


def test_the_first_lambda_is_the_least_that_selects_nothing():
    objective = simulate("binomial", 100, 8)
    first = solve_path(objective).lambdas[0]
    path = solve_path(objective, np.array([first, 0.999 * first]))
    assert np.count_nonzero(path.coefficients[:, 1:], axis=1).tolist() == [0, 1]


def test_nearly_collinear_columns_reach_least_squares():
    objective = simulate("gaussian", 100, 12, correlation=0.99999)
    expected = np.linalg.lstsq(objective.x.T, objective.y)[0]
    assert solve_path(objective, np.array([0.0])).at(0) == approx(expected, rel=1e-6)
