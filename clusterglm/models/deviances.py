"""The deviance and likelihood of a model, and of smaller models on the same encoded rows."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from clusterglm.checks.goodness import Goodness, goodness_of_fit
from clusterglm.design.columns import Columns, Term
from clusterglm.errors import ClusterGLMError
from clusterglm.formula import Design, Training
from clusterglm.inference.outcomes import Outcomes
from clusterglm.models.deletions import Deletions
from clusterglm.solver.solution import Solution
from clusterglm.solver.solve import Solver


class Deviances:
    """Each is computed when first asked for. A saved fit keeps those that summaries show."""

    def __init__(
        self, training: Training, solver: Solver, solution: Solution, outcomes: Outcomes
    ) -> None:
        self._training, self.solver, self.solution, self._outcomes = (
            training,
            solver,
            solution,
            outcomes,
        )

    @functools.cached_property
    def residual(self) -> float:
        return max(self.solution.residuals.deviance, 0.0)

    @functools.cached_property
    def null(self) -> float:
        """At this fit's own θ, if it has one, as in R."""
        try:
            return max(self._at_own_family(self.design_with([]))[0], 0.0)
        except ClusterGLMError:  # η = 0 is impossible under some links
            return np.nan

    @functools.cached_property
    def goodness(self) -> Goodness | None:
        recipe = self._training.recipe
        is_share = self._outcomes.fractional and not recipe.response.counts  # of its weight
        return goodness_of_fit(self.solver, self.solution, bool(recipe.weights) and not is_share)

    @functools.cached_property
    def log_likelihood(self) -> float:
        return self.log_likelihood_at(self.residual)

    def log_likelihood_at(self, deviance: float) -> float:
        family, count = self.solution.regression.family, self.solver.count
        if family.is_quasi:
            return np.nan
        return float(family.log_likelihood(deviance, self._constant, count, self._outcomes.weight))

    def of_terms(self, terms: list[Term]) -> tuple[float, int]:
        """As `of`, with an intercept if the whole model can fit a constant."""
        return self.from_sums(terms) or self.of(self.design_with(terms))

    def from_sums(self, terms: list[Term]) -> tuple[float, int] | None:
        """The same, if it needs no refit."""
        found = self._deletions.rise(terms)
        return found and (self.residual + found[0], self.solution.coefficients.rank - found[1])

    @functools.cached_property
    def _deletions(self) -> Deletions:
        return Deletions(self.solution)

    def of(self, columns: Columns) -> tuple[float, int]:
        """The deviance and rank of a refit with other columns.

        If it estimates its own θ, its deviance is this fit's plus twice the fall in likelihood.
        """
        if not self.solver.family.free_parameters:
            return self._at_own_family(columns)
        solution = self.solver.on_cells(columns).solve(columns, allow_boundary=True)
        other = Deviances(self._training, self.solver, solution, self._outcomes)
        fall = self.log_likelihood - other.log_likelihood
        return self.residual + 2 * fall, solution.coefficients.rank

    def design_with(self, terms: list[Term]) -> Design:
        recipe = self._training.recipe
        return Design.of(
            recipe.formula.with_terms(terms, recipe.design.has_constant),
            recipe.variables,
            recipe.existing,
        )

    def _at_own_family(self, columns: Columns) -> tuple[float, int]:
        solver = replace(self.solver, family=self.solution.regression.family, firth=False)
        solution = solver.on_cells(columns).at_family(columns, allow_boundary=True)
        rows = solver.compact
        deviance = solution.estimate.deviance
        if solution.regression.rows is not rows:
            deviance = solution.residual_sums({}, rows=rows).deviance
        return deviance + self._within_cells, solution.coefficients.rank

    @functools.cached_property
    def _within_cells(self) -> float:
        if (cells := self.solver.cells) is None:
            return 0.0
        return (
            self.solution.residuals.deviance - self.solution.residual_sums({}, rows=cells).deviance
        )

    @functools.cached_property
    def _constant(self) -> float:
        return self._training.rows.total(self.solution.regression.family.constant)

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, name) for name, key in _SAVED.items()} | {
            "goodness": self.goodness
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Deviances:
        loaded = cls.__new__(cls)
        vars(loaded).update({name: content[key] for name, key in _SAVED.items()})
        loaded.goodness = content["goodness"] and Goodness(*content["goodness"])
        return loaded


_SAVED = {"residual": "deviance", "null": "null_deviance", "log_likelihood": "log_likelihood"}
