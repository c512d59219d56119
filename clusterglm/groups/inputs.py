"""The variables that groups are learned from, as columns of floats with NaN for missing.

The formula layer evaluates them, so `log(income)` or a name in backticks means here what it means
in a model, and columns are found by name in any table.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import patsy

from clusterglm.data import Data, Scope
from clusterglm.data.identifiers import are_numbered_labels, is_identifier
from clusterglm.data.levels import in_order
from clusterglm.data.row_order import find_canonical_order, read_sort_keys
from clusterglm.errors import ClusterGLMError, listing, warn
from clusterglm.formula import Factor, Numeric, learn_variable, parse, variable_from_dict
from clusterglm.formula.expressions.expression import Expression
from clusterglm.formula.lexer import quote, tokenize, unquote
from clusterglm.groups.averages import Counts

LARGEST = 1e100


@dataclass(frozen=True, eq=False)
class Input:
    """One variable: a number, a True/False flag as 1/0, or a factor as the codes of its levels."""

    variable: Numeric | Factor
    ordered: bool = False

    @classmethod
    def learn(cls, text: str, data: Data, scope: Scope) -> Self:
        variable, values = learn_variable(text, data, scope)
        if values.ndim != 1:
            raise ClusterGLMError(
                f"{text} makes several columns, but each input of groups must be one. "
                "Write the variables one by one."
            )
        assert isinstance(variable.source, Expression)
        if variable.source.learned and variable.source.by_row and variable.columns:
            # The last digits of a learned mean, as in scale(x), depend on the summation order.
            keys = read_sort_keys(data, variable.columns, np.arange(len(data)))
            sorted_data = data.subset(variable.columns, find_canonical_order(keys, len(data)))
            variable, _ = learn_variable(text, sorted_data, scope)
        if not isinstance(variable, Factor):
            return cls(variable)
        assert isinstance(variable.source, Expression)
        declared = variable.column and getattr(data[variable.column].dtype, "ordered", False)
        said = getattr(variable.source.evaluate(data), "contrast", None) is patsy.Poly
        return cls(variable, bool(declared or said or text.startswith("cut(")))

    @classmethod
    def of_numbers(cls, column: str) -> Self:
        return cls(Numeric(quote(column), Expression(quote(column), (column,))))

    @property
    def name(self) -> str:
        """The text of the variable; for a plain column, its name without backticks."""
        text = self.variable.name
        return unquote(text) if (unquote(text),) == self.variable.columns else text

    @property
    def is_flag(self) -> bool:
        levels = self.variable.levels if isinstance(self.variable, Factor) else [None]
        return all(isinstance(level, bool | np.bool_) for level in levels)

    @property
    def levels(self) -> tuple[Any, ...]:
        """What the codes stand for; empty for numbers and flags."""
        if isinstance(self.variable, Factor) and not self.is_flag:
            return tuple(self.variable.levels)
        return ()

    @property
    def is_nominal(self) -> bool:
        return bool(self.levels) and not self.ordered

    @property
    def original(self) -> Input:
        """The column that a number is calculated from, `income` for `log(income)`; else itself."""
        is_calculated = isinstance(self.variable, Numeric) and len(self.variable.columns) == 1
        return Input.of_numbers(*self.variable.columns) if is_calculated else self

    def encode(self, data: Data) -> np.ndarray:
        encoded = self.variable.encode(data)
        if isinstance(self.variable, Factor):
            meanings = self.variable.levels if self.is_flag else range(len(self.levels))
            return np.array([*meanings, np.nan], dtype=float)[encoded]
        return np.asarray(encoded, dtype=float)

    def values(self, data: Data) -> np.ndarray:
        """The encoded values, once they are known to be finite or missing."""
        values = self.encode(data)
        if (wild := np.abs(values) > LARGEST).any():
            raise ClusterGLMError(
                f"{self.name} is infinite, or too large to square, in {wild.sum():,} row(s), first "
                f"at index {data.index[wild.argmax()]}. Correct those rows or mark them missing."
            )
        return values

    def convert_to_sort_key(self, values: np.ndarray) -> np.ndarray:
        """Return encoded `values`, with nominal levels ranked by label, not in declared order."""
        if not self.is_nominal:
            return values
        ranks = {level: rank for rank, level in enumerate(in_order(self.levels))}
        table = np.array([*(ranks[level] for level in self.levels), np.nan])
        return table[np.nan_to_num(values, nan=-1).astype(np.intp)]

    def to_dict(self) -> dict[str, Any]:
        return {"variable": self.variable.to_dict(), "ordered": self.ordered}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        return cls(variable_from_dict(content["variable"]), content["ordered"])


Inputs = tuple[Input, ...]


class Learned(NamedTuple):
    """What to learn from. A term in a model passes this to a method, in place of a formula."""

    inputs: Inputs
    notes: tuple[str, ...] = ()
    counts: Counts = None  # the people in each row, where rows stand for several
    offsets: tuple[str, ...] = ()


def learn_inputs(
    texts: Iterable[str], named: Collection[str], data: Data, scope: Scope, distances: bool
) -> Learned:
    """The variables with these texts, each once. Those that were not `named` came from a dot.

    A dot leaves out identifiers, and numbered labels too if `distances` are to be measured.
    """

    def describes_nothing(name: str) -> bool:
        return name in data and (
            is_identifier(name, data[name]) or (distances and are_numbered_labels(name, data[name]))
        )

    names = {text: unquote(text) for text in texts}
    left_out = [name for name in names.values() if name not in named and describes_nothing(name)]
    notes = []
    if left_out:
        notes.append(
            f"The dot leaves out {listing(left_out)}, whose values look like identifiers or "
            "labels. To use such a column, write its name beside the dot."
        )
    inputs = tuple(Input.learn(t, data, scope) for t, name in names.items() if name not in left_out)
    if not inputs:
        problem = "There are no variables to learn groups from. Name at least one."
        raise ClusterGLMError(" ".join([problem, *notes]))
    for note in notes:
        warn(note)
    return Learned(inputs, tuple(notes))


def read_formula(
    text: str | Learned,
    data: Data,
    scope: Scope,
    distances: bool = True,
    weights: Any = None,
    reserved: Iterable[Any] = (),
) -> tuple[str | None, Learned]:
    """The left side, if there is one, and the inputs of a formula that is a plain sum.

    Only a tree, which measures no `distances`, has offsets. A dot leaves out their columns, and
    those that the `reserved` arguments name.
    """
    if isinstance(text, Learned):
        return None, text
    formula = parse(text, data)
    formula.refuse_random("Learning groups")
    others = [":".join(term) for term in formula.terms if len(term) > 1]
    if others := others + list(formula.offsets) * distances:
        raise ClusterGLMError(
            f"Groups are learned from a plain sum of variables, which {others[0]} does not fit. "
            "Join the variables with +, and write a product as I(a * b)."
        )
    in_offsets = _words(" ".join(formula.offsets))
    named = set(_words(text) - in_offsets) | weighted_names(weights)
    unasked = {*in_offsets, *(name for name in reserved if isinstance(name, str))} - named
    texts = [term[0] for term in formula.terms if unquote(term[0]) not in unasked]
    learned = learn_inputs(texts, named, data, scope, distances)
    return formula.response, learned._replace(offsets=formula.offsets)


def _words(text: str) -> Counter[str]:
    return Counter(unquote(token.text) for token in tokenize(text))


def weighted_names(weights: Any) -> set[str]:
    """The variables that `weights=` names, and so asks for."""
    return set(weights.keys()) if hasattr(weights, "keys") else set()


def values_of(inputs: Inputs, data: Data) -> np.ndarray:
    """Rows × inputs."""
    return np.array([each.values(data) for each in inputs]).T


def read_weights(argument: str, given: Any, data: Data) -> np.ndarray:
    """A column's name, or one weight for each row, as floats."""
    if np.ndim(given):
        data.attach(f"({argument})", given)
        given = f"({argument})"
    weights = Input.of_numbers(str(given)).values(data)
    if (bad := ~(weights >= 0)).any():
        raise ClusterGLMError(
            f"{argument}= is negative or missing in {bad.sum():,} row(s), first at index "
            f"{data.index[bad.argmax()]}. Correct them, or give those rows a weight of 0."
        )
    if len(weights) and not weights.any():
        raise ClusterGLMError(
            f"{argument}= is zero in every row. Give some rows a positive weight."
        )
    return weights


