"""Likelihood-ratio tests between nested models, of which some have random terms."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from clusterglm.errors import ClusterGLMError
from clusterglm.formula import Formula
from clusterglm.models.anova_tables import TermTests
from clusterglm.models.estimation import estimate
from clusterglm.models.mixed.model import MixedModel
from clusterglm.models.model import Model
from clusterglm.report.columns import blank_where
from clusterglm.solver.mixed.generalised import Integration
from clusterglm.solver.mixed.laplace import Laplace
from clusterglm.solver.mixed.propagation import ExpectationPropagation
from clusterglm.solver.mixed.quadrature import Quadrature


def likelihood_ratios(models: list[Model]) -> TermTests:
    """The fixed terms and rows are known to be nested, in this order."""
    mixed = [model for model in models if isinstance(model, MixedModel)]
    notes = ["Each model is tested against the one above it. Likelihood-ratio χ² tests."]
    if any(model.is_reml for model in mixed):
        notes.append("REML fits were refitted by maximum likelihood, so that they compare.")
    integration = _choose_integration(mixed)
    models = [_comparable(model, integration) for model in models]
    if any(_needs_other_integration(x, integration) for x in models if isinstance(x, MixedModel)):
        integration = Integration(ExpectationPropagation.name)  # quadrature did not suit them all
        models = [_comparable(model, integration) for model in models]
    if any(_needs_other_integration(model, integration) for model in mixed):
        notes.append(f"All fits were integrated by {integration.name}, so that they compare.")

    log_likelihood = np.array([model.deviances.log_likelihood for model in models])
    parameters = np.array([model.parameters for model in models])
    statistic, df = 2 * np.diff(log_likelihood).clip(0), np.diff(parameters)
    if leakage_notes := [model.leakage_note for model in models if model.leakage_note]:
        statistic = np.full(len(df), np.nan)
        notes.append(leakage_notes[-1])
    # Of a variance that is confounded, only a sum or a difference is tested, which has no bound.
    on_edge = np.array(
        [
            _adds_a_variance(a.recipe.formula, b.recipe.formula)
            and _count_null_directions(b) <= _count_null_directions(a)
            for a, b in itertools.pairwise(models)
        ]
    )
    p_value = special.chdtrc(np.where(df > 0, df, np.nan), statistic)
    fewer = np.where(df > 1, special.chdtrc(np.maximum(df - 1, 1), statistic), statistic < 1e-6)
    if on_edge.any():
        notes.append(
            "A variance cannot be below zero, so where one is tested the p-value is the mean of "
            "those on df and df − 1. That errs on the safe side if several are."
        )
    tests = {
        "df": df,
        "statistic": statistic,
        "p_value": np.where(on_edge, (p_value + fewer) / 2, p_value),
    }
    columns = {
        "term": [model.recipe.formula.text for model in models],
        "parameters": parameters,
        "log_likelihood": log_likelihood,
        "aic": 2 * (parameters - log_likelihood),
    }
    frame = pd.DataFrame(columns | {name: np.append(np.nan, x) for name, x in tests.items()})
    blanks = {name: blank_where(frame[name], frame.index == 0) for name in tests}
    exact = {name: frame[name].map("{:.2f}".format) for name in ("log_likelihood", "aic")}
    shown = frame.assign(**blanks, **exact).rename(columns={"term": "model", "statistic": "χ²"})
    return TermTests("Comparison of nested models", frame, notes, shown, "nested", *models)


def _choose_integration(models: list[MixedModel]) -> Integration:
    """One method for all, since the error of each differs and would enter the test."""
    solutions = [model.random.solution for model in models]
    names = {solution.integration for solution in solutions}
    if names <= {"exact", Laplace.name}:
        return Integration(names.pop())
    if any(model.method.nodes == 1 and len(model.random.variances.start) > 1 for model in models):
        return Integration(Laplace.name)
    if all(len(model.random.variances.start) == 1 for model in models):
        return Integration(Quadrature.name, max(x.node_counts[0] for x in solutions))
    if ExpectationPropagation.name in names:
        return Integration(ExpectationPropagation.name)
    return Integration(Quadrature.name)


def _count_null_directions(model: Model) -> int:
    return len(model.random.null_directions) if isinstance(model, MixedModel) else 0


def _needs_other_integration(model: MixedModel, integration: Integration) -> bool:
    solution = model.random.solution
    has_other_nodes = integration.node_count not in (None, *solution.node_counts)
    return solution.integration != integration.name or has_other_nodes


def _comparable(model: Model, integration: Integration) -> Model:
    if not isinstance(model, MixedModel):
        return model
    if not (model.is_reml or _needs_other_integration(model, integration)):
        return model
    name, nodes = integration
    method = replace(model.method, reml=False, integration=name, nodes=nodes)
    return estimate(replace(model.training("anova()"), recipe=model.recipe), method)


def _adds_a_variance(small: Formula, big: Formula) -> bool:
    inner, outer = (
        [
            (x.title, {*map(frozenset, x.terms), *[frozenset()] * x.intercept})
            for x in formula.random
        ]
        for formula in (small, big)
    )
    if not all(any(g == h and effects <= others for h, others in outer) for g, effects in inner):
        raise ClusterGLMError(
            f"The random terms of {small.text} are not among those of {big.text}, so no such test "
            "applies. Compare their AIC, or use cg.cross_validate."
        )
    return sum(len(effects) for _, effects in inner) < sum(len(effects) for _, effects in outer)
