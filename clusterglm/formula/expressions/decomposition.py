"""Decomposing an expression's tree into the invertible steps that it applies to one argument.

`100 * log(y + 1)` has the argument `y` and the steps: add 1, take the logarithm, multiply by 100.
A subtree that is no such step, such as `abs(y)` or `y / x`, becomes the argument.
"""

import ast
import math
from typing import NamedTuple

import numpy as np

from clusterglm.data.sources import as_data
from clusterglm.families.transformations import (
    ELEMENTARY_FUNCTIONS,
    Affine,
    Elementary,
    Logarithm,
    Power,
    Quotient,
    Step,
)
from clusterglm.formula.expressions.expression import Expression
from clusterglm.formula.expressions.namespace import name_called

_NUMPY_NAMES = {
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "asinh": "arcsinh",
    "qlogis": "logit",
    "plogis": "expit",
    "qnorm": "ndtri",
}
_OPERATORS: dict[str, ast.operator] = {
    "add": ast.Add(),
    "subtract": ast.Sub(),
    "multiply": ast.Mult(),
    "divide": ast.Div(),
    "power": ast.Pow(),
    "pow": ast.Pow(),
}
_STEPS_BY_FUNCTION: dict[str, tuple[Step, ...]] = {
    **{name: (Elementary(name),) for name in ELEMENTARY_FUNCTIONS},
    "I": (),
    "negative": (Affine(-1),),
    "sqrt": (Power(0.5),),
    "square": (Power(2),),
    "reciprocal": (Quotient(0, 1, 0),),
    "log2": (Logarithm(2),),
    "log10": (Logarithm(10),),
    "exp2": (Affine(math.log(2)), Elementary("exp")),
}
# The constant parameters that follow a function's first argument, with their defaults.
_PARAMETERS: dict[str, dict[str, float]] = {
    "log": {"base": math.e},
    "logit": {"location": 0, "scale": 1},
    "expit": {"location": 0, "scale": 1},
    "ndtri": {"mean": 0, "sd": 1},
}


class Chain(NamedTuple):
    """`steps`, applied in order to the subtree `argument`. No two `Affine` steps are adjacent."""

    argument: ast.expr
    steps: tuple[Step, ...] = ()

    def append_steps(self, *steps: Step) -> Chain:
        chain = self
        for step in steps:
            if isinstance(step, Affine):
                chain, last = chain.split_affine()
                step = Affine(step.scale * last.scale, step.scale * last.shift + step.shift)
            if step not in (Affine(), Power(1)):
                chain = Chain(chain.argument, (*chain.steps, step))
        return chain

    def split_affine(self) -> tuple[Chain, Affine]:
        """Return the chain without its final affine step, and that step or the identity."""
        if self.steps and isinstance(last := self.steps[-1], Affine):
            return Chain(self.argument, self.steps[:-1]), last
        return self, Affine()

    def is_same(self, other: Chain) -> bool:
        return self.steps == other.steps and ast.compare(self.argument, other.argument)


def decompose(expression: Expression) -> Chain:
    chain = _decompose_node(expression, expression.tree)
    return chain if isinstance(chain, Chain) else Chain(expression.tree)


def _decompose_node(expression: Expression, node: ast.expr) -> Chain | float:
    """Return a number for a subtree that is constant, as `mean(y)` is once it has been learned."""
    if not expression.reads_columns(node):
        value = expression.evaluate_node(node, as_data({}))
        is_constant = isinstance(value, int | float | np.number) and np.isfinite(value)
        return float(value) if is_constant else Chain(node)
    chain = None
    match node:
        case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
            factor = -1.0 if isinstance(sign, ast.USub) else 1.0
            chain = _combine(ast.Mult(), _decompose_node(expression, operand), factor)
        case ast.BinOp(left, operator, right):
            chain = _combine(operator, *(_decompose_node(expression, x) for x in (left, right)))
        case ast.Call(args=[_, *_]) if name_called(node) != "Q":
            chain = _decompose_call(expression, node)
    return chain or Chain(node)


