"""A column that is text only because its numbers were never read, or a few words are among them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from clusterglm.data.numerals import resembles_number
from clusterglm.errors import listing

MOST_NUMBERED_LEVELS = 11  # a scale from 0 to 10, with its "don't know", is a plausible factor


class NumbersAsText(NamedTuple):
    description: str
    is_quantity_with_words: bool

    @classmethod
    def find(cls, name: str, levels: Sequence[Any], column: pd.Series) -> Self | None:
        """None unless over two thirds of the levels are numbers."""
        words = []
        for level in levels:
            if not resembles_number(str(level)):
                words.append(level)
            if len(words) * 3 >= len(levels):
                return None
        if not any(isinstance(level, str) for level in levels):
            return None
        cause = "as text"
        if words:
            rows = np.flatnonzero(column.isin(words[:1]))
            place = f" (first in row {rows[0] + 1:,} of the data)" if len(rows) else ""
            cause = f"and also {listing(words[:1])}{place}"
            cause += f", and {listing(words[1:], 2)}" if words[1:] else ""
        examples = listing([x for x in levels[: len(words) + 3] if x not in words][:3])
        return cls(
            f"{name} holds numbers, such as {examples}, {cause}",
            bool(words) and len(levels) - len(words) > MOST_NUMBERED_LEVELS,
        )
