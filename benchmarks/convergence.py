"""Fit seeded hard inputs, and check each fit and each refusal against SciPy and R.

    python benchmarks/convergence.py --start 0 --count 20000

R takes part if Rscript is on the PATH. The exit status is 1 if any outcome is a failure.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched
from pathlib import Path

import numpy as np
from direct_optimizer import (
    Likelihood,
    Optimum,
    compute_basis,
    compute_firth_score,
    find_optimum,
    find_optimum_with_theta,
    is_interior_maximum,
)
from hard_inputs import HardInput, generate_input
from scipy import optimize, stats

import clusterglm as cg

BATCH_SIZE = 500
FOLLOW_UP_PERIOD = 19  # coprime to the number of kinds, so that every kind has follow-ups
RELATIVE_TOLERANCE = 1e-6
FAILURE = "FAILURE: "


def build_likelihood(case: HardInput, omitted: str | None = None) -> Likelihood:
    """Return the likelihood of the input's model, or of that model without the term `omitted`."""
    terms = case.terms.removeprefix("0 + ").split(" + ")
    if " * " in case.terms:
        first, second = case.terms.split(" * ")
        terms = [first, second, f"{first}:{second}"]
    # Every product comes with its margins, so neither centering nor full coding changes the span.
    columns = (
        {"x": (case.data["x"] - case.data["x"].median()).to_numpy()[:, None]}
        if "x" in terms
        else {}
    )
    for name in {"g", "h", "z"}.intersection(terms):
        values = case.data[name].to_numpy()[:, None]
        columns[name] = values if name == "z" else values == np.unique(values)
    blocks = [np.ones((len(case.data), 1))]
    for term in terms:
        if term != omitted:
            first, *others = (columns[name] for name in term.split(":"))
            blocks.extend(
                [first * column[:, None] for column in others[0].T] if others else [first]
            )
    y, weights, offset = (case.data[name].to_numpy(float) for name in "ywo")
    family = case.family.removeprefix("quasi")
    basis = compute_basis(np.hstack(blocks))
    return Likelihood(basis, y, weights, offset, family, case.link, case.power)


def fit_in_r(likelihoods: list[Likelihood]) -> list[dict | None]:
    """Return R's fit of each likelihood, or None where R stops with an error."""
    if not shutil.which("Rscript"):
        return [None] * len(likelihoods)
    matrices = [np.column_stack([x.y, x.weights, x.offset, x.basis]) for x in likelihoods]
    inputs = [
        {"family": x.family, "link": x.link, "power": x.power}
        | dict(zip(("rows", "columns"), matrix.shape, strict=True))
        for x, matrix in zip(likelihoods, matrices, strict=True)
    ]
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in ("inputs.json", "matrices", "fits.json")]
        paths[0].write_text(json.dumps(inputs))
        paths[1].write_bytes(b"".join(matrix.tobytes("F") for matrix in matrices))
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), *paths], check=True)
        return json.loads(paths[2].read_text())


def find_best_optimum(likelihood: Likelihood, warm_starts: list[Optimum]) -> Optimum:
    """Return the best optimum from a constant fit and from each of `warm_starts`."""
    cold_start = Optimum(np.inf, likelihood.project(likelihood.constant_eta), 1.0)
    optima = []
    for start in [*warm_starts, cold_start]:
        if likelihood.family == "negative_binomial":
            optima.append(find_optimum_with_theta(likelihood, start, start is cold_start))
        else:
            optima.append(find_optimum(likelihood, start.eta, start is cold_start))
    if likelihood.family == "negative_binomial" and not warm_starts:  # the Poisson limit
        optima.append(find_optimum(likelihood, cold_start.eta, is_cold=True))
    return min(optima, key=lambda optimum: optimum.objective)


def compute_tolerance(likelihood: Likelihood, objective: float) -> float:
    """Return the largest difference in the objective that counts as agreement."""
    if likelihood.family in ("binomial", "poisson", "negative_binomial"):
        return RELATIVE_TOLERANCE * (objective + 1) + 1e-14 * (likelihood.weights @ likelihood.y)
    nonzero = likelihood.y != 0
    sizes = np.abs(likelihood.y[nonzero]) ** (2 - likelihood.variance_power)
    return RELATIVE_TOLERANCE * objective + 1e-13 * (likelihood.weights[nonzero] @ sizes) + 1e-30


