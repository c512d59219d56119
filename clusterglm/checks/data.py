"""Checks on the training rows that need no fit: missing values, levels, and IDs used as numbers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from clusterglm.checks.finding import Finding
from clusterglm.data import Block, Data
from clusterglm.data.identifiers import are_numbered_labels, has_label_name
from clusterglm.errors import listing
from clusterglm.formula import Factor, Numeric, Recipe, Training
from clusterglm.formula.variables import numbers_as_text

SPARSE_ROWS = 3


def data_findings(
    training: Training, sizes: dict[str, np.ndarray] | None = None, unit: str = "rows"
) -> Iterator[Finding]:
    """`sizes` say how many of `unit`, such as rows or events, each level's estimate rests on."""
    yield from _dropped_rows(training)
    yield from _find_leakage(training)
    formula = training.recipe.formula
    for name, variable in training.recipe.design.variables.items():
        if isinstance(variable, Factor):
            yield from _thin_levels(variable, (sizes or training.census.counts)[name], unit)
            yield from _suspect_levels(variable, training.source.sample)
            continue
        yield from _numeric_labels(variable, training)
        if name in formula.powered:
            yield Finding(
                "bare_power",
                f"In a formula ^ crosses terms, so {name}^2 is just {name}, and was fitted as "
                f"that. For the square, write I({name}^2).",
                variable=name,
            )


def _find_leakage(training: Training) -> Iterator[Finding]:
    for name in training.recipe.leaked_factors:
        yield Finding(
            "leakage",
            f"Leakage: {name} was learned from the response of rows that this model uses, so its "
            "groups would differ even in pure noise. The estimates overstate those differences, "
            f"and no test of them is valid. Learn {name} on other rows, or write tree(...) in "
            "the formula, which splits the rows. cross_validate learns it again in "
            "each fold.",
            variable=name,
        )


def _dropped_rows(training: Training) -> Iterator[Finding]:
    census, missing = training.census, training.census.missing.copy()
    held_back = training.held_back
    for name, factor in training.recipe.design.factors.items():
        is_tree_term = dict(training.recipe.formula.calls).get(name, "").startswith("tree(")
        if is_tree_term:
            grown = getattr(factor.source, "grown_on", 0)
            missing[name] -= held_back
            yield Finding(
                "split_rows",
                f"The tree behind {name} was grown on a random {grown:,} rows and the model was "
                "fitted on the others, so that its tests are honest.",
                warns=False,
            )
    if census.incomplete > held_back:
        causes = ", ".join(f"{name}: {count:,}" for name, count in (+missing).most_common(6))
        message = (
            f"{census.incomplete - held_back:,} of {census.rows:,} rows were dropped for missing "
            f"values ({causes})."
        )
        for name, count in census.undefined.items():
            message += (
                f" {name} is undefined for {count:,} row(s) whose inputs are not missing; "
                "check their range."
            )
        yield Finding("dropped_rows", message, warns=bool(census.undefined))


def redact_empty_levels(message: str, recipe: Recipe) -> str:
    """Return a finding's `message` with a count in place of the labels that were not fitted."""
    for factor in recipe.variables.values():
        if isinstance(factor, Factor) and (empty := factor.empty):
            message = message.replace(
                f"no usable rows for {listing(empty)},",
                f"no usable rows for {len(empty):,} level(s), whose labels are not saved,",
            )
    return message


def _thin_levels(factor: Factor, sizes: np.ndarray, unit: str) -> Iterator[Finding]:
    if empty := factor.empty:
        yield Finding(
            "empty_level",
            f"{factor.title} has no usable rows for {listing(empty)}, so nothing can be estimated "
            "or predicted there. The other levels are unaffected. Remove unused categories, or "
            "collect data for them.",
            variable=factor.name,
        )
    if sizes.min() < SPARSE_ROWS:
        few = [factor.levels[i] for i in np.flatnonzero(sizes < SPARSE_ROWS).tolist()]
        yield Finding(
            "sparse_level",
            f"{factor.title} has fewer than {SPARSE_ROWS} {unit} for {listing(few)}, so those "
            f"estimates rest on very little. Merge levels, or pool them with (1 | {factor.title}).",
            variable=factor.name,
            warns=False,
        )


def _suspect_levels(factor: Factor, data: Data) -> Iterator[Finding]:
    if factor.column is None or set(map(type, factor.levels)) <= {int, float, bool}:
        return
    folded = [" ".join(str(level).casefold().split()) for level in factor.levels]
    if len(set(folded)) < len(folded) or "" in folded:
        twins = pd.Series(factor.levels, folded, dtype=object).sort_index(kind="stable")
        twins = twins[twins.index.duplicated(keep=False) | (twins.index == "")]
        yield Finding(
            "suspect_levels",
            f"{factor.title} has labels that are blank or differ only in case, spaces or type: "
            f"{listing(twins, 8)}. Each was fitted as a level of its own. If that is not meant, "
            "clean them, as with .str.strip().str.lower().",
            variable=factor.name,
        )
    if found := numbers_as_text(factor, data):
        yield Finding(
            "suspect_levels",
            f"{found.description}, so it was fitted as a factor with {len(factor.levels):,} "
            f"levels. Convert it to numbers, or write C({factor.name}) if labels are meant.",
            variable=factor.name,
        )


def _numeric_labels(variable: Numeric, training: Training) -> Iterator[Finding]:
    column = variable.source.column
    if not has_label_name(column or ""):
        return

    def telling_values(block: Block) -> list[float]:
        distinct = pd.unique(block.values[variable.name])
        return [*distinct[:3], *distinct[distinct % 1 != 0][:1]]

    if are_numbered_labels(column or "", training.rows.total(telling_values)):
        yield Finding(
            "numeric_labels",
            f"{column} looks like labels but was fitted as a number, which forces its groups onto "
            f"a straight line. For one effect per group, write C({variable.name}).",
            variable=variable.name,
        )
