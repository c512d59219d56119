"""A typing tool: the few questions that put a new respondent into the groups, and how well."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.arguments import generator, whole
from clusterglm.data import caller_scope
from clusterglm.data.row_order import find_canonical_order
from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.groups.averages import (
    are_survey_weights,
    group_sizes,
    has_gaps,
    overall_means,
    some,
    within_squares,
)
from clusterglm.groups.boundaries import HighestScore, NearestCenter
from clusterglm.groups.discriminants import METHODS, best_items, fit_scores
from clusterglm.groups.inputs import Inputs, Learned, named_inputs, values_of
from clusterglm.groups.learning import LearningRows
from clusterglm.groups.neighbors import NearestRows
from clusterglm.groups.people import deal
from clusterglm.groups.result import Groups
from clusterglm.groups.rule import Rule
from clusterglm.groups.search import PointSet
from clusterglm.groups.space import Space
from clusterglm.groups.summary import LabelledRows
from clusterglm.report import Report, Table
from clusterglm.report.progress import progress

USUAL_ITEMS = 5


@dataclass(eq=False, repr=False)
class TypingTool(Groups, method="typing_tool"):
    """`Groups` that score from a few inputs, by adding up points. `Groups.typing_tool` makes one.

    Examples
    --------
    >>> rows = {"a": [1, 2, 3, 2, 1, 8, 9, 7, 8], "b": [1, 2, 1, 2, 1, 2, 1, 2, 1]}
    >>> tool = cg.kmeans("~ a + b", rows, k=2, standardize=False).typing_tool(items=1)
    >>> tool.items, tool.accuracy
    (['a'], 1.0)
    """

    _confusion: np.ndarray  # true groups × the tool's, on held-out rows
    _accuracies: Sequence[
        float
    ]  # with one item, two and so on; then all inputs; then the full rule

    @property
    def items(self) -> list[str]:
        """The inputs that it needs, in the order in which they were chosen."""
        return [each.name for each in self._rule.inputs]

    @property
    def accuracy(self) -> float:
        """The share of held-out rows that get their group. They had no part in choosing items."""
        return self._accuracies[-3]

    @property
    def full_accuracy(self) -> float:
        """The same for the groups' own rule, with every input."""
        return self._accuracies[-1]

    @property
    def accuracies(self) -> Table:
        """``questions, accuracy`` as the items are added, and with every input."""
        names = [f"{'+ ' * bool(i)}{name}" for i, name in enumerate(self.items)]
        frame = pd.DataFrame(
            {"questions": [*names, "all inputs", "the full rule"], "accuracy": self._accuracies}
        )
        largest = self._confusion.sum(axis=1).max() / self._confusion.sum()
        note = f"Always guessing the largest group scores {largest:.3f}."
        return Table("Accuracy on held-out rows", frame, [note])

    @property
    def confusion(self) -> Table:
        """The held-out rows of each group, by the group that the tool gave them."""
        frame = pd.DataFrame(self._confusion, columns=[f"as {level}" for level in self.levels])
        frame.insert(0, "group", self.levels)
        frame["recovered"] = self._confusion.diagonal() / self._confusion.sum(axis=1)
        return Table("Held-out rows of each group, as the tool typed them", frame)

    @property
    def coefficients(self) -> Table:
        """``item, answer`` and each group's points. The group with the highest total wins."""
        scores, space = self._rule.boundaries, self._rule.space
        assert isinstance(scores, HighestScore)
        rows: list[list[Any]] = [["(start)", "", *scores.intercepts]]
        for j, each in enumerate(self._rule.inputs):
            slopes, usual = scores.slopes[:, space.owners == j], scores.usual[space.owners == j]
            answers = each.levels or ((False, True) if each.is_flag else ("× value",))
            rows += [[each.name, str(x), *at] for x, at in zip(answers, slopes.T, strict=True)]
            if self._rule.missing == "partial":
                rows.append([each.name, "(missing)", *slopes @ usual])
        note = "Add the start and each answer's points. The group with the highest total wins."
        columns = ["item", "answer", *map(str, self.levels)]
        return Table("Points for each group", pd.DataFrame(rows, columns=columns), [note])

    def _report(self) -> Report:
        heading = "\n".join([self._summary.title, *self._summary.notes])
        return Report(heading, self.accuracies, self.confusion)

    def _require_distances(self) -> None:
        raise ClusterGLMError(
            "A typing tool adds up points, and measures no distances. Ask the groups behind it."
        )

    def _details(self) -> dict[str, Any]:
        return {"confusion": self._confusion, "accuracies": self._accuracies}


@dataclass(frozen=True, eq=False)
class Questions:
    """Inputs as the classifiers see them: numbers, ranks, and indicators but for a first level."""

    x: np.ndarray
    owners: np.ndarray
    # From the coordinates of `Space.unscaled(all_labels=True)`, which has points for each answer.
    coding: np.ndarray
    space: Space

    @classmethod
    def of(cls, inputs: Inputs, values: np.ndarray) -> Questions:
        from scipy.linalg import block_diag

        space = Space.unscaled(inputs, all_labels=True)
        codings = [
            np.eye(n)[:, min(n - 1, 1) :]
            if each.is_nominal
            else np.arange(n or 1)[:, None] + (not n)
            for each, n in zip(inputs, space.levels, strict=True)
        ]
        blocks = np.split(space.expand(values), np.cumsum([len(c) for c in codings])[:-1], axis=1)
        x = np.hstack([block @ coding for block, coding in zip(blocks, codings, strict=True)])
        owners = np.repeat(np.arange(len(inputs)), [coding.shape[1] for coding in codings])
        return cls(x, owners, block_diag(*codings), space)

    def of_items(self, items: Sequence[int]) -> np.ndarray:
        return self.x[:, np.isin(self.owners, items)]


