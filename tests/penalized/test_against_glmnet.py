"""The fixture comes from tests/r/lasso.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import xlogy

from clusterglm.penalized import lasso, pretrained_lasso

R = json.loads((Path(__file__).parents[1] / "fixtures" / "lasso.json").read_text())
SETS = {name: pd.DataFrame(columns) for name, columns in R["sets"].items()}


def label(case):
    return f"{case.get('set', 'tall')}-{case['family']}-{case.get('options', {}).get('measure')}"


@pytest.mark.parametrize("case", R["paths"], ids=label)
def test_path_and_cross_validation(case):
    options = dict(case["options"])
    if "penalty_factor" in options:
        options["penalty_factor"] = [float(value) for value in options["penalty_factor"]]
    fit = lasso(case["formula"], SETS[case["set"]], case["family"], **options)
    assert len(fit.lambdas) == case["length"]
    cv = fit.cv.to_frame().iloc[case["shown"]]
    assert cv["lambda"].tolist() == approx(case["lambda"], rel=1e-6)
    if case["formula"].startswith("cbind"):
        # glmnet's deviance is that of the table; its people's is larger by their entropy.
        counts = SETS[case["set"]][["event", "misses"]].to_numpy()
        entropy = -xlogy(counts, counts / counts.sum(axis=1, keepdims=True).clip(1)).sum()
        assert list(cv["estimate"] - 2 * entropy / counts.sum()) == approx(case["estimate"], 2e-4)
        assert fit.lambda_min == approx(case["lambda_min"])
        assert fit.coef.tolist() == approx(case["coef"], abs=1e-4)
        return
    assert cv["estimate"].tolist() == approx(case["estimate"], rel=2e-4)
    assert cv["std_error"].tolist() == approx(case["std_error"], rel=1e-3)
    assert (fit.lambda_min, fit.lambda_1se) == approx((case["lambda_min"], case["lambda_1se"]))
    assert fit.coef.tolist() == approx(case["coef"], abs=1e-4)


@pytest.mark.parametrize("case", R["pretrained"], ids=label)
def test_pretraining_equals_a_loop_of_cv_glmnet(case):
    data, first = SETS["tall"], SETS["tall"].head(15)

    def fit_at(*alphas):
        options = {"alphas": alphas, "folds": "fold", "overall_lambda": case["rule"]}
        return pretrained_lasso(case["formula"], data, "group", case["family"], **options)

    for expected in case["by_alpha"]:
        link = fit_at(expected["alpha"]).predict(first, scale="link")
        assert link.tolist() == approx(expected["link"], abs=3e-4)
    fit, deviances = fit_at(0, 0.5, 1), [each["deviance"] for each in case["by_alpha"]]
    assert fit.cv.to_frame()["all_groups"].tolist() == approx(deviances, rel=1e-4)
    assert fit.alpha == [0, 0.5, 1][np.argmin(deviances)]
    assert fit.support("overall").to_frame()["term"].tolist() == case["support"]
    for model, link in {"overall": case["overall"], "individual": expected["link"]}.items():
        assert fit.predict(first, model, "link").tolist() == approx(link, abs=3e-4)
