"""Generalised models with several random effects, against integration on a fine grid."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import integrate, optimize, special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import clusterglm as cg
from clusterglm.solver.mixed import propagation

pytestmark = pytest.mark.filterwarnings("error::clusterglm.ClusterGLMWarning")
GRID = np.linspace(-6.5, 6.5, 105)
LOG_WEIGHTS = special.log_softmax(-(GRID**2) / 2)
LOG_DENSITIES = {
    "binomial": lambda y, eta: -np.logaddexp(0, (1 - 2 * y) * eta),
    "poisson": lambda y, eta: y * eta - np.exp(eta) - special.gammaln(y + 1),
}


def simulate_nested(family, sd):
    rng = np.random.default_rng(1)
    patient = np.repeat(np.arange(120), 3)
    data = pd.DataFrame({"clinic": patient // 4, "patient": patient})
    data["x"] = rng.integers(2, size=360)
    eta = 0.7 * data["x"] + rng.normal(0, sd, 120)[patient] + rng.normal(size=30)[data["clinic"]]
    if family == "poisson":
        return data.assign(y=rng.poisson(np.exp(eta - 2.5)))
    return data.assign(y=(eta + 2 > rng.logistic(size=360)) * 1)


def simulate_crossed(block_count, rater_count, sds, intercept):
    """In each block, every rater judges the same three items."""
    rng = np.random.default_rng(0)
    eta = intercept + rng.normal(0, sds[0], (block_count, rater_count, 1))
    eta = eta + rng.normal(0, sds[1], (block_count, 1, 3))
    block, rater, item = np.indices(eta.shape).reshape(3, -1)
    columns = {"block": block, "rater": block * rater_count + rater, "item": block * 3 + item}
    return pd.DataFrame(columns | {"y": (eta > rng.logistic(size=eta.shape)).ravel() * 1})


def sum_patient_logs(data, family, eta):
    """`eta` has shape (2, nodes, nodes), for x = 0 and 1. Return shape (patients, nodes, nodes)."""
    counts = pd.crosstab(data["patient"], [data["x"], data["y"]])
    logs = [LOG_DENSITIES[family](y, eta[x]) for x, y in counts.columns]
    return np.tensordot(counts.to_numpy(float), logs, 1)


def compute_crossed_log_likelihood(data, intercept, rater_sd, item_sd):
    patterns = data["y"].to_numpy().reshape(data["block"].nunique(), -1, 3) @ [4, 2, 1]
    counts = (patterns[:, :, None] == np.arange(8)).sum(axis=1)
    counts, repeats = np.unique(counts, axis=0, return_counts=True)
    items = np.linspace(-5, 5, 31)
    p = special.expit(intercept + item_sd * items[:, None] + rater_sd * GRID)
    logs = [
        np.log(((a[:, None] * b) @ (c * np.exp(LOG_WEIGHTS)).T).ravel())
        for a, b, c in itertools.product([1 - p, p], repeat=3)
    ]
    prior = special.log_softmax(-sum(np.ix_(items**2, items**2, items**2)).ravel() / 2)
    return repeats @ special.logsumexp(counts @ np.array(logs) + prior, axis=1)


def get_estimates(fit):
    return np.append(fit.coef, fit.variance_components().to_frame()["sd"])


def assert_at_maximum(fit, estimates, compute_log_likelihood):
    """A Newton step on the oracle moves nothing, and its curvature gives the same errors."""
    covariance = np.linalg.inv(-approx_hess(estimates, compute_log_likelihood, 1e-3))
    step = covariance @ approx_fprime(estimates, compute_log_likelihood, centered=True)
    errors = np.sqrt(covariance.diagonal())
    assert np.abs(step / errors).max() < 0.02
    assert fit.tidy()["std_error"].to_numpy() == approx(errors[:2], rel=0.01)
    assert fit.glance()["log_likelihood"] == approx(compute_log_likelihood(estimates), abs=0.05)


@pytest.mark.parametrize(("family", "sd"), [("binomial", 3.5), ("poisson", 1.3)])
def test_nested_intercepts_maximise_exact_likelihood(family, sd):
    data = simulate_nested(family, sd)

    def compute_log_likelihood(x):
        eta = x[0] + x[1] * np.arange(2)[:, None, None] + x[2] * GRID[:, None] + x[3] * GRID
        patients = special.logsumexp(sum_patient_logs(data, family, eta) + LOG_WEIGHTS, axis=2)
        clinics = patients.reshape(30, 4, -1).sum(axis=1)
        return special.logsumexp(clinics + LOG_WEIGHTS, axis=1).sum()

    fit = cg.glm("y ~ x + (1 | clinic / patient)", data, family)
    assert "quadrature" in fit.variance_components().title
    assert_at_maximum(fit, get_estimates(fit), compute_log_likelihood)


def test_random_slope_maximises_exact_likelihood():
    rng, patient = np.random.default_rng(2), np.repeat(np.arange(100), 8)
    x = np.tile([0, 1], 400)
    eta = 1 + rng.normal(0, 2.5, 100)[patient] + x * rng.normal(1, 2, 100)[patient]
    data = pd.DataFrame({"patient": patient, "x": x, "y": (eta > rng.logistic(size=800)) * 1})

    def compute_log_likelihood(x):
        slope = x[1] + x[3] * (x[4] * GRID[:, None] + np.sqrt(1 - x[4] ** 2) * GRID)
        eta = x[0] + x[2] * GRID[:, None] + np.arange(2)[:, None, None] * slope
        logs = sum_patient_logs(data, "binomial", eta) + LOG_WEIGHTS + LOG_WEIGHTS[:, None]
        return special.logsumexp(logs, axis=(1, 2)).sum()

    fit = cg.glm("y ~ x + (x | patient)", data, "binomial")
    correlation = fit.variance_components().to_frame()["correlation"][1]
    assert_at_maximum(fit, np.append(get_estimates(fit), correlation), compute_log_likelihood)


@pytest.mark.parametrize("design", [(8, 25, (3.5, 1), 2.5), (100, 3, (1.5, 1.5), 1)])
def test_crossed_intercepts_are_near_exact_maximum(design):
    """The manual states this accuracy."""
    data, formula = simulate_crossed(*design), "y ~ (1 | rater) + (1 | item)"
    fit, laplace = (cg.glm(formula, data, "binomial", nodes=nodes) for nodes in (None, 1))
    expected = optimize.minimize(
        lambda x: -compute_crossed_log_likelihood(data, *x),
        get_estimates(fit),
        options={"gtol": 1e-2},
    ).x
    assert "expectation propagation" in fit.variance_components().title
    assert get_estimates(fit) == approx(expected, rel=0.06)
    assert np.abs(get_estimates(laplace) / expected - 1).max() > 0.15


@pytest.mark.parametrize("terms", ["(1 | block / rater)", "(1 | rater) + (1 | item)"])
def test_counts_partitions_and_saved_fits_agree_with_rows(terms, tmp_path):
    data = simulate_crossed(10, 6, (2, 1), 1)
    other_outcomes = np.random.default_rng(1).binomial(
        1, data.groupby("rater")["y"].transform("mean")
    )
    rows = pd.concat([data, data.assign(y=other_outcomes)], ignore_index=True)
    fit = cg.glm(f"y ~ {terms}", rows, "binomial")
    assert "Laplace" not in fit.variance_components().title
    fit.save(tmp_path / "fit.json")
    counts = data.assign(y=data["y"] + other_outcomes)
    for other in (
        cg.glm(f"cbind(y, 2 - y) ~ {terms}", counts, "binomial"),
        cg.glm(f"y ~ {terms}", rows.value_counts().reset_index(), "binomial", weights="count"),
        cg.glm(f"y ~ {terms}", dd.from_pandas(rows.sample(frac=1, random_state=0), 2), "binomial"),
        cg.load(tmp_path / "fit.json"),
    ):
        assert other.variance_components().title == fit.variance_components().title
        assert get_estimates(other) == approx(get_estimates(fit), rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("term", ["(1 | block)", "(1 | item)"])
def test_compared_models_are_integrated_alike(term):
    """Laplace's error in one fit alone would add about 10 to the statistic."""
    data = simulate_crossed(8, 25, (3.5, 0), 2.5)
    small, big = (cg.glm(f"y ~ (1 | rater){x}", data, "binomial") for x in ("", f" + {term}"))
    table = cg.anova(small, big).to_frame()
    assert table["log_likelihood"][0] == approx(small.glance()["log_likelihood"], abs=0.05)
    assert table["log_likelihood"][1] == approx(big.glance()["log_likelihood"], abs=0.05)
    assert table["p_value"][1] > 0.05


