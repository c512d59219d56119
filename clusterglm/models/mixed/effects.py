"""The random part of a fit, term by term and in the formula's own units."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from clusterglm.design.centring import movable
from clusterglm.design.layout import Layout
from clusterglm.formula import Design, Factor, Recipe
from clusterglm.solver.covariance import Covariance
from clusterglm.solver.mixed.fitting import MixedSolution
from clusterglm.solver.mixed.identifiability import (
    Direction,
    build_effect_null_space,
    find_null_directions,
)
from clusterglm.solver.mixed.penalised import Penalised
from clusterglm.solver.mixed.satterthwaite import Satterthwaite
from clusterglm.solver.mixed.structure import BlockSums, Grouping, Variances
from clusterglm.solver.mixed.withholding import SavedSatterthwaite, Withheld, withhold_sums
from clusterglm.solver.redaction import mark_withheld
from clusterglm.solver.sparse_storage import sparse_from_dict, sparse_to_dict


class PlacedTerm(NamedTuple):
    """A random term, and where the solver keeps it."""

    index_in_formula: int
    effects: Design
    group: Factor
    grouping: int
    picks: np.ndarray  # takes one level's effects in the solver to this term's, as written


def arrange(recipe: Recipe, shifts: Mapping[str, float]) -> tuple[list[Grouping], list[PlacedTerm]]:
    """The solver takes the largest factor first, and within a factor the term with an intercept."""
    by_group: dict[str, list[tuple[int, Design, Factor]]] = {}
    for index, term in sorted(enumerate(recipe.formula.random), key=lambda x: not x[1].intercept):
        by_group.setdefault(term.group, []).append((index, *recipe.random_term(index)))
    groupings: list[Grouping] = []
    placed = []
    for terms in sorted(
        by_group.values(), key=lambda x: -sum(e.width * len(g.levels) for _, e, g in x)
    ):
        picks, layouts = np.eye(sum(effects.width for _, effects, _ in terms)), []
        for index, effects, group in terms:
            moved, undo = movable(effects, shifts)
            own, picks = np.split(picks, [effects.width])
            placed.append(
                PlacedTerm(
                    index, effects, group, len(groupings), own if undo is None else undo @ own
                )
            )
            layouts.append(Layout(effects, moved))
        groupings.append(Grouping(group.name, len(group.levels), layouts))
    return groupings, placed


@dataclass(frozen=True)
class RandomPart:
    solution: MixedSolution
    placed: Sequence[PlacedTerm]  # in the solver's order
    shifts: Mapping[str, float]
    withheld: Withheld | None = None  # in a saved fit that has small levels

    @property
    def terms(self) -> list[PlacedTerm]:
        """In the formula's order."""
        return sorted(self.placed, key=lambda term: term.index_in_formula)

    @property
    def variances(self) -> Variances:
        return self.solution.factor.variances

    def root(self, term: PlacedTerm, theta: np.ndarray | None = None) -> np.ndarray:
        """Its effects have the covariance σ² times this times its transpose."""
        theta = self.solution.factor.theta if theta is None else theta
        return term.picks @ self.variances.roots(theta)[term.grouping]

    def stack_by_term(self, by_factor: list[np.ndarray], terms: Sequence[PlacedTerm]) -> np.ndarray:
        """A block diagonal matrix, with the matrix of each term's factor as its block."""
        return linalg.block_diag(*(by_factor[term.grouping] for term in terms))

    def covariance(self, term: PlacedTerm) -> np.ndarray:
        return self.solution.dispersion * self.root(term) @ self.root(term).T

    def selection(self, term: PlacedTerm, rows: slice = slice(None)) -> sparse.csr_array:
        """From the solver's coefficients to some of the term's effects, level by level."""
        span, width = self.variances.spans[term.grouping], len(self.solution.coefficients)
        each = sparse.kron(sparse.eye_array(len(term.group.levels)), term.picks[rows], "csr")
        return sparse.csr_array(
            each @ sparse.eye_array(span.stop - span.start, width, k=span.start)
        )

    def is_singular(self, term: PlacedTerm) -> bool:
        own = self.variances.terms == [x.index_in_formula for x in self.placed].index(
            term.index_in_formula
        )
        triangle = np.zeros((term.effects.width,) * 2)
        triangle[np.tril_indices(len(triangle))] = self.solution.factor.theta[own]
        values = np.linalg.svd(triangle, compute_uv=False)
        return bool(values[-1] < 1e-3 * min(values[0], 1) + 1e-12)

    @functools.cached_property
    def null_directions(self) -> list[Direction]:
        """The changes in the variances that leave the likelihood as it is."""
        if self.withheld:
            return list(self.withheld.null_directions)
        factor = self.solution.factor
        directions = find_null_directions(factor.sums, self.variances)
        roots = self.variances.roots(factor.theta)
        # Variances that add up to zero are each zero.
        return [
            x for x in directions if any(a.any() and b.any() for a, b in zip(x, roots, strict=True))
        ]

    @functools.cached_property
    def null_space(self) -> sparse.csr_array | None:
        """The changes in the solver's coefficients that those make."""
        if not self.null_directions:
            return None
        if self.withheld:
            return sparse_from_dict(self.withheld.null_space)
        sums = self.solution.factor.sums
        return build_effect_null_space(sums, self.variances, self.null_directions)

    def depends_on_null_space(self, functions: sparse.csr_array) -> np.ndarray:
        """Which functions of the solver's coefficients the data leave undetermined."""
        if self.null_space is None:
            return np.zeros(functions.shape[0], bool)
        return abs(functions @ self.null_space).sum(axis=1) > 1e-6

    @functools.cached_property
    def given_fixed(self) -> Covariance:
        """Of the effects if the fixed ones were known, at a dispersion of 1."""
        covariance = self.solution.factor.covariance(with_fixed=False)
        return replace(covariance, withheld=self.withheld_marks)

    @functools.cached_property
    def joint(self) -> Covariance:
        """Of all the solver's coefficients, as errors of prediction and at a dispersion of 1."""
        factor = self.solution.factor
        covariance, change = (
            factor.covariance(),
            np.linalg.solve(factor.fixed_root(), self.solution.fixed_root),
        )
        covariance.dense_root[:, factor.second :] = (
            covariance.dense_root[:, factor.second :] @ change
        )
        return replace(covariance, withheld=self.withheld_marks)

    @property
    def withheld_marks(self) -> np.ndarray | None:
        """`Covariance.withheld` for the solver's coefficients."""
        return mark_withheld(self.withheld.mask) if self.withheld else None

    def build_satterthwaite(self, is_linear: bool) -> Satterthwaite:
        """For functions of the fixed effects."""
        if self.withheld:
            return SavedSatterthwaite(self.solution, False, is_linear, self.withheld)
        return Satterthwaite(self.solution, False, is_linear)

    def without_small_levels(
        self,
        small_levels: Mapping[str, np.ndarray],
        fixed_mask: np.ndarray,
        is_linear: bool,
        needs_df: bool,
    ) -> RandomPart:
        """Return a copy to save. `fixed_mask` marks the solver's fixed effects to withhold."""
        groups = {term.grouping: term.group.name for term in self.placed}
        masks = [
            np.repeat(small_levels[groups[index]], directions.shape[1])
            for index, directions in enumerate(self.variances.directions)
        ]
        if not (mask := np.concatenate([*masks, fixed_mask])).any():
            return self
        solution, withheld = withhold_sums(self.solution, mask, is_linear, needs_df)
        withheld = withheld._replace(
            null_directions=self.null_directions, null_space=sparse_to_dict(self.null_space)
        )
        return replace(self, solution=solution, withheld=withheld)

    def to_dict(self) -> dict[str, Any]:
        """The sums are smaller than the covariance, which is found from them again."""
        factor = self.solution.factor
        local, cross, rest = factor.sums
        return vars(self.solution) | {
            "factor": [
                local,
                sparse_to_dict(sparse.coo_array(cross)),
                sparse_to_dict(sparse.coo_array(rest)),
                sparse.issparse(cross),
            ],
            "variances": [
                getattr(factor.variances, name)
                for name in ("levels", "directions", "terms", "start")
            ],
            "theta": factor.theta,
            "shifts": list(self.shifts.items()),
            "withheld": self.withheld,
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any], recipe: Recipe) -> RandomPart:
        content = dict(content)
        (local, *others, is_sparse), shifts = content["factor"], dict(content.pop("shifts"))
        cross, rest = map(sparse_from_dict, others)
        sums = BlockSums(local, cross if is_sparse else cross.toarray(), rest.toarray())
        content["factor"] = Penalised(
            sums, Variances(*content.pop("variances")), content.pop("theta")
        )
        saved = content.pop("withheld", None)
        withheld = Withheld(*saved) if saved else None
        return cls(MixedSolution(**content), arrange(recipe, shifts)[1], shifts, withheld)
