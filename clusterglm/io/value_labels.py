"""Numbers with value labels, as Stata and SPSS keep their categories."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.errors import listing, warn
from clusterglm.io.cells import format_cell
from clusterglm.io.column_types import MAX_SCALE_LENGTH


def with_labels(codes: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """A factor with its levels in the order of their codes, or the codes if none has a label.

    Examples
    --------
    >>> with_labels(pd.Series([2, 1, 3]), {1: "low", 2: "high"}).cat.categories.tolist()
    ['low', 'high', '3']
    """
    if not (labels and codes.isin(list(labels)).any()):
        return codes
    positions, distinct = pd.factorize(codes, sort=True)
    used = [labels[code] for code in distinct if code in labels]
    names = [labels[code] if code in labels else format_cell(code) for code in distinct.tolist()]
    merged, levels = pd.factorize(pd.Index(names))
    if len(levels) < len(names):
        shared = levels[np.bincount(merged) > 1]
        warn(f"In column {codes.name!r}, codes with one label are one level: {listing(shared)}.")
    factor = pd.Series(pd.Categorical.from_codes(np.append(merged, -1)[positions], levels))
    if 2 * len(used) >= len(distinct):
        return factor
    # 99 may be 'refused' or '99 and over'. As text, it meets the rule for a word among numbers.
    is_scale = len(levels) <= MAX_SCALE_LENGTH
    warn(
        f"Column {codes.name!r} is read as {'a factor' if is_scale else 'text'}, because some of "
        f"its numbers are labelled {listing(used)}. If it is a quantity, recode those."
    )
    return factor if is_scale else factor.astype(levels.dtype)
