"""R's functions that make factors: `factor`, `relevel`, `addNA` and `interaction`, and `C`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import patsy

from clusterglm.data.levels import is_number, label_codes
from clusterglm.data.matching import as_spelled_in, as_text, place_of, places_of
from clusterglm.formula.coding import ContrTreatment
from clusterglm.formula.expressions.values import (
    AsFactor,
    Miscalculation,
    as_list,
    is_categorical,
    levels_in,
    plain,
)

MISSING_LEVEL = "NA"


def as_factor(x: Any) -> AsFactor:
    return x if isinstance(x, AsFactor) else AsFactor(x)


def coded(data: Any, contrast: Any = None, levels: Any = None, base: int | None = None) -> AsFactor:
    """patsy's C(), which also takes the base= of R's."""
    result = as_factor(data)
    if base is not None:
        if contrast not in (None, ContrTreatment):
            raise Miscalculation("base= goes with contr.treatment")
        contrast = ContrTreatment(base=base)
    result = result if contrast is None else replace(result, contrast=contrast)
    return result if levels is None else _with_levels(result, as_list(levels))


def factor(
    x: Any, levels: Any = None, labels: Any = None, exclude: Any = np.nan, ordered: bool = False
) -> AsFactor:
    """As in R, missing values are a level unless NA is among those excluded."""
    result, excluded = as_factor(x), [] if exclude is None else as_list(exclude)
    if dropped := [label for label in excluded if not _is_missing(label)]:
        result = _without(result, dropped)
    keeps_missing = len(dropped) == len(excluded)
    if levels is None:
        result = _without_unused(result)
        result = _with_missing_level(result, pd.isna(plain(x))) if keeps_missing else result
    else:
        levels = as_list(levels)
        if keeps_missing and any(map(_is_missing, levels)):
            result = _with_missing_level(result, pd.isna(plain(x)))
            levels = [MISSING_LEVEL if _is_missing(level) else level for level in levels]
        kept = zip(levels, places_of(levels, dropped), strict=True)
        levels = [level for level, place in kept if place < 0 and not _is_missing(level)]
        result = _with_levels(result, levels)
    if labels is not None:
        result = _renamed(result, levels, as_list(labels))
    return replace(result, contrast=patsy.Poly) if ordered else result


def relevel(x: Any, ref: Any) -> AsFactor:
    """As R reads ref=: a whole number counts from 1, and text is a label."""
    inner = as_factor(x)

    def arrange(own: list[Any]) -> list[Any]:
        levels = inner.arrange(own)
        is_position = is_number(ref) and ref in range(1, len(levels) + 1)
        name = getattr(inner.values, "name", None) or "The factor"
        return [levels.pop(int(ref) - 1 if is_position else place_of(name, levels, ref)), *levels]

    return replace(inner, arrange=arrange, has_reference=True)


def add_na(x: Any, ifany: bool = False) -> AsFactor:
    """A level without rows is never fitted, so `ifany` changes nothing."""
    return _with_missing_level(as_factor(x), pd.isna(plain(x)))


def interaction(
    *factors: Any,
    sep: str = ".",
    drop: bool = True,
    lex_order: bool = False,
    _spell: Callable[[Any], str] = as_text,
) -> AsFactor:
    """The combinations that occur, each factor in its own order and the first varying fastest."""
    places, texts = [], []
    for each in factors:
        codes, labels, _ = label_codes(plain(each))
        merged, distinct = pd.factorize(np.array([*map(_spell, labels)], object))
        places.append(np.append(merged, -1)[codes])
        texts.append(distinct)
    known, shape = np.min(places, axis=0) >= 0, [len(found) or 1 for found in texts]
    codes = np.full(len(known), -1)
    codes[known], cells = pd.factorize(np.ravel_multi_index([x[known] for x in places], shape))
    parts = [found[at] for found, at in zip(texts, np.unravel_index(cells, shape), strict=True)]
    names = [sep.join(cell) for cell in zip(*parts, strict=True)]
    if len(set(names)) < len(names):
        raise Miscalculation(f"two combinations have one name when joined by {sep!r}; give sep=")

    def arrange(_: list[Any]) -> list[Any]:
        ranks = [_among(list(x), levels_in(f)) for x, f in zip(parts, factors, strict=True)]
        return [names[i] for i in np.lexsort(ranks[::-1] if lex_order else ranks)]

    return AsFactor(pd.Categorical.from_codes(codes, names), arrange)


def _is_missing(label: Any) -> bool:
    return pd.isna(label) is True


def _among(labels: list[Any], levels: list[Any]) -> list[int]:
    places = places_of(labels, levels)
    if -1 in places:
        raise Miscalculation(f"{labels[places.index(-1)]!r} is not among its levels")
    return places


def _with_levels(x: AsFactor, levels: list[Any]) -> AsFactor:
    """These levels, whatever an inner call said about the order."""

    def arrange(own: list[Any]) -> list[Any]:
        return list(dict.fromkeys(as_spelled_in(own, levels)))

    return AsFactor(x.values, arrange, x.contrast, levels)


def _without_unused(x: AsFactor) -> AsFactor:
    if x.arrange is list and not is_categorical(x.values):
        return x

    def arrange(own: list[Any]) -> list[Any]:
        levels = x.arrange(own)
        return [levels[i] for i in sorted(set(_among(label_codes(x.values).present, levels)))]

    return replace(x, arrange=arrange)


def _without(x: AsFactor, excluded: list[Any]) -> AsFactor:
    codes, labels, _ = label_codes(x.values)
    kept = np.append(np.array(places_of(labels, excluded)) < 0, False)
    values = _categories(np.where(kept[codes], codes, -1), labels)
    return replace(x, values=values, arrange=lambda _: levels_in(x))


def _with_missing_level(x: AsFactor, missing: Any) -> AsFactor:
    if not np.any(missing):
        return x
    codes, labels, _ = label_codes(x.values)
    if MISSING_LEVEL in labels:
        raise Miscalculation(f"it has missing values and also a label {MISSING_LEVEL!r}; rename it")
    values = _categories(np.where(missing, np.intp(len(labels)), codes), [*labels, MISSING_LEVEL])
    return replace(x, values=values, arrange=lambda _: [*levels_in(x), MISSING_LEVEL])


def _renamed(x: AsFactor, levels: list[Any], labels: list[Any]) -> AsFactor:
    """Levels that are given one label merge, and a single label is numbered."""
    if len(labels) == 1 < len(levels):
        labels = [f"{labels[0]}{i + 1}" for i in range(len(levels))]
    if len(labels) != len(levels):
        raise Miscalculation(f"it has {len(labels)} labels for {len(levels)} levels")
    found = label_codes(x.values)
    merged, names = pd.factorize(np.array(labels, object))
    present = found.present
    table = dict(zip(present, merged[_among(present, levels)], strict=True))
    codes = np.array([*(table.get(label, -1) for label in found.labels), -1])[found.codes]
    return _with_levels(replace(x, values=_categories(codes, list(names))), list(names))


def _categories(codes: np.ndarray, labels: list[Any]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(labels, object, tupleize_cols=False))
