"""A stand-in for the pass over many rows, near a separated fit.

Profiling a separated group moves its own few rows far and all the others very little, so the
others' deviance is as good as quadratic.
"""

from collections.abc import Callable

import numpy as np

from clusterglm.data import Block
from clusterglm.data.rows import add
from clusterglm.solver.regression import Adjust, Regression, Sums
from clusterglm.solver.solution import Solution


class QuadraticRest:
    """Sums without a full pass: the separated rows exactly, the rest to second order."""

    def __init__(self, solution: Solution, adjust: Adjust | None) -> None:
        regression, self._adjust = solution.regression, adjust
        self.separated = solution.separated.only(regression)
        self._rest = solution.separated.remaining(regression)
        self._slots = regression.layout.by_slot(solution.coefficients.values)
        last = solution.estimate.sums
        if last is None or adjust:
            last = self._rest.sums(solution.coefficients.values, adjust)
        self._at_fit = last._replace(score=np.zeros_like(last.score))  # as it is at the maximum

    def beside(self, few: Regression) -> Callable[[np.ndarray], Sums]:
        """The sums at any coefficients, with these of the separated rows."""

        def sums(coefficients: np.ndarray) -> Sums:
            fit, move = self._at_fit, few.layout.by_slot(coefficients) - self._slots
            pushed = fit.gram.times(move)
            rest = fit._replace(score=-pushed, deviance=fit.deviance + move @ pushed)
            return add(rest, few.sums(coefficients, self._adjust))

        return sums

    def first_sums(self) -> Sums:
        return add(
            self._at_fit._replace(score=self._at_fit.gram.times(self._slots)),
            self.separated.sums(None),
        )

    def error(self, coefficients: np.ndarray) -> float:
        """About the third-order term at most: no weight changes faster than exp(η)."""
        layout = self._rest.layout
        move = layout.by_slot(coefficients) - self._slots

        def furthest(block: Block) -> list[float]:
            moved = np.abs(layout.times(layout.unpack(block), move))
            return [(moved * (block.weigh(np.ones(1)) > 0)).max(initial=0)]

        second_order = move @ self._at_fit.gram.times(move)
        return float(max(self._rest.rows.total(furthest)) * second_order / 3)
