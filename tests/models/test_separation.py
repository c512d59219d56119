"""Limits under separation, and inference that still works there."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import optimize, special, stats
from statsmodels.stats.proportion import proportion_confint

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


@pytest.fixture
def no_events_in_d(mixed):
    return mixed.assign(event=mixed["event"] * (mixed["g"] != "d"))


@pytest.mark.parametrize("formula", ["y ~ 0 + g", "y ~ g", "y ~ C(g, Sum)"])
def test_groups_alone_get_score_methods(trials, formula):
    with pytest.warns(cg.ClusterGLMWarning, match="no events in 'A'"):
        fit = cg.glm(formula, trials(A=0, B=18, C=12), "binomial")
    assert list(fit.predict({"g": list("ABC")})) == [0, approx(0.6), approx(0.4)]
    first = contrasts.probabilities(fit).to_frame().iloc[0]
    assert [first["conf_low"], first["conf_high"]] == approx(
        proportion_confint(0, 30, method="wilson")
    )
    pearson = stats.chi2_contingency([[0, 30], [18, 12]], correction=False).statistic
    for function, estimate, statistic in [
        (contrasts.odds_ratios, 0, pearson),
        (contrasts.risk_ratios, 0, pearson),
        (contrasts.probability_differences, -0.6, pearson * 59 / 60),
    ]:
        table = function(fit, adjust="none").to_frame()
        assert table["estimate"][0] == approx(estimate)
        assert table["p_value"][0] == approx(stats.chi2.sf(statistic, 1))
        assert np.isfinite(table["std_error"][2])


def test_a_separated_reference_sends_every_coefficient_away(trials):
    table = cg.glm("y ~ g", trials(A=0, B=18, C=0, D=30), "binomial").tidy()
    assert list(table["estimate"]) == approx([-np.inf, np.inf, np.nan, np.inf], nan_ok=True)
    assert list(table["p_value"] < 1e-5) == [True, True, False, True]


def test_a_poisson_group_of_zeros_uses_its_exposure():
    data = {"g": list("aabb"), "claims": [0, 0, 7, 9], "years": [10, 30, 20, 20]}
    table = contrasts.rates(cg.glm("claims ~ g + offset(log(years))", data, "poisson")).to_frame()
    assert list(table["estimate"]) == approx([0, 0.4])
    assert table["conf_high"][0] == approx(stats.norm.ppf(0.975) ** 2 / 40)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_score_limits_against_a_direct_search(no_events_in_d, link):
    data = no_events_in_d
    fit = cg.glm("event ~ g + x", data, "binomial", link=link)
    links = {"logit": "Logit", "probit": "Probit", "cloglog": "CLogLog"}
    family = sm.families.Binomial(getattr(sm.families.links, links[link])())
    x, in_d = (
        np.column_stack([np.ones(240), data["g"] == "b", data["g"] == "c", data["x"]]),
        data["g"] == "d",
    )
    best = sm.GLM(data["event"][~in_d], x[~in_d], family).fit(tol=1e-12)

    def excess(value):
        model = sm.GLM(data["event"], x, family, offset=value * in_d)
        held = np.append(
            optimize.minimize(
                lambda b: -model.loglike(b), best.params, jac=lambda b: -model.score(b), tol=1e-10
            ).x,
            value,
        )
        free = sm.GLM(data["event"], np.column_stack([x, in_d]), family)
        score = free.score(held)
        return score @ np.linalg.solve(-free.hessian(held, observed=True), score)

    table = fit.tidy().set_index("term")
    assert list(table["estimate"].drop("g[T.d]")) == approx(list(best.params), rel=1e-5)
    assert table.loc["g[T.d]", "statistic"] == approx(-np.sqrt(excess(0)))
    limit = optimize.brentq(
        lambda value: excess(value) - stats.chi2.ppf(0.95, 1), -5 if link != "probit" else -3, 0
    )
    assert list(table.loc["g[T.d]", ["conf_low", "conf_high"]]) == approx([-np.inf, limit])


@pytest.mark.parametrize("average", ["grid", "observed"])
@pytest.mark.parametrize("flip", [False, True])
def test_adjusted_comparisons_stay_significant(no_events_in_d, average, flip):
    fit = cg.glm("event ~ g + x", no_events_in_d, "binomial", event=0 if flip else 1)
    group = contrasts.probabilities(fit, average=average).to_frame().iloc[3]
    assert group["estimate"] == flip
    wilson = proportion_confint(0, group["n"], method="wilson")[1]  # without the covariate
    assert group["conf_high"] - group["conf_low"] == approx(wilson, rel=0.2)
    for function, null in [
        (contrasts.probability_differences, 0),
        (contrasts.odds_ratios, 1),
        (contrasts.risk_ratios, 1),
    ]:
        row = function(fit, pairs=[("a", "d")], average=average).to_frame().iloc[0]
        assert row["p_value"] < 1e-6 and row["conf_low"] <= row["estimate"] <= row["conf_high"]
        assert row["conf_high"] < null if flip else row["conf_low"] > null


def test_another_factors_separated_level(no_events_in_d):
    fit = cg.glm("event ~ g + h", no_events_in_d, "binomial")
    rest = cg.glm("event ~ g + h", no_events_in_d.query("g != 'd'"), "binomial")
    table = contrasts.probabilities(fit, "h")
    assert table.to_frame()["estimate"].isna().all() and "observed" in " ".join(table.notes)
    pd.testing.assert_frame_equal(*(contrasts.odds_ratios(f, "h").to_frame() for f in (fit, rest)))
    observed = contrasts.probabilities(fit, "h", average="observed").to_frame()["estimate"]
    assert list(observed) == approx([fit.predict(no_events_in_d.assign(h=h)).mean() for h in "uv"])


def test_complete_separation_leaves_the_gap_undetermined():
    fit = cg.glm("y ~ x", {"x": [1, 2, 3, 6, 7], "y": [0, 0, 0, 1, 1]}, "binomial")
    assert list(fit.coef) == [-np.inf, np.inf] and fit.glance()["deviance"] == 0
    assert list(fit.predict({"x": [-5, 3, 4.5, 6]})) == approx([0, 0, np.nan, 1], nan_ok=True)


def test_separation_among_many_rows_and_levels():
    rng, n = np.random.default_rng(0), 60_000
    a, b = rng.normal(size=(2, n))
    assert list(cg.glm("y ~ a + b", {"a": a, "b": b, "y": a > 2 * b}, "binomial").coef[1:]) == [
        np.inf,
        -np.inf,
    ]
    data = pd.DataFrame(
        {"g": rng.integers(0, 6_000, n), "x": a, "y": rng.random(n) < special.expit(a - 2)}
    )
    data.loc[data["g"] == 0, "y"] = False
    fit, shares = cg.glm("y ~ C(g) + x", data, "binomial"), data.groupby("g")["y"].transform("mean")
    assert (fit.predict() == 0).equals(shares == 0)
    rest = cg.glm("y ~ C(g) + x", data[shares.between(0, 1, "neither")], "binomial")
    assert fit.coef["x"] == approx(rest.coef["x"])


def test_one_row_of_overlap_is_not_separation():
    x = np.append(np.linspace(-50, 50, 2_000), [-0.1, 0.1])
    fit = cg.glm("y ~ x", {"x": x, "y": np.append(x[:-2] > 0, [True, False])}, "binomial")
    assert not fit.checks and np.isfinite(fit.tidy()["std_error"]).all()


def test_firth_adds_a_half_to_each_count(trials):
    fit = cg.glm("y ~ 0 + g", trials(A=0, B=18), "binomial", method="firth")
    assert list(fit.coef) == approx(np.log([0.5 / 30.5, 18.5 / 12.5])) and not fit.checks


def test_rows_fitted_to_within_rounding_of_one():
    """Their y − p must vanish with their weight, or a step divides rounding error by 1e-61."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    data = {
        "g": ["a"] * 60 + ["b"] * 2,
        "x": [*x, -150, 150],
        "y": [*(x > rng.logistic(size=60)), 0, 1],
    }
    alone = cg.glm("y ~ x", pd.DataFrame(data)[:60], "binomial")
    assert cg.glm("y ~ g + x", data, "binomial").coef["x"] == approx(alone.coef["x"])


