"""A finished fit, which answers for its rows so that slots and separation stay in the solver."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clusterglm.data import Block, Rows
from clusterglm.data.rows import BLOCK_ROWS
from clusterglm.design.layout import Unpacked
from clusterglm.design.sums import block_rows
from clusterglm.solver.coefficients import Coefficients
from clusterglm.solver.covariance import Covariance
from clusterglm.solver.irls import Estimate
from clusterglm.solver.regression import Regression
from clusterglm.solver.separation import Separated


class FittedRows(NamedTuple):
    """Some rows at the solution, with prior weights included. Separated rows weigh nothing."""

    block: Block
    unpacked: Unpacked
    eta: np.ndarray
    deviance: np.ndarray
    weight: np.ndarray
    score: np.ndarray


class Residuals(NamedTuple):
    """Sums over the rows that are not separated. The others are fitted exactly by any model."""

    rows: int
    frequency: float  # Σ prior weights
    deviance: float
    pearson: float
    excess_variance: float  # of Pearson's statistic for counts, beyond that of a χ²
    repeated_excess: float  # the same, if each row were repeated as its prior weight says
    by_level: dict[str, np.ndarray]  # sums of a power of the Pearson residuals


@dataclass(frozen=True)
class Solution:
    """`regression.rows` may be cells, in which case `estimate.deviance` leaves out a constant."""

    regression: Regression
    coefficients: Coefficients
    estimate: Estimate
    separated: Separated
    rows: Rows
    count: int

    @functools.cached_property
    def covariance(self) -> Covariance:
        """(X'WX)⁻¹."""
        return self.estimate.inverse.covariance()

    def total[Result](
        self, function: Callable[[FittedRows], Result], size: int = 0, rows: Rows | None = None
    ) -> Result:
        """Add up a function of the fitted rows, in blocks of at least `size`."""
        light, separated = self.regression.without_rows(), self.separated
        layout, slots = light.layout, light.layout.by_slot(self.coefficients.values)

        def add_up(block: Block) -> Result:
            block, unpacked = separated.set_aside(block), layout.unpack(block)
            eta, (deviance, weight, score) = light.working(block, slots, unpacked)
            weight = np.broadcast_to(weight, block.size)
            return function(FittedRows(block, unpacked, eta, deviance, weight, score))

        with np.errstate(all="ignore"):
            return (rows or self.rows).total(add_up, max(size, block_rows(layout)))

    def each(self, function: Callable[[FittedRows], list[np.ndarray]]) -> np.ndarray:
        """Several values for each row, as that many long arrays."""
        return np.hstack(self.total(lambda fitted: [np.array(function(fitted))]))

    def leverage(self) -> Callable[[Block, np.ndarray], np.ndarray]:
        """A function of some rows and their working weights."""
        layout, covariance = self.coefficients.layout, self.covariance
        return lambda block, weight: weight * covariance.variances(layout.matrix(block))

    @functools.cached_property
    def residuals(self) -> Residuals:
        design = self.coefficients.layout.design
        by_level = tuple(design.factors) if self.regression.family.is_linear else ()
        return self.residual_sums(design.level_counts(by_level))

    def residual_sums(
        self, factors: Mapping[str, int], power: int = 2, rows: Rows | None = None
    ) -> Residuals:
        family = self.regression.family

        def add_up(fitted: FittedRows) -> Residuals:
            block, _, eta, deviance, weight, score = fitted
            squares = deviance if family.is_linear else score * score / np.maximum(weight, 1e-300)
            excess = repeated = 0.0
            if family.quasi_name:
                counts = block.weigh(np.ones(1))
                each = family.kurtosis(family.link.inverse(eta)) / counts
                excess = repeated = np.sum(each, where=counts > 0)
                if block.weights is not None:  # f rows, each with 1/f of the count
                    repeated = np.sum(each * block.frequencies**2, where=counts > 0)
            powers = squares if power == 2 else squares ** (power // 2)
            by_level = {
                key: np.bincount(block.values[key], powers, k) for key, k in factors.items()
            }
            count, frequency = block.size, float(block.size)
            if block.weights is not None:
                count, frequency = int(np.count_nonzero(block.weights)), block.frequencies.sum()
            sums = float(deviance.sum()), float(squares.sum()), float(excess), float(repeated)
            return Residuals(count, frequency, *sums, by_level)

        return self.total(add_up, max([2 * BLOCK_ROWS, *factors.values()]), rows)

    @property
    def varying_rows(self) -> int:
        """The rows that can vary about their fit, which separated ones cannot."""
        return self.residuals.rows if self.separated else self.count

    @property
    def df_spread(self) -> int:
        """The residual degrees of freedom among those rows."""
        return self.varying_rows - int(self.estimate.inverse.solved.sum())
