"""`lump(f, min_rows=)`: rare levels become one level, which new labels then join too."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data.levels import as_levels, in_order, is_number, label_codes
from clusterglm.data.matching import places_of
from clusterglm.data.sources import Data, Source
from clusterglm.formula.expressions.values import AsFactor, Miscalculation, levels_in, plain

# How many people each row stands for; None if the rows' weights are no counts of people.
People = Callable[[Data], np.ndarray | None]


def label_sizes(
    source: Source, labels_in: Callable[[Data], Any], people: People | None
) -> Counter[Any]:
    """Each label's people if every partition counts them, and otherwise its rows."""

    def count(data: Data) -> tuple[Counter[Any], Counter[Any], int]:
        codes, labels, _ = label_codes(plain(labels_in(data)))
        weights = people(data) if people else None
        rows, weighted = Counter[Any](), Counter[Any]()
        for sizes, each in ((rows, None), (weighted, weights)):
            found = np.bincount(codes.astype(np.intp) + 1, each, len(labels) + 1)[1:]
            sizes.update(dict(zip(labels, found.tolist(), strict=True)))
        return +rows, +weighted, int(weights is None)

    rows, weighted, uncounted = source.total(count)
    return rows if uncounted else weighted


def learn(sizes: Counter[Any], min_rows: Any = None, other_level: str = "Other") -> dict[str, Any]:
    if not (is_number(min_rows) and min_rows >= 1):
        raise Miscalculation("it needs min_rows=, the size from which a level is kept")
    kept = in_order(as_levels([label for label, size in sizes.items() if size >= min_rows]))
    has_other = min(sizes.values(), default=0) < min_rows or other_level in kept
    kept = [label for label in kept if label != other_level]
    return {"kept": kept, "other": str(other_level) if has_other else None}


def apply(x: Any, state: dict[str, Any]) -> AsFactor:
    """If no level was rare, nothing is known of a new label, and it is missing."""
    kept, other = state["kept"], [] if state["other"] is None else [state["other"]]
    codes, labels, _ = label_codes(plain(x))
    table = np.array([*places_of(labels, kept, len(kept) if other else -1), -1])

    def arrange(_: list[Any]) -> list[Any]:
        places = dict.fromkeys(places_of(levels_in(x), kept))
        return [kept[place] for place in places if place >= 0] + other

    levels = pd.Index(kept + other, object, tupleize_cols=False)
    return AsFactor(pd.Categorical.from_codes(table[codes], levels), arrange)
