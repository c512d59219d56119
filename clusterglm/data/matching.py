"""The one rule by which a value that someone typed, or a new row holds, finds its level.

An equal value is the level. Failing that, it is the level that reads the same: "3" and "3.0" find
the number 3, 3 finds the text "3", "TRUE" finds True, and "2020-01-31" finds that date. Text never
finds other text, so "007" and "7" stay apart.
"""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data.levels import as_typed, is_number
from clusterglm.errors import ClusterGLMError, suggestion

_NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf)", re.I | re.ASCII)
_WHOLE = re.compile(r"[-+]?\d{1,100}", re.ASCII)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d.*)?")


def as_text(label: Any) -> str:
    """As R would write it: 2.0 is "2"."""
    if isinstance(label, bool | np.bool_):
        return str(label).upper()
    if not isinstance(label, float):
        return label if isinstance(label, str) else str(label).removesuffix(" 00:00:00")
    if label.is_integer() and abs(label) < 2**53:
        return str(int(label))
    return f"{as_typed(float(label)):.15g}".replace("inf", "Inf")


def places_of(labels: Iterable[Any], levels: Sequence[Any], absent: int = -1) -> list[int]:
    """Each label's position among the levels.

    Examples
    --------
    >>> places_of(["3", "3.0", 0.1 + 0.2, "x"], [0.3, 3.0]), places_of([7, "07"], ["007", "7"])
    ([1, 1, 0, -1], [1, -1])
    """
    labels = list(labels)
    equal = {level: i for i, level in enumerate(levels)}
    places = [equal.get(label, absent) for label in labels]
    if absent not in places:
        return places
    # Text needs reading only if the other side has something that is not text.
    sought = [i for i, place in enumerate(places) if place == absent]
    if {type(labels[i]) for i in sought} == {str} == set(map(type, levels)):
        return places
    by_reading = defaultdict(list)
    for i, level in enumerate(levels):
        by_reading[_reading(level)].append(i)
    for i in sought:
        label = labels[i]
        alike = by_reading.get(_reading(label), [])
        if isinstance(label, str):
            alike = [j for j in alike if not isinstance(levels[j], str)]
        if len(alike) > 1:
            alike = [j for j in alike if as_text(levels[j]) == as_text(label)]
        if len(alike) == 1:
            places[i] = alike[0]
    return places


def place_of(name: str, levels: Sequence[Any], label: Any) -> int:
    """Where a label is among the levels of the factor called `name`; an error if it is not."""
    if pd.api.types.is_hashable(label) and (place := places_of([label], levels)[0]) >= 0:
        return place
    raise ClusterGLMError(f"{name} has no level {label!r}. {suggestion(label, levels)}")


def as_spelled_in(levels: Sequence[Any], labels: Iterable[Any]) -> list[Any]:
    """The level that each label finds. One that finds none stays as it is."""
    labels = list(labels)
    places = places_of(labels, levels)
    return [x if place < 0 else levels[place] for x, place in zip(labels, places, strict=True)]


def _reading(label: Any) -> Hashable:
    """What a label stands for, whichever way it is stored."""
    if isinstance(label, str):
        label = value_of(label)
    if isinstance(label, bool | np.bool_):
        return as_text(label)
    if is_number(label):
        is_whole = isinstance(label, int | np.integer) or (
            isinstance(label, Decimal) and label == label.to_integral()
        )
        return label if is_whole else as_typed(float(label))
    if isinstance(label, dt.date | np.datetime64) and label is not pd.NaT:
        return pd.Timestamp(label)
    return str(label)


def value_of(text: str) -> Any:
    """The truth value, number or date that text spells, or else the text."""
    text = text.strip()
    if text.upper() in ("TRUE", "FALSE"):
        return text.upper() == "TRUE"
    if _NUMBER.fullmatch(text):
        return int(text) if _WHOLE.fullmatch(text) else float(text)
    try:
        return dt.datetime.fromisoformat(text) if _MOMENT.fullmatch(text) else text
    except ValueError:  # such as a thirteenth month
        return text
