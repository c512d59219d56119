"""Random effects that form a hierarchy, and affine maps along it.

Each effect of each factor is one dimension, outermost first. The effects of one factor form a chain
in which each level is its own parent.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from clusterglm.data import Block
from clusterglm.solver.mixed.passes import Passes
from clusterglm.solver.mixed.structure import JointColumns

# For each dimension d, shape (levels, d + 2): v as an affine function of (1, x₀, …, x_d).
type AffineMap = list[np.ndarray]


@dataclass(frozen=True)
class Hierarchy:
    """For each dimension: its factor and effect, and each level's parent in the dimension above."""

    effects: Sequence[tuple[int, int]]
    parents: Sequence[np.ndarray]

    @classmethod
    def from_rows(cls, passes: Passes) -> Self | None:
        """Return None unless each factor is nested in the next smaller one."""
        groupings = passes.columns.groupings
        order = sorted(range(len(groupings)), key=lambda index: groupings[index].levels)
        effects, parents = [], []
        for outer, inner in zip([None, *order], order, strict=False):
            level_count, size = groupings[inner].levels, groupings[inner].size
            parent = (
                np.zeros(level_count, np.intp)
                if outer is None
                else find_parents(passes, inner, outer)
            )
            if parent is None:
                return None
            effects += [(inner, effect) for effect in range(size)]
            parents += [parent, *[np.arange(level_count)] * (size - 1)]
        return cls(effects, parents)

    def read_rows(self, columns: JointColumns, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's innermost level, and its z with shape (dimensions, rows)."""
        by_factor = columns.codes_and_values(block)
        values = [np.broadcast_to(by_factor[t][1][j], block.size) for t, j in self.effects]
        return by_factor[self.effects[-1][0]][0], np.array(values)

    def sum_by_parent(self, dimension: int, values: np.ndarray) -> np.ndarray:
        """Add up the first axis of `values`."""
        return sum_by_code(self.parents[dimension], len(self.parents[dimension - 1]), values)

    def stack_ancestors(self, affine: AffineMap, dimension: int) -> np.ndarray:
        """Shape (levels, d + 2, d + 2): the map of (1, x₀, …, x_d) to (1, v₀, …, v_d)."""
        indices = np.arange(len(self.parents[dimension]))
        stacked = np.zeros((len(indices), dimension + 2, dimension + 2))
        stacked[:, 0, 0] = 1
        for ancestor in range(dimension, -1, -1):
            stacked[:, ancestor + 1, : ancestor + 2] = affine[ancestor][indices]
            indices = self.parents[ancestor][indices]
        return stacked

    def compose(self, outer: AffineMap, inner: AffineMap) -> AffineMap:
        return [
            np.einsum("ki,kij->kj", rows, self.stack_ancestors(inner, dimension))
            for dimension, rows in enumerate(outer)
        ]

    def resolve_conditionals(self, conditionals: AffineMap) -> AffineMap:
        """From each v as a function of (1, the v above it, its own x) to a function of x alone."""
        resolved = [conditionals[0]]
        for dimension, rows in enumerate(conditionals[1:], 1):
            above = self.stack_ancestors(resolved, dimension - 1)[self.parents[dimension]]
            resolved.append(np.c_[np.einsum("ki,kij->kj", rows[:, :-1], above), rows[:, -1]])
        return resolved


def find_parents(passes: Passes, inner: int, outer: int) -> np.ndarray | None:
    """Return the level of `outer` that each level of `inner` is in. None if one is in several."""
    level_count = passes.columns.groupings[inner].levels

    def list_pairs(block: Block) -> list[np.ndarray]:
        by_factor = passes.columns.codes_and_values(block)
        return [pd.unique(by_factor[outer][0] * level_count + by_factor[inner][0])]

    pairs = pd.unique(np.concatenate(passes.rows.total(list_pairs)))
    outer_codes, inner_codes = np.divmod(pairs, level_count)
    if np.bincount(inner_codes).max() > 1:
        return None
    parents = np.zeros(level_count, np.intp)
    parents[inner_codes] = outer_codes
    return parents


def build_indicators(
    codes: np.ndarray, level_count: int, weights: np.ndarray | None = None
) -> sparse.csc_array:
    entries = np.ones(len(codes)) if weights is None else weights
    return sparse.csc_array((entries, codes, np.arange(len(codes) + 1)), (level_count, len(codes)))


def sum_by_code(codes: np.ndarray, level_count: int, values: np.ndarray) -> np.ndarray:
    sums = build_indicators(codes, level_count) @ values.reshape(-1, math.prod(values.shape[1:]))
    return sums.reshape(level_count, *values.shape[1:])
