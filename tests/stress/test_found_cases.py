"""The faults that the seeded cases of the whole product found, each at its smallest."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")

EMPTY_CELL = {"a": list("ppppqq"), "b": list("uuvvuu"), "y": [1, 2, 4, 6, 3, 7]}


def test_a_profile_that_levels_off_has_no_limit_on_that_side():
    data = pd.DataFrame({"a": list("pppqqqq"), "y": [0.4, 0.5, 0.7, 0.6, 4.2, 1.2, 2.2]})
    fit = cg.glm("y ~ a", data, "gaussian", link="log")
    # Even a mean of zero for p adds only n × mean² to the deviance.
    assert 3 * data["y"][:3].mean() ** 2 / fit.glance()["dispersion"] < stats.chi2.ppf(0.95, 1)
    table = fit.tidy(interval="profile")
    assert (table["conf_low"][0], table["conf_high"][1]) == (-np.inf, np.inf)
    assert np.isfinite([table["conf_high"][0], table["conf_low"][1]]).all()


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda fit: contrasts.mean_differences(fit, "a").letters(), "has no letter"),
        (contrasts.joint_tests, "NaN, with df 0"),
        (lambda fit: cg.model_table([fit]), "NaN: the rows do not determine it"),
    ],
)
def test_what_an_empty_cell_hides_has_its_reason(call, reason):
    assert reason in " ".join(call(cg.lm("y ~ a * b", EMPTY_CELL)).notes)


def test_a_group_that_could_go_to_either_extreme_has_its_reason():
    data = {"a": list("ppqq"), "x": [-2, 1, -1, 2], "y": [0, 1, 0, 1]}
    table = contrasts.probabilities(cg.glm("y ~ a + x", data, "binomial"), "a")
    assert table.to_frame()["estimate"].isna().all()
    assert "to which extreme" in " ".join(table.notes)


def test_a_term_that_adds_no_column_has_its_reason():
    data = pd.DataFrame(EMPTY_CELL).assign(b="u")
    assert "NaN: the rows do not determine it" in " ".join(cg.lm("y ~ a + b", data).table().notes)


def test_a_level_in_one_cluster_has_its_reason():
    data = pd.DataFrame(EMPTY_CELL).assign(site=[1, 2, 3, 4, 5, 5])
    table = cg.lm("y ~ a", data, vcov={"CR1": "site"}).table()
    assert table.to_frame()["p_value"].isna().all()
    assert "rests on one cluster" in " ".join(table.notes)


def test_tests_without_a_dispersion_have_their_reason():
    fit = cg.glm("y ~ a", {"a": list("ppq"), "y": [0, 0, 4]}, "quasipoisson")
    assert "no residual variation" in " ".join(fit.anova().notes)


def test_a_difference_from_a_separated_group_says_why_it_has_no_error():
    fit = cg.glm("y ~ a", {"a": list("ppqq"), "y": [0, 0, 0, 1]}, "binomial")
    assert "no standard error" in " ".join(contrasts.probability_differences(fit).notes)


@pytest.mark.parametrize(("repeats", "kinds"), [(1, []), (8, ["overdispersion"])])
def test_a_frequency_table_is_as_overdispersed_as_its_people(repeats, kinds):
    table = pd.DataFrame({"y": [0, 1, 2], "people": np.array([180, 14, 6]) * repeats})
    people = table.loc[table.index.repeat(table["people"])]
    for fit in (
        cg.glm("y ~ 1", table, "poisson", weights="people"),
        cg.glm("y ~ 1", people, "poisson"),
    ):
        assert [finding.kind for finding in fit.checks] == kinds


def test_a_loaded_fit_tabulates_only_the_nested_cells_that_exist(tmp_path):
    fit = cg.lm("y ~ a / b", EMPTY_CELL | {"b": list("uuvvvv")})
    fit.save(tmp_path / "fit.json")
    table = cg.load(tmp_path / "fit.json").table().to_frame()
    assert table["level"].tolist() == fit.table().to_frame()["level"].tolist()
    assert table["estimate"].tolist() == pytest.approx([0, 5 - 1.5, 0, 5 - 1.5, 0])


def test_a_perfect_fit_has_no_likelihood_made_of_rounding():
    fit = cg.lm("y ~ x + I(x^2)", {"x": [0.1, 0.7, 1.3], "y": [0.3, 1.1, 0.2]})
    assert fit.glance()[["log_likelihood", "aic"]].tolist() == [np.inf, -np.inf]
