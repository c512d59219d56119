"""Two solutions side by side on one table: what reweighting, a method or a new wave changed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from clusterglm.data import caller_scope
from clusterglm.errors import ClusterGLMError
from clusterglm.groups import portraits
from clusterglm.groups.averages import Counts, group_sizes, some
from clusterglm.groups.inputs import Inputs, named_inputs
from clusterglm.groups.summary import LabelledRows
from clusterglm.report import Report, Table
from clusterglm.report.numbers import number

MOST_CELLS = 1_000_000


class Labelling(NamedTuple):
    levels: tuple[Any, ...]
    inputs: Inputs
    rows: LabelledRows
    is_assigned: bool  # rather than learned from these rows


class Comparison(Report):
    """What `Groups.compare` gives. It prints and exports as its two tables.

    Attributes
    ----------
    variables : Table
        For each input of either solution: the range of the group means and the mean within-group
        standard deviation, before and after, and their changes in per cent.
    crosstab : Table
        The number of rows with each pair of labels.
    agreement : float
        The adjusted Rand index: 1 for the same groups, about 0 for unrelated ones.

    Examples
    --------
    >>> rows = {"x": [1, 2, 3, 11, 12]}
    >>> cg.kmeans("~ x", rows, k=2).compare(cg.hclust("~ x", rows, k=2)).agreement
    1.0
    """

    def __init__(self, before: Labelling, after: Labelling) -> None:
        both = _labelled_by_both(before, after)
        first, second = (solution.rows.codes[both] for solution in (before, after))
        people = _people(before, after)
        self._inputs = tuple({x.name: x for x in (*before.inputs, *after.inputs)}.values())
        self._sides = {
            name: (
                replace(side.rows, codes=np.where(both, side.rows.codes, -1), counts=people),
                side.levels,
            )
            for name, side in {"Before": before, "After": after}.items()
        }
        self.variables = _separation(self._inputs, list(self._sides.values()))

        shape = len(before.levels), len(after.levels)
        cells = first * shape[1] + second
        counts = group_sizes(cells, shape[0] * shape[1], some(people, both)).reshape(shape)
        self.agreement = _adjusted_rand(counts)
        frame = pd.DataFrame(counts, columns=[f"to {level}" for level in after.levels])
        frame.insert(0, "group", before.levels)
        notes = [
            f"Adjusted Rand index: {number(self.agreement, 3)}. Labels follow size, and may swap."
        ]
        if before.is_assigned or after.is_assigned:
            sides = {"first": before, "second": after}
            which = " and ".join(name for name, side in sides.items() if side.is_assigned)
            notes.append(
                f"The {which} solution assigned these {both.sum():,} rows, having learned from "
                "others."
            )
        self.crosstab = Table("Rows by their group before and after", frame, notes)
        super().__init__(self.variables, self.crosstab)

    def to_frame(self) -> pd.DataFrame:
        """The unrounded rows of `variables`."""
        return self.variables.to_frame()

    def plot(self, variables: str | Sequence[str] = (), *, ax: Axes | None = None) -> Axes:
        """Draw each group's densities before and after, of the inputs or of these `variables`.

        Examples
        --------
        >>> rows = {"x": [1, 2, 3, 11, 12]}
        >>> cg.kmeans("~ x", rows, k=2).compare(cg.hclust("~ x", rows, k=2)).plot().get_title()
        'Before'
        """
        named = named_inputs(variables, self._sides["Before"][0].data, caller_scope())
        return portraits.densities(named or self._inputs, self._sides, ax)


def _labelled_by_both(before: Labelling, after: Labelling) -> np.ndarray:
    if len(before.levels) * len(after.levels) > MOST_CELLS:
        raise ClusterGLMError(
            f"compare() tabulates at most {MOST_CELLS:,} pairs of labels. Use fewer groups."
        )
    both = (before.rows.codes >= 0) & (after.rows.codes >= 0)
    if not both.any():
        raise ClusterGLMError("No row has a group in both solutions. Give other rows as data=.")
    return both


def _people(before: Labelling, after: Labelling) -> Counts:
    """How many people each row stands for, if either solution counted them."""
    given = [side.rows.counts for side in (before, after) if side.rows.counts is not None]
    return np.min(given, axis=0) if given else None


def _adjusted_rand(crosstab: np.ndarray) -> float:
    """The pairs that both solutions put together, from 0 by chance to 1 at most."""
    both, first, second, every = (
        sum(n * (n - 1) for n in np.ravel(sizes).tolist())
        for sizes in (crosstab, crosstab.sum(axis=1), crosstab.sum(axis=0), crosstab.sum())
    )
    if first == second == both:
        return 1.0
    return float(
        2 * (both * every - first * second) / ((first + second) * every - 2 * first * second)
    )


def _separation(inputs: Inputs, solutions: list[tuple[LabelledRows, tuple[Any, ...]]]) -> Table:
    sides = []
    for rows, levels in solutions:
        k = len(levels)
        moments = [each for variable in inputs for each in rows.describe(variable, k)]
        means = pd.DataFrame([each.mean for each in moments])
        sds = pd.DataFrame([np.full(k, np.nan) if m.sd is None else m.sd for m in moments])
        sides.append({"range": means.max(axis=1) - means.min(axis=1), "sd": sds.mean(axis=1)})
    frame = pd.DataFrame({"variable": [each.name for each in moments]})
    for measure in ("range", "sd"):
        old, new = (side[measure] for side in sides)
        frame[f"{measure}_before"], frame[f"{measure}_after"] = old, new
        frame[f"{measure}_change"] = 100 * (new / old.where(old > 0) - 1)
    note = (
        "range: the largest group mean less the smallest. sd: the mean of the groups' standard "
        "deviations. Changes are in per cent. A wider range and a smaller sd separate better."
    )
    return Table("Separation of each variable, before and after", frame, [note])
