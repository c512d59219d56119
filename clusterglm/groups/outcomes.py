"""The left side of `tree()`: a number, an event, counts with their exposure, or classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterglm.data import Data, Scope
from clusterglm.data.identifiers import are_numbered_labels
from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.families import family_named
from clusterglm.formula import Factor, Response, variable_from_dict
from clusterglm.formula.variables import define_variable
from clusterglm.groups.averages import Counts, are_survey_weights, weigh
from clusterglm.groups.cart import Target
from clusterglm.groups.inputs import Input, Inputs, read_weights
from clusterglm.groups.people import People
from clusterglm.groups.targets import target_of

METHODS = ("anova", "class", "poisson")
MOST_CLASSES = 100


@dataclass(frozen=True, eq=False)
class TreeOutcome:
    """Every row's response, with NaN for missing. For `classes` it is their codes."""

    name: str
    columns: tuple[str, ...]
    method: str
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None
    classes: Sequence[Any]

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.y if self.offset is None else self.y + self.offset) & (
            self.weights > 0
        )

    def target(self, used: np.ndarray, counts: Counts) -> tuple[Target, str]:
        """That of the used rows, and a sentence on what its means are if they are not plain."""
        y, weights = self.y[used], weigh(self.weights[used], counts)
        if counts is None or are_survey_weights(counts):
            counts = np.ones(len(y), np.int64)
        family = family_named("poisson" if self.method == "poisson" else "gaussian")
        family.check_response(self.name, y.min(), y.max())
        offset = None if self.offset is None else self.offset[used]
        target, meaning = target_of(People(np.arange(len(y)), y, counts, weights), offset, family)
        return target._replace(classes=len(self.classes)), meaning


@dataclass(frozen=True)
class OutcomeSpec:
    """The response and offsets as they were learned, which can be read from any rows.

    The response is a `Factor` if the method is "class".
    """

    name: str
    method: str
    response: Response | Factor
    offsets: Inputs

    @classmethod
    def learn(
        cls, name: str, offsets: Sequence[str], method: str | None, data: Data, scope: Scope
    ) -> OutcomeSpec:
        variable = define_variable(name, data, scope)
        is_many = isinstance(variable, Factor) and _present(variable, data) > 2
        usual = "class" if is_many else "poisson" if offsets else "anova"
        method = one_of("method", usual if method is None else method, METHODS)
        response: Response | Factor
        if method == "class":
            if not isinstance(variable, Factor):
                variable = define_variable(f"C({name})", data, scope)
            assert isinstance(variable, Factor)
            response = variable
            if offsets or len(response.levels) > MOST_CLASSES:
                raise ClusterGLMError(
                    f"A tree for classes takes no offset, and at most {MOST_CLASSES} classes; "
                    f"{name} has {len(response.levels):,}. Merge them, or give a numeric response."
                )
        else:
            name, response = _numbers(name, data, scope)
        return cls(name, method, response, tuple(Input.learn(x, data, scope) for x in offsets))

    def read(self, data: Data, weights: Any) -> TreeOutcome:
        response, offset = self.response, None
        classes: Sequence[Any] = ()
        if isinstance(response, Factor):
            classes = response.levels
            y = np.append(np.arange(len(classes)), np.nan)[response.encode(data)]
        else:
            y = np.asarray(response.encode(data)[0], dtype=float)
        if self.offsets:
            offset = np.sum([each.values(data) for each in self.offsets], axis=0)
        given = np.ones(len(data)) if weights is None else read_weights("weights", weights, data)
        return TreeOutcome(self.name, response.columns, self.method, y, given, offset, classes)

    def to_dict(self) -> dict[str, Any]:
        offsets = [each.to_dict() for each in self.offsets]
        return vars(self) | {"response": self.response.to_dict(), "offsets": offsets}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> OutcomeSpec:
        load: Any = variable_from_dict if content["method"] == "class" else Response.from_dict
        offsets = tuple(map(Input.from_dict, content["offsets"]))
        return cls(content["name"], content["method"], load(content["response"]), offsets)


def _present(labels: Factor, data: Data) -> int:
    return int((np.unique(labels.encode(data)) >= 0).sum())


def _numbers(name: str, data: Data, scope: Scope) -> tuple[str, Response]:
    """Read as a binomial response is: numbers as they are, and two labels as 1 for the event."""
    response = Response.learn(name, data, scope, binomial=True, event=None)
    y = np.asarray(response.encode(data)[0], dtype=float)
    if response.counts or np.isinf(y).any():
        raise ClusterGLMError(f"A tree's response is one column of finite values; {name} is not.")
    if response.outcomes:
        return f"{name} = {response.outcomes[1]}", response
    if (column := response.source.column) and are_numbered_labels(column, y):
        raise ClusterGLMError(
            f"{name} looks like numbered labels, and a tree would average them. Write C({name}) "
            f"for the rules of all groups, or I({name} == {np.nanmin(y):.0f}) for those of one. If "
            f"it is a quantity, write I({name})."
        )
    return name, response
