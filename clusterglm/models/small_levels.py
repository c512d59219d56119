"""Which levels and cells have so few rows that their sums would disclose the rows themselves.

A level's rows of the covariance hold its means of the other columns, so for a level of one row
they hold that row. A saved model keeps such a level's coefficient, and withholds the rest.
"""

import math
from typing import Any

import numpy as np

from clusterglm.data import Block
from clusterglm.design.columns import Part
from clusterglm.design.layout import Layout
from clusterglm.formula import Design
from clusterglm.inference.estimators import CLUSTERS
from clusterglm.models.model import Model
from clusterglm.storage import MIN_SAVED_ROWS

MIN_AGGREGATED_SIZE = 10  # the mean count or weight of a row of an aggregated table


def estimates_are_cell_means(model: Model) -> bool:
    """Whether the predictions are themselves each cell's mean, so that nothing can be withheld."""
    design = model.design
    if design.numerics or model.recipe.formula.random or model.estimator.is_robust:
        return False
    names = tuple(design.factors)
    if any(set(term) == set(names) for term in design.cell_terms):
        return True
    return _count_cells(model, design) == model.coefficients.rank  # nested


def is_aggregated_table(model: Model, design: Design) -> bool:
    """Whether the rows are cells of a rating or contingency table, rather than individuals.

    `design` includes the random factors. One whose levels mostly have one row may be an ID.
    """
    sample, family, census = model.sample, model.family, model.training("Saving").census
    if not design.factors or not set(design.numerics) <= set(sample.indicators):
        return False
    if any(np.median(census.counts[name]) < 2 for name in design.factors):
        return False
    totals = sample.cells(next(iter(design.factors)))
    sizes = totals.total if family.is_for_counts and not family.is_binomial else totals.weight
    is_large = sizes.sum() >= MIN_AGGREGATED_SIZE * census.used
    return bool(is_large) and _count_cells(model, design) == census.used


def _count_cells(model: Model, design: Design) -> int | None:
    """Return how many combinations of the factors and 0/1 covariates have rows, if countable."""
    sizes = design.level_counts(tuple(design.factors)) | dict.fromkeys(design.numerics, 2)
    if not sizes or math.prod(sizes.values()) > 2**62:
        return None
    return len(model.sample.count_combinations(tuple(sizes)).size)


def find_small_levels(model: Model, name: str) -> np.ndarray:
    """Return a mask of a factor's levels. In a random factor a row of many trials counts once."""
    sizes = model.sample.cells(name).n
    if any(term.group == name for term in model.recipe.formula.random):
        sizes = np.minimum(sizes, model.training("Saving").census.counts[name])
    return sizes < MIN_SAVED_ROWS


def has_small_variance_units(model: Model) -> bool:
    """Whether the covariance estimator has sums for a cluster or cell of too few rows."""
    if model.method.cluster:
        rows = model.training("Saving").rows
        count = 1 + max(rows.total(lambda block: [int(block.values[CLUSTERS].max(initial=0))]))
        sizes = rows.total(lambda block: np.bincount(block.values[CLUSTERS], minlength=count))
    elif model.estimator.name == "welch":
        sizes = model.sample.count_combinations(tuple(model.design.factors)).size
    else:
        return False
    return bool(np.any((sizes > 0) & (sizes < MIN_SAVED_ROWS)))


def find_withheld_columns(model: Model) -> np.ndarray:
    """Return a mask of the coefficients whose covariance is not saved.

    It covers every direction that moves the fitted values of one small cell alone. A function with
    no weight on the mask is then independent of where that cell's rows lie.
    """
    design = model.design
    mask = np.zeros(design.width, bool)
    # The covariance of an unweighted analysis of variance holds counts alone. It locates a single
    # row in the other factors, and so gives its outcome, but of two rows it gives only the sum.
    is_anova = model.family.is_linear and not (design.numerics or model.recipe.weights)
    has_only_counts = is_anova and not (model.estimator.is_robust or model.recipe.formula.random)
    min_count = 2 if has_only_counts else MIN_SAVED_ROWS
    for part in design.parts:
        if names := design.factors_of(part):
            codes, counts = model.sample.count_combinations(names)
            if (is_small := counts < min_count).any():
                mask |= _find_cell_columns(model, part, codes[:, is_small])
    for name, (counts, *_) in model.sample.indicators.items():
        if name in design.numerics and counts.min() < MIN_SAVED_ROWS:
            for part, span in design.spans.items():
                # The rows with 0 are a reference level, which has no column of its own.
                is_margin = counts[0] < MIN_SAVED_ROWS and not design.numerics_of(part)
                mask[span] |= name in part.variables or is_margin
    if (null_space := model.coefficients.null_space) is not None:
        # The direction of an aliased column lies in the columns that it is collinear with.
        is_involved = (mask & model.coefficients.aliased) @ abs(null_space) > 0
        mask |= abs(null_space) @ is_involved > 0
    if mask.any() and (shared := model.estimator.covariance.shared):
        mask |= shared.rough_variances() != 0  # it lists the pairs of two crossed factors' levels
    return mask


def _find_cell_columns(model: Model, part: Part, codes: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that span the cells `codes` (factors × cells) within `part`."""
    design, cell_count = model.design, codes.shape[1]
    names, mask = design.factors_of(part), np.zeros(design.width, bool)
    if design.is_plain(part):
        values: dict[str, Any] = {name: np.zeros(cell_count, np.intp) for name in design.factors}
        for name, numeric in design.numerics.items():
            values[name] = np.ones(
                cell_count if numeric.width == 1 else (cell_count, numeric.width)
            )
        block = Block(cell_count, values | dict(zip(names, codes, strict=True)))
        own_columns = abs(Layout(design).matrix(block)[:, design.spans[part]])
        if np.all(own_columns.sum(axis=1) > 0):
            mask[design.spans[part]] = own_columns.sum(axis=0) > 0
            return mask
    # A reference cell, or one under another coding, is a combination of the term and its margins.
    numerics = set(design.numerics_of(part))
    siblings = [other for other in design.parts if set(design.numerics_of(other)) == numerics]
    is_self_contained = all(
        set(design.factors_of(other)) <= set(names) for other in siblings if other.full
    )
    for other in siblings:
        if set(design.factors_of(other)) <= set(names) or not is_self_contained:
            mask[design.spans[other]] = True
    return mask
