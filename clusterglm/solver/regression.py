"""A model's rows, columns and family, and one pass over the rows at given coefficients."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clusterglm.data import Block, Rows
from clusterglm.design.layout import Layout, Unpacked
from clusterglm.design.sums import Gram, block_rows, cross_products, slot_sums
from clusterglm.families import Family, Working

# Changes the rows' weights or scores, given the block and η.
Adjust = Callable[[Block, np.ndarray, Working], Working]


class Sums(NamedTuple):
    gram: Gram
    score: np.ndarray  # by slot
    deviance: float
    size: float  # the deviance of an error as large as the means: the scale of rounding
    rows: int
    extremes: list[float]  # the least and greatest η


@dataclass(frozen=True)
class Regression:
    layout: Layout
    rows: Rows
    family: Family
    mean: float  # of the response
    tolerance: float = 1e-7  # a column this close to the span of earlier ones is aliased, as in R
    penalty: Adjust | None = None  # applied last in every pass

    def predictor(
        self, block: Block, slots: np.ndarray, unpacked: Unpacked | None = None
    ) -> np.ndarray:
        eta = self.layout.times(unpacked or self.layout.unpack(block), slots)
        return eta if block.offset is None else eta + block.offset

    def working(
        self, block: Block, slots: np.ndarray | None, unpacked: Unpacked | None = None
    ) -> tuple[np.ndarray, Working]:
        """η and the rows' contributions, prior weights included.

        Without coefficients η is a first guess, and the score is W times the working response.
        """
        family = self.family
        assert block.y is not None
        if slots is not None:
            eta = self.predictor(block, slots, unpacked)
        elif family.is_linear:
            eta = np.zeros(block.size) if block.offset is None else block.offset
        else:
            eta = family.link.of(family.start(block, self.mean))
        deviance, weight, score = family.working(block.y, eta)
        if slots is None and not family.is_linear:
            score = score + weight * (eta if block.offset is None else eta - block.offset)
        if block.weights is not None and not np.isfinite(deviance.sum()):
            parts = (np.where(block.weights > 0, part, 0) for part in (deviance, weight, score))
            deviance, weight, score = parts  # rows that were set aside may overflow freely
        return eta, Working(*map(block.weigh, (deviance, weight, score)))

    def sums(self, coefficients: np.ndarray | None, adjust: Adjust | None = None) -> Sums:
        """One pass over the rows."""
        slots = None if coefficients is None else self.layout.by_slot(coefficients)
        add_up = functools.partial(self.without_rows()._block_sums, slots, adjust)
        with np.errstate(all="ignore"):
            return self.rows.total(add_up, block_rows(self.layout))

    def _block_sums(self, slots: np.ndarray | None, adjust: Adjust | None, block: Block) -> Sums:
        unpacked = self.layout.unpack(block)
        eta, working = self.working(block, slots, unpacked)
        deviance, weight, score = self.apply_adjustments(adjust, block, eta, working)
        unweighted = self.family.is_linear and block.weights is None
        return Sums(
            cross_products(self.layout, unpacked, None if unweighted else weight),
            slot_sums(self.layout, unpacked, score),
            float(deviance.sum()),
            self._size(block, eta, weight) if slots is None else 0.0,
            block.size,
            [eta.min(), eta.max()] if block.size and not self.family.is_linear else [],
        )

    def apply_adjustments(
        self, adjust: Adjust | None, block: Block, eta: np.ndarray, working: Working
    ) -> Working:
        working = adjust(block, eta, working) if adjust else working
        return self.penalty(block, eta, working) if self.penalty else working

    def _size(self, block: Block, eta: np.ndarray, weight: np.ndarray) -> float:
        if self.family.is_linear:
            return float(block.weigh(block.response) @ block.response)
        if (
            self.family.is_binomial
        ):  # each trial adds the rounding of log(1 − p), however small p is
            return float(block.size if block.weights is None else block.weights.sum())
        return float(weight.sum() if self.family.is_unbounded else weight @ eta**2)

    def weigher(
        self, coefficients: np.ndarray | None, adjust: Adjust | None = None
    ) -> Callable[[Block], np.ndarray]:
        slots = None if coefficients is None else self.layout.by_slot(coefficients)
        return functools.partial(_working_weights, self.without_rows(), slots, adjust)

    def without_rows(self) -> Regression:
        """For functions that travel to the rows."""
        return replace(self, rows=Block(0, {}))


def _working_weights(
    regression: Regression, slots: np.ndarray | None, adjust: Adjust | None, block: Block
) -> np.ndarray:
    with np.errstate(all="ignore"):
        eta, working = regression.working(block, slots)
        working = regression.apply_adjustments(adjust, block, eta, working)
    return np.broadcast_to(working.weight, block.size)
