"""Rebuilding a statsmodels model's design from its formula and data, and mapping its columns."""

import contextlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

from clusterglm.data import Block, Data, as_data, caller_scope
from clusterglm.errors import ClusterGLMError, listing
from clusterglm.families import Family
from clusterglm.formula import Numeric, Response, Training, learn, parse
from clusterglm.formula.expressions.expression import Expression
from clusterglm.formula.lexer import quote
from clusterglm.formula.operands import numbers_of
from clusterglm.inference.sample import FREQUENCIES

_TOLERANCE = 1e-8  # relative to a column's largest entry


class RebuiltDesign(NamedTuple):
    training: Training
    matrix: np.ndarray  # our model matrix, on the rows of positive weight
    column_map: np.ndarray  # M with exog = matrix @ M, so that our coefficients are M @ params


def rebuild_design(model: Any, family: Family) -> RebuiltDesign:
    """patsy learns a transform, such as a spline's knots, from all rows; formulaic may not."""
    frame = as_data(model.data.frame).to_frame()
    try:
        fitted_rows = _find_fitted_rows(model, frame)
        try:
            return _rebuild_from(model, family, frame, fitted_rows)
        except ClusterGLMError:
            if len(fitted_rows) < len(frame):
                with contextlib.suppress(ClusterGLMError):
                    complete = frame.iloc[fitted_rows]
                    return _rebuild_from(model, family, complete, np.arange(len(complete)))
            raise
    except ClusterGLMError as error:
        raise ClusterGLMError(
            f"The design of this {type(model).__name__} cannot be rebuilt from {model.formula!r}: "
            f"{error}. Make such terms columns of the data, leave the data unchanged, and fit it "
            "again."
        ) from error


def _find_fitted_rows(model: Any, frame: pd.DataFrame) -> np.ndarray:
    """Return the positions in `frame` of the rows of ``model.endog``."""
    positions = np.delete(np.arange(len(frame)), getattr(model.data, "missing_row_idx", []))
    if len(positions) == len(model.endog):
        return positions
    # A GEE does not record the rows that it dropped.
    if frame.index.is_unique and model.data.row_labels is not None:
        positions = frame.index.get_indexer(model.data.row_labels)
    else:
        data = as_data(frame)
        formula = parse(model.formula, data)
        texts = [str(formula.response), *formula.variables]
        columns = {
            c for text in texts for c in Expression.learn(text, data, caller_scope()).columns
        }
        positions = np.flatnonzero(frame[list(columns)].notna().all(axis=1))
    if len(positions) != len(model.endog) or positions.min() < 0:
        raise ClusterGLMError("its rows are no longer those that were fitted")
    return positions


def _rebuild_from(
    model: Any, family: Family, frame: pd.DataFrame, fitted_rows: np.ndarray
) -> RebuiltDesign:
    weights = _multiply_weights(model)
    training = _learn_training(model, family, as_data(frame), fitted_rows, weights)
    assert isinstance(training.rows, Block)
    used_rows = np.arange(len(frame)) if training.used is None else np.flatnonzero(training.used)
    if not np.array_equal(used_rows, fitted_rows[weights > 0]):
        raise ClusterGLMError("its rows are no longer those that were fitted")
    matrix, exog = training.recipe.matrix(training.rows), model.exog[weights > 0]
    names, exog_names = training.recipe.design.names, list(model.exog_names)[: exog.shape[1]]
    column_map = _match_equal_columns(matrix, names, exog, exog_names)
    is_unmatched = ~column_map.any(axis=0)
    if is_unmatched.any() or not column_map.any(axis=1).all():
        unmatched_names = listing(np.array(exog_names)[is_unmatched].tolist())
        # Swapped labels or rescaled values span the same space, so the data must be checked too.
        if not (
            _is_data_unchanged(model, frame.iloc[fitted_rows])
            and _is_in_span(exog, matrix)
            and _is_in_span(matrix, exog)
        ):
            raise ClusterGLMError(
                f"the values of {unmatched_names} differ"
                if unmatched_names
                else f"its columns are {listing(exog_names)}, where ours are {listing(names)}"
            )
        column_map[:, is_unmatched] = _regress(exog[:, is_unmatched], matrix)
    return RebuiltDesign(training, matrix, column_map)


