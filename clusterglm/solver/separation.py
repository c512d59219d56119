"""Finding the rows that the model can fit perfectly only in the limit.

A row with an outcome at the edge of its range (no event, only events, a zero count) is *separated*
if some direction moves it towards that edge and moves no row the wrong way. Cell totals find the
usual cases, and a search of their graph finds all that two crossed factors allow. The linear
program runs only on rows whose fitted mean came out extreme, and only if the other rows leave some
direction free.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from clusterglm.data import Block
from clusterglm.data.rows import ENTRIES_AT_ONCE
from clusterglm.design.cells import cell_totals
from clusterglm.design.layout import Layout, cell_codes
from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family
from clusterglm.solver.cone import Cone, distinct_directions, product
from clusterglm.solver.irls import Estimate
from clusterglm.solver.potentials import convert_to_potentials, ground_at_hub
from clusterglm.solver.rank import first_inverse
from clusterglm.solver.regression import Regression

MAX_CANDIDATES = 5_000_000
_EXTREME = 1e-4  # a fitted mean this close to its outcome makes the row a candidate
_MARGIN = 1e-9
_ROWS_AT_ONCE = 2_000
_ROWS_A_LEVEL = 40


@dataclass(frozen=True)
class PureCells:
    """The cells of one term in which every row has the same extreme outcome."""

    factors: dict[str, int]
    signs: np.ndarray  # by cell: −1 for no events, +1 for only events, else 0

    def __call__(self, block: Block) -> np.ndarray:
        return (self.signs != 0).take(cell_codes(block, self.factors))


@dataclass(frozen=True)
class OneWayRows:
    """The rows between sets of crossed levels that can move apart, since those rows all agree."""

    layout: Layout
    sets: np.ndarray  # a label for each level

    def __call__(self, block: Block) -> np.ndarray:
        return np.not_equal(*self.sets.take(self.layout.ends(block)))


@dataclass(frozen=True)
class HalfSpace:
    """The rows that one direction moves towards their outcomes."""

    layout: Layout
    family: Family
    direction: np.ndarray
    margin: float

    def __call__(self, block: Block) -> np.ndarray:
        moves = self.layout.predictor(self.direction)(block)
        return self.family.escape(block.response) * moves > self.margin


@dataclass(frozen=True)
class Separated:
    """Rules that between them pick out the separated rows."""

    rules: tuple[PureCells | OneWayRows | HalfSpace, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.rules)

    def __call__(self, block: Block) -> np.ndarray:
        return np.logical_or.reduce([rule(block) for rule in self.rules])

    def set_aside(self, block: Block) -> Block:
        return block.without(self(block)) if self else block

    def only(self, regression: Regression) -> Regression:
        return replace(regression, rows=regression.rows.then(lambda block: block[self(block)]))

    def remaining(self, regression: Regression) -> Regression:
        return (
            replace(regression, rows=regression.rows.then(self.set_aside)) if self else regression
        )


def by_counts(regression: Regression) -> Separated:
    """Setting one term's cells aside can leave another's pure, so go round until none is new."""
    design, found, rows = regression.layout.design, Separated(), regression.rows
    waiting = list(design.cell_terms)
    while waiting:
        term = waiting.pop(0)
        factors = design.level_counts(term)
        weight, total = cell_totals(rows, factors)
        signs = regression.family.escape(total / np.where(weight > 0, weight, np.nan))
        if signs.any():
            found = Separated((*found.rules, PureCells(factors, signs)))
            waiting = [other for other in design.cell_terms if other != term]
            rows = rows.then(Separated(found.rules[-1:]).set_aside) if waiting else rows
    if not regression.layout.crossed:
        return found
    return Separated(found.rules + _by_crossing(found.remaining(regression)))


def _by_crossing(regression: Regression) -> tuple[OneWayRows, ...]:
    """Let η be one factor's effect less the other's. A row whose η may not rise, or not fall, keeps
    one of its levels from passing the other. Around a loop of such arrows no level can move.
    """
    from scipy.sparse.csgraph import connected_components

    layout, family, count = regression.layout, regression.family, len(regression.layout.local)

    def arrows(block: Block) -> sparse.csr_array:
        escape, is_used = family.escape(block.response), block.weigh(np.ones(1)) > 0
        ends = layout.ends(block).astype(np.int32)
        up, down = (ends.compress((escape != sign) & is_used, axis=1) for sign in (1, -1))
        pairs = np.hstack([up, down[::-1]])
        return sparse.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))

    # What the first rows tie into one set, all the rows do.
    every, enough = regression.rows, _ROWS_A_LEVEL * count
    has_plenty = isinstance(every, Block) and every.size > 4 * enough
    for rows in [every.first(enough), every] if has_plenty else [every]:
        graph = rows.total(arrows, ENTRIES_AT_ONCE // 8)
        found, sets = connected_components(graph, connection="strong")
        if found == 1:
            return ()
    is_split = np.any(sets.repeat(np.diff(graph.indptr)) != sets[graph.indices])
    return (OneWayRows(layout, sets),) if is_split else ()


def by_program(regression: Regression, estimate: Estimate) -> tuple[HalfSpace, ...]:
    """Rules for any separated rows that remain, given a fit that ran as far as it could."""
    layout, family, light = regression.layout, regression.family, regression.without_rows()
    with np.errstate(over="ignore"):
        ends = family.link.inverse(np.array(estimate.extremes))
    if np.all((ends > _EXTREME) & ((ends < 1 - _EXTREME) | (not family.is_binomial))):
        return ()
    slots = layout.by_slot(estimate.coefficients)

    def is_candidate(block: Block) -> np.ndarray:
        with np.errstate(over="ignore"):
            near = (
                np.abs(block.response - family.link.inverse(light.predictor(block, slots)))
                < _EXTREME
            )
        return block.weigh(near & (family.escape(block.response) != 0)) > 0

    others = replace(
        regression, rows=regression.rows.then(lambda block: block.without(is_candidate(block)))
    )
    inverse = first_inverse(others, others.sums(None), estimate.inverse.keep)
    if not inverse.has_lost_columns:
        return ()
    count = regression.rows.total(lambda block: np.count_nonzero(is_candidate(block)))
    if count > MAX_CANDIDATES:
        raise ClusterGLMError(
            f"{count:,} rows are fitted almost perfectly, and the test for separation takes at "
            f"most {MAX_CANDIDATES:,}. Drop the term that gives the outcome away, or fit a sample."
        )
    if not inverse.solved.any() and (rule := _separates_all(regression, estimate.coefficients)):
        return (rule,)
    basis = inverse.null_space()
    pieces = regression.rows.total(
        lambda block: [_signed(light, block[is_candidate(block)], basis)]
    )
    rows = sparse.vstack(pieces, format="csr")
    scale = sparse.diags_array(_column_scale(rows))
    return tuple(
        HalfSpace(layout, family, basis @ (scale @ z), margin)
        for z, margin in _directions(rows @ scale)
    )


def _separates_all(regression: Regression, coefficients: np.ndarray) -> HalfSpace | None:
    """Under complete separation the fit itself is a separating direction, and needs no program."""
    rule = HalfSpace(regression.layout, regression.family, coefficients, margin=1)
    misses = regression.rows.total(lambda block: np.count_nonzero(block.weigh(~rule(block))))
    return None if misses else rule


def cone(regression: Regression, separated: Separated, basis: sparse.csc_array) -> Cone:
    """All directions in which the likelihood keeps rising."""
    light = regression.without_rows()
    basis, is_node = convert_to_potentials(regression.layout, basis)
    pieces = separated.only(regression).rows.total(
        lambda block: [distinct_directions(_signed(light, block, basis))]
    )
    rows = sparse.vstack(pieces, format="csr")
    change = sparse.diags_array(np.where(is_node, 1, _column_scale(rows)))
    change = change @ ground_at_hub(rows, is_node)
    return Cone.of(product(basis, change).tocsc(), distinct_directions(product(rows, change)))


def _signed(regression: Regression, block: Block, basis: sparse.sparray) -> sparse.csr_array:
    """How far each free direction moves each row towards its outcome."""
    moves = product(regression.layout.matrix(block), basis)
    return sparse.csr_array(moves.multiply(regression.family.escape(block.response)[:, None]))


def _column_scale(rows: sparse.csr_array) -> np.ndarray:
    """One over each column's geometric mean, which an outlier cannot dominate."""
    used = rows.data != 0
    columns, width = rows.indices[used], rows.shape[1]
    logs = np.bincount(columns, np.log(np.abs(rows.data[used])), width)
    return np.exp(-logs / np.maximum(np.bincount(columns, minlength=width), 1))


