"""Where a linear function of the coefficients goes when the likelihood has no maximum.

Under separation the likelihood rises along every direction d = N z with A z ≥ 0, where N spans
what the remaining rows leave free and A has one row for each separated row. A function l'b goes to
+∞ if l'd ≥ 0 throughout that cone, which by Farkas' lemma is when N'l is a non-negative
combination of the rows of A. If it takes both signs there, the data do not say where it goes.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from clusterglm.solver.difference_graph import DifferenceGraph, is_difference
from clusterglm.solver.farkas import (
    ROUNDING,
    find_implied,
    find_implied_sparse,
    find_tight_rows,
    normalize_rows,
    select_essential_rows,
)
from clusterglm.solver.graphs import components

_FEW_DIMENSIONS = 8
_MAX_DENSE_DIMENSIONS = 20
_MAX_ELIMINATED_RAYS = 100
_MAX_ROW_ENTRIES = 8  # on average, in constraints that count as sparse
_MAX_PROPAGATION_ROUNDS = 50  # bounds only save work, so any that are missed change no answer


def product(left: sparse.sparray, right: sparse.sparray) -> sparse.csr_array:
    """left @ right, without the entries that are zero but for rounding."""
    result = sparse.csr_array(left @ right)
    result = sparse.csr_array(result.multiply(abs(result) > ROUNDING * (abs(left) @ abs(right))))
    result.eliminate_zeros()
    return result


def distinct_directions(rows: sparse.csr_array) -> sparse.csr_array:
    """The non-zero rows, scaled to a largest entry of ±1, without repeats."""
    rows = _scale_rows(rows[np.flatnonzero(np.diff(rows.indptr))])
    return rows[_distinct(rows)[0]]


def _scale_rows(rows: sparse.csr_array) -> sparse.csr_array:
    """Divide each row, none of which is empty, by its largest absolute entry."""
    largest = np.maximum.reduceat(np.abs(rows.data), rows.indptr[:-1])
    data = rows.data / largest.repeat(np.diff(rows.indptr))
    return sparse.csr_array((data, rows.indices, rows.indptr), rows.shape)


def _distinct(rows: sparse.csr_array | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of scaled rows: the first of each kind, and each row's kind."""
    probes = rows @ np.random.default_rng(0).normal(size=(rows.shape[1], 2))
    return np.unique(probes.round(11) @ [1, 1j], return_index=True, return_inverse=True)[1:]


