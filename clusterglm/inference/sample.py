"""What summaries and grid contrasts need from the rows. A saved fit keeps these instead of them."""

import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clusterglm.data import Block, Data, Rows
from clusterglm.data.rows import BLOCK_ROWS
from clusterglm.design.cells import cell_totals
from clusterglm.design.columns import Term
from clusterglm.design.layout import cell_codes
from clusterglm.errors import ClusterGLMError, listing
from clusterglm.families import Family
from clusterglm.families.transformations import find_sides
from clusterglm.formula import Design, Factor, Numeric, Training
from clusterglm.formula.expressions.decomposition import decompose
from clusterglm.formula.expressions.expression import Expression
from clusterglm.formula.expressions.values import as_numbers
from clusterglm.formula.lexer import quote
from clusterglm.formula.operands import numbers_of
from clusterglm.inference.outcomes import Outcomes, survey
from clusterglm.solver.solve import Solver
from clusterglm.storage import MIN_SAVED_ROWS

FREQUENCIES = "(frequencies)"  # the key, among a block's values, of how many rows each stands for
_SUMMARIES = ("covariate_means", "covariate_spreads", "input_means", "indicators")
_THRESHOLD = re.compile(r"I?\(.*[<>].*\)")


class CellTotals(NamedTuple):
    n: np.ndarray  # rows, or people where a row counts several
    weight: np.ndarray  # Σw
    exposure: np.ndarray  # Σw·exp(offset) under a log link, otherwise Σw
    total: np.ndarray  # Σwy


class Combinations(NamedTuple):
    """The combinations of some factors' levels that have rows."""

    codes: np.ndarray  # factors × combinations
    size: np.ndarray  # as `CellTotals.exposure`

    def merged(self, factors: Any = slice(None)) -> Combinations:
        """Each distinct combination of these factors, once."""
        codes = self.codes[factors]
        shape = codes.max(axis=1, initial=0) + 1
        place, cells = pd.factorize(np.ravel_multi_index(tuple(codes), shape), sort=True)
        return Combinations(np.array(np.unravel_index(cells, shape)), np.bincount(place, self.size))


@dataclass(frozen=True)
class ColumnReader:
    """Reads data columns on the fitted rows, which `used` marks (None if all are)."""

    data: Data
    used: np.ndarray | None

    def __call__(self, name: str) -> np.ndarray:
        """Return the numeric column `name`."""
        return self._select(numbers_of(Expression(quote(name), (name,)), self.data))

    def is_numeric(self, name: str) -> bool:
        return self.data[name].dtype.kind in "biuf"

    def encode_labels(self, name: str, labels: Sequence[Any]) -> np.ndarray:
        """Return each row's index in `labels`, or a negative number."""
        factor = Factor.of(name, Expression(quote(name), (name,)), labels)
        return self._select(factor.encode(self.data, strict=False))

    def _select(self, values: np.ndarray) -> np.ndarray:
        return values if self.used is None else values[self.used]


