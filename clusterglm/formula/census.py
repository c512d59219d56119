"""Counts of the training rows: how many were used, what was missing, and each level's size."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from clusterglm.data.rows import BLOCK_ROWS, Block
from clusterglm.data.sources import Data
from clusterglm.formula.expressions.expression import Expression
from clusterglm.formula.recipe import Recipe
from clusterglm.formula.variables import Factor

_SAMPLE_ROWS = 64


class Census(NamedTuple):
    """What one pass over the training rows counted. Partitions' counts add."""

    rows: int
    incomplete: int
    used: int
    missing: Counter[str]  # by variable
    undefined: Counter[str]  # of those, where the inputs were there: log of a negative number
    counts: dict[str, np.ndarray]  # used rows by level
    samples: dict[str, list[np.ndarray]]  # a few values of each covariate

    def without_empty_levels(self) -> Census:
        return self._replace(counts={key: n[n > 0] for key, n in self.counts.items()})


def take_census(recipe: Recipe, data: Data, block: Block, gaps: dict[str, np.ndarray]) -> Census:
    """`block` holds the used rows of `data`, and `gaps` marks where each variable is missing."""
    sizes = {key: len(v.levels) for key, v in recipe.variables.items() if isinstance(v, Factor)}
    covariates = {key: x for key, x in block.values.items() if key not in sizes and x.ndim == 1}
    step = block.size // _SAMPLE_ROWS + 1

    def count_levels(rows: Block) -> dict[str, np.ndarray]:
        return {key: np.bincount(rows.values[key], minlength=k) for key, k in sizes.items()}

    return Census(
        rows=len(data),
        incomplete=int(np.count_nonzero(np.any(list(gaps.values()), axis=0))),
        used=block.size,
        missing=Counter({name: int(np.count_nonzero(gap)) for name, gap in gaps.items()}),
        undefined=undefined_counts(recipe, data, gaps),
        counts=block.total(count_levels, max([2 * BLOCK_ROWS, *sizes.values()])),
        samples={key: [x[::step].copy()] for key, x in covariates.items()},
    )


def undefined_counts(recipe: Recipe, data: Data, gaps: dict[str, np.ndarray]) -> Counter[str]:
    """For each calculation, the rows where it is missing although its inputs are not."""
    counts: Counter[str] = Counter()
    for variable in (recipe.response, *recipe.variables.values(), *recipe.offsets):
        source = variable.source
        if variable.name in gaps and isinstance(source, Expression) and not source.column:
            inputs_missing = np.any([data[name].isna() for name in variable.columns], axis=0)
            counts[variable.name] = int(np.count_nonzero(gaps[variable.name] & ~inputs_missing))
    return +counts
