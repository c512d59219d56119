"""Mixed models whose design or data leave a variance or an effect undetermined."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx
from scipy import stats

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("error::clusterglm.ClusterGLMWarning")


@pytest.fixture(scope="module")
def pupils():
    """Each school has one class and one arm, and its effect is larger in arm 1."""
    rng, school = np.random.default_rng(0), np.repeat(np.arange(24), 8)
    arm, x = school % 2, rng.normal(size=192)
    eta = rng.normal(size=24)[school] * (1 + arm) + x
    data = pd.DataFrame({"school": school, "room": 99 - school, "arm": arm, "x": x})
    data["f"], data["rater"] = np.tile(list("ab"), 96), rng.integers(6, size=192)
    return data.assign(y=eta + rng.normal(size=192), event=eta > rng.logistic(size=192))


def fit_confounded(formula, data, family="gaussian"):
    with pytest.warns(cg.ClusterGLMWarning, match="The data do not determine"):
        return cg.glm(formula, data, family)


def get_sd(fit):
    return fit.variance_components().to_frame()["sd"].to_numpy()


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("event", "binomial")])
def test_factors_with_same_groups_give_only_their_sum(pupils, response, family, tmp_path):
    single = cg.glm(f"{response} ~ x + (1 | school)", pupils, family)
    live = fit_confounded(f"{response} ~ x + (1 | school) + (1 | room)", pupils, family)
    live.save(tmp_path / "fit.json")
    for fit in (live, cg.load(tmp_path / "fit.json")):
        assert np.isnan(get_sd(fit)[:2]).all()
        assert get_sd(fit)[2:] == approx(get_sd(single)[1:])
        label, total = fit.variance_components().notes[0].rstrip(".").split(" = ")
        assert label.endswith("var(Intercept | school) + var(Intercept | room)")
        assert float(total) == approx(get_sd(single)[0] ** 2, rel=5e-3)
        assert fit.random_effects("room").to_frame()["estimate"].isna().all()
        assert "not determined" in fit.random_effects("room").plot(Figure().subplots()).get_xlabel()
        assert contrasts.means(fit, "school").to_frame()["estimate"].isna().all()
        pd.testing.assert_frame_equal(fit.tidy(), single.tidy(), rtol=2e-2)
        assert fit.predict(pupils).tolist() == approx(single.predict(pupils), abs=2e-3)
        assert fit.glance()["aic"] == approx(single.glance()["aic"], abs=0.1)
    with pytest.warns(cg.ClusterGLMWarning, match="NaN"):
        assert live.predict({"x": [0], "school": [1], "room": [-1]}).isna().all()


def test_other_variances_keep_their_profile_intervals(pupils):
    fit = fit_confounded("y ~ x + (1 | school / room) + (1 | rater)", pupils)
    reduced = cg.lm("y ~ x + (1 | school) + (1 | rater)", pupils)
    actual, expected = (
        x.variance_components(interval="profile").to_frame() for x in (fit, reduced)
    )
    columns = ["sd", "share", "conf_low", "conf_high"]
    assert actual[columns][:2].isna().all(axis=None)
    assert actual[columns][2:].to_numpy() == approx(expected[columns][1:].to_numpy(), abs=1e-3)


@pytest.mark.parametrize("coding", ["arm", "C(arm)", "I(1000 * arm)"])
def test_slope_constant_within_groups_is_undetermined(pupils, coding):
    """The data give one variance for each arm, and the intercept's is that of arm 0."""
    fit = fit_confounded(f"y ~ x + arm + ({coding} | school)", pupils)
    by_arm = cg.lm("y ~ x + arm + (0 + I(1 - arm) | school) + (0 + arm | school)", pupils)
    table = fit.variance_components().to_frame()
    assert table["sd"].tolist() == approx(
        [get_sd(by_arm)[0], np.nan, get_sd(by_arm)[2]], nan_ok=True
    )
    assert table["correlation"].isna().all()
    assert fit.predict().tolist() == approx(by_arm.predict(), abs=1e-5)
    if coding == "arm":
        label, total = fit.variance_components().notes[0].rstrip(".").split(" = ")
        assert label.endswith("var(arm | school) + 2 × cov(Intercept, arm | school)")
        assert float(total) == approx(np.diff(get_sd(by_arm)[:2] ** 2)[0], rel=1e-3)


def test_slope_far_from_zero_leaves_intercept_undetermined_too(pupils):
    fit = fit_confounded("y ~ x + (year | school)", pupils.assign(year=2020 + pupils["arm"]))
    assert np.isnan(get_sd(fit)).tolist() == [True, True, False]


def test_levels_that_never_meet_have_no_correlation(pupils):
    fit = fit_confounded("y ~ x + (0 + C(arm) | school)", pupils)
    table = fit.variance_components().to_frame()
    assert table["sd"].notna().all() and table["correlation"].isna().all()


def test_intercept_beside_all_levels_of_factor_is_undetermined(pupils):
    fit = fit_confounded("y ~ x + (f || school)", pupils)
    expected = cg.lm("y ~ x + (0 + f | school)", pupils).glance()["log_likelihood"]
    assert fit.glance()["log_likelihood"] == approx(expected)
    assert np.isnan(get_sd(fit)[:3]).all()