@dataclass(frozen=True)
class Cone:
    basis: sparse.csr_array  # N
    constraints: sparse.csr_array  # A

    @classmethod
    def of(cls, basis: sparse.csc_array, constraints: sparse.csr_array) -> Cone:
        """The same cone, in coordinates that mostly stand alone and with fewer constraints."""
        change = _uncoupling(constraints, np.diff(basis.indptr) == 1)
        rows = product(constraints, change)
        if _count_coupled_rows(rows) < _count_coupled_rows(constraints):
            basis, rows = product(basis, change), distinct_directions(rows)
        else:
            rows = constraints
        rows = _simplify_rows(rows)
        if rows.shape[1] <= _FEW_DIMENSIONS and not is_difference(rows).all():
            rows = sparse.csr_array(select_essential_rows(normalize_rows(rows.toarray())))
        return cls(sparse.csr_array(basis), rows)

    @functools.cached_property
    def _families(self) -> np.ndarray:
        """A label for each coordinate, alike for those that constraints tie together."""
        return _label_families(self.constraints)

    def apart_from(self, function: np.ndarray) -> Cone:
        """The directions that stay open whatever value this function is held at.

        Of a small or dense family that the function involves, none is kept: a refit follows those
        directions sooner than a linear program finds them.
        """
        move = product(sparse.csr_array(function[None]), self.basis)
        is_involved = np.isin(self._families, self._families[move.indices])
        change = sparse.eye_array(len(is_involved), format="csc")[:, ~is_involved]
        rows = self.constraints[abs(self.constraints) @ is_involved > 0]
        if _is_large_and_sparse(rows[:, is_involved]):
            change = sparse.hstack([change, _find_face(rows, move, is_involved)])
        return Cone(
            product(self.basis, change), distinct_directions(product(self.constraints, change))
        )

    def moves(self, functions: sparse.csr_array) -> np.ndarray:
        """Which functions are not finite."""
        return np.diff(product(functions, self.basis).indptr) > 0

    def limits(self, functions: sparse.csr_array) -> np.ndarray:
        """For each function: 0 if it stays finite, ±inf, or NaN if its sign is undetermined.

        The cone is the product of its families, so a function can rise if its part in any can.
        """
        moves = product(functions, self.basis)
        parts, owners, families = _split_by_family(moves, self._families)
        can_rise, can_fall = (self._can_increase_alone(parts * sign) for sign in (1, -1))
        bounds = _bounds(self.constraints)
        is_open = np.ones(len(owners), dtype=bool)
        for sign, can_move in ((1, can_rise), (-1, can_fall)):
            is_monotone = _agrees_with_bounds(parts, sign * bounds)
            can_move |= is_monotone
            is_open &= ~is_monotone

        def reduce_by_function(mask: np.ndarray) -> np.ndarray:
            return np.bincount(owners, mask, moves.shape[0]) > 0

        is_open &= ~(reduce_by_function(can_rise) & reduce_by_function(can_fall))[owners]
        if is_open.any():
            never_falls, never_rises = self._find_implied(parts[is_open], families[is_open])
            can_rise[is_open] = ~never_rises | never_falls  # both, if rounding hides the answer
            can_fall[is_open] = ~never_falls | never_rises
        rises, falls = reduce_by_function(can_rise), reduce_by_function(can_fall)
        return np.select([rises & falls, rises, falls], [np.nan, np.inf, -np.inf], 0.0)

    def _can_increase_alone(self, functions: sparse.csr_array) -> np.ndarray:
        """Which functions increase along a coordinate axis that lies in the cone."""
        rises, falls = (
            (functions * sign > 0) @ _find_rays(self.constraints, sign) for sign in (1, -1)
        )
        return rises | falls

    @functools.cached_property
    def _difference_graph(self) -> tuple[DifferenceGraph, np.ndarray]:
        """The graph of the difference constraints, and a mask of the coordinates it decides."""
        rows, is_eliminated = _eliminate_rays(self.constraints)
        families = _label_families(rows)
        row_families = families[rows.indices[rows.indptr[:-1]]]
        is_graph = np.bincount(row_families, ~is_difference(rows), len(families)) == 0
        return DifferenceGraph(rows[is_graph[row_families]]), is_graph[families] & ~is_eliminated

    def _find_implied(self, parts: sparse.csr_array, families: np.ndarray) -> np.ndarray:
        """Return two rows: which parts are never negative, and which are never positive."""
        implied = np.zeros((2, len(families)), dtype=bool)
        graph, is_graph = self._difference_graph
        is_path = is_difference(parts) & (abs(parts) @ ~is_graph == 0)
        implied[:, is_path] = graph.find_implied(parts[is_path])

        others = np.flatnonzero(~is_path)
        rows = self.constraints
        row_families = self._families[rows.indices[rows.indptr[:-1]]]
        for family in np.unique(families[others]):
            indices, columns = others[families[others] == family], self._families == family
            implied[:, indices] = _find_implied_in_family(
                rows[row_families == family][:, columns], parts[indices][:, columns]
            )
        return implied


def _label_families(rows: sparse.csr_array) -> np.ndarray:
    firsts = rows.indices[rows.indptr[:-1]].repeat(np.diff(rows.indptr))
    if np.array_equal(firsts, rows.indices):
        return np.arange(rows.shape[1])
    return components(np.array([firsts, rows.indices]), rows.shape[1])


def _count_coupled_rows(rows: sparse.csr_array) -> int:
    return int(np.count_nonzero(~is_difference(rows)))


def _find_rays(rows: sparse.csr_array, sign: int) -> np.ndarray:
    """Return a mask of the coordinates that can move alone towards `sign` × ∞."""
    return np.bincount(rows.indices, rows.data * sign < 0, rows.shape[1]) == 0


