"""The steps on either side of every method: rows to points, and codes to `Groups`."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from clusterglm.arguments import generator
from clusterglm.data import Data, as_data, caller_scope
from clusterglm.data.row_order import find_canonical_order, mark_run_starts
from clusterglm.errors import ClusterGLMError, listing, one_of, warn
from clusterglm.groups.averages import (
    Counts,
    are_survey_weights,
    group_means,
    group_sizes,
    overall_means,
    some,
    sum_runs,
    take_rows,
    within_squares,
)
from clusterglm.groups.boundaries import Boundaries
from clusterglm.groups.inputs import Inputs, Learned, read_counts, read_formula, values_of
from clusterglm.groups.people import size_in_words
from clusterglm.groups.result import MISSING, Groups
from clusterglm.groups.rule import Rule
from clusterglm.groups.search import PointSet, Search
from clusterglm.groups.space import Space, Weights, read_input_weights
from clusterglm.groups.summary import LabelledRows, Summary, describe_inputs, typical
from clusterglm.report.numbers import number

# A cluster is tiny below this share of the average size.
TINY = 0.05


@dataclass(eq=False)
class LearningRows:
    """The rows that a method learns from. `indices` locate them in `data`; `values` are inputs."""

    data: Data
    inputs: Inputs
    indices: np.ndarray
    values: np.ndarray
    notes: list[str]
    counts: Counts = None  # of each used row
    missing: str = "skip"
    row_weights: Any = None
    response_columns: tuple[str, ...] = ()
    case_weights: Any = None  # a tree's weights=

    @classmethod
    def of(
        cls,
        learned: Learned,
        data: Data,
        known: np.ndarray | None = None,
        missing: str = "skip",
        row_weights: Any = None,
    ) -> Self:
        """The rows with a `known` response and every input, or if `missing` is partial, any."""
        inputs, counts = learned.inputs, read_counts(row_weights, data, learned.counts)
        values = values_of(inputs, data)
        gaps = np.isnan(values)
        is_partial = one_of("missing", missing, MISSING) == "partial"
        used = ~(gaps.all(axis=1) if is_partial else gaps.any(axis=1))
        used &= True if known is None else known
        dropped = int((~used).sum())
        if counts is not None:
            used &= counts > 0
        if not len(data):
            raise ClusterGLMError("The data has no rows to learn groups from.")
        if not used.any() or (is_partial and gaps[used].all(axis=0).any()):
            lacking = gaps[used].all(axis=0) if used.any() else gaps.any(axis=0)
            names = [each.name for each, gap in zip(inputs, lacking, strict=True) if gap]
            cause = (
                f"values are missing in {listing(names)}" if names else "the response is missing"
            )
            raise ClusterGLMError(
                f"There are no complete rows to learn groups from: {cause}. Fill or leave them out"
                + ("." if is_partial else ', or use missing="partial".')
            )
        notes = list(learned.notes)
        if dropped:
            could_stay = not is_partial and (gaps.any(axis=1) & ~gaps.all(axis=1)).any()
            advice = ' missing="partial" keeps those with some inputs.' * bool(could_stay)
            notes.append(f"Left out for missing values: {dropped:,} of {len(data):,} rows.{advice}")
        if is_partial and (incomplete := gaps[used].any(axis=1).sum()):
            notes.append(f"{incomplete:,} incomplete rows are judged by the inputs that they have.")
        indices = np.arange(len(data))
        rows = cls(data, inputs, indices, values, notes, counts, missing, row_weights)
        rows.keep(used)
        return rows

    def keep(self, is_kept: np.ndarray) -> None:
        """Go on with only some of the rows, whose survey weights then average 1."""
        if not is_kept.all():
            self._select(np.flatnonzero(is_kept))
        if self.counts is not None and are_survey_weights(self.counts):
            self.counts = self.counts / np.sort(self.counts).mean()  # the same sum in any order

    def list_input_keys(self) -> list[np.ndarray]:
        """Return each input's sort key."""
        columns = zip(self.inputs, self.values.T, strict=True)
        return [each.convert_to_sort_key(values) for each, values in columns]

    def sort(self, keys: Sequence[np.ndarray | None]) -> None:
        """Put the rows in the canonical order of `keys`, and then of their counts."""
        self._select(find_canonical_order([*keys, self.counts], len(self.indices)))

    def _select(self, rows: np.ndarray) -> None:
        self.indices, self.counts = self.indices[rows], some(self.counts, rows)
        self.values = take_rows(self.values, rows)

    def place(
        self, metric: str, standardize: bool, weights: Weights, all_labels: bool = False
    ) -> PointSet:
        """Sort the rows, and return them in the space where distances are measured.

        The space is learned from the distinct rows and their counts, so it is identical to the
        last digit for any row order, and for a table of counts and the rows that it stands for.
        """
        active = np.flatnonzero(read_input_weights(weights, [each.name for each in self.inputs]))
        active = active if len(active) else np.arange(len(self.inputs))  # Space.learn refuses it
        keys = self.list_input_keys()
        self.sort([keys[index] for index in active])
        distinct, counts = self.values, self.counts
        if not are_survey_weights(counts):
            is_start = mark_run_starts(distinct[:, index] for index in active)
            distinct, counts = sum_runs(distinct, counts, is_start)
        space = Space.learn(self.inputs, distinct, counts, metric, standardize, weights, all_labels)
        x = space.apply(self.values)
        if self.missing == "partial":  # Some may have only inputs that count for nothing.
            self.keep(placed := ~np.isnan(x).all(axis=1))
            x = take_rows(x, np.flatnonzero(placed))
        note = space.in_words(self.inputs, standardize)
        given = [
            f"{name} × {number(w)}" for name, w in ({} if weights is None else weights).items()
        ]
        self.notes.insert(0, f"{note}, with {', '.join(given)}." if given else f"{note}.")
        return PointSet(x, self.counts, space)

    def rule(self, space: Space, boundaries: Boundaries, ranks: np.ndarray) -> Rule:
        ranges = np.array([np.fmin.reduce(self.values), np.fmax.reduce(self.values)])
        return Rule(self.inputs, space, boundaries, ranks, self.missing, ranges)

    def labelled(self, codes: np.ndarray) -> LabelledRows:
        """The whole table, given the used rows' `codes`."""
        every, counts = np.full(len(self.data), -1), None
        every[self.indices] = codes
        if self.counts is not None:
            counts = np.zeros(len(self.data), dtype=self.counts.dtype)
            counts[self.indices] = self.counts
        weights = tuple(x for x in (self.case_weights, self.row_weights) if isinstance(x, str))
        return LabelledRows(self.data, every, self.response_columns, counts, self.indices, weights)

    def groups[Kind: Groups](
        self,
        kind: type[Kind],
        method: str,
        title: str,
        rule: Rule,
        levels: Sequence[Any],
        rows: LabelledRows,
        wss: float,
        **details: Any,
    ) -> Kind:
        """Summarise the `rows`, whose codes are positions in `levels`."""
        k, statistic = len(levels), "median" if method == "kmedians" else "mean"
        sizes = rows.sizes(k)
        if are_survey_weights(self.counts):
            size = f"{len(self.values):,} weighted rows"
        else:
            size = size_in_words(sizes.sum(), len(self.values))
        moments, originals = describe_inputs(self.inputs, rows, k, statistic)
        numeric = {each.name for each in self.inputs if not each.levels}
        centers = [typical(each, statistic) for each in moments if each.name in numeric]
        summary = Summary(
            f"{title}: {k:,} group{'s' * (k > 1)} of {size}",
            self.notes,
            sizes,
            np.reshape(centers, (-1, k)).T,
            wss,
            moments,
            originals,
            self.row_weights if isinstance(self.row_weights, str) else None,
        )
        return kind(method, tuple(levels), rule, summary, rows, **details)


