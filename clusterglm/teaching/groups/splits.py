"""A tree's first split: what it gains, and for a few rows, what every other cut would have."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from clusterglm.groups import conditions
from clusterglm.groups.cart import Node
from clusterglm.groups.trees import Tree
from clusterglm.report import Table
from clusterglm.teaching import textbook
from clusterglm.teaching.groups.rows import MOST_ROWS
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.worked import num, total

MOST_CUTS = 20


def steps(tree: Tree) -> dict[str, Sequence]:
    nodes = {node.number: node for node in tree._nodes}
    are_rates = any("Poisson's" in note for note in tree._summary.notes)
    loss = "Poisson deviance" if are_rates else "sum of squares"
    loss = "Gini impurity" if tree._classes else loss
    method = (
        f"Try each cut of each input that leaves enough rows on both sides, and take the one that "
        f"lowers the {loss} most. Then do the same within each side. Splits that gain too little "
        "are pruned."
    )
    titled: dict[str, Sequence] = {"Method": [method]}
    if len(nodes) > 1:
        paths = dict(zip(nodes, conditions.paths(tree._nodes), strict=True))
        left, right = (conditions.rule_text(paths[i], tree._rule.inputs) for i in (2, 3))
        sides = {"the left": nodes[2], "the right": nodes[3]}
        lines = Lines([f"The best first split has {left} on the left, and {right} on the right."])
        if tree._classes:
            _gini(lines, nodes[1], sides)
        else:
            y = None if are_rates else _plain_response(tree, nodes[1])
            titled["Try each cut"] = [] if y is None else _cuts(tree, y)
            _deviances(lines, tree, nodes[1], sides, loss, y)
        titled["The first split"] = lines
    rules = tree.rules
    some = [f"The first {MOST_ROWS} of {len(tree.levels):,} leaves."] * (
        len(tree.levels) > MOST_ROWS
    )
    titled["Interpretation"] = [
        f"A row's prediction is the {'commonest class' if tree._classes else 'mean'} of its leaf.",
        Table("", rules.to_frame()[:MOST_ROWS], [*rules.notes, *some]),
    ]
    titled["Common mistake"] = [
        "The split is the best of many tried on these rows, so its gain flatters it. Judge the "
        "tree, and test its leaves, on other rows."
    ]
    return titled


def _gini(lines: Lines, root: Node, sides: dict[str, Node]) -> None:
    lines.append("A node's impurity is 1 less the squares of its classes' shares.")
    before, low, high = (
        lines.show(f"Impurity of {name}", 1 - total(num(p) ** 2 for p in node.shares if p))
        for name, node in {"all rows": root, **sides}.items()
    )
    # The root's shares are a mixture of its sides', which gives their weights, whatever they are.
    first, second = (np.array(node.shares) for node in sides.values())
    share = (np.array(root.shares) - second) @ (first - second) / np.sum((first - second) ** 2)
    lines.append("Weight each side by its share of the rows.")
    after = lines.show("Impurity after the split", share * num(low) + (1 - share) * num(high))
    lines.show("Gain", num(before) - after)


def _deviances(
    lines: Lines, tree: Tree, root: Node, sides: dict[str, Node], loss: str, y: np.ndarray | None
) -> None:
    own: dict[str, np.ndarray] = {}
    if y is not None and len(y) <= MOST_CUTS:
        is_low = root.goes_low(_input(tree, root.variable or 0))
        own = dict(zip(["all rows", *sides], [y, y[is_low], y[~is_low]], strict=True))
    found = []
    for name, node in {"all rows": root, **sides}.items():
        if own:
            mean = lines.show(f"Mean of {name}", num(own[name].sum()) / len(own[name]))
            found.append(lines.add(f"{loss} of {name}", textbook.squares_about(own[name], mean)))
        else:
            found.append(lines.show(f"{loss} of {name}", node.deviance))
    gain = lines.show("Gain", num(found[0]) - (num(found[1]) + found[2]))
    lines.show("Share explained", num(gain) / found[0])


def _input(tree: Tree, position: int) -> np.ndarray:
    training = tree._rows("This")
    return tree._rule.inputs[position].values(training.data)[training.codes >= 0]


def _plain_response(tree: Tree, root: Node) -> np.ndarray | None:
    """The response, if it is a column of numbers whose unweighted squares the tree lowered."""
    training = tree._training
    if training is None or training.counts is not None or len(training.response_columns) != 1:
        return None
    column = training.data[training.response_columns[0]]
    if not pd.api.types.is_numeric_dtype(column):
        return None
    y = column.to_numpy(float, na_value=np.nan)[training.codes >= 0]
    is_same = np.allclose([y.mean(), y.var() * len(y)], [root.mean, root.deviance], 1e-9, 0)
    return y if is_same else None


def _cuts(tree: Tree, y: np.ndarray) -> list[str | Table]:
    """Only where every input is a complete number, so that the list is all that was tried."""
    rows: list[dict] = []
    for position, each in enumerate(tree._rule.inputs):
        x = _input(tree, position)
        values = np.unique(x)
        if each.levels or np.isnan(x).any() or len(rows) + len(values) - 1 > MOST_CUTS:
            return []
        rows += textbook.cuts(each.name, x, y)
    note = "A cut that leaves fewer than min_leaf rows on a side is passed over."
    return [textbook.CUTS, Table("", pd.DataFrame(rows), [note])]