class Sample:
    """Each summary is computed when first asked for, or else was loaded.

    A `solver` saves work if it holds the rows as cells.
    """

    def __init__(
        self, training: Training | None, family: Family, solver: Solver | None = None
    ) -> None:
        self.training, self._family, self._solver = training, family, solver
        self._cells: dict[Term, CellTotals] = {}
        self._combinations: dict[Term, Combinations] = {}

    @property
    def _rows(self) -> Training:
        assert self.training
        return self.training

    @functools.cached_property
    def outcomes(self) -> Outcomes:
        return survey(self._rows.rows, self._family, self._rows.recipe.response.name)

    @property
    def counts_people(self) -> bool:
        return self.outcomes.counts_people(self._family)

    @functools.cached_property
    def covariate_means(self) -> dict[str, float]:
        """Over the fitted rows, for each numeric column behind a covariate or a threshold.

        emmeans holds the age in I(age > 40) at its mean. A column of two values has no such middle.
        """
        training, names = self._rows, set()
        for variable in self._rows.recipe.design.variables.values():
            if isinstance(variable, Numeric) and variable.source.column is not None:
                names.add(variable.source.column)
            elif isinstance(variable, Numeric) or _THRESHOLD.fullmatch(variable.name):
                numeric = {
                    c for c in variable.columns if training.source.sample[c].dtype.kind in "biuf"
                }
                names |= (
                    numeric
                    if isinstance(variable, Numeric)
                    else set(filter(self._has_a_middle, numeric))
                )
        return {name: float(mean[0]) for name, mean in self._means(sorted(names), ()).items()}

    @functools.cached_property
    def covariate_spreads(self) -> dict[str, float]:
        """The standard deviations about those means, which set the step of a derivative."""
        squares = self._means(list(self.covariate_means), (), self.covariate_means)
        return {name: math.sqrt(square[0]) for name, square in squares.items()}

    @functools.cached_property
    def input_means(self) -> dict[str, dict[str, np.ndarray]]:
        """For each learned factor, its clusters' means of the covariates that are its inputs."""
        return {
            name: self._means([c for c in factor.columns if c in self.covariate_means], (name,))
            for name, factor in learned_factors(self._rows.recipe.design).items()
        }

    @functools.cached_property
    def indicators(self) -> dict[str, np.ndarray]:
        """The covariates that are a no or a yes, each with its `CellTotals` at 0 and at 1."""
        rows, has_exposure = self._rows.rows, self._has_exposure
        names = [name for name, x in self._rows.recipe.design.numerics.items() if x.width == 1]

        def others(block: Block) -> np.ndarray:
            return np.array([np.sum(((x := block.values[n]) != 0) & (x != 1)) for n in names])

        def totals(name: str) -> np.ndarray:
            def add_up(block: Block) -> np.ndarray:
                codes = block.values[name].astype(np.intp)
                block = replace(block, values=block.values | {name: codes})
                return np.array(_totals(block, {name: 2}, counts_people, has_exposure))

            return rows.total(add_up)

        counts_people = self.counts_people
        strays: Any = rows.total(others) if names else []
        found = {x: totals(x) for x, n in zip(names, strays, strict=True) if not n}
        return {name: table for name, table in found.items() if table[1].all()}

    @functools.cached_property
    def response_sides(self) -> list[int] | None:
        """The result of `find_sides` for the steps of a transformed response.

        It is None for a fit that was saved in format 1 or 2.
        """
        expression = self._rows.recipe.response.source
        argument, steps = decompose(expression)
        if self._family.is_binomial or all(step.critical_point is None for step in steps):
            return [1] * len(steps)

        def find_extremes(data: Data, used: np.ndarray | None) -> list[float]:
            values = as_numbers(expression.evaluate_node(argument, data))
            values = values if used is None else values[used]
            return [values.min(), values.max()] if len(values) else []

        extremes = self._rows.total_used(find_extremes)
        return find_sides(steps, min(extremes), max(extremes))

    def _means(
        self, columns: list[str], within: Term, about: Mapping[str, float] | None = None
    ) -> dict[str, np.ndarray]:
        """Of the columns, or of their squared distances from `about`.

        Counts weigh by their trials, frequency or exposure. Precision weights play no part.
        """
        factors, has_exposure = self._rows.recipe.design.level_counts(within), self._has_exposure
        cells, is_counted = math.prod(factors.values()), self._family.has_zeros

        def add_up(block: Block, column: Callable[[str], np.ndarray]) -> np.ndarray:
            sizes = block.values.get(FREQUENCIES)
            if is_counted:
                sizes = block.exposures if has_exposure else block.weights
            codes = cell_codes(block, factors) if factors else None

            def total(values: np.ndarray) -> np.ndarray:
                values = values if sizes is None else values * sizes
                if codes is None:
                    return values.sum(dtype=float, keepdims=True)
                return np.bincount(codes, values, cells)

            sums = []
            for name in columns:
                values = (column(name) - about[name]) ** 2 if about else column(name)
                known = ~np.isnan(values)
                sums.append([total(values if known.all() else np.nan_to_num(values)), total(known)])
            return np.array(sums)

        sums = self.total_with_columns(add_up) if columns else []
        with np.errstate(invalid="ignore"):
            return {name: total / size for name, (total, size) in zip(columns, sums, strict=True)}

    @property
    def _has_exposure(self) -> bool:
        return bool(self._rows.recipe.offsets) and self._family.link.name == "log"

    def total_with_columns(self, function: Callable[[Block, ColumnReader], Any]) -> Any:
        """Add up a function of the fitted rows and of a reader of their data's columns."""
        recipe, rows = self._rows.recipe, self._rows.rows
        in_memory = rows if isinstance(rows, Block) else None

        def add_up(data: Data, used: np.ndarray | None) -> Any:
            column = ColumnReader(data, used)
            if in_memory:
                return function(in_memory, column)
            block, _ = recipe.read(data, recipe.design.variables, outcomes=True, strict=False)
            return function(block if used is None else block[used], column)

        return self._rows.total_used(add_up)

    def _has_a_middle(self, name: str) -> bool:
        some = self._rows.total_used(lambda data, _: list(data[name].dropna().unique()[:3]))
        return len(set(some)) > 2

    def has_cells(self, *names: str) -> bool:
        return self.training is not None or names in self._cells

    def has_every_total(self, name: str) -> bool:
        """False for a saved fit that withholds the totals of this factor's small levels."""
        return self.has_cells(name) and not np.isnan(self.cells(name).total).any()

    def cells(self, *names: str) -> CellTotals:
        """For each level of a factor, or each combination of several, the first fastest."""
        if names not in self._cells:
            training, solver = self._rows, self._solver
            factors = training.recipe.design.level_counts(names)
            rows, centre = (solver.compact, solver.centre) if solver else (training.rows, 0)
            weight, total = cell_totals(rows, factors)
            if self.counts_people:
                n = weight
            elif names[1:] or FREQUENCIES in training.recipe.variables:
                n = cell_totals(training.rows.then(_unweighted), factors)[0]
            else:
                n = training.census.counts[names[0]]
            exposure = (
                cell_totals(rows.then(_exposed), factors)[0] if self._has_exposure else weight
            )
            total = total + centre * weight
            self._cells[names] = CellTotals(np.rint(n).astype(int), weight, exposure, total)
        return self._cells[names]

    def total_by_cell(
        self,
        assign_cells: Callable[[Block, ColumnReader | None], np.ndarray],
        cell_count: int,
        reads_columns: bool,
    ) -> CellTotals:
        """As `cells`, where `assign_cells` gives each row's cell, or −1 to exclude the row.

        It receives a `ColumnReader` only if `reads_columns`.
        """
        counts_people, has_exposure = self.counts_people, self._has_exposure

        def add_up(block: Block, reader: ColumnReader | None = None) -> CellTotals:
            cells = assign_cells(block, reader)
            block = replace(block, values=block.values | {"(cell)": cells})[cells >= 0]
            return _totals(block, {"(cell)": cell_count}, counts_people, has_exposure)

        if reads_columns:
            return self.total_with_columns(add_up)
        return self._rows.rows.total(add_up, max(BLOCK_ROWS, cell_count))

    def has_combinations(self, names: Term) -> bool:
        return self.training is not None or any(set(names) <= set(x) for x in self._combinations)

    def combinations(self, names: Term) -> Combinations:
        """A saved fit has them for the factors of each term and of each nest."""
        if len(names) == 1:
            size = self.cells(*names).exposure
            return Combinations(np.arange(len(size))[None], size)
        for known, table in self._combinations.items():
            if set(names) <= set(known):
                return table.merged([known.index(name) for name in names])
        if self.training is None:
            raise ClusterGLMError(
                f"This saved fit does not hold the combinations of {listing(names)}: it has those "
                f"of a term or nest only, and none for a random factor with a level of under "
                f"{MIN_SAVED_ROWS} rows. Fit the model again from the data."
            )
        rows = self._solver.compact if self._solver else self._rows.rows
        self._combinations[names] = _tabulate(
            rows.then(_exposed) if self._has_exposure else rows, names
        )
        return self._combinations[names]

    def count_combinations(self, names: Term) -> Combinations:
        """As `combinations`, with `CellTotals.n` as the size. It needs the training rows."""
        if len(names) == 1:
            counts = self.cells(*names).n
            return Combinations(np.arange(len(counts))[None], counts)
        rows = self._rows.rows
        return _tabulate(rows if self.counts_people else rows.then(_unweighted), names)

    def to_dict(
        self, design: Design, nests: Sequence[Term], small_levels: Mapping[str, np.ndarray] | None
    ) -> dict[str, Any]:
        """`small_levels` has a mask for each factor, or is None if nothing is to be withheld."""
        tables = self._combinations
        if self.training:
            tables = dict(self._list_saved_combinations(design, nests, small_levels))
        content = {name: getattr(self, name) for name in _SUMMARIES}
        levels = {name: self.cells(name) for name in design.factors}
        if small_levels is not None:
            levels = {name: _withhold(x, small_levels[name]) for name, x in levels.items()}
            content["indicators"] = {
                name: np.array(_withhold(CellTotals(*table), table[0] < MIN_SAVED_ROWS))
                for name, table in self.indicators.items()
            }
        return content | {
            "response_sides": self.response_sides,
            "levels": [[name, *totals] for name, totals in levels.items()],
            "combinations": [[names, *table] for names, table in tables.items()],
        }

    def _list_saved_combinations(
        self, design: Design, nests: Sequence[Term], small_levels: Mapping[str, np.ndarray] | None
    ) -> Iterator[tuple[Term, Combinations]]:
        """A random factor with a small level is left out: its combinations are that level's values.

        A fixed factor's are disclosed anyway, by which predictions are estimable.
        """
        inputs = [
            (name, each.name)
            for name, learned in learned_factors(design).items()
            for each in input_factors(design, learned)
        ]
        saved: list[set[str]] = []
        for names in (*nests, *map(design.factors_of, design.parts[::-1]), *inputs):
            if small_levels is not None:
                names = tuple(
                    name
                    for name in names
                    if not (design.factors[name].is_random and small_levels[name].any())
                )
            if len(names) < 2 or any(set(names) <= other for other in saved):
                continue
            saved.append(set(names))
            codes, size = self.combinations(names)
            if small_levels is not None:
                counts = self.count_combinations(names).size
                size = _withhold_sizes(size, counts, counts < MIN_SAVED_ROWS)
            yield names, Combinations(codes, size)

    @classmethod
    def from_dict(cls, content: dict[str, Any], family: Family) -> Sample:
        sample = cls(None, family)
        vars(sample).update({name: content[name] for name in _SUMMARIES})
        sample.response_sides = content.get("response_sides")
        sample._cells = {(name,): CellTotals(*totals) for name, *totals in content["levels"]}
        sample._combinations = {
            tuple(names): Combinations(*table) for names, *table in content["combinations"]
        }
        return sample


