"""A formula's variables: numbers, or factors kept as integer codes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from clusterglm.data.arrow import LARGEST_EXACT
from clusterglm.data.matching import places_of
from clusterglm.data.rows import Block
from clusterglm.data.sources import Data, Scope, Source
from clusterglm.data.strays import NumbersAsText
from clusterglm.design.coding import Coding, treatment
from clusterglm.errors import ClusterGLMError, listing, warn
from clusterglm.formula import operands
from clusterglm.formula.coding import codings
from clusterglm.formula.expressions.expression import Expression
from clusterglm.formula.expressions.lumping import People
from clusterglm.formula.expressions.values import AsFactor, is_categorical
from clusterglm.formula.lexer import quote, strip_factor_call

_UNSEEN = -2


class LearnedGroups(Protocol):
    """Learned groups, as far as a formula needs to know them."""

    @property
    def columns(self) -> tuple[str, ...]: ...

    def codes(self, data: Data, *, wary: bool = False) -> np.ndarray: ...

    def to_dict(self) -> dict[str, Any]: ...


GroupLoader = Callable[[dict[str, Any]], LearnedGroups]


@dataclass(frozen=True)
class Numeric:
    """One column of numbers, or several: `poly(x, 3)` has width 3."""

    name: str
    source: Expression
    width: int = 1

    @property
    def columns(self) -> tuple[str, ...]:
        return self.source.columns

    @property
    def suffixes(self) -> list[str]:
        return [""] if self.width == 1 else [f"[{j}]" for j in range(self.width)]

    def encode(self, data: Data) -> np.ndarray:
        """Numbers, with NaN for missing."""
        return operands.numbers_of(self.source, data)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "expression": self.source.to_dict(), "width": self.width}


@dataclass(frozen=True)
class Factor:
    """Labels. `levels` have rows; `declared` also lists those that have none."""

    name: str
    source: Expression | LearnedGroups
    levels: Sequence[Any]
    declared: Sequence[Any]
    reduced: Coding
    full: Coding
    is_random: bool = False
    is_open: bool = False  # its last level stands for every label that was not seen
    fallback_index: int | None = None  # of a level without rows whose label was not saved
    has_leakage: bool = False  # its groups were learned from the response of the model's own rows

    @classmethod
    def of(cls, name: str, source: Expression | LearnedGroups, levels: Sequence[Any]) -> Factor:
        return cls(name, source, levels, levels, *treatment(levels, 0))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.source.columns

    @property
    def column(self) -> str | None:
        """The data column whose values are the levels, if there is one."""
        return self.source.column if isinstance(self.source, Expression) else None

    @property
    def is_learned(self) -> bool:
        return not isinstance(self.source, Expression)

    @property
    def title(self) -> str:
        """What a user calls it: `cluster` for `C(cluster)`."""
        if self.is_learned:
            return strip_factor_call(self.name)
        return self.column or self.name

    @property
    def empty(self) -> list[Any]:
        present = set(self.levels) if len(self.levels) < len(self.declared) else None
        return [] if present is None else [x for x in self.declared if x not in present]

    def encode(self, data: Data, strict: bool = True) -> np.ndarray:
        """Positions in `levels`, with −1 for missing. Any other label is an error, or else −2."""
        if isinstance(self.source, Expression):
            codes, found, _ = operands.labelled(self.source, data)
        else:
            known = data.memo.get(self.name)  # the training rows were scored while learning
            codes = self.source.codes(data, wary=strict) if known is None else known
            found = list(self.declared)
        table = self.positions(found)
        if self.fallback_index is not None and (is_unseen := table == _UNSEEN).any():
            used_codes = np.intersect1d(codes, np.flatnonzero(is_unseen))
            if strict and len(used_codes):
                warn(
                    f"{self.title} has the value {listing(found[i] for i in used_codes)}, which "
                    "the groups were not learned from. It is scored as a level without rows."
                )
            table[is_unseen] = self.fallback_index
        if np.array_equal(table[:-1], np.arange(len(found))):
            return codes.astype(table.dtype, copy=False)
        encoded = Block(len(codes), {"": codes}).each(
            lambda block: table.take(block.values[""]), 2**17
        )
        if strict and table.min() == _UNSEEN and encoded.min(initial=0) == _UNSEEN:
            raise self._unseen([found[i] for i in np.unique(codes[encoded == _UNSEEN])])
        return encoded

    def positions(self, found: Sequence[Any]) -> np.ndarray:
        """A table from positions in `found` to positions in `levels`; its last entry keeps −1."""
        smallest = np.min_scalar_type(-len(self.levels) - 2)
        unseen = len(self.levels) - 1 if self.is_open else _UNSEEN
        return np.array([*places_of(found, self.levels, unseen), -1], dtype=smallest)

    def settled(self, counts: np.ndarray, sample: Data) -> Factor:
        """Without the levels that have no rows, and coded as the formula asks."""
        levels = [self.levels[i] for i in np.flatnonzero(counts).tolist()]
        factor = replace(self, levels=levels)
        said = self.source.evaluate(sample) if isinstance(self.source, Expression) else None
        contrast = said.contrast if isinstance(said, AsFactor) else None
        if isinstance(said, AsFactor) and said.has_reference and not counts[0]:
            raise ClusterGLMError(
                f"The reference level of {self.name} has no rows. Choose another."
            )
        return factor.coded(contrast)

    def coded(self, contrast: Any) -> Factor:
        reduced, full = codings(self.name, self.levels, contrast, self.declared)
        return replace(self, reduced=reduced, full=full)

    def _unseen(self, unseen: list[Any]) -> ClusterGLMError:
        if places_of(unseen[:1], self.declared) != [-1]:
            cause = "which had no rows when the model was fitted"
        else:
            cause = f"which is not among its levels ({listing(self.levels)})"
        return ClusterGLMError(
            f"{self.title} has the value {listing(unseen)}, {cause}. "
            "Correct or drop those rows, or fit the model with them."
        )

    def to_dict(self) -> dict[str, Any]:
        kind = "expression" if isinstance(self.source, Expression) else "groups"
        content: dict[str, Any] = {
            "name": self.name,
            kind: self.source.to_dict(),
            "levels": self.levels,
        }
        if self.has_leakage:
            content["has_leakage"] = True
        # Learned groups are numbered by `declared`. A label from the data is saved only if fitted.
        content["declared"] = self.declared if self.is_learned and self.empty else None
        if self.fallback_index is not None:
            content["fallback_index"] = self.fallback_index
        if self.reduced.chosen is not None:
            left_out = np.setdiff1d(np.arange(len(self.levels)), self.reduced.chosen)
            return content | {"reference": int(left_out[0])}
        return content | {"contrasts": [[c.matrix, c.suffixes] for c in (self.reduced, self.full)]}


Variable = Numeric | Factor


def define_variable(
    text: str, source: Source, scope: Scope, people: People | None = None
) -> Variable:
    """Learn what a variable is from the training rows."""
    expression = Expression.learn(text, source, scope, people)
    typical = operands.typical_rows(expression, source)
    if not operands.is_labels(expression, typical):
        values = operands.numbers_of(expression, typical)
        return Numeric(text, expression, 1 if values.ndim == 1 else values.shape[1])
    factor = Factor.of(text, expression, operands.levels_of(expression, source))
    if (found := numbers_as_text(factor, source.sample)) and found.is_quantity_with_words:
        raise ClusterGLMError(
            f"{found.description}. Correct such cells or mark them missing, and convert the column "
            f"to numbers; as.numeric({text}) does both. If labels are meant, write C({text})."
        )
    if factor.column and _are_rounded_ids(factor.levels):
        raise ClusterGLMError(
            f"{factor.column} holds floats too long to be exact, so different IDs may have been "
            "rounded to one. Read it as integers or as text: with cg.read(), or with "
            'dtype_backend="pyarrow" in pandas or Dask.'
        )
    return factor


def _are_rounded_ids(levels: Sequence[Any]) -> bool:
    """Whether there are floats in the range of long integers, other than round ones like 1e18."""
    return float in set(map(type, levels)) and any(
        isinstance(x, float) and LARGEST_EXACT <= abs(x) < 2**64 and x != float(f"{x:.15g}")
        for x in levels
    )


def numbers_as_text(factor: Factor, data: Data) -> NumbersAsText | None:
    """C() and a categorical type both say that labels are meant. A bare text column does not."""
    if factor.column is None or factor.name != quote(factor.column):
        return None
    return (
        None
        if is_categorical(data[factor.column])
        else NumbersAsText.find(factor.title, factor.levels, data[factor.column])
    )


def learn_variable(text: str, data: Data, scope: Scope) -> tuple[Variable, np.ndarray]:
    """A variable and its values on the training rows: floats, or level codes."""
    variable = define_variable(text, data, scope)
    values = variable.encode(data)
    return variable, values if isinstance(variable, Factor) else np.asarray(values, dtype=float)


def variable_from_dict(content: dict[str, Any], load_groups: GroupLoader | None = None) -> Variable:
    source: Any
    if "groups" in content and load_groups:
        source = load_groups(content["groups"])
    else:
        source = Expression.from_dict(content["expression"])
    if "width" in content:
        return Numeric(content["name"], source, content["width"])
    # JSON has no tuples, and a list is never a label.
    levels, declared = (
        [tuple(x) if isinstance(x, list) else x for x in labels]
        for labels in (content["levels"], content["declared"] or content["levels"])
    )
    if "reference" in content:
        reduced, full = treatment(levels, content["reference"])
    else:
        reduced, full = (Coding(levels, None, m, suffixes) for m, suffixes in content["contrasts"])
    has_leakage = content.get("has_leakage", False)
    factor = Factor(
        content["name"], source, levels, declared, reduced, full, has_leakage=has_leakage
    )
    return replace(factor, fallback_index=content.get("fallback_index"))
