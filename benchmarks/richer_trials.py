"""Simulated cases of factorials, small samples and random effects, for calibration.py."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from plain_trials import Trial, covers, groups, rejects
from scipy.special import expit

import clusterglm as cg
from clusterglm import contrasts

Ask = Callable[[cg.Fit], cg.Table]


def draw(rng: np.random.Generator, family: str, eta: np.ndarray) -> np.ndarray:
    return {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta + 1) * rng.gamma(2, 0.5, len(eta))),
    }[family]()


def factorial_rejected(
    formula: str, family: str, size: int, ask: Ask, rng: np.random.Generator
) -> bool:
    data = pd.DataFrame([(a, b) for a in "pqr" for b in "st"] * size, columns=["a", "b"])
    data["x"], data["y"] = rng.normal(size=len(data)), draw(rng, family, np.zeros(len(data)))
    return rejects(ask(cg.glm(formula, data, family)))


def equivalence_claimed(rng: np.random.Generator) -> bool:
    fit = cg.lm("y ~ C(g)", groups(rng, [30, 30], "gaussian", (0, 1)))
    return rejects(contrasts.mean_differences(fit, margin=1))


def welch_rejected(sizes: list[int], ask: Ask, rng: np.random.Generator) -> bool:
    data = groups(rng, sizes, "gaussian", 0)
    data["y"] *= np.where(data["g"] == 0, 3, 1)
    return rejects(ask(cg.lm("y ~ C(g)", data, vcov="welch")))


def sites(rng: np.random.Generator, family: str, count: int, size: int) -> pd.DataFrame:
    """Uneven sites, half of them treated to no effect, whose effects have a deviation of 0.7."""
    g = np.repeat(np.arange(count), rng.integers(size // 2, size * 3 // 2 + 1, count))
    effect, x = rng.normal(0, 0.7, count)[g], rng.normal(size=len(g))
    y = draw(rng, family, effect + 0.5 * x)
    return pd.DataFrame({"g": g, "arm": g % 2, "x": x, "effect": effect, "y": y})


def cr2_rejected(count: int, rng: np.random.Generator) -> bool:
    fit = cg.lm("y ~ C(arm) + x", sites(rng, "gaussian", count, 10), vcov={"CR2": "g"})
    return rejects(contrasts.mean_differences(fit))


def mixed_covers(what: str, family: str, count: int, size: int, rng: np.random.Generator) -> bool:
    data = sites(rng, family, count, size)
    fit = cg.glm("y ~ arm + x + (1 | g)", data, family)
    if what == "the sites' standard deviation":
        return covers(fit.variance_components(interval="profile"), 0.7)
    if what == "one site's pooled mean":
        return covers(contrasts.means(fit, "g", at={"x": 0, "arm": 0}), data["effect"][0])
    return covers(fit.tidy(), *{"a treatment of sites": (0, 1), "a slope": (0.5, 2)}[what])


def alike_site_covered(family: str, rng: np.random.Generator) -> bool:
    """The variance is so small that it is often estimated as zero."""
    g, effects = np.arange(60) % 10, rng.normal(0, 0.25, 10)
    y = rng.normal(effects[g]) if family == "gaussian" else rng.poisson(np.exp(effects[g]))
    table = contrasts.means(cg.glm("y ~ (1 | g)", {"g": g, "y": y}, family), "g")
    return covers(table, effects[0] if family == "gaussian" else np.exp(effects[0]))


def variance_rejected(rng: np.random.Generator) -> bool:
    data = groups(rng, [5] * 20, "gaussian", 0)
    return rejects(cg.anova(cg.lm("y ~ x", data), cg.lm("y ~ x + (1 | g)", data)))


def trials() -> Iterator[tuple[str, str, Trial]]:
    error = "Factorials and small samples: any rejection at 5% when none is due"
    interactions = partial(contrasts.interactions, factor=["a", "b"])
    slopes = partial(contrasts.slope_differences, covariate="x", factor="a")
    pairs: Any = partial(contrasts.mean_differences, factor="a")
    pooled, below = partial(pairs, by="b", pool=True), partial(pairs, alternative="less")
    for name, formula, family, size, ask in [
        ("`interactions`", "y ~ a * b", "gaussian", 3, interactions),
        ("`interactions`", "y ~ a * b", "binomial", 15, interactions),
        ("pairs by level, `pool=True`", "y ~ a * b", "gaussian", 3, pooled),
        ("`joint_tests`", "y ~ a", "gaussian", 3, contrasts.joint_tests),
        ("`slope_differences`", "y ~ a * x", "gaussian", 3, slopes),
        ("`slope_differences`", "y ~ a * x", "binomial", 15, slopes),
        ("`mean_ratios`", "log(exp(y)) ~ a", "gaussian", 3, contrasts.mean_ratios),
        ("Scheffé's pairs", "y ~ a", "gaussian", 3, partial(pairs, adjust="scheffe")),
        ("one-sided Dunnett", "y ~ a", "gaussian", 3, partial(below, reference="p")),
        ("`rate_ratios`", "y ~ a", "negative_binomial", 5, contrasts.rate_ratios),
        ("`rate_ratios`", "y ~ a", "negative_binomial", 15, contrasts.rate_ratios),
    ]:  # fmt: skip
        title = f"{name}, {family.replace('_', ' ')}, {6 * size} rows"
        yield error, title, partial(factorial_rejected, formula, family, size, ask)
    yield error, "equivalence, when the difference is the margin", equivalence_claimed
    for name, sizes, ask in [
        ("t", [4, 30], contrasts.mean_differences),
        ("pairs", [5, 10, 20, 30], contrasts.mean_differences),
        ("F", [5, 10, 20, 30], cg.anova),
    ]:
        title = f"Welch's {name}, groups of {sizes}, the first with 3 times the spread"
        yield error, title, partial(welch_rejected, sizes, ask)
    for count in (6, 15):
        yield error, f"CR2, a treatment of half of {count} clusters", partial(cr2_rejected, count)
    yield error, "the test of a variance, 20 groups of 5", variance_rejected

    between, within = "a treatment of sites", "a slope"
    for what, family, count, size in [
        *((what, "gaussian", 6, 6) for what in (between, within)),
        ("the sites' standard deviation", "gaussian", 12, 6),
        ("one site's pooled mean", "gaussian", 12, 6),
        *((between, family, count, 12) for family in ("binomial", "poisson") for count in (10, 30)),
        (within, "binomial", 10, 12),
    ]:  # fmt: skip
        title = f"{what}, {family}, {count} sites of about {size}"
        trial = partial(mixed_covers, what, family, count, size)
        yield "Random effects: coverage of 95% intervals", title, trial
    for family in ("gaussian", "poisson"):
        title = f"one site's pooled mean, {family}, 10 nearly alike sites of 6"
        yield (
            "Random effects: coverage of 95% intervals",
            title,
            partial(alike_site_covered, family),
        )
