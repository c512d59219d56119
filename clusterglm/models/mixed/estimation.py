"""From a fit of the fixed terms alone to the mixed model, with its refusals and its findings."""

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from clusterglm.arguments import whole
from clusterglm.checks import Findings
from clusterglm.checks.design import separation_causes
from clusterglm.design.cells import cell_totals
from clusterglm.design.columns import Term
from clusterglm.errors import ClusterGLMError
from clusterglm.formula import Recipe, Training
from clusterglm.inference.sample import Sample
from clusterglm.models.deviances import Deviances
from clusterglm.models.mixed.effects import PlacedTerm, RandomPart, arrange
from clusterglm.models.mixed.findings import generate_findings
from clusterglm.models.mixed.model import MixedModel, fixed_estimator
from clusterglm.models.model import Method, Model
from clusterglm.solver.mixed.fitting import MixedFit, MixedSolution, Unidentified, fit_mixed
from clusterglm.solver.mixed.generalised import Integration
from clusterglm.solver.mixed.integrator import NODE_COUNTS
from clusterglm.solver.mixed.quadrature import Quadrature

_LINKS = ("logit", "probit", "cloglog", "log")
MAX_EFFECTS, _FEW_EFFECTS = 20, 10  # for each level of a factor


class MixedDeviances(Deviances):
    """A deviance here is −2 log likelihood. Refits are never by REML, so that they compare."""

    def __init__(
        self, plain: Deviances, log_likelihood: float, refit: Callable[[list[Term]], Model]
    ) -> None:
        vars(self).update(vars(plain))
        self.log_likelihood, self.residual = log_likelihood, -2 * log_likelihood
        self.null, self.goodness, self._refit = np.nan, None, refit

    def log_likelihood_at(self, deviance: float) -> float:
        return -deviance / 2

    def of_terms(self, terms: list[Term]) -> tuple[float, int]:
        model = self._refit(terms)
        return model.deviances.residual, model.coefficients.rank


def check_method(method: Method) -> None:
    family = method.family
    if method.vcov or method.firth:
        raise ClusterGLMError(
            "Random terms already allow for their groups, and do not go with "
            f"{method.estimator.option}. Leave out one or the other."
        )
    is_count = family.known_dispersion and family.can_separate and family.link.name in _LINKS
    if not (family.is_linear or is_count) or (family.is_binomial and family.link.name == "log"):
        raise ClusterGLMError(
            f"Random terms do not go with the {family.name} family and {family.link.name} link. "
            "They are for lm; the binomial with a logit, probit or cloglog link; and the poisson "
            "and negative_binomial with a log link."
        )


def with_random_terms(plain: Model, estimate: Callable[[Training, Method], Model]) -> MixedModel:
    """`plain` is the fit of the fixed terms, and `estimate` makes such a model from the start."""
    training, method, solver = plain.training("This"), plain.method, plain.deviances.solver
    random, fit = solve_random(plain)
    values = plain.coefficients.values - plain.deviances.solution.coefficients.values  # any centre
    values[~plain.coefficients.aliased] += random.solution.coefficients[random.variances.count :]
    coefficients, family = replace(plain.coefficients, values=values), fit.passes.family

    every = replace(training.recipe, included=tuple(range(len(random.terms))))
    sample = Sample(replace(training, recipe=every), family, replace(solver, cells=None))
    sample.outcomes = plain.sample.outcomes
    log_likelihood = training.rows.total(family.constant, 2**20) - random.solution.deviance / 2
    alike = replace(match_integration(method, random.solution), reml=False)
    df = np.inf if method.asymptotic else plain.df_residual
    fields: dict[str, Any] = vars(plain) | {
        "family": family,
        "coefficients": coefficients,
        "estimator": fixed_estimator(random, coefficients, family, df),
        "sample": sample,
        "solution": None,
        "deviances": MixedDeviances(
            plain.deviances,
            log_likelihood,
            functools.partial(_with_terms, estimate, training, alike),
        ),
    }
    model = MixedModel(**fields)
    return replace(model, checks=Findings(generate_findings(model, training, fit)))


def match_integration(method: Method, solution: MixedSolution) -> Method:
    """`method`, set to integrate over the random effects as `solution` did."""
    if method.family.is_linear:
        return method
    is_scalar = len(solution.node_counts) == 1 and solution.integration == Quadrature.name
    nodes = solution.node_counts[0] if is_scalar else method.nodes
    return replace(method, integration=solution.integration, nodes=nodes)