def _eliminate_rays(rows: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """Drop the rays that keep most rows from being differences. Return the rest, and their mask.

    A ray can satisfy all of its rows by itself, so they constrain no function without it. A third
    factor's level with no events is such a ray.
    """
    is_eliminated = np.zeros(rows.shape[1], dtype=bool)
    for _ in range(_MAX_ELIMINATED_RAYS):
        counts = np.bincount(rows[~is_difference(rows)].indices, minlength=rows.shape[1])
        counts *= _find_rays(rows, 1) | _find_rays(rows, -1)
        if not counts.any():
            break
        is_eliminated[counts.argmax()] = True
        rows = rows[abs(rows) @ is_eliminated == 0]
    return rows, is_eliminated


def _split_by_family(
    functions: sparse.csr_array, families: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Return each function's part in each family, with the parts' functions and families."""
    entries = functions.tocoo()
    keys = entries.row.astype(np.int64) * len(families) + families[entries.col]
    keys, part_indices = np.unique(keys, return_inverse=True)
    shape = len(keys), len(families)
    parts = sparse.csr_array((entries.data, (part_indices, entries.col)), shape)
    return parts, *np.divmod(keys, max(len(families), 1))


def _find_implied_in_family(rows: sparse.csr_array, functions: sparse.csr_array) -> np.ndarray:
    functions = _scale_rows(functions)
    first, kinds = _distinct(functions)
    both_signs = sparse.vstack([functions[first], -functions[first]], format="csr")
    if _is_large_and_sparse(rows):
        implied = find_implied_sparse(rows, both_signs)
    else:
        implied = find_implied(rows.toarray(), both_signs.toarray())
    return implied.reshape(2, -1)[:, kinds]


def _is_large_and_sparse(rows: sparse.csr_array) -> bool:
    return rows.shape[1] > _MAX_DENSE_DIMENSIONS and rows.nnz < _MAX_ROW_ENTRIES * rows.shape[0]


def _find_face(
    rows: sparse.csr_array, function: sparse.csr_array, is_used: np.ndarray
) -> sparse.csc_array:
    """Return a basis of the directions, in the coordinates `is_used`, that keep `function` at 0."""
    tight = sparse.vstack([function, rows[find_tight_rows(rows, function)]], format="csr")
    columns = np.unique(tight.indices)
    null_space = linalg.null_space(tight[:, columns].toarray(), rcond=ROUNDING)
    null_space[np.abs(null_space) < 1e-12] = 0
    identity = sparse.eye_array(len(is_used), format="csc")
    is_free = is_used & ~np.isin(np.arange(len(is_used)), columns)
    tied = identity[:, columns] @ sparse.csc_array(null_space)
    return sparse.hstack([identity[:, is_free], tied], format="csc")


def _agrees_with_bounds(rows: sparse.csr_array, bounds: np.ndarray) -> np.ndarray:
    """Which rows have only entries of the same sign as their coordinate's bound."""
    return (rows.multiply(bounds) > 0).sum(axis=1) == np.diff(rows.indptr)


def _propagate_bounds(rows: sparse.csr_array) -> np.ndarray:
    """Return the sign that each coordinate must have, or 0 where none is found.

    If all but one of a row's terms are never positive, that term is never negative.
    """
    bounds = _bounds(rows)
    row_indices = np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))
    for _ in range(_MAX_PROPAGATION_ROUNDS):
        may_be_positive = rows.data * bounds[rows.indices] >= 0
        is_only = np.bincount(row_indices, may_be_positive)[row_indices] == 1
        is_new = is_only & (bounds[rows.indices] == 0)
        if not is_new.any():
            break
        bounds[rows.indices[is_new]] = np.sign(rows.data[is_new])
    return bounds


def _simplify_rows(rows: sparse.csr_array) -> sparse.csr_array:
    """Give each known bound a row of its own, and drop the rows that the bounds imply."""
    bounds = _propagate_bounds(rows)
    bound_rows = sparse.diags_array(bounds, format="csr")[bounds != 0]
    return sparse.vstack([bound_rows, rows[~_agrees_with_bounds(rows, bounds)]], format="csr")


def _bounds(rows: sparse.csr_array) -> np.ndarray:
    """For each coordinate, the sign that a constraint on it alone gives it, or 0."""
    return np.sign(rows[np.flatnonzero(np.diff(rows.indptr) == 1)].sum(axis=0))


def _uncoupling(rows: sparse.csr_array, own: np.ndarray) -> sparse.csr_array:
    """A change of coordinates that gives each separated level a constraint on itself alone.

    Otherwise a separated reference level would tie every other separated level to the intercept.
    `own` marks the coordinates that move a single coefficient.
    """
    private, shared = (sparse.csr_array(rows.multiply(mask)) for mask in (own, ~own))
    private.eliminate_zeros()
    shared.eliminate_zeros()
    single = np.flatnonzero(np.diff(private.indptr) == 1)
    single = single[np.argsort(np.diff(shared.indptr)[single], kind="stable")]
    coordinates, first = np.unique(private.indices[private.indptr[single]], return_index=True)
    pivots = single[first]
    entries = 1 / private.data[private.indptr[pivots]], (coordinates, pivots)
    return (
        sparse.eye_array(len(own), format="csr")
        - sparse.csr_array(entries, rows.shape[::-1]) @ shared
    )
