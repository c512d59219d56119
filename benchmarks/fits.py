"""From a data frame to `tidy()` with every check on, beside fixest, glum and pyfixest.

The peers do less: fixest and pyfixest absorb the factors and give no standard errors for their
levels, and glum gives none at all.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import statsmodels.api as sm
from scipy import special
from timing import best_of, in_r, result, run_glum

import clusterglm as cg


@dataclass(frozen=True)
class Shape:
    name: str
    family: str = "gaussian"
    link: str | None = None
    levels: int = 50
    covariates: int = 5
    crossed: int = 0  # levels of a second factor
    twist: str = ""
    vcov: str = "iid"
    target: float = 5

    @property
    def title(self) -> str:
        kind = {"gaussian": "OLS", "binomial": self.link or "logit"}.get(self.family, self.family)
        return f"{self.name}, {kind.replace('_', ' ')}"


def shapes() -> Iterator[Shape]:
    for family in ("gaussian", "binomial"):
        yield Shape("50 groups alone", family, covariates=0)
        yield Shape("50 levels + 5 covariates", family)
        yield Shape("2,000 levels + 5 covariates", family, levels=2_000)
        yield Shape("500 × 40 crossed levels + 5 covariates", family, levels=500, crossed=40)
        for levels, crossed in (2_000, 1_000), (50_000, 5_000):
            name = f"{levels:,} × {crossed:,} crossed levels, errors of 5 covariates"
            yield Shape(name, family, levels=levels, crossed=crossed, twist="terms", target=2)
        name = "2,000 × 1,000 crossed levels, errors of all"
        yield Shape(name, family, levels=2_000, crossed=1_000, target=2)
        yield Shape("50 levels + 50 covariates", family, covariates=50)
        yield Shape("a slope for each of 1,000 levels", family, levels=1_000, twist="slopes")
        for twist in ("strings", "missing values", "weights", "skewed sizes"):
            yield Shape(twist, family, levels=300, twist=twist)
        for vcov in ("HC1", "CR1"):
            yield Shape(f"{vcov} errors", family, vcov=vcov)
    for twist in ("nullable columns", "polars", "Arrow"):
        yield Shape(twist, levels=300, twist=twist)
    yield Shape("50 groups alone as strings", covariates=0, twist="strings", target=3)
    yield Shape("a separated group", "binomial", twist="separated")
    for link in ("probit", "cloglog"):
        yield Shape("50 levels + 5 covariates", "binomial", link, target=3)
    for family in ("poisson", "quasipoisson", "gamma", "inverse_gaussian", "tweedie"):
        yield Shape("50 levels + 5 covariates", family, "log", target=3)


def simulate(shape: Shape, n: int) -> pd.DataFrame:
    rng, k = np.random.default_rng(n + shape.levels), shape.levels
    shares = 1 / np.arange(1, k + 1) ** (shape.twist == "skewed sizes")
    codes, x = rng.choice(k, n, p=shares / shares.sum()), rng.normal(size=(shape.covariates, n))
    data = pd.DataFrame({f"x{j}": column for j, column in enumerate(x)}, index=range(n))
    data["g"] = pd.Categorical.from_codes(codes, [f"group {i:04}" for i in range(k)])
    eta = rng.normal(0, 0.5, k)[codes] + rng.normal(0, 0.6 / np.sqrt(len(x) or 1), len(x)) @ x
    if shape.crossed:
        other = rng.integers(0, shape.crossed, n)
        data["h"], eta = (
            pd.Categorical(other.astype(str).astype(object) + "h"),
            eta + other / shape.crossed - 0.5,
        )
    data["y"] = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, special.expit(eta)),
        "gamma": lambda: rng.gamma(2, np.exp(eta) / 2),
        "inverse_gaussian": lambda: rng.wald(np.exp(eta), 5),
        "tweedie": lambda: rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2)),
    }.get(shape.family, lambda: rng.poisson(np.exp(eta)))()
    if shape.vcov == "CR1":
        data["firm"] = rng.integers(0, 1_000, n)
    match shape.twist:
        case "strings" | "polars" | "Arrow":
            data["g"] = data["g"].astype(str)
        case "missing values":
            data["x1"] = data["x1"].mask((rng.random(n) < 0.05) & (data.index >= 1_000))
        case "weights":
            data["w"] = rng.integers(1, 6, n).astype(float)
        case "nullable columns":
            data = data.astype({"g": str}).convert_dtypes()
        case "separated":
            data["y"] *= codes != 7
    return data


def terms(shape: Shape) -> tuple[list[str], list[str]]:
    return [f"x{j}" for j in range(shape.covariates)], ["g", "h"] if shape.crossed else ["g"]


def our_fit(shape: Shape, data: Any) -> cg.Fit:
    covariates, factors = terms(shape)
    formula = f"y ~ 0 + {' + '.join(factors + covariates)}{' + g:x4' * (shape.twist == 'slopes')}"
    options: dict[str, Any] = {"weights": "w" if shape.twist == "weights" else None}
    options["vcov"] = {"iid": None, "HC1": "HC1", "CR1": {"CR1": "firm"}}[shape.vcov]
    if shape.family == "gaussian":
        return cg.lm(formula, data, **options)
    family = sm.families.Tweedie(var_power=1.5) if shape.family == "tweedie" else shape.family
    return cg.glm(formula, data, family, link=shape.link, **options)


def absorbed_formula(shape: Shape) -> str:
    covariates, factors = terms(shape)
    if shape.twist == "slopes":
        covariates, factors = covariates[:-1], ["g[x4]"]
    return f"y ~ {' + '.join(covariates) or 1} | {' + '.join(factors)}"


def fixest(shape: Shape, data: pd.DataFrame, task: str = "fit") -> dict[str, Any]:
    request = {"family": shape.family, "link": shape.link or "logit", "vcov": shape.vcov}
    flags = {"weights": shape.twist == "weights", "strings": data["g"].dtype != "category"}
    return in_r("fits.R", data, task=task, formula=absorbed_formula(shape), **request, **flags)


def time_glum(shape: Shape, data: pd.DataFrame, task: str = "fit") -> dict[str, Any]:
    covariates, factors = terms(shape)
    request = {"task": task, "family": shape.family, "link": shape.link}
    request |= {"covariates": covariates, "factors": factors}
    return run_glum(data, **request, has_missing=shape.twist == "missing values")


def pyfixest_fit(shape: Shape, data: pd.DataFrame) -> Any:
    import pyfixest

    vcov = {"iid": "iid", "HC1": "hetero", "CR1": {"CRV1": "firm"}}[shape.vcov]
    weights = "w" if shape.twist == "weights" else None
    return pyfixest.feols(
        absorbed_formula(shape), data, vcov, weights=weights, copy_data=False
    ).tidy()


def close(theirs: Any, ours: Any, rtol: float = 2e-3) -> bool:
    """To the peers' own convergence tolerances. fixest predicts nothing for a separated level."""
    theirs, ours = np.array(theirs, dtype=float), np.asarray(ours)
    return bool(
        np.allclose(np.where(np.isnan(theirs) & (ours % 1 == 0), ours, theirs), ours, rtol, 1e-4)
    )


