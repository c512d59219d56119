"""Finding the factors, columns and levels that a user names, or saying what there is instead."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from clusterglm.data.matching import place_of, places_of
from clusterglm.errors import ClusterGLMError, listing, suggestion
from clusterglm.formula import Factor, Recipe
from clusterglm.formula.expressions.expression import Expression


class Cell(tuple):
    """One level of each of several factors."""

    def __str__(self) -> str:
        return ":".join(map(str, self))


def focus_called(recipe: Recipe, names: Any, at: Mapping[str, Any]) -> list[str]:
    """The axes whose levels, or whose values in at=, are the groups."""
    several = names if isinstance(names, list | tuple) else [names]
    return [_axis_in_focus(recipe, name, at) for name in several]


def _axis_in_focus(recipe: Recipe, name: Any, at: Mapping[str, Any]) -> str:
    """A factor goes by its column, its text in the formula, or the one column it is made from."""
    if not isinstance(name, str | None):
        raise ClusterGLMError(
            f"factor= is a column's name, not a {type(name).__name__}. Put it in quotes."
        )
    factors = list(recipe.design.factors.values())
    titles = list(dict.fromkeys(factor.title for factor in factors))
    if name is None and len(titles) == 1:
        return titles[0]
    matches = [factor.title for factor in factors if name in (factor.title, factor.name)]
    matches += [str(name)] if name in at else []
    matches += [factor.title for factor in factors if factor.columns == (name,)]
    if matches:
        return matches[0]
    if name in recipe.columns:
        raise ClusterGLMError(
            f"{name} is not a factor in the model. Give the values to compare, as in "
            f"at={{{name!r}: [2, 1]}}, or write C({name}) in the formula."
        )
    titles += [recipe.random_term(i)[1].title for i in range(len(recipe.formula.random)) if name]
    if not titles:
        raise ClusterGLMError(
            "The model has no factor, so there are no groups to report. Write "
            f"C({name or 'column'}) in the formula."
        )
    if name is None:
        raise ClusterGLMError(
            f"The model has the factors {listing(titles)}. Say which, as in factor={titles[0]!r}."
        )
    raise ClusterGLMError(
        f"The model has no factor {name!r}. {suggestion(name, dict.fromkeys(titles))}"
    )


def axis_called(recipe: Recipe, name: str, argument: str) -> str:
    """The grid's name for a factor or a data column given in by= or at=."""
    axes: dict[str, str] = {}
    for variable in (*recipe.offsets, *recipe.design.variables.values()):
        if isinstance(variable.source, Expression):
            axes |= {column: column for column in variable.columns}
        if isinstance(variable, Factor):
            axes |= dict.fromkeys([variable.name, variable.title], variable.title)
    if not isinstance(name, str) or name not in axes:
        choices = suggestion(name, dict.fromkeys(axes.values()))
        raise ClusterGLMError(f"{argument}= names {name!r}, which is not in the model. {choices}")
    return axes[name]


def covariate_called(recipe: Recipe, name: Any, numeric: Collection[str]) -> str:
    """A data column that the model has a slope in."""
    columns = [c for v in recipe.design.numerics.values() for c in v.columns if c in numeric]
    if not isinstance(name, str) or name not in columns:
        choices = suggestion(name, dict.fromkeys(columns))
        raise ClusterGLMError(
            f"A slope is in a covariate's column, and {name!r} is none. {choices}"
        )
    return name


def position(name: str, labels: Sequence[Any], label: Any) -> int:
    """Where a label is. Its text will do: "2" finds the level 2, and "a:2" the cell ("a", 2)."""
    if not isinstance(labels[0], Cell):
        return place_of(name, labels, label)
    if isinstance(label, tuple | list) and len(label) == len(labels[0]):
        levels = [list(dict.fromkeys(each)) for each in zip(*labels, strict=True)]
        label = Cell(own[place_of(name, own, x)] for own, x in zip(levels, label, strict=True))
    return place_of(name, list(map(str, labels)), str(label))


def find_positions(name: str, labels: Sequence[Any], requested: Sequence[Any]) -> list[int]:
    """As `position` for each of `requested`, in one pass over `labels`."""
    indexes = _match_labels(requested, labels)
    return [
        index if index >= 0 else position(name, labels, label)
        for label, index in zip(requested, indexes, strict=True)
    ]


def find_cells(
    axes: Sequence[Sequence[Any]], labels: Sequence[Any]
) -> list[tuple[int, ...]] | None:
    """Return each label's indexes along `axes`, without enumerating the axes' combinations.

    A label that is ambiguous text contributes every cell that it could name. Returns None if some
    label names no cell.
    """
    if len(axes) == 1:
        indexes = _match_labels(labels, axes[0])
        return None if -1 in indexes else [(index,) for index in indexes]

    cells: list[tuple[int, ...]] = []
    if sequences := [label for label in labels if isinstance(label, tuple | list)]:
        if any(len(label) != len(axes) for label in sequences):
            return None
        by_axis = [_match_labels([x[i] for x in sequences], axis) for i, axis in enumerate(axes)]
        cells += zip(*by_axis, strict=True)
        if any(-1 in cell for cell in cells):
            return None
    lookups = [{str(level): index for index, level in enumerate(axis)} for axis in axes]
    for label in labels:
        if not isinstance(label, tuple | list):
            if not (matches := list(_parse_cell(str(label), lookups))):
                return None
            cells += matches
    return cells


def _parse_cell(text: str, lookups: Sequence[Mapping[str, int]]) -> Iterator[tuple[int, ...]]:
    """Yield the cells that `text` spells as "a:b". A level may itself contain a colon."""
    first, *others = lookups
    if not others:
        if text in first:
            yield (first[text],)
        return
    for level in itertools.accumulate(text.split(":")[:-1], "{}:{}".format):
        if level in first:
            for indexes in _parse_cell(text[len(level) + 1 :], others):
                yield (first[level], *indexes)


def _match_labels(labels: Sequence[Any], levels: Sequence[Any]) -> list[int]:
    """Return each label's index in `levels`, or −1."""
    return places_of([x if pd.api.types.is_hashable(x) else object() for x in labels], levels)