@dataclass(frozen=True)
class SearchPlan:
    """A search, and the options that all clusterings share. k is None for a cut by height."""

    search: Search
    k: Any
    standardize: bool
    weights: Weights
    row_weights: Any
    missing: str
    seed: int

    def read(self, formula: str | Learned, data: Any) -> tuple[LearningRows, PointSet]:
        """The points of a one-sided formula."""
        data, search = as_data(data), self.search
        metric = one_of("metric", search.metric, search.metrics)
        response, learned = read_formula(
            formula, data, caller_scope(), weights=self.weights, reserved=[self.row_weights]
        )
        if response is not None:
            raise ClusterGLMError(
                f"Clustering has no response, but the formula has one, {response}. Write "
                '"~ a + b" to cluster, or use tree() to learn groups that predict a response.'
            )
        rows = LearningRows.of(learned, data, None, self.missing, self.row_weights)
        points = rows.place(metric, self.standardize, self.weights, search.all_labels)
        search.check_weights(self.weights)
        return rows, points

    def learn[Kind: Groups](self, kind: type[Kind], formula: str | Learned, data: Any) -> Kind:
        """Label the clusters 1…k by decreasing size, and equal ones by their means."""
        rows, points = self.read(formula, data)
        point_indices = np.arange(len(points))
        if not self.search.keeps_duplicates:
            points, point_indices = points.merge_duplicates()
        k = self.search.count(self.k, points)
        found = self.search.find(points, k, generator(self.seed))
        sizes = group_sizes(found.codes, 0, points.counts)
        ranks = _ranks(points, found.codes, sizes)
        codes, levels = ranks[found.codes], range(1, len(sizes) + 1)
        rows.notes += found.notes
        if caution := _tiny_clusters(rows.inputs, points, codes, np.sort(sizes)[::-1]):
            warn(caution)
            rows.notes.append(caution)
        relearn = functools.partial(self._relearn, kind, rows.inputs)
        return rows.groups(
            kind,
            self.search.method,
            found.title,
            rows.rule(points.space, found.boundaries, ranks),
            levels,
            replace(rows.labelled(codes[point_indices]), search=self.search, relearn=relearn),
            within_squares(points.x, codes, len(sizes), points.counts),
            **found.details,
        )

    def _relearn[Kind: Groups](
        self, kind: type[Kind], inputs: Inputs, data: Data, counts: Counts
    ) -> Kind:
        """Weights that were given as an array belong to the first table, and are left behind."""
        plan = self if isinstance(self.row_weights, str) else replace(self, row_weights=None)
        return plan.learn(kind, Learned(inputs, counts=None if plan.row_weights else counts), data)