def _decompose_call(expression: Expression, call: ast.Call) -> Chain | None:
    name = _get_function_name(expression, call)
    if name in _OPERATORS and len(call.args) == 2:
        return _combine(_OPERATORS[name], *(_decompose_node(expression, x) for x in call.args))
    if not isinstance(chain := _decompose_node(expression, call.args[0]), Chain):
        return None
    if name in ("scale", "center", "standardize"):
        state = expression.learned[expression.calls.index(call)]
        return chain.append_steps(Affine(1 / state["scale"], -state["center"] / state["scale"]))

    parameters = dict(_PARAMETERS.get(name, {}))
    nodes = dict(zip(parameters, call.args[1:], strict=False))
    nodes |= {keyword.arg or "": keyword.value for keyword in call.keywords}
    for key, node in nodes.items():
        if key not in parameters or isinstance(value := _decompose_node(expression, node), Chain):
            return None
        parameters[key] = value
    if name == "log":
        return chain.append_steps(Logarithm(parameters["base"]))
    if name not in _STEPS_BY_FUNCTION:
        return None
    location, scale = parameters.values() or (0, 1)
    if name == "expit":
        return chain.append_steps(Affine(1 / scale, -location / scale), Elementary(name))
    return chain.append_steps(*_STEPS_BY_FUNCTION[name], Affine(scale, location))


def _get_function_name(expression: Expression, call: ast.Call) -> str:
    """Return NumPy's name for the function if it has one, or "" for the user's own function."""
    name = name_called(call) or ""
    if name in expression.bound:
        function = expression.bound[name]
        return function.__name__ if isinstance(function, np.ufunc) else ""
    name = name.rpartition(".")[2]
    return _NUMPY_NAMES.get(name, name)


def _combine(operator: ast.operator, left: Chain | float, right: Chain | float) -> Chain | None:
    """Return the chain for `left operator right`, or None if that is not invertible."""
    match operator, left, right:
        case _, Chain() as first, Chain() as second:
            return _combine_chains(operator, first, second)
        case ast.Add() | ast.Mult(), float(), Chain():
            return _combine(operator, right, left)
        case ast.Add(), Chain() as chain, float(constant):
            return chain.append_steps(Affine(1, constant))
        case ast.Sub(), Chain() as chain, float(constant):
            return chain.append_steps(Affine(1, -constant))
        case ast.Sub(), float(constant), Chain() as chain:
            return chain.append_steps(Affine(-1, constant))
        case ast.Mult(), Chain() as chain, float(constant) if constant:
            return chain.append_steps(Affine(constant))
        case ast.Div(), Chain() as chain, float(constant) if constant:
            return chain.append_steps(Affine(1 / constant))
        case ast.Div(), float(constant), Chain() as chain if constant:
            return chain.append_steps(Quotient(0, constant, 0))
        case ast.Pow(), Chain() as chain, float(exponent) if exponent > 0:
            return chain.append_steps(Power(exponent))
        case ast.Pow(), Chain() as chain, float(exponent) if exponent < 0:
            return chain.append_steps(Power(-exponent), Quotient(0, 1, 0))
        case ast.Pow(), float(base), Chain() as chain if base > 0 and base != 1:
            return chain.append_steps(Affine(math.log(base)), Elementary("exp"))
    return None


def _combine_chains(operator: ast.operator, left: Chain, right: Chain) -> Chain | None:
    """Reduce an argument that occurs on both sides, as in `p / (1 - p)`, to one occurrence."""
    if isinstance(operator, ast.Mult):
        return left.append_steps(Power(2)) if left.is_same(right) else None
    if isinstance(operator, ast.Sub):
        return _combine_chains(ast.Add(), left, right.append_steps(Affine(-1)))
    (inner, first), (other_inner, second) = left.split_affine(), right.split_affine()
    if not inner.is_same(other_inner):
        is_difference = isinstance(operator, ast.Add) and first.scale == -second.scale
        chain = _subtract_logarithms(inner, other_inner) if is_difference else None
        return chain and chain.append_steps(Affine(first.scale, first.shift + second.shift))
    if isinstance(operator, ast.Add) and first.scale != -second.scale:
        return inner.append_steps(Affine(first.scale + second.scale, first.shift + second.shift))
    if isinstance(operator, ast.Div) and first.scale * second.shift != first.shift * second.scale:
        a, b, d = (x / second.scale for x in (first.scale, first.shift, second.shift))
        return inner.append_steps(Quotient(a, b, d))
    return None


def _subtract_logarithms(left: Chain, right: Chain) -> Chain | None:
    """log(u) − log(v) is log(u / v)."""
    match left.steps, right.steps:
        case (*above, Logarithm() as logarithm), (*below, other) if other == logarithm:
            numerator = Chain(left.argument, tuple(above))
            quotient = _combine_chains(ast.Div(), numerator, Chain(right.argument, tuple(below)))
            return quotient and quotient.append_steps(logarithm)
    return None
