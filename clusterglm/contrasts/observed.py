"""Averages over the fitted rows: set every row to one level, predict, and take the mean.

A row counts by its trials or weight, and in a rate by its exposure too.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from clusterglm.contrasts.grid import Grid
from clusterglm.contrasts.linear_functions import check_size, either_side
from clusterglm.data import Block
from clusterglm.design.sums import column_sums
from clusterglm.errors import ClusterGLMError, listing
from clusterglm.inference.basis import Basis

MAX_PREDICTIONS = 5_000_000_000
MAX_GROUPS = 5_000

Totals = tuple[float, float, np.ndarray]  # the rows' weight, their total, and its gradient


@dataclass(frozen=True)
class Averager:
    """Gives one group's weight, its mean prediction or slope, and that mean's gradient."""

    grid: Grid
    basis: Basis
    per_unit: bool
    offsets: np.ndarray  # by group, if at= sets them
    slope: str | None
    rows: Block | None = None  # in place of the fitted ones

    @property
    def is_additive(self) -> bool:
        """Whether a change of group moves every row's prediction alike."""
        grid, design = self.grid, self.basis.design
        if not self.basis.family.is_linear or self.slope or own_rows(grid):
            return False
        settings = {*grid.focus, *grid.fixed}
        moved = {name for name, x in design.variables.items() if settings & {*grid.axes_of(x)}}
        return all(moved >= {*x.variables} or not moved & {*x.variables} for x in design.parts)

    def __call__(self, group: int) -> Totals:
        """The groups' factors, unless they pick their own rows, and `at` are set for all rows."""
        grid, places = self.grid, self.grid.groups.take(np.array([group])).places
        picking = set(own_rows(grid))
        settings = {*grid.focus, *grid.fixed} - picking
        assigned, selected = {}, {}
        for name, variable in self.basis.design.variables.items():
            axes = set(grid.axes_of(variable))
            if axes and axes <= settings:
                assigned[name] = grid.values(variable, places, 1)
            elif axes and axes <= picking:
                selected[name] = grid.values(variable, places, 1)
            elif axes & settings:
                raise ClusterGLMError(
                    f"{name} mixes {listing(axes & settings)} with other columns, which "
                    'average="observed" cannot take apart. Write it as an interaction, with a '
                    "colon."
                )
        is_set = self.per_unit or grid.offsets(self.per_unit)
        setting = _Setting(
            self.basis.without_rows(), assigned, selected, self.offsets[group] if is_set else None
        )
        if self.slope:
            given = {name: grid.axes[name][places.get(name, [0])[0]] for name in settings}
            rise = functools.partial(
                setting.rise, self.slope, grid.basis.sample.covariate_spreads, given
            )
            count, total, gradient = grid.basis.sample.total_with_columns(rise)
        else:
            rows = self.rows or grid.basis.training("This").rows
            count, total, gradient = rows.total(setting.totals)
        return (count, total / count, gradient / count) if count else (0, np.nan, gradient)


def observed_means(averager: Averager) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    grid, basis = averager.grid, averager.basis
    rows, is_additive = basis.training('average="observed"').rows, averager.is_additive
    if grid.count > MAX_GROUPS or (grid.count * basis.nobs > MAX_PREDICTIONS and not is_additive):
        raise ClusterGLMError(
            f'average="observed" predicts every row for every group, and is limited to '
            f"{MAX_GROUPS:,} groups and {MAX_PREDICTIONS:,} predictions. Choose some levels with "
            'at=, or use average="grid".'
        )
    check_size(grid, grid.count * basis.design.width)
    if several := [name for name in grid.averaged if name in grid.fixed]:
        raise ClusterGLMError(
            f'With average="observed", give {listing(several)} one value, or name it in by= too.'
        )
    each = averager
    if is_additive:  # one row shows how the groups differ, and one pass where they all stand
        each = replace(averager, rows=rows.total(lambda block: [block[:1]] * bool(block.size))[0])
    sizes, means, gradients = map(np.array, zip(*map(each, range(grid.count)), strict=True))
    if is_additive:
        known = int(np.isfinite(means).argmax())
        sizes[:], mean, gradient = averager(known)
        means, gradients = means - means[known] + mean, gradients - gradients[known] + gradient
    return sizes, means, sparse.csr_array(gradients)


def own_rows(grid: Grid) -> list[str]:
    """The factors that pick out their own rows, where other rows could not take their levels.

    These are the ones in `by`, nested ones, and learned clusters beside their inputs.
    """
    tied = {leader.title for leader in grid.leaders.values()}.union(*(n.places for n in grid.nests))
    return [x for x in grid.focus if x in tied] + [name for name in grid.by if name in grid.factors]


@dataclass(frozen=True)
class _Setting:
    """What travels to the rows."""

    basis: Basis
    assigned: dict[str, np.ndarray]
    selected: dict[str, np.ndarray]
    offset: float | None  # for every row, or None to keep their own

    def totals(self, block: Block) -> Totals:
        block, sizes = self._applied(block[self._chosen(block)] if self.selected else block)
        return sizes.sum(), *self._weighted(block, sizes)

    def rise(
        self,
        slope: str,
        spreads: dict[str, float],
        given: dict[str, Any],
        block: Block,
        column: Callable[[str], np.ndarray],
    ) -> Totals:
        """As `totals`, of each row's derivative in the column `slope`."""
        chosen = self._chosen(block)
        block, sizes = self._applied(block[chosen])
        if not block.size:
            return 0, 0, np.zeros(self.basis.design.width)

        def read(name: str) -> np.ndarray:
            return np.full(block.size, given[name]) if name in given else column(name)[chosen]

        steps = either_side(
            self.basis.design, slope, spreads[slope], lambda v: {x: read(x) for x in v.columns}
        )
        up, down = (
            self._weighted(replace(block, values=block.values | moved), sizes * weight)
            for moved, weight in steps
        )
        return sizes.sum(), up[0] + down[0], up[1] + down[1]

    def _chosen(self, block: Block) -> np.ndarray:
        matches = [block.values[name] == value for name, value in self.selected.items()]
        return np.all([np.ones(block.size, bool), *matches], axis=0)

    def _applied(self, block: Block) -> tuple[Block, np.ndarray]:
        """The rows as they are set, and what each counts for."""
        is_rate = self.offset is not None and self.basis.family.link.name == "log"
        sizes = block.exposures if is_rate else block.weigh(np.ones(block.size))
        values = {
            k: np.broadcast_to(x, (block.size, *x.shape[1:])) for k, x in self.assigned.items()
        }
        offset = block.offset if self.offset is None else np.full(block.size, self.offset)
        return replace(block, values=block.values | values, offset=offset), sizes

    def _weighted(self, block: Block, weights: np.ndarray) -> tuple[float, np.ndarray]:
        link, eta = self.basis.family.link, self.basis.linear_predictor(block)
        with np.errstate(all="ignore"):
            mean = link.inverse(eta)
            slope = np.where(np.isfinite(eta), link.slope(eta, mean), 0)
        return weights @ mean, column_sums(self.basis.coefficients.layout, block, weights * slope)
