"""Running the checks on a mixed model."""

from collections.abc import Iterator

import numpy as np

from clusterglm.checks import Finding, mixed, spread
from clusterglm.checks.data import data_findings
from clusterglm.checks.design import design_findings
from clusterglm.design.cells import cell_totals
from clusterglm.formula import Design, Training
from clusterglm.models.findings import has_trials, level_sizes
from clusterglm.models.mixed.model import MixedModel
from clusterglm.solver.mixed.contextual import ContextualTest
from clusterglm.solver.mixed.fitting import MixedFit, pearson_sums
from clusterglm.solver.mixed.propagation import MAX_GATHERED_ROWS

_ALPHA = 0.002
_MIN_RELATIVE_DIFFERENCE = 0.2  # between two effects, as a share of the larger
_MIN_SHARE = 0.2  # or of the variation between groups, that their difference explains


def generate_findings(model: MixedModel, training: Training, fit: MixedFit) -> Iterator[Finding]:
    family = model.family
    yield from data_findings(training, *level_sizes(model))
    yield from design_findings(model.deviances.solution, model.design, False, model.nesting)
    if model.sample.outcomes.uncountable and family.is_for_counts:
        yield spread.non_integer(family, model.recipe.response.name)
    if family.shape.get("theta") == np.inf:
        yield spread.poisson_limit()
    yield from _check_variances(model, training)
    yield from _check_contextual_effects(model, fit)
    yield from _check_dispersion(model, fit)
    if fit.laplace_fallback == "too many rows":
        yield mixed.report_unchecked_laplace(MAX_GATHERED_ROWS)
    if fit.laplace_fallback == "flat likelihood":
        yield mixed.report_flat_likelihood()


def _check_variances(model: MixedModel, training: Training) -> Iterator[Finding]:
    random, confounded = model.random, model.confounded_variances
    if confounded.entries:
        labels = [entry.label for entry in confounded.entries]
        yield mixed.report_confounded_variances(labels, confounded.format_sums())
    for term in random.terms:
        if random.is_singular(term) and not confounded.get_mask(term).any():
            yield mixed.singular(term.group, term.effects.names, random.covariance(term))
    for group in {term.group.name: term.group for term in random.terms}.values():
        yield from mixed.few_groups(group)
        if not model.family.is_linear:
            weights, totals = cell_totals(training.rows, {group.name: len(group.levels)})
            yield from mixed.check_outcome_groups(group, totals, "events")
            if model.family.is_binomial:
                yield from mixed.check_outcome_groups(group, weights - totals, "non-events")


def _check_contextual_effects(model: MixedModel, fit: MixedFit) -> Iterator[Finding]:
    factor, coefficients = fit.solution.factor, model.coefficients
    kept = np.flatnonzero(~coefficients.aliased)
    terms = {x.grouping: x for x in model.random.terms if x.effects.has_constant}
    if not model.design.variables:
        return
    for grouping, term in terms.items():
        test = ContextualTest.from_scores(factor, fit.scores, fit.design, grouping, 0)
        findings = {}
        for effect in test.select_effects(model.dispersion, _ALPHA / len(terms)):
            within = coefficients.values[kept[effect.column]] + effect.within_shift
            between = within + effect.difference
            share = effect.statistic / model.dispersion / len(term.group.levels)
            relative = abs(effect.difference) / max(abs(within), abs(between))
            if relative > _MIN_RELATIVE_DIFFERENCE or share > _MIN_SHARE:
                name, is_alone = _name_column(model.design, kept[effect.column])
                effects = (within, between) if is_alone else None
                findings[name] = mixed.report_contextual_effect(term.group, name, effects)
        yield from findings.values()


def _name_column(design: Design, index: int) -> tuple[str, bool]:
    """Return what to call a column, and whether its coefficient has a meaning by itself.

    That of a spline, a power or an interaction has none, so its data columns are named instead.
    """
    part = next(part for part, span in design.spans.items() if span.start <= index < span.stop)
    sources = {
        term: {column for name in term for column in design.variables[name].columns}
        for term in design.order
    }
    own = sources[part.term]
    is_shared = any(own & columns for term, columns in sources.items() if term != part.term)
    if is_shared or any(design.numerics[name].width > 1 for name in design.numerics_of(part)):
        return " and ".join(sorted(own)), False
    return design.names[index], True


def _check_dispersion(model: MixedModel, fit: MixedFit) -> Iterator[Finding]:
    family, random = model.family, model.random
    is_counted = family.is_poisson and (not model.recipe.weights or model.sample.counts_people)
    if family.quasi_name and (is_counted or (family.is_binomial and has_trials(model))):
        pearson, excess = pearson_sums(fit.passes, random.solution.coefficients, is_counted)
        rows = model.sample.outcomes.weight if is_counted else model.nobs
        # The fewest that the effects could leave.
        df = rows - (model.nobs - model.df_residual) - random.variances.count
        if df > rows / 4 and spread.is_overdispersed(pearson, df, excess):
            yield mixed.overdispersion(family, pearson / df)
