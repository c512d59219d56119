"""A fit with random terms. Its own basis is that of the fixed effects, for a typical group.

Where a question or a prediction involves the groups, their effects become coefficients like any
other, with the covariance of their errors of prediction.
"""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from clusterglm.data import Block
from clusterglm.design.layout import Layout
from clusterglm.families import Family
from clusterglm.formula import Factor
from clusterglm.inference.nesting import Nesting, find_nesting
from clusterglm.models.mixed.confounding import ConfoundedVariances
from clusterglm.models.mixed.effects import PlacedTerm, RandomPart
from clusterglm.models.mixed.estimator import MixedEstimator
from clusterglm.models.model import Model
from clusterglm.solver.coefficients import Coefficients
from clusterglm.solver.covariance import Covariance

NEW_LEVEL = "(new)"
CONFOUNDED_EFFECTS = "An effect is NaN if it depends on a variance that the data do not determine."


def fixed_estimator(
    random: RandomPart, coefficients: Coefficients, family: Family, df: float
) -> MixedEstimator:
    """Tests are z if `df` is infinite, and otherwise have Satterthwaite's."""
    solution, kept = random.solution, np.flatnonzero(~coefficients.aliased)
    places = kept, random.variances.count + np.arange(len(kept))
    from_solver = sparse.csr_array(
        (np.ones(len(kept)), places), (len(coefficients.values), len(solution.coefficients))
    )
    root = from_solver[:, random.variances.count :] @ solution.fixed_root
    marks = random.withheld_marks
    withheld = None if marks is None or not (from_solver @ marks).any() else from_solver @ marks
    return MixedEstimator(
        Covariance(
            sparse.csr_array((len(root), 0)), root, scale=solution.dispersion, withheld=withheld
        ),
        solution.dispersion,
        df,
        "mixed model's",
        random=random,
        from_solver=from_solver,
        satterthwaite=random.build_satterthwaite(family.is_linear) if df < np.inf else None,
        remark=""
        if family.is_linear
        else "Estimates are for a typical group, whose random effects are zero.",
    )


