"""Seeded random models against independent oracles: a linear program, statsmodels and R.

CLUSTERGLM_MODELS sets how many (default 120). R takes part when Rscript is on the PATH.
"""

import json
import os
import shutil
import subprocess
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from scipy.optimize import linprog

import clusterglm as cg

SEEDS = range(int(os.environ.get("CLUSTERGLM_MODELS", 120)))
pytestmark = pytest.mark.filterwarnings("ignore")

RIGHT_SIDES = [
    *["a", "0 + a", "a + b", "0 + b + a", "a * b", "0 + a:b", "a + x", "0 + a + x + z", "a * x"],
    *["a / x", "x + z", "x * z", "a + b + x + z", "a * b + x", "0 + x + a", "a + nest + x"],
    *["nest + a", "x + z + both + a", "a + level + x", "b + a / z", "(a + b + x)**2", "0 + x + z"],
    *["a + flag + x", "a * flag", "b * x * z"],
]
FLAT = {
    1750: "a standard error of 54,000 rests on probabilities that statsmodels clips",
    1967: "the means run to 1e30, where the inverse Gaussian likelihood is flat",
}
LINKS = sm.families.links
FAMILIES = [
    ("gaussian", "identity", sm.families.Gaussian()),
    ("binomial", "logit", sm.families.Binomial()),
    ("binomial", "logit", sm.families.Binomial()),
    ("binomial", "probit", sm.families.Binomial(LINKS.Probit())),
    ("binomial", "cloglog", sm.families.Binomial(LINKS.CLogLog())),
    ("quasibinomial", "logit", sm.families.Binomial()),
    ("poisson", "log", sm.families.Poisson()),
    ("quasipoisson", "log", sm.families.Poisson()),
    ("gamma", "log", sm.families.Gamma(LINKS.Log())),
    ("gamma", "inverse", sm.families.Gamma()),
    ("inverse_gaussian", "log", sm.families.InverseGaussian(LINKS.Log())),
    ("gaussian", "log", sm.families.Gaussian(LINKS.Log())),
]


def random_model(seed):
    """Unbalanced and sparse factors, dependent columns, and covariates at extreme scales."""
    rng = np.random.default_rng(seed)
    n, k = rng.choice([20, 40, 100, 400]), rng.integers(2, 9)
    a = np.append([0, 1, 0], rng.choice(k, n - 3, p=rng.dirichlet(np.full(k, 0.8))))
    b = np.append([0, 1, 2], rng.choice(3, n - 3, p=rng.dirichlet([2, 2, 2])))
    x, z = rng.normal(size=n), rng.integers(0, 6, n).astype(float)
    family, link, theirs = FAMILIES[rng.integers(len(FAMILIES))]
    eta = rng.normal(size=k)[a] + rng.normal(size=3)[b] / 2 + x * rng.choice([0.3, 1]) + z / 5
    weights = rng.integers(1, 5, n) if rng.random() < 0.3 else np.ones(n, int)
    if "binomial" in family:
        y = rng.binomial(weights, 1 / (1 + np.exp(-eta * rng.choice([0.5, 1, 3])))) / weights
    elif "poisson" in family:
        y = rng.poisson(np.exp(eta / 2 + rng.choice([-1.5, 0, 3])))
    else:
        y = rng.gamma(20, np.exp(eta / 5) / 20) * 10.0 ** rng.choice([-6, 0, 0, 6])
    x = (x + rng.choice([0, 0, 3, 200])) * 10.0 ** rng.choice([-7, 0, 0, 7])
    data = pd.DataFrame({"y": y, "w": weights, "x": x, "z": z, "flag": (x > np.median(x)) * 1.0})
    data["a"], data["b"], data["nest"] = (list(map("l{}".format, c)) for c in (a, b, a % 2))
    data["both"], data["level"] = x / x.std() - 2 * z, rng.normal(size=k)[a]
    formula = "y ~ " + RIGHT_SIDES[rng.integers(len(RIGHT_SIDES))]
    if link == "inverse":  # without a constant, no coefficients may give positive means
        formula = formula.replace("0 + x + z", "x + z")
    return SimpleNamespace(data=data, formula=formula, family=family, link=link, theirs=theirs)


def fit_of(case):
    return cg.glm(case.formula, case.data, case.family, link=case.link, weights="w")


def separated_rows(x, signs):
    """The largest set of rows that one direction moves towards their outcomes."""
    edge, (n, p) = signs != 0, x.shape
    m = edge.sum()
    result = linprog(
        np.append(np.zeros(p), -np.ones(m)),
        A_ub=np.hstack([-x[edge] * signs[edge, None], np.eye(m)]),
        b_ub=np.zeros(m),
        A_eq=np.hstack([x[~edge], np.zeros((n - m, m))]),
        b_eq=np.zeros(n - m),
        bounds=[(None, None)] * p + [(0, 1)] * m,
    )
    edge[edge] = result.x[p:] > 0.5
    return edge


def limit_of(function, x, signs):
    """Where a linear function can go along directions that move no row the wrong way."""
    moving = {"A_ub": -x * signs[:, None], "b_ub": np.zeros(len(x)), "bounds": (-1, 1)}
    still = {"A_eq": x[signs == 0], "b_eq": np.zeros(np.sum(signs == 0))}
    unit = function / np.linalg.norm(function)
    falls, rises = (linprog(side * unit, **moving, **still).fun < -1e-8 for side in (1, -1))
    return np.nan if rises and falls else np.inf if rises else -np.inf if falls else 0


