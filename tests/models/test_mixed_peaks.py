"""Mixed models built to have two peaks, against a search of a grid of variances.

CLUSTERGLM_PEAKS=100 pytest tests/models/test_mixed_peaks.py    # more seeds
"""

import itertools
import os

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, special

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings(
    "ignore:(The effect of|. has only|Within the groups):clusterglm.ClusterGLMWarning"
)
SEED_COUNT = int(os.environ.get("CLUSTERGLM_PEAKS", 4))
LINEAR_TERMS = {
    "(1 | g)": ["g"],
    "(1 | g) + (1 | h)": ["g", "h"],
    "(1 | g / f)": ["g", "g:f"],
    "(x || g)": ["g", "g*x"],
}


def simulate_rows(seed, family="gaussian"):
    """`x` has opposite effects within and between `g`, and so may `z` for `h`."""
    rng = np.random.default_rng(seed)
    level_count, size = rng.choice([6, 12, 25]), rng.choice([4, 8, 14])
    g = np.repeat(np.arange(level_count), rng.integers(2, 2 * size, level_count))
    h, f = rng.integers(6, size=len(g)), rng.integers(2, size=len(g))
    spread = rng.choice([2, 4, 10, 40] if family == "gaussian" else [5, 8, 12])
    x_means, z_means = rng.normal(0, spread, level_count)[g], rng.normal(0, spread, 6)[h]
    x_within, z_within = rng.normal(size=(2, len(g))) * rng.choice([0.3, 0.6, 1])
    eta = x_within - x_means + rng.normal(0, rng.choice([0, 0.1, 0.5]), level_count)[g]
    data = pd.DataFrame({"g": g, "h": h, "f": f, "x": x_means + x_within, "z": z_means + z_within})
    if family != "gaussian":  # a weak effect between groups keeps the means in a usual range
        eta += x_means * (1 - 1 / spread)
    if family == "poisson":
        return data.assign(y=rng.poisson(np.exp(eta / 2 + rng.choice([0, 1, 2]))), n=1)
    if family == "binomial":
        trials = rng.choice([1, 8, 20])
        return data.assign(y=rng.binomial(trials, special.expit(eta)), n=trials)
    eta += rng.normal(size=len(g)) * rng.choice([0.3, 1, 2])
    return data.assign(y=eta, y2=eta + z_within - z_means)


def build_random_columns(data, name):
    factor, _, slope = name.partition("*")
    indicators = pd.get_dummies(data.groupby(factor.split(":")).ngroup()).to_numpy(float)
    return indicators * data[[slope]].to_numpy() if slope else indicators


def search_linear_grid(y, fixed, random_columns, is_reml):
    """Return the highest log likelihood on the grid, and the grid's count of local maxima."""
    df = len(y) - is_reml * fixed.shape[1]
    whole = np.column_stack([*random_columns, fixed, y])
    gram, widths = whole.T @ whole, [z.shape[1] for z in random_columns]
    axis = np.geomspace(0.003, 1000, 120 if len(widths) == 1 else 30)
    values = []
    for ratios in itertools.product(axis, repeat=len(widths)):
        scale = np.append(np.repeat(ratios, widths), np.ones(fixed.shape[1] + 1))
        penalty = np.diag(np.arange(len(scale)) < sum(widths))
        pivots = linalg.cholesky(gram * scale * scale[:, None] + penalty).diagonal() ** 2
        log_determinant = np.log(pivots[: sum(widths) + is_reml * fixed.shape[1]]).sum()
        values.append(-(log_determinant + df * (1 + np.log(2 * np.pi * pivots[-1] / df))) / 2)
    profile = np.reshape(values, (len(axis), -1)).max(axis=1)
    is_rising = np.diff(profile, prepend=-np.inf, append=-np.inf) > 0
    return profile.max(), np.count_nonzero(is_rising[:-1] & ~is_rising[1:])


def search_generalised_grid(data, family):
    """Return the highest log likelihood over a grid of the intercept's standard deviation."""
    y, trials, x = (data[[name]].to_numpy(float) for name in ("y", "n", "x"))
    indicators = build_random_columns(data, "g").T
    constant = -special.gammaln(y + 1).sum()
    if family == "binomial":
        constant += np.sum(special.gammaln(trials + 1) - special.gammaln(trials - y + 1))

    def evaluate(coefficients, sd):
        nodes = np.linspace(-7, 7, int(60 + (300 if family == "poisson" else 170) * sd))
        eta = np.minimum(coefficients[0] + coefficients[1] * x + sd * nodes, 100)
        mean = np.exp(eta) if family == "poisson" else trials * special.expit(eta)
        cumulant = mean if family == "poisson" else trials * np.logaddexp(0, eta)
        logs = indicators @ (y * eta - cumulant) + special.log_softmax(-(nodes**2) / 2)
        scores = np.sum(indicators.T @ special.softmax(logs, axis=1) * (y - mean), axis=1)
        return -special.logsumexp(logs, axis=1).sum(), -np.array([scores.sum(), scores @ x[:, 0]])

    best, start = np.inf, np.zeros(2)
    for sd in np.geomspace(0.05, 16, 14):
        result = optimize.minimize(evaluate, start, (sd,), jac=True, options={"gtol": 1e-2})
        best, start = min(best, result.fun), result.x
    return constant - best


def check_linear_fit(seed, terms):
    data, is_reml = simulate_rows(seed), seed % 2 == 0
    response, covariates = ("y2", ["x", "z"]) if "h" in terms else ("y", ["x"])
    formula = f"{response} ~ {' + '.join(covariates)} + {terms}"
    fit = cg.lm(formula, data, method="reml" if is_reml else "ml")
    random_columns = [build_random_columns(data, name) for name in LINEAR_TERMS[terms]]
    fixed = data[covariates].assign(constant=1).to_numpy()
    expected, peak_count = search_linear_grid(data[response], fixed, random_columns, is_reml)
    assert fit.glance()["log_likelihood"] > expected - 1e-4, seed
    return peak_count


@pytest.mark.parametrize("terms", LINEAR_TERMS)
def test_linear_fit_reaches_grid_maximum(terms):
    peak_counts = [check_linear_fit(seed, terms) for seed in range(2 * SEED_COUNT)]
    assert max(peak_counts) > 1


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_generalised_fit_reaches_grid_maximum(seed, family):
    data = simulate_rows(seed, family)
    response = "y" if family == "poisson" else "cbind(y, n - y)"
    fit = cg.glm(f"{response} ~ x + (1 | g)", data, family, nodes=25)
    assert fit.glance()["log_likelihood"] > search_generalised_grid(data, family) - 0.01


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("terms", ["(1 | g) + (1 | h)", "(1 | g / f)"])
@pytest.mark.parametrize("seed", sorted({*range(SEED_COUNT), 17}))  # 17 needs step halving
def test_second_term_keeps_highest_peak(seed, terms, family):
    """The model with `g` alone is a special case, and the test above checks its maximum."""
    data, response = simulate_rows(seed, family), "y" if family == "poisson" else "cbind(y, n - y)"
    single, double = (
        cg.glm(f"{response} ~ x + {x}", data, family, nodes=1) for x in ("(1 | g)", terms)
    )
    assert double.glance()["log_likelihood"] > single.glance()["log_likelihood"] - 1e-3
