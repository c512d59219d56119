"""The columns of the model matrix, in patsy's order and under its names, without the matrix.

patsy decides which factor of which term keeps all its levels. That depends only on which
variables are factors, so it is shown two-level stand-ins.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import patsy

from clusterglm.design.columns import Columns, Part, Term
from clusterglm.errors import ClusterGLMError
from clusterglm.formula.terms import Formula
from clusterglm.formula.variables import Factor, Numeric, Variable

MAX_COLUMNS = 5_000_000
MAX_FACTORS_IN_TERM = 8


@dataclass(frozen=True)
class Design(Columns):
    """The columns of a formula, with the variables that they are made of."""

    factors: Mapping[str, Factor]
    numerics: Mapping[str, Numeric]
    variables: Mapping[str, Variable] = field(default_factory=dict)  # both, as they are written

    @classmethod
    def of(
        cls,
        formula: Formula,
        variables: Mapping[str, Variable],
        existing: Mapping[Term, np.ndarray] | None = None,
    ) -> Design:
        used = {name: variables[name] for name in formula.variables}
        factors = {name: v for name, v in used.items() if isinstance(v, Factor)}
        numerics = {name: v for name, v in used.items() if isinstance(v, Numeric)}
        constant: tuple[Term, ...] = ((),) * formula.intercept
        parts = _parts(constant + formula.written, frozenset(factors))
        # A matrix of the user's own may have fewer columns than the factor has degrees of freedom.
        whole = all(
            f.reduced.width == len(f.levels) - 1 == f.full.width - 1 for f in factors.values()
        )
        design = cls(
            factors, numerics, parts, constant + formula.terms, whole, existing or {}, used
        )
        for part in parts:
            cells = math.prod(design.level_counts(design.factors_of(part)).values())
            if max(cells, design.width) > MAX_COLUMNS:
                widest = max(parts, key=lambda p: math.prod(design.shape(p)))
                raise ClusterGLMError(
                    f"The model needs more than {MAX_COLUMNS:,} columns, most of them for "
                    f"{':'.join(widest.term)}. Drop that term, or merge levels."
                )
        return design

    def with_random(self, index: int, effects: Design, group: Factor) -> Design:
        """With a copy of the columns of `effects` for every level of `group`."""
        name, variables = (group.name,), {**effects.variables, **self.variables, group.name: group}
        parts = [
            Part(p.term + name, p.variables + name, p.full.union(name), index)
            for p in effects.parts
        ]
        return Design(
            {key: v for key, v in variables.items() if isinstance(v, Factor)},
            {key: v for key, v in variables.items() if isinstance(v, Numeric)},
            (*self.parts, *parts),
            (*self.order, *(term + name for term in effects.order)),
            False,
            self.existing,
            variables,
        )

    @functools.cached_property
    def names(self) -> list[str]:
        names: list[str] = []
        for part in self.parts:
            pieces = []
            for name in reversed(part.variables):
                v = self.variables[name]
                suffixes = (self.coding(part, name) if isinstance(v, Factor) else v).suffixes
                pieces.append([name + suffix for suffix in suffixes])
            if len(pieces) == 1:
                names += pieces[0]
                continue
            rows: Iterable[Sequence[str]] = itertools.product(*pieces)
            if part in self.kept:
                places = np.transpose(np.unravel_index(self.kept[part], list(map(len, pieces))))
                rows = ([x[i] for x, i in zip(pieces, at, strict=True)] for at in places.tolist())
            names += [":".join(row[::-1]) or "Intercept" for row in rows]
        return names


@functools.lru_cache(maxsize=256)
def _parts(terms: tuple[Term, ...], factors: frozenset[str]) -> tuple[Part, ...]:
    # patsy's order: terms without numbers, then by their set of numeric variables; within, by
    # degree.
    families: dict[frozenset[str], list[Term]] = {frozenset(): []}
    for term in terms:
        if len(factors.intersection(term)) > MAX_FACTORS_IN_TERM:
            raise ClusterGLMError(
                f"{':'.join(term)} crosses more than {MAX_FACTORS_IN_TERM} factors. "
                "Combine some of them into one column."
            )
        families.setdefault(frozenset(term) - factors, []).append(term)
    parts: list[Part] = []
    for family in families.values():
        if any(factors.intersection(term) for term in family):
            parts += _coded(family, factors)
        else:
            parts += [Part(term, term) for term in family]
    return tuple(parts)


def _coded(terms: list[Term], factors: frozenset[str]) -> list[Part]:
    """patsy is given placeholders, so that models which differ only in names share its answer."""
    names = dict.fromkeys(name for term in terms for name in term)
    placeholder = {name: f"v{i}" for i, name in enumerate(names)}.__getitem__
    named = dict(zip(map(placeholder, names), names, strict=True)).__getitem__
    shape = tuple(tuple(map(placeholder, term)) for term in terms)
    return [
        Part(
            tuple(map(named, x.term)), tuple(map(named, x.variables)), frozenset(map(named, x.full))
        )
        for x in _coded_by_patsy(shape, frozenset(map(placeholder, factors.intersection(names))))
    ]


@functools.lru_cache(maxsize=256)
def _coded_by_patsy(terms: tuple[Term, ...], factors: frozenset[str]) -> list[Part]:
    names = {name for term in terms for name in term}
    stand_ins = {name: np.array(["a", "b"] if name in factors else [0.0, 1.0]) for name in names}
    as_patsy = {patsy.Term(map(patsy.LookupFactor, term)): term for term in terms}
    (info,) = patsy.design_matrix_builders(
        [list(as_patsy)],
        lambda: iter([stand_ins]),
        patsy.EvalEnvironment([]),
        patsy.NAAction(NA_types=[]),
    )
    return [
        Part(
            as_patsy[term],
            tuple(factor.name() for factor in sub.factors),
            frozenset(f.name() for f, c in sub.contrast_matrices.items() if c.matrix.shape[1] == 2),
        )
        for term, subterms in info.term_codings.items()
        for sub in subterms
    ]