def _multiply_weights(model: Any) -> np.ndarray:
    has_plain_weights = type(model).__name__ in ("WLS", "GEE")
    names = ["weights"] if has_plain_weights else ["freq_weights", "var_weights", "n_trials"]
    weights = np.ones(len(model.endog))
    for name in names:
        if (values := getattr(model, name, None)) is not None:
            weights = weights * np.asarray(values)
    return weights


def _learn_training(
    model: Any, family: Family, data: Data, fitted_rows: np.ndarray, weights: np.ndarray
) -> Training:
    """The terms are learned from every row of `data`. The outcomes are the model's own."""

    def attach_column(name: str, values: Any) -> str:
        column = np.full(len(data), np.nan)
        column[fitted_rows] = values
        data.attach(name, column)
        return name

    formula = parse(model.formula, data)
    response = attach_column("(response)", model.endog)
    offsets = [
        x for name in ("offset", "exposure") if (x := getattr(model, name, None)) is not None
    ]
    if np.any(offset := sum(offsets, 0.0)):  # statsmodels keeps the exposure's logarithm
        offset_term = f"offset({quote(attach_column('(offset)', offset))})"
        formula = replace(formula, offsets=(offset_term,))
    extra = {}
    if np.any((frequencies := getattr(model, "freq_weights", 1)) != 1):
        name = attach_column(FREQUENCIES, frequencies)
        extra[name] = Numeric(name, Expression(quote(name), (name,)))
    training = learn(
        replace(formula, response=quote(response)),
        data,
        caller_scope(),
        binomial=family.is_binomial,
        weights=attach_column("(weights)", weights) if np.any(weights != 1) else None,
        extra=extra,
    )
    # Titles show the response's own text, and back-transformation reads its expression.
    text = formula.response if isinstance(model.endog_names, str) else model.endog_names[0]
    recipe = replace(training.recipe, formula=replace(formula, response=text))
    if not family.is_binomial:
        expression = _relearn_response(str(text), model.endog, data, fitted_rows)
        recipe = replace(recipe, response=Response(expression)) if expression else recipe
    return replace(training, recipe=recipe)


def _relearn_response(
    text: str, endog: np.ndarray, data: Data, fitted_rows: np.ndarray
) -> Expression | None:
    """Return the expression `text` if it reproduces the response that statsmodels fitted."""
    try:
        expression = Expression.learn(text, data, caller_scope())
        values = numbers_of(expression, data)[fitted_rows]
    except ClusterGLMError:
        return None
    tolerance = 1e-10 * np.abs(endog).max()
    is_same = values.shape == endog.shape and np.allclose(values, endog, 0, tolerance)
    return expression if is_same else None


def _match_equal_columns(
    matrix: np.ndarray, names: list[str], exog: np.ndarray, exog_names: list[str]
) -> np.ndarray:
    """Return a 0/1 matrix that pairs equal columns of the same name, or else the same index."""
    exog_indices = {"".join(name.split()): j for j, name in enumerate(exog_names)}
    column_map = np.zeros((len(names), len(exog_names)))
    for i, name in enumerate(names):
        j = exog_indices.get("".join(name.split()), i)
        if j < len(exog_names) and not column_map[:, j].any():
            column_map[i, j] = _are_close(matrix[:, i], exog[:, j])
    return column_map


def _is_data_unchanged(model: Any, fitted_frame: pd.DataFrame) -> bool:
    """Whether statsmodels' own formula engine still gives ``model.exog`` on these rows."""
    specification = model.data.model_spec
    try:
        if isinstance(specification, patsy.DesignInfo):
            (exog,) = patsy.build_design_matrices([specification], fitted_frame)
        else:
            exog = specification.get_model_matrix(fitted_frame, context=dict(caller_scope(), np=np))
    except Exception:  # the engine evaluates the formula as Python, which can raise anything
        return False
    return exog.shape == model.exog.shape and _are_close(np.asarray(exog, float), model.exog)


def _are_close(actual: np.ndarray, expected: np.ndarray) -> bool:
    return bool(np.all(np.abs(actual - expected) <= _TOLERANCE * np.abs(expected).max(axis=0)))


def _is_in_span(columns: np.ndarray, basis: np.ndarray) -> bool:
    return _are_close(basis @ _regress(columns, basis), columns)


def _regress(columns: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return least-squares coefficients that do not depend on the units of `basis`."""
    norms = np.linalg.norm(basis, axis=0)
    norms[norms == 0] = 1
    return np.linalg.lstsq(basis / norms, columns, rcond=1e-12)[0] / norms[:, None]
