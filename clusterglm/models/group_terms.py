"""Terms that learn groups from a model's own rows, such as `kmeans(a, b, k=3)`, or name some."""

import contextlib
import re
from dataclasses import replace

import numpy as np

from clusterglm.data import Data, Scope, Source
from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family
from clusterglm.formula import Factor, Formula, Recipe
from clusterglm.formula.expressions.expression import constant
from clusterglm.formula.expressions.namespace import Resolver
from clusterglm.formula.expressions.parser import parse_operand
from clusterglm.formula.lexer import call_parts, strip_factor_call, unquote
from clusterglm.formula.training import LearnedTerms
from clusterglm.formula.variables import define_variable
from clusterglm.groups import Groups
from clusterglm.groups.halving import ModelRows
from clusterglm.groups.inputs import Input, keep_apart
from clusterglm.groups.terms import METHODS, learn_term
from clusterglm.inference.estimators import CLUSTERS
from clusterglm.models.response_leakage import detect_response_leakage


def learn_groups(source: Source, scope: Scope, family: Family, draft: Recipe) -> LearnedTerms:
    """`draft` has the model's response, offsets and weights, and none of its terms yet."""
    factors, rows, trees = {}, None, []
    for text in draft.formula.every_variable:
        with draft.formula.pointing_at(text):
            if (named := get_named_groups(text, source, scope)) is not None:
                factors[text] = _named_groups(text, named, source, draft, family)
                continue
            if (call := _parse_group_call(text)) is None:
                _refuse_groups_in_expression(text, source, scope)
                continue
            method, inputs, arguments = call
            if not isinstance(source, Data):
                raise ClusterGLMError(
                    f"{method}() needs all rows at once, which Dask data does not allow. Learn the "
                    "groups on a sample, and add groups.assign(data) as a column."
                )
            options = {name: constant(argument, scope) for name, argument in arguments.items()}
            name = str(options.pop("name", "cluster"))
            rows = rows or _model_rows(draft, source, scope, family)
            groups = learn_term(method, inputs, options, source, scope, rows)
        factors[text] = Factor.of(name, groups, groups.levels)
        if method == "tree":
            trees.append(name)
        # Rows that were all learned from need not be scored again.
        labels = groups.labels.cat.codes.to_numpy()
        source.memo[name] = (
            labels if labels.min() >= 0 and name not in trees else groups.codes(source)
        )
    if not (trees and rows and isinstance(source, Data)):
        return LearnedTerms(factors)
    outcomes, spent = rows.remainder()
    for name in trees:
        source.memo[name] = np.where(spent, -1, source.memo[name])
    return LearnedTerms(factors, outcomes, int(spent.sum()))


def find_term_columns(
    formula: Formula, outcome: Recipe, data: Data, scope: Scope
) -> tuple[str, ...]:
    """Return the columns that the terms and offsets of `formula` read, in order of appearance.

    `outcome` has the response and weights, which a dot leaves out. A vector of the caller's is
    attached to `data` as a column.
    """
    reserved = {*outcome.response.columns, *(outcome.weights.columns if outcome.weights else ())}
    columns: list[str] = []
    for text in (*formula.every_variable, *formula.offsets):
        if (name := unquote(text)) in data:
            columns.append(name)
        elif (named := get_named_groups(text, data, scope)) is not None:
            columns += named.columns
        else:
            operands = [text]
            if call := _parse_group_call(text):
                operands = call[1]
                row_weights = call[2].get("row_weights", "").strip("'\"")
                columns += [row_weights] if row_weights in data else []
            for operand in operands:
                if operand == ".":
                    columns += [name for name in data.names if name not in reserved]
                    continue
                with contextlib.suppress(ValueError):  # The fit reports an invalid operand.
                    columns += Resolver(parse_operand(operand), data, scope).columns
    return tuple(name for name in dict.fromkeys(columns) if name in data)


def _parse_group_call(text: str) -> tuple[str, list[str], dict[str, str]] | None:
    """Return the method, inputs and options of a term that learns groups, or None."""
    return call_parts(text) if text.partition("(")[0] in METHODS else None


def get_named_groups(text: str, source: Source, scope: Scope) -> Groups | None:
    """Return the caller's groups that the variable `text` names, unless a column has that name."""
    name = strip_factor_call(text)
    named = scope.get(name)
    return named if isinstance(named, Groups) and name not in source else None


def _refuse_groups_in_expression(text: str, source: Source, scope: Scope) -> None:
    """Name the cause if the expression `text` fails and has named groups as an operand."""
    names = [x for x in re.findall(r"\w+", text) if get_named_groups(x, source, scope) is not None]
    if not names:
        return
    try:
        define_variable(text, source, scope)
    except ClusterGLMError as error:
        name = names[0]
        raise ClusterGLMError(
            f"{name} is learned groups, which a formula takes as a variable of its own, as in "
            f"{name} * x or (1 | {name}), and not inside {text}. For that, add "
            f"{name}.assign(data) as a column."
        ) from error


def _named_groups(
    name: str, groups: Groups, source: Source, draft: Recipe, family: Family
) -> Factor:
    """Groups that were learned already, as a factor that scores new rows too."""
    keep_apart(draft.response.name, draft.response.columns, tuple(map(Input, groups.variables)))
    if isinstance(source, Data):
        source.memo[name] = groups.codes(source, wary=True)
    has_leakage = detect_response_leakage(groups, source, draft, family)
    return replace(Factor.of(name, groups, groups.levels), has_leakage=has_leakage)


def _model_rows(draft: Recipe, data: Data, scope: Scope, family: Family) -> ModelRows:
    block, gaps = draft.read(data, draft.variables, outcomes=True)
    known = block.weigh(np.ones(block.size)) > 0
    for gap in gaps.values():
        known &= ~gap
    readers = [*draft.variables.values(), *draft.offsets, draft.weights]
    reserved = tuple(column for reader in readers if reader for column in reader.columns)
    columns = find_term_columns(draft.formula, draft, data, scope)
    clusters = block.values.get(CLUSTERS)
    return ModelRows(draft.response, family, block, known, clusters, reserved, columns)
