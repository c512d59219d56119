"""Which combinations of the groups a table tests, and the adjustment that suits that choice.

A *scheme* gives the contrasts among some of the labels. A `Plan` is a scheme applied within every
by-group, which under nesting need not all have the same labels.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clusterglm.contrasts.listing import Listing, as_index, heading
from clusterglm.contrasts.naming import Cell, find_positions, position
from clusterglm.data.levels import is_number
from clusterglm.errors import ClusterGLMError, one_of

MAX_CONTRASTS = 2_000_000
MAX_EFFECT_LEVELS = 6_500
NAMED_SETS = ("poly", "consecutive", "effect")
# Past this, Dunnett's simulation takes seconds, and Šidák's intervals are about 0.2% wider.
_MAX_EXACT_CONSECUTIVE_LEVELS = 300
_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")

# From the places of some labels: weights on those labels, and the columns that name each row.
Scheme = Callable[[np.ndarray], tuple[sparse.csr_array, dict[str, Any]]]


class Plan(NamedTuple):
    weights: sparse.csr_array  # on the listed rows
    family: np.ndarray
    columns: dict[str, Any]
    adjustment: str  # the usual one

    @classmethod
    def of(cls, listing: Listing, scheme: Scheme, adjustment: str) -> Plan:
        families, each = (
            listing.families,
            np.split(listing.label, np.flatnonzero(np.diff(listing.family)) + 1),
        )
        if len(listing.label) == families * len(listing.labels):
            weights, columns = scheme(each[0])
            limit(families * weights.shape[0])
            family = np.repeat(np.arange(families), weights.shape[0])
            if families > 1:
                weights = sparse.kron(sparse.eye_array(families), weights, "csr")
                columns = {name: np.tile(x, families) for name, x in columns.items()}
            return cls(weights, family, columns, adjustment)
        blocks, named = zip(*map(scheme, each), strict=True)
        family = np.repeat(np.arange(families), [block.shape[0] for block in blocks])
        if not len(family):
            raise ClusterGLMError(
                f"No level of by= holds the groups of {listing.grid.title} to compare, because the "
                "factors are nested. Leave by= out."
            )
        columns = {name: np.concatenate([own[name] for own in named]) for name in named[0]}
        return cls(sparse.block_diag(blocks, "csr"), family, columns, adjustment)

    @property
    def are_pairs(self) -> bool:
        return "versus" in self.columns


def limit(count: int) -> None:
    if count > MAX_CONTRASTS:
        raise ClusterGLMError(
            f"That is {count:,} comparisons, and the limit is {MAX_CONTRASTS:,}. Choose some with "
            "pairs=, reference= or at=."
        )


def sides(pairs: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The first and the second of each pair."""
    return pairs.indices[pairs.data > 0], pairs.indices[pairs.data < 0]


def pair_scheme(name: str, labels: Sequence[Any], pairs: Any, reference: Any) -> tuple[Scheme, str]:
    if pairs is not None and reference is not None:
        raise ClusterGLMError(
            "pairs= and reference= each choose the comparisons. Give one of them."
        )
    if len(labels) < 2 and pairs is None:
        raise ClusterGLMError(f"{name} has a single level here, so there is nothing to compare.")
    chosen, usual = None, "tukey"
    if pairs is not None:
        chosen, usual = _positions(name, labels, pairs), "holm"
    elif reference is not None:
        others = np.delete(np.arange(len(labels)), base := position(name, labels, reference))
        chosen, usual = np.array([others, np.full(len(others), base)]), "dunnett"
    names = as_index(labels)

    def scheme(own: np.ndarray) -> tuple[sparse.csr_array, dict[str, Any]]:
        if chosen is None:
            first, second = _all_pairs(len(own))
        else:
            first, second = np.searchsorted(own, chosen[:, np.isin(chosen, own).all(axis=0)])
        columns = {"group": names.take(own[first]), "versus": names.take(own[second])}
        return _differences(first, second, len(own)), columns

    return scheme, usual


def interaction_scheme(factors: list[str], cells: Sequence[Cell], sign: str) -> Scheme:
    """Differences of differences: every pair of each factor's levels, the first's fastest."""

    def scheme(own: np.ndarray) -> tuple[sparse.csr_array, dict[str, Any]]:
        levels = [list(dict.fromkeys(x)) for x in zip(*(cells[i] for i in own), strict=True)]
        if np.prod(list(map(len, levels))) != len(own):
            raise ClusterGLMError(
                f"{' and '.join(factors)} are nested, so they have no interaction. Compare one "
                "within the other with by=."
            )
        pairs = [_all_pairs(len(each)) for each in levels]
        shape = [len(first) for first, _ in pairs]
        limit(int(np.prod(shape, dtype=float)))
        steps = [_differences(*ends, len(each)) for ends, each in zip(pairs, levels, strict=True)]
        places, columns = np.unravel_index(np.arange(np.prod(shape)), shape, order="F"), {}
        for name, each, ends, at in zip(factors, levels, pairs, places, strict=True):
            texts = [f"{each[a]} {sign} {each[b]}" for a, b in zip(*ends, strict=True)]
            columns[heading(name, "group_")] = np.array(texts, dtype=object)[at]
        return functools.reduce(lambda a, b: sparse.kron(b, a, "csr"), steps), columns

    return scheme


