"""How a factor's levels become columns.

Treatment coding is a choice of levels and needs no matrix, which is what lets a factor have
100,000 of them. Any other coding is patsy's matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Coding:
    """Either one indicator per `chosen` level, or the columns of `matrix`."""

    levels: Sequence[Any]
    chosen: np.ndarray | None = None
    matrix: np.ndarray | None = None
    matrix_suffixes: Sequence[str] = ()

    @property
    def width(self) -> int:
        return len(self.matrix_suffixes if self.chosen is None else self.chosen)

    @property
    def suffixes(self) -> Sequence[str]:
        if self.chosen is None:
            return self.matrix_suffixes
        prefix = "" if len(self.chosen) == len(self.levels) else "T."
        return [f"[{prefix}{self.levels[i]}]" for i in self.chosen.tolist()]

    def as_sparse(self) -> sparse.coo_array:
        """Levels by columns."""
        if self.chosen is None:
            return sparse.coo_array(self.matrix)
        entries = np.ones(self.width), (self.chosen, np.arange(self.width))
        return sparse.coo_array(entries, shape=(len(self.levels), self.width))


def treatment(levels: Sequence[Any], reference: int) -> tuple[Coding, Coding]:
    """The coding beside an intercept, and the coding with a column for every level."""
    every = np.arange(len(levels))
    return Coding(levels, every[every != reference]), Coding(levels, every)
