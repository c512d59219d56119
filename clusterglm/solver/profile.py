"""Tests and intervals from refits that hold a linear function of the coefficients at a value.

Holding l'b = c raises the deviance by D(c), which is the likelihood-ratio statistic. The score
statistic is λ² l'(X'WX)⁻¹l at the same refit, where the score is λl. An interval is where the
statistic is below the squared critical value.

Infinite estimates take the score: with no events in 10 rows the likelihood ratio rules out a
probability of 0.2, which gives no events one time in nine.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clusterglm.data import Block
from clusterglm.design.sums import Gram
from clusterglm.solver.boundary import add_barrier
from clusterglm.solver.coefficients import Coefficients
from clusterglm.solver.factorisation import Factorisation
from clusterglm.solver.irls import first_estimate, observed_information, possible_start
from clusterglm.solver.quadratic import QuadraticRest
from clusterglm.solver.rank import first_inverse
from clusterglm.solver.regression import Regression, Sums
from clusterglm.solver.solution import Solution

_MOST_STEPS = 60
_MOST_REFITS = 400
_MAX_FAILED_REFITS = 4
_LEAST_DAMPING = 1e-14
_MANY_ROWS = 20_000
_ACCURACY = 1e-4  # of the statistic, relative
_LEVEL = 1e-5  # a relative change in the statistic, over more than a standard error
_BARRIERS = (1e-1, 1e-3, 1e-5, 1e-7)

SumsAt = Callable[[np.ndarray], Sums]


class Held(NamedTuple):
    """The best fit with l'b = c."""

    coefficients: np.ndarray
    sums: Sums
    root: float = 0  # of the statistic; infinite if no means are possible, NaN if the fit failed
    slope: float = 0  # about its derivative in c
    met_an_edge: bool = False


class Profiler:
    """What the profiles of one fit have in common."""

    def __init__(self, solution: Solution, dispersion: float, by_score: bool) -> None:
        regression, family = solution.regression, solution.regression.family
        self.solution, self.dispersion, self.by_score = solution, dispersion, by_score
        self.keep = ~solution.coefficients.aliased
        self.adjust = (
            None if family.is_canonical else functools.partial(observed_information, family)
        )
        many_rows = not isinstance(regression.rows, Block) or regression.rows.size > _MANY_ROWS
        is_quick = solution.separated and many_rows and not family.edges
        self.rest = QuadraticRest(solution, self.adjust) if is_quick else None

        first = self.rest.first_sums() if self.rest else regression.sums(None)
        self.metric, self.first_inverse = first.gram, first_inverse(regression, first, self.keep)
        self.start = solution.coefficients.values
        if solution.separated:  # some such rows take part again, and the finite fit ignores them
            self.start = first_estimate(regression, first, self.first_inverse).coefficients
            if family.edges:
                self.start = possible_start(regression, self.start, self.first_inverse).coefficients


