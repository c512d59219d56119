"""Learning a recipe from the training rows, and encoding those rows for the solver.

Variables learn from every row first, as in R. Then incomplete rows go, and then the levels that
this leaves without rows.
"""

import functools
import operator
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clusterglm.data.rows import Block, Rows
from clusterglm.data.sources import Data, PartitionedData, Scope, Source
from clusterglm.errors import ClusterGLMError, listing
from clusterglm.formula import lexer, operands
from clusterglm.formula.census import Census, take_census
from clusterglm.formula.expressions.expression import Expression
from clusterglm.formula.recipe import WEIGHTS, Recipe
from clusterglm.formula.response import Response
from clusterglm.formula.terms import Formula, parse
from clusterglm.formula.variables import Factor, Numeric, Variable, define_variable


class LearnedTerms(NamedTuple):
    """The factors of the terms that learn groups, by their text.

    If a tree took some people, `outcomes` are every row's without them, and `held_back` rows have
    nobody left. Those rows' codes are missing.
    """

    factors: Mapping[str, Factor]
    outcomes: Block | None = None
    held_back: int = 0


# It is given a recipe that has the response, offsets and weights, but not yet the terms' variables.
GroupLearner = Callable[[Recipe], LearnedTerms]


@dataclass(frozen=True)
class Training:
    """`rows` are the complete rows with positive weight. In memory, `used` marks them."""

    recipe: Recipe
    rows: Rows
    census: Census
    source: Source
    used: np.ndarray | None = None
    unsettled: Recipe | None = None  # with every level, as partitions are read
    held_back: int = 0  # rows that went whole to grow a tree

    def total_used(self, function: Callable[[Data, np.ndarray | None], Any]) -> Any:
        """Add up a function of the data and a mask of its used rows (None if all are)."""
        if isinstance(self.source, Data):
            return function(self.source, self.used)
        recipe = self.unsettled
        assert recipe
        parts = self.source.partitions(_columns_read(recipe))
        return parts.total(lambda data: function(data, _usable_rows(recipe, data)[2]))


def learn(
    text: str | Formula,
    source: Source,
    scope: Scope,
    *,
    binomial: bool = False,
    counts: bool = False,
    event: Any = None,
    weights: Any = None,
    extra: Mapping[str, Variable] | None = None,
    learn_groups: GroupLearner | None = None,
) -> Training:
    """Learn a formula. `extra` variables are no terms, but are encoded and must be complete too.

    If the response `counts` events, whole weights and trials say how many people a row stands for.
    """
    formula = text if isinstance(text, Formula) else parse(text, source)
    if formula.response is None:
        raise ClusterGLMError(f"The formula {formula.text!r} needs a response before the ~.")
    if isinstance(source, Data) and not len(source):
        raise ClusterGLMError("The data has no rows. Check the filter or file it came from.")
    with formula.pointing_at(formula.response):
        response = Response.learn(formula.response, source, scope, binomial, event)
    offsets = []
    for name in formula.offsets:
        with formula.pointing_at(name):
            offsets.append(_numeric(name, source, scope))
    variables = dict(extra or {})
    draft = Recipe(formula, response, dict(variables), tuple(offsets), _weights(weights, source))
    learned = learn_groups(draft) if learn_groups else LearnedTerms({})
    people = functools.partial(_people, draft, binomial) if counts else None
    for name in formula.every_variable:
        with formula.pointing_at(name):
            variables[name] = learned.factors.get(name) or define_variable(
                name, source, scope, people
            )
    for term in formula.random:
        group = variables[term.group]
        if not isinstance(group, Factor):
            raise ClusterGLMError(
                f"{term.title} is numbers. To group by it, write factor({term.title})."
            )
        if term.group.startswith("interaction(") and not group.is_learned:
            variables[term.group] = replace(group, name=term.title)
    for name in formula.removed:  # a misspelt name would leave the real one in the model
        with formula.pointing_at(name):
            Expression.learn(name, source, scope)
    formula, variables = _under_own_names(formula, variables)
    recipe = replace(draft, formula=formula, variables=variables)
    if isinstance(source, Data):
        return _in_memory(recipe, source, learned)
    return _by_partition(recipe, source)


def _people(draft: Recipe, binomial: bool, data: Data) -> np.ndarray | None:
    """None if the weights are not whole, or are the exposures of rates."""
    block, _ = draft.read(data, {}, outcomes=True)
    weights = np.nan_to_num(block.weigh(np.ones(block.size)))
    are_rates = not binomial and np.any(block.response % 1 > 0)
    return None if are_rates or np.any(weights % 1) else weights


def _in_memory(recipe: Recipe, data: Data, learned: LearnedTerms) -> Training:
    block, gaps, used = _usable_rows(recipe, data)
    if learned.outcomes is not None:
        block = replace(
            learned.outcomes[slice(None) if used is None else used], values=block.values
        )
    census = take_census(recipe, data, block, gaps)
    settled, tables = _settle(recipe, census, data)
    data.memo.clear()
    rows, census = _recode(tables, block), census.without_empty_levels()
    return Training(settled, rows, census, data, used, held_back=learned.held_back)


