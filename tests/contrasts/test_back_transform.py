"""Inverting a transformed response. emmeans' answers are in fixtures/transformations.json."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, special, stats

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")

DATA = pd.DataFrame({"g": np.repeat(["a", "b"], 6), "x": np.tile([1.0, 2.0], 6)})
DATA["y"] = [0.30, 0.34, 0.31, 0.38, 0.36, 0.33, 0.52, 0.55, 0.61, 0.57, 0.50, 0.58]
COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]
logit = special.logit

# Each maps (0, 1) into itself, as the formula's text and as a function.
UNIT_MAPS = {
    "(1 - {})": lambda y: 1 - y,
    "sqrt({})": np.sqrt,
    "({})^2": np.square,
    "({} - 1)^2": lambda y: (y - 1) ** 2,
    "(1 / (1 + {}))": lambda y: 1 / (1 + y),
    "(-1 / ({} - 2))": lambda y: -1 / (y - 2),
    "({0} / (1 + {0}))": lambda y: y / (1 + y),
    "log({} + 1, 3)": lambda y: np.log(y + 1) / np.log(3),
    "exp(-{})": lambda y: np.exp(-y),
    "(0.5^{})": lambda y: 0.5**y,
    "(acos({}) / 2)": lambda y: np.arccos(y) / 2,
    "plogis({}, 0.5, 2)": lambda y: special.expit((y - 0.5) / 2),
}


def solve_means(function):
    """Back-transform each group's mean and limits by root finding."""
    groups = function(DATA["y"]).groupby(DATA["g"])
    error, rows = np.sqrt(groups.var().mean() / 6), []
    for mean in groups.mean():
        targets = mean + stats.t.ppf([0.5, 0.025, 0.975], 10) * error
        estimate, *limits = (
            optimize.brentq(lambda y, t=t: function(y) - t, 0.01, 0.99) for t in targets
        )
        derivative = (function(estimate + 1e-5) - function(estimate - 1e-5)) / 2e-5
        rows.append([estimate, error / abs(derivative), *sorted(limits)])
    return np.array(rows)


def get_means(fit, **options):
    return contrasts.means(fit, back_transform=True, **options).to_frame()[COLUMNS].to_numpy()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(sorted(UNIT_MAPS)), min_size=1, max_size=4))
def test_random_chains_match_root_finding(templates):
    def apply_chain(y):
        for template in templates:
            y = UNIT_MAPS[template](y)
        return y

    text = "y"
    for template in templates:
        text = template.format(text)
    assert get_means(cg.lm(f"I({text}) ~ g", DATA)) == approx(solve_means(apply_chain), rel=1e-5)


@pytest.mark.parametrize(
    ("response", "function"),
    [
        ("logit(y)", special.logit),
        ("log(y) - log(1 - y)", special.logit),
        ("I(0.5 * log((1 + y) / (1 - y)))", np.arctanh),
        ("I((y - min(y)) / (max(y) - min(y)))", lambda y: y),
        ("scale(y * y + y * y)", np.square),
        ("np.power(y - 0.45, 3)", lambda y: (y - 0.45) ** 3),
        ("np.cbrt(-y)", np.cbrt),
        ("np.arctanh(y)", np.arctanh),
        ("np.sinh(y)", np.sinh),
        ("asinh(y)", np.arcsinh),
        ("atan(y)", np.arctan),
        ("tanh(y)", np.tanh),
        ("expm1(y)", np.exp),
        ("np.exp2(y)", np.exp2),
        ("np.reciprocal(y)", np.reciprocal),
        ('log(Q("y"), base=0.5)', np.log),
    ],
)
def test_functions_match_root_finding(response, function):
    assert get_means(cg.lm(f"{response} ~ g", DATA)) == approx(solve_means(function), rel=1e-5)


@pytest.mark.parametrize("response", ["100 * log(y)", "log(1 / y)", "scale(log10(3 * y^2))"])
def test_ratios_of_logarithmic_responses_are_geometric(response):
    fit, logs = cg.lm(f"{response} ~ g", DATA), np.log(DATA["y"]).groupby(DATA["g"])
    test = stats.ttest_ind(*(values for _, values in logs))
    expected = np.exp([-logs.mean().diff().iloc[1], *test.confidence_interval()])
    for table in (
        contrasts.mean_ratios(fit),
        contrasts.custom(fit, {"a / b": {"a": 1, "b": -1}}, exponentiate=True),
    ):
        row = table.to_frame().iloc[0]
        assert row[["estimate", "conf_low", "conf_high"]].tolist() == approx(expected)
        assert row["statistic"] == approx(test.statistic)


