"""The questions after the first table: tests of terms, contrasts, and the negative binomial."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from fits import Shape, simulate
from timing import best_of, r_peer, result

import clusterglm as cg
from clusterglm import contrasts


def tests_of_terms() -> Iterator[dict[str, Any]]:
    data = simulate(Shape("", covariates=150), 5_000).drop(columns="g")
    for name, ours, peer, theirs, target in [
        ("`anova()`", cg.Fit.anova, "R", "anova(m)", 1),
        ("`anova(type=2)`", lambda fit: fit.anova(type=2), "car", "car::Anova(m)", 5),
        ("`drop1()`", cg.Fit.drop1, "R", 'drop1(m, test = "F")', 5),
    ]:
        seconds, table = best_of(lambda ours=ours: ours(cg.lm("y ~ .", data)).to_frame())
        work, values = f"m <- lm(y ~ ., d); {theirs}", 'c(na.omit(result[["F value"]]))'
        timed = r_peer(data, "", work, values, table["statistic"].dropna())
        yield result(f"`lm` and {name}, 5,000 × 150", seconds, {peer: timed}, target)


def exam_sized() -> Iterator[dict[str, Any]]:
    rng, n = np.random.default_rng(120), 120
    data = pd.DataFrame({"a": np.resize(list("pqr"), n), "b": np.resize(list("ssstttuuuvvv"), n)})
    data = data.assign(x=rng.normal(size=n), y=rng.uniform(1, 3, n), e=rng.integers(2, size=n))
    data["school"] = data["a"] + data["b"]
    cells, slopes = "y ~ a * b", "y ~ a * x"
    cases: list[tuple[str, str, Callable[[cg.Fit], Any], str, str]] = [
        ("cells of two factors", cells, lambda m: contrasts.means(m, ["a", "b"]),
         "emmeans(m, ~ a * b)", "emmean"),
        ("interaction contrasts", cells, lambda m: contrasts.interactions(m, ["a", "b"]),
         'contrast(emmeans(m, ~ a * b), interaction = "pairwise")', "estimate"),
        ("joint tests by level", cells, lambda m: contrasts.joint_tests(m, by="b"),
         'joint_tests(m, by = "b")', "p.value"),
        ("ratios of geometric means", "log(y) ~ b", contrasts.mean_ratios,
         'pairs(emmeans(m, "b", type = "response"))', "ratio"),
        ("differences of slopes", slopes, lambda m: contrasts.slope_differences(m, "x", "a"),
         'pairs(emtrends(m, "a", "x"))', "estimate"),
        ("means of a nested design", "y ~ a / school", lambda m: contrasts.means(m, "a"),
         'emmeans(m, "a")', "emmean"),
        ("consecutive contrasts", "y ~ b",
         lambda m: contrasts.custom(m, "consecutive", adjust="holm"),
         'contrast(emmeans(m, "b"), "consec", adjust = "holm")', "estimate"),
        ("an average marginal effect", "e ~ a + x",
         lambda m: contrasts.slopes(m, "x", average="observed"),
         'marginaleffects::avg_slopes(m, variables = "x")', "estimate"),
    ]  # fmt: skip
    for name, formula, ours, theirs, column in cases:
        family = "binomial" if formula.startswith("e") else "gaussian"
        fits = [cg.glm(formula, data, family) for _ in range(50)]  # so that nothing is cached
        seconds, table = best_of(lambda fits=fits, ours=ours: ours(fits.pop()).to_frame(), 50)
        fit = f"lm({formula}, d)" if family == "gaussian" else f"glm({formula}, binomial, d)"
        peer = "emmeans" if family == "gaussian" else "marginaleffects"
        if "joint" not in theirs and peer == "emmeans":
            theirs = f"summary({theirs}, infer = TRUE)"
        values = np.sort(table["p_value" if column == "p.value" else "estimate"])
        timed = r_peer(
            data, f"library(emmeans); m <- {fit}", theirs, f"sort(result${column})", values
        )
        yield result(f"{name}, from a fit of 120 rows", seconds, {peer: timed}, target=10)


def negative_binomial(n: int) -> Iterator[dict[str, Any]]:
    data = simulate(Shape("", "gamma", levels=20), n)
    data["y"] = np.random.default_rng(0).poisson(data["y"])
    covariates = "x0 + x1 + x2 + x3 + x4"
    seconds, table = best_of(
        lambda: cg.glm(f"y ~ g + {covariates}", data, "negative_binomial").tidy()
    )
    for peer, setup, work, target in [
        ("glm.nb", "", f"coef(summary(MASS::glm.nb(y ~ g + {covariates}, d)))", 5),
        ("fenegbin", "library(fixest); setFixest_nthreads(parallel::detectCores())",
         f"coeftable(fenegbin(y ~ {covariates} | g, d))", 2),
    ]:  # fmt: skip
        timed = r_peer(data, setup, work, 'result[paste0("x", 0:4), 1]', table["estimate"].tail(5))
        title = f"negative binomial, {n:,} rows, 20 levels + 5 covariates"
        yield result(title, seconds, {peer: timed}, target)


def run(quick: bool) -> list[dict[str, Any]]:
    return [*tests_of_terms(), *exam_sized(), *negative_binomial(50_000 if quick else 1_000_000)]
