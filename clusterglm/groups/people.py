"""The people that a model's rows stand for, so that a table and its people learn alike.

Trials count people, and so do the weights that `Outcomes.counts_people` accepts. Any other weight
is a precision, and its row is one observation.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from clusterglm.data import Block
from clusterglm.data.row_order import find_canonical_order
from clusterglm.families import Family
from clusterglm.inference.outcomes import outcomes_of

# More people than this are dealt by chance alone, which is even to a fraction of a per cent.
MOST_DEALT = 1_000_000


@dataclass(frozen=True, eq=False)
class People:
    """Sets of people who are alike: each set's row, response, number, and weight in all.

    Sets are `divisible` if the rows count people, rather than being one observation each.
    """

    rows: np.ndarray
    y: np.ndarray
    counts: np.ndarray
    weights: np.ndarray
    divisible: bool = False

    @classmethod
    def of(cls, block: Block, family: Family) -> Self:
        """The people in complete rows. A row of events and non-events makes two sets."""
        y, counts = block.response, head_counts(block, family)
        weights = np.ones(block.size) if block.weights is None else np.asarray(block.weights, float)
        if counts is None:
            return cls(np.arange(block.size), y, np.ones(block.size, np.int64), weights)
        if not family.is_binomial:
            return cls(np.arange(block.size), y, counts, weights, True)
        events = np.rint(y * counts).astype(np.int64)
        by_outcome = np.column_stack([counts - events, events])
        rows, outcome = np.nonzero(by_outcome)
        number = by_outcome[rows, outcome]
        return cls(rows, outcome.astype(float), number, number * (weights / counts)[rows], True)

    @property
    def unit_weights(self) -> np.ndarray:
        """The weight of one person of each set."""
        return self.weights / self.counts

    def sort(self, keys: Iterable[np.ndarray | None], block: Block) -> Self:
        """Return the sets in the canonical order of `keys`, and then of their counts.

        Remaining ties are broken by the outcomes of their rows in `block`.
        """
        row_keys = (key[self.rows] for key in (block.y, block.weights) if key is not None)
        order = find_canonical_order(itertools.chain(keys, [self.counts], row_keys), len(self.rows))
        arrays = {name: getattr(self, name)[order] for name in ("rows", "y", "counts", "weights")}
        return replace(self, **arrays)

    def some(self, sets: np.ndarray, counts: np.ndarray) -> Self:
        """`counts` people from each of the `sets`."""
        weights = self.unit_weights[sets] * counts
        return replace(self, rows=self.rows[sets], y=self.y[sets], counts=counts, weights=weights)


def head_counts(block: Block, family: Family) -> np.ndarray | None:
    """How many people each row stands for, 0 if that is missing; None if each is one."""
    y = np.nan_to_num(block.response)
    for given in (x for x in (block.weights, block.trials) if x is not None):
        counts = np.nan_to_num(given)
        outcomes = outcomes_of(Block(block.size, {}, y, counts), family)
        is_share = not family.is_binomial or 0 <= y.min(initial=0) <= y.max(initial=0) <= 1
        if outcomes.counts_people(family) and is_share and outcomes.weight < 2**53:
            return None if (counts == 1).all() else counts.astype(np.int64)
    return None


def deal(
    counts: np.ndarray, hands: int, rng: np.random.Generator, strata: np.ndarray | None = None
) -> sparse.coo_array:
    """Sets × hands: the people of each set in each hand.

    All are shuffled, sorted by their `strata`, and dealt in turn. A set is not shared out evenly,
    since the hands would then be copies of each other.
    """
    strata = np.zeros(len(counts), np.intp) if strata is None else strata
    sizes = np.bincount(strata, counts)
    is_crowd = sizes.sum() > max(MOST_DEALT, len(counts))
    by_chance = is_crowd & (sizes > MOST_DEALT / len(sizes))[strata]
    owners = np.repeat(np.arange(len(counts)), np.where(by_chance, 0, counts))
    turns = rng.permutation(len(owners))
    if len(sizes) > 1:
        turns[np.lexsort([turns, strata[owners]])] = np.arange(len(owners))
    shares = sparse.coo_array((np.ones_like(owners), (owners, turns % hands)), (len(counts), hands))
    if is_crowd:
        shares += sparse.coo_array(rng.multinomial(counts * by_chance, np.full(hands, 1 / hands)))
    return shares.tocsr().tocoo()  # which adds up the people of a set and hand


def size_in_words(people: int, rows: int) -> str:
    """``12 rows``, or ``300 observations in 12 rows``."""
    return f"{people:,} observations in " * bool(people != rows) + f"{rows:,} rows"
