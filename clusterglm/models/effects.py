"""What each term of a model does, as comparisons with a reference that a reader can name.

A comparison is a difference between rows of the design: a level minus the reference level, or a
covariate one unit higher. An interaction is a difference of such differences. So the result does
not depend on how the factors were coded.
"""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clusterglm.data import Block, Data, as_data
from clusterglm.design.columns import Term
from clusterglm.formula import Numeric
from clusterglm.formula.expressions.expression import Expression
from clusterglm.formula.lexer import quote
from clusterglm.formula.operands import numbers_of
from clusterglm.models.model import Model
from clusterglm.models.wording import reference_of
from clusterglm.report.numbers import number

_SHARES = (0.1, 0.25, 0.75, 0.9)  # of the people, at or below the points on a curve


class Comparisons(NamedTuple):
    """A term's rows in a table."""

    levels: list[str]
    values: dict[str, np.ndarray]  # each row's codes or numbers, for the term's variables
    versus: dict[str, np.ndarray]  # what is subtracted, for the variables that are differenced
    cells: np.ndarray | None = None  # each row's cell of the term's factors

    @property
    def is_reference(self) -> np.ndarray:
        """Where there is no difference to take."""
        same = [
            (self.values[name] == other).reshape(len(other), -1).all(axis=1)
            for name, other in self.versus.items()
        ]
        return np.any(same, axis=0) if same else np.zeros(len(self.levels), bool)


