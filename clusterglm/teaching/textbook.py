"""Formulas on plain numbers that both a result's solution and a practice problem write out."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from clusterglm.report.numbers import number
from clusterglm.teaching.lines import Lines, without_noise
from clusterglm.teaching.worked import Calculation, log, num, sqrt, total


def mean(lines: Lines, label: str, values: np.ndarray) -> float:
    return lines.show(label, total(values) / len(values) if len(values) > 1 else values[0])


def squares_about(values: np.ndarray, centre: float) -> list[Calculation]:
    return [num(gap) ** 2 for gap in without_noise(values - centre, abs(centre))]


def within_squares(lines: Lines, groups: Mapping[str, np.ndarray]) -> float:
    lines.append("Square each value's distance from its group's mean, and pool the groups.")
    squares = [lines.add(f"Squares in {x}", squares_about(y, y.mean())) for x, y in groups.items()]
    return lines.add("Residual sum of squares", squares)


def between_squares(lines: Lines, sizes: np.ndarray, means: np.ndarray, grand: float) -> float:
    lines.append("Square each group's distance from the overall mean, and multiply by its size.")
    terms = [n * (num(own) - grand) ** 2 for n, own in zip(sizes, means, strict=True)]
    return lines.add("Sum of squares between groups", terms)


def deviance_share(observed: Iterable[float], expected: Iterable[float]) -> Calculation:
    """2 Σ O log(O/E). A count of zero adds nothing."""
    pairs = zip(observed, expected, strict=True)
    return 2 * total(o * log(num(o) / e) for o, e in pairs if o > 1e-9 * e)


def gaps(point: np.ndarray, other: np.ndarray, power: int) -> list[Calculation]:
    """The terms of the squared Euclidean distance or, with `power` 1, the Manhattan distance."""
    pairs = zip(point, other, strict=True)
    if power == 1:
        return [num(max(pair)) - min(pair) for pair in pairs]
    return [(num(a) - b) ** 2 for a, b in pairs]


LINKAGES = {
    "single": "the distance between their nearest members",
    "complete": "the distance between their farthest members",
    "average": "the mean distance from a member of one to a member of the other",
    "ward": "the distance between their means, times the square root of 2ab/(a + b) for sizes a "
    "and b",
}


def ward_height(first: np.ndarray, second: np.ndarray, distance: Calculation) -> Calculation:
    a, b = len(first), len(second)
    return distance if a == b == 1 else sqrt(2 * num(a) * b / (num(a) + b)) * distance


CUTS = (
    "Cut halfway between neighbouring values. On each side, add up the squared distances from "
    "that side's mean."
)


def cuts(name: str, x: np.ndarray, y: np.ndarray) -> list[dict[str, Any]]:
    """A table's rows: each cut of x, and the sums of squares of y that it leaves."""
    rows = []
    for low, high in itertools.pairwise(np.unique(x)):
        below, above = (side.var() * len(side) for side in (y[x <= low], y[x > low]))
        squares = {"squares below": below, "squares above": above, "total": below + above}
        rows.append({"cut": f"{name} < {number((low + high) / 2, 7)}", **squares})
    return rows
