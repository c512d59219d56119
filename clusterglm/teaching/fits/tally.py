"""Groups whose estimates are a ratio of two totals, so that a reader can redo them by hand.

With one free coefficient per group, the score equation Σw(y − μ) = 0 gives μ = Σwy/Σw under any
family and link. With an offset it gives Σwy/Σw·exp(offset), but only for Poisson variance under
the log link. Firth's adjustment adds half an event to each group under a canonical link.
"""

import math
from collections.abc import Mapping

import numpy as np

from clusterglm.data import Block
from clusterglm.design.layout import cell_codes
from clusterglm.inference.welch import Welch
from clusterglm.models.model import Model
from clusterglm.teaching.fits import words
from clusterglm.teaching.lines import MOST_TERMS, Lines, without_noise
from clusterglm.teaching.worked import Calculation, num, sqrt, total

MOST_LISTED_ROWS = 10
MOST_CELLS = 100_000


class Tally:
    """The totals of each cell of the model's factors. With one factor, a cell is a level."""

    def __init__(self, model: Model, names: tuple[str, ...]) -> None:
        self.model, self.factors = model, [model.design.factors[name] for name in names]
        self.factor, self._shape = self.factors[0], model.design.level_counts(names)
        self.counts, _, self.sizes, self.totals = model.sample.cells(*names)
        added = 0.5 * model.method.firth
        with np.errstate(invalid="ignore"):
            self.means = (self.totals + added) / (self.sizes + 2 * added * model.family.is_binomial)

    @classmethod
    def of(cls, model: Model) -> Tally | None:
        """Of the model's only factor. None unless the closed form is exactly the fit."""
        is_exact = model.sole_factor and _has_closed_form(model)
        tally = cls(model, (str(model.sole_factor),)) if is_exact else None
        return tally if tally and model.sample.has_every_total(tally.factor.name) else None

    @classmethod
    def of_cells(cls, model: Model) -> Tally | None:
        """Likewise of all its factors, if each of their cells has a coefficient to itself."""
        design, rank = model.design, model.coefficients.rank
        names = tuple(design.factors)
        if len(names) < 2:
            return cls.of(model)
        is_small = math.prod(design.level_counts(names).values()) <= MOST_CELLS
        if design.numerics or model.method.firth or not (is_small and _has_closed_form(model)):
            return None
        tally = cls(model, names) if model.sample.has_cells(*names) else None
        return tally if tally and np.count_nonzero(tally.sizes) == rank else None

    def cells(self, codes: dict[str, np.ndarray]) -> np.ndarray:
        """From each factor's codes."""
        return cell_codes(Block(len(codes[self.factor.name]), codes), self._shape)

    def name(self, level: int) -> str:
        return words.group(self.factor.title, self.factor.levels[level])

    def method(self) -> str:
        model = self.model
        if model.family.is_binomial:
            rule = "its events over its trials"
        elif model.recipe.offsets:
            rule = "its total over its exposure"
        else:
            rule = "its total over its number of rows"
            rule = "its weighted total over its weight" if model.recipe.weights else rule
        if model.method.firth:
            added = "half an event and half a non-event" if model.family.is_binomial else "one half"
            rule += f", after adding {added}"
        return f"{words.criterion(model)} makes each group's {words.quantity(model)} {rule}."

    def rows(self, level: int) -> Block | None:
        """The level's rows, if they are at hand and few enough to write out."""
        training = self.model.sample.training
        if not training or not isinstance(training.rows, Block) or self.model.family.is_binomial:
            return None
        most = MOST_LISTED_ROWS if training.rows.weights is None else MOST_TERMS - 1
        is_own = self.cells(training.rows.values) == level
        return training.rows[is_own] if np.count_nonzero(is_own) <= most else None

    def mean(self, lines: Lines, level: int, called: str = "", label: str = "") -> float:
        model, label = self.model, label or self.name(level)
        top, bottom = num(self.totals[level]), num(self.sizes[level])
        rows = self.rows(level)
        if rows and rows.size > 1:
            terms = [num(y) for y in rows.response]
            if rows.weights is not None:
                terms = [num(w) * y for w, y in zip(rows.weights, terms, strict=True)]
            top = num(lines.show(f"Total of {label}", total(terms)))
            if rows.weights is not None and not model.recipe.offsets:
                lines.show(f"Weight of {label}", total(rows.weights))
            if rows.offset is not None:
                lines.show(f"Exposure of {label}", total(rows.exposures))
        if model.method.firth:
            top, bottom = top + 0.5, bottom + 1 if model.family.is_binomial else bottom
        return lines.show(f"{called or words.quantity(model)} of {label}", top / bottom)

    def standard_error(self, weights: Mapping[int, float], scale: str) -> Calculation | None:
        """Of Σ weight × g(mean), where `scale` names g. None if it has no short formula."""
        model = self.model
        if len(weights) > MOST_TERMS:
            return None
        if shares := self.own_variances(weights):
            return sqrt(total(shares)) if scale == "identity" else None
        if not model.follows_likelihood:
            return None
        terms: list[Calculation] = []
        for level, weight in weights.items():
            variance = self._variance(level, scale)
            if variance is None:
                return None
            if abs(weight) != 1:
                terms.append(num(abs(weight)) ** 2 * variance)
            else:
                terms += variance.operands if variance.operation == "+" else [variance]
        summed = total(terms)
        if summed.operation == "/" and summed.operands[0] == num(1):  # s²/n, as books have it
            return sqrt(model.dispersion / summed.operands[1])
        return sqrt(summed if model.family.known_dispersion else model.dispersion * summed)

    def own_variances(self, weights: Mapping[int, float]) -> list[Calculation]:
        """Each cell's weight² × s²/n, if the estimator is Welch's and the rows are at hand."""
        model, training = self.model, self.model.sample.training
        is_plain = training and not model.recipe.weights and len(weights) <= MOST_TERMS
        if not (training and is_plain and isinstance(model.estimator, Welch)):
            return []
        if self.counts[list(weights)].min() < 2:
            return []

        def add_up(block: Block) -> np.ndarray:
            cells = self.cells(block.values)
            return np.bincount(cells, (block.response - self.means[cells]) ** 2, len(self.means))

        squares, shares = training.rows.total(add_up), []
        for level, weight in weights.items():
            share = num(squares[level] / (self.counts[level] - 1)) / self.counts[level]
            shares.append(share if abs(weight) == 1 else num(abs(weight)) ** 2 * share)
        return shares

    def _variance(self, level: int, scale: str) -> Calculation | None:
        """V(μ) g'(μ)² / size, the delta method at a dispersion of 1."""
        family = self.model.family
        events, size, mean = (num(x[level]) for x in (self.totals, self.sizes, self.means))
        formulas: dict[tuple[str, str], Calculation] = {
            ("binomial", "identity"): mean * (1 - mean) / size,
            ("binomial", "log"): 1 / events - 1 / size,
            ("binomial", "logit"): 1 / events + 1 / num((size - events).evaluate()),
            ("gaussian", "identity"): 1 / size,
            ("poisson", "identity"): mean / size,
            ("poisson", "log"): 1 / events,
            ("gamma", "identity"): mean**2 / size,
            ("gamma", "log"): 1 / size,
        }
        if theta := family.shape.get("theta"):
            extra = [1 / (num(theta) * size)] * bool(np.isfinite(theta))
            formulas[family.name, "log"] = total([1 / events, *extra])
        return formulas.get((family.name.removeprefix("quasi"), scale))

    def residuals(self, lines: Lines, level: int, label: str) -> None:
        """Show that the level's residuals sum to zero."""
        rows, mean = self.rows(level), self.means[level]
        if rows and rows.weights is None and rows.offset is None:
            summed = total(self.deviations(rows, level))
        else:
            summed = num(self.totals[level]) - num(self.sizes[level]) * mean
        lines.show(f"Residuals of {label}", summed)

    def deviations(self, rows: Block, level: int) -> np.ndarray:
        mean = self.means[level]
        return without_noise(rows.response - mean, abs(mean))


def _has_closed_form(model: Model) -> bool:
    family = model.family
    if model.recipe.formula.random:
        return False
    is_plain = not model.recipe.offsets and (not model.method.firth or family.link.name == "logit")
    return is_plain or (family.is_poisson and family.is_canonical)
