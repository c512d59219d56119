"""Links under which a finite η can give an invalid mean, such as identity for counts.

A line search that only avoids invalid means can stall against their boundary. A logarithmic barrier
whose height falls to zero follows the boundary instead (Fiacco and McCormick, 1968).
"""

import functools
from dataclasses import replace

import numpy as np

from clusterglm.data import Block
from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family, Working
from clusterglm.solver.factorisation import Factorisation
from clusterglm.solver.regression import Regression

_MAX_PROJECTIONS = 100


def compute_distance(family: Family, eta: np.ndarray) -> np.ndarray | float:
    """Return the distance in η over which a row's likelihood changes shape."""
    distances = [np.abs(eta - edge) for edge in family.edges]
    return functools.reduce(np.minimum, distances, 1.0 if family.is_unbounded else np.abs(eta))


def compute_central_eta(regression: Regression) -> float:
    """Return a valid η whose mean is near the overall mean."""
    family, mean = regression.family, regression.mean
    if family.is_binomial and not 0 < mean < 1:
        mean = 0.5
    return float(family.link.of(np.array([mean or 1.0]))[0])


def get_barrier_edges(family: Family) -> list[float]:
    """Return the edges, or the pole of the inverse link where means may have either sign."""
    return [0.0] if family.is_signed and family.link.name == "inverse" else family.edges


def add_barrier(regression: Regression, height: float) -> Regression:
    """Return the same problem, with a barrier of this height in each row's log likelihood."""
    edges, center = get_barrier_edges(regression.family), compute_central_eta(regression)
    return replace(regression, penalty=functools.partial(_apply_barrier, edges, center, height))


def _apply_barrier(
    edges: list[float],
    center: float,
    height: float,
    block: Block,
    eta: np.ndarray,
    working: Working,
) -> Working:
    """Add height × log(g / (1 + g)), where g is 0 at an edge and 1 at η = `center`."""
    deviance, weight, score = working
    is_used = block.weigh(np.ones(1)) > 0
    for edge in edges:
        unit = center - edge
        gap = np.where(is_used, (eta - edge) / unit, np.inf)
        deviance = deviance + 2 * height * np.log1p(1 / np.where(gap > 0, gap, np.nan))
        weight = weight + height * (1 / gap**2 - 1 / (1 + gap) ** 2) / unit**2
        score = score + height / (gap * (1 + gap) * unit)
    return Working(deviance, weight, score)


def find_valid_start(regression: Regression, keep: np.ndarray) -> np.ndarray:
    """Return coefficients near the constant fit, with valid means if any are found.

    An offset or the lack of an intercept can make the nearest ones invalid. Newton's method then
    minimizes the squared distances by which rows fall short of the interior.
    """
    layout, center = regression.layout, compute_central_eta(regression)
    regression, edges = replace(regression, penalty=None), regression.family.edges
    coefficients = np.zeros(layout.width)
    for projection in range(_MAX_PROJECTIONS):
        adjust = functools.partial(_pull_inside, edges if projection else [], center)
        sums = regression.sums(coefficients, adjust)
        if projection and not sums.deviance:
            break
        inverse = Factorisation(layout, sums.gram, keep)
        coefficients = coefficients + inverse.solve(layout.by_column(sums.score))
        if not edges:
            break
    return coefficients


def _pull_inside(
    edges: list[float], center: float, block: Block, eta: np.ndarray, working: Working
) -> Working:
    """Return least squares terms, with a deviance that counts the invalid rows.

    Without `edges`, every row's target is `center`. With them, only rows near or past one move.
    """
    is_used = (block.weigh(np.ones(block.size)) > 0).astype(float)
    if not edges:
        return Working(np.zeros(1), is_used, is_used * (center - eta))
    target, is_invalid = eta, np.zeros(block.size, dtype=bool)
    for edge in edges:
        gap = (eta - edge) / (center - edge)
        target = np.where(gap < 0.05, edge + 0.1 * (center - edge), target)
        is_invalid |= gap < 1e-3
    weight = is_used * np.where(target == eta, 1e-4, 1)
    return Working(is_used * is_invalid, weight, weight * (target - eta))


def is_near_boundary(regression: Regression, extremes: list[float]) -> bool:
    """Return whether some η is close to an edge, given the least and greatest of each block."""
    edges = regression.family.edges
    if not (edges and extremes):
        return False
    scale = max(np.abs(extremes).max(), abs(compute_central_eta(regression)), np.abs(edges).max())
    distances = (np.array(extremes)[:, None] - edges) * np.sign(
        compute_central_eta(regression) - np.array(edges)
    )
    return bool(distances.min() < 1e-3 * scale)


def is_step_blocked(regression: Regression, coefficients: np.ndarray, step: np.ndarray) -> bool:
    """Return whether `step` is large beside some row's distance to an edge.

    At an interior maximum the scoring step vanishes. On the boundary it shrinks only in proportion
    to the distance that is left.
    """
    light, layout = regression.without_rows(), regression.layout
    slots, moves = layout.by_slot(coefficients), layout.predictor(step)
    magnitudes = layout.predictor(np.abs(coefficients))
    center = abs(compute_central_eta(regression))

    def count_blocked_rows(block: Block) -> int:
        eta = light.predictor(block, slots)
        distance = np.min([np.abs(eta - edge) for edge in light.family.edges], axis=0)
        rounding = 1e-14 * (np.abs(magnitudes(block)) + center)
        is_blocked = distance <= 1e3 * np.abs(moves(block)) + rounding
        return int(np.count_nonzero(block.weigh(is_blocked)))

    return regression.rows.total(count_blocked_rows) > 0


def get_safest_link(family: Family) -> str:
    return "logit" if family.is_binomial else "log"


def create_boundary_error(family: Family) -> ClusterGLMError:
    return ClusterGLMError(
        f"With the {family.link.name} link, the likelihood is greatest where some fitted mean is "
        f"at the edge of the {family.name} family's range, and no standard error is valid there. "
        f'Use link="{get_safest_link(family)}", or simplify the model.'
    )
