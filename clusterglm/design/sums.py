"""One block's share of X'WX and X'u, taken by slot so that no dummy column is ever built."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clusterglm.data.rows import BLOCK_ROWS, ENTRIES_AT_ONCE, Block
from clusterglm.design.layout import Layout, Panel, Unpacked
from clusterglm.errors import ClusterGLMError

MAX_DENSE_COLUMNS = 6_000
MAX_CROSS_PRODUCTS = 100_000_000

# Up to this many numbers a row, a call for each beats laying the rows out for one matrix product.
_FEW_NUMBERS = 8

# The weight in each pair of an absorbed and a crossed level; sparse if there are many pairs.
type Incidence = np.ndarray | sparse.csr_array
_MOST_DENSE_PAIRS = 4_000_000
_MAX_DENSE_PAIRS_PER_ROW = 20
_UNCROSSED = np.zeros((0, 0))


class Gram(NamedTuple):
    """X'WX by slot: [[D, A], [A', R]], with D block diagonal unless two factors cross."""

    local: np.ndarray  # D: number × number × cell
    cross: np.ndarray  # A': other slot × number × cell
    rest: np.ndarray  # R, upper triangle
    incidence: Incidence = _UNCROSSED

    def by_column(self, layout: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """D as cell × number × number, A as cell × number × column, and R in full."""
        rest = np.triu(self.rest, 1)
        rest = rest + rest.T + np.diag(self.rest.diagonal())
        cross = layout.by_rest_column(self.cross.reshape(len(rest), -1))
        cross = cross.reshape(len(layout.rest), *self.cross.shape[1:])
        return self.local.T, cross.T, layout.by_rest_column(layout.by_rest_column(rest).T)

    def times(self, slots: np.ndarray) -> np.ndarray:
        """This matrix times a vector or some columns, all by slot."""
        rest, cells = slots[: len(self.rest)], slots[len(self.rest) :]
        local, upper = cells.reshape(*self.local.shape[1:], *slots.shape[1:]), np.triu(self.rest, 1)
        top = np.triu(self.rest) @ rest + upper.T @ rest + np.tensordot(self.cross, local, 2)
        bottom = np.einsum("ijk,jk...->ik...", self.local, local)
        bottom = (bottom + np.tensordot(self.cross, rest, (0, 0))).reshape(cells.shape)
        if crossed := self.incidence.shape[1]:
            bottom[:crossed] += self.incidence.T @ cells[crossed:]
            bottom[crossed:] += self.incidence @ cells[:crossed]
        return np.concatenate([top, bottom])


def block_rows(layout: Layout) -> int:
    """Rows a block: enough to outweigh the cost of its sums, few enough to stay in cache."""
    others = layout.rest_slot_count
    sums = others * layout.slot_count
    if others > MAX_DENSE_COLUMNS or sums > MAX_CROSS_PRODUCTS:
        raise ClusterGLMError(
            f"Beside its largest factor{'s' * bool(layout.crossed)} "
            f"({layout.slot_count - others:,} columns) the model has "
            f"{others:,} columns. The limits are {MAX_DENSE_COLUMNS:,} such columns, and "
            f"{MAX_CROSS_PRODUCTS:,} for the product of the two. Merge levels, drop an "
            "interaction, or use cg.lasso."
        )
    most = ENTRIES_AT_ONCE
    if layout.crossed and layout.absorbed:
        sums, most = sums + layout.crossed.cells * layout.absorbed.cells // 2, most // 2
    numbers = sum(len(panel.products) for panel in layout.panels)
    least = 2 * BLOCK_ROWS if numbers < 12 else BLOCK_ROWS if numbers < 20 else BLOCK_ROWS // 4
    return max(least, min(2 * sums, most) // numbers)


def slot_sums(layout: Layout, unpacked: Unpacked, values: np.ndarray) -> np.ndarray:
    """S'u."""
    sums = [np.dot(unpacked[0][1], values)]
    for panel, (codes, numbers) in zip(layout.panels[1:], unpacked[1:], strict=True):
        for weighted in [values] if numbers is None else numbers * values:
            sums.append(np.bincount(codes, weighted, panel.cells))
    return np.concatenate(sums)


def column_sums(layout: Layout, block: Block, values: np.ndarray) -> np.ndarray:
    """X'u."""
    return layout.by_column(slot_sums(layout, layout.unpack(block), values))