def _by_partition(recipe: Recipe, source: PartitionedData) -> Training:
    parts = source.partitions(_columns_read(recipe))
    census = parts.total(lambda data: take_census(recipe, data, *_usable_rows(recipe, data)[:2]))
    settled, tables = _settle(recipe, census, source.sample)
    rows = parts.then(functools.partial(_usable_rows, recipe)).then(operator.itemgetter(0))
    rows = rows.then(functools.partial(_recode, tables))
    return Training(settled, rows, census.without_empty_levels(), source, unsettled=recipe)


def _columns_read(recipe: Recipe) -> set[str]:
    readers = [recipe.response, *recipe.variables.values(), *recipe.offsets, recipe.weights]
    return {column for reader in readers if reader for column in reader.columns}


def column_factor(argument: str, column: Any, source: Source) -> Factor:
    """A column, or one value per row, as a factor: folds, or the clusters of a covariance."""
    expression = _column(argument, column, source)
    return Factor.of(expression.columns[0], expression, operands.levels_of(expression, source))


def _column(argument: str, column: Any, source: Source) -> Expression:
    if np.ndim(column) > 0:
        if not isinstance(source, Data):
            raise ClusterGLMError(f"With Dask data, {argument} must be the name of a column.")
        source.attach(argument, column)
        column = argument
    return Expression.learn(lexer.quote(str(column)), source, {})


def _weights(weights: Any, source: Source) -> Numeric | None:
    if weights is None:
        return None
    expression = _column(WEIGHTS, weights, source)
    return Numeric(expression.columns[0], expression)


def _numeric(text: str, source: Source, scope: Scope) -> Numeric:
    variable = define_variable(text, source, scope)
    if not isinstance(variable, Numeric) or variable.width > 1:
        raise ClusterGLMError(f"{text} must be one column of numbers.")
    return variable


def _under_own_names(
    formula: Formula, variables: dict[str, Variable]
) -> tuple[Formula, dict[str, Variable]]:
    """Learned groups go by their name, `cluster`, rather than by the call that made them."""
    renamed = {
        text: variables[text].name
        for text in formula.every_variable
        if variables[text].name != text
    }
    if not renamed:
        return formula, variables
    names = Counter(renamed.get(text, text) for text in variables)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise ClusterGLMError(
            f"Two variables would be called {listing(repeated)}. Give the learned groups another "
            'name, as in kmeans(a, b, k=3, name="segment").'
        )
    terms, written = (
        tuple(tuple(renamed.get(text, text) for text in term) for term in some)
        for some in (formula.terms, formula.written)
    )
    variables = {renamed.get(text, text): variable for text, variable in variables.items()}
    calls = tuple((name, text) for text, name in renamed.items())
    random = tuple(
        each._replace(
            group=renamed.get(each.group, each.group),
            title=renamed.get(each.group, each.title),
            terms=tuple(tuple(renamed.get(text, text) for text in term) for term in each.terms),
        )
        for each in formula.random
    )
    return replace(formula, terms=terms, written=written, calls=calls, random=random), variables


def _usable_rows(
    recipe: Recipe, data: Data
) -> tuple[Block, dict[str, np.ndarray], np.ndarray | None]:
    """The rows to fit, where each variable is missing, and a mask of the rows (None if all)."""
    block, gaps = recipe.read(data, recipe.variables, outcomes=True)
    unused = list(gaps.values())
    if block.weights is not None and not block.weights.all():
        unused.append(block.weights == 0)
    used = ~functools.reduce(np.logical_or, unused) if unused else None
    return block if used is None else block[used], gaps, used


def _settle(recipe: Recipe, census: Census, sample: Data) -> tuple[Recipe, dict[str, np.ndarray]]:
    """Drop the levels without rows. Also returns tables from the old codes to the new."""
    if census.used == 0:
        cause = ", ".join(f"{name} in {n:,}" for name, n in census.missing.most_common(6))
        remedy = f"Values are missing: {cause}. Drop the variable that is mostly missing."
        remedy = remedy if cause else "Give some rows a positive weight."
        raise ClusterGLMError(f"None of the {census.rows:,} rows can be used. {remedy}")
    variables, tables = dict(recipe.variables), {}
    for key, old in recipe.variables.items():
        if isinstance(old, Factor):
            variables[key] = new = old.settled(census.counts[key], sample)
            if len(new.levels) < len(old.levels):
                tables[key] = new.positions(old.levels)
    return replace(recipe, variables=variables), tables


def _recode(tables: dict[str, np.ndarray], block: Block) -> Block:
    recoded = {key: table[block.values[key]] for key, table in tables.items()}
    return replace(block, values=block.values | recoded)
