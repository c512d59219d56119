"""Checks on what users pass, so that the compiled solver sees only what it can solve."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from clusterglm.data import Data
from clusterglm.errors import ClusterGLMError, listing, suggestion
from clusterglm.families import Family, family_named
from clusterglm.formula import Factor, Recipe, column_factor
from clusterglm.groups import Groups
from clusterglm.penalized.crossval import is_at_bound
from clusterglm.penalized.paths import LIKELIHOODS

MOST_VALUES = 10_000  # of lambda or alpha


def lasso_family(given: Any, link: str | None, power: float | None) -> Family:
    """A family that the lasso has, however `cg.glm` would let it be spelt."""
    family = family_named(given, link, power)
    if (family.name, family.link.name) not in LIKELIHOODS:
        raise ClusterGLMError(
            f"The lasso has no {family.name} family with a {family.link.name} link. Choose among "
            f"{listing(dict(LIKELIHOODS.keys()))}, with their usual links, or gamma with a log "
            "link."
        )
    if not 1 <= family.parameters.get("power", 1) <= 2:
        raise ClusterGLMError("The lasso takes a Tweedie power from 1 to 2. Use one, or cg.glm.")
    return family


def numbers(name: str, given: Any, most: float, wanted: str) -> ndarray:
    """`given` as a vector of floats from 0 to `most`."""
    try:
        values = np.array(given, dtype=float, ndmin=1)
    except TypeError, ValueError:
        values = np.array([np.nan])
    if values.ndim != 1 or not len(values) or not np.all((values >= 0) & (values <= most)):
        raise ClusterGLMError(f"{name} must be one or more {wanted}, not {given!r:.80}.")
    return values


def grid(name: str, given: Any, most: float, wanted: str) -> ndarray:
    """Distinct values to choose among, in ascending order."""
    values = np.unique(numbers(name, given, most, wanted))
    if len(values) > MOST_VALUES:
        raise ClusterGLMError(f"{name} has more than {MOST_VALUES:,} values. Give fewer.")
    return values


def share(name: str, given: Any) -> float:
    if not isinstance(given, Real) or not 0 <= float(given) <= 1:
        raise ClusterGLMError(f"{name}={given!r} must be a number from 0 to 1.")
    return float(given)


def penalties(given: Any, recipe: Recipe) -> ndarray:
    """A penalty factor for each column after the intercept, from names or from a sequence."""
    design, first = recipe.design, int(recipe.formula.intercept)
    names = design.names[first:]
    if not names:
        raise ClusterGLMError("The lasso needs features to choose among. Add some after the ~.")
    factors = np.ones(len(names))
    wanted = "numbers, 0 or more (0 always keeps a feature and inf leaves it out)"
    if isinstance(given, Mapping | pd.Series):
        terms = {":".join(term): term for term in recipe.formula.terms}
        columns = {name: j for j, name in enumerate(names)}
        # Whole terms first, so that one of their columns can still be set apart.
        for name, value in sorted(given.items(), key=lambda item: item[0] in columns):
            if name not in columns and name not in terms:
                raise ClusterGLMError(
                    f"penalty_factor names {name!r}, which is neither a term nor a column of the "
                    f"model. {suggestion(name, terms | columns)}"
                )
            place = columns[name] if name in columns else design.columns_of(terms[name]) - first
            factors[place] = numbers("penalty_factor", [value], np.inf, wanted)[0]
    elif given is not None:
        factors = numbers("penalty_factor", given, np.inf, wanted)
        if len(factors) != len(names):
            raise ClusterGLMError(
                f"penalty_factor has {len(factors):,} values, but the model has {len(names):,} "
                f"columns besides the intercept. Give them by name, as in {{{names[0]!r}: 0}}."
            )
        if not np.array_equal(factors, factors[design.precedence[first:] - first]):
            raise ClusterGLMError(
                "The model's columns are not in the formula's order, so a list of penalty factors "
                f"could be read in two ways. Give them by name, as in {{{names[0]!r}: 0}}."
            )
    if not np.any((factors > 0) & (factors < np.inf)):
        raise ClusterGLMError(
            "penalty_factor leaves no feature to select. Give some a positive, finite factor, or "
            "fit without a penalty by cg.glm."
        )
    return factors


def grouping(groups: Any, data: Data) -> Factor:
    """The groups as a factor that can also be read from new rows."""
    if isinstance(groups, Groups):
        return Factor.of("cluster", groups, groups.levels)
    if not isinstance(groups, str | int):
        raise ClusterGLMError(
            "groups must be the name of a column, or Groups such as cg.kmeans and cg.tree return, "
            f"not a {type(groups).__name__}: new rows need their groups too. Make it a column."
        )
    return column_factor("groups", groups, data)


def check_response_varies(family: Family, name: str, y: ndarray, offset: ndarray) -> None:
    if is_at_bound(family, y) or (np.ptp(y) == 0 and np.ptp(offset) == 0):
        raise ClusterGLMError(
            f"The response {name} is the same in all {len(y):,} usable row(s), so there is nothing "
            "to explain. Check the rows that were selected."
        )
