"""One round of k-means or k-medians, from the final groups, which it must leave as they are."""

from collections.abc import Sequence

import numpy as np

from clusterglm.groups.boundaries import NearestCenter
from clusterglm.groups.result import Groups
from clusterglm.teaching import textbook
from clusterglm.teaching.groups.rows import MOST_COORDINATES, Placed, coordinates, scaling
from clusterglm.teaching.lines import MOST_ADDED, Lines, without_noise
from clusterglm.teaching.worked import num, total

MOST_CLUSTERS = 3
MOST_ASSIGNED = 2


def steps(groups: Groups, placed: Placed | None) -> dict[str, Sequence]:
    power, centre = (2, "mean") if groups.method == "kmeans" else (1, "median")
    method = (
        f"Two steps alternate: move each centre to the {centre} of its rows, then give each row to "
        f"its nearest centre. Neither can raise the sum of the {'squared ' * (power - 1)}distances "
        "from rows to their centres. Different starts can end differently, so the best of several "
        "is kept. Here is one more round, from the final clusters."
    )
    titled: dict[str, Sequence] = {"Method": [method], "Distances": scaling(groups, placed)}
    if placed is None:
        return titled
    boundaries = groups._rule.boundaries
    assert isinstance(boundaries, NearestCenter)
    centres = boundaries.centers[np.argsort(groups._rule.ranks)]
    centres = without_noise(centres, np.nanmax(np.abs(placed.x), axis=0))
    titled["Find the centres"] = _centres(groups, placed, centres, centre)
    titled["Assign the rows"] = _assignment(groups, placed, centres, power)
    if power == 2:
        titled["Sum of squares"] = _squares(groups, placed, centres)
    moved = np.count_nonzero(
        groups._rule.codes(groups._rows("This").data)[placed.rows] != placed.codes
    )
    titled["Check"] = [
        f"{moved:,} rows would change cluster."
        if moved
        else "No row changes cluster, so the centres would not move again: the search has ended."
    ]
    return titled


def _centres(groups: Groups, placed: Placed, centres: np.ndarray, kind: str) -> Lines:
    weighted = "weighted " * (placed.counts is not None)
    lines = Lines([f"In each coordinate, take the {weighted}{kind} of the cluster's rows."])
    if kind == "median" and groups._rule.space.blocks:
        lines.append("A nominal input takes its commonest level instead.")
    weights = np.ones(len(placed.x)) if placed.counts is None else placed.counts
    for code, level in enumerate(groups.levels[:MOST_CLUSTERS]):
        for j, name in enumerate(coordinates(groups)[: MOST_COORDINATES - 1]):
            own = (placed.codes == code) & ~np.isnan(placed.x[:, j])
            values, label = placed.x[own, j], f"{name} in cluster {level}"
            if kind == "median" or not own.any():
                lines.show(f"Centre of {label}", centres[code, j])
                continue
            added = float(without_noise(weights[own] @ values, weights[own] @ np.abs(values)))
            if 1 < len(values) <= MOST_ADDED and not weighted:
                lines.show(f"Total of {label}", total(values))
            lines.show(f"Mean of {label}", num(added) / weights[own].sum())
    if len(centres) > MOST_CLUSTERS or centres.shape[1] >= MOST_COORDINATES:
        lines.append("The other clusters and coordinates work alike.")
    return lines


def _assignment(groups: Groups, placed: Placed, centres: np.ndarray, power: int) -> Lines:
    how = "squares of its gaps" if power == 2 else "sizes of its gaps"
    lines = Lines([f"For each row and centre, add up the {how}. The least total wins."])
    firsts = np.unique(placed.codes, return_index=True)[1][:MOST_ASSIGNED]
    for row in firsts:
        known, own = ~np.isnan(placed.x[row]), int(placed.codes[row])
        rivals = np.argsort((np.abs(centres - placed.x[row])[:, known] ** power).sum(axis=1))
        for code in sorted({own, *rivals[:MOST_CLUSTERS].tolist()}):
            terms = textbook.gaps(placed.x[row, known], centres[code, known], power)
            lines.add(f"{placed.name(row)} to centre {groups.levels[code]}", terms)
        lines.append(f"So {placed.name(row)} goes to cluster {groups.levels[own]}.")
    return lines


def _squares(groups: Groups, placed: Placed, centres: np.ndarray) -> Lines:
    lines = Lines(["Add up the rows' squared distances from their own centres."])
    if np.isnan(placed.x).any():
        lines.append("An incomplete row is measured on the inputs that it has.")
        lines.show("Within-cluster sum of squares", groups.wss)
        return lines
    each = ((placed.x - centres[placed.codes]) ** 2).sum(axis=1)
    each = each if placed.counts is None else each * placed.counts
    sums = np.bincount(placed.codes, each)
    for code, level in enumerate(groups.levels[:MOST_CLUSTERS]):
        own = each[placed.codes == code]
        lines.show(f"In cluster {level}", total(own) if len(own) <= MOST_ADDED else sums[code])
    lines.add("Within-cluster sum of squares", sums.tolist())
    return lines
