"""Columns whose values only name something: `customer_id`, or a `cluster` coded 1, 2, 3.

Such numbers are no quantities, so an average of them or a distance between them means nothing.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

_LABEL_NAME = re.compile(
    r"(?:^|_)(?:(?:cluster|segment|group|grp|label|class|category|region|district|zone|site|batch)"
    r"_?(?:id|no|nr|num|number|idx|index)?|id|code|type)_?\d*$"
)
_COUNT_NAME = re.compile(r"(?:^|_)(?:n|num|number|count|total|size|per|in)_")
_UNIT = (
    "customer|cust|client|user|member|person|patient|subject|respondent|resp|participant|student"
    "|employee|household|account|policy|order|invoice|case|record|row|obs|serial"
)
_ID_NAME = re.compile(
    rf"(?:^|_)(?:id|uid|uuid|guid|identifier|(?:{_UNIT})_?(?:id|no|nr|num|number|key|code))_?\d*$"
    r"|^id_"
)
# These may be quantities too, so they identify rows only if no value repeats.
_SERIAL_NAME = re.compile(rf"{_UNIT}|index|idx|key|no|nr|number|row_?names?|unnamed_\d+")
_SEQUENCE_NAME = re.compile(r"(?:^|_)(?:rank|time|t|hour|day|week|month|year|period|age)s?(?:_|$)")
# Fewer values may all differ, or count up from 1, by chance.
_FEWEST_TO_TELL = 30


def has_label_name(name: str) -> bool:
    """Whether a column's name suggests labels: `cluster` or `siteID`, but not `n_per_site`."""
    words = _words(name)
    return bool(_LABEL_NAME.search(words)) and not _COUNT_NAME.search(words)


def are_numbered_labels(name: str, values: Any) -> bool:
    """Whether numbers look like codes: whole, and named as labels. Two act alike either way."""
    if not has_label_name(name):
        return False
    distinct = pd.Series(values).dropna().drop_duplicates()
    return len(distinct) > 2 and _are_whole(distinct)


def is_identifier(name: str, column: pd.Series) -> bool:
    """Whether a column tells rows or people apart, rather than describing them."""
    words, is_text = _words(name), column.dtype.kind == "O"
    named_id = _ID_NAME.search(words) and not _COUNT_NAME.search(words)
    named_serial = _SERIAL_NAME.fullmatch(words)
    first = column.iloc[: 2 * _FEWEST_TO_TELL].dropna()
    # The first rows rule out nearly every column, which saves reading the rest.
    if not ((is_text or _are_whole(first)) and (named_id or first.is_unique)):
        return False
    values = column.dropna()
    if not (is_text or _are_whole(values)):
        return False
    if named_id:
        return values.nunique() > 2
    if len(values) < (3 if named_serial else _FEWEST_TO_TELL):
        return False
    if named_serial or is_text:
        return values.is_unique
    counts_rows = values.min() in (0, 1) and values.max() - values.min() == len(values) - 1
    return bool(counts_rows and values.is_unique and not _SEQUENCE_NAME.search(words))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower().strip("_")


def _are_whole(values: pd.Series) -> bool:
    numbers = values.to_numpy()
    if numbers.dtype.kind == "f":
        return bool(np.isfinite(numbers).all() and (numbers == numbers.round()).all())
    return numbers.dtype.kind in "iu"
