"""The public API beside R's answers, which tests/r/models.R writes."""

import functools
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.genmod.families import Tweedie

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")

TESTS = Path(__file__).parents[1]
MODELS = json.loads((TESTS / "fixtures/models.json").read_text())

# Relative tolerances. A deviance is at its minimum, so it is accurate however slow the convergence;
# a tail probability magnifies the error of its statistic.
DEVIANCES = ("deviance", "null_deviance", "log_likelihood", "aic", "bic")
TOLERANCE = dict.fromkeys(DEVIANCES, 1e-8) | {"p_value": 1e-5}
USUAL_TOLERANCE = 1e-6

# Where a method is approximate: the columns it affects (None for all), their relative tolerance,
# and the absolute tolerance of a p-value.
ADJUSTED = ("p_value", "conf_low", "conf_high")
LIMITED_BY = {
    # Scoring without a canonical link, and Firth's, converge only linearly.
    "slow_convergence": (None, 1e-4, 1e-4),
    "differencing": (None, 1e-5, 1e-6),  # marginaleffects differentiates numerically
    "qtukey": (ADJUSTED, 1e-5, 2e-6),  # R's studentized range, at few degrees of freedom
    "mvt": (ADJUSTED, 5e-3, 2e-3),  # emmeans simulates Dunnett's distribution
}


@functools.cache
def fitter(number):
    """The function that fits a formula with this model's options, and its data."""
    model = MODELS[number]
    data = pd.read_csv(TESTS / "datasets" / f"{model['data']}.csv")
    options = model.get("options", {})
    if "family" not in model:
        return functools.partial(cg.lm, data=data, **options), data
    family = Tweedie(var_power=model["power"]) if "power" in model else model["family"]
    return functools.partial(cg.glm, data=data, family=family, **options), data


def ask(number, call, options, want):
    """Make the call, and return its answer as a frame."""
    fit_formula, data = fitter(number)
    fit = fit_formula(MODELS[number]["formula"])
    match call:
        case "tidy":
            table = fit.tidy(**options)
            return table if "term" in want else table.sort_values("estimate")
        case "glance":
            return fit.glance().to_frame().T
        case "predict":
            new = data.loc[want["row"]]
            return pd.DataFrame({s: fit.predict(new, scale=s) for s in ("link", "response")})
        case "augment":
            return fit.augment().loc[want["row"]]
        case "augment_new":
            return fit.augment(data.loc[want["row"]], **options)
        case "anova" | "drop1":
            return getattr(fit, call)(**options).to_frame().dropna(subset="p_value")
        case "nested":
            tests = cg.anova(fit_formula(options["formula"]), fit)
            return tests.to_frame().dropna(subset="p_value")
        case "step":
            return cg.step(fit, **options).tidy()
        case "custom":
            options = dict(options)
            return contrasts.custom(fit, options.pop("weights"), **options).to_frame()
    if "pairs" in options:
        options = options | {"pairs": [tuple(pair) for pair in options["pairs"]]}
    if call.endswith(("_differences", "risk_ratios")):  # emmeans' method
        options = options | {"method": "wald"}
    return getattr(contrasts, call)(fit, **options).to_frame()


def common_name(term):
    """One spelling for R's and patsy's names: factor(g)b and factor(g)[T.b], x:z and z:x."""
    term = re.sub(r"\b((?:poly|bs)\([^:]*\))\[(\d+)\]", lambda m: f"{m[1]}{int(m[2]) + 1}", term)
    term = re.sub(r"\[T\.|[][()\s'\"`]", "", term.replace("**", "^"))
    return ":".join(sorted(term.lower().split(":")))


def tolerances(column, expected, limits):
    rtol, p_atol = TOLERANCE.get(column, USUAL_TOLERANCE), 1e-14
    for columns, relative, absolute in limits:
        if column not in DEVIANCES and (columns is None or column in columns):
            rtol, p_atol = max(rtol, relative), max(p_atol, absolute)
    # A value that happens to lie near zero is judged beside the rest of its column.
    typical = np.median(np.nan_to_num(np.abs(expected)))
    return rtol, p_atol if column == "p_value" else max(rtol * typical, 1e-12)


CHECKS = [
    pytest.param(number, check, id=f"{number}-{model['data']}-{position}-{check['call']}")
    for number, model in enumerate(MODELS)
    for position, check in enumerate(model["checks"])
]


@pytest.mark.parametrize(("number", "check"), CHECKS)
def test_agrees_with_r(number, check):
    model, options = MODELS[number], check.get("options", {})
    print({key: value for key, value in model.items() if key != "checks"}, options)
    want = pd.DataFrame(check["want"])
    got = ask(number, check["call"], options, want)
    if "term" in want:
        got, want = (t.assign(term=t["term"].map(common_name)) for t in (got, want))
        got, want = got.sort_values("term"), want.sort_values("term")

    limits = [LIMITED_BY[part["limited_by"]] for part in (model, check) if "limited_by" in part]
    for column, expected in want.drop(columns="row", errors="ignore").items():
        if pd.api.types.infer_dtype(expected) == "string":
            assert list(got[column].astype(str)) == list(expected), column
        else:
            expected = expected.to_numpy(float)
            rtol, atol = tolerances(column, expected, limits)
            assert_allclose(got[column].to_numpy(float), expected, rtol, atol, err_msg=column)
