"""A tree's splits in words: as rpart writes each one, and as a readable rule for each leaf."""

from collections.abc import Sequence

import numpy as np

from clusterglm.groups.cart import Node
from clusterglm.groups.inputs import Input, Inputs
from clusterglm.report.numbers import number

# A node that splits, and whether the way taken is to its lower child.
Step = tuple[Node, bool]


def paths(nodes: Sequence[Node]) -> list[list[Step]]:
    """The steps from the root to each node."""
    by_number = {node.number: node for node in nodes}
    found: dict[int, list[Step]] = {1: []}
    for node in nodes[1:]:
        parent, side = divmod(node.number, 2)
        found[node.number] = [*found[parent], (by_number[parent], side == 0)]
    return list(found.values())


def split_text(path: list[Step], inputs: Inputs) -> str:
    """The last step, as rpart prints it: ``age< 50.5``, ``age>=50.5`` or ``feed=casein,soy``."""
    if not path:
        return "root"
    node, low = path[-1]
    variable = inputs[node.variable or 0]
    if variable.levels:
        return (
            f"{variable.name}={','.join(_levels_left(path, variable, node.variable, strict=True))}"
        )
    return f"{variable.name}{'< ' if low == node.low_is_below else '>='}{_cut(node)}"


def rule_text(path: list[Step], inputs: Inputs) -> str:
    """All the steps, with those on the same variable made one: ``30 <= age < 50.5 and …``."""
    variables = dict.fromkeys(node.variable or 0 for node, _ in path)
    return " and ".join(_condition(path, inputs[i], i) for i in variables) or "all rows"


def _condition(path: list[Step], variable: Input, position: int) -> str:
    name = variable.name
    if variable.levels:
        levels = _levels_left(path, variable, position, strict=False)
        return f"{name} = {levels[0]}" if len(levels) == 1 else f"{name} in {{{', '.join(levels)}}}"
    # Later cuts are tighter, so the last on each side is the one that binds.
    cuts = {low == node.low_is_below: _cut(node) for node, low in path if node.variable == position}
    lower, upper = cuts.get(False), cuts.get(True)
    if variable.is_flag:
        return f"{name} = {upper is None}"
    if lower and upper:
        return f"{lower} <= {name} < {upper}"
    return f"{name} < {upper}" if upper else f"{name} >= {lower}"


def _levels_left(
    path: list[Step], variable: Input, position: int | None, strict: bool
) -> list[str]:
    """The levels that reach the end of the path; if `strict`, only those of its training rows."""
    codes = np.arange(len(variable.levels), dtype=float)
    for node, low in path[-1:] if strict else path:
        if node.variable != position:
            continue
        if strict and node.cut is None:
            codes = np.array(node.low if low else node.high)
        else:
            codes = codes[node.goes_low(codes) == low]
    return [str(variable.levels[int(code)]) for code in codes]


def _cut(node: Node) -> str:
    return number(node.cut or 0.0, digits=7)