def race(shape: Shape, n: int) -> dict[str, Any]:
    data = simulate(shape, n)
    given = {"polars": pl.from_pandas, "Arrow": pa.Table.from_pandas}.get(shape.twist, lambda d: d)(
        data
    )
    some = terms(shape)[0] if shape.twist == "terms" else None
    seconds, table = best_of(lambda: our_fit(shape, given).tidy(terms=some).set_index("term"), 9)
    fitted, theirs = our_fit(shape, given).predict(data.head(1_000)), fixest(shape, data)
    agrees = close(theirs["values"], fitted)
    if theirs["std_error"]:
        agrees &= close(theirs["std_error"] / table["std_error"]["x0"], 1, rtol=1e-2)
    peers = {"fixest": (theirs["seconds"], agrees)}
    # glum has no probit link, and solves 2,000 columns or slopes by level far more slowly.
    if shape.link != "probit" and shape.vcov == "iid" and shape.levels <= 500:
        answer = time_glum(shape, data)
        peers["glum"] = answer["seconds"], close(answer["values"], fitted)
    if (
        shape.family == "gaussian"
        and shape.covariates
        and shape.twist not in ("slopes", "nullable columns")
    ):
        time, tidy = best_of(lambda: pyfixest_fit(shape, data), repeats=2)
        peers["pyfixest"] = time, close(tidy["Estimate"]["x0"], table["estimate"]["x0"])
    return result(shape.title, seconds, peers, shape.target)


def predicting(family: str, n: int) -> dict[str, Any]:
    shape = Shape("predict, 50 levels + 5 covariates", family)
    data = simulate(shape, n)
    fit = our_fit(shape, data)
    seconds, fitted = best_of(lambda: fit.predict(data), repeats=9)
    answers = {"fixest": fixest(shape, data, "predict"), "glum": time_glum(shape, data, "predict")}
    peers = {
        name: (answer["seconds"], close(answer["values"], fitted[:1_000]))
        for name, answer in answers.items()
    }
    return result(shape.title, seconds, peers, target=2)


def run(quick: bool) -> list[dict[str, Any]]:
    n = 100_000 if quick else 1_000_000
    with warnings.catch_warnings(action="ignore"):
        return [race(shape, n) for shape in shapes()] + [
            predicting(f, n) for f in ("gaussian", "binomial")
        ]