def cross_products(layout: Layout, unpacked: Unpacked, weights: np.ndarray | None) -> Gram:
    """S'WS."""
    size, (cells, count) = layout.rest_slot_count, layout.local.shape
    gram = Gram(
        np.zeros((count, count, cells)), np.zeros((size, count, cells)), np.zeros((size, size))
    )

    def store(rows: slice, panel: Panel, j: int, table: np.ndarray) -> None:
        start = panel.start + j * panel.cells
        if start < size:
            target = gram.rest[rows, start : start + panel.cells]
        else:
            target = gram.cross[rows, j, absorbed_cells(panel)]
        target[:] = table.reshape(-1, panel.cells)

    def absorbed_cells(panel: Panel) -> slice:
        return slice(panel.start - size, panel.start - size + panel.cells)

    # Each panel with factors: its codes, and its numbers without and with weights. None is ones.
    (_, dense), *coded = unpacked
    panels, codes = layout.panels[1:], [codes for codes, _ in coded]
    plain = [
        [None if not product else numbers[j] for j, product in enumerate(panel.products)]
        for panel, (_, numbers) in zip(panels, coded, strict=True)
    ]
    weighted = [[_times(row, weights) for row in rows] for rows in plain]

    by_cell = _dense_sums(dense, weights, gram.rest)
    for b, panel in enumerate(panels):
        slots = np.arange(panel.slots.start, panel.slots.stop).reshape(-1, panel.cells)
        tables = [by_cell(codes[b], panel.cells, row) for row in plain[b]]
        for j, table in enumerate(tables):
            store(layout.panels[0].slots, panel, j, table)
        for i, j in itertools.combinations_with_replacement(range(len(slots)), 2):
            if plain[b][i] is None:  # already summed, against the first panel's constant
                sums = tables[j][0]
            else:
                sums = np.bincount(codes[b], _times(weighted[b][i], plain[b][j]), panel.cells)
            if panel.start >= size:
                here = absorbed_cells(panel)
                gram.local[i, j, here] = gram.local[j, i, here] = sums
            else:
                gram.rest[slots[i], slots[j]] = sums

    for a, b in itertools.combinations(range(len(panels)), 2):
        first, second = panels[a], panels[b]
        if first is layout.crossed:
            return gram._replace(
                incidence=_incidence(codes[b], codes[a], second.cells, first.cells, weights)
            )
        joint = codes[a] * second.cells + codes[b]
        for (i, left), (j, right) in itertools.product(enumerate(weighted[a]), enumerate(plain[b])):
            rows = slice(first.start + i * first.cells, first.start + (i + 1) * first.cells)
            store(
                rows, second, j, np.bincount(joint, _times(left, right), first.cells * second.cells)
            )
    return gram


def _incidence(
    rows: np.ndarray, columns: np.ndarray, height: int, width: int, weights: np.ndarray | None
) -> Incidence:
    weights = np.ones(len(rows)) if weights is None else weights
    if height * width <= min(_MOST_DENSE_PAIRS, _MAX_DENSE_PAIRS_PER_ROW * len(rows)):
        return np.bincount(rows * width + columns, weights, height * width).reshape(height, width)
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((weights, places), shape=(height, width))


def _dense_sums(
    dense: np.ndarray, weights: np.ndarray | None, out: np.ndarray
) -> Callable[[np.ndarray, int, np.ndarray | None], np.ndarray]:
    """Write Z W Z' for the first panel's numbers Z into `out`.

    Returns a function that sums W Z, times one more number, by cell.
    """
    count, size = dense.shape

    def spread(codes: np.ndarray, cells: int, values: np.ndarray | None) -> sparse.csc_array:
        """Cells × rows, with each row's value in its own cell."""
        entries = dense[0] if values is None else values, codes, np.arange(size + 1)
        return sparse.csc_array(entries, (cells, size))

    if count > _FEW_NUMBERS:
        root = dense[0] if weights is None else np.sqrt(weights)
        by_row = np.multiply(dense.T, root[:, None], order="C")
        out[:count, :count] = np.dot(by_row.T, by_row)
        return lambda codes, cells, number: (spread(codes, cells, _times(root, number)) @ by_row).T

    for i, row in enumerate(dense):
        out[i, i:count] = np.dot(dense[i:], row if weights is None else row * weights)

    def by_cell(codes: np.ndarray, cells: int, number: np.ndarray | None) -> np.ndarray:
        values = _times(weights, number)
        if (count - 1) * size < BLOCK_ROWS:  # too little work to repay a sparse matrix
            return np.array([np.bincount(codes, _times(row, values), cells) for row in dense])
        return np.array(list(map(spread(codes, cells, values).dot, dense)))

    return by_cell


def _times(left: np.ndarray | None, right: np.ndarray | None) -> np.ndarray | None:
    return right if left is None else left if right is None else left * right
