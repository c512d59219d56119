"""What both kinds of fit do first: from a formula and a table to an objective and its folds."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from clusterglm.arguments import whole
from clusterglm.checks import Findings
from clusterglm.checks.data import data_findings
from clusterglm.data import Data, as_data, caller_scope
from clusterglm.errors import ClusterGLMError, listing, warn
from clusterglm.families import Family
from clusterglm.formula import Factor, Formula, Recipe, column_factor, parse
from clusterglm.formula.lexer import tokenize, unquote
from clusterglm.groups import Groups
from clusterglm.groups.people import People, size_in_words
from clusterglm.models.folds import deal_folds, sort_people
from clusterglm.models.group_terms import find_term_columns, learn_groups
from clusterglm.models.response_leakage import detect_response_leakage
from clusterglm.penalized import arguments
from clusterglm.penalized.crossval import LEAKAGE_NOTE, can_validate
from clusterglm.penalized.features import GROUPS, FeatureRows, learn_sample, limit_cells
from clusterglm.penalized.losses import Measure
from clusterglm.penalized.paths import Objective

FOLDS = "(folds)"


@dataclass
class Setup:
    formula: Formula  # before any groups in it were learned
    recipe: Recipe
    objective: Objective
    measure: Measure
    folds: ndarray
    groups: ndarray  # each row's position among the levels; all 0 without groups
    training: (
        FeatureRows | Data
    )  # the table itself if rows of weight zero are missing from the sample
    notes: list[str]
    rows: int  # of the table; the objective has more if they were split by outcome and fold
    has_leakage: bool  # some groups were learned from the response of these rows

    @property
    def extra_columns(self) -> tuple[str, ...]:
        """The columns behind the groups and any given folds."""
        variables = self.recipe.variables
        return tuple(
            c for key in (GROUPS, FOLDS) if key in variables for c in variables[key].columns
        )

    @property
    def description(self) -> str:
        """The lines under a summary's title."""
        size = size_in_words(self.objective.people(), self.rows)
        features, response = len(self.objective.penalty), self.recipe.response
        event = f"; the event is {response.outcomes[1]!r}" if response.outcomes else ""
        return (
            f"{size}, {features:,} feature{'s' * (features > 1)}, "
            f"{len(np.unique(self.folds))} folds; {_in_words(self.objective.family)}{event}"
        )

    def caution(self, message: str) -> None:
        """Warn now, and say it again in every summary."""
        warn(message)
        self.notes.append(message)


def prepare(
    formula: str | Formula,
    data: Any,
    family: Family,
    *,
    measure: str | None,
    folds: Any,
    weights: Any,
    event: Any,
    seed: int,
    penalty_factor: Any,
    l1_ratio: float = 1.0,
    grouping: Factor | None = None,
) -> Setup:
    chosen_measure = Measure.of("deviance" if measure is None else measure, family)
    seed, data = whole("seed", seed, least=0), as_data(data)
    extra = {GROUPS: grouping} if grouping else {}
    if isinstance(folds, str) or np.ndim(folds) > 0:
        extra[FOLDS] = column_factor(FOLDS, folds, data)
    reserved = {factor.column for factor in extra.values()}
    if isinstance(weights, str):
        reserved.add(weights)
    if not isinstance(formula, Formula):
        formula = without_columns(parse(formula, data), reserved)
    _refuse_trees(formula)
    scope = caller_scope()
    recipe, sample, training = learn_sample(
        formula,
        data,
        scope,
        extra,
        learn_groups=functools.partial(learn_groups, data, scope, family),
        binomial=family.is_binomial,
        counts=family.is_for_counts,
        event=event,
        weights=weights,
    )
    block, name = sample.block, recipe.response.name
    if grouping and (shared := set(grouping.columns) & set(recipe.response.columns)):
        raise ClusterGLMError(
            f"The groups are made from {listing(shared)}, which is the response. New rows would "
            "need their outcome to be predicted. Make the groups from other columns."
        )
    family.check_response(name, block.response.min(), block.response.max())
    arguments.check_response_varies(family, name, block.response, sample.offset)
    penalty = arguments.penalties(penalty_factor, recipe)

    columns = {*find_term_columns(formula, recipe, data, scope)}
    columns.update(*(factor.columns for factor in extra.values()))
    people = sort_people(block, family, data, sample.indices, columns)
    # The path is solved on sorted rows too: rounding decides among collinear features.
    people_rows, order = pd.factorize(people.rows)
    sample, people = sample.reorder(order), replace(people, rows=people_rows)
    block, y = sample.block, np.array(sample.block.response)
    objective = Objective(family, sample.x, y, sample.weights, sample.offset, penalty, l1_ratio)

    groups = block.values.get(GROUPS, np.zeros(len(y), dtype=int))
    if FOLDS in block.values:
        labels = block.values[FOLDS][people.rows]
    else:
        people, labels = deal_folds(people, family, folds, seed, groups)
    rows, groups = people.rows, groups[people.rows]
    if people.divisible:
        objective = _of_people(objective, people)
    if grouping and objective.places is not None:  # In pretraining, each part has its own offset.
        limit_cells(len(rows), len(objective.x))
        objective = objective.take(np.arange(len(rows)))
    require_folds(objective, labels, name)
    findings = Findings(x for x in data_findings(training) if x.kind != "leakage")
    findings.warn()
    notes = [finding.message for finding in findings]
    kept = sample if block.size + training.census.incomplete == len(data) else data
    groups_source = grouping.source if grouping else None
    has_leakage = bool(recipe.leaked_factors) or (
        isinstance(groups_source, Groups)
        and detect_response_leakage(groups_source, data, recipe, family)
    )
    fields = objective, chosen_measure, labels, groups, kept, notes, block.size, has_leakage
    setup = Setup(formula, recipe, *fields)
    if has_leakage:
        setup.caution(LEAKAGE_NOTE)
    return setup


def _of_people(objective: Objective, people: People) -> Objective:
    """The same objective, with each row of the table split into its sets of people."""
    return replace(
        objective,
        y=people.y,
        weights=people.weights,
        offset=objective.offset[people.rows],
        counts=people.counts,
        places=people.rows,
    )


def _refuse_trees(formula: Formula) -> None:
    if "tree(" in formula.text and any(text.startswith("tree(") for text in formula.variables):
        raise ClusterGLMError(
            "A lasso's formula cannot hold tree(), which needs rows of its own. Grow it on other "
            "rows with cg.tree, then name it in the formula or give it to pretrained_lasso."
        )


def without_columns(formula: Formula, reserved: Collection[str | None]) -> Formula:
    """Keep the columns of folds, groups or weights out of a `.`."""
    if "." not in formula.text or not reserved:
        return formula
    unasked = set(reserved) - {unquote(token.text) for token in tokenize(formula.text)}
    terms, written = (
        tuple(term for term in some if unasked.isdisjoint(map(unquote, term)))
        for some in (formula.terms, formula.written)
    )
    return replace(formula, terms=terms, written=written)


def require_folds(objective: Objective, folds: ndarray, response: str) -> None:
    if len(np.unique(folds)) < 2:
        raise ClusterGLMError("All rows are in one fold. Give folds two or more different values.")
    if not can_validate(objective, folds):
        raise ClusterGLMError(
            f"Once a fold is held out, {response} has only one outcome left to learn from. Each "
            "outcome needs rows in at least two folds: change the folds, or use more rows."
        )


def _in_words(family: Family) -> str:
    power = f", power {family.parameters['power']:g}" if "power" in family.parameters else ""
    return f"{family.name} family{power}" + f", {family.link.name} link" * (family.name == "gamma")
