"""IDs are not a scale: the same rows fitted with the IDs as a number and as a factor."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from clusterglm.data import Block
from clusterglm.errors import ClusterGLMError
from clusterglm.formula import Factor, Numeric, Variable
from clusterglm.formula.expressions.expression import Expression
from clusterglm.models.estimation import estimate
from clusterglm.models.model import Model
from clusterglm.report import Table
from clusterglm.report.numbers import number
from clusterglm.teaching.fits import words
from clusterglm.teaching.fits.coefficients import coefficients
from clusterglm.teaching.fits.tally import Tally
from clusterglm.teaching.lines import Lines, without_noise
from clusterglm.teaching.worked import num

MOST_IDS_REFITTED = 5_000
MOST_IDS_SHOWN = 6


def numeric_ids(model: Model) -> Lines:
    """Empty unless the model has IDs: a suspect number, or a lone factor of whole numbers."""
    variable = id_variable(model)
    if variable is None:
        return Lines()
    title = variable.title if isinstance(variable, Factor) else variable.name
    scale = (
        "" if model.family.link.name == "identity" else f" on the {model.family.link.name} scale"
    )
    opening = f"The levels of {title} are numbers, and may be IDs. " * isinstance(variable, Factor)
    lines = Lines(
        [
            f"{opening}IDs are labels, not a scale. As a number, {title} gets a slope, which "
            f"forces its groups onto a straight line{scale} in the order of their IDs. As a "
            f"factor, C({title}), each group gets its own coefficient, however it is numbered."
        ]
    )
    try:
        _side_by_side(lines, model, variable, title)
    except ClusterGLMError as error:
        lines.append(str(error))
    return lines


def id_variable(model: Model) -> Variable | None:
    if model.sole_factor and not model.coefficients.cone:
        factor = model.design.factors[model.sole_factor]
        are_whole = all(type(level) is int for level in factor.levels)
        return factor if are_whole and len(factor.levels) > 2 else None
    suspects = (found.variable for found in model.checks if found.kind == "numeric_labels")
    return model.design.variables.get(next(suspects, None) or "")


def _side_by_side(lines: Lines, model: Model, variable: Variable, title: str) -> None:
    name, rows = variable.name, model.training("Setting both fits side by side").rows
    if isinstance(variable, Factor):
        ids = np.array(variable.levels, dtype=float)
        as_factor = model
        as_number = _refit(model, Numeric(name, Expression("x", ("x",))), ids.take)
    else:
        ids = np.unique(np.concatenate(rows.total(lambda block: [np.unique(block.values[name])])))
        if len(ids) > MOST_IDS_REFITTED:
            return
        factor = Factor.of(name, variable.source, [int(x) for x in ids])
        as_factor, as_number = _refit(model, factor, ids.searchsorted), model
    add_up = functools.partial(
        _totals, name, ids, as_number.without_rows(), as_factor.without_rows()
    )
    weight, *totals = as_factor.training("This").rows.total(add_up)
    means = np.array(totals) / weight
    means = without_noise(means, 1e3 * np.abs(means).max())[:, :MOST_IDS_SHOWN]
    levels = as_factor.design.factors[name].levels
    frame = pd.DataFrame(means.T, columns=["observed", "as a number", "as a factor"])
    frame.insert(0, title, list(map(str, levels[:MOST_IDS_SHOWN])), allow_duplicates=True)
    measure = "Residual sum of squares" if model.family.is_linear else "Deviance"
    deviances = without_noise(
        np.array([as_number.deviances.residual, as_factor.deviances.residual]), model.deviances.null
    )
    notes = [f"{measure}: {number(deviances[0])} as a number, {number(deviances[1])} as a factor."]
    if len(ids) > MOST_IDS_SHOWN:
        notes.append(f"The first {MOST_IDS_SHOWN} of {len(ids):,} IDs.")
    if as_number is model and model.family.is_linear and model.design.order == ((), (name,)):
        _along_the_line(lines, model, title, ids[:MOST_IDS_SHOWN])
    if as_number is model and (tally := Tally.of(as_factor)):
        lines.append(f"Refit with the factor. {tally.method()}")
        for level in range(min(len(ids), MOST_IDS_SHOWN)):
            tally.mean(lines, level)
    heading = f"Observed and fitted {words.outcome(model)}, averaged within each ID"
    lines.append(Table(heading, frame, notes))


def _along_the_line(lines: Lines, model: Model, title: str, ids: np.ndarray) -> None:
    intercept, slope = coefficients(model).estimate
    for x in ids:
        lines.show(f"Line at {title} {number(x)}", intercept + num(slope) * x)


def _refit(model: Model, variable: Variable, recode: Callable[[np.ndarray], np.ndarray]) -> Model:
    """The same encoded rows, with one variable read the other way."""
    training, name = model.training("Refitting"), variable.name
    recipe, census = training.recipe, training.census
    rows = training.rows.then(functools.partial(_recoded, name, recode))
    if isinstance(variable, Factor):
        count = len(variable.levels)
        counts = rows.total(lambda block: np.bincount(block.values[name], minlength=count))
        samples = {key: values for key, values in census.samples.items() if key != name}
        census = census._replace(counts=census.counts | {name: counts}, samples=samples)
    formula = recipe.formula.with_terms(recipe.formula.written, model.design.has_constant)
    recipe = replace(recipe, formula=formula, variables={**recipe.variables, name: variable})
    method = replace(model.method, vcov=None, cluster=None)
    return estimate(replace(training, recipe=recipe, rows=rows, census=census), method)


def _recoded(name: str, recode: Callable[[np.ndarray], np.ndarray], block: Block) -> Block:
    return replace(block, values=block.values | {name: recode(block.values[name])})


def _totals(
    name: str, ids: np.ndarray, as_number: Model, as_factor: Model, block: Block
) -> np.ndarray:
    """By ID: the weight, and the weighted totals of the response and of each fit's predictions."""
    fits = (as_number, _recoded(name, ids.take, block)), (as_factor, block)
    fitted = [model.mean_at(model.linear_predictor(rows, are_new=False)) for model, rows in fits]
    columns = np.ones(block.size), block.response, *fitted
    return np.array([np.bincount(block.values[name], block.weigh(x), len(ids)) for x in columns])
