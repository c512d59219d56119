"""The columns [Z X] of a mixed model, their sums, and how its variances are parametrised.

A vector of coefficients is held in one order throughout: each grouping factor's effects, level by
level, and then the fixed ones. The first factor is the largest, and is the one that is absorbed.
A factor's effects have covariance σ²ΛΛ', where Λ is linear in the parameters θ.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from clusterglm.data import Block
from clusterglm.design.coding import Coding, treatment
from clusterglm.design.columns import Columns, Part
from clusterglm.design.layout import Layout
from clusterglm.design.sums import Gram
from clusterglm.solver.absorbed import block_diagonal

_SPARSE_SHARE = 0.05
_SPARSE_FROM = 50_000  # entries

# For each factor: each row's level, and its value for each effect.
type RowEffects = list[tuple[np.ndarray, list[Any]]]


class Grouping(NamedTuple):
    """A factor, and for each of its independent terms the layout of the columns that vary."""

    factor: str
    levels: int
    terms: Sequence[Layout]

    @property
    def size(self) -> int:
        return sum(term.width for term in self.terms)

    @property
    def has_intercept(self) -> bool:
        return not self.terms[0].design.parts[0].variables

    def values(self, block: Block) -> np.ndarray:
        """Rows × effects."""
        return np.hstack([term.dense(block) for term in self.terms])


class BlockSums(NamedTuple):
    """[Z X]'W[Z X] = [[D, A], [A', R]], where D has one small block for each level."""

    local: np.ndarray
    cross: Any  # A, which is sparse for crossed factors
    rest: np.ndarray

    def times(self, values: np.ndarray) -> np.ndarray:
        """This matrix times a vector, or some columns."""
        first, others = values[: self.cross.shape[0]], values[self.cross.shape[0] :]
        top = by_level(self.local, first) + self.cross @ others
        return np.concatenate([top, self.cross.T @ first + self.rest @ others])


def by_level(blocks: np.ndarray, values: Any) -> Any:
    """A block diagonal matrix times a vector or a matrix."""
    count, size, _ = blocks.shape
    if sparse.issparse(values):
        return block_diagonal(blocks) @ values
    stacked = values.reshape(count, size, values.size // (count * size))
    return (blocks * stacked if size == 1 else blocks @ stacked).reshape(values.shape)


@dataclass(frozen=True)
class Variances:
    """For each factor: its `levels`, and its `directions`, the derivatives of Λ in its own θ."""

    levels: Sequence[int]
    directions: Sequence[np.ndarray]  # parameters × effects × effects
    terms: np.ndarray  # which independent term each parameter belongs to
    start: np.ndarray  # 1 on the diagonal of Λ, else 0

    @classmethod
    def of(cls, groupings: Sequence[Grouping], moments: Sequence[np.ndarray]) -> Variances:
        """`moments` are the mean Z'WZ of a level. Λ is triangular where that is the identity.

        So θ² compares a variance with the sampling variance of a typical level, in any units.
        """
        directions, terms, start, counter = [], [], [], itertools.count()
        for grouping, moment in zip(groupings, moments, strict=True):
            own, first = [], 0
            for layout in grouping.terms:
                span, term = slice(first, first + layout.width), next(counter)
                whiten = np.linalg.inv(linalg.cholesky(moment[span, span]))
                for i, j in zip(*np.tril_indices(layout.width), strict=True):
                    own.append(np.zeros_like(moment))
                    own[-1][span, first + j] = whiten[:, i]
                    terms.append(term)
                    start.append(float(i == j))
                first = span.stop
            directions.append(np.array(own))
        return cls(
            [each.levels for each in groupings], directions, np.array(terms), np.array(start)
        )

    @functools.cached_property
    def spans(self) -> list[slice]:
        """Of each factor's effects among the coefficients."""
        return _spans([k * x.shape[1] for k, x in zip(self.levels, self.directions, strict=True)])

    @functools.cached_property
    def own(self) -> list[slice]:
        """Of each factor's parameters among θ."""
        return _spans([len(each) for each in self.directions])

    @property
    def count(self) -> int:
        """Of random effects."""
        return self.spans[-1].stop

    @property
    def term_count(self) -> int:
        return int(self.terms[-1]) + 1

    def get_indices(self, grouping: int, effect: int) -> np.ndarray:
        """Return the index among the coefficients of one effect of each of a factor's levels."""
        span = self.spans[grouping]
        return np.arange(span.start + effect, span.stop, self.directions[grouping].shape[1])

    def get_term_effects(self, term: int) -> tuple[int, np.ndarray]:
        """Return the index of an independent term's factor, and of its effects within a level."""
        grouping = next(t for t, own in enumerate(self.own) if term in self.terms[own])
        directions = self.directions[grouping][self.terms[self.own[grouping]] == term]
        return grouping, np.flatnonzero(directions.any(axis=(0, 1)))

    def compute_parameters(self, term: int, covariance: np.ndarray) -> np.ndarray:
        """Return a term's θ, at which its block of its factor's ΛΛ' is that of `covariance`."""
        grouping, effects = self.get_term_effects(term)
        block = np.ix_(effects, effects)
        unwhiten = np.linalg.inv(self.roots(self.start)[grouping][block])
        whitened = unwhiten @ covariance[block] @ unwhiten.T
        ridge = 1e-3 * whitened.trace() * np.eye(len(effects))  # keeps each diagonal entry off zero
        return np.linalg.cholesky(whitened + ridge)[np.tril_indices(len(effects))]

    def roots(self, theta: np.ndarray) -> list[np.ndarray]:
        pairs = zip(self.directions, self.own, strict=True)
        return [(theta[own] @ x.reshape(len(x), -1)).reshape(x.shape[1:]) for x, own in pairs]

    def changes(self, theta: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """For each parameter, its factor and the derivative of ΛΛ'."""
        halves = [
            (t, x @ root.T) for t, root in enumerate(self.roots(theta)) for x in self.directions[t]
        ]
        return [(t, half + half.T) for t, half in halves]

    def split(self, vector: np.ndarray) -> list[np.ndarray]:
        """Each factor's part of a vector, as levels × effects."""
        return [vector[x].reshape(k, -1) for x, k in zip(self.spans, self.levels, strict=True)]

    def slopes(self, theta: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
        """The gradient in θ of a function whose derivatives in each ΛΛ' are these."""
        each = zip(self.directions, matrices, self.roots(theta), strict=True)
        return np.concatenate([np.sum(x * ((m + m.T) @ root), axis=(1, 2)) for x, m, root in each])

    def bends(self, matrices: Sequence[np.ndarray]) -> np.ndarray:
        """What its Hessian gains because ΛΛ' is quadratic in θ."""
        total = np.zeros((len(self.start),) * 2)
        for x, matrix, own in zip(self.directions, matrices, self.own, strict=True):
            total[own, own] = 2 * np.einsum("aij,bij->ab", x, matrix @ x)
        return total


class JointColumns:
    """[Z X] as one layout, so that its sums are those of any other model."""

    def __init__(self, fixed: Layout, kept: np.ndarray, groupings: Sequence[Grouping]) -> None:
        self.groupings, design = groupings, fixed.design
        factors: dict[str, Any] = dict(design.factors)
        numerics: dict[str, Any] = dict(design.numerics)
        parts: list[list[Part]] = []
        for t, grouping in enumerate(groupings):
            name, slopes = f"(group {t})", f"(slopes {t})"
            factors[name] = _AllLevels.of(grouping.levels)
            numerics[slopes] = _Slopes(grouping.size - grouping.has_intercept)
            terms = [(name,)] * grouping.has_intercept + [(slopes, name)] * bool(
                numerics[slopes].width
            )
            parts.append([Part(term, term, frozenset([name])) for term in terms])
        random = [part for own in parts for part in own]
        order = (*(part.term for part in random), *design.order)
        joint = Columns(factors, numerics, (*random, *design.parts), order, False, design.existing)
        self.layout = Layout(joint, fixed.shifts, absorb="(group 0)")
        columns = np.arange(joint.width)
        effects = [
            np.hstack([columns[joint.spans[part]].reshape(grouping.levels, -1) for part in own])
            for grouping, own in zip(groupings, parts, strict=True)
        ]
        # Each coefficient's column in the layout and, unless it is absorbed, its place in `rest`.
        self._columns = np.concatenate([*map(np.ravel, effects), joint.width - design.width + kept])
        places = np.zeros(joint.width, dtype=np.intp)
        places[self.layout.rest] = np.arange(len(self.layout.rest))
        self._rest = places[self._columns[effects[0].size :]]

    def with_effects(self, block: Block) -> Block:
        values = dict(block.values)
        for t, grouping in enumerate(self.groupings):
            values[f"(group {t})"] = block.values[grouping.factor]
            if grouping.size > grouping.has_intercept:
                values[f"(slopes {t})"] = grouping.values(block)[:, int(grouping.has_intercept) :]
        return replace(block, values=values)

    def codes_and_values(self, block: Block) -> RowEffects:
        return [
            (
                block.values[f"(group {t})"].astype(np.intp),
                [1.0] * grouping.has_intercept
                + list(block.values.get(f"(slopes {t})", np.zeros(0)).T),
            )
            for t, grouping in enumerate(self.groupings)
        ]

    def by_column(self, coefficients: np.ndarray) -> np.ndarray:
        result = np.zeros(self.layout.width)
        result[self._columns] = coefficients
        return result

    def from_slots(self, sums: np.ndarray) -> np.ndarray:
        return self.layout.by_column(sums)[self._columns]

    def blocks(self, gram: Gram) -> BlockSums:
        local, cross, rest = gram.by_column(self.layout)
        cross = cross.reshape(local.shape[0] * local.shape[1], -1)
        if cross.size > _SPARSE_FROM and np.count_nonzero(cross) < _SPARSE_SHARE * cross.size:
            cross = sparse.csr_array(cross)
        return BlockSums(
            np.ascontiguousarray(local), cross[:, self._rest], rest[np.ix_(self._rest, self._rest)]
        )

    def moments(self, sums: BlockSums) -> list[np.ndarray]:
        """Each factor's Z'WZ, averaged over its levels."""
        sizes = [(each.levels, each.size) for each in self.groupings[1:]]
        spans = _spans([levels * size for levels, size in sizes])
        others = [
            diagonal_blocks(sums.rest[x, x], size)
            for x, (_, size) in zip(spans, sizes, strict=True)
        ]
        return [blocks.mean(axis=0) for blocks in (sums.local, *others)]


def diagonal_blocks(matrix: np.ndarray, size: int) -> np.ndarray:
    places = np.arange(len(matrix)).reshape(-1, size)
    return matrix[places[:, :, None], places[:, None]]


class _AllLevels(NamedTuple):
    levels: range
    reduced: Coding
    full: Coding

    @classmethod
    def of(cls, count: int) -> _AllLevels:
        return cls(range(count), *treatment(range(count), 0))


class _Slopes(NamedTuple):
    width: int


def _spans(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(sizes)])]
