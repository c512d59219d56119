"""The rows of a table of groups: which by-group and label each has, and which group it is."""

from typing import Any

import numpy as np
import pandas as pd

from clusterglm.contrasts.grid import Grid
from clusterglm.contrasts.naming import Cell

# A factor's column cannot take one of these names.
_HEADINGS = {"group", "versus", "contrast", "term", "letters", "n", "raw", "credibility", "df"}
_HEADINGS |= {"estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"}


class Listing:
    """For each row, its `family` (by-group), `label` and `group`. A level without rows has −1."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.group, factor = grid, np.arange(grid.count), grid.factor
        self._firsts, self.family = self._distinct(grid.by[::-1])
        if len(grid.focus) == 1:
            self.labels, self.label = grid.axes[grid.title], grid.groups.places[grid.title]
            if grid.requested_cells is not None:
                indexes = grid.requested_cells.places[grid.title]
                self.labels = [self.labels[index] for index in indexes]
                self.label = np.searchsorted(indexes, self.label)
        else:
            firsts, self.label = self._distinct(grid.focus)
            levels = [[grid.axes[x][i] for i in grid.groups.places[x][firsts]] for x in grid.focus]
            self.labels = [Cell(cell) for cell in zip(*levels, strict=True)] or ["all"]
        is_full = grid.count == self.families * len(self.labels)
        if factor and factor.empty and factor.title not in grid.fixed and is_full:
            indexes_by_label = dict.fromkeys(factor.empty, -1)
            indexes_by_label |= {label: index for index, label in enumerate(self.labels)}
            self.labels = [label for label in factor.declared if label in indexes_by_label]
            within = np.array([indexes_by_label[label] for label in self.labels])
            groups = self.group.reshape(self.families, -1)
            self.group = np.where(within < 0, -1, groups[:, within.clip(0)]).ravel()
            self.family, self.label = np.divmod(np.arange(len(self.group)), len(self.labels))

    @property
    def families(self) -> int:
        return len(self._firsts)

    def _distinct(self, axes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The first group with each combination along these axes, and each group's combination."""
        if not axes:
            return np.zeros(1, int), np.zeros(self.grid.count, int)
        places, shape = self.grid.groups.places, [len(self.grid.axes[name]) for name in axes]
        cells = np.ravel_multi_index([places[name] for name in axes], shape, order="F")
        return np.unique(cells, return_index=True, return_inverse=True)[1:]

    def by_columns(self, family: np.ndarray) -> dict[str, Any]:
        return self._columns(self.grid.by, self._firsts[family], "by_")

    def label_columns(self) -> dict[str, Any]:
        """For every row: `group`, or a column for each of several factors."""
        if len(self.grid.focus) == 1:
            return self.by_columns(self.family) | {"group": as_index(self.labels).take(self.label)}
        return self.by_columns(self.family) | self._columns(self.grid.focus, self.group, "group_")

    def _columns(self, axes: list[str], groups: np.ndarray, prefix: str) -> dict[str, Any]:
        places = self.grid.groups.places
        return {
            heading(x, prefix): as_index(self.grid.axes[x]).take(places[x][groups]) for x in axes
        }


def heading(name: str, prefix: str) -> str:
    return prefix * (name in _HEADINGS) + name


def as_index(labels: Any) -> pd.Index:
    is_cells = len(labels) and isinstance(labels[0], Cell)
    return pd.Index(list(map(str, labels)) if is_cells else labels, tupleize_cols=False)


def listed(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Values for the listed rows: NaN where the place is −1."""
    return np.append(values, np.nan)[places]
