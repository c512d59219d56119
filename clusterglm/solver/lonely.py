"""Directions in the coefficients that only one cluster, or one row, says anything about.

If Xv is zero outside one cluster, that cluster's residuals are orthogonal to it whatever the
response, so a sandwich finds no variance along v. An estimate l'b with l'v ≠ 0 could not be made
without that cluster, and has no robust error. A few random mixtures of all such v show which.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from clusterglm.data import Block, Rows
from clusterglm.data.rows import BLOCK_ROWS
from clusterglm.design.layout import Layout
from clusterglm.design.sums import Gram, block_rows, cross_products, slot_sums
from clusterglm.solver.covariance import Covariance
from clusterglm.solver.factorisation import Factorisation
from clusterglm.solver.graphs import distinct_pairs, heights_across_cuts
from clusterglm.solver.solution import FittedRows, Solution

_MIXTURES = 2
_NONE, _SEVERAL = -1, -2
_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class _Owners:
    """For each slot, the one cluster that has rows in its cell."""

    clusters: np.ndarray

    def __add__(self, other: _Owners) -> _Owners:
        a, b = self.clusters, other.clusters
        return _Owners(np.where(a == _NONE, b, np.where((b == _NONE) | (a == b), a, _SEVERAL)))


def lonely_rows(usual: Covariance, exact: list[sparse.csr_array]) -> np.ndarray | None:
    """The directions of the rows with leverage 1, given rows of W^½X that include them all.

    A row of leverage 1 is still fitted exactly after the responses are moved at random.
    """
    if not exact:
        return None
    rows = sparse.vstack(exact, format="csr")
    moves = np.random.default_rng(0).normal(size=(rows.shape[0], _MIXTURES))
    alone = (np.abs(rows @ usual.times(rows.T @ moves) - moves) < 1e-8).all(axis=1, keepdims=True)
    return usual.times(rows.T @ (moves * alone)) if alone.any() else None


def lonely_directions(solution: Solution, cluster: str, count: int) -> np.ndarray | None:
    """Columns × `_MIXTURES`, or None if there are none. `cluster` names the codes in the rows.

    A cell within one cluster, and crossed levels that one cluster ties to the rest, are read off
    the codes. Any other is found by leaving out half of the clusters at a time, and halving again
    where a column is then lost.
    """
    layout, inverse = solution.coefficients.layout, solution.estimate.inverse
    rows, separated = solution.rows, solution.separated
    if separated:
        rows = rows.then(lambda block: block[~separated(block)])
    rng = np.random.default_rng(0)
    owners = rows.total(
        lambda block: _owners(layout, block, cluster), 4 * block_rows(layout)
    ).clusters
    if not layout.design.whole:  # a cell's indicator need not be among the model's functions
        owners = np.full_like(owners, _SEVERAL)

    found = [
        null @ rng.normal(size=(null.shape[1], _MIXTURES))
        for null in _lost_without_one(inverse, rows, cluster, rng.permutation(count), owners)
    ]
    slots = np.zeros((_MIXTURES, len(owners)))
    if layout.crossed:
        slots[:, layout.rest_slot_count :] = _islands_without_one(layout, rows, cluster, rng)
    if (owners >= 0).any() or slots.any():
        sizes = _slot_sizes(solution)
        slots /= sizes[0]
        slots += rng.normal(size=slots.shape) * (owners >= 0) / np.where(sizes, sizes, 1)

        def projected(fitted: FittedRows) -> np.ndarray:
            moves = (fitted.weight * layout.times(fitted.unpacked, each) for each in slots)
            return np.array([slot_sums(layout, fitted.unpacked, move) for move in moves])

        sums = solution.total(projected)  # S'Wf for each f, from which follows the v with Xv = f
        found.append(np.column_stack([inverse.solve(layout.by_column(row)) for row in sums]))
    return sum(found[1:], found[0]) if found else None


def _islands_without_one(
    layout: Layout, rows: Rows, cluster: str, rng: np.random.Generator
) -> np.ndarray:
    """Mixtures of the moves of crossed levels that change the rows of one cluster only."""

    def pairs(block: Block) -> list[np.ndarray]:
        return [distinct_pairs(np.vstack([layout.ends(block), block.values[cluster]]))]

    every = np.hstack(rows.total(pairs, 4 * BLOCK_ROWS))
    heights = heights_across_cuts(
        every, len(layout.local), lambda n: rng.normal(size=(_MIXTURES, n))
    )
    heights[:, : layout.panels[-2].cells] *= -1
    return heights


def _owners(layout: Layout, block: Block, cluster: str) -> _Owners:
    clusters, owners = block.values[cluster], np.full(layout.slot_count, _SEVERAL)
    for panel in layout.panels[1:]:
        codes, some = panel.codes(block), np.full(panel.cells, _NONE)
        some[codes] = clusters
        some[codes[clusters != some.take(codes)]] = _SEVERAL
        owners[panel.slots] = np.tile(some, len(panel.products))
    return _Owners(owners)


def _slot_sizes(solution: Solution) -> np.ndarray:
    """The length of each column of W^½ S."""
    layout = solution.coefficients.layout

    def add_up(fitted: FittedRows) -> np.ndarray:
        squared = [(codes, x if x is None else x * x) for codes, x in fitted.unpacked]
        return slot_sums(layout, squared, fitted.weight)

    return np.sqrt(solution.total(add_up))


def _lost_without_one(
    fitted: Factorisation, rows: Rows, cluster: str, clusters: np.ndarray, owners: np.ndarray
) -> Iterator[sparse.sparray]:
    """Bases for what is lost without some single cluster, beyond the slots that it owns."""
    layout, keep = fitted.layout, fitted.solved

    def without(some: np.ndarray, rows: Rows) -> Factorisation:
        is_out = np.zeros(len(clusters), dtype=bool)
        is_out[some] = True

        def add_up(block: Block) -> Gram:
            return cross_products(layout, layout.unpack(block), 1.0 - is_out[block.values[cluster]])

        gram = rows.total(add_up, block_rows(layout))
        known = np.flatnonzero((is_out[owners.clip(0)] & (owners >= 0))[: len(gram.rest)])
        gram.rest[known, known] = gram.rest[0, 0]
        return Factorisation(layout, gram, keep)

    def loses(inverse: Factorisation) -> bool:
        return bool((keep & ~inverse.solved)[layout.rest].any())

    if fitted.inflation > 1e7:  # columns that X'WX can barely tell apart with every cluster
        keep = without(clusters[:0], rows).solved
    samples = [rows]
    if isinstance(rows, Block) and rows.size > 4 * _SAMPLE_ROWS:
        samples.insert(0, rows[:: rows.size // _SAMPLE_ROWS])  # what few rows can tell, all can
    # A reference level has no column, so its cluster is sure to lose one. That is tried alone.
    alone = np.unique(owners[(owners >= 0) & (np.diff(layout.coding.indptr) == 0)])
    waiting = [*alone[:, None], *np.array_split(clusters[~np.isin(clusters, alone)], 2)]
    while waiting:
        some = waiting.pop()
        if len(some) == 1:
            null = without(some, rows).null_space()
            sizes = abs(null).multiply(fitted.lengths[:, None]).sum(axis=0)
            yield from [null @ sparse.diags_array(1 / sizes)] if len(sizes) else []
        elif len(some) and all(loses(without(some, sample)) for sample in samples):
            waiting += np.array_split(some, 2)
