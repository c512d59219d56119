"""Growth with rows and levels, peak memory, and how quickly what cannot scale is refused.

Each measurement runs in a process of its own, so that its peak memory is its own.
"""

import multiprocessing
import os
import resource
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import clusterglm as cg

SLOPES = np.array([0.5, -0.25, 0.1])


def first_covariates(count: int) -> str:
    return " + ".join(f"x{j}" for j in range(count))


FOLLOW_UPS: dict[str, tuple[int, int, str, str, Callable[[cg.Fit], Any]]] = {
    "`summary()` of a logit with 1,000 slopes": (
        12_000, 1_000, "event ~ g * x0", "binomial", cg.Fit.summary,
    ),
    "type 3 tests of 4,000 cells": (
        100_000, 80, "y ~ g * C(h)", "gaussian", lambda fit: fit.anova(type=3),
    ),
    '`average="observed"`, 1,000 groups of 100 rows, linear': (
        100_000, 1_000, "y ~ g + x0", "gaussian", partial(cg.contrasts.means, average="observed"),
    ),
    **{
        f"`step`, 5,000 rows, {count} terms of noise, {family}": (
            5_000, 1, f"{y} ~ {first_covariates(count)}", family, cg.step,
        )
        for y, family in (("sin(1000 * y)", "gaussian"), ("(sin(1000 * y) > 0)", "binomial"))
        for count in (10, 40)
    },
}  # fmt: skip


def table(rows: int, levels: int, covariates: int, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {f"x{j}": rng.normal(size=rows) for j in range(covariates)}, index=range(rows)
    )
    codes = rng.integers(0, levels, rows)
    eta = np.sin(codes) / 2 + data.to_numpy() @ np.resize(SLOPES, covariates)
    labels = pd.Categorical.from_codes(codes, [f"g{i}" for i in range(levels)])
    return data.assign(g=labels, y=rng.normal(eta), event=rng.random(rows) < special.expit(eta))