def custom_scheme(
    name: str, labels: Sequence[Any], definitions: Any, present: np.ndarray
) -> Scheme:
    """A named set is among the labels that are `present`; the others have no rows."""
    if isinstance(definitions, str):
        one_of("contrasts", definitions, NAMED_SETS)
        return functools.partial(_named_set, definitions, labels, present)
    weights, names = _given_weights(name, labels, definitions), np.array(list(definitions), object)

    def scheme(own: np.ndarray) -> tuple[sparse.csr_array, dict[str, Any]]:
        inside = np.flatnonzero(abs(weights) @ ~np.isin(np.arange(len(labels)), own) == 0)
        return weights[inside][:, own], {"contrast": names[inside]}

    return scheme


def choose_custom_adjustment(definitions: Any, level_count: int) -> str:
    """Return the default adjustment for `custom`, which is that of emmeans."""
    match definitions:
        case "consecutive":
            return "dunnett" if level_count <= _MAX_EXACT_CONSECUTIVE_LEVELS else "sidak"
        case "effect":
            return "fdr"
    return "none"


def is_finite(value: Any) -> bool:
    return is_number(value) and bool(np.isfinite(float(value)))


def _named_set(
    kind: str, labels: Sequence[Any], present: np.ndarray, own: np.ndarray
) -> tuple[sparse.csr_array, dict[str, Any]]:
    used = np.flatnonzero(present[own])
    texts, count = [str(labels[i]) for i in own[used]], len(used)
    if kind == "consecutive":
        weights = _differences(np.arange(1, count), np.arange(count - 1), count)
        names = [f"{later} - {earlier}" for earlier, later in itertools.pairwise(texts)]
    elif kind == "effect":
        if count > MAX_EFFECT_LEVELS:
            raise ClusterGLMError(
                f'contrasts="effect" weights every level in every contrast, and is limited to '
                f"{MAX_EFFECT_LEVELS:,} levels; got {count:,}. Give the weights of the contrasts "
                "that you need, or choose levels with at=."
            )
        weights, names = np.eye(count) - 1 / count, [f"{text} effect" for text in texts]
    else:
        weights = _polynomials(count)
        names = list(_DEGREES[: len(weights)])
    spread = sparse.eye_array(len(own), format="csr")[used]
    return sparse.csr_array(weights) @ spread, {"contrast": np.array(names, dtype=object)}


def _polynomials(count: int) -> np.ndarray:
    """Orthogonal on equal steps, in the least whole numbers, as books and emmeans have them."""
    x = np.arange(1 - count, count, 2).astype(object)
    rows = [x**0]
    for _ in range(min(count - 1, len(_DEGREES))):
        row = x * rows[-1]
        for earlier in rows[-2:-1]:  # by symmetry, it is orthogonal to the rest already
            row = row * (earlier @ earlier) - earlier * (row @ earlier)
        rows.append(row // np.gcd.reduce(row))
    return np.array(rows[1:], dtype=float).reshape(-1, count)


def _given_weights(name: str, labels: Sequence[Any], definitions: Any) -> sparse.csr_array:
    example = '{"B - A": {"B": 1, "A": -1}}'
    rows = list(definitions.values()) if isinstance(definitions, Mapping) else []
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise ClusterGLMError(f"Give each contrast a name and its levels' weights: {example}.")
    for title, row in definitions.items():
        if not all(map(is_finite, row.values())) or not any(row.values()):
            raise ClusterGLMError(
                f"The weights of {title!r} must be finite numbers, not all zero: {example}."
            )
    row_indexes = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    label_indexes = find_positions(name, labels, [label for row in rows for label in row])
    values = [float(weight) for row in rows for weight in row.values()]
    weights = sparse.csr_array((values, (row_indexes, label_indexes)), (len(rows), len(labels)))
    weights.eliminate_zeros()
    return weights


def _all_pairs(count: int) -> tuple[np.ndarray, np.ndarray]:
    limit(count * (count - 1) // 2)
    return np.triu_indices(count, 1)


def _differences(first: np.ndarray, second: np.ndarray, width: int) -> sparse.csr_array:
    signs, places = np.tile([1.0, -1.0], len(first)), np.column_stack([first, second]).ravel()
    entries = signs, places, np.arange(0, len(signs) + 1, 2)
    return sparse.csr_array(entries, shape=(len(first), width))


def _positions(name: str, labels: Sequence[Any], pairs: Sequence[tuple[Any, Any]]) -> np.ndarray:
    known = find_positions(name, labels, [label for pair in pairs for label in pair])
    first, second = chosen = np.reshape(known, (-1, 2)).T
    if np.any(first == second):
        raise ClusterGLMError(
            f"pairs= compares {labels[first[first == second][0]]!r} with itself. Name two levels."
        )
    return chosen