def _directions(rows: sparse.csr_array) -> list[tuple[np.ndarray, float]]:
    """Directions z with rows·z ≥ 0, each with a margin that its separated rows exceed.

    Rows that one direction separates constrain the next no more: any multiple of it can be added.
    """
    found = []
    rows = rows[np.flatnonzero(np.diff(rows.indptr))]
    while rows.shape[0]:
        unit = sparse.csr_array(
            rows.multiply(1 / np.sqrt(rows.multiply(rows).sum(axis=1))[:, None])
        )
        z = _furthest(unit)
        moved = unit @ z > 10 * _MARGIN
        if not moved.any():
            break
        found.append((z, float((rows @ z)[moved].min() / 2)))
        rows = rows[np.flatnonzero(~moved)]
    return found


def _furthest(rows: sparse.csr_array) -> np.ndarray:
    """Maximise the total movement within the unit box, adding constraints as they are broken."""
    from scipy.optimize import linprog

    active = np.arange(0, rows.shape[0], math.ceil(rows.shape[0] / _ROWS_AT_ONCE))
    while True:
        result = linprog(
            -rows.mean(axis=0),
            A_ub=-rows[active],
            b_ub=np.zeros(len(active)),
            bounds=(-1, 1),
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
        if not result.success:
            raise ClusterGLMError(
                f"The test for separation failed ({result.message}). Rescale extreme covariates, "
                'or use method="firth".'
            )
        slack = rows @ result.x
        broken = np.setdiff1d(np.flatnonzero(slack < -_MARGIN / 10), active)
        if not len(broken):
            return result.x
        active = np.append(
            active, broken[np.argsort(slack[broken])[: max(_ROWS_AT_ONCE, len(active))]]
        )