def peak_megabytes() -> float:
    """From Linux's own account: getrusage would include the parent process's peak."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def many_levels(rows: int, levels: int) -> dict[str, Any]:
    data, start = table(rows, levels, 1), time.perf_counter()
    fit = cg.lm("y ~ C(g) + x0", data)
    fit.tidy(), str(cg.contrasts.means(fit)), str(fit.summary())
    work = f"{rows:,} rows, {levels:,} levels: fit, tidy, means, summary"
    return {
        "work": work,
        "seconds": time.perf_counter() - start,
        "memory": f"{peak_megabytes():,.0f} MB in all",
    }


def after_a_fit(work: str) -> dict[str, Any]:
    """The time of the call alone."""
    rows, levels, formula, family, call = FOLLOW_UPS[work]
    data = table(rows, levels, 40).assign(h=(np.arange(rows) % 50).astype(str))
    fit, start = cg.glm(formula, data, family), time.perf_counter()
    str(call(fit))
    seconds, infinite = time.perf_counter() - start, int(np.isinf(fit.coef).sum())
    work += f", {infinite} coefficients infinite" * bool(infinite)
    return {"work": work, "seconds": seconds, "memory": f"{peak_megabytes():,.0f} MB in all"}


def pooled(rows: int, family: str) -> dict[str, Any]:
    response = "y" if family == "gaussian" else "event"
    data, formula = table(rows, rows // 100, 3)[[response, "g", "x0", "x1", "x2"]], "x0 + x1 + x2"
    formula = f"{response} ~ {formula} + (1 | g)"
    cg.glm(formula, table(10_000, 100, 3), family)
    start = time.perf_counter()
    cg.glm(formula, data, family).tidy()
    seconds = time.perf_counter() - start
    tracemalloc.start()
    cg.glm(formula, data, family).tidy()
    extra, used = tracemalloc.get_traced_memory()[1], data.memory_usage(deep=True).sum()
    return {
        "work": f"{rows:,} rows, {rows // 100:,} random intercepts, {family}",
        "seconds": seconds,
        "memory": f"{extra / 2**20:.0f} MB extra, {extra / used:.2f} of the columns",
    }


def extra_memory(response: str, levels: int, covariates: int) -> dict[str, Any]:
    columns = ["g", *(f"x{j}" for j in range(covariates))]
    data = table(1_000_000, levels, covariates)[[response, *columns]]
    family, formula = (
        "gaussian" if response == "y" else "binomial",
        f"{response} ~ {' + '.join(columns)}",
    )
    cg.glm(formula, data.head(100_000), family)  # imports are not the fit's memory
    tracemalloc.start()
    cg.glm(formula, data, family).tidy()
    extra, used = (
        tracemalloc.get_traced_memory()[1] / 2**20,
        data.memory_usage(deep=True).sum() / 2**20,
    )
    work = f"1,000,000 rows, {levels:,} levels + {covariates} covariates, {family}"
    return {
        "work": work,
        "seconds": np.nan,
        "memory": f"{extra:.1f} MB extra, {extra / used:.2f} of the columns",
    }


def refusals() -> dict[str, Any]:
    resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))
    data = table(500_000, 100_000, 1).assign(h=lambda d: d["g"].cat.codes[::-1].to_numpy())
    fit, slowest = cg.lm("y ~ g", data), 0.0
    for call in (
        lambda: cg.contrasts.mean_differences(fit),
        lambda: cg.contrasts.means(fit, average="observed"),
        lambda: fit.cov,
        fit.to_statsmodels,
        lambda: cg.lm("y ~ g * x0 + C(h)", data),
        lambda: cg.lm("y ~ g * C(h)", data),
        lambda: cg.lm("y ~ C(g, Sum)", data),
        lambda: cg.lm("y ~ " + "x0 + " * 300_000 + "g", data),
        lambda: cg.lm("y ~ " + "(" * 5_000 + "x0" + ")" * 5_000, data),
        lambda: cg.lm("y ~ (" + " + ".join(f"v{j}" for j in range(40)) + ")^40", data),
        lambda: cg.hclust("~ x0 + y", data, 3, linkage="complete"),
        lambda: cg.spectral("~ x0 + y", data, 3),
    ):
        start = time.perf_counter()
        try:
            call()
        except cg.ClusterGLMError:
            slowest = max(slowest, time.perf_counter() - start)
        else:
            raise AssertionError("A call past a limit was not refused.")
    return {
        "work": "the slowest of 12 refusals, under a 4 GB cap",
        "seconds": slowest,
        "memory": f"{peak_megabytes():,.0f} MB in all",
    }


def first_lasso() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty
        data, start = table(200, 5, 3), time.perf_counter()
        cg.lasso("y ~ x0 + x1 + x2", data)
    seconds, memory = time.perf_counter() - start, f"{peak_megabytes():,.0f} MB in all"
    return {
        "work": "a first lasso, which compiles the solver",
        "seconds": seconds,
        "memory": memory,
    }


def beyond_memory(rows: int) -> dict[str, Any]:
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "2GB",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
    ):
        for part in range(rows // 2_000_000):
            table(2_000_000, 50, 5, seed=part).drop(columns="y").to_parquet(
                f"{folder}/{part}.parquet"
            )
        start = time.perf_counter()
        tidy = (
            cg.glm("event ~ g + x0 + x1 + x2 + x3 + x4", dd.read_parquet(folder), "binomial")
            .tidy()
            .tail(5)
        )
        seconds, peak = time.perf_counter() - start, max(client.run(peak_megabytes).values())
    assert np.all(np.abs(tidy["estimate"] - np.resize(SLOPES, 5)) < 5 * tidy["std_error"])
    work = f"logit on {rows:,} rows of Parquet, 50 levels + 5 covariates, two Dask workers of 2 GB"
    return {"work": work, "seconds": seconds, "memory": f"{peak:,.0f} MB a worker"}


def quietly(function: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore", category=cg.ClusterGLMWarning):
        return function(*arguments)


def run(quick: bool) -> list[dict[str, Any]]:
    sizes = [(200_000, 10_000), (2_000_000, 10_000), (2_000_000, 100_000), (20_000_000, 100_000)]
    jobs = [
        *((many_levels, *size) for size in sizes[: 2 if quick else 4]),
        *((extra_memory, y, *shape) for y in ("y", "event") for shape in [(50, 0), (2_000, 5)]),
        *((pooled, n, f) for f in ("gaussian", "binomial") for n in (10**6, 10**7)[: 2 - quick]),
        *((after_a_fit, work) for work in FOLLOW_UPS),
        (refusals,),
        (first_lasso,),
        (beyond_memory, 4_000_000 if quick else 100_000_000),
    ]
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        return [pool.submit(quietly, *job).result() for job in jobs]