@pytest.mark.parametrize("response", ["log(y + 1)", "I(1 / y)", "qlogis(y)", "I(log(y)^2)"])
def test_ratios_of_other_responses_are_refused(response):
    fit = cg.lm(f"{response} ~ g * C(x)", DATA)
    with pytest.raises(cg.ClusterGLMError, match="no fixed ratio of y"):
        contrasts.mean_ratios(fit, "g")
    with pytest.raises(cg.ClusterGLMError, match="Ratios need"):
        contrasts.interactions(fit, back_transform=True)


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        ("100 * abs(y)", "not a chain"),
        ("I(y / x)", "not a chain"),
        ("sqrt(y) + sqrt(y + 1)", "not a chain"),
        ("I(y > 0.35)", "not a chain"),
        ("I((y - 0.4)^2)", "not monotone"),
        ("I(1 / (y - 0.4))", "not monotone"),
    ],
)
def test_response_without_inverse_is_refused(response, reason):
    fit = cg.lm(f"{response} ~ g", DATA)
    for model in (fit, cg.Fit.from_dict(fit.to_dict())):
        with pytest.raises(cg.ClusterGLMError, match=reason):
            get_means(model)


def test_transformation_under_another_link_is_refused():
    with pytest.raises(cg.ClusterGLMError, match="needs the identity link"):
        get_means(cg.glm("I(y + 1) ~ g", DATA, "gamma", link="log"))


def test_users_function_is_not_taken_for_the_listed_one():
    def log(y):
        return np.log(y + 5)

    with pytest.raises(cg.ClusterGLMError, match="not a chain"):
        get_means(cg.lm("log(y) ~ g", DATA))


def test_log_of_a_quotient_gives_geometric_means_of_the_quotient():
    table = contrasts.means(cg.lm("log(y / x) ~ g", DATA), back_transform=True)
    expected = (DATA["y"] / DATA["x"]).groupby(DATA["g"]).agg(stats.gmean)
    assert table.to_frame()["estimate"].tolist() == approx(expected.tolist())
    assert table.title == "Means of y / x by g"


def test_negative_branch_holds_for_every_source():
    """The row with a positive y is incomplete, so it does not make the square ambiguous."""
    data = pd.concat([DATA.assign(y=-DATA["y"]), pd.DataFrame({"y": [1.0]})], ignore_index=True)
    fit, expected = cg.lm("I(y**2) ~ g", data), -solve_means(np.square)[:, [0, 3, 2]]
    for model in (
        fit,
        cg.Fit.from_dict(fit.to_dict()),
        cg.lm("I(y**2) ~ g", dd.from_pandas(data, 3)),
        smf.ols("I(y**2) ~ g", data).fit(),
    ):
        assert get_means(model)[:, [0, 2, 3]] == approx(expected)
    table = contrasts.means(fit, back_transform=True)
    assert str(pickle.loads(pickle.dumps(table)).explain()) == str(table.explain())


def test_fit_saved_without_sides_inverts_reciprocal_but_not_square():
    def load_without_sides(formula):
        content = cg.lm(formula, DATA).to_dict()
        del content["facts"]["response_sides"]
        return cg.Fit.from_dict(content)

    assert get_means(load_without_sides("I(-1 / y) ~ g")) == approx(solve_means(np.reciprocal))
    with pytest.raises(cg.ClusterGLMError, match="does not record the sign"):
        get_means(load_without_sides("I(y^2) ~ g"))


def test_predictions_beyond_the_range_are_clipped_or_nan():
    data = {"x": [1, 2, 3, 4, 5, 6], "y": [1, 1.5, 2, 4, 9, 30]}
    options = {"at": {"x": [-3, 5.5, 9]}, "back_transform": True}
    roots = contrasts.means(cg.lm("sqrt(y) ~ x", data), "x", **options)
    assert roots.to_frame()["estimate"][0] == 0
    assert "nearest possible response" in roots.notes[-1]
    reciprocals = contrasts.means(cg.lm("I(1 / y) ~ x", data), "x", **options)
    assert reciprocals.to_frame()["conf_high"][1] == np.inf
    assert reciprocals.to_frame().loc[2, COLUMNS].isna().all()
    assert "any finite response" in reciprocals.notes[-1]
