"""A check on any fit from its rows: at the solution, the residuals balance.

The score equation for a column x is Σ x·w·(y − μ)(dμ/dη)/V(μ) = 0. Its positive and negative
terms are added apart, so that the reader sees two numbers agree instead of being told of a zero.
"""

import numpy as np

from clusterglm.models.model import Model
from clusterglm.solver.solution import FittedRows
from clusterglm.teaching.fits.precision import is_exact
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.worked import num


def balance(model: Model) -> Lines:
    if model.solution is None:
        return Lines(["Checking the residuals needs the training rows; a saved fit holds none."])
    if model.method.firth:
        return Lines(
            ["Firth's penalty shifts the fit on purpose, so the residuals need not sum to zero."]
        )
    family, design = model.family, model.design
    column = None if design.has_constant else int(np.argmin(model.coefficients.aliased))
    values = model.coefficients.layout.predictor(np.arange(design.width) == column)

    def add_up(fitted: FittedRows) -> np.ndarray:
        terms = fitted.score if column is None else fitted.score * values(fitted.block)
        return np.array([terms[terms > 0].sum(), -terms[terms < 0].sum()])

    above, below = model.solution.total(add_up)
    is_saturated = not family.is_linear and model.deviances.residual < 1e-9
    if is_exact(model) or is_saturated or not (above and below):
        return Lines(["The fit passes through every row, so every residual is zero."])
    is_weighted = model.recipe.weights or model.recipe.response.counts or not family.is_canonical
    subject = "residuals, weighted as in the fit," if is_weighted else "residuals"
    if column is not None:
        subject = f"{subject.rstrip(',')}, each times {design.names[column]},"
    lines = Lines([f"The {subject} must sum to zero: the positive ones balance the negative."])
    lines.show("Positive over negative", num(above) / below)
    return lines
