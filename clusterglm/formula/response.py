"""The left side of a formula: numbers, an event among two labels, or counts of events."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data.matching import as_text, places_of
from clusterglm.data.numerals import resembles_number
from clusterglm.data.sources import Data, Scope, Source
from clusterglm.errors import ClusterGLMError, listing, suggestion
from clusterglm.formula import operands
from clusterglm.formula.expressions.expression import Expression
from clusterglm.formula.expressions.values import AsFactor, is_categorical

# Labels that say by themselves which is the event, and what the other one must be.
_OPPOSITES = {"yes": "no", "true": "false"}


@dataclass(frozen=True)
class Response:
    """`outcomes` is (non-event, event) for a response of labels; `counts` marks cbind()."""

    source: Expression
    outcomes: tuple[Any, Any] | None = None
    counts: bool = False

    @property
    def name(self) -> str:
        return self.source.text

    @property
    def columns(self) -> tuple[str, ...]:
        return self.source.columns

    @classmethod
    def learn(cls, text: str, source: Source, scope: Scope, binomial: bool, event: Any) -> Response:
        expression = Expression.learn(text, source, scope)
        sample = operands.typical_rows(expression, source)
        if event is not None and not binomial:
            raise ClusterGLMError("event= is for the binomial family. Leave it out.")
        if pd.api.types.is_list_like(event):
            raise ClusterGLMError(
                f"event= is one value of {text}. For several, write I({text} %in% c(...))."
            )
        values = operands.column_of(expression, sample)
        if values.ndim == 2:
            if not binomial or values.shape[1] != 2 or event is not None:
                raise ClusterGLMError(
                    f"The response {text} has {values.shape[1]} columns. Give one column, or "
                    'cbind(events, non_events) with family="binomial" and no event=.'
                )
            return cls(expression, counts=True)
        if (
            event is None
            and values.dtype.kind == "b"
            and not isinstance(expression.evaluate(sample), AsFactor)
        ):
            return cls(expression, (False, True) if binomial else None)
        if event is None and not operands.is_labels(expression, sample):
            return cls(expression)
        levels = operands.levels_of(expression, source)
        if binomial:
            used = levels if len(levels) == 2 else _present(expression, source, levels)
            said = expression.evaluate(sample)
            if isinstance(said, AsFactor) and (said.listed or said.has_reference) and event is None:
                event = used[-1]  # an order spelled out in the formula outranks Yes and True
            return cls(expression, _outcomes(text, used, event))
        if not all(isinstance(level, bool) for level in levels):
            said = expression.evaluate(sample)
            raise _not_numbers(text, levels, isinstance(said, AsFactor) or is_categorical(said))
        return cls(expression)

    def encode(self, data: Data) -> tuple[np.ndarray, np.ndarray | None]:
        """The response with NaN for missing; for counts, the share of events and the trials."""
        if self.counts:
            counts = np.asarray(operands.numbers_of(self.source, data), dtype=float)
            if np.any(counts < 0) or np.any(np.isinf(counts)):
                raise ClusterGLMError(
                    f"{self.name} has negative or infinite counts. Its columns are the events "
                    "and the non-events: cbind(events, trials - events)."
                )
            trials = counts.sum(axis=1)
            return counts[:, 0] / np.where(trials == 0, 1, trials), trials
        if self.outcomes is None:
            return operands.numbers_of(self.source, data), None
        values = operands.column_of(self.source, data)
        if values.dtype == bool and self.outcomes == (False, True):
            return values, None
        codes, found, _ = operands.labelled(self.source, data)
        table = np.array([*map(self._as_number, found), np.nan], dtype=np.float32)
        if np.any(table == -1) and len(strays := np.unique(codes[table[codes] == -1])):
            other = [found[i] for i in strays]
            raise ClusterGLMError(
                f"The response {self.name} has {listing(other)}, but its outcomes are "
                f"{listing(self.outcomes)}. Correct those rows or mark them missing."
            )
        return table[codes] if codes.min(initial=0) < 0 else (table == 1)[codes], None

    def _as_number(self, label: Any) -> int:
        outcomes = list(self.outcomes or ())
        if (place := places_of([label], outcomes)[0]) >= 0:
            return place
        folded = list(map(_folded, outcomes))
        return folded.index(_folded(label)) if _folded(label) in folded else -1

    def to_dict(self) -> dict[str, Any]:
        return {
            "expression": self.source.to_dict(),
            "outcomes": self.outcomes,
            "counts": self.counts,
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Response:
        outcomes = content["outcomes"] and tuple(content["outcomes"])
        return cls(Expression.from_dict(content["expression"]), outcomes, content["counts"])


def _present(expression: Expression, source: Source, levels: list[Any]) -> list[Any]:
    """The levels that have rows."""
    found = operands.labelled(expression, operands.label_rows(expression, source))
    places = places_of(found.present, levels)
    return [levels[place] for place in sorted(set(places) - {-1})]


def _not_numbers(name: str, levels: list[Any], is_factor: bool) -> ClusterGLMError:
    """The remedy depends on whether the labels are outcomes, or numbers that went astray."""
    words = [level for level in levels if not resembles_number(str(level))]
    if len(levels) == 2 and (words or is_factor):
        remedy = 'For two outcomes, use a glm with family="binomial"'
    elif levels and (is_factor or len(words) * 3 >= len(levels)):
        remedy = (
            "For categories, model one against the rest with "
            f'glm("I({name} == {as_text(levels[-1])!r}) ~ ...", family="binomial")'
        )
    else:
        remedy = "Correct those values" if words else "Convert the column to numbers"
    if is_factor and not words:
        remedy += f". If they are amounts, write as.numeric(as.character({name}))"
    return ClusterGLMError(
        f"The response {name} holds labels, such as {listing(words or levels, 3)}, "
        f"where numbers are needed. {remedy}."
    )


def _folded(label: Any) -> str:
    return str(label).strip().casefold()


def _outcomes(name: str, levels: list[Any], event: Any) -> tuple[Any, Any]:
    """The event is the one asked for, else Yes or True in any letter case, else the last level."""
    spelled = {_folded(level): level for level in levels}
    if any(set(spelled) <= set(pair) for pair in _OPPOSITES.items()) and levels:
        pair = next(pair for pair in _OPPOSITES.items() if set(spelled) <= set(pair))
        levels = [spelled.get(word, word.title()) for word in reversed(pair)]
    if len(levels) != 2:
        raise ClusterGLMError(
            f"The response {name} has {len(levels)} value(s), {listing(levels) or 'all missing'}, "
            "but a binomial model needs two. Recode it, or write a test such as "
            f"I({name} == {levels[-1] if levels else 1!r})."
        )
    if event is None:
        return (
            (levels[1], levels[0]) if _folded(levels[0]) in _OPPOSITES else (levels[0], levels[1])
        )
    (place,) = places_of([event], levels)
    if place < 0 and _folded(event) in _OPPOSITES.keys() | _OPPOSITES.values():
        (place,) = places_of([_folded(event)], list(map(_folded, levels)))
    if place < 0:
        raise ClusterGLMError(
            f"event={event!r} is not a value of {name}. {suggestion(event, levels)}"
        )
    return levels[1 - place], levels[place]
