"""A basis for the result of a statsmodels formula model, so that it gets every contrast.

The estimates, covariance and degrees of freedom are the result's own. Only the design is rebuilt,
from its formula and data, and it is checked against the matrix that statsmodels fitted.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from clusterglm.design.layout import Layout
from clusterglm.errors import ClusterGLMError, listing
from clusterglm.families import Family, family_named
from clusterglm.inference.basis import Basis
from clusterglm.inference.estimators import Estimator
from clusterglm.inference.nesting import find_nesting
from clusterglm.inference.sample import Sample
from clusterglm.inference.statsmodels_design import rebuild_design
from clusterglm.solver.coefficients import Coefficients
from clusterglm.solver.covariance import Covariance

# The family and link of each model; None where the model has its own.
_MODELS: dict[str, tuple[str, str] | None] = {
    **dict.fromkeys(["OLS", "WLS", "GLS", "RLM", "QuantReg", "MixedLM"], ("gaussian", "identity")),
    **dict.fromkeys(["NegativeBinomial", "NegativeBinomialP"], ("negative_binomial", "log")),
    "Logit": ("binomial", "logit"),
    "Probit": ("binomial", "probit"),
    "Poisson": ("poisson", "log"),
    "GLM": None,
    "GEE": None,
}
_PLAIN_LIKELIHOODS = ("OLS", "WLS", "GLM", "Logit", "Probit", "Poisson")
_FIXED_NOTE = "NaN: the constraints of the fit fix this value, so there is nothing to test."
_NO_COVARIANCE_NOTE = (
    "NaN: statsmodels has no valid standard error here, as after fit_regularized(), whose errors "
    "ignore the penalty and the selection."
)


@dataclass(frozen=True)
class Borrowed(Estimator):
    """A covariance that statsmodels estimated."""

    footnote: str = ""
    option: str = ""

    @property
    def footnotes(self) -> list[str]:
        return [self.footnote]

    @property
    def missing_error_note(self) -> str:
        return _FIXED_NOTE if self.covariance.usual else _NO_COVARIANCE_NOTE


def statsmodels_basis(result: Any) -> Basis:
    model, kind = result.model, type(result.model).__name__
    _validate_model(model, kind)
    named = _MODELS[kind]
    family = family_named(*named) if named else family_named(model.family)
    training, matrix, column_map = rebuild_design(model, family)
    design, null_space = training.recipe.design, _find_null_space(matrix)
    values = column_map @ np.asarray(result.params, float)[: column_map.shape[1]]
    sample = Sample(training, family)
    return Basis(
        recipe=training.recipe,
        family=family,
        coefficients=Coefficients(
            Layout(design), values, np.zeros(design.width, bool), None, null_space
        ),
        estimator=_borrow_estimator(result, family, matrix, column_map),
        sample=sample,
        nobs=training.census.used,
        nesting={} if null_space is None else find_nesting(design, sample),
    )


def _validate_model(model: Any, kind: str) -> None:
    if kind not in _MODELS:
        raise ClusterGLMError(
            f"Contrasts do not take statsmodels' {kind}. They take {listing(_MODELS, 20)}."
        )
    if not isinstance(getattr(model, "formula", None), str):
        raise ClusterGLMError(
            f"This {kind} was given arrays, so its factors are unknown. Fit it from a formula, "
            "with statsmodels.formula.api."
        )
    if model.endog is None or model.exog is None or getattr(model.data, "frame", None) is None:
        raise ClusterGLMError(
            f"This {kind} has had its data removed, and contrasts need the rows. Compute them "
            "before remove_data(), or fit the model again."
        )


def _find_null_space(matrix: np.ndarray) -> sparse.csr_array | None:
    lengths = np.linalg.norm(matrix, axis=0)
    typical = np.where(lengths > 0, lengths, 1) / np.sqrt(len(matrix))
    null = linalg.null_space(np.linalg.qr(matrix / typical, mode="r"), 1e-10)
    return sparse.csr_array(null * (np.abs(null) > 1e-9) / typical[:, None]) if null.size else None


def _borrow_estimator(
    result: Any, family: Family, matrix: np.ndarray, column_map: np.ndarray
) -> Borrowed:
    kind, (width, parameter_count) = type(result.model).__name__, column_map.shape
    option = f"statsmodels' {kind}"
    if _is_penalized(result):
        note = f"Estimates are from a penalised fit of {option}."
        unknown = Covariance.dense(np.full((width, width), np.nan))
        return Borrowed(unknown, 1.0, np.inf, footnote=note, option=option)

    errors, scale = getattr(result, "cov_type", "nonrobust"), float(getattr(result, "scale", 1))
    df = getattr(result, "df_resid_inference", result.df_resid) if result.use_t else np.inf
    note = f"Estimates and errors are from {option}"
    note += f" ({errors})." if errors != "nonrobust" else "."
    if kind == "QuantReg":
        note += f" They are for the {result.q:g} quantile, not the mean."
    parameter_covariance = np.asarray(result.cov_params(), float)[
        :parameter_count, :parameter_count
    ]
    covariance = Covariance.dense(parameter_covariance, column_map)
    if is_constrained := _is_constrained(result):
        note += " The fit is constrained."
        covariance = replace(covariance, usual=_build_reference(covariance, matrix, scale))
    # Score tests refit the model from its rows, so they need the unrestricted likelihood.
    has_own_scale = family.known_dispersion and scale != 1
    if (
        kind in _PLAIN_LIKELIHOODS
        and errors == "nonrobust"
        and not (is_constrained or has_own_scale)
    ):
        option = ""
    return Borrowed(covariance, scale, float(df), footnote=note, option=option)


def _is_constrained(result: Any) -> bool:
    return hasattr(result, "constraints") or getattr(result.model, "constraint", None) is not None


def _is_penalized(result: Any) -> bool:
    """Whether `result` is from ``fit_regularized``, which each kind of model marks differently."""
    if hasattr(result, "trimmed") or getattr(result, "regularized", False):
        return True
    # These attributes are set by fit() alone.
    attribute = {"GEE": "converged", "MixedLM": "reml"}.get(type(result.model).__name__)
    return not hasattr(result, attribute or "cov_params")


def _build_reference(covariance: Covariance, matrix: np.ndarray, scale: float) -> Covariance:
    """Return (X'X)⁻¹, scaled to the size of `covariance` / `scale`.

    A function that the constraints fix has a variance of rounding error in comparison.
    """
    lengths = np.linalg.norm(matrix, axis=0)
    lengths[lengths == 0] = 1
    root = np.linalg.pinv(np.linalg.qr(matrix / lengths, mode="r"), 1e-10) / lengths[:, None]
    size = np.sum((matrix.T @ matrix) * covariance.matrix()) / len(lengths)
    return Covariance.dense(np.eye(root.shape[1]) * size / scale, root)
