"""Totals by cell. They are all that a model of factors alone needs of its rows."""

import itertools
import math
from collections.abc import Mapping

import numpy as np

from clusterglm.data import Block, Rows
from clusterglm.data.rows import BLOCK_ROWS
from clusterglm.design.columns import Columns, Term
from clusterglm.design.layout import cell_codes

_MOST_CELLS = 5_000_000
_MANY_CELLS = 2_000


def cell_totals(rows: Rows, factors: Mapping[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """Σw and Σwy in each cell."""
    cells = math.prod(factors.values())

    def add_up(block: Block) -> tuple[np.ndarray, np.ndarray]:
        codes = cell_codes(block, factors)
        return np.bincount(codes, block.weights, cells), np.bincount(
            codes, block.weigh(block.response), cells
        )

    return rows.total(add_up, 2 * max(BLOCK_ROWS, cells))


def collapsed(design: Columns, rows: Rows, count: int) -> Block | None:
    """One row per cell, weighted, with the cell's mean response; None if that would gain nothing.

    The coefficients and X'WX are the same. The deviance differs by a constant.
    """
    factors = design.level_counts(tuple(design.factors))
    if design.numerics or math.prod(factors.values()) > min(count, _MOST_CELLS):
        return None
    weight, total = cell_totals(rows, factors)
    cells = np.flatnonzero(weight)
    codes = np.unravel_index(cells, list(factors.values()), order="F") if factors else ()
    weight = weight[cells].astype(float)
    return Block(len(cells), dict(zip(factors, codes, strict=True)), total[cells] / weight, weight)


def existing_cells(design: Columns, rows: Rows) -> dict[Term, np.ndarray]:
    """For each large term in which one factor determines another, the few cells that have rows."""
    found = {}
    for names in dict.fromkeys(tuple(sorted(design.factors_of(part))) for part in design.parts):
        factors = design.level_counts(names)
        is_plain = all(design.factors[name].reduced.chosen is not None for name in names)
        if len(names) > 1 and math.prod(factors.values()) > _MANY_CELLS and is_plain:
            cells = np.flatnonzero(cell_totals(rows, factors)[0])
            levels = np.unravel_index(cells, list(factors.values()), order="F")
            pairs = itertools.permutations(levels, 2)
            if any(len(np.unique(a + 1j * b)) == a.max() + 1 for a, b in pairs):
                found[names] = cells
    return found