@dataclass(frozen=True)
class Effects:
    model: Model

    @functools.cached_property
    def held(self) -> dict[str, np.ndarray]:
        """Curves and interacting covariates at their columns' means. Zero may lie far outside."""
        means, design = self.model.sample.covariate_means, self.model.design
        held: dict[str, np.ndarray] = {}
        crossed = {name for term in design.order if term[1:] for name in term}
        crossed -= self.model.sample.indicators.keys()
        for name, variable in design.numerics.items():
            is_known = variable.source.by_row and means.keys() >= set(variable.columns) != set()
            if is_known and (variable.width > 1 or name in crossed):
                at_means = variable.encode(as_data({c: [means[c]] for c in variable.columns}))
                held |= {name: at_means[0]} if np.isfinite(at_means).all() else {}
        return held

    @functools.cached_property
    def base(self) -> dict[str, Any]:
        """The reference point: reference levels, and covariates at zero unless they are `held`."""
        design = self.model.design
        zeros = {
            name: np.zeros(v.width) if v.width > 1 else 0.0 for name, v in design.numerics.items()
        }
        return {name: reference_of(f) for name, f in design.factors.items()} | zeros | self.held

    @functools.cached_property
    def nests(self) -> dict[str, tuple[str, np.ndarray]]:
        """For the b of a/b: a, and b's reference within each level of a.

        That is b's own reference if it occurs there, and otherwise the first level that does.
        """
        design, sample, nests = self.model.design, self.model.sample, {}
        for term in design.cell_terms:
            inner = [name for name in term if (name,) not in design.order]
            if len(term) == 2 and len(inner) == 1 and sample.has_combinations(term):
                (name,), (outer,) = inner, set(term) - set(inner)
                shape = list(design.level_counts(term).values())
                occurs = np.zeros(shape, bool)
                occurs[tuple(sample.combinations(term).codes)] = True
                occurs, usual = occurs.T if term[0] == name else occurs, self.base[name]
                nests[name] = outer, np.where(occurs[:, usual], usual, occurs.argmax(axis=1))
        return nests

    def rows_at(self, size: int, values: dict[str, np.ndarray]) -> sparse.csr_array:
        """Rows of the design, with every other variable at the reference point."""
        base = {name: np.repeat(np.array([x]), size, axis=0) for name, x in self.base.items()}
        for name, (outer, references) in self.nests.items():
            base[name] = references[(base | values)[outer]]
        return self.model.design_rows(Block(size, base | values))

    def functions(self, rows: Comparisons) -> sparse.csr_array:
        """Inclusion and exclusion: (a − a₀)(b − b₀) is ab − a₀b − ab₀ + a₀b₀."""
        names, size = list(rows.versus), len(rows.levels)
        subsets = [s for k in range(len(names) + 1) for s in itertools.combinations(names, k)]
        total = sum(
            (-1) ** len(subset)
            * self.rows_at(size, rows.values | {name: rows.versus[name] for name in subset})
            for subset in subsets
        )
        return sparse.csr_array(total if names else total - self.rows_at(size, {}))

    def of(self, term: Term) -> Comparisons | None:
        """None for a term that only a test can sum up, such as an interaction with a curve."""
        design = self.model.design
        numerics = [design.numerics[name] for name in term if name in design.numerics]
        if any(variable.width > 1 for variable in numerics):
            return None if term[1:] else self._along_curve(numerics[0])
        indicators = self.model.sample.indicators
        if not term[1:] and term[0] in indicators:
            both = np.arange(2)
            return Comparisons(["0", "1"], {term[0]: 1.0 * both}, {term[0]: np.zeros(2)}, both)
        factors = tuple(name for name in term if name in design.factors)
        shape = list(design.level_counts(factors).values())
        cells = np.arange(math.prod(shape))
        if factors[1:] and self.model.sample.has_combinations(factors):
            occurring = tuple(self.model.sample.combinations(factors).codes)
            cells = np.ravel_multi_index(occurring, shape, order="F")
        codes = np.unravel_index(cells, shape, order="F") if factors else ()
        order = np.lexsort(codes[::-1]) if factors else cells
        values = {name: each[order] for name, each in zip(factors, codes, strict=True)}
        cells, size = cells[order], len(cells)

        # As in R's coding, a factor is differenced only if the term without it is in the model.
        margins = {frozenset(), *map(frozenset, design.order)}
        differenced = [name for name in factors if frozenset(term) - {name} in margins]
        versus = {name: np.full(size, self.base[name]) for name in differenced}
        for name in self.nests.keys() & versus.keys():
            outer, references = self.nests[name]
            versus[name] = references[values[outer]] if outer in values else versus[name]
        for variable in numerics:
            versus[variable.name] = np.full(size, self.base[variable.name])
            values[variable.name] = versus[variable.name] + 1
        labels = [
            ["1"] * size
            if x in indicators
            else [str(design.factors[x].levels[i]) for i in values[x]]
            for x in term
            if x in factors or x in indicators
        ]
        levels = [" × ".join(cell) for cell in zip(*labels, strict=True)] or ["per unit"]
        if 0 < len(labels) < len(term):
            levels = [f"{level}, per unit" for level in levels]
        rows = Comparisons(levels, values, versus, cells)
        is_crossed = len(term) > 1 and len(differenced) == len(factors)
        return _taken(rows, ~rows.is_reference) if is_crossed else rows

    def _along_curve(self, variable: Numeric) -> Comparisons | None:
        """A spline's coefficients mean nothing singly, so some values are set against the mean."""
        training, name = self.model.sample.training, variable.name
        if not (training and isinstance(training.source, Data) and name in self.held):
            return None
        data, block = self.model.in_memory("This")
        column, *others = variable.columns
        users = [v for v in self.model.design.variables.values() if column in v.columns]
        if others or users[1:]:
            return None
        x = numbers_of(Expression(quote(column), (column,)), data).astype(float)
        x = x if training.used is None else x[training.used]
        people = block.weights if self.model.sample.counts_people else None
        points = np.unique(np.quantile(x, _SHARES, method="inverted_cdf", weights=people))
        mean = self.model.sample.covariate_means[column]
        points = np.sort([*points[~np.isclose(points, mean, 1e-9, 0)], mean])
        levels = [number(point) + " (mean)" * bool(point == mean) for point in points]
        values = variable.encode(as_data({column: points}))
        values[points == mean] = self.held[name]
        return Comparisons(
            levels, {name: values}, {name: np.tile(self.held[name], (len(points), 1))}
        )


def _taken(rows: Comparisons, kept: np.ndarray) -> Comparisons:
    values, versus = ({k: x[kept] for k, x in each.items()} for each in (rows.values, rows.versus))
    cells = None if rows.cells is None else rows.cells[kept]
    return Comparisons(list(itertools.compress(rows.levels, kept)), values, versus, cells)