def test_partitions_past_limit_report_unchecked_laplace(monkeypatch):
    monkeypatch.setattr(propagation, "MAX_GATHERED_ROWS", 10)
    data = dd.from_pandas(simulate_crossed(10, 6, (2, 1), 1), 2)
    with pytest.warns(cg.ClusterGLMWarning, match="Laplace's method was not checked"):
        cg.glm("y ~ (1 | rater) + (1 | item)", data, "binomial")


@pytest.mark.parametrize("sd", [0.5, 2.5])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "log"])
def test_unseen_level_is_predicted_by_population_mean(link, sd, tmp_path):
    rng, site = np.random.default_rng(0), np.repeat(np.arange(60), 12)
    x = rng.normal(size=720)
    eta = x / 2 - 1 + rng.normal(0, sd, 60)[site]
    y = rng.poisson(np.exp(eta / 2)) if link == "log" else eta > rng.logistic(size=720)
    family = "poisson" if link == "log" else "binomial"
    fit = cg.glm("y ~ x + (1 | site)", {"y": y, "x": x, "site": site}, family, link=link)
    inverse = {
        "logit": special.expit,
        "probit": special.ndtr,
        "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
        "log": np.exp,
    }[link]
    intercept, slope, fitted_sd = get_estimates(fit)
    new = pd.DataFrame({"site": [-1, -1, 3], "x": [1.0, -8.0, 0.0], "y": 1})
    expected = [
        integrate.quad(
            lambda z, eta=eta: inverse(eta + fitted_sd * z) * stats.norm.pdf(z), -12, 12, epsabs=0
        )[0]
        for eta in intercept + slope * new["x"][:2]
    ]
    expected.append(inverse(intercept + fit.random_effects().to_frame()["estimate"][3]))
    fit.save(tmp_path / "fit.json")
    for predicted in (
        fit.predict(new),
        fit.augment(new)["fitted"],
        fit.predict(dd.from_pandas(new, 2)).compute(),
        cg.load(tmp_path / "fit.json").predict(new),
    ):
        assert predicted.tolist() == approx(expected, rel=1e-7)
    assert fit.predict(new, "link")[0] == approx(intercept + slope)
    assert fit.predict(new, random=False)[0] == approx(inverse(intercept + slope))
    errors = fit.assess(new)["mse" if link == "log" else "brier"]
    assert errors == approx(np.mean((1 - np.array(expected)) ** 2))


def test_unseen_level_integrates_only_its_own_effects():
    data = simulate_nested("poisson", 1.3)
    fit = cg.glm("y ~ x + (1 | clinic) + (1 | patient)", data, "poisson")
    new = {"x": 0, "clinic": [0, -1], "patient": -1}
    variances = np.cumsum(get_estimates(fit)[:1:-1] ** 2)
    assert np.log(fit.predict(new)).tolist() == approx(fit.predict(new, "link") + variances / 2)
