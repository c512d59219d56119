"""Each group as a linear function of the coefficients: rows of the design, averaged over the grid.

A term involves few axes, so its average is taken over those alone and the whole grid is never
built.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from clusterglm.contrasts.averaging import Points
from clusterglm.contrasts.grid import Grid, encoded
from clusterglm.data import Block
from clusterglm.design.columns import Part
from clusterglm.errors import ClusterGLMError
from clusterglm.formula import Design, Variable

MAX_ENTRIES = 100_000_000


def functions_of(
    grid: Grid, slope: str | None = None, units: Mapping[str, int] | None = None
) -> sparse.csr_array:
    """One row per group: its prediction, or the derivative of that in the data column `slope`.

    With `units`, it is the derivative in one column of each of those numeric variables.
    """
    design, units = grid.basis.design, units or {}
    masks: dict[tuple[str, ...], np.ndarray] = {}  # of the columns that depend on the same axes
    for part, span in design.spans.items():
        if units.keys() <= set(part.variables):
            masks.setdefault(_averaged_in(grid, [part]), np.zeros(design.width))[span] = 1

    total = sparse.csr_array((grid.count, design.width))
    for axes, mask in masks.items():
        points, owner = _points(grid, axes)
        rows = _design_rows(grid, points, slope, units)
        if axes:
            entries = points.weight, (owner, np.arange(points.size))
            rows = sparse.csr_array(entries, shape=(owner[-1] + 1, points.size)) @ rows
        rows = rows if mask.all() else rows @ _selection(mask)
        check_size(grid, rows.nnz * (1 if rows.shape[0] == grid.count else grid.count))
        total = total + (rows if rows.shape[0] == grid.count else rows[np.zeros(grid.count, int)])
    return sparse.csr_array(total)


def check_size(grid: Grid, entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise ClusterGLMError(
            f"Each of these {grid.count:,} groups involves {entries // grid.count:,} coefficients, "
            f"and the limit is {MAX_ENTRIES:,} in all. Choose some levels with at=."
        )


def is_infinite_throughout(
    grid: Grid, combinations: sparse.csr_array, slope: str | None
) -> np.ndarray:
    """Whether each combination of groups is infinite at every point it averages over.

    If only some points are, the average is infinite too, but says nothing about the groups.
    """
    coefficients, design = grid.basis.coefficients, grid.basis.design
    assert coefficients.cone
    moving = np.diff(coefficients.cone.basis.indptr) > 0
    axes = _averaged_in(grid, (part for part, span in design.spans.items() if moving[span].any()))
    if not axes:
        return np.ones(combinations.shape[0], dtype=bool)
    points, owner = _points(grid, (*axes, *grid.outer))
    rows, sizes = _design_rows(grid, points, slope, {}), np.bincount(owner)
    if np.ptp(sizes):  # nested groups have no points in common, so each is judged by itself
        infinite = np.bincount(owner, coefficients.limits(rows) != 0)
        return abs(combinations) @ ((infinite > 0) & (infinite < sizes)) == 0
    pointwise = sparse.kron(combinations, sparse.eye_array(sizes[0]), "csr") @ rows
    return (coefficients.limits(pointwise).reshape(-1, sizes[0]) != 0).all(axis=1)


def either_side(
    design: Design, slope: str, spread: float, columns_of: Callable[[Variable], dict[str, Any]]
) -> list[tuple[dict[str, np.ndarray], np.ndarray]]:
    """For a central difference: the variables a step up and a step down, each with its weights."""
    moved = [v for v in design.numerics.values() if slope in v.columns]
    columns = {name: x for variable in moved for name, x in columns_of(variable).items()}
    x, spread = np.asarray(columns[slope], float), spread or 1
    step = 1e-4 * np.clip(np.abs(x), 1e-4 * spread, spread)
    up, down = x + step, x - step
    return [
        ({v.name: encoded(v, columns | {slope: there}) for v in moved}, sign / (up - down))
        for there, sign in ((up, 1), (down, -1))
    ]


def axes_in(grid: Grid, parts: Iterable[Part]) -> set[str]:
    """With the learned clusters that they follow, and the factors that they are nested with."""
    variables = (grid.basis.design.variables[name] for part in parts for name in part.variables)
    axes = {axis for variable in variables for axis in grid.axes_of(variable)}
    axes |= {grid.leaders[axis].title for axis in axes if axis in grid.leaders}
    return axes.union(*(nest.places for nest in grid.nests if not axes.isdisjoint(nest.places)))


def _averaged_in(grid: Grid, parts: Iterable[Part]) -> tuple[str, ...]:
    """The axes to average over, and then the groups' own if the average depends on the group."""
    axes = axes_in(grid, parts)
    inner = [name for name in grid.averaged if name in axes]
    return (*inner, *(grid.outer if inner and not axes.isdisjoint(grid.outer) else ()))


def _points(grid: Grid, axes: tuple[str, ...]) -> tuple[Points, np.ndarray]:
    """The weighted points to average over, and the group that each belongs to."""
    is_shared = axes and set(axes).isdisjoint(grid.outer)
    points = grid.crossed([]) if is_shared else grid.groups
    nests = [nest for nest in grid.nests if not nest.places.keys().isdisjoint(axes)]
    inner = [x for x in axes if x not in grid.outer and not any(x in n.places for n in nests)]
    led = [name for name in inner if name in grid.leaders]
    by_rows = [x for x in inner if grid.proportional and x in grid.factors and x not in led]
    equal = [name for name in inner if name not in (*led, *by_rows)]
    tables = [*nests, *([grid.crossed(equal)] if equal else [])]
    jointly = [by_rows] * bool(by_rows) + [[grid.leaders[name].title, name] for name in led]
    tables += [grid.observed_cells(tuple(grid.factors[x].name for x in some)) for some in jointly]
    owner = np.arange(points.size)
    for table in tables:
        if np.isnan(table.weight).any():
            raise ClusterGLMError(
                "This average is weighted by the size of each level or cell, and a saved fit has "
                'none for one of under 3 rows. Use average="grid", or fit the model again.'
            )
        points, origin = points.spread_over(table)
        owner = owner[origin]
    return points._replace(weight=points.weight / np.bincount(owner, points.weight)[owner]), owner


def _design_rows(
    grid: Grid, points: Points, slope: str | None, units: Mapping[str, int]
) -> sparse.csr_array:
    basis, places, size = grid.basis, points.places, points.size
    values = {name: grid.values(v, places, size) for name, v in basis.design.variables.items()}
    for name, column in units.items():
        values[name] = (
            np.tile(np.arange(basis.design.numerics[name].width) == column, (size, 1)) * 1.0
        )
    if slope is None:
        return basis.design_rows(Block(size, values))
    spread = basis.sample.covariate_spreads[slope]
    (up, weight), (down, _) = either_side(
        basis.design, slope, spread, lambda v: grid.columns_at(v, places, size)
    )
    rise = basis.design_rows(Block(size, values | up)) - basis.design_rows(
        Block(size, values | down)
    )
    return sparse.csr_array(rise.multiply(weight[:, None]))


def _selection(mask: np.ndarray) -> sparse.csr_array:
    """Its zeros are not stored, so that they clear a NaN too."""
    kept = np.flatnonzero(mask)
    return sparse.csr_array(
        (np.ones(len(kept)), kept, np.append(0, np.cumsum(mask, dtype=int))), (len(mask),) * 2
    )