def solve_random(plain: Model) -> tuple[RandomPart, MixedFit]:
    solution, method = plain.deviances.solution, plain.method
    if solution.separated:
        raise ClusterGLMError(
            f"Separation: {separation_causes(solution, plain.design)}. So a fixed effect has no "
            "finite estimate. Make that factor random instead, as in (1 | factor), or merge its "
            "levels or drop the term."
        )
    if not plain.coefficients.rank:
        raise ClusterGLMError("Random effects vary about fixed ones. Add an intercept or a term.")
    shifts = {name: middle for name, (middle, _) in plain.deviances.solver.far.items()}
    groupings, placed = arrange(plain.recipe, shifts)
    for term in placed:
        _check_groups(plain, term, groupings[term.grouping].size)
    if method.nodes is not None:
        _check_nodes(method)
    integration = Integration(method.integration, method.nodes)
    try:
        fit = fit_mixed(solution, groupings, method.reml and plain.family.is_linear, integration)
    except Unidentified as error:
        term = placed[error.term]
        raise ClusterGLMError(
            f"The data cannot tell how {' and '.join(term.effects.names)} varies by "
            f"{term.group.title}: the fixed terms already fit that, or the columns are collinear. "
            f"Make {term.group.title} either fixed or random."
        ) from None
    return RandomPart(fit.solution, placed, shifts), fit


def _check_groups(plain: Model, term: PlacedTerm, effects: int) -> None:
    title, levels = term.group.title, len(term.group.levels)
    if levels < 2:
        raise ClusterGLMError(
            f"{title} has a single level, so nothing varies by it. Drop its term."
        )
    if plain.family.is_linear and levels * effects >= plain.nobs:
        raise ClusterGLMError(
            f"{title} has {levels * effects:,} random effects for {plain.nobs:,} rows, so their "
            "variance cannot be told from the residual's. Drop that term, or a slope in it."
        )
    if plain.family.is_binomial:
        weight, total = cell_totals(plain.training("This").rows, {term.group.name: levels})
        if effects > 1 and levels * effects >= max(weight.sum(), plain.nobs):
            raise ClusterGLMError(
                f"{title} has {levels * effects:,} random effects for {weight.sum():,.0f} binary "
                "outcomes, so their variances cannot be told from the scale of the link. Drop a "
                "slope from its term."
            )
        if () in term.effects.order and np.all((total == 0) | (total == weight)):
            raise ClusterGLMError(
                f"Within every level of {title} the outcome never changes, so its variance has no "
                f"finite estimate. Fit one row for each {title}, without the random term."
            )


def check_effect_counts(recipe: Recipe) -> None:
    """Refuse a factor with too many effects, before any work that grows with their number."""
    counts: Counter[str] = Counter()
    for index in range(len(recipe.formula.random)):
        effects, group = recipe.random_term(index)
        counts[group.name] += effects.width
        count, level_count = counts[group.name], len(group.levels)
        if count <= min(max(level_count, _FEW_EFFECTS), MAX_EFFECTS):
            continue
        remedy = "Use fewer effects."
        if effects.factors:
            factor = max(effects.factors.values(), key=lambda x: len(x.levels)).title
            remedy = (
                f"The grouping factor goes after the bar: did you mean (1 | {factor}) or "
                f"({group.title} | {factor})? For effects of {factor} within {group.title} that "
                f"share one variance, write (1 | {group.title}:{factor})."
            )
        raise ClusterGLMError(
            f"Each of the {level_count:,} levels of {group.title} would have {count:,} random "
            f"effects, which is too many to estimate. The limit is {MAX_EFFECTS}, and above "
            f"{_FEW_EFFECTS} there must be as many levels as effects. {remedy}"
        )


def _check_nodes(method: Method) -> None:
    whole("nodes", method.nodes, 1, NODE_COUNTS[-1])
    if method.family.is_linear:
        raise ClusterGLMError(
            "nodes= is for a generalised model. A linear one needs no quadrature, so leave it out."
        )


def _with_terms(
    estimate: Callable[[Training, Method], Model],
    training: Training,
    method: Method,
    terms: list[Term],
) -> Model:
    recipe = training.recipe
    formula = recipe.formula.with_terms(terms, recipe.design.has_constant)
    return estimate(replace(training, recipe=replace(recipe, formula=formula)), method)