class Profile:
    """Of one function. Rows that stay separated wherever it is held are left out of its refits."""

    def __init__(self, shared: Profiler, function: np.ndarray, estimate: float) -> None:
        self._shared, self._function, self._estimate = shared, function, estimate
        solution, self._dispersion = shared.solution, shared.dispersion
        self._layout, self._least = solution.regression.layout, solution.estimate.deviance
        precision = 1e-11 if shared.by_score else 1e-7
        self._tolerance = precision * self._dispersion + 1e-14 * self._least
        cone = solution.coefficients.cone
        self._cone = cone and cone.apart_from(function)
        self._first_try: SumsAt = self._exact
        if shared.rest:
            self._first_try = shared.rest.beside(self._taking_part(shared.rest.separated))
        self._keep = self._find_identified_columns()
        self._start = Held(shared.start, self._first_try(shared.start))

    def _taking_part(self, regression: Regression) -> Regression:
        layout, cone, separated = self._layout, self._cone, self._shared.solution.separated
        if not (cone and cone.basis.shape[1]):
            return regression

        def select(block: Block) -> Block:
            stays = separated(block)
            stays[stays.copy()] = cone.moves(layout.matrix(block[stays]))
            return block[~stays]

        return replace(regression, rows=regression.rows.then(select))

    def _find_identified_columns(self) -> np.ndarray:
        """Return a mask of the columns that the rows in the refits determine. Others stay fixed."""
        shared, cone = self._shared, self._cone
        if cone is None or np.all(np.diff(cone.basis.tocsc().indptr) <= 1):
            return shared.keep  # damping is enough to fix a column that is zero in every row
        return first_inverse(self._problem, self._problem.sums(None), shared.keep).solved

    @functools.cached_property
    def _problem(self) -> Regression:
        return self._taking_part(self._shared.solution.regression)

    def _exact(self, coefficients: np.ndarray) -> Sums:
        return self._problem.sums(coefficients, self._shared.adjust)

    def statistic(self, null: float) -> float:
        """The signed root of the statistic for l'b = `null`."""
        fit = self._hold(self._first_try, null, self._start)
        if self._needs_every_row(fit):
            fit = self._hold(self._exact, null, fit)
        return float(np.sign(self._estimate - null) * fit.root)

    def limit(self, critical: float, side: int) -> tuple[float, Coefficients]:
        """The lower (side −1) or upper (+1) limit, and the coefficients there."""
        value, fit = self._estimate, self._start
        if self._estimate * side != np.inf:
            value, fit = self._search(self._first_try, critical, side, fit)
            if self._shared.rest and not abs(fit.root - critical) < 1e-2:  # it went astray
                start = Held(self._shared.start, self._exact(self._shared.start))
                value, fit = self._search(self._exact, critical, side, start)
            elif self._needs_every_row(fit):
                value, fit = self._search(self._exact, critical, side, fit)
        fitted = self._shared.solution.coefficients
        return value, replace(fitted, values=fit.coefficients, cone=self._cone)

    def _needs_every_row(self, fit: Held) -> bool:
        rest = self._shared.rest
        allowed = _ACCURACY * self._dispersion * max(fit.root**2, 1)
        return rest is not None and not rest.error(fit.coefficients) < allowed

    def _search(
        self,
        sums_at: SumsAt,
        critical: float,
        side: int,
        fit: Held,
    ) -> tuple[float, Held]:
        """Newton's method for the c at which the root is `critical`, kept within a bracket."""
        function, estimate = self._function, self._estimate
        unit = self._compute_unit()
        inside, outside = estimate, side * np.inf
        value, before = estimate + side * critical * unit, np.nan
        if np.isinf(estimate):
            value = function @ fit.coefficients
        inside_fit, failures = fit, 0
        is_concave = self._shared.solution.regression.family.is_concave
        for attempt in range(_MOST_STEPS):
            # Where the likelihood is not concave, a refit past the limit may be on another branch.
            held = self._hold(sums_at, value, fit if is_concave else inside_fit)
            root, slope = held.root, held.slope
            if np.isnan(root):
                failures += 1
                if failures > _MAX_FAILED_REFITS or not np.isfinite(inside):
                    break
                value = (inside + value) / 2
                continue
            inside_fit = held if root < critical else inside_fit
            # A mean that falls to zero may cost only so much deviance, and then there is no limit.
            is_level = abs(root - fit.root) < _LEVEL * root and abs(value - before) > unit
            is_level |= root < 1e-2 and abs(value - estimate) > 100 * unit
            if is_level and root < critical and np.isfinite(estimate) and np.isinf(outside):
                return outside, fit
            if 0 < root < np.inf:
                if self._shared.by_score and fit.root and abs(value - before) > 0:
                    slope = root * np.log(root / fit.root) / (value - before)
                fit, before = held, value
            inside, outside = (value, outside) if root < critical else (inside, value)
            if abs(outside - inside) < 1e-7 * unit:  # the edge of the possible means
                return inside, fit

            reach, step = unit * 2.0 ** (attempt + 2), np.nan
            if slope * side > 0:
                # On the way from infinity, the root's logarithm is the straighter.
                rise = np.log(critical / root) * root if np.isinf(estimate) else critical - root
                step = np.clip(rise / slope, -reach, reach)
                if abs(root - critical) < 1e-4:
                    return float(value + step), fit

            if min(inside, outside) < value + step < max(inside, outside):
                value += step
            elif np.isfinite(inside) and np.isfinite(outside):
                value = (inside + outside) / 2
            else:
                value += side * reach * np.sign(critical - root)
        return np.nan, fit

    def _compute_unit(self) -> float:
        """Return a first step: the standard error at the start or at the fit, if that is less."""
        function, inverses = self._function, [self._shared.first_inverse]
        if np.isfinite(self._estimate):
            inverses.append(self._shared.solution.estimate.inverse)
        variances = np.array([function @ inverse.solve(function) for inverse in inverses])
        return float(np.sqrt(self._dispersion * variances[variances > 0].min(initial=variances[0])))

    def _hold(self, sums_at: SumsAt, value: float, start: Held) -> Held:
        """Where some means are impossible, a fading barrier lets the fit slide along their edge."""
        held = self._refit(sums_at, value, start)
        edges = self._shared.solution.regression.family.edges
        if not (held.met_an_edge and edges):
            return held
        held = self._start
        for height in _BARRIERS:
            problem = add_barrier(self._problem, height * self._dispersion)
            barred = functools.partial(problem.sums, adjust=self._shared.adjust)
            held = self._approach(barred, value, held.coefficients)
            if not np.isfinite(held.root):
                return held
        return held._replace(root=self._root(held, self._exact(held.coefficients).deviance))

    def _approach(self, sums_at: SumsAt, value: float, coefficients: np.ndarray) -> Held:
        """Reach l'b = `value` in stages, each as long as the possible means allow."""
        held, share = Held(coefficients, sums_at(coefficients)), 1.0
        for _ in range(3 * _MOST_STEPS):
            stage = value - (1 - share) * (value - self._function @ held.coefficients)
            trial = self._refit(sums_at, stage, held)
            if np.isinf(trial.root):
                share /= 4
            elif share == 1:
                return trial
            else:
                held, share = trial, min(2 * share, 1)
            if share < 1e-9:
                break
        return held._replace(root=np.inf, slope=0)

    def _refit(self, sums_at: SumsAt, value: float, start: Held) -> Held:
        """Newton's method under the constraint, damped as Levenberg and Marquardt do.

        Rows near an extreme have almost no weight, so a plain step could throw them anywhere.
        Adding a multiple of the first pass's X'WX keeps each η from moving too far at once.
        """
        coefficients, damping, function = start.coefficients, 1e-3, self._function
        pull = self._inverse(start.sums, damping).solve(function)
        coefficients = coefficients + pull * (value - function @ coefficients) / (function @ pull)
        sums, rejected, met_an_edge = sums_at(coefficients), False, False
        if not np.isfinite(sums.deviance):
            return Held(coefficients, sums, np.inf, met_an_edge=True)
        for refit in range(_MOST_REFITS):
            inverse, score = self._inverse(sums, damping), self._layout.by_column(sums.score)
            if damping < 1e-3 and inverse.has_lost_columns:
                damping, rejected = damping * 10, True
                continue
            pull = inverse.solve(function)
            multiplier = -(pull @ score) / (function @ pull)
            score = score + multiplier * function
            step = inverse.solve(score)
            # Where less damping would lose columns, the last digits come too slowly to wait for.
            if step @ score <= self._tolerance * (1 if refit < _MOST_REFITS // 2 else 1000):
                if rejected or damping <= _LEAST_DAMPING:
                    by_score = abs(multiplier) * np.sqrt(function @ pull / self._dispersion)
                    held = Held(coefficients, sums, by_score, 0, met_an_edge)
                    root = self._root(held, sums.deviance)
                    # D'(c) is 2λ. The score statistic grows at about the same relative rate.
                    slope = root * multiplier / max(sums.deviance - self._least, 1e-300)
                    return held._replace(root=root, slope=slope)
                damping /= 1000
                continue
            trial = sums_at(coefficients + step)
            rejected = not trial.deviance <= sums.deviance
            met_an_edge |= not np.isfinite(trial.deviance)
            if rejected:
                damping = max(damping * 10, 1e-10)
            else:
                coefficients, sums = coefficients + step, trial
                damping = max(damping / 10, _LEAST_DAMPING)
        return Held(coefficients, sums, np.nan, 0, met_an_edge)

    def _root(self, held: Held, deviance: float) -> float:
        excess = max(deviance - self._least, 0) / self._dispersion
        return held.root if self._shared.by_score else float(np.sqrt(excess))

    def _inverse(self, sums: Sums, damping: float) -> Factorisation:
        gram = Gram(
            *(
                own + damping * first
                for own, first in zip(sums.gram, self._shared.metric, strict=True)
            )
        )
        return Factorisation(self._layout, gram, self._keep)
