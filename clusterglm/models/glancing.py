"""Measures of a whole fit. A model that can fit a constant is measured against that constant."""

import numpy as np
import pandas as pd
from scipy import sparse

from clusterglm.inference.wald import Joint, f_tail, joint_test
from clusterglm.models.mixed.model import MixedModel
from clusterglm.models.model import Model


def glance(model: Model) -> pd.Series:
    deviances = model.deviances
    values = {
        "nobs": model.nobs,
        "df_residual": model.df_residual,
        "log_likelihood": model.log_likelihood,
        "aic": 2 * model.parameters - 2 * model.log_likelihood,
        "bic": np.log(model.nobs) * model.parameters - 2 * model.log_likelihood,
    }
    if model.leakage_note:  # The parameters do not count the search for the groups.
        values |= {"aic": np.nan, "bic": np.nan}
    if isinstance(model, MixedModel):
        values |= (
            {"sigma": np.sqrt(model.dispersion)} if model.family.is_linear else model.family.shape
        )
    elif model.method.is_glm:
        values["deviance"], values["null_deviance"] = deviances.residual, deviances.null
        values |= {"dispersion": model.dispersion} | model.family.shape
    else:
        values |= _variance_explained(model)
    return pd.Series(values, dtype=float)


def _variance_explained(model: Model) -> dict[str, float]:
    unexplained, test = _unexplained(model), overall_test(model)
    statistic = test.chi_squared / (test.df or np.nan)
    return {
        "r_squared": 1 - unexplained,
        "adj_r_squared": 1 - unexplained * model.df_null / (model.df_residual or np.nan),
        "sigma": np.sqrt(model.dispersion),
        "statistic": statistic,
        "p_value": float(f_tail(statistic, test.df, test.df_residual)),
    }


def _unexplained(model: Model) -> float:
    residual, null = model.deviances.residual, model.deviances.null
    rounding = 2e-31 * model.nobs * np.max(model.coefficients.values**2, initial=0)
    return np.minimum(residual / null, 1) if null > rounding else np.nan


def overall_test(model: Model) -> Joint:
    """Of the hypothesis that a linear model is a constant."""
    if model.leakage_note:
        return Joint(model.df_null - model.df_residual, np.nan, model.estimator.df)
    if model.estimator.is_robust:
        return _robust_test(model)
    with np.errstate(divide="ignore"):
        chi_squared = (1 / _unexplained(model) - 1) * (model.df_residual or np.nan)
    return Joint(model.df_null - model.df_residual, chi_squared, model.estimator.df)


def _robust_test(model: Model) -> Joint:
    design, columns = model.design, np.flatnonzero(~model.coefficients.aliased)
    functions = model.coefficients.as_written()
    if not design.has_constant:
        return joint_test(model, functions[columns])
    # The first column is the constant, or one of the indicators that add up to it.
    first = design.parts[0]
    kinds = {design.coding(first, name).chosen is not None for name in first.variables}
    if len(kinds) > 1:
        return Joint(len(columns) - 1, np.nan, np.nan)
    is_indicator = (columns[1:] < design.spans[first].stop) & (kinds == {True})
    differences = sparse.csr_array(is_indicator[:, None] * 1.0) @ functions[columns[:1]]
    return joint_test(model, functions[columns[1:]] - differences)
