"""From the arguments that the contrast functions share to the estimates and the hypothesis."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.contrasts.estimates import Estimates
from clusterglm.contrasts.grid import Grid
from clusterglm.contrasts.hypothesis import Hypothesis
from clusterglm.contrasts.naming import covariate_called
from clusterglm.contrasts.scales import MEAN_RATIOS, Scale
from clusterglm.contrasts.transformation import transformation_of
from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.inference.basis import Basis
from clusterglm.inference.from_statsmodels import statsmodels_basis

AVERAGES = ("grid", "proportional", "observed")

Fitted = Any  # a Fit, or the result of a statsmodels formula model
Names = str | Sequence[str] | None
Settings = Mapping[str, Any] | None
ChosenPairs = Sequence[tuple[Any, Any]] | None


def basis_of(fit: Fitted) -> Basis:
    if isinstance(getattr(fit, "basis", None), Basis):
        return fit.basis
    if type(fit).__module__.startswith("statsmodels.") and hasattr(fit, "params"):
        return statsmodels_basis(fit)
    raise ClusterGLMError(
        "This needs a fit from cg.lm or cg.glm, or a fitted statsmodels formula model, not a "
        f"{type(fit).__name__}."
    )


def estimates_for(scale: Scale, given: Mapping[str, Any], basis: Basis | None = None) -> Estimates:
    """`given` has a contrast function's arguments, by name, with `pairs` from `validate_pairs`."""
    basis, slope = basis or basis_of(given["fit"]), None
    average = one_of("average", given["average"], AVERAGES)
    needs_log_response = scale is MEAN_RATIOS and basis.family.link.name == "identity"
    undone = transformation_of(basis) if given.get("back_transform", needs_log_response) else None
    scale.require(basis.family, undone)
    if "covariate" in given:
        slope = covariate_called(basis.recipe, given["covariate"], basis.sample.covariate_means)
    factor, by, at = given["factor"], given["by"], given["at"]
    named = [*(factor if isinstance(factor, list | tuple) else [factor])]
    named += [] if by is None else np.atleast_1d(by).tolist()
    named += list(at) if isinstance(at, Mapping) else []
    labels = _list_requested_labels(given)
    grid = Grid(basis.about(named), factor, by, at, average == "proportional", labels)
    if average == "observed" and (whole := basis.about(named, over_rows=True)) is not basis:
        grid = Grid(whole, grid.focus, by, at, labels=labels)
    return Estimates(grid, scale, average == "observed", undone, slope)


def validate_pairs(pairs: Any) -> list[tuple[Any, Any]] | None:
    """Return `pairs` as a list, since an iterator can be read only once."""
    if pairs is None:
        return None
    is_list_like = pd.api.types.is_list_like
    items = list(pairs) if is_list_like(pairs) else []
    items = [tuple(pair) if is_list_like(pair) else () for pair in items]
    if not items or any(len(pair) != 2 for pair in items):
        raise ClusterGLMError('pairs= is a list of two levels at a time, such as [("B", "A")].')
    return items


def _list_requested_labels(given: Mapping[str, Any]) -> list[Any] | None:
    """Return the groups that `pairs` or custom weights name, or None if all groups are needed."""
    if pairs := given.get("pairs"):
        return [label for pair in pairs for label in pair]
    if isinstance(definitions := given.get("contrasts"), Mapping):
        return [x for row in definitions.values() if isinstance(row, Mapping) for x in row]
    return None


def hypothesis_for(given: Mapping[str, Any]) -> Hypothesis:
    return Hypothesis(**{f.name: given[f.name] for f in fields(Hypothesis) if f.name in given})
