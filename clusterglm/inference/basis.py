"""The basis: all that a contrast, a Wald test or a prediction needs of a model.

Each of those is a linear function L b of the coefficients. The basis says whether the data
determine it, whether separation makes it infinite, and otherwise its error and degrees of freedom.
A model of any kind gets every contrast by supplying one.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from clusterglm.data import Block, Data
from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family
from clusterglm.formula import Design, Recipe, Training
from clusterglm.inference.estimators import Estimator
from clusterglm.inference.nesting import Nesting
from clusterglm.inference.sample import Sample
from clusterglm.solver.coefficients import Coefficients
from clusterglm.solver.solution import Solution


class Linear(NamedTuple):
    estimate: np.ndarray  # ±inf under separation; NaN if the data do not determine it
    std_error: np.ndarray
    separated: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Basis:
    recipe: Recipe  # turns any data into rows of the design
    family: Family
    coefficients: Coefficients
    estimator: Estimator
    sample: Sample  # what is known of the fitted rows
    nobs: int
    nesting: Nesting = field(default_factory=dict)
    solution: Solution | None = None  # for refits; a saved fit has none

    def __post_init__(self) -> None:
        """With leakage no covariance is valid, whichever estimator gave it."""
        if self.leakage_note and not np.isnan(self.estimator.covariance.scale):
            covariance = replace(self.estimator.covariance, scale=np.nan)
            object.__setattr__(self, "estimator", replace(self.estimator, covariance=covariance))

    @property
    def leakage_note(self) -> str:
        """Why the model has no tests or intervals, if some groups saw its response; else empty."""
        if not (names := self.recipe.leaked_factors):
            return ""
        return (
            f"Standard errors, tests and intervals are NaN: {' and '.join(names)} was learned from "
            "the response of these rows, so its groups would differ even in pure noise."
        )

    @property
    def footnotes(self) -> list[str]:
        """What every table of errors or tests says about them."""
        return [self.leakage_note] if self.leakage_note else self.estimator.footnotes

    @property
    def design(self) -> Design:
        return self.recipe.design

    @property
    def dispersion(self) -> float:
        return self.estimator.dispersion

    @property
    def follows_likelihood(self) -> bool:
        """Whether likelihood-ratio and score tests agree with the covariance."""
        return not self.estimator.option

    @property
    def sole_factor(self) -> str | None:
        """The factor, if this is a model of groups alone."""
        design = self.design
        return design.cell_terms[0][0] if len(design.variables) == 1 and design.cell_terms else None

    def about(self, factors: Collection[Any], over_rows: bool = False) -> Basis:
        """The basis for a question about these factors, where None stands for the only one.

        A mixed model brings in their random effects, and all others if averaging `over_rows`.
        """
        return self

    def evaluate(self, functions: sparse.csr_array) -> Linear:
        """`functions` act on the solver's coefficients."""
        coefficients = self.coefficients
        limits, lost = coefficients.limits(functions), ~coefficients.estimable(functions)
        separated = limits != 0
        estimate = np.where(separated, limits, functions @ coefficients.values)
        std_error = np.where(separated, np.nan, self.estimator.std_errors(functions))
        estimate[lost], std_error[lost], separated[lost] = np.nan, np.nan, False
        return Linear(estimate, std_error, separated)

    def each_coefficient(self, chosen: np.ndarray | None = None) -> Linear:
        """For all or some of the columns, as the formula writes them."""
        (estimate, separated), functions = self.coefficients.reported(), self.coefficients.unshift
        if chosen is not None:
            estimate, separated = estimate[chosen], separated[chosen]
            functions = self.coefficients.as_written()[chosen]
        std_error = np.where(np.isfinite(estimate), self.estimator.std_errors(functions), np.nan)
        return Linear(estimate, std_error, separated)

    def design_rows(self, block: Block) -> sparse.csr_array:
        """The linear functions that predict these rows."""
        return self.coefficients.layout.matrix(block)

    def linear_predictor(self, rows: Block, are_new: bool = True) -> np.ndarray:
        """η, with ±inf under separation and NaN where the training rows do not determine it."""
        coefficients = self.coefficients
        finite_part = coefficients.layout.predictor(coefficients.values)
        check = are_new and coefficients.null_space is not None

        def compute(block: Block) -> np.ndarray:
            eta = finite_part(block)
            if coefficients.cone and self.solution and not are_new:
                gone = self.solution.separated(block)
                eta[gone] = np.inf * self.family.escape(block.response[gone])
            elif check or coefficients.cone:
                functions = self.design_rows(block)
                eta += coefficients.limits(functions)
                if check:
                    eta[~coefficients.estimable(functions)] = np.nan
            return eta if block.offset is None else eta + block.offset

        return rows.each(compute)

    def mean_at(self, eta: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.family.link.inverse(eta)

    def training(self, purpose: str) -> Training:
        if self.sample.training is None:
            raise ClusterGLMError(
                f"{purpose} needs the training rows, and a saved fit holds none. "
                "Fit the model again from the data."
            )
        return self.sample.training

    def in_memory(self, purpose: str) -> tuple[Data, Block]:
        training = self.training(purpose)
        if not (isinstance(training.source, Data) and isinstance(training.rows, Block)):
            raise ClusterGLMError(
                f"{purpose} needs the training rows in memory, and they are a Dask DataFrame. "
                "Fit the model to a sample, or pass rows that are in memory."
            )
        return training.source, training.rows

    def without_rows(self) -> Self:
        """Enough to predict with, for sending to workers."""
        return replace(self, sample=Sample(None, self.family), solution=None)
