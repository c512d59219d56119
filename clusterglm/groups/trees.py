"""Supervised groups: the leaves of a small tree, for a number, a rate or a class."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from clusterglm.arguments import non_negative, whole
from clusterglm.data import Data, as_data, caller_scope
from clusterglm.errors import ClusterGLMError, warn
from clusterglm.groups import cart, conditions, diagrams
from clusterglm.groups.averages import some
from clusterglm.groups.fingerprints import RowSelection
from clusterglm.groups.inputs import Inputs, Learned, columns_of, keep_apart, read_formula
from clusterglm.groups.leakage import RowComparison
from clusterglm.groups.learning import LearningRows
from clusterglm.groups.outcomes import OutcomeSpec
from clusterglm.groups.result import Groups
from clusterglm.groups.space import Space
from clusterglm.report import Report, Table, escape
from clusterglm.report.numbers import number


@dataclass(eq=False, repr=False)
class Tree(Groups, method="tree"):
    """`Groups` that are the leaves of a tree, numbered 1…k in the order in which they print.

    Examples
    --------
    >>> leaves = cg.tree("y ~ x", {"x": range(6), "y": [0, 0, 0, 1, 1, 1]}, min_leaf=2)
    >>> leaves.nodes.to_frame()["split"].tolist()
    ['root', 'x< 2.5', 'x>=2.5']
    """

    _classes: Sequence[Any] = ()

    _plots = ("tree", *Groups._plots)

    @property
    def grown_on(self) -> int:
        """The number of rows that grew the tree, or of people, where rows count them."""
        return self._nodes[0].n

    @property
    def nodes(self) -> Table:
        """``node, split, n, deviance, mean, leaf`` for every node, in rpart's order.

        For classes, ``class`` and its ``share`` stand for the mean, and the deviance is the number
        of rows in other classes.
        """
        rows = [
            {"node": node.number, "split": split, "n": node.n, "deviance": node.deviance}
            | self._outcome(node)
            | {"leaf": node.variable is None}
            for node, split in zip(self._nodes, self._splits(), strict=True)
        ]
        return Table(self._summary.title, pd.DataFrame(rows), self._summary.notes)

    @property
    def rules(self) -> Table:
        """``group, rule, n, mean``: who is in each leaf, in words. Or ``class, share``."""
        rows = [
            {"rule": conditions.rule_text(path, self._rule.inputs), "n": node.n}
            | self._outcome(node)
            for node, path in zip(self._nodes, conditions.paths(self._nodes), strict=True)
            if node.variable is None
        ]
        frame = pd.DataFrame(rows)
        frame.insert(0, "group", self.levels)
        return Table("", frame, self._summary.notes)

    def predict(self, data: Any, missing: str | None = None) -> pd.Series:
        """The commonest class, or the mean, of the leaf that `assign` gives each row.

        Examples
        --------
        >>> rows = {"x": range(9), "size": ["S"] * 3 + ["M"] * 3 + ["L"] * 3}
        >>> cg.tree("size ~ x", rows, min_leaf=2).predict({"x": [8, 4]}).tolist()
        ['L', 'M']
        """
        leaves, data = [node.mean for node in self._nodes if node.variable is None], as_data(data)
        codes = self.assign(data, missing).cat.codes.to_numpy()
        if not self._classes:
            return pd.Series(np.append(leaves, np.nan)[codes], data.index, name="fitted")
        classes = pd.Index(self._classes, tupleize_cols=False)
        fitted = pd.Categorical.from_codes(np.append(leaves, -1).astype(int)[codes], classes)
        return pd.Series(fitted, data.index, name="fitted")

    def _outcome(self, node: cart.Node) -> dict[str, Any]:
        if not self._classes:
            return {"mean": node.mean}
        return {"class": self._classes[int(node.mean)], "share": max(node.shares)}

    def _outcome_text(self, node: cart.Node, digits: int) -> str:
        if not self._classes:
            return number(node.mean, digits)
        return f"{self._classes[int(node.mean)]} ({max(node.shares):.0%})"

    @property
    def _nodes(self) -> list[cart.Node]:
        assert isinstance(self._rule.boundaries, cart.Leaves)
        return list(self._rule.boundaries.nodes)

    def _splits(self) -> list[str]:
        paths = conditions.paths(self._nodes)
        return [conditions.split_text(path, self._rule.inputs) for path in paths]

    def __repr__(self) -> str:
        # A report would wrap long lines, and their indentation is the tree.
        return "\n\n".join([escape.text(self._summary.title), self._listing(), repr(self.rules)])

    def _report(self) -> Report:
        return Report(self._summary.title, self._listing(), self.rules)

    def _listing(self) -> str:
        figures = "loss, class" if self._classes else "deviance, mean"
        lines = [f"node), split, n, {figures}; * marks a leaf"]
        for node, split in zip(self._nodes, self._splits(), strict=True):
            indent = "  " * (node.number.bit_length() - 1)
            figures = f"{node.n} {number(node.deviance, 7)} {self._outcome_text(node, 7)}"
            lines.append(
                f"{indent}{node.number}) {split} {figures}{' *' * (node.variable is None)}"
            )
        return "\n".join(map(escape.text, lines))

    def _check_assigned(self, data: Data) -> None:
        if len(self.levels) > 1 and len(data) and (reused := self._reused(data)):
            warn(
                f"Leakage: {reused} of these rows grew the tree. Its leaves were chosen to "
                "differ on them, so tests and errors on them look far better than they are. "
                "Use other rows, or put tree(...) in the model's formula, which splits the rows."
                + " .labels gives the training labels without this warning."
                * bool(self._training)
            )

    def _reused(self, data: Data) -> str:
        """How many of these rows grew the tree, in words; empty if none are known to have."""
        rows = RowSelection(data, np.arange(len(data)))
        if self._training is not None:
            if (
                self._training.data.index.to_flat_index()
                .intersection(data.index.to_flat_index())
                .empty
            ):
                return ""  # Scoring new rows stays fast.
            comparison = RowComparison(self._training, self.columns, rows)
            if count := comparison.count_indexed_matches():
                return f"{count:,}"
            return "many" if comparison.has_matching_frequencies() else ""
        fingerprint = self._fingerprint
        return "many" if fingerprint and fingerprint.matches(fingerprint.measure(rows)) else ""

    def _details(self) -> dict[str, Any]:
        details: dict[str, Any] = {"classes": self._classes}
        if isinstance(self._learner, TreeLearner):
            # A response that calls the user's code cannot be saved, but the leaves still can.
            with contextlib.suppress(ClusterGLMError):
                details["learner"] = self._learner.to_dict()
        return details

    @classmethod
    def _decode_details(cls, fields: dict[str, Any]) -> dict[str, Any]:
        learner = fields.get("_learner")
        return fields | {"_learner": learner and TreeLearner.from_dict(learner)}

    def _require_distances(self) -> None:
        raise ClusterGLMError("A tree follows rules, and measures no distances. Read .rules.")

    def _for_workers(self) -> Tree:
        return self

    def _plot_structure(self, ax: Axes | None) -> Axes:
        outcomes = ["mean " * (not self._classes) + self._outcome_text(x, 4) for x in self._nodes]
        title = self._summary.title
        return diagrams.tree(self._nodes, self._splits(), outcomes, self.levels, title, ax)


def tree(
    formula: str,
    data: Any,
    *,
    max_depth: int = 3,
    min_leaf: int = 20,
    cp: float = 0.01,
    method: str | None = None,
    weights: Any = None,
    row_weights: Any = None,
    missing: str = "skip",
) -> Tree:
    """Split the rows into groups whose response differs, as R's rpart does.

    The leaves are chosen to differ on these rows, so test or model them on other rows.

    Parameters
    ----------
    formula : str
        A response and numeric or categorical inputs: ``"y ~ age + sex"``. Counts may have an
        ``offset(log(exposure))``. Numbered labels are written ``C(cluster)``.
    data : table
    max_depth : int
        The most splits between the root and a leaf, up to 30.
    min_leaf : int
        The fewest rows in a leaf. A node needs three times as many to be split.
    cp : float
        The share of the root's deviance that a branch must save for each of its splits.
    method : {"anova", "class", "poisson"}, optional
        By default "class" for three labels or more, "poisson" with an offset, and else "anova",
        which reads two labels as 1 for the event.
    weights : str or array, optional
        rpart's case weights. Each row still counts once towards `min_leaf`.
    row_weights : str or array, optional
        As for `kmeans`: whole numbers count people, towards `min_leaf` too.
    missing : {"skip", "partial"}
        Whether a row with a missing input is left out, or follows the larger branch.

    Returns
    -------
    Groups
        With ``.rules``, ``.nodes`` and ``.predict(data)``.

    Examples
    --------
    >>> people = {"age": range(20, 80), "cost": [1, 2] * 20 + [8, 9] * 10}
    >>> cg.tree("cost ~ age", people, min_leaf=5).rules
    group  rule          n  mean
    ----------------------------
    1      age < 59.5   40   1.5
    2      age >= 59.5  20   8.5
    """
    data, scope = as_data(data), caller_scope()
    name, learned = read_formula(formula, data, scope, False, reserved=[weights, row_weights])
    if name is None:
        raise ClusterGLMError('A tree needs a response on the left, as in "y ~ age + sex".')
    outcome = OutcomeSpec.learn(name, learned.offsets, method, data, scope)
    keep_apart(name, outcome.response.columns, learned.inputs)
    learner = TreeLearner(outcome, weights, row_weights, missing, max_depth, min_leaf, cp)
    return learner.learn(learned, data)


@dataclass(frozen=True)
class TreeLearner:
    """The arguments of `tree`, apart from its inputs and data."""

    outcome: OutcomeSpec
    weights: Any
    row_weights: Any
    missing: str
    max_depth: int
    min_leaf: int
    cp: float

    @property
    def columns(self) -> tuple[str, ...]:
        weights = (x for x in (self.weights, self.row_weights) if isinstance(x, str))
        return (*self.outcome.response.columns, *columns_of(self.outcome.offsets), *weights)

    def learn(self, learned: Learned, data: Data) -> Tree:
        outcome = self.outcome.read(data, self.weights)
        rows = LearningRows.of(learned, data, outcome.known, self.missing, self.row_weights)
        outcome_keys = [some(x, rows.indices) for x in (outcome.y, outcome.offset, outcome.weights)]
        rows.sort([*rows.list_input_keys(), *outcome_keys])
        target, meaning = outcome.target(rows.indices, rows.counts)
        notes = [*rows.notes, *filter(None, [meaning])]
        rows = replace(
            rows, response_columns=outcome.columns, case_weights=self.weights, notes=notes
        )
        options = self.max_depth, self.min_leaf, self.cp
        grown = grow(rows, outcome.name, rows.values, target, *options, outcome.classes)
        # An array of weights belongs to this table, so only the name of a column is kept.
        weights, row_weights = (
            x if isinstance(x, str) else None for x in (self.weights, self.row_weights)
        )
        return replace(grown, _learner=replace(self, weights=weights, row_weights=row_weights))

    def relearn(
        self, inputs: Inputs, data: Data, counts: np.ndarray | None, event_column: str | None
    ) -> Tree:
        learner = self if counts is None else replace(self, weights=None, row_weights=None)
        if event_column is not None:
            learner = replace(learner, outcome=OutcomeSpec.learn(event_column, (), None, data, {}))
        return learner.learn(Learned(inputs, counts=counts), data)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"outcome": self.outcome.to_dict()}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> TreeLearner:
        fields: dict[str, Any] = content | {"outcome": OutcomeSpec.from_dict(content["outcome"])}
        return cls(**fields)


def grow(
    sample: LearningRows,
    name: str,
    values: np.ndarray,
    target: cart.Target,
    max_depth: int,
    min_leaf: int,
    cp: float,
    classes: Sequence[Any] = (),
) -> Tree:
    """The tree of `sample`, whose people have these `values` of the inputs, and this `target`."""
    inputs = sample.inputs
    leaves = cart.grow(
        values,
        [each.is_nominal for each in inputs],
        target,
        whole("max_depth", max_depth, most=30),
        whole("min_leaf", min_leaf),
        non_negative("cp", cp),
    )
    k = (len(leaves.nodes) + 1) // 2
    if k == 1:
        why = f"saves cp={cp} of the deviance with min_leaf={min_leaf} rows on each side"
        if leaves.nodes[0].n < 3 * min_leaf:
            why = f"is tried on fewer than 3 × min_leaf = {3 * min_leaf} rows"
        sample = replace(sample, notes=[*sample.notes, f"There is one group: no split {why}."])
    space = Space(np.zeros(len(inputs)), np.ones(len(inputs)))
    rule, rows = (
        sample.rule(space, leaves, np.arange(k)),
        sample.labelled(leaves.codes(sample.values)),
    )
    deviance = sum(node.deviance for node in leaves.nodes if node.variable is None)
    title, levels = f"Tree for {name}", range(1, k + 1)
    return sample.groups(Tree, "tree", title, rule, levels, rows, deviance, _classes=classes)
