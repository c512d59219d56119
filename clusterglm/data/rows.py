"""Encoded rows, and the one way to compute with them: map blocks to sums and add the sums.

The same function serves rows in memory, where blocks are cache-sized slices spread over threads,
and Dask partitions, where only the sums travel.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterglm.threads import one_blas_thread, threaded_map

BLOCK_ROWS = 32_768
ENTRIES_AT_ONCE = 2**22  # in a working array that is taken a piece at a time
_RUN = 16
_LANES = 4  # fixed, so that sums are added in the same order on every machine


@dataclass(frozen=True)
class Block:
    """Rows as arrays: each variable's numbers or level codes, and what the likelihood needs."""

    size: int
    values: dict[str, np.ndarray]
    y: np.ndarray | None = None
    weights: np.ndarray | None = None  # for counts of events, prior weights times trials
    offset: np.ndarray | None = None
    trials: np.ndarray | None = None

    def __getitem__(self, rows: slice | np.ndarray) -> Block:
        """A slice of the rows, those at some positions, or those where a mask is true."""
        if isinstance(rows, slice):
            size = len(range(self.size)[rows])
        elif rows.dtype != bool:
            size = len(rows)
        elif (size := int(np.count_nonzero(rows))) < self.size // 4:
            rows = np.flatnonzero(rows)  # found once, rather than for each column
        parts = (self.y, self.weights, self.offset, self.trials)
        values = {name: column[rows] for name, column in self.values.items()}
        return Block(size, values, *(None if part is None else part[rows] for part in parts))

    @classmethod
    def concatenate(cls, blocks: Sequence[Block]) -> Block:
        """The rows of all `blocks`, which have the same variables."""
        values = {
            name: np.concatenate([x.values[name] for x in blocks]) for name in blocks[0].values
        }
        parts = zip(*((x.y, x.weights, x.offset, x.trials) for x in blocks), strict=True)
        joined = [None if part[0] is None else np.concatenate(part) for part in parts]
        return cls(sum(block.size for block in blocks), values, *joined)

    @property
    def response(self) -> np.ndarray:
        return np.asarray(self.y, dtype=float)

    @property
    def frequencies(self) -> np.ndarray:
        """The prior weights alone, without the trials."""
        weights = self.weigh(np.ones(self.size))
        return weights if self.trials is None else weights / np.maximum(self.trials, 1e-300)

    @property
    def exposures(self) -> np.ndarray:
        """Each row's weight times the exposure that its offset is the logarithm of."""
        return self.weigh(np.ones(self.size) if self.offset is None else np.exp(self.offset))

    def weigh(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else values * self.weights

    def without(self, excluded: np.ndarray) -> Block:
        """The same rows, some with weight zero."""
        return replace(self, weights=self.weigh(1.0 - excluded))

    def total[Result](self, function: Callable[[Block], Result], rows: int = BLOCK_ROWS) -> Result:
        """Add up `function` over blocks of about `rows` rows. See `add` for what adds."""
        if self.size <= rows:
            return function(self)
        lanes = 2 if self.size <= 4 * rows else _LANES  # large blocks have large sums to add
        count = -(-self.size // (rows * lanes)) * lanes
        edges = np.linspace(0, self.size, count + 1).astype(int).tolist()
        errors = np.geterr()

        def lane(starts: np.ndarray) -> Result:
            with np.errstate(**errors):
                return add_all(function(self[edges[i] : edges[i + 1]]) for i in starts)

        with threaded_map() as over_cores:
            return add_all(over_cores(lane, np.split(np.arange(count), lanes)))

    def each(self, function: Callable[[Block], np.ndarray], rows: int = BLOCK_ROWS) -> np.ndarray:
        """One result per row, computed a block at a time."""
        return np.concatenate(self.total(lambda block: [function(block)], rows))

    def then(self, function: Callable[[Block], Block]) -> Block:
        return function(self)

    def first(self, count: int) -> Block:
        return self[:count]

    def sample(self, count: int) -> Block:
        """About so many rows, in short runs from all over."""
        starts = np.linspace(0, max(self.size - _RUN, 0), min(count, self.size) // _RUN, dtype=int)
        return self[(starts[:, None] + np.arange(_RUN)).ravel()]


@dataclass(frozen=True)
class Partitions:
    """Dask partitions and the steps that turn each into rows. Every pass reads them afresh."""

    parts: Sequence[Any]
    steps: tuple[Callable[[Any], Any], ...]

    def then(self, function: Callable[[Any], Any]) -> Partitions:
        return Partitions(self.parts, (*self.steps, function))

    def first(self, count: int) -> Partitions:
        """At most so many rows, from one partition."""
        return Partitions(self.parts[:1], (*self.steps, operator.itemgetter(slice(count))))

    def sample(self, count: int) -> Block:
        """Rows in memory, from one partition."""
        one = Partitions(self.parts[:1], (*self.steps, operator.methodcaller("sample", count)))
        return one.total(lambda block: [block], 2 * count)[0]

    def total[Result](self, function: Callable[[Any], Result], rows: int = BLOCK_ROWS) -> Result:
        import dask

        steps, errors = self.steps, np.geterr()

        def work(part: Any) -> Result:
            # Dask has a thread for each core already.
            with np.errstate(**errors), one_blas_thread(), _reused_memory():
                for step in steps:
                    part = step(part)
                return part.total(function, rows) if isinstance(part, Block) else function(part)

        task = dask.delayed(work)
        sums = [task(part) for part in self.parts]
        while len(sums) > 1:
            sums = [dask.delayed(add_all)(sums[i : i + 8]) for i in range(0, len(sums), 8)]
        return sums[0].compute()


Rows = Block | Partitions


@contextlib.contextmanager
def _reused_memory() -> Iterator[None]:
    """Leave a gap in the heap for the blocks' working arrays.

    Dask's workers hand freed memory straight back to the system, and fetching it again for every
    array takes five times as long as the arithmetic. They cannot hand back a gap.
    """
    pieces = [np.empty(2**13) for _ in range(2**9)]
    del pieces[:-1]
    yield


def add(left: Any, right: Any) -> Any:
    """Numbers and arrays add and lists join; tuples and dicts do so entry by entry."""
    if type(left) is dict:  # a Counter adds by itself
        return {key: add(value, right[key]) for key, value in left.items()}
    if isinstance(left, tuple):
        return getattr(type(left), "_make", tuple)(map(add, left, right, strict=False))
    return None if left is None else left + right


def add_all[Result](items: Iterable[Result]) -> Result:
    return functools.reduce(add, items)
