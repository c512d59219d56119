"""Putting names to what the solver found: aliased columns and separation."""

from collections.abc import Iterator

import numpy as np

from clusterglm.checks.finding import Finding
from clusterglm.errors import listing
from clusterglm.formula import Design
from clusterglm.inference.nesting import Nesting
from clusterglm.solver.separation import PureCells
from clusterglm.solver.solution import Solution


def design_findings(
    solution: Solution, design: Design, is_robust: bool, nesting: Nesting
) -> Iterator[Finding]:
    coefficients = solution.coefficients
    aliased = coefficients.aliased.copy()
    for child, parents in nesting.items():
        lost = np.zeros(design.width, dtype=bool)
        for part, span in design.spans.items():
            lost[span] = aliased[span] & (not {child, *parents}.isdisjoint(part.term))
        is_meant = (child,) not in design.order  # as in kind / school
        aliased &= ~lost
        if is_meant or lost.any():
            outer = " and ".join(design.factors[name].title for name in parents)
            cause = "the coefficients of cells that cannot exist are NaN"
            if not is_meant:
                some = listing([design.names[j] for j in np.flatnonzero(lost)])
                cause = f"the data cannot tell {some} apart from earlier columns (collinear: NaN)"
            yield Finding(
                "nested" if is_meant else "aliased",
                f"{design.factors[child].title} is nested in {outer}, so {cause}. Contrasts "
                "average over the cells that exist, and are unaffected.",
                warns=not is_meant,
                variable=child,
            )
    if aliased.any():
        names = [design.names[j] for j in np.flatnonzero(aliased)]
        yield Finding(
            "aliased",
            f"The data cannot tell {listing(names)} apart from earlier columns (collinear, or a "
            "cell without rows), so the coefficient is NaN. Drop the redundant term, or merge "
            "levels.",
        )
    for part, span in design.spans.items():
        if span.start == span.stop and part.term == part.variables == part.term[:1]:
            factor = design.factors[part.term[0]]
            yield Finding(
                "aliased",
                f"{factor.title} has the single level {listing(factor.levels)}, so it has no "
                "effect to estimate. Drop it from the formula.",
            )
    if solution.separated:
        yield Finding("separation", _separation(solution, design, is_robust))


def separation_causes(solution: Solution, design: Design) -> str:
    """Which cells or terms give their outcomes away."""
    family, coefficients = solution.regression.family, solution.coefficients
    outcomes = {-1: "no events" if family.is_binomial else "only zeros", 1: "only events"}
    causes = [
        f"{':'.join(design.factors[name].title for name in rule.factors)} has {words} in "
        + listing(_cell_names(design, rule, sign))
        for rule in solution.separated.rules
        if isinstance(rule, PureCells)
        for sign, words in outcomes.items()
        if (rule.signs == sign).any()
    ]
    limits = coefficients.own_limits
    if not all(isinstance(rule, PureCells) for rule in solution.separated.rules):
        terms = [
            ":".join(part.term)
            for part, span in design.spans.items()
            if part.term and limits[span].any()
        ]
        causes.append(f"some outcomes are predicted perfectly by {listing(dict.fromkeys(terms))}")
    if not design.variables:
        causes = ["every row has the same outcome"]
    return "; ".join(causes)


def _separation(solution: Solution, design: Design, is_robust: bool) -> str:
    family, coefficients = solution.regression.family, solution.coefficients
    names = [design.names[j] for j in np.flatnonzero(coefficients.own_limits)]
    shared = solution.covariance.shared
    has_firth = family.quasi_name and (not shared or shared.crossing.can_be_inverted)
    firth = ', or use method="firth"' if has_firth else ""
    tests = "with score tests and intervals in place of Wald's"
    first = solution.separated.rules[0]
    if isinstance(first, PureCells) and family.known_dispersion and len(first.signs) > 2:
        factor = ":".join(design.factors[name].title for name in first.factors)
        firth += f", or pool the levels with (1 | {factor})"
    if is_robust:
        tests, firth = "without a test, since separated rows leave vcov= no residuals", ""
    return (
        f"Separation: {separation_causes(solution, design)}. "
        f"No finite estimate exists for {listing(names)}; "
        f"the limit is reported, {tests}. "
        f"For finite estimates, merge levels or drop the term{firth}."
    )


def _cell_names(design: Design, rule: PureCells, sign: int) -> list[object]:
    cells, shape = np.flatnonzero(rule.signs == sign), list(rule.factors.values())
    codes = np.transpose(np.unravel_index(cells, shape, order="F")).tolist()
    levels = [design.factors[name].levels for name in rule.factors]
    labels = ([own[i] for own, i in zip(levels, cell, strict=True)] for cell in codes)
    return [":".join(map(str, cell)) if cell[1:] else cell[0] for cell in labels]
