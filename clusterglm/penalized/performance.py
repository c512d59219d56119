"""A measure over all groups and within each, for the tables that compare a few models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from clusterglm.errors import listing
from clusterglm.penalized.crossval import LEAKAGE_NOTE, is_at_bound, rows_by_label
from clusterglm.penalized.losses import Measure
from clusterglm.report import Table

SUMMARIES = ("all_groups", "mean", "weighted_mean")


def performance(
    measure: Measure,
    links: ndarray,
    y: ndarray,
    weights: ndarray,
    groups: ndarray,
    count: int,
    folds: ndarray | None = None,
) -> ndarray:
    """For each row of `links`: the three summaries, then the measure in each of `count` groups.

    Each of the `folds` was predicted by another fit, so an AUC compares rows only within one.
    """

    def over(rows: ndarray) -> ndarray:
        if folds is None or measure.name != "auc":
            return measure(links[:, rows], y[rows], weights[rows])
        parts = [rows[part] for part in rows_by_label(folds[rows])]
        ranked = [part for part in parts if not is_at_bound(measure.family, y[part])]
        if not ranked:
            return np.full(len(links), np.nan)
        values = [measure(links[:, part], y[part], weights[part]) for part in ranked]
        return np.average(values, axis=0, weights=[weights[part].sum() for part in ranked])

    by_group = np.full((len(links), count), np.nan)
    for rows in rows_by_label(groups):
        by_group[:, groups[rows[0]]] = over(rows)
    defined = ~np.isnan(by_group[0])
    means = np.full((len(links), 2), np.nan)
    if defined.any():
        sizes = np.bincount(groups, weights, count)[defined]
        means[:, 0] = by_group[:, defined].mean(axis=1)
        means[:, 1] = by_group[:, defined] @ (sizes / sizes.sum())
    return np.column_stack([over(np.arange(len(y))), means, by_group])


@dataclass(frozen=True)
class Scoreboard:
    """Turns the numbers of `performance` into a table that explains its gaps."""

    measure: Measure
    levels: Sequence[Any]
    has_leakage: bool = False  # every value is then NaN

    def table(
        self, title: str, heading: str, labels: Sequence[Any], values: ndarray, *notes: str
    ) -> Table:
        taken = {"model", "alpha", *SUMMARIES}
        names = [f"group {level}" if level in taken else str(level) for level in self.levels]
        frame = pd.DataFrame(values, columns=[*SUMMARIES, *names])
        frame.insert(0, heading, labels)
        better = "Higher" if self.measure.name == "auc" else "Lower"
        said = [
            f"{better} is better. all_groups pools the rows; mean and weighted_mean average the "
            "groups' own figures, equally and by size."
        ]
        gaps = np.isnan(values[0, len(SUMMARIES) :])
        if self.has_leakage:
            said = [LEAKAGE_NOTE]
        elif gaps.any():
            lack = "both outcomes" if self.measure.name == "auc" else "rows"
            undefined = listing(level for level, gap in zip(self.levels, gaps, strict=True) if gap)
            said.append(f"NaN, and left out of the means, for lack of {lack}: group {undefined}.")
        return Table(title, frame, [*said, *notes])
