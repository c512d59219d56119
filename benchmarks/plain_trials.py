"""Simulated cases of groups, slopes, robust errors and findings, for calibration.py."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import clusterglm as cg
from clusterglm import contrasts

Trial = Callable[[np.random.Generator], Any]


def groups(
    rng: np.random.Generator, sizes: list[int], family: str, means: Any, slope: float = 0
) -> pd.DataFrame:
    g = np.repeat(np.arange(len(sizes)), sizes)
    x, mean = rng.normal(size=len(g)), np.broadcast_to(means, len(sizes))[g]
    y = {
        "gaussian": lambda: rng.normal(mean + slope * x),
        "binomial": lambda: rng.binomial(1, expit(logit(mean) + slope * x)),
        "poisson": lambda: rng.poisson(mean * np.exp(slope * x)),
        "quasipoisson": lambda: rng.negative_binomial(mean / 2, 1 / 3),
        "gamma": lambda: rng.gamma(3, mean / 3),
    }[family]()
    return pd.DataFrame({"g": g, "x": x, "y": y})


def covers(table: Any, truth: float, row: int = 0) -> bool:
    """An undefined interval, as for 0 events against 0, claims nothing and so cannot miss."""
    row = (table.to_frame() if isinstance(table, cg.Table) else table).iloc[row]
    return not (row["conf_low"] > truth or row["conf_high"] < truth)


def contrast_covers(
    function: Any,
    family: str,
    size: int,
    means: tuple,
    truth: float,
    slope: float,
    rng: np.random.Generator,
) -> bool:
    fit = cg.glm(
        "y ~ C(g)" + " + x" * bool(slope), groups(rng, [size] * 2, family, means, slope), family
    )
    return covers(function(fit, at={"x": 0} if slope else None), truth)


def slope_covers(
    family: str, size: int, interval: str, rng: np.random.Generator, **options: Any
) -> bool:
    data = groups(rng, [size], family, 0.3, slope=1)
    return covers(cg.glm("y ~ x", data, family, **options).tidy(interval=interval), 1, row=1)


def robust_covers(vcov: str, size: int, rng: np.random.Generator) -> bool:
    firm = np.repeat(np.arange(size), 10 if vcov == "CR1" else 1)
    x, shared = (
        rng.normal(size=len(firm)) + rng.normal(size=size)[firm],
        rng.normal(size=size)[firm],
    )
    y = x + (shared + rng.normal(size=len(x)) if vcov == "CR1" else shared * np.abs(x))
    return covers(
        cg.lm("y ~ x", {"x": x, "y": y}, vcov={"CR1": firm} if vcov == "CR1" else vcov).tidy(),
        1,
        row=1,
    )


def prediction_covers(rng: np.random.Generator) -> bool:
    data = groups(rng, [4, 4, 5], "gaussian", 0, slope=1)
    return covers(
        cg.lm("y ~ C(g) + x", data[:-1]).augment(data[-1:], "prediction"), data["y"].iloc[-1]
    )


def observed_covers(rng: np.random.Generator) -> bool:
    data = groups(rng, [60, 60], "binomial", (0.3, 0.5), slope=1)
    table = contrasts.probabilities(cg.glm("y ~ C(g) + x", data, "binomial"), average="observed")
    return covers(table, expit(logit(0.3) + data["x"]).mean())


def any_rejected(
    family: str,
    sizes: list[int],
    mean: float,
    rng: np.random.Generator,
    function: Any = contrasts.mean_differences,
    slope: float = 0,
    **options: Any,
) -> bool:
    data = groups(rng, sizes, family, mean, slope)
    return rejects(function(cg.glm("y ~ C(g)" + " + x" * bool(slope), data, family), **options))


def rejects(table: cg.Table) -> bool:
    return bool((table.to_frame()["p_value"] < 0.05).any())


def clustered_rejected(term: str, rng: np.random.Generator) -> bool:
    data = groups(rng, [10] * 20, "gaussian", 0, slope=1)
    return rejects(contrasts.mean_differences(cg.lm(f"y ~ {term} + x", data, vcov={"CR1": "g"})))


def separated_and_clustered_rejected(rng: np.random.Generator) -> bool:
    """Events come in whole clusters, so an arm without any is no evidence."""
    data = groups(rng, [20] * 20, "binomial", np.where(rng.random(20) < 0.1, 0.7, 1e-9))
    fit = cg.glm("y ~ C(g % 2)", data, "binomial", vcov={"CR1": "g"})
    return "separation" in {f.kind for f in fit.checks} and rejects(contrasts.odds_ratios(fit))


def rejected_beside_zeros(rng: np.random.Generator) -> bool:
    data = groups(rng, [20] * 8, "quasipoisson", 5)
    data.loc[data["g"] > 1, "y"] = 0
    return rejects(contrasts.rate_ratios(cg.glm("y ~ C(g)", data, "quasipoisson"), pairs=[(0, 1)]))


def edge_profile_covers(rng: np.random.Generator) -> bool:
    x = np.tile([0, 0.5, 1], 20)
    try:
        fit = cg.glm("y ~ x", {"x": x, "y": rng.binomial(1, 0.4 * 2**x)}, "binomial", link="log")
    except cg.ClusterGLMError:  # the maximum is on the edge, and nothing is claimed
        return True
    return covers(fit.tidy(interval="profile"), np.log(2), row=1)


def tiny_exposures_alarm(rng: np.random.Generator) -> bool:
    data = pd.DataFrame({"years": np.append(rng.uniform(0.2, 1, 4_990), [0.003] * 10)})
    data["y"] = rng.poisson(0.2 * np.where(data["years"] < 0.2, 1, data["years"]))
    return bool(cg.glm("y ~ offset(log(years))", data, "poisson").checks)


def noise_rejected(term: str, rng: np.random.Generator) -> bool:
    noise = pd.DataFrame(rng.normal(size=(300, 3)), columns=["y", "a", "b"])
    return bool(cg.lm(f"y ~ {term}", noise).anova().to_frame()["p_value"][0] < 0.05)


def alarm(
    kind: str,
    family: str,
    sizes: list[int],
    mean: float,
    rng: np.random.Generator,
    drawn: str = "",
    spread: Any = 1,
) -> bool:
    data = groups(rng, sizes, drawn or family, mean)
    data["y"] *= np.broadcast_to(spread, len(sizes))[data["g"]]
    if drawn == "binomial":
        data["y"] = rng.binomial(10, mean, len(data))
    fit = cg.glm(
        "cbind(y, 10 - y) ~ C(g) + x" if drawn == "binomial" else "y ~ C(g) + x", data, family
    )
    return kind in {finding.kind for finding in fit.checks}


def trials() -> Iterator[tuple[str, str, Trial]]:
    coverage = "Coverage of 95% intervals"
    for function, family, size, means, truth, slope in [
        (contrasts.means, "gaussian", 3, (1, 2), 1, 0),
        (contrasts.mean_differences, "gaussian", 5, (1, 2), -1, 0.5),
        (contrasts.means, "gamma", 10, (1, 2), 1, 0),
        (contrasts.rate_ratios, "quasipoisson", 20, (4, 2), 2, 0),
        *(
            (f, "poisson", 10, (0.2, 0.4), t, 0)
            for f, t in [(contrasts.rates, 0.2), (contrasts.rate_ratios, 0.5)]
        ),
        *(
            (function, "binomial", size, (p, q), truth, slope)
            for size, p, q, slope in [
                (30, 0.6, 0.2, 0),
                (10, 0.6, 0.2, 0),
                (30, 0.03, 0.15, 0),
                (30, 0.03, 0.15, 0.5),
            ]
            for function, truth in [
                (contrasts.probabilities, p),
                (contrasts.probability_differences, p - q),
                (contrasts.odds_ratios, p / (1 - p) * (1 - q) / q),
                (contrasts.risk_ratios, p / q),
            ]
        ),
    ]:
        name = f"`{function.__name__}`, {family}, {size} a group, means {means[0]} and {means[1]}"
        yield (
            coverage,
            name + ", a covariate" * bool(slope),
            partial(contrast_covers, function, family, size, means, truth, slope),
        )
    yield coverage, "logit slope, 30 rows, Wald", partial(slope_covers, "binomial", 30, "wald")
    yield (
        coverage,
        "logit slope, 30 rows, profile",
        partial(slope_covers, "binomial", 30, "profile"),
    )
    yield (
        coverage,
        "logit slope, 30 rows, Firth",
        partial(slope_covers, "binomial", 30, "wald", method="firth"),
    )
    for vcov, size in [
        ("HC0", 50),
        ("HC1", 50),
        ("HC2", 50),
        ("HC3", 50),
        ("CR1", 6),
        ("CR1", 15),
        ("CR1", 50),
    ]:
        yield (
            coverage,
            f"slope, {vcov}, {size} "
            f"{'clusters' if vcov == 'CR1' else 'rows, spread growing with x'}",
            partial(robust_covers, vcov, size),
        )
    yield coverage, "log-binomial slope, 60 rows, profile", edge_profile_covers
    yield coverage, "prediction interval, 12 rows", prediction_covers
    yield coverage, '`probabilities`, `average="observed"`, 60 a group', observed_covers

    error, uneven = "Any rejection at 5% when no group differs", [4, 8, 8, 12, 20, 30]
    for adjust in ("none", "tukey", "holm", "bonferroni", "sidak", "fdr"):
        yield (
            error,
            f"{adjust}, all pairs of 6 uneven Gaussian groups",
            partial(any_rejected, "gaussian", uneven, 0, adjust=adjust),
        )
    yield (
        error,
        "dunnett, against the smallest of those",
        partial(any_rejected, "gaussian", uneven, 0, reference=0),
    )
    differences = contrasts.probability_differences
    for function, family, sizes, mean, slope in [
        *((f, "binomial", [10] * 4, 0.4, 0) for f in (contrasts.odds_ratios, differences)),
        *((f, "binomial", [30] * 4, 0.05, 0) for f in (contrasts.odds_ratios, differences)),
        *((differences, "binomial", [30] * 12, 0.4, slope) for slope in (0, 0.5)),
        *((differences, "binomial", [10, 100], 0.2, slope) for slope in (0, 0.5)),
        (differences, "binomial", [10] * 4, 0.4, 0.5),
        (differences, "binomial", [10, 100], 0.02, 0),
        *((contrasts.risk_ratios, "binomial", [10, 100], 0.8, slope) for slope in (0, 0.5)),
        (contrasts.mean_differences, "poisson", [10, 100], 0.5, 0),
        (contrasts.mean_differences, "gamma", [10, 100], 2, 0),
        (contrasts.rate_ratios, "gamma", [10] * 6, 2, 0),
        (contrasts.rate_ratios, "quasipoisson", [10] * 6, 4, 0),
    ]:
        shape = f"{len(sizes)} groups of {sizes[0]}" if sizes[2:] else "10 rows against 100"
        yield (
            error,
            f"`{function.__name__}`, {family}, {shape}, mean {mean}"
            + ", a covariate" * bool(slope),
            partial(any_rejected, family, sizes, mean, function=function, slope=slope),
        )
    yield (
        error,
        '`method="wald"`, not the default: probability differences, 4 groups of 10',
        partial(any_rejected, "binomial", [10] * 4, 0.4, function=differences, method="wald"),
    )
    for family, size, mean in [("binomial", 10, 0.4), ("binomial", 30, 0.4), ("poisson", 10, 1)]:
        yield (
            error,
            f"`anova()`, {family}, 4 groups of {size}, mean {mean}",
            partial(any_rejected, family, [size] * 4, mean, function=cg.anova),
        )
    yield error, "20 sites' own effects, clustered by site", partial(clustered_rejected, "C(g)")
    yield error, "a treatment given to one site of 20", partial(clustered_rejected, "I(g == 0)")
    yield error, "an arm without events, clustered", separated_and_clustered_rejected
    yield error, "two quasi-Poisson groups beside six of zeros", rejected_beside_zeros
    for term in ("kmeans(a, b, k=4)", "tree(a, b, max_depth=2, cp=0)"):
        yield error, f"F test of `{term}` on 300 rows of noise", partial(noise_rejected, term)

    false, true = "False alarms", "True alarms"
    for sizes in ([4] * 3, uneven, [5] * 40):
        yield (
            false,
            f"`unequal_variance`, {len(sizes)} groups of {min(sizes)} or more",
            partial(alarm, "unequal_variance", "gaussian", sizes, 0),
        )
    for sizes, mean in [([4] * 3, 5), ([4] * 3, 0.5), ([100] * 3, 0.03), ([100] * 3, 2)]:
        yield (
            false,
            f"`overdispersion`, Poisson, {sum(sizes)} rows, mean {mean}",
            partial(alarm, "overdispersion", "poisson", sizes, mean),
        )
    yield false, "`overdispersion`, 10 tiny exposures among 5,000", tiny_exposures_alarm
    for mean in (0.03, 0.4):
        yield (
            false,
            f"`overdispersion`, 30 rows of 10 trials, p = {mean}",
            partial(alarm, "overdispersion", "binomial", [10] * 3, mean, drawn="binomial"),
        )
    yield (
        true,
        "`unequal_variance`, 3 groups of 30, one with 3 times the spread",
        partial(alarm, "unequal_variance", "gaussian", [30] * 3, 0, spread=[1, 1, 3]),
    )
    yield (
        true,
        "`overdispersion`, 60 rows with dispersion 3",
        partial(alarm, "overdispersion", "poisson", [20] * 3, 4, drawn="quasipoisson"),
    )
