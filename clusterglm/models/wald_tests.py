"""Wald's test that several coefficients are zero, for fits whose likelihood cannot be compared."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clusterglm.design.columns import Term
from clusterglm.errors import ClusterGLMError
from clusterglm.inference.wald import MAX_JOINT, Joint, joint_test
from clusterglm.models.estimation import refit
from clusterglm.models.model import Model


def with_intercept(model: Model) -> Model:
    """The same model, coded so that a factor's coefficients are differences."""
    formula = model.recipe.formula
    if formula.intercept or not model.design.has_constant:
        return model
    return refit(model, replace(formula, intercept=True))


def with_last(model: Model, terms: Sequence[Term]) -> Model:
    """The same model, in which it is these terms' columns that give way if any are collinear."""
    formula = model.recipe.formula
    if not model.coefficients.aliased.any():
        return model
    others = [term for term in formula.terms if term not in terms]
    return refit(model, replace(formula, terms=(*others, *terms)))


def list_estimated_columns(model: Model, terms: Sequence[Term]) -> list[int]:
    """Return the indexes of these terms' columns, except the aliased ones."""
    columns = (index for term in terms for index in model.design.columns_of(term))
    return [index for index in columns if not model.coefficients.aliased[index]]


def wald(model: Model, terms: Sequence[Term], absent: Sequence[Term] = ()) -> Joint:
    """The test that these terms' coefficients are zero, in the model without the `absent` ones."""
    given, tested = list_estimated_columns(model, absent), list_estimated_columns(model, terms)
    if len(given + tested) > MAX_JOINT:
        raise ClusterGLMError(
            f"A Wald test takes at most {MAX_JOINT:,} coefficients, and this one has "
            f"{len(given + tested):,}. Fit without {model.estimator.option} for an F or "
            "likelihood-ratio test."
        )
    return joint_test(
        model, model.coefficients.as_written()[np.array(given + tested, int)], len(given)
    )
