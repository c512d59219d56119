"""Differences of probabilities and rates keep their level where Wald's do not."""

import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import optimize, special, stats

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")

Z = stats.norm.ppf(0.975)


def compared(function, events, sizes, **options):
    data = {"g": ["a", "b"], "k": events, "rest": np.subtract(sizes, events)}
    fit = cg.glm("cbind(k, rest) ~ g", data, "binomial")
    return function(fit, **options).to_frame().iloc[0]


@pytest.mark.parametrize("events", [(9, 3), (1, 10), (5, 0), (10, 1)])
def test_miettinen_and_nurminen(events):
    k, n = np.array(events), np.array([10, 14])
    row = compared(contrasts.probability_differences, k, n)

    def statistic(gap):
        def loss(p):
            return -stats.binom.logpmf(k, n, [p + gap, p]).sum()

        bounds = max(0, -gap), min(1, 1 - gap)
        p = optimize.minimize_scalar(loss, None, bounds, options={"xatol": 1e-12}).x
        p = np.array([p + gap, p])
        return (row["estimate"] - gap) / np.sqrt(np.sum(p * (1 - p) / n) * 24 / 23)

    found = [statistic(x) for x in (row["conf_low"], 0, row["conf_high"])]
    assert found == approx([Z, row["statistic"], -Z], abs=1e-5)


def test_the_exact_level_with_ten_rows_a_group():
    level = 0
    for events in itertools.combinations(range(11), 2):
        row = compared(contrasts.probability_differences, events, (10, 10))
        assert (row["p_value"] < 0.05) == (row["conf_high"] < 0)
        level += 2 * (row["p_value"] < 0.05) * stats.binom.pmf(events, 10, 0.4).prod()
    assert 0.03 < level < 0.055


def test_wald_is_one_option_away():
    row = compared(contrasts.probability_differences, (9, 3), (10, 10), method="wald")
    assert row["conf_low"] == approx(0.6 - Z * np.sqrt(0.009 + 0.021))


def test_a_risk_ratio_near_one_takes_pearsons_test():
    row = compared(contrasts.risk_ratios, (9, 70), (10, 100))
    oracle = stats.chi2_contingency([[9, 1], [70, 30]], correction=False)
    assert row["p_value"] == approx(oracle.pvalue)


def test_mover_with_a_covariate(mixed):
    oracle = sm.formula.logit("event ~ 0 + h + x", mixed).fit(disp=0, tol=1e-12)
    grid = np.array([[1, 0, 0.5], [0, 1, 0.5]])
    eta, covariance = grid @ oracle.params, grid @ oracle.cov_params().to_numpy() @ grid.T
    errors = np.sqrt(covariance.diagonal())
    p, r = special.expit(eta), covariance[0, 1] / errors.prod()
    fall, rise = np.abs(special.expit(eta + Z * errors * [-1, 1]) - p)
    fit = cg.glm("event ~ h + x", mixed, "binomial")
    row = contrasts.probability_differences(fit, at={"x": 0.5}).to_frame().iloc[0]
    assert row["conf_low"] == approx(p[0] - p[1] - np.sqrt(fall**2 + rise**2 - 2 * r * fall * rise))


@pytest.mark.parametrize("x", [0, 2.5, 6])
@pytest.mark.parametrize("function", [contrasts.probability_differences, contrasts.risk_ratios])
def test_an_interval_and_its_p_value_agree(mixed, function, x):
    fit = cg.glm("event ~ h + x", mixed[:80], "binomial")
    p_value = function(fit, at={"x": x}).to_frame()["p_value"][0]
    row = function(fit, at={"x": x}, level=1 - p_value).to_frame().iloc[0]
    neutral = function is contrasts.risk_ratios
    assert min(abs(row[["conf_low", "conf_high"]] - neutral)) < 1e-6


def test_a_cluster_is_reported_at_its_own_inputs(mixed):
    fit = cg.lm("y ~ kmeans(x, z, k=3) + x + z", mixed)
    own = mixed.groupby(fit.groups.labels, observed=True)["y"].mean().tolist()
    for each in (fit, cg.Fit.from_dict(fit.to_dict())):
        assert contrasts.means(each).to_frame()["estimate"].tolist() == approx(own)
    assert contrasts.means(fit, average="observed").to_frame()["estimate"].tolist() == approx(own)


def test_an_average_over_an_interaction_says_so(mixed):
    fit = cg.lm("y ~ g * h", mixed)
    assert "interacts with h" in " ".join(contrasts.mean_differences(fit, "g").notes)
    assert "interacts" not in " ".join(contrasts.mean_differences(fit, "g", by="h").notes)
