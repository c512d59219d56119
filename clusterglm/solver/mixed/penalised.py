"""The factorisation of a mixed model at given variances, and its derivatives in them.

The effects are b = Λv, with the penalty |v|². As for fixed effects, the first factor is eliminated
level by level: with K = Λ(Λ'DΛ + I)⁻¹Λ', what is left of R is the Schur complement S = R − A'KA.
Its own penalised inverse is F. Nothing is divided by Λ, so a variance of zero is no special case.

With Ψ = ΛΛ' and a change E in it, the log determinant changes by tr(ME) and the penalised sum of
squares by −u'Eu, where M = Z'PZ and u = Z'Py, and P is the precision of the residuals. M has the
blocks [[D̃ − ÃFÃ', ÃH], [·, SH]], for D̃ = D − DKD, Ã = A − DKA and H = I − FS.
"""

import functools
import itertools
from typing import Any

import numpy as np
from scipy import linalg, sparse

from clusterglm.solver.absorbed import block_diagonal
from clusterglm.solver.cholesky import block_roots
from clusterglm.solver.covariance import Covariance
from clusterglm.solver.mixed.structure import BlockSums, Variances, by_level


class Penalised:
    """`with_fixed` says, wherever it is asked, whether the fixed effects are solved for or held."""

    def __init__(self, sums: BlockSums, variances: Variances, theta: np.ndarray) -> None:
        self.sums, self.variances, self.theta = sums, variances, theta
        (root, *others), (levels, size, _) = variances.roots(theta), sums.local.shape
        self.first = levels * size  # effects of the absorbed factor
        self.second = variances.count - self.first  # and of the others
        within = np.einsum("ia,kij,jb->kab", root, sums.local, root, optimize=size > 1) + np.eye(
            size
        )
        inverse = block_roots(within, np.ones((levels, size), bool))[0]
        self._local_determinant = -2 * np.log(np.einsum("kii->ki", inverse)).sum()
        self.local_root = _product(root[None], inverse)
        self.local = _product(self.local_root, self.local_root.swapaxes(1, 2))  # K
        half = by_level(self.local_root.swapaxes(1, 2), sums.cross)
        self.schur = sums.rest - to_dense(half.T @ half)

        # The block diagonal of the other factors' Λ, and I for the fixed: a vector, if it can be.
        self._scale: Any = None
        matrix = self.schur
        if others:
            blocks = [
                np.tile(x, (k, 1, 1)) for x, k in zip(others, variances.levels[1:], strict=True)
            ]
            fixed = np.ones((len(matrix) - self.second, 1, 1))
            if all(len(x) == 1 for x in others):
                self._scale = np.concatenate([*blocks, fixed]).ravel()
            else:
                self._scale = sparse.block_diag([*map(block_diagonal, [*blocks, fixed])], "csr")
            matrix = self._scaled_both_ways(matrix, True)
            matrix[np.diag_indices(self.second)] += 1
        self._upper = linalg.cholesky(matrix.T, check_finite=False)  # .T saves reordering it
        self._inverses: dict[int, np.ndarray] = {}

    def _width(self, with_fixed: bool) -> int:
        return len(self.schur) if with_fixed else self.second

    def _scaled(self, values: np.ndarray, transposed: bool = False) -> np.ndarray:
        if self._scale is None:
            return values
        if self._scale.ndim == 1:
            return (self._scale[: len(values)] * values.T).T
        scale = self._scale[: len(values), : len(values)]
        return (scale.T if transposed else scale) @ values

    def _scaled_both_ways(self, symmetric: np.ndarray, transposed: bool = False) -> np.ndarray:
        if self._scale is None or self._scale.ndim > 1:
            return self._scaled(self._scaled(symmetric, transposed).T, transposed)
        result = symmetric * self._scale[: len(symmetric)]
        result *= self._scale[: len(symmetric), None]
        return result

    def log_determinant(self, with_fixed: bool) -> float:
        pivots = self._upper.diagonal()[: self._width(with_fixed)]
        return float(self._local_determinant + 2 * np.log(pivots).sum())

    def solve(self, right: np.ndarray, with_fixed: bool = True) -> np.ndarray:
        """The penalised least squares coefficients for each column of sums. Held ones are zero."""
        first, width = right[: self.first], self._width(with_fixed)
        others = np.zeros((len(self.schur), *right.shape[1:]))
        if width:
            reduced = (right[self.first :] - self.sums.cross.T @ by_level(self.local, first))[
                :width
            ]
            factor = self._upper[:width, :width], False
            others[:width] = self._scaled(
                linalg.cho_solve(factor, self._scaled(reduced, True), check_finite=False)
            )
        return np.concatenate([by_level(self.local, first - self.sums.cross @ others), others])

    def inverse(self, with_fixed: bool) -> np.ndarray:
        """F."""
        width = self._width(with_fixed)
        if width not in self._inverses:
            upper = (
                linalg.lapack.dpotri(self._upper[:width, :width])[0] if width else np.zeros((0, 0))
            )
            whole = upper + upper.T
            whole[np.diag_indices(width)] /= 2
            self._inverses[width] = self._scaled_both_ways(whole)
        return self._inverses[width]

    def fixed_root(self) -> np.ndarray:
        """U, with UU' the covariance of the fixed effects at a dispersion of 1."""
        return np.linalg.inv(self._upper[self.second :, self.second :])

    def covariance(self, with_fixed: bool = True) -> Covariance:
        """Of all the coefficients, as errors of prediction."""
        root = self.dense_root(slice(self._width(with_fixed)))
        local = block_diagonal(self.local_root)
        local.resize(len(root), self.first)
        return Covariance(local, root)

    def dense_root(self, columns: slice) -> np.ndarray:
        """Some columns of [−KAU; U], where UU' = F."""
        units = np.eye(len(self.schur))[:, columns]
        root = self._scaled(linalg.solve_triangular(self._upper, units)) if units.size else units
        return np.vstack([-by_level(self.local, self.sums.cross @ root), root])

    @functools.cached_property
    def unexplained(self) -> np.ndarray:
        """I − DK, for each level."""
        return np.eye(self.local.shape[1]) - _product(self.sums.local, self.local)

    @functools.cached_property
    def _reduced(self) -> tuple[np.ndarray, Any]:
        """D̃ and Ã."""
        return _product(self.unexplained, self.sums.local), by_level(
            self.unexplained, self.sums.cross
        )

    def information(self, with_fixed: bool) -> list[np.ndarray]:
        """For each factor, the diagonal blocks of M added over its levels."""
        (local, cross), inverse = self._reduced, self.inverse(with_fixed)
        size, width = local.shape[1], len(inverse)
        found = [local.sum(axis=0)]
        for i, j in itertools.product(range(size), repeat=2) if width else ():
            found[0][i, j] -= _inner(inverse, cross[i::size, :width].T @ cross[j::size, :width])
        for span, directions in zip(self._other_spans, self.variances.directions[1:], strict=True):
            shape = -1, directions.shape[1], width
            rows, left = (
                self.schur[span, :width].reshape(shape),
                self._left(with_fixed)[:, span].T.reshape(shape),
            )
            found.append(np.einsum("kir,kjr->ij", rows, left))
        return found

    def _left(self, with_fixed: bool) -> np.ndarray:
        """The columns of H for the other factors."""
        if (key := -self._width(with_fixed)) not in self._inverses:
            if self._scale.ndim == 1 and self._scale.all():  # H = FΨ⁻¹, which needs no product
                left = self.inverse(with_fixed)[:, : self.second] / self._scale[: self.second] ** 2
            else:
                left = -self.inverse(with_fixed) @ self.schur[:-key, : self.second]
                left[np.diag_indices(self.second)] += 1
            self._inverses[key] = left
        return self._inverses[key]

    @functools.cached_property
    def _other_spans(self) -> list[slice]:
        return [slice(x.start - self.first, x.stop - self.first) for x in self.variances.spans[1:]]

    def traces(self, with_fixed: bool) -> np.ndarray:
        """tr(M E_a M E_b), for the changes in Ψ along each two parameters."""
        (local, cross), inverse = self._reduced, self.inverse(with_fixed)
        cross, changes = cross[:, : len(inverse)], self.variances.changes(self.theta)
        own = [change for t, change in changes if t == 0]
        result, spans = np.zeros((len(changes),) * 2), [slice(0), *self._other_spans]

        def between(blocks: np.ndarray) -> Any:
            return cross.T @ by_level(
                np.ascontiguousarray(np.broadcast_to(blocks, local.shape)), cross
            )

        grams = [between(change) for change in own] if len(inverse) else []
        weighted = [_product(change[None], local) for change in own]
        moved = [gram @ inverse for gram in grams]
        for a, b in itertools.combinations_with_replacement(range(len(own)), 2):
            result[a, b] = np.einsum("kij,kji->", weighted[a], weighted[b])
            if grams:
                result[a, b] += np.einsum("ij,ji->", moved[a], moved[b])
                result[a, b] -= 2 * _inner(inverse, between(_product(weighted[a], own[b][None])))
        if self.second:
            left = self._left(with_fixed)
            others, pulled = (
                self.schur[: self.second, : len(inverse)] @ left,
                [to_dense(x) @ left for x in grams],
            )
            for b, (t, change) in list(enumerate(changes))[len(own) :]:
                turned = _times_each(left[:, spans[t]], change)
                result[: len(own), b] = [
                    np.einsum("ij,ij->", x[:, spans[t]], turned) for x in pulled
                ]
                for a, (s, earlier) in list(enumerate(changes))[len(own) : b + 1]:
                    block = others[spans[s], spans[t]]
                    result[a, b] = np.einsum(
                        "ij,ji->", _times_each(block, change), _times_each(block.T, earlier)
                    )
        return result + np.triu(result, 1).T

    def compute_products(self, columns: np.ndarray) -> np.ndarray:
        """e'Me for each two of these columns of effects, with the fixed effects solved for."""
        padded = np.zeros((self.first + len(self.schur), columns.shape[1]))
        padded[: self.variances.count] = columns
        pushed = self.sums.times(padded)
        return (padded - self.solve(pushed)).T @ pushed


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Of two stacks of small matrices."""
    return left * right if left.shape[-1] == 1 else left @ right


def _times_each(matrix: np.ndarray, block: np.ndarray) -> np.ndarray:
    """A matrix times one with this block repeated down its diagonal."""
    return (
        (matrix.reshape(-1, len(block)) @ block).reshape(matrix.shape)
        if len(block) > 1
        else matrix * block
    )


def to_dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _inner(first: np.ndarray, second: Any) -> float:
    return float(np.einsum("ij,ij->", first, to_dense(second)))