@pytest.mark.parametrize("seed", SEEDS)
def test_against_a_linear_program_and_statsmodels(seed):
    case = random_model(seed)
    fit, y, w = fit_of(case), case.data["y"].to_numpy(float), case.data["w"].to_numpy()
    table, kinds = fit.tidy(), {finding.kind for finding in fit.checks}
    x = np.asarray(patsy.dmatrices(case.formula, case.data)[1])
    x = x / (lengths := np.linalg.norm(x, axis=0).clip(1e-300))
    kept = ~fit._model.coefficients.aliased
    assert kept.sum() == np.linalg.matrix_rank(x, 1e-10) == np.linalg.matrix_rank(x[:, kept], 1e-10)
    assert ("aliased" in kinds) == (not kept.all())

    # The oracles work on orthonormal columns, q, with coefficients r b.
    q, r = np.linalg.qr(x[:, kept])
    back = np.linalg.inv(r) / lengths[kept, None]
    signs = (y == 1) * ("binomial" in case.family) * 1 - (y == 0)
    gone = separated_rows(q, signs) if signs.any() else signs != 0
    assert ("separation" in kinds) == gone.any()
    np.testing.assert_array_equal(np.isinf(fit.predict(scale="link")), gone)
    limits = np.array([limit_of(row, q, signs * gone) if gone.any() else 0 for row in back])
    finite, ours = limits == 0, table[kept]
    np.testing.assert_array_equal(ours["estimate"][~finite], limits[~finite])
    infinite = ours[np.isinf(limits)]
    if np.isfinite(fit.glance()["dispersion"]) and fit.glance()["dispersion"] > 1e-8:
        assert infinite[["p_value", "conf_low", "conf_high"]].notna().all(axis=None)
    if gone.all():
        return

    if seed in FLAT:
        pytest.xfail(FLAT[seed])
    u, singular, vt = np.linalg.svd(q[~gone], full_matrices=False)
    used = singular > 1e-9
    back, u = back @ vt[used].T / singular[used], u[:, used]
    if len(u) == used.sum():
        return np.testing.assert_allclose(fit.predict()[~gone], y[~gone], rtol=1e-6)
    # Started from our answer, which they leave unless it is the maximum; a cold start can diverge.
    start = u.T @ fit.predict(scale="link")[~gone]
    model = sm.GLM(y[~gone], u, case.theirs, var_weights=w[~gone])
    theirs = model.fit(start, scale=1.0, maxiter=1, tol=0)
    free = len(u) - used.sum()  # among the rows that are not separated
    scale = 1 if case.family in ("binomial", "poisson") else theirs.pearson_chi2 / (free or np.nan)
    errors = np.sqrt(np.einsum("ij,jk,ik->i", back, theirs.cov_params(), back) * scale)
    np.testing.assert_allclose(
        fit.predict()[~gone], theirs.fittedvalues, rtol=1e-6, atol=1e-9 * y.max()
    )
    if scale * free > 1e-20 * model.family.deviance(y, np.full(len(y), y.mean())):
        np.testing.assert_allclose(ours["std_error"][finite], errors[finite], rtol=1e-5)
        gaps = (ours["estimate"] - back @ theirs.params) / errors
        np.testing.assert_allclose(gaps[finite], 0, atol=1e-5)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_against_r(tmp_path):
    """R has no limit to report under separation, so there only the rank and deviance compare."""
    cases = [random_model(seed) for seed in SEEDS]
    with warnings.catch_warnings(action="ignore"):
        fits = [fit_of(case) for case in cases]
    for seed, (case, fit) in enumerate(zip(cases, fits, strict=True)):
        start = fit.predict(scale="link").replace([np.inf, -np.inf], [3, -3])
        case.data.assign(start=start).to_csv(tmp_path / f"{seed}.csv", index=False)
    listing = [(c.formula.replace("**", "^"), c.family, c.link) for c in cases]
    pd.DataFrame(listing, columns=["formula", "family", "link"]).to_csv(tmp_path / "models.csv")
    subprocess.run(["Rscript", Path(__file__).with_name("random_models.R"), tmp_path], check=True)

    disagreements = []
    for seed, (fit, want) in enumerate(
        zip(fits, json.loads((tmp_path / "r.json").read_text()), strict=True)
    ):
        glance, table = fit.glance(), fit.tidy()
        got = {"df_residual": glance["df_residual"], "deviance": glance["deviance"]}
        if "separation" in {finding.kind for finding in fit.checks}:
            # R only approaches the infimum, and may overshoot into a worse fit on the way.
            agrees = (
                got["df_residual"] == want["df_residual"]
                and got["deviance"] < want["deviance"] + 1e-6
            )
        else:
            got |= {name: np.sort(table[name].dropna()) for name in ("estimate", "std_error")}
            got["aic"] = glance["aic"]
            if glance["df_residual"] == 0 or "perfect_fit" in {f.kind for f in fit.checks}:
                got = {name: got[name] for name in ("df_residual", "estimate")}
            noise = {
                "estimate": 1e-6
                * table["std_error"]
                .dropna()
                .to_numpy()[np.argsort(table["estimate"].dropna().to_numpy())]
                if "aic" in got
                else 1e-9
            }
            agrees = all(
                np.size(value) == np.size(want[name])
                and np.allclose(
                    value, np.array(want[name], float), 1e-5, noise.get(name, 0), equal_nan=True
                )
                for name, value in got.items()
            )
        if not agrees:
            disagreements.append((seed, cases[seed].formula, fit.family, got, want))
    assert not disagreements
