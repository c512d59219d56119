"""The inverse of X'WX, held as a square root that is never K × K.

With X'WX = [[D, A], [A', R]] and D for the absorbed factors, let B = D⁻¹A and S = R − A'B, the
Schur complement. If D⁻¹ = HH' and S⁻¹ = UU', the inverse is [H; 0][H; 0]' + [−BU; U][−BU; U]'.
A column that depends on earlier ones gets a zero column in H or U, and so a zero coefficient.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from clusterglm.data import Block, Rows
from clusterglm.design.layout import Layout
from clusterglm.design.sums import Gram
from clusterglm.solver.absorbed import Absorbed, ByCell
from clusterglm.solver.cholesky import inverse_root
from clusterglm.solver.covariance import Covariance
from clusterglm.solver.crossing import Crossing
from clusterglm.solver.shared_part import SharedPart

# Entries of a null vector below this share of its largest are rounding.
_NEGLIGIBLE = 1e-7

Weigh = Callable[[Block], np.ndarray]


class Factorisation:
    """`keep` marks the columns that may be used; `solved` marks those that are."""

    def __init__(self, layout: Layout, gram: Gram, keep: np.ndarray | None = None) -> None:
        self.layout = layout
        self.keep = np.ones(layout.width, dtype=bool) if keep is None else keep
        local, cross, rest = map(np.ascontiguousarray, gram.by_column(layout))
        self._present = layout.local >= 0
        self.lengths = np.sqrt(self.join(np.einsum("kii->ki", local), rest.diagonal()).clip(0))

        usable = self._present & self._local(self.keep)
        self.absorbed: Absorbed
        if layout.crossed:
            order = layout.design.precedence[layout.local[:, 0]]
            self.absorbed = Crossing(local.ravel(), gram.incidence, usable.ravel(), order)
        else:
            self.absorbed = ByCell(local, usable)
        self._eliminated, explained = self.absorbed.eliminate(cross)  # B and A'B
        self._schur, lengths = rest - explained, (self.lengths * self.keep)[layout.rest]
        self._use_root(inverse_root(self._schur, lengths))

    def _use_root(self, root: np.ndarray) -> None:
        self._root = root
        self.solved = self.join(self.absorbed.solved, root.diagonal()) != 0
        scaled = root * self.lengths[self.layout.rest, None]
        # The largest variance inflation: the normal equations lose this factor in accuracy.
        self.inflation = float(np.max(np.einsum("ij,ij->i", scaled, scaled), initial=1))

    @property
    def has_lost_columns(self) -> bool:
        return not np.array_equal(self.solved, self.keep)

    def _local(self, values: np.ndarray) -> np.ndarray:
        """Rows of `values` for the absorbed columns, by cell and number."""
        return values[self.layout.local] * self._present.reshape(
            self._present.shape + (1,) * (values.ndim - 1)
        )

    def join(self, local: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """Rows for the absorbed columns and for the others, in the design's order."""
        whole = np.empty((self.layout.width + 1, *rest.shape[1:]))  # the spare row takes the −1s
        whole[self.layout.local], whole[self.layout.rest] = local, rest
        return whole[:-1]

    def solve(self, right: np.ndarray) -> np.ndarray:
        """(X'WX)⁻¹ times a vector."""
        local = self._local(right)
        reduced = right[self.layout.rest] - np.einsum("kim,ki->m", self._eliminated, local)
        rest = self._root @ (reduced @ self._root)
        local = self.absorbed.solve(local)
        return self.join(local - np.einsum("kim,m->ki", self._eliminated, rest), rest)

    def _extended(self, rest: np.ndarray) -> np.ndarray:
        """[−B v; v]: combinations of the other columns, less their fit on the absorbed ones."""
        eliminated = self._eliminated.reshape(self._present.size, len(rest))
        return self.join((-eliminated @ rest).reshape(*self._present.shape, rest.shape[1]), rest)

    def covariance(self) -> Covariance:
        dense_root = self._extended(self._root[:, self.solved[self.layout.rest]])
        shared = None
        if isinstance(self.absorbed, Crossing):
            shared = SharedPart(self.absorbed, (self.placing(),))
        return Covariance(self._block_diagonal(self.absorbed.roots), dense_root, shared=shared)

    def placing(self) -> sparse.csr_array:
        """Takes a row for each cell and number to a row for each column of X."""
        cells, count = self._present.shape
        return self._block_diagonal(np.broadcast_to(np.eye(count), (cells, count, count)))

    def _block_diagonal(self, blocks: np.ndarray) -> sparse.csr_array:
        """One small matrix a cell as a sparse matrix, with a row for each column of X."""
        cells, count = self._present.shape
        owner = np.full(self.layout.width, -1)
        owner[self.layout.local[self._present]] = np.flatnonzero(self._present)
        mine = owner[owner >= 0]
        columns = (mine - mine % count)[:, None] + np.arange(count)
        starts = np.append(0, np.cumsum(owner >= 0)) * count
        entries = blocks.reshape(-1, count)[mine].ravel(), columns.ravel(), starts
        return sparse.csr_array(entries, shape=(self.layout.width, cells * count))

    def dense_null(self) -> np.ndarray:
        """Null vectors for the unabsorbed columns that depend on others, zero columns aside."""
        dependent = np.flatnonzero(
            (self.keep & ~self.solved & (self.lengths > 0))[self.layout.rest]
        )
        earlier = np.arange(len(self._root))[:, None] < dependent
        vectors = -self._root @ (self._root.T @ self._schur[:, dependent] * earlier)
        vectors[dependent, np.arange(len(dependent))] = 1
        vectors = self._extended(vectors)
        sizes = np.abs(vectors) * self.lengths[:, None]
        return np.where(sizes > _NEGLIGIBLE * sizes.max(axis=0, initial=0), vectors, 0)

    def null_space(self) -> sparse.csc_array:
        """A basis of the vectors v, zero outside `keep`, with W^½ X v = 0."""
        local = self.placing() @ self.absorbed.null_space()
        rest = self.layout.rest
        zero = rest[(self.keep & (self.lengths == 0))[rest]]
        units = sparse.csc_array(
            (np.ones(len(zero)), (zero, np.arange(len(zero)))), (self.layout.width, len(zero))
        )
        basis = sparse.hstack([local, units, sparse.csc_array(self.dense_null())], format="csc")
        basis.eliminate_zeros()
        return basis

    def refine(self, rows: Rows, weigh: Weigh, tolerance: float) -> None:
        """Recompute U by QR of the rows, which loses half as many digits as X'WX does."""
        layout, count = self.layout, len(self.layout.rest)
        if not count:  # every column is absorbed
            return
        residualise = self._extended(np.eye(count))

        def triangle(block: Block) -> _Triangle:
            return _Triangle.of(
                (layout.matrix(block) @ residualise) * np.sqrt(weigh(block))[:, None]
            )

        upper = rows.total(triangle, max(2 * count, 2**20 // count)).upper
        floor = np.where(self.keep[layout.rest], tolerance * self.lengths[layout.rest], np.inf)
        chosen = _independent(upper, floor)
        root = np.zeros((count, count))
        if len(chosen):
            root[np.ix_(chosen, chosen)] = linalg.lapack.dtrtri(
                np.linalg.qr(upper[:, chosen], mode="r")
            )[0]
        self._schur = upper.T @ upper
        self._use_root(root)


@dataclass(frozen=True)
class _Triangle:
    """The R of a QR decomposition. Adding two gives the R of both sets of rows."""

    upper: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> _Triangle:
        return cls(np.asarray(np.linalg.qr(matrix, mode="r")) if len(matrix) else matrix)

    def __add__(self, other: _Triangle) -> _Triangle:
        return self.of(np.vstack([self.upper, other.upper]))


def _independent(columns: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The columns that stand further than `floor` from the span of those chosen before them."""
    basis = np.empty((len(floor), len(columns)))
    chosen: list[int] = []
    for j, column in enumerate(columns.T):
        known = basis[: len(chosen)]
        for _ in range(2):  # Gram–Schmidt is accurate when done twice
            column = column - (known @ column) @ known
        if (length := np.linalg.norm(column)) > floor[j]:
            basis[len(chosen)] = column / length
            chosen.append(j)
    return np.array(chosen, dtype=int)
