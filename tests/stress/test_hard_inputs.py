"""A sample of the inputs of benchmarks/convergence.py, and those that exposed a fault."""

import importlib
from pathlib import Path

import pytest

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore")
REGRESSION_SEEDS = {
    6: "a negative binomial with a high-leverage row",
    53: "a log-binomial whose offset makes the constant fit invalid",
    219: "a local maximum at the Poisson limit",
    799: "an interior maximum very near the boundary",
    863: "a step across the pole of the inverse link",
    1026: "Firth's iteration diverges under the cauchit link",
    1502: "a negative binomial whose Poisson fit is on the boundary",
    1524: "a Poisson fit far from the negative binomial's",
    1848: "Firth's iteration oscillates under the probit link",
    2809: "a gamma likelihood with two maxima",
    3466: "a linear predictor in the hundreds at the start",
    4449: "observed weights far above Fisher's",
    101501: "Firth's iteration oscillates near its root",
    119320: "Firth's iteration loses a column, and every column is absorbed",
}
FOLLOW_UP_SEEDS = {
    924: "a profile whose first step is many standard errors",
    1364: "a smaller model with two maxima",
    2112: "a profile in which every row is separated",
    2156: "a profile that falls below the fit's deviance",
    3124: "a profile of a mean that tends to zero",
    4719: "a smaller model whose supremum is at infinity",
    119966: "a smaller model with every row on a plateau",
}


@pytest.fixture
def convergence(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("convergence")


def list_failures(convergence, seeds):
    outcomes = [(case.seed, outcome) for case, outcome in convergence.run_seeds(seeds)]
    assert len(outcomes) >= len(seeds)
    return [x for x in outcomes if x[1].startswith(convergence.FAILURE)]


def test_sample_agrees_with_oracle(convergence):
    assert list_failures(convergence, range(1, 21)) == []


def test_regression_seeds_are_fitted(convergence):
    for case, outcome in convergence.run_seeds(list(REGRESSION_SEEDS)):
        assert not outcome.startswith((convergence.FAILURE, "refused")), REGRESSION_SEEDS[case.seed]


def test_follow_up_seeds_agree_with_oracle(convergence, monkeypatch):
    monkeypatch.setattr(convergence, "FOLLOW_UP_PERIOD", 1)
    assert list_failures(convergence, list(FOLLOW_UP_SEEDS)) == []


def test_oracle_detects_suboptimal_fit_and_wrong_refusal(convergence):
    case = convergence.generate_input(219)
    likelihood = convergence.build_likelihood(case)
    poisson = cg.glm(**case.arguments | {"family": "poisson"})
    assert "above the oracle's" in convergence.check_fit(poisson, likelihood, [])[0]
    assert convergence.check_refusal(likelihood, []).startswith(convergence.FAILURE)
