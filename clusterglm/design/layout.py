"""The model matrix X as arithmetic on codes.

Columns that share their factors form a *panel*: a row falls in one cell of those factors and has
a few numbers there. A panel has a *slot* for each (number, cell), so X = S C, where S has one
entry per row and number, and C picks or combines slots into patsy's columns. Sums over rows are
taken by slot, and C is applied to the sums.
"""

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from clusterglm.data.rows import Block
from clusterglm.design.columns import Columns, Part

# A product of numeric variables: each one's name and which of its columns. Empty means 1.
Product = tuple[tuple[str, int], ...]

# For each panel, a block's cell codes (None for the first panel) and numbers (None for ones).
Unpacked = list[tuple[Any, Any]]

# Below this many cells, slopes by level cost little as ordinary columns, where QR can reach them.
_CELLS_WORTH_SLOPES = 100
# Below this many levels, a second factor is quicker to solve as ordinary columns.
_LEVELS_WORTH_CROSSING = 500


@dataclass
class Panel:
    factors: dict[str, int]  # each one's number of levels
    products: list[Product]
    existing: np.ndarray | None = (
        None  # if only these cells have slots; one more stands for the rest
    )
    start: int = 0

    @property
    def cells(self) -> int:
        return math.prod(self.factors.values()) if self.existing is None else len(self.existing) + 1

    def codes(self, block: Block) -> np.ndarray:
        codes = cell_codes(block, self.factors)
        return codes if self.existing is None else self._places.take(codes)

    @functools.cached_property
    def _places(self) -> np.ndarray:
        places = np.full(math.prod(self.factors.values()), self.cells - 1)
        places[self.existing] = np.arange(self.cells - 1)
        return places

    @property
    def slots(self) -> slice:
        return slice(self.start, self.start + self.cells * len(self.products))


def cell_codes(block: Block, factors: Mapping[str, int]) -> np.ndarray:
    """Each row's cell, the first factor varying fastest."""
    codes = None
    for name, count in reversed(list(factors.items())):
        level = block.values[name]
        codes = level.astype(np.intp) if codes is None else codes * count + level
    return np.zeros(block.size, np.intp) if codes is None else codes


def _can_cross(first: Panel | None, second: Panel | None) -> bool:
    if not (first and second):
        return False
    return first.products == second.products == [()] and second.cells >= _LEVELS_WORTH_CROSSING