def _ranks(points: PointSet, codes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Largest first; then by the means, and for rings around one centre by the mean squares."""
    keys = [-sizes]
    if len(np.unique(sizes.round(6))) < len(sizes):
        for power in (1, 2):
            keys.extend(group_means(points.x**power, codes, len(sizes), points.counts).T)
    # Rounded, so that means which differ only by rounding error tie.
    return np.argsort(np.lexsort(np.round(keys[::-1], 6)))


def _tiny_clusters(inputs: Inputs, points: PointSet, codes: np.ndarray, sizes: np.ndarray) -> str:
    """A warning, if a few rows have clusters to themselves. It names what sets them apart."""
    if not (is_tiny := sizes < TINY * sizes.mean()).any():
        return ""
    x, space = points.filled, points.space
    is_member = is_tiny[codes]
    squares = (x[is_member] - overall_means(x, points.counts)) ** 2
    offsets = overall_means(squares, some(points.counts, is_member))
    by_input = np.bincount(space.owners[space.multiplier > 0], offsets, len(inputs))
    causes = [inputs[j].name for j in np.argsort(-by_input) if by_input[j] >= by_input.max() / 3]
    tiny = [round(float(size)) for size in sizes[is_tiny]]
    return (
        f"{len(tiny)} of the {len(sizes)} clusters hold only {listing(tiny)} row(s), against "
        f"{sizes[0]:,.0f} in the largest. They stand apart on {listing(causes, 3)}. Outliers, "
        "skewed inputs and rare answers do this: check those rows, take the logarithm of a "
        "skewed amount, or merge rare levels."
    )