def learned_factors(design: Design) -> dict[str, Factor]:
    return {name: f for name, f in design.factors.items() if f.is_learned}


def input_factors(design: Design, learned: Factor) -> list[Factor]:
    """The model's other factors that are made of a learned factor's own inputs."""
    others = (f for f in design.factors.values() if not f.is_learned)
    return [factor for factor in others if set(factor.columns) <= set(learned.columns)]


def _tabulate(rows: Rows, names: Term) -> Combinations:
    """Return the combinations of the factors `names` that have rows, with their total weight."""

    def tabulate_block(block: Block) -> list[Combinations]:
        codes = np.array([block.values[name] for name in names], dtype=np.intp)
        return (
            [Combinations(codes, block.weigh(np.ones(block.size))).merged()] if block.size else []
        )

    pieces = zip(*rows.total(tabulate_block, 2**18), strict=True)
    return Combinations(*map(np.hstack, pieces)).merged()


def _withhold(totals: CellTotals, is_small: np.ndarray) -> CellTotals:
    """Return `totals` with NaN for the small cells, apart from their counts."""
    n, weight, exposure, total = totals
    weight, exposure = (_withhold_sizes(x, n, is_small) for x in (weight, exposure))
    return CellTotals(n, weight, exposure, np.where(is_small, np.nan, total))


def _withhold_sizes(sizes: np.ndarray, counts: np.ndarray, is_small: np.ndarray) -> np.ndarray:
    """Sizes that only repeat the counts disclose nothing."""
    return np.where(is_small & (sizes != counts), np.nan, sizes)


def _totals(
    block: Block, factors: dict[str, int], counts_people: bool, has_exposure: bool
) -> CellTotals:
    weight, total = cell_totals(block, factors)
    n = weight if counts_people else cell_totals(_unweighted(block), factors)[0]
    exposure = cell_totals(_exposed(block), factors)[0] if has_exposure else weight
    return CellTotals(np.rint(n).astype(int), weight, exposure, total)


def _exposed(block: Block) -> Block:
    return replace(block, weights=block.exposures)


def _unweighted(block: Block) -> Block:
    return replace(block, weights=block.values.get(FREQUENCIES))
