"""Which checks a fit gets, and what each needs from its rows."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from clusterglm.checks import Finding, goodness, spread
from clusterglm.checks.data import data_findings
from clusterglm.checks.design import design_findings
from clusterglm.design.columns import Term
from clusterglm.errors import ClusterGLMError
from clusterglm.models.model import Model
from clusterglm.solver import sandwich
from clusterglm.solver.solution import Solution

_MOST_CELLS_SEARCHED = 2_000
_MOST_TERMS_TRIED = 20


def findings(model: Model, solution: Solution) -> Iterator[Finding]:
    family, estimator, outcomes = model.family, model.estimator, model.sample.outcomes
    training = model.training("Checking")
    yield from data_findings(training, *level_sizes(model))
    yield from design_findings(solution, model.design, estimator.is_robust, model.nesting)
    if outcomes.uncountable and family.is_for_counts and family.known_dispersion:
        yield spread.non_integer(family, model.recipe.response.name)
    if family.shape.get("theta") == np.inf:
        yield spread.poisson_limit()
    if estimator.cluster and estimator.has_one_df:
        yield from spread.few_clusters(estimator.cluster, int(estimator.df) + 1, family.is_linear)
    is_blind = estimator.covariance.is_blind_to(model.coefficients.unshift)
    if np.any(is_blind):
        columns = np.flatnonzero(is_blind & ~model.coefficients.aliased)
        yield spread.lonely([model.design.names[j] for j in columns], estimator.cluster)
    # A centred response still has the rounding of its own size.
    rounding = 1e-26 * solution.estimate.size
    rounding += (2e-16 * model.deviances.solver.centre) ** 2 * outcomes.weight
    if not family.known_dispersion and not solution.residuals.pearson > rounding:
        message = "The model fits every row exactly, so its standard errors and tests mean nothing."
        yield Finding("perfect_fit", f"{message} Drop terms, or check the response.", warns=False)
    elif estimator.is_robust:
        return
    elif family.is_linear:
        for name, factor in model.design.factors.items():
            yield from spread.unequal_variance(
                factor,
                training.census.counts[name],
                solution.residuals.by_level[name],
                functools.partial(_fourth_powers, solution, name),
                model.df_residual,
                tests=len(model.design.factors),
            )
    elif family.quasi_name:
        has_spread = not family.is_binomial or has_trials(model)
        found = list(_overdispersion(model, solution)) if has_spread else []
        yield from found or _poor_fit(model)


def _poor_fit(model: Model) -> Iterator[Finding]:
    if (fit := model.deviances.goodness) and goodness.is_poor(fit):
        yield goodness.poor_fit(
            fit, ":".join(_missing_term(model, fit.df + model.coefficients.rank))
        )


def has_trials(model: Model) -> bool:
    outcomes = model.sample.outcomes
    return (
        bool(outcomes.fractional or model.recipe.response.counts) and outcomes.weight != model.nobs
    )


def level_sizes(model: Model) -> tuple[dict[str, np.ndarray] | None, str]:
    """What each level's estimate rests on, in a unit that aggregating the rows does not change."""
    sample, factors = model.sample, model.design.factors
    if model.family.is_poisson and not sample.outcomes.uncountable:
        return {name: sample.cells(name).total.round() for name in factors}, "events"
    if sample.outcomes.weight != model.nobs and sample.counts_people:
        return {name: sample.cells(name).n for name in factors}, "observations"
    return None, "rows"


def _fourth_powers(solution: Solution, name: str) -> np.ndarray:
    levels = solution.coefficients.layout.design.level_counts((name,))
    return solution.residual_sums(levels, power=4).by_level[name]


def _overdispersion(model: Model, solution: Solution) -> Iterator[Finding]:
    sums, family = solution.residuals, model.family
    is_repeated = bool(model.recipe.weights) and model.sample.counts_people
    is_repeated &= model.recipe.response.counts or not family.is_binomial
    rows = sums.frequency if is_repeated else sums.rows
    df = rows - (sums.rows - solution.df_spread)
    excess = sums.repeated_excess if is_repeated else sums.excess_variance
    if spread.is_overdispersed(sums.pearson, df, excess):
        robust = sandwich.inflation(solution, is_repeated) * rows / df
        if robust > spread.DISPERSION_RATIO:
            missing = ":".join(_missing_term(model, model.nobs))
            yield spread.overdispersion(family, sums.pearson / df, robust, missing, is_repeated)


def _missing_term(model: Model, rows: int) -> Term:
    """In a table with a row for each cell, the absent interaction that explains most, if any."""
    design, terms = model.design, model.recipe.formula.terms
    cells = math.prod(len(factor.levels) for factor in design.factors.values())
    if len(design.factors) < len(design.variables) or rows > min(cells, _MOST_CELLS_SEARCHED):
        return ()
    present = set(map(frozenset, terms))
    wider = dict.fromkeys(frozenset([*term, name]) for term in terms for name in design.factors)
    absent = [
        tuple(name for name in design.factors if name in names)
        for names in wider
        if names not in present and all(names - {name} in present for name in names)
    ]
    gains: dict[Term, float] = {(): 0.0}
    for term in itertools.islice(sorted(absent, key=len), _MOST_TERMS_TRIED):
        try:
            deviance, rank = model.deviances.of_terms([*terms, term])
        except ClusterGLMError:
            continue
        added = rank - model.coefficients.rank
        gains[term] = model.deviances.residual - deviance - 2 * added  # the fall in AIC
    as_written = dict(model.recipe.formula.calls)
    return tuple(as_written.get(name, name) for name in max(gains, key=gains.__getitem__))