def test_thresholds_of_very_different_sizes():
    steps = np.arange(-20, 20) + 0.5
    data = pd.DataFrame({"g": np.repeat(list("abc"), 40), "y": np.tile(steps > 0, 3)})
    data["x"] = np.concatenate([8 + steps / 100, 3e5 + steps * 3e3, 9 + steps / 100])
    fit = cg.glm("y ~ g + x", data, "binomial")
    assert list(fit.predict(data)) == list(fit.predict()) == list(data["y"])


@pytest.mark.parametrize("reference", ["a", "rare"])
def test_the_shortcut_for_many_rows_gives_the_full_profile(monkeypatch, reference):
    rng, n = np.random.default_rng(0), 30_000
    data = pd.DataFrame(
        {
            "g": rng.choice(["a", "b", "none", "rare"], n, p=[0.5, 0.49, 0.009, 0.001]),
            "x": rng.normal(size=n),
        }
    )
    data["y"] = (rng.logistic(size=n) < data["x"]) & (data["g"] != "none")
    fit = cg.glm(f"y ~ relevel(g, '{reference}') + x", data, "binomial")
    quick = fit.tidy()
    monkeypatch.setattr("clusterglm.solver.profile._MANY_ROWS", n)
    pd.testing.assert_frame_equal(quick, fit.tidy(), rtol=1e-4)
