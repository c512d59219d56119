"""A formula after it has met its training rows: frozen, picklable, and replayable on any rows."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clusterglm.data.rows import Block
from clusterglm.data.sources import Data
from clusterglm.design.columns import Term
from clusterglm.design.layout import Layout
from clusterglm.errors import ClusterGLMError
from clusterglm.formula.design import Design
from clusterglm.formula.expressions.expression import Expression
from clusterglm.formula.response import Response
from clusterglm.formula.terms import Formula
from clusterglm.formula.variables import Factor, GroupLoader, Numeric, Variable, variable_from_dict

WEIGHTS = "(weights)"


@dataclass(frozen=True)
class Recipe:
    formula: Formula
    response: Response
    variables: Mapping[str, Variable]
    offsets: tuple[Numeric, ...] = ()
    weights: Numeric | None = None
    existing: Mapping[Term, np.ndarray] = field(default_factory=dict)  # as in `Columns`
    included: tuple[int, ...] = ()  # the random terms whose effects are columns of the design

    @functools.cached_property
    def design(self) -> Design:
        design = Design.of(self.formula, self.variables, self.existing)
        for index in self.included:
            design = design.with_random(index, *self.random_term(index))
        return design

    @functools.cached_property
    def leaked_factors(self) -> list[str]:
        """The names of the formula's groups that were learned from the response of its own rows."""
        names = [k for k, v in self.variables.items() if isinstance(v, Factor) and v.has_leakage]
        return [name for name in names if name in self.formula.every_variable]

    def random_term(self, index: int) -> tuple[Design, Factor]:
        """The columns whose coefficients vary, and the factor that they vary by."""
        term = self.formula.random[index]
        group = self.variables[term.group]
        assert isinstance(group, Factor)
        effects = replace(
            self.formula, intercept=term.intercept, terms=term.terms, written=term.terms
        )
        return Design.of(effects, self.variables), replace(group, is_random=True)

    @property
    def columns(self) -> set[str]:
        """The data columns that predictions need."""
        return {c for v in (*self.design.variables.values(), *self.offsets) for c in v.columns}

    def encode(
        self, data: Data, outcomes: bool = False, strict: bool = True
    ) -> tuple[Block, np.ndarray]:
        """The complete rows of new data, and a mask of which they are.

        With `outcomes`, the response is read too, and the weights if the data has them.
        Unless `strict`, a row with an unseen level counts as incomplete instead of being an error.
        """
        variables = self.design.variables
        for variable in (*variables.values(), *self.offsets):
            if isinstance(variable.source, Expression):
                variable.source.require_replayable()
        weights = self.weights if self.weights and self.weights.columns[0] in data else None
        block, gaps = replace(self, weights=weights).read(data, variables, outcomes, strict)
        complete = ~functools.reduce(np.logical_or, gaps.values(), np.zeros(len(data), dtype=bool))
        return block[complete] if gaps else block, complete

    def read(
        self, data: Data, variables: Mapping[str, Variable], outcomes: bool, strict: bool = True
    ) -> tuple[Block, dict[str, np.ndarray]]:
        """All rows, and where each variable that has missing values has them."""
        gaps: dict[str, np.ndarray] = {}

        def checked(name: str, values: np.ndarray, is_factor: bool = False) -> np.ndarray:
            missing = _missing_codes(values) if is_factor else _missing_numbers(name, values, data)
            if missing is not None:
                gaps[name] = missing
            return values

        values = {
            key: checked(v.name, v.encode(data, strict), True)
            if isinstance(v, Factor)
            else checked(v.name, v.encode(data))
            for key, v in variables.items()
        }
        offsets = [np.asarray(checked(v.name, v.encode(data)), float) for v in self.offsets]
        block = Block(len(data), values, offset=sum(offsets[1:], offsets[0]) if offsets else None)
        if not outcomes:
            return block, gaps
        y, trials = self.response.encode(data)
        checked(self.response.name, y if trials is None else trials)
        weights = trials
        if self.weights:
            prior = np.asarray(checked(self.weights.name, self.weights.encode(data)), float)
            if np.any(prior < 0):
                raise ClusterGLMError(
                    f"{self.weights.name} has negative weights. Use zero or more."
                )
            weights = prior if trials is None else prior * trials
        return replace(block, y=y, weights=weights, trials=trials), gaps

    def matrix(self, block: Block) -> np.ndarray:
        """The model matrix in full, as `patsy.dmatrix` would build it."""
        return Layout(self.design).dense(block)

    def to_dict(self) -> dict[str, Any]:
        return {
            "formula": self.formula.to_dict(),
            "response": self.response.to_dict(),
            "variables": [
                [key, self.variables[key].to_dict()] for key in self.formula.every_variable
            ],
            "offsets": [offset.to_dict() for offset in self.offsets],
            "weights": self.weights and self.weights.to_dict(),
            "existing": list(self.existing.items()),
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any], load_groups: GroupLoader | None = None) -> Recipe:
        load: Callable[[dict[str, Any]], Any] = functools.partial(
            variable_from_dict, load_groups=load_groups
        )
        return cls(
            Formula.from_dict(content["formula"]),
            Response.from_dict(content["response"]),
            {key: load(variable) for key, variable in content["variables"]},
            tuple(map(load, content["offsets"])),
            content["weights"] and load(content["weights"]),
            {tuple(names): cells for names, cells in content.get("existing", ())},
        )


def _missing_codes(codes: np.ndarray) -> np.ndarray | None:
    return codes < 0 if codes.min(initial=0) < 0 else None


def _missing_numbers(name: str, values: np.ndarray, data: Data) -> np.ndarray | None:
    if values.dtype.kind != "f":
        return None
    with np.errstate(all="ignore"):
        # One fast pass: squares add to a finite number unless something is amiss or enormous.
        if np.einsum(values, range(values.ndim), values, range(values.ndim), []) < 1e290:
            return None
    wild = (np.abs(values) > np.float64(1e140)).reshape(len(values), -1).any(axis=1)
    if wild.any():
        raise ClusterGLMError(
            f"{name} is infinite, or too large to square, in {wild.sum():,} row(s), first at index "
            f"{data.index[wild.argmax()]}. Correct those rows or mark them missing; log(0) and "
            "division by zero are the usual causes."
        )
    missing = np.isnan(values).reshape(len(values), -1).any(axis=1)
    return missing if missing.any() else None