def test_one_school_with_two_rooms_determines_both_variances(pupils):
    data = pupils.assign(room=pupils["room"].where(pupils.index > 3, -1))
    assert np.isfinite(get_sd(cg.lm("y ~ x + (1 | school / room)", data))).all()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("level_count", [6, 30, 100])
def test_events_in_one_group_give_usable_limits(family, level_count):
    g = np.repeat(np.arange(level_count), 10)
    with pytest.warns(cg.ClusterGLMWarning, match=r"All the events are in one level of g \(0\)"):
        fit = cg.glm("y ~ (1 | g)", {"g": g, "y": (np.arange(len(g)) < 6) * 1}, family)
    row = fit.tidy().iloc[0]
    assert row["df"] >= 1 and -1e3 < row["conf_low"] < row["conf_high"] < 1e3


@pytest.mark.parametrize(("level_count", "size"), [(8, 12), (150, 4)])
def test_within_between_finding_gives_both_effects(level_count, size):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(level_count), size)
    data = pd.DataFrame({"g": g, "z": rng.normal(size=len(g))})
    data["x"] = rng.normal(0, 3, level_count)[g] + rng.normal(size=len(g))
    data["mean_x"] = data.groupby("g")["x"].transform("mean")
    data["y"] = data["x"] - 2 * data["mean_x"] + rng.normal(size=len(g))
    within = cg.lm("y ~ x + C(g)", data).coef["x"]
    between = cg.lm("y ~ mean_x", data).coef["mean_x"]
    message = f"x is about {within:.3g} within the levels of g, and about {between:.3g} between"
    with pytest.warns(cg.ClusterGLMWarning, match=message):
        cg.lm("y ~ x + (1 | g)", data)
    remedied = cg.lm("y ~ z + x + mean_x + (1 | g)", data)
    assert "within_between" not in {finding.kind for finding in remedied.checks}


def test_equal_effects_give_no_finding_in_logit():
    """Under working weights, a group's mean of x would seem to predict its effect."""
    rng, g = np.random.default_rng(0), np.repeat(np.arange(1500), 5)
    x = rng.normal(size=1500)[g] + rng.normal(size=len(g))
    y = x + rng.normal(0, 2, 1500)[g] > rng.logistic(size=len(g))
    assert not cg.glm("y ~ x + (1 | g)", {"y": y, "x": x, "g": g}, "binomial").checks


@pytest.mark.parametrize("subject_count", [12, 5_000])
def test_swapped_sides_are_refused(subject_count):
    index = np.arange(20 * subject_count)
    data = {"subject": (index // 20).astype(str), "condition": index % 5, "y": np.sin(index)}
    with pytest.raises(cg.ClusterGLMError, match=r"\(1 \| subject\) or \(condition \| subject\)"):
        cg.lm("y ~ (subject | condition)", data)


def test_confounded_logit_is_integrated_like_its_identified_form(dataset):
    bacteria = dataset("bacteria")
    arms = pd.get_dummies(bacteria["trt"], dtype=float).set_axis(list("abc"), axis="columns")
    identified = cg.glm("y ~ trt + week + (0 + a + b + c || ID)", bacteria.join(arms), "binomial")
    fit = fit_confounded("y ~ trt + week + (trt | ID)", bacteria, "binomial")
    assert fit.glance()["aic"] == approx(identified.glance()["aic"], abs=0.1)
    columns = ["estimate", "std_error"]
    assert fit.tidy()[columns].to_numpy() == approx(identified.tidy()[columns].to_numpy(), abs=0.01)


def test_difference_of_variances_is_not_tested_at_boundary(pupils):
    small = cg.lm("y ~ x + (1 | school)", pupils)
    row = cg.anova(small, fit_confounded("y ~ x + (arm | school)", pupils)).to_frame().iloc[1]
    assert row["p_value"] == approx(stats.chi2.sf(row["statistic"], 1))


def test_new_level_is_predicted_only_where_its_variance_is_determined(pupils):
    new = {"x": 0, "school": -1, "arm": [0, 1, 2]}
    logit = fit_confounded("event ~ x + (arm | school)", pupils, "binomial")
    with pytest.warns(cg.ClusterGLMWarning, match=r"1 prediction\(s\) for new levels are NaN"):
        assert logit.predict(new).isna().tolist() == [False, False, True]
    linear = fit_confounded("y ~ x + (arm | school)", pupils).augment(new)
    assert linear["fitted"].notna().all()
    assert linear["conf_low"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize("effects", ["t", "0 + C(t)"])
def test_as_many_effects_as_binary_outcomes_are_refused(effects):
    index = np.arange(200)
    data = {"g": index // 2, "t": index % 2, "y": np.sin(index) > 0}
    with pytest.raises(cg.ClusterGLMError, match="200 random effects for 200 binary outcomes"):
        cg.glm(f"y ~ t + ({effects} | g)", data, "binomial")


@pytest.mark.parametrize("terms", ["year + I(year**2)", "bs(year, df=4)"])
def test_within_between_finding_quotes_no_coefficient_of_curve(terms):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(60), 6)
    means, deviations = rng.normal(0, 2, 60)[g], rng.normal(size=360)
    data = {
        "g": g,
        "year": 2000 + means + deviations,
        "y": deviations - means + rng.normal(size=360),
    }
    with pytest.warns(cg.ClusterGLMWarning, match="effect of year differs within and between"):
        cg.lm(f"y ~ {terms} + (1 | g)", data)
