"""The reference grid: its axes, which groups are asked for, and each variable's value at a point.

The grid has an axis for each data column behind the model.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from clusterglm.contrasts.averaging import Points, Positions
from clusterglm.contrasts.naming import axis_called, find_cells, find_positions, focus_called
from clusterglm.data import as_data
from clusterglm.data.levels import is_number
from clusterglm.data.matching import places_of
from clusterglm.data.sources import distinct_values
from clusterglm.design.columns import Term
from clusterglm.errors import ClusterGLMError, listing
from clusterglm.formula import Factor, Variable
from clusterglm.formula.expressions.expression import Expression
from clusterglm.inference.basis import Basis
from clusterglm.inference.nesting import nests
from clusterglm.inference.sample import input_factors, learned_factors


class Grid:
    """Groups run along the `focus` axes, the first fastest, and then along the `by` axes.

    If `labels` lists the levels or cells that the comparisons involve, only those become groups.
    """

    def __init__(
        self,
        basis: Basis,
        factor: Any,
        by: Any,
        at: Mapping[str, Any] | None,
        proportional: bool = False,
        labels: Sequence[Any] | None = None,
    ) -> None:
        self.basis, self.proportional = basis, proportional
        if not isinstance(at, Mapping | None):
            raise ClusterGLMError('at= takes columns and their values, as in at={"age": 40}.')
        at = {axis_called(basis.recipe, name, "at"): value for name, value in (at or {}).items()}
        by = [] if by is None else np.atleast_1d(by).tolist()
        self.by = [axis_called(basis.recipe, name, "by") for name in by]
        self.focus = focus_called(basis.recipe, factor, at)
        self.outer = [*self.focus, *self.by[::-1]]
        if len(set(self.outer)) < len(self.outer):
            raise ClusterGLMError(f"by= repeats {listing(self.outer)}. Name another factor, once.")

        self.axes: dict[str, list[Any]] = {c: [x] for c, x in basis.sample.covariate_means.items()}
        self.factors = {
            f.title: f for f in basis.design.factors.values() if not self._follows(f, at)
        }
        self.axes |= {title: list(f.levels) for title, f in self.factors.items()}
        self.fixed = {name: self._chosen(name, value) for name, value in at.items()}
        self.axes |= self.fixed
        for name in self.by:
            if name not in self.factors and name not in self.fixed:
                raise ClusterGLMError(
                    f"by={name!r} is not a factor of the model. Give its values too: "
                    f"at={{{name!r}: [...]}}."
                )
        self.leaders = self._leaders()
        self.requested_cells = self._find_requested_cells(labels) if labels else None
        if self.requested_cells is None:
            groups = self.crossed(self.outer)
        else:
            groups = self.crossed(self.by[::-1]).spread_over(self.requested_cells)[0]
        self.groups = self._existing(groups)
        self.count = self.groups.size

    @property
    def title(self) -> str:
        return " and ".join(self.focus)

    @property
    def factor(self) -> Factor | None:
        """The factor whose levels the groups are, if they are just that."""
        return self.factors.get(self.focus[0]) if len(self.focus) == 1 else None

    @property
    def averaged(self) -> list[str]:
        return [name for name in self.axes if name not in self.outer and len(self.axes[name]) > 1]

    def crossed(self, names: Sequence[str]) -> Points:
        return Points.crossed({name: len(self.axes[name]) for name in names})

    def observed_cells(self, names: Term) -> Points:
        """The combinations of these variables that have rows, weighted by how many."""
        codes, size = self.basis.sample.combinations(names)
        places = {}
        for name, own in zip(names, codes, strict=True):
            factor = self.basis.design.factors[name]
            chosen, place = self.axes[factor.title], np.full(len(factor.levels), -1)
            place[factor.positions(chosen)[:-1]] = np.arange(len(chosen))
            places[factor.title] = place[own]
        return Points(places, size).take(np.min(list(places.values()), axis=0) >= 0)

    @functools.cached_property
    def nests(self) -> list[Points]:
        """For each set of nested factors, the cells that exist. Each parent weighs the same."""
        nesting, factors, found = self.basis.nesting, self.basis.design.factors, []
        for nest in nests(nesting):
            names = [
                name for name in nest if self.factors.get(factors[name].title) is factors[name]
            ]
            if len(names) < 2:
                continue
            points = self.observed_cells(tuple(names))
            if not self.proportional:
                points = self.crossed([])
                for name in names:
                    parents = [parent for parent in nesting.get(name, ()) if parent in names]
                    cells = self.observed_cells((*parents, name))
                    points = points.spread_over(Points(cells.places, np.ones(cells.size)))[0]
            found.append(points)
        return found

    def _find_requested_cells(self, labels: Sequence[Any]) -> Points | None:
        """Return the points on the focus axes that `labels` name, the first axis fastest.

        Returns None if a label is unknown, so that its error can suggest any of the levels.
        """
        if self.factor and self.factor.empty and all(map(pd.api.types.is_hashable, labels)):
            indexes = places_of(labels, self.factor.empty)
            labels = [label for label, index in zip(labels, indexes, strict=True) if index < 0]
        if not (self.focus and (cells := find_cells([self.axes[x] for x in self.focus], labels))):
            return None
        ordered = np.unique(np.array(cells)[:, ::-1], axis=0)[:, ::-1]
        return Points(dict(zip(self.focus, ordered.T, strict=True)), np.ones(len(ordered)))

    def _existing(self, groups: Points) -> Points:
        for nest in self.nests:
            groups = groups.take(np.unique(groups.spread_over(nest)[1]))
        if not groups.size:
            raise ClusterGLMError(
                "The requested levels never occur together, because their factors are nested. "
                "Choose others."
            )
        return groups

    def _leaders(self) -> dict[str, Factor]:
        """The axes that are a learned factor's inputs, and so follow its clusters unless set."""
        design = self.basis.design
        leaders: dict[str, Factor] = {}
        for learned in sorted(
            learned_factors(design).values(), key=lambda f: f.title in self.outer
        ):
            inputs = [c for c in learned.columns if c in self.basis.sample.covariate_means]
            inputs += [f.title for f in input_factors(design, learned) if f.title in self.factors]
            leaders |= {name: learned for name in inputs if name not in (*self.fixed, *self.outer)}
        return leaders

    def _follows(self, factor: Factor, at: Mapping[str, Any]) -> bool:
        """Whether a computed factor takes its value from its columns, instead of being an axis.

        It does if they have values anyway: as covariates, as factors, or from at=.
        """
        if (
            factor.is_random
            or factor.column is not None
            or not isinstance(factor.source, Expression)
        ):
            return False
        given = {*at, *self.axes, *(f.column for f in self.basis.design.factors.values())}
        return set(factor.columns) <= given and factor.title not in (*self.outer, *at)

    def _chosen(self, name: str, value: Any) -> list[Any]:
        """The values that at= gives an axis."""
        levels = self.factors[name].levels if name in self.factors else self._labels_of(name)
        is_level = isinstance(value, tuple) and value in levels
        values = list(value) if pd.api.types.is_list_like(value) and not is_level else [value]
        if values and levels:
            return list(dict.fromkeys(levels[i] for i in find_positions(name, levels, values)))
        kinds = bool if name in self.axes else (bool, str)
        if not (
            values
            and all(isinstance(x, kinds) or (is_number(x) and math.isfinite(x)) for x in values)
        ):
            raise ClusterGLMError(
                f"at= gives {name} the value {value!r}. Each value must be a level or a finite "
                "number."
            )
        return values

    def _labels_of(self, name: str) -> list[Any]:
        """The values of a text column that only a calculation uses, if the rows are at hand."""
        source = training.source if (training := self.basis.sample.training) else None
        if source is None or name in self.axes or source.sample[name].dtype.kind != "O":
            return []
        return distinct_values(source, name)

    def _is_axis(self, variable: Variable) -> TypeGuard[Factor]:
        return isinstance(variable, Factor) and variable.title in self.factors

    def axes_of(self, variable: Variable) -> tuple[str, ...]:
        return (variable.title,) if self._is_axis(variable) else variable.columns

    def axes_by_term(self) -> list[list[str]]:
        design = self.basis.design
        return [
            [x for name in t for x in self.axes_of(design.variables[name])] for t in design.order
        ]

    def columns_at(self, variable: Variable, places: Positions, size: int) -> dict[str, Any]:
        """The data behind a variable. An axis that is not in `places` is at its first value."""
        columns: dict[str, Any] = {}
        for name in variable.columns:
            if name not in self.axes:
                raise ClusterGLMError(
                    f"{variable.name} needs a value of {name}. Give one with at=."
                )
            if name in self.leaders and name not in self.factors:
                leader = self.leaders[name]
                means = self.basis.sample.input_means[leader.name]
                if name not in means:
                    raise ClusterGLMError(
                        f"This saved fit does not hold each cluster's own values of {name}. Give "
                        "one with at=, or fit the model again from the data."
                    )
                columns[name] = means[name][self.values(leader, places, size)]
            else:
                columns[name] = _as_array(self.axes[name]).take(
                    places.get(name, np.zeros(size, int))
                )
        return columns

    def values(self, variable: Variable, places: Positions, size: int) -> np.ndarray:
        """A variable's numbers or codes at these points."""
        if self._is_axis(variable):
            along = places.get(variable.title, np.zeros(size, int))
            return variable.positions(self.axes[variable.title])[along]
        return encoded(variable, self.columns_at(variable, places, size))

    def offsets(self, per_unit: bool) -> list[Variable]:
        """Those that at= sets. A rate is `per_unit`, even if its exposure is a covariate too."""
        given = self.fixed.keys() - (self.basis.sample.covariate_means if per_unit else ())
        return [each for each in self.basis.recipe.offsets if given.intersection(each.columns)]


def encoded(variable: Variable, columns: Mapping[str, Any]) -> np.ndarray:
    assert isinstance(variable.source, Expression)
    if variable.source.column:
        return np.asarray(columns[variable.source.column], dtype=float)
    variable.source.require_replayable()
    values = variable.encode(as_data(columns))
    if not np.isfinite(values).all() or (isinstance(variable, Factor) and values.min() < 0):
        raise ClusterGLMError(
            f"{variable.name} is undefined at, or right beside, the value of {listing(columns)} "
            "that is used. Give another with at=."
        )
    return values


def _as_array(values: list[Any]) -> Any:
    return np.array(values) if isinstance(values[0], float) else pd.Index(values)
