"""Which columns the rows can tell apart, and which of the others R would drop."""

import numpy as np

from clusterglm.data import Block
from clusterglm.solver.factorisation import Factorisation
from clusterglm.solver.irls import is_ill_conditioned
from clusterglm.solver.regression import Regression, Sums

# Where dependence is only approximate, a null vector's smaller entries may be its error.
_FIRM = 1e-5


def first_inverse(
    regression: Regression, sums: Sums, keep: np.ndarray | None = None
) -> Factorisation:
    """From the sums of `regression.sums(None)`, by QR if X'WX leaves doubt."""
    inverse = Factorisation(regression.layout, sums.gram, keep)
    if is_ill_conditioned(inverse, sums.rows) or not _dependence_is_exact(regression, inverse):
        inverse.refine(regression.rows, regression.weigher(None), regression.tolerance)
    return inverse


def in_r_order(regression: Regression, sums: Sums, inverse: Factorisation) -> Factorisation:
    """The inverse without the columns that R would report as aliased."""
    keep = ~_later_dependents(inverse)
    return (
        inverse if np.array_equal(keep, inverse.solved) else first_inverse(regression, sums, keep)
    )


def _dependence_is_exact(regression: Regression, inverse: Factorisation) -> bool:
    """X'WX cannot tell a dependent column from a nearly dependent one. The rows can."""
    if not inverse.has_lost_columns:
        return True
    vectors = inverse.dense_null()
    if not vectors.size:
        return True
    vectors = vectors / np.max(np.abs(vectors) * inverse.lengths[:, None], axis=0)
    layout, weigh = regression.layout, regression.weigher(None)
    slots = layout.by_slot(vectors @ np.random.default_rng(0).uniform(1, 2, vectors.shape[1]))

    def squared_length(block: Block) -> float:
        return float(weigh(block) @ layout.times(layout.unpack(block), slots) ** 2)

    return regression.rows.total(squared_length) < 1e-20


def _later_dependents(inverse: Factorisation) -> np.ndarray:
    """The columns that R would drop: of each dependent set, the last in R's order.

    Absorbed columns are eliminated first whatever their place, so the columns that were passed
    over need not be these. Reducing the null vectors from the end finds them.
    """
    order = np.argsort(inverse.layout.design.precedence)
    dropped = ~inverse.solved
    rest = inverse.layout.rest
    dropped[rest] &= inverse.lengths[rest] == 0
    ending_at: dict[int, np.ndarray] = {}
    for vector in (inverse.dense_null() * inverse.lengths[:, None])[order].T:
        while (last := _last_entry(vector)) in ending_at:
            vector = vector - ending_at[last] * (vector[last] / ending_at[last][last])
            vector[last:] = 0
        ending_at[last] = vector
    dropped[order[list(ending_at)]] = True
    return dropped


def _last_entry(vector: np.ndarray) -> int:
    return int(np.flatnonzero(np.abs(vector) > _FIRM * np.abs(vector).max())[-1])
