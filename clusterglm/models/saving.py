"""A model as plain data, without its rows, and back."""

from dataclasses import astuple, replace
from typing import Any

import numpy as np

from clusterglm.checks import Finding, Findings
from clusterglm.checks.data import redact_empty_levels
from clusterglm.design.centring import movable
from clusterglm.families.catalogue import family_from_dict
from clusterglm.formula import Design, Recipe
from clusterglm.groups import Groups
from clusterglm.inference.estimators import WITHHELD_ERRORS, Estimator
from clusterglm.inference.nesting import Nesting, nests
from clusterglm.inference.sample import Sample
from clusterglm.models.deviances import Deviances
from clusterglm.models.mixed.effects import RandomPart
from clusterglm.models.mixed.model import MixedModel, fixed_estimator
from clusterglm.models.model import Method, Model
from clusterglm.models.small_levels import (
    estimates_are_cell_means,
    find_small_levels,
    find_withheld_columns,
    has_small_variance_units,
    is_aggregated_table,
)
from clusterglm.models.tidying import for_infinite_coefficients
from clusterglm.solver.coefficients import Coefficients
from clusterglm.solver.covariance import Covariance
from clusterglm.solver.mixed.laplace import Laplace
from clusterglm.solver.mixed.quadrature import Quadrature
from clusterglm.solver.redaction import merge_sparse_columns, withhold_rows
from clusterglm.solver.sparse_storage import sparse_to_dict


def to_dict(model: Model, keep_small_levels: bool) -> dict[str, Any]:
    """A live fit withholds what would disclose small levels. A loaded one is saved as it is."""
    estimator, coefficients, nesting = model.estimator, model.coefficients, model.nesting
    design, random = model.design, None
    if isinstance(model, MixedModel):
        design, nesting = model.about([], over_rows=True).design, model.whole_nesting
        random = model.random
    inference = for_infinite_coefficients(model) if coefficients.cone else None
    checks = [
        replace(finding, message=redact_empty_levels(finding.message, model.recipe))
        for finding in model.checks
    ]
    small_levels = None
    if model.sample.training and not (
        keep_small_levels or estimates_are_cell_means(model) or is_aggregated_table(model, design)
    ):
        small_levels = {name: find_small_levels(model, name) for name in design.factors}
        withheld_columns = find_withheld_columns(model)
        estimator = _redact_estimator(model, withheld_columns)
        if random:
            fixed_mask, needs_df = withheld_columns[~coefficients.aliased], estimator.df < np.inf
            random = random.without_small_levels(
                small_levels, fixed_mask, model.family.is_linear, needs_df
            )
        if withheld_columns.any():
            checks.append(Finding("withheld", WITHHELD_ERRORS, warns=False))
        if inference is not None:
            infinite = coefficients.as_written()[np.flatnonzero(coefficients.reported()[1])]
            inference = np.where(estimator.covariance.is_withheld(infinite), np.nan, inference)
    mixed = {"random": random.to_dict(), "whole_nesting": dict(nesting)} if random else {}
    return mixed | {
        "recipe": model.recipe.to_dict(),
        "method": vars(model.method) | {"family": model.family.to_dict()},
        "coefficients": coefficients.to_dict() | {"covariance": estimator.covariance.to_dict()},
        "nobs": model.nobs,
        "dispersion": estimator.dispersion,
        "df": estimator.df,
        "facts": model.deviances.to_dict()
        | model.sample.to_dict(design, nests(nesting), small_levels),
        "nesting": dict(model.nesting),
        "estimator": estimator.details,
        "checks": [astuple(finding) for finding in checks],
        "saved_inference": inference,
    }


def _redact_estimator(model: Model, withheld_columns: np.ndarray) -> Estimator:
    estimator, coefficients = model.estimator, model.coefficients
    covariance, details = withhold_rows(estimator.covariance, withheld_columns), estimator.details
    if has_small_units := has_small_variance_units(model):
        covariance = merge_sparse_columns(covariance)
    if details and (has_small_units or withheld_columns.any()):
        functions = coefficients.as_written()
        df = np.where(covariance.is_withheld(functions), np.nan, estimator.df_of(functions))
        negated = {name: -x for name, x in coefficients.layout.shifts.items()}
        shift = functions if coefficients.unshift is None else movable(model.design, negated)[1]
        details = {"coefficient_df": df, "shift": sparse_to_dict(shift)}
    return replace(estimator, covariance=covariance, details=details)


def from_dict(content: dict[str, Any]) -> Model:
    recipe = Recipe.from_dict(content["recipe"], Groups.from_dict)
    if "input_means" not in content["facts"]:
        content = _from_format_1(content, recipe.design)
    method = Method(**content["method"] | {"family": family_from_dict(content["method"]["family"])})
    covariance = Covariance.from_dict(content["coefficients"]["covariance"])
    dispersion, df = float(content["dispersion"]), float(content["df"])
    coefficients = Coefficients.from_dict(content["coefficients"], recipe.design)
    shared: dict[str, Any] = {
        "recipe": recipe,
        "family": method.family,
        "coefficients": coefficients,
        "sample": Sample.from_dict(content["facts"], method.family),
        "nobs": int(content["nobs"]),
        "nesting": _nesting(content["nesting"]),
        "method": method,
        "deviances": Deviances.from_dict(content["facts"]),
        "checks": Findings(Finding(*finding) for finding in content["checks"]),
        "saved_inference": content["saved_inference"],
    }
    if recipe.formula.random:
        saved = content["random"]
        if "nodes" in saved:
            saved = _migrate_random_part(saved, method.family.is_linear)
        random = RandomPart.from_dict(saved, recipe)
        mixed = fixed_estimator(random, coefficients, method.family, df)
        return MixedModel(
            **shared, estimator=mixed, saved_nesting=_nesting(content["whole_nesting"])
        )
    given = covariance, dispersion, df, method.vcov, method.cluster, content["estimator"]
    return Model(**shared, estimator=method.estimator(*given))


def _nesting(content: dict[str, list[str]]) -> Nesting:
    return {child: tuple(parents) for child, parents in content.items()}


def _migrate_random_part(saved: dict[str, Any], is_linear: bool) -> dict[str, Any]:
    """Format 2 had only a number of nodes, which was 1 for Laplace's method."""
    migrated = dict(saved)
    node_count = migrated.pop("nodes")
    if not is_linear:
        migrated["integration"] = Quadrature.name if node_count > 1 else Laplace.name
        migrated["node_counts"] = [node_count]
    return migrated


def _from_format_1(content: dict[str, Any], design: Design) -> dict[str, Any]:
    """It kept fewer summaries of the rows, and its findings named their variable only in words."""
    means = {
        name: {
            column: x.to_numpy()
            for column, x in factor.source.centers.select_dtypes("number").items()
        }
        for name, factor in design.factors.items()
        if isinstance(factor.source, Groups)
    }
    checks = [
        [*found, next((name for name in design.numerics if f"C({name})" in found[1]), None)]
        for found in content["checks"]
    ]
    spreads = {name: abs(x) or 1.0 for name, x in content["facts"]["covariate_means"].items()}
    added = {"input_means": means, "covariate_spreads": spreads, "combinations": []}
    facts = content["facts"] | added | {"goodness": None, "indicators": {}}
    return content | {"facts": facts, "checks": checks, "nesting": {}, "estimator": {}}