@dataclass(frozen=True, kw_only=True)
class MixedModel(Model):
    estimator: MixedEstimator
    saved_nesting: Nesting | None = None
    # Takes a row of the design to each term's z in the solver's units, where its level is unseen.
    unseen_selection: sparse.csr_array | None = None

    @property
    def random(self) -> RandomPart:
        return self.estimator.random

    @property
    def parameters(self) -> int:
        random = self.random
        return super().parameters + len(random.variances.start) - len(random.null_directions)

    @functools.cached_property
    def confounded_variances(self) -> ConfoundedVariances:
        return ConfoundedVariances.from_random_part(self.random)

    @property
    def is_reml(self) -> bool:
        return self.family.is_linear and self.method.reml

    @functools.cached_property
    def whole_nesting(self) -> Nesting:
        """Among the grouping factors and the fixed ones."""
        if self.saved_nesting is not None:
            return self.saved_nesting
        design = self.training("This").recipe.design
        return {**find_nesting(design, self.sample, by_formula=False), **self.nesting}

    def about(self, factors: Collection[Any], over_rows: bool = False) -> Model:
        terms, fixed = self.random.terms, {x.title for x in self.design.factors.values()}
        named = {x for x in factors if isinstance(x, str)} - fixed
        takes_any = None in list(factors) and not fixed
        asked = [x for x in terms if takes_any or named & {x.group.name, x.group.title}]
        if not (asked or over_rows):
            return self
        names = {term.group.name for term in asked}
        names.update(*(self.whole_nesting.get(name, ()) for name in list(names)))
        known = names | self.design.factors.keys()
        nesting = {
            child: tuple(name for name in parents if name in known)
            for child, parents in (self.whole_nesting if asked else self.nesting).items()
            if child in known and known.intersection(parents)
        }
        remark = "Each group's estimate is partly pooled towards the others'."
        if not asked:
            remark = (
                "The rows keep the fitted effects of their own groups, so the estimates and errors "
                "are for these groups, not for the population that they come from."
            )
        if asked and self.random.null_directions:
            remark += f" {CONFOUNDED_EFFECTS}"
        chosen = [term for term in terms if over_rows or term.group.name in names]
        return replace(self._with_effects(chosen, asked, remark), nesting=nesting)

    def predicting(self, random: bool = True) -> Model:
        return self._for_any_group if random and not self.recipe.included else self

    @functools.cached_property
    def _for_any_group(self) -> Model:
        return self._with_effects(self.random.terms, is_open=True)

    def compute_unseen_variances(self, rows: Block) -> np.ndarray | None:
        if self.unseen_selection is None:
            return None
        random, is_unseen = self.random, np.zeros(rows.size, bool)
        for term in random.terms:
            is_unseen |= rows.values[term.group.name] == len(term.group.levels)
        if not is_unseen.any():
            return None
        root = random.stack_by_term(
            random.variances.roots(random.solution.factor.theta), random.terms
        )
        changes = [
            random.stack_by_term(direction, random.terms) for direction in random.null_directions
        ]

        def compute_variances(block: Block) -> np.ndarray:
            z = (self.design_rows(block) @ self.unseen_selection).toarray()
            variances = self.dispersion * np.sum((z @ root) ** 2, axis=1)
            for change in changes:
                scale = np.sum(np.abs(z) @ np.abs(change) * np.abs(z), axis=1)
                scale += np.sum(z**2 @ np.abs(change), axis=1)
                variances[np.abs(np.sum(z @ change * z, axis=1)) > 1e-7 * scale] = np.nan
            return variances

        variances = np.zeros(rows.size)
        variances[is_unseen] = rows[is_unseen].each(compute_variances)
        return variances

    def working_rows(self) -> np.ndarray:
        covariance = replace(self.estimator.covariance, scale=self.dispersion)  # NaN under leakage

        def add_up(block: Block) -> list[np.ndarray]:
            assert block.y is not None
            working = self.family.working(block.y, self.linear_predictor(block, are_new=False))
            deviance, weight, score = (block.weigh(x * np.ones(block.size)) for x in working)
            variances = covariance.variances(self.design_rows(block))
            return [np.array([deviance, weight, score, weight * variances / self.dispersion])]

        return np.hstack(self.training("Diagnostics").rows.total(add_up))

    def _with_effects(
        self,
        terms: Sequence[PlacedTerm],
        pooled: Sequence[PlacedTerm] = (),
        remark: str = "",
        is_open: bool = False,
    ) -> MixedModel:
        """If `is_open`, each factor gains a level for unseen groups, with no effect yet."""
        random, fixed, variables = self.random, self.coefficients, dict(self.recipe.variables)
        as_written = fixed.as_written()
        rows, unseen = (
            [as_written @ self.estimator.from_solver],
            [sparse.csr_array((len(fixed.values), 0))],
        )
        for term in terms:
            group, picks, own = term.group, term.picks, []
            if is_open:
                opened = Factor.of(group.name, group.source, [*group.levels, NEW_LEVEL])
                variables[group.name] = replace(opened, declared=group.declared, is_open=True)
            for span in term.effects.spans.values():
                rows.append(random.selection(term, span))
                own.append(sparse.csr_array((rows[-1].shape[0], picks.shape[1])))
                if is_open:
                    rows.append(sparse.csr_array((len(picks[span]), rows[0].shape[1])))
                    own.append(sparse.csr_array(picks[span]))
            unseen.append(sparse.vstack(own))
        recipe = replace(
            self.recipe, variables=variables, included=tuple(x.index_in_formula for x in terms)
        )
        from_solver, added = (
            sparse.vstack(rows, format="csr"),
            recipe.design.width - len(fixed.values),
        )
        values = from_solver @ random.solution.coefficients
        values[: len(fixed.values)] = as_written @ fixed.values
        null_spaces = []
        if fixed.null_space is not None:
            null_spaces.append(sparse.csr_array(as_written @ fixed.null_space))
            null_spaces[0].resize(len(values), null_spaces[0].shape[1])
        if random.null_space is not None:
            null_spaces.append(from_solver @ random.null_space)
        null_space = sparse.hstack(null_spaces, format="csr") if null_spaces else None
        unseen_selection = sparse.block_diag(unseen, format="csr")
        roots = random.variances.roots(random.solution.factor.theta)
        unseen_root = unseen_selection @ sparse.csr_array(random.stack_by_term(roots, terms))
        joint = random.joint.of(from_solver)
        local = sparse.hstack([joint.sparse_root, unseen_root], format="csr")
        estimator = replace(
            self.estimator,
            covariance=replace(joint, sparse_root=local, scale=self.dispersion),
            from_solver=from_solver,
            satterthwaite=self.estimator.satterthwaite
            and self.estimator.satterthwaite.with_effects(),
            pooled=pooled,
            remark=remark,
        )
        aliased = np.append(fixed.aliased, np.zeros(added, bool))
        coefficients = Coefficients(Layout(recipe.design), values, aliased, None, null_space)
        return replace(
            self,
            recipe=recipe,
            coefficients=coefficients,
            estimator=estimator,
            unseen_selection=unseen_selection if is_open else None,
        )