def read_counts(row_weights: Any, data: Data, counts: Counts = None) -> Counts:
    """`row_weights=` times any `counts`: integers if they are whole, and so count people."""
    if row_weights is None:
        return counts
    weights = read_weights("row_weights", row_weights, data) * (1 if counts is None else counts)
    is_whole = (weights == np.rint(weights)).all() and weights.sum() < 2**53
    return weights.astype(np.int64) if is_whole else weights


def columns_of(inputs: Inputs) -> tuple[str, ...]:
    """The data columns that the inputs read."""
    return tuple(dict.fromkeys(name for each in inputs for name in each.variable.columns))


def keep_apart(response: str, response_columns: Iterable[str], inputs: Inputs) -> None:
    """Refuse inputs that contain the response, which the groups would then seem to predict."""
    for name in set(response_columns).intersection(columns_of(inputs)):
        raise ClusterGLMError(
            f"The groups would be learned from {name!r}, which is also in the response, "
            f"{response}. They would seem to explain it whatever the data. "
            f"Remove {name!r} from their inputs."
        )


def named_inputs(
    names: str | Sequence[str], data: Data, scope: Scope, leaving: Collection[str] = ()
) -> Inputs:
    """Columns to describe or draw: by name, as expressions, or "." for all but dates."""
    texts: list[str] = []
    for name in map(str, np.atleast_1d(names)):
        every = (column for column in data.names if data[column].dtype.kind not in "mM")
        for each in every if name == "." else [name]:
            if each not in leaving:
                texts.append(quote(each) if each in data else each)
    return tuple(Input.learn(text, data, scope) for text in dict.fromkeys(texts))
