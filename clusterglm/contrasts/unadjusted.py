"""The columns `n` and `raw`: the size and the plain mean of the rows that an estimate is about.

A fitted row belongs to a group if it has the group's value on each focus and `by` axis, and one of
the values that `at` gives on each other axis.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from clusterglm.contrasts.estimates import Estimates
from clusterglm.contrasts.grid import Grid
from clusterglm.data import Block
from clusterglm.inference.sample import CellTotals, ColumnReader
from clusterglm.storage import MIN_SAVED_ROWS

_RELATIVE_TOLERANCE = 1e-12  # so that 0.1 + 0.2 matches 0.3


class _Axis(NamedTuple):
    """One axis of the grid, as far as it is needed to classify rows on a worker."""

    name: str  # the key of a factor among a block's values, or else a data column
    values: list[Any]  # distinct
    indexes_by_code: np.ndarray | None = None  # a factor's: each level's index in `values`, or −1

    def match_rows(self, block: Block, reader: ColumnReader | None) -> np.ndarray:
        """Return each row's index in `values`, or a negative number."""
        if self.indexes_by_code is not None:
            return self.indexes_by_code[block.values[self.name]]
        assert reader
        if any(isinstance(value, str) for value in self.values) or not reader.is_numeric(self.name):
            return reader.encode_labels(self.name, self.values)
        return _match_numbers(reader(self.name), self.values)


def summarize_rows(estimates: Estimates) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's `n`, and its mean of the response as modelled. Unknown values are NaN."""
    grid, sample = estimates.grid, estimates.basis.sample
    filters = [_build_axis(grid, name) for name in list_filters(grid)]
    outer_names = [name for name in grid.outer if not _is_exposure(grid, name)]
    outer = [_build_axis(grid, name) for name in outer_names]
    group_keys = np.zeros(grid.count, np.intp)
    for name, axis in zip(outer_names, outer, strict=True):
        indexes_by_value = {value: index for index, value in enumerate(axis.values)}
        indexes = np.array([indexes_by_value[value] for value in grid.axes[name]])
        group_keys = group_keys * len(axis.values) + indexes[grid.groups.places[name]]
    keys, cells = np.unique(group_keys, return_inverse=True)

    assign_cells = functools.partial(_assign_cells, outer, filters, keys)
    axes = [*outer, *filters]
    reads_columns = any(axis.indexes_by_code is None for axis in axes)
    if len(axes) == 1 and not reads_columns and sample.has_cells(name := axes[0].name):
        by_level = sample.cells(name)
        level_count = len(by_level.n)
        level_cells = assign_cells(Block(level_count, {name: np.arange(level_count)}), None)
        used = level_cells >= 0
        totals = CellTotals(*(np.bincount(level_cells[used], x[used], len(keys)) for x in by_level))
    elif sample.training is not None:
        totals = sample.total_by_cell(assign_cells, len(keys), reads_columns)
    else:
        estimates.remark("Here n and raw need the training rows, and a saved fit holds none.")
        return np.full(grid.count, np.nan), np.full(grid.count, np.nan)

    with np.errstate(invalid="ignore"):
        means = totals.total / (totals.weight if estimates.keeps_offsets else totals.exposure)
    raw = means[cells]
    if np.isnan(totals.total[cells]).any():
        estimates.remark(
            f"A saved fit has no raw value for a level of under {MIN_SAVED_ROWS} rows."
        )
    if estimates.basis.family.link.name == "log":
        raw = raw * np.exp(estimates.offset)
    return totals.n[cells].astype(int), raw


def list_filters(grid: Grid) -> list[str]:
    """Return the axes in `at`, other than the groups' own, that can exclude rows."""
    names = []
    for name, values in grid.fixed.items():
        has_every_level = name in grid.factors and len(values) == len(grid.factors[name].levels)
        if not (name in grid.outer or has_every_level or _is_exposure(grid, name)):
            names.append(name)
    return names


def _is_exposure(grid: Grid, name: str) -> bool:
    """Whether `name` is only in the offset of a log link. It then scales `raw`, and no more."""
    variables = grid.basis.design.variables.values()
    is_in_term = name in grid.factors or any(name in variable.columns for variable in variables)
    return grid.basis.family.link.name == "log" and not is_in_term


def _build_axis(grid: Grid, name: str) -> _Axis:
    values = list(dict.fromkeys(grid.axes[name]))
    if (factor := grid.factors.get(name)) is None:
        return _Axis(name, values)
    indexes_by_code = np.full(len(factor.levels), -1)
    indexes_by_code[factor.positions(values)[:-1]] = np.arange(len(values))
    return _Axis(factor.name, values, indexes_by_code)


def _assign_cells(
    outer: list[_Axis],
    filters: list[_Axis],
    keys: np.ndarray,
    block: Block,
    reader: ColumnReader | None,
) -> np.ndarray:
    """Return each row's index in the sorted `keys`, or −1 if it belongs to no group."""
    row_keys, is_selected = np.zeros(block.size, np.intp), np.ones(block.size, bool)
    for axis in filters:
        is_selected &= axis.match_rows(block, reader) >= 0
    for axis in outer:
        indexes = axis.match_rows(block, reader)
        is_selected &= indexes >= 0
        row_keys = row_keys * len(axis.values) + indexes
    cells = np.searchsorted(keys, row_keys).clip(max=len(keys) - 1)
    return np.where(is_selected & (keys[cells] == row_keys), cells, -1)


def _match_numbers(column: np.ndarray, values: list[Any]) -> np.ndarray:
    """Return each entry's index in `values`, or −1. A float32 column is compared as float32."""
    numbers = np.array(values, column.dtype if column.dtype.kind == "f" else float).astype(float)
    order = np.argsort(numbers)
    midpoints = (numbers[order][1:] + numbers[order][:-1]) / 2
    nearest = order[np.searchsorted(midpoints, column)]
    return np.where(np.isclose(column, numbers[nearest], _RELATIVE_TOLERANCE, 0), nearest, -1)
