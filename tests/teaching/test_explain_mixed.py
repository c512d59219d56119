"""A random intercept is worked by hand and ends in the fit's numbers; other mixed fits are not."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


def rows(size=12, spread=1.0):
    rng, g = np.random.default_rng(3), np.repeat(np.arange(8), size)
    data = pd.DataFrame({"g": np.array(list("ABCDEFGH"))[g], "x": rng.normal(size=len(g))})
    data["h"], data["w"] = rng.choice(["u", "v"], len(g)), rng.uniform(1, 3, len(g))
    effect = spread * rng.normal(size=8)[g]
    data["y"] = 10 + effect + rng.normal(size=len(g))
    data["y"] -= (not spread) * 0.9 * (data.groupby("g")["y"].transform("mean") - 10)
    data["event"], data["n"] = (
        rng.binomial(1, 1 / (1 + np.exp(-effect))),
        rng.poisson(np.exp(1 + effect)),
    )
    return data


def shown(values):
    return approx(list(values), rel=6e-4, abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_credibility_problem_is_the_mixed_model(read, seed):
    problem = cg.practice("credibility", seed)
    risk, _, losses = problem.data.columns
    fit = cg.lm(f"{losses} ~ 1 + (1 | {risk})", problem.data)
    table, labels = (
        contrasts.means(fit, risk),
        ["Variance within", "Variance between", "Credibility Z", "Mean of A"],
    )
    answers = [problem.answers[letter] for letter in "abcd"]
    assert table.to_frame().loc[0, ["credibility", "estimate"]].tolist() == shown(answers[2:])
    for result in (fit, table):
        results = read(result.explain())
        assert [results[label][0] for label in labels] == shown(answers)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (rows(), {}),
        (rows()[7:], {}),
        (rows(), {"weights": "w"}),
        (rows(), {"method": "ml"}),
        (rows(spread=0), {}),
    ],
    ids=["balanced", "uneven", "weighted", "ml", "singular"],
)
def test_one_random_intercept(read, data, options):
    live = cg.lm("y ~ (1 | g)", data, **options)
    for fit in (live, cg.Fit.from_dict(live.to_dict())):
        table, sd = contrasts.means(fit, "g"), fit.variance_components().to_frame()["sd"]
        first = table.to_frame().iloc[0]
        for results in (read(fit.explain()), read(table.explain())):
            assert results["Variance between"] + results["Variance within"] == shown(sd**2)
            assert results["Own mean of A"] + results["Mean of A"] == shown(
                first[["raw", "estimate"]]
            )
            weight = results.get("Credibility Z", results.get("Credibility of A", [0]))
            assert weight == shown([first["credibility"]])
        pairs = contrasts.mean_differences(fit, "g")
        gap = read(pairs.explain())["Mean difference, A minus B"]
        assert gap == shown(pairs.to_frame()["estimate"][:1])


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ h + (1 | g)", None),
        ("y ~ h * x + (x | g)", None),
        ("y ~ h + (1 | g) + (1 | g:h)", None),
        ("event ~ h + (1 | g)", "binomial"),
        ("n ~ h + (1 | g)", "poisson"),
        ("n ~ h + (1 | g)", "negative_binomial"),
    ],
)
def test_other_mixed_models_quote_their_estimates(read, formula, family):
    fit = cg.glm(formula, rows(), family) if family else cg.lm(formula, rows())
    results, last = read(fit.explain()), fit.tidy().iloc[-1]
    assert results["Lower limit"] + results["Upper limit"] == shown(last[["conf_low", "conf_high"]])
    for function in (contrasts.means, contrasts.mean_differences):
        for factor, average in (("h", "grid"), ("h", "observed"), ("g", "grid")):
            table = function(fit, factor, average=average)
            results, first = read(table.explain()), table.to_frame().iloc[0]
            assert results["Lower limit"] + results["Upper limit"] == shown(
                first[["conf_low", "conf_high"]]
            )
            assert not {"Positive over negative", "Total of u"} & results.keys()
            assert "Least squares" not in str(table.explain())
    for table in (fit.anova(), fit.drop1(), contrasts.joint_tests(fit)):
        found = [
            x
            for k, (x,) in read(table.explain()).items()
            if k.startswith(("F for", "Statistic for"))
        ]
        assert found == shown(table.to_frame()["statistic"])


def test_nested_mixed_models(read):
    terms = ["1", "(1 | g)", "x + (1 | g)", "x + (x | g)"]
    table = cg.anova(*(cg.lm(f"y ~ {each}", rows(spread=0.4)) for each in terms))
    results, frame = read(table.explain()), table.to_frame()
    assert results["Statistic"] == shown(frame["statistic"][1:])
    assert results["P-value"] == shown(frame["p_value"][[1, 3]])
