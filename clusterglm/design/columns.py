"""Which columns X has, and in what order. Nothing here knows how a variable is calculated."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from clusterglm.design.coding import Coding

Term = tuple[str, ...]


class Coded(Protocol):
    """A factor, with its coding beside an intercept and its coding without one."""

    @property
    def levels(self) -> Sequence[Any]: ...
    @property
    def reduced(self) -> Coding: ...
    @property
    def full(self) -> Coding: ...


class Wide(Protocol):
    """Numbers, in one column or several."""

    @property
    def width(self) -> int: ...


@dataclass(frozen=True)
class Part:
    """Adjacent columns of one term: all products of its variables' columns, the first fastest."""

    term: Term
    variables: Term
    full: frozenset[str] = frozenset()  # factors that have a column for every level
    random: int | None = None  # the random term that it belongs to


@dataclass(frozen=True)
class Columns:
    factors: Mapping[str, Coded]
    numerics: Mapping[str, Wide]
    parts: tuple[Part, ...]
    order: tuple[Term, ...]  # R's order of terms, which decides aliasing and sequential tests
    whole: bool = True  # false once columns are cut out, so that terms no longer span their cells
    # For some sorted sets of nested factors, the only cells that get columns.
    existing: Mapping[Term, np.ndarray] = field(default_factory=dict)

    def level_counts(self, names: Term) -> dict[str, int]:
        return {name: len(self.factors[name].levels) for name in names}

    def factors_of(self, part: Part) -> Term:
        return tuple(name for name in part.variables if name in self.factors)

    def numerics_of(self, part: Part) -> Term:
        return tuple(name for name in part.variables if name not in self.factors)

    def coding(self, part: Part, name: str) -> Coding:
        return self.factors[name].full if name in part.full else self.factors[name].reduced

    def shape(self, part: Part) -> list[int]:
        return [
            self.coding(part, name).width if name in self.factors else self.numerics[name].width
            for name in part.variables
        ]

    def strides(self, part: Part) -> dict[str, int]:
        """How far a step in each variable's columns moves within the part."""
        shape = self.shape(part)
        return {name: math.prod(shape[:i]) for i, name in enumerate(part.variables)}

    def is_plain(self, part: Part) -> bool:
        """Whether each of its columns belongs to one cell."""
        return all(self.coding(part, name).chosen is not None for name in self.factors_of(part))

    @functools.cached_property
    def kept(self) -> dict[Part, np.ndarray]:
        """Of all its products, those that a part keeps if only some of its cells exist."""
        found = {}
        for part in self.parts if self.existing else ():
            counts = self.level_counts(names := tuple(sorted(self.factors_of(part))))
            if names in self.existing:
                levels = np.unravel_index(self.existing[names], list(counts.values()), order="F")
                strides, columns = self.strides(part), np.zeros(1)
                for name, level in zip(names, levels, strict=True):
                    chosen, place = self.coding(part, name).chosen, np.full(counts[name], np.nan)
                    place[chosen] = np.arange(self.coding(part, name).width)
                    columns = columns + strides[name] * place[level]
                for name in self.numerics_of(part):
                    columns = np.add.outer(
                        strides[name] * np.arange(self.numerics[name].width), columns
                    )
                found[part] = np.sort(columns[~np.isnan(columns)]).astype(np.intp)
        return found

    @functools.cached_property
    def spans(self) -> dict[Part, slice]:
        widths = (
            len(self.kept[p]) if p in self.kept else math.prod(self.shape(p)) for p in self.parts
        )
        edges = [0, *itertools.accumulate(widths)]
        return {part: slice(edges[i], edges[i + 1]) for i, part in enumerate(self.parts)}

    @functools.cached_property
    def width(self) -> int:
        return max((span.stop for span in self.spans.values()), default=0)

    def columns_of(self, term: Term) -> np.ndarray:
        spans = [span for part, span in self.spans.items() if part.term == term]
        return np.concatenate([np.arange(0), *(np.arange(s.start, s.stop) for s in spans)])

    @functools.cached_property
    def precedence(self) -> np.ndarray:
        """Each column's place in R's order. Of collinear columns, the last is dropped."""
        place = {term: i for i, term in enumerate(self.order)}
        widths = [span.stop - span.start for span in self.spans.values()]
        by_term = np.repeat([place[part.term] for part in self.parts], widths)
        return np.argsort(np.argsort(by_term, kind="stable"))

    @functools.cached_property
    def cell_terms(self) -> list[Term]:
        """The terms made of factors alone. Each of their cells can move freely."""
        return [
            t for t in self.order if t and self.whole and all(name in self.factors for name in t)
        ]

    @property
    def has_constant(self) -> bool:
        return () in self.order or bool(self.cell_terms)

    def without_columns_of(self, term: Term) -> Columns:
        """Cut a term out and leave the others coded as they are, as a type 3 test does."""
        parts = tuple(part for part in self.parts if part.term != term)
        order = tuple(other for other in self.order if other != term)
        return Columns(self.factors, self.numerics, parts, order, False, self.existing)
