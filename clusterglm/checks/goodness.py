"""Whether counts fit the model: the deviance and Pearson tests, where their χ² can be trusted.

It needs large expected counts. By Cochran's rule, none is below 1 and at most a fifth are below 5.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from clusterglm.checks.finding import Finding
from clusterglm.checks.spread import DISPERSION_RATIO
from clusterglm.data import Rows
from clusterglm.report.numbers import number, p_value
from clusterglm.solver.solution import FittedRows, Solution
from clusterglm.solver.solve import Solver

POOR = 0.01
_FIRST_ROWS = 1_000


class Goodness(NamedTuple):
    df: int
    deviance: float
    pearson: float

    @property
    def p_values(self) -> np.ndarray:
        return special.chdtrc(self.df, np.array([self.deviance, self.pearson]))


def goodness_of_fit(solver: Solver, solution: Solution, are_repeated: bool) -> Goodness | None:
    """On the rows or, if their counts are small, on the cells of a model of factors alone.

    Rows that `are_repeated` by a frequency weight are not counts of their own.
    """
    if not solver.family.quasi_name or solver.firth:
        return None
    for rows in (None if are_repeated else solver.rows, solver.cells):
        if rows is not None and _has_large_counts(solution, rows):
            sums = solution.residual_sums({}, rows=rows)
            df = sums.rows - int(solution.estimate.inverse.solved.sum())
            return Goodness(df, sums.deviance, sums.pearson) if df > 0 else None
    return None


def poor_fit(goodness: Goodness, missing_term: str) -> Finding:
    remedy = f"Add {missing_term}" if missing_term else "Look for a missing term or a curve"
    return Finding(
        "poor_fit",
        f"The model does not fit the counts: the deviance is {number(goodness.deviance)} on "
        f"{goodness.df:,} degrees of freedom (p-value: {p_value(goodness.p_values[0])}). {remedy}.",
    )


def is_poor(goodness: Goodness) -> bool:
    return goodness.p_values.max() < POOR and goodness.pearson > DISPERSION_RATIO * goodness.df


def _has_large_counts(solution: Solution, rows: Rows) -> bool:
    family = solution.regression.family

    def count(fitted: FittedRows) -> np.ndarray:
        mu = family.link.inverse(fitted.eta)
        shares = [mu, 1 - mu] if family.is_binomial else [mu]
        expected = np.array([fitted.block.weigh(x)[fitted.weight > 0] for x in shares])
        return np.array([expected.size, np.sum(expected < 5), np.sum(expected < 1)])

    if solution.count > _FIRST_ROWS:
        _, _, tiny = solution.total(count, rows=rows.first(_FIRST_ROWS))
        if tiny:  # which settles it for most large data, without a pass
            return False
    cells, small, tiny = solution.total(count, rows=rows)
    return bool(not tiny and small <= cells / 5)
