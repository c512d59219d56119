"""Fitted values for any rows, with their intervals and, for training rows, their diagnostics."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data import Block, Data, as_data, as_source
from clusterglm.data.rows import BLOCK_ROWS
from clusterglm.design.sums import block_rows
from clusterglm.errors import ClusterGLMError, one_of, warn
from clusterglm.families.measures import RULED_OUT, measures_of
from clusterglm.formula.census import undefined_counts
from clusterglm.inference.estimators import WITHHELD_DF, WITHHELD_ERRORS
from clusterglm.inference.outcomes import survey
from clusterglm.inference.wald import critical_value
from clusterglm.models import calibration
from clusterglm.models.model import Model


def spread_over(mask: np.ndarray | None, values: np.ndarray) -> np.ndarray:
    """One entry per row: the values where the mask is true, and NaN elsewhere."""
    if mask is None or len(mask) == len(values):
        return values
    full = np.full(len(mask), np.nan)
    full[mask] = values
    return full


def predict(model: Model, data: Any, scale: str) -> Any:
    one_of("scale", scale, ("response", "link"))
    if data is not None:
        source = as_source(data)
    else:
        source = model.training("predict() without data").source
    if not isinstance(source, Data):
        needed = source.frame[[c for c in source.frame.columns if str(c) in model.recipe.columns]]
        predict(model, source.sample.take([]), scale)  # a missing column is an error now, not later
        each = functools.partial(_predict_partition, model.without_rows(), scale, data is not None)
        return needed.map_partitions(each, meta=("fitted", float))
    if data is None:
        rows, present = _training_rows(model)
        eta = model.linear_predictor(rows, rows.size > model.nobs)
    else:
        rows, present, eta = _new_rows(model, source)
    fitted = spread_over(present, _convert_to_scale(model, rows, eta, scale))
    return pd.Series(fitted, source.index, name="fitted", copy=False)


def _predict_partition(model: Model, scale: str, strict: bool, frame: pd.DataFrame) -> pd.Series:
    rows, present, eta = _new_rows(model, as_data(frame), strict=strict)
    fitted = spread_over(present, _convert_to_scale(model, rows, eta, scale))
    return pd.Series(fitted, frame.index, name="fitted")


def _convert_to_scale(model: Model, rows: Block, eta: np.ndarray, scale: str) -> np.ndarray:
    return eta if scale == "link" else _checked_mean(model, model.integrate_predictor(rows, eta))


def _new_rows(
    model: Model, data: Data, outcomes: bool = False, strict: bool = True
) -> tuple[Block, np.ndarray, np.ndarray]:
    """The complete rows, a mask of them, and their η. Any other cause of a NaN is warned of."""
    rows, present = model.recipe.encode(data, outcomes, strict)
    if strict and not present.all():
        _warn_of_undefined(model, data, outcomes)
    eta = model.linear_predictor(rows)
    coefficients = model.coefficients
    if (coefficients.cone or coefficients.null_space is not None) and (lost := np.isnan(eta)).any():
        warn(
            f"{lost.sum():,} prediction(s) are NaN, first at index "
            f"{data.index[present][lost.argmax()]}: the training rows do not determine them (an "
            "empty cell, collinear columns or separation). The model's checks say which."
        )
    return rows, present, eta


def _warn_of_undefined(model: Model, data: Data, outcomes: bool) -> None:
    recipe = replace(model.recipe, weights=None)
    _, gaps = recipe.read(data, recipe.design.variables, outcomes, strict=False)
    for name, count in undefined_counts(recipe, data, gaps).items():
        warn(
            f"{name} is undefined for {count:,} row(s) whose inputs are not missing, so they are "
            f"{'left out' if outcomes else 'predicted as NaN'}. Check their values. cut() covers "
            "all if its breaks run from -Inf to Inf, and lump() if some level was rare."
        )


def _checked_mean(model: Model, eta: np.ndarray) -> np.ndarray:
    family, mean = model.family, model.mean_at(eta)
    if family.edges:
        outside = family.is_impossible(mean) | (np.isnan(mean) > np.isnan(eta))
        if outside.any():
            warn(
                f"With the {family.link.name} link, {outside.sum():,} prediction(s) are not "
                f"possible {family.name} means. Stay within the range of the training rows, or "
                "change the link."
            )
    return mean


def _training_rows(model: Model) -> tuple[Block, np.ndarray | None]:
    """The complete training rows. Some had no part in the fit: weight zero, or they grew a tree."""
    training, (data, rows) = model.training("This"), model.in_memory("This")
    census, factors = training.census, model.design.factors.values()
    if census.used + census.incomplete == census.rows and not any(
        hasattr(f.source, "grown_on") for f in factors
    ):
        return rows, training.used
    return model.recipe.encode(data, outcomes=True, strict=False)


def augment(model: Model, data: Any, interval: str, level: float) -> pd.DataFrame:
    predicting = one_of("interval", interval, ("confidence", "prediction")) == "prediction"
    if predicting and model.estimator.name == "welch":
        raise ClusterGLMError(
            'A prediction interval here assumes one variance, which vcov="welch" denies. Fit each '
            "group by itself."
        )
    if predicting and not model.family.is_linear:
        raise ClusterGLMError(
            'Prediction intervals are for linear models. Use interval="confidence".'
        )
    if data is None:
        source, _ = model.in_memory("augment() without data")
        rows, present = _training_rows(model)
        eta = model.linear_predictor(rows, rows.size > model.nobs)
    else:
        source = as_data(data)
        rows, present, eta = _new_rows(model, source)
    size = (
        block_rows(model.coefficients.layout) if model.estimator.covariance.shared else BLOCK_ROWS
    )
    error = rows.each(lambda block: model.estimator.std_errors(model.design_rows(block)), size)
    if model.estimator.covariance.withheld is not None and np.isnan(error).any():
        warn(WITHHELD_ERRORS)
    if model.estimator.has_only_coefficient_df:
        warn(WITHHELD_DF)
    if (unseen_variances := model.compute_unseen_variances(rows)) is not None:
        error = np.where(np.isnan(unseen_variances), np.nan, error)
    if predicting:
        with np.errstate(divide="ignore"):
            error = np.sqrt(error**2 + model.dispersion / _weights_of(model, source, rows, present))
    df: Any = model.estimator.df
    if not model.estimator.has_one_df:
        df = rows.each(lambda block: np.asarray(model.estimator.df_of(model.design_rows(block))))
    margin = critical_value(df, level) * np.where(np.isfinite(eta), error, np.nan)
    columns = {"fitted": model.mean_at(model.integrate_predictor(rows, eta))}
    columns["conf_low"], columns["conf_high"] = model.family.link.limits(
        eta, eta - margin, eta + margin
    )
    added = {name: spread_over(present, values) for name, values in columns.items()}
    if data is None:
        added |= diagnostics(model)
        added["standardized_residual"] = added.pop("standardized")
        # A row that took no part in the fit still has a residual, unless it has no trials.
        y = rows.response if rows.trials is None else np.where(rows.trials, rows.response, np.nan)
        added["residual"] = spread_over(present, y - columns["fitted"])
    frame = source.to_frame()
    return frame.rename(columns={name: f"{name}_data" for name in added}).assign(**added)


def _weights_of(model: Model, data: Data, rows: Block, present: np.ndarray | None) -> Any:
    weights = model.recipe.weights
    if rows.weights is not None or weights is None:
        return rows.weigh(np.ones(1))
    if weights.name not in data:
        raise ClusterGLMError(
            "A row's prediction interval depends on its weight. "
            f"Add a column {weights.name!r} to the new rows."
        )
    return weights.encode(data)[present]


def diagnostics(model: Model) -> dict[str, np.ndarray]:
    """For every training row, NaN if it was not fitted: y − μ, the leverage, Cook's distance, and
    the deviance residual over its standard deviation."""
    training, (_, rows) = model.training("Diagnostics"), model.in_memory("Diagnostics")
    residual = rows.response - model.mean_at(model.linear_predictor(rows, are_new=False))
    deviance, weight, score, leverage = model.working_rows()
    with np.errstate(all="ignore"):
        leverage = np.where(weight > 0, leverage, np.nan)
        room = np.where(leverage < 1 - 1e-10, 1 - leverage, np.nan)
        spread, signed = room * model.dispersion, np.sign(residual) * np.sqrt(deviance.clip(0))
        columns = {
            "residual": residual,
            "leverage": leverage,
            "cooks_distance": score**2 / (weight * spread) * leverage / (room * model.fixed_rank),
            "pearson_residual": np.sign(residual)
            * np.abs(score)
            / np.sqrt(np.where(weight, weight, 1)),
            "deviance_residual": signed,
            "standardized": signed / np.sqrt(spread),
        }
    return {name: spread_over(training.used, values) for name, values in columns.items()}


def scored_rows(model: Model, data: Any) -> tuple[Block, np.ndarray]:
    """The rows that have both an outcome and a prediction, and their η."""
    rows, _, eta = _new_rows(model, as_data(data), outcomes=True)
    eta = model.integrate_predictor(rows, eta)
    _checked_mean(model, eta)
    known = ~np.isnan(eta) & (rows.weigh(np.ones(rows.size)) > 0)
    if not known.any():
        raise ClusterGLMError(
            "No rows can be assessed. Each needs the response and all of the model's variables."
        )
    return rows[known], eta[known]


def assess(model: Model, data: Any) -> pd.Series:
    rows, eta = scored_rows(model, data)
    are_people = survey(rows, model.family, model.recipe.response.name).counts_people(model.family)
    result = measures_of(model.family, rows, eta, are_people) | calibration.measures(
        model, rows, eta
    )
    if np.isinf(result["deviance"]):
        warn(f"The deviance is infinite: {RULED_OUT}")
    return pd.Series(result)
