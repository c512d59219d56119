"""Gamma and Tweedie lassos. The fixture comes from tests/r/lasso_amounts.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg

R = json.loads((Path(__file__).parents[1] / "fixtures" / "lasso_amounts.json").read_text())
DATA = pd.DataFrame(R["data"])
TERMS = "x1 + x2 + x3"
every_family = pytest.mark.parametrize(
    "response, options",
    [
        ("size", {"family": "gamma"}),
        ("size", {"family": "gamma", "link": "log"}),
        ("cost", {"family": "tweedie", "power": 1.5}),
        ("cost", {"family": "tweedie", "power": 1}),
    ],
)


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: str(case["options"]))
def test_paths_equal_glmnets(case):
    fit = cg.lasso(case["formula"], DATA, folds="fold", **case["options"])
    cv = fit.cv.to_frame().iloc[case["shown"]]
    assert cv["lambda"].tolist() == approx(case["lambda"], rel=1e-6)
    assert cv["estimate"].tolist() == approx(case["estimate"], rel=2e-4)
    assert cv["std_error"].tolist() == approx(case["std_error"], rel=1e-3)
    assert fit.lambda_min == approx(case["lambda_min"])
    want = np.array(case["coef"])
    assert fit.path.iloc[case["shown"]].to_numpy() == approx(want, abs=3e-5 * want.max())


@every_family
@pytest.mark.parametrize("unit", [1e-3, 1, 1e7])
def test_no_penalty_is_the_glm_in_any_unit(response, options, unit):
    data, formula = DATA.assign(y=DATA[response] * unit), f"y ~ {TERMS}"
    fit = cg.lasso(formula, data, lambdas=[0], **options)
    assert fit.predict().tolist() == approx(
        cg.glm(formula, data, **options).predict().tolist(), 1e-5
    )
    plain, scaled = (
        cg.lasso(formula, rows, **options) for rows in (DATA.assign(y=DATA[response]), data)
    )
    assert (scaled.predict() / unit).tolist() == approx(plain.predict().tolist(), 1e-3)


@every_family
def test_the_family_is_saved(response, options, tmp_path):
    data, formula = DATA.assign(site=np.arange(200) % 2), f"{response} ~ {TERMS}"
    for fit in (
        cg.lasso(formula, data, **options),
        cg.pretrained_lasso(formula, data, "site", alphas=[0.5], **options),
    ):
        fit.save(tmp_path / "fit.json")
        loaded = cg.load(tmp_path / "fit.json")
        assert str(loaded) == str(fit) and str(loaded.assess(data)) == str(fit.assess(data))


def test_a_negative_mean_is_not_predicted():
    with pytest.warns(cg.ClusterGLMWarning, match="negative mean"):
        assert cg.lasso("size ~ x1", DATA, "gamma").predict({"x1": [99]}).isna().all()
