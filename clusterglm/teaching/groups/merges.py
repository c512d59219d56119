"""The merges of a hierarchy: all of them for a few rows, and otherwise the last few."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from clusterglm.groups.hierarchy import Hierarchy, Merging
from clusterglm.groups.space import Space
from clusterglm.report import Table
from clusterglm.report.numbers import number
from clusterglm.teaching import textbook
from clusterglm.teaching.groups.rows import MOST_ROWS, Placed, scaling
from clusterglm.teaching.lines import MOST_ADDED, Lines
from clusterglm.teaching.worked import Calculation, num, sqrt, total

MOST_MERGES = 4
MOST_PAIRS = 4_000_000


def steps(groups: Hierarchy, placed: Placed | None) -> dict[str, Sequence]:
    method = "Each row starts as a cluster, and the two nearest clusters merge until one is left."
    distances, lines = scaling(groups, placed), Lines()
    count = len(groups._merges)
    shown = range(count) if count < MOST_ROWS else range(count - MOST_MERGES, count)
    if len(shown) < count:
        lines.append(f"Here are the last {len(shown)} of the {count:,} merges.")
    search, space = groups._training and groups._training.search, groups._rule.space
    linkage = search._linkage if isinstance(search, Merging) else ""
    if linkage:
        method += f" The distance between two clusters is {textbook.LINKAGES[linkage]}."
    if placed is not None and len(placed.x) <= MOST_ROWS:
        distances.append(_table(placed, space))
    is_plain = placed is not None and placed.counts is None and not np.isnan(placed.x).any()
    if placed is not None and not is_plain:
        lines.append("With weights or missing inputs, the heights are quoted from the search.")
    for step in shown:
        if placed is not None and is_plain:
            _merge(lines, groups, placed, linkage, step)
        else:
            lines.show(f"Height of merge {step + 1:,}", groups._merges[step, 2])
    k = len(groups.levels)
    undone = {1: "no merge", 2: "the last merge"}.get(k, f"the last {k - 1:,} merges")
    cut = (
        f"Cutting at height {number(groups._height)} undoes {undone}. What is left are the groups."
    )
    return {"Method": [method], "Distances": distances, "Merge": lines, "Cut": [cut]}


def _table(placed: Placed, space: Space) -> Table:
    names = [placed.name(row) for row in range(len(placed.x))]
    frame = pd.DataFrame(space.between(placed.x, placed.x), columns=names)
    frame.insert(0, "from", names)
    return Table("", frame, ["The distances between rows."])


def _merge(lines: Lines, groups: Hierarchy, placed: Placed, linkage: str, step: int) -> None:
    assert groups._training is not None and groups._training.order is not None
    leaf_rows = placed.rows.searchsorted(groups._training.order)
    leaves = (_members(groups._merges, int(side)) for side in groups._merges[step, :2])
    sides = sorted(sorted(leaf_rows[side].tolist()) for side in leaves)
    first, second = (placed.x[rows] for rows in sides)
    height: Calculation | float = groups._merges[step, 2]
    space, detail = groups._rule.space, ""
    if linkage == "ward":
        height = textbook.ward_height(
            first, second, _distance(first.mean(0), second.mean(0), space)
        )
    elif len(first) * len(second) <= MOST_PAIRS:
        between = space.between(first, second)
        if linkage == "average" and between.size > 1:
            added = total(between.ravel()) if between.size <= MOST_ADDED else num(between.sum())
            height = added / between.size
        else:
            place = between.argmax() if linkage == "complete" else between.argmin()
            i, j = np.unravel_index(place, between.shape)
            height = _distance(first[i], second[j], space)
            deciding = f", by {placed.name(sides[0][i])} and {placed.name(sides[1][j])}"
            detail = deciding * (between.size > 1)
    lines.append(f"Join {_called(placed, sides[0])} to {_called(placed, sides[1])}{detail}.")
    lines.show(f"Height of merge {step + 1:,}", height)


def _distance(point: np.ndarray, other: np.ndarray, space: Space) -> Calculation:
    if space.metric == "correlation" or len(point) > MOST_ADDED:
        return num(space.between(point[None], other[None])[0, 0])
    if space.norm == "manhattan" or len(point) == 1:
        return total(textbook.gaps(point, other, 1))
    return sqrt(total(textbook.gaps(point, other, 2)))


def _members(merges: np.ndarray, cluster: int) -> list[int]:
    leaves, waiting, found = len(merges) + 1, [cluster], []
    while waiting:
        if (each := waiting.pop()) < leaves:
            found.append(each)
        else:
            waiting += map(int, merges[each - leaves, :2])
    return found


def _called(placed: Placed, members: list[int]) -> str:
    if len(members) >= MOST_ROWS:
        return f"a cluster of {len(members):,} rows"
    numbers = ", ".join(str(placed.rows[row] + 1) for row in members)
    return f"rows {{{numbers}}}" if members[1:] else f"row {numbers}"
