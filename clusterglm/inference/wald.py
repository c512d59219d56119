"""Wald's method: an estimate over its standard error, for one function or several at once."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from clusterglm.errors import ClusterGLMError
from clusterglm.inference.basis import Basis

MAX_JOINT = 5_000


def check_level(level: float) -> None:
    if not (isinstance(level, int | float) and 0 < level < 1):
        raise ClusterGLMError(f"level={level!r} is not a confidence level. Give one such as 0.95.")


def critical_value(df: np.ndarray | float, level: float) -> Any:
    check_level(level)
    return special.stdtrit(df, (1 + level) / 2)


def p_values(statistics: np.ndarray, df: np.ndarray | float) -> np.ndarray:
    return 2 * special.stdtr(df, -np.abs(statistics))


def f_tail(statistic: Any, df: Any, df_residual: Any) -> Any:
    """P(F > statistic). With infinite residual degrees of freedom, df × F is χ²."""
    finite = special.fdtrc(df, np.where(np.isinf(df_residual), 1, df_residual), statistic)
    return np.where(np.isinf(df_residual), special.chdtrc(df, df * statistic), finite)


class Joint(NamedTuple):
    """A test that several things are zero at once: `chi_squared` / `df` is referred to F."""

    df: int
    chi_squared: float
    df_residual: float


def joint_test(basis: Basis, functions: sparse.csr_array, given: int = 0) -> Joint:
    """Of independent functions being zero. If the first `given` are, only the rest are tested.

    NaN if an estimate is infinite or the covariance is singular, as with too few clusters.
    """
    coefficients, estimator, count = basis.coefficients, basis.estimator, functions.shape[0]
    covariance, unknown = estimator.covariance, Joint(count - given, np.nan, estimator.df)
    if count == given:
        return unknown._replace(chi_squared=0.0)
    if np.any(covariance.is_withheld(functions)):
        return unknown if estimator.has_one_df else unknown._replace(df_residual=np.nan)
    if (
        count > min(MAX_JOINT, estimator.most_at_once)
        or coefficients.limits(functions).any()
        or np.any(covariance.is_blind_to(functions))
    ):
        return unknown
    matrix, usual = covariance.of(functions).matrix(), covariance.usual
    root, failed = linalg.lapack.dpotrf(matrix, lower=True)
    scale = (
        usual.variances(functions, roughly=True) * basis.dispersion if usual else matrix.diagonal()
    )
    if failed or not np.all(root.diagonal() ** 2 > 1e-12 * scale):
        return unknown
    standardised = linalg.solve_triangular(root, functions @ coefficients.values, lower=True)[
        given:
    ]
    factor, df_residual = 1.0, estimator.df
    if not estimator.has_one_df:
        if given:  # less their regression on the given ones
            slopes = linalg.cho_solve((root[:given, :given], True), matrix[:given, given:])
            functions = sparse.csr_array(functions[given:] - slopes.T @ functions[:given])
        factor, df_residual = estimator.joint_df(functions)
    return Joint(count - given, factor * float(standardised @ standardised), df_residual)
