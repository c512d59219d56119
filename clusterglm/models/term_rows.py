"""The numbers of `fit.table()`: each term's counts, estimates, limits and test."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from clusterglm.design.columns import Term
from clusterglm.inference.likelihood import Profiles
from clusterglm.inference.sample import CellTotals
from clusterglm.inference.wald import critical_value, f_tail, joint_test, p_values
from clusterglm.models import term_tests, wording
from clusterglm.models.effects import Comparisons, Effects
from clusterglm.models.estimation import refit
from clusterglm.models.model import Model

ADJUSTED = ["estimate", "conf_low", "conf_high", "p_value"]
CRUDE = ["crude", "crude_low", "crude_high", "crude_p_value"]


@dataclass(frozen=True)
class TermRows:
    """One term's part of the table."""

    frame: pd.DataFrame  # without the columns that do not apply to this term
    is_reference: np.ndarray
    has_levels: bool  # its estimates compare levels, and so share their digits with other such
    is_tested_jointly: bool = False


@dataclass(frozen=True)
class Tabulation:
    """A model, the names of its variables and a confidence level."""

    model: Model
    names: dict[str, str]
    level: float

    @functools.cached_property
    def effects(self) -> Effects:
        return Effects(self.model)

    @property
    def is_ratio(self) -> bool:
        return self.model.family.link.name in ("log", "logit", "cloglog")

    @property
    def has_baseline(self) -> bool:
        is_rating = self.model.family.link.name == "log" and not self.model.family.is_binomial
        return (is_rating and self.model.design.has_constant) or not self.model.recipe.formula.terms

    def baseline(self) -> Iterator[TermRows]:
        if self.has_baseline:
            name = "Base rate" if self.model.family.is_for_counts and self.is_ratio else "Baseline"
            name = "Baseline" if self.model.family.is_binomial else name
            found = self._estimates(self.model, self.effects.rows_at(1, {}))[:3]
            columns = {"variable": name, "level": "", **self._totals((), np.zeros(1, int))}
            frame = pd.DataFrame(columns | dict(zip(ADJUSTED, found, strict=False)))
            yield TermRows(frame, np.zeros(1, bool), has_levels=False)

    def rows(self, term: Term, crude: bool) -> TermRows:
        model, rows = self.model, self.effects.of(term)
        known = {*model.design.factors, *model.sample.indicators}
        factors = tuple(name for name in term if name in known)
        columns = {"variable": " × ".join(self.names[name] for name in term)}
        if rows is None or not rows.levels:
            frame = pd.DataFrame(columns | {"level": [""], "p_value": self._test(model, term)})
            return TermRows(frame, np.zeros(1, bool), False, True)
        frame = pd.DataFrame(columns | {"level": rows.levels})
        lacks_counts = term[1:] and model.sample.indicators.keys() & term
        if rows.cells is not None and not lacks_counts:
            frame = frame.assign(**self._totals(factors, rows.cells))
        is_reference = rows.is_reference
        if not rows.versus:  # cells without their margins, each against the reference cell
            is_reference = np.all([x == self.effects.base[k] for k, x in rows.values.items()], 0)
        frame[ADJUSTED], jointly = self._compared(model, term, rows, is_reference)
        if crude and len(term) == 1:
            frame[CRUDE] = self._compared(self._alone(term), term, rows, is_reference)[0]
        return TermRows(frame, is_reference, factors == term, jointly)

    def _compared(
        self, model: Model, term: Term, rows: Comparisons, is_reference: np.ndarray
    ) -> tuple[np.ndarray, bool]:
        """Estimates, limits and the term's p-value; and whether that is from a test of terms."""
        effects = self.effects if model is self.model else Effects(model)
        result = np.full((len(is_reference), 4), np.nan)
        result[is_reference, 0] = float(self.is_ratio)
        functions = effects.functions(rows)[~is_reference]
        result[~is_reference] = self._estimates(model, functions).T
        is_inside = term not in term_tests.droppable(model.recipe.formula.terms)
        # One estimate, or those of a term inside an interaction, are tested as they are shown.
        is_as_shown = rows.cells is not None and (is_inside or functions.shape[0] == 1)
        p_value = result[~is_reference, 3][0] if functions.shape[0] == 1 else np.nan
        if is_as_shown and functions.shape[0] != 1:
            known = np.flatnonzero(~np.isnan(result[~is_reference, 0]))
            df, chi_squared, df_residual = joint_test(model, functions[known])
            p_value = float(f_tail(chi_squared / (df or np.nan), df, df_residual))
            is_as_shown = not np.isnan(p_value)  # as it is if some are infinite
        p_value = p_value if is_as_shown else self._test(model, term)
        result[:, 3] = [p_value, *[np.nan] * (len(result) - 1)]
        return result, not is_as_shown

    def _estimates(self, model: Model, functions: sparse.csr_array) -> np.ndarray:
        """Rows of estimates, limits and p-values. Infinite estimates get the score method's."""
        if not functions.shape[0]:
            return np.empty((4, 0))
        estimate, std_error, separated = model.evaluate(functions)
        df = model.estimator.df_of(functions)
        critical = np.broadcast_to(critical_value(df, self.level), len(estimate))
        with np.errstate(all="ignore"):
            statistic = estimate / std_error
            limits = estimate + np.outer([-1, 1], critical * std_error)
        if separated.any():
            profiles = Profiles(model, functions[separated], estimate[separated])
            statistic[separated] = profiles.statistics()
            limits[:, separated] = profiles.limits(critical[separated])
        found = np.vstack([estimate, limits])
        with np.errstate(over="ignore"):
            return np.vstack([np.exp(found) if self.is_ratio else found, p_values(statistic, df)])

    def _test(self, model: Model, term: Term) -> float:
        return np.nan if model.sample.training is None else term_tests.p_value_of(model, term)

    def _alone(self, term: Term) -> Model:
        """On the same rows. Terms of the same columns, such as x and I(x^2), stay together."""
        formula, variables = self.model.recipe.formula, self.model.design.variables
        columns = set(variables[term[0]].columns)
        terms = [t for t in formula.terms if not t[1:] and set(variables[t[0]].columns) == columns]
        return refit(self.model, formula.with_terms(terms, intercept=True))

    def _totals(self, factors: Term, cells: np.ndarray) -> dict[str, np.ndarray]:
        model, family, sample = self.model, self.model.family, self.model.sample
        if factors and factors[0] in sample.indicators:
            totals = self._at_no_and_yes(factors[0])
        elif factors and sample.has_cells(*factors):
            totals = CellTotals(*(np.asarray(x)[cells] for x in sample.cells(*factors)))
        elif factors:  # a saved fit keeps the totals of single factors
            totals = CellTotals(*np.full((4, len(cells)), np.nan))
        else:
            totals = self._whole
        columns = {"n": totals.n}
        if family.is_for_counts:
            columns["events"] = totals.total
        if wording.has_exposure(model):
            columns["exposure"] = totals.exposure
        return columns

    def _at_no_and_yes(self, indicator: str) -> CellTotals:
        n, *others = self.model.sample.indicators[indicator]
        return CellTotals(n.astype(int), *others)

    @functools.cached_property
    def _whole(self) -> CellTotals:
        model, sample = self.model, self.model.sample
        if model.design.factors or sample.indicators:
            name = next(iter(model.design.factors or sample.indicators))
            each = sample.cells(name) if model.design.factors else self._at_no_and_yes(name)
            return CellTotals(*(np.sum(x, keepdims=True) for x in each))
        if sample.training is None:
            is_counted = model.recipe.weights or model.recipe.response.counts
            return CellTotals(*np.array([[np.nan if is_counted else model.nobs], *[[np.nan]] * 3]))
        weight, total = sample.outcomes.weight, sample.outcomes.total
        exposure = sample.training.rows.total(lambda block: block.exposures.sum())
        n = round(weight) if sample.counts_people else model.nobs
        return CellTotals(*(np.array([x]) for x in (n, weight, exposure, total)))