def check_refusal(likelihood: Likelihood, r_starts: list[Optimum]) -> str:
    best = find_best_optimum(likelihood, r_starts)
    if is_interior_maximum(likelihood, best):
        return FAILURE + "refused, but there is a maximum"
    if likelihood.bounds:
        return "refused: the supremum is on the boundary of the valid means"
    if likelihood.family == "gaussian" or likelihood.variance_power > 2:
        return "refused: the supremum is at infinite coefficients"
    return FAILURE + "refused, but there is a maximum or a separated limit"


def check_firth_refusal(likelihood: Likelihood) -> str:
    def compute_score(point: np.ndarray) -> np.ndarray:
        return compute_firth_score(likelihood, likelihood.offset + likelihood.basis @ point)

    start = likelihood.basis.T @ (likelihood.constant_eta - likelihood.offset)
    root = optimize.root(compute_score, start)
    if root.success and np.abs(root.fun).max() < 1e-6:
        return FAILURE + "refused, but Firth's score has a root"
    return "refused: no root of Firth's score was found"


def check_fit(fit: cg.Fit, likelihood: Likelihood, r_starts: list[Optimum]) -> tuple[str, float]:
    """Return the outcome, and the objective at the fit's linear predictor."""
    eta, statistics = fit.predict(scale="link").to_numpy(), fit.glance()
    theta, finite = statistics.get("theta", np.inf), np.isfinite(eta)
    if np.any(likelihood.y[~finite] != (eta[~finite] > 0)):
        return FAILURE + "a separated row is not fitted exactly", np.nan
    rows = {name: getattr(likelihood, name)[finite] for name in ("y", "weights", "offset")}
    objective = replace(likelihood, theta=theta, **rows).compute_objective(eta[finite])
    tolerance = compute_tolerance(likelihood, objective)
    if np.isinf(theta) and not abs(statistics["deviance"] - objective) <= tolerance:
        return FAILURE + "the reported deviance is not that of the fitted values", objective

    starts = [Optimum(objective, likelihood.project(eta), theta)] if finite.all() else []
    for start in r_starts:
        r_objective = replace(likelihood, theta=start.theta).compute_objective(start.eta)
        if not starts or r_objective < objective - tolerance:
            starts.append(start)
    if likelihood.is_concave and finite.all():  # a local maximum is the maximum
        best = min((find_optimum(likelihood, x.eta) for x in starts), key=lambda x: x.objective)
    else:
        best = find_best_optimum(likelihood, starts)
    if not (excess := objective - best.objective) <= tolerance:
        is_local_maximum = finite.all() and is_interior_maximum(likelihood, starts[0])
        if is_local_maximum and not is_interior_maximum(likelihood, best):
            return "fitted at a local maximum; the supremum is not attained", objective
        return FAILURE + f"the deviance is above the oracle's | by {excess:.3g}", objective
    return "fitted" if finite.all() else "fitted, with separation", objective


def check_term_tests(case: HardInput, fit: cg.Fit, objective: float) -> str:
    """Compare each deletion in drop1() with the oracle's fit of the smaller model."""
    fit.anova(type=1)
    fit.anova()
    table = fit.drop1().to_frame()
    if "deviance" not in table:
        return "term tests returned"
    for term, increase in zip(table["term"], table["deviance"], strict=True):
        smaller = build_likelihood(case, omitted=term)
        expected = find_best_optimum(smaller, []).objective
        if not objective + increase <= expected + 2 * compute_tolerance(smaller, expected):
            return FAILURE + f"a deviance in drop1() is above the oracle's | {term}"
    return "term tests agree"


