"""The covariance of a mixed model's estimates, with Satterthwaite's degrees of freedom."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from clusterglm.inference.estimators import Estimator
from clusterglm.models.mixed.effects import PlacedTerm, RandomPart
from clusterglm.solver.mixed.satterthwaite import Satterthwaite


@dataclass(frozen=True, kw_only=True)
class MixedEstimator(Estimator):
    random: RandomPart
    from_solver: sparse.csr_array  # takes the solver's coefficients to the basis's
    satterthwaite: Satterthwaite | None  # None where statistics are z
    pooled: Sequence[PlacedTerm] = field(default=())  # the terms whose own levels were asked about
    remark: str = ""

    option = "random terms"

    def __post_init__(self) -> None:
        vars(self)["has_one_df"] = self.satterthwaite is None

    def df_of(self, functions: sparse.csr_array) -> np.ndarray | float:
        if self.satterthwaite is None:
            return self.df
        return self.satterthwaite(
            functions @ self.from_solver, self.covariance.variances(functions)
        )

    def joint_df(self, functions: sparse.csr_array) -> tuple[float, float]:
        """As lmerTest: F is given the mean that it has as a sum of independent squared t."""
        vectors = np.linalg.eigh(self.covariance.of(functions).matrix())[1]
        each = np.asarray(self.df_of(sparse.csr_array(vectors.T @ functions)))
        if (is_even := np.allclose(each, each[0], 0, 1e-8)) or each.min() <= 2:
            return 1.0, float(each.mean()) if is_even else 2.0
        excess = np.sum(2 / (each - 2))  # of that mean, over the number of terms
        return 1.0, 2 * (len(each) + excess) / excess

    def credibility(self, functions: sparse.csr_array) -> np.ndarray | None:
        """The share of the prior variance of each group's own effects that its rows remove."""
        if not self.pooled:
            return None
        random, in_solver = self.random, functions @ self.from_solver
        is_own, prior = np.zeros(in_solver.shape[1]), np.zeros(functions.shape[0])
        for t in {term.grouping for term in self.pooled}:
            span, root = (
                random.variances.spans[t],
                random.variances.roots(random.solution.factor.theta)[t],
            )
            roots = sparse.kron(sparse.eye_array(random.variances.levels[t]), root, "csr")
            is_own[span] = 1
            prior += (in_solver[:, span] @ roots).power(2).sum(axis=1)
        left = random.given_fixed.variances(sparse.csr_array(in_solver.multiply(is_own)))
        credibility = (prior - left) / np.where(prior > 0, prior, 1)
        credibility[random.depends_on_null_space(in_solver)] = np.nan
        return credibility

    @property
    def footnotes(self) -> list[str]:
        method = "" if self.has_one_df else "Degrees of freedom are Satterthwaite's."
        return [note] if (note := f"{self.remark} {method}".strip()) else []
