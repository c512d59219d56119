"""A fitted model as plain state. `Fit` is its public face; the other modules here work on this."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from clusterglm.checks import Findings
from clusterglm.data import Block
from clusterglm.errors import warn
from clusterglm.families import Family
from clusterglm.inference.basis import Basis
from clusterglm.inference.estimators import BiasReduced, Estimator
from clusterglm.inference.vcov import ESTIMATORS
from clusterglm.models.deviances import Deviances
from clusterglm.solver.mixed.population import integrate_predictor


@dataclass(frozen=True)
class Method:
    """How a model is to be fitted, apart from its terms."""

    family: Family
    is_glm: bool = True
    vcov: str | None = None
    cluster: str | None = None
    firth: bool = False
    reml: bool = True  # for a linear model with random terms
    nodes: int | None = None  # for a generalised one
    integration: str | None = None  # an integrator's name, so that refits compare
    asymptotic: bool = False  # its tests are z

    @property
    def estimator(self) -> type[Estimator]:
        return ESTIMATORS[self.vcov] if self.vcov else BiasReduced if self.firth else Estimator


@dataclass(frozen=True, kw_only=True)
class Model(Basis):
    """A basis, with what only a fit of our own has: its method, deviances and findings."""

    method: Method
    deviances: Deviances
    checks: Findings = field(default_factory=Findings)
    # The statistic and limits at 95% of infinite coefficients, which a saved fit keeps.
    saved_inference: np.ndarray | None = None

    @property
    def df_residual(self) -> int:
        return self.nobs - self.coefficients.rank

    @property
    def df_null(self) -> int:
        return self.nobs - self.design.has_constant

    @property
    def fixed_rank(self) -> int:
        """The rank without any columns of random effects. Cook's distance divides by it."""
        spans = self.design.spans.items()
        is_estimated = ~self.coefficients.aliased
        return sum(int(is_estimated[span].sum()) for part, span in spans if part.random is None)

    @property
    def parameters(self) -> int:
        """As AIC counts them."""
        return (
            self.coefficients.rank
            + (not self.family.known_dispersion)
            + self.family.free_parameters
        )

    def predicting(self, random: bool = True) -> Model:
        """The model that predicts rows. A mixed model's has its `random` effects."""
        return self

    def compute_unseen_variances(self, rows: Block) -> np.ndarray | None:
        """Of η, from the random effects of levels not seen: NaN if undetermined, None if none."""
        return None

    def integrate_predictor(self, rows: Block, eta: np.ndarray) -> np.ndarray:
        """The link of each row's mean, averaged over the effects of its unseen levels."""
        variances = None if self.family.is_linear else self.compute_unseen_variances(rows)
        if variances is None:
            return eta
        if undetermined_count := np.count_nonzero(np.isnan(variances) & ~np.isnan(eta)):
            warn(
                f"{undetermined_count:,} prediction(s) for new levels are NaN, because the data do "
                "not determine the variance of their effects. The model's checks say which."
            )
        integrated, is_unseen = eta.copy(), variances != 0
        integrated[is_unseen] = integrate_predictor(
            self.family.link, eta[is_unseen], variances[is_unseen]
        )
        return integrated

    def working_rows(self) -> np.ndarray:
        """Each fitted row's deviance, working weight, score and leverage."""
        solution = self.deviances.solution
        leverage = solution.leverage()  # from X'WX, whatever the fit's own covariance
        return solution.each(lambda x: [x.deviance, x.weight, x.score, leverage(x.block, x.weight)])

    def refits(self, purpose: str) -> Deviances:
        """The deviances, if the rows are at hand to find more."""
        self.training(purpose)
        return self.deviances

    def without_rows(self) -> Self:
        return replace(super().without_rows(), deviances=Deviances.__new__(Deviances))

    @property
    def log_likelihood(self) -> float:
        """A perfect fit's has no bound; the value at its residuals would be only their rounding."""
        value = self.deviances.log_likelihood
        is_perfect = any(finding.kind == "perfect_fit" for finding in self.checks)
        return math.inf if is_perfect and not self.family.is_quasi else value