class Layout:
    """The panels of a design. The first has no factors and starts with the constant 1.

    The widest panel whose slots are plain columns is *absorbed*: it comes last, and its part of
    X'WX is block diagonal. `absorb` names another factor for that place. A second large factor is
    *crossed* with it if neither has slopes: it comes just before, and its cells count as absorbed
    too. `shifts` are subtracted from the numeric variables they name.
    """

    def __init__(
        self, design: Columns, shifts: Mapping[str, float] | None = None, absorb: str | None = None
    ) -> None:
        self.design, self.shifts, self.width = design, dict(shifts or {}), design.width
        self._homes: dict[Part, tuple[Panel, int]] = {}  # each part's panel and first product there
        panels, candidates = self._make_panels()
        candidates = [x for x in panels if list(x.factors) == [absorb]] or candidates
        widest = iter(sorted(candidates, key=lambda panel: -panel.slots.stop))
        self.absorbed, second = next(widest, None), next(widest, None)
        self.crossed = second if design.whole and _can_cross(self.absorbed, second) else None
        self.panels = sorted(panels, key=lambda x: (x is self.absorbed, x is self.crossed))
        for before, panel in itertools.pairwise(self.panels):
            panel.start = before.slots.stop
        self.slot_count = self.panels[-1].slots.stop
        first_absorbed = self.crossed or self.absorbed
        self.rest_slot_count = first_absorbed.start if first_absorbed else self.slot_count

        entries = [self._entries(part) for part in design.parts] or [(np.arange(0),) * 3]
        self._slot, self._column, self._value = map(np.concatenate, zip(*entries, strict=True))
        self._picks = all(map(design.is_plain, design.parts))

        inside = self._slot >= self.rest_slot_count
        # local[cell, j] is the absorbed column for that cell and number, or −1.
        local = np.full(self.slot_count - self.rest_slot_count, -1)
        local[self._slot[inside] - self.rest_slot_count] = self._column[inside]
        self.local = local.reshape(len(self.absorbed.products) if self.absorbed else 1, -1).T
        is_rest = np.ones(self.width, dtype=bool)
        is_rest[self._column[inside]] = False
        rest = np.flatnonzero(is_rest)
        self.rest = rest[np.argsort(design.precedence[rest])]  # the other columns, in R's order

    def _make_panels(self) -> tuple[list[Panel], list[Panel]]:
        """All the panels, with their products in R's order, and those that could be absorbed."""
        design, place = self.design, {term: i for i, term in enumerate(self.design.order)}
        members: dict[tuple[str, ...], list[Part]] = {(): []}
        for part in sorted(design.parts, key=lambda part: place[part.term]):
            members.setdefault(tuple(sorted(design.factors_of(part))), []).append(part)
        panels, candidates = [], []
        for factors, parts in members.items():
            counts = {name: len(design.factors[name].levels) for name in factors}
            panel = Panel(counts, [] if factors else [()], design.existing.get(factors))
            for part in parts:  # the intercept's product is there already
                self._homes[part] = panel, len(panel.products) if part.variables else 0
                panel.products += self._products(part) if part.variables else []
            panels.append(panel)
            is_worthwhile = len(panel.products) == 1 or panel.cells > _CELLS_WORTH_SLOPES
            if factors and is_worthwhile and all(map(design.is_plain, parts)):
                candidates.append(panel)
        return panels, candidates

    def _products(self, part: Part) -> list[Product]:
        widths = dict(zip(part.variables, self.design.shape(part), strict=True))
        names = self.design.numerics_of(part)[::-1]  # so that the first varies fastest
        return list(
            itertools.product(*([(name, j) for j in range(widths[name])] for name in names))
        )

    def _entries(self, part: Part) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The part's entries of C, as slot, column and value: a Kronecker product."""
        (panel, first), design = self._homes[part], self.design
        if part in design.kept:
            return self._kept_entries(part)
        if not panel.factors:  # a slot for each column
            columns = np.arange(design.spans[part].start, design.spans[part].stop)
            return columns + (first - design.spans[part].start), columns, np.ones(len(columns))
        slot, value = np.array([panel.start + first * panel.cells]), np.ones(1)
        column, number_step = np.array([design.spans[part].start]), panel.cells
        counts = list(panel.factors.values())
        strides = design.strides(part)
        for name, width in zip(part.variables, design.shape(part), strict=True):
            rows = columns = np.arange(width)
            values = np.ones(width)
            if name in panel.factors:
                step = math.prod(counts[: list(panel.factors).index(name)])
                coding = design.coding(part, name)
                if coding.chosen is None:
                    matrix = coding.as_sparse()
                    rows = matrix.row.astype(np.intp)
                    columns = matrix.col.astype(np.intp)
                    values = matrix.data
                else:
                    rows = coding.chosen
            else:
                step, number_step = number_step, number_step * width
            slot = np.add.outer(rows * step, slot).ravel()
            column = np.add.outer(columns * strides[name], column).ravel()
            value = np.multiply.outer(values, value).ravel()
        return slot, column, value

    def _kept_entries(self, part: Part) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (panel, first), design, kept = self._homes[part], self.design, self.design.kept[part]
        places = dict(
            zip(part.variables, np.unravel_index(kept, design.shape(part), order="F"), strict=True)
        )
        levels = {x: np.asarray(design.coding(part, x).chosen)[places[x]] for x in panel.factors}
        widths = {name: design.numerics[name].width for name in design.numerics_of(part)}
        number = first + cell_codes(Block(len(kept), places), widths)
        slot = panel.start + number * panel.cells + panel.codes(Block(len(kept), levels))
        return slot, design.spans[part].start + np.arange(len(kept)), np.ones(len(kept))

    @functools.cached_property
    def _impossible(self) -> tuple[list[int], list[int]]:
        """Each slot for cells that do not exist, and a column of its part. Such rows are NaN."""
        parts = [part for part, kept in self.design.kept.items() if len(kept)]
        homes = (self._homes[part] for part in parts)
        slots = [panel.start + (first + 1) * panel.cells - 1 for panel, first in homes]
        return slots, [self.design.spans[part].start for part in parts]

    @functools.cached_property
    def coding(self) -> sparse.csr_array:
        """C."""
        entries = self._value, (self._slot, self._column)
        return sparse.csr_array(entries, shape=(self.slot_count, self.width))

    def by_slot(self, coefficients: np.ndarray) -> np.ndarray:
        """C b."""
        return np.bincount(self._slot, self._value * coefficients[self._column], self.slot_count)

    def by_column(self, sums: np.ndarray) -> np.ndarray:
        """C' s."""
        return np.bincount(self._column, self._value * sums[self._slot], self.width)

    def by_rest_column(self, sums: np.ndarray) -> np.ndarray:
        """C' S for the columns in `rest`, where S has a row for each of their slots."""
        if self._picks:
            return sums[self._slot[self.rest]]
        return self.coding[: self.rest_slot_count][:, self.rest].T @ sums

    def numbers(self, block: Block, panel: Panel) -> np.ndarray | None:
        """The panel's numbers, one row per product; None if they are just ones."""
        if panel.factors and panel.products == [()]:
            return None
        numbers = np.empty((len(panel.products), block.size))
        for row, product in zip(numbers, panel.products, strict=True):
            row[:] = self._number(block, *product[0]) if product else 1
            for name, j in product[1:]:
                row *= self._number(block, name, j)
        return numbers

    def _number(self, block: Block, name: str, j: int) -> np.ndarray:
        values = block.values[name]
        values = values if values.ndim == 1 else values[:, j]
        return (
            np.subtract(values, self.shifts[name], dtype=float) if name in self.shifts else values
        )

    def ends(self, block: Block) -> np.ndarray:
        """If two factors cross, the two absorbed cells of each row."""
        small, large = self.panels[-2:]
        return np.array([small.codes(block), large.codes(block) + small.cells])

    def unpack(self, block: Block) -> Unpacked:
        return [
            (
                panel.codes(block) if panel.factors else None,
                self.numbers(block, panel),
            )
            for panel in self.panels
        ]

    def times(self, unpacked: Unpacked, slots: np.ndarray) -> np.ndarray:
        """X b, for `slots` = C b."""
        dense, numbers = slots[self.panels[0].slots], unpacked[0][1]
        result = np.dot(dense, numbers) if len(dense) > 1 else np.full(numbers.shape[1], dense[0])
        for panel, (codes, numbers) in zip(self.panels[1:], unpacked[1:], strict=True):
            for j, by_cell in enumerate(slots[panel.slots].reshape(-1, panel.cells)):
                result += (
                    by_cell.take(codes) if numbers is None else by_cell.take(codes) * numbers[j]
                )
        return result

    def predictor(self, coefficients: np.ndarray) -> Callable[[Block], np.ndarray]:
        """X b, as a function of the rows."""
        slots = self.by_slot(coefficients)
        slots[self._impossible[0]] = np.nan
        return lambda block: self.times(self.unpack(block), slots)

    def matrix(self, block: Block) -> sparse.csr_array:
        """These rows of X, sparse."""
        count = sum(len(panel.products) for panel in self.panels)
        slots, values = np.empty((block.size, count), np.intp), np.empty((block.size, count))
        first = 0
        for panel, (codes, numbers) in zip(self.panels, self.unpack(block), strict=True):
            here = slice(first, first + len(panel.products))
            starts = np.arange(panel.start, panel.slots.stop, panel.cells)
            slots[:, here] = starts if codes is None else codes[:, None] + starts
            values[:, here] = 1 if numbers is None else numbers.T
            first = here.stop
        entries = values.ravel(), slots.ravel(), np.arange(0, values.size + 1, count)
        coding = self.coding
        if self.design.kept:
            unknown = np.full(len(self._impossible[0]), np.nan), self._impossible
            coding = coding + sparse.csr_array(unknown, shape=coding.shape)
        return sparse.csr_array(entries, shape=(block.size, self.slot_count)) @ coding

    def dense(self, block: Block) -> np.ndarray:
        """These rows of X in full, a column at a time in memory."""
        columns = np.zeros((self.slot_count, block.size))
        for panel, (codes, numbers) in zip(self.panels, self.unpack(block), strict=True):
            view = columns[panel.slots].reshape(len(panel.products), panel.cells, block.size)
            if codes is None:
                view[:, 0] = numbers
            else:
                view[:, codes, np.arange(block.size)] = 1 if numbers is None else numbers
        return (columns[self._slot] if self._picks else self.coding.T @ columns).T
