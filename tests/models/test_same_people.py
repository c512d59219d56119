"""A table of counts gives the answers of the rows that it stands for."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


@pytest.fixture
def table(dataset):
    return dataset("admissions").assign(rank=lambda d: d["Dept"].map("ABCDEF".index))


def one_a_row(table):
    outcomes = table.melt(["Gender", "Dept", "rank"], value_name="count")
    outcomes["y"] = (outcomes["variable"] == "admitted") * 1
    return outcomes, outcomes.loc[outcomes.index.repeat(outcomes["count"])].reset_index()


def three_ways(table, terms):
    outcomes, people = one_a_row(table)
    return [
        cg.glm(f"y ~ {terms}", people, "binomial"),
        cg.glm(f"y ~ {terms}", outcomes, "binomial", weights="count"),
        cg.glm(f"cbind(admitted, rejected) ~ {terms}", table, "binomial"),
    ]


@pytest.mark.parametrize("average", ["grid", "observed"])
@pytest.mark.parametrize("terms", ["Gender", "Gender + Dept", "Gender * rank"])
@pytest.mark.parametrize("function", [contrasts.probabilities, contrasts.probability_differences])
def test_contrasts(table, terms, function, average):
    people, *others = (
        function(fit, "Gender", average=average).to_frame() for fit in three_ways(table, terms)
    )
    for other in others:
        pd.testing.assert_frame_equal(other, people, rtol=1e-6)


def test_an_observed_rate_counts_exposure(dataset):
    ships = dataset("ships").query("service > 0")
    fit = cg.glm("incidents ~ type + C(year) + offset(log(service))", ships, "poisson")
    oracle = sm.formula.poisson("incidents ~ type + C(year)", ships, exposure=ships["service"])
    each = oracle.fit(disp=0, tol=1e-12).predict(ships.assign(type="A"))
    rates = contrasts.rates(fit, "type", average="observed").to_frame()
    assert rates["estimate"][0] == approx(np.average(each, weights=ships["service"]), rel=1e-6)


def test_scores_and_findings(table):
    outcomes, people = one_a_row(table)
    fits = three_ways(table, "Gender + Dept")
    scores = [fit.assess(rows) for fit, rows in zip(fits, [people, outcomes, table], strict=True)]
    assert scores[1].to_dict() == approx(scores[0].to_dict()) == scores[2].to_dict()
    assert not any(finding.kind == "sparse_level" for fit in fits for finding in fit.checks)


def test_cross_validation_splits_the_counts(table):
    outcomes, people = one_a_row(table)
    results = [
        cg.cross_validate("y ~ Gender + Dept", people, "binomial"),
        cg.cross_validate("y ~ Gender + Dept", outcomes, "binomial", weights="count"),
        cg.cross_validate("cbind(admitted, rejected) ~ Gender + Dept", table, "binomial"),
    ]
    first, *others = (result.to_frame().iloc[0] for result in results)
    for other in others:
        assert other["n"] == first["n"] == 4526
        assert other["auc"] == approx(first["auc"], abs=2 * first["auc_se"])  # other folds


def test_a_constant_ranks_nobody_in_any_fold(table):
    result = cg.cross_validate("y ~ 1", one_a_row(table)[1], "binomial", folds="Dept")
    assert result.to_frame()[["auc", "auc_se"]].values.tolist() == [approx([0.5, 0])]


def test_n_and_raw_within_a_number(table):
    fit = cg.glm("cbind(admitted, rejected) ~ Gender + rank", table, "binomial")
    frame = contrasts.probabilities(fit, by="rank", at={"rank": [0, 1]}).to_frame()
    assert frame["n"].tolist() == [108, 825, 25, 560]
    assert frame["raw"].tolist() == approx([89 / 108, 512 / 825, 17 / 25, 353 / 560])


def test_statsmodels_keeps_the_trials(table):
    fit = cg.glm("cbind(admitted, rejected) ~ Gender + Dept", table, "binomial")
    assert fit.to_statsmodels().aic == approx(fit.glance()["aic"])


def test_a_row_of_no_weight_has_a_residual(textbook):
    rows = cg.lm("y ~ g", textbook, weights=[0] + [1] * 9).augment()
    assert rows["residual"][0] == approx(4 - 7)


def test_a_table_is_told_its_missing_term(table):
    (finding,) = cg.glm("count ~ Gender + Dept * C(y)", one_a_row(table)[0], "poisson").checks
    assert "add Gender:Dept" in finding.message


def test_tiny_exposures_are_not_overdispersion():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"years": rng.uniform(0.2, 1, 5000), "g": rng.choice(["a", "b"], 5000)})
    data["claims"] = rng.poisson(0.2 * data["years"])
    data.loc[:9, ["years", "claims"]] = 0.003, 1
    formula = "claims ~ g + offset(log(years))"
    assert cg.glm(formula, data, "quasipoisson").glance()["dispersion"] > 3
    assert not cg.glm(formula, data, "poisson").checks


def test_a_claim_at_rate_zero_has_infinite_deviance():
    fit = cg.glm("claims ~ g", {"g": list("aabb"), "claims": [0, 0, 1, 2]}, "poisson")
    with pytest.warns(cg.ClusterGLMWarning, match="infinite"):
        assert fit.assess({"g": ["a"], "claims": [1]})["deviance"] == np.inf


def test_values_outside_a_cut_are_named(mixed):
    fit = cg.lm("y ~ cut(z, c(1, 2, 3))", mixed)
    with pytest.warns(cg.ClusterGLMWarning, match="undefined for 1 row"):
        fit.predict({"z": [1.5, 9]})
