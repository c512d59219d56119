"""Dealing rows into folds. Where a row counts several people, it is they who are dealt."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterglm.arguments import generator
from clusterglm.data import Block, Data
from clusterglm.data.row_order import find_canonical_order, read_sort_keys
from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family
from clusterglm.formula import Training, column_factor
from clusterglm.groups.people import People, deal
from clusterglm.inference.outcomes import survey

_COUNT, _EVENT = "share.of.count", "is.event"


@dataclass(frozen=True)
class Units:
    """What is held out: rows of `source`, or the parts of them that fall in one fold.

    Parts have a count of their own, and for a binomial an outcome, under these columns' names.
    """

    source: Data
    rows: np.ndarray
    fold: np.ndarray  # −1 for none
    outcomes: Block
    are_people: bool
    weights_column: str | None = None
    response_column: str | None = None
    replaced: tuple[str, ...] = ()  # the columns that the parts' own outcome stands in for
    names: Sequence[Any] = ()  # of the folds, if a column gave them

    def fold_name(self, fold: int) -> Any:
        return self.names[fold] if self.names else int(fold) + 1

    def counts(self, chosen: np.ndarray) -> np.ndarray | None:
        """The people in each of these units, if they count any."""
        weights = self.outcomes.weights
        return (
            np.rint(weights[chosen]).astype(np.int64)
            if self.are_people and weights is not None
            else None
        )

    def data(self, chosen: np.ndarray) -> Data:
        data, outcomes = self.source.take(self.rows[chosen]), self.outcomes[chosen]
        if self.weights_column:
            data.attach(self.weights_column, outcomes.weights)
        if self.response_column:
            data.attach(self.response_column, outcomes.y)
        for name in self.replaced:  # an attached column is no part of a dot
            data.attach(name, data[name])
        return data


def held_out_units(
    whole: Training, family: Family, folds: Any, seed: int, columns: Iterable[str]
) -> Units:
    """Return the units in canonical order. `columns` are those that any of the models reads."""
    source, outcomes = whole.source, whole.rows
    assert isinstance(source, Data) and isinstance(outcomes, Block)
    usable = np.arange(len(source)) if whole.used is None else np.flatnonzero(whole.used)
    are_people = survey(outcomes, family, whole.recipe.response.name).counts_people(family)
    if isinstance(folds, str) or np.ndim(folds):
        factor = column_factor("(folds)", folds, source)
        fold = factor.encode(source)[usable].astype(int)
        if len(np.unique(fold[fold >= 0])) < 2:
            raise ClusterGLMError("The folds' column has a single value. Give at least two folds.")
        keys = [fold, outcomes.y, outcomes.weights]
        column_keys = read_sort_keys(source, sorted(columns), usable)
        order = find_canonical_order(itertools.chain(keys, column_keys), len(usable))
        rows, fold, outcomes = usable[order], fold[order], outcomes[order]
        return Units(source, rows, fold, outcomes, are_people, names=factor.levels)
    people = sort_people(outcomes, family, source, usable, columns)
    people, fold = deal_folds(people, family, folds, seed)
    if not people.divisible:
        return Units(source, usable[people.rows], fold, outcomes[people.rows], are_people)
    rows, outcomes = usable[people.rows], Block(len(fold), {}, people.y, people.weights)
    if not family.is_binomial:
        return Units(source, rows, fold, outcomes, are_people, _COUNT)
    replaced = whole.recipe.response.columns
    return Units(source, rows, fold, outcomes, are_people, _COUNT, _EVENT, replaced)


def sort_people(
    block: Block, family: Family, data: Data, indices: np.ndarray, columns: Iterable[str]
) -> People:
    """Return the people of `block` sorted by response, `columns` in alphabetical order, and weight.

    `indices` locates the rows of `block` in `data`.
    """
    people = People.of(block, family)
    column_keys = read_sort_keys(data, sorted(columns), indices[people.rows])
    return people.sort(itertools.chain([people.y], column_keys, [people.unit_weights]), block)


def deal_folds(
    people: People, family: Family, folds: Any, seed: int, groups: np.ndarray | None = None
) -> tuple[People, np.ndarray]:
    """The sorted `people` split among equal folds, and the fold of each part.

    Events and the rows' `groups` are spread evenly, which keeps a rare one in every training set.
    """
    if not (isinstance(folds, int | np.integer) and 2 <= folds <= people.counts.sum()):
        raise ClusterGLMError(
            f"folds={folds!r} must be a column, or a whole number from 2 to the "
            f"{people.counts.sum():,} usable rows."
        )
    outcome = family.has_zeros * ((people.y > 0).astype(np.intp) + (people.y >= 1))
    strata = outcome if groups is None else 3 * groups[people.rows].astype(np.intp) + outcome
    shares = deal(people.counts, int(folds), generator(seed), strata)
    return people.some(shares.row, shares.data), shares.col.astype(np.intp)
