"""The conditional modes of a generalised model's random effects, given its other parameters."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clusterglm.solver.mixed.linear import LinearDeviance, Start, SumOfSquares
from clusterglm.solver.mixed.passes import Expansion, Passes
from clusterglm.solver.mixed.penalised import Penalised
from clusterglm.solver.mixed.structure import Variances

_MAX_PASSES = 60
_MAX_WARM_UPS = 15


class Mode(NamedTuple):
    passes: Passes
    expansion: Expansion  # near the mode
    factor: Penalised
    coefficients: np.ndarray  # the modes b, then the fixed effects
    pulls: np.ndarray  # u = Ψ⁻¹b

    @property
    def step(self) -> np.ndarray:
        """From the expansion's coefficients to the mode."""
        return self.coefficients - self.expansion.coefficients


def find_mode(
    passes: Passes,
    near: Expansion,
    variances: Variances,
    theta: np.ndarray,
    fixed: np.ndarray,
    spreads: Sequence[np.ndarray],
    tolerance: float,
) -> Mode:
    """Newton's method with step halving, from where `near` puts the mode.

    It stops when the squared changes in the levels' η add up to less than `tolerance`.
    """
    accepted, least = (np.zeros(variances.count), np.zeros(variances.count)), np.inf
    trial = solve_effects(near, variances, theta, fixed)[1:]
    for _ in range(_MAX_PASSES):
        expansion = passes.expand(np.append(trial[0], fixed))
        value = expansion.deviance + trial[0] @ trial[1]
        if not value <= least + 1e-9 * abs(value) or np.isinf(value):
            trial = (trial[0] + 2 * accepted[0]) / 3, (trial[1] + 2 * accepted[1]) / 3
            continue
        accepted, least = trial, value
        factor, effects, pulls = solve_effects(expansion, variances, theta, fixed)
        each = zip(variances.split(effects - trial[0]), spreads, strict=True)
        if sum(np.sum(step @ spread * step) for step, spread in each) < tolerance:
            return Mode(passes, expansion, factor, np.append(effects, fixed), pulls)
        trial = effects, pulls
    raise np.linalg.LinAlgError("no mode was found")


def solve_effects(
    expansion: Expansion, variances: Variances, theta: np.ndarray, fixed: np.ndarray
) -> tuple[Penalised, np.ndarray, np.ndarray]:
    """Return the factorisation, the effects that minimise the penalised expansion, and their u."""
    sums, count = expansion.sums, variances.count
    factor = Penalised(sums, variances, theta)
    right = expansion.score + sums.times(expansion.coefficients - np.append(np.zeros(count), fixed))
    effects = factor.solve(right, with_fixed=False)
    return factor, effects[:count], (right - sums.times(effects))[:count]


def build_working_quadratic(expansion: Expansion, variances: Variances) -> SumOfSquares:
    """Its coefficients are the effects, and the change in the fixed ones."""
    effects = expansion.coefficients * (np.arange(len(expansion.score)) < variances.count)
    return SumOfSquares(
        expansion.sums, variances, expansion.score + expansion.sums.times(effects), 0
    )


def warm_up(
    passes: Passes,
    expansion: Expansion,
    variances: Variances,
    spreads: Sequence[np.ndarray],
    start: Start,
) -> tuple[Expansion, LinearDeviance]:
    """One pass a round: fit the working linear model, variances and all, and expand about that."""
    for _ in range(_MAX_WARM_UPS):
        working = start(build_working_quadratic(expansion, variances)).rescaled()
        step = working.coefficients.copy()
        step[: variances.count] -= expansion.coefficients[: variances.count]
        limited, furthest = step.copy(), 0.0
        for own, spread in zip(variances.split(limited), spreads, strict=True):
            moves = np.sqrt(np.sum(own @ spread * own, axis=1))
            # A weight can change e-fold in one unit of η.
            own /= np.maximum(moves / 1.5, 1)[:, None]
            furthest = max(furthest, moves.max())
        if furthest < 0.3:
            break
        limited[variances.count :] /= max(furthest / 1.5, 1)
        # Limiting each level alone is quickest, but only Newton's own direction is sure to descend.
        steps = [limited, *(step / 3**power for power in range(1, 5))]
        trials = (passes.expand(expansion.coefficients + each) for each in steps)
        evaluate = functools.partial(_compute_penalised_deviance, variances, working.x)
        current = evaluate(expansion)
        if (further := next((x for x in trials if evaluate(x) < current), None)) is None:
            break
        expansion = further
    return expansion, LinearDeviance(build_working_quadratic(expansion, variances), working.x)


def _compute_penalised_deviance(
    variances: Variances, theta: np.ndarray, expansion: Expansion
) -> float:
    pairs = zip(variances.split(expansion.coefficients), variances.roots(theta), strict=True)
    penalty = sum(np.sum((effects @ np.linalg.pinv(root).T) ** 2) for effects, root in pairs)
    return expansion.deviance + penalty
