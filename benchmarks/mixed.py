"""Random effects, from the formula to `tidy()`, beside the Rust package glmm and lme4."""

import io
import subprocess
import warnings
from typing import Any

import glmm
import numpy as np
import pandas as pd
from fits import Shape, close, simulate
from timing import best_of, r_peer, result

import clusterglm as cg
from clusterglm import contrasts

COVARIATES = "x0 + x1 + x2 + x3 + x4"


def from_lme4(name: str, factors: list[str]) -> pd.DataFrame:
    code = f"write.csv(lme4::{name}, row.names = FALSE)"
    text = subprocess.run(["Rscript", "-e", code], check=True, capture_output=True).stdout
    data = pd.read_csv(io.BytesIO(text))
    return data.assign(**{x: pd.Categorical("L" + data[x].astype(str)) for x in factors})


def race(work: str, formula: str, data: pd.DataFrame, family: str, target: float) -> dict[str, Any]:
    seconds, table = best_of(lambda: cg.glm(formula, data, family).tidy())
    # By default glmm would also refit a Poisson model for each term.
    time, theirs = best_of(lambda: glmm.fit(data, formula, family, anova_test="Wald"), 3)
    agrees = close(np.sort(theirs.beta), np.sort(table["estimate"]))
    agrees &= close(np.sort(theirs.se), np.sort(table["std_error"]), rtol=1e-2)
    return result(work, seconds, {"glmm": (time, agrees)}, target)


def large(n: int) -> list[dict[str, Any]]:
    rows = []
    for name, family, random, target in [
        ("linear, 2,000 intercepts", "gaussian", "(1 | g)", 4),
        ("linear, 2,000 intercepts and slopes", "gaussian", "(1 + x0 | g)", 3),
        ("logit, 2,000 intercepts", "binomial", "(1 | g)", 5),
        ("Poisson, 2,000 intercepts", "poisson", "(1 | g)", 5),
        ("linear, 2,000 × 200 crossed", "gaussian", "(1 | g) + (1 | h)", 2),
    ]:
        data = simulate(Shape(name, family, levels=2_000, crossed=200 * ("h" in random)), n)
        if "x0" in random:
            data["y"] += np.sin(data["g"].cat.codes.to_numpy(float)) / 3 * data["x0"]
        rows.append(
            race(f"{n:,} rows, {name}", f"y ~ {COVARIATES} + {random}", data, family, target)
        )
    return rows


def inst_eval() -> dict[str, Any]:
    data = from_lme4("InstEval", ["s", "d", "dept", "service"])
    formula = "y ~ service + (1 | s) + (1 | d) + (1 | dept)"
    return race("InstEval: 73,421 rows, three crossed factors", formula, data, "gaussian", 2)


def textbook() -> list[dict[str, Any]]:
    sleep, cbpp = from_lme4("sleepstudy", ["Subject"]), from_lme4("cbpp", ["herd", "period"])
    linear = "Reaction ~ Days + (Days | Subject)"
    logit = "cbind(incidence, size - incidence) ~ period + (1 | herd)"

    def means() -> pd.DataFrame:
        (fit := cg.lm(linear, sleep)).tidy()
        return contrasts.means(fit, "Days", at={"Days": [0, 5, 9]}).to_frame()

    def ratios() -> pd.DataFrame:
        (fit := cg.glm(logit, cbpp, "binomial")).tidy()
        return contrasts.odds_ratios(fit, "period").to_frame()

    rows = []
    for name, data, ours, fit, table, column in [
        ("sleepstudy, with means", sleep, means, f"lmer({linear}, d)",
         'emmeans(m, "Days", at = list(Days = c(0, 5, 9)), lmer.df = "satterthwaite")', "emmean"),
        ("cbpp, with odds ratios", cbpp, ratios, f"glmer({logit}, d, binomial)",
         'pairs(emmeans(m, "period", type = "response"))', "odds.ratio"),
    ]:  # fmt: skip
        seconds, frame = best_of(ours, 30)
        work = f"m <- {fit}; coef(summary(m)); summary({table}, infer = TRUE)"
        setup = "library(lmerTest); library(emmeans)"
        peer = r_peer(data, setup, work, f"result${column}", frame["estimate"])
        rows.append(result(name, seconds, {"lmerTest + emmeans": peer}, target=2))
    return rows


def run(quick: bool) -> list[dict[str, Any]]:
    with warnings.catch_warnings(action="ignore"):
        return [*large(100_000 if quick else 1_000_000), inst_eval(), *textbook()]
