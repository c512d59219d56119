"""Two large factors that cross, such as workers and firms, solved by conjugate gradients.

Their block of X'WX is D = [[E, N'], [N, F]]. E and F are diagonal, with the weight in each level of
the smaller and the larger factor, and the *incidence* N has the weight in each pair of levels. Then

    D⁻¹ = [[0, 0], [0, F⁻¹]] + V S⁻¹ V',    V = [I; −F⁻¹N],    S = E − N'F⁻¹N.

The first part is a level's *own* and the second is *shared*. Multiplying by S costs two products
with N, so S is formed and inverted only if that is the cheaper way: for most levels' errors.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from clusterglm.design.sums import MAX_DENSE_COLUMNS, Incidence
from clusterglm.errors import ClusterGLMError
from clusterglm.solver.cholesky import inverse_root
from clusterglm.solver.conjugate_gradients import Product, conjugate_gradients
from clusterglm.solver.graphs import components
from clusterglm.solver.sparse_storage import sparse_from_dict, sparse_to_dict
from clusterglm.threads import Map, threaded_map

MAX_STEPS = 20_000
_MANY_PAIRS = 200_000
_USUAL_STEPS = 20
_SPREADINGS = 3


class Crossing:
    """Cells are the smaller factor's levels, then the larger's.

    Where levels depend on each other, the one that is last in `order` is left out.
    """

    def __init__(
        self, weights: np.ndarray, incidence: Incidence, usable: np.ndarray, order: np.ndarray
    ) -> None:
        self.weights, self.incidence, self._small = weights, incidence, incidence.shape[1]
        self._islands = self._find_islands(usable)
        last = np.full(self._islands.max(initial=0) + 1, -1)
        np.maximum.at(last, self._islands[self._islands >= 0], order[self._islands >= 0])
        used = usable & (weights > 0) & ((self._islands < 0) | (order < last[self._islands]))
        self.solved = used[:, None]
        self.reciprocals = (used / np.where(used, weights, 1))[:, None]
        self._own = self.reciprocals[self._small :]
        self.roots = np.sqrt(self.own(np.ones(1)))[:, None]
        self._has_lost_levels = False
        self._scales: tuple[np.ndarray, np.ndarray] | None = None

    def _find_islands(self, usable: np.ndarray) -> np.ndarray:
        """Label the sets of levels that no chain of rows connects to one without a column; else −1.

        Adding a number to such a set's levels in one factor and taking it from the other's changes
        no row.
        """
        small, incidence, tied = self._small, self.incidence, ~usable
        for _ in range(_SPREADINGS):  # which usually reach every level
            tied[small:] |= incidence @ (1.0 * tied[:small]) > 0
            tied[:small] |= (1.0 * tied[small:]) @ incidence > 0
            if tied.all():
                return np.full(len(tied), -1)
        rows, columns = incidence.nonzero()
        labels = components(np.array([columns, rows + small]), len(tied))
        return np.where(np.isin(labels, labels[tied]), -1, labels)

    def own(self, right: np.ndarray) -> np.ndarray:
        result = self.reciprocals * right
        result[: self._small] = 0
        return result

    def shared(self, right: np.ndarray) -> np.ndarray:
        reduced = right[: self._small] - self.incidence.T @ (self._own * right[self._small :])
        return self._extended(self._solve_reduced(reduced * self.solved[: self._small]))

    def solve(self, right: np.ndarray) -> np.ndarray:
        return self.own(right) + self.shared(right)

    def eliminate(self, cross: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        eliminated = self.solve(cross[:, 0])
        product = cross[:, 0].T @ eliminated
        return eliminated[:, None], (product + product.T) / 2

    def null_space(self) -> sparse.csc_array:
        self._require_every_level()
        cells = np.flatnonzero(self._islands >= 0)
        labels, places = np.unique(self._islands[cells], return_inverse=True)
        signs = np.where(cells < self._small, 1.0, -1.0)
        return sparse.csc_array((signs, (cells, places)), (len(self.weights), len(labels)))

    def trace(self, blocks: np.ndarray) -> float:
        return float(self.reciprocals.ravel() @ blocks.ravel())

    @property
    def can_be_inverted(self) -> bool:
        return self._small <= MAX_DENSE_COLUMNS

    def shared_root(self, step: int) -> Iterator[np.ndarray]:
        """W with WW' the shared part, so many columns at a time."""
        used = np.flatnonzero(self._reduced_root.diagonal())
        self._require_every_level()
        for start in range(0, max(len(used), 1), step):
            yield self._extended(self._reduced_root[:, used[start : start + step]])

    def _extended(self, reduced: np.ndarray) -> np.ndarray:
        """V times these columns."""
        return np.vstack([reduced, -self._own * (self.incidence @ reduced)])

    @functools.cached_property
    def _reduced_root(self) -> np.ndarray:
        half, weights = self.incidence * np.sqrt(self._own), self.weights[: self._small]
        product = half.T @ half
        matrix = -(product.toarray() if sparse.issparse(product) else product)
        matrix[np.diag_indices(self._small)] += weights
        # S is known not to be singular, so it is trusted further than usual.
        root = inverse_root(matrix, 0.03 * np.sqrt(weights) * self.solved[: self._small, 0])
        is_lost = self.solved[: self._small, 0] & (root.diagonal() == 0)
        self._has_lost_levels = bool(is_lost.any())
        self.solved[: self._small, 0] &= ~is_lost
        return root

    def _require_every_level(self) -> None:
        if self._has_lost_levels:
            raise ClusterGLMError(
                "Some levels of the two largest factors are connected only by rows whose weights "
                "vanish beside the others'. Drop those rows, or make the weights less extreme."
            )

    def _solve_reduced(self, right: np.ndarray) -> np.ndarray:
        """S⁻¹ times these columns. Iterating stops once inverting would have been quicker."""
        # In the units of levels³, as timed: a step's products with N, and its other arithmetic.
        cost = 100 * (self.incidence.size + 20 * len(self.weights)) * right.shape[1]
        steps = self._small**3 // max(cost, 1) + _USUAL_STEPS if self.can_be_inverted else MAX_STEPS
        is_quicker = right.shape[1] <= self.few and "_reduced_root" not in vars(self)
        if is_quicker or not self.can_be_inverted:
            with threaded_map() as over_cores:
                times = functools.partial(self._reduced_times, over_cores)
                found = conjugate_gradients(times, self._preconditioner(times), right, steps)
            if found is not None:
                return found
        if not self.can_be_inverted:
            raise ClusterGLMError(
                "The two largest factors are connected by too few rows to tell their effects "
                "apart. Merge levels, keep a well connected part of the data, or drop one of the "
                "factors."
            )
        return self._reduced_root @ (self._reduced_root.T @ right)

    @property
    def few(self) -> int:
        """So many columns are solved for sooner than S is inverted."""
        return min(self._small, MAX_DENSE_COLUMNS) // 20

    def _reduced_times(self, over_cores: Map, columns: np.ndarray) -> np.ndarray:
        """S times these columns."""

        def product(piece: tuple[Incidence, Incidence, np.ndarray]) -> np.ndarray:
            incidence, transposed, own = piece
            return transposed @ (own * (incidence @ columns))

        each = over_cores if len(self._pieces) > 1 else map
        return self.weights[: self._small, None] * columns - sum(each(product, self._pieces))

    @functools.cached_property
    def _pieces(self) -> list[tuple[Incidence, Incidence, np.ndarray]]:
        """Rows of N, their transpose and their F⁻¹, in halves if that is worth two threads."""
        half, pieces = len(self._own) // 2, [(self.incidence, self._own)]
        if self.incidence.size > _MANY_PAIRS:
            pieces = [(self.incidence[x], self._own[x]) for x in (slice(half), slice(half, None))]
        return [(incidence, incidence.T, own) for incidence, own in pieces]

    def _preconditioner(self, times: Product) -> Product:
        """Divides by the diagonal of S, and by its weight on moving all levels together.

        The first is far below E's if few rows connect a level to others. The second is small,
        because only the reference levels resist that move.
        """
        used = 1.0 * self.solved[: self._small]
        if self._scales is None:
            weights = self.weights[: self._small, None]
            diagonal = np.maximum(weights - (self.incidence**2).T @ self._own, 1e-12 * weights)
            together = max(np.sum(used * times(used)), 1e-12 * weights.sum(), 1e-300)
            self._scales = used / np.where(used, diagonal, 1), used / np.sqrt(together)
        apart, together = self._scales
        return lambda columns: apart * columns + together * (together.T @ columns)

    def to_dict(self) -> dict[str, Any]:
        incidence = sparse_to_dict(self.incidence)
        return {
            "weights": self.weights,
            "incidence": incidence,
            "used": np.flatnonzero(self.solved),
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Crossing:
        cells = np.arange(len(content["weights"]))
        incidence = sparse_from_dict(content["incidence"])
        return cls(content["weights"], incidence, np.isin(cells, content["used"]), cells)
