"""Text and data in; out, a recipe that is learned once and replayed on any rows.

A formula has two languages. `terms` expands the one between the plus signs, `a * b - 1`.
`expressions` has the one inside them, `log(x + 1)`. Both read the tokens of `lexer`.
"""

from clusterglm.formula.design import Design
from clusterglm.formula.recipe import Recipe
from clusterglm.formula.response import Response
from clusterglm.formula.terms import Formula, parse
from clusterglm.formula.training import Training, column_factor, learn
from clusterglm.formula.variables import (
    Factor,
    Numeric,
    Variable,
    learn_variable,
    variable_from_dict,
)

__all__ = [
    "Design",
    "Factor",
    "Formula",
    "Numeric",
    "Recipe",
    "Response",
    "Training",
    "Variable",
    "column_factor",
    "learn",
    "learn_variable",
    "parse",
    "variable_from_dict",
]
