"""Covariance estimators. Each holds its covariance, its degrees of freedom and its footnote.

To add one, subclass `Estimator`, write `of`, and list its name in `vcov.ESTIMATORS`.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from clusterglm.errors import ClusterGLMError
from clusterglm.solver import sandwich
from clusterglm.solver.covariance import Covariance
from clusterglm.solver.solution import Solution
from clusterglm.solver.sparse_storage import sparse_from_dict

CLUSTERS = "(clusters)"  # the key of the clusters' codes among a block's values
WITHHELD_ERRORS = (
    "NaN: a saved fit withholds the standard errors that could disclose a level or cell of under "
    "3 rows. For those, fit the model again; save(keep_small_levels=True) keeps them."
)
WITHHELD_DF = (
    "Only single coefficients have degrees of freedom, tests and intervals: a saved fit withholds "
    "the sums that others need, since they would disclose a group of under 3 rows."
)


@dataclass(frozen=True)
class Estimator:
    """The model's own covariance: the inverse information times the dispersion."""

    covariance: Covariance
    dispersion: float
    df: float  # of t statistics, unless `df_of` knows better; infinite for z
    name: str | None = None
    cluster: str | None = None
    details: dict[str, Any] = field(default_factory=dict)  # arrays that `df_of` needs

    option = ""  # the argument that makes the likelihood no guide to tests, if one does
    is_robust = False
    needs_clusters = False
    has_one_df = True

    @classmethod
    def of(cls, solution: Solution, name: str | None, cluster: str | None) -> Self:
        dispersion, df = 1.0, np.inf
        if not solution.regression.family.known_dispersion:
            df = solution.df_spread
            dispersion = solution.residuals.pearson / df if df else np.nan
        return cls(replace(solution.covariance, scale=dispersion), dispersion, df, name, cluster)

    def df_of(self, functions: sparse.csr_array) -> np.ndarray | float:
        """The degrees of freedom of each linear function."""
        return self.df

    @property
    def has_only_coefficient_df(self) -> bool:
        """Whether `details` were replaced, on saving, by each coefficient's degrees of freedom."""
        return "coefficient_df" in self.details

    @property
    def withholding_notes(self) -> list[str]:
        """What a saved fit withholds from this estimator, if anything."""
        notes = [WITHHELD_ERRORS] if self.covariance.withheld is not None else []
        return [*notes, WITHHELD_DF] if self.has_only_coefficient_df else notes

    def look_up_df(self, functions: sparse.csr_array) -> np.ndarray:
        """Return those, for the functions that are multiples of one coefficient; otherwise NaN."""
        weights = sparse.csr_array(functions @ sparse_from_dict(self.details["shift"]))
        weights.eliminate_zeros()
        is_single = np.diff(weights.indptr) == 1
        df = np.full(len(is_single), np.nan)
        columns = weights.indices[weights.indptr[:-1][is_single]]
        df[is_single] = self.details["coefficient_df"][columns]
        return df

    def joint_df(self, functions: sparse.csr_array) -> tuple[float, float]:
        """For a test of all these functions: a factor on Wald's statistic, and F's second df."""
        return 1.0, self.df

    @property
    def most_at_once(self) -> float:
        """The most functions whose covariance can be of full rank."""
        return np.inf

    def std_errors(
        self, functions: sparse.csr_array | None, covariance: Covariance | None = None
    ) -> np.ndarray:
        """`covariance`, if given, is that of the estimates which `functions` combine."""
        covariance = covariance or self.covariance
        variances = covariance.variances(functions)
        if covariance.usual:
            # Residuals that are all zero, or cancel within each cluster, leave a sandwich nothing.
            usual = covariance.usual.variances(functions, roughly=True) * self.dispersion
            is_lost = (variances < 1e-12 * usual) | covariance.is_blind_to(functions)
            variances = np.where(is_lost, np.nan, variances)
        return np.sqrt(variances)

    def credibility(self, functions: sparse.csr_array) -> np.ndarray | None:
        """For groups that are partly pooled, the weight on each one's own data."""
        return None

    @property
    def unit(self) -> str:
        """What is taken to be independent."""
        return f"cluster of {self.cluster}" if self.cluster else "row"

    @property
    def footnotes(self) -> list[str]:
        return []

    @property
    def missing_error_note(self) -> str | None:
        """Why a finite estimate can have a standard error of NaN, if it can."""
        if self.covariance.withheld is not None:
            return WITHHELD_ERRORS
        if not self.is_robust:
            return None
        return (
            f"NaN errors: these estimates could not be made without one particular {self.unit}, "
            "or have no residuals, so a robust error cannot be found."
        )


class BiasReduced(Estimator):
    """The model's own covariance, at Firth's estimates."""

    option = 'method="firth"'


class Heteroskedastic(Estimator):
    option, is_robust = "vcov=", True

    @classmethod
    def of(cls, solution: Solution, name: str | None, cluster: str | None) -> Self:
        rows = rows_with_residuals(solution, name)
        covariance = sandwich.heteroskedastic(solution, {"HC2": 1, "HC3": 2}.get(str(name), 0))
        scale = rows / max(solution.df_spread, 1) if name == "HC1" else 1.0
        return replace(
            super().of(solution, name, None), covariance=replace(covariance, scale=scale)
        )

    @property
    def footnotes(self) -> list[str]:
        return [f"Standard errors are robust ({self.name})."]


class Clustered(Estimator):
    option, is_robust, needs_clusters = "vcov=", True, True

    @classmethod
    def of(cls, solution: Solution, name: str | None, cluster: str | None) -> Self:
        """A cluster whose rows are all separated adds no degree of freedom."""
        rows, separated = rows_with_residuals(solution, name), solution.separated
        count = left = cluster_count(solution, name)
        if separated:
            sizes = solution.rows.total(
                lambda b: np.bincount(b.values[CLUSTERS], ~separated(b), count)
            )
            left = max(int(np.count_nonzero(sizes)), 2)
        scale = left / (left - 1) * (rows - 1) / max(solution.df_spread, 1)
        covariance = replace(sandwich.clustered(solution, CLUSTERS, count), scale=scale)
        return replace(super().of(solution, name, cluster), covariance=covariance, df=left - 1)

    @property
    def most_at_once(self) -> float:
        return self.df

    @property
    def footnotes(self) -> list[str]:
        count = f"{self.df + 1:,.0f} clusters"
        return [f"Standard errors are clustered by {self.cluster} ({self.name}, {count})."]


def rows_with_residuals(solution: Solution, name: str | None) -> int:
    if solution.count == solution.coefficients.rank:
        raise ClusterGLMError(
            f"{name} needs residuals, and the model has as many coefficients as rows. Drop terms."
        )
    return solution.varying_rows


def cluster_count(solution: Solution, name: str | None) -> int:
    count = 1 + max(solution.rows.total(lambda block: [int(block.values[CLUSTERS].max(initial=0))]))
    if count < 2:
        raise ClusterGLMError(
            f"{name} needs at least two clusters, and all rows are in one. Name another column."
        )
    return count


def require_linear(solution: Solution, name: str | None, instead: str) -> None:
    if not solution.regression.family.is_linear:
        raise ClusterGLMError(f"vcov={name!r} is for linear models. For this family use {instead}.")
    rows_with_residuals(solution, name)
