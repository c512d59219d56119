"""The passes over the rows that a generalised mixed model needs. Only sums by level come back."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clusterglm.data import Block, Rows
from clusterglm.design.layout import Unpacked
from clusterglm.design.sums import Gram, block_rows, cross_products, slot_sums
from clusterglm.families import Family, Working
from clusterglm.solver.mixed.penalised import Penalised
from clusterglm.solver.mixed.structure import BlockSums, JointColumns, RowEffects, by_level


class Expansion(NamedTuple):
    """The deviance to second order about some coefficients, by the observed information."""

    coefficients: np.ndarray
    sums: BlockSums
    score: np.ndarray
    deviance: float


class RowsAt(NamedTuple):
    """Some rows at given coefficients. Prior weights are not yet included."""

    block: Block
    unpacked: Unpacked
    eta: np.ndarray
    working: Working


@dataclass(frozen=True)
class Passes:
    columns: JointColumns
    rows: Rows
    family: Family

    def total[Result](
        self, coefficients: np.ndarray, function: Callable[[RowsAt], Result]
    ) -> Result:
        layout, family = self.columns.layout, self.family
        slots = layout.by_slot(self.columns.by_column(coefficients))

        def add_up(block: Block) -> Result:
            assert block.y is not None
            unpacked = layout.unpack(block)
            eta = layout.times(unpacked, slots)
            eta = eta if block.offset is None else eta + block.offset
            return function(RowsAt(block, unpacked, eta, family.working(block.y, eta)))

        with np.errstate(all="ignore"):
            return self.rows.total(add_up, block_rows(layout))

    def compute_observed_weights(self, rows: RowsAt) -> np.ndarray:
        if self.family.is_canonical:
            return rows.working.weight
        return np.maximum(self.family.curvatures(rows.block.response, rows.eta, rows.working)[0], 0)

    def expand(self, coefficients: np.ndarray) -> Expansion:
        layout, family = self.columns.layout, self.family

        def add_up(rows: RowsAt) -> tuple[Gram, np.ndarray, float]:
            block, unpacked, _, working = rows
            weight = self.compute_observed_weights(rows)
            is_plain = family.is_linear and block.weights is None
            gram = cross_products(layout, unpacked, None if is_plain else block.weigh(weight))
            score = slot_sums(layout, unpacked, block.weigh(working.score))
            return gram, score, float(block.weigh(working.deviance).sum())

        gram, score, deviance = self.total(coefficients, add_up)
        return Expansion(
            coefficients, self.columns.blocks(gram), self.columns.from_slots(score), deviance
        )

    def sum_exposures(self) -> BlockSums:
        """[Z X]'W[Z X] under the prior weights, times the exposure in a model of counts."""
        layout, has_exposure = self.columns.layout, self.family.link.name == "log"

        def add_up(block: Block) -> Gram:
            weights = (
                block.exposures if has_exposure and block.offset is not None else block.weights
            )
            return cross_products(layout, layout.unpack(block), weights)

        return self.columns.blocks(self.rows.total(add_up, block_rows(layout)))

    def drift(self, coefficients: np.ndarray, factor: Penalised) -> np.ndarray:
        """[Z X]'(s w′), for each row's variance s: how the weights move the determinant."""
        columns, family, compute_covariances = (
            self.columns,
            self.family,
            self.row_covariances(factor),
        )

        def add_up(rows: RowsAt) -> np.ndarray:
            block, unpacked, eta, working = rows
            slope = family.curvatures(block.response, eta, working)[1]
            effects = columns.codes_and_values(block)
            variances = compute_covariances(effects, effects)
            return slot_sums(columns.layout, unpacked, block.weigh(slope * variances))

        return self.columns.from_slots(self.total(coefficients, add_up))

    def row_covariances(self, factor: Penalised) -> Callable[[RowEffects, RowEffects], np.ndarray]:
        """z₁'Σz₂ for each row, where Σ is the effects' covariance given the fixed part."""
        local, others = factor.local, factor.inverse(with_fixed=False)
        between = np.zeros((factor.first, 0))
        if factor.second:
            leaning = by_level(local, factor.sums.cross[:, : factor.second])
            between, size = -(leaning @ others), local.shape[1]
            local = local.copy()
            for i, j in itertools.product(range(size), repeat=2):
                local[:, i, j] -= np.asarray((leaning[j::size] * between[i::size]).sum(axis=1))
        starts = [span.start - factor.first for span in factor.variances.spans]
        return functools.partial(_compute_covariances, starts, local, between, others)


def _compute_covariances(
    starts: list[int],
    local: np.ndarray,
    between: np.ndarray,
    others: np.ndarray,
    first: RowEffects,
    second: RowEffects,
) -> np.ndarray:
    codes, size = first[0][0], local.shape[1]

    def list_entries(effects: RowEffects) -> list[tuple[int, np.ndarray | int, Any]]:
        """Each effect's factor, its index among the first factor's or the others', and its z."""
        return [
            (t, starts[t] + own * len(values) + j if t else j, z)
            for t, (own, values) in enumerate(effects)
            for j, z in enumerate(values)
            if np.ndim(z) or z
        ]

    total = np.zeros(len(codes))
    for (s, i, x), (t, j, z) in itertools.product(list_entries(first), list_entries(second)):
        if s and t:
            covariance = others[i, j]
        elif s or t:
            covariance = between[codes * size + i, j] if t else between[codes * size + j, i]
        else:
            covariance = local[:, i, j].take(codes)
        total += covariance * (x * z)
    return total
