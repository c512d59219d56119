"""From a formula and data to a `Model`: learn, solve, estimate the covariance, check."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from clusterglm.checks import Findings
from clusterglm.data import Block, Scope, Source
from clusterglm.design.cells import existing_cells
from clusterglm.design.centring import constant_columns, far_covariates, is_far
from clusterglm.errors import ClusterGLMError
from clusterglm.formula import Factor, Formula, Training, column_factor, learn
from clusterglm.inference.estimators import CLUSTERS
from clusterglm.inference.nesting import find_nesting
from clusterglm.inference.outcomes import Outcomes, survey
from clusterglm.inference.sample import Sample
from clusterglm.models.deviances import Deviances
from clusterglm.models.findings import findings
from clusterglm.models.group_terms import learn_groups
from clusterglm.models.mixed.estimation import check_effect_counts, check_method, with_random_terms
from clusterglm.models.model import Method, Model
from clusterglm.solver.solution import Solution
from clusterglm.solver.solve import Solver


def from_formula(
    formula: str | Formula,
    source: Source,
    scope: Scope,
    method: Method,
    *,
    event: Any = None,
    weights: Any = None,
    clusters: Any = None,
) -> Model:
    extra = {}
    if clusters is not None:
        extra[CLUSTERS] = column_factor(CLUSTERS, clusters, source)
        method = replace(method, cluster=extra[CLUSTERS].name)
    training = learn(
        formula,
        source,
        scope,
        binomial=method.family.is_binomial,
        counts=method.family.is_for_counts,
        event=event,
        weights=weights,
        extra=extra,
        learn_groups=functools.partial(learn_groups, source, scope, method.family),
    )
    if existing := existing_cells(training.recipe.design, training.rows):
        training = replace(training, recipe=replace(training.recipe, existing=existing))
    return estimate(training, method)


def estimate(training: Training, method: Method) -> Model:
    if training.recipe.formula.random:
        check_method(method)
        check_effect_counts(training.recipe)
        return with_random_terms(fixed_terms(training, method), estimate)
    if method.nodes is not None or method.asymptotic:
        option = "asymptotic=" if method.asymptotic else "nodes="
        raise ClusterGLMError(
            f"{option} is for a model with a random term, such as (1 | g). Leave it out."
        )
    model = fixed_terms(training, method)
    return replace(model, checks=Findings(findings(model, model.deviances.solution)))


def fixed_terms(training: Training, method: Method) -> Model:
    """The fit without any random terms, and not yet checked."""
    recipe, family = training.recipe, method.family
    outcomes = survey(training.rows, family, recipe.response.name)
    solver, solution = _solved(training, method, outcomes)
    family = solution.regression.family  # with any parameter that was estimated
    coefficients, sample = solution.coefficients, Sample(training, family, solver)
    sample.outcomes = outcomes
    if solver.centre:
        values = coefficients.values.copy()
        values[constant_columns(recipe.design)] += solver.centre
        coefficients = replace(coefficients, values=values)
    return Model(
        recipe=recipe,
        family=family,
        coefficients=coefficients,
        estimator=method.estimator.of(solution, method.vcov, method.cluster),
        sample=sample,
        nobs=training.census.used,
        # Nested factors leave some column aliased, so other fits need no search.
        nesting=find_nesting(recipe.design, sample) if coefficients.aliased.any() else {},
        solution=solution,
        method=method,
        deviances=Deviances(training, solver, solution, outcomes),
    )


def _solved(training: Training, method: Method, outcomes: Outcomes) -> tuple[Solver, Solution]:
    """A linear model's response is centred if it is far from zero, as covariates are."""
    recipe, census, family = training.recipe, training.census, method.family
    far = far_covariates({name: np.concatenate(pieces) for name, pieces in census.samples.items()})

    def about(centre: float) -> tuple[Solver, Solution]:
        rows = training.rows.then(functools.partial(_centred, centre)) if centre else training.rows
        mean, has_offset = outcomes.mean - centre, bool(recipe.offsets)
        solver = Solver(rows, census.used, family, mean, far, has_offset, method.firth, centre)
        solver = solver.on_cells(recipe.design)
        return solver, solver.solve(recipe.design)

    low, high = min(outcomes.ends), max(outcomes.ends)
    if family.is_linear and is_far(low, high) and len(constant := constant_columns(recipe.design)):
        solver, solution = about((low + high) / 2)
        lost = solution.coefficients.aliased & (solution.estimate.inverse.lengths > 0)
        if not lost[constant].any():
            return solver, solution
    return about(0)


def _centred(centre: float, block: Block) -> Block:
    return replace(block, y=block.response - centre)


def refit(model: Model, formula: Formula, **variables: Factor) -> Model:
    """Other terms, or other codings, on the same encoded rows."""
    training = model.training("Refitting")
    recipe = replace(
        training.recipe,
        included=(),
        formula=formula,
        variables={**training.recipe.variables, **variables},
    )
    return estimate(replace(training, recipe=recipe), model.method)
