"""A tree inside a model: it grows on a random half of the people, and the model gets the rest.

The half depends on the people and the seed, not on how they are ordered or gathered into rows.
"""

import itertools
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from clusterglm import arguments
from clusterglm.data import Block
from clusterglm.data.row_order import (
    find_canonical_order,
    mark_run_starts,
    rank_values,
    read_sort_keys,
)
from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family
from clusterglm.formula import Response
from clusterglm.groups import trees
from clusterglm.groups.averages import group_sizes, some
from clusterglm.groups.learning import LearningRows
from clusterglm.groups.people import People, deal
from clusterglm.groups.targets import target_of

FEWEST_CLUSTERS = 4


@dataclass(eq=False)
class ModelRows:
    """What a model knows of its rows before it has terms. `block` has every row of the data.

    `known` marks those with a response, offset and positive weight. `clusters` are the codes of a
    clustered covariance. The first tree draws the half, and any other grows on the same.
    """

    response: Response
    family: Family
    block: Block
    known: np.ndarray
    clusters: np.ndarray | None = None
    reserved: tuple[str, ...] = ()  # the columns of the weights, offsets and clusters
    columns: tuple[str, ...] = ()  # those that the formula's terms read
    _halves: tuple[People, np.ndarray] | None = field(default=None, init=False)

    def grow(self, whole: LearningRows, seed: int, **options: float) -> trees.Tree:
        """The tree of the half that is held back from the model."""
        place = np.full(self.block.size, -1)  # of each data row among the sample's
        place[whole.indices] = np.arange(len(whole.indices))
        if self._halves is None:
            self._halves = self._draw(whole, seed)
        everyone, taken = self._halves
        sets = np.flatnonzero((taken > 0) & (place[everyone.rows] >= 0))
        if not len(sets):
            raise ClusterGLMError("No row has the inputs of both trees. Fill them, or use one.")
        people = everyone.some(sets, taken[sets])
        offset = None if self.block.offset is None else self.block.offset[people.rows]
        target, meaning = target_of(people, offset, self.family)

        counts = group_sizes(people.rows, self.block.size, people.counts)
        used, counted = (
            np.flatnonzero(counts),
            bool(np.bincount(everyone.rows, everyone.counts).max() > 1),
        )
        what = f"{everyone.counts.sum():,} {'observations' if counted else 'complete rows'}"
        what = what if self.clusters is None else f"clusters of the {what}"
        note = f"Grown on a random half of the {what}; the model is fitted on the rest."
        values = whole.values[place[used]]
        half = replace(
            whole,
            indices=used,
            values=values,
            counts=counts[used] if counted else None,
            notes=[*whole.notes, note, *filter(None, [meaning])],
            response_columns=self.response.columns,
        )
        values = whole.values[place[people.rows]]
        return trees.grow(half, self.response.name, values, target, **options)  # type: ignore[arg-type]

    def remainder(self) -> tuple[Block, np.ndarray]:
        """Every row's outcome without the trees' people, and a mask of the rows left with none."""
        assert self._halves
        (everyone, taken), block = self._halves, self.block
        left = everyone.some(np.arange(len(taken)), everyone.counts - taken)
        counts = group_sizes(left.rows, block.size, left.counts)
        touched = group_sizes(left.rows, block.size, taken) > 0
        if (shared := touched & (counts > 0)).any():
            weights, totals = (
                np.bincount(left.rows, x, block.size) for x in (left.weights, left.weights * left.y)
            )
            y = block.response.copy()
            if self.family.is_binomial:
                y[shared] = totals[shared] / weights[shared]
            left_weights, trials = (
                None if old is None else np.where(shared, new, old)
                for new, old in ((weights, block.weights), (counts, block.trials))
            )
            block = replace(block, y=y, weights=left_weights, trials=trials)
        return block, touched & ~shared

    def _draw(self, whole: LearningRows, seed: int) -> tuple[People, np.ndarray]:
        """Return the sets of people in canonical order, and how many of each go to the tree.

        People who are not independent stay together.
        """
        block = self.block[whole.indices]
        people = People.of(block, self.family)
        row_keys = [*whole.list_input_keys(), block.offset]

        def read_other_keys(rows: np.ndarray) -> Iterator[np.ndarray]:
            return read_sort_keys(whole.data, self.columns, whole.indices[rows])

        # The model's other columns come last, so that they do not change the tree.
        tree_keys = [*(some(key, people.rows) for key in row_keys), people.y, people.unit_weights]
        people = people.sort(itertools.chain(tree_keys, read_other_keys(people.rows)), block)
        rng = _create_rng(seed, people)
        if self.clusters is not None:
            labels, units = np.unique(self.clusters[whole.indices], return_inverse=True)
            if len(labels) < FEWEST_CLUSTERS:
                raise ClusterGLMError(
                    f"With clustered errors, tree() grows on half of the clusters, so it needs "
                    f"{FEWEST_CLUSTERS} or more, not {len(labels)}. Grow it on other data."
                )
            taken = people.counts * _half(np.ones(len(labels), np.int64), rng)[units[people.rows]]
        elif people.divisible and not self.family.known_dispersion:
            # Under a quasi family, the people in a row share whatever makes it overdispersed.
            other_keys = read_other_keys(np.arange(block.size))
            keys = itertools.chain(row_keys, [block.y, block.weights], other_keys)
            order = find_canonical_order(keys, block.size)
            is_taken = np.empty(block.size, np.int64)
            is_taken[order] = _half(np.ones(block.size, np.int64), rng)
            taken = people.counts * is_taken[people.rows]
        else:
            taken = _half(people.counts, rng)
        return replace(people, rows=whole.indices[people.rows]), taken


def _create_rng(seed: int, people: People) -> np.random.Generator:
    """Return a generator of `seed` and of the ranks of the responses of the sorted `people`.

    With `seed` alone, the same order statistics of the response would go to the tree in every
    sample from one design, and the level of the model's tests would depend on the seed.
    """
    starts = np.flatnonzero(mark_run_starts([people.y]))
    runs = np.array(
        [rank_values(people.y[starts])[0], np.add.reduceat(people.counts, starts)], "<i8"
    )
    return np.random.default_rng(
        [arguments.whole("seed", seed, least=0), zlib.crc32(runs.tobytes())]
    )


def _half(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return deal(counts, 2, rng).toarray()[:, int(counts.sum() > 1)]