def check_profile_intervals(case: HardInput, fit: cg.Fit, objective: float) -> str:
    """Check that the limits exist, and that the oracle's profile of `x` is at the cut-off there."""
    table, statistics = fit.tidy(interval="profile").set_index("term"), fit.glance()
    table = table[table["estimate"].notna()]
    if not statistics["dispersion"] > 0 or "perfect_fit" in {x.kind for x in fit.checks}:
        return "no profile intervals: no residual variation"
    if not (
        (table["conf_low"] <= table["estimate"]) & (table["estimate"] <= table["conf_high"])
    ).all():
        return FAILURE + "a profile limit is missing or on the wrong side"
    if "x" not in table.index or "*" in case.terms:
        return "profile intervals returned"
    smaller = replace(build_likelihood(case, omitted="x"), theta=statistics.get("theta", np.inf))
    cutoff = stats.chi2.ppf(0.95, 1) * statistics["dispersion"]
    for limit in table.loc["x", ["conf_low", "conf_high"]]:
        if np.isinf(limit):
            continue
        x = (case.data["x"] - case.data["x"].median()).to_numpy()
        fixed = replace(smaller, offset=smaller.offset + limit * x)
        start = fixed.project(fixed.constant_eta)
        increase = find_optimum(fixed, start, is_cold=True).objective - objective
        if increase < 0.99 * cutoff:
            return FAILURE + f"a profile interval is too short | {increase / cutoff:.3g}"
        if increase > 1.01 * cutoff:  # the oracle may be the one that stopped short
            return "profile intervals returned"
    return "profile intervals agree"


def check_input(case: HardInput, likelihood: Likelihood, r_fit: dict | None) -> Iterator[str]:
    """Yield the outcome of the fit, then those of any follow-up calls."""
    r_starts = []
    if r_fit and np.isfinite(eta := np.array(r_fit["eta"], float, ndmin=1)).all():
        r_starts = [Optimum(np.inf, likelihood.project(eta), r_fit.get("theta") or np.inf)]
    try:
        fit = cg.glm(**case.arguments)
    except cg.ClusterGLMError as error:
        if case.firth:
            yield f"{check_firth_refusal(likelihood)} | {error}"
        elif "needs positive means" in str(error):
            yield "refused: the mean response is outside the link's range"
        else:
            outcome = check_refusal(likelihood, r_starts)
            if r_fit and r_fit["converged"]:
                outcome += " (R reports convergence)"
            yield f"{outcome} | {error}"
        return
    if case.firth:
        score = np.abs(compute_firth_score(likelihood, fit.predict(scale="link").to_numpy())).max()
        yield "fitted, by Firth" if score < 1e-4 else FAILURE + f"Firth's score is not 0 | {score}"
        return
    outcome, objective = check_fit(fit, likelihood, r_starts)
    yield outcome
    if case.seed % FOLLOW_UP_PERIOD == 0 and not outcome.startswith(FAILURE):
        for check in (check_term_tests, check_profile_intervals):
            try:
                yield check(case, fit, objective)
            except cg.ClusterGLMError as error:
                yield FAILURE + f"{check.__name__} was refused | {error}"


def run_seeds(seeds: list[int] | range) -> Iterator[tuple[HardInput, str]]:
    """Yield each outcome with its input. Any details follow " | " in the outcome."""
    for batch in batched(seeds, BATCH_SIZE, strict=False):
        cases = [generate_input(seed) for seed in batch]
        likelihoods = [build_likelihood(case) for case in cases]
        for case, likelihood, r_fit in zip(cases, likelihoods, fit_in_r(likelihoods), strict=True):
            with warnings.catch_warnings(action="ignore"):
                try:
                    outcomes = list(check_input(case, likelihood, r_fit))
                except Exception as error:  # one input must not end the run
                    outcomes = [FAILURE + f"{type(error).__name__} | {error}"]
            yield from ((case, outcome) for outcome in outcomes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20_000, help="the number of inputs")
    parser.add_argument("--seeds", type=int, nargs="+", help="run only these seeds")
    options = parser.parse_args()
    counts = Counter()
    seeds = options.seeds or range(options.start, options.start + options.count)
    for case, outcome in run_seeds(seeds):
        counts[outcome.split(" | ")[0]] += 1
        if outcome.startswith(FAILURE):
            print(
                case.seed, case.kind, case.family, case.link, f"[{case.terms}]", outcome, flush=True
            )
    for outcome, count in sorted(counts.items()):
        print(f"{count:7,}  {outcome}")
    return int(any(outcome.startswith(FAILURE) for outcome in counts))


if __name__ == "__main__":
    sys.exit(main())
