"""The same model as a statsmodels results object, for whatever else statsmodels offers."""

import contextlib
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
lazy import statsmodels.api as sm
lazy from statsmodels.regression import linear_model
lazy from statsmodels.tools.sm_exceptions import SingularMatrixWarning

from clusterglm.data import Block
from clusterglm.errors import ClusterGLMError
from clusterglm.families.catalogue import in_statsmodels
from clusterglm.inference.estimators import CLUSTERS
from clusterglm.models.model import Model

MAX_ENTRIES = 200_000_000
_MAX_CONDITION_NUMBER = 1e10


def to_statsmodels(model: Model) -> Any:
    model.recipe.formula.refuse_random("to_statsmodels()")
    training = model.training("to_statsmodels()")
    data, rows = model.in_memory("to_statsmodels()")
    if model.leakage_note:
        raise ClusterGLMError(f"{model.leakage_note} statsmodels would report them regardless.")
    if model.coefficients.cone or model.method.firth:
        raise ClusterGLMError(
            "statsmodels has neither infinite coefficients nor Firth's fit, so it would report "
            "another model. Merge the separated levels, or use this fit's own methods."
        )
    if not 0 < model.coefficients.rank < model.nobs:
        raise ClusterGLMError("statsmodels needs a coefficient, and more rows than coefficients.")
    is_alike = model.method.vcov in ("HC0", "CR1") and model.family.is_canonical
    needs_glm = model.method.is_glm or rows.offset is not None  # OLS has no offset
    if needs_glm and model.method.vcov and not is_alike:
        raise ClusterGLMError(
            "For a GLM or a model with an offset, statsmodels' robust errors are the same only for "
            "HC0 and CR1 under the canonical link. Fit without vcov=."
        )
    if model.method.vcov in ("CR2", "welch"):
        raise ClusterGLMError(f"statsmodels has no {model.method.vcov} errors. Fit without vcov=.")
    if model.estimator.covariance.lonely is not None:
        raise ClusterGLMError(
            "Some estimates rest on a single cluster or row, and statsmodels would give them "
            "robust errors that are far too small. Fit without vcov=."
        )
    if rows.size * model.design.width > MAX_ENTRIES:
        raise ClusterGLMError(
            f"statsmodels needs the whole {rows.size:,} × {model.design.width:,} matrix; the limit "
            f"is {MAX_ENTRIES:,} entries. Fit the model to a sample first."
        )
    used, kept = training.used, ~model.coefficients.aliased
    index = data.index if used is None else data.index[used]
    x = pd.DataFrame(model.recipe.matrix(rows), index, model.design.names).loc[:, kept]
    y = pd.Series(rows.response, index, name=model.recipe.response.name)
    options: dict[str, Any] = {
        "use_t": bool(np.isfinite(model.estimator.df)),
        "cov_type": model.method.vcov or "nonrobust",
    }
    if model.method.cluster:
        options |= {
            "cov_type": "cluster",
            "cov_kwds": {"groups": rows.values[CLUSTERS].astype(int)},
        }
    if np.linalg.cond(x) < _MAX_CONDITION_NUMBER:
        if needs_glm:
            return _fit_glm(model, _build_glm(model, rows, y, x), options)
        return _build_least_squares(rows, y, x).fit(**options)
    # statsmodels' default, a pseudoinverse, may drop a direction of this matrix.
    with warnings.catch_warnings(action="ignore", category=SingularMatrixWarning):
        for method in ("lstsq", "qr") if needs_glm else ("qr",):
            with contextlib.suppress(np.linalg.LinAlgError):
                if needs_glm:
                    glm = _build_glm(model, rows, y, x)
                    glm.df_model, glm.df_resid = x.shape[1] - 1, len(x) - x.shape[1]
                    result = _fit_glm(model, glm, options | {"wls_method": method})
                else:
                    linear = _build_least_squares(rows, y, x, hasconst=model.design.has_constant)
                    result = _fit_by_qr(linear, options)
                if _matches_fit(model, result):
                    return result
    raise ClusterGLMError(
        "statsmodels cannot reproduce this fit, because a covariate is too far from zero or too "
        "badly scaled, as a timestamp is. Fit it with scale() around that covariate."
    )


def _build_least_squares(rows: Block, y: pd.Series, x: pd.DataFrame, **options: Any) -> Any:
    if rows.weights is None:
        return sm.OLS(y, x, **options)
    return sm.WLS(y, x, rows.weights, **options)


def _build_glm(model: Model, rows: Block, y: Any, x: pd.DataFrame) -> Any:
    weights = rows.weights
    if model.family.is_binomial and weights is not None and np.any(y % 1):
        trials = weights if rows.trials is None else rows.trials
        y = pd.DataFrame({y.name: y * trials, "others": trials - y * trials})
        weights = weights / trials
    return sm.GLM(y, x, in_statsmodels(model.family), offset=rows.offset, var_weights=weights)


def _fit_glm(model: Model, glm: Any, options: dict[str, Any]) -> Any:
    start = model.coefficients.reported()[0][~model.coefficients.aliased]
    return glm.fit(start, scale=float(model.dispersion), tol=1e-10, **options)


def _fit_by_qr(least_squares: Any, options: dict[str, Any]) -> Any:
    """As ``fit(method="qr")``, which still takes its rank and robust errors from an SVD."""
    q, r = np.linalg.qr(least_squares.wexog)
    pseudoinverse = linalg.solve_triangular(r, q.T)
    covariance = pseudoinverse @ pseudoinverse.T
    least_squares.pinv_wexog, least_squares.normalized_cov_params = pseudoinverse, covariance
    least_squares.rank, least_squares.wexog_singular_values = len(r), linalg.svdvals(r)
    is_ols = isinstance(least_squares, sm.OLS)
    result_class = linear_model.OLSResults if is_ols else linear_model.RegressionResults
    params = pseudoinverse @ least_squares.wendog
    return linear_model.RegressionResultsWrapper(
        result_class(least_squares, params, covariance, **options)
    )


def _matches_fit(model: Model, result: Any) -> bool:
    estimate, std_error, _ = model.each_coefficient(np.flatnonzero(~model.coefficients.aliased))
    with np.errstate(invalid="ignore"):
        differences = np.abs([result.params - estimate, result.bse - std_error])
    return bool(np.all(differences <= 1e-3 * std_error + 1e-8 * np.abs(estimate)))