def build(
    rule: Rule,
    rows: LabelledRows,
    levels: Sequence[Any],
    items: Any,
    method: str,
    folds: int,
    seed: int,
) -> TypingTool:
    """Choose and fit inside each fold to measure the accuracy, and then once on all rows."""
    title, k = METHODS[one_of("method", method, METHODS)], len(levels)
    if k < 2:
        raise ClusterGLMError(
            "There is only one group, so a typing tool has nothing to tell apart."
        )
    is_named = np.ndim(items) > 0 or isinstance(items, str)
    inputs, count = rule.inputs, min(USUAL_ITEMS, len(rule.inputs))
    if is_named:
        named = named_inputs(items, rows.data, caller_scope())
        count = whole("the number of items", len(named))
        inputs = (*named, *(x for x in inputs if x.name not in {each.name for each in named}))
    elif items is not None:
        count = min(whole("items", items), len(inputs))
    points, codes = rows.points(rule)
    values = values_of(inputs, rows.data)[rows.codes >= 0]
    points, order = points.sort(*values.T, codes)
    questions, codes = Questions.of(inputs, values[order]), codes[order]

    def choose(some_rows: np.ndarray, counts: Any) -> list[int]:
        if is_named:
            return list(range(count))
        return best_items(questions.x[some_rows], questions.owners, codes[some_rows], counts, count)

    folds = whole("folds", folds, least=2, most=int(points.people.sum()))
    shares = deal(points.people, folds, generator(seed), codes).tocsc()
    tallies = np.zeros((count + 2, k, k), dtype=float if are_survey_weights(points.counts) else int)
    for fold in progress(range(folds), "Typing held-out rows"):
        people = shares[:, [fold]].toarray().ravel()
        (train, learned), (test, held) = (
            points.of_people(points.people - people),
            points.of_people(people),
        )
        chosen = choose(learned, train.counts)
        sets = [*(chosen[: i + 1] for i in range(count)), range(len(inputs))]
        guesses = [
            fit_scores(x[learned], codes[learned], k, train.counts, method).codes(x[held])
            for x in map(questions.of_items, sets)
        ]
        guesses.append(_by_full_rule(rule, train, codes[learned], test))
        for tally, guess in zip(tallies, guesses, strict=True):
            tally += group_sizes(codes[held] * k + guess, k * k, test.counts).reshape(k, k)
    chosen = choose(np.arange(len(codes)), points.counts)
    used, tool_rule = _fitted(tuple(inputs[j] for j in chosen), rule, rows, method)
    how = "fitted" if is_named else "chosen and fitted"
    used.notes = [f"By {title}, {how} again without each of {folds} folds."]
    typed = tool_rule.boundaries.codes(tool_rule.space.apply(used.values))
    return used.groups(
        TypingTool,
        "typing_tool",
        f"Typing tool of {count} item{'s' * (count > 1)}",
        tool_rule,
        levels,
        used.labelled(typed),
        within_squares(tool_rule.space.apply(used.values), typed, k, used.counts),
        _confusion=tallies[count - 1],
        _accuracies=[float(tally.trace() / tally.sum()) for tally in tallies],
    )


def _fitted(
    inputs: Inputs, rule: Rule, rows: LabelledRows, method: str
) -> tuple[LearningRows, Rule]:
    """The rule of these items, learned from all labelled rows, with points for each answer."""
    known, k = rows.codes >= 0, len(rule.ranks)
    indices = np.flatnonzero(known)
    values, counts = values_of(inputs, rows.data)[indices], some(rows.counts, indices)
    order = find_canonical_order([rows.codes[indices], *values.T, counts], len(indices))
    values, counts = values[order], some(counts, order)
    questions = Questions.of(inputs, values)
    fit = fit_scores(questions.x, rows.codes[indices[order]], k, counts, method)
    usual = overall_means(questions.space.expand(values), counts)
    scores = HighestScore(fit.intercepts, fit.slopes @ questions.coding.T, usual)
    missing = "partial" if has_gaps(values) else rule.missing
    used = LearningRows.of(Learned(inputs, counts=rows.counts), rows.data, known, missing)
    used.response_columns = rows.response_columns  # It reproduces groups that saw them.
    return used, used.rule(questions.space, scores, np.arange(k))


def _by_full_rule(rule: Rule, train: PointSet, codes: np.ndarray, test: PointSet) -> np.ndarray:
    """Centres and neighbours are found again without the test rows. Other rules cannot err."""
    boundaries = rule.boundaries
    if isinstance(boundaries, NearestRows):
        options = boundaries.metric, boundaries.voters, train.counts
        return NearestRows.learn(train.x, codes, *options).codes(test.x).clip(0)
    if isinstance(boundaries, NearestCenter):
        seen, codes = np.unique(codes, return_inverse=True)
        centers = rule.space.centers(train.x, codes, len(seen), train.counts)
        return seen[replace(boundaries, centers=centers).codes(test.x)]
    return rule.ranks[boundaries.codes(test.x)]
