"""Changes in the random effects' covariance that no data set with this design could reveal.

A change E in Ψ is such a *null direction* if ZEZ' vanishes outside the span of X. Then e'Me is
zero for e = Eu and every u = Z'Py, where P takes out the fixed effects alone. A few generic u
stand for all, so no factorisation of the random part is needed.
"""

import numpy as np
from scipy import linalg, sparse

from clusterglm.solver.absorbed import block_diagonal
from clusterglm.solver.cone import product
from clusterglm.solver.mixed.structure import BlockSums, Variances

_RANK_TOLERANCE = 1e-11

type Direction = list[np.ndarray]  # a change in each factor's ΛΛ'


def find_null_directions(sums: BlockSums, variances: Variances) -> list[Direction]:
    if len(variances.start) == 1:
        return []
    count, changes = variances.count, variances.changes(variances.start)
    second = count - sums.cross.shape[0]
    fixed_factor = linalg.cho_factor(sums.rest[second:, second:], check_finite=False)

    def project(effects: np.ndarray) -> np.ndarray:
        """Z'PZ times some columns."""
        padded = np.zeros((count + len(fixed_factor[0]), effects.shape[1]))
        padded[:count] = effects
        padded[count:] = -linalg.cho_solve(fixed_factor, sums.times(padded)[count:])
        return sums.times(padded)[:count]

    rng, roots = np.random.default_rng(0), variances.roots(variances.start)
    information = np.zeros((len(changes), len(changes)))
    for _ in range(max(map(len, roots))):
        draws = [
            rng.normal(size=(k, len(x))) @ x.T for k, x in zip(variances.levels, roots, strict=True)
        ]
        pulls = variances.split(project(np.concatenate([*map(np.ravel, draws)])[:, None])[:, 0])
        pushes = np.zeros((count, len(changes)))
        for index, (grouping, change) in enumerate(changes):
            pushes[variances.spans[grouping], index] = (pulls[grouping] @ change).ravel()
        information += pushes.T @ project(pushes)

    # A factor's parameters are in like units and share a scale, so a zero diagonal stays zero.
    scale = np.concatenate(
        [np.full(own.stop - own.start, information.diagonal()[own].max()) for own in variances.own]
    )
    scale = np.where(scale > 0, scale, 1) ** -0.5
    values, vectors = np.linalg.eigh(information * scale * scale[:, None])
    directions = []
    for vector in vectors[:, values < _RANK_TOLERANCE].T:
        direction = [np.zeros_like(root) for root in roots]
        for weight, (grouping, change) in zip(
            scale * vector * (np.abs(vector) > 1e-7), changes, strict=True
        ):
            direction[grouping] += weight * change
        directions.append(direction)
    return directions


def compute_null_tangents(
    variances: Variances, directions: list[Direction], theta: np.ndarray
) -> np.ndarray:
    """Orthonormal rows: the changes in θ that move Ψ only along the null `directions`."""
    if not directions:
        return np.zeros((0, len(theta)))
    whiteners = [np.linalg.inv(root) for root in variances.roots(variances.start)]

    def flatten(changes: Direction) -> np.ndarray:
        pairs = zip(whiteners, changes, strict=True)
        return np.concatenate([(x @ change @ x.T).ravel() for x, change in pairs])

    zeros = [np.zeros_like(x) for x in whiteners]
    jacobian = np.array(
        [flatten([*zeros[:t], change, *zeros[t + 1 :]]) for t, change in variances.changes(theta)]
    )
    null_basis = linalg.orth(np.transpose([*map(flatten, directions)]))
    determined = jacobian - jacobian @ null_basis @ null_basis.T
    return np.linalg.svd(determined)[0].T[-len(directions) :]


def build_effect_null_space(
    sums: BlockSums, variances: Variances, directions: list[Direction]
) -> sparse.csr_array:
    """The columns of EZ'WZ, along which the predicted effects move with each null direction E.

    The rows are those of the solver's coefficients, and each column's largest entry is 1.
    """
    second = variances.count - sums.cross.shape[0]
    cross = sparse.csr_array(sums.cross[:, :second])
    gram = sparse.block_array(
        [
            [block_diagonal(sums.local), cross],
            [cross.T, sparse.csr_array(sums.rest[:second, :second])],
        ],
        format="csr",
    )
    pieces = []
    for direction in directions:
        pairs = zip(variances.levels, direction, strict=True)
        change = sparse.block_diag([sparse.kron(sparse.eye_array(k), x) for k, x in pairs], "csr")
        pieces.append(product(change, gram))
    columns = sparse.hstack(pieces, format="csr")
    largest = abs(columns).max(axis=0).toarray().ravel()
    columns = sparse.csr_array(columns[:, largest > 0].multiply(1 / largest[largest > 0]))
    columns.resize(variances.count + len(sums.rest) - second, columns.shape[1])
    return columns
