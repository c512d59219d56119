"""Robust covariances, G⁻¹ M G⁻¹, in the same factored form as the usual one.

With G⁻¹ = E + UU' and E for the absorbed factors, the product is EME + ZU' + UZ' + U(U'MU)U', where
Z = EMU.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from clusterglm.design.sums import Gram, block_rows, cross_products
from clusterglm.solver.absorbed import block_diagonal
from clusterglm.solver.covariance import Covariance, require_leverage
from clusterglm.solver.lonely import lonely_directions, lonely_rows
from clusterglm.solver.solution import FittedRows, Solution


def heteroskedastic(solution: Solution, power: int) -> Covariance:
    """M = Σ x x' score² / (1 − leverage)^power: 0 for HC0 and HC1, 1 for HC2, 2 for HC3."""
    layout, usual, leverage = solution.coefficients.layout, solution.covariance, solution.leverage()
    if power:
        require_leverage(usual, f"HC{power + 1}", 'vcov="HC1"')
    # A row of leverage 1 has a squared Pearson residual that is only rounding.
    rounding = (
        1e-10 * solution.residuals.pearson + 1e-24 * solution.estimate.size
    ) / solution.count

    def add_up(fitted: FittedRows) -> tuple[Gram, list[sparse.csr_array]]:
        block, unpacked, _, _, weight, score = fitted
        squares = score * score
        exact = (squares <= rounding * weight) & (weight > 0)
        if power:
            room = 1 - leverage(block, weight)
            exact = room < 1e-9
            squares /= np.where(exact, np.inf, room**power)
        roots = np.sqrt(weight[exact])[:, None]
        rows = [layout.matrix(block[exact]) * roots] if len(roots) else []
        return cross_products(layout, unpacked, squares), rows

    meat, exact = solution.total(add_up)
    meat_u = layout.coding.T @ meat.times(layout.coding @ usual.dense_root)
    covariance = _assembled(
        usual, solution.estimate.inverse.placing() @ _absorbed_root(meat), meat_u
    )
    return replace(covariance, lonely=lonely_rows(usual, exact))


def inflation(solution: Solution, are_frequencies: bool) -> float:
    """The sandwich's variance over the model's own, averaged over all directions: tr(G⁻¹M)/rank."""
    layout, inverse = solution.coefficients.layout, solution.estimate.inverse

    def add_up(fitted: FittedRows) -> Gram:
        repeats = np.maximum(fitted.block.frequencies, 1) if are_frequencies else 1
        return cross_products(layout, fitted.unpacked, fitted.score**2 / repeats)

    meat, root = solution.total(add_up), layout.coding @ solution.covariance.dense_root
    trace = np.sum(root * meat.times(root)) + inverse.absorbed.trace(meat.local.T)
    return float(trace / max(inverse.solved.sum(), 1))


def _absorbed_root(meat: Gram) -> sparse.csr_array:
    """Q, with QQ' the absorbed block of the meat. If factors cross, a column for each pair."""
    if not meat.incidence.shape[1]:
        values, vectors = np.linalg.eigh(meat.local.T)
        return block_diagonal(vectors * np.sqrt(values.clip(0))[:, None])
    pairs = sparse.coo_array(meat.incidence)
    ends = np.column_stack([pairs.col, pairs.row + pairs.shape[1]]).ravel()
    entries = np.sqrt(pairs.data).repeat(2), ends, np.arange(0, len(ends) + 1, 2)
    return sparse.csc_array(entries, shape=(sum(pairs.shape), pairs.nnz)).tocsr()


def clustered(solution: Solution, cluster: str, count: int) -> Covariance:
    """M = S'S, where S has each cluster's total score. `cluster` names the codes in the rows."""
    usual, layout = solution.covariance, solution.coefficients.layout

    def add_up(fitted: FittedRows) -> sparse.csr_array:
        block, unpacked, score = fitted.block, fitted.unpacked, fitted.score
        clusters, tables = block.values[cluster].astype(np.intp), []
        for panel, (codes, numbers) in zip(layout.panels, unpacked, strict=True):
            rows = [score] if numbers is None else numbers * score
            if count * panel.cells <= block.size:
                joint = clusters if codes is None else clusters * panel.cells + codes
                sums = [
                    np.bincount(joint, row, count * panel.cells).reshape(count, -1) for row in rows
                ]
                tables.append(sparse.csr_array(np.hstack(sums)))
            else:
                places = clusters, np.zeros_like(clusters) if codes is None else codes
                tables += [sparse.csr_array((row, places), (count, panel.cells)) for row in rows]
        return sparse.hstack(tables, format="csr")

    scores = solution.total(add_up, max(4 * block_rows(layout), count)) @ layout.coding
    return replace(of_scores(usual, scores), lonely=lonely_directions(solution, cluster, count))


def of_scores(usual: Covariance, scores: sparse.csr_array) -> Covariance:
    """M = S'S."""
    return _assembled(usual, sparse.csr_array(scores.T), scores.T @ (scores @ usual.dense_root))


def _assembled(usual: Covariance, meat_root: sparse.csr_array, meat_u: np.ndarray) -> Covariance:
    h, u = usual.sparse_root, usual.dense_root
    identity, z = np.eye(u.shape[1]), replace(usual, dense_root=u[:, :0]).times(meat_u)
    return Covariance(
        sparse.csr_array(h @ (h.T @ meat_root)),
        np.hstack([u, z]),
        np.block([[u.T @ meat_u, identity], [identity, 0 * identity]]),
        usual=usual,
        shared=usual.shared and usual.shared.around(meat_root),
    )
